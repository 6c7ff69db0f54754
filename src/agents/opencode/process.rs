//! Recognizes OpenCode's processes. A server runs the turns, so a client that has died shows nothing about them.

use std::path::Path;

use super::OpenCode;
use super::database::list_sessions;
use crate::agents::traits::{Database, ProcessProbe};
use crate::platform::fs;
use crate::platform::os::{self, FileLocks};
use crate::platform::process::{self, ProcessInfo};
use crate::platform::process_types::{Holder, Liveness, ProcessObservation};

/// A process's start time is derived from the boot time, which is rounded to a second.
const START_TOLERANCE_SECONDS: f64 = 1.0;

impl ProcessProbe for OpenCode {
    fn is_agent_process(&self, process: &ProcessInfo) -> bool {
        matches!(process.get_program_name(), Some("opencode" | "opencode.exe" | ".opencode"))
    }

    fn is_launcher(&self, process: &ProcessInfo) -> bool {
        process.is_javascript_runtime()
    }

    fn is_single_session(&self, _caller: Option<&ProcessInfo>) -> bool {
        false
    }

    /// Reports each open turn as a lock. It is held if a server that can be running it has the database open.
    fn observe_locks(&self, root: &Path) -> Option<Vec<ProcessObservation>> {
        if !root.is_dir() {
            return None;
        }
        let mut sessions = list_sessions(root, None).ok()?;
        sessions.retain(|session| session.turn_started_ms.is_some());
        if sessions.is_empty() {
            return Some(Vec::new());
        }
        // The kernel's lock list can omit a lock while others change, so it is read twice.
        let snapshots = [(); 2].map(|()| FileLocks::for_directory(root));
        let pids =
            snapshots.iter().flatten().flat_map(|locks| locks.list_holders(&self.get_path(root))).flatten();
        let mut servers = Vec::from_iter(pids.filter_map(|pid| Some((pid, os::read_process_info(pid)?))));
        servers.retain(|(_, process)| self.is_agent_process(process));
        let mut observations = Vec::new();
        for session in sessions {
            let started = session.turn_started_ms.unwrap_or(0) as f64 / 1000.0;
            // The service also resumes the turns that were open when it started.
            let server = servers.iter().find(|(_, server)| {
                server.started <= started + START_TOLERANCE_SECONDS || server.has_option(&["--service"])
            });
            let liveness = match (server, &snapshots[0]) {
                (Some(_), _) => Liveness::Alive,
                (None, Some(locks)) if locks.is_lock_visible(root, started) => Liveness::Dead,
                (None, _) => Liveness::Unknown,
            };
            observations.push(ProcessObservation {
                pid: server.map_or(0, |(pid, _)| *pid),
                liveness,
                left_behind: liveness == Liveness::Dead,
                boot: server.map(|_| process::BOOT_ID.clone()),
                lock: Some(if server.is_some() { Holder::Daemon } else { Holder::Cli }),
                ..ProcessObservation::from_unheld_lock(&session.id, started, fs::now())
            });
        }
        Some(observations)
    }
}

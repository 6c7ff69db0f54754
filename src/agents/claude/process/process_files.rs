//! Reads `sessions/<pid>.json`, in which each running Claude Code process reports its status.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::is_claude;
use crate::model::reported_status::{ReportedState, ReportedStatus};
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::platform::{fs, os, process};
use crate::util::json::Lenient;

/// How many seconds a process's start time may be after the `startedAt` in its file.
const START_TOLERANCE_SECONDS: f64 = 5.0;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ProcessFile {
    pid: Lenient<i64>,
    session_id: Lenient<String>,
    started_at: Lenient<f64>,
    updated_at: Lenient<f64>,
    status_updated_at: Lenient<f64>,
    prompted_at: Lenient<f64>,
    proc_start: Lenient<String>,
    pid_domain: Lenient<String>,
    tmux: Lenient<String>,
    status: Lenient<String>,
    waiting_for: Lenient<String>,
}

/// Reads every `sessions/<pid>.json` of this machine, and checks each against the running processes.
pub fn read_process_files(claude_dir: &Path) -> Vec<(ProcessObservation, ReportedStatus)> {
    let paths = fs::iter_dir_entries(&claude_dir.join("sessions")).map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .filter_map(|path| read_process_file(&path))
        .filter_map(observe_process)
        .collect()
}

/// Retries once if `path` was just modified, since a file that is being rewritten is briefly unreadable.
fn read_process_file(path: &Path) -> Option<ProcessFile> {
    if let Ok(file) = fs::read_json(path) {
        return Some(file);
    }
    let age_seconds = fs::now() - fs::get_mtime(&path.metadata().ok()?);
    if age_seconds.abs() >= 1.0 {
        return None;
    }
    std::thread::sleep(Duration::from_millis(20));
    fs::read_json(path).ok()
}

/// Whether `pid` is still the process that wrote a process file. On Linux `proc_start` identifies it exactly;
/// otherwise it must be Claude Code, and have been running at `started`.
fn is_running(pid: i32, proc_start: Option<String>, started: Option<f64>) -> bool {
    let Some(process) = os::read_process_info(pid) else { return false };
    match proc_start {
        Some(start) if cfg!(target_os = "linux") => process.start == start,
        _ => {
            is_claude(&process)
                && started.is_none_or(|started| process.started <= started + START_TOLERANCE_SECONDS)
        }
    }
}

/// Parses the `status` and `waitingFor` fields of a process file.
fn parse_state(status: Option<&str>, waiting_for: &str) -> Option<ReportedState> {
    match status {
        Some("busy") => Some(ReportedState::Working),
        Some("idle") => Some(ReportedState::Idle),
        Some("shell") => Some(ReportedState::BackgroundCommand),
        Some("waiting") if waiting_for.contains("input needed") => Some(ReportedState::AskingQuestion),
        Some("waiting") if waiting_for.contains("dialog") => Some(ReportedState::Dialog),
        Some("waiting") => Some(ReportedState::AskingPermission),
        _ => None,
    }
}

/// Checks the liveness of the process in `file`. Returns `None` if `file` is another machine's, or lacks a
/// pid or a session id.
fn observe_process(file: ProcessFile) -> Option<(ProcessObservation, ReportedStatus)> {
    let to_seconds = |millis: Lenient<f64>| millis.into_option().map(|millis| millis / 1000.0);
    let pid = i32::try_from(file.pid.into_option()?).ok()?;
    let started = to_seconds(file.started_at);
    let domain = file.pid_domain.into_option();
    if !domain.as_deref().is_none_or(process::is_current_machine) {
        return None;
    }
    let liveness = if domain.as_deref().is_none_or(process::is_current_pid_domain) {
        if is_running(pid, file.proc_start.into_option(), started) { Liveness::Alive } else { Liveness::Dead }
    } else if started.zip(os::read_boot_time()).is_some_and(|(started, boot)| started < boot) {
        Liveness::Dead
    } else {
        Liveness::Unknown
    };
    let status = file.status.into_option();
    let waiting_for = file.waiting_for.into_option();
    let tmux = file.tmux.into_option();
    let updated = to_seconds(file.updated_at);
    let state = parse_state(status.as_deref(), waiting_for.as_deref().unwrap_or(""));
    let since = if state.is_some() { to_seconds(file.status_updated_at).or(updated) } else { None };
    let prompted_at = to_seconds(file.prompted_at);
    let observation = ProcessObservation {
        conversation: file.session_id.into_option()?,
        pid,
        started: started.unwrap_or(0.0),
        liveness,
        left_behind: liveness == Liveness::Dead,
        boot: (liveness == Liveness::Alive).then(|| process::BOOT_ID.clone()),
        rebooted: false,
        lock: None,
        observed_at: fs::now(),
        tmux_name: tmux.as_ref().and_then(|target| Some(target.rsplit_once(':')?.0.into())),
        waiting_for: waiting_for.filter(|reason| {
            status.as_deref() == Some("waiting")
                && ["permission", "input needed"].iter().any(|phrase| reason.contains(phrase))
        }),
        status,
        prompted: prompted_at.is_some(),
        prompted_at,
        updated,
    };
    Some((observation, ReportedStatus { state, since, tmux }))
}

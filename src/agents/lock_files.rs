//! Observes the files that an agent locks while a conversation is open. We never acquire such a lock.

use std::path::{Path, PathBuf};

use crate::platform::fs;
use crate::platform::os::{self, FileLocks};
use crate::platform::process::{self, ProcessInfo};
use crate::platform::process_types::{Holder, Liveness, ProcessObservation};

/// Observes `files`, each a conversation id and its lock file below `root`. `is_daemon` classifies a holder.
pub fn observe_lock_files(
    files: &[(String, PathBuf)],
    root: &Path,
    is_daemon: fn(&ProcessInfo) -> bool,
) -> Vec<ProcessObservation> {
    if files.is_empty() {
        return Vec::new();
    }
    let observe_all = || -> Vec<ProcessObservation> {
        let locks = FileLocks::for_directory(root);
        files
            .iter()
            .filter_map(|(id, path)| observe_lock(id, path, root, locks.as_ref(), is_daemon))
            .collect()
    };
    // The kernel's lock list can omit a lock while others change, so a free lock is checked twice.
    let observations = observe_all();
    if observations.iter().any(|lock| lock.liveness == Liveness::Dead) { observe_all() } else { observations }
}

/// Finds the holder of the lock file at `path`. Returns `None` if the file has been removed.
fn observe_lock(
    conversation_id: &str,
    path: &Path,
    root: &Path,
    locks: Option<&FileLocks>,
    is_daemon: fn(&ProcessInfo) -> bool,
) -> Option<ProcessObservation> {
    let started = fs::get_mtime(&path.metadata().ok()?);
    let (pid, liveness) = match locks.map(|locks| (locks, locks.find_holder(path))) {
        Some((_, Ok(Some(pid)))) => (Some(pid), Liveness::Alive),
        Some((locks, Ok(None))) if locks.is_lock_visible(root, started) => (None, Liveness::Dead),
        // The conversation was closed just now.
        Some((_, Err(error))) if error.kind() == std::io::ErrorKind::NotFound => return None,
        _ => (None, Liveness::Unknown),
    };
    let is_held_by_daemon = pid.and_then(os::read_process_info).is_some_and(|holder| is_daemon(&holder));
    Some(ProcessObservation {
        pid: pid.unwrap_or(0),
        liveness,
        left_behind: liveness == Liveness::Dead,
        boot: pid.map(|_| process::BOOT_ID.clone()),
        lock: Some(if is_held_by_daemon { Holder::Daemon } else { Holder::Cli }),
        ..ProcessObservation::from_unheld_lock(conversation_id, started, fs::now())
    })
}

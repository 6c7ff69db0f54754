//! Observes the lock that Codex holds on each open thread. We never acquire one.

use std::path::{Path, PathBuf};

use super::is_daemon;
use crate::agents::lock_files::observe_lock_files;
use crate::platform::process_types::ProcessObservation;

const DIRECTORY: &str = "thread-writer-locks";

/// Observes each lock file; any other thread is closed. Returns `None` if no version of Codex that takes
/// locks has run in `codex_dir`.
pub fn observe_locks(codex_dir: &Path) -> Option<Vec<ProcessObservation>> {
    let identify_lock_file = |path: PathBuf| {
        let thread_id =
            path.file_name()?.to_str()?.strip_suffix(".lock").filter(|id| !id.starts_with('.'))?;
        Some((thread_id.to_owned(), path))
    };
    let entries = std::fs::read_dir(codex_dir.join(DIRECTORY)).ok()?.flatten();
    let files: Vec<(String, PathBuf)> =
        entries.filter_map(|entry| identify_lock_file(entry.path())).collect();
    Some(observe_lock_files(&files, codex_dir, is_daemon))
}

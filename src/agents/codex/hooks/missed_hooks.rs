//! Finds Codex's newest thread, so that a thread with no hook call can be detected.

use std::path::{Path, PathBuf};

use crate::agents::codex::storage::layout::{SESSIONS, parse_thread_id};
use crate::agents::codex::storage::read_rollout_owner;
use crate::platform::fs;

/// Returns the id and creation time of the newest thread that calls `SessionStart`, if it was created after
/// `since`.
pub fn find_newest_thread(codex_dir: &Path, since: f64) -> Option<(String, f64)> {
    let list_descending = |directory: PathBuf| {
        let mut paths: Vec<PathBuf> = fs::iter_dir_entries(&directory).map(|entry| entry.path()).collect();
        paths.sort();
        paths.into_iter().rev()
    };
    let days = list_descending(codex_dir.join(SESSIONS)).flat_map(list_descending).flat_map(list_descending);
    for rollout in days.flat_map(list_descending) {
        let Some(thread_id) = rollout.file_name().and_then(|name| parse_thread_id(name.to_str()?)) else {
            continue;
        };
        let Some(created) = parse_creation_time(thread_id) else { continue };
        if created <= since {
            break;
        }
        if is_main_thread(&rollout, thread_id) {
            return Some((thread_id.into(), created));
        }
    }
    None
}

/// Whether `rollout` can be read, and is not a subagent's.
fn is_main_thread(rollout: &Path, thread_id: &str) -> bool {
    fs::open(rollout).is_ok_and(|file| read_rollout_owner(file, thread_id).as_deref() == Some(thread_id))
}

/// Extracts the Unix time from `thread_id`, which is a time-based UUID.
fn parse_creation_time(thread_id: &str) -> Option<f64> {
    let (seconds, nanos) = uuid::Uuid::try_parse(thread_id).ok()?.get_timestamp()?.to_unix();
    Some(seconds as f64 + f64::from(nanos) / 1e9)
}

//! The layout of Codex's directory, and the classification of its paths.

use crate::model::file_kind::FileKind;

pub const SESSIONS: &str = "sessions";
pub const ARCHIVED: &str = "archived_sessions";
pub const HISTORY: &str = "history.jsonl";
/// The file of the names that users give to threads.
pub const THREAD_NAMES: &str = "session_index.jsonl";
const TIMESTAMP_LEN: usize = "2027-01-02T11-21-42-".len();

/// Parses `rollout-TIME-THREAD.jsonl`, or after a revert, `rollout-TIME-THREAD_ROLLOUT.jsonl`. Returns the
/// thread's id and the rollout's, which are equal for a thread's first rollout.
fn parse_ids(file_name: &str) -> Option<(&str, &str)> {
    let ids = file_name.strip_circumfix("rollout-", ".jsonl")?.get(TIMESTAMP_LEN..)?;
    let (thread_id, rollout_id) = ids.split_once('_').unwrap_or((ids, ids));
    if thread_id.is_empty() { None } else { Some((thread_id, rollout_id)) }
}

pub fn parse_thread_id(file_name: &str) -> Option<&str> {
    Some(parse_ids(file_name)?.0)
}

/// The id by which `history_base.thread_id` refers to the rollout at `path`.
pub fn get_rollout_id(path: &str) -> Option<&str> {
    let (_, file_name) = path.rsplit_once('/')?;
    Some(parse_ids(file_name)?.1)
}

/// Classifies `path`, which is relative to Codex's directory.
pub fn classify_path(path: &str) -> FileKind<'_> {
    let thread_id = path.rsplit_once('/').and_then(|(_, name)| parse_thread_id(name));
    match (path, thread_id) {
        (HISTORY | THREAD_NAMES, _) => FileKind::History,
        (_, Some(conversation)) => FileKind::Transcript { conversation },
        _ => FileKind::Other,
    }
}

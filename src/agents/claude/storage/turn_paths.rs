//! Lists the paths that a turn can write to, which avoids a scan of the whole directory.

use std::path::Path;

use super::layout::{HISTORY, PROJECTS};
use crate::agents::claude::Claude;
use crate::agents::traits::Attachments;
use crate::util::relative_path::RelPath;

/// All conversations share these paths. Claude Code's cleanup keeps them small.
const SHARED_PATHS: [&str; 4] = [HISTORY, "plans", "paste-cache", "todos"];
const PER_CONVERSATION_DIRECTORIES: [&str; 5] =
    ["file-history", "tasks", "uploads", "image-cache", "dev-mods"];

/// Lists the files and directories that a turn of `conversation_id` can write to, which may not exist.
/// Returns `None` if no project has its transcript.
pub fn list_turn_paths(claude_dir: &Path, conversation_id: &str) -> Option<Vec<RelPath>> {
    let transcript = format!("{conversation_id}.jsonl");
    let projects = std::fs::read_dir(claude_dir.join(PROJECTS)).ok()?.flatten();
    let mut paths = Vec::new();
    for project in projects.filter(|project| project.path().join(&transcript).is_file()) {
        let project = RelPath::from(PROJECTS).join_name(&project.file_name());
        paths.extend([&transcript, conversation_id, "memory"].map(|name| project.join_name(name.as_ref())));
    }
    if paths.is_empty() {
        return None;
    }
    paths.extend(
        PER_CONVERSATION_DIRECTORIES
            .map(|directory| RelPath::from(directory).join_name(conversation_id.as_ref())),
    );
    paths.push(Claude.get_task_list(conversation_id).0);
    paths.extend(SHARED_PATHS.map(RelPath::from));
    Some(paths)
}

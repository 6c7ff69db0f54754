//! Finds the Claude Code directories in a home directory, other than the default one.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::layout::PROJECTS;
use crate::platform::fs;

const XCODE_DIRECTORY: &str = "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig";
pub const COWORK_DIRECTORY: &str = "Library/Application Support/Claude/local-agent-mode-sessions";
/// The search depth for a task's directory, which is nested under an account's and an organization's.
const COWORK_DEPTH: usize = 4;

/// Finds the directories under `home` that have transcripts: Xcode's, and those named like a
/// `CLAUDE_CONFIG_DIR`.
pub fn find_config_directories(home: &Path) -> Vec<PathBuf> {
    let candidates = fs::find_named_in_home(home, "claude").into_iter();
    candidates.chain([home.join(XCODE_DIRECTORY)]).filter(|directory| has_transcripts(directory)).collect()
}

/// Finds the `.claude` directory of each Cowork task under `home`.
pub fn find_cowork_directories(home: &Path) -> Vec<PathBuf> {
    iter_descendants(&home.join(COWORK_DIRECTORY), COWORK_DEPTH)
        .filter(|path| path.ends_with(".claude") && has_transcripts(path))
        .collect()
}

fn iter_descendants(directory: &Path, max_depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = WalkDir::new(directory).min_depth(1).max_depth(max_depth).sort_by_file_name();
    walk.into_iter().flatten().map(|entry| entry.into_path())
}

fn has_transcripts(directory: &Path) -> bool {
    iter_descendants(&directory.join(PROJECTS), 2)
        .any(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
}

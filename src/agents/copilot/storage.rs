//! The layout of Copilot's directory: `session-state/ID/events.jsonl`, and the files beside it.

use std::path::{Path, PathBuf};

use super::Copilot;
use crate::agents::traits::{Storage, TranscriptLocator};
use crate::model::file_kind::FileKind;
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::{RelPath, is_safe_file_name};

pub const SESSIONS: &str = "session-state";
const TRANSCRIPT: &str = "events.jsonl";
/// The other names in a conversation's directory that are archived. That directory also has locks, a database,
/// and copies of project files.
const SIDECARS: [&str; 5] = ["workspace.yaml", "plan.md", "checkpoints", "files", "research"];

impl Storage for Copilot {
    fn is_agent_directory(&self, directory: &Path) -> bool {
        directory.join(SESSIONS).is_dir()
    }

    fn classify_path<'a>(&self, path: &'a str) -> FileKind<'a> {
        // `path` is absolute when a transcript is opened by name.
        let relative = path.split_once("session-state/").map_or("", |(_, rest)| rest);
        let Some((conversation, rest)) = relative.split_once('/') else { return FileKind::Other };
        // Copilot moves the older events of a long conversation to numbered files.
        let is_journal = rest.starts_with("events") && rest.contains(".jsonl") && !rest.contains('/');
        match rest.split('/').next() {
            _ if conversation.starts_with('.') => FileKind::Other,
            _ if rest == TRANSCRIPT => FileKind::Transcript { conversation },
            Some(name) if is_journal || SIDECARS.contains(&name) => FileKind::Sidecar { conversation },
            _ => FileKind::Other,
        }
    }

    fn create_locator(&self, root: &Path, is_mirror: bool) -> Option<Box<dyn TranscriptLocator>> {
        Some(Box::new(DirectLocator { root: root.into(), is_mirror }))
    }

    fn list_turn_paths(&self, _root: &Path, conversation_id: &str) -> Option<Vec<RelPath>> {
        let names = [TRANSCRIPT].into_iter().chain(SIDECARS);
        let paths = names.map(|name| RelPath(format!("{SESSIONS}/{conversation_id}/{name}")));
        is_safe_file_name(conversation_id).then(|| paths.collect())
    }
}

/// The path of the transcript of `conversation_id`, which may not exist.
pub fn get_transcript_path(root: &Path, conversation_id: &str) -> Option<PathBuf> {
    is_safe_file_name(conversation_id).then(|| root.join(SESSIONS).join(conversation_id).join(TRANSCRIPT))
}

struct DirectLocator {
    root: PathBuf,
    /// Whether a compressed copy counts as its transcript.
    is_mirror: bool,
}

impl TranscriptLocator for DirectLocator {
    fn find_transcript(&self, conversation_id: &str, _cwd: Option<&str>) -> Option<PathBuf> {
        let exists = |path: &PathBuf| {
            path.is_file() || self.is_mirror && RandomAccessReader::find_on_disk(path).is_some()
        };
        get_transcript_path(&self.root, conversation_id).filter(exists)
    }
}

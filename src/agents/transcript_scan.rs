//! Finds transcripts by listing the subdirectories of an agent's transcript directory.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::registry::Agent;
use super::traits::TranscriptLocator;
use crate::model::entry::Entry;
use crate::model::file_kind::FileKind;
use crate::platform::jsonl::iter_records_with;
use crate::platform::{compression, fs};

/// Only this many of the newest transcripts are opened, since a restore may have written thousands.
const MAX_OPENED_TRANSCRIPTS: usize = 64;

/// Iterates over the directories below `root` that hold the transcripts of `agent`.
fn iter_directories(agent: Agent, root: &Path) -> impl Iterator<Item = PathBuf> {
    let parents = agent.profile().transcript_directories.iter().map(|name| root.join(name));
    parents.flat_map(|parent| fs::iter_dir_entries(&parent)).map(|entry| entry.path())
}

/// Returns the id of the conversation whose transcript is `path`, a file below `root`.
fn get_conversation_id(agent: Agent, root: &Path, path: &Path) -> Option<String> {
    match agent.storage().classify_path(path.strip_prefix(root).ok()?.to_str()?) {
        FileKind::Transcript { conversation } => Some(conversation.into()),
        _ => None,
    }
}

/// Implements [`list_new_conversations`](super::traits::HookIntegration::list_new_conversations).
pub fn list_new_conversations(agent: Agent, root: &Path, since: f64, min_count: usize) -> Vec<(String, f64)> {
    let transcripts = list_new_transcripts(agent, root, iter_directories(agent, root), since, min_count);
    transcripts.map(|(id, _, started)| (id, started)).collect()
}

/// Like [`list_new_conversations`], in `directories`, with the path after each id. Creating a file updates its
/// directory's mtime, so most directories need not be listed.
pub fn list_new_transcripts(
    agent: Agent,
    root: &Path,
    directories: impl Iterator<Item = PathBuf>,
    since: f64,
    min_count: usize,
) -> impl Iterator<Item = (String, PathBuf, f64)> {
    let get_recent_mtime = |path: &Path| {
        let mtime = fs::get_mtime(&path.metadata().ok()?);
        (mtime > since - fs::get_timestamp_resolution()).then_some(mtime)
    };
    let mut transcripts = Vec::new();
    for directory in directories.filter(|path| get_recent_mtime(path).is_some()) {
        for path in fs::iter_dir_entries(&directory).map(|entry| entry.path()) {
            if let Some(id) = get_conversation_id(agent, root, &path)
                && let Some(mtime) = get_recent_mtime(&path)
            {
                transcripts.push((mtime, id, path));
            }
        }
    }
    if transcripts.len() < min_count {
        transcripts.clear();
    }
    transcripts.sort_by(|a, b| b.0.total_cmp(&a.0));
    // A restored conversation is a new file, but its first entry is old.
    let read_start = move |(_, id, path): (f64, String, PathBuf)| {
        let started = read_first_timestamp(agent, &path).filter(|started| *started > since)?;
        Some((id, path, started))
    };
    transcripts.into_iter().take(MAX_OPENED_TRANSCRIPTS).filter_map(read_start)
}

fn read_first_timestamp(agent: Agent, transcript: &Path) -> Option<f64> {
    iter_records_with(agent.create_line_parser::<Entry>(), fs::open(transcript).ok()?)
        .map_while(Result::ok)
        .take(32)
        .find_map(|entry| entry.ts)
}

/// Finds transcripts whose paths cannot be computed from their ids. It lists them all on first use.
pub struct ScanningLocator {
    agent: Agent,
    root: PathBuf,
    /// Whether a compressed copy counts as its transcript.
    is_mirror: bool,
    path_by_id: OnceLock<HashMap<String, PathBuf>>,
}

impl ScanningLocator {
    pub fn new(agent: Agent, root: &Path, is_mirror: bool) -> Self {
        Self { agent, root: root.into(), is_mirror, path_by_id: OnceLock::new() }
    }

    fn scan_directories(&self) -> HashMap<String, PathBuf> {
        let mut path_by_id = HashMap::new();
        for directory in iter_directories(self.agent, &self.root) {
            // A transcript can also be directly in the transcript directory.
            for path in fs::iter_dir_entries(&directory).map(|entry| entry.path()).chain([directory]) {
                let path = if self.is_mirror { compression::get_original_path(path) } else { path };
                if let Some(id) = get_conversation_id(self.agent, &self.root, &path) {
                    path_by_id.insert(id, path);
                }
            }
        }
        path_by_id
    }
}

impl TranscriptLocator for ScanningLocator {
    fn find_transcript(&self, conversation_id: &str, _cwd: Option<&str>) -> Option<PathBuf> {
        self.path_by_id.get_or_init(|| self.scan_directories()).get(conversation_id).cloned()
    }
}

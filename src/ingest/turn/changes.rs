//! The ingest that follows file notifications. It treats a changed transcript as a turn of its conversation.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::config::ArchiveConfig;
use crate::error::Result;
use crate::ingest::ArchiveWriter;
use crate::ingest::pipeline::IngestScope;
use crate::ingest::report::IngestReport;
use crate::model::file_kind::FileKind;
use crate::platform::fs;
use crate::storage::queue::{IngestQueue, IngestRequest};
use crate::util::relative_path::{RelPath, is_safe_file_name};

impl ArchiveWriter<'_> {
    /// Ingests the changes at `paths`. Lists every source file only if one of them belongs to no conversation,
    /// or was removed.
    pub fn ingest_changed_paths(&mut self, paths: &BTreeSet<PathBuf>) -> Result<IngestReport> {
        let Some(conversations) = find_changed_conversations(&self.state.config, paths) else {
            return self.ingest(IngestScope::Refresh);
        };
        let queue = IngestQueue::new(self.state.path());
        for id in &conversations {
            queue.add_request(IngestRequest::Turn(id))?;
        }
        self.ingest(IngestScope::Turn)
    }
}

/// Returns the ids of the conversations whose turns cover `paths`, or `None` if turns do not cover them all.
fn find_changed_conversations(config: &ArchiveConfig, paths: &BTreeSet<PathBuf>) -> Option<BTreeSet<String>> {
    let mut conversations = BTreeSet::new();
    for path in paths {
        if strip_directory(path, &config.state_dir).is_some() {
            continue;
        }
        let (agent, relative_path) = config
            .agent_directories()
            .find_map(|(agent, directory)| Some((agent, strip_directory(path, directory)?)))?;
        let mirror_path = agent.to_mirror_path(relative_path.as_str());
        if !mirror_path.is_allowlisted() && agent.storage().database().is_none() {
            continue;
        }
        match mirror_path.classify() {
            _ if !path.exists() => return None,
            FileKind::History => {}
            FileKind::Transcript { .. } if agent.profile().abbreviated_id_len.is_some() => return None,
            kind => {
                conversations.insert(kind.conversation().filter(|id| is_safe_file_name(id))?.into());
            }
        }
    }
    Some(conversations)
}

/// Returns `path` relative to `directory`, whose symlinks a notification may have resolved.
fn strip_directory(path: &Path, directory: &Path) -> Option<RelPath> {
    let rest =
        path.strip_prefix(directory).or_else(|_| path.strip_prefix(fs::resolve_path(directory))).ok()?;
    Some(RelPath::from("").join_name(rest.as_os_str()))
}

//! Moves into the mirror the transcripts that a session's last hook left while the archive was locked.

use std::path::Path;

use super::ArchiveWriter;
use super::report::IngestReport;
use crate::agents::registry::Agent;
use crate::error::{IoResultExt, Result};
use crate::platform::fs;
use crate::storage::host_dir::HostDir;
use crate::storage::listing::{Failure, Listing};
use crate::storage::mirror::Mirror;
use crate::storage::owner::find_owner;
use crate::util::relative_path::RelPath;

impl ArchiveWriter<'_> {
    /// Moves each local host's inbox into its mirror. Runs before the source is mirrored, since the source is
    /// the later state.
    pub fn import_inboxes(&mut self, report: &mut IngestReport) {
        for host_dir in &self.state.list_hosts_on_this_machine() {
            remove_abandoned_staged_files(&host_dir.get_inbox_dir());
            for (path, _) in
                Listing::from_paths(&host_dir.get_inbox_dir(), list_transcript_directories()).files
            {
                if let Err(error) = self.import_inbox_file(host_dir, &path) {
                    report.mirror.failed.push(Failure::new(&path, error));
                }
            }
        }
    }

    /// Archives the inbox file `path`, unless it is already archived or is forgotten, and then deletes it.
    fn import_inbox_file(&mut self, host_dir: &HostDir, path: &RelPath) -> Result<()> {
        let inbox_path = path.resolve_under(&host_dir.get_inbox_dir());
        let file = fs::open(&inbox_path).with_path(&inbox_path)?;
        let metadata = fs::to_file_metadata(&file.metadata().with_path(&inbox_path)?);
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let comparison = Mirror::new(host_dir, &forgotten).compare_with_source(path, &inbox_path);
        let is_archived = comparison.is_some_and(|comparison| comparison.shared == comparison.source_len);
        // The path of a subagent's transcript may not name its conversation.
        let owner = find_owner(path, || inbox_path.clone());
        let is_forgotten =
            forgotten.covers_file(path) || owner.is_some_and(|id| forgotten.conversations.contains(&id));
        if !is_archived && !is_forgotten {
            self.import_content(host_dir, path, file)?;
        }
        // A hook may have left a later state meanwhile.
        if fs::to_file_metadata(&inbox_path.metadata().with_path(&inbox_path)?) == metadata {
            std::fs::remove_file(&inbox_path).with_path(&inbox_path)?;
            // A project's directory is named after its path, which `forget` must not leave behind.
            let _ = std::fs::remove_dir(fs::get_parent_dir(&inbox_path));
        }
        Ok(())
    }
}

/// Every agent's transcript directories, as the mirror and the inbox name them.
fn list_transcript_directories() -> Vec<RelPath> {
    let mut paths = Vec::new();
    for agent in Agent::ALL {
        paths.extend(agent.profile().transcript_directories.iter().map(|name| agent.to_mirror_path(name)));
    }
    paths
}

/// Removes old staged files from `inbox`. A hook that is killed while it copies leaves one, which `forget`
/// would not find.
fn remove_abandoned_staged_files(inbox: &Path) {
    const MAX_HOOK_SECONDS: f64 = 60.0;
    for entry in fs::iter_dir_entries(inbox) {
        if entry.file_name().to_string_lossy().starts_with(fs::STAGED_PREFIX)
            && entry.metadata().is_ok_and(|metadata| fs::now() - fs::get_mtime(&metadata) > MAX_HOOK_SECONDS)
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

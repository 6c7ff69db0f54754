//! Logs the repository of each working directory while it exists, since worktrees are often deleted.

use std::path::Path;

use super::ArchiveWriter;
use super::pipeline::IngestScope;
use super::report::IngestReport;
use crate::error::Result;
use crate::event_log::event::{Event, OwnEvent};
use crate::index::projects::DirectoryRow;
use crate::platform::repository;

impl ArchiveWriter<'_> {
    /// Logs the repository root of each working directory that is new or whose root has changed.
    pub fn record_repository_roots(&mut self, scope: IngestScope) -> Result<()> {
        for host_dir in self.state.list_hosts_on_this_machine() {
            let directories =
                self.index.list_directories_to_check(&host_dir.host, scope == IngestScope::Full)?;
            if directories.is_empty() {
                continue;
            }
            let events: Vec<Event> = directories.into_iter().filter_map(build_root_event).collect();
            if !events.is_empty() {
                host_dir.get_event_log().append_durably(&events)?;
                self.replay_new_lines(&mut IngestReport::default())?;
            }
            self.get_index_writer().mark_directories_checked(&host_dir.host)?;
        }
        Ok(())
    }
}

/// Returns the event that records the repository root of a directory, if it differs from the recorded one.
fn build_root_event(
    DirectoryRow { cwd, observed_root: seen_root, last_used_by: user }: DirectoryRow,
) -> Option<Event> {
    // For a deleted directory, the recorded root is more reliable than a search of its parents.
    if seen_root.is_some() && !Path::new(&cwd).is_dir() {
        return None;
    }
    let root = repository::find_repository_root(&cwd).filter(|root| Some(root) != seen_root.as_ref())?;
    Some(Event::now(OwnEvent::RepositoryFound { session: user, cwd, root }))
}

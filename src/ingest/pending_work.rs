//! Finishes what an interrupted run, a `forget`, a secret's removal, a repair or a restored backup has left to do.
//! This is the only caller of [`ArchiveWriter::purge_forgotten`], which deletes archived data.

use std::path::PathBuf;

use super::ArchiveWriter;
use super::pipeline::IngestScope;
use super::report::IngestReport;
use crate::error::{IoResultExt, Result};
use crate::event_log::event::Forgotten;
use crate::index::Index;
use crate::platform::fs;
use crate::storage::copy_status::CopyStatus;
use crate::storage::host_dir::HostDir;
use crate::storage::mirror::Mirror;

impl ArchiveWriter<'_> {
    /// Replays the logs and manifests, deletes what they show to be forgotten, and records the copies that a
    /// manifest lacks.
    pub fn finish_pending_work(&mut self, scope: IngestScope, report: &mut IngestReport) -> Result<()> {
        self.recover_copied_archive()?;
        self.replay_purge_and_recover(scope, report)?;
        // The recovery may have repaired a copy. One more pass suffices, and a failing repair must not loop.
        self.rebuild_stale_index(report)
    }

    /// Rebuilds the index if a copy that it was read from has since been repaired, or may have a removed secret.
    pub(super) fn rebuild_stale_index(&mut self, report: &mut IngestReport) -> Result<()> {
        if self.list_stale_markers()?.is_empty() && !self.has_pending_removal()? {
            return Ok(());
        }
        self.replay_purge_and_recover(IngestScope::Index, report)
    }

    fn replay_purge_and_recover(&mut self, scope: IngestScope, report: &mut IngestReport) -> Result<()> {
        let stale_markers = self.list_stale_markers()?;
        self.finish_removals(scope == IngestScope::Full || !stale_markers.is_empty(), report)?;
        if !stale_markers.is_empty() {
            self.reset_index()?;
            Index::remove(self.state.path())?;
        }
        let mut is_manifest_suspect = self.replay_logs_and_manifests(report)?;
        // A copy that had to be repaired may have come from a backup that is older than a `forget`.
        if self.index.has_pending_purge()?
            || !stale_markers.is_empty() && self.has_forgotten_ids()?
            || (is_manifest_suspect || scope == IngestScope::Full) && self.has_forgotten_files()?
        {
            self.purge_forgotten()?;
            self.replay_new_lines(&mut IngestReport::default())?;
            is_manifest_suspect = true;
        }
        for marker in stale_markers {
            std::fs::remove_file(&marker).with_path(&marker)?;
        }
        if is_manifest_suspect {
            for host_dir in self.state.list_host_dirs() {
                self.recover_host(&host_dir, report)?;
            }
        }
        Ok(())
    }

    fn list_stale_markers(&self) -> Result<Vec<PathBuf>> {
        let hosts = self.list_hosts_to_scan()?;
        Ok(hosts.iter().map(HostDir::get_stale_index_marker).filter(|marker| marker.exists()).collect())
    }

    /// In an archive that came from a backup or another machine, restores the versions that the copy missed.
    fn recover_copied_archive(&mut self) -> Result<()> {
        if !self.state.read_copy_status().needs_recovery() {
            return Ok(());
        }
        self.scan_all_hosts()?;
        for host_dir in self.state.list_host_dirs().iter().filter(|host_dir| host_dir.root.is_dir()) {
            // Recovery writes a new manifest, which cannot know what else the copier missed.
            if host_dir.lacks_manifest() {
                fs::open_to_append(&host_dir.get_missing_manifest_marker()).with_path(&host_dir.root)?;
            }
            // This also causes forgotten data to be purged again.
            host_dir.mark_index_stale().with_path(&host_dir.root)?;
            Mirror::new(host_dir, &Forgotten::default()).restore_recent_versions()?;
        }
        let lock = self.state.get_lock_path();
        CopyStatus::Consistent.write(&lock).with_path(&lock)
    }
}

//! The order of the steps of an ingest.

use super::ArchiveWriter;
use super::indexer::IndexUpdater;
use super::mirror::Indexing;
use super::report::IngestReport;
use crate::error::{ArchiveError, Result};
use crate::pricing::PriceFile;
use crate::storage::listing::Failure;
use crate::storage::mirror::MirrorReport;
use crate::storage::queue::IngestQueue;

/// How much of an ingest to do. Each scope includes the earlier ones.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum IngestScope {
    /// Bring the index up to date with the archive's own files.
    Index,
    /// Also mirror what the queued turns have added, and reconcile.
    Turn,
    /// Also mirror every other change.
    Refresh,
    /// Also compare grown files in full, look for lost copies, and query tmux when no session is open, in
    /// case one that is recorded as ended is alive.
    Full,
}

impl ArchiveWriter<'_> {
    pub fn ingest(&mut self, scope: IngestScope) -> Result<IngestReport> {
        self.run_with_index_recovery(|indexer, report| {
            ArchiveWriter(indexer.reborrow()).run_ingest_steps(scope, report)
        })
    }

    fn run_ingest_steps(&mut self, scope: IngestScope, report: &mut IngestReport) -> Result<()> {
        if scope == IngestScope::Full {
            self.scan_all_hosts()?;
        }
        // 1. Replay the logs and manifests, and finish what an earlier run left undone.
        self.finish_pending_work(scope, report)?;
        // 2. Copy new bytes from the agents' directories to the mirror. With many new files, step 3 starts
        //    on those that are already durable.
        if scope >= IngestScope::Turn {
            self.import_inboxes(report);
            self.backfill_tombstones()?;
            match scope {
                IngestScope::Turn => self.mirror_queued_turns(report)?,
                _ => self.mirror_all_sources(scope, report)?,
            }
            self.rebuild_stale_index(report)?;
        }
        // 3. Index the mirror's new bytes. Tallies read whole conversations, which is too slow for each turn.
        self.index_new_content(scope == IngestScope::Full || !self.index.is_complete()?, report)?;
        if scope >= IngestScope::Turn {
            // 4. Remove forgotten data that has reappeared.
            if self.forget_reappeared_data(scope, report)? {
                self.run_ingest_steps(IngestScope::Index, report)?;
            }
            // 5. Log each working directory's repository and how each session ended, and archive snapshots.
            self.record_repository_roots(scope)?;
            self.reconcile_hosts(scope, report)?;
            self.import_snapshots(report)?;
        }
        // 6. Publish the index.
        if scope != IngestScope::Turn {
            self.get_index_writer().merge_large_segments()?;
        }
        if scope >= IngestScope::Refresh {
            self.mark_all_hosts_indexed()?;
        }
        self.get_index_writer().mark_complete()?;
        self.index.publish()
    }

    /// Runs the ingest that hooks have queued.
    pub fn run_queued_ingest(&mut self) -> Result<IngestReport> {
        let queue = IngestQueue::new(self.state.path());
        if queue.take_full_ingest_request() {
            queue.take_turn_requests();
            return self.ingest(IngestScope::Full);
        }
        self.ingest(IngestScope::Turn)
    }

    /// Runs steps 1, 2 and 4 of an ingest, for one conversation or for all. With [`IngestScope::Turn`], lists
    /// only the files of that conversation.
    pub fn run_mirror(&mut self, conversation_id: Option<&str>, scope: IngestScope) -> Result<MirrorReport> {
        let report = self.run_with_index_recovery(|indexer, report| {
            let mut writer = ArchiveWriter(indexer.reborrow());
            writer.finish_pending_work(scope, report)?;
            writer.backfill_tombstones()?;
            match conversation_id {
                Some(id) if scope == IngestScope::Turn => writer.mirror_ended_conversation(id, report)?,
                _ => writer.mirror_hosts(conversation_id, scope, Indexing::Later, report)?,
            }
            writer.rebuild_stale_index(report)?;
            // Only what has been indexed can be attributed to a forgotten conversation.
            if writer.has_tombstones() && writer.index.has_stale_conversations()? {
                writer.run_ingest_steps(IngestScope::Index, report)?;
            }
            if writer.forget_reappeared_data(scope, report)? {
                writer.run_ingest_steps(IngestScope::Index, report)?;
            }
            Ok(())
        })?;
        let mut mirror = report.mirror;
        if let Err(error) = self.index.publish() {
            mirror.failed.push(Failure::new(&"index.db".into(), error));
        }
        match conversation_id {
            Some(id) if mirror.changed.len() + mirror.unchanged + mirror.failed.len() == 0 => {
                Err(ArchiveError::NotFound(id.into()))
            }
            _ => Ok(mirror),
        }
    }
}

impl IndexUpdater<'_> {
    /// Runs an ingest of [`IngestScope::Index`]. If the archive does not serve this machine and its
    /// directories, changes no file but the index.
    pub fn update_index(&mut self) -> Result<IngestReport> {
        if let Ok(mut writer) = self.require_write_access() {
            return writer.ingest(IngestScope::Index);
        }
        self.run_with_index_recovery(|indexer, report| {
            if indexer.replay_logs_and_manifests(report)? {
                for host_dir in indexer.state.list_host_dirs() {
                    indexer.index_unrecorded_files(&host_dir, report)?;
                }
            }
            indexer.index_new_content(true, report)?;
            indexer.get_index_writer().mark_complete()?;
            indexer.index.publish()
        })
    }

    /// Builds the index if there is none, and otherwise leaves it as it is.
    pub fn ensure_indexed(&mut self) -> Result<IngestReport> {
        if self.index.is_usable()? { Ok(IngestReport::default()) } else { self.update_index() }
    }

    /// Indexes new transcript bytes, then updates usage totals, conversation rows and optionally the tallies.
    fn index_new_content(&self, saves_tallies: bool, report: &mut IngestReport) -> Result<()> {
        self.index_transcripts(report)?;
        self.index_snapshots(report)?;
        self.update_totals(saves_tallies, &mut report.notes)?;
        self.update_conversations()
    }

    /// Updates the usage totals of changed conversations, and optionally their tallies.
    pub(super) fn update_totals(&self, saves_tallies: bool, notes: &mut Vec<String>) -> Result<()> {
        // A malformed price file must not stop the archiving.
        let prices = PriceFile::load(self.state.path())
            .inspect_err(|error| notes.push(format!("{error}; the file is ignored")));
        self.get_index_writer().refresh_usage_totals(prices.unwrap_or_default())?;
        if saves_tallies {
            self.get_index_writer().refresh_rollups()?;
        }
        Ok(())
    }
}

//! Moves closed turns from `snapshots/` to the mirror, and indexes their records.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use super::ArchiveWriter;
use super::indexer::IndexUpdater;
use super::report::IngestReport;
use crate::error::{IoResultExt, Result};
use crate::event_log::session::Source;
use crate::model::snapshot::{OmissionReason, StoredContent, TurnRecord};
use crate::platform::fs;
use crate::platform::process_types::Liveness;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::HostDir;
use crate::storage::listing::Failure;
use crate::storage::mirror::{CopyJob, Mirror, MirrorReport};
use crate::util::json::to_compact_json;
use crate::util::relative_path::{RelPath, is_safe_file_name};
use crate::workspace::pending::{BlobStore, PENDING_DIRECTORY, PendingTurn, PendingTurns, TurnEnd};

/// An open turn makes every other in its worktree an overlap, so one of unknown liveness must not stay open forever.
const MAX_INACTIVITY_SECONDS: f64 = 3600.0;

impl ArchiveWriter<'_> {
    /// Closes the turns whose agent has died, and archives every closed turn. Runs after the reconcile, which
    /// links a `run` to its conversation.
    pub(super) fn import_snapshots(&mut self, report: &mut IngestReport) -> Result<()> {
        PendingTurns::remove_abandoned_directories(self.state.path());
        self.remove_forgotten_turns()?;
        let mut has_imported = false;
        for turn in PendingTurns::list_turns(self.state.path()) {
            match self.import_turn(&turn) {
                Ok(is_imported) => has_imported |= is_imported,
                Err(error) => report.mirror.failed.push(Failure::new(&PENDING_DIRECTORY.into(), error)),
            }
        }
        if has_imported {
            self.index_snapshots(report)?;
            self.update_conversations()?;
        }
        Ok(())
    }

    /// Deletes the pending turns of forgotten conversations and sessions.
    pub(super) fn remove_forgotten_turns(&self) -> Result<()> {
        for PendingTurn { header, blobs, .. } in PendingTurns::list_turns(self.state.path()) {
            let ids = self.index.load_forgotten(&header.host)?.list_ids();
            if header.conversation.or(header.run).is_some_and(|id| ids.contains(&id)) {
                blobs.remove_directory()?;
            }
        }
        Ok(())
    }

    /// Archives `turn` if it has ended, and returns whether it did.
    pub fn import_turn(&mut self, turn: &PendingTurn) -> Result<bool> {
        if !turn.is_closed() && self.has_turn_died(turn)? {
            PendingTurns::new(&self.state).close_turn(turn, TurnEnd::Noticed { ts: None }, Duration::ZERO)?;
        }
        if !turn.is_closed() {
            return Ok(false);
        }
        let Some((_lock, owner)) = turn.lock(Duration::ZERO)?.zip(self.find_turn_owner(turn)?) else {
            return Ok(false);
        };
        // A `run` of a command that is no agent has no conversation to describe, unless it changed a file.
        let is_informative =
            |record: &TurnRecord| Some(&owner) != turn.header.run.as_ref() || !record.changes.is_empty();
        let mut is_imported = false;
        if let Some(record) = turn.load_record().filter(is_informative) {
            let host_dir = self.state.get_host_dir(&turn.header.host);
            // A backup can bring back a turn as it was while it was open.
            let path = RelPath::for_snapshot_file(&owner, &record.get_file_name());
            if self.index.find_archived_file(&host_dir.host, &path)?.is_none() {
                self.archive_record(&host_dir, &owner, record, &turn.blobs)?;
                is_imported = true;
            }
        }
        turn.blobs.remove_directory()?;
        Ok(is_imported)
    }

    /// Whether the process of `turn` is dead. If that process is not visible, whether the turn's session is recorded
    /// as ended, or its conversation has long been inactive.
    fn has_turn_died(&self, turn: &PendingTurn) -> Result<bool> {
        let (header, liveness) = (&turn.header, turn.get_liveness());
        if liveness != Liveness::Unknown {
            return Ok(liveness == Liveness::Dead);
        }
        let id = header.conversation.as_ref().or(header.run.as_ref()).map_or("", String::as_str);
        let mut sessions = self.index.list_sessions_for_conversation(&header.host, id)?;
        sessions.extend(self.index.find_session(&header.host, id)?);
        sessions.retain(|(_, session)| session.source != Source::Transcript);
        let has_ended = sessions.iter().all(|(_, session)| session.get_state().has_ended())
            && sessions.iter().any(|(_, session)| session.gone_detected >= Some(header.started));
        let conversation = self.index.find_conversation(&header.host, id)?;
        let last_activity = conversation.and_then(|row| row.last_activity).unwrap_or(0.0).max(header.started);
        Ok(has_ended || fs::now() - last_activity > MAX_INACTIVITY_SECONDS)
    }

    /// Returns the id under which `turn` is stored: its conversation's, or that of a run which has none. Returns
    /// `None` while the run's conversation may still become known.
    fn find_turn_owner(&self, turn: &PendingTurn) -> Result<Option<String>> {
        let (None, Some(run)) = (&turn.header.conversation, &turn.header.run) else {
            return Ok(turn.header.conversation.clone());
        };
        Ok(match self.index.find_session(&turn.header.host, run)? {
            Some((_, session))
                if let Some(id) = session.conversation.clone().filter(|id| is_safe_file_name(id)) =>
            {
                Some(id)
            }
            Some((_, session)) if !session.get_state().has_ended() => None,
            _ => Some(run.clone()),
        })
    }

    /// Durably copies the blobs of `record` that the conversation `owner` lacks, and then `record` itself. Returns
    /// the record as it is archived.
    pub fn archive_record(
        &mut self,
        host_dir: &HostDir,
        owner: &str,
        mut record: TurnRecord,
        blobs: &BlobStore,
    ) -> Result<TurnRecord> {
        let mut name_by_hash: HashMap<String, String> = self.index.load_blob_names(&host_dir.host, owner)?;
        let mut new_files = Vec::new();
        for state in record.iter_states_mut() {
            let Some(name) = state.get_blob_name().map(String::from) else { continue };
            state.content = match blobs.read_blob(&name, state.len) {
                Some(bytes) => {
                    let stored_name =
                        name_by_hash.entry(blake3::hash(&bytes).to_string()).or_insert_with(|| {
                            new_files.push((name.clone(), name.clone()));
                            name
                        });
                    StoredContent::Blob(stored_name.clone())
                }
                None => StoredContent::Omitted(OmissionReason::Interrupted),
            };
        }
        self.copy_snapshot_files(host_dir, owner, blobs, new_files)?;
        let json = to_compact_json(&record) + "\n";
        let json_name = blobs.save_blob(json.as_bytes()).with_path(blobs.directory())?;
        self.copy_snapshot_files(host_dir, owner, blobs, vec![(json_name, record.get_file_name())])?;
        Ok(record)
    }

    /// Copies files of `blobs` to the mirror. `names` has the name of each in `blobs`, and in the mirror.
    fn copy_snapshot_files(
        &mut self,
        host_dir: &HostDir,
        owner: &str,
        blobs: &BlobStore,
        names: Vec<(String, String)>,
    ) -> Result<()> {
        self.upgrade_format()?;
        let mut jobs = Vec::new();
        for (source_name, name) in names {
            let (source, path) =
                (blobs.directory().join(source_name), RelPath::for_snapshot_file(owner, &name));
            let listed_metadata = fs::to_file_metadata(&source.metadata().with_path(&source)?);
            let archived = self.index.find_archived_file(&host_dir.host, &path)?;
            jobs.push(CopyJob { path, source, listed_metadata, archived, may_shrink: true });
        }
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let mut report = MirrorReport::default();
        Mirror::new(host_dir, &forgotten).run_jobs(&jobs, &self.create_progress_bar("", 0), &mut report)?;
        self.replay_host(host_dir, &mut IngestReport::default())?;
        match report.failed.pop() {
            Some(failure) => {
                Err(io::Error::other(failure.cause)).with_path(&host_dir.get_copy_path(&failure.path))
            }
            None => Ok(()),
        }
    }
}

impl IndexUpdater<'_> {
    /// Indexes the records that are new in the mirror.
    pub fn index_snapshots(&self, report: &mut IngestReport) -> Result<()> {
        let files = self.index.list_unindexed_snapshots()?;
        if files.is_empty() {
            return Ok(());
        }
        let transaction = self.index.begin_transaction()?;
        for file in files {
            let copy = HostDir::new(self.state.path(), &file.host).get_copy_path(&file.path);
            let json = match RandomAccessReader::open(&copy).and_then(|copy| copy.read_range(0..copy.len)) {
                Ok(json) => json,
                Err(error) => {
                    let cause = format!("its archived copy cannot be read: {error}");
                    report.mirror.failed.push(Failure::new(&file.path, cause));
                    continue;
                }
            };
            let record = serde_json::from_slice::<TurnRecord>(&json);
            if let Err(error) = &record {
                report.problems += self.get_index_writer().add_problem(
                    &file.host,
                    file.path.as_str(),
                    0,
                    &error.to_string(),
                )?;
            }
            self.get_index_writer().save_snapshot(&file, record.ok().as_ref())?;
        }
        Ok(transaction.commit()?)
    }
}

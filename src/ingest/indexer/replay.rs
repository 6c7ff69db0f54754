//! Replays each host's log and manifest into the index, from their saved byte offsets.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc;

use super::IndexUpdater;
use super::earlier_logs::{HashedLogLine, fold_earlier_logs};
use crate::error::{IoResultExt, Result};
use crate::event_log::event::LogLine;
use crate::index::fold::EventProjector;
use crate::ingest::report::IngestReport;
use crate::platform::fs;
use crate::platform::jsonl::LineReader;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::cursor::{Change, Cursor};
use crate::storage::host_dir::{HostDir, LOG_FILE, MANIFEST_FILE};
use crate::storage::losses::AcceptedLosses;
use crate::storage::mirror::{ManifestLines, Mirror, MirrorListing};
use crate::storage::owner::find_archived_owner;
use crate::storage::plan::ArchivedFile;
use crate::util::jsonl_recovery::{LineItem, Record};
use crate::util::text::hash_trimmed_text;

/// From this many unread bytes, optimizations that have a fixed cost are worthwhile.
const LARGE_BACKLOG_BYTES: u64 = 256 << 10;
const BATCH_BYTES: u64 = 128 << 10;

/// The unread part of a file.
struct Backlog<'a> {
    path: &'a Path,
    file: File,
    cursor: Cursor,
}

/// A record or a parse problem, with its offset.
type ParsedItem<T> = (u64, Result<T, String>);

impl IndexUpdater<'_> {
    /// Applies the new lines of the logs and manifests to the index, and rebuilds it if one was rewritten.
    /// Returns whether a manifest may be out of date with its mirror.
    pub fn replay_logs_and_manifests(&mut self, report: &mut IngestReport) -> Result<bool> {
        let has_replaced_manifest = self.has_replaced_manifest()?;
        match self.replay_new_lines(report)? {
            Some(name) => report
                .notes
                .push(format!("{name} was truncated, replaced or edited, so the index was rebuilt")),
            None if self.index.has_outdated_paste()? => {}
            None => return Ok(has_replaced_manifest),
        }
        self.reset_index()?;
        self.replay_new_lines(report)?;
        Ok(true)
    }

    /// Indexes the copies that the manifest of `host_dir` lacks, without modifying the manifest.
    pub fn index_unrecorded_files(&self, host_dir: &HostDir, report: &mut IngestReport) -> Result<()> {
        if !self.is_locked() && !self.index.is_temporary() {
            return Ok(());
        }
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let recorded = self.load_manifest_lines(host_dir)?;
        let unrecorded = Mirror::new(host_dir, &forgotten)
            .find_unrecorded_files(&MirrorListing::from_host_dir(host_dir), |path| {
                Ok(recorded.get(path).cloned())
            })?;
        let transaction = self.index.begin_transaction()?;
        for archived in &unrecorded.files {
            self.replay_manifest_line(host_dir, archived)?;
        }
        report.add_failures(unrecorded.failed);
        Ok(transaction.commit()?)
    }

    /// Loads the last manifest line of each file of `host_dir` from the index.
    pub fn load_manifest_lines(&self, host_dir: &HostDir) -> Result<ManifestLines> {
        let files = self.index.list_archived_files(&host_dir.host)?;
        Ok(files.into_iter().map(|archived| (archived.path.clone(), archived)).collect())
    }

    /// Whether a manifest is new to the index, or was changed other than by an append, as when a backup is
    /// restored. It may then be out of date with its mirror.
    fn has_replaced_manifest(&self) -> Result<bool> {
        for host_dir in self.list_hosts_to_scan()? {
            let path = host_dir.get_manifest_path();
            let indexed = self.index.load_cursor(&host_dir.host, MANIFEST_FILE)?.metadata;
            let is_replaced = match fs::ignore_not_found(path.metadata())
                .with_path(&path)?
                .as_ref()
                .map(fs::to_file_metadata)
            {
                Some(current) => current != indexed && (indexed.len == 0 || current.len <= indexed.len),
                None => host_dir.get_mirror_dir().exists(),
            };
            if is_replaced {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Applies the lines after each cursor to the index. Stops at a file that has changed before its cursor,
    /// or at a host that was removed, and returns its name.
    pub fn replay_new_lines(&self, report: &mut IngestReport) -> Result<Option<String>> {
        let host_dirs = self.list_hosts_to_scan()?;
        let present_hosts: HashSet<&String> = host_dirs.iter().map(|host_dir| &host_dir.host).collect();
        if !self.skips_sourceless_hosts()?
            && let Some(host) = self.index.list_hosts()?.iter().find(|host| !present_hosts.contains(host))
        {
            return Ok(Some(format!("hosts/{host}")));
        }
        for host_dir in &host_dirs {
            if let Some(name) = self.replay_new_lines_of_host(host_dir, report)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Like [`Self::replay_logs_and_manifests`], after a step that has written only to `host_dir`.
    pub fn replay_host(&mut self, host_dir: &HostDir, report: &mut IngestReport) -> Result<()> {
        if self.replay_new_lines_of_host(host_dir, report)?.is_some() || self.index.has_outdated_paste()? {
            self.replay_logs_and_manifests(report)?;
        }
        Ok(())
    }

    /// Like [`Self::replay_new_lines`], for one host.
    fn replay_new_lines_of_host(
        &self,
        host_dir: &HostDir,
        report: &mut IngestReport,
    ) -> Result<Option<String>> {
        match self.replay_file(host_dir, LOG_FILE, report)? {
            None => self.replay_file(host_dir, MANIFEST_FILE, report),
            rewritten_path => Ok(rewritten_path),
        }
    }

    /// Like [`Self::replay_new_lines`], for the log or the manifest `name` of one host.
    pub(super) fn replay_file(
        &self,
        host_dir: &HostDir,
        name: &str,
        report: &mut IngestReport,
    ) -> Result<Option<String>> {
        let path = host_dir.root.join(name);
        let file = fs::ignore_not_found(fs::open(&path)).with_path(&path)?;
        let cursor = self.index.load_cursor(&host_dir.host, name)?;
        let detect_change =
            if name == LOG_FILE { Cursor::detect_change } else { Cursor::detect_change_in_locked_file };
        match (detect_change(&cursor, file.as_ref()).with_path(&path)?, file) {
            (Change::Rewritten, _) => return Ok(Some(path.display().to_string())),
            (Change::Grown, Some(file)) => {
                let backlog = Backlog { path: &path, file, cursor };
                let transaction = self.index.begin_transaction_unless_open()?;
                let replay = if name == LOG_FILE { Self::replay_log } else { Self::replay_manifest };
                let cursor = replay(self, host_dir, &backlog, report)?;
                self.get_index_writer().save_cursor(&host_dir.host, name, &cursor)?;
                transaction.commit()?;
            }
            _ => {}
        }
        Ok(None)
    }

    fn replay_log(&self, host_dir: &HostDir, backlog: &Backlog, report: &mut IngestReport) -> Result<Cursor> {
        let unread_len = backlog.get_unread_len()?;
        let listed_panes: OnceCell<HashSet<i64>> = OnceCell::new();
        let has_pane = |id: &str| match unread_len {
            ..LARGE_BACKLOG_BYTES => host_dir.get_pane_len(id).is_some(),
            _ => listed_panes
                .get_or_init(|| host_dir.iter_pane_session_ids().map(|id| hash_trimmed_text(&id)).collect())
                .contains(&hash_trimmed_text(id)),
        };
        let mut fold = EventProjector::new(
            self.get_index_writer(),
            &host_dir.host,
            unread_len >= LARGE_BACKLOG_BYTES,
            &has_pane,
        )?;
        let progress = self.create_progress_bar("reading the log", unread_len);
        let is_first_read = backlog.cursor == Cursor::default();
        let earlier_hashes =
            fold_earlier_logs(host_dir, is_first_read.then_some(&mut fold), &mut report.notes)?;
        let cursor = backlog.read_batches(|batch: Vec<ParsedItem<HashedLogLine>>| {
            progress.inc(BATCH_BYTES);
            for (offset, item) in batch {
                let LogLine { event, error: flaw } = match item {
                    Ok(HashedLogLine { hash, .. }) if earlier_hashes.contains(&hash) => continue,
                    Ok(HashedLogLine { line, .. }) => line,
                    Err(cause) => LogLine { event: None, error: Some(cause) },
                };
                if let Some(cause) = flaw {
                    report.problems +=
                        self.get_index_writer().add_problem(&host_dir.host, LOG_FILE, offset, &cause)?;
                }
                if let Some(event) = event {
                    report.events += 1;
                    fold.apply(event, offset as i64)?;
                }
            }
            Ok(())
        })?;
        fold.flush()?;
        Ok(cursor)
    }

    fn replay_manifest(
        &self,
        host_dir: &HostDir,
        backlog: &Backlog,
        report: &mut IngestReport,
    ) -> Result<Cursor> {
        let accepted_losses = AcceptedLosses::load(host_dir)?;
        backlog.read_batches(|batch: Vec<ParsedItem<ArchivedFile>>| {
            for (offset, item) in batch {
                match item {
                    Ok(line)
                        if accepted_losses.covers_manifest_line(&line.path, offset)
                            && RandomAccessReader::find_on_disk(&host_dir.get_copy_path(&line.path))
                                .is_none() => {}
                    Ok(line) => self.replay_manifest_line(host_dir, &line)?,
                    Err(cause) => {
                        report.problems += self.get_index_writer().add_problem(
                            &host_dir.host,
                            MANIFEST_FILE,
                            offset,
                            &cause,
                        )?
                    }
                }
            }
            Ok(())
        })
    }

    /// Saves the manifest line `archived` in the index, with the conversation that owns the file.
    pub fn replay_manifest_line(&self, host_dir: &HostDir, archived: &ArchivedFile) -> Result<()> {
        let owner = find_archived_owner(host_dir, archived);
        self.get_index_writer().save_archived_file(&host_dir.host, archived, owner.as_deref())
    }
}

impl Backlog<'_> {
    fn get_unread_len(&self) -> Result<u64> {
        Ok(self.file.metadata().with_path(self.path)?.len().saturating_sub(self.cursor.position.offset))
    }

    /// Passes the unread records to `store` in batches, and returns the new cursor. A large backlog is parsed
    /// on another thread.
    fn read_batches<T: Record + Send>(
        &self,
        mut store: impl FnMut(Vec<ParsedItem<T>>) -> Result<()>,
    ) -> Result<Cursor> {
        if self.get_unread_len()? < LARGE_BACKLOG_BYTES {
            let mut batches = Vec::new();
            let cursor = self.parse_batches(|batch| batches.push(batch)).with_path(self.path)?;
            for batch in batches {
                store(batch)?;
            }
            return Ok(cursor);
        }
        std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(4);
            let parser = scope.spawn(move || self.parse_batches(|batch| drop(sender.send(batch))));
            for batch in batches {
                store(batch)?;
            }
            parser.join().expect("the parser does not panic").with_path(self.path)
        })
    }

    /// Parses the unread records, passes them to `send` in batches, and returns the new cursor.
    fn parse_batches<T: Record>(&self, mut send: impl FnMut(Vec<ParsedItem<T>>)) -> std::io::Result<Cursor> {
        let metadata = fs::to_file_metadata(&self.file.metadata()?);
        let start = self.cursor.position;
        (&self.file).seek(SeekFrom::Start(start.offset))?;
        let mut lines = LineReader::new(
            std::io::Read::take(&self.file, metadata.len.saturating_sub(start.offset)),
            start,
        );
        let mut batch = Vec::new();
        let mut sent_offset = start.offset;
        while lines.read_next_records(|item| match item {
            LineItem::Record { offset, record, .. } => batch.push((offset, Ok(record))),
            LineItem::Problem { offset, cause } => batch.push((offset, Err(cause.into()))),
        })? {
            if lines.position.offset - sent_offset >= BATCH_BYTES {
                let next_batch = Vec::with_capacity(batch.len() + batch.len() / 8);
                send(std::mem::replace(&mut batch, next_batch));
                sent_offset = lines.position.offset;
            }
        }
        send(batch);
        // The bytes that the index records as read must survive a power failure. A read-only directory has
        // nothing to sync.
        let _ = fs::sync_file_data(&self.file);
        self.cursor.advance_to(&self.file, lines.position, metadata)
    }
}

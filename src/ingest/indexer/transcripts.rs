//! Indexes the mirror's new bytes: several readers, one writer.

use std::io::{self, Read};
use std::mem::take;
use std::path::Path;

use indicatif::ProgressBar;

use super::IndexUpdater;
use super::concurrent::FreshCopies;
use crate::agents::line_parser::FromLine;
use crate::agents::sequence::Sequencer;
use crate::error::Result;
use crate::index::files::{CheckpointRow, IndexCheckpoint, PendingFile};
use crate::index::rows::{RecordLocation, RowBatch};
use crate::ingest::report::IngestReport;
use crate::model::entry::HistoryEntry;
use crate::model::file_event::EntryWithFiles;
use crate::model::file_kind::FileKind;
use crate::platform::jsonl::LineReader;
use crate::platform::parallel::{Sender, run_ordered};
use crate::platform::random_access::RandomAccessReader;
use crate::search::segment::Segment;
use crate::storage::host_dir::HostDir;
use crate::storage::listing::Failure;
use crate::storage::versions::Generations;
use crate::util::json::to_compact_json;
use crate::util::jsonl_recovery::{JOINED_RECORDS_MESSAGE, LineItem};

const FILES_PER_QUERY: i64 = 4096;
/// The writer looks up each distinct word once for each batch, so a large one saves it time.
const BATCH_BYTES: u64 = 2 << 20;
/// A thread takes small files in groups of about this size.
const GROUP_BYTES: u64 = 1 << 20;
/// What a file adds to a batch apart from its content.
const FILE_OVERHEAD_BYTES: u64 = 8 << 10;
/// Keeps the write-ahead log small.
const COMMIT_BYTES: u64 = 256 << 20;
/// Spilled output is indexed in chunks of up to this size, split at the end of a line.
const SPILL_CHUNK_BYTES: u64 = 256 << 10;

struct Batch {
    rows: RowBatch,
    checkpoint: CheckpointRow,
    byte_count: u64,
    is_last: bool,
}

impl IndexUpdater<'_> {
    /// Indexes the unindexed bytes of every archived file.
    pub fn index_transcripts(&self, report: &mut IngestReport) -> Result<()> {
        let Some(total_bytes) = self.index.count_pending_bytes()? else { return Ok(()) };
        let progress = self.create_progress_bar("indexing", total_bytes as u64);
        self.index_pending_files(&FreshCopies::default(), &progress, report, |_| Ok(false))
    }

    /// Indexes the pending files, and then those that `wait_for_files` adds, until it returns `false`.
    pub(super) fn index_pending_files(
        &self,
        fresh_copies: &FreshCopies,
        progress: &ProgressBar,
        report: &mut IngestReport,
        mut wait_for_files: impl FnMut(&mut IngestReport) -> Result<bool>,
    ) -> Result<()> {
        let mut transaction = Some(self.index.begin_transaction()?);
        let mut uncommitted_bytes = 0;
        let mut segment = Segment::default();
        let mut store =
            |file: &PendingFile, batch: io::Result<Batch>, report: &mut IngestReport| -> Result<()> {
                let batch = match batch {
                    Ok(batch) => batch,
                    Err(error) => {
                        let cause = format!("its archived copy cannot be read: {error}");
                        report.mirror.failed.push(Failure::new(&file.archived.path, cause));
                        return Ok(());
                    }
                };
                report.problems += self.get_index_writer().save_rows(
                    file,
                    &batch.rows,
                    &batch.checkpoint,
                    batch.is_last,
                    &mut segment,
                )?;
                report.indexed += usize::from(batch.is_last);
                progress.inc(batch.byte_count);
                uncommitted_bytes += batch.byte_count;
                if uncommitted_bytes >= COMMIT_BYTES || segment.is_full() {
                    self.get_index_writer().save_segment(&mut segment)?;
                    if let Some(transaction) = transaction.take() {
                        transaction.commit()?;
                    }
                    self.index.make_draft_resumable()?;
                    transaction = Some(self.index.begin_transaction()?);
                    uncommitted_bytes = 0;
                }
                Ok(())
            };
        let mut last_key = (i64::MIN, 0);
        loop {
            let files = self.index.list_pending_files(last_key, FILES_PER_QUERY)?;
            let Some(last) = files.last() else {
                if wait_for_files(report)? {
                    continue;
                }
                break;
            };
            last_key = (last.archived.source.mtime_ns, last.file_key);
            let state_dir = self.state.path();
            run_ordered(
                &group_small_files(&files),
                |files, send| read_files(state_dir, fresh_copies, files, send),
                |batches| batches.into_iter().try_for_each(|(file, batch)| store(file, batch, report)),
            )?;
        }
        self.get_index_writer().save_segment(&mut segment)?;
        if let Some(transaction) = transaction {
            transaction.commit()?;
        }
        Ok(())
    }
}

/// Splits `files` into runs of about `GROUP_BYTES`, so that a tiny file does not cost a thread switch.
fn group_small_files(files: &[PendingFile]) -> Vec<&[PendingFile]> {
    let mut group_bytes = 0;
    let is_last_of_group = |file: &PendingFile| {
        group_bytes += file.archived.source.len.saturating_sub(file.checkpoint.position.offset);
        group_bytes += FILE_OVERHEAD_BYTES;
        let is_full = group_bytes >= GROUP_BYTES;
        if is_full {
            group_bytes = 0;
        }
        is_full
    };
    let ends: Vec<bool> = files.iter().map(is_last_of_group).collect();
    let mut rest = files;
    ends.split_inclusive(|is_end| *is_end).filter_map(|group| rest.split_off(..group.len())).collect()
}

/// Parses `files` in order, and calls `send` with their batches, about `BATCH_BYTES` at a time.
fn read_files<'a>(
    state_dir: &Path,
    fresh_copies: &FreshCopies,
    files: &'a [PendingFile],
    send: Sender<Vec<(&'a PendingFile, io::Result<Batch>)>>,
) {
    let mut batches = Vec::new();
    let (mut unsent_bytes, mut unsent_memory) = (0, 0);
    for file in files {
        let send = &mut |batch: Batch| {
            unsent_bytes += batch.byte_count + FILE_OVERHEAD_BYTES;
            unsent_memory += batch.rows.estimate_memory() as u64 + FILE_OVERHEAD_BYTES;
            batches.push((file, Ok(batch)));
            if unsent_bytes < BATCH_BYTES {
                return Ok(());
            }
            unsent_bytes = 0;
            send(take(&mut batches), take(&mut unsent_memory)).map_err(io::Error::other)
        };
        let mut reader = FileReader {
            file,
            host_dir: &HostDir::new(state_dir, &file.host),
            send,
            rows: RowBatch::default(),
            checkpoint: file.checkpoint.clone(),
            sequencer: file.archived.path.agent().parser().create_sequencer(&file.checkpoint.sequence),
            byte_count: 0,
        };
        if let Err(error) = reader.read_generations(fresh_copies) {
            batches.push((file, Err(error)));
        }
    }
    // If the writer has stopped, it reports its own error.
    let _ = send(batches, unsent_memory);
}

/// Parses the unindexed bytes of one file into batches of rows.
struct FileReader<'a> {
    file: &'a PendingFile,
    host_dir: &'a HostDir,
    send: &'a mut dyn FnMut(Batch) -> io::Result<()>,
    rows: RowBatch,
    checkpoint: IndexCheckpoint,
    sequencer: Option<Box<dyn Sequencer>>,
    byte_count: u64,
}

impl FileReader<'_> {
    /// Finishes the generation that was being read, then reads what each later one changed.
    fn read_generations(&mut self, fresh_copies: &FreshCopies) -> io::Result<()> {
        let mut generations = Generations::load(self.host_dir, &self.file.archived.path)?;
        if let Some(content) = fresh_copies.open_source(self.host_dir, &self.file.archived) {
            generations = generations.with_copy(content);
        }
        let mut result = self.read_until(&generations, u64::MAX);
        while self.checkpoint.generation < generations.get_current_generation() {
            self.checkpoint.generation += 1;
            result = match result {
                // History lines are independent, so those that remain after a trim can be skipped.
                Ok(()) if self.file.archived.path.classify() == FileKind::History => {
                    let new_ranges = generations.list_new_line_ranges(self.checkpoint.generation);
                    new_ranges.into_iter().try_for_each(|range| self.read_range(&generations, range))
                }
                // A prefix ends at a line's start, and every whole line has been read.
                Ok(()) => self.read_range(
                    &generations,
                    generations.get_first_changed_offset(self.checkpoint.generation)..u64::MAX,
                ),
                Err(error) => {
                    self.rows.problems.push((0, error.to_string()));
                    self.read_range(&generations, 0..u64::MAX)
                }
            };
        }
        result.and_then(|()| self.send_batch(true))
    }

    fn read_range(&mut self, generations: &Generations, range: std::ops::Range<u64>) -> io::Result<()> {
        self.checkpoint.position = range.start.into();
        self.read_until(generations, range.end)
    }

    /// Parses the checkpoint's generation from the checkpoint's offset to `end`.
    fn read_until(&mut self, generations: &Generations, end: u64) -> io::Result<()> {
        let content = generations.open(self.checkpoint.generation)?.take(end);
        let offset = self.checkpoint.position.offset;
        let source = content.read_from(offset).take(content.len.saturating_sub(offset));
        let conversation = self.file.conversation.as_ref().map_or("", |(_, id)| id);
        let host_dir = self.host_dir;
        let read_paste = |path: &_| {
            io::read_to_string(RandomAccessReader::open(&host_dir.get_copy_path(path)).ok()?.read_from(0))
                .ok()
        };
        match self.file.archived.path.classify() {
            FileKind::SpilledOutput { .. } => self.read_spilled_output(source),
            FileKind::History => self.read_lines(source, |reader, line: HistoryEntry, location| {
                reader.rows.pastes.extend_from_slice(&line.pastes);
                reader.rows.add_history_entry(line.with_pastes(read_paste), location);
            }),
            _ => self.read_lines(source, |reader, mut line: EntryWithFiles, location| {
                if let Some(sequencer) = &mut reader.sequencer
                    && !sequencer.complete_entry(&mut line.entry)
                {
                    return;
                }
                let entry =
                    reader.rows.file_changes.add_entry(line, location, &mut reader.checkpoint.file_tracking);
                reader.rows.add_entry(entry, location, conversation, &mut reader.checkpoint.summary);
            }),
        }
    }

    fn read_lines<T: FromLine>(
        &mut self,
        source: io::Take<impl Read>,
        add: impl Fn(&mut Self, T, RecordLocation),
    ) -> io::Result<()> {
        let mut lines = LineReader::with_len(source.limit(), source, self.checkpoint.position);
        let parser = self.file.archived.path.agent().create_line_parser();
        while lines.read_next_records_with(&parser, |item| match item {
            LineItem::Record { offset, bytes, record } => {
                add(
                    self,
                    record,
                    RecordLocation { generation: self.checkpoint.generation, offset, length: bytes.len() },
                );
            }
            // Claude Code does this now and then, and nothing is lost by it.
            LineItem::Problem { cause, .. } if cause == JOINED_RECORDS_MESSAGE => {}
            LineItem::Problem { offset, cause } => self.rows.problems.push((offset, cause.into())),
        })? {
            self.advance_checkpoint(lines.position)?;
        }
        Ok(())
    }

    /// Indexes `source`, a tool's spilled output, in chunks of plain text.
    fn read_spilled_output(&mut self, mut source: impl Read) -> io::Result<()> {
        let mut chunk = Vec::new();
        loop {
            source.by_ref().take(SPILL_CHUNK_BYTES - chunk.len() as u64).read_to_end(&mut chunk)?;
            if chunk.is_empty() {
                return Ok(());
            }
            let mut length = chunk.len();
            if chunk.len() as u64 == SPILL_CHUNK_BYTES
                && let Some(separator_index) = memchr::memrchr(b'\n', &chunk)
                    .or_else(|| chunk.iter().rposition(|byte| byte.is_ascii_whitespace() || *byte == b','))
            {
                length = separator_index + 1;
            }
            let location = RecordLocation {
                generation: self.checkpoint.generation,
                offset: self.checkpoint.position.offset,
                length,
            };
            let text = String::from_utf8_lossy(&chunk[..length]);
            // Tools also spill images and PDFs.
            if text.matches('\u{fffd}').count() < length / 10 + 1 {
                self.rows.add_tool_output_chunk(
                    &self.file.archived.path.decode_spilled_output(&text),
                    location,
                    self.file.archived.source.mtime_ns as f64 * 1e-9,
                );
            }
            self.checkpoint.has_partial_chunk = (chunk.len() as u64) < SPILL_CHUNK_BYTES;
            if self.checkpoint.has_partial_chunk {
                return Ok(());
            }
            chunk.drain(..length);
            self.advance_checkpoint((location.offset + length as u64).into())?;
        }
    }

    /// Moves the checkpoint to `position`, and sends the batch if it is full.
    fn advance_checkpoint(&mut self, position: crate::platform::jsonl::Position) -> io::Result<()> {
        self.byte_count += position.offset - self.checkpoint.position.offset;
        self.checkpoint.position = position;
        if self.byte_count >= BATCH_BYTES { self.send_batch(false) } else { Ok(()) }
    }

    /// Sends the accumulated rows, with the checkpoint, to the writer.
    fn send_batch(&mut self, is_last: bool) -> io::Result<()> {
        self.rows.postings.finish();
        if let Some(sequencer) = &self.sequencer {
            self.checkpoint.sequence = sequencer.save_checkpoint();
        }
        (self.send)(Batch {
            rows: take(&mut self.rows),
            checkpoint: CheckpointRow {
                json: to_compact_json(&self.checkpoint),
                sequence: self.checkpoint.sequence.clone(),
            },
            byte_count: take(&mut self.byte_count),
            is_last,
        })
    }
}

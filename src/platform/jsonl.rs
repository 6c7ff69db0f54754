//! Reads JSONL forwards and backwards, in bounded memory, tolerating damaged lines.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use super::fs;
use super::random_access::RandomAccessReader;
use crate::util::jsonl_recovery::{
    JOINED_RECORDS_MESSAGE, LineItem, LineRole, Record, RecordParser, TypeParser, find_complete_prefix_len,
    parse_line_with, parse_records,
};

/// Longer lines are kept in the archive, but not read.
pub const MAX_LINE_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// How far a file has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    /// Whether the last record was complete, but had no newline yet.
    pub mid_line: bool,
}

impl From<u64> for Position {
    fn from(offset: u64) -> Self {
        Self { offset, mid_line: false }
    }
}

/// A line without its newline.
pub struct Line<'a> {
    pub offset: u64,
    /// `None` if the line is longer than [`MAX_LINE_BYTES`].
    pub bytes: Option<&'a [u8]>,
    pub is_terminated: bool,
}

/// How much of a line has been parsed.
enum LineProgress {
    /// The line has no newline and no complete record.
    None,
    /// The line has no newline, but its records up to `end_offset` are complete.
    Partial {
        end_offset: u64,
    },
    Complete,
    /// The line opens a record that spans several lines, with a brace at `brace_offset`.
    RecordStart {
        brace_offset: u64,
    },
}

/// Reads lines from a source that is already positioned at `position`.
pub struct LineReader<R> {
    source: BufReader<R>,
    /// Accumulates a line that spans more than one fill of the buffer.
    line_buffer: Vec<u8>,
    read_offset: u64,
    pub position: Position,
}

impl<R: Read> LineReader<R> {
    pub fn new(source: R, position: Position) -> Self {
        Self::with_len(u64::MAX, source, position)
    }

    /// Like [`Self::new`], for a `source` of `len` bytes. A short one gets a small buffer.
    pub fn with_len(len: u64, source: R, position: Position) -> Self {
        let source = BufReader::with_capacity(len.clamp(1, BUFFER_BYTES as u64) as usize, source);
        Self { source, line_buffer: Vec::new(), read_offset: position.offset, position }
    }

    /// Calls `visit` with the next line and returns its result, or `None` at the end of the source.
    pub fn read_next_line<T>(&mut self, visit: impl FnOnce(Line) -> T) -> io::Result<Option<T>> {
        let offset = self.read_offset;
        self.line_buffer.clear();
        self.line_buffer.shrink_to(1 << 20);
        loop {
            let buffer = self.source.fill_buf()?;
            let newline = memchr(b'\n', buffer);
            let chunk = &buffer[..newline.unwrap_or(buffer.len())];
            let consumed_len = chunk.len() + usize::from(newline.is_some());
            let is_within_limit = self.read_offset - offset + chunk.len() as u64 <= MAX_LINE_BYTES as u64;
            let is_whole_in_buffer = newline.is_some() && self.read_offset == offset;
            self.read_offset += consumed_len as u64;
            if is_within_limit && !is_whole_in_buffer {
                self.line_buffer.extend_from_slice(chunk);
            }
            if newline.is_some() || consumed_len == 0 {
                let bytes =
                    is_within_limit.then_some(if is_whole_in_buffer { chunk } else { &self.line_buffer });
                let result = (self.read_offset > offset)
                    .then(|| visit(Line { offset, bytes, is_terminated: newline.is_some() }));
                self.source.consume(consumed_len);
                return Ok(result);
            }
            self.source.consume(consumed_len);
        }
    }

    /// Calls `emit` with each record and problem in the next line. Returns `false` at the end of the source,
    /// or if only an incomplete record remains, which is left for a later read.
    pub fn read_next_records<T: Record>(&mut self, emit: impl FnMut(LineItem<T>)) -> io::Result<bool> {
        self.read_next_records_with(&TypeParser::NEW, emit)
    }

    /// Like [`Self::read_next_records`], with `parser`.
    pub fn read_next_records_with<P: RecordParser>(
        &mut self,
        parser: &P,
        mut emit: impl FnMut(LineItem<P::Record>),
    ) -> io::Result<bool> {
        let resumed_offset = self.position.mid_line.then_some(self.position.offset);
        let progress = self.read_next_line(|line| {
            let Some(bytes) = line.bytes else {
                let cause = format!("a line over the limit of {} MiB, skipped", MAX_LINE_BYTES >> 20).into();
                emit(LineItem::Problem { offset: line.offset, cause });
                return if line.is_terminated { LineProgress::Complete } else { LineProgress::None };
            };
            if LineRole::from_line(parser, bytes) == LineRole::RecordStart {
                return LineProgress::RecordStart {
                    brace_offset: line.offset + bytes.trim_ascii_end().len() as u64 - 1,
                };
            }
            let bytes =
                if line.is_terminated { bytes } else { &bytes[..find_complete_prefix_len(parser, bytes)] };
            parse_line_with(parser, bytes, line.offset, &mut |piece| {
                if let LineItem::Record { offset, .. } = piece
                    && Some(offset) == resumed_offset
                {
                    emit(LineItem::Problem { offset, cause: JOINED_RECORDS_MESSAGE.into() });
                }
                emit(piece);
            });
            if line.is_terminated {
                LineProgress::Complete
            } else if bytes.is_empty() {
                LineProgress::None
            } else {
                LineProgress::Partial { end_offset: line.offset + bytes.len() as u64 }
            }
        })?;
        self.position = match progress {
            None | Some(LineProgress::None) => return Ok(false),
            Some(LineProgress::Partial { end_offset }) => Position { offset: end_offset, mid_line: true },
            Some(LineProgress::RecordStart { brace_offset })
                if !self.read_multiline_record(parser, brace_offset, &mut emit)? =>
            {
                return Ok(false);
            }
            Some(LineProgress::Complete | LineProgress::RecordStart { .. }) => self.read_offset.into(),
        };
        Ok(true)
    }

    /// Reads the rest of the record whose first line has just been read, and calls `emit` with it. Returns
    /// `false` if the source ends first.
    #[cold]
    fn read_multiline_record<P: RecordParser>(
        &mut self,
        parser: &P,
        brace_offset: u64,
        emit: &mut impl FnMut(LineItem<P::Record>),
    ) -> io::Result<bool> {
        let mut record = vec![b'{'];
        record.resize((self.read_offset - brace_offset) as usize, b' ');
        let mut is_oversized = false;
        loop {
            let role = self.read_next_line(|line| {
                let bytes = line.bytes.unwrap_or_default();
                is_oversized |= line.bytes.is_none() || record.len() + bytes.len() > MAX_LINE_BYTES;
                if !is_oversized {
                    record.extend_from_slice(bytes);
                    record.push(b' ');
                }
                LineRole::from_line(parser, bytes)
            })?;
            match role {
                None => return Ok(false),
                Some(LineRole::RecordEnd) if is_oversized => {
                    let cause =
                        format!("a record over the limit of {} MiB, skipped", MAX_LINE_BYTES >> 20).into();
                    emit(LineItem::Problem { offset: brace_offset, cause });
                }
                Some(LineRole::RecordEnd) => {
                    parse_line_with(parser, trim_record(&record), brace_offset, emit)
                }
                Some(_) => continue,
            }
            return Ok(true);
        }
    }

    /// Iterates over every intact record, with its offset.
    pub fn into_records<P: RecordParser>(
        mut self,
        parser: P,
    ) -> impl Iterator<Item = io::Result<(u64, P::Record)>> {
        let mut pending = VecDeque::new();
        let mut is_done = false;
        std::iter::from_fn(move || {
            while pending.is_empty() && !is_done {
                let result = self.read_next_records_with(&parser, |piece| {
                    if let LineItem::Record { offset, record, .. } = piece {
                        pending.push_back(Ok((offset, record)));
                    }
                });
                match result {
                    Ok(has_more) => is_done = !has_more,
                    Err(error) => {
                        pending.push_back(Err(error));
                        is_done = true;
                    }
                }
            }
            pending.pop_front()
        })
    }
}

/// Removes the indentation and the comma around an item of a list.
fn trim_record(lines: &[u8]) -> &[u8] {
    lines.trim_ascii().trim_suffix(b",")
}

/// Iterates over every intact record of `source`.
pub fn iter_records<T: Record>(source: impl Read) -> impl Iterator<Item = io::Result<T>> {
    iter_records_with(TypeParser::NEW, source)
}

/// Like [`iter_records`], with `parser`.
pub fn iter_records_with<P: RecordParser>(
    parser: P,
    source: impl Read,
) -> impl Iterator<Item = io::Result<P::Record>> {
    LineReader::new(source, 0.into()).into_records(parser).map(|item| item.map(|(_, record)| record))
}

/// Reads every intact record of the file at `path`. A missing file has none.
pub fn read_records<T: Record>(path: &Path) -> io::Result<Vec<T>> {
    fs::ignore_not_found(fs::open(path))?.into_iter().flat_map(iter_records).collect()
}

/// Iterates over the records in the last `max_bytes` of `file`, last first. Stops at an I/O error.
pub fn iter_records_reversed<T: Record>(
    file: &RandomAccessReader,
    max_bytes: u64,
) -> impl Iterator<Item = T> {
    iter_records_reversed_with(TypeParser::NEW, file, max_bytes)
}

/// Like [`iter_records_reversed`], with `parser`.
pub fn iter_records_reversed_with<P: RecordParser>(
    parser: P,
    file: &RandomAccessReader,
    max_bytes: u64,
) -> impl Iterator<Item = P::Record> {
    let mut unread_end = file.len;
    let min_offset = unread_end.saturating_sub(max_bytes);
    let mut buffer: Vec<u8> = Vec::new();
    let mut pending = Vec::new();
    let mut chunk_len = 8 << 10;
    // The lines of a record that spans several, last first.
    let mut record_lines: Vec<Vec<u8>> = Vec::new();
    std::iter::from_fn(move || {
        while pending.is_empty() {
            let newline = memrchr(b'\n', &buffer);
            if newline.is_some() || unread_end == 0 && !buffer.is_empty() {
                let line = &buffer[newline.map_or(0, |index| index + 1)..];
                let role = LineRole::from_line(&parser, line);
                if role == LineRole::RecordEnd || !record_lines.is_empty() {
                    record_lines.push(line.into());
                } else {
                    pending = parse_records(&parser, line);
                }
                if role == LineRole::RecordStart {
                    let record = Vec::from_iter(record_lines.drain(..).rev().flatten());
                    pending = parse_records(&parser, trim_record(&record));
                }
                buffer.truncate(newline.unwrap_or(0));
            } else if unread_end > min_offset {
                if buffer.len() > MAX_LINE_BYTES {
                    buffer.clear();
                }
                chunk_len = (chunk_len * 2).min(BUFFER_BYTES).max(buffer.len());
                let chunk_start = unread_end.saturating_sub(chunk_len as u64).max(min_offset);
                let mut earlier = file.read_range(chunk_start..unread_end).ok()?;
                earlier.append(&mut buffer);
                buffer = earlier;
                unread_end = chunk_start;
            } else {
                return None;
            }
        }
        pending.pop()
    })
}

//! Finds the whole lines that a version shares with its successor.

use std::collections::HashMap;
use std::io;

use memchr::memrchr;
use xxhash_rust::xxh3::xxh3_64;

use super::header::SharedRange;
use crate::platform::jsonl::LineReader;
use crate::platform::random_access::RandomAccessReader;

const CHUNK_BYTES: u64 = 256 << 10;
/// The approximate limit on the lines that are indexed as possible starts of a shared range.
const MAX_INDEXED_LINES: u64 = 500_000;
/// A shorter line is too common to identify the start of a shared range.
const MIN_START_LINE_BYTES: usize = 24;
/// A shorter range costs less to compress than to describe.
const MIN_RANGE_BYTES: u64 = 256;
/// Keeps a version's header within the line length limit.
const MAX_RANGES: usize = 500_000;

/// Returns the offset of the start of the line that contains the offset `end`.
pub fn find_line_start(file: &RandomAccessReader, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(CHUNK_BYTES);
        if let Some(newline) = memrchr(b'\n', &file.read_range(start..end)?) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// Finds the ranges of lines in `old` after `prefix_len` that also occur anywhere in `new`.
pub fn find_shared_ranges(
    old: &RandomAccessReader,
    new: &RandomAccessReader,
    prefix_len: u64,
) -> io::Result<Vec<SharedRange>> {
    // In a large file, only a sample of the short lines can start a range, so that memory use stays small.
    let sampling_interval = (new.len - prefix_len) / MAX_INDEXED_LINES + 1;
    let hash_if_sampled = |line: &[u8]| {
        if line.len() < MIN_START_LINE_BYTES {
            return None;
        }
        let hash = xxh3_64(line);
        if hash % sampling_interval < line.len() as u64 { Some(hash) } else { None }
    };
    let mut offsets_by_hash = HashMap::new();
    for_each_complete_line(new, prefix_len, |offset, line| {
        if let Some(hash) = hash_if_sampled(line) {
            offsets_by_hash.entry(hash).or_insert(offset);
        }
        Ok(())
    })?;
    let is_line_at = |line: &[u8], offset: u64| {
        let end = offset + line.len() as u64 + 1;
        io::Result::Ok(end <= new.len && new.read_range(offset..end)?.strip_suffix(b"\n") == Some(line))
    };
    let mut ranges: Vec<SharedRange> = Vec::new();
    for_each_complete_line(old, prefix_len, |version_offset, line| {
        let len = line.len() as u64 + 1;
        if let Some(range) =
            ranges.last_mut().filter(|range| range.version_offset + range.len == version_offset)
            && is_line_at(line, range.successor_offset + range.len)?
        {
            range.len += len;
        } else if let Some(&successor_offset) =
            hash_if_sampled(line).and_then(|hash| offsets_by_hash.get(&hash))
            && is_line_at(line, successor_offset)?
        {
            ranges.pop_if(|range| range.len < MIN_RANGE_BYTES);
            ranges.push(SharedRange { version_offset, successor_offset, len });
        }
        Ok(())
    })?;
    ranges.pop_if(|range| range.len < MIN_RANGE_BYTES);
    ranges.truncate(MAX_RANGES);
    Ok(ranges)
}

/// Calls `visit` with the offset and bytes of each newline-terminated line of `file`, from `start`.
fn for_each_complete_line(
    file: &RandomAccessReader,
    start: u64,
    mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut lines = LineReader::new(file.read_from(start), start.into());
    while let Some(result) = lines.read_next_line(|line| match line.bytes {
        Some(bytes) if line.is_terminated => visit(line.offset, bytes),
        _ => Ok(()),
    })? {
        result?;
    }
    Ok(())
}

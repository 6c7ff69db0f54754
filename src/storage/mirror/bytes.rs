//! Reads and compares files at fixed offsets, in bounded memory.

use std::fs::File;
use std::io::{self, Read, Write};

use indicatif::ProgressBar;

use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::plan::{ArchivedFile, Comparison};
use crate::storage::running_hash::RunningHash;

pub const SOURCE_SHRANK_MESSAGE: &str = "it shrank while it was being copied";
const CHUNK_BYTES: u64 = 256 << 10;
const MIN_WRITEBACK_BYTES: u64 = 32 << 10;

/// Whether `file` starts with the content whose length and hash `archived` records.
pub fn has_recorded_prefix(file: &RandomAccessReader, archived: &ArchivedFile) -> io::Result<bool> {
    Ok(file.len >= archived.source.len && file.take(archived.source.len).compute_hash()? == archived.hash)
}

/// Finds the common prefix of `copy` and `source`, and updates `hasher` with it.
pub fn compare_contents(
    copy: &RandomAccessReader,
    source: &RandomAccessReader,
    hasher: &mut RunningHash,
) -> io::Result<Comparison> {
    let (copy_len, source_len) = (copy.len, source.len);
    let end = copy_len.min(source_len);
    let mut copy_buffer = vec![0; CHUNK_BYTES.min(end) as usize];
    let mut source_buffer = vec![0; CHUNK_BYTES.min(end) as usize];
    let mut prefix_len = 0;
    while prefix_len < end {
        let size = CHUNK_BYTES.min(end - prefix_len) as usize;
        let (copy_chunk, source_chunk) = (&mut copy_buffer[..size], &mut source_buffer[..size]);
        copy.read_from(prefix_len).read_exact(copy_chunk)?;
        source.read_from(prefix_len).read_exact(source_chunk)?;
        let equal_len = if copy_chunk == source_chunk {
            size
        } else {
            copy_chunk.iter().zip(source_chunk).take_while(|(a, b)| a == b).count()
        };
        hasher.update(&copy_chunk[..equal_len]);
        prefix_len += equal_len as u64;
        if equal_len < size {
            break;
        }
    }
    Ok(Comparison { copy_len, source_len, shared: prefix_len })
}

/// Writes and hashes `source` from `start` to `metadata.len`, and sets the mtime of `output` to the source's.
pub fn copy_from_offset(
    source: &RandomAccessReader,
    start: u64,
    metadata: FileMetadata,
    mut output: &File,
    hasher: &mut RunningHash,
    progress: &ProgressBar,
) -> io::Result<()> {
    for_each_chunk(source, start..metadata.len, |chunk| {
        hasher.update(chunk);
        progress.inc(chunk.len() as u64);
        output.write_all(chunk)
    })?;
    fs::set_mtime(output, metadata.mtime_ns)?;
    // Small files are flushed faster together, when the batch is synced.
    if metadata.len - start >= MIN_WRITEBACK_BYTES {
        fs::start_writeback(output);
    }
    Ok(())
}

/// Calls `visit` with each chunk of `range` in `file`. Fails if the file ends before `range` does.
pub fn for_each_chunk(
    file: &RandomAccessReader,
    range: std::ops::Range<u64>,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES.min(range.end - range.start) as usize];
    for offset in range.clone().step_by(CHUNK_BYTES as usize) {
        let chunk = &mut buffer[..CHUNK_BYTES.min(range.end - offset) as usize];
        file.read_from(offset).read_exact(chunk).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other(SOURCE_SHRANK_MESSAGE),
            _ => error,
        })?;
        visit(chunk)?;
    }
    Ok(())
}

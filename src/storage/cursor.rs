//! A saved offset in an append-only file, with hashes that detect changes to the bytes before it.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::platform::fs::{FileMetadata, read_range, to_file_metadata};
use crate::platform::jsonl::Position;

const BLOCK_BYTES: u64 = 64 << 10;
/// Up to this size a file is hashed in full on every change, since that is cheap.
const FULL_HASH_MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub position: Position,
    #[serde(rename = "stamp")]
    pub metadata: FileMetadata,
    /// A hash chained over every whole block that was read.
    #[serde(rename = "chain")]
    chained_hash: u64,
    /// A hash of the first and last `BLOCK_BYTES` that were read.
    #[serde(rename = "ends")]
    boundary_hash: u64,
}

/// How a file has changed since a [`Cursor`] was saved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    None,
    /// The bytes that were read are unchanged, and more may follow.
    Grown,
    Rewritten,
}

impl Cursor {
    /// Detects how `file` has changed since this cursor was saved. Compares content, because a replaced file
    /// can reuse its old inode.
    pub fn detect_change(&self, file: Option<&File>) -> io::Result<Change> {
        self.detect_change_with_threshold(FULL_HASH_MAX_BYTES, file)
    }

    /// Like [`Self::detect_change`], for a file that grows only under the archive's lock, just after it was
    /// checked. Hashes less of the file.
    pub fn detect_change_in_locked_file(&self, file: Option<&File>) -> io::Result<Change> {
        self.detect_change_with_threshold(2 * BLOCK_BYTES, file)
    }

    /// If `file` has grown and more than `threshold` bytes were read, compares only the first and last block.
    fn detect_change_with_threshold(&self, threshold: u64, file: Option<&File>) -> io::Result<Change> {
        let Some(file) = file else {
            return Ok(if self.position.offset == 0 { Change::None } else { Change::Rewritten });
        };
        let metadata = to_file_metadata(&file.metadata()?);
        if metadata == self.metadata {
            return Ok(Change::None);
        }
        let has_only_grown = metadata.len > self.metadata.len && self.position.offset > threshold;
        let is_unchanged = if has_only_grown {
            hash_boundary_blocks(file, self.position.offset)? == self.boundary_hash
        } else {
            self.is_intact(file)?
        };
        Ok(if is_unchanged { Change::Grown } else { Change::Rewritten })
    }

    /// Whether the bytes of `file` before this cursor are unchanged. Hashes all of them.
    pub fn is_intact(&self, file: &File) -> io::Result<bool> {
        if file.metadata()?.len() < self.position.offset {
            return Ok(false);
        }
        Ok(Self::default().advance_to(file, self.position, self.metadata)? == *self)
    }

    /// Returns the cursor at `position` in `file`, which had `metadata` when reading began.
    pub fn advance_to(&self, file: &File, position: Position, metadata: FileMetadata) -> io::Result<Self> {
        let mut chained_hash = self.chained_hash;
        for block in self.position.offset / BLOCK_BYTES..position.offset / BLOCK_BYTES {
            chained_hash = xxh3_64_with_seed(
                &read_range(file, block * BLOCK_BYTES..(block + 1) * BLOCK_BYTES)?,
                chained_hash,
            );
        }
        Ok(Self {
            position,
            metadata,
            chained_hash,
            boundary_hash: hash_boundary_blocks(file, position.offset)?,
        })
    }
}

/// Hashes the first and last `BLOCK_BYTES` of `file` before `offset`.
fn hash_boundary_blocks(file: &File, offset: u64) -> io::Result<u64> {
    if offset == 0 {
        return Ok(0);
    }
    let head = xxh3_64_with_seed(&read_range(file, 0..offset.min(BLOCK_BYTES))?, 0);
    Ok(xxh3_64_with_seed(&read_range(file, offset.saturating_sub(BLOCK_BYTES)..offset)?, head))
}

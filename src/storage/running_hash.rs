//! A BLAKE3 hash that a later process can resume without reading the file again.
//!
//! BLAKE3 is a tree. All that it needs of the bytes before the last block are the hashes of a few whole
//! subtrees: one for each bit that is set in the number of blocks.

use std::io::{self, BufReader, Read, Write};

use blake3::hazmat::{ChainingValue, HasherExt, Mode, merge_subtrees_non_root, merge_subtrees_root};
use blake3::{Hash, Hasher};

use super::plan::ArchivedFile;
use crate::platform::random_access::RandomAccessReader;

/// Part of the manifest's format.
const BLOCK_BYTES: u64 = 64 << 10;
/// A smaller file is cheap to read again, so its subtree hashes are not saved.
const MIN_RESUMABLE_BYTES: u64 = 4 * BLOCK_BYTES;

#[derive(Default)]
pub struct RunningHash {
    /// The subtree hashes of the closed blocks, largest first.
    subtrees: Vec<ChainingValue>,
    closed_block_count: u64,
    /// The last block. It is closed only once a byte follows it, since the root is hashed differently.
    open_block: Hasher,
}

impl RunningHash {
    pub fn from_reader(bytes: impl Read) -> io::Result<Self> {
        let mut hash = Self::default();
        io::copy(&mut BufReader::with_capacity(BLOCK_BYTES as usize, bytes), &mut hash).map(|_| hash)
    }

    /// Resumes the hash in the manifest line `archived`, reading only the last block of `copy`. Returns
    /// `None` if the result differs from the recorded hash.
    pub fn resume(archived: &ArchivedFile, copy: &RandomAccessReader) -> io::Result<Option<Self>> {
        let closed_block_count = copy.len.saturating_sub(1) / BLOCK_BYTES;
        let parse = |hex| Hash::from_hex(hex).ok().map(ChainingValue::from);
        let subtrees: Vec<_> = archived.subtrees.split(' ').filter_map(parse).collect();
        if closed_block_count == 0 || subtrees.len() != closed_block_count.count_ones() as usize {
            return Ok(None);
        }
        let mut hash =
            Self { subtrees, closed_block_count, open_block: create_block_hasher(closed_block_count) };
        hash.update(&copy.read_range(closed_block_count * BLOCK_BYTES..copy.len)?);
        Ok((hash.finalize().to_hex()[..] == archived.hash).then_some(hash))
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.open_block.count() == BLOCK_BYTES {
                self.close_block();
            }
            let (head, rest) =
                bytes.split_at(bytes.len().min((BLOCK_BYTES - self.open_block.count()) as usize));
            self.open_block.update(head);
            bytes = rest;
        }
    }

    pub fn finalize(&self) -> Hash {
        let Some((first, rest)) = self.subtrees.split_first() else { return self.open_block.finalize() };
        merge_subtrees_root(first, &self.merge_with_open_block(rest), Mode::Hash)
    }

    /// Formats the subtree hashes that [`Self::resume`] needs, for the manifest. Empty for a small file.
    pub fn format_subtrees(&self) -> String {
        if self.closed_block_count * BLOCK_BYTES < MIN_RESUMABLE_BYTES {
            return String::new();
        }
        self.subtrees.iter().map(|subtree| Hash::from(*subtree).to_string()).collect::<Vec<_>>().join(" ")
    }

    fn close_block(&mut self) {
        let merge_start = self.subtrees.len() - self.closed_block_count.trailing_ones() as usize;
        let merged = self.merge_with_open_block(&self.subtrees[merge_start..]);
        self.subtrees.splice(merge_start.., [merged]);
        self.closed_block_count += 1;
        self.open_block = create_block_hasher(self.closed_block_count);
    }

    /// Returns the hash of the subtree that consists of `subtrees` followed by the open block.
    fn merge_with_open_block(&self, subtrees: &[ChainingValue]) -> ChainingValue {
        let merge = |right, left| merge_subtrees_non_root(left, &right, Mode::Hash);
        subtrees.iter().rfold(self.open_block.finalize_non_root(), merge)
    }
}

impl Write for RunningHash {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn create_block_hasher(block_index: u64) -> Hasher {
    let mut hasher = Hasher::new();
    hasher.set_input_offset(block_index * BLOCK_BYTES);
    hasher
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resumed_hash_equals_hash_of_whole_input() {
        let mut bytes = vec![0; 18 * BLOCK_BYTES as usize];
        Hasher::new().finalize_xof().fill(&mut bytes);
        let lengths = (0..18).flat_map(|block_count| {
            [0, 1, 1024, BLOCK_BYTES - 1].map(|extra_len| block_count * BLOCK_BYTES + extra_len)
        });
        for len in lengths {
            let (start, rest) = bytes.split_at(len as usize);
            let mut hash = RunningHash::default();
            start.chunks(50_000).for_each(|chunk| hash.update(chunk));
            assert_eq!(hash.finalize(), blake3::hash(start), "{len} bytes");

            let archived = ArchivedFile::new("a".into(), Default::default(), &hash, 0);
            let resumed =
                RunningHash::resume(&archived, &RandomAccessReader::from_stream(start).unwrap()).unwrap();
            assert_eq!(resumed.is_some(), len > MIN_RESUMABLE_BYTES, "{len} bytes");
            let Some(mut resumed) = resumed else { continue };
            resumed.update(rest);
            assert_eq!(resumed.finalize(), blake3::hash(&bytes), "from {len} bytes");

            let other = RandomAccessReader::from_stream(&bytes[1..=start.len()]).unwrap();
            assert!(RunningHash::resume(&archived, &other).unwrap().is_none());
        }
    }
}

//! The word index is a sequence of immutable segments. Each covers the passages of one commit, or of several
//! small commits that were merged.

use super::batch_postings::{BatchPosting, BatchPostings, PassageWords};
use super::catalog::{Catalog, Origin, PassageInfo};
use super::passage::TextKind;
use super::postings::{EncodedPostings, Posting, decode_postings, read_varint, write_varint};

/// The most memory that a segment may use while it is built or merged.
pub const MAX_SEGMENT_BYTES: usize = 32 << 20;
/// The largest merge that is done while ingesting a single turn.
pub const MAX_INLINE_MERGE_BYTES: usize = 1 << 20;
/// The memory that a word uses apart from its postings.
const WORD_OVERHEAD_BYTES: usize = 128;
/// Fewer segments than this are not worth merging.
const MIN_MERGE_SEGMENTS: usize = 6;
/// Blocks are small so that a lookup reads few unrelated words and postings.
const BLOCK_WORD_BYTES: usize = 900;
const BLOCK_LIST_BYTES: usize = 4000;

/// A segment that is being built.
#[derive(Debug, Default)]
pub struct Segment {
    pub catalog: Catalog,
    /// Each word's index in `words` and `lists`, keyed by its hash alone, which saves a cache miss.
    index_by_hash: foldhash::HashMap<u64, u32>,
    words: Vec<Box<[u8]>>,
    lists: Vec<EncodedPostings>,
    posting_bytes: usize,
}

/// A passage that has been given its key.
pub struct NewPassage<'a> {
    pub key: u32,
    pub kind: TextKind,
    /// It is the output of a failed tool call.
    pub is_failure: bool,
    pub text_hash: u32,
    pub ts: Option<f64>,
    pub origin: Origin,
    pub words: &'a PassageWords,
}

/// A sorted range of a segment's words, and their postings.
#[derive(Debug, Default)]
pub struct Block {
    /// The words, each followed by a space.
    pub words: String,
    /// The posting lists, each prefixed with its length.
    pub lists: Vec<u8>,
}

impl Segment {
    /// Adds `passages`, whose words are in `batch`, to the catalog and the posting lists.
    pub fn add_passages(&mut self, batch: &BatchPostings, passages: &[NewPassage]) {
        // All lookups come first, so that their cache misses overlap.
        let indices: Vec<usize> =
            (0..batch.count_words()).map(|word_index| self.intern_word(batch.get_word(word_index))).collect();
        for &NewPassage { key, kind, is_failure, text_hash, ts, origin, words } in passages {
            self.catalog.push(
                key,
                PassageInfo::new(kind, words.word_count, is_failure),
                origin,
                ts,
                text_hash,
            );
            for &BatchPosting { word_index, count, followers } in batch.get_postings(words) {
                let list = &mut self.lists[indices[word_index as usize]];
                let previous_len = list.bytes.len();
                list.push(Posting { passage: key, count, followers });
                self.posting_bytes += list.bytes.len() - previous_len;
            }
        }
    }

    /// Merges in one block of a stored segment, given its `words` and `lists`. Segments must be added oldest
    /// first.
    pub fn add_block(&mut self, words: &str, lists: &[u8]) {
        let mut postings = Vec::new();
        for (word, list) in iter_block_words(words).zip(iter_block_lists(lists)) {
            let index = self.intern_word(word.as_bytes());
            decode_postings(list, &mut postings);
            for posting in postings.drain(..) {
                self.lists[index].push(posting);
            }
            self.posting_bytes += list.len();
        }
    }

    /// Returns the index of `word`, adding it with an empty posting list if it is new.
    #[inline]
    fn intern_word(&mut self, word: &[u8]) -> usize {
        let hash = xxhash_rust::xxh3::xxh3_64(word);
        if let Some(index) = self.index_by_hash.get(&hash) {
            return *index as usize;
        }
        self.index_by_hash.insert(hash, self.lists.len() as u32);
        self.words.push(word.into());
        self.lists.push(EncodedPostings::default());
        self.lists.len() - 1
    }

    /// Estimates the segment's memory use in bytes. A growing list has up to twice the capacity that it
    /// needs.
    pub fn estimate_memory(&self) -> usize {
        self.lists.len() * WORD_OVERHEAD_BYTES + 2 * self.posting_bytes + size_of_val(&self.catalog.runs[..])
    }

    /// Whether the segment has reached its memory limit and should be saved.
    pub fn is_full(&self) -> bool {
        self.estimate_memory() >= MAX_SEGMENT_BYTES
    }

    /// Splits the segment into blocks for storage, in word order.
    pub fn iter_blocks(&self) -> impl Iterator<Item = Block> {
        // A word has no postings if it occurs only in passages that were already stored.
        let words = self.words.iter().zip(&self.lists).filter(|(_, list)| !list.bytes.is_empty());
        let mut sorted: Vec<_> =
            words.map(|(word, list)| (get_sort_prefix(word), word, &list.bytes)).collect();
        sorted.sort_unstable_by_key(|(prefix, word, _)| (*prefix, *word));
        let mut sorted = sorted.into_iter().map(|(_, word, list)| (word, list)).peekable();
        std::iter::from_fn(move || {
            let mut block = Block::default();
            while let Some((word, list)) = sorted.next_if(|(_, list)| block.can_fit(list)) {
                block.words.extend([&*String::from_utf8_lossy(word), " "]);
                write_varint(&mut block.lists, list.len() as u64);
                block.lists.extend_from_slice(list);
            }
            (!block.words.is_empty()).then_some(block)
        })
    }
}

/// Returns the first eight bytes of `word` as a number, which decides most comparisons.
fn get_sort_prefix(word: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| word.get(index).copied().unwrap_or(0)))
}

impl Block {
    /// Whether another word with the posting list `list` fits. An empty block accepts any list.
    fn can_fit(&self, list: &[u8]) -> bool {
        self.words.is_empty()
            || self.words.len() < BLOCK_WORD_BYTES && self.lists.len() + list.len() < BLOCK_LIST_BYTES
    }
}

/// Iterates over the words in [`Block::words`].
pub fn iter_block_words(words: &str) -> impl DoubleEndedIterator<Item = &str> {
    words.split_ascii_whitespace()
}

/// Iterates over the encoded posting lists in [`Block::lists`].
pub fn iter_block_lists(mut lists: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = read_varint(&mut lists)?;
        lists.split_off(..length as usize)
    })
}

/// Returns how many of the newest segments to merge, given all their `sizes`, newest first, and a `limit` on
/// the result's size. A segment is merged only with at least its own size of newer ones, so each posting is
/// rewritten only a few times.
pub fn count_segments_to_merge(sizes: &[usize], limit: usize) -> usize {
    let mut total = 0usize;
    let mut merge_count = 0;
    for (count, size) in (1..).zip(sizes) {
        if count >= MIN_MERGE_SEGMENTS && *size <= total && total + size <= limit {
            merge_count = count;
        }
        total = total.saturating_add(*size);
    }
    merge_count
}

#[cfg(test)]
mod tests {
    #[test]
    fn merging_bounds_segment_count_and_write_amplification() {
        const TURNS: usize = 20_000;
        let mut sizes = Vec::new();
        let mut rewritten = 0;
        for _ in 0..TURNS {
            sizes.insert(0, 5000);
            let merged: usize =
                sizes.drain(..super::count_segments_to_merge(&sizes, super::MAX_SEGMENT_BYTES)).sum();
            if merged > 0 {
                sizes.insert(0, merged);
            }
            rewritten += merged;
            assert!(sizes.len() < 24, "{sizes:?}");
        }
        assert!(rewritten < 10 * TURNS * 5000, "{rewritten}");
    }
}

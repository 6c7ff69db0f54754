//! The postings of a batch of passages that have no keys yet.
//!
//! A reader thread builds them in a hash table that fits in the CPU cache. The index's single writer then
//! looks up each distinct word once for each batch, instead of once for each occurrence.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use super::postings::{MAX_COUNT, hash_follower};
use super::tokenizer::{MAX_WORD_BYTES, TRUNCATION_MARKER, for_each_word, split_camel_case};

/// A word of up to this many bytes is its own [`WordKey`].
const KEY_BYTES: usize = 16;
/// The bit that is set in each lowercase ASCII letter and digit, and in no uppercase letter.
const LOWERCASE_BITS: u128 = u128::from_le_bytes([0x20; KEY_BYTES]);
/// The hash table has at least this many slots for each word, so that most lookups probe only one.
const SLOTS_PER_WORD: usize = 4;
const MIN_SLOT_COUNT: usize = 256;
const EMPTY_SLOT: u32 = u32::MAX;
const NON_ASCII_BITS: u128 = u128::from_le_bytes([0x80; KEY_BYTES]);
/// Selects the first `n` bytes of a key.
const MASK_BY_LEN: [u128; KEY_BYTES + 1] = {
    let mut masks = [0; KEY_BYTES + 1];
    let mut len = 1;
    while len <= KEY_BYTES {
        masks[len] = u128::MAX >> (8 * (KEY_BYTES - len));
        len += 1;
    }
    masks
};

/// The bytes of a short word, padded with zeros, or the hash of a long one.
type WordKey = u128;

/// The occurrences of one word of the batch in one passage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchPosting {
    pub word_index: u32,
    pub count: u8,
    pub followers: u8,
}

/// The part of a [`BatchPostings`] that belongs to one passage.
#[derive(Debug, Default)]
pub struct PassageWords {
    postings: Range<usize>,
    /// The number of whole words.
    pub word_count: usize,
}

#[derive(Clone, Copy, Debug)]
struct WordState {
    /// In two halves, which need less padding.
    key: [u64; 2],
    /// The word's occurrences in the current passage. `count` is 0 between passages.
    count: u32,
    followers: u8,
}

/// The distinct words of a batch, and each passage's postings.
#[derive(Debug, Default)]
pub struct BatchPostings {
    /// A hash table of word indices, with linear probing. `states` is in order of first occurrence, which keeps
    /// the common words in a few cache lines; a `HashMap` would scatter them.
    slots: Vec<u32>,
    states: Vec<WordState>,
    hasher: foldhash::fast::RandomState,
    word_bytes: Vec<u8>,
    /// The end of each word in `word_bytes`.
    word_ends: Vec<u32>,
    postings: Vec<BatchPosting>,
    /// Its first `passage_word_count` items are the indices of the distinct words in the current passage.
    passage_words: Vec<u32>,
    passage_word_count: usize,
}

impl BatchPostings {
    /// Tokenizes `text` as the next passage. The parts of a camelCase name count as words too.
    pub fn add_text(&mut self, text: &str) -> PassageWords {
        let start = self.postings.len();
        if self.slots.is_empty() {
            self.grow_table();
        }
        let mut word_count = 0;
        let mut previous_index: Option<usize> = None;
        for_each_word(
            text,
            #[inline(always)]
            |word, range| {
                word_count += 1;
                if let Some(previous_index) = previous_index {
                    self.states[previous_index].followers |= hash_follower(word.as_bytes());
                }
                previous_index = Some(match read_simple_key(text.as_bytes(), range.clone()) {
                    Some(key) => self.add_occurrence(key, word),
                    None => self.add_word_with_parts(word, text, range),
                });
            },
        );
        if let Some(last_index) = previous_index {
            self.states[last_index].followers |= hash_follower(b"");
        }
        let to_posting = |word_index: &u32| {
            let state = &mut self.states[*word_index as usize];
            let count = std::mem::take(&mut state.count).min(MAX_COUNT.into()) as u8;
            BatchPosting { word_index: *word_index, count, followers: std::mem::take(&mut state.followers) }
        };
        self.postings.extend(
            self.passage_words[..std::mem::take(&mut self.passage_word_count)].iter().map(to_posting),
        );
        PassageWords { postings: start..self.postings.len(), word_count }
    }

    /// Frees the memory that only [`Self::add_text`] needs. No text may be added afterwards.
    pub fn finish(&mut self) {
        (self.slots, self.states, self.passage_words) = Default::default();
    }

    pub fn estimate_memory(&self) -> usize {
        self.word_bytes.capacity() + 4 * self.word_ends.capacity() + 8 * self.postings.capacity()
    }

    pub fn count_words(&self) -> usize {
        self.word_ends.len()
    }

    pub fn get_word(&self, word_index: usize) -> &[u8] {
        let start = word_index.checked_sub(1).map_or(0, |previous| self.word_ends[previous]);
        &self.word_bytes[start as usize..self.word_ends[word_index] as usize]
    }

    pub fn get_postings(&self, passage: &PassageWords) -> &[BatchPosting] {
        &self.postings[passage.postings.clone()]
    }

    /// Adds `word`, which was folded from `range` of `text`, and its parts. Returns its index.
    #[inline(never)]
    fn add_word_with_parts(&mut self, word: &str, text: &str, range: Range<usize>) -> usize {
        let original = &text[range.clone()];
        let mut add = |word: &str, range: Range<usize>| {
            let key =
                read_ascii_bytes(text.as_bytes(), range).map(|(bytes, mask)| (bytes | LOWERCASE_BITS) & mask);
            self.add_occurrence(key.unwrap_or_else(|| compute_key(word.as_bytes())), word)
        };
        let word_index = add(word, range.clone());
        for part in split_camel_case(original) {
            add(&word[part.clone()], range.start + part.start..range.start + part.end);
        }
        if word.len() >= MAX_WORD_BYTES && !word.eq_ignore_ascii_case(original) {
            self.add_occurrence(compute_key(TRUNCATION_MARKER.as_bytes()), TRUNCATION_MARKER);
        }
        word_index
    }

    /// Counts `word` in the current passage, and returns its index.
    #[inline(always)]
    fn add_occurrence(&mut self, key: WordKey, word: &str) -> usize {
        let key = [key as u64, (key >> 64) as u64];
        let slot_index = self.find_slot(key);
        let mut word_index = self.slots[slot_index];
        if word_index == EMPTY_SLOT {
            word_index = self.add_new_word(slot_index, key, word);
        }
        let state = &mut self.states[word_index as usize];
        // A branch on whether the word is new to the passage would be mispredicted for every other word.
        self.passage_words[self.passage_word_count] = word_index;
        self.passage_word_count += usize::from(state.count == 0);
        state.count += 1;
        word_index as usize
    }

    /// Adds `word` to the table at the empty `slot_index`, and returns its index.
    #[inline(never)]
    fn add_new_word(&mut self, slot_index: usize, key: [u64; 2], word: &str) -> u32 {
        let word_index = self.states.len() as u32;
        self.slots[slot_index] = word_index;
        self.states.push(WordState { key, count: 0, followers: 0 });
        self.word_bytes.extend_from_slice(word.as_bytes());
        self.word_ends.push(self.word_bytes.len() as u32);
        if self.states.len() * SLOTS_PER_WORD > self.slots.len() {
            self.grow_table();
        }
        word_index
    }

    /// Returns the index of the slot that has `key`, or else of the empty slot where it belongs.
    #[inline(always)]
    fn find_slot(&self, key: [u64; 2]) -> usize {
        let mask = self.slots.len() - 1;
        let mut hasher = self.hasher.build_hasher();
        hasher.write_u128(u128::from(key[0]) | u128::from(key[1]) << 64);
        let mut slot_index = hasher.finish() as usize & mask;
        while self.states.get(self.slots[slot_index] as usize).is_some_and(|state| state.key != key) {
            slot_index = (slot_index + 1) & mask;
        }
        slot_index
    }

    fn grow_table(&mut self) {
        self.slots = vec![EMPTY_SLOT; MIN_SLOT_COUNT.max(self.slots.len() * 4)];
        self.passage_words.resize(self.slots.len() / SLOTS_PER_WORD + 2, 0);
        for word_index in 0..self.states.len() {
            let slot_index = self.find_slot(self.states[word_index].key);
            self.slots[slot_index] = word_index as u32;
        }
    }
}

fn compute_key(word: &[u8]) -> WordKey {
    if word.len() > KEY_BYTES {
        return xxhash_rust::xxh3::xxh3_128(word);
    }
    let mut bytes = [0; KEY_BYTES];
    bytes[..word.len()].copy_from_slice(word);
    u128::from_le_bytes(bytes)
}

/// Loads the bytes from the start of `range` in `text` at once, if that word is short and ASCII. Returns them
/// with the mask that selects the word.
#[inline(always)]
fn read_ascii_bytes(text: &[u8], range: Range<usize>) -> Option<(u128, u128)> {
    let mask = *MASK_BY_LEN.get(range.len())?;
    let bytes = u128::from_le_bytes(*text.get(range.start..)?.first_chunk()?);
    (bytes & NON_ASCII_BITS & mask == 0).then_some((bytes, mask))
}

/// Returns the key of the word at `range` of `text`, if it is short, ASCII and not camelCase.
#[inline(always)]
fn read_simple_key(text: &[u8], range: Range<usize>) -> Option<WordKey> {
    let (bytes, mask) = read_ascii_bytes(text, range)?;
    (!bytes & LOWERCASE_BITS << 8 & mask == 0).then_some((bytes | LOWERCASE_BITS) & mask)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn count_words(batch: &BatchPostings, passage: &PassageWords) -> BTreeMap<String, u8> {
        let to_entry = |posting: &BatchPosting| {
            (String::from_utf8_lossy(batch.get_word(posting.word_index as usize)).into(), posting.count)
        };
        batch.get_postings(passage).iter().map(to_entry).collect()
    }

    #[test]
    fn word_has_one_posting_in_each_passage_whatever_its_case_and_position() {
        let mut batch = BatchPostings::default();
        let long = "x".repeat(70);
        let first =
            batch.add_text(&format!("Cafe café CAFE sixteenbyteslong myCafe {long} sixteenbyteslong cafe"));
        let second = batch.add_text(&"cafe ".repeat(20));
        let expected =
            [("cafe", 5), ("sixteenbyteslong", 2), ("mycafe", 1), ("my", 1), (&long[..64], 1), ("…", 1)];
        assert_eq!(count_words(&batch, &first), expected.map(|(word, count)| (word.into(), count)).into());
        assert_eq!(count_words(&batch, &second), [("cafe".into(), MAX_COUNT)].into());
        assert_eq!((first.word_count, second.word_count, batch.count_words()), (8, 20, 6));
    }

    #[test]
    fn words_keep_their_postings_when_the_table_grows() {
        let mut batch = BatchPostings::default();
        let text: String = (0..5000).map(|number| format!("w{number} ")).collect();
        let passage = batch.add_text(&text.repeat(2));
        assert_eq!(
            count_words(&batch, &passage),
            (0..5000).map(|number| (format!("w{number}"), 2)).collect()
        );
    }

    #[test]
    fn followers_skip_the_parts_of_a_name() {
        let mut batch = BatchPostings::default();
        let passage = batch.add_text("readFile now");
        let followers: Vec<u8> =
            batch.get_postings(&passage).iter().map(|posting| posting.followers).collect();
        assert_eq!(followers, [hash_follower(b"now"), 0, 0, hash_follower(b"")]);
    }
}

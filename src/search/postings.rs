//! Posting lists: the passages that contain a word, and how that list is stored.
//!
//! A posting takes two or three bytes. It has no positions, which would triple the index's size. It has a
//! one-byte hash of the words that follow, which rules out most passages that lack a phrase.

/// The occurrences of one word in one passage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Posting {
    pub passage: u32,
    pub count: u8,
    /// The union of [`hash_follower`] over the words that follow. Zero if the word is only part of a camelCase
    /// name.
    pub followers: u8,
}

/// Postings sorted by passage number.
pub type Postings = Vec<Posting>;

/// `count - 1` is stored in this many bits. Further repeats would add little to a score.
const COUNT_BITS: u32 = 3;
const COUNT_MASK: u8 = (1 << COUNT_BITS) - 1;
pub const MAX_COUNT: u8 = 1 << COUNT_BITS;

/// Hashes `word` to a byte with one bit set, for [`Posting::followers`].
#[inline]
pub fn hash_follower(word: &[u8]) -> u8 {
    let end_bytes =
        word.first().zip(word.last()).map_or(0, |(first, last)| u32::from(*first) << 8 | u32::from(*last));
    1 << ((end_bytes << 8 | word.len() as u32).wrapping_mul(0x9e37_79b1) >> 29)
}

/// A word's postings in stored form. Each is a LEB128 number that holds the gap from the previous passage and
/// the count, then a byte of followers.
#[derive(Debug, Default)]
pub struct EncodedPostings {
    pub bytes: Vec<u8>,
    last_passage: u32,
}

impl EncodedPostings {
    /// Appends a posting, whose passage must come after the last one.
    #[inline]
    pub fn push(&mut self, Posting { passage, count, followers }: Posting) {
        let gap = passage.wrapping_sub(self.last_passage);
        self.last_passage = passage;
        write_varint(&mut self.bytes, u64::from(gap) << COUNT_BITS | u64::from(count - 1));
        self.bytes.push(followers);
    }
}

/// Decodes the stored list `bytes` and appends its postings to `out`. Stops at the first corrupt posting.
pub fn decode_postings(mut bytes: &[u8], out: &mut Postings) {
    out.reserve(bytes.len() / 2);
    let mut passage = 0u32;
    while let Some(number) = read_varint(&mut bytes)
        && let Some(&followers) = bytes.split_off_first()
        && let Some(next) = passage.checked_add((number >> COUNT_BITS) as u32)
    {
        passage = next;
        out.push(Posting { passage, count: (number as u8 & COUNT_MASK) + 1, followers });
    }
}

/// Appends `number` to `bytes` in LEB128.
#[inline]
pub fn write_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Reads a LEB128 number and advances `bytes` past it. Returns `None` if it is truncated or too long.
#[inline]
pub fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// If at least one passage in this many has a posting, an array indexed by passage is faster than sorting or
/// binary search.
const DENSITY_THRESHOLD: usize = 32;

/// Sorts `postings`, a concatenation of several lists, and combines those of the same passage.
pub fn merge_postings(mut postings: Postings) -> Postings {
    if postings.is_sorted_by(|a, b| a.passage < b.passage) {
        return postings;
    }
    let (first, last) = postings
        .iter()
        .fold((u32::MAX, 0), |(low, high), posting| (low.min(posting.passage), high.max(posting.passage)));
    if (last - first) as usize / DENSITY_THRESHOLD >= postings.len() {
        postings.sort_by_key(|posting| posting.passage);
        postings.dedup_by(|next, kept| {
            let is_same = next.passage == kept.passage;
            if is_same {
                kept.count = kept.count.saturating_add(next.count);
                kept.followers |= next.followers;
            }
            is_same
        });
        return postings;
    }
    let mut slots = vec![(0u8, 0u8); (last - first) as usize + 1];
    for posting in &postings {
        let (count, followers) = &mut slots[(posting.passage - first) as usize];
        *count = count.saturating_add(posting.count);
        *followers |= posting.followers;
    }
    let mut length = 0;
    for (index, (count, followers)) in slots.into_iter().enumerate() {
        postings[length] = Posting { passage: first + index as u32, count, followers };
        length += usize::from(count > 0);
    }
    postings.truncate(length);
    postings
}

/// Removes from `postings` the passages that are not in `other`. Each remaining one gets the lower of its two
/// counts.
pub fn intersect_postings(postings: &mut Postings, other: &[Posting]) {
    let end = other.last().map_or(0, |last| last.passage as usize + 1);
    if end / DENSITY_THRESHOLD >= postings.len() {
        for posting in postings.iter_mut() {
            posting.count = match other.binary_search_by_key(&posting.passage, |candidate| candidate.passage)
            {
                Ok(index) => posting.count.min(other[index].count),
                Err(_) => 0,
            };
        }
    } else {
        let mut counts = vec![0; end];
        for posting in other {
            if let Some(count) = counts.get_mut(posting.passage as usize) {
                *count = posting.count;
            }
        }
        for posting in postings.iter_mut() {
            posting.count = posting.count.min(counts.get(posting.passage as usize).copied().unwrap_or(0));
        }
    }
    retain_postings(postings, |posting| posting.count > 0);
}

/// Like `Vec::retain`, but without a branch, which would be mispredicted for every other posting.
pub fn retain_postings(postings: &mut Postings, is_kept: impl Fn(Posting) -> bool) {
    let mut length = 0;
    for index in 0..postings.len() {
        postings[length] = postings[index];
        length += usize::from(is_kept(postings[index]));
    }
    postings.truncate(length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoded_postings_round_trip() {
        let mut list = EncodedPostings::default();
        for (passage, count, followers) in [(1, 2, 0), (300, 1, 0), (u32::MAX, 8, hash_follower(b"pear"))] {
            list.push(Posting { passage, count, followers });
        }
        let mut decoded = Vec::new();
        decode_postings(&list.bytes, &mut decoded);
        let decoded: Vec<_> =
            decoded.iter().map(|posting| (posting.passage, posting.count, posting.followers)).collect();
        assert_eq!(decoded, [(1, 2, 0), (300, 1, 0), (u32::MAX, 8, hash_follower(b"pear"))]);
    }

    #[test]
    fn sparse_and_dense_lists_give_the_same_results() {
        for last_passage in [7, 70_000] {
            let posting = |passage, followers| Posting { passage, count: 1, followers };
            let merged = Posting { passage: 5, count: 2, followers: 3 };
            assert_eq!(
                merge_postings(vec![posting(5, 1), posting(last_passage, 1), posting(2, 2), posting(5, 2)]),
                [posting(2, 2), merged, posting(last_passage, 1)]
            );
            let mut kept = vec![posting(2, 1), merged, posting(last_passage, 1)];
            intersect_postings(&mut kept, &[posting(5, 4), posting(6, 4), posting(last_passage, 4)]);
            assert_eq!(kept, [posting(5, 3), posting(last_passage, 1)]);
        }
    }
}

//! A cache of the texts in which no rule finds a secret. An export tests each text when it scans the archive, and
//! again when it masks the output.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::Finding;

/// The rules cost little on a shorter text.
const MIN_CACHED_BYTES: usize = 200;
const SLOT_COUNT: usize = 1 << 19;

/// One half of a text's hash selects a slot, which holds the other half. A later text may replace it.
static SLOTS: [AtomicU64; SLOT_COUNT] = [const { AtomicU64::new(0) }; SLOT_COUNT];
/// Random, so that a collision cannot be prepared.
static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));

/// Returns the result of `find` for `text`, without calling it if it has found nothing there before.
pub fn find_unless_clean(text: &str, find: fn(&str) -> Vec<Finding>) -> Vec<Finding> {
    if text.len() < MIN_CACHED_BYTES {
        return find(text);
    }
    let hash = xxh3_128_with_seed(text.as_bytes(), *SEED);
    let (slot, tag) = (&SLOTS[hash as usize % SLOT_COUNT], (hash >> 64) as u64 | 1);
    if slot.load(Ordering::Relaxed) == tag {
        return Vec::new();
    }
    let findings = find(text);
    if findings.is_empty() {
        slot.store(tag, Ordering::Relaxed);
    }
    findings
}

#[cfg(test)]
mod tests {
    use crate::redaction::detection::find_secrets;

    #[test]
    fn secret_is_found_each_time_after_the_same_text_without_it() {
        let clean = "Connect to the shop's database. ".repeat(10);
        let with_secret = format!("{clean} postgres://app:pear-tree@db/shop");
        let counts = [&clean, &with_secret, &clean, &with_secret].map(|text| find_secrets(text).len());
        assert_eq!(counts, [0, 1, 0, 1]);
    }
}

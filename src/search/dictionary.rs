//! The interface through which a search looks up words in the word index.

use super::postings::{Postings, intersect_postings};
use crate::error::Result;

/// Selects words of the index by equality, prefix or substring.
#[derive(Clone, Copy, Debug)]
pub enum WordPattern<'a> {
    Exact(&'a str),
    Prefix(&'a str),
    /// Scans the whole word list, which is about 1% of the archive's size.
    Substring(&'a str),
}

impl<'a> WordPattern<'a> {
    /// Whether `word` matches this pattern.
    pub fn matches(self, word: &str) -> bool {
        match self {
            Self::Exact(exact) => word == exact,
            Self::Prefix(prefix) => word.starts_with(prefix),
            Self::Substring(substring) => word.contains(substring),
        }
    }

    /// Returns a string that sorts at or before every matching word.
    pub fn lower_bound(self) -> &'a str {
        match self {
            Self::Exact(start) | Self::Prefix(start) => start,
            Self::Substring(_) => "",
        }
    }

    /// Whether no matching word sorts after `word`, so that a sorted scan can stop there.
    pub fn has_no_match_after(self, word: &str) -> bool {
        match self {
            Self::Exact(exact) => word >= exact,
            Self::Prefix(prefix) => word > prefix && !word.starts_with(prefix),
            Self::Substring(_) => false,
        }
    }
}

/// Maps words to their postings.
pub trait Dictionary {
    /// Returns the merged postings of the words that match `pattern` and that `is_selected` accepts.
    /// `is_selected` may be called more than once for a word.
    fn find_postings_where(
        &self,
        pattern: WordPattern,
        is_selected: &mut dyn FnMut(&str) -> bool,
    ) -> Result<Postings>;

    /// Returns the merged postings of the words that match `pattern`.
    fn find_postings(&self, pattern: WordPattern) -> Result<Postings> {
        self.find_postings_where(pattern, &mut |_| true)
    }
}

/// Intersects `candidates` with the postings that `look_up` returns for each of `conditions`; `None` means
/// all passages. Stops once at most `target_count` remain, since the other conditions then cost less to check
/// in the text than to look up.
pub fn narrow_candidates<T>(
    mut candidates: Option<Postings>,
    target_count: usize,
    conditions: impl IntoIterator<Item = T>,
    mut look_up: impl FnMut(T) -> Result<Option<Postings>>,
) -> Result<Option<Postings>> {
    const MAX_CONDITIONS: usize = 24;
    for condition in conditions.into_iter().take(MAX_CONDITIONS) {
        if candidates.as_ref().is_some_and(|candidates| candidates.len() <= target_count) {
            break;
        }
        match (&mut candidates, look_up(condition)?) {
            (Some(candidates), Some(found)) => intersect_postings(candidates, &found),
            (None, found) => candidates = found,
            (_, None) => {}
        }
    }
    Ok(candidates)
}

//! One word or phrase of a query as typed, and its exact matches in a text.

use std::collections::VecDeque;
use std::ops::Range;

use super::dictionary::{Dictionary, WordPattern, narrow_candidates};
use super::english::is_function_word;
use super::postings::{Postings, hash_follower, retain_postings};
use super::tokenizer::{WordPrefilter, for_each_word};
use crate::error::Result;

/// Punctuation that belongs to the sentence around a word, not to the word.
const SENTENCE_PUNCTUATION: &str = ".,;:!?'\"`()[]{}“”‘’…。、，！？「」";
/// The most matches of one phrase that are recorded in one text.
pub const MAX_SPANS: usize = 64;

/// Byte ranges in a text.
pub type Spans = Vec<Range<usize>>;

/// One or more words that must be consecutive, with the symbols typed around them, as in `--force` or `c++`.
#[derive(Clone, Debug, Default)]
pub struct Phrase {
    pub words: Vec<String>,
    /// The text as typed, from the first word to the last.
    pub typed_text: String,
    /// The symbols before the first word, or the whole of a phrase that has no words, such as `=>`.
    pub leading_symbols: String,
    pub trailing_symbols: String,
    pub is_quoted: bool,
    pub has_star: bool,
    /// The last word is still being typed.
    pub is_unfinished: bool,
    /// It is a path, a number or a hash in a pasted message, so a hit may have another.
    pub is_variable: bool,
    /// It is in the label of a pasted message, such as `Error:`, which another program may not print.
    pub is_label: bool,
}

impl Phrase {
    /// Splits `typed` into words and their surrounding symbols. A trailing `*` makes the last word a prefix.
    pub fn new(typed: &str) -> Self {
        let without_star = typed.trim_end_matches('*');
        let mut words = Vec::new();
        let mut extent: Option<Range<usize>> = None;
        for_each_word(without_star, |word, range| {
            words.push(word.to_owned());
            extent = Some(extent.as_ref().map_or(range.start, |previous| previous.start)..range.end);
        });
        let Some(extent) = extent else { return Self { leading_symbols: typed.into(), ..Self::default() } };
        let is_separator = |c: char| c.is_whitespace() || SENTENCE_PUNCTUATION.contains(c);
        Self {
            words,
            leading_symbols: without_star[..extent.start].rsplit(is_separator).next().unwrap_or("").into(),
            trailing_symbols: without_star[extent.end..].split(is_separator).next().unwrap_or("").into(),
            has_star: without_star != typed && extent.end == without_star.len(),
            typed_text: without_star[extent].into(),
            ..Self::default()
        }
    }

    /// Whether the last word matches any word that starts with it.
    pub fn is_prefix(&self) -> bool {
        self.has_star || self.is_unfinished
    }

    /// Whether quotes, a star or a symbol at either end require a match as typed.
    pub fn is_literal(&self) -> bool {
        self.is_quoted
            || self.has_star
            || !self.leading_symbols.is_empty()
            || !self.trailing_symbols.is_empty()
    }

    /// Whether it is a path of several components, with no quotes, star or symbols other than slashes.
    pub fn is_plain_path(&self) -> bool {
        !self.is_quoted
            && !self.has_star
            && self.typed_text.contains(['/', '\\'])
            && [&self.leading_symbols, &self.trailing_symbols]
                .into_iter()
                .all(|symbols| symbols.chars().all(|c| "~/\\".contains(c)))
    }

    /// Yields the matches in `text` of a phrase that has only symbols. Yields nothing if it has words.
    fn find_symbol_spans<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        let text = if self.words.is_empty() { text } else { "" };
        let found = text.match_indices(&self.leading_symbols).filter(|(_, found)| !found.is_empty());
        found.map(|(offset, found)| offset..offset + found.len())
    }

    /// Extends the range `words` of `text` over the phrase's leading and trailing symbols. Returns `None` if
    /// they are not there.
    fn extend_over_symbols(&self, text: &str, words: Range<usize>) -> Option<Range<usize>> {
        (text[..words.start].ends_with(&self.leading_symbols)
            && text[words.end..].starts_with(&self.trailing_symbols))
        .then(|| words.start - self.leading_symbols.len()..words.end + self.trailing_symbols.len())
    }
}

/// Returns those of `candidates` that may contain all of `phrases`. `None` means all passages.
pub fn find_candidates(
    dictionary: &impl Dictionary,
    phrases: &[Phrase],
    candidates: Option<Postings>,
) -> Result<Option<Postings>> {
    let mut conditions = Vec::new();
    for phrase in phrases {
        let complete_words = &phrase.words[..phrase.words.len() - usize::from(phrase.is_prefix())];
        for (index, word) in phrase.words.iter().enumerate() {
            let followers =
                complete_words.get(index + 1).map_or(u8::MAX, |next| hash_follower(next.as_bytes()));
            conditions.push((word, index == complete_words.len(), followers));
        }
    }
    conditions.sort_by_key(|condition| (std::cmp::Reverse(condition.0.len()), *condition));
    conditions.dedup();
    let look_up = |(word, is_prefix, followers): (&String, bool, u8)| {
        let mut found = dictionary.find_postings(if is_prefix {
            WordPattern::Prefix(word)
        } else {
            WordPattern::Exact(word)
        })?;
        retain_postings(&mut found, |posting| posting.followers & followers != 0);
        Ok(Some(found))
    };
    // Function words have the longest posting lists and exclude the fewest passages, so they come last.
    let (function_words, others): (Vec<_>, Vec<_>) =
        conditions.into_iter().partition(|(word, ..)| is_function_word(word));
    narrow_candidates(narrow_candidates(candidates, 0, others, look_up)?, 64, function_words, look_up)
}

/// Returns, for each of `phrases`, the byte ranges of its exact matches in `text`.
pub fn find_spans(phrases: &[Phrase], text: &str) -> Vec<Spans> {
    let mut spans_by_phrase: Vec<Spans> =
        phrases.iter().map(|phrase| phrase.find_symbol_spans(text).take(MAX_SPANS).collect()).collect();
    let max_words = phrases.iter().map(|phrase| phrase.words.len()).max().unwrap_or(0);
    if max_words == 0 {
        return spans_by_phrase;
    }
    let mut recent_words: VecDeque<(u64, usize)> = VecDeque::with_capacity(max_words + 1);
    let hash = |word: &str| xxhash_rust::xxh3::xxh3_64(word.as_bytes());
    let prefixes =
        phrases.iter().filter(|phrase| phrase.is_prefix()).filter_map(|phrase| phrase.words.last());
    let prefilter = WordPrefilter::new(phrases.iter().flat_map(|phrase| &phrase.words), prefixes);
    for_each_word(text, |word, range| {
        if !prefilter.may_contain(word) {
            recent_words.clear();
            return;
        }
        for (phrase, spans) in
            phrases.iter().zip(&mut spans_by_phrase).filter(|(_, spans)| spans.len() < MAX_SPANS)
        {
            let Some((last, leading)) = phrase.words.split_last() else { continue };
            let ends_here = if phrase.is_prefix() { word.starts_with(last.as_str()) } else { word == last };
            if ends_here
                && leading.len() <= recent_words.len()
                && leading
                    .iter()
                    .rev()
                    .zip(&recent_words)
                    .all(|(word, (recent_hash, _))| hash(word) == *recent_hash)
            {
                let start = leading.len().checked_sub(1).map_or(range.start, |index| recent_words[index].1);
                if let Some(span) = phrase.extend_over_symbols(text, start..range.end) {
                    spans.push(span);
                }
            }
        }
        recent_words.push_front((hash(word), range.start));
        recent_words.truncate(max_words);
    });
    spans_by_phrase
}

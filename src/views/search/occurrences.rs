//! Finds the passages that hold a value verbatim, and hides masked values from the word index.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::error::Result;
use crate::index::passages::Passage;
use crate::search::dictionary::{Dictionary, WordPattern};
use crate::search::postings::{Postings, intersect_postings, merge_postings};
use crate::search::tokenizer::{for_each_word, split_camel_case};
use crate::views::Reader;
use crate::views::passage_reader::PassageReader;

/// The search for a value stops after this many passages that have its words and not the value.
const MAX_MISSES: usize = 200;
/// A word in more passages than this is no secret, and one passage more or less changes no result.
const MAX_MASKED_POSTINGS: usize = 256;
/// A shorter word of a secret is a substring of too many other words.
const MIN_WORD_BYTES: usize = 4;

/// The words that masked values are made of, as the word index has them.
#[derive(Default)]
pub struct MaskedWords {
    words: BTreeSet<String>,
    lengths: BTreeSet<usize>,
}

impl MaskedWords {
    pub fn new<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let mut words = BTreeSet::new();
        for value in values {
            for_each_word(value, |word, range| {
                let parts = split_camel_case(&value[range]).map(|part| &word[part]);
                words.extend(
                    parts.chain([word]).filter(|word| word.len() >= MIN_WORD_BYTES).map(String::from),
                );
            });
        }
        Self { lengths: words.iter().map(String::len).collect(), words }
    }

    /// Whether `word` is a word of a masked value, or ends in one as `-pPASSWORD` does.
    fn may_be_masked(&self, word: &str) -> bool {
        let has_suffix = |length: &usize| {
            word.get(word.len() - length..).is_some_and(|suffix| self.words.contains(suffix))
        };
        self.lengths.range(..=word.len()).any(has_suffix)
    }
}

/// The word index without the occurrences that are masked, so that neither ranking nor spelling correction
/// depends on whether a guess at a secret is right.
pub(super) struct MaskedDictionary<'a> {
    pub reader: &'a Reader,
    pub masked_words: &'a MaskedWords,
}

impl Dictionary for MaskedDictionary<'_> {
    fn find_postings_where(
        &self,
        pattern: WordPattern,
        is_selected: &mut dyn FnMut(&str) -> bool,
    ) -> Result<Postings> {
        let index = &self.reader.index;
        let mut suspects = BTreeSet::new();
        let mut postings = index.find_postings_where(pattern, &mut |word| {
            let is_selected = is_selected(word);
            if is_selected && self.masked_words.may_be_masked(word) {
                suspects.insert(word.to_owned());
                return false;
            }
            is_selected
        })?;
        let mut texts = PassageReader::new(self.reader.state.path());
        for word in suspects {
            let word_postings = index.find_postings(WordPattern::Exact(&word))?;
            if word_postings.len() > MAX_MASKED_POSTINGS {
                postings.extend(word_postings);
                continue;
            }
            for posting in word_postings {
                let Some(mut passage) = index.find_passage(posting.passage)? else { continue };
                let Ok(text) = texts.read_text(&mut passage) else { continue };
                let mut is_visible = false;
                for_each_word(&(self.reader.mask)(&text), |visible, _| is_visible |= visible.contains(&word));
                if is_visible {
                    postings.push(posting);
                }
            }
        }
        Ok(merge_postings(postings))
    }
}

impl Reader {
    /// Calls `visit` with each passage and its text that holds `value` as whole words, in the conversations whose id
    /// `is_selected` accepts. With a `max_conversations`, visits one passage of each and stops at that many.
    pub(crate) fn for_each_occurrence(
        &self,
        value: &str,
        max_conversations: Option<usize>,
        is_selected: impl Fn(&str) -> bool,
        mut visit: impl FnMut(&Passage, &str),
    ) -> Result<()> {
        let mut words = Vec::new();
        for_each_word(value, |word, _| words.push(word.to_owned()));
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        let Some((longest, others)) = words.split_first() else { return Ok(()) };
        let mut candidates = self.index.find_postings(WordPattern::Exact(longest))?;
        for word in others.iter().take(3) {
            if candidates.len() > MAX_MISSES {
                intersect_postings(&mut candidates, &self.index.find_postings(WordPattern::Exact(word))?);
            }
        }
        if max_conversations.is_some_and(|count| candidates.len() < count) {
            return Ok(());
        }
        let mut texts = PassageReader::new(self.state.path());
        let (mut visited, mut miss_count) = (HashSet::default(), 0);
        for candidate in candidates {
            let Some(mut passage) = self.index.find_passage(candidate.passage)? else { continue };
            if !is_selected(&passage.conversation)
                || max_conversations.is_some() && visited.contains(&passage.conversation)
            {
                continue;
            }
            if let Ok(text) = texts.read_text(&mut passage)
                && text.contains(value)
            {
                visit(&passage, &text);
                visited.insert(passage.conversation);
            } else {
                miss_count += 1;
            }
            if max_conversations.is_some_and(|count| visited.len() >= count || miss_count > MAX_MISSES) {
                break;
            }
        }
        Ok(())
    }
}

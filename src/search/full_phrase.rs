//! The whole query as one phrase, with wildcards for the values of a pasted message.

use super::dictionary::Dictionary;
use super::phrase::{self, Phrase, Spans};
use super::postings::Postings;
use crate::error::Result;

/// A query of at least this many words that occurs verbatim was probably pasted.
const MIN_WORDS: usize = 3;
/// The most text that a wildcard matches.
const MAX_WILDCARD_BYTES: usize = 400;

/// How much of a [`FullPhrase`] a text has, in increasing order.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum PhraseMatch {
    #[default]
    None,
    /// The fixed words in order, with other paths, numbers or hashes.
    WithOtherValues,
    Verbatim,
}

#[derive(Debug)]
pub struct FullPhrase {
    /// All the words, then each run of fixed words if the query has variable values.
    phrases: Vec<Phrase>,
    /// The passages that may match.
    pub candidates: Postings,
}

impl FullPhrase {
    /// Joins `typed`, the phrases of a query, and looks them up among `candidates` (`None` means all
    /// passages). Returns `None` if they have too few words.
    pub fn look_up(
        typed: &[Phrase],
        dictionary: &impl Dictionary,
        candidates: Option<Postings>,
    ) -> Result<Option<Self>> {
        let mut phrases = vec![join_phrases(typed)];
        if phrases[0].words.len() < MIN_WORDS {
            return Ok(None);
        }
        let is_wildcard = |phrase: &Phrase| phrase.is_variable || phrase.is_label;
        if typed.iter().any(is_wildcard) {
            let fragments = typed.split(is_wildcard).map(join_phrases);
            phrases.extend(fragments.filter(|fragment| !fragment.words.is_empty()));
        }
        let required = &phrases[usize::from(phrases.len() > 1)..];
        let found = phrase::find_candidates(dictionary, required, candidates)?;
        Ok(found.map(|candidates| Self { phrases, candidates }))
    }

    pub fn has_wildcards(&self) -> bool {
        self.phrases.len() > 1
    }

    /// Returns how `text` matches, and the byte ranges of the matches.
    pub fn find_spans(&self, text: &str) -> (PhraseMatch, Spans) {
        let mut fragment_spans = phrase::find_spans(&self.phrases, text);
        let verbatim = fragment_spans.remove(0);
        if !verbatim.is_empty() {
            return (PhraseMatch::Verbatim, verbatim);
        }
        match find_sequence(&fragment_spans) {
            Some(spans) => (PhraseMatch::WithOtherValues, spans),
            None => (PhraseMatch::None, Spans::new()),
        }
    }
}

fn join_phrases(phrases: &[Phrase]) -> Phrase {
    Phrase {
        words: phrases.iter().flat_map(|phrase| phrase.words.clone()).collect(),
        is_unfinished: phrases.last().is_some_and(Phrase::is_prefix),
        ..Phrase::default()
    }
}

/// Returns one span from each of `fragment_spans`, in order and at most [`MAX_WILDCARD_BYTES`] apart.
fn find_sequence(fragment_spans: &[Spans]) -> Option<Spans> {
    let (first_spans, later) = fragment_spans.split_first()?;
    first_spans.iter().find_map(|first| {
        let mut sequence = vec![first.clone()];
        for spans in later {
            let end = sequence.last()?.end;
            sequence.push(
                spans.iter().find(|span| (end..=end + MAX_WILDCARD_BYTES).contains(&span.start))?.clone(),
            );
        }
        Some(sequence)
    })
}

//! Checks a passage's text against a query plan, and computes the scores that need the text.

use std::ops::Range;

use super::catalog::PassageInfo;
use super::full_phrase::{FullPhrase, PhraseMatch};
use super::phrase::{self, MAX_SPANS, Spans};
use super::planner::{Plan, TermMask, TermRole};
use super::ranking::{MAY_BE_EXACT, MAY_HAVE_FULL_PHRASE};
use super::snippet;
use super::tokenizer::{for_each_word, split_camel_case};
use super::weights;

/// How a passage matches a query.
#[derive(Debug, Default)]
pub struct Match {
    pub snippet: String,
    /// The byte ranges of the matches in `snippet`.
    pub highlights: Spans,
    pub is_exact: bool,
    pub full_phrase: PhraseMatch,
    pub matched_terms: TermMask,
    /// How close each primary term is to the next one in the passage, from 0 to 1.
    proximities: Vec<f32>,
    /// The terms of the [subphrases](Plan::subphrases) that the passage has.
    subphrase_terms: TermMask,
}

impl Match {
    /// Creates the match for an unreadable passage from `indexed_terms` alone, with `placeholder` as its
    /// snippet.
    pub fn from_index_only(placeholder: String, indexed_terms: TermMask) -> Self {
        Self {
            snippet: placeholder,
            is_exact: indexed_terms & MAY_BE_EXACT != 0,
            matched_terms: indexed_terms,
            ..Self::default()
        }
    }
}

impl Plan<'_> {
    /// Matches `text` against the query, and returns `None` if it has no query term, or if `only_exact` is
    /// set and the match is not exact. Only the terms that the index reports, `indexed_terms`, are checked.
    pub fn match_passage(&self, text: &str, indexed_terms: TermMask, only_exact: bool) -> Option<Match> {
        let exact = if indexed_terms & MAY_BE_EXACT != 0 { self.query.find_exact_spans(text) } else { None };
        if only_exact && exact.is_none() {
            return None;
        }
        let term_spans = if exact.is_some() && self.terms.len() == 1 && self.query.phrases.len() == 1 {
            exact.clone()?
        } else {
            self.find_term_spans(text, indexed_terms)
        };
        let may_have_full_phrase = indexed_terms & MAY_HAVE_FULL_PHRASE != 0
            && (exact.is_some() || self.full_phrase.as_ref().is_some_and(FullPhrase::has_wildcards));
        let (full_phrase, phrase_spans) =
            if may_have_full_phrase { self.find_full_phrase(text) } else { Default::default() };
        let primary_spans = self.select_primary(&term_spans);
        let mut result = Match {
            is_exact: exact.is_some(),
            full_phrase,
            subphrase_terms: self.find_subphrase_terms(text, get_matched_terms(&term_spans)),
            matched_terms: if exact.is_some() { self.required_terms } else { 0 }
                | get_matched_terms(&term_spans),
            proximities: primary_spans.windows(2).map(|pair| compute_proximity(pair[0], pair[1])).collect(),
            ..Match::default()
        };
        let mut highlighted = match exact {
            Some(exact) if only_exact || get_matched_terms(&term_spans) == 0 => exact,
            _ => term_spans,
        };
        highlighted.push(phrase_spans);
        (result.snippet, result.highlights) = snippet::extract_snippet(text, &highlighted);
        (result.is_exact || result.matched_terms != 0).then_some(result)
    }

    /// Returns how `text` matches the whole query as a phrase, and the byte ranges of the matches.
    pub fn find_full_phrase(&self, text: &str) -> (PhraseMatch, Spans) {
        self.full_phrase.as_ref().map(|full_phrase| full_phrase.find_spans(text)).unwrap_or_default()
    }

    /// Returns the terms of the subphrases that occur in `text`, which has `matched_terms`.
    fn find_subphrase_terms(&self, text: &str, matched_terms: TermMask) -> TermMask {
        let (phrases, terms): (Vec<_>, Vec<_>) =
            self.subphrases.iter().filter(|(_, terms)| terms & !matched_terms == 0).cloned().unzip();
        let found =
            phrase::find_spans(&phrases, text).into_iter().zip(terms).filter(|(spans, _)| !spans.is_empty());
        found.fold(0, |mask, (_, terms)| mask | terms)
    }

    /// Returns the query terms that occur in `text`.
    pub fn find_terms(&self, text: &str) -> TermMask {
        get_matched_terms(&self.find_term_spans(text, TermMask::MAX))
    }

    /// Returns those of `values`, one for each term, that belong to primary terms.
    fn select_primary<'v, T>(&self, values: &'v [T]) -> Vec<&'v T> {
        let pairs = values.iter().zip(&self.terms);
        pairs.filter(|(_, term)| term.role == TermRole::Primary).map(|(value, _)| value).collect()
    }

    /// Returns, for each query term in `indexed_terms`, the ranges where it or an inflection occurs in
    /// `text`.
    fn find_term_spans(&self, text: &str, indexed_terms: TermMask) -> Vec<Spans> {
        let phrase_spans = (0..).zip(&self.terms).map(|(index, term)| match &term.phrase {
            Some(phrase) if indexed_terms & 1 << index != 0 => {
                phrase::find_spans(std::slice::from_ref(phrase), text).concat()
            }
            _ => Spans::new(),
        });
        let mut spans_by_term: Vec<Spans> = phrase_spans.collect();
        let mut record_word = |word: &str, range: Range<usize>| {
            if !self.prefilter.may_contain(word) {
                return;
            }
            let prefixes = self.terms_by_prefix.iter().filter(|(prefix, _)| word.starts_with(prefix));
            let terms = indexed_terms
                & prefixes.fold(self.terms_by_word.get(word).copied().unwrap_or(0), |mask, (_, terms)| {
                    mask | terms
                });
            if terms != 0 {
                for (index, spans) in spans_by_term.iter_mut().enumerate() {
                    if terms & 1 << index != 0 && spans.len() < MAX_SPANS {
                        spans.push(range.clone());
                    }
                }
            }
        };
        if !self.terms_by_word.is_empty() || !self.terms_by_prefix.is_empty() {
            for_each_word(text, |word, range| {
                record_word(word, range.clone());
                for part in split_camel_case(&text[range.clone()]) {
                    record_word(&word[part.clone()], range.start + part.start..range.start + part.end);
                }
            });
        }
        spans_by_term
    }

    /// Returns a conversation's extra score for terms that are close together or form a phrase in its `hits`.
    /// `term_weights` has each term's weight.
    pub fn score_proximity<'m>(
        &self,
        term_weights: &[f32],
        hits: impl Iterator<Item = (PassageInfo, &'m Match)> + Clone,
    ) -> f32 {
        let primary_weights = self.select_primary(term_weights);
        let pair_scores = primary_weights.windows(2).enumerate().map(|(index, pair)| {
            let scores = hits.clone().filter_map(|(info, found)| {
                Some(weights::score_proximity(*found.proximities.get(index)?, info))
            });
            scores.fold(0.0, f32::max) * pair[0].min(*pair[1])
        });
        let subphrase_scores = hits.clone().map(|(info, found)| {
            weights::score_subphrases(weights::sum_term_weights(term_weights, found.subphrase_terms), info)
        });
        pair_scores.sum::<f32>() + subphrase_scores.fold(0.0, f32::max)
    }
}

/// Returns the mask of the query terms that have at least one span in `spans_by_term`.
fn get_matched_terms(spans_by_term: &[Spans]) -> TermMask {
    spans_by_term.iter().rev().fold(0, |terms, spans| terms << 1 | TermMask::from(!spans.is_empty()))
}

/// Scores the smallest gap between a span in `left` and one in `right`, from 0 (none) to 1 (adjacent).
fn compute_proximity(left: &Spans, right: &Spans) -> f32 {
    let gaps =
        left.iter().flat_map(|a| right.iter().map(|b| a.start.max(b.start).saturating_sub(a.end.min(b.end))));
    gaps.min().map_or(0.0, weights::score_gap)
}

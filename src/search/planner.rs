//! Plans a query: looks up in the word index what it may match, and in which passages.

use foldhash::HashMap;

use super::catalog::Catalog;
use super::dictionary::Dictionary;
use super::english::is_function_word;
use super::full_phrase::FullPhrase;
use super::phrase::{self, Phrase};
use super::postings::{Posting, Postings, hash_follower, intersect_postings};
use super::query::SearchQuery;
use super::spelling::UnknownWord;
use super::terms::TermBuilder;
use super::tokenizer::WordPrefilter;
use super::unspaced;
use crate::error::Result;

/// A bit set of query terms, by their index in the plan.
pub type TermMask = u32;
/// The mask's top two bits are reserved for [`ranking`](super::ranking).
pub const MAX_TERMS: usize = TermMask::BITS as usize - 2;
/// How many of the longest phrases are looked up as typed. Among the passages that have an inflection of
/// every word, this many select the exact matches well enough.
const EXACT_LOOKUP_PHRASES: usize = 3;
const SUBPHRASE_WORDS: [usize; 2] = [3, 4];
const MAX_SUBPHRASES: usize = 24;

/// How a term counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TermRole {
    /// It counts as missing when absent.
    #[default]
    Primary,
    /// A path, a number or a hash of a pasted message. It has full weight, but may be absent.
    Variable,
    /// It has less weight and may be absent: a word of a date, or another form of a name that is itself a term.
    Supplementary,
}

/// One unit of scoring: a word with its inflections, or a phrase as typed.
#[derive(Debug, Default)]
pub struct QueryTerm {
    /// For a word, an occurrence as typed counts twice and another form once.
    pub postings: Postings,
    /// Set if `postings` are only candidates, and the text must contain this phrase as typed.
    pub phrase: Option<Phrase>,
    pub role: TermRole,
    pub is_camel_case: bool,
    pub unknown: Option<UnknownWord>,
}

impl QueryTerm {
    /// Returns the term frequency of `posting`, in occurrences as typed.
    pub fn get_frequency(&self, posting: Posting) -> f32 {
        f32::from(posting.count) * if self.phrase.is_some() { 1.0 } else { 0.5 }
    }
}

/// A query with the results of its lookups in the word index.
#[derive(Debug)]
pub struct Plan<'a> {
    pub query: &'a SearchQuery,
    /// The primary terms are in the order typed.
    pub terms: Vec<QueryTerm>,
    /// The terms that a conversation must have to be a hit.
    pub required_terms: TermMask,
    /// For each indexed word that matches, the terms that it counts for.
    pub terms_by_word: HashMap<String, TermMask>,
    /// For each unfinished word, the terms that its completions count for.
    pub terms_by_prefix: Vec<(String, TermMask)>,
    /// Accepts the words of `terms_by_word` and `terms_by_prefix`.
    pub prefilter: WordPrefilter,
    /// The passages that may match exactly, or `None` for all passages.
    pub exact_candidates: Option<Postings>,
    pub full_phrase: Option<FullPhrase>,
    /// The short runs of the query's words that start and end with a term, and their terms.
    pub subphrases: Vec<(Phrase, TermMask)>,
    /// Only exact hits count: the user requested that, or the query has no inexact interpretation.
    pub is_exact: bool,
}

impl<'a> Plan<'a> {
    /// Looks up the words of `query` in `dictionary`, whose passages are in `catalog`.
    pub fn new(query: &'a SearchQuery, dictionary: &impl Dictionary, catalog: &Catalog) -> Result<Self> {
        let TermBuilder { terms, required_terms, terms_by_word, terms_by_prefix, is_exact, .. } =
            TermBuilder::build(query, dictionary, catalog)?;
        let has_symbols = !query.is_pasted && query.phrases.iter().any(|phrase| phrase.words.is_empty());
        let mut plan = Self {
            query,
            is_exact: is_exact || terms.is_empty() || has_symbols,
            terms,
            required_terms,
            prefilter: WordPrefilter::new(
                terms_by_word.keys(),
                terms_by_prefix.iter().map(|(prefix, _)| prefix),
            ),
            terms_by_word,
            terms_by_prefix,
            exact_candidates: None,
            full_phrase: None,
            subphrases: Vec::new(),
        };
        if let Some((_, required_text)) = &query.pattern {
            return Ok(Self { exact_candidates: required_text.find_candidates(dictionary)?, ..plan });
        }
        let mut lookup_phrases = query.phrases.clone();
        if !plan.is_exact {
            lookup_phrases.sort_by_key(|phrase| std::cmp::Reverse(phrase.typed_text.len()));
            lookup_phrases.truncate(EXACT_LOOKUP_PHRASES);
        }
        let with_all_terms = plan.intersect_term_postings();
        let wildcard_candidates = if query.phrases.iter().any(|phrase| phrase.is_label) {
            // A passage may lack the label's terms.
            Some(None)
        } else {
            query.phrases.iter().any(|phrase| phrase.is_variable).then(|| with_all_terms.clone())
        };
        plan.exact_candidates = phrase::find_candidates(dictionary, &lookup_phrases, with_all_terms)?;
        if query.phrases.len() > 1 || query.phrases.iter().any(unspaced::may_have_several_words) {
            let candidates = wildcard_candidates.unwrap_or_else(|| plan.exact_candidates.clone());
            plan.full_phrase = FullPhrase::look_up(&query.phrases, dictionary, candidates)?;
            plan.subphrases = plan.list_subphrases();
        }
        Ok(plan)
    }

    /// Returns the mask of the terms that `is_selected` accepts.
    pub fn select_terms(&self, is_selected: impl Fn(&QueryTerm) -> bool) -> TermMask {
        self.terms.iter().rev().fold(0, |mask, term| mask << 1 | TermMask::from(is_selected(term)))
    }

    /// Whether the passage of `posting`, a posting of the first term, may have the query's words consecutively.
    pub fn may_be_consecutive(&self, posting: Posting) -> bool {
        let is_in = |postings: &Postings| {
            postings.binary_search_by_key(&posting.passage, |other| other.passage).is_ok()
        };
        if let Some(full_phrase) = &self.full_phrase {
            return is_in(&full_phrase.candidates);
        }
        // The query is one phrase, or two words.
        let second_word = self.query.phrases.get(1).and_then(|phrase| phrase.words.first());
        self.exact_candidates.as_ref().is_some_and(is_in)
            && second_word.is_none_or(|word| posting.followers & hash_follower(word.as_bytes()) != 0)
    }

    /// Returns the value of [`Self::subphrases`].
    fn list_subphrases(&self) -> Vec<(Phrase, TermMask)> {
        let words: Vec<String> = self.query.phrases.iter().flat_map(|phrase| phrase.words.clone()).collect();
        let primary_terms = self.select_terms(|term| term.role == TermRole::Primary);
        let get_terms = |word: &String| self.terms_by_word.get(word).map_or(0, |terms| terms & primary_terms);
        let runs = SUBPHRASE_WORDS.into_iter().flat_map(|len| words.windows(len)).filter(|run| {
            let [first, inner @ .., last] = run else { return false };
            // A longer run with another term inside is covered by the shorter ones.
            get_terms(first) != 0
                && get_terms(last) != 0
                && (inner.len() == 1 || inner.iter().all(|word| is_function_word(word)))
        });
        runs.take(MAX_SUBPHRASES)
            .map(|run| {
                let terms = run.iter().fold(0, |terms, word| terms | get_terms(word));
                (Phrase { words: run.into(), ..Phrase::default() }, terms)
            })
            .collect()
    }

    /// Returns the passages that have every primary term, a superset of the exact hits. Returns `None` if there
    /// is no such term.
    fn intersect_term_postings(&self) -> Option<Postings> {
        let primary_terms = self.terms.iter().filter(|term| term.role == TermRole::Primary);
        let mut lists: Vec<&Postings> = primary_terms.map(|term| &term.postings).collect();
        lists.sort_by_key(|postings| postings.len());
        let mut intersection = (*lists.first()?).clone();
        for postings in &lists[1..] {
            intersect_postings(&mut intersection, postings);
        }
        Some(intersection)
    }
}

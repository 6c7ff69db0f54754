//! Turns the phrases of a query into terms, each with its postings.

use foldhash::{HashMap, HashMapExt};

use super::abbreviations::find_initialism;
use super::catalog::Catalog;
use super::dictionary::{Dictionary, WordPattern};
use super::english::{WordForms, is_function_word};
use super::languages::InflectionFinder;
use super::phrase::{self, Phrase};
use super::planner::{MAX_TERMS, QueryTerm, TermMask, TermRole};
use super::postings::{Posting, Postings, intersect_postings, merge_postings};
use super::query::SearchQuery;
use super::spelling::{self, UnknownWord};
use super::tokenizer::split_camel_case;
use super::unspaced::{self, Piece};
use crate::error::Result;

const MAX_CORRECTIONS: usize = 4;
const INITIALISM_WORDS: [usize; 2] = [2, 3];

/// Builds the terms of a query. The public fields are those of [`Plan`](super::planner::Plan).
pub struct TermBuilder<'a, D> {
    pub terms: Vec<QueryTerm>,
    pub required_terms: TermMask,
    pub terms_by_word: HashMap<String, TermMask>,
    pub terms_by_prefix: Vec<(String, TermMask)>,
    pub is_exact: bool,
    query: &'a SearchQuery,
    dictionary: &'a D,
    inflection_finder: InflectionFinder,
    /// The index of the term of each word that has one.
    index_by_word: HashMap<String, usize>,
    /// How many required terms are still to be added. Terms past [`MAX_TERMS`] are checked only for exact hits.
    reserved_count: usize,
}

impl<'a, D: Dictionary> TermBuilder<'a, D> {
    /// Builds up to [`MAX_TERMS`] terms for `query`.
    pub fn build(query: &'a SearchQuery, dictionary: &'a D, catalog: &Catalog) -> Result<Self> {
        let mut builder = Self {
            terms: Vec::new(),
            required_terms: 0,
            terms_by_word: HashMap::new(),
            terms_by_prefix: Vec::new(),
            is_exact: query.is_exact,
            query,
            dictionary,
            inflection_finder: InflectionFinder::default(),
            index_by_word: HashMap::new(),
            reserved_count: 0,
        };
        builder.add_primary_terms()?;
        if !builder.is_exact && query.phrases.len() > 1 && !builder.terms.is_empty() {
            builder.add_initialisms(catalog)?;
            for phrase in query.phrases.iter().filter(|phrase| !phrase.words.is_empty()) {
                builder.add_optional_terms(phrase)?;
            }
        }
        Ok(builder)
    }

    fn has_capacity(&self, count: usize) -> bool {
        self.terms.len() + self.reserved_count + count <= MAX_TERMS
    }

    /// Adds a term for each word or literal phrase of the query, except function words and variable values.
    fn add_primary_terms(&mut self) -> Result<()> {
        let query = self.query;
        let phrases =
            || query.phrases.iter().filter(|phrase| !phrase.words.is_empty() && !phrase.is_variable);
        // In a longer query, a path or a name such as `lib.rs` is optional like any other word.
        let is_literal = |phrase: &Phrase| match query.phrases.len() {
            1 => phrase.is_literal() || !is_prose(phrase, "'’") && !unspaced::may_have_several_words(phrase),
            _ => phrase.is_literal() && !phrase.is_plain_path(),
        };
        let literal_count = phrases().filter(|phrase| is_literal(phrase)).count();
        let has_too_many_literals = literal_count > MAX_TERMS / 2;
        self.is_exact |= has_too_many_literals && !query.is_pasted;
        let is_required = |phrase: &Phrase| is_literal(phrase) && !(has_too_many_literals && query.is_pasted);
        self.reserved_count = phrases().filter(|phrase| is_required(phrase)).count();
        for phrase in phrases() {
            if is_required(phrase) {
                self.reserved_count -= 1;
                if self.has_capacity(1) {
                    self.required_terms |= 1 << self.terms.len();
                    self.add_phrase_term(phrase, TermRole::Primary)?;
                }
            } else if unspaced::may_have_several_words(phrase) {
                self.add_unspaced_terms(phrase)?;
            } else if is_prose(phrase, "'’-") {
                for word in &phrase.words {
                    self.add_word_term(word, phrase)?;
                }
            } else {
                self.add_phrase_term(phrase, TermRole::Primary)?;
            }
        }
        Ok(())
    }

    /// Adds a term for each piece of `phrase`, which is Chinese or Japanese text.
    fn add_unspaced_terms(&mut self, phrase: &Phrase) -> Result<()> {
        let max_count = MAX_TERMS.saturating_sub(self.terms.len() + self.reserved_count);
        for piece in unspaced::split_phrase(phrase, self.dictionary, max_count)? {
            match piece {
                Piece::Word(word) => self.add_word_term(&word, &Phrase::new(&word))?,
                Piece::Characters(piece, postings) if self.has_capacity(1) => {
                    self.terms.push(QueryTerm { postings, phrase: Some(piece), ..QueryTerm::default() });
                }
                Piece::Characters(..) => {}
            }
        }
        Ok(())
    }

    /// Adds the terms of `phrase` that may be absent: a variable value, the file name of a path, a hyphenated
    /// name as a unit, or the parts of any other name.
    fn add_optional_terms(&mut self, phrase: &Phrase) -> Result<()> {
        if phrase.is_variable {
            self.add_phrase_term(phrase, TermRole::Variable)?;
        }
        if phrase.is_quoted || phrase.words.len() == 1 || unspaced::may_have_several_words(phrase) {
            return Ok(());
        }
        if let Some((_, file_name)) = phrase.typed_text.rsplit_once(['/', '\\']) {
            if file_name.contains('.') {
                self.add_phrase_term(&Phrase::new(file_name), TermRole::Supplementary)?;
            }
        } else if phrase.is_variable || phrase.is_literal() || is_prose(phrase, "'’") {
            return Ok(());
        } else if is_prose(phrase, "'’-") {
            self.add_phrase_term(phrase, TermRole::Supplementary)?;
        } else {
            for word in phrase.words.iter().filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()))
            {
                if self.needs_term(word) {
                    self.index_by_word.insert(word.clone(), self.terms.len());
                    let postings = self.look_up_forms(word, false, false)?;
                    self.terms.push(QueryTerm {
                        postings,
                        role: TermRole::Supplementary,
                        ..QueryTerm::default()
                    });
                }
            }
        }
        Ok(())
    }

    /// Makes each initialism that the archive uses for consecutive query words count as a form of those words.
    fn add_initialisms(&mut self, catalog: &Catalog) -> Result<()> {
        let words: Vec<&String> =
            self.query.phrases.iter().flat_map(|phrase| &phrase.words).take(2 * MAX_TERMS).collect();
        let mut found = Vec::new();
        for run in INITIALISM_WORDS.into_iter().flat_map(|len| words.windows(len)) {
            let indices: Vec<Option<usize>> =
                run.iter().map(|word| self.index_by_word.get(*word).copied()).collect();
            if let [Some(first), .., Some(last)] = indices[..] {
                let postings = [first, last].map(|index| &self.terms[index].postings);
                if let Some(initialism) = find_initialism(run, postings, self.dictionary, catalog)? {
                    found.push((initialism, indices));
                }
            }
        }
        for ((initialism, postings), indices) in found {
            for index in indices.into_iter().flatten() {
                let terms = self.terms_by_word.entry(initialism.clone()).or_default();
                if *terms & 1 << index == 0 {
                    *terms |= 1 << index;
                    let term = &mut self.terms[index];
                    term.postings = merge_postings([&term.postings[..], &postings].concat());
                }
            }
        }
        Ok(())
    }

    /// Adds a term that matches `phrase` only as typed, if there is capacity.
    fn add_phrase_term(&mut self, phrase: &Phrase, role: TermRole) -> Result<()> {
        if !self.has_capacity(1) {
            return Ok(());
        }
        let postings =
            phrase::find_candidates(self.dictionary, std::slice::from_ref(phrase), None)?.unwrap_or_default();
        let typed = [&*phrase.leading_symbols, &phrase.typed_text, &phrase.trailing_symbols].concat();
        let is_unknown = postings.is_empty() && role == TermRole::Primary;
        let unknown = is_unknown.then_some(UnknownWord { typed, correction: None });
        self.terms.push(QueryTerm {
            postings,
            phrase: Some(phrase.clone()),
            role,
            is_camel_case: false,
            unknown,
        });
        Ok(())
    }

    /// Whether `word` is a content word that has no term yet, and there is capacity for its terms.
    fn needs_term(&self, word: &str) -> bool {
        self.has_capacity(2) && !is_function_word(word) && !self.index_by_word.contains_key(word)
    }

    /// Adds a term for the forms of `word`, which is part of `phrase`, and one for its parts if it is a
    /// camelCase name. If the index has neither, uses a spelling correction.
    fn add_word_term(&mut self, word: &str, phrase: &Phrase) -> Result<()> {
        if !self.needs_term(word) {
            return Ok(());
        }
        self.index_by_word.insert(word.into(), self.terms.len());
        let is_unfinished = phrase.is_unfinished && phrase.words.last().is_some_and(|last| last == word);
        let is_date = self.query.dates.iter().any(|date| date.matches_word(word));
        let has_accents = phrase.typed_text.contains(|c: char| !c.is_ascii() && c.is_alphabetic());
        let name = if phrase.words.len() == 1 { &phrase.typed_text[..] } else { "" };
        let parts: Vec<&str> = split_camel_case(name).map(|part| &word[part]).collect();
        let mut term = QueryTerm {
            postings: self.look_up_forms(word, is_unfinished, has_accents)?,
            role: if is_date { TermRole::Supplementary } else { TermRole::Primary },
            is_camel_case: !parts.is_empty(),
            ..QueryTerm::default()
        };
        if !parts.is_empty() {
            if !term.postings.is_empty() {
                let parts_term = QueryTerm { role: TermRole::Supplementary, ..QueryTerm::default() };
                self.terms.push(std::mem::replace(&mut term, parts_term));
            }
            term.postings = self.look_up_forms(parts[0], false, false)?;
            for (part_number, part) in (2..).zip(&parts[1..]) {
                let part_postings =
                    self.look_up_forms(part, is_unfinished && part_number == parts.len(), false)?;
                intersect_postings(&mut term.postings, &part_postings);
            }
        }
        if term.postings.is_empty() && term.role == TermRole::Primary {
            let may_correct = !self.is_exact
                && self.terms.iter().filter(|term| term.unknown.is_some()).count() < MAX_CORRECTIONS;
            let correction =
                if may_correct { spelling::find_correction(self.dictionary, word)? } else { None };
            if let Some(correction) = &correction {
                term.postings = self.look_up_forms(correction, false, has_accents)?;
            }
            term.unknown = Some(UnknownWord { typed: word.into(), correction });
        }
        self.terms.push(term);
        Ok(())
    }

    /// Returns the passages that have `word`, an inflection, or a completion if `is_unfinished`. Records each
    /// matching word as counting for the next term to be added.
    fn look_up_forms(&mut self, word: &str, is_unfinished: bool, has_accents: bool) -> Result<Postings> {
        let dictionary = self.dictionary;
        let term_bit = 1 << self.terms.len();
        let mut found = dictionary.find_postings(WordPattern::Exact(word))?;
        for Posting { count, .. } in &mut found {
            *count = count.saturating_mul(2);
        }
        let forms = WordForms::new(word);
        // Cached, because each segment yields the same words again and stemming is slow.
        let mut cache: HashMap<String, bool> = HashMap::from_iter([(word.into(), true)]);
        let mut is_form = |form: &str| match cache.get(form) {
            Some(&is_inflection) => is_inflection,
            None => *cache.entry(form.into()).or_insert(forms.contains(form)),
        };
        for pattern in forms.to_patterns(is_unfinished) {
            found.extend(dictionary.find_postings_where(pattern, &mut |form| {
                form != word
                    && (is_unfinished && form.starts_with(word) || forms.may_contain(form) && is_form(form))
            })?);
        }
        let mut found = merge_postings(found);
        for form in self.inflection_finder.find_inflections(dictionary, word, has_accents, &found)? {
            if cache.get(&form) != Some(&true) && !(is_unfinished && form.starts_with(word)) {
                found.extend(dictionary.find_postings(WordPattern::Exact(&form))?);
                cache.insert(form, true);
            }
        }
        for (form, is_inflection) in cache {
            if is_inflection {
                *self.terms_by_word.entry(form).or_default() |= term_bit;
            }
        }
        if is_unfinished {
            self.terms_by_prefix.push((word.into(), term_bit));
        }
        Ok(merge_postings(found))
    }
}

/// Whether `phrase` is one word, or words separated only by `joiners`, as in `user's` or `well-known`.
fn is_prose(phrase: &Phrase, joiners: &str) -> bool {
    let pieces = phrase.typed_text.split(|c| joiners.contains(c));
    phrase.words.len() == 1
        || pieces.clone().count() == phrase.words.len()
            && pieces.into_iter().all(|piece| piece.chars().all(char::is_alphanumeric))
            && !phrase.typed_text.contains(|c: char| c.is_ascii_digit())
}

//! Rules out passages for a regular expression without reading them. A part of the pattern that matches only
//! letters and digits, such as `\d{3}ms`, must match inside one word of the index.

use std::sync::LazyLock;

use regex::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};

use super::dictionary::{Dictionary, WordPattern, narrow_candidates};
use super::postings::{Postings, merge_postings};
use super::tokenizer::TRUNCATION_MARKER;
use crate::error::Result;

/// A shorter run is in too many words.
const MIN_RUN_BYTES: usize = 3;
/// Each run costs a scan of the word list.
const MAX_RUNS_PER_CONCATENATION: usize = 3;
const MAX_ALTERNATIVES: usize = 8;

/// The characters that the tokenizer keeps as they are, or folds to one that the same class matches if case
/// is ignored. `K` (the kelvin sign) and `ſ` are case variants of ASCII letters.
static RUN_CHARACTERS: LazyLock<ClassUnicode> = LazyLock::new(|| parse_class(r"(?i)[a-z\d]"));
static DIGITS: LazyLock<ClassUnicode> = LazyLock::new(|| parse_class(r"\d"));
static NON_ASCII_DIGITS: LazyLock<ClassUnicode> = LazyLock::new(|| parse_class(r"[\d--0-9]"));

/// Returns the passages in `dictionary` that may match `pattern`, which ignores case by default, or `None` for
/// all passages.
pub fn find_possible_matches(pattern: &str, dictionary: &impl Dictionary) -> Result<Option<Postings>> {
    match ParserBuilder::new().case_insensitive(true).multi_line(true).build().parse(pattern) {
        Ok(hir) => find_passages(&hir, dictionary),
        Err(_) => Ok(None),
    }
}

fn find_passages(hir: &Hir, dictionary: &impl Dictionary) -> Result<Option<Postings>> {
    match hir.kind() {
        _ if is_run(hir) => find_run(hir, dictionary),
        HirKind::Capture(group) => find_passages(&group.sub, dictionary),
        HirKind::Repetition(repeated) if repeated.min > 0 => find_passages(&repeated.sub, dictionary),
        HirKind::Alternation(choices) if choices.len() <= MAX_ALTERNATIVES => {
            let mut union = Postings::new();
            for choice in choices {
                let Some(found) = find_passages(choice, dictionary)? else { return Ok(None) };
                union.extend(found);
            }
            Ok(Some(merge_postings(union)))
        }
        HirKind::Concat(parts) => {
            let mut groups: Vec<Hir> = parts
                .chunk_by(|a, b| is_run(a) && is_run(b))
                .map(|group| Hir::concat(group.into()))
                .collect();
            groups.sort_by_key(|group| std::cmp::Reverse(group.properties().minimum_len()));
            groups.truncate(MAX_RUNS_PER_CONCATENATION);
            narrow_candidates(None, 16, &groups, |group| find_passages(group, dictionary))
        }
        _ => Ok(None),
    }
}

/// Returns the passages with a word in which `run` may match, or `None` if `run` is too short to look up.
fn find_run(run: &Hir, dictionary: &impl Dictionary) -> Result<Option<Postings>> {
    let Some(min_len) = run.properties().minimum_len().filter(|len| *len >= MIN_RUN_BYTES) else {
        return Ok(None);
    };
    let Ok(regex) = Regex::new(&format!("(?i){run}")) else { return Ok(None) };
    // In some scripts each digit is a word of its own.
    let has_other_digit = |word: &str| word.chars().any(|c| !c.is_ascii() && c.is_numeric());
    let mut found = dictionary.find_postings_where(WordPattern::Substring(""), &mut |word| {
        word.len() >= min_len && regex.is_match(word) || !word.is_ascii() && has_other_digit(word)
    })?;
    found.extend(dictionary.find_postings(WordPattern::Exact(TRUNCATION_MARKER))?);
    Ok(Some(merge_postings(found)))
}

/// Whether `hir` matches only text that is part of one word, and still matches that text once it is folded.
fn is_run(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Literal(bytes) => bytes.0.iter().all(u8::is_ascii_alphanumeric),
        HirKind::Class(Class::Unicode(class)) => {
            let mut other_digits = class.clone();
            other_digits.intersect(&NON_ASCII_DIGITS);
            let has_ascii_letters_only = || class.iter().all(|range| range.end().is_ascii());
            is_subset(class, &RUN_CHARACTERS)
                && (other_digits.ranges().is_empty() || is_subset(&DIGITS, class))
                && (has_ascii_letters_only() || is_closed_under_case_folding(class))
        }
        HirKind::Capture(group) => is_run(&group.sub),
        HirKind::Repetition(repeated) => is_run(&repeated.sub),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts.iter().all(is_run),
        _ => false,
    }
}

fn is_closed_under_case_folding(class: &ClassUnicode) -> bool {
    let mut folded = class.clone();
    folded.case_fold_simple();
    folded == *class
}

fn is_subset(class: &ClassUnicode, superset: &ClassUnicode) -> bool {
    let mut rest = class.clone();
    rest.difference(superset);
    rest.ranges().is_empty()
}

fn parse_class(pattern: &str) -> ClassUnicode {
    match regex_syntax::parse(pattern).map(Hir::into_kind) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("{pattern} is a class"),
    }
}

#[cfg(test)]
mod tests {
    use regex::RegexBuilder;

    use super::*;
    use crate::search::batch_postings::BatchPostings;
    use crate::search::postings::Posting;

    /// A dictionary with one passage for each text.
    struct TextDictionary(Vec<String>);

    impl Dictionary for TextDictionary {
        fn find_postings_where(
            &self,
            pattern: WordPattern,
            is_selected: &mut dyn FnMut(&str) -> bool,
        ) -> Result<Postings> {
            let mut found = Postings::new();
            for (passage, text) in (0..).zip(&self.0) {
                let mut batch = BatchPostings::default();
                batch.add_text(text);
                let mut words =
                    (0..batch.count_words()).map(|index| str::from_utf8(batch.get_word(index)).unwrap());
                if words.any(|word| pattern.matches(word) && is_selected(word)) {
                    found.push(Posting { passage, count: 1, followers: 0 });
                }
            }
            Ok(found)
        }
    }

    fn list_passages(pattern: &str, dictionary: &TextDictionary) -> Option<Vec<u32>> {
        let found = find_possible_matches(pattern, dictionary).unwrap()?;
        Some(found.iter().map(|posting| posting.passage).collect())
    }

    #[test]
    fn passages_without_a_matching_word_are_ruled_out() {
        let dictionary =
            TextDictionary(["error 404 x", "took 250ms", "ENOENT", "error 7"].map(Into::into).into());
        assert_eq!(list_passages(r"\d{3}ms", &dictionary), Some(vec![1]));
        assert_eq!(list_passages(r"enoent|error \d{12}z", &dictionary), Some(vec![2]));
        assert_eq!(list_passages(r"\d{3}ms|\w+", &dictionary), None);
    }

    #[test]
    fn no_matching_passage_is_ruled_out() {
        let long = format!("{}123ms", "x".repeat(70));
        let texts = [
            "a 123MS",
            "１２３ms",
            "١٢٣ms",
            "๑๒๓ms",
            "1๒3mſ",
            "2\u{212a}ms",
            "é123msé",
            "漢123ms",
            "a_b-c",
            &long,
        ];
        let dictionary = TextDictionary(texts.map(Into::into).into());
        let patterns = [
            r"\d{3}ms",
            r"(?-i)\d{3}MS",
            r"[0-9][a-z]{3}",
            r"(\d\d|x)+ms",
            r"[１２３]{3}ms",
            r"\w{5}",
            r"a.\d+ms",
            r"[a-c_-]{5}",
            r"(?-i)2[\u212a0]ms",
            r"(?:\d{3}ms)?",
            r"\b\d{3}(ms|s)\b",
        ];
        for pattern in patterns {
            let regex = RegexBuilder::new(pattern).case_insensitive(true).build().unwrap();
            let expected: Vec<u32> =
                (0..).zip(texts).filter(|(_, text)| regex.is_match(text)).map(|(index, _)| index).collect();
            let possible = list_passages(pattern, &dictionary).unwrap_or(expected.clone());
            assert!(
                !expected.is_empty() && expected.iter().all(|index| possible.contains(index)),
                "{pattern}"
            );
        }
    }
}

//! Matches typed words against a title: as substrings, or as abbreviations.

use std::collections::HashSet;
use std::ops::Range;

/// A shorter word abbreviates almost any title, and occurs inside too many words.
const MIN_LOOSE_MATCH_CHARS: usize = 3;
/// Bounds the recursion of [`find_abbreviation`].
const MAX_ABBREVIATION_CHARS: usize = 40;

/// How closely a word matches, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closeness {
    WordStart,
    Substring,
    /// A subsequence that enters each word of the title at its first letter: `flklgn` for "flaky login".
    Abbreviation,
}

/// The words and quoted phrases of the search box, in lower case, each with whether it may be an abbreviation.
pub struct TitlePattern(Vec<(String, bool)>);

impl TitlePattern {
    pub fn new(words: &str) -> Self {
        let mut terms = Vec::new();
        for (index, part) in fold_case(words).split('"').enumerate() {
            if index % 2 == 0 {
                terms.extend(part.split_whitespace().map(|word| (word.to_owned(), true)));
            } else if !part.is_empty() {
                terms.push((part.to_owned(), false));
            }
        }
        Self(terms)
    }

    /// Matches every term against `title`, which [`fold_case`] has converted. Returns the closeness of the worst
    /// term, and the sorted, disjoint byte ranges that matched.
    pub fn find_matches(&self, title: &str) -> Option<(Closeness, Vec<Range<usize>>)> {
        let (mut worst, mut ranges) = (None, Vec::new());
        for (term, may_abbreviate) in &self.0 {
            let (closeness, term_ranges) = match_term(term, *may_abbreviate, title)?;
            worst = worst.max(Some(closeness));
            ranges.extend(term_ranges);
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, previous| {
            let is_touching = next.start <= previous.end;
            if is_touching {
                previous.end = previous.end.max(next.end);
            }
            is_touching
        });
        Some((worst?, ranges))
    }
}

/// Converts `text` to lower case, except where that would change a byte offset.
pub fn fold_case(text: &str) -> String {
    let fold =
        |c: char| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c);
    text.chars().map(fold).collect()
}

fn match_term(term: &str, may_abbreviate: bool, title: &str) -> Option<(Closeness, Vec<Range<usize>>)> {
    let to_ranges = |start: usize| Vec::from_iter(Some(start..start + term.len()));
    if let Some((start, _)) = title.match_indices(term).find(|(start, _)| is_word_start(title, *start)) {
        return Some((Closeness::WordStart, to_ranges(start)));
    }
    let char_count = term.chars().count();
    // Chinese and Japanese have short words and no spaces.
    if (char_count >= MIN_LOOSE_MATCH_CHARS || !term.is_ascii())
        && let Some(start) = title.find(term)
    {
        return Some((Closeness::Substring, to_ranges(start)));
    }
    let mut title_chars = title.chars();
    let is_candidate = may_abbreviate
        && (MIN_LOOSE_MATCH_CHARS..=MAX_ABBREVIATION_CHARS).contains(&char_count)
        && term.chars().all(|c| title_chars.any(|other| other == c));
    if !is_candidate {
        return None;
    }
    Some((Closeness::Abbreviation, find_abbreviation(term, title, 0, &mut HashSet::new())?))
}

fn is_word_start(title: &str, offset: usize) -> bool {
    !title[..offset].ends_with(char::is_alphanumeric)
}

/// Finds the characters of `term` in `title` from `offset` on, each in the current word or at the start of a later
/// one. `visited` has the arguments that were tried, which keeps the search from being exponential.
fn find_abbreviation(
    term: &str,
    title: &str,
    offset: usize,
    visited: &mut HashSet<(usize, usize)>,
) -> Option<Vec<Range<usize>>> {
    let Some(first) = term.chars().next() else { return Some(Vec::new()) };
    if !visited.insert((term.len(), offset)) {
        return None;
    }
    let word_len = title[offset..].find(|c: char| !c.is_alphanumeric()).unwrap_or(title.len() - offset);
    let word_end = if offset == 0 { 0 } else { offset + word_len };
    for (relative_start, _) in title[offset..].match_indices(first) {
        let start = offset + relative_start;
        let end = start + first.len_utf8();
        if (start < word_end || is_word_start(title, start))
            && let Some(mut ranges) = find_abbreviation(&term[first.len_utf8()..], title, end, visited)
        {
            ranges.push(start..end);
            return Some(ranges);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::Closeness::{Abbreviation, Substring, WordStart};
    use super::*;

    #[test]
    fn words_match_in_any_order_as_substrings_or_abbreviations() {
        let title = fold_case("Fix the Flaky LOGIN test, Ärger 梨の剪定");
        for (words, expected) in [
            ("login fla", Some((WordStart, "fla login"))),
            ("ärg \"flaky login\" log", Some((WordStart, "flaky login ärg"))),
            ("ogin", Some((Substring, "ogin"))),
            ("剪定", Some((Substring, "剪定"))),
            ("flklgn", Some((Abbreviation, "fl k l g n"))),
            ("\"flklgn\"", None),
            ("xky", None),
            ("gi", None),
            ("login medlar", None),
            (" ", None),
        ] {
            let found = TitlePattern::new(words).find_matches(&title).map(|(closeness, ranges)| {
                (closeness, Vec::from_iter(ranges.into_iter().map(|range| &title[range])).join(" "))
            });
            assert_eq!(found, expected.map(|(closeness, text)| (closeness, text.to_owned())), "{words}");
        }
    }

    #[test]
    fn repetitive_title_is_rejected_without_exponential_search() {
        let title = "a ".repeat(100) + "xb";
        assert_eq!(TitlePattern::new(&("a".repeat(30) + "b")).find_matches(&title), None);
    }
}

//! Corrects the spelling of a query word that is not in the index.

use std::collections::BTreeSet;

use serde::Serialize;

use super::dictionary::{Dictionary, WordPattern};
use crate::error::Result;

/// A query word that the archive does not have in any inflection.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnknownWord {
    pub typed: String,
    /// The spelling correction that was searched for instead.
    #[serde(rename = "respelt")]
    pub correction: Option<String>,
}

impl std::fmt::Display for UnknownWord {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "`{}` is not in the archive", self.typed)?;
        if let Some(word) = &self.correction {
            write!(out, "; searched for `{word}`")?;
        }
        Ok(())
    }
}

/// Returns the most frequent of the indexed words at the smallest edit distance from `typed`. Returns `None`
/// for a short word or one with digits, which is close to too many others.
pub(super) fn find_correction(dictionary: &impl Dictionary, typed: &str) -> Result<Option<String>> {
    let letters: Vec<char> = typed.chars().collect();
    if letters.len() < 4 || !letters.iter().all(|letter| letter.is_alphabetic()) {
        return Ok(None);
    }
    let max_edits = if letters.len() < 8 { 1 } else { 2 };
    let typed_set = hash_letter_set(typed);
    let mut candidates = BTreeSet::new();
    dictionary.find_postings_where(WordPattern::Prefix(&letters[0].to_string()), &mut |word| {
        // One edit changes the length by at most one letter, and the set of letters by at most two.
        let may_be_close = word.len().abs_diff(typed.len()) <= max_edits * letters[0].len_utf8()
            && (hash_letter_set(word) ^ typed_set).count_ones() as usize <= 2 * max_edits
            && word.chars().all(char::is_alphabetic);
        if may_be_close {
            let distance = strsim::osa_distance(typed, word);
            if distance <= max_edits {
                candidates.insert((distance, word.to_owned()));
            }
        }
        false
    })?;
    let min_distance = candidates.first().map(|(distance, _)| *distance);
    let closest =
        candidates.into_iter().filter(|(distance, _)| Some(*distance) == min_distance).map(|(_, word)| word);
    match find_most_frequent(dictionary, closest)? {
        None if letters.len() > 4 => find_most_frequent(dictionary, iter_first_letter_edits(&letters)),
        found => Ok(found),
    }
}

/// Returns the set of letters in `word` as a bit mask, with code points taken modulo 64.
fn hash_letter_set(word: &str) -> u64 {
    word.chars().fold(0, |set, letter| set | 1 << (letter as u32 % 64))
}

/// Yields the word `letters` with its first letter transposed, deleted or replaced, or with a letter inserted
/// before it.
fn iter_first_letter_edits(letters: &[char]) -> impl Iterator<Item = String> {
    let [first, second, rest @ ..] = letters else { unreachable!("short words are not respelt") };
    let replaced =
        ('a'..='z').flat_map(move |new| [format!("{new}{second}"), format!("{new}{first}{second}")]);
    let starts = [format!("{second}{first}"), second.to_string()].into_iter().chain(replaced);
    starts.map(move |start| start + &String::from_iter(rest))
}

/// Returns the one of `words` that occurs in the most passages, or `None` if none occurs.
fn find_most_frequent(
    dictionary: &impl Dictionary,
    words: impl Iterator<Item = String>,
) -> Result<Option<String>> {
    let mut best_count = 0;
    let mut best_word = None;
    for word in words {
        let count = dictionary.find_postings(WordPattern::Exact(&word))?.len();
        if count > best_count {
            best_count = count;
            best_word = Some(word);
        }
    }
    Ok(best_word)
}

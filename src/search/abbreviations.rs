//! Finds the initialisms that the archive uses for words of a query, such as `PR` for "pull request".

use super::catalog::Catalog;
use super::dictionary::{Dictionary, WordPattern};
use super::english::is_function_word;
use super::postings::{Posting, Postings, hash_follower, intersect_postings};
use crate::error::Result;

/// In a longer message, a phrase and an initialism occur together by chance.
const MAX_MESSAGE_WORDS: u32 = 500;
/// The fewest messages that must have both the phrase and its initialism.
const MIN_SHARED_MESSAGES: usize = 3;
/// The smallest share of the messages with the phrase that must have the initialism.
const MIN_SHARE: f32 = 0.25;
/// How many times that share must exceed the initialism's share of all messages.
const MIN_LIFT: f32 = 3.0;

/// Returns the initialism of the consecutive `words` and its postings, if the messages that have those words
/// tend to have it too. `first` and `last` are the postings of the first and last word.
pub fn find_initialism(
    words: &[&String],
    [first, last]: [&Postings; 2],
    dictionary: &impl Dictionary,
    catalog: &Catalog,
) -> Result<Option<(String, Postings)>> {
    let get_initial = |word: &&String| if *word == "to" { Some('2') } else { word.chars().next() };
    let initialism: String = words.iter().filter_map(get_initial).collect();
    if is_function_word(&initialism) || words.iter().any(|word| **word == initialism) {
        return Ok(None);
    }
    let is_short_message = |posting: &&Posting| {
        (1..=MAX_MESSAGE_WORDS).contains(&catalog.get_passage_info(posting.passage).message_word_count())
    };
    let follower = hash_follower(words[1].as_bytes());
    let mut with_phrase: Postings = first
        .iter()
        .filter(|posting| posting.followers & follower != 0)
        .filter(is_short_message)
        .copied()
        .collect();
    intersect_postings(&mut with_phrase, last);
    let phrase_count = with_phrase.len();
    if phrase_count < MIN_SHARED_MESSAGES {
        return Ok(None);
    }
    let postings = dictionary.find_postings(WordPattern::Exact(&initialism))?;
    intersect_postings(&mut with_phrase, &postings);
    let share = with_phrase.len() as f32 / phrase_count as f32;
    let is_used = with_phrase.len() >= MIN_SHARED_MESSAGES
        && share >= MIN_SHARE
        && share * catalog.count_messages() as f32
            >= MIN_LIFT * postings.iter().filter(is_short_message).count() as f32;
    Ok(is_used.then_some((initialism, postings)))
}

//! Tells apart the conversations whose first prompts give the same title, as those from a template do.

use std::collections::HashSet;

use super::shorten::{is_plain_text, shorten_line, shorten_word};

/// A title is extended once this many conversations have it.
pub const MIN_SHARING_COUNT: usize = 3;
const MAX_TEMPLATE_CHARS: usize = 44;
const MAX_DETAIL_CHARS: usize = 56;
/// Only this many words of each prompt are compared.
const MAX_COMPARED_WORDS: usize = 4000;
/// How many words before the first difference are shown. Masking needs them to recognize a named value.
const CONTEXT_WORD_COUNT: usize = 3;
const DEFAULT_BRANCHES: [&str; 5] = ["main", "master", "trunk", "develop", "HEAD"];

/// What may distinguish a conversation from others with its title.
#[derive(Debug, Default)]
pub struct TitleDetails {
    pub branch: Option<String>,
    /// The prompt that gave the title.
    pub prompt: String,
    /// The title that the next prompt would give.
    pub follow_up: Option<String>,
}

/// Returns `title`, followed by the first of `own`'s details that differs from `other`'s, if any does.
pub fn extend_title(title: &str, own: &TitleDetails, other: &TitleDetails) -> String {
    let branch = own
        .branch
        .clone()
        .filter(|branch| own.branch != other.branch && !DEFAULT_BRANCHES.contains(&&**branch));
    let detail = branch
        .or_else(|| find_distinct_words(&own.prompt, &other.prompt))
        .or_else(|| own.follow_up.clone().filter(|_| own.follow_up != other.follow_up));
    match detail {
        Some(detail) => {
            format!(
                "{} · {}",
                shorten_line(title, MAX_TEMPLATE_CHARS),
                shorten_line(&detail, MAX_DETAIL_CHARS)
            )
        }
        None => title.into(),
    }
}

/// Returns the words of `prompt` around the first one that `other_prompt` lacks, without ids and hashes.
fn find_distinct_words(prompt: &str, other_prompt: &str) -> Option<String> {
    let other_words: HashSet<&str> = other_prompt.split_whitespace().take(2 * MAX_COMPARED_WORDS).collect();
    let words: Vec<&str> = prompt.split_whitespace().take(MAX_COMPARED_WORDS).collect();
    let index = words.iter().position(|word| {
        !other_words.contains(word)
            && word.contains(char::is_alphanumeric)
            && is_plain_text(&shorten_word(word))
    })?;
    let excerpt = words[index.saturating_sub(CONTEXT_WORD_COUNT)..].iter().map(|word| shorten_word(word));
    Some(excerpt.filter(|word| is_plain_text(word)).take(MAX_DETAIL_CHARS).collect::<Vec<_>>().join(" "))
}

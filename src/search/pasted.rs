//! Recognizes a pasted error message, and the values in it that differ from one occurrence to the next.

use super::english::is_function_word;
use super::tokenizer::for_each_word;

const QUESTION_WORDS: [&str; 7] = ["how", "what", "when", "where", "which", "who", "why"];
const MIN_FIXED_WORDS: usize = 3;
const MIN_FIXED_CONTENT_WORDS: usize = 2;
const MAX_LABEL_TOKENS: usize = 2;
const MIN_TOKENS_AFTER_LABEL: usize = 5;
/// A word of this length with a digit is a hash or an ID. A shorter one is a name or a code, such as `TS2345`.
const MIN_HASH_BYTES: usize = 7;

/// Whether `text` has the form of a program's message: several fixed words, and a colon after a word, a line
/// break or an absolute path.
pub fn is_pasted_message(text: &str) -> bool {
    let (mut word_count, mut content_word_count) = (0, 0);
    let mut is_question = false;
    for token in text.split_whitespace().filter(|token| !is_variable(token)) {
        for_each_word(token, |word, _| {
            is_question |= word_count == 0 && QUESTION_WORDS.contains(&word);
            word_count += 1;
            content_word_count += usize::from(!is_function_word(word));
        });
    }
    let is_marker = |token: &str| {
        let token = token.trim_start_matches(['"', '\'', '`']);
        token.ends_with(':') || token.strip_prefix('/').is_some_and(|rest| rest.contains('/'))
    };
    !is_question
        && word_count >= MIN_FIXED_WORDS
        && content_word_count >= MIN_FIXED_CONTENT_WORDS
        && (text.trim().contains('\n') || text.split_whitespace().any(is_marker))
}

/// Counts the tokens of a short label, such as `Write failed:`, that precedes the long message in `text`.
pub fn count_label_tokens(text: &str) -> usize {
    let label_len = text
        .split_whitespace()
        .take(MAX_LABEL_TOKENS)
        .position(|token| token.ends_with(':'))
        .map_or(0, |index| index + 1);
    let fixed_tokens = text.split_whitespace().skip(label_len).filter(|token| !is_variable(token));
    if fixed_tokens.count() >= MIN_TOKENS_AFTER_LABEL { label_len } else { 0 }
}

/// Whether `token`, which has no whitespace, has a path, a number or a hash.
pub fn is_variable(token: &str) -> bool {
    let mut has_value = false;
    for_each_word(token, |word, _| {
        let is_digit = |c: char| c.is_ascii_digit();
        has_value |= token.contains(['/', '\\'])
            || word.starts_with(is_digit)
            || word.len() >= MIN_HASH_BYTES && word.contains(is_digit);
    });
    has_value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_distinguished_from_questions() {
        for text in ["fatal: bad object 4f2a9c1", "Cannot find module \"/srv/a.js\"", "build failed\nexit 2"]
        {
            assert!(is_pasted_message(text), "{text}");
        }
        for text in
            ["where did I edit the file /etc/nginx/nginx.conf", "review PR 129 comments", "error: 404"]
        {
            assert!(!is_pasted_message(text), "{text}");
        }
    }

    #[test]
    fn paths_numbers_and_hashes_are_variable() {
        assert!(
            ["'/srv/api':", r"C:\Temp", "main.rs:4:5", "250ms", "#12", "f3a9c1e"]
                .into_iter()
                .all(is_variable)
        );
        assert!(!["error[E0502]:", "sha256", "index.lock", "/"].into_iter().any(is_variable));
    }
}

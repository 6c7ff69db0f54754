//! Recognizes the names of secrets, in any casing: `DB_PASSWORD`, `apiKey`, `--client-secret`.

use std::ops::Range;

use super::literal::QUOTES;
use super::shape::{is_number, is_random_run};
use super::triggers::{Trigger, Triggers, find_triggers};
use super::words::{WordList, is_word_boundary, split_identifier, split_runs};

const MAX_NAME_BYTES: usize = 96;

/// How strongly a name indicates that a nearby value is a secret, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    /// `key`, `auth`: usually not a secret, so only a value that looks generated counts.
    Hint,
    /// `token`, `api_key`: a secret, but also a common word in code.
    Key,
    /// People choose passwords, so any word can be one.
    Password,
}

impl NameKind {
    /// Returns the `KIND` in `[redacted:KIND]` for a value with such a name.
    pub fn to_label(self) -> &'static str {
        if self == Self::Password { "password" } else { "secret" }
    }
}

pub struct SecretName {
    pub span: Range<usize>,
    pub kind: NameKind,
    /// Whether other words follow the listed one, so that it may name a setting, as `PASSWORD_HASHER` does.
    pub has_suffix: bool,
}

pub fn list_triggers() -> Vec<(String, Trigger)> {
    let lists = [
        (WordList::PasswordName, NameKind::Password, true),
        (WordList::ShortPasswordName, NameKind::Password, false),
        (WordList::KeyName, NameKind::Key, true),
        (WordList::HintName, NameKind::Hint, false),
    ];
    let list_words = |(list, kind, may_end_word): (WordList, _, _)| {
        list.iter().map(move |word| (word, Trigger::Name { kind, may_end_word }))
    };
    lists.into_iter().flat_map(list_words).collect()
}

/// Iterates over the secret names in `text`, in order. A name with two listed words is returned twice.
pub fn iter_secret_names(text: &str) -> impl Iterator<Item = SecretName> {
    find_triggers(text).into_iter().filter_map(|trigger| find_name_at_trigger(text, &trigger))
}

/// Returns the strongest kind among the secret names in `text`.
pub fn find_strongest_name(text: &str) -> Option<NameKind> {
    iter_secret_names(text).map(|name| name.kind).max()
}

/// Lists the secret names among the `triggers` of `text`. A name with several listed words has the strongest kind.
pub fn list_names(text: &str, triggers: &Triggers) -> Vec<SecretName> {
    let mut names = Vec::from_iter(triggers.iter().filter_map(|trigger| find_name_at_trigger(text, trigger)));
    names.dedup_by(|later, earlier| {
        let is_same = later.span == earlier.span;
        if is_same {
            earlier.kind = earlier.kind.max(later.kind);
            earlier.has_suffix &= later.has_suffix;
        }
        is_same
    });
    names
}

/// Finds the secret name that a trigger is part of, if any.
fn find_name_at_trigger(text: &str, (trigger, word): &(Trigger, Range<usize>)) -> Option<SecretName> {
    let Trigger::Name { kind, may_end_word } = *trigger else { return None };
    let is_word = is_word_boundary(text, word.end) && (may_end_word || is_word_boundary(text, word.start));
    if !is_word {
        return None;
    }
    expand_to_name(text, word.clone(), kind).filter(|name| !has_other_meaning(text, name))
}

/// Extends the listed `word` to the identifier that contains it. Returns `None` if that does not name a
/// secret.
fn expand_to_name(text: &str, word: Range<usize>, mut kind: NameKind) -> Option<SecretName> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let start =
        word.start - text[..word.start].bytes().rev().take(MAX_NAME_BYTES).take_while(is_in_name).count();
    let end = word.end + text[word.end..].bytes().take(MAX_NAME_BYTES).take_while(is_in_name).count();
    if end - start >= MAX_NAME_BYTES || text[..end].ends_with("--") || text[..start].ends_with("[redacted:") {
        return None;
    }
    let (listed_word, suffix) = (&text[word.clone()], &text[word.end..end]);
    // Vault's `secret_id` is a secret, where `token_id` is not.
    let is_secret_id =
        text[start..end].eq_ignore_ascii_case("secret_id") || text[start..end].ends_with("_SECRET_ID");
    if !is_secret_id
        && split_identifier(suffix)
            .last()
            .is_some_and(|last| WordList::Metadata.contains(last) && !WordList::NeutralSuffix.contains(last))
    {
        return None;
    }
    // A short word occurs in random text by chance.
    let run_start = text[start..word.start].rfind(['_', '-']).map_or(start, |offset| start + offset + 1);
    if word.len() <= 3 && split_runs(&text[run_start..end]).next().is_some_and(is_random_run) {
        return None;
    }
    let previous_word = find_previous_word(text, word.start);
    if (kind < NameKind::Password || listed_word.eq_ignore_ascii_case("pass"))
        && WordList::Metadata.contains(previous_word)
    {
        return None;
    }
    if listed_word.eq_ignore_ascii_case("key") && WordList::KeyQualifier.contains(previous_word) {
        kind = NameKind::Key;
    }
    let is_neutral = |word: &str| WordList::NeutralSuffix.contains(word) || is_number(word);
    let has_suffix = !is_secret_id && !split_identifier(suffix).all(is_neutral);
    if has_suffix && text[start..end].contains(char::is_lowercase) {
        kind = NameKind::Hint;
    }
    Some(SecretName { span: start..end, kind, has_suffix })
}

/// Whether `name` is an English word, a test result or part of a resource name here, and does not label a value.
fn has_other_meaning(text: &str, name: &SecretName) -> bool {
    let (before, name_text, after) = (
        &text[text.floor_char_boundary(name.span.start.saturating_sub(MAX_NAME_BYTES))..name.span.start],
        &text[name.span.clone()],
        &text[name.span.end..],
    );
    if before.ends_with(':')
        && before.rsplit([' ', '"', '\n']).next().is_some_and(|word| word.starts_with("arn:"))
    {
        return true;
    }
    if name_text.eq_ignore_ascii_case("identified") {
        return !after
            .get(..4)
            .is_some_and(|next| next.eq_ignore_ascii_case(" by ") || next.eq_ignore_ascii_case(" wit"));
    }
    if name_text == "PASS" {
        return !after.starts_with('=');
    }
    if !name_text.eq_ignore_ascii_case("pass") && !name_text.eq_ignore_ascii_case("pwd") {
        return false;
    }
    let next = after.trim_start_matches(QUOTES).trim_start_matches(' ');
    let is_in_sentence =
        before.trim_end_matches(' ').ends_with(char::is_alphabetic) && next.starts_with(": ");
    let is_label = next.is_empty() || next.starts_with([':', '=', '>', '\n', '\r']) || next.starts_with("->");
    (is_in_sentence || !is_label) && !["with ", "my ", "your "].iter().any(|word| before.ends_with(word))
}

/// Returns the word that ends at `offset`, or one space, `_` or `-` before it.
fn find_previous_word(text: &str, offset: usize) -> &str {
    let before = &text[text.floor_char_boundary(offset.saturating_sub(16))..offset];
    let before = before.strip_suffix([' ', '_', '-']).unwrap_or(before);
    split_identifier(before).last().filter(|word| before.ends_with(word)).unwrap_or("")
}

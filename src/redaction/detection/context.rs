//! Finds the secrets that only another part of the conversation identifies: the output of a command, the answer
//! to a question, and a tool's argument beside another.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::literal::iter_words;
use super::names::{NameKind, SecretName, find_strongest_name, iter_secret_names};
use super::shape::{Shape, classify_value, is_address, is_number};
use super::words::{WordList, split_runs};
use super::{COMMIT_DIGITS, Finding, Findings, find_secrets};

/// A longer command is a script, whose output has too many sources.
const MAX_COMMAND_BYTES: usize = 600;
/// A longer output or answer is about something else.
const MAX_RESPONSE_BYTES: usize = 2000;
const MAX_OUTPUT_LINES: usize = 12;
/// How much of the end of a message may hold a request.
const MAX_REQUEST_BYTES: usize = 400;
const MAX_ANSWER_WORDS: usize = 24;
const MAX_FIELD_BYTES: usize = 512;

/// The secret that a command or a question leads one to expect.
#[derive(Clone, Copy, Debug)]
pub struct ExpectedSecret {
    kind: NameKind,
    /// The least shape of a value that is the whole response.
    min_shape: Shape,
}

impl ExpectedSecret {
    fn new(kind: NameKind, is_certain: bool) -> Self {
        let min_shape = match kind {
            NameKind::Password if is_certain => Shape::Word,
            NameKind::Key if is_certain => Shape::Phrase,
            _ => Shape::Hash,
        };
        Self { kind, min_shape }
    }

    /// Returns what `command` prints, if that may be a secret.
    pub fn from_command(command: &str) -> Option<Self> {
        static GENERATORS: LazyLock<AhoCorasick> =
            LazyLock::new(|| AhoCorasick::new(WordList::Generator.iter()).expect("a few short literals"));
        if command.len() > MAX_COMMAND_BYTES {
            return None;
        }
        let has_word = |list: WordList| split_runs(command).any(|word| list.contains(word));
        let is_count = command.contains("grep -c") || command.contains("count(");
        let is_generator = GENERATORS.is_match(command);
        let kind = match find_strongest_name(command) {
            None | Some(NameKind::Hint) if is_generator => NameKind::Key,
            kind => kind?,
        };
        let is_reader = is_generator || has_word(WordList::Reader);
        let prints_metadata = split_runs(command)
            .next_back()
            .is_some_and(|last| ["id", "uid", "name", "arn", "version"].contains(&last))
            && !command.contains("secret-id");
        if is_count || prints_metadata || has_word(WordList::Lister) || kind == NameKind::Hint && !is_reader {
            return None;
        }
        Some(Self::new(kind, is_reader))
    }

    /// Returns what the file at `path` holds, if its path names a secret.
    pub fn from_path(path: &str) -> Option<Self> {
        let file_start = path.rmatch_indices('/').nth(1).map_or(0, |(offset, _)| offset);
        Some(Self::new(find_strongest_name(&path[file_start..])?, true))
    }

    /// Returns what the end of `message` asks for, if that is a secret.
    pub fn from_request(message: &str) -> Option<Self> {
        let message = message.trim_end();
        let end = &message[message.ceil_char_boundary(message.len().saturating_sub(MAX_REQUEST_BYTES))..];
        let end = end.rsplit("\n\n").next().unwrap_or(end);
        // A name that qualifies another noun, as in "token limit", is not what is asked for.
        let is_qualifier = |name: &SecretName| {
            let next_word = end[name.span.end..]
                .strip_prefix(' ')
                .and_then(|rest| rest.split([' ', '?', '.', ',']).next());
            next_word.is_some_and(|word| WordList::Metadata.contains(word) && word != "at")
        };
        let kinds = iter_secret_names(end).filter(|name| !is_qualifier(name)).map(|name| name.kind);
        let kind = match kinds.max() {
            _ if end.contains("digit code") => NameKind::Password,
            Some(NameKind::Hint) if !end.contains("key") => return None,
            kind => kind?,
        };
        let is_request = end.contains(['?', '？'])
            || end.ends_with(':')
            || split_runs(end).any(|word| WordList::Request.contains(word));
        is_request.then(|| Self::new(kind, true))
    }

    /// Finds the lines of `output` that are one secret each.
    pub fn find_in_output(self, output: &str) -> Vec<Finding> {
        let mut findings = Findings::new(output);
        let line_count = output.trim().lines().count();
        if output.len() > MAX_RESPONSE_BYTES || line_count > MAX_OUTPUT_LINES {
            return findings.items;
        }
        let min_shape =
            if line_count == 1 || self.min_shape == Shape::Hash { self.min_shape } else { Shape::Hash };
        for line in output.lines() {
            let content = line
                .split_once(['\t', '→'])
                .filter(|(number, _)| is_number(number.trim()))
                .map_or(line, |(_, rest)| rest);
            let content = content.split_once("alue: ").map_or(content, |(_, value)| value);
            let value = content.trim().trim_matches(['"', '\'']);
            let is_word = !value.contains([' ', '|'])
                && !value.trim_end_matches('=').contains(['=', ':'])
                && !is_address(value);
            // A line of a credentials file, such as `"app" "…"`, ends in the password.
            if let Some((_, last)) = value.rsplit_once("\" \"")
                && let Some(span) = output.substr_range(last)
            {
                findings.add_if(span.into(), self.kind.to_label(), Shape::Phrase);
            }
            // A short number is a count or an exit status.
            let is_commit =
                value.len() == COMMIT_DIGITS && line_count > 1 && classify_value(value) == Shape::Hash;
            if is_word
                && !is_commit
                && !(is_number(value) && value.len() < 6)
                && let Some(span) = output.substr_range(value)
            {
                findings.add_if(span.into(), self.kind.to_label(), min_shape);
            }
        }
        findings.items
    }

    /// Finds the secrets among the words of `answer`.
    pub fn find_in_answer(self, answer: &str) -> Vec<Finding> {
        let mut findings = Findings::new(answer);
        let word_count = answer.split_whitespace().count();
        if answer.len() > MAX_RESPONSE_BYTES || word_count > MAX_ANSWER_WORDS {
            return findings.items;
        }
        for word in iter_words(answer, 0..answer.len()) {
            let value = &answer[word.span.clone()];
            let shape = classify_value(value);
            let is_secret = match shape {
                Shape::Word if is_number(value) => {
                    self.kind == NameKind::Password && (value.len() >= 6 || word_count == 1)
                }
                // One word is more often "sure" or "skip" than a password.
                Shape::Word => {
                    word_count == 1
                        && value.len() >= 8
                        && shape >= self.min_shape
                        && value.starts_with(char::is_alphanumeric)
                }
                Shape::Hash => value.len() != COMMIT_DIGITS || word_count == 1,
                _ => shape >= Shape::Phrase && shape >= self.min_shape,
            };
            if is_secret && !is_address(value) {
                findings.add(word.span, self.kind.to_label(), shape);
            }
        }
        findings.items
    }
}

/// Returns the finding for the whole of `value`, if the field `name` identifies it as a secret.
pub fn find_in_field(name: &str, value: &str) -> Option<Finding> {
    if value.len() > MAX_FIELD_BYTES || find_strongest_name(name).is_none() {
        return None;
    }
    let value_start = name.len() + ": \"".len();
    let finding = find_secrets(&format!("{name}: \"{value}\""))
        .into_iter()
        .find(|found| found.span.start == value_start)?;
    Some(Finding { span: 0..value.len(), ..finding })
}

/// Calls `visit` with each string in a tool's `input` that is a secret by its field's name, or by a short field
/// beside it, such as `"element": "Password field"`.
pub fn for_each_secret_argument(input: &Value, visit: &mut impl FnMut(&str, Finding)) {
    let fields = match input {
        Value::Object(fields) => fields,
        Value::Array(items) => return items.iter().for_each(|item| for_each_secret_argument(item, visit)),
        _ => return,
    };
    let find_label = || {
        let labels = fields
            .iter()
            .filter(|(name, _)| !WordList::ValueField.contains(name))
            .filter_map(|(_, value)| value.as_str());
        labels
            .filter(|label| label.len() < 80)
            .filter_map(find_strongest_name)
            .find(|kind| *kind > NameKind::Hint)
    };
    for (name, value) in fields {
        let Some(text) = value.as_str() else {
            for_each_secret_argument(value, visit);
            continue;
        };
        let labelled = || {
            let kind = WordList::ValueField.contains(name).then(find_label)??;
            find_in_field(kind.to_label(), text)
        };
        if let Some(finding) = find_in_field(name, text).or_else(labelled) {
            visit(text, finding);
        }
    }
}

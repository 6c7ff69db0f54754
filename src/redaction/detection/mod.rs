//! Finds the secrets in a text. Pure: the result depends only on the text.
//!
//! One pass finds the trigger literals. Each rule is tried only at its triggers, locates a candidate value,
//! and requires a least [`Shape`] of it: the weaker the evidence around a value, the more it must resemble a
//! secret.

mod arguments;
mod clean_texts;
pub mod context;
mod kubernetes;
mod literal;
mod named_values;
mod names;
mod patterns;
mod shape;
mod tables;
mod triggers;
mod unnamed_keys;
mod vendor_tokens;
mod words;
mod wrapped;

use std::borrow::Cow;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use self::shape::{PASSWORD_SYMBOLS, Shape, classify_value, is_random_run};
use self::triggers::find_triggers;
pub use self::wrapped::is_line_padding;

/// No shorter text contains both a secret and its trigger, as `pw=1234` does.
const MIN_TEXT_BYTES: usize = 7;
/// A shorter value would occur elsewhere by chance.
const MIN_CONFIDENT_BYTES: usize = 7;
/// The length of a git commit's hash, which is no secret.
const COMMIT_DIGITS: usize = 40;

/// How sure a finding is, which decides where its value is masked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Confidence {
    /// It is a plain word, a number, or short. It is masked only where it was found.
    Low,
    /// It could also be a name or a checksum. It is masked everywhere, unless the archive shows it to be ordinary text.
    Medium,
    /// It is generated, or has a password's symbols. It is masked everywhere.
    High,
}

/// A secret in a text.
#[derive(Clone, Debug)]
pub struct Finding {
    pub span: Range<usize>,
    /// The `KIND` in `[redacted:KIND]`.
    pub kind: &'static str,
    pub confidence: Confidence,
}

/// Collects the findings in one text.
struct Findings<'a> {
    text: &'a str,
    items: Vec<Finding>,
}

impl<'a> Findings<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, items: Vec::new() }
    }

    /// Adds the value at `span` if it has at least `min_shape`. Returns whether it was added.
    fn add_if(&mut self, span: Range<usize>, kind: &'static str, min_shape: Shape) -> bool {
        let shape = classify_value(&self.text[span.clone()]);
        if shape >= min_shape {
            self.add(span, kind, shape);
        }
        shape >= min_shape
    }

    /// Adds the value at `span`, which a strong rule found, with the confidence that `shape` allows.
    fn add(&mut self, span: Range<usize>, kind: &'static str, shape: Shape) {
        let span = self.strip_user_name(span);
        let value = &self.text[span.clone()];
        let has_letters_and_digits = value.contains(char::is_alphabetic) && value.contains(char::is_numeric);
        let confidence = match shape {
            _ if span.len() < MIN_CONFIDENT_BYTES => Confidence::Low,
            Shape::Word if has_letters_and_digits && !value.contains(' ') => Confidence::Medium,
            Shape::Placeholder | Shape::Ordinary | Shape::Word => Confidence::Low,
            Shape::Phrase => Confidence::Medium,
            Shape::Password if !value.contains(PASSWORD_SYMBOLS) => Confidence::Medium,
            Shape::Hash | Shape::Password | Shape::Random => Confidence::High,
        };
        self.items.push(Finding { span, kind, confidence });
    }

    /// Returns `span` without a leading `user:` or `name=`, so that the secret is recognized alone too.
    fn strip_user_name(&self, span: Range<usize>) -> Range<usize> {
        let Some((name, rest)) = self.text[span.clone()].split_once([':', '=']) else { return span };
        let is_name = name
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-.".contains(&byte));
        if is_name && !is_secret_like(name) && is_secret_like(rest) {
            span.end - rest.len()..span.end
        } else {
            span
        }
    }

    /// Adds the secret-like value at `span`, which a weak rule found, so that it may be ordinary text.
    fn add_weak(&mut self, span: Range<usize>, kind: &'static str) {
        let confidence = if span.len() < MIN_CONFIDENT_BYTES { Confidence::Low } else { Confidence::Medium };
        self.items.push(Finding { span: self.strip_user_name(span), kind, confidence });
    }
}

impl Finding {
    /// Returns this finding's value in `text`: unwrapped, or for a private key as its lines, without line
    /// numbers and file names.
    pub fn list_values(&self, text: &str) -> Vec<String> {
        let value = &text[self.span.clone()];
        if self.kind != "private-key" {
            let unescaped = unescape_in_place(value);
            let is_wrapped = unescaped.contains('\n');
            return vec![if is_wrapped { unescaped.split(is_line_padding).collect() } else { value.into() }];
        }
        let value = unescape_in_place(value);
        let is_key_line = |part: &&str| part.len() >= 16 && words::split_runs(part).any(is_random_run);
        value
            .split(|c: char| c.is_whitespace() || ":-".contains(c))
            .filter(is_key_line)
            .map(Into::into)
            .collect()
    }
}

/// Whether `value` resembles a secret with no other evidence, so that a prefix of one is worth masking.
pub fn is_secret_like(value: &str) -> bool {
    classify_value(value) >= Shape::Phrase
}

/// Whether `value` is long and unusual enough that its other occurrences are probably the same secret.
pub fn is_distinctive(value: &str) -> bool {
    value.len() >= MIN_CONFIDENT_BYTES && classify_value(value) >= Shape::Word && !shape::is_number(value)
}

/// Finds the secrets in `text`, in order and not overlapping.
pub fn find_secrets(text: &str) -> Vec<Finding> {
    if text.len() < MIN_TEXT_BYTES {
        return Vec::new();
    }
    clean_texts::find_unless_clean(text, apply_rules)
}

fn apply_rules(text: &str) -> Vec<Finding> {
    let text = unescape_in_place(text);
    let mut findings = find_unwrapped_secrets(&text);
    wrapped::find_secrets(&text, &mut findings);
    merge_overlapping(findings)
}

/// Finds the secrets that each lie on one line of `text`, and private keys.
fn find_unwrapped_secrets(text: &str) -> Vec<Finding> {
    let triggers = find_triggers(text);
    let mut findings = Findings::new(text);
    vendor_tokens::find_secrets(&triggers, &mut findings);
    patterns::find_secrets(&triggers, &mut findings);
    arguments::find_secrets(&triggers, &mut findings);
    named_values::find_secrets(&triggers, &mut findings);
    kubernetes::find_secrets(&triggers, &mut findings);
    unnamed_keys::find_secrets(&mut findings);
    findings.items
}

/// Sorts `findings` and merges those that overlap. A merged finding has the kind of the one that starts first,
/// and the highest confidence of those that span all of it.
pub fn merge_overlapping(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.span.start);
    findings.dedup_by(|later, earlier| {
        let overlaps = later.span.start < earlier.span.end;
        if overlaps && later.span.end >= earlier.span.end {
            earlier.span.end = later.span.end;
            earlier.confidence = earlier.confidence.max(later.confidence);
        }
        overlaps
    });
    findings
}

/// Undoes JSON's escapes of line breaks, tabs and quotes, however deeply nested, and preserves every byte
/// offset: the backslashes become padding, or more quotes.
fn unescape_in_place(text: &str) -> Cow<'_, str> {
    let mut unescaped = Cow::Borrowed(text);
    for offset in memchr::memchr_iter(b'\\', text.as_bytes()) {
        let (padding, last) = match text.as_bytes().get(offset + 1) {
            Some(b'n') => ("\r", "\n"),
            Some(b'r') => ("\r", "\r"),
            Some(b't') => (" ", "\t"),
            Some(b'"') => ("\"", "\""),
            _ => continue,
        };
        let start = text[..offset].trim_end_matches('\\').len();
        // Two backslashes that start a word are a Windows network path, such as `\\nas\share`.
        if last != "\"" && offset > start && text[..start].ends_with(' ') {
            continue;
        }
        unescaped.to_mut().replace_range(start..offset + 2, &(padding.repeat(offset + 1 - start) + last));
    }
    unescaped
}

/// Compiles `pattern` for bytes, without Unicode classes. Panics if it is invalid.
fn compile_regex(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
}

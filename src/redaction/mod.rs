//! Masks secrets in the archive's output.

pub(crate) mod catalog;
mod detection;
pub(crate) mod diff;
mod known_secrets;
pub(crate) mod listing;
pub(crate) mod reader;
mod scan;

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use self::detection::context::find_in_field;
use self::detection::{Confidence, Finding, find_secrets, is_line_padding, merge_overlapping};
pub use self::known_secrets::KnownSecrets;
use crate::model::forensics::MAX_COMMAND_CHARS;
use crate::platform::screen::Screen;
use crate::util::text::strip_escapes;
use crate::views::Mask;

/// Whether secrets are masked.
#[derive(Clone, Copy, Default)]
pub enum Redaction<'a> {
    /// Each text is masked by itself.
    #[default]
    On,
    /// A generated secret that was masked in one text is also masked in every later text.
    Remembering(&'a KnownSecrets),
    Off,
}

/// Returns `text` with each secret replaced by `[redacted:KIND]`.
///
/// ```
/// use xa_archive::render::redact::mask;
///
/// assert_eq!(mask("psql postgres://app:pear-tree@db/shop"), "psql postgres://app:[redacted:password]@db/shop");
/// ```
pub fn mask(text: &str) -> Cow<'_, str> {
    Redaction::On.mask_text(text)
}

/// Appends a dummy suffix to `text` if it has the length at which the log truncates a last command, so that a
/// secret that was cut still matches its pattern.
fn pad_truncated_command(text: &str) -> Cow<'_, str> {
    let is_truncated = (MAX_COMMAND_CHARS..=4 * MAX_COMMAND_CHARS).contains(&text.len())
        && text.chars().count() == MAX_COMMAND_CHARS;
    if is_truncated { format!("{text}{}@", "a1".repeat(32)).into() } else { text.into() }
}

impl Redaction<'_> {
    pub fn is_on(self) -> bool {
        !matches!(self, Self::Off)
    }

    /// Returns the masking function to pass to [`Archive::set_mask`](crate::Archive::set_mask).
    pub fn to_mask(self) -> Mask {
        match self {
            Self::On => Arc::new(mask),
            Self::Remembering(known) => {
                let known = known.clone();
                Arc::new(move |text| Redaction::Remembering(&known).mask_text(text))
            }
            Self::Off => Arc::new(|text| text.into()),
        }
    }

    /// Returns `text` with each secret replaced by `[redacted:KIND]`.
    pub fn mask_text(self, text: &str) -> Cow<'_, str> {
        self.mask_text_except(text, |_| false)
    }

    /// Like [`Self::mask_text`], but keeps an occurrence of a known secret that `is_exempt` accepts. Masking
    /// the echo of a request would tell its sender that a guess was right.
    pub(crate) fn mask_text_except(
        self,
        text: &str,
        is_exempt: impl Fn(&str) -> bool + Copy,
    ) -> Cow<'_, str> {
        if !self.is_on() {
            return text.into();
        }
        // Color codes can split a secret, as with `grep --color`, and displaying the text joins it again.
        if let Cow::Owned(plain) = remove_escapes(text)
            && let Cow::Owned(masked) = self.replace_secrets(&plain, is_exempt)
        {
            return masked.into();
        }
        self.replace_secrets(text, is_exempt)
    }

    /// Replaces each secret in `text`, without handling escape sequences.
    fn replace_secrets(self, text: &str, is_exempt: impl Fn(&str) -> bool) -> Cow<'_, str> {
        let mut masked = String::new();
        let mut copied_until = 0;
        for finding in self.find_all_secrets(text, is_exempt) {
            masked.extend([&text[copied_until..finding.span.start], "[redacted:", finding.kind, "]"]);
            copied_until = finding.span.end.min(text.len());
        }
        if copied_until == 0 { text.into() } else { (masked + &text[copied_until..]).into() }
    }

    /// Finds the secrets in `text`: those that a rule finds, and every other occurrence of a known secret. The
    /// last span may end past `text`.
    fn find_all_secrets(self, text: &str, is_exempt: impl Fn(&str) -> bool) -> Vec<Finding> {
        let mut findings = find_secrets(&pad_truncated_command(text));
        findings.retain(|finding| finding.span.start < text.len());
        // Only a scan of the archive can tell whether a value of medium confidence is ordinary text.
        let (known, min_confidence) = match self {
            Self::Remembering(known) => (known, Confidence::High),
            _ if findings.is_empty() => return findings,
            _ => (&KnownSecrets::default(), Confidence::Medium),
        };
        for finding in &findings {
            if finding.confidence >= min_confidence
                && finding.span.end < text.len() + usize::from(!text.ends_with('…'))
            {
                let values = finding.list_values(text);
                values.iter().filter(|value| !is_exempt(value)).for_each(|value| known.add_secret(value));
            }
        }
        for span in known.find_occurrences(text) {
            if !is_exempt(&text[span.clone()]) {
                findings.push(Finding { span, kind: "secret", confidence: Confidence::High });
            }
        }
        merge_overlapping(findings)
    }

    /// Serializes `value` to JSON and masks every string in it.
    pub fn mask_json(self, value: &impl Serialize) -> Value {
        let mut json = serde_json::to_value(value).unwrap_or_default();
        for_each_json_string(&mut json, &mut |text| {
            if let Cow::Owned(masked) = self.mask_text(text) {
                *text = masked;
            }
        });
        json
    }

    /// Masks the `value` of a field, whose `name` may be the only sign that it is a secret.
    pub fn mask_field<'a>(self, name: &str, value: &'a str) -> Cow<'a, str> {
        match self.mask_text(value) {
            Cow::Borrowed(_) if self.is_on() && find_in_field(name, value).is_some() => {
                "[redacted:secret]".into()
            }
            masked => masked,
        }
    }

    /// Replaces each character of a secret in `screen` with a dot, which preserves the layout.
    pub fn mask_screen(self, mut screen: Screen) -> Screen {
        if !self.is_on() {
            return screen;
        }
        let text = screen.to_plain_text();
        let mut is_secret = vec![false; text.len()];
        for finding in self.find_all_secrets(&text, |_| false) {
            is_secret[finding.span.start..finding.span.end.min(text.len())].fill(true);
        }
        // A name or a password can wrap at the screen's edge too, which no rule recognizes in plain text.
        let (joined, offsets) = join_wrapped_rows(&text);
        let mut spans = Vec::from_iter(find_secrets(&joined).into_iter().map(|finding| finding.span));
        if let Self::Remembering(known) = self {
            spans.extend(known.find_occurrences(&joined));
        }
        for offset in spans.into_iter().flatten() {
            is_secret[offsets[offset]] = true;
        }
        let mut start = 0;
        for row in &mut screen.rows {
            for run in row {
                let cells = run
                    .text
                    .char_indices()
                    .map(|(offset, c)| if is_secret[start + offset] { '•' } else { c });
                let masked = cells.collect();
                start += std::mem::replace(&mut run.text, masked).len();
            }
            start += "\n".len();
        }
        screen
    }
}

/// Returns `text` without escape sequences. An unterminated one does not consume the first letter of a secret.
fn remove_escapes(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') {
        return text.into();
    }
    // A CAN character ends any sequence.
    let starts = find_secrets(text).into_iter().map(|finding| finding.span.start);
    let boundaries = Vec::from_iter([0].into_iter().chain(starts).chain([text.len()]));
    let terminated =
        Vec::from_iter(boundaries.array_windows().map(|[start, end]| &text[*start..*end])).join("\x18");
    strip_escapes(&terminated).into_owned().into()
}

/// Calls `visit` with every string value in `json`, recursively.
pub fn for_each_json_string(json: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match json {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_json_string(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|item| for_each_json_string(item, visit)),
        _ => {}
    }
}

/// Joins each row of `text` that reaches the screen's edge to the next row. Returns the result and the
/// original offset of each of its bytes.
fn join_wrapped_rows(text: &str) -> (String, Vec<usize>) {
    const MARGIN: usize = 8;
    let width = text.lines().map(|row| row.chars().count()).max().unwrap_or(0);
    let (mut joined, mut offsets, mut start) = (String::new(), Vec::new(), 0);
    for row in text.split_inclusive('\n') {
        let indent = row.len() - row.trim_start_matches(is_line_padding).len();
        let inner = row.trim_matches(is_line_padding);
        joined.push_str(inner);
        offsets.extend(start + indent..start + indent + inner.len());
        start += row.len();
        if row.trim_end_matches(is_line_padding).chars().count() + MARGIN < width {
            joined.push('\n');
            offsets.push(start - 1);
        }
    }
    (joined, offsets)
}

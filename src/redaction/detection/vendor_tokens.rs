//! Finds the tokens that a vendor's prefix identifies. The formats are in `vendor_prefixes.tsv`.

use super::Findings;
use super::shape::{Shape, classify_value};
use super::triggers::{Trigger, Triggers};
use super::words::iter_data_lines;

#[derive(Clone, Copy)]
pub struct TokenFormat {
    kind: &'static str,
    prefix: &'static str,
    min_body_bytes: usize,
    /// The characters of a body besides letters, digits, `_` and `-`.
    symbols: &'static str,
}

pub fn list_triggers() -> Vec<(String, Trigger)> {
    let mut triggers = Vec::new();
    for line in iter_data_lines(include_str!("vendor_prefixes.tsv")) {
        let [kind, length, symbols, prefixes] =
            Vec::from_iter(line.split('\t')).try_into().expect("four columns");
        let min_body_bytes = length.parse().expect("a length");
        for prefix in prefixes.split(' ') {
            triggers.push((
                prefix.into(),
                Trigger::VendorToken(TokenFormat { kind, prefix, min_body_bytes, symbols }),
            ));
        }
    }
    triggers
}

/// Adds each token whose prefix is among `triggers` and whose body looks generated.
pub fn find_secrets(triggers: &Triggers, findings: &mut Findings) {
    let text = findings.text;
    // The longest prefix at an offset comes last, and is tried first.
    let mut formats: Vec<_> = triggers
        .iter()
        .filter_map(|(trigger, span)| match trigger {
            Trigger::VendorToken(format) if text[span.clone()] == *format.prefix => Some((span, format)),
            _ => None,
        })
        .collect();
    formats.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    let mut scanned_until = 0;
    for (prefix, format) in formats {
        if prefix.start < scanned_until || !is_token_start(&text.as_bytes()[..prefix.start]) {
            continue;
        }
        let is_in_body =
            |c: char| c.is_ascii_alphanumeric() || "_-".contains(c) || format.symbols.contains(c);
        let rest = &text[prefix.end..];
        let body = rest[..rest.find(|c| !is_in_body(c)).unwrap_or(rest.len())].trim_end_matches('.');
        scanned_until = prefix.end + body.len();
        if body.len() >= format.min_body_bytes && matches!(classify_value(body), Shape::Hash | Shape::Random)
        {
            findings.add(prefix.start..scanned_until, format.kind, Shape::Random);
        }
    }
}

/// Whether a token can start after `before`. An escape such as `%3D` or `\x1b[0m` ends in a letter, but is not
/// part of the next word.
fn is_token_start(before: &[u8]) -> bool {
    match before {
        [] | [.., b'\\', _] | [.., b'%', _, _] | [.., b'0'..=b'9' | b'[', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}

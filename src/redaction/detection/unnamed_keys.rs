//! Finds generated keys in environment variables whose names do not say what they are: `MAILER=…`.

use super::Findings;
use super::literal::parse_literal;
use super::shape::{Shape, classify_value, is_address};
use super::words::{WordList, split_identifier};

const MAX_NAME_BYTES: usize = 64;
/// A shorter value is too often an id, and a longer one is encoded data.
const KEY_BYTES: std::ops::RangeInclusive<usize> = 20..=128;

/// Adds each generated value of an upper-case variable, unless the name calls it an id, a hash or the like.
pub fn find_secrets(findings: &mut Findings) {
    let text = findings.text;
    let is_in_name = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
    let mut scanned_until = 0;
    for offset in memchr::memchr_iter(b'=', text.as_bytes()) {
        let name = &text[offset
            - text[..offset].bytes().rev().take(MAX_NAME_BYTES).take_while(is_in_name).count()
            ..offset];
        let is_variable = name.len() > 2 && !text[..offset - name.len()].ends_with(char::is_alphanumeric);
        if offset < scanned_until || !is_variable || !name.starts_with(char::is_alphabetic) {
            continue;
        }
        let Some(literal) = parse_literal(text, offset + 1) else { continue };
        scanned_until = literal.span.end;
        let value = &text[literal.span.clone()];
        if !KEY_BYTES.contains(&value.len())
            || split_identifier(name).any(|word| word.ends_with("ID") || WordList::Metadata.contains(word))
        {
            continue;
        }
        match classify_value(value) {
            Shape::Random if !is_address(value) => findings.add(literal.span, "secret", Shape::Random),
            Shape::Hash if matches!(value.len(), 32 | 48 | 64) => findings.add_weak(literal.span, "secret"),
            _ => {}
        }
    }
}

//! Finds where a value begins and ends, in text of any language. A run of quotes counts as one.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile_regex;

/// A longer line is examined only this many bytes in each direction, which keeps the time linear.
const MAX_LINE_RADIUS: usize = 400;
pub const QUOTES: [char; 3] = ['"', '\'', '`'];

pub struct Literal {
    pub span: Range<usize>,
    pub is_quoted: bool,
}

/// Matches what may precede a string's quote: a line break, a prefix, or a wrapper as in `Some("…")`.
static STRING_START: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"^(?:[ \r]{0,4}\n[ \t]{1,40})?(?:(?:\[\]byte|Some|\w{0,9}(?:Secret|Str)\w{0,9}(?:::\w+)?)\(|[bruNEL@(\[])?",
        r#"(?:"+|'+|`)"#,
    ))
});

/// Matches the start of the next setting in a connection string, a query or a list.
static NEXT_SETTING: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"[;&,][A-Za-z_][\w%\[\].]+[=:]|;[A-Z][a-z]+$|</|%26"));

/// Parses the string or bare word at `start`. The span excludes quotes and trailing punctuation.
pub fn parse_literal(text: &str, start: usize) -> Option<Literal> {
    let rest = &text[start..];
    if let Some(opening) = STRING_START.find(rest.as_bytes()) {
        let (quote, content) = (rest.as_bytes()[opening.end() - 1], &rest[opening.end()..]);
        let length = memchr::memchr2(quote, b'\n', content.as_bytes()).unwrap_or(content.len());
        let start = start + opening.end();
        return Some(Literal { span: start..start + content[..length].trim_end().len(), is_quoted: true });
    }
    let mut value = &rest[..rest
        .find(|c: char| c.is_whitespace() || !c.is_ascii() && !c.is_alphabetic() || QUOTES.contains(&c))
        .unwrap_or(rest.len())];
    if !value.starts_with(['[', '{', '<', '$']) {
        value = &value[..NEXT_SETTING.find(value.as_bytes()).map_or(value.len(), |next| next.start())];
        value = value.trim_end_matches([',', ';', ':', ')', '}', ']', '.', '\\']);
    }
    let is_value = !value.is_empty() && !value.starts_with(['=', ':']);
    is_value.then(|| Literal { span: start..start + value.len(), is_quoted: false })
}

/// Iterates over the words that start in `range`, without quotes, punctuation or a `name=` prefix. Skips the
/// names of called functions.
pub fn iter_words(text: &str, range: Range<usize>) -> impl Iterator<Item = Literal> {
    let is_in_word = |byte: &u8| byte.is_ascii_graphic() && !b"\"'`\\|,;<>()[]{}=".contains(byte);
    let bytes = &text.as_bytes()[..text.floor_char_boundary(range.end + MAX_LINE_RADIUS)];
    let mut offset = range.start;
    let spans = std::iter::from_fn(move || {
        let start = offset + bytes.get(offset..range.end)?.iter().position(is_in_word)?;
        offset = start + bytes[start..].iter().take_while(|byte| is_in_word(byte)).count();
        let padding = bytes[offset..].iter().take(2).take_while(|byte| **byte == b'=').count();
        if bytes.get(offset + padding).is_none_or(|next| !is_in_word(next)) && offset - start >= 16 {
            offset += padding;
        }
        Some(start..offset)
    });
    spans.filter_map(|span| {
        let is_quoted = text[..span.start].ends_with(QUOTES) && text[span.end..].starts_with(QUOTES);
        let rest = text[span.clone()].trim_start_matches([':', '*', '.']);
        let (start, word) = (span.end - rest.len(), rest.trim_end_matches([':', '.', '*', '?']));
        let is_name = text[span.end..].starts_with(['(', '=']);
        (!word.is_empty() && !is_name).then(|| Literal { span: start..start + word.len(), is_quoted })
    })
}

/// Returns the span of the line that contains `offset`, without its line ending.
pub fn find_line_span(text: &str, offset: usize) -> Range<usize> {
    let offset = text.floor_char_boundary(offset);
    let from = text.floor_char_boundary(offset.saturating_sub(MAX_LINE_RADIUS));
    let to = text.floor_char_boundary(offset + MAX_LINE_RADIUS);
    text[from..offset].rfind('\n').map_or(from, |end| from + end + 1)
        ..text[offset..to].find('\n').map_or(to, |end| offset + end)
}

//! Fits an occurrence in a line of JSON to its syntax, so that the line is still valid once it is replaced.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::pattern::Spans;

/// What an occurrence is in its line.
#[derive(Debug, PartialEq)]
pub enum JsonOccurrence {
    /// Text, in spans that split no escape sequence.
    Text(Spans),
    /// A whole number.
    Number,
    /// Syntax, a name in the agent's format or part of a number, which matches by coincidence.
    Structure,
}

pub struct JsonLine<'a> {
    bytes: &'a [u8],
    /// The range between the quotes of each string.
    strings: Vec<Range<usize>>,
    escapes: Vec<Range<usize>>,
    is_valid: bool,
}

impl<'a> JsonLine<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (mut strings, mut escapes) = (Vec::new(), Vec::<Range<usize>>::new());
        let mut string_start = None;
        for index in memchr::memchr2_iter(b'"', b'\\', bytes) {
            if escapes.last().is_some_and(|escape| escape.contains(&index)) {
                continue;
            }
            if bytes[index] == b'\\' {
                let len = if bytes.get(index + 1) == Some(&b'u') { 6 } else { 2 };
                escapes.push(index..bytes.len().min(index + len));
            } else if let Some(start) = string_start.take() {
                strings.push(start..index);
            } else {
                string_start = Some(index + 1);
            }
        }
        Self { bytes, strings, escapes, is_valid: serde_json::from_slice::<IgnoredAny>(bytes).is_ok() }
    }

    /// Classifies the occurrence at `spans`. `is_word` is whether the value could be a key or a record type.
    pub fn classify_occurrence(&self, spans: &[Range<usize>], is_word: bool) -> JsonOccurrence {
        let whole = spans[0].start..spans[spans.len() - 1].end;
        match find_containing(&self.strings, whole.start).filter(|string| whole.end <= string.end) {
            Some(string) if is_word && self.is_name(string) => return JsonOccurrence::Structure,
            None if self.is_number(whole) => return JsonOccurrence::Number,
            // In a damaged line, where strings begin is not known.
            None if self.is_valid => return JsonOccurrence::Structure,
            _ => {}
        }
        let widen_span = |span: &Range<usize>| {
            let start = find_containing(&self.escapes, span.start).map_or(span.start, |escape| escape.start);
            start..find_containing(&self.escapes, span.end - 1).map_or(span.end, |escape| escape.end)
        };
        JsonOccurrence::Text(spans.iter().map(widen_span).collect())
    }

    /// Whether `string` is a key, or the value of a key that selects a kind of record.
    fn is_name(&self, string: &Range<usize>) -> bool {
        let before = self.bytes[..string.start - 1].trim_ascii_end();
        self.bytes[string.end + 1..].trim_ascii_start().starts_with(b":")
            || [b"\"type\":", b"\"role\":"].iter().any(|key| before.ends_with(*key))
    }

    fn is_number(&self, range: Range<usize>) -> bool {
        self.bytes[range.clone()].iter().all(u8::is_ascii_digit)
            && matches!(self.bytes[..range.start].trim_ascii_end().last(), None | Some(b':' | b'[' | b','))
            && matches!(self.bytes[range.end..].trim_ascii_start().first(), None | Some(b',' | b']' | b'}'))
    }
}

/// Returns the one of the sorted `ranges` that contains `offset`.
fn find_containing(ranges: &[Range<usize>], offset: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|range| range.end <= offset)).filter(|range| range.contains(&offset))
}

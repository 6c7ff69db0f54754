//! Finds a value in stored bytes: literal, JSON-escaped any number of times, URL-encoded, XML-escaped, or split by terminal
//! escape sequences and line wrapping.

use std::ops::Range;

/// A shorter value matches only as a whole word, and is not followed across a line break.
const MIN_DISTINCTIVE_CHARS: usize = 8;
/// Four levels of JSON escaping turn one backslash into this many.
const MAX_BACKSLASHES: usize = 16;
const MAX_GAP_BYTES: usize = 1024;

/// The byte ranges of one occurrence, without the escape sequences and line breaks between them.
pub type Spans = Vec<Range<usize>>;

/// The characters of a value, without its line breaks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern(Vec<char>);

/// One way to read a character of a pattern. `parent` is the index of the previous character's step.
struct Step {
    range: Range<usize>,
    parent: usize,
}

impl Pattern {
    /// Returns `None` if `value` has only line breaks.
    pub fn new(value: &str) -> Option<Self> {
        let characters: Vec<char> = value.chars().filter(|character| !"\r\n".contains(*character)).collect();
        if characters.is_empty() { None } else { Some(Self(characters)) }
    }

    /// Returns the pattern of `value`, and one for each line of a private key, which tools print with line
    /// numbers or diff markers.
    pub fn list_for_value(value: &str) -> Vec<Self> {
        let is_key_line = |line: &&str| {
            line.len() >= MIN_DISTINCTIVE_CHARS
                && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        };
        value.lines().map(str::trim).filter(is_key_line).chain([value]).filter_map(Self::new).collect()
    }

    /// Whether the value is a short word, which may also be a name in an agent's own format.
    pub fn is_word(&self) -> bool {
        self.0.len() < 16
            && self.0.iter().all(|character| character.is_ascii_alphabetic() || *character == '_')
    }

    /// Finds the occurrences in `bytes` that start in `start_range`.
    pub fn find_all(&self, bytes: &[u8], start_range: Range<usize>) -> Vec<Spans> {
        let first_byte = self.0[0].encode_utf8(&mut [0; 4]).as_bytes()[0];
        let mut occurrences = Vec::new();
        let mut steps = Vec::new();
        let mut previous_end = 0;
        let haystack = &bytes[start_range.clone()];
        let mut starts = Vec::from_iter(memchr::memchr3_iter(first_byte, b'\\', b'%', haystack));
        if b"<>".contains(&first_byte) {
            starts.extend(memchr::memchr_iter(b'&', haystack));
            starts.sort_unstable();
        }
        for index in starts {
            let start = start_range.start + index;
            if start >= previous_end
                && let Some(spans) = self.match_at(bytes, start, &mut steps)
            {
                previous_end = spans[spans.len() - 1].end;
                occurrences.push(spans);
            }
        }
        occurrences
    }

    /// Returns the longest occurrence that begins at `start`. `steps` is a buffer that is reused.
    fn match_at(&self, bytes: &[u8], start: usize, steps: &mut Vec<Step>) -> Option<Spans> {
        let is_distinctive = self.0.len() >= MIN_DISTINCTIVE_CHARS;
        steps.clear();
        steps.push(Step { range: start..start, parent: 0 });
        let mut level = 0..1;
        for (index, &character) in self.0.iter().enumerate() {
            let level_start = steps.len();
            for parent in level {
                let offset = steps[parent].range.end;
                let gap_end = if index == 0 { offset } else { skip_gap(bytes, offset, is_distinctive) };
                let mut add_step = |range: Range<usize>| {
                    if steps[level_start..].iter().all(|step| step.range.end != range.end) {
                        steps.push(Step { range, parent });
                    }
                };
                visit_encodings(character, &bytes[offset..], |len| add_step(offset..offset + len));
                if gap_end > offset {
                    visit_encodings(character, &bytes[gap_end..], |len| add_step(gap_end..gap_end + len));
                    // A terminal wraps at a space, or moves the cursor instead of printing one.
                    if character.is_whitespace() {
                        add_step(gap_end..gap_end);
                    }
                }
            }
            level = level_start..steps.len();
            if level.is_empty() {
                return None;
            }
        }
        let last = level.max_by_key(|index| steps[*index].range.end)?;
        if !is_distinctive && !is_whole_word(bytes, start..steps[last].range.end) {
            return None;
        }
        Some(collect_spans(steps, last))
    }
}

/// Joins the adjacent ranges of the steps that lead to `steps[last]`.
fn collect_spans(steps: &[Step], last: usize) -> Spans {
    let mut spans = Spans::new();
    let mut index = last;
    while index > 0 {
        let Step { range, parent } = &steps[index];
        match spans.last_mut() {
            _ if range.is_empty() => {}
            Some(span) if span.start == range.end => span.start = range.start,
            _ => spans.push(range.clone()),
        }
        index = *parent;
    }
    spans.reverse();
    spans
}

/// Calls `visit` with the length of each encoding of `character` that `bytes` starts with.
fn visit_encodings(character: char, bytes: &[u8], mut visit: impl FnMut(usize)) {
    let mut buffer = [0; 4];
    let utf8 = character.encode_utf8(&mut buffer).as_bytes();
    if bytes.starts_with(utf8) || character == ' ' && bytes.starts_with(b"+") {
        visit(utf8.len());
    }
    match bytes.first() {
        Some(b'\\') => {
            let count = count_backslashes(bytes);
            match (character, bytes.get(count)) {
                ('\\', _) => (1..=count.ilog2()).for_each(|exponent| visit(1 << exponent)),
                ('\t', Some(b't')) => visit(count + 1),
                // JSON escapes `"` and `/`, and a shell any punctuation.
                (_, Some(byte)) if utf8 == [*byte] && !byte.is_ascii_alphanumeric() => visit(count + 1),
                _ => {}
            }
            let mut units = [0; 2];
            let skip_unit = |offset: usize, unit: &u16| {
                let count = count_backslashes(&bytes[offset..]);
                let digits = bytes[offset + count..].strip_prefix(b"u")?.get(..4)?;
                (count > 0 && parse_hex(digits)? == *unit).then_some(offset + count + 5)
            };
            character.encode_utf16(&mut units).iter().try_fold(0, skip_unit).map(visit);
        }
        Some(b'&') => {
            let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;")];
            for (decoded, entity) in entities {
                if decoded == character && bytes.starts_with(entity.as_bytes()) {
                    visit(entity.len());
                }
            }
        }
        Some(b'%') => {
            for prefix in [&b"%"[..], b"%25"] {
                let skip_byte = |offset: usize, byte: &u8| {
                    let digits = bytes[offset..].strip_prefix(prefix)?.get(..2)?;
                    (parse_hex(digits)? == u16::from(*byte)).then_some(offset + prefix.len() + 2)
                };
                utf8.iter().try_fold(0, skip_byte).map(&mut visit);
            }
        }
        _ => {}
    }
}

fn count_backslashes(bytes: &[u8]) -> usize {
    bytes.iter().take(MAX_BACKSLASHES).take_while(|byte| **byte == b'\\').count()
}

fn parse_hex(digits: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Something that can come between two characters of a value on a screen.
#[derive(PartialEq)]
enum Separator {
    Color,
    /// A line break or a cursor movement.
    Break,
    /// Indentation or a border, which separates only beside a break.
    Padding,
}

/// Returns the offset after the separators at `start`. Unless `allows_breaks`, skips only color codes.
fn skip_gap(bytes: &[u8], start: usize, allows_breaks: bool) -> usize {
    let (mut end, mut color_end, mut has_break) = (start, start, false);
    while end - start < MAX_GAP_BYTES
        && let Some((separator, len)) = parse_separator(&bytes[end..])
    {
        if separator == Separator::Color && color_end == end {
            color_end += len;
        }
        has_break |= separator == Separator::Break;
        end += len;
    }
    if has_break && allows_breaks { end } else { color_end }
}

/// Parses the separator that `bytes` starts with, which may be JSON-escaped, and returns it with its length.
fn parse_separator(bytes: &[u8]) -> Option<(Separator, usize)> {
    let count = count_backslashes(bytes);
    let escape_len = match &bytes[count..] {
        [b'n' | b'r', ..] if count > 0 => return Some((Separator::Break, count + 1)),
        [b'u', b'0', b'0', b'1', b'b' | b'B', ..] if count > 0 => count + 5,
        // A shell's line continuation has a backslash.
        [b'\n' | b'\r', ..] => return Some((Separator::Break, count + 1)),
        _ if count > 0 => return None,
        [0x1b, ..] => 1,
        [b' ' | b'\t', ..] => return Some((Separator::Padding, 1)),
        // A no-break space, and the box-drawing and block characters.
        [0xc2, 0xa0, ..] => return Some((Separator::Padding, 2)),
        [0xe2, 0x94..=0x96, _, ..] => return Some((Separator::Padding, 3)),
        _ => return None,
    };
    let sequence = &bytes[escape_len..];
    if sequence.starts_with(b"(B") {
        return Some((Separator::Color, escape_len + 2));
    }
    let parameters = sequence.strip_prefix(b"[")?;
    let parameter_len = parameters.iter().take_while(|byte| (0x30..0x40).contains(*byte)).count();
    match parameters.get(parameter_len)? {
        // `grep --color` follows each color code with an erase.
        b'm' | b'K' => Some((Separator::Color, escape_len + parameter_len + 2)),
        byte if byte.is_ascii_alphabetic() => Some((Separator::Break, escape_len + parameter_len + 2)),
        _ => None,
    }
}

/// Whether `range` of `bytes` is not part of a longer word. It may follow an escape, or an option such as `-p`.
fn is_whole_word(bytes: &[u8], range: Range<usize>) -> bool {
    let before = &bytes[..range.start];
    let word_len = before.iter().rev().take(8).take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let (rest, word) = before.split_at(before.len() - word_len);
    let starts_word =
        matches!(
            (rest.last(), word),
            (_, []) | (Some(b'\\' | b'-'), [_]) | (Some(b'\\'), [b'u', _, _, _, _]) | (Some(b'%'), [_, _])
        ) || matches!((rest.last(), word.last()), (Some(b'[' | b';'), Some(b'A'..=b'K' | b'm')));
    starts_word && !bytes.get(range.end).is_some_and(u8::is_ascii_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blank_value(value: &str, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        for pattern in Pattern::list_for_value(value) {
            for span in pattern.find_all(text.as_bytes(), 0..text.len()).into_iter().flatten() {
                bytes[span].fill(b'*');
            }
        }
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn finds_each_encoding() {
        let value = r#"p"a\s/é 😀%"#;
        for encoded in [
            value,
            r#"p\"a\\s\/é 😀%"#,
            r#"p\\\"a\\\\s/\\u00e9 \\uD83D\\uDE00%"#,
            r"\u0070\u0022a\u005cs/\u00E9\u0020\ud83d\ude00\u0025",
            "p%22a%5Cs%2f%C3%A9+%F0%9F%98%80%25",
            "p%2522a%255Cs/%25C3%25A9%2520😀%2525",
        ] {
            assert_eq!(
                blank_value(value, &format!("<{encoded}>")),
                format!("<{}>", "*".repeat(encoded.len()))
            );
        }
    }

    #[test]
    fn finds_xml_escaped_value() {
        assert_eq!(blank_value("<a&b>pear", "x &lt;a&amp;b&gt;pear"), format!("x {}", "*".repeat(19)));
    }

    #[test]
    fn keeps_separators_inside_value() {
        for separator in [
            "\x1b[1;31m\x1b[K",
            r"\u001b[0m",
            " │\r\n│ \x1b[2m",
            "\r\x1b[1B\x1b[2C",
            r"\n  ",
            r"\\r\\n",
            "\\\n",
        ] {
            assert_eq!(
                blank_value("abcd1234", &format!("abcd{separator}1234")),
                format!("****{separator}****")
            );
        }
        assert_eq!(blank_value("open sesame", "open\x1b[1Csesame"), "****\x1b[1C******");
        assert_eq!(blank_value("abcd1234", "abcd 1234 abcd\x1b[m 1234"), "abcd 1234 abcd\x1b[m 1234");
    }

    #[test]
    fn short_value_matches_only_whole_word() {
        assert_eq!(
            blank_value("abc123", r"-pabc123 \nabc123 %3Dabc123 xxabc123 abc1234 abc\n123"),
            r"-p****** \n****** %3D****** xxabc123 abc1234 abc\n123"
        );
    }

    #[test]
    fn finds_numbered_lines_of_private_key() {
        assert_eq!(
            blank_value("--KEY--\nMIIEowIB\nAAKCAQ==\n--END--", "1→--KEY--\n2→MIIEowIB\n3→AAKCAQ==\n"),
            "1→--KEY--\n2→********\n3→********\n"
        );
    }
}

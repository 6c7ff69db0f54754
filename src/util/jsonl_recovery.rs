//! Recovers every intact record from one JSONL line, however the line was damaged.

use std::borrow::Cow;
use std::marker::PhantomData;

use memchr::memmem;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Deserializer, Value};

/// A value that one line of a JSONL file holds.
pub trait Record: Sized {
    /// Reads one well-formed JSON object.
    fn parse(json: &str) -> serde_json::Result<Self>;

    /// Whether `object`, which was found in a damaged line, is a record and not an object nested in one.
    fn is_top_level_record(object: &Value) -> bool;
}

/// Parses records whose meaning depends on more than their type, such as on the agent that wrote them.
pub trait RecordParser {
    type Record;

    /// As [`Record::parse`].
    fn parse(&self, json: &str) -> serde_json::Result<Self::Record>;

    /// As [`Record::is_top_level_record`].
    fn is_top_level_record(&self, object: &Value) -> bool;

    /// Classifies a `line` that does not start like a compact JSON object.
    fn classify_line(&self, _line: &[u8]) -> LineRole {
        LineRole::Records
    }
}

/// What a line holds. Every role but the first is for a file that is one indented JSON document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LineRole {
    /// Whole records, or damage.
    Records,
    /// The opening brace of a record that spans several lines.
    RecordStart,
    /// The closing brace of such a record.
    RecordEnd,
    /// One field of the document, which is parsed as an object with only that field.
    Field,
    /// Nothing that can be parsed on its own.
    Skipped,
}

impl LineRole {
    pub fn from_line(parser: &impl RecordParser, line: &[u8]) -> Self {
        if line.starts_with(b"{\"") { Self::Records } else { parser.classify_line(line) }
    }
}

/// The [`RecordParser`] of a [`Record`].
pub struct TypeParser<T>(PhantomData<fn() -> T>);

impl<T> TypeParser<T> {
    pub const NEW: Self = Self(PhantomData);
}

impl<T: Record> RecordParser for TypeParser<T> {
    type Record = T;

    fn parse(&self, json: &str) -> serde_json::Result<T> {
        T::parse(json)
    }

    fn is_top_level_record(&self, object: &Value) -> bool {
        T::is_top_level_record(object)
    }
}

/// A record or a parse problem, with its byte offset.
#[derive(Debug, PartialEq)]
pub enum LineItem<'a, T> {
    Record { offset: u64, bytes: &'a [u8], record: T },
    Problem { offset: u64, cause: Cow<'static, str> },
}

pub const JOINED_RECORDS_MESSAGE: &str = "two records on one line; both were kept";
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Splits a line that starts at `offset` into records and problems.
pub fn parse_line<'a, T: Record>(line: &'a [u8], offset: u64, emit: &mut impl FnMut(LineItem<'a, T>)) {
    parse_line_with(&TypeParser::NEW, line, offset, emit);
}

/// Like [`parse_line`], with `parser`.
pub fn parse_line_with<'a, P: RecordParser>(
    parser: &P,
    line: &'a [u8],
    offset: u64,
    emit: &mut impl FnMut(LineItem<'a, P::Record>),
) {
    if line.starts_with(b"{")
        && let Ok(Ok(record)) = simdutf8::basic::from_utf8(line).map(|json| parser.parse(json))
    {
        return emit(LineItem::Record { offset, bytes: line, record });
    }
    match LineRole::from_line(parser, line) {
        LineRole::Records if !line.trim_ascii().is_empty() => salvage_records(parser, line, offset, emit),
        LineRole::Field => {
            let field = String::from_utf8_lossy(line.trim_ascii_end().trim_suffix(b","));
            if let Ok(record) = parser.parse(&format!("{{{field}}}")) {
                emit(LineItem::Record { offset, bytes: line, record });
            }
        }
        _ => {}
    }
}

/// Returns the intact records of `line`.
pub fn parse_records<P: RecordParser>(parser: &P, line: &[u8]) -> Vec<P::Record> {
    let mut records = Vec::new();
    parse_line_with(parser, line, 0, &mut |piece| {
        if let LineItem::Record { record, .. } = piece {
            records.push(record);
        }
    });
    records
}

/// Returns the length of the prefix of an unterminated `line` that holds complete records. The rest may still
/// be being written.
pub fn find_complete_prefix_len(parser: &impl RecordParser, line: &[u8]) -> usize {
    let is_unfinished =
        |rest: &[u8]| serde_json::from_slice::<IgnoredAny>(rest).is_err_and(|error| error.is_eof());
    let mut end = 0;
    let mut has_stopped = is_unfinished(line);
    if !has_stopped {
        parse_line_with(parser, line, 0, &mut |piece| match piece {
            // What looks like a record inside an unfinished one is only nested in it.
            LineItem::Problem { offset, .. } => {
                has_stopped = has_stopped || is_unfinished(&line[offset as usize..])
            }
            LineItem::Record { offset, bytes, .. } if !has_stopped => end = offset as usize + bytes.len(),
            LineItem::Record { .. } => {}
        });
    }
    end
}

/// Calls `emit` with each intact record and each problem in a damaged `line` that starts at `line_offset`.
fn salvage_records<'a, P: RecordParser>(
    parser: &P,
    line: &'a [u8],
    line_offset: u64,
    emit: &mut impl FnMut(LineItem<'a, P::Record>),
) {
    let create_problem = |index: usize, cause: Cow<'static, str>| LineItem::Problem {
        offset: line_offset + index as u64,
        cause,
    };
    let mut scanner = Scanner { text: line.to_vec(), budget: 8 * line.len() + 4096, is_patched: false };
    let mut damage_start = None;
    let mut previous_end = None;
    let mut index = 0;
    while index < line.len() && scanner.budget > 0 {
        if damage_start.is_none() {
            let rest = &line[index..];
            let nul_count = rest.iter().take_while(|byte| **byte == 0).count();
            let skip_len = if nul_count > 0 {
                emit(create_problem(index, format!("{nul_count} NUL bytes").into()));
                nul_count
            } else if rest.starts_with(BOM) {
                BOM.len()
            } else {
                rest.len() - rest.trim_ascii_start().len()
            };
            if skip_len > 0 {
                index += skip_len;
                continue;
            }
        }
        let Some((end, record, repair_note)) = scanner.parse_record_at(parser, index, damage_start.is_none())
        else {
            damage_start.get_or_insert(index);
            index = memmem::find(&line[index + 1..], b"{\"").map_or(line.len(), |next| index + 1 + next);
            continue;
        };
        if let Some(start) = damage_start.take() {
            emit(create_problem(start, describe_skipped_bytes(&line[start..index])));
        } else if previous_end == Some(index) {
            emit(create_problem(index, JOINED_RECORDS_MESSAGE.into()));
        }
        if let Some(cause) = repair_note {
            emit(create_problem(index, cause.into()));
        }
        emit(LineItem::Record { offset: line_offset + index as u64, bytes: &line[index..end], record });
        previous_end = Some(end);
        index = end;
    }
    if let Some(start) = damage_start.or((index < line.len()).then_some(index)) {
        emit(create_problem(start, describe_skipped_bytes(&line[start..])));
    }
}

/// Describes `bytes` that were skipped because they are not a record.
fn describe_skipped_bytes(bytes: &[u8]) -> Cow<'static, str> {
    if memmem::find(bytes, b"{\0\"\0").is_some() {
        return "UTF-16 text, skipped: save the file as UTF-8".into();
    }
    format!("{} bytes that are not a whole record, skipped", bytes.len()).into()
}

/// Finds JSON objects in a copy of a line, which it patches to remove `NaN` and `Infinity`.
struct Scanner {
    text: Vec<u8>,
    /// The number of bytes that may still be scanned, which keeps the search linear.
    budget: usize,
    is_patched: bool,
}

impl Scanner {
    /// Parses the record at `offset`. Returns its end, the record, and a description of any repair. Unless
    /// `is_record_start`, rejects an object that may be nested in another.
    fn parse_record_at<P: RecordParser>(
        &mut self,
        parser: &P,
        offset: usize,
        is_record_start: bool,
    ) -> Option<(usize, P::Record, Option<&'static str>)> {
        self.is_patched = false;
        let end = self.find_object_end(offset)?;
        let text = String::from_utf8_lossy(&self.text[offset..end]);
        let sanitized = replace_unpaired_surrogates(&text);
        let repair_note = if matches!(text, Cow::Owned(_)) || sanitized != text {
            Some("invalid Unicode, read as U+FFFD")
        } else {
            self.is_patched.then_some("NaN or Infinity, read as no value")
        };
        // Parsing to `Value` first keeps the last value of a repeated key, as Python does.
        let object: Value = serde_json::from_str(&sanitized).ok()?;
        if !is_record_start && !parser.is_top_level_record(&object) {
            return None;
        }
        Some((end, parser.parse(&object.to_string()).ok()?, repair_note))
    }

    /// Returns the end of the JSON object that starts at `offset`, or `None` if there is no valid one.
    fn find_object_end(&mut self, offset: usize) -> Option<usize> {
        while self.text[offset] == b'{' && self.budget > 0 {
            let rest = &mut self.text[offset..];
            let mut values = Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            let (length, is_complete) = match values.next()? {
                Ok(_) => (values.byte_offset(), true),
                Err(error) => (error.column().max(1), false),
            };
            self.budget = self.budget.saturating_sub(length);
            if is_complete {
                return Some(offset + length);
            }
            let error_index = length.min(rest.len()) - 1;
            let start =
                if error_index > 0 && rest[error_index - 1] == b'-' { error_index - 1 } else { error_index };
            let word = ["NaN", "Infinity", "-Infinity"]
                .into_iter()
                .find(|word| rest[start..].starts_with(word.as_bytes()))?;
            // An empty list fits where `null` would not, and no number field accepts one.
            rest[start..start + word.len()].fill(b' ');
            rest[start..start + 2].copy_from_slice(b"[]");
            self.is_patched = true;
        }
        None
    }
}

/// Replaces each unpaired `\uD800`-`\uDFFF` escape in `json` with `\ufffd`.
fn replace_unpaired_surrogates(json: &str) -> String {
    let parse_code_unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut output = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(index) = rest.find('\\') {
        output.push_str(&rest[..index]);
        rest = &rest[index..];
        let (length, is_unpaired) = match (parse_code_unit(rest), rest.get(6..).and_then(parse_code_unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (if rest.starts_with("\\\\") { 2 } else { 1 }, false),
        };
        output.push_str(if is_unpaired { "\\ufffd" } else { &rest[..length] });
        rest = &rest[length..];
    }
    output + rest
}

/// A record that serde can deserialize directly.
pub trait SimpleRecord: DeserializeOwned {
    /// A field that every such record has, and no object nested in one.
    const KEY: &str;
}

impl<T: SimpleRecord> Record for T {
    fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    fn is_top_level_record(object: &Value) -> bool {
        object.get(T::KEY).is_some()
    }
}

impl Record for Value {
    fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    fn is_top_level_record(_: &Value) -> bool {
        true
    }
}

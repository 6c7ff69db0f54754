//! The removed values that this process knows, and their occurrences in a file. They exist only in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use percent_encoding::percent_decode_str;

use super::edit::Edit;
use super::json_line::{JsonLine, JsonOccurrence};
use super::lines::{find_line, is_json};
use super::pattern::{Pattern, Spans};
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;

const WINDOW_BYTES: u64 = 4 << 20;
/// The longest occurrence that is found across two windows.
const OVERLAP_BYTES: u64 = 256 << 10;

/// The patterns of each removal, by its id.
#[derive(Clone, Default)]
pub struct KnownValues(BTreeMap<String, BTreeSet<Pattern>>);

/// An occurrence of `pattern`, with its offsets in the file.
struct Occurrence<'a> {
    edit: Edit,
    pattern: &'a Pattern,
}

impl KnownValues {
    pub fn add_value(&mut self, removal: &str, value: &str) {
        self.0.entry(removal.into()).or_default().extend(Pattern::list_for_value(value));
    }

    /// Adds each value of which `text` can be the stored form.
    pub fn add_stored_form(&mut self, removal: &str, text: String) {
        let unescape = |text: &String| {
            serde_json::from_str::<String>(&format!("\"{text}\"")).ok().filter(|unescaped| unescaped != text)
        };
        for form in std::iter::successors(Some(text), unescape) {
            self.add_value(removal, &form);
            if let Ok(decoded) = percent_decode_str(&form).decode_utf8() {
                self.add_value(removal, &decoded);
            }
        }
    }

    pub fn has_removal(&self, removal: &str) -> bool {
        self.0.contains_key(removal)
    }

    /// Whether `text` has a known value of `removal`.
    pub fn recognizes(&self, removal: &str, text: &str) -> bool {
        let mut patterns = self.0.get(removal).into_iter().flatten();
        patterns.any(|pattern| !pattern.find_all(text.as_bytes(), 0..text.len()).is_empty())
    }

    /// Returns the edits that remove every known value from `content`, the content of `path`.
    pub fn find_edits(&self, path: &RelPath, content: &RandomAccessReader) -> io::Result<Vec<Edit>> {
        let mut occurrences = self.find_occurrences(content)?;
        occurrences.sort_by(|a, b| a.edit.cmp(&b.edit));
        let mut edits = Vec::new();
        let mut remaining = &occurrences[..];
        while let Some(first) = remaining.first() {
            let line = if is_json(path) { find_line(path, content, first.edit.get_range())? } else { None };
            let Some(line) = line else {
                edits.push(first.edit.clone());
                remaining = &remaining[1..];
                continue;
            };
            let count = remaining.iter().take_while(|found| found.edit.get_range().end <= line.end).count();
            let bytes = content.read_range(line.clone())?;
            let line_edits = fit_to_json_line(path, &bytes, line.start, &remaining[..count]);
            edits.extend(line_edits.iter().map(|edit| edit.move_origin(0, line.start)));
            remaining = &remaining[count..];
        }
        Ok(edits)
    }

    fn find_occurrences(&self, content: &RandomAccessReader) -> io::Result<Vec<Occurrence<'_>>> {
        let mut occurrences = Vec::new();
        if self.0.is_empty() {
            return Ok(occurrences);
        }
        for start in (0..content.len).step_by(WINDOW_BYTES as usize) {
            let end = content.len.min(start + WINDOW_BYTES);
            // The bytes before `start` decide whether a match there begins a word.
            let origin = start.saturating_sub(16);
            let bytes = content.read_range(origin..content.len.min(end + OVERLAP_BYTES))?;
            for (removal, patterns) in &self.0 {
                for pattern in patterns {
                    for spans in pattern.find_all(&bytes, (start - origin) as usize..(end - origin) as usize)
                    {
                        let edit = create_edit(removal, &spans, None).move_origin(0, origin);
                        occurrences.push(Occurrence { edit, pattern });
                    }
                }
            }
        }
        Ok(occurrences)
    }
}

/// Returns the edits, with offsets in `line`, for the `occurrences` in that line of JSON at `line_offset`.
fn fit_to_json_line(path: &RelPath, line: &[u8], line_offset: u64, occurrences: &[Occurrence]) -> Vec<Edit> {
    let json = JsonLine::new(line);
    let signed_texts = path.agent().restorer().list_signed_texts(line);
    let mut edits = Vec::new();
    for Occurrence { edit, pattern } in occurrences {
        let to_range =
            |(start, end): &(u64, u64)| (start - line_offset) as usize..(end - line_offset) as usize;
        let spans: Spans = edit.spans.iter().map(to_range).collect();
        match json.classify_occurrence(&spans, pattern.is_word()) {
            JsonOccurrence::Text(spans) => edits.push(create_edit(&edit.removal, &spans, None)),
            JsonOccurrence::Number => edits.push(create_edit(&edit.removal, &spans, Some("0"))),
            JsonOccurrence::Structure => continue,
        }
        for signed in signed_texts.iter().filter(|signed| signed.text.contains(&spans[0].start)) {
            edits.push(create_edit(
                &edit.removal,
                std::slice::from_ref(&signed.signature),
                Some(EMPTY_SIGNATURE),
            ));
        }
    }
    edits
}

/// Replaces the signature of a text that is altered.
pub const EMPTY_SIGNATURE: &str = "\"\"";

fn create_edit(removal: &str, spans: &[Range<usize>], literal: Option<&str>) -> Edit {
    Edit {
        spans: spans.iter().map(|span| (span.start as u64, span.end as u64)).collect(),
        removal: removal.into(),
        literal: literal.map(Into::into),
    }
}

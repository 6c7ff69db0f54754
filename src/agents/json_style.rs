//! Preserves the formatting of a user's JSON file when it is rewritten.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::util::file_text::{BOM, strip_bom};

pub struct JsonStyle {
    has_bom: bool,
    indent: String,
    line_ending: &'static str,
    /// The whitespace after the closing brace.
    trailing_whitespace: String,
}

impl JsonStyle {
    /// Detects the style of the JSON document `text`. The default indent is two spaces.
    pub fn detect(text: &str) -> Self {
        let body = strip_bom(text).trim();
        let indent = body.lines().nth(1).map(|line| &line[..line.len() - line.trim_start().len()]);
        let line_ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let trailing_whitespace = if body.is_empty() { line_ending } else { &text[text.trim_end().len()..] };
        Self {
            has_bom: text.starts_with(BOM),
            indent: indent.filter(|indent| !indent.is_empty()).unwrap_or("  ").into(),
            line_ending,
            trailing_whitespace: trailing_whitespace.into(),
        }
    }

    /// Serializes `object` in this style.
    pub fn format(&self, object: &Map<String, Value>) -> String {
        let formatter = serde_json::ser::PrettyFormatter::with_indent(self.indent.as_bytes());
        let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
        object.serialize(&mut serializer).expect("a JSON value always serializes");
        let body = String::from_utf8_lossy(&serializer.into_inner()).replace('\n', self.line_ending);
        let text = body + &self.trailing_whitespace;
        if self.has_bom { format!("{BOM}{text}") } else { text }
    }
}

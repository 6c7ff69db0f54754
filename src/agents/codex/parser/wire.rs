//! The fields of Codex's JSON that we use. Every field is optional and may have another type.

use jiter::RawJson;
use serde::Deserialize;
use serde_json::Value;

use super::ignored;
use super::rate_limits::Snapshot;
use super::usage::TokenCounts;
use crate::util::json::{Lenient, LenientStr, Object, parse_valid_json};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Line<'a> {
    pub r#type: LenientStr<'a>,
    pub timestamp: LenientStr<'a>,
    pub ordinal: Lenient<i64>,
    pub payload: Lenient<Object<Payload<'a>>>,
}

/// The fields of every kind of payload, and of the item in one. Large, rarely needed fields stay unparsed.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    pub r#type: LenientStr<'a>,
    pub id: LenientStr<'a>,
    pub turn_id: LenientStr<'a>,
    pub item: Lenient<Object<Box<Payload<'a>>>>,

    pub session_id: LenientStr<'a>,
    pub cwd: LenientStr<'a>,
    pub cli_version: LenientStr<'a>,
    pub originator: LenientStr<'a>,
    pub source: Value,
    pub git: Value,
    pub forked_from_id: LenientStr<'a>,
    pub parent_thread_id: LenientStr<'a>,
    pub history_base: Value,
    pub subagent_history_start_ordinal: Lenient<i64>,
    pub thread_name: LenientStr<'a>,

    pub role: LenientStr<'a>,
    pub message: LenientStr<'a>,
    pub text: LenientStr<'a>,
    pub phase: LenientStr<'a>,
    pub delivery: LenientStr<'a>,
    pub reason: LenientStr<'a>,
    pub content: Option<&'a RawJson>,
    pub summary: Option<&'a RawJson>,
    pub images: Option<&'a RawJson>,
    pub local_images: Option<&'a RawJson>,
    pub error: Value,
    pub codex_error_info: Value,
    pub num_turns: Lenient<i64>,

    pub call_id: LenientStr<'a>,
    pub event_id: LenientStr<'a>,
    pub name: LenientStr<'a>,
    pub namespace: LenientStr<'a>,
    pub arguments: Value,
    pub input: LenientStr<'a>,
    pub action: Value,
    pub output: Option<&'a RawJson>,
    pub command: Value,
    pub aggregated_output: LenientStr<'a>,
    pub exit_code: Lenient<i64>,
    pub status: LenientStr<'a>,
    pub success: Lenient<bool>,
    pub changes: Option<&'a RawJson>,
    pub kind: LenientStr<'a>,
    pub agent_thread_id: LenientStr<'a>,

    pub model: LenientStr<'a>,
    pub response_id: LenientStr<'a>,
    pub usage: Lenient<Object<TokenCounts>>,
    pub thread_token_usage: Lenient<Object<TokenCounts>>,
    pub info: Lenient<Object<TokenInfo>>,
    pub rate_limits: Lenient<Object<Box<Snapshot>>>,
    pub thread_settings: Lenient<Object<ThreadSettings<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct ThreadSettings<'a> {
    pub service_tier: LenientStr<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenInfo {
    pub total_token_usage: Lenient<Object<TokenCounts>>,
    pub last_token_usage: Lenient<Object<TokenCounts>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub r#type: LenientStr<'a>,
    pub text: LenientStr<'a>,
}

impl Line<'_> {
    /// Returns `None` unless `json` is an object with a `payload` object.
    pub fn parse(json: &str) -> Option<Line<'_>> {
        let line: Line = parse_valid_json(json).ok()?;
        matches!(line.payload, Lenient::Valid(_)).then_some(line)
    }
}

impl Payload<'_> {
    /// Returns the id of the call that this is, or belongs to.
    pub fn get_call_id(&self) -> &str {
        self.call_id.get_str().filter(|id| !id.is_empty()).unwrap_or(self.id.as_str())
    }
}

/// Parses every field of the item in the line `json`, or else of its payload, or else of the line. Rare
/// records are parsed this second time, which keeps [`Payload`] small.
pub fn parse_payload_fields(json: &str) -> Value {
    let mut fields: Value = serde_json::from_str(json).unwrap_or_default();
    for name in ["payload", "item"] {
        if fields[name].is_object() {
            fields = fields[name].take();
        }
    }
    fields
}

/// Returns `value` if it is a string, and otherwise an empty string.
pub fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// Takes the string out of `field`. It is empty if `field` is absent or has the wrong type.
pub fn take_string(field: &mut LenientStr) -> String {
    std::mem::take(field).into_string().unwrap_or_default()
}

/// Parses `raw` as a list of blocks. A string, or the JSON of an object, is one text block.
pub fn parse_blocks(raw: Option<&RawJson>) -> Vec<Block<'_>> {
    let json = raw.map_or("", RawJson::get);
    let text = match json.as_bytes().first() {
        Some(b'"') => parse_valid_json(json).unwrap_or_default(),
        Some(b'{') => Lenient::Valid(json.into()),
        _ => Lenient::Absent,
    };
    if let Lenient::Valid(_) = text {
        return vec![Block { r#type: Lenient::Valid("text".into()), text }];
    }
    let list: Vec<Lenient<Object<Block>>> = parse_valid_json(json).unwrap_or_default();
    list.into_iter().map(Lenient::unwrap_or_default).collect()
}

/// Joins the texts of the [blocks](parse_blocks) in `raw`, as [`join_text`] does.
pub fn read_text(raw: Option<&RawJson>, separator: &str, unrecognized: &mut Vec<String>) -> String {
    join_text(parse_blocks(raw), separator, unrecognized)
}

/// Joins the non-empty texts of `blocks` with `separator`, and adds unknown types to `unrecognized`.
pub fn join_text(blocks: Vec<Block>, separator: &str, unrecognized: &mut Vec<String>) -> String {
    let texts = blocks.into_iter().filter_map(|block| {
        match block.r#type.as_str() {
            "text" | "Text" | "input_text" | "output_text" | "summary_text" | "reasoning_text" => {}
            other => ignored::BLOCKS.skip(other, unrecognized),
        }
        block.text.into_non_empty_string()
    });
    texts.reduce(|joined, next| joined + separator + &next).unwrap_or_default()
}

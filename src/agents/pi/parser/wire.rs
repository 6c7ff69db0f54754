//! The fields of pi's JSON that we use. Every field is optional and may have another type.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::util::json::{FromText, Lenient, LenientStr, List, Object};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Line<'a> {
    pub r#type: LenientStr<'a>,
    pub id: LenientStr<'a>,
    pub parent_id: LenientStr<'a>,
    pub timestamp: LenientStr<'a>,
    pub message: Lenient<Object<Message<'a>>>,

    pub version: Lenient<i64>,
    pub cwd: LenientStr<'a>,
    pub parent_session: LenientStr<'a>,
    /// The name of `parent_session` in format 1.
    pub branched_from: LenientStr<'a>,

    pub name: LenientStr<'a>,
    pub summary: LenientStr<'a>,
    pub content: Lenient<Content<'a>>,
    pub model: LenientStr<'a>,
    pub model_id: LenientStr<'a>,
    pub usage: Lenient<Object<TokenCounts>>,
    pub from_hook: Lenient<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub role: LenientStr<'a>,
    pub content: Lenient<Content<'a>>,
    pub timestamp: Lenient<i64>,

    pub model: LenientStr<'a>,
    pub response_model: LenientStr<'a>,
    pub response_id: LenientStr<'a>,
    pub usage: Lenient<Object<TokenCounts>>,
    pub stop_reason: LenientStr<'a>,
    pub error_message: LenientStr<'a>,

    pub tool_call_id: LenientStr<'a>,
    pub tool_name: LenientStr<'a>,
    pub is_error: Lenient<bool>,
    pub nested_calls: Value,

    pub command: LenientStr<'a>,
    pub output: LenientStr<'a>,
    pub exit_code: Lenient<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub r#type: LenientStr<'a>,
    pub text: LenientStr<'a>,
    pub thinking: LenientStr<'a>,
    pub id: LenientStr<'a>,
    pub name: LenientStr<'a>,
    pub arguments: Value,
}

/// A string is one text block.
pub type Content<'a> = List<Block<'a>>;

impl<'de: 'a, 'a> FromText<'de> for Block<'a> {
    fn from_text(text: Cow<'de, str>) -> Option<Self> {
        Some(Self { r#type: Lenient::Valid("text".into()), text: Lenient::Valid(text), ..Self::default() })
    }
}

/// None of the four counts includes another, and `output` includes reasoning.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenCounts {
    pub input: Lenient<i64>,
    pub output: Lenient<i64>,
    pub cache_write: Lenient<i64>,
    pub cache_read: Lenient<i64>,
    pub cache_write_1h: Lenient<i64>,
}

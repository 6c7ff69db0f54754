//! The fields of Gemini's JSON that we use. Every field is optional and may have another type.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::util::json::{FromText, Lenient, LenientStr, List, Object};

/// A header, a message, or an update of either.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    pub id: LenientStr<'a>,
    pub timestamp: LenientStr<'a>,
    pub r#type: LenientStr<'a>,
    pub content: Lenient<List<Block<'a>>>,
    /// What the user typed, if the model got other text.
    pub display_content: Lenient<List<Block<'a>>>,
    pub thoughts: Lenient<List<Thought<'a>>>,
    pub tool_calls: Lenient<List<Call<'a>>>,
    pub tokens: Lenient<Object<TokenCounts>>,
    pub model: LenientStr<'a>,

    pub session_id: LenientStr<'a>,
    pub project_hash: LenientStr<'a>,
    pub start_time: LenientStr<'a>,
    pub kind: LenientStr<'a>,
    pub summary: LenientStr<'a>,
    pub messages: Lenient<List<Record<'a>>>,

    #[serde(rename = "$set")]
    pub update: Lenient<Object<Box<Record<'a>>>>,
    #[serde(rename = "$patch")]
    pub patch: Option<IgnoredAny>,
    #[serde(rename = "$rewindTo")]
    pub rewind_to: LenientStr<'a>,
}

impl FromText<'_> for Record<'_> {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub text: LenientStr<'a>,
    pub thought: Lenient<bool>,
    pub inline_data: Option<IgnoredAny>,
    pub function_response: Option<IgnoredAny>,
}

impl<'de: 'a, 'a> FromText<'de> for Block<'a> {
    fn from_text(text: std::borrow::Cow<'de, str>) -> Option<Self> {
        Some(Self { text: Lenient::Valid(text), ..Self::default() })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Thought<'a> {
    pub subject: LenientStr<'a>,
    pub description: LenientStr<'a>,
}

impl FromText<'_> for Thought<'_> {}

/// A tool call, with its result once it has ended.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Call<'a> {
    pub id: LenientStr<'a>,
    pub name: LenientStr<'a>,
    pub args: Value,
    pub status: LenientStr<'a>,
    /// When the status last changed.
    pub timestamp: LenientStr<'a>,
    pub result: Lenient<List<ResultBlock<'a>>>,
    pub result_display: Lenient<Object<FileDiff<'a>>>,
    pub agent_id: LenientStr<'a>,
}

impl FromText<'_> for Call<'_> {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ResultBlock<'a> {
    pub text: LenientStr<'a>,
    pub function_response: Lenient<Object<FunctionResponse<'a>>>,
}

impl FromText<'_> for ResultBlock<'_> {}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct FunctionResponse<'a> {
    pub response: Lenient<Object<Response<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Response<'a> {
    pub output: LenientStr<'a>,
    pub error: LenientStr<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct FileDiff<'a> {
    pub file_path: LenientStr<'a>,
    pub original_content: LenientStr<'a>,
    pub new_content: LenientStr<'a>,
    pub is_new_file: Lenient<bool>,
}

/// `input` includes `cached`. `output` does not include `thoughts`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCounts {
    pub input: Lenient<i64>,
    pub cached: Lenient<i64>,
    pub tool: Lenient<i64>,
    pub output: Lenient<i64>,
    pub thoughts: Lenient<i64>,
}

//! The fields of Claude Code's JSON that we use. The format is internal and changes between versions, so
//! every field is optional and may have another type.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::ignored;
use crate::util::json::{FromText, Lenient, LenientStr, List, Object};

/// A line of a transcript.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Line<'a> {
    pub r#type: LenientStr<'a>,
    pub subtype: LenientStr<'a>,
    pub uuid: LenientStr<'a>,
    pub request_id: LenientStr<'a>,
    pub timestamp: LenientStr<'a>,
    pub session_id: LenientStr<'a>,
    pub cwd: LenientStr<'a>,
    pub relocated_cwd: LenientStr<'a>,
    pub worktree_session: Value,
    pub git_branch: LenientStr<'a>,
    pub version: LenientStr<'a>,
    pub entrypoint: LenientStr<'a>,
    pub slug: LenientStr<'a>,
    pub parent_uuid: LenientStr<'a>,
    pub logical_parent_uuid: LenientStr<'a>,
    pub origin: Value,
    pub prompt_source: LenientStr<'a>,
    pub is_sidechain: Lenient<bool>,
    pub is_meta: Lenient<bool>,
    pub is_compact_summary: Lenient<bool>,
    pub forked_from: Option<IgnoredAny>,
    pub message: Lenient<Object<Message<'a>>>,
    pub tool_use_result: Lenient<Object<ToolUseResult<'a>>>,
    pub is_api_error_message: Lenient<bool>,
    pub api_error_status: Lenient<i64>,
    pub error: Value,
    pub content: Lenient<Content<'a>>,
    pub query_source: LenientStr<'a>,
    pub operation: LenientStr<'a>,
    pub attachment: Lenient<Object<Box<Attachment<'a>>>>,
    pub data: Lenient<Object<Box<Progress<'a>>>>,
    pub custom_title: LenientStr<'a>,
    pub ai_title: LenientStr<'a>,
    pub summary: LenientStr<'a>,
    pub leaf_uuid: LenientStr<'a>,
    pub pending_background_agent_count: Lenient<i64>,
    #[serde(rename = "totalCostUSD")]
    pub total_cost: Lenient<f64>,
    #[serde(rename = "total_cost_usd")]
    pub result_cost: Lenient<f64>,
    pub start_time: Lenient<f64>,
    pub total_duration: Lenient<f64>,
}

/// A line of `history.jsonl`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct HistoryLine<'a> {
    pub display: LenientStr<'a>,
    pub pasted_contents: Value,
    pub timestamp: Lenient<f64>,
    pub project: LenientStr<'a>,
    pub session_id: LenientStr<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Message<'a> {
    pub id: LenientStr<'a>,
    pub model: LenientStr<'a>,
    pub stop_reason: LenientStr<'a>,
    pub content: Lenient<Content<'a>>,
    pub usage: Lenient<Object<super::usage::TokenCounts>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ToolUseResult<'a> {
    pub agent_id: LenientStr<'a>,
    pub status: LenientStr<'a>,
    pub file: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Attachment<'a> {
    pub command_mode: LenientStr<'a>,
    pub origin: Value,
    pub r#type: LenientStr<'a>,
    pub prompt: Lenient<Content<'a>>,
}

/// A `progress` entry, which may wrap a copy of a subagent's entry.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Progress<'a> {
    pub r#type: LenientStr<'a>,
    pub agent_id: LenientStr<'a>,
    pub message: Lenient<Object<RelayedEntry<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct RelayedEntry<'a> {
    pub request_id: LenientStr<'a>,
    pub message: Lenient<Object<Message<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Block<'a> {
    pub r#type: LenientStr<'a>,
    pub text: LenientStr<'a>,
    pub thinking: LenientStr<'a>,
    pub id: LenientStr<'a>,
    pub name: LenientStr<'a>,
    pub input: Value,
    pub tool_use_id: LenientStr<'a>,
    pub content: Lenient<Content<'a>>,
    pub is_error: Lenient<bool>,
}

/// A list of blocks; a bare string is one text block.
pub type Content<'a> = List<Block<'a>>;

impl<'de: 'a, 'a> FromText<'de> for Block<'a> {
    fn from_text(text: Cow<'de, str>) -> Option<Self> {
        Some(Self { r#type: Lenient::Valid("text".into()), text: Lenient::Valid(text), ..Self::default() })
    }
}

impl<'a> Lenient<Content<'a>> {
    /// Content of the wrong type is one block with no type.
    pub fn into_blocks(self) -> impl Iterator<Item = Block<'a>> {
        match self {
            Self::Valid(content) => content.0,
            Self::WrongType => vec![Block::default()],
            Self::Absent => Vec::new(),
        }
        .into_iter()
    }

    /// Joins the text blocks with newlines, and adds unknown types to `unrecognized`.
    pub fn into_text(self, unrecognized: &mut Vec<String>) -> String {
        let texts = self.into_blocks().filter_map(|block| {
            if block.r#type.as_str() != "text" {
                ignored::BLOCKS.skip(block.r#type.as_str(), unrecognized);
            }
            block.text.into_string()
        });
        texts.reduce(|joined, next| joined + "\n" + &next).unwrap_or_default()
    }
}

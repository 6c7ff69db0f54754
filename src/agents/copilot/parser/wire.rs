//! The fields of Copilot's JSON that we use. Every field is optional and may have another type.

use serde::Deserialize;
use serde::de::{IgnoredAny, SeqAccess};
use serde_json::Value;

use crate::util::json::{FromJson, Lenient, LenientStr, Object};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Event<'a> {
    pub r#type: LenientStr<'a>,
    pub id: LenientStr<'a>,
    pub parent_id: LenientStr<'a>,
    pub timestamp: LenientStr<'a>,
    /// Set on a subagent's events.
    pub agent_id: LenientStr<'a>,
    pub data: Lenient<Object<Data<'a>>>,
}

/// The fields of every type of event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Data<'a> {
    pub copilot_version: LenientStr<'a>,
    pub context: Value,
    pub cwd: LenientStr<'a>,
    pub branch: LenientStr<'a>,
    pub info_type: LenientStr<'a>,
    pub message: LenientStr<'a>,
    pub error_type: LenientStr<'a>,
    pub status_code: Lenient<i64>,
    pub reason: LenientStr<'a>,
    pub request_id: LenientStr<'a>,
    pub summary: LenientStr<'a>,
    pub summary_content: LenientStr<'a>,

    pub content: LenientStr<'a>,
    pub source: LenientStr<'a>,
    pub is_autopilot_continuation: Lenient<bool>,
    pub attachments: Value,
    pub reasoning_text: LenientStr<'a>,
    pub phase: LenientStr<'a>,
    pub tool_requests: Lenient<ListLen>,

    pub tool_call_id: LenientStr<'a>,
    pub parent_tool_call_id: LenientStr<'a>,
    pub tool_name: LenientStr<'a>,
    pub mcp_server_name: LenientStr<'a>,
    pub mcp_tool_name: LenientStr<'a>,
    pub arguments: Value,
    pub is_user_requested: Lenient<bool>,
    pub success: Lenient<bool>,
    pub result: Lenient<Object<ToolOutput<'a>>>,
    pub error: Value,
    pub shell_execution: Value,

    pub model: LenientStr<'a>,
    pub new_model: LenientStr<'a>,
    pub selected_model: LenientStr<'a>,
    pub output_tokens: Lenient<i64>,
    pub usage: Value,
    pub compaction_tokens_used: Value,
    pub model_metrics: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct ToolOutput<'a> {
    pub content: LenientStr<'a>,
}

/// The length of a list whose elements are not needed.
pub struct ListLen(pub usize);

impl<'de> FromJson<'de> for ListLen {
    fn from_list<A: SeqAccess<'de>>(mut list: A) -> Result<Option<Self>, A::Error> {
        let mut len = 0;
        while list.next_element::<IgnoredAny>()?.is_some() {
            len += 1;
        }
        Ok(Some(Self(len)))
    }
}

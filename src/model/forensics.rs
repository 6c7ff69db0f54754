//! The last tool call of a transcript, extracted as Python xa does.

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Part, ToolCall, ToolResult};
use crate::util::json::Lenient;
use crate::util::text::take_chars;

const OOM_MARKERS: [&str; 3] = ["Killed", "Out of memory", "MemoryError"];
pub const MAX_COMMAND_CHARS: usize = 500;

/// The `forensics` object of a `gone` event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "LenientForensics")]
pub struct Forensics {
    pub last_tool_name: Option<String>,
    pub last_tool_command: Option<String>,
    pub last_tool_exit_code: Option<i64>,
    pub user_interrupted: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub oom_signals: Vec<String>,
}

impl Forensics {
    /// Describes the last tool call and its result. `entries` are newest first, and are consumed only up to
    /// that call.
    pub fn from_newest(entries: impl IntoIterator<Item = Entry>) -> Self {
        let mut results: Vec<ToolResult> = Vec::new();
        for part in entries.into_iter().flat_map(|entry| entry.parts.into_iter().rev()) {
            match part {
                Part::ToolResult(result) => results.push(result),
                Part::ToolCall(call) => {
                    return Self::from_call(&call, results.iter().find(|result| result.call_id == call.id));
                }
                _ => {}
            }
        }
        Self::default()
    }

    pub(crate) fn from_call(call: &ToolCall, result: Option<&ToolResult>) -> Self {
        Self {
            last_tool_name: Some(call.name.clone()),
            last_tool_command: Some(
                take_chars(call.get_command_or_file().unwrap_or(""), MAX_COMMAND_CHARS).into(),
            ),
            last_tool_exit_code: result.and_then(ToolResult::exit_code),
            user_interrupted: result.is_some_and(ToolResult::is_interrupt),
            oom_signals: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Returns the out-of-memory messages for which `is_present` is true, in Python xa's order.
pub fn find_oom_markers(is_present: impl Fn(&str) -> bool) -> Vec<String> {
    OOM_MARKERS.into_iter().filter(|marker| is_present(marker)).map(Into::into).collect()
}

/// [`Forensics`] as stored in the event log, where any field may be missing or have the wrong type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LenientForensics {
    last_tool_name: Lenient<String>,
    last_tool_command: Lenient<String>,
    last_tool_exit_code: Lenient<i64>,
    user_interrupted: Lenient<bool>,
    oom_signals: serde_json::Value,
}

impl From<LenientForensics> for Forensics {
    fn from(fields: LenientForensics) -> Self {
        let signals = fields.oom_signals.as_array().into_iter().flatten();
        Self {
            last_tool_name: fields.last_tool_name.into_option(),
            last_tool_command: fields.last_tool_command.into_option(),
            last_tool_exit_code: fields.last_tool_exit_code.into_option(),
            user_interrupted: fields.user_interrupted.is_true(),
            oom_signals: signals.filter_map(|signal| signal.as_str().map(Into::into)).collect(),
        }
    }
}

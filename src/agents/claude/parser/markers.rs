//! Finds the end-of-session markers in Claude Code's transcript lines.

use serde::Deserialize;
use serde_json::Value;

use crate::model::entry::{Entry, Part};
use crate::model::markers::{MarkedEntry, Marker};
use crate::model::tool_call::Outcome;
use crate::util::json::{Lenient, LenientStr, Object, parse_json};
use crate::util::text::extract_tag_content;

/// The phrases of a permission denial in a run with no user, for versions that write no `permissionDecision`.
const DENIAL_PHRASES: [&str; 3] = ["requested permissions to", "requires approval", "Permission to use"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    r#type: LenientStr<'a>,
    subtype: LenientStr<'a>,
    leaf_uuid: LenientStr<'a>,
    session_kind: LenientStr<'a>,
    hook_errors: Value,
    permission_decision: Value,
    prevent_continuation: Lenient<bool>,
    quota_limits: Value,
    content: LenientStr<'a>,
    message: Lenient<Object<NestedFields<'a>>>,
    attachment: Lenient<Object<NestedFields<'a>>>,
    tool_use_result: Lenient<Object<NestedFields<'a>>>,
}

/// The relevant fields of a message, an attachment or a tool result.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct NestedFields<'a> {
    r#type: LenientStr<'a>,
    content: LenientStr<'a>,
    prompt: LenientStr<'a>,
    #[serde(rename = "backgroundTaskId")]
    background_task_id: LenientStr<'a>,
    task_id: LenientStr<'a>,
    shell_id: LenientStr<'a>,
    total: Lenient<f64>,
    #[serde(rename = "hookEvent")]
    hook_event: LenientStr<'a>,
}

/// Adds to `entry` the marker that its line `json` has, if any.
pub fn add_markers(entry: Entry, json: &str) -> MarkedEntry {
    let line: Line = parse_json(json).unwrap_or_default();
    MarkedEntry {
        in_background: line.session_kind.as_str() == "bg",
        marker: find_marker(line, &entry),
        entry,
    }
}

fn find_marker(line: Line, entry: &Entry) -> Option<Marker> {
    let message = line.message.unwrap_or_default();
    let attachment = line.attachment.unwrap_or_default();
    let tool_result = line.tool_use_result.unwrap_or_default();
    let text = [&message.content, &line.content, &attachment.prompt].map(LenientStr::as_str);
    let text = text.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
    let is_denial = |part: &Part| {
        let Part::ToolResult(result) = part else { return false };
        let has_denial_phrase = || DENIAL_PHRASES.iter().any(|phrase| result.text.contains(phrase));
        let is_rejected = line.permission_decision["decision"] == "reject";
        result.outcome == Outcome::Failed
            && result.exit_code().is_none()
            && (is_rejected || has_denial_phrase())
    };
    match line.r#type.as_str() {
        "attachment" if attachment.r#type.as_str() == "budget_usd" => {
            attachment.total.into_option().map(Marker::Budget)
        }
        // A `Stop` hook runs only once the turn has finished.
        "attachment" if attachment.r#type.as_str() == "hook_stopped_continuation" => {
            (!attachment.hook_event.as_str().ends_with("Stop")).then_some(Marker::StoppedByHook)
        }
        // In a terminal, a blocked prompt starts no turn, and the user sees why.
        "system" if line.prevent_continuation.is_true() && entry.headless => Some(Marker::StoppedByHook),
        "system" if line.subtype.as_str() == "stop_hook_summary" => {
            line.hook_errors.as_array().is_none_or(Vec::is_empty).then_some(Marker::StopAllowed)
        }
        // The amount is not stated, but it has been spent.
        "result" if line.subtype.as_str() == "error_max_budget_usd" => Some(Marker::Budget(0.0)),
        "last-prompt" => line.leaf_uuid.into_non_empty_string().map(Marker::Leaf),
        "assistant" => line.quota_limits["resetsAt"].as_f64().map(Marker::LimitResetsAt),
        _ if text.starts_with("Stop hook feedback:") => Some(Marker::StopBlocked),
        _ if text.starts_with("[Your previous response had no visible output") => Some(Marker::EmptyReply),
        _ if text.starts_with("<task-notification>") || text.starts_with("<bash-notification>") => {
            let id = extract_tag_content(text, "task-id").or(extract_tag_content(text, "shell-id"))?.into();
            match extract_tag_content(text, "status") {
                // A shutdown reports the tasks that it stops as killed.
                Some("killed") => None,
                Some("failed") => Some(Marker::TaskFailed {
                    id,
                    summary: extract_tag_content(text, "summary").unwrap_or_default().into(),
                }),
                _ => Some(Marker::TaskEnded(id)),
            }
        }
        _ if entry.parts.iter().any(is_denial) => Some(Marker::Denied),
        _ => {
            if let Some(id) = tool_result.background_task_id.into_non_empty_string() {
                return Some(Marker::TaskStarted(id));
            }
            let stopped_id = tool_result
                .task_id
                .into_non_empty_string()
                .or(tool_result.shell_id.into_non_empty_string())?;
            Some(Marker::TaskEnded(stopped_id))
        }
    }
}

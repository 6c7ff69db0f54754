//! Copilot's tools: their input fields, and the status in their results.

use serde_json::{Value, json};

use super::wire::Data;
use crate::agents::patch::{classify_patch, list_requested_changes};
use crate::agents::tools::{
    build_result, create_call, find_text_field, get_requested_change, read_replacement,
};
use crate::model::entry::Part;
use crate::model::file_event::FileAction;
use crate::model::tool_call::{Action, Outcome, ToolCall, ToolResult, format_question};

pub const SHELL_TOOLS: [&str; 2] = ["bash", "powershell"];
pub const QUESTION_TOOL: &str = "ask_user";
const PATCH_TOOL: &str = "apply_patch";

/// Classifies the call that a `tool.execution_start` has, and extracts the main fields of its input.
pub fn build_call(data: Data) -> ToolCall {
    let name = match (data.mcp_server_name.get_str(), data.mcp_tool_name.get_str()) {
        (Some(server), Some(tool)) => format!("mcp__{server}__{tool}"),
        _ => data.tool_name.as_str().into(),
    };
    let input = match data.arguments {
        Value::String(patch) if name == PATCH_TOOL => json!({ "input": patch }),
        input => input,
    };
    let mut call = create_call(data.tool_call_id.as_str().into(), name.clone());
    call.description = find_text_field(&input, &["description"]);
    if matches!(name.as_str(), "view" | "create" | "edit") {
        call.file = find_text_field(&input, &["path"]);
    }
    call.action = match name.as_str() {
        name if SHELL_TOOLS.contains(&name) => {
            call.command = find_text_field(&input, &["command"]);
            Action::Shell
        }
        "read_bash" | "read_powershell" => {
            call.polled_job_id = find_text_field(&input, &["shellId"]);
            Action::BuiltIn
        }
        "create" => Action::Edit(vec![(String::new(), input["file_text"].as_str().unwrap_or("").into())]),
        "edit" => Action::Edit(Vec::from_iter(read_replacement(&input, ["old_str", "new_str"]))),
        PATCH_TOOL => classify_patch(&mut call, input["input"].as_str().unwrap_or("")),
        "task" => Action::Subagent,
        QUESTION_TOOL => {
            let question = json!({"question": find_text_field(&input, &["question", "message"]), "options": input["choices"]});
            format_question(&question).map_or(Action::Unknown, Action::Question)
        }
        "view" | "glob" | "grep" | "rg" | "web_fetch" | "web_search" => {
            call.topic = find_text_field(&input, &["pattern", "url", "query"]);
            Action::BuiltIn
        }
        _ => Action::Unknown,
    };
    ToolCall { input, ..call }
}

/// Lists the paths and the changes that `call` requests.
pub fn list_file_changes(call: &ToolCall) -> Vec<(String, FileAction)> {
    match call.name.as_str() {
        PATCH_TOOL => list_requested_changes(call.input["input"].as_str().unwrap_or("")),
        name => {
            let content = call.input["file_text"].as_str().filter(|_| name == "create");
            Vec::from_iter(get_requested_change(call, content, false))
        }
    }
}

/// Parses a `tool.execution_complete`. Its `success` is true for any command that ran.
pub fn parse_result(data: Data) -> Part {
    let error_message = || data.error["message"].as_str().unwrap_or("").into();
    let mut text = data.result.unwrap_or_default().content.into_string().unwrap_or_else(error_message);
    let (output, status) = text.trim_end().rsplit_once('\n').unwrap_or(("", text.trim_end()));
    let (output_len, printed_code, job_id) =
        (output.len(), parse_exit_code(status), parse_running_shell_id(status));
    if printed_code.is_some() {
        text.truncate(output_len);
    }
    let exit_code = data.shell_execution["exitCode"].as_i64().or(printed_code);
    if data.is_user_requested.is_true() {
        return Part::Note(match exit_code {
            Some(code) if code != 0 => format!("Exit code {code}\n{text}"),
            _ => text,
        });
    }
    let outcome = match data.error["code"].as_str() {
        _ if data.success.is_true() => Outcome::Done,
        // A resume writes this for a call that was running when its process ended.
        Some("interrupted") => Outcome::KilledAtShutdown,
        Some("rejected") => Outcome::Refused,
        _ => Outcome::Failed,
    };
    Part::ToolResult(ToolResult {
        job_id,
        ..build_result(data.tool_call_id.as_str().into(), text, exit_code, outcome)
    })
}

/// Parses the last line of a command's output, such as `<shellId: 2 completed with exit code 1>`.
fn parse_exit_code(status: &str) -> Option<i64> {
    let (subject, code) = status.strip_circumfix('<', '>')?.rsplit_once(" with exit code ")?;
    code.parse().ok().filter(|_| subject == "exited" || subject.starts_with("shellId: "))
}

/// Parses the last line of the output of a command that is still running.
fn parse_running_shell_id(status: &str) -> Option<String> {
    let rest = status.strip_prefix("<command ")?.split_once("with shellId: ")?.1;
    let is_running = status.contains(" is still running") || status.contains("in background");
    rest.split([' ', '>']).next().filter(|_| is_running).map(Into::into)
}

//! pi's tools: their input fields, and the status in their results.

use serde_json::Value;

use crate::agents::tools::{
    build_result, create_call, find_text_field, get_requested_change, read_replacement,
};
use crate::model::entry::Part;
use crate::model::file_event::FileAction;
use crate::model::tool_call::{Action, Outcome, ToolCall, ToolResult};

pub const SHELL_TOOLS: [&str; 2] = ["bash", "powershell"];

/// Classifies a call to the tool `name`, and extracts the main fields of its `input`.
pub fn build_call(id: &str, name: &str, input: Value) -> ToolCall {
    let mut call = create_call(id.into(), name.into());
    if matches!(name, "read" | "write" | "edit") {
        // pi accepts the `@` of a file mention.
        call.file = input["path"].as_str().map(|path| path.trim_prefix('@').into());
    }
    call.action = match name {
        _ if SHELL_TOOLS.contains(&name) => {
            call.command = find_text_field(&input, &["command"]);
            Action::Shell
        }
        "write" => Action::Edit(vec![(String::new(), input["content"].as_str().unwrap_or("").into())]),
        "edit" => {
            // Early versions have one replacement, in the input itself.
            let edits = input["edits"].as_array().into_iter().flatten().chain([&input]);
            Action::Edit(edits.filter_map(|edit| read_replacement(edit, ["oldText", "newText"])).collect())
        }
        "read" => Action::BuiltIn,
        "grep" | "find" | "ls" => {
            call.topic = find_text_field(&input, &["pattern", "path"]);
            Action::BuiltIn
        }
        _ => Action::Unknown,
    };
    ToolCall { input, ..call }
}

/// Returns the path and the change that `call` requests.
pub fn get_file_change(call: &ToolCall) -> Option<(String, FileAction)> {
    get_requested_change(call, call.input["content"].as_str().filter(|_| call.name == "write"), false)
}

/// Parses the result of a call to `tool_name`. A command's exit code is only in the last line of its `text`.
pub fn parse_result(call_id: String, tool_name: &str, mut text: String, is_error: bool) -> ToolResult {
    let is_shell = SHELL_TOOLS.contains(&tool_name);
    if !is_error {
        return build_result(call_id, text, is_shell.then_some(0), Outcome::Done);
    }
    let (output, status) = text.rsplit_once("\n\n").unwrap_or(("", &text));
    let exit_code = status.strip_prefix("Command exited with code ").and_then(|code| code.parse().ok());
    let outcome = match status {
        "Command aborted" | "Operation aborted" => Outcome::Interrupted,
        _ => Outcome::Failed,
    };
    if exit_code.is_some() {
        text.truncate(output.len());
    }
    build_result(call_id, text, exit_code, outcome)
}

/// Converts the calls that a tool made to other tools, as a script does in code mode. Their output is not
/// recorded.
pub fn parse_nested_calls(nested: &mut Value) -> Vec<Part> {
    let mut parts = Vec::new();
    for record in nested.get_mut("calls").and_then(Value::as_array_mut).into_iter().flatten() {
        let input = record.get_mut("arguments").map(Value::take).unwrap_or_default();
        let [id, name, status, error] =
            ["id", "name", "status", "error"].map(|key| record[key].as_str().unwrap_or(""));
        parts.push(Part::ToolCall(build_call(id, name, input)));
        parts.push(Part::ToolResult(match status {
            "unfinished" => build_result(id.into(), String::new(), None, Outcome::Interrupted),
            _ => parse_result(id.into(), name, error.into(), status != "ok"),
        }));
    }
    parts
}

//! Gemini's tools: their input fields, their results, and the changes that they made to files.

use serde_json::Value;

use super::wire::{Call, FileDiff, ResultBlock};
use crate::agents::coverage::TypeFamily;
use crate::agents::tools::{
    build_result, create_call, find_text_field, get_requested_change, read_replacement,
};
use crate::model::entry::{Entry, Part};
use crate::model::file_event::{FileAction, FileEvent, Patch, PreviousContent, Replacement};
use crate::model::tool_call::{
    Action, Outcome, ToolCall, ToolResult, format_checklist_item, format_list, format_question,
};
use crate::util::file_text::normalize_text;
use crate::util::time::parse_rfc3339;

pub const SHELL_TOOL: &str = "run_shell_command";
pub const QUESTION_TOOL: &str = "ask_user";
const WRITE_TOOL: &str = "write_file";
const STATUSES: TypeFamily = TypeFamily {
    prefix: "status/",
    ignored: &[("The call has not ended", &["validating", "scheduled", "awaiting_approval", "executing"])],
};

/// Adds `calls` to `entry`, and then their results. Returns the changes that they made to files.
pub fn read_calls(entry: &mut Entry, calls: Vec<Call>) -> Vec<FileEvent> {
    let (mut results, mut events) = (Vec::new(), Vec::new());
    for Call { id, name, args, status, timestamp, result, result_display, agent_id } in calls {
        let call = build_call(id.as_str(), name.as_str(), args);
        if matches!(status.as_str(), "success" | "error" | "cancelled") {
            let ts = parse_rfc3339(timestamp.as_str());
            let result = parse_result(&call, status.as_str(), join_output(result.into_items()));
            if !result.is_error
                && let Some((path, action)) = get_file_change(&call, result_display.unwrap_or_default())
            {
                events.push(FileEvent {
                    id: call.id.clone(),
                    path,
                    ts: ts.or(entry.ts),
                    is_request: false,
                    action,
                });
            }
            results.push(Part::ToolResult(ToolResult {
                ts,
                agent_id: agent_id.into_non_empty_string(),
                ..result
            }));
        } else {
            STATUSES.skip(status.as_str(), &mut entry.unrecognized);
        }
        entry.parts.push(Part::ToolCall(call));
    }
    entry.parts.append(&mut results);
    events
}

/// Classifies a call to the tool `name`, and extracts the main fields of its `input`.
fn build_call(id: &str, name: &str, input: Value) -> ToolCall {
    let mut call = create_call(id.into(), name.into());
    if matches!(name, "read_file" | WRITE_TOOL | "replace") {
        call.file = find_text_field(&input, &["file_path", "absolute_path"]);
    }
    call.action = match name {
        SHELL_TOOL => {
            call.command = find_text_field(&input, &["command"]);
            call.description = find_text_field(&input, &["description"]);
            call.directory = find_text_field(&input, &["dir_path", "directory"]);
            Action::Shell
        }
        WRITE_TOOL => Action::Edit(vec![(String::new(), input["content"].as_str().unwrap_or("").into())]),
        "replace" => Action::Edit(Vec::from_iter(read_replacement(&input, ["old_string", "new_string"]))),
        "invoke_agent" | "delegate_to_agent" | "codebase_investigator" | "generalist" => {
            call.description = find_text_field(&input, &["prompt", "objective", "request"]);
            Action::Subagent
        }
        QUESTION_TOOL => {
            format_list(&input["questions"], format_question).map_or(Action::BuiltIn, Action::Question)
        }
        "write_todos" => format_list(&input["todos"], format_todo).map_or(Action::BuiltIn, Action::Todos),
        "read_file" | "read_many_files" | "save_memory" | "complete_task" | "update_topic"
        | "enter_plan_mode" | "exit_plan_mode" => Action::BuiltIn,
        "grep_search"
        | "search_file_content"
        | "glob"
        | "list_directory"
        | "google_web_search"
        | "web_fetch"
        | "activate_skill" => {
            call.topic =
                find_text_field(&input, &["pattern", "query", "url", "prompt", "name", "dir_path", "path"]);
            Action::BuiltIn
        }
        _ => Action::Unknown,
    };
    ToolCall { input, ..call }
}

fn format_todo(todo: &Value) -> Option<String> {
    Some(format_checklist_item(todo["description"].as_str()?, todo["status"].as_str()))
}

fn join_output(blocks: Vec<ResultBlock>) -> String {
    let texts = blocks.into_iter().flat_map(|block| {
        let response = block.function_response.unwrap_or_default().response.unwrap_or_default();
        [block.text, response.output, response.error]
    });
    let texts = texts.filter_map(|text| text.into_non_empty_string());
    texts.reduce(|joined, next| joined + "\n" + &next).unwrap_or_default()
}

fn parse_result(call: &ToolCall, status: &str, text: String) -> ToolResult {
    let output = strip_wrapper(&text);
    let outcome = match status {
        "cancelled" if output.contains("User denied") => Outcome::Refused,
        "cancelled" => Outcome::Interrupted,
        "error" => Outcome::Failed,
        _ => Outcome::Done,
    };
    if call.action == Action::Shell && status != "cancelled" {
        return parse_shell_result(call.id.clone(), output, outcome);
    }
    let text = if output.len() == text.len() { text } else { output.into() };
    build_result(call.id.clone(), text, None, outcome)
}

/// Removes the tag that marks `text` as untrusted for the model.
fn strip_wrapper(text: &str) -> &str {
    let content = text.strip_prefix("<untrusted_context").and_then(|rest| rest.split_once(">\n"));
    content.map_or(text, |(_, content)| content).trim_suffix("\n</untrusted_context>")
}

/// The status of a call is `success` whatever its command exits with. That code is in the lines after the
/// `output`, and newer versions omit it if it is 0.
fn parse_shell_result(call_id: String, mut output: &str, mut outcome: Outcome) -> ToolResult {
    let mut take_field = |prefix: &str| {
        let (rest, last_line) = output.rsplit_once('\n')?;
        let value = last_line.strip_prefix(prefix)?;
        output = rest;
        Some(value).filter(|value| *value != "(none)")
    };
    let [process_group, _, signal, code] =
        ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "].map(&mut take_field);
    let mut exit_code = code.and_then(|code| code.parse().ok());
    if signal.is_some_and(|signal| signal != "0") || output.starts_with("Command was automatically cancelled")
    {
        outcome = Outcome::Failed;
        exit_code.take_if(|code| *code == 0);
    } else if process_group.is_some() && outcome == Outcome::Done {
        exit_code.get_or_insert(0);
    }
    // Older versions start with the command and its directory.
    let after_header = output.strip_prefix("Command: ").and_then(|rest| rest.split_once("\nOutput: "));
    let output = after_header.map_or(output.trim_prefix("Output: "), |(_, rest)| rest);
    let output = output.trim_suffix("\nError: (none)");
    build_result(call_id, if output == "(empty)" { String::new() } else { output.into() }, exit_code, outcome)
}

/// Returns the path and the change of a `call` that succeeded. Gemini may correct an edit's input, and the user
/// may modify it, so the contents in `diff` take precedence.
fn get_file_change(call: &ToolCall, diff: FileDiff) -> Option<(String, FileAction)> {
    let Action::Edit(_) = call.action else { return None };
    let Some(new_text) = diff.new_content.get_str() else {
        let content = call.input["content"].as_str().filter(|_| call.name == WRITE_TOOL);
        let replaces_all =
            call.input["allow_multiple"] == true || call.input["expected_replacements"].as_i64() > Some(1);
        return get_requested_change(call, content, replaces_all);
    };
    let old_text = diff.original_content.get_str().map(|text| String::from(normalize_text(text)));
    let action = match old_text {
        _ if diff.is_new_file.is_true() => {
            FileAction::Write { before: PreviousContent::Absent, text: new_text.into(), is_verbatim: true }
        }
        // Both tools keep the line endings of an existing file.
        Some(old) if !old.is_empty() => {
            let (before, new) = (PreviousContent::Text(old.clone()), normalize_text(new_text).into());
            let replacement = Replacement { old, new, replace_all: false, removes_trailing_newline: false };
            FileAction::Edit { before, patch: Patch { replacements: vec![replacement], hunks: Vec::new() } }
        }
        _ => FileAction::Write { before: PreviousContent::Unknown, text: new_text.into(), is_verbatim: true },
    };
    Some((diff.file_path.into_non_empty_string().or(call.file.clone())?, action))
}

//! Claude Code's tools: their names, their input fields and the wording of their results.

use serde_json::Value;

use crate::model::entry::Part;
use crate::model::tool_call::{
    Action, Outcome, ToolCall, ToolResult, format_checklist_item, format_list, format_question,
};

pub const SHELL: &str = "Bash";
pub const INTERRUPT_PREFIX: &str = "[Request interrupted by user";

/// Classifies a call to the tool `name`, and extracts the main fields of its `input`.
pub fn build_call(id: String, name: String, input: Value) -> ToolCall {
    let find_field = |fields: &[&str]| {
        fields.iter().find_map(|name| input[name].as_str().filter(|text| !text.is_empty())).map(String::from)
    };
    let parse_replacement =
        |edit: &Value| Some((edit["old_string"].as_str()?.into(), edit["new_string"].as_str()?.into()));
    let to_edit = |replacements: Option<_>| replacements.map_or(Action::BuiltIn, Action::Edit);
    let action = match name.as_str() {
        SHELL | "PowerShell" => Action::Shell,
        "Agent" | "Task" => Action::Subagent,
        "ExitPlanMode" | "exit_plan_mode" => Action::Plan(find_field(&["plan"]).unwrap_or_default()),
        "AskUserQuestion" => {
            format_list(&input["questions"], format_question).map_or(Action::Unknown, Action::Question)
        }
        "TodoWrite" => format_list(&input["todos"], format_todo).map_or(Action::BuiltIn, Action::Todos),
        "Edit" => to_edit(parse_replacement(&input).map(|replacement| vec![replacement])),
        "MultiEdit" => {
            to_edit(input["edits"].as_array().and_then(|edits| edits.iter().map(parse_replacement).collect()))
        }
        "Write" => to_edit(find_field(&["content"]).map(|content| vec![(String::new(), content)])),
        "Read" | "NotebookEdit" | "Glob" | "Grep" | "LS" | "WebFetch" | "WebSearch" => Action::BuiltIn,
        _ => Action::Unknown,
    };
    ToolCall {
        ts: None,
        has_unique_id: super::usage::is_unique_id(&id),
        command: find_field(&["command"]),
        file: find_field(&["file_path", "notebook_path"]),
        description: find_field(&["description"]),
        topic: find_field(&["pattern", "description", "url", "query", "skill", "path"]),
        directory: None,
        polled_job_id: find_field(&["task_id", "bash_id"]),
        id,
        name,
        input,
        action,
    }
}

fn format_todo(item: &Value) -> Option<String> {
    Some(format_checklist_item(item["content"].as_str()?, item["status"].as_str()))
}

/// Removes from `result` the text that the user typed when refusing the call, and returns it as a prompt.
pub fn take_feedback(result: &mut ToolResult) -> Option<Part> {
    const FEEDBACK_PREFIX: &str = "the user said:\n";
    if !result.is_refusal() {
        return None;
    }
    let start = result.text.find(FEEDBACK_PREFIX)? + FEEDBACK_PREFIX.len();
    let feedback = result.text[start..].split("\n\nNote: The user's next message").next()?.trim();
    // Claude Code generates the text for a question's "Chat about this" option.
    if feedback.is_empty() || feedback.starts_with("The user wants to clarify") {
        return None;
    }
    let prompt = Part::Prompt(feedback.into());
    result.text.truncate(start);
    Some(prompt)
}

/// Removes the tags that Claude Code puts around an error, or the warning that it appends to a file's
/// content.
fn strip_boilerplate(mut text: String) -> String {
    if let Some(error) = text.strip_circumfix("<tool_use_error>", "</tool_use_error>") {
        return error.into();
    }
    if text.trim_end().ends_with("</system-reminder>")
        && let Some(start) = text.rfind("<system-reminder>")
        && text[start..].contains("Whenever you read a file")
    {
        text.truncate(text[..start].trim_end().len());
    }
    text
}

/// Builds a tool result, with the outcome and exit code that its `text` reports.
pub fn build_result(call_id: String, text: String, is_error: bool) -> ToolResult {
    let text = strip_boilerplate(text);
    let (outcome, exit_code) =
        if is_error { (classify_error(&text), parse_exit_code(&text)) } else { (Outcome::Done, None) };
    ToolResult { call_id, text, is_error, outcome, exit_code, ..ToolResult::default() }
}

/// Classifies the `text` of a result that is marked as an error.
fn classify_error(text: &str) -> Outcome {
    if text.contains("killed while Claude Code was shutting down")
        || text.starts_with("[Tool call interrupted: the session ended")
    {
        Outcome::KilledAtShutdown
    } else if text.lines().any(|line| line.starts_with(INTERRUPT_PREFIX)) {
        // The marker starts a line, which it would not in the output of a search through source code.
        Outcome::Interrupted
    } else if text.starts_with("The user doesn't want to") {
        Outcome::Refused
    } else {
        Outcome::Failed
    }
}

/// Parses the `Exit code N` at the start of a failed result's `text`.
fn parse_exit_code(text: &str) -> Option<i64> {
    text.strip_prefix("Exit code ")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

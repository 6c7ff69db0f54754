//! OpenCode's tools, under their 1.x and 2.x names: their input fields, and the status in their results.

use serde_json::Value;

use super::{parse_time, take_field, take_text};
use crate::agents::patch::{classify_patch, list_requested_changes};
use crate::agents::tools::{
    build_result, create_call, find_text_field, get_requested_change, read_replacement,
};
use crate::model::file_event::FileAction;
use crate::model::tool_call::{
    Action, Outcome, ToolCall, ToolResult, format_checklist_item, format_list, format_question,
};

pub const SHELL_TOOLS: [&str; 2] = ["shell", "bash"];

/// Parses a tool `item` to its call, and to its result if it has ended.
pub fn parse_call(mut item: Value) -> (ToolCall, Option<ToolResult>) {
    let mut state = take_field(&mut item, "state");
    let [id, name] = [["callID", "id"], ["tool", "name"]]
        .map(|fields| find_text_field(&item, &fields).unwrap_or_default());
    let time = state.get("time").unwrap_or(&item["time"]);
    let [started, ended] = [["ran", "start"], ["completed", "end"]]
        .map(|fields| fields.iter().find_map(|name| parse_time(&time[name])));
    let call = build_call(id.clone(), name, take_field(&mut state, "input"));
    (
        ToolCall { ts: started, ..call },
        parse_result(id, state).map(|result| ToolResult { ts: ended, ..result }),
    )
}

fn build_call(id: String, name: String, input: Value) -> ToolCall {
    let mut call = create_call(id, name.clone());
    call.description = find_text_field(&input, &["description"]);
    if matches!(name.as_str(), "read" | "write" | "edit") {
        call.file = find_text_field(&input, &["path", "filePath"]);
    }
    let format_todo =
        |todo: &Value| Some(format_checklist_item(todo["content"].as_str()?, todo["status"].as_str()));
    call.action = match name.as_str() {
        name if SHELL_TOOLS.contains(&name) => {
            call.command = find_text_field(&input, &["command"]);
            call.directory = find_text_field(&input, &["workdir"]);
            Action::Shell
        }
        "write" => Action::Edit(vec![(String::new(), input["content"].as_str().unwrap_or("").into())]),
        "edit" => Action::Edit(Vec::from_iter(read_replacement(&input, ["oldString", "newString"]))),
        "patch" | "apply_patch" => classify_patch(&mut call, input["patchText"].as_str().unwrap_or("")),
        "subagent" | "task" => Action::Subagent,
        "question" => {
            format_list(&input["questions"], format_question).map_or(Action::Unknown, Action::Question)
        }
        "todowrite" => format_list(&input["todos"], format_todo).map_or(Action::BuiltIn, Action::Todos),
        "read" | "glob" | "grep" | "webfetch" | "websearch" => {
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
        "patch" | "apply_patch" => list_requested_changes(call.input["patchText"].as_str().unwrap_or("")),
        name => {
            let content = call.input["content"].as_str().filter(|_| name == "write");
            Vec::from_iter(get_requested_change(call, content, call.input["replaceAll"] == true))
        }
    }
}

/// Parses the `state` of a call. Its status is `completed` for any command that ran.
fn parse_result(call_id: String, mut state: Value) -> Option<ToolResult> {
    let (text, outcome) = match take_text(&mut state, "status").as_str() {
        "completed" => {
            let items = state["content"].as_array().into_iter().flatten();
            let texts = items.filter_map(|item| item["text"].as_str()).filter(|text| !is_exit_notice(text));
            let content = Vec::from_iter(texts).join("\n");
            (take_text(&mut state, "output") + &content, Outcome::Done)
        }
        "error" => {
            let error = &state["error"];
            let message = error["message"].as_str().or(error.as_str()).unwrap_or("");
            let outcome = match message {
                // 2.x writes either when it stops a turn. If the user asked for that, an `idle` record follows.
                "Command cancelled" => Outcome::KilledAtShutdown,
                _ if message.starts_with("Tool execution interrupted") => Outcome::KilledAtShutdown,
                _ if error["type"] == "aborted" || message == "Tool execution aborted" => {
                    Outcome::Interrupted
                }
                _ if error["type"] == "permission.rejected" || message.starts_with("The user rejected") => {
                    Outcome::Refused
                }
                _ => Outcome::Failed,
            };
            (message.into(), outcome)
        }
        _ => return None,
    };
    let metadata = &state["metadata"];
    let agent_id = find_text_field(metadata, &["sessionID", "sessionId"]);
    Some(ToolResult { agent_id, ..build_result(call_id, text, metadata["exit"].as_i64(), outcome) })
}

/// Whether `text` only repeats the exit code that the metadata has.
fn is_exit_notice(text: &str) -> bool {
    text.strip_circumfix("Command exited with code ", '.').is_some_and(|code| code.parse::<i64>().is_ok())
}

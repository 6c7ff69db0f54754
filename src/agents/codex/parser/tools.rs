//! Codex's tools: their names and their input fields.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::script::{self, WrappedCall};
use crate::agents::patch::classify_patch;
pub use crate::agents::tools::MIN_RANDOM_ID_LEN;
use crate::model::tool_call::{Action, ToolCall, format_checklist_item, format_list, format_question};

pub const SHELL: &str = "exec_command";
/// The shell tool's name, and its names in earlier versions.
pub const SHELL_TOOLS: [&str; 5] = [SHELL, "shell", "shell_command", "local_shell", "container.exec"];
pub const PATCH: &str = "apply_patch";
pub const SCRIPT: &str = "exec";
/// Writes to a running command, and returns its new output.
pub const POLL: &str = "write_stdin";
pub const QUESTION: &str = "request_user_input";
pub const SPAWN: &str = "spawn_agent";

/// Returns the name of a tool with its MCP server. Codex's own namespaces are dropped.
pub fn qualify_name<'a>(namespace: &str, name: &'a str) -> Cow<'a, str> {
    if !namespace.starts_with("mcp__") {
        return name.into();
    }
    let separator = if namespace.ends_with('_') || name.starts_with('_') { "" } else { "__" };
    [namespace, separator, name].concat().into()
}

/// Builds a call whose input is free-form `text`: a patch or a script. A script that wraps one call becomes
/// that call.
pub fn build_freeform_call(id: String, name: &str, text: String) -> ToolCall {
    match name {
        PATCH => build_call(id, PATCH, json!({ "patch": text })),
        SCRIPT => match script::parse_wrapped_call(&text) {
            Some(WrappedCall::Command(command)) => build_shell_call(id, command),
            Some(WrappedCall::Patch(patch)) => build_freeform_call(id, PATCH, patch),
            Some(WrappedCall::Other { name, input }) => build_call(id, name, input),
            // The question blocks the turn, whatever else the script does.
            None if script::asks_question(&text) => build_call(id, QUESTION, json!({ "script": text })),
            None => build_call(id, SCRIPT, json!({ "script": text })),
        },
        _ => build_call(id, name, json!({ "input": text })),
    }
}

pub fn build_shell_call(id: String, command: String) -> ToolCall {
    build_call(id, SHELL, json!({ "cmd": command }))
}

/// Classifies a call to the tool `name`, and extracts the main fields of its `input`.
pub fn build_call(id: String, name: &str, input: Value) -> ToolCall {
    let find_field = |fields: &[&str]| {
        fields.iter().find_map(|name| input[name].as_str().filter(|text| !text.is_empty())).map(String::from)
    };
    let mut call = ToolCall {
        has_unique_id: id.len() >= MIN_RANDOM_ID_LEN,
        id,
        name: name.into(),
        description: find_field(&["justification", "task_name"]),
        directory: find_field(&["workdir"]),
        polled_job_id: input["session_id"].as_i64().filter(|_| name == POLL).map(|id| id.to_string()),
        topic: find_field(&["query", "url", "path", "task_name"]),
        ..ToolCall::default()
    };
    let format_step =
        |step: &Value| Some(format_checklist_item(step["step"].as_str()?, step["status"].as_str()));
    call.action = match name {
        _ if SHELL_TOOLS.contains(&name) => {
            call.command = find_field(&["cmd"]).or_else(|| extract_command_line(&input["command"]));
            Action::Shell
        }
        PATCH => classify_patch(&mut call, &find_field(&["patch", "input"]).unwrap_or_default()),
        SPAWN => Action::Subagent,
        "update_plan" => format_list(&input["plan"], format_step).map_or(Action::BuiltIn, Action::Todos),
        QUESTION => {
            format_list(&input["questions"], format_question).map_or(Action::Unknown, Action::Question)
        }
        "web_search" | "view_image" => Action::BuiltIn,
        _ => Action::Unknown,
    };
    ToolCall { input, ..call }
}

/// Converts `command`, a string or an argument list, to a command line without Codex's shell wrapper.
pub fn extract_command_line(command: &Value) -> Option<String> {
    let Some(arguments) = command.as_array() else { return command.as_str().map(Into::into) };
    match arguments.iter().filter_map(Value::as_str).collect::<Vec<_>>()[..] {
        [] => None,
        [_, "-lc" | "-c", line] | [.., "-Command", line] => Some(line.into()),
        ref arguments => shlex::try_join(arguments.iter().copied()).ok(),
    }
}

//! Parses the events that end a tool call. In code mode they are the only record of a script's calls, and for
//! an MCP call only they have the status.

use serde_json::{Value, json};

use super::results::build_result;
use super::sequence::SequenceHint;
use super::wire::{self, Payload, get_text};
use super::{ignored, tools};
use crate::model::entry::{Entry, Part};
use crate::model::tool_call::{Outcome, ToolCall, ToolResult};
use crate::util::json::Lenient;

/// The prefix of the id of a call that a script made.
const SCRIPT_CALL_PREFIX: &str = "exec-";

/// Adds the call and the result of a command's end. For a command typed after `!`, adds it and its output.
pub fn read_command_end(entry: &mut Entry, event: &mut Payload) -> SequenceHint {
    let command_line = tools::extract_command_line(&event.command).unwrap_or_default();
    let id = event.get_call_id().to_owned();
    let output = wire::take_string(&mut event.aggregated_output);
    if event.source == "user_shell" {
        entry.parts = vec![Part::Command(format!("!{command_line}")), Part::Note(output)];
        return SequenceHint::None;
    }
    let exit_code = std::mem::take(&mut event.exit_code).into_option();
    let result = build_result(id.clone(), output, exit_code, classify_status(event.status.as_str()));
    add_call(entry, tools::build_shell_call(id, command_line), result)
}

/// Adds the call and the result of a patch that a script applied. A direct patch has model items for both.
pub fn read_patch_end(entry: &mut Entry, event: &Payload, json: &str) -> SequenceHint {
    let outcome = match classify_status(event.status.as_str()) {
        Outcome::Done if matches!(event.success, Lenient::Valid(false)) => Outcome::Failed,
        outcome => outcome,
    };
    let id = event.get_call_id();
    if id.starts_with(SCRIPT_CALL_PREFIX) {
        let fields = wire::parse_payload_fields(json);
        let paths =
            Vec::from_iter(fields["changes"].as_object().into_iter().flatten().map(|(path, _)| &**path));
        let call = ToolCall {
            file: if let [path] = paths[..] { Some(path.into()) } else { None },
            ..tools::build_call(id.into(), tools::PATCH, json!({ "files": paths }))
        };
        let text = ["stdout", "stderr"].map(|name| get_text(&fields[name])).concat();
        add_call(entry, call, build_result(id.into(), text, None, outcome));
    }
    if outcome == Outcome::Done { SequenceHint::PatchApplied } else { SequenceHint::CallEnded }
}

/// Adds the call and the result of an MCP tool, or of a tool that Codex's client provides.
pub fn read_external_call_end(entry: &mut Entry, id: &str, json: &str) -> SequenceHint {
    let fields = wire::parse_payload_fields(json);
    let invocation = fields.get("invocation").unwrap_or(&fields);
    let namespace = match invocation["server"].as_str() {
        Some(server) => format!("mcp__{server}"),
        None => get_text(&fields["namespace"]).into(),
    };
    let name = tools::qualify_name(&namespace, get_text(&invocation["tool"]));
    let result = fields["result"].get("Ok").unwrap_or(&fields["result"]);
    let mut lines = Vec::new();
    for block in result["content"].as_array().or(fields["content_items"].as_array()).into_iter().flatten() {
        match get_text(&block["type"]) {
            "text" | "inputText" => lines.push(get_text(&block["text"]).to_owned()),
            "resource" => {
                lines.extend(["uri", "text"].map(|name| get_text(&block["resource"][name]).to_owned()))
            }
            "resource_link" => lines.push(get_text(&block["uri"]).into()),
            other => ignored::BLOCKS.skip(other, &mut entry.unrecognized),
        }
    }
    // The model receives the structured content, which the text often only summarizes.
    let structured = &result["structuredContent"];
    let is_repeated =
        |line: &String| serde_json::from_str::<Value>(line).is_ok_and(|value| value == *structured);
    if !structured.is_null() && !lines.iter().any(is_repeated) {
        lines.push(structured.to_string());
    }
    let error =
        [&fields["error"]["message"], &fields["error"], &result["Err"]].into_iter().find_map(Value::as_str);
    lines.extend(error.map(String::from));
    let has_failed = error.is_some() || result["isError"] == true || fields["success"] == false;
    let outcome = if has_failed { Outcome::Failed } else { classify_status(get_text(&fields["status"])) };
    let call = tools::build_call(id.into(), &name, invocation["arguments"].clone());
    add_call(entry, call, build_result(id.into(), lines.join("\n"), None, outcome))
}

/// Adds the call and the result of the built-in tool `name`, if a script called it. A direct call has model
/// items for both.
pub fn read_built_in_call_end(entry: &mut Entry, name: &str, id: &str, json: &str) -> SequenceHint {
    const INPUT_FIELDS: [&str; 6] =
        ["query", "path", "prompt", "revisedPrompt", "revised_prompt", "durationMs"];
    const OUTPUT_FIELDS: [&str; 5] = ["results", "savedPath", "saved_path", "failure", "agents_states"];
    if !id.starts_with(SCRIPT_CALL_PREFIX) {
        return SequenceHint::None;
    }
    let fields = wire::parse_payload_fields(json);
    let select_fields = |names: &[&'static str]| {
        Vec::from_iter(names.iter().map(|name| (*name, &fields[name])).filter(|(_, value)| !value.is_null()))
    };
    let input = select_fields(&INPUT_FIELDS).into_iter().map(|(name, value)| (name, value.clone())).collect();
    let output = select_fields(&OUTPUT_FIELDS).into_iter().map(|(_, value)| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    });
    // A call to another agent names its own tool.
    let name = match fields["tool"].as_str() {
        Some("wait") => "wait_agent",
        tool => tool.unwrap_or(name),
    };
    let call = tools::build_call(id.into(), name, input);
    let outcome = classify_status(get_text(&fields["status"]));
    let result = ToolResult {
        agent_id: fields["receiver_thread_ids"][0]
            .as_str()
            .filter(|_| name == tools::SPAWN)
            .map(String::from),
        ..build_result(id.into(), Vec::from_iter(output).join("\n"), None, outcome)
    };
    add_call(entry, call, result)
}

fn add_call(entry: &mut Entry, call: ToolCall, result: ToolResult) -> SequenceHint {
    entry.parts = vec![Part::ToolCall(call), Part::ToolResult(result)];
    SequenceHint::CallEnded
}

fn classify_status(status: &str) -> Outcome {
    match status {
        "declined" => Outcome::Refused,
        "failed" => Outcome::Failed,
        _ => Outcome::Done,
    }
}

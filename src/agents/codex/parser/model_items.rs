//! Parses the items that the model wrote or received, which Codex calls response items.

use serde_json::{Value, json};

use super::sequence::SequenceHint;
use super::wire::{self, Payload};
use super::{ignored, results, tools};
use crate::model::entry::{Entry, Part};
use crate::model::tool_call::{Outcome, ToolCall, ToolResult};

/// Adds the parts of `item`, from the line `json`, to `entry`.
pub fn read_model_item(entry: &mut Entry, item: &mut Payload, json: &str) -> SequenceHint {
    let id = item.get_call_id().to_owned();
    let name = tools::qualify_name(item.namespace.as_str(), item.name.as_str());
    let (part, hint) = match item.r#type.as_str() {
        "function_call" => {
            let parsed = item.arguments.as_str().and_then(|json| serde_json::from_str(json).ok());
            (
                Part::ToolCall(tools::build_call(id, &name, parsed.unwrap_or(item.arguments.take()))),
                SequenceHint::ModelOutput,
            )
        }
        "custom_tool_call" => {
            let hint = if name == tools::SCRIPT { SequenceHint::Script } else { SequenceHint::ModelOutput };
            (Part::ToolCall(tools::build_freeform_call(id, &name, wire::take_string(&mut item.input))), hint)
        }
        "local_shell_call" => (
            Part::ToolCall(tools::build_call(id, "local_shell", item.action.take())),
            SequenceHint::ModelOutput,
        ),
        "tool_search_call" => (
            Part::ToolCall(tools::build_call(id, "tool_search", item.arguments.take())),
            SequenceHint::ModelOutput,
        ),
        "web_search_call" => {
            return add_server_call(
                entry,
                tools::build_call(id, "web_search", item.action.take()),
                Outcome::Done,
            );
        }
        "image_generation_call" => {
            let input = json!({ "prompt": wire::parse_payload_fields(json)["revised_prompt"] });
            let outcome = if item.status.as_str() == "failed" { Outcome::Failed } else { Outcome::Done };
            return add_server_call(entry, tools::build_call(id, "image_generation", input), outcome);
        }
        // An output that answers no call is input from the harness, which an event repeats.
        "function_call_output" if item.call_id.get_str().is_none() => return SequenceHint::None,
        "function_call_output" | "custom_tool_call_output" => {
            let (result, details) =
                results::parse_result(id, wire::read_text(item.output, "", &mut entry.unrecognized));
            (Part::ToolResult(result), SequenceHint::ToolOutput(details))
        }
        "tool_search_output" => {
            let text = list_tool_names(&wire::parse_payload_fields(json)["tools"]).join("\n");
            let result = results::build_result(id, text, None, Outcome::Done);
            (Part::ToolResult(result), SequenceHint::ToolOutput(Default::default()))
        }
        "reasoning" => {
            let texts = [item.summary, item.content]
                .map(|blocks| wire::read_text(blocks, "\n\n", &mut entry.unrecognized));
            (Part::Thinking(texts.join("\n\n").trim().into()), SequenceHint::ModelOutput)
        }
        "agent_message" => {
            let blocks = wire::parse_blocks(item.content);
            let is_encrypted = blocks.iter().any(|block| block.r#type.as_str() == "encrypted_content");
            let text = wire::join_text(blocks, "\n", &mut entry.unrecognized);
            (
                Part::Note([text.trim(), if is_encrypted { " (encrypted)" } else { "" }].concat()),
                SequenceHint::None,
            )
        }
        // Messages are read from the events that repeat them.
        "message" if item.role.as_str() == "assistant" => return SequenceHint::ModelOutput,
        "message" => return SequenceHint::None,
        other => {
            ignored::MODEL_ITEMS.skip(other, &mut entry.unrecognized);
            return SequenceHint::None;
        }
    };
    entry.parts = vec![part];
    hint
}

/// Adds a `call` that ran at the API, and its result, whose text is not recorded.
fn add_server_call(entry: &mut Entry, call: ToolCall, outcome: Outcome) -> SequenceHint {
    let result = ToolResult {
        by_server: true,
        ..results::build_result(call.id.clone(), String::new(), None, outcome)
    };
    entry.parts = vec![Part::ToolCall(call), Part::ToolResult(result)];
    SequenceHint::ModelOutput
}

/// Lists the names of the tools in `definitions`, each of which may be a namespace of tools.
fn list_tool_names(definitions: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for definition in definitions.as_array().into_iter().flatten() {
        let name = definition["name"].as_str().unwrap_or("");
        match definition["tools"].as_array() {
            Some(members) => names.extend(
                members
                    .iter()
                    .filter_map(|tool| Some(tools::qualify_name(name, tool["name"].as_str()?).into())),
            ),
            None => names.push(name.into()),
        }
    }
    names
}

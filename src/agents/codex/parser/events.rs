//! Parses Codex's events. The legacy format has an event type for each kind of content; the paginated format
//! has `item_completed`, with an item that is named in upper camel case.

use std::fmt::Write;
use std::mem::take;

use serde_json::Value;

use super::call_events::{read_built_in_call_end, read_command_end, read_external_call_end, read_patch_end};
use super::sequence::SequenceHint;
use super::wire::{self, Payload, get_text, take_string};
use super::{errors, ignored, user_text};
use crate::agents::coverage::{ERROR_CODES, TypeFamily};
use crate::model::api_error::ErrorCode;
use crate::model::entry::{Entry, Part};
use crate::model::progress::Rewind;
use crate::util::text::{format_count, hash_trimmed_text};

/// The last reply of an imported session.
const IMPORT_MARKER: &str = "<EXTERNAL SESSION IMPORTED>";

/// Adds the parts of `event`, from the line `json`, to `entry`.
pub fn read_event(entry: &mut Entry, event: &mut Payload, json: &str) -> SequenceHint {
    match take(&mut event.item).into_option() {
        Some(mut item) if event.r#type.as_str() == "item_completed" => {
            read_variant(entry, &mut item.0, &ignored::TURN_ITEMS, json)
        }
        _ => read_variant(entry, event, &ignored::EVENTS, json),
    }
}

/// Adds the parts of `event`, which is an event or a completed item, as its `family` says.
fn read_variant(entry: &mut Entry, event: &mut Payload, family: &TypeFamily, json: &str) -> SequenceHint {
    let kind = take(&mut event.r#type);
    let id = event.get_call_id();
    match kind.as_str() {
        "UserMessage" => {
            let blocks = wire::parse_blocks(event.content);
            let image_count = blocks.iter().filter(|block| block.r#type.as_str().ends_with("image")).count();
            let text = wire::join_text(blocks, "", &mut entry.unrecognized);
            add_prompt(entry, text, image_count)
        }
        "user_message" => {
            let image_counts = [event.images, event.local_images].map(|list| wire::parse_blocks(list).len());
            add_prompt(entry, take_string(&mut event.message), image_counts.iter().sum())
        }
        "AgentMessage" => {
            let text = wire::read_text(event.content, "", &mut entry.unrecognized);
            add_reply(entry, text, event)
        }
        "agent_message" => add_reply(entry, take_string(&mut event.message), event),
        "Plan" => add_reply(entry, take_string(&mut event.text), event),
        "HookPrompt" => {
            let fields = wire::parse_payload_fields(json);
            let texts =
                fields["fragments"].as_array().into_iter().flatten().map(|part| get_text(&part["text"]));
            add_note(entry, Vec::from_iter(texts).join("\n"))
        }
        "FunctionCallOutput" => {
            let text = wire::read_text(event.output, "\n", &mut entry.unrecognized);
            add_note(entry, text)
        }
        "warning" | "guardian_warning" | "undo_completed" => add_note(entry, take_string(&mut event.message)),

        "CommandExecution" | "exec_command_end" => read_command_end(entry, event),
        "FileChange" | "patch_apply_end" => read_patch_end(entry, event, json),
        "McpToolCall" | "mcp_tool_call_end" | "DynamicToolCall" | "dynamic_tool_call_response" => {
            read_external_call_end(entry, id, json)
        }
        "web_search_end" => read_built_in_call_end(entry, "web_search", id, json),
        "image_generation_end" => read_built_in_call_end(entry, "image_generation", id, json),
        "ImageView" => read_built_in_call_end(entry, "view_image", id, json),
        "CollabAgentToolCall" => read_built_in_call_end(entry, "collaboration", id, json),
        "Extension" => match event.kind.as_str() {
            "web.search" => read_built_in_call_end(entry, "web_search", id, json),
            "image_gen.generation" => read_built_in_call_end(entry, "image_generation", id, json),
            "clock.sleep" => read_built_in_call_end(entry, "sleep", id, json),
            other => skip_variant(entry, &ignored::EXTENSIONS, other),
        },
        "SubAgentActivity" | "sub_agent_activity" => match event.kind.as_str() {
            "started" => SequenceHint::SubagentSpawned {
                call_id: event.event_id.get_str().unwrap_or(id).into(),
                subagent_id: event.agent_thread_id.as_str().into(),
            },
            other => skip_variant(entry, &ignored::SUBAGENT_ACTIVITIES, other),
        },

        "task_started" | "turn_started" => {
            entry.parts.push(Part::Request);
            SequenceHint::TurnStarted { id: take_string(&mut event.turn_id) }
        }
        "task_complete" | "turn_complete" | "turn_aborted" if event.error.is_object() => {
            add_api_failure(entry, get_text(&event.error["message"]), &event.error["codex_error_info"])
        }
        "task_complete" | "turn_complete" => {
            entry.parts.push(Part::TurnEnd { background_agents: 0 });
            SequenceHint::TurnEnded { is_aborted: false }
        }
        "turn_aborted" => read_abort(entry, event.reason.as_str()),
        "error" => add_api_failure(entry, event.message.as_str(), &event.codex_error_info),
        "thread_settings_applied" => SequenceHint::ServiceTier(take_string(
            &mut take(&mut event.thread_settings).unwrap_or_default().service_tier,
        )),
        "token_count" => {
            if let Some(snapshot) = take(&mut event.rate_limits).into_option() {
                entry.rate_limits = snapshot.0.into_readings(entry.ts);
            }
            let info = take(&mut event.info).unwrap_or_default();
            let [total, last] = [info.total_token_usage, info.last_token_usage]
                .map(|counts| Some(counts.into_option()?.0.into_tokens()));
            total.map_or(SequenceHint::None, |total| SequenceHint::UsageTotal { total, last })
        }

        "EnteredReviewMode" | "entered_review_mode" => {
            let fields = wire::parse_payload_fields(json);
            add_note(
                entry,
                format!("Review: {}", fields["user_facing_hint"].as_str().unwrap_or("requested")),
            );
            SequenceHint::ReviewStarted
        }
        "ExitedReviewMode" | "exited_review_mode" => {
            let fields = wire::parse_payload_fields(json);
            // A version that gives the event an id also writes the findings as a reply.
            if id.is_empty() && fields["item_id"].is_null() {
                add_reply(entry, format_review(&fields["review_output"]), event);
            }
            SequenceHint::ReviewEnded
        }
        "thread_goal_updated" => read_goal(entry, &wire::parse_payload_fields(json)),
        "thread_rolled_back" => {
            let turn_count = take(&mut event.num_turns).into_option().unwrap_or(0).max(0) as usize;
            entry.rewind = Some(Rewind::Prompts(turn_count));
            add_note(entry, format!("Rolled back {}.", format_count(turn_count, "turn")))
        }
        "thread_name_updated" => {
            let name = take(&mut event.thread_name).into_non_empty_string();
            entry.parts.extend(name.map(|text| Part::Title { text, by_user: true }));
            SequenceHint::None
        }
        other => skip_variant(entry, family, other),
    }
}

/// Accounts for the variant `name` of `family`, which is not parsed.
pub fn skip_variant(entry: &mut Entry, family: &TypeFamily, name: &str) -> SequenceHint {
    family.skip(name, &mut entry.unrecognized);
    SequenceHint::None
}

pub fn add_prompt(entry: &mut Entry, text: String, image_count: usize) -> SequenceHint {
    entry.parts = user_text::parse_parts(text);
    entry.parts.extend(std::iter::repeat_n(Part::Image, image_count));
    SequenceHint::None
}

/// Adds `text`, the message in `event`, as a reply.
pub fn add_reply(entry: &mut Entry, text: String, event: &Payload) -> SequenceHint {
    if text == IMPORT_MARKER {
        return add_note(entry, "The messages above were imported from another agent.".into());
    }
    if !text.is_empty() {
        let continues = matches!(event.phase.as_str(), "commentary" | "partial_answer")
            || event.delivery.as_str() == "async";
        entry.parts = vec![Part::Reply { text, continues }];
    }
    SequenceHint::ModelOutput
}

pub fn add_note(entry: &mut Entry, text: String) -> SequenceHint {
    if !text.is_empty() {
        entry.parts.push(Part::Note(text));
    }
    SequenceHint::None
}

/// Adds an API error. `info` is its code, or an object whose one field has that name and holds the HTTP status.
fn add_api_failure(entry: &mut Entry, message: &str, info: &Value) -> SequenceHint {
    let variant = info.as_object().and_then(|fields| fields.iter().next());
    let status = variant.and_then(|(_, details)| details["http_status_code"].as_i64());
    let name = info.as_str().or(variant.map(|(name, _)| name.as_str())).unwrap_or("");
    let code = errors::parse_error_code(name);
    if code == ErrorCode::Unrecognized {
        ERROR_CODES.skip(name, &mut entry.unrecognized);
    }
    entry.parts.push(Part::from_api_error(code, status, message.into()));
    SequenceHint::TurnEnded { is_aborted: false }
}

/// Adds the end of a turn that was aborted for `reason`.
fn read_abort(entry: &mut Entry, reason: &str) -> SequenceHint {
    let description = match reason {
        "interrupted" | "" => None,
        "replaced" => Some("A new turn replaced this one."),
        "review_ended" => Some("The review ended."),
        "budget_limited" => Some("The token budget is spent."),
        other => {
            ignored::ABORT_REASONS.skip(other, &mut entry.unrecognized);
            None
        }
    };
    entry.parts.push(description.map_or(Part::Interrupt, |text| Part::Note(text.into())));
    SequenceHint::TurnEnded { is_aborted: true }
}

/// Adds the goal in the `fields` of its update. One that the user sets, outside a turn, is a prompt.
fn read_goal(entry: &mut Entry, fields: &Value) -> SequenceHint {
    let [objective, status] = ["objective", "status"].map(|name| get_text(&fields["goal"][name]));
    if status == "active" && fields["turnId"].is_null() && !objective.is_empty() {
        entry.parts.push(Part::Prompt(objective.into()));
    } else {
        add_note(entry, format!("Goal ({status}): {objective}"));
    }
    SequenceHint::GoalUpdated { key: hash_trimmed_text(&format!("{status} {objective}")) }
}

/// Formats the explanation and the findings of a `review`.
fn format_review(review: &Value) -> String {
    let mut text = get_text(&review["overall_explanation"]).to_owned();
    for finding in review["findings"].as_array().into_iter().flatten() {
        let location = &finding["code_location"];
        let [title, path, body] =
            [&finding["title"], &location["absolute_file_path"], &finding["body"]].map(get_text);
        let _ = write!(text, "\n\n- {title} ({path}:{})\n  {body}", location["line_range"]["start"]);
    }
    text.trim().into()
}

//! Parses the lines of Claude Code's transcripts.

use serde_json::Value;

use super::user_text::{self, convert_prompts_to_notes, is_slash_command};
use super::{details, errors, ignored, tools, usage, wire};
use crate::agents::claude::process::is_headless;
use crate::agents::coverage::ERROR_CODES;
use crate::model::api_error::ErrorCode;
use crate::model::entry::{Entry, Part};
use crate::model::tool_call::ToolResult;
use crate::model::usage::Usage;
use crate::util::json::{Lenient, LenientStr, Object, parse_json};
use crate::util::time;

pub fn parse_entry(json: &str) -> serde_json::Result<Entry> {
    let mut entry = Entry::from(parse_json::<wire::Line>(json)?);
    details::complete_tool_results(&mut entry.parts, json);
    Ok(entry)
}

impl From<wire::Line<'_>> for Entry {
    fn from(mut line: wire::Line) -> Self {
        use std::mem::take;
        let mut entry = Self {
            uuid: take(&mut line.uuid).into_non_empty_string(),
            parent: take(&mut line.parent_uuid)
                .into_non_empty_string()
                .or(take(&mut line.logical_parent_uuid).into_non_empty_string()),
            ts: time::parse_rfc3339(line.timestamp.as_str()),
            session_id: take(&mut line.session_id).into_non_empty_string(),
            cwd: take(&mut line.cwd).into_non_empty_string(),
            directory_change: super::progress::parse_directory_change(&line),
            git_branch: take(&mut line.git_branch).into_non_empty_string(),
            version: take(&mut line.version).into_non_empty_string(),
            plan: take(&mut line.slug).into_non_empty_string(),
            headless: is_headless(line.entrypoint.as_str()),
            entrypoint: take(&mut line.entrypoint).into_non_empty_string(),
            sidechain: line.is_sidechain.is_true(),
            forked: line.forked_from.is_some(),
            speaker: crate::agents::claude::SPEAKER,
            ..Self::default()
        };
        match take(&mut line.r#type).as_str() {
            "user" => entry.parts = parse_user_parts(line, entry.sidechain, &mut entry.unrecognized),
            "assistant" => read_assistant_line(&mut entry, line),
            "progress" => {
                entry.parts = take_relayed_parts(&mut line, &mut entry.unrecognized);
                let relayed = line.data.unwrap_or_default().message.unwrap_or_default();
                let defaults = Usage {
                    relayed: true,
                    request_id: relayed.request_id.into_non_empty_string(),
                    ..Usage::default()
                };
                entry.usage = usage::take_usage(&mut relayed.message.unwrap_or_default(), defaults);
            }
            "system" => entry.parts = parse_system_parts(line, &mut entry.unrecognized),
            "attachment" => {
                entry.parts = parse_attachment(*line.attachment.unwrap_or_default(), &mut entry.unrecognized)
            }
            "queue-operation" => entry.parts = parse_queue_operation(line, &mut entry.unrecognized),
            // The last line of `claude -p --output-format stream-json`. A workflow's `result` has no subtype.
            "result" if !line.subtype.as_str().is_empty() => {
                entry.headless = true;
                if line.subtype.as_str() == "error_max_turns" {
                    entry.parts.push(Part::TurnLimit);
                }
                entry.parts.push(Part::Closed { cost: line.result_cost.into_option(), ts: entry.ts });
            }
            kind => entry.parts.extend(parse_metadata_part(kind, line, &mut entry.unrecognized)),
        }
        entry
    }
}

/// Sets the parts and the usage of `entry` from its `assistant` `line`.
fn read_assistant_line(entry: &mut Entry, line: wire::Line) {
    let mut message = line.message.unwrap_or_default();
    let is_synthetic = message.model.as_str() == "<synthetic>";
    let message_id = entry.uuid.clone().unwrap_or_default();
    let request_id = line.request_id.into_non_empty_string();
    entry.usage = usage::take_usage(&mut message, Usage { message_id, request_id, ..Usage::default() });
    // A log of `--output-format stream-json` can lack the flag.
    if line.is_api_error_message.into_option().unwrap_or(is_synthetic && line.error.is_string()) {
        let name = line.error.as_str().unwrap_or("");
        let code = errors::parse_error_code(name);
        if code == ErrorCode::Unrecognized {
            ERROR_CODES.skip(name, &mut entry.unrecognized);
        }
        let text = message.content.into_text(&mut entry.unrecognized);
        entry.parts.push(Part::from_api_error(code, line.api_error_status.into_option(), text));
        return;
    }
    let continues = message.stop_reason.as_str() == "tool_use";
    entry.parts.extend(message.content.into_blocks().filter_map(|block| match block.r#type.as_str() {
        "text" if is_synthetic => block.text.into_non_empty_string().map(Part::Note),
        "text" => block.text.into_non_empty_string().map(|text| Part::Reply { text, continues }),
        "thinking" => Some(Part::Thinking(block.thinking.into_string().unwrap_or_default())),
        _ => parse_tool_block(block, &mut entry.unrecognized),
    }));
}

/// Parses a `block` that is a tool call or a tool result. Skips any other.
fn parse_tool_block(block: wire::Block, unrecognized: &mut Vec<String>) -> Option<Part> {
    let to_string = |field: LenientStr| field.into_string().unwrap_or_default();
    match block.r#type.as_str() {
        kind if kind.ends_with("tool_use") => {
            Some(Part::ToolCall(tools::build_call(to_string(block.id), to_string(block.name), block.input)))
        }
        "tool_result" => Some(Part::ToolResult(tools::build_result(
            to_string(block.tool_use_id),
            block.content.into_text(unrecognized),
            block.is_error.is_true(),
        ))),
        // Each server tool has its own shape of result, which `details` reads.
        kind if kind.ends_with("_tool_result") => Some(Part::ToolResult(ToolResult {
            by_server: true,
            ..tools::build_result(to_string(block.tool_use_id), String::new(), block.is_error.is_true())
        })),
        other => {
            ignored::BLOCKS.skip(other, unrecognized);
            None
        }
    }
}

/// Takes from a `progress` `line` the subagent's calls and results, as copies of those in its own transcript.
fn take_relayed_parts(line: &mut wire::Line, unrecognized: &mut Vec<String>) -> Vec<Part> {
    let Lenient::Valid(Object(progress)) = &mut line.data else {
        ignored::PROGRESS_TYPES.skip("", unrecognized);
        return Vec::new();
    };
    if !matches!(progress.r#type.as_str(), "agent_progress" | "skill_progress") {
        ignored::PROGRESS_TYPES.skip(progress.r#type.as_str(), unrecognized);
    }
    let Lenient::Valid(Object(wrapped)) = &mut progress.message else { return Vec::new() };
    let Lenient::Valid(Object(message)) = &mut wrapped.message else { return Vec::new() };
    let file = format!("agent-{}.jsonl", progress.agent_id.as_str());
    let blocks = std::mem::take(&mut message.content).into_blocks();
    let parts = blocks
        .filter(|block| !matches!(block.r#type.as_str(), "text" | "thinking"))
        .filter_map(|block| parse_tool_block(block, unrecognized));
    parts.map(|part| Part::CopyOf { file: file.clone(), part: Box::new(part) }).collect()
}

/// Whether a message's `origin` names a sender other than a person.
fn is_automated_origin(origin: &Value) -> bool {
    let kind = origin["kind"].as_str().unwrap_or("");
    origin.get("from").is_some()
        || ["peer", "task", "coordinator", "hook", "agent", "auto", "sched", "system"]
            .iter()
            .any(|prefix| kind.starts_with(prefix))
}

/// Parses the content of a `user` `line`. Text that no person typed becomes a note.
fn parse_user_parts(line: wire::Line, is_sidechain: bool, unrecognized: &mut Vec<String>) -> Vec<Part> {
    let tool_use_result = line.tool_use_result.unwrap_or_default();
    let is_background_launch = tool_use_result.status.as_str() == "async_launched";
    let agent_id = tool_use_result.agent_id.into_non_empty_string();
    let is_automated = is_automated_origin(&line.origin);
    let mut parts = Vec::new();
    for block in line.message.unwrap_or_default().content.into_blocks() {
        let text = block.text.as_str();
        match block.r#type.as_str() {
            "image" => parts.push(Part::Image),
            "text" if line.is_compact_summary.is_true() => parts.push(user_text::parse_compaction(text)),
            "text" if !line.is_meta.is_true() => parts.extend(user_text::parse_parts(text)),
            "text" if is_automated || user_text::is_automated_message(text) => {
                parts.extend(convert_prompts_to_notes(user_text::parse_parts(text)))
            }
            // The expansion of a slash command or a skill, or a reminder to the model.
            "text" => {}
            _ => {
                let Some(Part::ToolResult(mut result)) = parse_tool_block(block, unrecognized) else {
                    continue;
                };
                result.agent_id.clone_from(&agent_id);
                result.launched = is_background_launch;
                let job = result.text.strip_prefix("Command running in background with ID: ");
                result.job_id = job.and_then(|rest| rest.split(['.', ' ']).next()).map(Into::into);
                result.numbered = tool_use_result.file.is_some();
                let feedback = tools::take_feedback(&mut result);
                parts.push(Part::ToolResult(result));
                parts.extend(feedback);
            }
        }
    }
    if is_sidechain || is_automated || line.prompt_source.as_str() == "system" {
        convert_prompts_to_notes(parts)
    } else {
        parts
    }
}

/// Parses the prompts that a `queue-operation` `line` adds or withdraws.
fn parse_queue_operation(line: wire::Line, unrecognized: &mut Vec<String>) -> Vec<Part> {
    let wrap = match line.operation.as_str() {
        "enqueue" => Part::Queued,
        "popAll" | "popOne" => Part::TakenBack,
        other => {
            ignored::QUEUE_OPERATIONS.skip(other, unrecognized);
            return Vec::new();
        }
    };
    let parts = user_text::parse_parts(&line.content.into_text(unrecognized)).into_iter();
    let texts = parts.filter_map(|part| if let Part::Prompt(text) = part { Some(text) } else { None });
    texts.filter(|text| !is_slash_command(text)).map(wrap).collect()
}

fn parse_attachment(attachment: wire::Attachment, unrecognized: &mut Vec<String>) -> Vec<Part> {
    match attachment.r#type.as_str() {
        "queued_command" => {
            let parts = user_text::parse_parts(&attachment.prompt.into_text(unrecognized));
            let is_automated = is_automated_origin(&attachment.origin)
                || attachment.command_mode.as_str().ends_with("notification");
            if is_automated { convert_prompts_to_notes(parts) } else { parts }
        }
        "max_turns_reached" => vec![Part::TurnLimit],
        other => {
            ignored::ATTACHMENTS.skip(other, unrecognized);
            Vec::new()
        }
    }
}

/// Parses a `system` `line`: a notice to the user, the end of a turn, or an API error.
fn parse_system_parts(line: wire::Line, unrecognized: &mut Vec<String>) -> Vec<Part> {
    match line.subtype.as_str() {
        "local_command"
        | "local_command_output"
        | "away_summary"
        | "informational"
        | "scheduled_task_fire"
        | "api_refusal"
        | "model_refusal_fallback"
        | "model_refusal_no_fallback"
        | "session_writes_lost" => {
            convert_prompts_to_notes(user_text::parse_parts(&line.content.into_text(unrecognized)))
        }
        "turn_duration" => {
            vec![Part::TurnEnd {
                background_agents: line.pending_background_agent_count.into_option().unwrap_or(0),
            }]
        }
        // Claude Code writes this record when it is about to retry.
        "api_error" | "error" => {
            let text = line.error["formatted"].as_str().unwrap_or("API error").into();
            vec![Part::from_api_error(ErrorCode::Transient, line.error["status"].as_i64(), text)]
        }
        other => {
            ignored::SYSTEM_SUBTYPES.skip(other, unrecognized);
            Vec::new()
        }
    }
}

/// Parses a `line` of type `kind` that has no message text, such as a title.
fn parse_metadata_part(kind: &str, line: wire::Line, unrecognized: &mut Vec<String>) -> Option<Part> {
    match kind {
        "api-request" => {
            matches!(line.query_source.as_str(), "repl_main_thread" | "sdk").then_some(Part::Request)
        }
        "custom-title" => {
            Some(Part::Title { text: line.custom_title.into_non_empty_string()?, by_user: true })
        }
        "ai-title" => Some(Part::Title { text: line.ai_title.into_non_empty_string()?, by_user: false }),
        "summary" => Some(Part::Summary {
            text: line.summary.into_non_empty_string()?,
            leaf: line.leaf_uuid.into_non_empty_string()?,
        }),
        "cost-state" => {
            let ts = line
                .start_time
                .into_option()
                .zip(line.total_duration.into_option())
                .map(|(start, duration)| (start + duration) / 1000.0);
            Some(Part::Closed { cost: line.total_cost.into_option(), ts })
        }
        other => {
            ignored::RECORDS.skip(other, unrecognized);
            None
        }
    }
}

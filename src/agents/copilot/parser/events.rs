//! Converts one of Copilot's events to an entry.

use super::sequence::Hint;
use super::wire::{Data, Event};
use super::{ignored, tools, usage};
use crate::model::api_error::{ApiError, ErrorCode};
use crate::model::entry::{Entry, ParserHint, Part};
use crate::model::progress::DirectoryChange;
use crate::model::verdict::Cause;
use crate::util::json::LenientStr;
use crate::util::time;

pub fn read_event(event: Event) -> Entry {
    let data = event.data.unwrap_or_default();
    let ts = time::parse_rfc3339(event.timestamp.as_str());
    let mut entry = Entry {
        uuid: event.id.into_non_empty_string(),
        parent: event.parent_id.into_non_empty_string(),
        ts,
        ordinal: ts.map(|ts| time::to_millisecond_key(Some(ts))),
        sidechain: event.agent_id.get_str().or(data.parent_tool_call_id.get_str()).is_some(),
        speaker: "Copilot",
        ..Entry::default()
    };
    entry.parser_hint =
        read_data(&mut entry, event.r#type.as_str(), data).map(ParserHint::new).unwrap_or_default();
    entry
}

/// Adds the `data` of an event of type `kind` to `entry`.
fn read_data(entry: &mut Entry, kind: &str, data: Data) -> Option<Hint> {
    match kind {
        "session.start" | "session.resume" => {
            entry.cwd = data.context["cwd"].as_str().map(Into::into);
            entry.git_branch = data.context["branch"].as_str().map(Into::into);
            entry.version = data.copilot_version.into_non_empty_string();
            let model = data.selected_model.into_non_empty_string();
            return if kind == "session.start" { Some(Hint::Start(model)) } else { model.map(Hint::Model) };
        }
        "session.context_changed" => {
            entry.git_branch = data.branch.into_non_empty_string();
            let to_change = |to| Box::new(DirectoryChange { to, worktree_of: None });
            entry.directory_change = data.cwd.into_non_empty_string().map(to_change);
        }
        "session.model_change" => return data.new_model.into_non_empty_string().map(Hint::Model),
        "user.message" => read_prompt(entry, data),
        "assistant.message" => return read_reply(entry, data),
        "assistant.reasoning" => entry.parts.extend(data.content.into_non_empty_string().map(Part::Thinking)),
        "tool.execution_start" => entry.parts.push(Part::ToolCall(tools::build_call(data))),
        "tool.user_requested" => {
            let command = data.arguments["command"].as_str().unwrap_or(data.tool_name.as_str());
            entry.parts.push(Part::Command(format!("!{command}")));
        }
        "tool.execution_complete" => entry.parts.push(tools::parse_result(data)),
        "session.usage_record" => {
            entry.usage = usage::build_usage(entry, &data.usage, None);
            return Some(Hint::UsageRecord);
        }
        "session.compaction_complete" => {
            entry.usage = usage::build_usage(entry, &data.compaction_tokens_used, data.model.get_str());
            entry.parts.extend(data.summary_content.into_non_empty_string().map(Part::Compaction));
        }
        "session.task_complete" => {
            entry.parts.extend(
                data.summary.into_non_empty_string().map(|text| Part::Reply { text, continues: false }),
            );
            entry.parts.push(Part::TurnEnd { background_agents: 0 });
        }
        "abort" if data.reason.as_str() == "autopilot_credit_limit" => {
            let text = "Autopilot reached its credit limit.".into();
            entry.parts.push(Part::from_api_error(ErrorCode::Permanent(Cause::Budget), None, text));
        }
        "abort" => entry.parts.push(Part::Interrupt),
        "session.error" => {
            let code = parse_error_type(data.error_type.as_str());
            entry.parts.push(Part::from_api_error(
                code,
                data.status_code.into_option(),
                data.message.as_str().into(),
            ));
        }
        "session.shutdown" => {
            entry.parts.push(Part::Closed { cost: None, ts: entry.ts });
            return Some(Hint::Shutdown(usage::parse_model_totals(&data.model_metrics)));
        }
        "session.info" | "session.warning" => {
            let is_rewind = data.info_type.as_str() == "rewind";
            add_note(entry, data.message);
            return is_rewind.then_some(Hint::Rewind);
        }
        "system.notification" => add_note(entry, data.content),
        // A compaction's request, which repeats the conversation.
        _ if kind.starts_with("model.") => {}
        other => ignored::EVENTS.skip(other, &mut entry.unrecognized),
    }
    None
}

fn add_note(entry: &mut Entry, text: LenientStr) {
    entry.parts.extend(text.into_non_empty_string().map(Part::Note));
}

/// Adds a prompt, or a note if Copilot itself wrote the message, as it does for a skill or a subagent.
fn read_prompt(entry: &mut Entry, data: Data) {
    let origin = data.source.as_str().split('-').next();
    let is_from_user = matches!(origin, Some("" | "user" | "command" | "schedule"));
    if !is_from_user || entry.sidechain || data.is_autopilot_continuation.is_true() {
        return add_note(entry, data.content);
    }
    entry.parts.push(Part::Prompt(data.content.as_str().into()));
    for attachment in data.attachments.as_array().into_iter().flatten() {
        if attachment["mimeType"].as_str().is_some_and(|mime| mime.starts_with("image/")) {
            entry.parts.push(Part::Image);
        }
    }
}

/// Adds a reply. Its calls are read from their own events.
fn read_reply(entry: &mut Entry, data: Data) -> Option<Hint> {
    let has_calls = data.tool_requests.into_option().is_some_and(|len| len.0 > 0);
    let continues = has_calls || data.phase.as_str() == "commentary";
    entry.parts.extend(data.reasoning_text.into_non_empty_string().map(Part::Thinking));
    entry.parts.extend(data.content.into_non_empty_string().map(|text| Part::Reply { text, continues }));
    if !continues {
        entry.parts.push(Part::TurnEnd { background_agents: 0 });
    }
    Some(Hint::Reply {
        output_tokens: data.output_tokens.into_option()?,
        model: data.model.into_non_empty_string(),
    })
}

fn parse_error_type(error_type: &str) -> ErrorCode {
    match error_type {
        "rate_limit" => ErrorCode::Kind(ApiError::RateLimit),
        "quota" => ErrorCode::Kind(ApiError::Billing),
        "context_limit" => ErrorCode::Kind(ApiError::ContextOverflow),
        "authentication" | "authorization" => ErrorCode::Kind(ApiError::Auth),
        _ => ErrorCode::Unspecific,
    }
}

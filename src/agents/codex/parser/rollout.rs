//! Parses the lines of a rollout. Whatever depends on earlier lines is left to
//! [`RolloutSequencer`](super::sequence::RolloutSequencer).
//!
//! Codex writes most content twice: as a model item, and as an event. Messages are read from the events,
//! which have no boilerplate. Reasoning and calls are read from the model items, which both formats share.

use std::mem::take;

use serde_json::Value;

use super::events::{add_note, read_event, skip_variant};
use super::sequence::{SequenceHint, ThreadHeader};
use super::wire::{self, Line, Payload, get_text, take_string};
use super::{first_format, ignored, model_items, results, tools, usage};
use crate::model::entry::{Entry, Part};
use crate::model::progress::Rewind;
use crate::model::tool_call::Outcome;
use crate::util::json::{Lenient, Object, parse_valid_json};
use crate::util::text::hash_trimmed_text;
use crate::util::time;

pub const SPEAKER: &str = "Codex";
const COMPACTION_PREFIX: &str = "Another language model started to solve this problem";

/// Whether an `originator` names a run with no terminal interface.
pub fn is_headless(originator: &str) -> bool {
    originator == "codex_exec" || originator.starts_with("codex") && originator.contains("sdk")
}

/// Fails unless `json` is an object.
pub fn parse_entry(json: &str) -> serde_json::Result<Entry> {
    let mut line: Line = parse_valid_json(json)?;
    let mut entry = Entry {
        ts: time::parse_rfc3339(line.timestamp.as_str()),
        ordinal: line.ordinal.into_option(),
        speaker: SPEAKER,
        ..Entry::default()
    };
    let hint = match &mut line.payload {
        Lenient::Valid(Object(payload)) => read_record(&mut entry, line.r#type.as_str(), payload, json),
        _ => first_format::read_bare_line(&mut entry, json)?,
    };
    entry.parser_hint = hint.into_hint();
    Ok(entry)
}

/// Adds the `payload` of the line `json`, a record of type `kind`, to `entry`.
fn read_record(entry: &mut Entry, kind: &str, payload: &mut Payload, json: &str) -> SequenceHint {
    match kind {
        "response_item" => model_items::read_model_item(entry, payload, json),
        "event_msg" => read_event(entry, payload, json),
        "session_meta" => read_session_meta(entry, take(payload)),
        "turn_context" => {
            entry.cwd = take(&mut payload.cwd).into_non_empty_string();
            SequenceHint::Settings { model: take(&mut payload.model).into_non_empty_string() }
        }
        "token_usage_record" => read_usage(entry, payload),
        "compacted" => {
            entry.parts.push(parse_compaction(payload.message.as_str()));
            SequenceHint::None
        }
        "inter_agent_communication" => {
            let text = wire::read_text(payload.content, "\n", &mut entry.unrecognized);
            add_note(entry, text)
        }
        "retained_context" => match payload.r#type.as_str() {
            "verified_answer" => read_answers(entry, &wire::parse_payload_fields(json)),
            other => skip_variant(entry, &ignored::RETAINED_CONTEXT, other),
        },
        "realtime_item" => match payload.r#type.as_str() {
            "transcript_segment" => {
                add_note(entry, format!("Spoken by the {}: {}", payload.role.as_str(), payload.text.as_str()))
            }
            other => skip_variant(entry, &ignored::REALTIME_ITEMS, other),
        },
        other => skip_variant(entry, &ignored::RECORDS, other),
    }
}

/// Sets the metadata of `entry` from a `session_meta` payload.
fn read_session_meta(entry: &mut Entry, mut meta: Payload) -> SequenceHint {
    let get_string = |value: &Value| value.as_str().map(String::from);
    let id = take_string(&mut meta.id);
    let spawned_by = get_string(&meta.source["subagent"]["thread_spawn"]["parent_thread_id"]);
    let root_id = meta.session_id.into_non_empty_string().filter(|root_id| *root_id != id);
    let subagent_of =
        meta.parent_thread_id.into_non_empty_string().or(spawned_by).map(|parent| root_id.unwrap_or(parent));
    entry.headless = is_headless(meta.originator.as_str());
    entry.cwd = meta.cwd.into_non_empty_string();
    entry.version = meta.cli_version.into_non_empty_string();
    entry.entrypoint = meta.originator.into_non_empty_string();
    entry.rewind = meta.history_base["end_ordinal_exclusive"].as_i64().map(Rewind::ToOrdinal);
    read_git_info(entry, &meta.git);
    let header = ThreadHeader {
        id,
        forked_from: meta.forked_from_id.into_non_empty_string(),
        history_rollout_id: get_string(&meta.history_base["thread_id"]),
        history_end_offset: meta.history_base["end_byte_offset"].as_i64(),
        first_own_ordinal: meta.subagent_history_start_ordinal.into_option(),
        subagent_of,
    };
    let note = match &header.forked_from {
        _ if header.subagent_of.is_some() => None,
        Some(parent_id) => {
            Some(format!("Forked from conversation {parent_id}, which has the earlier messages."))
        }
        None => header.history_rollout_id.as_ref().map(|_| "Reverted to an earlier turn.".into()),
    };
    entry.parts.extend(note.map(Part::Note));
    SequenceHint::Header(Box::new(header))
}

/// Sets the branch and the remote of `entry` from a header's `git` object.
pub fn read_git_info(entry: &mut Entry, git: &Value) {
    entry.git_branch = git["branch"].as_str().map(String::from);
    entry.remote_key = git["repository_url"].as_str().filter(|url| !url.is_empty()).map(hash_trimmed_text);
}

/// Sets the usage of `entry` from a `token_usage_record`. A short response id is made unique with the turn's
/// id.
fn read_usage(entry: &mut Entry, record: &mut Payload) -> SequenceHint {
    let Some(counts) = take(&mut record.usage).into_option() else { return SequenceHint::None };
    let mut id = take_string(&mut record.response_id);
    if id.len() < tools::MIN_RANDOM_ID_LEN {
        if id.is_empty() {
            let thread_total: i64 =
                take(&mut record.thread_token_usage).unwrap_or_default().into_tokens().iter().sum();
            id = thread_total.to_string();
        }
        let turn_id =
            take(&mut record.turn_id).into_non_empty_string().unwrap_or_else(|| format!("{:?}", entry.ts));
        id = format!("{turn_id}/{id}");
    }
    let model = take(&mut record.model).into_non_empty_string();
    entry.usage = Some(usage::build_usage(id, model, counts.0.into_tokens()));
    SequenceHint::None
}

/// Adds each question in `fields`, followed by the user's answer, as the result of the call that asked.
fn read_answers(entry: &mut Entry, fields: &Value) -> SequenceHint {
    let format_answer =
        |pair: &Value| format!("{}\n→ {}\n", get_text(&pair["question"]), get_text(&pair["answer"]));
    let text = fields["questions"].as_array().into_iter().flatten().map(format_answer).collect();
    let result = results::build_result(get_text(&fields["call_id"]).into(), text, None, Outcome::Done);
    entry.parts.push(Part::ToolResult(result));
    SequenceHint::Answer
}

/// Converts `message` to a compaction, without the preamble of its summary. A server-side compaction has no
/// readable summary.
fn parse_compaction(message: &str) -> Part {
    let summary = message.strip_prefix(COMPACTION_PREFIX).and_then(|rest| rest.split_once('\n'));
    Part::Compaction(summary.map_or(message, |(_, summary)| summary).trim().into())
}

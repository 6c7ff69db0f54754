//! Finds the last turn boundary in a rollout. Codex records both ends of a turn, but never the end of a run.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::rollout::is_headless;
use crate::model::markers::{BoundaryKind, TurnBoundary};
use crate::platform::jsonl::{iter_records, iter_records_reversed};
use crate::platform::random_access::RandomAccessReader;
use crate::util::json::{Lenient, Object};
use crate::util::jsonl_recovery::SimpleRecord;
use crate::util::time;

/// The turns of an imported session have this id, and record no last reply.
const IMPORTED_TURN_PREFIX: &str = "external-import-turn-";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    timestamp: Lenient<String>,
    ordinal: Lenient<i64>,
    payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    r#type: Lenient<String>,
    originator: Lenient<String>,
    subagent_history_start_ordinal: Lenient<i64>,
    root_turn_id: Lenient<String>,
    turn_attribution: Value,
    last_agent_message: Lenient<String>,
    error: Value,
    reason: Lenient<String>,
    turn_id: Lenient<String>,
    phase: Lenient<String>,
    delivery: Lenient<String>,
    item: Lenient<Object<Box<Payload>>>,
}

impl Payload {
    /// Whether this is the model's final answer. Returns `None` unless it is a step of a turn.
    fn is_final_answer(&self) -> Option<bool> {
        match self.r#type.as_str() {
            "item_completed" if let Lenient::Valid(Object(item)) = &self.item => item.is_final_answer(),
            "agent_message" | "AgentMessage" => {
                Some(self.phase.as_str() == "final_answer" && self.delivery.as_str() != "async")
            }
            "user_message" | "UserMessage" | "HookPrompt" | "reasoning" => Some(false),
            kind => kind.ends_with("_call").then_some(false),
        }
    }
}

impl SimpleRecord for Line {
    const KEY: &str = "payload";
}

/// Finds the last start or end of a turn in `time_range`, within the last `max_bytes` of `file`.
pub fn find_last_boundary(
    file: &RandomAccessReader,
    time_range: Range<f64>,
    max_bytes: u64,
) -> Option<TurnBoundary> {
    let header = iter_records::<Line>(file.read_from(0)).next()?.ok()?;
    // The history that a subagent copies from its parent ends in a synthetic abort.
    let first_own_ordinal = header.payload.subagent_history_start_ordinal.into_option();
    let started_headless = header.payload.originator.into_option().is_some_and(|name| is_headless(&name));
    let mut last_boundary: Option<TurnBoundary> = None;
    let mut ends_in_answer = None;
    for Line { timestamp, ordinal, payload, .. } in iter_records_reversed(file, max_bytes) {
        let ts = timestamp.into_option().and_then(|text| time::parse_rfc3339(&text));
        let ordinal = ordinal.into_option();
        if ts.is_some_and(|ts| ts < time_range.start) || ordinal.is_some() && ordinal < first_own_ordinal {
            break;
        }
        if ts.is_some_and(|ts| ts >= time_range.end) {
            continue;
        }
        ends_in_answer = ends_in_answer.or(payload.is_final_answer());
        let takes_lock = ordinal.is_some() || payload.root_turn_id.into_option().is_some();
        let edge = match payload.r#type.get_str() {
            Some("task_started" | "turn_started") if ends_in_answer == Some(true) => BoundaryKind::Answered,
            Some("task_started" | "turn_started") => BoundaryKind::Started,
            Some("turn_aborted") if payload.reason.as_str() == "budget_limited" => BoundaryKind::OverBudget,
            Some("turn_aborted") => BoundaryKind::Aborted,
            Some("task_complete" | "turn_complete") => match payload.last_agent_message.into_option() {
                _ if !payload.error.is_null() => BoundaryKind::Failed,
                None if !takes_lock && !payload.turn_id.as_str().starts_with(IMPORTED_TURN_PREFIX) => {
                    BoundaryKind::NoReply
                }
                _ => BoundaryKind::Finished,
            },
            _ => continue,
        };
        let boundary =
            last_boundary.get_or_insert(TurnBoundary { kind: edge, headless: started_headless, takes_lock });
        if matches!(edge, BoundaryKind::Started | BoundaryKind::Answered) {
            // A thread can be started in the terminal and resumed by `exec`, or the reverse.
            match payload.turn_attribution["turn_trigger"].as_str() {
                Some("exec") => boundary.headless = true,
                Some("user") => boundary.headless = false,
                _ => {}
            }
            break;
        }
    }
    last_boundary
}

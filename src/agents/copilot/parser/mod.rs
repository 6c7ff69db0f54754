//! Parses Copilot's `events.jsonl`. Whatever depends on earlier lines is left to [`sequence`].

mod events;
mod ignored;
mod sequence;
mod tools;
mod usage;
mod wire;

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use self::sequence::EventSequencer;
pub use self::tools::{QUESTION_TOOL, SHELL_TOOLS};
use self::wire::Event;
use super::Copilot;
use crate::agents::registry::Agent;
use crate::agents::sequence::Sequencer;
use crate::agents::tools::add_requested_changes;
use crate::agents::traits::TranscriptParser;
use crate::model::entry::{Entry, Part};
use crate::model::file_event::EntryWithFiles;
use crate::model::markers::{BoundaryKind, MarkedEntry, Marker, TurnBoundary};
use crate::platform::jsonl::{iter_records_reversed_with, iter_records_with};
use crate::platform::random_access::RandomAccessReader;
use crate::util::json::parse_json;

/// The earliest version that is known to lock its open conversations.
const LOCKS_SINCE: [u32; 3] = [1, 0, 102];

impl TranscriptParser for Copilot {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry> {
        Ok(events::read_event(parse_json(json)?))
    }

    fn is_transcript_record(&self, object: &Value) -> bool {
        object["type"].is_string() && object["data"].is_object() && object.get("id").is_some()
    }

    fn parse_file_events(&self, entry: Entry, _json: &str) -> EntryWithFiles {
        add_requested_changes(entry, tools::list_file_changes)
    }

    fn parse_markers(&self, mut entry: Entry, json: &str) -> MarkedEntry {
        let Event { r#type: kind, data, .. } =
            if entry.parts.is_empty() { parse_json(json).unwrap_or_default() } else { Event::default() };
        let request_id = data.unwrap_or_default().request_id.as_str().to_owned();
        let marker = match kind.as_str() {
            "permission.requested" => Some(Marker::PermissionRequested(request_id)),
            "permission.completed" => Some(Marker::PermissionAnswered(request_id)),
            _ => None,
        };
        // A subagent's request makes its parent wait too.
        entry.sidechain &= marker.is_none();
        MarkedEntry { entry, marker, ..MarkedEntry::default() }
    }

    fn create_sequencer(&self, checkpoint: &Value) -> Option<Box<dyn Sequencer>> {
        Some(Box::new(EventSequencer::deserialize(checkpoint).unwrap_or_default()))
    }

    /// Reports only a turn that is still open, since its lock then shows whether it is running.
    fn find_last_turn_boundary(
        &self,
        transcript: &RandomAccessReader,
        time_range: Range<f64>,
        max_bytes: u64,
    ) -> Option<TurnBoundary> {
        let create_parser = || Agent::Copilot.create_line_parser::<Entry>();
        let mut parts = iter_records_reversed_with(create_parser(), transcript, max_bytes)
            .take_while(|entry| entry.ts.is_none_or(|ts| ts >= time_range.start))
            .filter(|entry| !entry.sidechain && entry.ts < Some(time_range.end))
            .flat_map(|entry| entry.parts.into_iter().rev());
        let is_open = parts.find_map(|part| match part {
            Part::Closed { .. } | Part::TurnEnd { .. } | Part::Interrupt | Part::ApiFailure { .. } => {
                Some(false)
            }
            Part::ToolResult(result) => Some(!result.is_refusal()),
            Part::Prompt(_) | Part::Reply { .. } | Part::ToolCall(_) => Some(true),
            _ => None,
        })?;
        if !is_open {
            return None;
        }
        let version = iter_records_with(create_parser(), transcript.read_from(0)).next()?.ok()?.version?;
        let takes_lock =
            version.split(['.', '-']).map_while(|number| number.parse::<u32>().ok()).ge(LOCKS_SINCE);
        Some(TurnBoundary { kind: BoundaryKind::Started, headless: false, takes_lock })
    }
}

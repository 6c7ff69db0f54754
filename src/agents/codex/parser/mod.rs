//! Parses Codex's rollouts and prompt history.

mod call_events;
mod call_tracker;
mod errors;
mod events;
mod first_format;
pub mod history;
mod ignored;
mod model_items;
pub mod patch;
mod rate_limits;
mod results;
pub mod rollout;
pub mod script;
pub mod sequence;
pub mod tools;
pub mod turn_boundary;
pub mod usage;
mod user_text;
pub mod wire;

use std::ops::Range;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use self::sequence::RolloutSequencer;
use super::Codex;
use crate::agents::sequence::Sequencer;
use crate::agents::traits::TranscriptParser;
use crate::model::entry::{Entry, HistoryEntry};
use crate::model::file_event::EntryWithFiles;
use crate::model::markers::TurnBoundary;
use crate::platform::random_access::RandomAccessReader;

impl TranscriptParser for Codex {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry> {
        rollout::parse_entry(json)
    }

    fn is_transcript_record(&self, object: &Value) -> bool {
        object.get("type").is_some() && object.get("payload").is_some()
    }

    fn parse_history_entry(&self, json: &str) -> serde_json::Result<HistoryEntry> {
        let entry = match history::parse_entry(json) {
            Some(entry) => entry,
            None => parse_unknown_record(json)?,
        };
        Ok(HistoryEntry { entry, pastes: Vec::new() })
    }

    fn is_history_record(&self, object: &Value) -> bool {
        object.get("session_id").is_some() || object.get("thread_name").is_some()
    }

    fn parse_file_events(&self, entry: Entry, json: &str) -> EntryWithFiles {
        EntryWithFiles { events: patch::parse_file_events(&entry, json), entry, result_hint: None }
    }

    fn create_sequencer(&self, checkpoint: &Value) -> Option<Box<dyn Sequencer>> {
        Some(Box::new(RolloutSequencer::deserialize(checkpoint).unwrap_or_default()))
    }

    fn find_last_turn_boundary(
        &self,
        transcript: &RandomAccessReader,
        time_range: Range<f64>,
        max_bytes: u64,
    ) -> Option<TurnBoundary> {
        turn_boundary::find_last_boundary(transcript, time_range, max_bytes)
    }
}

/// Returns an empty entry for a JSON object of an unknown shape, and an error for anything else.
fn parse_unknown_record(json: &str) -> serde_json::Result<Entry> {
    serde_json::from_str::<std::collections::HashMap<String, IgnoredAny>>(json)?;
    Ok(Entry { speaker: rollout::SPEAKER, ..Entry::default() })
}

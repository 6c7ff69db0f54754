//! Parses Claude Code's transcripts and prompt history.

pub mod details;
mod errors;
pub mod file_events;
pub mod file_history;
pub mod history;
mod ignored;
pub mod markers;
pub mod progress;
pub mod tools;
pub mod transcript;
pub mod usage;
pub mod user_text;
pub mod wire;

use serde_json::Value;

use super::Claude;
use super::hooks::installs;
use super::storage::layout::{is_compaction_subagent, is_side_question};
use crate::agents::traits::TranscriptParser;
use crate::model::entry::{Entry, HistoryEntry, Part};
use crate::model::file_event::EntryWithFiles;
use crate::model::markers::MarkedEntry;
use crate::model::progress::TaskChange;

impl TranscriptParser for Claude {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry> {
        transcript::parse_entry(json)
    }

    fn is_transcript_record(&self, object: &Value) -> bool {
        let has_key = |key| object.get(key).is_some();
        has_key("type") && ["uuid", "sessionId", "leafUuid", "messageId"].into_iter().any(has_key)
    }

    fn parse_history_entry(&self, json: &str) -> serde_json::Result<HistoryEntry> {
        history::parse_entry(json)
    }

    fn is_history_record(&self, object: &Value) -> bool {
        object.get("display").is_some()
    }

    fn parse_file_events(&self, entry: Entry, json: &str) -> EntryWithFiles {
        file_events::add_file_events(entry, json)
    }

    fn parse_markers(&self, entry: Entry, json: &str) -> MarkedEntry {
        markers::add_markers(entry, json)
    }

    fn writes_shutdown_record(&self, version: &str) -> bool {
        installs::writes_shutdown_record(version)
    }

    fn find_accepted_plan<'a>(&self, prompt: &'a str) -> Option<&'a str> {
        user_text::find_accepted_plan(prompt)
    }

    fn parse_task_change<'a>(&self, part: &'a Part) -> Option<TaskChange<'a>> {
        progress::parse_task_change(part)
    }

    fn is_compaction_subagent(&self, subagent_id: &str) -> bool {
        is_compaction_subagent(subagent_id)
    }

    fn is_side_question(&self, subagent_id: &str) -> bool {
        is_side_question(subagent_id)
    }

    fn parse_compaction(&self, reply: &str) -> Part {
        user_text::parse_compaction(reply)
    }
}

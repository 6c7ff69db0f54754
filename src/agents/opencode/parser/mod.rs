//! Parses the records that `database/records.rs` writes to a journal.

mod messages;
mod sequence;
mod tools;

use serde::Deserialize;
use serde_json::Value;

use self::sequence::{Hint, JournalSequencer};
pub use self::tools::SHELL_TOOLS;
use super::OpenCode;
use crate::agents::coverage::TypeFamily;
use crate::agents::sequence::Sequencer;
use crate::agents::tools::{add_requested_changes, find_text_field};
use crate::agents::traits::TranscriptParser;
use crate::model::entry::{Entry, ParserHint, Part};
use crate::model::file_event::EntryWithFiles;
use crate::util::json::parse_json;

const RECORDS: TypeFamily = TypeFamily {
    prefix: "",
    ignored: &[
        ("Standing instructions", &["system", "skill"]),
        ("A setting", &["model-switched", "agent-switched"]),
    ],
};
/// The prefixes of the titles that a session has until the model has named it.
const PLACEHOLDER_TITLES: [&str; 2] = ["New session - ", "Child session - "];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    r#type: String,
    id: String,
    data: Value,
    parts: Vec<Value>,
}

impl TranscriptParser for OpenCode {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry> {
        let Record { r#type: kind, id, mut data, parts } = parse_json(json)?;
        let mut entry =
            Entry { ts: parse_time(&data["time"]["created"]), speaker: "OpenCode", ..Entry::default() };
        let items = parts.into_iter().map(|mut part| take_field(&mut part, "data"));
        match kind.as_str() {
            "title" => {
                let is_name =
                    |title: &&str| !PLACEHOLDER_TITLES.iter().any(|prefix| title.starts_with(prefix));
                let to_part = |title: &str| Part::Title { text: title.into(), by_user: false };
                entry.parts.extend(data.as_str().filter(is_name).map(to_part));
            }
            _ if !data.is_object() => entry.unrecognized.push(format!("{kind}/(not JSON)")),
            "session" => {
                entry.ts = parse_time(&data["time_created"]);
                entry.cwd = find_text_field(&data, &["directory"]);
                entry.version = find_text_field(&data, &["version"]);
                let to_note = |parent_id| Part::Note(format!("Forked from conversation {parent_id}."));
                entry.parts.extend(data["fork_session_id"].as_str().map(to_note));
                entry.parser_hint = ParserHint::new(Hint::Header);
            }
            "totals" => {
                entry.parser_hint = ParserHint::new(Hint::Totals(messages::parse_tokens(&data["tokens"])))
            }
            "user" => messages::read_prompt(&mut entry, &mut data),
            "message_v1" if data["role"] == "user" => messages::read_v1_prompt(&mut entry, items),
            "assistant" | "message_v1" => messages::read_reply(&mut entry, id, data, items),
            "compaction" => {
                entry.usage = messages::build_usage(id, &data);
                if data["status"] == "completed" {
                    entry.parts.push(Part::Compaction(take_text(&mut data, "summary")));
                } else if data["status"] == "running" {
                    entry.parser_hint = ParserHint::new(Hint::RunningCompaction);
                }
            }
            "idle" => entry.parts.push(match data["outcome"].as_str() {
                Some("interrupted") => Part::Interrupt,
                Some("failed") => messages::parse_error(&data["error"]),
                _ => Part::TurnEnd { background_agents: 0 },
            }),
            // A `synthetic` record follows with its output.
            "shell" => entry.parts.push(Part::Command(format!("!{}", take_text(&mut data, "command")))),
            "synthetic" => entry.parts.push(Part::Note(take_text(&mut data, "text"))),
            "location-switched" => entry.cwd = find_text_field(&data["location"], &["directory"]),
            other => RECORDS.skip(other, &mut entry.unrecognized),
        }
        Ok(entry)
    }

    fn is_transcript_record(&self, object: &Value) -> bool {
        object.get("type").is_some() && object.get("data").is_some()
    }

    fn parse_file_events(&self, entry: Entry, _json: &str) -> EntryWithFiles {
        add_requested_changes(entry, tools::list_file_changes)
    }

    fn create_sequencer(&self, checkpoint: &Value) -> Option<Box<dyn Sequencer>> {
        Some(Box::new(JournalSequencer::deserialize(checkpoint).unwrap_or_default()))
    }
}

/// Converts `milliseconds` since the epoch to seconds.
fn parse_time(milliseconds: &Value) -> Option<f64> {
    Some(milliseconds.as_f64()? / 1000.0)
}

/// Moves the field `name` out of `object`, which may be any JSON value.
fn take_field(object: &mut Value, name: &str) -> Value {
    object.get_mut(name).map(Value::take).unwrap_or_default()
}

/// Like [`take_field`], for a string. It is empty if the field has another type.
fn take_text(object: &mut Value, name: &str) -> String {
    if let Value::String(text) = take_field(object, name) { text } else { String::new() }
}

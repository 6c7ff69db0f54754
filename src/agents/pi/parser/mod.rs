//! Parses pi's transcripts, in formats 1 to 3. Whatever depends on earlier lines is left to [`sequence`].

mod messages;
mod sequence;
mod tools;
mod wire;

use serde::Deserialize;
use serde_json::Value;

use self::sequence::{Hint, SessionSequencer};
pub use self::tools::SHELL_TOOLS;
use self::wire::Line;
use super::{Pi, storage};
use crate::agents::coverage::TypeFamily;
use crate::agents::sequence::Sequencer;
use crate::agents::tools::add_requested_changes;
use crate::agents::traits::TranscriptParser;
use crate::model::entry::{Entry, ParserHint, Part};
use crate::model::file_event::EntryWithFiles;
use crate::util::json::parse_json;
use crate::util::project::get_base_name;
use crate::util::time;

const NEWEST_FORMAT: i64 = 3;
const RECORDS: TypeFamily = TypeFamily {
    prefix: "",
    ignored: &[
        ("A setting or a bookmark", &["thinking_level_change", "label"]),
        ("An extension's state, which the model does not get", &["custom"]),
        ("Changes only what the model gets of an entry that is shown as it was written", &["context_edit"]),
    ],
};

impl TranscriptParser for Pi {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry> {
        let mut line: Line = parse_json(json)?;
        let (kind, timestamp) = (std::mem::take(&mut line.r#type), std::mem::take(&mut line.timestamp));
        let mut entry =
            Entry { ts: time::parse_rfc3339(timestamp.as_str()), speaker: "pi", ..Entry::default() };
        if kind.as_str() == "session" {
            read_header(&mut entry, line);
            return Ok(entry);
        }
        entry.uuid = line.id.into_non_empty_string();
        entry.parent = line.parent_id.into_non_empty_string();
        let mut hint = None;
        match kind.as_str() {
            "message" => {
                messages::read_message(&mut entry, line.message.unwrap_or_default(), timestamp.as_str())
            }
            "custom_message" => messages::add_note(&mut entry, line.content),
            "session_info" => entry
                .parts
                .extend(line.name.into_non_empty_string().map(|text| Part::Title { text, by_user: true })),
            "model_change" => hint = line.model_id.into_non_empty_string().map(Hint::Model),
            "compaction" => {
                entry.parts.push(Part::Compaction(line.summary.as_str().into()));
                hint =
                    Some(Hint::Summary { uses_current_model: !line.from_hook.is_true(), is_branch: false });
            }
            "branch_summary" => {
                entry.parts.push(Part::Note(line.summary.as_str().into()));
                hint = Some(Hint::Summary { uses_current_model: !line.from_hook.is_true(), is_branch: true });
            }
            "usage" => {}
            other => RECORDS.skip(other, &mut entry.unrecognized),
        }
        if let Some(counts) = line.usage.into_option() {
            let model = line.model.into_non_empty_string();
            entry.usage = messages::build_usage(counts.0, model, kind.as_str(), timestamp.as_str());
        }
        entry.parser_hint = hint.map(ParserHint::new).unwrap_or_default();
        Ok(entry)
    }

    fn is_transcript_record(&self, object: &Value) -> bool {
        object["type"].is_string() && object["timestamp"].is_string()
    }

    fn parse_file_events(&self, entry: Entry, _json: &str) -> EntryWithFiles {
        add_requested_changes(entry, tools::get_file_change)
    }

    fn create_sequencer(&self, checkpoint: &Value) -> Option<Box<dyn Sequencer>> {
        Some(Box::new(SessionSequencer::deserialize(checkpoint).unwrap_or_default()))
    }
}

/// Sets the metadata of `entry` from the first line of a transcript.
fn read_header(entry: &mut Entry, header: Line) {
    let format = header.version.into_option().unwrap_or(1);
    if format > NEWEST_FORMAT {
        entry.unrecognized.push(format!("format/{format}"));
    }
    entry.uuid = header.id.into_non_empty_string();
    entry.cwd = header.cwd.into_non_empty_string();
    let parent_path = header.parent_session.get_str().or(header.branched_from.get_str());
    if let Some(stem) = parent_path.map(|path| get_base_name(path).trim_suffix(".jsonl")) {
        let parent_id = storage::parse_id(stem).unwrap_or(stem);
        entry.parts.push(Part::Note(format!("Forked from conversation {parent_id}.")));
    }
    let model = header.model_id.into_non_empty_string();
    entry.parser_hint = ParserHint::new(Hint::Header { format, is_fork: parent_path.is_some(), model });
}

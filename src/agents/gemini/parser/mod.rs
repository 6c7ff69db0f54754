//! Parses Gemini's transcripts, in both formats. Whatever depends on earlier records is left to [`sequence`].

mod messages;
mod sequence;
mod tools;
mod wire;

use serde::Deserialize;
use serde_json::Value;

use self::sequence::{ChatSequencer, Hint};
pub use self::tools::{QUESTION_TOOL, SHELL_TOOL};
use self::wire::Record;
use super::Gemini;
use crate::agents::sequence::Sequencer;
use crate::agents::traits::TranscriptParser;
use crate::model::entry::{Entry, ParserHint, Part};
use crate::model::file_event::EntryWithFiles;
use crate::util::json::parse_json;
use crate::util::jsonl_recovery::LineRole;
use crate::util::time::parse_rfc3339;

/// The fields of a document that we use, other than its messages.
const HEADER_FIELDS: [&str; 4] = ["projectHash", "startTime", "kind", "summary"];

impl TranscriptParser for Gemini {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry> {
        let mut record: Record = parse_json(json)?;
        let mut entry = Entry { speaker: "Gemini", ..Entry::default() };
        let hint = if let Some(id) = record.rewind_to.get_str() {
            Hint::Rewind(id.into())
        } else if record.patch.is_some() {
            // It changes only what the model gets of messages that are shown as they were written.
            Hint::Update
        } else if record.id.get_str().is_some() {
            messages::read_message(&mut entry, record)
        } else if let Some(update) = std::mem::take(&mut record.update).into_option() {
            read_metadata(&mut entry, *update.0)
        } else {
            if record.messages.is_valid() {
                entry.unrecognized.push("unindented document".into());
            } else if !has_header_field(&record) {
                entry.unrecognized.push("(no type)".into());
            }
            read_metadata(&mut entry, record)
        };
        entry.parser_hint = ParserHint::new(hint);
        Ok(entry)
    }

    /// A document is indented by two spaces for each level, so its messages are the objects at the second.
    fn classify_line(&self, line: &[u8]) -> LineRole {
        match line.trim_ascii_end() {
            b"    {" => LineRole::RecordStart,
            b"    }" | b"    }," => LineRole::RecordEnd,
            b"{" | b"}" => LineRole::Skipped,
            [b' ', b' ', b'"', rest @ ..]
                if HEADER_FIELDS.iter().any(|name| {
                    rest.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"\":"))
                }) =>
            {
                LineRole::Field
            }
            [b' ', b' ', ..] => LineRole::Skipped,
            _ => LineRole::Records,
        }
    }

    fn is_transcript_record(&self, object: &Value) -> bool {
        let has_fields = |names: &[&str]| names.iter().all(|name| object.get(name).is_some());
        [
            &["id", "type", "timestamp"][..],
            &["sessionId", "projectHash"],
            &["$set"],
            &["$patch"],
            &["$rewindTo"],
        ]
        .into_iter()
        .any(has_fields)
    }

    fn parse_file_events(&self, entry: Entry, _json: &str) -> EntryWithFiles {
        let events = match entry.parser_hint.downcast_ref() {
            Some(Hint::Reply(events)) => events.clone(),
            _ => Vec::new(),
        };
        EntryWithFiles { entry, events, result_hint: None }
    }

    fn create_sequencer(&self, checkpoint: &Value) -> Option<Box<dyn Sequencer>> {
        Some(Box::new(ChatSequencer::deserialize(checkpoint).unwrap_or_default()))
    }
}

/// Finds the conversation's id in `header`, the start of a transcript.
pub fn find_session_id(header: &str) -> Option<&str> {
    let (id, _) = header.split_once("\"sessionId\":")?.1.trim_start().strip_prefix('"')?.split_once('"')?;
    Some(id)
}

fn has_header_field(record: &Record) -> bool {
    let Record { session_id, project_hash, start_time, kind, summary, .. } = record;
    [session_id, project_hash, start_time, kind, summary].iter().any(|field| field.is_valid())
}

/// Reads a header, one field of it, or an update of it.
fn read_metadata(entry: &mut Entry, record: Record) -> Hint {
    entry.ts = parse_rfc3339(record.start_time.as_str());
    entry
        .parts
        .extend(record.summary.into_non_empty_string().map(|text| Part::Title { text, by_user: false }));
    // Some versions write the model's whole history again. Only its context and its summary have no other record.
    for message in
        record.messages.into_items().into_iter().filter(|message| message.r#type.as_str() == "user")
    {
        let mut copy = Entry::default();
        messages::read_message(&mut copy, message);
        entry.cwd = entry.cwd.take().or(copy.cwd);
        entry.parts.extend(copy.parts.into_iter().filter(|part| matches!(part, Part::Compaction(_))));
    }
    match record.project_hash.into_non_empty_string() {
        Some(project_hash) => Hint::Header { project_hash, is_subagent: record.kind.as_str() == "subagent" },
        None => Hint::Update,
    }
}

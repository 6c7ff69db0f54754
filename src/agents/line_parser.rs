//! Parses the lines of a file with the parser of the agent that wrote it.

use std::marker::PhantomData;

use serde_json::Value;

use super::journal::JournalLine;
use super::registry::Agent;
use crate::model::entry::{Entry, HistoryEntry, LogEntry, RawLogEntry};
use crate::model::file_event::EntryWithFiles;
use crate::model::markers::MarkedEntry;
use crate::util::jsonl_recovery::{LineRole, RecordParser};

/// A [`RecordParser`] that reads one agent's lines as `T`.
pub struct LineParser<T>(Agent, PhantomData<fn() -> T>);

impl Agent {
    /// Creates a parser that reads this agent's lines as `T`.
    pub(crate) fn create_line_parser<T: FromLine>(self) -> LineParser<T> {
        LineParser(self, PhantomData)
    }
}

impl<T: FromLine> RecordParser for LineParser<T> {
    type Record = T;

    fn parse(&self, json: &str) -> serde_json::Result<T> {
        T::from_line(self.0, json)
    }

    fn is_top_level_record(&self, object: &Value) -> bool {
        T::is_whole_record(self.0, object)
    }

    fn classify_line(&self, line: &[u8]) -> LineRole {
        self.0.parser().classify_line(line)
    }
}

/// A view of one line of a transcript or a prompt history.
pub trait FromLine: Sized {
    fn from_line(agent: Agent, json: &str) -> serde_json::Result<Self>;

    /// Whether `object`, found in a damaged line, is a whole record and not nested in one.
    fn is_whole_record(agent: Agent, object: &Value) -> bool {
        match agent.storage().database() {
            Some(_) => JournalLine::is_whole_record(object),
            None => agent.parser().is_transcript_record(object),
        }
    }
}

/// Returns the entry on the line `json`, and the agent's own record, which a journal wraps.
fn parse_entry(agent: Agent, json: &str) -> serde_json::Result<(Entry, &str)> {
    if agent.storage().database().is_none() {
        return Ok((agent.parser().parse_entry(json)?, json));
    }
    let JournalLine { key, is_replacement, record } = serde_json::from_str(json)?;
    let (entry, record) = match record {
        Some(record) => (agent.parser().parse_entry(record.get())?, record.get()),
        None => (Entry::default(), "{}"),
    };
    Ok((Entry { uuid: Some(key), is_replacement, ..entry }, record))
}

impl FromLine for Entry {
    fn from_line(agent: Agent, json: &str) -> serde_json::Result<Self> {
        Ok(parse_entry(agent, json)?.0)
    }
}

impl FromLine for EntryWithFiles {
    fn from_line(agent: Agent, json: &str) -> serde_json::Result<Self> {
        let (entry, record) = parse_entry(agent, json)?;
        Ok(agent.parser().parse_file_events(entry, record))
    }
}

impl FromLine for MarkedEntry {
    fn from_line(agent: Agent, json: &str) -> serde_json::Result<Self> {
        let (entry, record) = parse_entry(agent, json)?;
        Ok(agent.parser().parse_markers(entry, record))
    }
}

impl FromLine for LogEntry {
    fn from_line(agent: Agent, json: &str) -> serde_json::Result<Self> {
        Ok(Self { entry: Entry::from_line(agent, json)?, raw: RawLogEntry(json.trim_end().into()) })
    }
}

impl FromLine for HistoryEntry {
    fn from_line(agent: Agent, json: &str) -> serde_json::Result<Self> {
        agent.parser().parse_history_entry(json)
    }

    fn is_whole_record(agent: Agent, object: &Value) -> bool {
        agent.parser().is_history_record(object)
    }
}

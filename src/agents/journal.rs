//! The archived form of a conversation that its agent keeps in a database.
//!
//! A journal is a JSONL file that only grows. Each line has a record's `key` and the `record`, or no `record`
//! once it is deleted. So mirroring, compression, `check` and `forget` treat it like any other transcript.

use std::collections::HashMap;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::registry::Agent;
use super::traits::Database;
use crate::platform::jsonl::iter_records;
use crate::util::jsonl_recovery::Record;
use crate::util::relative_path::RelPath;

/// The directory of the journals, below the agent's prefix in the mirror.
pub const DIRECTORY: &str = "journals";

/// Separates a conversation's id from its subagent's in the id of that subagent's journal.
pub const SUBAGENT_SEPARATOR: char = '.';

/// A conversation in an agent's database.
pub struct DatabaseConversation {
    /// For a subagent, its conversation's id and its own, joined by [`SUBAGENT_SEPARATOR`].
    pub id: String,
    pub modified_ns: i64,
    /// A nonzero value that changes with every change to its records, also within one `modified_ns`.
    pub revision: i64,
}

/// One row of a conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseRecord {
    /// Unique within the conversation.
    pub key: String,
    /// A JSON object on one line.
    pub json: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct JournalLine<'a> {
    pub key: String,
    /// An earlier line has the same `key`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replacement: bool,
    #[serde(borrow)]
    pub record: Option<&'a RawValue>,
}

impl JournalLine<'_> {
    pub fn is_whole_record(object: &Value) -> bool {
        object.get("key").is_some() && object.get("record").is_some()
    }
}

/// A [`JournalLine`] that owns its text. `json` is `None` for a deletion.
struct Change {
    key: String,
    json: Option<String>,
}

impl Record for Change {
    fn parse(json: &str) -> serde_json::Result<Self> {
        let line: JournalLine = serde_json::from_str(json)?;
        Ok(Self { key: line.key, json: line.record.map(|record| record.get().into()) })
    }

    fn is_top_level_record(object: &Value) -> bool {
        JournalLine::is_whole_record(object)
    }
}

/// Returns the mirror path of the journal of `conversation_id`.
pub fn get_path(agent: Agent, conversation_id: &str) -> RelPath {
    agent.to_mirror_path(DIRECTORY).join_name(format!("{conversation_id}.jsonl").as_ref())
}

/// The database and the conversation of the journal at `path`. Returns `None` for any other file.
pub fn get_database(path: &RelPath) -> Option<(&'static dyn Database, &str)> {
    let database = path.agent().storage().database()?;
    Some((database, path.strip_agent_prefix().strip_prefix(DIRECTORY)?.strip_circumfix("/", ".jsonl")?))
}

/// The last change to each record in `journal`, in the order in which the records first appeared.
fn read_last_changes(journal: impl Read) -> io::Result<Vec<Change>> {
    let (mut changes, mut index_by_key) = (Vec::new(), HashMap::new());
    for change in iter_records::<Change>(journal) {
        let change = change?;
        let index = *index_by_key.entry(change.key.clone()).or_insert(changes.len());
        if index == changes.len() {
            changes.push(change);
        } else {
            changes[index] = change;
        }
    }
    Ok(changes)
}

/// The records that the database held when `journal` was last extended.
pub fn read_last_records(journal: impl Read) -> io::Result<Vec<DatabaseRecord>> {
    let changes = read_last_changes(journal)?.into_iter();
    Ok(changes.filter_map(|Change { key, json }| Some(DatabaseRecord { key, json: json? })).collect())
}

/// Writes to `output` the lines that bring `journal` up to date with `current_records`.
pub fn write_changes(
    journal: impl Read,
    current_records: &[DatabaseRecord],
    output: &mut impl Write,
) -> io::Result<()> {
    let mut write_line = |key: &str, is_replacement, json: Option<&str>| {
        let record = json.map(serde_json::from_str).transpose()?;
        serde_json::to_writer(&mut *output, &JournalLine { key: key.into(), is_replacement, record })?;
        output.write_all(b"\n")
    };
    let archived = read_last_changes(journal)?;
    let mut unmatched: HashMap<&str, Option<&str>> =
        archived.iter().map(|change| (change.key.as_str(), change.json.as_deref())).collect();
    for DatabaseRecord { key, json } in current_records {
        match unmatched.remove(key.as_str()) {
            Some(Some(archived_json)) if archived_json == json => {}
            earlier => write_line(key, earlier.is_some(), Some(json))?,
        }
    }
    for change in &archived {
        if change.json.is_some() && unmatched.contains_key(change.key.as_str()) {
            write_line(&change.key, true, None)?;
        }
    }
    Ok(())
}

//! Queries passages and tool calls by key and by time.

use std::sync::LazyLock;

use rusqlite::{Row, params, params_from_iter};

use super::filter::Filter;
use super::filter::sql::build_conversation_condition;
use super::rows::RecordLocation;
use super::{Index, parse_enum_column, read_record_location};
use crate::error::Result;
use crate::model::window::RunWindow;
use crate::search::passage::TextKind;
use crate::util::relative_path::RelPath;

/// A passage, with the location from which its text can be read.
#[derive(Clone, Debug)]
pub struct Passage {
    pub host: String,
    pub conversation: String,
    pub title: Option<String>,
    pub agent: Option<String>,
    pub path: RelPath,
    pub kind: TextKind,
    pub ts: Option<f64>,
    pub location: RecordLocation,
    pub part_index: usize,
    pub text: Option<String>,
    /// The [hash](crate::util::text::hash_trimmed_text) of its text when it was indexed.
    pub text_key: i64,
}

#[derive(Clone, Debug)]
pub struct IndexedToolCall {
    pub ts: Option<f64>,
    pub name: String,
    pub subject: Option<String>,
    pub is_error: Option<bool>,
    pub exit_code: Option<i64>,
    pub output: Option<Passage>,
}

const PASSAGE_COLUMNS: &str = "c.host, c.id, c.title, files.agent_id, files.path, p.kind, p.ts,
    p.generation, p.offset, p.length, p.part_index, p.text, p.text_key";
const PASSAGE_JOINS: &str = "CROSS JOIN all_conversations c ON c.conversation_key = p.conversation_key
    CROSS JOIN files ON files.file_key = p.file_key";

fn read_passage(row: &Row) -> rusqlite::Result<Passage> {
    Ok(Passage {
        host: row.get(0)?,
        conversation: row.get(1)?,
        title: row.get(2)?,
        agent: row.get(3)?,
        path: RelPath(row.get(4)?),
        kind: parse_enum_column(row, 5)?.unwrap_or(TextKind::Note),
        ts: row.get(6)?,
        location: read_record_location(row, 7)?,
        part_index: row.get::<_, i64>(10)? as usize,
        text: row.get(11)?,
        text_key: row.get(12)?,
    })
}

/// Formats `kinds` as a SQL list, such as `('prompt', 'reply')`.
pub(super) fn format_sql_list(kinds: &[TextKind]) -> String {
    format!("('{}')", kinds.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join("', '"))
}

impl Index {
    pub fn find_passage(&self, passage_key: u32) -> Result<Option<Passage>> {
        static SELECT: LazyLock<String> = LazyLock::new(|| {
            format!("SELECT {PASSAGE_COLUMNS} FROM passages p {PASSAGE_JOINS} WHERE p.passage_key = ?")
        });
        Ok(self.query_rows(&SELECT, [passage_key], read_passage)?.pop())
    }

    /// Lists the keys of the conversations of the sessions that match `filter`; `None` for the default
    /// filter.
    pub fn list_conversation_keys(&self, filter: &Filter) -> Result<Option<Vec<u32>>> {
        let mut parameters = Vec::new();
        let condition = build_conversation_condition("c.conversation_key", filter, &mut parameters);
        let select = format!("SELECT c.conversation_key FROM all_conversations c WHERE true {condition}");
        if condition.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.query_column(&select, params_from_iter(parameters))?))
    }

    /// Lists the time and text of the last `limit` passages of `kinds` in `window`, newest first. Excludes
    /// subagents.
    pub fn list_last_messages(
        &self,
        conversation_key: i64,
        kinds: &[TextKind],
        window: RunWindow,
        limit: i64,
    ) -> Result<Vec<(Option<f64>, String)>> {
        // Passage keys increase through a file and are in the SQL index, so only the last rows are read.
        let kinds = format_sql_list(kinds);
        let select = format!(
            "SELECT * FROM (SELECT ts, text
               FROM (SELECT passage_key FROM passages WHERE conversation_key = ?1 AND from_history = 0
                 AND kind IN {kinds} ORDER BY passage_key DESC LIMIT -1)
               CROSS JOIN passages USING (passage_key) CROSS JOIN files USING (file_key)
               WHERE agent_id IS NULL AND ts >= ?2 AND ts < ?3 LIMIT ?4)
             UNION ALL SELECT ts, text FROM passages WHERE conversation_key = ?1 AND from_history = 1
               AND kind IN {kinds}
               AND NOT is_duplicate AND ts >= ?2 AND ts < ?3
             ORDER BY ts DESC LIMIT ?4"
        );
        self.query_rows(
            &select,
            params![conversation_key, window.from, window.get_interactive_end(), limit],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )
    }

    /// Lists the time, kind and first 40 characters of each prompt history line in `window`, oldest first.
    pub fn list_history_inputs(
        &self,
        conversation_key: i64,
        window: RunWindow,
    ) -> Result<Vec<(f64, TextKind, String)>> {
        self.query_rows(
            "SELECT ts, kind, substr(text, 1, 40) FROM passages WHERE conversation_key = ?
                AND from_history = 1 AND ts >= ? AND ts < ? ORDER BY ts, generation, offset",
            params![conversation_key, window.from, window.get_interactive_end()],
            |row| Ok((row.get(0)?, parse_enum_column(row, 1)?.unwrap_or(TextKind::Prompt), row.get(2)?)),
        )
    }

    /// Lists the last `limit` tool calls in `window`, newest first. Excludes subagents.
    pub fn list_last_tool_calls(
        &self,
        conversation_key: i64,
        window: RunWindow,
        limit: i64,
    ) -> Result<Vec<IndexedToolCall>> {
        let rows = self.query_rows(
            "SELECT ts, name, coalesce(command, file_path, headline), is_error, exit_code, output_passage_key
             FROM (SELECT rowid AS call_rowid FROM calls WHERE conversation_key = ?1
               ORDER BY rowid DESC LIMIT -1)
             CROSS JOIN calls ON calls.rowid = call_rowid CROSS JOIN files USING (file_key)
             WHERE name IS NOT NULL AND ts >= ?2 AND ts < ?3 AND agent_id IS NULL LIMIT ?4",
            params![conversation_key, window.from, window.get_interactive_end(), limit],
            |row| {
                let (ts, name, subject) = (row.get(0)?, row.get(1)?, row.get(2)?);
                let call = IndexedToolCall {
                    ts,
                    name,
                    subject,
                    is_error: row.get(3)?,
                    exit_code: row.get(4)?,
                    output: None,
                };
                Ok((call, row.get::<_, Option<u32>>(5)?))
            },
        )?;
        let mut calls = Vec::with_capacity(rows.len());
        for (mut call, output_key) in rows {
            if let Some(passage_key) = output_key {
                call.output = self.find_passage(passage_key)?;
            }
            calls.push(call);
        }
        Ok(calls)
    }
}

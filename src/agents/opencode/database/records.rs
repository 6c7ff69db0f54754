//! Reads one session's rows as the records of its journal. No other table is read, since some hold credentials.
//!
//! A record's `type` is `session`, `title`, `totals`, `message_v1`, or the type of a 2.x message. What changes
//! often has a record of its own, so that little is archived twice.

use rusqlite::types::ValueRef;
use serde_json::{Map, Value, json};

use super::connection::Snapshot;
use super::sessions::{Layout, SessionRow};
use crate::agents::journal::DatabaseRecord;

/// The columns of the `session` record. Each is optional, since the versions differ.
const HEADER_COLUMNS: [&str; 9] = [
    "id",
    "parent_id",
    "fork_session_id",
    "project_id",
    "slug",
    "directory",
    "version",
    "agent",
    "time_created",
];

/// Embeds the column `data` as JSON on one line, or as a string if it is damaged.
const DATA: &str = "json(iif(json_valid(data), data, json_quote(data)))";

impl Snapshot {
    pub fn read_records(&self, session: &SessionRow) -> rusqlite::Result<Vec<DatabaseRecord>> {
        let columns = self.read_session_columns(session)?;
        let to_record = |kind: &str, data: Value| DatabaseRecord {
            key: format!("{}/{kind}", session.id),
            json: json!({"type": kind, "data": data}).to_string(),
        };
        let header: Map<_, _> =
            HEADER_COLUMNS.iter().map(|name| ((*name).into(), columns[name].clone())).collect();
        let mut records =
            vec![to_record("session", header.into()), to_record("title", columns["title"].clone())];
        let mut statement = self.connection.prepare(&self.build_message_query(session.layout))?;
        for record in statement
            .query_map([&session.id], |row| Ok(DatabaseRecord { key: row.get(0)?, json: row.get(1)? }))?
        {
            records.push(record?);
        }
        if session.layout == Layout::V2 {
            let [input, output, reasoning, read, write] =
                ["input", "output", "reasoning", "cache_read", "cache_write"]
                    .map(|name| &columns[format!("tokens_{name}")]);
            let tokens = json!({"input": input, "output": output, "reasoning": reasoning, "cache": {"read": read, "write": write}});
            records.push(to_record("totals", json!({"cost": columns["cost"], "tokens": tokens})));
        }
        Ok(records)
    }

    /// Reads the row of `session` as a JSON object.
    fn read_session_columns(&self, session: &SessionRow) -> rusqlite::Result<Value> {
        let table = if session.layout == Layout::V2 { "session_v2" } else { "session" };
        self.connection.query_row(&format!("SELECT * FROM {table} WHERE id = ?"), [&session.id], |row| {
            let mut columns = Map::new();
            for (index, name) in row.as_ref().column_names().enumerate() {
                let value = match row.get_ref(index)? {
                    ValueRef::Integer(number) => number.into(),
                    ValueRef::Real(number) => number.into(),
                    ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                    ValueRef::Null | ValueRef::Blob(_) => Value::Null,
                };
                columns.insert(name.into(), value);
            }
            Ok(columns.into())
        })
    }

    /// Builds the query for the key and the record of each message of a session, with its parts.
    pub(super) fn build_message_query(&self, layout: Layout) -> String {
        let select_parts = |table: &str, key: &str| {
            format!(
                "SELECT json_group_array(json_object('id', {key}, 'data', {DATA}) ORDER BY {key}) FROM {table} WHERE message_id = m.id"
            )
        };
        let (table, kind, order, parts) = match layout {
            Layout::V1 => ("message", "'message_v1'", "time_created, id", select_parts("part", "id")),
            Layout::V2 if self.has_table("session_part") => {
                ("session_message", "type", "seq", select_parts("session_part", "ordinal"))
            }
            Layout::V2 => ("session_message", "type", "seq", "'[]'".into()),
        };
        format!(
            "SELECT id, json_object('type', {kind}, 'id', id, 'data', {DATA}, 'parts', json(({parts})))
             FROM {table} AS m WHERE session_id = ? ORDER BY {order}"
        )
    }
}

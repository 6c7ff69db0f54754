//! Lists the sessions in OpenCode's database. It reads no message, so its cost does not depend on their size.

use std::collections::HashMap;

use rusqlite::OptionalExtension;

use super::connection::Snapshot;
use crate::agents::journal::{DatabaseConversation, SUBAGENT_SEPARATOR};
use crate::util::relative_path::is_safe_file_name;
use crate::util::text::hash_trimmed_text;

/// Subagents are not nested this deeply, so a longer chain of parents is a cycle.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// The tables `session`, `message` and `part`.
    V1,
    /// The tables `session_v2`, `session_message` and `session_part`.
    V2,
}

pub struct SessionRow {
    pub id: String,
    pub layout: Layout,
    pub parent_id: Option<String>,
    pub directory: String,
    pub created_ms: i64,
    updated_ms: i64,
    /// When its open turn started. Only 2.x records that.
    pub turn_started_ms: Option<i64>,
    /// Text that changes whenever any of its rows does.
    revision: String,
}

impl Snapshot {
    /// Lists every session, or only the one with `id`. Both layouts can be in use at once.
    pub fn list_sessions(&self, id: Option<&str>) -> rusqlite::Result<Vec<SessionRow>> {
        let mut sessions = Vec::new();
        for (layout, table, messages, idle_time, turn_start) in [
            (Layout::V2, "session_v2", "session_message", "coalesce(time_idle, 0)", "time_suspended"),
            (Layout::V1, "session", "message", "0", "NULL"),
        ] {
            if !self.has_table(table) {
                continue;
            }
            if id.is_none() {
                // A changed layout then fails once, and not for each session.
                self.connection.prepare(&self.build_message_query(layout))?;
            }
            let sequence = if self.has_table("event_sequence") {
                "SELECT seq FROM event_sequence WHERE aggregate_id = s.id"
            } else {
                "NULL"
            };
            let selection = if id.is_some() { "id = ?1" } else { "?1 IS NULL" };
            let condition = if layout == Layout::V1 { self.build_v1_condition()? } else { "1".into() };
            let sql = format!(
                "SELECT id, parent_id, directory, time_created, max(time_updated, {idle_time}), {turn_start},
                   concat_ws(' ', time_updated, title, coalesce(({sequence}),
                     (SELECT count(*) || '/' || total(time_updated) FROM {messages} WHERE session_id = s.id)))
                 FROM {table} AS s WHERE {selection} AND {condition}"
            );
            let mut statement = self.connection.prepare(&sql)?;
            let mut rows = statement.query([id])?;
            while let Some(row) = rows.next()? {
                let (id, parent_id, directory, created_ms, updated_ms, turn_started_ms, revision) =
                    row.try_into()?;
                sessions.push(SessionRow {
                    id,
                    layout,
                    parent_id,
                    directory,
                    created_ms,
                    updated_ms,
                    turn_started_ms,
                    revision,
                });
            }
        }
        Ok(sessions)
    }

    /// Builds the condition that excludes the 1.x sessions that 2.x has copied. Their old rows stay, even after
    /// the copy is deleted.
    fn build_v1_condition(&self) -> rusqlite::Result<String> {
        if !self.has_table("session_v2") {
            return Ok("1".into());
        }
        let select = "SELECT time_updated FROM kv WHERE key = 'migration.v1-v2' AND value LIKE '%completed%'";
        let migrated_ms: i64 =
            self.connection.query_row(select, [], |row| row.get(0)).optional()?.unwrap_or(0);
        Ok(format!("time_created > {migrated_ms} AND id NOT IN (SELECT id FROM session_v2)"))
    }

    pub fn find_session(&self, id: &str) -> rusqlite::Result<Option<SessionRow>> {
        Ok(self.list_sessions(Some(id))?.pop())
    }
}

/// Converts `sessions` to conversations, and the subagents among them to those of their topmost ancestors.
pub fn list_conversations(sessions: &[SessionRow]) -> Vec<DatabaseConversation> {
    let session_by_id: HashMap<&str, &SessionRow> =
        sessions.iter().map(|session| (&*session.id, session)).collect();
    let to_conversation = |session: &SessionRow| {
        let ancestors = std::iter::successors(Some(session), |child| {
            session_by_id.get(child.parent_id.as_deref()?).copied()
        });
        match ancestors.take(MAX_DEPTH).skip(1).last() {
            Some(root) => session.to_conversation(format!("{}{SUBAGENT_SEPARATOR}{}", root.id, session.id)),
            None => session.to_conversation(session.id.clone()),
        }
    };
    sessions.iter().filter(|session| is_safe_file_name(&session.id)).map(to_conversation).collect()
}

impl SessionRow {
    pub fn to_conversation(&self, id: String) -> DatabaseConversation {
        let modified_ms = self.updated_ms.max(self.turn_started_ms.unwrap_or(0));
        // The revision is stored as a change time, which must not seem to be recent.
        let revision = (hash_trimmed_text(&self.revision) & ((1 << 48) - 1)) + 1;
        DatabaseConversation { id, modified_ns: modified_ms.saturating_mul(1_000_000), revision }
    }
}

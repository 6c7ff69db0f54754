//! Stores and queries what snapshots observed.

use std::collections::HashMap;

use rusqlite::{Params, Row, params};

use super::{Index, IndexWriter, parse_enum_column, parse_json_column};
use crate::error::Result;
use crate::model::snapshot::{Omission, PathChange, TurnRecord};
use crate::model::window::RunWindow;
use crate::util::json::to_compact_json;
use crate::util::project::get_base_name;
use crate::util::relative_path::RelPath;

/// An archived record that is not indexed yet.
pub struct UnindexedSnapshot {
    file_key: i64,
    conversation_key: i64,
    pub host: String,
    pub path: RelPath,
}

/// A [`TurnRecord`] without its changes.
#[derive(Clone, Debug)]
pub struct TurnRow {
    pub file_key: i64,
    pub conversation_key: i64,
    pub host: String,
    /// The conversation, or the `run` that has none.
    pub owner: String,
    pub id: String,
    pub root: Option<String>,
    pub is_undo: bool,
    pub started: f64,
    /// The last time at which the agent is known to have worked on it.
    pub active_until: f64,
    pub closed: f64,
    pub is_late: bool,
    pub is_raced: bool,
    pub created_directories: Vec<RelPath>,
    pub omissions: Vec<Omission>,
    pub private_directories: Vec<(RelPath, u32)>,
}

/// A change that may be its conversation's own. Its uncertainty includes what the transcripts show.
#[derive(Clone, Debug)]
pub struct ChangeRow {
    pub absolute_path: String,
    pub change: PathChange,
}

fn read_turn_row(row: &Row) -> rusqlite::Result<TurnRow> {
    Ok(TurnRow {
        file_key: row.get(0)?,
        conversation_key: row.get(1)?,
        host: row.get(2)?,
        owner: row.get(3)?,
        id: row.get(4)?,
        root: row.get(5)?,
        is_undo: row.get(6)?,
        started: row.get(7)?,
        active_until: row.get(8)?,
        closed: row.get(9)?,
        is_late: row.get(10)?,
        is_raced: row.get(11)?,
        created_directories: parse_json_column(row, 12)?.unwrap_or_default(),
        omissions: parse_json_column(row, 13)?.unwrap_or_default(),
        private_directories: parse_json_column(row, 14)?.unwrap_or_default(),
    })
}

fn read_change_row(row: &Row) -> rusqlite::Result<ChangeRow> {
    let change = PathChange {
        path: RelPath(row.get(1)?),
        before: parse_json_column(row, 2)?,
        after: parse_json_column(row, 3)?,
        changed_at: row.get(4)?,
        uncertainty: parse_enum_column(row, 5)?,
    };
    Ok(ChangeRow { absolute_path: row.get(0)?, change })
}

impl Index {
    pub fn list_unindexed_snapshots(&self) -> Result<Vec<UnindexedSnapshot>> {
        let select = "SELECT file_key, conversation_key, host, path FROM unindexed_snapshots
            CROSS JOIN files USING (file_key) WHERE conversation_key IS NOT NULL";
        self.query_rows(select, [], |row| {
            let (host, path) = (row.get(2)?, RelPath(row.get(3)?));
            Ok(UnindexedSnapshot { file_key: row.get(0)?, conversation_key: row.get(1)?, host, path })
        })
    }

    /// Lists the path and hash of each record and blob of the conversation `owner`.
    pub fn list_snapshot_files(&self, host: &str, owner: &str) -> Result<Vec<(RelPath, String)>> {
        self.query_rows(
            "SELECT path, hash FROM files WHERE host = ?1 AND path >= ?2 AND path < ?2 || char(1114111)",
            [host, RelPath::for_snapshot_file(owner, "").as_str()],
            |row| Ok((RelPath(row.get(0)?), row.get(1)?)),
        )
    }

    /// Loads the name of each blob of the conversation `owner`, by its hash.
    pub fn load_blob_names(&self, host: &str, owner: &str) -> Result<HashMap<String, String>> {
        let blobs =
            self.list_snapshot_files(host, owner)?.into_iter().filter(|(path, _)| !path.is_snapshot_record());
        Ok(blobs.map(|(path, hash)| (hash, get_base_name(path.as_str()).into())).collect())
    }

    /// Lists the turns and undos of a conversation that started in `window`, oldest first.
    pub fn list_snapshot_turns(&self, conversation_key: i64, window: RunWindow) -> Result<Vec<TurnRow>> {
        self.select_turns(
            "conversation_key = ? AND r.started BETWEEN ? AND ?",
            params![conversation_key, window.from, window.until],
        )
    }

    pub fn find_undo_record(&self, id: &str) -> Result<Option<TurnRow>> {
        Ok(self.select_turns("is_undo AND r.id = ?", [id])?.pop())
    }

    /// Lists the changes to the workspace file at `path`, each with its turn.
    pub fn list_observed_changes_to_path(&self, path: &str) -> Result<Vec<(TurnRow, ChangeRow)>> {
        const IS_PATH: &str = "workspace_file_key = (SELECT workspace_file_key FROM workspace_files WHERE name = ?1 AND path = ?2)";
        let name = get_base_name(path);
        let mut changes = Vec::new();
        let condition = format!("file_key IN (SELECT file_key FROM observed_changes WHERE {IS_PATH})");
        for turn in self.select_turns(&condition, [name, path])? {
            let rows = self.select_changes(
                &format!("{IS_PATH} AND file_key = ?3"),
                params![name, path, turn.file_key],
            )?;
            changes.extend(rows.into_iter().map(|row| (turn.clone(), row)));
        }
        Ok(changes)
    }

    /// Lists up to `limit` paths that snapshots show a conversation to have changed.
    pub fn sample_observed_paths(&self, conversation_key: i64, limit: usize) -> Result<Vec<String>> {
        self.query_column(
            "SELECT DISTINCT path FROM attributed_changes JOIN workspace_files USING (workspace_file_key)
             WHERE conversation_key = ? AND NOT is_undo AND uncertainty IS NULL LIMIT ?",
            params![conversation_key, limit as i64],
        )
    }

    pub fn has_uncertain_change(&self, conversation_key: i64) -> Result<bool> {
        let select =
            "SELECT 1 FROM attributed_changes WHERE conversation_key = ? AND uncertainty IS NOT NULL";
        self.query_exists(select, [conversation_key])
    }

    pub fn list_turn_changes(&self, turn: &TurnRow) -> Result<Vec<ChangeRow>> {
        self.select_changes("file_key = ?", [turn.file_key])
    }

    /// Selects the records `r` that satisfy the SQL `condition`.
    fn select_turns(&self, condition: &str, parameters: impl Params) -> Result<Vec<TurnRow>> {
        let select = format!(
            "SELECT file_key, conversation_key, c.host, c.id, r.id, root, is_undo, r.started, active_until, closed,
               is_late, is_raced, created_directories, omissions, private_directories
             FROM timed_snapshot_records r JOIN all_conversations c USING (conversation_key)
             WHERE {condition} ORDER BY r.started"
        );
        self.query_rows(&select, parameters, read_turn_row)
    }

    fn select_changes(&self, condition: &str, parameters: impl Params) -> Result<Vec<ChangeRow>> {
        let select = format!(
            "SELECT path, relative_path, before, after, changed_at, uncertainty
             FROM attributed_changes JOIN workspace_files USING (workspace_file_key)
             WHERE {condition} ORDER BY relative_path"
        );
        self.query_rows(&select, parameters, read_change_row)
    }
}

impl IndexWriter<'_> {
    /// Marks the archived record at `path` as not indexed.
    pub(super) fn queue_snapshot(&self, host: &str, path: &RelPath) -> Result<()> {
        self.execute(
            "INSERT OR IGNORE INTO unindexed_snapshots SELECT file_key FROM files WHERE host = ? AND path = ?",
            [host, path.as_str()],
        )
    }

    /// Replaces the rows of `file` with those of `record`, which is `None` if the file is malformed.
    pub fn save_snapshot(&self, file: &UnindexedSnapshot, record: Option<&TurnRecord>) -> Result<()> {
        for table in ["unindexed_snapshots", "snapshot_records", "observed_changes", "observed_commits"] {
            self.execute(&format!("DELETE FROM {table} WHERE file_key = ?"), [file.file_key])?;
        }
        let Some(record) = record else { return Ok(()) };
        self.execute(
            "INSERT INTO snapshot_records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                file.file_key,
                file.conversation_key,
                record.id,
                record.root,
                record.is_undo,
                record.started,
                record.ended,
                record.closed,
                record.is_late,
                record.is_raced,
                record.is_overlapped,
                record.head_before,
                record.head_after,
                to_compact_json(&record.created_directories),
                to_compact_json(&record.omissions),
                to_compact_json(&record.private_directories),
            ],
        )?;
        let Some(root) = &record.root else { return Ok(()) };
        for change in &record.changes {
            let absolute_path = change.path.resolve_under(root.as_ref());
            self.execute(
                "INSERT OR IGNORE INTO observed_changes VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![
                    file.file_key,
                    change.path.as_str(),
                    self.get_or_insert_workspace_file(&absolute_path.to_string_lossy())?,
                    change.before.as_ref().map(to_compact_json),
                    change.after.as_ref().map(to_compact_json),
                    change.changed_at,
                    change.uncertainty.map(|uncertainty| uncertainty.as_str()),
                ],
            )?;
        }
        for commit in &record.commits {
            self.execute(
                "INSERT OR IGNORE INTO observed_commits VALUES (?, ?, ?, ?)",
                params![file.file_key, commit.sha, commit.ts, commit.subject],
            )?;
        }
        Ok(())
    }
}

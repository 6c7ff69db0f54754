//! Stores and queries the commits that conversations made.

use rusqlite::{Params, Row, params};

use super::{Index, IndexWriter};
use crate::analysis::commits::{Commit, CommitRow};
use crate::error::Result;
use crate::model::window::RunWindow;

pub struct RecordedCommit {
    pub host: String,
    pub conversation_id: String,
    pub commit: Commit,
}

const COMMIT_COLUMNS: &str = "ts, coalesce(sha, ''), coalesce(branch, ''), subject";

fn read_commit(row: &Row) -> rusqlite::Result<Commit> {
    Ok(Commit { ts: row.get(0)?, sha: row.get(1)?, branch: row.get(2)?, subject: row.get(3)? })
}

/// Builds the condition that the hash in `column` and the bound one name the same commit, whichever is longer.
/// It uses the parameter `placeholder` twice.
pub fn build_hash_condition(column: &str, placeholder: &str) -> String {
    format!("substr({column}, 1, length({placeholder})) = substr({placeholder}, 1, length({column}))")
}

impl Index {
    /// Lists the commits that a conversation made in `window`, oldest first.
    pub fn list_commits(&self, conversation_key: i64, window: RunWindow) -> Result<Vec<Commit>> {
        let select = format!(
            "SELECT {COMMIT_COLUMNS} FROM resolved_commits WHERE conversation_key = ? AND ts BETWEEN ? AND ? ORDER BY ts, sha"
        );
        self.query_rows(&select, params![conversation_key, window.from, window.until], read_commit)
    }

    /// Finds the commits whose hash starts with the lower-case `sha`, or is an abbreviation of it.
    pub fn find_commits_by_hash(&self, sha: &str) -> Result<Vec<RecordedCommit>> {
        self.select_recorded_commits(&build_hash_condition("sha", "?1"), [sha])
    }

    pub fn find_commits_by_subject(&self, subject: &str) -> Result<Vec<RecordedCommit>> {
        self.select_recorded_commits("subject = ?", [subject])
    }

    /// Selects the commits that satisfy the SQL `condition`. A fork repeats its parent's, so the conversation that
    /// ended first comes first.
    fn select_recorded_commits(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<RecordedCommit>> {
        let select = format!(
            "SELECT {COMMIT_COLUMNS}, host, id FROM resolved_commits JOIN all_conversations USING (conversation_key)
             WHERE {condition} ORDER BY ts, last_activity, id, host"
        );
        self.query_rows(&select, parameters, |row| {
            Ok(RecordedCommit { commit: read_commit(row)?, host: row.get(4)?, conversation_id: row.get(5)? })
        })
    }
}

impl IndexWriter<'_> {
    /// Saves `rows`. A row adds the hash to an earlier one with its key.
    pub(super) fn save_commits(&self, conversation_key: i64, rows: &[CommitRow]) -> Result<()> {
        for (key, Commit { ts, sha, branch, subject }) in rows {
            self.execute(
                "INSERT INTO conversation_commits SELECT ?1, ?2, nullif(?3, ''), ?4, nullif(?5, ''), ?6
                   WHERE NOT EXISTS (SELECT 1 FROM conversation_commits WHERE conversation_key = ?1 AND sha = ?3)
                 ON CONFLICT DO UPDATE SET sha = coalesce(sha, excluded.sha)",
                params![conversation_key, key, sha, ts, branch, subject],
            )?;
        }
        Ok(())
    }
}

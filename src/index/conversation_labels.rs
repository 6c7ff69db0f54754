//! Loads the names that say what a conversation was about, for ranking.

use super::Index;
use crate::error::Result;
use crate::search::labels::{ChangedFile, Labels};

impl Index {
    /// Loads the title, branch, changed files and commit subjects of a conversation.
    pub fn load_labels(&self, conversation_key: u32) -> Result<Labels> {
        let select_heading = "SELECT concat_ws(char(10), title, git_branch) FROM all_conversations
            WHERE conversation_key = ?";
        let select_files = "SELECT path, is_created FROM
            (SELECT workspace_file_key, max(kind = 'write' AND coalesce(before_lines, -1) = -1) AS is_created
              FROM completed_file_operations WHERE conversation_key = ? AND kind IN ('edit', 'write')
              GROUP BY workspace_file_key)
            CROSS JOIN workspace_files USING (workspace_file_key)";
        let select_subjects =
            "SELECT subject FROM conversation_commits WHERE conversation_key = ? AND subject IS NOT NULL";
        Ok(Labels {
            heading: self.query_value(select_heading, [conversation_key])?.unwrap_or_default(),
            files: self.query_rows(select_files, [conversation_key], |row| {
                Ok(ChangedFile { path: row.get(0)?, is_created: row.get(1)? })
            })?,
            commit_subjects: self.query_column(select_subjects, [conversation_key])?,
        })
    }
}

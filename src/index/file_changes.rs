//! Stores and queries operations on workspace files, and commits.

use rusqlite::{Params, Row, params};

use super::file_change_rows::{FileChangeRows, FileOperation, FileOperationKind, OperationContext};
use super::{Index, IndexWriter, parse_enum_column, read_record_location};
use crate::error::Result;
use crate::model::file_event::{PreviousContent, ResultHint};
use crate::model::window::RunWindow;
use crate::util::file_text::{FileEncoding, Fingerprint};
use crate::util::project::get_base_name;
use crate::util::relative_path::RelPath;

/// A file operation, with its conversation and the transcript that records it.
#[derive(Clone, Debug)]
pub struct FileOperationRow {
    pub operation: FileOperation,
    pub id: String,
    pub path: String,
    pub conversation_key: i64,
    pub host: String,
    pub conversation: String,
    pub transcript: RelPath,
    pub agent_id: Option<String>,
}

/// The changes of one conversation to one file.
pub struct ChangedFileRow {
    pub path: String,
    pub change_count: u32,
    /// How many of the changes are inferred from shell commands.
    pub shell_count: u32,
    pub first_ts: f64,
    /// Whether the first change created the file.
    pub is_created: bool,
}

/// The `before_lines` of a file that did not exist.
const ABSENT_LINE_COUNT: i64 = -1;

fn read_operation_row(row: &Row) -> rusqlite::Result<FileOperationRow> {
    let read_fingerprint = |column| -> rusqlite::Result<_> {
        let (hash, line_count): (Option<i64>, Option<i64>) = (row.get(column)?, row.get(column + 1)?);
        Ok(hash.zip(line_count).map(|(hash, line_count)| Fingerprint { hash, line_count: line_count as u32 }))
    };
    let is_absent = row.get::<_, Option<i64>>(7)? == Some(ABSENT_LINE_COUNT);
    let operation = FileOperation {
        kind: parse_enum_column(row, 0)?.unwrap_or(FileOperationKind::Edit),
        is_request: row.get(1)?,
        ts: row.get(2)?,
        location: read_record_location(row, 3)?,
        before: if is_absent {
            PreviousContent::Absent
        } else {
            read_fingerprint(6)?.map_or(PreviousContent::Unknown, PreviousContent::Text)
        },
        after: read_fingerprint(8)?,
        encoding: row.get::<_, Option<i64>>(10)?.map(FileEncoding),
        keeps_encoding: row.get(11)?,
        backup: row.get(12)?,
        context: OperationContext {
            prompt_key: row.get(13)?,
            untracked_change_count: row.get(14)?,
            conversion_count: row.get(15)?,
        },
        precedes_last_command: false,
    };
    Ok(FileOperationRow {
        operation,
        id: row.get(16)?,
        path: row.get(17)?,
        conversation_key: row.get(18)?,
        host: row.get(19)?,
        conversation: row.get(20)?,
        transcript: RelPath(row.get(21)?),
        agent_id: row.get(22)?,
    })
}

impl Index {
    /// Lists the paths of the workspace files whose base name is `name`.
    pub fn list_workspace_paths(&self, name: &str) -> Result<Vec<String>> {
        let select = "SELECT path FROM workspace_files WHERE name = ?
            AND (EXISTS (SELECT 1 FROM completed_file_operations
                WHERE workspace_file_key = workspace_files.workspace_file_key AND kind <> 'shell')
              OR EXISTS (SELECT 1 FROM observed_changes WHERE workspace_file_key = workspace_files.workspace_file_key))";
        self.query_column(select, [name])
    }

    pub fn list_workspace_file_names(&self) -> Result<Vec<String>> {
        self.query_column("SELECT DISTINCT name FROM workspace_files", [])
    }

    /// Finds the repository root that was recorded for a session in `cwd`.
    pub fn find_observed_root(&self, cwd: &str) -> Result<Option<String>> {
        self.query_value(
            "SELECT observed_root FROM directories WHERE cwd = ? AND observed_root IS NOT NULL",
            [cwd],
        )
    }

    /// Lists the directory and branch of each conversation that may have run in a worktree with a nested name.
    pub fn list_worktree_branches(&self) -> Result<Vec<(String, String)>> {
        let select = "SELECT DISTINCT cwd, git_branch FROM all_conversations WHERE instr(git_branch, '/') AND instr(cwd, 'trees')";
        self.query_rows(select, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Lists the completed operations on the workspace file at `path`.
    pub fn list_operations_on_path(&self, path: &str) -> Result<Vec<FileOperationRow>> {
        self.select_operations(
            "workspace_file_key = (SELECT workspace_file_key FROM workspace_files
                WHERE name = ? AND path = ?)",
            [get_base_name(path), path],
        )
    }

    /// Lists the completed file operations of a conversation.
    pub fn list_conversation_operations(&self, conversation_key: i64) -> Result<Vec<FileOperationRow>> {
        self.select_operations("t.conversation_key = ?", [conversation_key])
    }

    /// Selects the completed file operations `t` that satisfy the SQL `condition`.
    fn select_operations(&self, condition: &str, parameters: impl Params) -> Result<Vec<FileOperationRow>> {
        let select = format!(
            "SELECT kind, is_request, ts, generation, offset, length, before_hash, before_lines, after_hash,
               after_lines, encoding, keeps_encoding, backup, prompt_key, untracked_change_count,
               conversion_count, t.id, workspace_files.path, t.conversation_key, c.host, c.id, files.path,
               agent_id
             FROM completed_file_operations t JOIN workspace_files USING (workspace_file_key)
               JOIN all_conversations c USING (conversation_key) JOIN files USING (file_key)
               WHERE kind <> 'shell' AND {condition}"
        );
        self.query_rows(&select, parameters, read_operation_row)
    }

    /// Lists each file that a conversation changed in `window`.
    pub fn list_changed_files(
        &self,
        conversation_key: i64,
        window: RunWindow,
    ) -> Result<Vec<ChangedFileRow>> {
        self.query_rows(
            "SELECT (SELECT path FROM workspace_files WHERE workspace_file_key = t.workspace_file_key),
                count(*), min(ts), before_lines IS ?4, total(kind = 'shell') FROM transcript_changes t
             WHERE conversation_key = ?1 AND ts BETWEEN ?2 AND ?3 GROUP BY workspace_file_key",
            params![conversation_key, window.from, window.until, ABSENT_LINE_COUNT],
            |row| {
                let shell_count = row.get::<_, f64>(4)? as u32;
                Ok(ChangedFileRow {
                    path: row.get(0)?,
                    change_count: row.get(1)?,
                    first_ts: row.get(2)?,
                    is_created: row.get(3)?,
                    shell_count,
                })
            },
        )
    }

    /// Whether a conversation ran a shell command in `window` whose changes no snapshot has observed.
    pub fn has_unobserved_shell_call(&self, conversation_key: i64, window: RunWindow) -> Result<bool> {
        self.query_exists(
            "SELECT 1 FROM calls WHERE conversation_key = ?1 AND command IS NOT NULL AND ts BETWEEN ?2 AND ?3
               AND NOT EXISTS (SELECT 1 FROM snapshot_records WHERE conversation_key = ?1 AND NOT is_undo
                 AND root IS NOT NULL AND NOT is_raced AND omissions = '[]' AND calls.ts BETWEEN started AND closed)",
            params![conversation_key, window.from, window.until],
        )
    }

    /// Returns the directory that a conversation started in, if its host is the local one.
    pub fn find_local_directory(&self, conversation_key: i64) -> Result<Option<String>> {
        let select = "SELECT cwd FROM all_conversations WHERE conversation_key = ? AND host = 'local' AND cwd IS NOT NULL";
        self.query_value(select, [conversation_key])
    }

    /// Finds the prompt that led to the operation in `row`. For a subagent, which has no prompts, it is the
    /// last earlier one.
    pub fn find_prompt_for_operation(&self, row: &FileOperationRow) -> Result<Option<String>> {
        const PROMPTS: &str = "SELECT text FROM passages WHERE conversation_key = ? AND from_history = 0
            AND kind IN ('prompt', 'command')";
        let prompt = self.query_value(
            &format!("{PROMPTS} AND text_key = ?"),
            params![row.conversation_key, row.operation.context.prompt_key],
        )?;
        if prompt.is_some() {
            return Ok(prompt);
        }
        self.query_value(
            &format!("{PROMPTS} AND ts <= ? ORDER BY ts DESC LIMIT 1"),
            params![row.conversation_key, row.operation.ts],
        )
    }
}

impl IndexWriter<'_> {
    pub(super) fn save_file_changes(
        &self,
        conversation_key: i64,
        file_key: i64,
        rows: &FileChangeRows,
    ) -> Result<()> {
        for ((path, id), operation) in &rows.operations {
            self.save_file_operation(
                conversation_key,
                self.get_or_insert_workspace_file(path)?,
                file_key,
                id,
                operation,
            )?;
        }
        for (id, remark) in &rows.remarks {
            let change = match remark {
                ResultHint::Created => format!("before_lines = {ABSENT_LINE_COUNT}"),
                // A length of 0 leaves no record to read, so the resulting text is unknown.
                ResultHint::UserModified => "after_hash = NULL, after_lines = NULL, length = 0".into(),
            };
            self.execute(
                &format!(
                    "UPDATE OR FAIL file_operations SET {change} WHERE conversation_key = ? AND id = ?
                    AND is_request"
                ),
                params![conversation_key, id],
            )?;
        }
        self.save_commits(conversation_key, &rows.commits)
    }

    /// Returns the key of the workspace file at `path`, which is inserted if it is missing.
    pub(super) fn get_or_insert_workspace_file(&self, path: &str) -> Result<i64> {
        let name_and_path = [get_base_name(path), path];
        if let Some(workspace_file_key) = self.query_value(
            "SELECT workspace_file_key FROM workspace_files WHERE name = ? AND path = ?",
            name_and_path,
        )? {
            return Ok(workspace_file_key);
        }
        self.execute("INSERT OR FAIL INTO workspace_files VALUES (NULL, ?, ?)", name_and_path)?;
        Ok(self.db.last_insert_rowid())
    }

    /// Saves `operation`. An existing row is replaced only if it is a request and `operation` is its result.
    fn save_file_operation(
        &self,
        conversation_key: i64,
        workspace_file_key: i64,
        file_key: i64,
        id: &str,
        operation: &FileOperation,
    ) -> Result<()> {
        let FileOperation {
            kind,
            is_request,
            ts,
            location,
            before,
            after,
            encoding,
            keeps_encoding,
            backup,
            context,
            precedes_last_command,
        } = operation;
        let stored_is_request = self.query_value(
            "SELECT is_request FROM file_operations WHERE conversation_key = ?
                AND workspace_file_key = ? AND id = ?",
            params![conversation_key, workspace_file_key, id],
        )?;
        if stored_is_request.is_some_and(|was_request: bool| *is_request || !was_request) {
            return Ok(());
        }
        let (before_hash, before_lines) = match before {
            PreviousContent::Unknown => (None, None),
            PreviousContent::Absent => (None, Some(ABSENT_LINE_COUNT)),
            PreviousContent::Text(text) => (Some(text.hash), Some(text.line_count.into())),
        };
        self.execute(
            "INSERT OR REPLACE INTO file_operations
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                conversation_key,
                workspace_file_key,
                id,
                <&str>::from(kind),
                is_request,
                ts,
                file_key,
                location.generation as i64,
                location.offset as i64,
                location.length as i64,
                before_hash,
                before_lines,
                after.map(|text| text.hash),
                after.map(|text| text.line_count),
                encoding.map(|encoding| encoding.0),
                keeps_encoding,
                backup,
                context.prompt_key,
                context.untracked_change_count,
                context.conversion_count,
                precedes_last_command,
            ],
        )
    }
}

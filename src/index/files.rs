//! The archived files: the latest manifest record of each, and how far it has been indexed.

use std::collections::HashMap;

use rusqlite::{Params, Row, params, params_from_iter};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::export::Table;
use super::file_change_rows::FileTrackingState;
use super::file_summary::FileSummary;
use super::query::Query;
use super::{Index, IndexWriter, parse_json_column};
use crate::error::Result;
use crate::model::file_kind::FileKind;
use crate::platform::fs::FileMetadata;
use crate::platform::jsonl::Position;
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;

/// How far a file has been indexed. Generations are read in order, each from its first new byte.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexCheckpoint {
    pub generation: usize,
    pub position: Position,
    pub summary: FileSummary,
    /// The checkpoint of the agent's [`Sequencer`](crate::agents::sequence::Sequencer).
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub sequence: Value,
    pub file_tracking: FileTrackingState,
    /// Whether the incomplete last chunk of a tool output file was indexed too. It is replaced if the file
    /// grows.
    pub has_partial_chunk: bool,
}

/// An [`IndexCheckpoint`] that a reader thread has serialized, which saves the writer that time.
pub struct CheckpointRow {
    pub json: String,
    /// As [`IndexCheckpoint::sequence`].
    pub sequence: Value,
}

/// A file with bytes that are not indexed yet.
#[derive(Debug)]
pub struct PendingFile {
    pub file_key: i64,
    pub host: String,
    pub archived: ArchivedFile,
    /// The key and id of its conversation; `None` for prompt history.
    pub conversation: Option<(i64, String)>,
    pub checkpoint: IndexCheckpoint,
}

/// When the agents' directories were last scanned.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ScanState {
    /// When every file was last compared with its manifest record.
    pub compared_at: f64,
    /// When every file was last listed.
    pub listed_at: f64,
    /// The number of files in that listing.
    pub file_count: usize,
    /// Every file with an earlier change time has been mirrored.
    pub mirrored_until_ns: i64,
}

const ARCHIVED_FILE_COLUMNS: &str =
    "files.path, bytes, mtime_ns, ctime_ns, hash, versions, files.at_vendor, subtrees, needs_comparison";

/// Reads the size, mtime and ctime in columns 1 to 3 of `row`.
fn read_file_metadata(row: &Row) -> rusqlite::Result<FileMetadata> {
    Ok(FileMetadata { len: row.get::<_, i64>(1)? as u64, mtime_ns: row.get(2)?, ctime_ns: row.get(3)? })
}

fn read_archived_file(row: &Row) -> rusqlite::Result<ArchivedFile> {
    Ok(ArchivedFile {
        path: RelPath(row.get(0)?),
        source: read_file_metadata(row)?,
        hash: row.get(4)?,
        versions: row.get(5)?,
        exists_at_source: row.get(6)?,
        subtrees: row.get(7)?,
        uncompared: row.get(8)?,
    })
}

/// Orders the files of a conversation. Of two segments or two copies of a file, the more recent comes later.
fn compare_files(a: &ArchivedFile, b: &ArchivedFile) -> std::cmp::Ordering {
    let get_key = |file: &ArchivedFile| (file.exists_at_source, file.source.mtime_ns, file.source.ctime_ns);
    (a.path.get_later_segment_id(), get_key(a), &a.path).cmp(&(
        b.path.get_later_segment_id(),
        get_key(b),
        &b.path,
    ))
}

impl Index {
    /// Selects the archived files that satisfy the SQL `condition`.
    fn select_files(&self, condition: &str, parameters: impl Params) -> Result<Vec<ArchivedFile>> {
        self.query_rows(
            &format!("SELECT {ARCHIVED_FILE_COLUMNS} FROM files WHERE {condition}"),
            parameters,
            read_archived_file,
        )
    }

    pub fn find_archived_file(&self, host: &str, path: &RelPath) -> Result<Option<ArchivedFile>> {
        Ok(self.select_files("host = ? AND path = ?", [host, path.as_str()])?.pop())
    }

    pub fn list_archived_files(&self, host: &str) -> Result<Vec<ArchivedFile>> {
        self.select_files("host = ? ORDER BY path", [host])
    }

    /// Lists the agent's files of a conversation. Of two segments or two copies of a file, the more recent comes later.
    pub fn list_conversation_files(&self, conversation_key: i64) -> Result<Vec<ArchivedFile>> {
        let mut files =
            self.select_files("conversation_key = ? AND path NOT GLOB 'workspace/*'", [conversation_key])?;
        files.sort_by(compare_files);
        Ok(files)
    }

    /// Lists the files that the rows of the sessions matching `query` were read from, each with its host.
    pub fn list_source_files(&self, query: &Query) -> Result<Vec<(String, ArchivedFile)>> {
        let mut parameters = Vec::new();
        let condition = self.build_owner_condition(Table::Conversations, query, &mut parameters)?;
        self.select_source_files(&condition, params_from_iter(parameters))
    }

    /// Lists the files that the rows of a conversation were read from, each with its host.
    pub fn list_conversation_source_files(
        &self,
        conversation_key: i64,
    ) -> Result<Vec<(String, ArchivedFile)>> {
        self.select_source_files("t.conversation_key = ?", [conversation_key])
    }

    /// Lists the history files with prompts of a conversation that no transcript has.
    pub fn list_history_source_files(&self, conversation_key: i64) -> Result<Vec<ArchivedFile>> {
        self.select_files(
            "file_key IN (SELECT file_key FROM passages WHERE conversation_key = ? AND from_history = 1
                AND NOT is_duplicate)",
            [conversation_key],
        )
    }

    /// Selects the indexed files of the conversations `t` that satisfy the SQL `condition`.
    fn select_source_files(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<(String, ArchivedFile)>> {
        let select = format!(
            "WITH selected AS (SELECT t.conversation_key FROM all_conversations t WHERE {condition})
             SELECT {ARCHIVED_FILE_COLUMNS}, host FROM files WHERE file_key IN (
               SELECT file_key FROM files JOIN index_checkpoints USING (file_key)
                 WHERE conversation_key IN selected
               UNION SELECT file_key FROM passages WHERE conversation_key IN selected AND from_history = 1
                 AND NOT is_duplicate)"
        );
        self.query_rows(&select, parameters, |row| Ok((row.get("host")?, read_archived_file(row)?)))
    }

    /// Lists the files of an [attachment](RelPath::get_attachment).
    pub fn list_attachment_files(&self, host: &str, attachment: &RelPath) -> Result<Vec<ArchivedFile>> {
        let prefix = attachment.get_attachment_prefix();
        let mut files = self.select_files(
            "host = ?1 AND path >= ?2 AND path < ?2 || char(1114111) ORDER BY path",
            [host, prefix],
        )?;
        files.retain(|archived| archived.path.get_attachment().as_ref() == Some(attachment));
        Ok(files)
    }

    /// Lists the files that still need a full comparison with their sources.
    pub fn list_files_needing_comparison(&self, host: &str) -> Result<Vec<ArchivedFile>> {
        let select = format!(
            "SELECT {ARCHIVED_FILE_COLUMNS} FROM files INDEXED BY files_needing_comparison
                WHERE host = ? AND needs_comparison AND at_vendor"
        );
        self.query_rows(&select, [host], read_archived_file)
    }

    /// Loads the metadata of each file that was in the agent's directory at the last ingest.
    pub fn load_source_metadata(&self, host: &str) -> Result<HashMap<RelPath, FileMetadata>> {
        let select = "SELECT path, bytes, mtime_ns, ctime_ns FROM files WHERE +host = ? AND at_vendor";
        Ok(self
            .query_rows(select, [host], |row| Ok((RelPath(row.get(0)?), read_file_metadata(row)?)))?
            .into_iter()
            .collect())
    }

    /// Loads the fingerprint of the last directory listing that was fully mirrored, and the manifest's length
    /// at that time.
    pub fn load_mirrored_listing(&self, host: &str) -> Result<Option<(u64, u64)>> {
        self.load_saved_state(host, "listing")
    }

    pub fn load_scan_state(&self) -> Result<ScanState> {
        Ok(self.load_saved_state("", "scan")?.unwrap_or_default())
    }

    /// Whether a paste has been archived or has changed since a history line that refers to it was indexed.
    pub fn has_outdated_paste(&self) -> Result<bool> {
        self.query_exists("SELECT 1 FROM indexed_pastes WHERE is_outdated", [])
    }

    /// Returns the total size of the files that are not fully indexed; `None` if there are none.
    pub fn count_pending_bytes(&self) -> Result<Option<i64>> {
        self.query_value("SELECT sum(bytes) FROM files WHERE is_pending", [])
    }

    /// Lists up to `limit` files to index after the mtime and file key in `after`. Oldest first, so that
    /// passage keys increase with time.
    pub fn list_pending_files(&self, after: (i64, i64), limit: i64) -> Result<Vec<PendingFile>> {
        let select = format!(
            "SELECT {ARCHIVED_FILE_COLUMNS}, file_key, files.host, conversation_key, c.id, checkpoint
                FROM files LEFT JOIN all_conversations c USING (conversation_key)
             LEFT JOIN index_checkpoints USING (file_key)
               WHERE is_pending AND (mtime_ns, file_key) > (?, ?) ORDER BY mtime_ns, file_key LIMIT ?"
        );
        self.query_rows(&select, [after.0, after.1, limit], |row| {
            Ok(PendingFile {
                archived: read_archived_file(row)?,
                file_key: row.get(9)?,
                host: row.get(10)?,
                conversation: row.get::<_, Option<i64>>(11)?.zip(row.get(12)?),
                checkpoint: parse_json_column(row, 13)?.unwrap_or_default(),
            })
        })
    }

    /// Loads a conversation's files in the order of [`Self::list_conversation_files`], each with its summary if it
    /// has been indexed.
    pub(super) fn load_file_summaries(
        &self,
        conversation_key: i64,
    ) -> Result<Vec<(ArchivedFile, Option<FileSummary>)>> {
        /// An [`IndexCheckpoint`] without the fields that only indexing needs.
        #[derive(Deserialize)]
        struct Checkpoint {
            summary: FileSummary,
        }
        let select = format!(
            "SELECT {ARCHIVED_FILE_COLUMNS}, checkpoint FROM files LEFT JOIN index_checkpoints USING (file_key)
                WHERE conversation_key = ?"
        );
        let mut files = self.query_rows(&select, [conversation_key], |row| {
            let checkpoint = parse_json_column::<Checkpoint>(row, 9)?;
            Ok((read_archived_file(row)?, checkpoint.map(|checkpoint| checkpoint.summary)))
        })?;
        files.sort_by(|(a, _), (b, _)| compare_files(a, b));
        Ok(files)
    }
}

impl IndexWriter<'_> {
    /// Saves the `state` that [`Index::load_mirrored_listing`] returns.
    pub fn save_mirrored_listing(&self, host: &str, state: (u64, u64)) -> Result<()> {
        self.save_cursor(host, "listing", &state)
    }

    pub fn save_scan_state(&self, state: &ScanState) -> Result<()> {
        self.save_cursor("", "scan", state)
    }

    /// Saves the manifest record `archived`, and marks the file as pending if it has new content to index.
    pub fn save_archived_file(
        &self,
        host: &str,
        archived: &ArchivedFile,
        conversation_id: Option<&str>,
    ) -> Result<()> {
        let role = conversation_id
            .map_or(archived.path.classify(), |id| archived.path.classify_for_conversation(id));
        let conversation_key =
            conversation_id.map(|id| self.upsert_stale_conversation(host, id)).transpose()?;
        if let Some(conversation_key) = conversation_key {
            self.set_agent_from_path(conversation_key, &archived.path)?;
        }
        let agent_id =
            if let FileKind::Subagent { agent: agent_id, .. } = role { Some(agent_id) } else { None };
        let is_indexed = role == FileKind::History
            || conversation_key.is_some() && !matches!(role, FileKind::Sidecar { .. } | FileKind::Other);
        let FileMetadata { len, mtime_ns, ctime_ns } = archived.source;
        if archived.path.is_paste() {
            self.execute(
                "UPDATE indexed_pastes SET is_outdated = 1 WHERE host = ?1 AND path = ?2
                   AND NOT EXISTS (SELECT 1 FROM files WHERE host = ?1 AND path = ?2 AND hash = ?3)",
                [host, archived.path.as_str(), &archived.hash],
            )?;
        }
        self.execute(
            "INSERT OR FAIL INTO files VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
             ON CONFLICT (host, path) DO UPDATE SET bytes = ?3, mtime_ns = ?4, ctime_ns = ?5, hash = ?6,
               versions = ?7, at_vendor = ?8, subtrees = ?12, needs_comparison = ?13,
               conversation_key = coalesce(conversation_key, ?9), agent_id = coalesce(agent_id, ?10),
                 is_pending = is_pending OR ?11 AND (hash <> ?6 OR versions <> ?7)",
            params![
                host,
                archived.path.as_str(),
                len as i64,
                mtime_ns,
                ctime_ns,
                archived.hash,
                archived.versions,
                archived.exists_at_source,
                conversation_key,
                agent_id,
                is_indexed,
                archived.subtrees,
                archived.uncompared
            ],
        )?;
        if archived.path.is_snapshot_record() { self.queue_snapshot(host, &archived.path) } else { Ok(()) }
    }
}

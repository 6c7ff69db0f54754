//! What the parsers could not read: unrecognized records, and transcripts that yielded no conversation.

use std::collections::BTreeMap;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::file_summary::FileSummary;
use super::{Index, IndexWriter};
use crate::error::Result;
use crate::model::file_kind::FileKind;
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;
use crate::util::text::truncate_to_line;

/// A file's further types are counted as [`OVERFLOW_TYPE`], which bounds the size of its checkpoint.
const MAX_TYPES_PER_FILE: usize = 64;
const OVERFLOW_TYPE: &str = "(other)";
const MAX_TYPE_CHARS: usize = 80;

/// A row of `unrecognized_records`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnrecognizedRecords {
    pub agent: String,
    pub record_type: String,
    pub record_count: i64,
}

/// The number of one file's unrecognized records, by type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UnrecognizedCounts(BTreeMap<String, i64>);

impl UnrecognizedCounts {
    pub fn add_record(&mut self, record_type: &str) {
        let mut key = truncate_to_line(record_type, MAX_TYPE_CHARS);
        if self.0.len() >= MAX_TYPES_PER_FILE && !self.0.contains_key(&key) {
            key = OVERFLOW_TYPE.into();
        }
        *self.0.entry(key).or_default() += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Index {
    /// Lists the rows of `unrecognized_records`, most frequent first.
    pub fn list_unrecognized_records(&self) -> Result<Vec<UnrecognizedRecords>> {
        let select =
            "SELECT agent, record_type, record_count FROM unrecognized_records ORDER BY 3 DESC, 1, 2";
        self.query_rows(select, [], |row| {
            Ok(UnrecognizedRecords {
                agent: row.get(0)?,
                record_type: row.get(1)?,
                record_count: row.get(2)?,
            })
        })
    }

    /// Lists the host and path of each transcript that has no message, those with unrecognized records first.
    pub fn list_empty_transcripts(&self) -> Result<Vec<(String, RelPath)>> {
        let select =
            "SELECT files.host, files.path FROM all_conversations c JOIN files USING (conversation_key)
            WHERE c.path IS NULL AND agent_id IS NULL AND NOT is_pending
            ORDER BY conversation_key NOT IN (SELECT conversation_key FROM unrecognized_counts), 1, 2";
        let mut files = self.query_rows(select, [], |row| Ok((row.get(0)?, RelPath(row.get(1)?))))?;
        files.retain(|(_, path)| matches!(path.classify(), FileKind::Transcript { .. }));
        Ok(files)
    }
}

impl IndexWriter<'_> {
    /// Saves the counts of a conversation's `files`. The copies of a file that was moved count once.
    pub(super) fn save_unrecognized_counts(
        &self,
        conversation_key: i64,
        files: &[(ArchivedFile, FileSummary)],
    ) -> Result<()> {
        for (archived, summary) in files {
            for (record_type, record_count) in &summary.unrecognized.0 {
                self.execute(
                    "INSERT OR FAIL INTO unrecognized_counts VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT DO UPDATE SET record_count = max(record_count, ?4)",
                    params![
                        conversation_key,
                        archived.path.as_str().rsplit('/').next(),
                        record_type,
                        record_count
                    ],
                )?;
            }
        }
        Ok(())
    }
}

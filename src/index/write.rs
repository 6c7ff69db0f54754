//! Stores the rows that were read from archived files. Every statement tolerates duplicate rows, because
//! versions, moved copies and forks repeat each other.

use rusqlite::params;

use super::files::{CheckpointRow, PendingFile};
use super::rows::{CallRow, PassageRow, RowBatch};
use super::{Index, IndexWriter};
use crate::error::Result;
use crate::search::catalog::Origin;
use crate::search::segment::{NewPassage, Segment};
use crate::util::text::hash_trimmed_text;

impl Index {
    /// Loads the fingerprint of the compressed copies of `host` when their headers were last read. The default
    /// is 0, the fingerprint of no files.
    pub fn load_verified_fingerprint(&self, host: &str) -> Result<u64> {
        Ok(self.load_saved_state(host, "verified_copies")?.unwrap_or(0))
    }

    /// Finds the occurrence key of call `id` for a result at `ts` that was read separately from it: the call
    /// that already has this result, else the last one before it, in the same file if possible.
    fn find_occurrence_for_result(
        &self,
        conversation_key: i64,
        file_key: i64,
        id: &str,
        ts: Option<f64>,
    ) -> Result<i64> {
        let select = "SELECT occurrence_key FROM calls WHERE conversation_key = ?1 AND tool_use_id = ?2
            AND coalesce(ts <= ?4, 1)
            ORDER BY file_key = ?3 DESC, result_ts IS ?4 DESC, is_error IS NULL DESC, rowid DESC";
        Ok(self.query_value(select, params![conversation_key, id, file_key, ts])?.unwrap_or(0))
    }
}

impl IndexWriter<'_> {
    pub fn save_verified_fingerprint(&self, host: &str, fingerprint: u64) -> Result<()> {
        self.save_cursor(host, "verified_copies", &fingerprint)
    }

    /// Stores `rows` together with the `checkpoint` that covers them. Adds their words to `segment`, which
    /// must be saved before the commit. Returns the number of new problems.
    pub fn save_rows(
        &self,
        file: &PendingFile,
        rows: &RowBatch,
        checkpoint: &CheckpointRow,
        is_last_batch: bool,
        segment: &mut Segment,
    ) -> Result<usize> {
        let file_conversation_key = file.conversation.as_ref().map(|(conversation_key, _)| *conversation_key);
        let path_hash = hash_trimmed_text(&format!("{}:{}", file.host, file.archived.path.as_str()));
        let mut passage_keys = Vec::with_capacity(rows.passages.len());
        let mut new_passages = Vec::with_capacity(rows.passages.len());
        for passage in &rows.passages {
            let conversation_key = match &passage.history_origin {
                Some((id, cwd)) => {
                    let conversation_key =
                        self.upsert_conversation_from_history(&file.host, id, cwd.as_deref())?;
                    self.set_agent_from_path(conversation_key, &file.archived.path)?;
                    Some(conversation_key)
                }
                None => file_conversation_key,
            };
            if file.checkpoint.has_partial_chunk && passage.location.offset == file.checkpoint.position.offset
            {
                self.execute(
                    "UPDATE OR IGNORE passages SET is_duplicate = 1 WHERE conversation_key = ?
                        AND from_history = 0 AND kind = 'tool_output'
                       AND file_key = ? AND generation = ? AND offset = ? AND text_key <> ?",
                    params![
                        conversation_key,
                        file.file_key,
                        passage.location.generation as i64,
                        passage.location.offset as i64,
                        passage.text_key
                    ],
                )?;
            }
            let passage_key = self.save_passage(conversation_key, file.file_key, passage)?;
            if let Some((passage_key, conversation_key)) = passage_key.zip(conversation_key) {
                let key =
                    path_hash ^ passage.history_origin.as_ref().map_or(0, |(id, _)| hash_trimmed_text(id));
                let origin = Origin { conversation: conversation_key as u32, key: key as u32 };
                let PassageRow { kind, is_failure, text_key, ts, ref words, .. } = *passage;
                new_passages.push(NewPassage {
                    key: passage_key as u32,
                    kind,
                    is_failure,
                    text_hash: text_key as u32,
                    ts,
                    origin,
                    words,
                });
            }
            passage_keys.push(passage_key);
        }
        segment.add_passages(&rows.postings, &new_passages);
        if let Some(conversation_key) = file_conversation_key {
            self.save_file_changes(conversation_key, file.file_key, &rows.file_changes)?;
            let sequencer = file.archived.path.agent().parser().create_sequencer(&checkpoint.sequence);
            let history_base = sequencer.as_ref().and_then(|sequencer| sequencer.get_history_base());
            self.save_history_segment(file.file_key, conversation_key, &file.archived.path, history_base)?;
            for (entry_key, text_keys) in &rows.replacements {
                self.hide_replaced_passages(conversation_key, *entry_key, text_keys)?;
            }
            for call in &rows.calls {
                self.save_call(conversation_key, file.file_key, call, &passage_keys)?;
            }
            for reply in &rows.replies {
                self.save_reply(conversation_key, file.file_key, reply)?;
            }
            for (ts, limit) in &rows.rate_limits {
                self.save_rate_limit(&file.host, file.archived.path.agent(), *ts, limit)?;
            }
            self.execute(
                "UPDATE OR IGNORE all_conversations SET is_stale = 1 WHERE conversation_key = ?
                AND NOT is_stale",
                [conversation_key],
            )?;
        }
        for (id, name) in &rows.conversation_names {
            let conversation_key = self.upsert_stale_conversation(&file.host, id)?;
            self.execute(
                "UPDATE OR IGNORE all_conversations SET external_name = ? WHERE conversation_key = ?",
                params![name, conversation_key],
            )?;
        }
        for paste in &rows.pastes {
            self.execute(
                "INSERT OR IGNORE INTO indexed_pastes VALUES (?, ?, 0)",
                [&file.host, paste.as_str()],
            )?;
        }
        for (leaf, text) in &rows.summaries {
            self.execute(
                "INSERT OR IGNORE INTO summaries VALUES (?, ?, ?, 0)",
                params![leaf, file_conversation_key, text],
            )?;
        }
        self.execute(
            "INSERT OR REPLACE INTO index_checkpoints VALUES (?, ?)",
            params![file.file_key, checkpoint.json],
        )?;
        if is_last_batch {
            self.execute("UPDATE OR IGNORE files SET is_pending = 0 WHERE file_key = ?", [file.file_key])?;
        }
        let path = file.archived.path.as_str();
        rows.problems.iter().map(|(offset, cause)| self.add_problem(&file.host, path, *offset, cause)).sum()
    }

    /// Inserts `passage` and returns its key; `None` if it is already stored.
    fn save_passage(
        &self,
        conversation_key: Option<i64>,
        file_key: i64,
        passage: &PassageRow,
    ) -> Result<Option<i64>> {
        let PassageRow {
            location,
            part_index,
            kind,
            ts,
            text_key,
            entry_key,
            text,
            history_origin: history,
            is_copy,
            ..
        } = passage;
        let inserted_count = self.execute_and_count(
            "INSERT OR IGNORE INTO passages VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                conversation_key,
                kind.as_str(),
                history.is_some(),
                text_key,
                entry_key,
                ts,
                file_key,
                location.generation as i64,
                location.offset as i64,
                location.length as i64,
                *part_index as i64,
                is_copy,
                text
            ],
        )?;
        Ok((inserted_count > 0).then(|| self.db.last_insert_rowid()))
    }

    /// Inserts `call`, or fills in the missing columns of its existing row.
    fn save_call(
        &self,
        conversation_key: i64,
        file_key: i64,
        call: &CallRow,
        passage_keys: &[Option<i64>],
    ) -> Result<()> {
        let result = call.result.as_ref();
        let occurrence_key = match result {
            Some(result) if call.name.is_none() => {
                self.find_occurrence_for_result(conversation_key, file_key, &call.id, result.ts)?
            }
            _ => call.occurrence_key,
        };
        self.execute(
            "INSERT OR FAIL INTO calls
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
             ON CONFLICT DO UPDATE SET ts = coalesce(ts, ?4), name = coalesce(name, ?5),
               is_error = coalesce(is_error OR ?6, is_error, ?6), exit_code = coalesce(exit_code, ?7),
               result_ts = coalesce(result_ts, ?8), output_passage_key = coalesce(output_passage_key, ?9),
               command = coalesce(command, ?10), file_path = coalesce(file_path, ?11),
               output = coalesce(output, ?12), headline = coalesce(headline, ?13),
               reply_key = coalesce(reply_key, ?15)",
            params![
                conversation_key,
                call.id,
                file_key,
                call.ts,
                call.name,
                result.map(|result| result.is_error),
                result.and_then(|result| result.exit_code),
                result.and_then(|result| result.ts),
                result.and_then(|result| passage_keys[result.passage_index?]),
                call.command,
                call.file,
                result.map(|result| &result.excerpt),
                call.headline,
                occurrence_key,
                call.reply_key,
            ],
        )
    }
}

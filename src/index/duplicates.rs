//! Marks passages as duplicates of other passages, which hides them. A passage is never deleted.

use rusqlite::params;

use super::IndexWriter;
use crate::error::Result;
use crate::model::typed_input::PLACEHOLDERS;
use crate::util::json::to_compact_json;
use crate::util::relative_path::RelPath;
use crate::util::text::hash_trimmed_text;

impl IndexWriter<'_> {
    /// Hides the transcript's copies of the side files among `paths`, and queued prompts that were withdrawn.
    pub(super) fn hide_redundant_passages(&self, conversation_key: i64, paths: &[&RelPath]) -> Result<()> {
        if paths.len() > 1 {
            let file_names = paths.iter().filter_map(|path| path.as_str().rsplit('/').next());
            let file_name_hashes: Vec<i64> = file_names.map(hash_trimmed_text).collect();
            self.execute(
                "UPDATE OR IGNORE passages INDEXED BY passages_side_file_copies SET is_duplicate = 1
                 WHERE conversation_key = ? AND is_copy AND NOT is_duplicate AND entry_key IN
                   (SELECT value FROM json_each(?))",
                params![conversation_key, to_compact_json(&file_name_hashes)],
            )?;
        }
        // Most conversations have no note, and this check costs far less than the update.
        let select_note =
            "SELECT 1 FROM passages WHERE conversation_key = ? AND from_history = 0 AND kind = 'note'";
        if !self.query_exists(select_note, [conversation_key])? {
            return Ok(());
        }
        // The entry key of a queued prompt is its time, and withdrawing it leaves a note with the same text.
        // Starting from the notes avoids reading every earlier prompt on each turn.
        self.execute(
            "UPDATE OR IGNORE passages AS q SET is_duplicate = 1 WHERE conversation_key = ?1
                AND from_history = 0 AND kind = 'prompt'
             AND text_key IN (SELECT text_key FROM passages WHERE conversation_key = ?1
               AND from_history = 0 AND kind = 'note') AND EXISTS (
               SELECT 1 FROM passages WHERE conversation_key = ?1 AND from_history = 0 AND kind = 'note'
                 AND text_key = q.text_key AND ts >= q.ts)
             AND entry_key = round(ts * 1000) AND NOT is_duplicate",
            [conversation_key],
        )
    }

    /// Hides the passages of record `entry_key` that are not among the `text_keys` of its replacement.
    pub(super) fn hide_replaced_passages(
        &self,
        conversation_key: i64,
        entry_key: i64,
        text_keys: &[i64],
    ) -> Result<()> {
        self.execute(
            "UPDATE OR IGNORE passages SET is_duplicate = text_key NOT IN (SELECT value FROM json_each(?3))
             WHERE conversation_key = ?1 AND from_history = 0 AND entry_key = ?2",
            params![conversation_key, entry_key, to_compact_json(&text_keys)],
        )
    }

    /// Hides the history lines that the transcript also has. Returns the time and text of the remaining
    /// prompts.
    pub(super) fn deduplicate_history(&self, conversation_key: i64) -> Result<Vec<(Option<f64>, String)>> {
        let select_line = "SELECT 1 FROM passages WHERE conversation_key = ? AND from_history = 1";
        if !self.query_exists(select_line, [conversation_key])? {
            return Ok(Vec::new());
        }
        // History shows a paste or an image as a placeholder, so only the time can match those.
        self.execute(
            "UPDATE OR IGNORE passages AS h INDEXED BY passages_history_only SET is_duplicate = 1
             WHERE conversation_key = ?1 AND from_history = 1 AND NOT is_duplicate AND (
               EXISTS (SELECT 1 FROM passages WHERE conversation_key = ?1 AND from_history = 0
                 AND kind IN ('prompt', 'command') AND text_key = h.text_key)
               OR (instr(text, ?2) OR instr(text, ?3)) AND EXISTS (
                 SELECT 1 FROM passages WHERE conversation_key = ?1 AND from_history = 0
                   AND kind = 'prompt' AND abs(ts - h.ts) < 2))",
            params![conversation_key, PLACEHOLDERS[0], PLACEHOLDERS[1]],
        )?;
        let select = "SELECT ts, text FROM passages INDEXED BY passages_history_only
            WHERE conversation_key = ? AND from_history = 1 AND kind = 'prompt' AND NOT is_duplicate
              ORDER BY ts, generation, offset";
        self.query_rows(select, [conversation_key], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

//! Removes the replies that a side question's file repeats. They have new request ids, so their keys differ
//! from the originals' unless their message ids are unique.

use super::IndexWriter;
use crate::agents::conventions::is_side_question;
use crate::error::Result;

impl IndexWriter<'_> {
    /// In each stale conversation with a side question, keeps one of the replies that have the same message
    /// id, time and tokens.
    pub fn remove_replayed_replies(&self) -> Result<()> {
        let select = "SELECT conversation_key, agent_id FROM all_conversations CROSS JOIN files USING (conversation_key)
            WHERE is_stale AND agent_id IS NOT NULL";
        let mut subagents: Vec<(i64, String)> = self.query_rows(select, [], |row| row.try_into())?;
        subagents.retain(|(_, id)| is_side_question(id));
        subagents.dedup_by_key(|(conversation_key, _)| *conversation_key);
        for (conversation_key, _) in subagents {
            self.execute(
                "DELETE FROM replies WHERE conversation_key = ?1 AND ts IS NOT NULL AND reply_key NOT IN (
                   SELECT min(reply_key) FROM replies WHERE conversation_key = ?1 GROUP BY message_id, ts, model,
                     input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens)",
                [conversation_key],
            )?;
        }
        Ok(())
    }
}

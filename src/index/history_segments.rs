//! References between transcripts whose history continues in another file.

use rusqlite::params;

use super::conversations::ConversationRow;
use super::{Index, IndexWriter};
use crate::agents::sequence::HistoryBase;
use crate::error::Result;
use crate::util::relative_path::RelPath;

/// A conversation that uses the first `end_offset` bytes of a segment.
pub struct SegmentReference {
    pub conversation_id: String,
    pub end_offset: u64,
}

impl Index {
    /// Lists the ids of the segments that `conversation` continues, including its own earlier ones.
    pub fn list_base_segments(&self, conversation: &ConversationRow) -> Result<Vec<String>> {
        self.query_column(
            "SELECT DISTINCT base_id FROM history_segments JOIN files USING (file_key)
             WHERE history_segments.conversation_key = ? AND base_id IS NOT NULL ORDER BY agent_id, path",
            [conversation.conversation_key],
        )
    }

    /// Finds the conversation that has segment `segment_id`, on `preferred_host` if that host has it.
    pub fn find_segment_owner(
        &self,
        segment_id: &str,
        preferred_host: &str,
    ) -> Result<Option<ConversationRow>> {
        let mut owners = self.select_conversations(
            "conversation_key IN (SELECT conversation_key FROM history_segments WHERE id = ?1)
                ORDER BY host <> ?2, host, id LIMIT 1",
            [segment_id, preferred_host],
        )?;
        Ok(owners.pop())
    }

    /// Finds the conversation that `fork` was forked from, if `fork` has no copy of its history.
    pub fn find_fork_parent(&self, fork: &ConversationRow) -> Result<Option<ConversationRow>> {
        for segment_id in self.list_base_segments(fork)? {
            if let Some(owner) = self.find_segment_owner(&segment_id, &fork.host)?
                && owner.id != fork.id
            {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    /// Lists the ids of the forks whose earlier history is in a segment of conversation `id`.
    pub fn list_dependent_forks(&self, host: &str, id: &str) -> Result<Vec<String>> {
        self.query_column(
            "SELECT DISTINCT fork.id FROM all_conversations parent
             CROSS JOIN history_segments base ON base.conversation_key = parent.conversation_key
             CROSS JOIN history_segments segment ON segment.base_id = base.id
             CROSS JOIN all_conversations fork ON fork.conversation_key = segment.conversation_key
             WHERE parent.id = ?1 AND parent.host = ?2 AND fork.host = ?2 AND fork.id <> ?1 ORDER BY fork.id",
            [id, host],
        )
    }

    /// Lists the references to the transcript at `path`, from every host.
    pub fn list_segment_references(&self, path: &RelPath) -> Result<Vec<SegmentReference>> {
        let Some(segment_id) = path.get_segment_id() else { return Ok(Vec::new()) };
        self.query_rows(
            "SELECT DISTINCT c.id, base_offset FROM history_segments
                CROSS JOIN all_conversations c USING (conversation_key)
             WHERE base_id = ? AND base_offset >= 0 ORDER BY 1, 2",
            [segment_id],
            |row| {
                Ok(SegmentReference {
                    conversation_id: row.get(0)?,
                    end_offset: row.get::<_, i64>(1)? as u64,
                })
            },
        )
    }
}

impl IndexWriter<'_> {
    /// Records the segment at `path`, if its agent gives it an id.
    pub(super) fn save_history_segment(
        &self,
        file_key: i64,
        conversation_key: i64,
        path: &RelPath,
        base: Option<HistoryBase>,
    ) -> Result<()> {
        let Some(id) = path.get_segment_id() else { return Ok(()) };
        let (base_id, base_offset) = match base {
            Some(base) => (Some(base.segment_id), base.end_offset),
            None => (None, None),
        };
        self.execute(
            "INSERT OR REPLACE INTO history_segments VALUES (?, ?, ?, ?, ?)",
            params![file_key, conversation_key, id, base_id, base_offset],
        )
    }
}

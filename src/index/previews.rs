//! The few columns that a picker needs: every session's heading, and a conversation's first prompt.

use std::collections::HashSet;

use super::Index;
use super::query::Query;
use super::selector::Target;
use crate::error::Result;
use crate::search::passage::TextKind;

impl Index {
    /// Lists the target and the label, name and title of each session that matches `query`, most recently
    /// active first. Of the sessions of one conversation, it keeps the newest. Ignores the order and limit of
    /// `query`.
    pub fn list_headings(&self, query: &Query) -> Result<Vec<(Target, String)>> {
        let mut parameters = Vec::new();
        let select = format!(
            "SELECT host, id, claude_session_id, concat_ws(' ', label, name, title) FROM session_list s
             WHERE {} ORDER BY last_activity DESC NULLS LAST, created DESC",
            query.build_condition(&mut parameters)
        );
        let (mut headings, mut seen_ids) = (Vec::new(), HashSet::new());
        self.for_each_row(&select, &parameters, |row| {
            let target = Target { host: row.get(0)?, session: row.get(1)?, conversation: row.get(2)? };
            if seen_ids.insert(target.full_id()) {
                headings.push((target, row.get(3)?));
            }
            Ok(())
        })?;
        Ok(headings)
    }

    /// Finds the time and text of the first prompt in a conversation's main transcript.
    pub fn find_first_prompt(&self, conversation_key: i64) -> Result<Option<(Option<f64>, String)>> {
        let select = format!(
            "SELECT ts, text FROM passages CROSS JOIN files USING (file_key)
             WHERE passages.conversation_key = ? AND from_history = 0 AND passages.kind IN {} AND agent_id IS NULL
             ORDER BY passage_key LIMIT 1",
            super::passages::format_sql_list(&[TextKind::Prompt])
        );
        Ok(self.query_rows(&select, [conversation_key], |row| row.try_into())?.pop())
    }
}

//! Chooses the line of a session's last reply that `status` shows.

use crate::error::Result;
use crate::index::query::SessionRow;
use crate::model::verdict::LastState;
use crate::model::window::RunWindow;
use crate::search::passage::TextKind;
use crate::util::text::truncate_to_line;
use crate::views::Reader;

const MAX_EXCERPT_CHARS: usize = 300;
/// A question counts if it is in this many of the reply's last lines, which may list its options.
const MAX_QUESTION_LINES: usize = 8;

impl Reader {
    /// Returns an excerpt of the last reply of the live session `row`, if it is done.
    pub(super) fn read_reply_excerpt(&self, row: &SessionRow) -> Result<Option<String>> {
        let is_done = matches!(row.last_state, Some(LastState::Idle | LastState::ToolFailed));
        let Some(id) = row.record.claude_session_id.as_ref().filter(|_| is_done) else { return Ok(None) };
        let Some(conversation) = self.index.find_conversation(&row.host, id)? else { return Ok(None) };
        let key = conversation.conversation_key;
        let Some((_, reply)) =
            self.index.list_last_messages(key, &[TextKind::Reply], RunWindow::ALL, 1)?.pop()
        else {
            return Ok(None);
        };
        Ok(select_excerpt(&(self.mask)(&reply)).map(|excerpt| truncate_to_line(excerpt, MAX_EXCERPT_CHARS)))
    }
}

/// Returns the question near the end of `reply`, with the rest of its line, or else the first line.
fn select_excerpt(reply: &str) -> Option<&str> {
    let mut lines = reply.lines().map(str::trim).filter(|line| !line.is_empty());
    let question = lines.clone().rev().take(MAX_QUESTION_LINES).find_map(|line| {
        let is_sentence_end =
            |offset: &usize| !line[*offset..].chars().nth(1).is_some_and(char::is_alphanumeric);
        let end = line.match_indices(['?', '？']).map(|(offset, _)| offset).find(is_sentence_end)?;
        Some(&line[line[..end].rfind(". ").map_or(0, |offset| offset + 2)..])
    });
    question.or_else(|| lines.next())
}

#[cfg(test)]
mod tests {
    use super::select_excerpt;

    #[test]
    fn excerpt_is_closing_question_or_first_line() {
        for (reply, expected) in [
            ("Migrated.\n\nTwo tables remain. Should I drop them? Say so.", "Should I drop them? Say so."),
            ("Which one?\n\n1. Postgres\n2. SQLite", "Which one?"),
            ("\nFixed the link.\nSee /docs?page=2 for more.", "Fixed the link."),
        ] {
            assert_eq!(select_excerpt(reply), Some(expected));
        }
    }
}

//! The outline of a conversation's messages, read from the index so that its length does not matter.

use super::Reader;
use crate::error::Result;
use crate::index::selector::Target;
use crate::model::window::RunWindow;
use crate::search::passage::TextKind;

const MAX_PROMPT_COUNT: usize = 15;
const MAX_REPLY_COUNT: usize = 100;

/// A prompt, or the last reply of a turn.
#[derive(Debug)]
pub struct OutlineMessage {
    pub is_prompt: bool,
    pub text: String,
    /// Whether turns are left out before this message.
    pub follows_gap: bool,
}

impl Reader {
    /// Lists the first prompt of `target`, then the prompt and the last reply of each of its last turns.
    pub(crate) fn list_outline_messages(&self, target: &Target) -> Result<Vec<OutlineMessage>> {
        let key = self.resolve_conversation(target)?.conversation_key;
        let list_last =
            |kind, limit: usize| self.index.list_last_messages(key, &[kind], RunWindow::ALL, limit as i64);
        let mut prompts = list_last(TextKind::Prompt, MAX_PROMPT_COUNT)?;
        let mut replies = list_last(TextKind::Reply, MAX_REPLY_COUNT)?;
        // Both lists are newest first. Each is cut to the turns that the other covers.
        if let Some((oldest_ts, _)) = replies.get(MAX_REPLY_COUNT - 1) {
            prompts.truncate(prompts.partition_point(|(ts, _)| ts > oldest_ts) + 1);
        }
        let oldest_ts = prompts.last().and_then(|(ts, _)| *ts);
        replies.retain(|(ts, _)| *ts >= oldest_ts);
        let first_prompt = self
            .index
            .find_first_prompt(key)?
            .filter(|first| !prompts.contains(first) && first.0 <= oldest_ts);

        let tag = |is_prompt| move |(ts, text): (Option<f64>, String)| (ts.unwrap_or(0.0), is_prompt, text);
        let mut recent =
            Vec::from_iter(replies.into_iter().map(tag(false)).chain(prompts.into_iter().map(tag(true))));
        recent.sort_by(|a, b| b.0.total_cmp(&a.0));
        recent.dedup_by(|earlier, later| !earlier.1 && !later.1);
        let mut has_gap = first_prompt.is_some();
        let first =
            first_prompt.map(|(_, text)| OutlineMessage { is_prompt: true, text, follows_gap: false });
        let rest = recent.into_iter().rev().map(|(_, is_prompt, text)| OutlineMessage {
            is_prompt,
            text,
            follows_gap: std::mem::take(&mut has_gap),
        });
        Ok(first.into_iter().chain(rest).collect())
    }
}

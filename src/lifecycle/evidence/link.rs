//! Finds the conversations that a pane ran, when no hook recorded them.

use super::EvidenceCollector;
use crate::error::Result;
use crate::event_log::session::{LAUNCH_SECONDS, Session, Source};
use crate::index::conversations::ConversationRow;
use crate::lifecycle::classifier::Evidence;
use crate::lifecycle::pane_signals::{extract_drawn_alphanumerics, keep_alphanumerics};
use crate::model::typed_input::{SessionCommand, parse_session_command};
use crate::model::window::RunWindow;
use crate::platform::fs;
use crate::search::passage::TextKind;
use crate::util::text::take_chars;

impl EvidenceCollector<'_> {
    /// Adds to `session` each conversation that `evidence` associates with it, in order.
    pub(super) fn link_conversations(&self, session: &mut Session, evidence: &Evidence) -> Result<()> {
        let window = self.get_pane_window(session, evidence)?;
        // A headless run prints whatever the model says, banners included.
        let from_banner =
            evidence.pane_signals.conversation.clone().filter(|_| evidence.pane_signals.interactive);
        let last =
            from_banner.or(evidence.observation.as_ref().map(|observation| observation.conversation.clone()));
        if session.conversation.is_none() {
            let anchor = match &last {
                Some(id) => self.index.find_conversation(self.host(), id)?,
                None => self.infer_conversation(session, evidence, window)?,
            };
            for id in self.list_clear_chain(anchor, window)?.into_iter().rev() {
                session.switch_conversation(Some(id));
            }
        }
        while let Some(next) = self.find_next_conversation(session, window)? {
            session.switch_conversation(Some(next));
        }
        session.switch_conversation(last);
        Ok(())
    }

    /// Finds the conversation that `/clear` started from the session's latest one.
    fn find_next_conversation(&self, session: &Session, window: RunWindow) -> Result<Option<String>> {
        let Some(conversation) = self.index.find_latest_conversation(self.host(), session)? else {
            return Ok(None);
        };
        let Some(cleared_at) = self.find_clear_time(&conversation, window)? else { return Ok(None) };
        let next = self.index.find_conversation_cleared_at(self.host(), cleared_at)?;
        Ok(next.map(|next| next.id).filter(|id| !session.list_conversations().contains(id)))
    }

    /// Returns when `/clear` was typed, if it is the last input of `conversation` in `window`.
    fn find_clear_time(&self, conversation: &ConversationRow, window: RunWindow) -> Result<Option<f64>> {
        let last = self.index.list_history_inputs(conversation.conversation_key, window)?.pop();
        Ok(last
            .filter(|(.., text)| parse_session_command(text) == Some(SessionCommand::Clear))
            .map(|(ts, ..)| ts))
    }

    /// Lists the ids of `last` and of the conversations that led to it through `/clear`, newest first.
    fn list_clear_chain(&self, mut last: Option<ConversationRow>, window: RunWindow) -> Result<Vec<String>> {
        let mut chain: Vec<String> = Vec::new();
        while let Some(conversation) = last.take().filter(|conversation| !chain.contains(&conversation.id)) {
            if let Some((cleared_at, cwd)) =
                conversation.cleared_at.filter(|ts| *ts >= window.from).zip(conversation.cwd.as_ref())
            {
                for previous in
                    self.index.list_active_conversations(&conversation.host, cwd, window.from, cleared_at)?
                {
                    if self
                        .find_clear_time(&previous, window)?
                        .is_some_and(|ts| (ts - cleared_at).abs() < 2.0)
                    {
                        last = Some(previous);
                    }
                }
            }
            chain.push(conversation.id);
        }
        Ok(chain)
    }

    /// For a session with no conversation id, finds a conversation of the same directory and time whose text the
    /// pane showed.
    fn infer_conversation(
        &self,
        session: &Session,
        evidence: &Evidence,
        window: RunWindow,
    ) -> Result<Option<ConversationRow>> {
        const PREFIX_CHARS: usize = 24;
        let Some((pane, cwd)) =
            evidence.pane.as_ref().zip(session.cwd.as_ref().filter(|cwd| cwd.starts_with('/')))
        else {
            return Ok(None);
        };
        let until = if evidence.pane_signals.interactive {
            window.get_interactive_end()
        } else {
            window.from + LAUNCH_SECONDS
        };
        let cwd = fs::resolve_path(cwd.as_ref());
        let drawn_text = std::cell::LazyCell::new(|| extract_drawn_alphanumerics(pane));
        let mut best: Option<(f64, ConversationRow)> = None;
        for conversation in
            self.index.list_active_conversations(self.host(), &cwd.to_string_lossy(), window.from, until)?
        {
            // A server does not record how its client was started.
            let is_headless = conversation.headless
                || conversation.agent.profile().runs_turns_in_server && !evidence.pane_signals.interactive;
            if is_headless == evidence.pane_signals.interactive {
                continue;
            }
            // The list is ordered by start, so each later headless conversation is further away.
            let is_further =
                |(nearest, _): &(f64, _)| conversation.started >= Some(window.from + nearest.max(0.0));
            if is_headless && best.as_ref().is_some_and(is_further) {
                break;
            }
            let messages = self.index.list_last_messages(
                conversation.conversation_key,
                &[TextKind::Prompt, TextKind::Reply],
                window,
                4,
            )?;
            let was_shown = |text: &str| {
                let prefix = keep_alphanumerics(take_chars(text, PREFIX_CHARS));
                prefix.len() > 3 && drawn_text.contains(&prefix)
            };
            let (Some(first_ts), Some(last_ts)) =
                (messages.last().and_then(|(ts, _)| *ts), messages.first().and_then(|(ts, _)| *ts))
            else {
                continue;
            };
            let distance = if is_headless {
                conversation.started.filter(|ts| *ts >= window.from).unwrap_or(first_ts) - window.from
            } else if messages.iter().any(|(_, text)| was_shown(text)) {
                (pane.mtime - last_ts).abs()
            } else {
                continue;
            };
            // A headless pane that printed and stopped before the conversation began is not its pane.
            let ended_before_start =
                !evidence.pane_signals.interactive && pane.len > 0 && pane.mtime + 2.0 < first_ts;
            let is_claimed =
                self.index.list_sessions_for_conversation(self.host(), &conversation.id)?.iter().any(
                    |(_, other)| {
                        other.source != Source::Transcript
                            && other.created <= Some(last_ts)
                            && other.gone.is_none_or(|gone| gone >= last_ts)
                    },
                );
            if !ended_before_start
                && !is_claimed
                && best.as_ref().is_none_or(|(nearest, _)| distance < *nearest)
            {
                best = Some((distance, conversation));
            }
        }
        Ok(best.map(|(_, conversation)| conversation))
    }
}

//! Collects the classifier's input for one session.

use super::EvidenceCollector;
use crate::error::Result;
use crate::event_log::session::{Session, Source};
use crate::index::conversations::ConversationRow;
use crate::lifecycle::classifier::Evidence;
use crate::lifecycle::last_turn::LastTurn;
use crate::lifecycle::transcript_tail::{TranscriptFile, list_unfinished_subagents};
use crate::lifecycle::turn_correction::correct_last_turn;
use crate::model::verdict::LastState;
use crate::model::window::RunWindow;
use crate::platform::process_types::Holder;
use crate::platform::{os, process};
use crate::search::passage::TextKind;

impl EvidenceCollector<'_> {
    /// Opens the transcript of the session's latest conversation. It prefers the agent's file, since the mirror
    /// may lag.
    pub fn open_transcript(&self, session: &Session) -> Result<Option<TranscriptFile>> {
        self.open_transcript_for_row(
            session,
            self.index.find_latest_conversation(self.host(), session)?.as_ref(),
        )
    }

    /// Like [`Self::open_transcript`], given the index `row` of that conversation.
    fn open_transcript_for_row(
        &self,
        session: &Session,
        row: Option<&ConversationRow>,
    ) -> Result<Option<TranscriptFile>> {
        let Some(id) = &session.conversation else { return Ok(None) };
        // A forgotten conversation can be resumed, and must not be quoted in the log again.
        if row.is_none()
            && self
                .index
                .load_forgotten(self.host())?
                .conversations
                .iter()
                .any(|forgotten_id| forgotten_id == id)
        {
            return Ok(None);
        }
        let open_archived = || TranscriptFile::open_archived(self.host_dir, row?);
        let cwd = row.and_then(|row| row.cwd.as_deref()).or(session.cwd.as_deref());
        let at_target_path = row.and_then(|row| {
            let directory = self.host_dir.get_agent_directory(row.agent)?;
            Some((row.agent, row.path.as_ref()?.get_target_path(directory)?.resolve_in_agent_dir(directory)))
        });
        let source_file = at_target_path.or_else(|| self.locator.find_transcript(id, cwd));
        Ok(match source_file.and_then(|(agent, path)| TranscriptFile::open(agent, path)) {
            Some(file) if file.has_messages() => {
                open_archived().filter(|original| file.is_truncated_copy_of(original)).or(Some(file))
            }
            empty_file => open_archived().or(empty_file),
        })
    }

    /// Returns the time range in which `session` wrote to its latest conversation, according to the log.
    pub fn get_time_window(&self, session: &Session) -> Result<RunWindow> {
        const TOLERANCE_SECONDS: f64 = 0.5;
        let Some(created) = session.created.filter(|_| session.source != Source::Transcript) else {
            return Ok(RunWindow::ALL);
        };
        // `run` logs `created` before it starts the command, so an earlier entry belongs to an earlier run.
        let is_start_exact = session.facts().supervisor.is_some() && !session.facts().wrapped;
        let from = if is_start_exact { created } else { created - TOLERANCE_SECONDS };
        let mut window = RunWindow { from, ..RunWindow::ALL };
        if let Some(conversation) = &session.conversation {
            let mut runs = self.index.list_session_starts(self.host(), conversation)?;
            runs.retain(|(id, _)| id != conversation && *id != session.id);
            if !runs.is_empty() {
                window.overlap = self.find_concurrent_runs(session, conversation)?;
            }
            // A concurrent run did not end this one.
            let is_successor =
                |start: &f64| *start > window.overlap.map_or(created, |shared| shared.until.max(created));
            let starts = runs.into_iter().filter_map(|(_, start)| start);
            window.until = starts.filter(is_successor).fold(window.until, f64::min);
        }
        let exited = session.facts().exit.as_ref().map(|(ts, _)| ts + TOLERANCE_SECONDS);
        let ended = exited.or(session.facts().session_end.as_ref().map(|end| end.ts + 5.0));
        window.until = window.until.min(ended.unwrap_or(f64::MAX));
        Ok(window)
    }

    /// Returns the session's time window, narrowed by what its pane shows.
    pub(super) fn get_pane_window(&self, session: &Session, evidence: &Evidence) -> Result<RunWindow> {
        let mut window =
            RunWindow { interactive_until: evidence.get_max_entry_time(), ..self.get_time_window(session)? };
        if let Some(lock) =
            evidence.observation.as_ref().filter(|observation| observation.lock == Some(Holder::Daemon))
        {
            window = window.extend_until(lock.observed_at);
        }
        if let Some(detected_at) = session.gone_detected.filter(|_| !session.is_open) {
            window.until = window.until.min(detected_at + 5.0);
        }
        Ok(window)
    }

    /// Completes `evidence`, which already has the pane and the process file. Returns the transcript.
    pub(super) fn collect_evidence(
        &self,
        session: &Session,
        evidence: &mut Evidence,
    ) -> Result<Option<TranscriptFile>> {
        let row = self.index.find_latest_conversation(self.host(), session)?;
        let transcript = self.open_transcript_for_row(session, row.as_ref())?;
        if session.conversation.is_some() {
            let window = self.get_pane_window(session, evidence)?;
            let turn = transcript.as_ref().map(|file| file.read_last_turn(window, false));
            self.read_conversation(transcript.as_ref(), turn, row.as_ref(), window, evidence)?;
        }
        evidence.facts = session.facts().clone();
        evidence.logged_reason =
            session.gone_reason.as_ref().filter(|_| !session.is_open).and_then(|reason| reason.parse().ok());
        evidence.logged_ended_by = session.verdict().map(|verdict| verdict.ended_by);
        evidence.marked_ended_before_boot = !session.is_open
            && session
                .gone_detected
                .zip(os::read_boot_time())
                .is_none_or(|(detected_at, boot)| detected_at < boot);
        let process = evidence.facts.process.as_ref().or(evidence.facts.supervisor.as_ref());
        evidence.started_before_boot = process.is_some_and(process::is_from_earlier_boot);
        Ok(transcript)
    }

    /// Adds to `evidence` the last `turn` of `transcript`, the unfinished subagents and the prompt history in `window`.
    pub fn read_conversation(
        &self,
        transcript: Option<&TranscriptFile>,
        mut turn: Option<LastTurn>,
        row: Option<&ConversationRow>,
        window: RunWindow,
        evidence: &mut Evidence,
    ) -> Result<()> {
        if let (Some(turn), Some(file), Some(row)) = (&mut turn, transcript, row) {
            correct_last_turn(turn, self.index, file, row, window)?;
        }
        let has_subagents =
            |turn: &LastTurn| turn.has_background_agents || turn.state == Some(LastState::SubagentRunning);
        if let Some(file) = transcript.filter(|_| turn.as_ref().is_some_and(has_subagents)) {
            let unfinished = list_unfinished_subagents(
                file.agent,
                file.agent.storage().list_subagent_files(&file.path),
                window,
            );
            evidence.unfinished_subagent_count = unfinished.len();
            evidence.subagent_has_open_call = unfinished.iter().any(|agent| agent.has_open_call);
        }
        let mut inputs = match row {
            Some(row) => self.index.list_history_inputs(row.conversation_key, window)?,
            None => Vec::new(),
        };
        // The prompt history does not say which of two processes a line was typed in.
        if window.overlap.is_some() {
            inputs.clear();
        }
        evidence.last_prompt_time =
            inputs.iter().rfind(|(_, kind, _)| *kind == TextKind::Prompt).map(|(ts, ..)| *ts);
        evidence.last_input = inputs.last().map(|(ts, _, text)| (*ts, text.clone()));
        evidence.has_concurrent_run = window.overlap.is_some();
        evidence.turn = turn;
        Ok(())
    }
}

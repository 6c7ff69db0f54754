//! Determines what a session was doing when it ended.

use super::Evidence;
use crate::lifecycle::last_screen::{find_retried_error, shows_permission_dialog};
use crate::lifecycle::pane_signals::shows_no_prompt;
use crate::model::api_error::{ApiError, Persistence};
use crate::model::typed_input::parse_shell_command;
use crate::model::verdict::LastState::{self, *};
use crate::model::verdict::{Cause, EndedBy};

/// The transcript follows the prompt history and the process file within this many seconds.
const LAG_SECONDS: f64 = 1.0;

impl Evidence {
    /// Returns the last state, and the API error if there was one.
    pub(super) fn classify_last_state(&self, ended_by: EndedBy) -> (LastState, Option<ApiError>) {
        let turn = self.turn.as_ref();
        let pane = self.pane.as_ref();
        let size = self.facts.size;
        let was_interrupted = self.is_turn_state(Interrupted);
        let hook_error = self.facts.api_failure.filter(|(ts, _)| Some(*ts) >= self.get_last_entry_time());
        let api_error_state = |error| (LastState::ApiError, Some(error));
        let state = match turn.and_then(|turn| turn.state) {
            _ if self.was_waiting_for_user() == Some(true) && self.was_prompted() && !was_interrupted => {
                AwaitingPermission
            }
            _ if self.find_running_shell_command().is_some() => ToolRunning,
            // The end of the transcript is missing, so only the process file shows the state.
            Some(Idle | Replying) if self.is_transcript_incomplete() && self.was_busy() => Replying,
            Some(Idle | Replying) if self.is_transcript_incomplete() => Unknown,
            _ if self.has_open_call()
                && self.was_waiting_for_user().is_none()
                && pane.is_some_and(|pane| shows_permission_dialog(pane, size)) =>
            {
                AwaitingPermission
            }
            _ if self.was_call_awaiting_permission() => AwaitingPermission,
            Some(Idle) if self.unfinished_subagent_count > 0 => SubagentRunning,
            Some(Idle) if self.was_busy_after_last_entry() => Replying,
            Some(Replying) | None
                if let Some((_, error)) = hook_error.filter(|_| !self.answered_without_transcript()) =>
            {
                return api_error_state(error);
            }
            Some(Replying) if self.has_cause(Cause::NoAnswer) => Replying,
            // The user can type /exit only after the turn has been stopped.
            Some(Replying) if ended_by == EndedBy::User => Interrupted,
            Some(Replying) if let Some(error) = pane.and_then(|pane| find_retried_error(pane, size)) => {
                return api_error_state(error);
            }
            Some(Replying) if self.turn_matches(|turn| turn.unanswered_request_count > 2) => {
                return api_error_state(ApiError::Other);
            }
            Some(state) => state,
            None if let Some(error) = self.find_api_error_without_transcript() => {
                return api_error_state(error);
            }
            None if self.answered_without_transcript() && !self.was_busy()
                || self.pane_signals.backgrounded =>
            {
                Idle
            }
            None if self.turn_matches(|turn| turn.cleared) => Idle,
            None if ended_by == EndedBy::StartupFailure || self.shows_no_prompt() => Starting,
            None => Unknown,
        };
        (state, turn.and_then(|turn| turn.api_error.as_ref()).map(|(error, _)| *error))
    }

    /// Returns why the work stopped. The last turn's cause counts only if that turn is in `state`.
    pub(super) fn get_cause(&self, state: LastState) -> Option<Cause> {
        match &self.turn {
            Some(turn) if turn.state == Some(state) => turn.cause,
            None if self.pane_signals.backgrounded => Some(Cause::Backgrounded),
            _ => None,
        }
    }

    /// Whether the API error that stopped the last turn is known to be transient.
    pub(super) fn is_error_transient(&self) -> bool {
        match &self.turn {
            // Only an error that the CLI was still retrying is missing from the transcript.
            Some(turn) => {
                turn.is_error_transient || turn.api_error.is_none() && self.facts.api_failure.is_none()
            }
            None => {
                let output = self.pane_signals.last_output_lines.as_deref();
                output.map(Persistence::from_message) == Some(Persistence::Transient)
            }
        }
    }

    pub(super) fn get_last_entry_time(&self) -> Option<f64> {
        self.turn.as_ref()?.last_ts
    }

    /// Whether its process file showed a wait for the user. `None` if that file was not observed at the end.
    fn was_waiting_for_user(&self) -> Option<bool> {
        if let Some(lock) = self.get_lock_observation() {
            let is_waiting = self.has_open_call() && lock.is_waiting_after(self.get_last_entry_time());
            return if is_waiting { Some(true) } else { None };
        }
        self.get_observation()
            .filter(|observation| observation.left_behind)
            .map(|observation| observation.waiting_for.is_some())
    }

    /// Whether the session or one of its subagents has a tool call with no result at all.
    fn has_open_call(&self) -> bool {
        self.is_turn_state(ToolRunning) && self.turn_matches(|turn| !turn.has_aborted_tool)
            || self.subagent_has_open_call
                && (self.is_turn_state(Idle) || self.is_turn_state(SubagentRunning))
    }

    /// Whether a call has no result despite a shutdown, which writes one for each running call, and so had not
    /// been allowed yet.
    pub(super) fn was_call_awaiting_permission(&self) -> bool {
        let is_attended =
            self.facts.has_terminal && !self.is_headless() && !self.turn_matches(|turn| turn.in_background);
        is_attended
            && self.pane.is_none()
            && self.was_waiting_for_user().is_none()
            && self.has_open_call()
            && self.has_shutdown_record()
            && self.expects_shutdown_record()
    }

    /// Whether its stale process file has the status `busy`.
    pub(super) fn was_busy(&self) -> bool {
        self.get_observation().is_some_and(|observation| {
            observation.left_behind && observation.status.as_deref() == Some("busy")
        })
    }

    /// Whether the process file shows work that started after the transcript's last entry.
    pub(super) fn was_busy_after_last_entry(&self) -> bool {
        self.was_busy()
            && self
                .get_observation()
                .is_some_and(|observation| observation.updated > self.get_last_entry_time())
    }

    /// Whether the prompt history has a prompt that the transcript lacks.
    pub(super) fn lacks_last_prompt(&self) -> bool {
        self.last_prompt_time
            .zip(self.get_last_entry_time())
            .is_some_and(|(typed_at, written_at)| typed_at > written_at + LAG_SECONDS)
    }

    fn is_transcript_incomplete(&self) -> bool {
        self.turn_matches(|turn| turn.is_truncated) || self.lacks_last_prompt()
    }

    /// Returns the unfinished command typed after `!`. It reaches the transcript only when it finishes or is
    /// aborted.
    pub(super) fn find_running_shell_command(&self) -> Option<&str> {
        if let Some(command) = self.turn.as_ref().and_then(|turn| turn.aborted_shell_command.as_deref()) {
            return Some(command);
        }
        let (typed_at, text) = self.last_input.as_ref()?;
        let was_idle = self.has_stale_process_file() && !self.was_busy();
        let is_unwritten =
            self.get_last_entry_time().is_none_or(|written_at| written_at < typed_at - LAG_SECONDS / 4.0);
        parse_shell_command(text)
            .filter(|_| is_unwritten && !was_idle && (self.turn.is_some() || self.was_busy()))
    }

    /// Whether a source shows that no prompt was sent. A missing transcript does not show that.
    fn shows_no_prompt(&self) -> bool {
        if self.was_prompted() || self.was_busy() {
            return false;
        }
        let was_recorded = self.pane.is_some() || self.facts.has_hook_events || self.get_exit().is_some();
        match &self.turn {
            Some(turn) => !turn.is_truncated && (was_recorded || turn.typed_exit),
            // The interface adds each prompt to the history, and a hook follows each turn.
            None => {
                self.facts.has_hook_events
                    && (self.facts.has_terminal || self.facts.entrypoint.is_some())
                    && !self.is_headless()
                    || self.has_typed_exit()
                    || self.pane_signals.interactive && self.pane.as_ref().is_some_and(shows_no_prompt)
            }
        }
    }
}

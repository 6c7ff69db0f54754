//! The evidence on an ended session, and the predicates that the rules evaluate on it.

use crate::agents::conventions::classify_entrypoint;
use crate::event_log::session::{Session, SessionEndHook, SessionFacts, Source, WRAPPER_EXIT_SECONDS};
use crate::lifecycle::last_turn::LastTurn;
use crate::lifecycle::pane_signals::{PaneSignals, parse_printed_api_error};
use crate::model::api_error::ApiError;
use crate::model::markers::BoundaryKind;
use crate::model::typed_input::{SessionCommand, parse_session_command};
use crate::model::verdict::{Cause, EndedBy, LastState, Reason};
use crate::platform::process_types::{Exit, Liveness, OomKills, ProcessObservation};
use crate::platform::screen::PaneLog;

/// A CLI that cannot start reports the error within this many seconds.
pub const STARTUP_SECONDS: f64 = 30.0;

/// Everything known about a session that is no longer running.
#[derive(Debug, Default)]
pub struct Evidence {
    pub created: Option<f64>,
    /// No run was recorded, so the transcript may hold several.
    pub is_transcript_only: bool,
    /// It ran in a logged pane, whether or not the log still exists.
    pub had_pane: bool,
    pub pane: Option<PaneLog>,
    /// The pane log's mtime is that of a copy, and not of the session's last output.
    pub pane_was_copied: bool,
    pub pane_signals: PaneSignals,
    /// `None` when there is no transcript.
    pub turn: Option<LastTurn>,
    /// The time of this run's last prompt in the prompt history.
    pub last_prompt_time: Option<f64>,
    /// The time and the start of the text of the last input in the prompt history.
    pub last_input: Option<(f64, String)>,
    /// Another process had its conversation open at the same time.
    pub has_concurrent_run: bool,
    pub unfinished_subagent_count: usize,
    pub subagent_has_open_call: bool,
    pub observation: Option<ProcessObservation>,
    /// What hooks and the supervisor recorded.
    pub facts: SessionFacts,
    /// Its process is from an earlier boot.
    pub started_before_boot: bool,
    pub marked_ended_before_boot: bool,
    /// A newer tmux session has its name.
    pub is_name_reused: bool,
    /// The reason of an earlier `gone` event.
    pub logged_reason: Option<Reason>,
    /// The `ended_by` of an earlier verdict.
    pub logged_ended_by: Option<EndedBy>,
}

impl Evidence {
    /// Creates the evidence that is available before the transcript is read.
    pub fn new(session: &Session, pane: Option<PaneLog>, observation: Option<ProcessObservation>) -> Self {
        let pane_signals = pane.as_ref().map(PaneSignals::from_log).unwrap_or_default();
        Self {
            created: session.created,
            had_pane: session.source == Source::Tmux,
            is_transcript_only: session.source == Source::Transcript,
            pane,
            pane_signals,
            observation,
            ..Self::default()
        }
    }

    /// Returns the latest possible time of a transcript entry of this run. The interface draws whatever it
    /// writes, except in a shutdown that has lost its terminal, which takes a few seconds.
    pub fn get_max_entry_time(&self) -> f64 {
        match &self.pane {
            Some(pane) if self.pane_signals.interactive => {
                pane.mtime + if self.pane_signals.reset { 2.0 } else { 10.0 }
            }
            _ => f64::MAX,
        }
    }

    pub(super) fn get_exit(&self) -> Option<&Exit> {
        self.get_timed_exit().map(|(_, exit)| exit)
    }

    /// Returns the exit and its time. A wrapper script's exit counts only if it can be propagating a failure of
    /// the CLI.
    pub(super) fn get_timed_exit(&self) -> Option<&(f64, Exit)> {
        let is_wrapper_exit_only = |ts: f64| {
            let wrapper_continued = |end: &SessionEndHook| {
                ts - end.ts > WRAPPER_EXIT_SECONDS
                    || !self.is_headless()
                    || self.is_turn_finished()
                    || self.turn_matches(|turn| turn.has_aborted_tool)
            };
            self.facts.wrapped && self.session_end().is_some_and(wrapper_continued)
        };
        self.facts.exit.as_ref().filter(|(ts, _)| !is_wrapper_exit_only(*ts))
    }

    /// Whether the CLI reset the terminal modes, as opposed to a shell around it.
    pub(super) fn cli_reset_terminal(&self) -> bool {
        self.pane_signals.reset && !self.facts.wrapped
    }

    pub(super) fn session_end(&self) -> Option<&SessionEndHook> {
        self.facts.session_end.as_ref()
    }

    /// Whether an exit status or a `SessionEnd` hook call was recorded.
    pub(super) fn has_recorded_ending(&self) -> bool {
        self.get_exit().is_some() || self.session_end().is_some()
    }

    pub(super) fn get_fatal_signal(&self) -> Option<i32> {
        self.get_exit()?.get_fatal_signal()
    }

    pub(super) fn has_zero_exit(&self) -> bool {
        self.get_exit().is_some_and(|exit| exit.status == Some(0))
    }

    pub(super) fn has_nonzero_exit(&self) -> bool {
        self.get_exit().and_then(|exit| exit.status).is_some_and(|status| status != 0)
    }

    /// Whether there is a last turn and it satisfies `predicate`.
    pub(super) fn turn_matches(&self, predicate: impl Fn(&LastTurn) -> bool) -> bool {
        self.turn.as_ref().is_some_and(predicate)
    }

    /// Applies `select` to the last turn, if there is one.
    pub(super) fn get_from_turn<'a, T>(&'a self, select: impl Fn(&'a LastTurn) -> Option<T>) -> Option<T> {
        self.turn.as_ref().and_then(select)
    }

    pub(super) fn is_turn_state(&self, state: LastState) -> bool {
        self.turn_matches(|turn| turn.state == Some(state))
    }

    pub(super) fn is_turn_finished(&self) -> bool {
        self.is_turn_state(LastState::Idle)
            || self.is_turn_state(LastState::ToolFailed) && self.turn_matches(|turn| turn.replied)
            || self.has_cause(Cause::NoAnswer)
            || self.answered_without_transcript()
    }

    /// Whether there is no transcript and a hook reported that the last turn finished.
    pub(super) fn answered_without_transcript(&self) -> bool {
        self.turn.is_none() && self.facts.answered_at > self.facts.api_failure.map(|(ts, _)| ts)
    }

    /// Whether the last turn stopped because of `cause`.
    pub(super) fn has_cause(&self, cause: Cause) -> bool {
        self.turn_matches(|turn| turn.cause == Some(cause))
    }

    /// Returns the API error that a hook or the run's last output reports, if there is no transcript.
    pub(super) fn find_api_error_without_transcript(&self) -> Option<ApiError> {
        if self.turn.is_some() {
            return None;
        }
        if let Some((_, error)) = self.facts.api_failure
            && !self.answered_without_transcript()
        {
            return Some(error);
        }
        let output = self.pane_signals.last_output_lines.as_deref()?;
        if self.has_nonzero_exit() { parse_printed_api_error(output) } else { None }
    }

    /// Whether a headless run called its `SessionStart` hook and wrote no transcript.
    pub(super) fn ran_without_transcript(&self) -> bool {
        self.turn.is_none()
            && self.is_headless()
            && self.facts.has_hook_events
            && !self.facts.missed_start_hook
    }

    pub(super) fn is_headless(&self) -> bool {
        let is_headless_entrypoint =
            self.facts.entrypoint.as_deref().map(|entrypoint| classify_entrypoint(entrypoint).is_some());
        // Only its pane shows how a server's client was started.
        let is_headless_turn = |turn: &LastTurn| {
            turn.headless || self.pane.is_some() && turn.agent.profile().runs_turns_in_server
        };
        is_headless_entrypoint.unwrap_or(self.turn_matches(is_headless_turn))
            && (self.facts.wrapped || !self.pane_signals.interactive)
    }

    /// Whether an orderly shutdown would have left an identifiable shutdown record in the transcript.
    pub(super) fn expects_shutdown_record(&self) -> bool {
        !self.has_concurrent_run
            && self.turn_matches(|turn| {
                !turn.is_truncated
                    && turn
                        .version
                        .as_deref()
                        .is_some_and(|version| turn.agent.parser().writes_shutdown_record(version))
            })
    }

    /// Whether the user's last input was a command such as `/exit`.
    pub(super) fn has_typed_exit(&self) -> bool {
        self.get_leave_command() == Some(SessionCommand::Exit) && !self.turn_matches(|turn| turn.headless)
            || self.turn_matches(|turn| turn.typed_exit)
    }

    /// Returns the last input in the prompt history if it leaves the conversation, unless a run that keeps no
    /// history wrote after it.
    fn get_leave_command(&self) -> Option<SessionCommand> {
        let (typed_at, text) = self.last_input.as_ref()?;
        parse_session_command(text)
            .filter(|_| !self.turn_matches(|turn| turn.last_ts >= Some(typed_at + 5.0)))
    }

    /// Whether the transcript has a shutdown record, other than the one written on a switch to another
    /// conversation.
    pub(super) fn has_shutdown_record(&self) -> bool {
        let switched_conversation = self.had_pane
            && matches!(self.get_leave_command(), Some(SessionCommand::Clear | SessionCommand::Switch));
        self.turn_matches(|turn| turn.has_shutdown_record) && !switched_conversation
    }

    /// Returns the process file or lock, unless a later run of the same transcript shut down in order.
    pub(super) fn get_observation(&self) -> Option<&ProcessObservation> {
        self.observation.as_ref().filter(|_| !(self.is_transcript_only && self.has_shutdown_record()))
    }

    /// Whether the session started in an earlier boot, and was not marked as ended before the reboot.
    pub(super) fn was_running_at_reboot(&self) -> bool {
        !self.marked_ended_before_boot
            && (self.started_before_boot
                || self.get_observation().is_some_and(|observation| observation.rebooted))
            || self.logged_ended_by == Some(EndedBy::Reboot)
    }

    /// Whether a newer tmux session has taken its name.
    pub(super) fn was_replaced(&self) -> bool {
        self.is_name_reused || self.logged_reason == Some(Reason::Replaced)
    }

    /// Whether the process got SIGKILL while the OOM kill count that `counter` selects increased.
    pub(super) fn was_killed_with_oom_increase(&self, counter: fn(OomKills) -> Option<u64>) -> bool {
        let counts = self.get_exit().and_then(|exit| counter(exit.oom_before).zip(counter(exit.oom_after)));
        self.get_fatal_signal() == Some(libc::SIGKILL) && counts.is_some_and(|(before, after)| after > before)
    }

    /// Whether any source shows that the session received a prompt.
    pub(super) fn was_prompted(&self) -> bool {
        self.last_prompt_time.is_some()
            || self.facts.answered_at.is_some()
            || self.facts.api_failure.is_some()
            || self.find_api_error_without_transcript().is_some()
            || self.turn_matches(|turn| turn.state.is_some() || turn.unattributed)
            || self.get_observation().is_some_and(|observation| observation.prompted)
            || self.pane_signals.banner && self.turn.is_none()
    }

    /// Whether its process file or lock file remained after the process ended.
    pub(super) fn has_stale_process_file(&self) -> bool {
        self.get_observation().is_some_and(|observation| observation.left_behind)
    }

    pub(super) fn get_lock_observation(&self) -> Option<&ProcessObservation> {
        self.get_observation().filter(|observation| observation.lock.is_some())
    }

    /// Whether the transcript marks the end of its last turn, after which a headless run exits.
    pub(super) fn has_turn_end_marker(&self) -> bool {
        self.turn_matches(|turn| {
            turn.boundary.is_some_and(|boundary| {
                !matches!(boundary.kind, BoundaryKind::Started | BoundaryKind::Answered)
            })
        })
    }

    /// Whether the last turn has no end marker, and no process holds the lock that its writer would hold.
    pub(super) fn has_open_turn_without_lock(&self) -> bool {
        self.turn_matches(LastTurn::is_open_turn_with_lock)
            && self.get_lock_observation().is_some_and(|observation| observation.liveness == Liveness::Dead)
    }

    /// Whether the CLI's own files show no shutdown. They override an exit status, which may be a wrapper
    /// script's.
    pub(super) fn skipped_shutdown(&self) -> bool {
        let lacks_shutdown_record =
            self.facts.has_hook_events && self.expects_shutdown_record() && !self.has_shutdown_record();
        self.session_end().is_none() && (self.has_stale_process_file() || lacks_shutdown_record)
    }

    /// Whether any source shows an orderly shutdown.
    pub(super) fn did_shut_down(&self) -> bool {
        self.session_end().is_some()
            || self.get_exit().is_some_and(|exit| exit.status == Some(0)) && !self.skipped_shutdown()
            || self.pane_signals.banner && !self.is_headless() && !self.facts.wrapped
            || self.has_shutdown_record() && !self.has_stale_process_file()
            || self
                .get_lock_observation()
                .is_some_and(|observation| observation.status.as_deref() == Some(ProcessObservation::CLOSED))
            || self.is_headless() && self.has_turn_end_marker() && !self.has_stale_process_file()
    }

    /// Whether the pane's last output can be a runtime error. A headless run ends by printing the model's answer,
    /// which may contain any text.
    pub(super) fn is_last_output_from_runtime(&self) -> bool {
        let printed_answer = self.is_headless()
            && self.is_turn_finished()
            && !self.has_nonzero_exit()
            && self.get_fatal_signal().is_none();
        !self.did_shut_down() && !printed_answer
    }

    /// Whether an interactive pane log ends with no terminal reset and no exit banner.
    pub(super) fn pane_ends_abruptly(&self) -> bool {
        self.pane_signals.interactive
            && !self.pane_signals.reset
            && !self.pane_signals.banner
            && !self.is_headless()
    }

    /// Whether a source that would have recorded a shutdown is present. The rules check for a shutdown first.
    pub(super) fn stopped_without_shutdown(&self) -> bool {
        let pane_agrees = self.pane_ends_abruptly() || self.is_headless() && self.had_pane;
        self.has_stale_process_file()
            || self.has_open_turn_without_lock()
            || self.facts.has_hook_events
            || pane_agrees && self.expects_shutdown_record()
    }

    /// Whether it printed a message and stopped within `STARTUP_SECONDS`, with no prompt and no shutdown.
    pub(super) fn failed_at_startup(&self) -> bool {
        let lifetime = self.pane.as_ref().zip(self.created).map(|(pane, created)| pane.mtime - created);
        !self.was_prompted()
            && !self.did_shut_down()
            && !self.has_stale_process_file()
            && self.pane_signals.last_output_lines.is_some()
            && lifetime.is_some_and(|seconds| seconds < STARTUP_SECONDS)
    }

    /// Whether the last tool exited with 137 and an out-of-memory marker, and no reply followed.
    pub(super) fn was_tool_oom_killed(&self) -> bool {
        let forensics = self.build_forensics(LastState::ToolFailed);
        self.is_turn_state(LastState::ToolFailed)
            && self.turn_matches(|turn| !turn.replied)
            && !forensics.oom_signals.is_empty()
            && forensics.last_tool_exit_code == Some(137)
    }
}

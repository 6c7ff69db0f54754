//! Computes the other fields of a verdict, once the rules have determined `ended_by`.

use super::Evidence;
use crate::event_log::xa_compat::{PaneInspection, PaneKind, classify_death};
use crate::lifecycle::diagnosis::describe_call;
use crate::model::forensics::{Forensics, find_oom_markers};
use crate::model::markers::BoundaryKind;
use crate::model::typed_input::TYPED_SHELL_TOOL;
use crate::model::verdict::{Cause, EndedBy, EvidenceSource, LastState, Reason};
use crate::util::text::truncate_to_line;
use crate::util::time::max_time;

// Both are stored in logged verdicts and matched by the advice, so their text must not change.
pub const ANSWERED_AFTER_TOOL_FAILURE: &str =
    "transcript: the turn went on to an answer after its last call failed";
pub const SUBAGENT_CALL_OPEN: &str = "transcript: a subagent's call is unanswered";

impl Evidence {
    /// Describes the last tool call of a session whose last state is `state`.
    pub(super) fn build_forensics(&self, state: LastState) -> Forensics {
        let result = self.get_from_turn(|turn| turn.result.as_ref());
        let call = self.get_from_turn(|turn| turn.call.as_ref());
        let mut forensics = call.map(|call| Forensics::from_call(call, result)).unwrap_or_default();
        if let Some(command) = self.find_running_shell_command() {
            forensics = Forensics {
                last_tool_name: Some(TYPED_SHELL_TOOL.into()),
                last_tool_command: Some(command.into()),
                ..Forensics::default()
            };
        }
        forensics.user_interrupted =
            state == LastState::Interrupted && self.turn_matches(|turn| turn.cause.is_none());
        if let Some(result) = result.filter(|_| state == LastState::ToolFailed) {
            let pane = self.pane.as_ref().filter(|_| result.exit_code() == Some(137));
            let pane_tail =
                pane.map(|pane| PaneInspection::from_tail(&pane.tail, pane.mtime).tail).unwrap_or_default();
            forensics.oom_signals =
                find_oom_markers(|marker| result.text.contains(marker) || pane_tail.contains(marker));
        }
        forensics
    }

    /// Maps the ending to one of xa's reasons. Returns `None` for an unknown ending of a session that had no
    /// pane.
    pub(super) fn classify_reason(
        &self,
        ended_by: EndedBy,
        state: LastState,
        forensics: &Forensics,
    ) -> Option<Reason> {
        let is_unrecorded = !self.has_recorded_ending();
        let has_call_in_flight = matches!(state, LastState::ToolRunning | LastState::AwaitingPermission);
        let pane = match ended_by {
            EndedBy::Oom => return Some(Reason::OomKilled),
            // An earlier reconcile read the pane log before it was deleted.
            _ if self.had_pane && self.pane.is_none() && is_unrecorded => match self.logged_reason {
                Some(reason) => return Some(reason),
                None => PaneKind::Missing,
            },
            EndedBy::Unknown if !self.had_pane => return None,
            EndedBy::User | EndedBy::Completed => PaneKind::CleanExit,
            EndedBy::Orderly if !has_call_in_flight => PaneKind::CleanExit,
            _ => PaneKind::Abrupt,
        };
        // A tool failure after which the model continued did not cause the ending.
        let exit_code = forensics.last_tool_exit_code.filter(|_| state == LastState::ToolFailed);
        let signals = Forensics { last_tool_exit_code: exit_code, ..forensics.clone() };
        Some(classify_death(
            pane,
            self.was_replaced() && is_unrecorded,
            Some(&signals),
            &forensics.oom_signals,
        ))
    }

    /// Returns the recorded end time, or else the time of the last activity.
    pub(super) fn estimate_death_time(&self) -> Option<f64> {
        let recorded_time = self.get_timed_exit().map(|(ts, _)| *ts).or(self.session_end().map(|end| end.ts));
        let activity_times = [
            if self.pane_was_copied { self.created } else { self.pane.as_ref().map(|pane| pane.mtime) },
            self.get_from_turn(|turn| {
                max_time(turn.last_ts, turn.shutdown_time.filter(|_| self.has_shutdown_record()))
            }),
            self.get_observation().and_then(|observation| observation.updated),
        ];
        recorded_time.or(activity_times.into_iter().fold(None, max_time))
    }

    /// Iterates over the evidence sources that are available for this session.
    pub(super) fn iter_evidence_sources(&self) -> impl Iterator<Item = EvidenceSource> {
        let present = [
            (EvidenceSource::Pane, self.pane.is_some()),
            (EvidenceSource::Transcript, self.turn_matches(|turn| turn.state.is_some())),
            (EvidenceSource::ProcessFile, self.has_stale_process_file()),
            (EvidenceSource::Hook, self.facts.has_hook_events),
            (EvidenceSource::Exit, self.get_exit().is_some()),
        ];
        present.into_iter().filter(|(_, present)| *present).map(|(source, _)| source)
    }

    /// Returns the lines of the verdict's evidence that state what each source shows.
    pub(super) fn describe_observations(&self, state: LastState, forensics: &Forensics) -> Vec<String> {
        let mut lines = Vec::new();
        self.describe_exit_and_hooks(&mut lines);
        self.describe_pane(&mut lines);
        self.describe_last_turn(forensics, &mut lines);
        self.describe_process_files(&mut lines);
        if state == LastState::ApiError && self.is_turn_state(LastState::Replying) {
            lines.push("API: the last request failed, or was being retried".into());
        }
        if self.was_replaced() {
            lines.push("tmux: a newer session has its name".into());
        }
        lines
    }

    fn describe_exit_and_hooks(&self, lines: &mut Vec<String>) {
        if let Some(exit) = self.get_exit() {
            lines.push(match exit.signal {
                Some(signal) => format!("exit: signal {signal}"),
                None => format!("exit: status {}", exit.status.unwrap_or(0)),
            });
            if let Some(bytes) = exit.peak_memory {
                lines.push(format!("exit: peak memory {} MB", bytes >> 20));
            }
        }
        if let Some(end) = self.session_end() {
            lines.push(format!("hook: SessionEnd, reason {}", truncate_to_line(&end.reason, 40)));
        } else if self.facts.has_hook_events {
            lines.push("hook: a start but no SessionEnd".into());
        }
    }

    fn describe_pane(&self, lines: &mut Vec<String>) {
        let signals = &self.pane_signals;
        if let Some(fault) = signals.out_of_heap.as_ref().or(signals.crash.as_ref())
            && self.is_last_output_from_runtime()
        {
            lines.push(format!("pane: {fault}"));
        } else if let Some(output) = &signals.last_output_lines
            && !self.was_prompted()
            && !signals.banner
        {
            lines.push(format!("pane: {output}"));
        }
        if signals.banner && !self.is_headless() {
            lines.push("pane: ends with the exit banner".into());
        }
        if self.pane_ends_abruptly() {
            lines.push("pane: no exit banner and no terminal reset".into());
        }
        if self.had_pane && self.pane.is_none() {
            lines.push("pane: the log is missing".into());
        }
    }

    fn describe_last_turn(&self, forensics: &Forensics, lines: &mut Vec<String>) {
        if self.is_turn_state(LastState::ToolFailed) && self.is_turn_finished() {
            lines.push(ANSWERED_AFTER_TOOL_FAILURE.into());
        }
        if self.subagent_has_open_call && !self.is_turn_state(LastState::ToolRunning) {
            lines.push(SUBAGENT_CALL_OPEN.into());
        }
        if self.answered_without_transcript() {
            lines.push("hook: the last turn finished".into());
        }
        if self.has_cause(Cause::NoAnswer) {
            lines.push("transcript: the last turn closed with no answer".into());
        }
        let shell_command = self.find_running_shell_command();
        if let Some(command) = shell_command {
            lines.push(format!("typed: `!{}` had not finished", truncate_to_line(command, 80)));
        }
        if self.has_shutdown_record() {
            lines.push("transcript: has the record written at shutdown".into());
        } else if self.expects_shutdown_record() {
            lines.push("transcript: no shutdown record".into());
        }
        if shell_command.is_none()
            && let Some(call) = describe_call(forensics)
        {
            if self.turn_matches(|turn| turn.result.is_none()) {
                lines.push(format!("transcript: {call} is unanswered"));
            }
            if self.is_turn_state(LastState::ToolFailed) {
                lines.push(format!("transcript: {call} failed"));
            }
        }
        if !forensics.oom_signals.is_empty() {
            lines.push(format!("output: {}", forensics.oom_signals.join(", ")));
        }
        if self.is_turn_state(LastState::Interrupted) && self.turn_matches(|turn| turn.cause.is_none()) {
            lines.push("transcript: the last turn was interrupted".into());
        }
        if let Some((_, message)) = self.get_from_turn(|turn| turn.api_error.as_ref()) {
            lines.push(format!("API: {}", truncate_to_line(message, 200)));
        }
        if self.turn_matches(|turn| turn.has_last_boundary(BoundaryKind::Started)) {
            lines.push("transcript: the last turn never closed".into());
        }
    }

    fn describe_process_files(&self, lines: &mut Vec<String>) {
        if self.has_open_turn_without_lock() && !self.has_stale_process_file() {
            lines.push("lock: nobody holds the conversation's lock".into());
        }
        if let Some(observation) = self.get_observation()
            && observation.left_behind
        {
            if observation.lock.is_some() {
                lines.push("lock: its file was left behind, and nobody holds it".into());
            } else {
                let status = truncate_to_line(observation.status.as_deref().unwrap_or("unknown"), 40);
                lines.push(format!("process file: left behind, status {status}"));
            }
        }
    }
}

//! The rules that determine what ended a process. `docs/endings.md` describes them.

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP};

use super::evidence::{Evidence, STARTUP_SECONDS};
use crate::agents::conventions::{classify_end_reason, classify_entrypoint};
use crate::agents::hook_call::UNSTATED_END_REASON;
use crate::agents::traits::{EndReason, HeadlessMode};
use crate::model::markers::BoundaryKind;
use crate::model::verdict::Confidence::{self, *};
use crate::model::verdict::EndedBy::{self, *};
use crate::model::verdict::{Cause, LastState};

const FAULT_SIGNALS: [i32; 7] = [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS];

pub struct Rule {
    pub ended_by: EndedBy,
    pub confidence: Confidence,
    /// The first line of the verdict's evidence.
    pub description: &'static str,
    pub applies: fn(&Evidence) -> bool,
}

/// The first rule that applies decides.
#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    Rule { ended_by: Oom, confidence: Certain,
        description: "SIGKILL came as the kernel counted an OOM kill in its cgroup",
        applies: |e| e.was_killed_with_oom_increase(|kills| kills.cgroup) },
    Rule { ended_by: Oom, confidence: Likely,
        description: "SIGKILL came as the kernel counted an OOM kill",
        applies: |e| e.was_killed_with_oom_increase(|kills| kills.system)
            && e.get_exit().is_some_and(|exit| exit.oom_after.cgroup.is_none()) },
    Rule { ended_by: Oom, confidence: Certain,
        description: "the runtime ran out of heap",
        applies: |e| e.pane_signals.out_of_heap.is_some() && e.is_last_output_from_runtime() },
    Rule { ended_by: Killed, confidence: Certain,
        description: "the process got SIGKILL",
        applies: |e| e.get_fatal_signal() == Some(SIGKILL) },
    Rule { ended_by: Crash, confidence: Certain,
        description: "the runtime reported a crash",
        applies: |e| e.pane_signals.crash.is_some() && e.is_last_output_from_runtime() },
    Rule { ended_by: Crash, confidence: Certain,
        description: "the process died of a fault signal",
        applies: |e| e.get_fatal_signal().is_some_and(|signal| FAULT_SIGNALS.contains(&signal)) },
    Rule { ended_by: User, confidence: Certain,
        description: "a hook recorded that the user quit",
        applies: |e| e.session_end().is_some_and(|end| classify_end_reason(&end.reason) == Some(EndReason::UserQuit)) },
    Rule { ended_by: User, confidence: Certain,
        description: "the last thing typed was /exit",
        applies: |e| e.has_typed_exit() && !e.has_stale_process_file() && !e.pane_ends_abruptly() },
    Rule { ended_by: TerminalLost, confidence: Certain,
        description: "its terminal had been hung up",
        applies: |e| e.get_exit().is_some_and(|exit| exit.terminal_lost)
            || e.session_end().is_some_and(|end| end.terminal_lost) },
    Rule { ended_by: Signal, confidence: Certain,
        description: "the exit status is that of a signal",
        applies: |e| e.get_fatal_signal().is_some() },
    Rule { ended_by: Signal, confidence: Likely,
        description: "the exit status is the one that `timeout` gives",
        applies: |e| e.get_exit().is_some_and(|exit| exit.status == Some(124)) },
    Rule { ended_by: Signal, confidence: Likely,
        description: "the headless run aborted its turn, as SIGINT and SIGTERM make it do",
        applies: |e| e.is_headless() && e.turn_matches(|turn| turn.has_last_boundary(BoundaryKind::Aborted)) },
    Rule { ended_by: Error, confidence: Guess,
        description: "the headless run closed its turn with no answer, which is all that its version records of an API error",
        applies: |e| e.is_headless() && e.turn_matches(|turn| turn.has_last_boundary(BoundaryKind::NoReply))
            && e.get_exit().is_none_or(|exit| exit.status != Some(0)) },
    Rule { ended_by: Error, confidence: Certain,
        description: "the headless run gave up on an API error",
        applies: |e| e.is_headless() && e.did_shut_down() && e.is_turn_state(LastState::ApiError) },
    Rule { ended_by: Error, confidence: Certain,
        description: "the headless run reached its limit of turns",
        applies: |e| e.is_headless() && e.has_cause(Cause::TurnLimit) },
    Rule { ended_by: Error, confidence: Certain,
        description: "the headless run spent its budget",
        applies: |e| e.is_headless() && e.has_cause(Cause::Budget) },
    Rule { ended_by: Error, confidence: Certain,
        description: "a hook stopped the headless run",
        applies: |e| e.is_headless() && e.has_cause(Cause::Hook) },
    Rule { ended_by: Error, confidence: Certain,
        description: "the headless run gave up on an API error",
        applies: |e| !e.pane_signals.interactive && e.find_api_error_without_transcript().is_some()
            && (e.has_nonzero_exit() || e.is_headless() && e.did_shut_down()) },
    Rule { ended_by: Error, confidence: Certain,
        description: "the headless run exited with a failure",
        applies: |e| e.is_headless() && e.has_nonzero_exit() && !e.has_stale_process_file() && (e.was_prompted() || e.ran_without_transcript()) },
    Rule { ended_by: Completed, confidence: Certain,
        description: "the headless run finished its turn and shut down",
        applies: |e| e.is_headless() && e.did_shut_down() && e.is_turn_finished() },
    Rule { ended_by: Completed, confidence: Likely,
        description: "the headless run finished its turn",
        applies: |e| e.is_headless() && e.is_turn_finished() && !e.has_stale_process_file() && !e.facts.has_hook_events
            && !e.expects_shutdown_record() },
    Rule { ended_by: Completed, confidence: Likely,
        description: "the background session had finished its turn when it was stopped",
        applies: |e| e.turn_matches(|turn| turn.in_background) && e.did_shut_down() && e.is_turn_finished() },
    Rule { ended_by: Completed, confidence: Certain,
        description: "it handed its prompt to a background session",
        applies: |e| e.pane_signals.backgrounded && e.turn.is_none() },
    Rule { ended_by: Error, confidence: Guess,
        description: "the headless run shut down without finishing a turn, though a signal would look the same",
        applies: |e| e.ran_without_transcript() && e.session_end().is_some() && e.get_exit().is_none() },
    Rule { ended_by: Error, confidence: Guess,
        description: "the headless run shut down with no reply, as its agent does after an API error or a signal",
        applies: |e| e.is_headless() && e.session_end().is_some() && e.get_exit().is_none()
            && e.turn_matches(|turn| turn.agent.profile().omits_headless_errors && turn.state == Some(LastState::Replying)) },
    Rule { ended_by: StartupFailure, confidence: Certain,
        description: "it exited with a failure before any prompt",
        applies: |e| e.has_nonzero_exit() && !e.was_prompted() },
    Rule { ended_by: StartupFailure, confidence: Likely,
        description: "it printed a message and stopped before any prompt",
        applies: Evidence::failed_at_startup },
    Rule { ended_by: StartupFailure, confidence: Likely,
        description: "it ended at once, and no hook reported its start",
        applies: |e| e.facts.missed_start_hook && !e.was_prompted()
            && e.session_end().zip(e.created).is_some_and(|(end, created)| end.ts - created < STARTUP_SECONDS) },
    Rule { ended_by: Crash, confidence: Likely,
        description: "it exited with a failure, without shutting down",
        applies: |e| e.has_nonzero_exit() && !e.did_shut_down() && !e.facts.wrapped },
    Rule { ended_by: TerminalLost, confidence: Likely,
        description: "it shut down, but its pane log does not show the shutdown",
        applies: |e| e.did_shut_down() && e.pane_ends_abruptly() },
    Rule { ended_by: Signal, confidence: Likely,
        description: "a hook recorded a shutdown that the user did not ask for",
        applies: |e| e.session_end().is_some_and(|end| end.reason != UNSTATED_END_REASON) && e.facts.has_terminal && !e.is_headless() },
    Rule { ended_by: Signal, confidence: Likely,
        description: "it shut down with a tool running, which a user cannot do",
        applies: |e| e.did_shut_down() && e.is_turn_state(LastState::ToolRunning)
            && (e.pane_signals.banner || e.is_headless() && e.pane.is_none()) },
    Rule { ended_by: Signal, confidence: Likely,
        description: "the headless run killed its tool as it shut down",
        applies: |e| e.is_transcript_only && e.is_headless() && e.is_turn_state(LastState::ToolRunning)
            && e.turn_matches(|turn| turn.has_aborted_tool) },
    Rule { ended_by: Signal, confidence: Likely,
        description: "the headless run shut down in the middle of its turn",
        applies: |e| e.is_headless() && e.session_end().is_some()
            && [LastState::Replying, LastState::ToolRunning].into_iter().any(|state| e.is_turn_state(state)) },
    Rule { ended_by: Signal, confidence: Likely,
        description: "the headless run was interrupted, as by Ctrl-C",
        applies: |e| e.facts.entrypoint.as_deref().and_then(classify_entrypoint) == Some(HeadlessMode::SinglePrompt) && e.session_end().is_some()
            && e.is_turn_state(LastState::Interrupted) },
    Rule { ended_by: Orderly, confidence: Certain,
        description: "it shut down in order",
        applies: Evidence::did_shut_down },
    Rule { ended_by: Crash, confidence: Likely,
        description: "the terminal was reset, but there was no shutdown",
        applies: |e| e.cli_reset_terminal() && (e.has_stale_process_file() || e.was_prompted() && e.expects_shutdown_record()) },
    Rule { ended_by: Orderly, confidence: Likely,
        description: "the terminal was reset",
        applies: Evidence::cli_reset_terminal },
    Rule { ended_by: Reboot, confidence: Likely,
        description: "it never shut down, and the machine has restarted since",
        applies: Evidence::was_running_at_reboot },
    Rule { ended_by: Oom, confidence: Likely,
        description: "it stopped without shutting down, right after its tool was killed",
        applies: |e| e.stopped_without_shutdown() && e.was_tool_oom_killed() },
    Rule { ended_by: Killed, confidence: Likely,
        description: "it stopped without shutting down",
        applies: Evidence::stopped_without_shutdown },
    Rule { ended_by: Killed, confidence: Guess,
        description: "its pane log ends abruptly, though a lost terminal would look the same",
        applies: |e| e.pane_ends_abruptly() && e.turn_matches(|turn| turn.state.is_some()) },
    Rule { ended_by: Unknown, confidence: Guess,
        description: "nothing shows what ended the process",
        applies: |_| true },
];

//! What keeps a verdict from being certain: evidence sources that are missing or that conflict.

use super::Evidence;
use crate::lifecycle::pane_signals::shows_write_failure;
use crate::model::verdict::{EndedBy, LastState};

/// Stored in logged verdicts and matched by the advice, so the text must not change.
pub const NO_TRANSCRIPT: &str = "transcript: missing";

struct Caveat {
    /// A line of the verdict's evidence.
    description: &'static str,
    applies: fn(&Evidence, EndedBy) -> bool,
}

#[rustfmt::skip]
const CAVEATS: &[Caveat] = &[
    Caveat { description: NO_TRANSCRIPT,
        applies: |e, _| e.turn.is_none() },
    Caveat { description: "transcript: its last line is truncated, so what followed is missing",
        applies: |e, _| e.turn_matches(|turn| turn.is_truncated) },
    Caveat { description: "transcript: it ends in a record that this version does not recognize",
        applies: |e, _| e.turn_matches(|turn| turn.ends_in_unrecognized_record) },
    Caveat { description: "transcript: the last prompt in the prompt history is missing from it",
        applies: |e, _| e.turn.is_some() && e.lacks_last_prompt() },
    Caveat { description: "transcript: this run's turns are missing from it",
        applies: |e, _| e.was_prompted() && e.turn_matches(|turn| turn.state.is_none() && !turn.cleared && !turn.unattributed) },
    Caveat { description: "pane: Claude Code could not write the transcript, as on a full disk",
        applies: |e, _| e.turn_matches(|turn| turn.is_truncated || e.lacks_last_prompt()) && e.pane.as_ref().is_some_and(shows_write_failure) },
    Caveat { description: "transcript: another process wrote to it at the same time",
        applies: |e, _| e.has_concurrent_run },
    Caveat { description: "transcript: nothing shows which of its turns were this session's",
        applies: |e, _| e.turn_matches(|turn| turn.unattributed) },
    Caveat { description: "transcript: its last turn had finished, but the process file says busy",
        applies: |e, _| e.is_turn_state(LastState::Idle) && e.was_busy() && !e.is_headless() && e.unfinished_subagent_count == 0
            && e.find_running_shell_command().is_none() },
    Caveat { description: "transcript: a call is unanswered, but the process file says idle",
        applies: |e, _| e.is_turn_state(LastState::ToolRunning)
            && e.get_observation().is_some_and(|observation| observation.left_behind && observation.status.as_deref() == Some("idle")) },
    Caveat { description: "transcript: the shutdown aborted no tool, so the call had probably not been allowed yet",
        applies: |e, _| e.was_call_awaiting_permission() },
    Caveat { description: "transcript: the record of the shutdown that a hook reported is missing",
        applies: |e, _| e.session_end().is_some() && e.expects_shutdown_record() && !e.has_shutdown_record() && e.turn_matches(|turn| turn.state.is_some()) },
    Caveat { description: "evidence conflicts: a shutdown had begun, but the process did not finish it",
        applies: |e, ended_by| if ended_by.is_sudden() {
            e.session_end().is_some() || e.pane_signals.banner && !e.is_headless()
        } else {
            e.has_stale_process_file() && e.did_shut_down()
        } },
];

/// Returns the description of each caveat that applies to a verdict of `ended_by`.
pub fn list_caveats(evidence: &Evidence, ended_by: EndedBy) -> Vec<String> {
    CAVEATS
        .iter()
        .filter(|caveat| (caveat.applies)(evidence, ended_by))
        .map(|caveat| caveat.description.into())
        .collect()
}

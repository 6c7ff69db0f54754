//! Classifies the evidence on an ended session into a verdict. It performs no I/O.

mod caveats;
mod details;
mod evidence;
mod last_state;
mod pane_timestamp;
mod rules;

pub use self::caveats::NO_TRANSCRIPT;
pub use self::details::{ANSWERED_AFTER_TOOL_FAILURE, SUBAGENT_CALL_OPEN};
pub use self::evidence::Evidence;
pub use self::pane_timestamp::PaneTimestamp;
use self::rules::{RULES, Rule};
use crate::model::api_error::ApiError;
use crate::model::verdict::Confidence::{Certain, Guess, Likely};
use crate::model::verdict::{EndedBy, LastState, Verdict};
use crate::platform::process_types::{Exit, Liveness};

/// Determines how a session ended from `evidence`.
pub fn classify_ending(evidence: &Evidence) -> Verdict {
    // A signal is only inferred from how the CLI shut down, so exit status 0 rules it out.
    let mut rules = RULES.iter().filter(|rule| rule.ended_by != EndedBy::Signal || !evidence.has_zero_exit());
    let &Rule { ended_by, mut confidence, description, .. } =
        rules.find(|rule| (rule.applies)(evidence)).expect("the last rule always applies");
    let (last_state, api_error) = evidence.classify_last_state(ended_by);
    let lacks_file =
        evidence.had_pane && evidence.pane.is_none() || evidence.turn.is_none() && evidence.was_prompted();
    let may_be_misread = evidence.turn_matches(|turn| turn.ends_in_unrecognized_record);
    if lacks_file && !evidence.has_recorded_ending() || may_be_misread {
        confidence = if confidence == Certain { Likely } else { Guess };
    }
    let caveats = caveats::list_caveats(evidence, ended_by);
    if !caveats.is_empty() && confidence == Certain {
        confidence = Likely;
    }
    let forensics = evidence.build_forensics(last_state);
    let observations = evidence.describe_observations(last_state, &forensics);
    Verdict {
        reason: evidence.classify_reason(ended_by, last_state, &forensics),
        ended_by,
        last_state,
        api_error,
        cause: evidence.get_cause(last_state),
        is_transient: (api_error == Some(ApiError::Other)).then(|| evidence.is_error_transient()),
        limit_stop: evidence.get_from_turn(|turn| turn.limit_stop),
        headless: (last_state == LastState::Interrupted).then(|| evidence.is_headless()),
        confidence,
        death_ts: evidence.estimate_death_time(),
        exit_status: evidence.get_exit().and_then(Exit::get_shell_status),
        evidence: [description.to_owned()].into_iter().chain(observations).chain(caveats).collect(),
        evidence_sources: evidence.iter_evidence_sources().collect(),
        forensics,
    }
}

/// Like [`classify_ending`], but returns `None` if nothing shows an ending and the process's liveness is unknown.
pub fn classify_if_ended(evidence: &Evidence) -> Option<Verdict> {
    let is_liveness_unknown = match evidence.get_observation() {
        Some(observation) => observation.liveness == Liveness::Unknown,
        None => evidence.turn_matches(|turn| turn.is_open_turn_with_lock()),
    };
    let verdict = classify_ending(evidence);
    if is_liveness_unknown && verdict.ended_by == EndedBy::Unknown { None } else { Some(verdict) }
}

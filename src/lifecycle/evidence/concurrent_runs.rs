//! Finds other runs that had a session's conversation open while it ran.

use super::EvidenceCollector;
use crate::agents::conventions::classify_entrypoint;
use crate::error::Result;
use crate::event_log::session::{Session, Source};
use crate::lifecycle::liveness::is_observation_of;
use crate::model::window::{LastPromptHint, RunOverlap};
use crate::platform::process_types::{Liveness, ProcessObservation};

/// One run's shutdown may overlap the next one's start by this many seconds.
const MAX_OVERLAP_SECONDS: f64 = 1.0;

impl EvidenceCollector<'_> {
    /// Returns when other runs had `conversation` open during `session`, or `None` if none did.
    pub(super) fn find_concurrent_runs(
        &self,
        session: &Session,
        conversation: &str,
    ) -> Result<Option<RunOverlap>> {
        let mut files = self.read_process_files(conversation);
        files.extend(
            self.index
                .list_observations(self.host(), conversation)?
                .into_iter()
                .filter(|observation| observation.left_behind),
        );
        let find_file = |run: &Session| files.iter().find(|observation| is_observation_of(run, observation));
        let (start, end) = get_time_span(session, find_file(session));
        let runs = self.index.list_sessions_for_conversation(self.host(), conversation)?;
        let is_other = |run: &&Session| run.id != session.id && run.source != Source::Transcript;
        let others = runs.iter().map(|(_, run)| run).filter(is_other);
        let spans = others.clone().filter_map(|run| {
            let (from, until) = get_time_span(run, find_file(run));
            let overlaps = from + MAX_OVERLAP_SECONDS < end && start + MAX_OVERLAP_SECONDS < until;
            // A run with no recorded end may have continued long after its last activity.
            let until = get_shutdown_or_exit_time(run).or(run.gone_detected).unwrap_or(f64::MAX);
            (overlaps || started_concurrently(session, run) || started_concurrently(run, session))
                .then_some((from, until))
        });
        let combined_span = spans.reduce(|(from, until), next| (from.min(next.0), until.max(next.1)));
        let own_prompt = identify_own_prompt(session, find_file(session), others);
        Ok(combined_span.map(|(from, until)| RunOverlap { from, until, last_prompt: own_prompt }))
    }

    /// Reads the current process files of `conversation`, including stale ones.
    pub fn read_process_files(&self, conversation: &str) -> Vec<ProcessObservation> {
        let mut files = self.host_dir.observe_process_files();
        files.retain(|file| file.conversation == conversation);
        files
    }
}

/// Returns when `run` started, and when it was last known to be running.
fn get_time_span(run: &Session, file: Option<&ProcessObservation>) -> (f64, f64) {
    let observed_until = file.and_then(|observation| {
        if observation.liveness == Liveness::Alive { Some(f64::MAX) } else { observation.updated }
    });
    (run.created.unwrap_or(f64::MAX), get_shutdown_or_exit_time(run).or(observed_until).unwrap_or(f64::MIN))
}

/// Returns the time of the `SessionEnd` hook call of `run`, or else that of its exit.
fn get_shutdown_or_exit_time(run: &Session) -> Option<f64> {
    let facts = run.facts();
    facts.session_end.as_ref().map(|end| end.ts).or(facts.exit.as_ref().map(|(ts, _)| *ts))
}

/// Whether the process of `earlier` had the conversation open when `later` started.
fn started_concurrently(later: &Session, earlier: &Session) -> bool {
    later.facts().concurrent_pids.iter().any(|pid| earlier.pid == Some((*pid).into()))
}

/// Determines how the last prompt of `run` can be distinguished from those of `others`.
fn identify_own_prompt<'a>(
    run: &Session,
    file: Option<&ProcessObservation>,
    others: impl Iterator<Item = &'a Session>,
) -> LastPromptHint {
    let get_shutdown_time = |run: &Session| Some(run.facts().session_end.as_ref()?.ts);
    match (file, get_shutdown_time(run)) {
        (Some(&ProcessObservation { prompted_at: Some(ts), .. }), _) => LastPromptHint::TypedAt(ts),
        _ if run.facts().entrypoint.as_deref().and_then(classify_entrypoint).is_some() => {
            LastPromptHint::HeadlessAfter(run.created.unwrap_or(f64::MIN))
        }
        (_, Some(ended)) => {
            let other_ended = others.filter_map(get_shutdown_time).filter(|ts| *ts < ended).reduce(f64::max);
            LastPromptHint::NamedAtShutdown { ended, other_ended }
        }
        (Some(ProcessObservation { prompted: false, .. }), _) => LastPromptHint::NeverTyped,
        _ => LastPromptHint::Unknown,
    }
}

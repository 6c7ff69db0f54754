//! Determines which logged sessions are still running.

use std::collections::HashMap;

use crate::event_log::session::{LAUNCH_SECONDS, Session, Source};
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::platform::tmux::TmuxSession;

/// xa reads tmux's clock and its own at slightly different times.
const CLOCK_TOLERANCE_SECONDS: u64 = 2;

/// The result of searching tmux's session list for a logged session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TmuxMatch<'a> {
    Listed(&'a TmuxSession),
    /// Another session has its name.
    Replaced,
    Absent,
}

/// Returns the match for each of `records`. Each of `tmux_sessions` matches at most one, best matches first.
pub fn match_tmux_sessions<'a>(records: &[&Session], tmux_sessions: &'a [TmuxSession]) -> Vec<TmuxMatch<'a>> {
    type Predicate = fn(&Session, &TmuxSession) -> bool;
    fn has_same_creation_time(record: &Session, live: &TmuxSession) -> bool {
        record.tmux_created == Some(live.created)
    }
    let passes: [Predicate; 4] = [
        |record, live| has_same_creation_time(record, live) && has_tmux_name(record, &live.name),
        |record, live| {
            record.is_open
                && is_tmux_session(record.name.as_deref(), record.tmux_created, &live.name, live.created)
        },
        // A tmux session that matches no record by name has been renamed.
        |record, live| record.is_open && has_same_creation_time(record, live),
        |record, live| record.verdict().is_none() && has_same_creation_time(record, live),
    ];
    let mut match_by_index: HashMap<usize, &TmuxSession> = HashMap::new();
    let mut unmatched: Vec<&TmuxSession> = tmux_sessions.iter().collect();
    for is_match in passes {
        unmatched.retain(|live| {
            let record_index = (0..records.len())
                .rfind(|index| is_match(records[*index], live) && !match_by_index.contains_key(index));
            if let Some(index) = record_index {
                match_by_index.insert(index, live);
            }
            record_index.is_none()
        });
    }
    let get_match = |(index, record): (usize, &&Session)| match match_by_index.get(&index) {
        Some(live) => TmuxMatch::Listed(live),
        None if tmux_sessions.iter().any(|live| has_tmux_name(record, &live.name)) => TmuxMatch::Replaced,
        None => TmuxMatch::Absent,
    };
    records.iter().enumerate().map(get_match).collect()
}

/// Replaces `.` and `:` in `name` with `_`, as tmux does.
pub fn normalize_tmux_name(name: &str) -> String {
    name.replace(['.', ':'], "_")
}

/// Whether the `logged` name equals tmux's `live` name, as it is or once normalized.
fn names_match(logged: Option<&str>, live: &str) -> bool {
    logged.is_some_and(|name| name == live || name.len() == live.len() && normalize_tmux_name(name) == live)
}

fn has_tmux_name(record: &Session, live: &str) -> bool {
    names_match(record.name.as_deref(), live)
}

/// Whether a logged name and creation time are those of a running tmux session.
pub fn is_tmux_session(
    logged_name: Option<&str>,
    logged_created: Option<i64>,
    live_name: &str,
    live_created: i64,
) -> bool {
    names_match(logged_name, live_name)
        && logged_created.is_none_or(|created| created.abs_diff(live_created) <= CLOCK_TOLERANCE_SECONDS)
}

/// Whether `hook_record` and `xa_record` are the same run, which a hook logged before xa did.
pub fn is_duplicate_record(hook_record: &Session, xa_record: &Session) -> bool {
    let seconds_apart = hook_record.created.zip(xa_record.created).map_or(f64::MAX, |(a, b)| (a - b).abs());
    let same_pane = hook_record.facts().tmux_session.as_ref().is_some_and(|(created, name)| {
        is_tmux_session(xa_record.name.as_deref(), xa_record.tmux_created, name, *created)
            && xa_record.created >= hook_record.created
    });
    let same_conversation =
        xa_record.conversation.as_ref().is_some_and(|id| hook_record.list_conversations().contains(id));
    let is_unclaimed = needs_tmux(xa_record) && !xa_record.facts().has_hook_events;
    let same_process = match xa_record.pid {
        Some(pid) => hook_record.pid == Some(pid),
        None => same_pane || same_conversation && seconds_apart < 5.0,
    };
    hook_record.source == Source::Hook && is_unclaimed && seconds_apart < LAUNCH_SECONDS && same_process
}

/// Returns `Alive` if any check finds `session` running, and `Dead` only after a reliable check. `probe` checks
/// its recorded processes and its process file.
pub fn determine_liveness(
    session: &Session,
    tmux_match: Option<TmuxMatch>,
    probe: impl FnOnce() -> Vec<Liveness>,
) -> Liveness {
    let facts = session.facts();
    let hook_is_final = session.source == Source::Hook || !session.is_open;
    if facts.exit.is_some() || facts.session_end.is_some() && hook_is_final {
        return Liveness::Dead;
    }
    if !facts.wrapped && matches!(tmux_match, Some(TmuxMatch::Listed(TmuxSession { dead: None, .. }))) {
        return Liveness::Alive;
    }
    let results = probe();
    let is_reliable = if needs_tmux(session) { tmux_match.is_some() } else { !results.is_empty() };
    if results.contains(&Liveness::Alive) {
        Liveness::Alive
    } else if results.contains(&Liveness::Unknown) || !is_reliable {
        Liveness::Unknown
    } else {
        Liveness::Dead
    }
}

/// Combines the `observations` of `conversation`: `Alive` overrides `Unknown`, which overrides `Dead`.
pub fn get_conversation_liveness(conversation: &str, observations: &[ProcessObservation]) -> Liveness {
    let is_observed = |liveness| {
        observations
            .iter()
            .any(|observation| observation.conversation == conversation && observation.liveness == liveness)
    };
    [Liveness::Alive, Liveness::Unknown]
        .into_iter()
        .find(|liveness| is_observed(*liveness))
        .unwrap_or(Liveness::Dead)
}

/// Whether only tmux's session list can show that `session` has ended.
pub fn needs_tmux(session: &Session) -> bool {
    session.source == Source::Tmux && session.facts().supervisor.is_none()
}

/// Whether `observation`, of a process file or a lock, describes the CLI of `session`.
pub fn is_observation_of(session: &Session, observation: &ProcessObservation) -> bool {
    let Some(created) = session.created else { return false };
    let tolerance = CLOCK_TOLERANCE_SECONDS as f64;
    if observation.lock.is_some() {
        if session.conversation.as_ref() != Some(&observation.conversation) {
            return false;
        }
        if let Some(pid) = session.pid
            && observation.pid > 0
        {
            return pid == i64::from(observation.pid);
        }
        let ended = session.facts().get_recorded_end_time().or(session.gone_detected);
        return (observation.started >= created - tolerance || observation.observed_at >= created)
            && ended.is_none_or(|end| observation.started <= end);
    }
    let same_conversation = session.list_conversations().contains(&observation.conversation);
    let started_with_session = (-tolerance..LAUNCH_SECONDS).contains(&(observation.started - created));
    match session.pid {
        Some(pid) => pid == i64::from(observation.pid) && (same_conversation || started_with_session),
        None => {
            started_with_session
                && (same_conversation
                    || observation.tmux_name.as_ref().is_some_and(|name| has_tmux_name(session, name)))
        }
    }
}

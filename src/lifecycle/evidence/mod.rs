//! Checks each session that may have changed, and determines which events to append. It writes nothing.

mod collect;
mod concurrent_runs;
mod ended_sessions;
mod link;
mod locks;
mod process_files;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

use self::ended_sessions::EndedSession;
use super::liveness::{
    TmuxMatch, determine_liveness, get_conversation_liveness, is_duplicate_record, is_observation_of,
    match_tmux_sessions, needs_tmux,
};
use crate::agents::conventions::is_agent_running_since;
use crate::agents::locator::Locator;
use crate::error::{ArchiveError, Result};
use crate::event_log::event::{Event, EventKind, OwnEvent, Started};
use crate::event_log::session::{LAUNCH_SECONDS, Session, SessionEndHook, Source};
use crate::index::Index;
use crate::platform::process;
use crate::platform::process_types::{Holder, Liveness, ProcessObservation};
use crate::platform::tmux::{self, TmuxSession};
use crate::storage::host_dir::{HostDir, LOG_FILE};

/// How many sessions to classify are read from the index at a time.
const PAGE_SIZE: i64 = 2048;

/// A cache of tmux's session list, which is fetched at most once, and only after the log has been read.
pub struct TmuxSessionCache<'a> {
    fetch_sessions: &'a dyn Fn() -> Result<Vec<TmuxSession>>,
    result: OnceCell<Result<Vec<TmuxSession>>>,
    was_needed: Cell<bool>,
}

impl<'a> TmuxSessionCache<'a> {
    pub fn new(fetch_sessions: &'a dyn Fn() -> Result<Vec<TmuxSession>>) -> Self {
        Self { fetch_sessions, result: OnceCell::new(), was_needed: false.into() }
    }

    /// Creates a cache that queries the tmux server.
    pub fn from_server() -> Self {
        Self::new(&tmux::live_sessions)
    }

    /// Returns the list, fetching it on first use. `None` if the query failed.
    fn get_sessions(&self) -> Option<&[TmuxSession]> {
        self.result.get_or_init(self.fetch_sessions).as_deref().ok()
    }

    /// Discards the cached list, which is stale once the log has been read again.
    pub fn invalidate(&mut self) {
        self.result.take();
    }

    /// Returns the query's error, if it left the liveness of any session unknown.
    pub fn into_error(self) -> Option<ArchiveError> {
        self.result.into_inner()?.err().filter(|_| self.was_needed.get())
    }
}

/// How much [`EvidenceCollector::check_sessions`] determines.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Only which sessions are running. No ending is classified.
    LivenessOnly,
    /// Also the verdicts on ended sessions.
    Verdicts,
    /// Also queries tmux when no session is open, in case one that is marked as ended is running.
    Full,
}

/// The result of checking the sessions of one host. None of it has been written yet.
#[derive(Default)]
pub struct Findings {
    pub events: Vec<Event>,
    /// The row keys of the sessions whose evidence has been classified.
    pub classified_keys: Vec<i64>,
    /// The liveness of each session that has no logged ending, or is running despite one.
    pub session_liveness: Vec<(Session, Liveness)>,
    pub observations: Vec<ProcessObservation>,
    /// Two records were merged, and the result has not been checked yet.
    pub has_merged: bool,
}

impl Findings {
    pub fn add_event(&mut self, kind: impl Into<EventKind>) {
        self.events.push(Event::now(kind));
    }

    fn add_linked_event(&mut self, session: &Session) {
        self.add_event(OwnEvent::Linked {
            session: session.id.clone(),
            conversations: session.list_conversations(),
        });
    }
}

/// Collects evidence on one host's sessions from the index, the archive and the running system.
pub struct EvidenceCollector<'a> {
    index: &'a Index,
    host_dir: &'a HostDir,
    /// Searches the host's agent directories on this machine.
    locator: Locator,
}

impl<'a> EvidenceCollector<'a> {
    pub fn new(index: &'a Index, host_dir: &'a HostDir) -> Self {
        Self { index, host_dir, locator: Locator::new(host_dir.iter_agent_directories()) }
    }

    fn host(&self) -> &str {
        &self.host_dir.host
    }

    /// Checks the liveness of the host's sessions and, as `scope` selects, classifies those that have ended.
    pub fn check_sessions(&self, tmux: &TmuxSessionCache, scope: Scope) -> Result<Findings> {
        let host_dir = self.host_dir;
        let mut findings = Findings::default();
        let _read_transaction = self.index.begin_read_transaction()?;
        let mut candidates: BTreeMap<i64, Session> =
            self.index.list_open_sessions(self.host())?.into_iter().collect();
        let observed_sessions = self
            .index
            .list_observed_transcript_sessions(self.host())?
            .into_iter()
            .map(|(_, session)| session);
        if !host_dir.is_on_this_machine() {
            findings.session_liveness.extend(
                candidates.into_values().chain(observed_sessions).map(|session| (session, Liveness::Unknown)),
            );
            return Ok(findings);
        }
        merge_duplicate_records(&mut candidates, &mut findings);
        let unclassified = match scope {
            Scope::LivenessOnly => Vec::new(),
            _ => self.index.list_sessions_to_classify(self.host(), 0, PAGE_SIZE)?,
        };
        let requires_tmux =
            candidates.values().chain(unclassified.iter().map(|(_, session)| session)).any(needs_tmux);
        tmux.was_needed.set(tmux.was_needed.get() || requires_tmux);
        let should_query_tmux = requires_tmux
            || scope == Scope::Full && self.index.load_cursor(self.host(), LOG_FILE)?.position.offset > 0;
        let tmux_sessions = if should_query_tmux { tmux.get_sessions() } else { None };
        self.record_process_files(host_dir.observe_process_files(), &mut findings)?;
        self.record_locks(&mut findings)?;
        self.link_panes_to_locked_conversations(&mut candidates, &mut findings)?;
        for session in observed_sessions {
            let liveness = get_conversation_liveness(&session.id, &findings.observations);
            findings.session_liveness.push((session, liveness));
        }

        // Any running tmux session or process may belong to a session that was marked as ended.
        for live in tmux_sessions.into_iter().flatten().filter(|live| live.dead.is_none()) {
            candidates.extend(self.index.list_ended_by_tmux_start(self.host(), live.created)?);
        }
        for observation in
            findings.observations.iter().filter(|observation| observation.liveness == Liveness::Alive)
        {
            let matches_observation = |session: &Session| {
                !session.is_open
                    && session.source != Source::Transcript
                    && is_observation_of(session, observation)
            };
            let runs = self.index.list_sessions_for_conversation(self.host(), &observation.conversation)?;
            candidates.extend(runs.into_iter().filter(|(_, session)| matches_observation(session)));
        }
        let (live_keys, ended) = self.partition_by_liveness(candidates, tmux_sessions, &mut findings)?;
        findings.session_liveness.extend(ended.iter().map(|ended| (ended.session.clone(), Liveness::Dead)));
        if scope != Scope::LivenessOnly {
            for session in ended {
                self.add_verdict(session, &mut findings)?;
            }
        }

        let mut page = unclassified;
        while let Some((last_key, _)) = page.last() {
            let next = self.index.list_sessions_to_classify(self.host(), *last_key, PAGE_SIZE)?;
            let decidable = std::mem::replace(&mut page, next)
                .into_iter()
                .filter(|(_, session)| tmux_sessions.is_some() || !needs_tmux(session));
            for (key, session) in decidable {
                findings.classified_keys.push(key);
                if live_keys.contains(&key) || session.source == Source::Transcript {
                    continue;
                }
                let observation = self.find_observation(&session, &findings.observations)?;
                match determine_observed_liveness(&session, Some(TmuxMatch::Absent), observation.as_ref()) {
                    Liveness::Alive => record_live_session(session, observation, &mut findings),
                    Liveness::Dead => self.add_verdict(
                        EndedSession { session, tmux_match: None, observation },
                        &mut findings,
                    )?,
                    Liveness::Unknown => {}
                }
            }
        }
        Ok(findings)
    }

    /// Returns the row keys of the running `candidates`, and the open candidates that have ended.
    fn partition_by_liveness<'t>(
        &self,
        candidates: BTreeMap<i64, Session>,
        tmux_sessions: Option<&'t [TmuxSession]>,
        findings: &mut Findings,
    ) -> Result<(Vec<i64>, Vec<EndedSession<'t>>)> {
        let tmux_records: Vec<&Session> =
            candidates.values().filter(|session| session.has_tmux_session()).collect();
        let mut tmux_matches =
            tmux_sessions.map(|tmux_sessions| match_tmux_sessions(&tmux_records, tmux_sessions).into_iter());
        let (mut live_keys, mut ended) = (Vec::new(), Vec::new());
        for (key, session) in candidates {
            let tmux_match = match &mut tmux_matches {
                Some(matches) if session.has_tmux_session() => matches.next(),
                _ => None,
            };
            let observation = self.find_observation(&session, &findings.observations)?;
            match determine_observed_liveness(&session, tmux_match, observation.as_ref()) {
                Liveness::Dead if session.is_open => {
                    ended.push(EndedSession { session, tmux_match, observation })
                }
                Liveness::Alive => {
                    live_keys.push(key);
                    record_live_session(session, observation, findings);
                }
                Liveness::Unknown if session.is_open => {
                    findings.session_liveness.push((session, Liveness::Unknown))
                }
                _ => {}
            }
        }
        Ok((live_keys, ended))
    }
}

/// Like [`determine_liveness`], but an open session stays alive for as long as a daemon holds its conversation.
fn determine_observed_liveness(
    session: &Session,
    tmux_match: Option<TmuxMatch>,
    observation: Option<&ProcessObservation>,
) -> Liveness {
    match observation {
        Some(ProcessObservation { lock: Some(Holder::Daemon), liveness: Liveness::Alive, .. })
            if session.is_open =>
        {
            Liveness::Alive
        }
        _ => determine_liveness(session, tmux_match, || probe_processes(session, observation)),
    }
}

/// Checks the liveness of the session's recorded processes, of `observation`, and of its logged pid.
fn probe_processes(session: &Session, observation: Option<&ProcessObservation>) -> Vec<Liveness> {
    // A script's supervisor outlives each CLI that the script starts.
    let facts = session.facts();
    let recorded = facts.process.iter().chain(facts.supervisor.iter().filter(|_| !facts.wrapped));
    let mut results: Vec<Liveness> = recorded
        .map(process::check_liveness)
        .chain(observation.map(|observation| observation.liveness))
        .collect();
    let pid_and_created = session.pid.and_then(|pid| i32::try_from(pid).ok()).zip(session.created);
    let is_running = |(pid, created)| is_agent_running_since(pid, created + LAUNCH_SECONDS);
    if facts.process.is_none() && pid_and_created.is_some_and(is_running) {
        results.push(Liveness::Alive);
    }
    results
}

/// Finds runs that both a hook and xa logged. Copies the hook's events to xa's record, and removes both records
/// from `open_sessions`.
fn merge_duplicate_records(open_sessions: &mut BTreeMap<i64, Session>, findings: &mut Findings) {
    let hook_keys: Vec<i64> = open_sessions
        .iter()
        .filter(|(_, session)| session.source == Source::Hook)
        .map(|(key, _)| *key)
        .collect();
    for hook_key in hook_keys {
        let duplicate =
            open_sessions.iter().find(|(_, session)| is_duplicate_record(&open_sessions[&hook_key], session));
        let Some((&xa_key, _)) = duplicate else { continue };
        let (Some(xa_record), Some(hook_record)) =
            (open_sessions.remove(&xa_key), open_sessions.remove(&hook_key))
        else {
            continue;
        };
        let facts = hook_record.facts().clone();
        let start = Started {
            session: xa_record.id.clone(),
            source: Some("startup".into()),
            agent: facts.agent,
            process: facts.process,
            has_terminal: facts.has_terminal,
            entrypoint: facts.entrypoint,
            url: hook_record.url.clone(),
            ..Started::default()
        };
        for conversation in hook_record.list_conversations() {
            findings.add_event(OwnEvent::Started(Started { conversation, ..start.clone() }));
        }
        if let Some((end, conversation)) = facts.session_end.zip(hook_record.conversation.clone()) {
            let SessionEndHook { ts, reason, terminal_lost } = end;
            let ended = OwnEvent::Ended { session: start.session, conversation, reason, terminal_lost };
            findings.events.push(Event { ts: Some(ts), kind: ended.into() });
        }
        findings.add_event(OwnEvent::Merged { session: hook_record.id.clone() });
        let liveness = determine_liveness(&hook_record, None, || probe_processes(&hook_record, None));
        findings.session_liveness.extend([(xa_record, liveness), (hook_record, liveness)]);
        findings.has_merged = true;
    }
}

/// Adds the running `session` to `findings`, with events if it must be reopened or has switched conversation.
fn record_live_session(
    mut session: Session,
    observation: Option<ProcessObservation>,
    findings: &mut Findings,
) {
    if !session.is_open {
        findings.add_event(OwnEvent::Reopened { session: session.id.clone() });
    }
    let current = observation
        .filter(|observation| observation.liveness == Liveness::Alive)
        .map(|observation| observation.conversation);
    if current.is_some() && current != session.conversation && !session.facts().has_hook_events {
        session.switch_conversation(current);
        findings.add_linked_event(&session);
    }
    findings.session_liveness.push((session, Liveness::Alive));
}

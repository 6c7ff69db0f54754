//! Observes the locks that an agent holds on its open conversations.

use std::collections::BTreeMap;

use super::{EvidenceCollector, Findings};
use crate::error::Result;
use crate::event_log::event::OwnEvent;
use crate::event_log::session::Session;
use crate::lifecycle::classifier::Evidence;
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::platform::{fs, process};

impl EvidenceCollector<'_> {
    /// Adds the current locks to the observations of `findings`, with an event for each change, since lock files
    /// get deleted.
    pub(super) fn record_locks(&self, findings: &mut Findings) -> Result<()> {
        let mut expected = self.index.list_running_observations(self.host())?;
        expected.retain(|logged| logged.lock.is_some());
        let locks: Vec<_> = self
            .host_dir
            .iter_agent_directories()
            .filter_map(|(agent, directory)| agent.process().observe_locks(directory))
            .collect();
        if locks.is_empty() && expected.is_empty() {
            return Ok(());
        }
        let mut current_locks = locks.concat();
        // The next CLI to start deletes the lock file of one that was killed.
        let mut undecided_ids = self.index.list_transcripts_with_unknown_state(self.host())?;
        undecided_ids.retain(|id| {
            self.index
                .list_observations(self.host(), id)
                .is_ok_and(|observations| observations.iter().all(|observation| observation.lock.is_some()))
        });
        for conversation in expected.iter().map(|logged| &logged.conversation).chain(&undecided_ids) {
            if !current_locks.iter().any(|current| current.conversation == *conversation) {
                current_locks.push(ProcessObservation::from_unheld_lock(conversation, fs::now(), fs::now()));
            }
        }
        if !current_locks.is_empty() {
            let forgotten = self.index.load_forgotten(self.host())?.conversations;
            current_locks.retain(|current| !forgotten.contains(&current.conversation));
        }
        for lock in current_locks {
            self.record_lock(lock, findings)?;
        }
        Ok(())
    }

    /// Adds one lock to `findings`, with events if it differs from what was logged.
    fn record_lock(&self, current: ProcessObservation, findings: &mut Findings) -> Result<()> {
        let logged = self.index.list_observations(self.host(), &current.conversation)?;
        let row = self.index.find_conversation(self.host(), &current.conversation)?;
        let last_write_time = row.and_then(|row| row.last_activity);
        let changes = list_lock_changes(&logged, &current, last_write_time);
        // A run that has just finished its turn and exited would seem to have been killed during it.
        if current.liveness == Liveness::Dead
            && !changes.is_empty()
            && self.has_written_since(&current.conversation, last_write_time)?
        {
            return Ok(());
        }
        findings
            .observations
            .extend(changes.last().or(ProcessObservation::find_latest_lock(&logged)).cloned());
        for change in changes {
            findings.add_event(OwnEvent::ProcessObserved(change));
        }
        Ok(())
    }

    /// Whether `conversation` has an entry from the last five seconds that is later than `last_indexed_time`.
    fn has_written_since(&self, conversation: &str, last_indexed_time: Option<f64>) -> Result<bool> {
        let session = Session { conversation: Some(conversation.into()), ..Session::default() };
        let file = self.open_transcript(&session)?;
        let is_unindexed = |ts: f64| Some(ts) > last_indexed_time && (fs::now() - ts).abs() < 5.0;
        Ok(file.is_some_and(|file| file.list_recent_entry_times().into_iter().any(is_unindexed)))
    }

    /// Links each pane that has no conversation to a locked one by the text that it showed, since a daemon's
    /// hooks cannot identify their terminal.
    pub(super) fn link_panes_to_locked_conversations(
        &self,
        open_sessions: &mut BTreeMap<i64, Session>,
        findings: &mut Findings,
    ) -> Result<()> {
        let is_claimed =
            |id: &String| open_sessions.values().any(|session| session.conversation.as_ref() == Some(id));
        let held_locks = findings
            .observations
            .iter()
            .filter(|observation| observation.lock.is_some() && observation.liveness == Liveness::Alive);
        let mut unclaimed: Vec<String> =
            held_locks.map(|observation| observation.conversation.clone()).collect();
        unclaimed.retain(|id| !is_claimed(id));
        for session in open_sessions.values_mut().filter(|session| session.conversation.is_none()) {
            if unclaimed.is_empty() || session.facts().supervisor.is_none() {
                continue;
            }
            let pane = self.host_dir.read_pane(&session.id).ok().flatten();
            let mut linked = session.clone();
            self.link_conversations(&mut linked, &Evidence::new(session, pane, None))?;
            if let Some(index) = unclaimed.iter().position(|id| linked.conversation.as_ref() == Some(id)) {
                unclaimed.swap_remove(index);
                findings.add_linked_event(&linked);
                *session = linked;
            }
        }
        Ok(())
    }
}

/// Returns the observations to log for one conversation's lock, given the `logged` ones, the `current` one, and
/// the time of the conversation's last entry.
fn list_lock_changes(
    logged: &[ProcessObservation],
    current: &ProcessObservation,
    last_write_time: Option<f64>,
) -> Vec<ProcessObservation> {
    let to_ended = |run: &ProcessObservation| ProcessObservation {
        liveness: Liveness::Dead,
        left_behind: current.left_behind,
        rebooted: run.boot.as_ref().is_some_and(|boot| *boot != *process::BOOT_ID),
        observed_at: current.observed_at,
        ..run.clone()
    };
    let is_unchanged =
        |run: &ProcessObservation| run.is_same_run(current) && run.liveness == current.liveness;
    let iter_running = || logged.iter().filter(|run| run.liveness != Liveness::Dead);
    // A holder whose liveness has only become unknown has not ended.
    if current.liveness == Liveness::Unknown && iter_running().any(|run| run.started == current.started) {
        return Vec::new();
    }
    let mut changes: Vec<ProcessObservation> =
        iter_running().filter(|run| !is_unchanged(run)).map(to_ended).collect();
    let is_already_logged = match current.liveness {
        Liveness::Dead => {
            let is_up_to_date = |last: &ProcessObservation| {
                last_write_time <= Some(last.observed_at) || last_write_time > Some(current.observed_at)
            };
            !changes.is_empty() || ProcessObservation::find_latest_lock(logged).is_some_and(is_up_to_date)
        }
        _ => iter_running().any(is_unchanged),
    };
    if !is_already_logged {
        changes.push(current.clone());
    }
    changes
}

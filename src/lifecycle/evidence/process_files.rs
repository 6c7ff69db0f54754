//! Observes Claude Code's process files.

use super::{EvidenceCollector, Findings};
use crate::agents::conventions::is_agent_running_since;
use crate::error::Result;
use crate::event_log::event::OwnEvent;
use crate::event_log::session::Session;
use crate::lifecycle::liveness::{is_observation_of, normalize_tmux_name};
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::platform::{fs, process};

impl EvidenceCollector<'_> {
    /// Stores `files` as the observations of `findings`. Process files get deleted, so each is logged when first
    /// observed and when its process has ended.
    pub(super) fn record_process_files(
        &self,
        mut files: Vec<ProcessObservation>,
        findings: &mut Findings,
    ) -> Result<()> {
        if !files.is_empty() {
            let forgotten = self.index.load_forgotten(self.host())?.conversations;
            files.retain(|file| !forgotten.contains(&file.conversation));
        }
        for logged in self
            .index
            .list_running_observations(self.host())?
            .into_iter()
            .filter(|observation| observation.lock.is_none())
        {
            let has_file_for_pid = files.iter().any(|file| file.pid == logged.pid);
            // A file that is being rewritten cannot be read for a moment.
            let is_temporarily_unreadable =
                || !has_file_for_pid && is_agent_running_since(logged.pid, logged.started + 5.0);
            if !files.iter().any(|file| file.is_same_run(&logged)) && !is_temporarily_unreadable() {
                files.push(ProcessObservation { liveness: Liveness::Dead, observed_at: fs::now(), ..logged });
            }
        }
        for file in &mut files {
            let logged = self.index.list_observations(self.host(), &file.conversation)?;
            match logged.into_iter().find(|logged| logged.is_same_run(file)) {
                Some(logged) if logged.liveness == file.liveness => *file = logged,
                logged => {
                    file.rebooted =
                        logged.and_then(|logged| logged.boot).is_some_and(|boot| boot != *process::BOOT_ID);
                    findings.add_event(OwnEvent::ProcessObserved(file.clone()));
                }
            }
        }
        findings.observations = files;
        Ok(())
    }

    /// Finds the lock or process file of `session`, among the `current` and the logged observations.
    pub(super) fn find_observation(
        &self,
        session: &Session,
        current: &[ProcessObservation],
    ) -> Result<Option<ProcessObservation>> {
        // No process can be matched to a session that has no start time.
        if session.created.is_none() {
            return Ok(None);
        }
        let names =
            Vec::from_iter(session.name.iter().flat_map(|name| [name.clone(), normalize_tmux_name(name)]));
        let mut logged = self.index.list_observations_near(self.host(), session, &names)?;
        if let Some(conversation) = &session.conversation {
            logged.extend(self.index.list_observations(self.host(), conversation)?);
        }
        logged.retain(|old| !current.iter().any(|new| new.is_same_run(old)));
        let matching: Vec<&ProcessObservation> = logged
            .iter()
            .chain(current)
            .filter(|observation| is_observation_of(session, observation))
            .collect();
        if let Some(lock) = ProcessObservation::find_latest_lock(matching.iter().copied()) {
            return Ok(Some(lock.clone()));
        }
        // A later process with the pane's name is the next session, or a `claude` that this one ran.
        let first_start_time =
            matching.iter().map(|observation| observation.started).fold(f64::MAX, f64::min);
        let first_process_observations =
            matching.into_iter().filter(|observation| observation.started == first_start_time);
        let most_informative = first_process_observations.max_by_key(|observation| {
            (
                observation.liveness != Liveness::Dead,
                observation.left_behind,
                observation.updated.map(|ts| ts as i64),
            )
        });
        Ok(most_informative.cloned())
    }
}

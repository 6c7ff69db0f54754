//! Prevents `resume`, `restore` and `forget` from changing files that a running agent may be writing.

use std::path::Path;

use super::forget::ForgetPlan;
use crate::agents::locator::Locator;
use crate::error::{ArchiveError, Result};
use crate::index::Index;
use crate::index::conversations::ConversationRow;
use crate::lifecycle::evidence::{EvidenceCollector, Findings, Scope, TmuxSessionCache};
use crate::lifecycle::in_use::{INACTIVITY_TIMEOUT_MINUTES, InUse, Run, classify_use};
use crate::lifecycle::transcript_tail::TranscriptFile;
use crate::platform::fs;
use crate::platform::process_types::{Holder, Liveness, ProcessObservation};
use crate::storage::host_dir::get_relative_pane_path;
use crate::storage::source::MirrorSource;
use crate::views::Reader;

/// Fails if `conversation` is in use in `root`, the agent directory that is about to be written to.
pub fn require_not_in_use(reader: &Reader, conversation: &ConversationRow, root: &Path) -> Result<()> {
    let mut hosts = vec![reader.state.get_agent_host_dir(conversation.agent).host, conversation.host.clone()];
    hosts.dedup();
    let is_configured_root = reader
        .state
        .resolve_agent_directory(conversation.agent)
        .is_ok_and(|directory| fs::resolve_path(&directory) == fs::resolve_path(root));
    for host in hosts {
        let mut findings = if is_configured_root {
            EvidenceCollector::new(&reader.index, &reader.state.get_host_dir(&host))
                .check_sessions(&TmuxSessionCache::from_server(), Scope::LivenessOnly)?
        } else {
            Findings::default()
        };
        findings.observations = conversation.agent.observe_process_files(root);
        findings.observations.extend(conversation.agent.process().observe_locks(root).into_iter().flatten());
        let is_held_by_daemon = |observation: &ProcessObservation| {
            observation.lock == Some(Holder::Daemon) && observation.conversation == conversation.id
        };
        if findings.observations.iter().any(is_held_by_daemon) {
            let resume_command = conversation.agent.format_resume_command(&conversation.id);
            return Err(ArchiveError::OpenInDaemon {
                conversation_id: conversation.id.clone(),
                resume_command,
            });
        }
        let snapshot = LivenessSnapshot {
            index: &reader.index,
            host: &host,
            locator: Locator::new([(conversation.agent, root)]),
            findings,
        };
        fail_if_in_use(snapshot.check_in_use(&conversation.id)?, || {
            format!("conversation {}", conversation.id)
        })?;
    }
    Ok(())
}

/// Fails if any session or conversation in `plan` is in use.
pub fn require_plan_not_in_use(reader: &Reader, plan: &ForgetPlan) -> Result<()> {
    let host_dir = reader.state.get_host_dir(&plan.host);
    let findings = EvidenceCollector::new(&reader.index, &host_dir)
        .check_sessions(&TmuxSessionCache::from_server(), Scope::LivenessOnly)?;
    let locator = MirrorSource::from_host_dir(&host_dir)
        .map(|source| Locator::new(source.iter_agent_directories()))
        .unwrap_or_default();
    let snapshot = LivenessSnapshot { index: &reader.index, host: &plan.host, locator, findings };
    let is_in_plan =
        |id: &String| plan.sessions.contains(id) || plan.files.contains(&get_relative_pane_path(id));
    for (session, liveness) in
        snapshot.findings.session_liveness.iter().filter(|(session, _)| is_in_plan(&session.id))
    {
        let usage = match (liveness, &session.conversation) {
            (Liveness::Alive, _) => Some(InUse::SeenAlive),
            (Liveness::Unknown, Some(conversation)) => snapshot.check_in_use(conversation)?,
            _ => None,
        };
        fail_if_in_use(usage, || format!("session {}", session.id))?;
    }
    for id in &plan.conversations {
        fail_if_in_use(snapshot.check_in_use(id)?, || format!("conversation {id}"))?;
    }
    Ok(())
}

/// The result of one liveness check of a host's sessions.
struct LivenessSnapshot<'a> {
    index: &'a Index,
    host: &'a str,
    locator: Locator,
    findings: Findings,
}

impl LivenessSnapshot<'_> {
    /// Returns whether `conversation` is or may be in use, or `None` if it is not.
    fn check_in_use(&self, conversation: &str) -> Result<Option<InUse>> {
        Ok(classify_use(
            &self.list_runs(conversation)?,
            &self.list_recent_timestamps(conversation)?,
            fs::now(),
        ))
    }

    /// Lists the runs that have `conversation` open now, and those that the log shows to have ended.
    fn list_runs(&self, conversation: &str) -> Result<Vec<Run>> {
        let to_run = |observation: &ProcessObservation| Run {
            started: Some(observation.started),
            liveness: observation.liveness,
        };
        let observations =
            self.findings.observations.iter().filter(|observation| observation.conversation == conversation);
        let mut runs: Vec<Run> = observations.map(to_run).collect();
        let current_sessions = self
            .findings
            .session_liveness
            .iter()
            .filter(|(session, _)| session.conversation.as_deref() == Some(conversation));
        runs.extend(
            current_sessions.map(|(session, liveness)| Run { started: session.created, liveness: *liveness }),
        );

        let logged = self.index.list_observations(self.host, conversation)?;
        runs.extend(logged.iter().filter(|observation| observation.liveness == Liveness::Dead).map(to_run));
        let sessions = self.index.list_sessions_for_conversation(self.host, conversation)?;
        let ended = sessions.iter().filter(|(_, session)| session.get_state().has_ended());
        runs.extend(ended.map(|(_, session)| Run { started: session.created, liveness: Liveness::Dead }));
        Ok(runs)
    }

    /// Lists the times of the latest entries of `conversation`, from the index and from the agent's file,
    /// which may be newer.
    fn list_recent_timestamps(&self, conversation: &str) -> Result<Vec<f64>> {
        let (cwd, last_activity) = match self.index.find_conversation(self.host, conversation)? {
            Some(row) => (row.cwd, row.last_activity),
            None => (None, None),
        };
        let transcript = self.locator.find_transcript(conversation, cwd.as_deref());
        let mut times = transcript
            .and_then(|(agent, path)| TranscriptFile::open(agent, path))
            .map(|file| file.list_recent_entry_times())
            .unwrap_or_default();
        times.extend(last_activity);
        Ok(times)
    }
}

/// Converts `usage` to the matching error. `subject` names the session or conversation in it.
fn fail_if_in_use(usage: Option<InUse>, subject: impl FnOnce() -> String) -> Result<()> {
    match usage {
        None => Ok(()),
        Some(InUse::SeenAlive) => Err(ArchiveError::Live(subject())),
        Some(InUse::MayBeAlive) => Err(ArchiveError::PossiblyLive {
            subject: subject(),
            quiet_minutes: INACTIVITY_TIMEOUT_MINUTES as u32,
        }),
    }
}

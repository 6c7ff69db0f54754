//! Updates the summary rows of changed conversations, and derives a session for each that has no recorded
//! one.

use std::collections::BTreeSet;
use std::path::Path;

use super::IndexUpdater;
use crate::error::Result;
use crate::event_log::session::{LAUNCH_SECONDS, Session, Source};
use crate::index::conversations::ConversationRow;
use crate::lifecycle::classifier::{Evidence, classify_if_ended};
use crate::lifecycle::evidence::{EvidenceCollector, Scope, TmuxSessionCache};
use crate::lifecycle::last_turn::LastTurn;
use crate::lifecycle::live::collect::collect_session_statuses;
use crate::lifecycle::transcript_tail::TranscriptFile;
use crate::model::window::RunWindow;
use crate::platform::parallel::{Sender, run_ordered};
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::HostDir;
use crate::util::foreign_path::is_absolute;

/// How many transcripts a thread opens at a time.
const TRANSCRIPTS_PER_TASK: usize = 8;
/// An open transcript holds its last entries, and maybe a decompressed frame. This weight also limits the open
/// descriptors.
const OPEN_TRANSCRIPT_BYTES: u64 = 128 << 10;

/// A conversation that has no recorded session.
struct PendingSession {
    conversation: ConversationRow,
    /// The key of the session that was derived from it before.
    session_key: Option<i64>,
}

/// An archived transcript and its last turn.
type TranscriptTail = (TranscriptFile, LastTurn);

impl IndexUpdater<'_> {
    /// Updates the rows of changed conversations, and the liveness of other machines' sessions.
    pub fn update_conversations(&self) -> Result<()> {
        self.update_stale_conversations()?;
        self.update_liveness(|host_dir| !host_dir.is_on_this_machine())
    }

    /// Sets `live` or `unknown` on the sessions of the hosts that match `is_selected`, which are not
    /// reconciled. Logs nothing.
    pub fn update_liveness(&self, is_selected: fn(&HostDir) -> bool) -> Result<()> {
        let tmux = TmuxSessionCache::from_server();
        // The sessions of another machine only ever change from `live` to `unknown`.
        let mut hosts = BTreeSet::from_iter(self.index.list_hosts_with_live_sessions()?);
        hosts.extend(self.state.list_sourced_host_dirs().into_iter().map(|host_dir| host_dir.host));
        for host_dir in hosts.iter().map(|host| self.state.get_host_dir(host)).filter(is_selected) {
            let findings =
                EvidenceCollector::new(&self.index, &host_dir).check_sessions(&tmux, Scope::LivenessOnly)?;
            self.get_index_writer().save_liveness(
                &host_dir.host,
                &collect_session_statuses(&self.index, &host_dir, findings)?,
            )?;
        }
        Ok(())
    }

    pub fn update_stale_conversations(&self) -> Result<()> {
        if !self.index.has_stale_conversations()? {
            return Ok(());
        }
        let transaction = self.index.begin_transaction_unless_open()?;
        self.get_index_writer().apply_new_summaries()?;
        let mut prompt_titles = BTreeSet::new();
        loop {
            let stale = self.index.list_stale_conversations()?;
            if stale.is_empty() {
                break;
            }
            let mut pending = Vec::new();
            for old in stale {
                let mut updated = self.get_index_writer().refresh_conversation(&old)?;
                if updated.cwd.is_none()
                    && let Some(cwd) = self.read_project_marker(&updated)
                {
                    self.get_index_writer().upsert_conversation_from_history(
                        &old.host,
                        &old.id,
                        Some(cwd.trim()),
                    )?;
                    updated = self.get_index_writer().refresh_conversation(&old)?;
                }
                pending.extend(self.update_sessions(&old, &updated)?);
                for conversation in [old, updated] {
                    prompt_titles.extend(conversation.prompt_title.map(|title| (conversation.host, title)));
                }
            }
            self.save_derived_sessions(&pending)?;
        }
        for (host, title) in &prompt_titles {
            self.get_index_writer().update_shared_title(host, title)?;
        }
        transaction.commit()
    }

    /// Reads the working directory that is archived beside the transcript of `conversation`.
    fn read_project_marker(&self, conversation: &ConversationRow) -> Option<String> {
        let marker = conversation.path.as_ref()?.get_project_marker()?;
        let copy =
            RandomAccessReader::open(&self.state.get_host_dir(&conversation.host).get_copy_path(&marker))
                .ok()?;
        std::io::read_to_string(copy.read_from(0)).ok().filter(|cwd| is_absolute(cwd))
    }

    /// Updates the sessions of a conversation whose row has changed from `old` to `updated`. Returns the session
    /// to derive, if it needs one.
    fn update_sessions(
        &self,
        old: &ConversationRow,
        updated: &ConversationRow,
    ) -> Result<Option<PendingSession>> {
        // The conversation whose plan this one took over was not interrupted after all.
        if updated.cleared_at != old.cleared_at
            && let Some(previous) = self.index.find_plan_predecessor(updated)?
        {
            self.get_index_writer().mark_conversation_stale(&previous.host, &previous.id)?;
        }
        let sessions = self.index.list_sessions_for_conversation(&updated.host, &updated.id)?;
        let (derived, recorded): (Vec<_>, Vec<_>) =
            sessions.into_iter().partition(|(_, session)| session.source == Source::Transcript);
        let has_changed = (updated.last_activity, &updated.path) != (old.last_activity, &old.path);
        for (session_key, session) in &recorded {
            // What a later run adds is no evidence about a run that had already ended.
            let ended_before = session
                .gone
                .zip(old.last_activity)
                .is_some_and(|(ended_at, last_activity)| ended_at + LAUNCH_SECONDS < last_activity);
            if has_changed && !session.is_open && !ended_before {
                self.get_index_writer().queue_for_classification(*session_key)?;
            }
        }
        let derived_key = derived.first().map(|(session_key, _)| *session_key);
        if recorded.is_empty()
            && updated.is_listed
            && (derived_key.is_some() || self.index.find_session(&updated.host, &updated.id)?.is_none())
        {
            return Ok(Some(PendingSession { conversation: updated.clone(), session_key: derived_key }));
        }
        if let Some(session_key) = derived_key {
            self.get_index_writer().delete_session(session_key)?;
        }
        self.get_index_writer().set_session_titles(&updated.host, &updated.id, updated.title.as_deref())?;
        Ok(None)
    }

    /// Derives and saves each of `pending`, while other threads read the ends of their transcripts.
    fn save_derived_sessions(&self, pending: &[PendingSession]) -> Result<()> {
        let state_dir = self.state.path();
        run_ordered(
            &Vec::from_iter(pending.chunks(TRANSCRIPTS_PER_TASK)),
            |sessions, send| read_tails(state_dir, sessions, send),
            |tails| {
                tails.into_iter().try_for_each(|(session, tail)| self.save_derived_session(session, tail))
            },
        )
    }

    fn save_derived_session(&self, pending: &PendingSession, tail: Option<TranscriptTail>) -> Result<()> {
        let (writer, conversation) = (self.get_index_writer(), &pending.conversation);
        writer.save_derived_session(
            conversation,
            pending.session_key,
            &self.derive_session(conversation, tail)?,
        )?;
        if pending.session_key.is_none() {
            let ConversationRow { host, cwd, started, .. } = conversation;
            writer.queue_unlinked_for_classification(host, cwd.as_deref(), *started)?;
        }
        Ok(())
    }

    /// Builds the session for a `conversation` that has no recorded one. Reads only the mirror and the log,
    /// so that a rebuild gives the same verdict.
    fn derive_session(
        &self,
        conversation: &ConversationRow,
        tail: Option<TranscriptTail>,
    ) -> Result<Session> {
        let mut session = Session::new(conversation.id.clone(), 0);
        session.source = Source::Transcript;
        session.conversation = Some(conversation.id.clone());
        session.cwd = conversation.cwd.clone();
        session.created = conversation.started;
        let mut observations = self.index.list_observations(&conversation.host, &conversation.id)?;
        if let Some(alive) = observations.iter().find(|observation| observation.liveness == Liveness::Alive) {
            session.pid = Some(alive.pid.into());
            return Ok(session);
        }
        // A lock that was free before the last entry is no evidence about the run that wrote the entry.
        if let Some(lock) = ProcessObservation::find_latest_lock(&observations).cloned() {
            let is_current =
                lock.liveness != Liveness::Dead || conversation.last_activity <= Some(lock.observed_at);
            observations = if is_current { vec![lock] } else { Vec::new() };
        }
        let observed_dead_at = observations
            .last()
            .filter(|observation| observation.liveness == Liveness::Dead)
            .map(|observation| observation.observed_at);
        session.gone_detected = observed_dead_at.filter(|ts| conversation.last_activity <= Some(*ts));
        let host_dir = HostDir::new(&self.state.config.state_dir, &conversation.host);
        let (file, turn) = tail.unzip();
        let mut evidence = Evidence::new(&session, None, observations.pop());
        EvidenceCollector::new(&self.index, &host_dir).read_conversation(
            file.as_ref(),
            turn,
            Some(conversation),
            RunWindow::ALL,
            &mut evidence,
        )?;
        let Some(verdict) = classify_if_ended(&evidence) else { return Ok(session) };
        session.gone = verdict.death_ts.or(conversation.last_activity);
        session.facts_mut().verdict = Some(verdict);
        Ok(session)
    }
}

/// Reads the last turn of each of `sessions` from its archived transcript, and calls `send` with them all.
fn read_tails<'a>(
    state_dir: &Path,
    sessions: &'a [PendingSession],
    send: Sender<Vec<(&'a PendingSession, Option<TranscriptTail>)>>,
) {
    let read_tail = |conversation: &ConversationRow| {
        let file = TranscriptFile::open_archived(&HostDir::new(state_dir, &conversation.host), conversation)?;
        let turn = file.read_last_turn(RunWindow::ALL, false);
        Some((file, turn))
    };
    let tails = sessions.iter().map(|session| (session, read_tail(&session.conversation))).collect();
    // If the writer has stopped, it reports its own error.
    let _ = send(tails, sessions.len() as u64 * OPEN_TRANSCRIPT_BYTES);
}

//! Forgets again what a new host, a backup or an old log has brought back.
//!
//! A `forgotten` event excludes files from one host, for as long as the log has it. Tombstones apply to
//! every host, and have their own file so that they survive when the log is replaced by an older one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::late_files::find_late_files;
use super::plan::ForgetPlan;
use crate::error::{IoResultExt, Result};
use crate::event_log::event::{Forgotten, OwnEvent};
use crate::event_log::session::{Session, Source};
use crate::event_log::writer::append_durably;
use crate::index::Index;
use crate::index::rows::UNATTRIBUTED_HISTORY_ID;
use crate::ingest::ArchiveWriter;
use crate::ingest::pipeline::IngestScope;
use crate::ingest::report::IngestReport;
use crate::platform::fs;
use crate::platform::jsonl::read_records;
use crate::storage::host_dir::{FORGOTTEN_FILE, HostDir, format_qualified_id};
use crate::storage::old_formats::infer_tombstones;
use crate::util::jsonl_recovery::SimpleRecord;

/// A line of `forgotten.jsonl`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tombstone {
    sessions: Vec<String>,
    conversations: Vec<String>,
    /// The hosts that already had it, and were not named.
    kept_on: Vec<String>,
    /// The names under which its conversations write their plans.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    plan_slugs: Vec<String>,
}

impl SimpleRecord for Tombstone {
    const KEY: &str = "kept_on";
}

impl Tombstone {
    pub fn from_plan(plan: &ForgetPlan) -> Self {
        let Forgotten { sessions, conversations, .. } = plan.to_event();
        Self { sessions, conversations, kept_on: plan.kept_on.clone(), plan_slugs: plan.plan_slugs.clone() }
    }

    /// Appends this tombstone to `forgotten.jsonl` in `state_dir`, and syncs it.
    pub fn save(&self, state_dir: &Path) -> Result<()> {
        append_durably(&get_tombstones_path(state_dir), &[self])?;
        fs::sync_all(&[state_dir]).with_path(state_dir)
    }

    /// Plans the removal of whatever `host_dir` has of this tombstone. Returns `None` if it has nothing.
    fn plan_for_host(&self, index: &Index, host_dir: &HostDir) -> Result<Option<ForgetPlan>> {
        let (mut sessions, mut conversations) = (Vec::new(), Vec::new());
        for id in &self.sessions {
            if let Some((_, session)) = index.find_session(&host_dir.host, id)?
                && session.source != Source::Transcript
                && !is_recording(host_dir, &session)
            {
                sessions.push(session.id);
            }
        }
        for id in self.conversations.iter().filter(|id| *id != UNATTRIBUTED_HISTORY_ID) {
            // A run that this machine has recorded since is new, and was not restored from anywhere.
            let has_runs =
                !host_dir.is_on_this_machine() && !index.list_session_starts(&host_dir.host, id)?.is_empty();
            if has_runs || index.find_conversation(&host_dir.host, id)?.is_some() {
                conversations.push(id.clone());
            }
        }
        if sessions.is_empty() && conversations.is_empty() {
            return Ok(None);
        }
        let mut plan = ForgetPlan::new(index, host_dir, sessions, conversations)?;
        for (_, open_session) in index.list_open_sessions(&host_dir.host)? {
            plan.sessions.retain(|id| *id != open_session.id || !is_recording(host_dir, &open_session));
        }
        Ok(Some(plan))
    }
}

/// Whether this machine may still be writing the session's events and pane log.
fn is_recording(host_dir: &HostDir, session: &Session) -> bool {
    host_dir.is_on_this_machine() && session.is_open
}

fn get_tombstones_path(state_dir: &Path) -> PathBuf {
    state_dir.join(FORGOTTEN_FILE)
}

impl ArchiveWriter<'_> {
    /// Whether any host has a forgotten session or conversation.
    pub fn has_forgotten_ids(&self) -> Result<bool> {
        for host_dir in self.state.list_host_dirs() {
            if !self.index.load_forgotten(&host_dir.host)?.list_ids().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a backup has brought back a file that was forgotten, or its line in the manifest.
    pub fn has_forgotten_files(&self) -> Result<bool> {
        for host_dir in self.state.list_host_dirs() {
            let forgotten = self.index.load_forgotten(&host_dir.host)?;
            if forgotten.list_ids().is_empty() {
                continue;
            }
            let recorded =
                self.index.list_archived_files(&host_dir.host)?.into_iter().map(|archived| archived.path);
            let copies = host_dir.list_copies().files.into_iter().map(|(path, _)| path);
            let mut paths = recorded.chain(copies).chain(host_dir.list_versioned_paths());
            if paths.any(|path| forgotten.covers_file(&path)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes tombstones for a log that has `forgotten` events and none yet.
    pub fn backfill_tombstones(&self) -> Result<()> {
        if self.has_tombstones() {
            return Ok(());
        }
        if self.index.list_hosts_with_forgotten()?.is_empty() {
            return Ok(());
        }
        let mut forgotten_by_host = Vec::new();
        for host in self.index.list_hosts()? {
            forgotten_by_host.push((host.clone(), self.index.load_forgotten(&host)?));
        }
        for (Forgotten { sessions, conversations, .. }, kept_on) in infer_tombstones(forgotten_by_host) {
            Tombstone { sessions, conversations, kept_on, plan_slugs: Vec::new() }.save(self.state.path())?;
        }
        Ok(())
    }

    pub fn has_tombstones(&self) -> bool {
        get_tombstones_path(self.state.path()).exists()
    }

    /// Logs a `forgotten` event for forgotten data that has reappeared, and returns whether there was any. In
    /// a full ingest, or after a plan or paste was archived, that includes what a forgotten conversation has
    /// written since.
    pub fn forget_reappeared_data(&mut self, scope: IngestScope, report: &mut IngestReport) -> Result<bool> {
        let path = get_tombstones_path(self.state.path());
        let tombstones: Vec<Tombstone> = read_records(&path).with_path(&path)?;
        if tombstones.is_empty() {
            return Ok(false);
        }
        let mut reappeared = BTreeSet::new();
        for host_dir in self.list_hosts_to_scan()? {
            for tombstone in tombstones.iter().filter(|tombstone| !tombstone.kept_on.contains(&host_dir.host))
            {
                let Some(plan) = tombstone.plan_for_host(&self.index, &host_dir)? else { continue };
                self.append_own_event(OwnEvent::Forgotten(plan.to_event()))?;
                let ids = if plan.conversations.is_empty() { &plan.sessions } else { &plan.conversations };
                reappeared.extend(ids.iter().map(|id| format_qualified_id(&host_dir.host, id)));
            }
            if scope == IngestScope::Full
                || report.mirror.changed.iter().any(|step| step.path.get_attachment().is_some())
            {
                let host_tombstones =
                    tombstones.iter().filter(|tombstone| !tombstone.kept_on.contains(&host_dir.host));
                let plan_slugs =
                    host_tombstones.flat_map(|tombstone| tombstone.plan_slugs.iter().cloned()).collect();
                if let Some(late_files) = find_late_files(&self.index, &host_dir, plan_slugs)? {
                    reappeared.extend(late_files.files.iter().chain(&late_files.conversations).cloned());
                    self.append_own_event(OwnEvent::Forgotten(late_files))?;
                }
            }
        }
        report.notes.extend(reappeared.iter().map(|id| format!("{id} was forgotten, and is left out")));
        Ok(!reappeared.is_empty())
    }
}

//! The files that one session changed, and its commits.

use std::collections::BTreeMap;

use serde::Serialize;

use super::FileHistory;
use super::commits::resolve_missing_hashes;
use super::snapshots::{ChangeRun, ObservedChange, UnrecordedPath};
use super::timeline::PathState;
use crate::analysis::commits::Commit;
use crate::error::Result;
use crate::index::file_changes::FileOperationRow;
use crate::index::selector::{Select, Target};
use crate::index::snapshots::TurnRow;
use crate::lifecycle::evidence::EvidenceCollector;
use crate::model::file_event::{FileAction, PreviousContent};
use crate::model::snapshot::{OmissionReason, PathChange, Uncertainty};
use crate::model::window::RunWindow;
use crate::views::Reader;
use crate::views::select::list_conversation_ids;

/// The file changes and commits of a session and its subagents.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SessionChanges {
    /// In the order of their first change.
    pub files_changed: Vec<ChangedFile>,
    /// Whether shell commands ran that no snapshot covers, so that `files_changed` may lack files.
    pub files_may_be_incomplete: bool,
    /// How many turns have snapshots of their worktree.
    pub snapshot_count: usize,
    /// How the snapshots fall short of showing exactly the session's turns.
    pub snapshot_caveats: Vec<&'static str>,
    /// The directories that snapshots left out, and the changed files whose content they lack.
    pub not_recorded: Vec<UnrecordedPath>,
    pub commits: Vec<Commit>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ChangedFile {
    pub path: String,
    /// How many edits, writes, deletions and shell commands succeeded, or how many turns changed it if that is more.
    pub changes: u32,
    pub created: bool,
    /// Whether the last snapshot that saw it change found no file.
    pub deleted: bool,
    /// Why the change may not be the session's.
    pub uncertain: Option<Uncertainty>,
    /// Whether only the text of a shell command shows that the file changed.
    pub inferred: bool,
}

/// A session's change to one file.
#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub net: NetChange,
    /// Warnings about what `net` omits or unexpectedly includes.
    pub caveats: Vec<&'static str>,
    /// Set if snapshots have the exact bytes before and after.
    pub observed: Option<ObservedChange>,
    pub uncertainty: Option<Uncertainty>,
    /// Why snapshots saw it change, but lack its content.
    pub unrecorded: Option<OmissionReason>,
}

#[derive(Clone, Debug)]
pub enum NetChange {
    /// The text before and after; `None` where there was no file. Only a snapshot's text keeps its CRLF line ends.
    Whole { before: Option<String>, after: Option<String> },
    /// Each replaced text with its replacement. Used if the whole text before or after is unknown.
    Replacements(Vec<(String, String)>),
}

/// What a [`FileChange`] is computed from.
enum ChangeSource {
    Transcript(Vec<FileOperationRow>),
    Snapshots { turn: Box<TurnRow>, change: PathChange, follows_gap: bool },
}

impl FileChange {
    pub(super) fn new(path: &str, net: NetChange, caveats: Vec<&'static str>) -> Self {
        Self { path: path.into(), net, caveats, observed: None, uncertainty: None, unrecorded: None }
    }
}

impl Reader {
    /// Lists the changed files and the commits of a session or conversation. Reads the index, and asks git
    /// for the hashes that the transcript lacks.
    pub fn session_changes(&self, selector: &(impl Select + ?Sized)) -> Result<SessionChanges> {
        let (conversation_keys, window) = self.resolve_scope(selector)?;
        let mut result = SessionChanges::default();
        let mut changes = Vec::new();
        for &conversation_key in &conversation_keys {
            changes.extend(self.index.list_changed_files(conversation_key, window)?);
            result.files_may_be_incomplete |=
                self.index.has_unobserved_shell_call(conversation_key, window)?;
            let mut commits = self.index.list_commits(conversation_key, window)?;
            if commits.iter().any(|commit| commit.sha.is_empty())
                && let Some(directory) = self.index.find_local_directory(conversation_key)?
            {
                resolve_missing_hashes(&mut commits, directory.as_ref());
            }
            result.commits.extend(commits);
        }
        changes.sort_by(|a, b| a.first_ts.total_cmp(&b.first_ts).then(a.path.cmp(&b.path)));
        let mut index_by_path = BTreeMap::new();
        for row in changes {
            let index = *index_by_path.entry(row.path.clone()).or_insert(result.files_changed.len());
            if index == result.files_changed.len() {
                result.files_changed.push(ChangedFile {
                    path: row.path,
                    created: row.is_created,
                    inferred: true,
                    ..ChangedFile::default()
                });
            }
            result.files_changed[index].changes += row.change_count;
            result.files_changed[index].inferred &= row.shell_count == row.change_count;
        }
        let turns = self.list_turns_in_scope(&conversation_keys, window)?;
        result.add_turns(&turns);
        for (path, runs) in self.load_change_runs(&turns)? {
            let index = index_by_path.get(&path).copied();
            result.add_runs(path, index, &runs);
        }
        Ok(result)
    }

    /// Lists the turns of a session or conversation that have snapshots, oldest first.
    pub(crate) fn list_turns(&self, target: &Target) -> Result<Vec<TurnRow>> {
        let (conversation_keys, window) = self.resolve_scope(target)?;
        self.list_turns_in_scope(&conversation_keys, window)
    }

    fn list_turns_in_scope(&self, conversation_keys: &[i64], window: RunWindow) -> Result<Vec<TurnRow>> {
        let mut turns = Vec::new();
        for conversation_key in conversation_keys {
            turns.extend(self.index.list_snapshot_turns(*conversation_key, window)?);
        }
        turns.retain(|turn| !turn.is_undo);
        turns.sort_by(|a, b| a.started.total_cmp(&b.started));
        Ok(turns)
    }

    /// Computes the net change that a session or conversation made to each file, sorted by path. A file that
    /// something else changed between two turns has one change for each side.
    pub fn file_changes(
        &self,
        selector: &(impl Select + ?Sized),
    ) -> Result<impl Iterator<Item = Result<FileChange>>> {
        let (conversation_keys, window) = self.resolve_scope(selector)?;
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        let turns = self.list_turns_in_scope(&conversation_keys, window)?;
        for conversation_key in conversation_keys {
            self.verify_conversation(conversation_key)?;
            for row in self
                .index
                .list_conversation_operations(conversation_key)?
                .into_iter()
                .filter(|row| row.operation.ts <= window.until)
            {
                by_path.entry(row.path.clone()).or_default().push(row);
            }
        }
        let is_in_scope =
            move |row: &FileOperationRow| row.operation.is_change() && row.operation.ts >= window.from;
        let mut sources = Vec::new();
        for (path, runs) in self.load_change_runs(&turns)? {
            // Snapshots that have the content supersede what the transcript shows of the same turns.
            if runs.iter().all(|run| run.find_omission_reason().is_none())
                && let Some(accesses) = by_path.get_mut(&path)
            {
                accesses.retain(|row| !turns.iter().any(|turn| turn.covers(&path, row.operation.ts)));
            }
            for (index, run) in runs.into_iter().enumerate() {
                let source = ChangeSource::Snapshots {
                    turn: run.turn.clone().into(),
                    change: run.change,
                    follows_gap: index > 0,
                };
                sources.push((path.clone(), run.turn.started, source));
            }
        }
        for (path, accesses) in by_path {
            if let Some(ts) = accesses.iter().find(|row| is_in_scope(row)).map(|row| row.operation.ts) {
                sources.push((path, ts, ChangeSource::Transcript(accesses)));
            }
        }
        sources.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Ok(sources.into_iter().map(move |(path, _, source)| match source {
            ChangeSource::Transcript(accesses) => {
                FileHistory::new(self, path, accesses).compute_net_change(is_in_scope)
            }
            ChangeSource::Snapshots { turn, change, follows_gap } => {
                self.describe_run(&path, &ChangeRun { turn: &turn, turn_count: 1, change }, follows_gap)
            }
        }))
    }

    /// Returns the keys of the conversations that `selector` names, and for a session the time window of its
    /// run.
    fn resolve_scope(&self, selector: &(impl Select + ?Sized)) -> Result<(Vec<i64>, RunWindow)> {
        let target = self.resolve(selector)?;
        let mut conversation_keys = Vec::new();
        let mut ids = list_conversation_ids(&self.index, &target)?;
        // The snapshots of a `run` whose conversation was not known are stored under its own id.
        if target.conversation.is_none() {
            ids.extend(target.session.clone().filter(|id| !ids.contains(id)));
        }
        for id in ids {
            conversation_keys.extend(
                self.index
                    .find_conversation(&target.host, &id)?
                    .map(|conversation| conversation.conversation_key),
            );
        }
        let window = match self.index.find_session(&target.host, target.id())? {
            Some((_, session)) if target.conversation.is_none() => {
                EvidenceCollector::new(&self.index, &self.state.get_host_dir(&target.host))
                    .get_time_window(&session)?
            }
            _ => RunWindow::ALL,
        };
        Ok((conversation_keys, window))
    }
}

impl FileHistory<'_> {
    /// Computes the change from before the first access that `is_in_scope` accepts to after the last access.
    /// `is_in_scope` must accept at least one.
    fn compute_net_change(&self, is_in_scope: impl Fn(&FileOperationRow) -> bool) -> Result<FileChange> {
        let (versions, transitions) = (&self.timeline.versions, &self.timeline.transitions);
        let mut contents = self.create_content_reader();
        let access_indexes: Vec<usize> =
            (0..transitions.len()).filter(|index| is_in_scope(&self.accesses[*index])).collect();
        let (before, after) =
            (transitions[access_indexes[0]].before, transitions[transitions.len() - 1].after);
        let mut caveats = Vec::new();
        let is_unknown = |state| match state {
            PathState::Version(index) => versions[index].follows_gap,
            _ => state == PathState::Unknown,
        };
        if is_unknown(before) || is_unknown(after) {
            let mut replacements = Vec::new();
            for index in access_indexes {
                match contents.read_action(index)? {
                    Some(FileAction::Write { text, .. }) => replacements.push((String::new(), text)),
                    Some(FileAction::Delete(PreviousContent::Text(text))) => {
                        replacements.push((text, String::new()))
                    }
                    Some(FileAction::Edit { patch, .. }) => replacements.extend(
                        patch.replacements.into_iter().map(|replacement| (replacement.old, replacement.new)),
                    ),
                    _ => {}
                }
            }
            if after == PathState::Absent {
                caveats.push("deleted, or moved to another name");
            }
            if after != PathState::Absent || !replacements.is_empty() {
                caveats.push(
                    "the whole file is not recorded, so these are the separate changes, without line numbers",
                );
            }
            return Ok(FileChange::new(&self.path, NetChange::Replacements(replacements), caveats));
        }
        let starts = access_indexes.iter().skip(1).map(|index| transitions[*index].before).chain([after]);
        if access_indexes.iter().zip(starts).any(|(index, start)| transitions[*index].after != start) {
            caveats.push("includes changes that no edit made, such as a shell command's or a person's");
        }
        let is_inferred = |state| matches!(state, PathState::Version(index) if versions[index].is_inferred);
        if is_inferred(before) || is_inferred(after) {
            caveats.push("edits were replayed on a version that something else may have changed first");
        }
        let mut read_text = |state| match state {
            PathState::Version(index) => contents.read_text(versions, index).map(Some),
            _ => Ok(None),
        };
        let net = NetChange::Whole { before: read_text(before)?, after: read_text(after)? };
        Ok(FileChange::new(&self.path, net, caveats))
    }
}

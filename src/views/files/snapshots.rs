//! Reads what snapshots observed: as net changes, and as accesses in a file's history.

use std::collections::BTreeMap;

use serde::Serialize;

use super::changes::{ChangedFile, FileChange, NetChange, SessionChanges};
use crate::error::{ArchiveError, Result};
use crate::index::file_change_rows::{FileOperation, FileOperationKind};
use crate::index::file_changes::FileOperationRow;
use crate::index::snapshots::{ChangeRow, TurnRow};
use crate::model::snapshot::{OmissionReason, PathChange, StoredState, Uncertainty};
use crate::util::relative_path::RelPath;
use crate::views::Reader;

/// Git looks this far for a NUL byte, to decide that a file is binary.
const BINARY_PROBE_BYTES: usize = 8000;

/// A file or directory whose content a snapshot lacks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnrecordedPath {
    pub path: String,
    pub reason: OmissionReason,
    pub description: &'static str,
}

/// What a snapshot adds to a [`FileChange`].
#[derive(Clone, Copy, Debug)]
pub struct ObservedChange {
    /// `st_mode`; `None` where there was no file.
    pub mode_before: Option<u32>,
    pub mode_after: Option<u32>,
    /// Whether the content differs and is not UTF-8 text, so that the change has no text.
    pub is_binary: bool,
}

/// The net change of consecutive turns to one file, between which nothing else changed it.
#[derive(Clone, Debug)]
pub struct ChangeRun<'a> {
    /// The first of those turns.
    pub turn: &'a TurnRow,
    pub turn_count: u32,
    pub change: PathChange,
}

/// The runs of each file, oldest first, by its absolute path.
pub type ChangeRuns<'a> = BTreeMap<String, Vec<ChangeRun<'a>>>;

impl SessionChanges {
    /// Adds what `turns` lack.
    pub(super) fn add_turns(&mut self, turns: &[TurnRow]) {
        self.snapshot_count = turns.iter().filter(|turn| turn.root.is_some()).count();
        if turns.iter().any(|turn| turn.is_raced) {
            self.snapshot_caveats.push("an opening snapshot may have raced with the first tool of its turn");
        }
        if turns.iter().any(|turn| turn.is_late && turn.root.is_some()) {
            self.snapshot_caveats.push("a closing snapshot was taken later than its turn ended");
        }
        let omissions = turns.iter().flat_map(|turn| &turn.omissions);
        for (path, reason) in BTreeMap::from_iter(omissions.map(|omission| (&omission.path, omission.reason)))
        {
            self.add_unrecorded_path(path, reason);
        }
    }

    /// Adds the `runs` of the file at `path`. `index` is its index in `files_changed`, if a transcript shows a change.
    pub(super) fn add_runs(&mut self, path: String, index: Option<usize>, runs: &[ChangeRun]) {
        if let Some(reason) = runs.iter().find_map(ChangeRun::find_omission_reason) {
            self.add_unrecorded_path(&path, reason);
        }
        let (first, last) = (&runs[0].change, &runs[runs.len() - 1].change);
        let is_uncertain = runs.iter().all(|run| run.change.uncertainty.is_some());
        let index = index.unwrap_or(self.files_changed.len());
        if index == self.files_changed.len() {
            self.files_changed.push(ChangedFile { path, ..ChangedFile::default() });
        }
        let file = &mut self.files_changed[index];
        file.changes = file.changes.max(runs.iter().map(|run| run.turn_count).sum());
        file.created |= first.before.is_none();
        file.deleted = last.after.is_none();
        file.uncertain = first.uncertainty.filter(|_| is_uncertain);
        file.inferred = false;
    }

    fn add_unrecorded_path(&mut self, path: &str, reason: OmissionReason) {
        self.not_recorded.push(UnrecordedPath { path: path.into(), reason, description: reason.describe() });
    }
}

impl TurnRow {
    /// Whether its snapshots observed the file at the absolute `path` at the time `ts`.
    pub(super) fn covers(&self, path: &str, ts: f64) -> bool {
        (self.started..=self.closed).contains(&ts)
            && self.root.as_ref().is_some_and(|root| std::path::Path::new(path).starts_with(root))
    }
}

impl ChangeRun<'_> {
    pub fn find_omission_reason(&self) -> Option<OmissionReason> {
        self.change.before.iter().chain(&self.change.after).find_map(StoredState::get_omission_reason)
    }

    /// Whether `change`, in `turn`, starts where this run ends.
    fn is_continued_by(&self, turn: &TurnRow, change: &PathChange) -> bool {
        (&self.turn.owner, &self.turn.root) == (&turn.owner, &turn.root)
            && (&self.change.after, self.change.uncertainty) == (&change.before, change.uncertainty)
            && change.before.as_ref().is_none_or(|state| state.get_blob_name().is_some())
    }
}

/// Returns `bytes` as text, unless they are binary or in another encoding than UTF-8.
pub fn to_text(bytes: &[u8]) -> Option<&str> {
    if bytes[..bytes.len().min(BINARY_PROBE_BYTES)].contains(&0) { None } else { str::from_utf8(bytes).ok() }
}

impl Reader {
    /// Groups the changes of `turns`, which are oldest first.
    pub(crate) fn load_change_runs<'a>(&self, turns: &'a [TurnRow]) -> Result<ChangeRuns<'a>> {
        let mut runs_by_path = ChangeRuns::new();
        for turn in turns {
            for ChangeRow { absolute_path, change } in self.index.list_turn_changes(turn)? {
                let runs = runs_by_path.entry(absolute_path).or_default();
                match runs.last_mut() {
                    Some(run) if run.is_continued_by(turn, &change) => {
                        run.change.after = change.after;
                        run.turn_count += 1;
                    }
                    _ => runs.push(ChangeRun { turn, turn_count: 1, change }),
                }
            }
        }
        Ok(runs_by_path)
    }

    /// Reads the blob `name` of `turn`, and verifies it against its hash.
    pub(crate) fn read_snapshot_blob(&self, turn: &TurnRow, name: &str) -> Result<Vec<u8>> {
        let path = RelPath::for_snapshot_file(&turn.owner, name);
        match self.index.find_archived_file(&turn.host, &path)? {
            Some(archived) => self.read_verified_copy(&turn.host, &archived),
            None => Err(ArchiveError::Malformed {
                path: self.state.get_host_dir(&turn.host).get_copy_path(&path),
                cause: "a snapshot names it, but it is not archived".into(),
            }),
        }
    }

    /// Builds the change of `run` to the file at `path`. `follows_gap` is whether an earlier run precedes it.
    pub(super) fn describe_run(&self, path: &str, run: &ChangeRun, follows_gap: bool) -> Result<FileChange> {
        let PathChange { before, after, uncertainty, .. } = &run.change;
        let mut change = FileChange::new(path, NetChange::Replacements(Vec::new()), Vec::new());
        (change.uncertainty, change.unrecorded) = (*uncertainty, run.find_omission_reason());
        if follows_gap {
            change.caveats.push("a later turn's change; what changed between the turns is left out");
        }
        if change.unrecorded.is_some() {
            return Ok(change);
        }
        let read_bytes = |state: &Option<StoredState>| {
            let name = state.as_ref().and_then(StoredState::get_blob_name);
            name.map(|name| self.read_snapshot_blob(run.turn, name)).transpose()
        };
        let (old_bytes, new_bytes) = (read_bytes(before)?, read_bytes(after)?);
        let is_text = old_bytes.iter().chain(&new_bytes).all(|bytes| to_text(bytes).is_some());
        let get_mode = |state: &Option<StoredState>| state.as_ref().map(|state| state.mode);
        change.observed = Some(ObservedChange {
            mode_before: get_mode(before),
            mode_after: get_mode(after),
            is_binary: !is_text && old_bytes != new_bytes,
        });
        if is_text {
            let decode = |bytes: Option<Vec<u8>>| bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            change.net = NetChange::Whole { before: decode(old_bytes), after: decode(new_bytes) };
        }
        Ok(change)
    }

    /// Lists what snapshots saw of the file at `path` before and after each turn that changed it.
    pub(super) fn list_snapshot_accesses(&self, path: &str) -> Result<Vec<FileOperationRow>> {
        let mut accesses = Vec::new();
        for (turn, ChangeRow { change, .. }) in self.index.list_observed_changes_to_path(path)? {
            let is_own = !turn.is_undo && change.uncertainty.is_none();
            // An edit is recorded when its call returns, which is after the file's change time.
            let after_ts = match change.uncertainty {
                Some(Uncertainty::Late) => change.changed_at,
                _ if turn.is_undo => turn.closed,
                _ => turn.active_until.max(turn.started.next_up()),
            };
            let after_kind = if is_own { FileOperationKind::Snapshot } else { FileOperationKind::Backup };
            let sides = [
                (&change.before, turn.started, FileOperationKind::Backup),
                (&change.after, after_ts, after_kind),
            ];
            for (state, ts, kind) in sides {
                let operation = match state.as_ref().map(StoredState::get_blob_name) {
                    None => FileOperation { kind: FileOperationKind::Absent, ts, ..FileOperation::default() },
                    Some(Some(name)) => {
                        FileOperation { kind, ts, backup: Some(name.into()), ..FileOperation::default() }
                    }
                    Some(None) => continue,
                };
                accesses.push(FileOperationRow {
                    operation,
                    id: turn.id.clone(),
                    path: path.into(),
                    conversation_key: turn.conversation_key,
                    host: turn.host.clone(),
                    conversation: turn.owner.clone(),
                    transcript: RelPath::for_snapshot_file(&turn.owner, &turn.id),
                    agent_id: None,
                });
            }
        }
        Ok(accesses)
    }
}

//! Puts back the files that a session changed, from its snapshots.

mod apply;
mod reversal;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use self::reversal::{RecordedChange, reverse_changes};
use super::in_use::require_not_in_use;
use crate::error::{ArchiveError, Result};
use crate::index::selector::Target;
use crate::index::snapshots::TurnRow;
use crate::ingest::ArchiveWriter;
use crate::ingest::pipeline::IngestScope;
use crate::model::snapshot::{Omission, OmissionReason, StoredContent, StoredState, Uncertainty};
use crate::model::verdict::State;
use crate::platform::fs;
use crate::platform::process_types::Liveness;
use crate::util::relative_path::RelPath;
use crate::views::files::{ChangeRun, SessionChanges};
use crate::views::select::list_conversation_ids;
use crate::workspace::file::{FileContent, iter_parents, read_file};
use crate::workspace::pending::{PendingTurns, TurnEnd};

/// How long a plan waits for a snapshot that is still being taken.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct UndoOptions {
    /// Absolute paths of files or directories. Empty selects every file.
    pub paths: Vec<PathBuf>,
    /// Selects only this turn, counted from 1.
    pub turn: Option<usize>,
}

/// What an undo would do.
#[derive(Debug, Default)]
pub struct UndoPlan {
    /// When each turn of the session started.
    pub turn_start_times: Vec<f64>,
    pub steps: Vec<UndoStep>,
    /// The files that would stay as they are.
    pub refusals: Vec<(PathBuf, Refusal)>,
    /// The directories in which changes were not observed.
    pub omissions: BTreeMap<String, OmissionReason>,
    /// The files that only a transcript shows to have changed.
    pub unobserved_paths: Vec<PathBuf>,
    /// Whether shell commands may have made changes that no snapshot saw.
    pub may_be_incomplete: bool,
    host: String,
    /// The conversation that keeps what is overwritten.
    owner: String,
    /// The directories of the selected files that the turns created, each with its root.
    created_directories: BTreeSet<(String, RelPath)>,
    /// The earlier permissions of the directories that other users could not read, by root and path.
    private_directories: BTreeMap<(String, RelPath), u32>,
}

#[derive(Debug)]
pub struct UndoStep {
    pub root: String,
    path: RelPath,
    /// `None` is no file.
    pub current: Option<FileContent>,
    pub restored: Option<FileContent>,
    /// Whether `restored` keeps changes that were made after the session's.
    pub is_merged: bool,
}

/// Why a file is not put back.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// Later changes cannot be merged. This prevents the whole undo, which would leave a mix of states.
    Conflict(String),
    /// It was not named, and the change may not be the session's.
    Uncertain(Uncertainty),
    Unrecorded(OmissionReason),
    RemovedSecret,
    /// It was not named, and may have been made from this deleted file, which cannot be put back.
    MayReplace(PathBuf),
    /// The archive's copy cannot be read.
    Damaged(String),
}

impl UndoPlan {
    pub fn has_conflict(&self) -> bool {
        self.refusals.iter().any(|(_, refusal)| matches!(refusal, Refusal::Conflict(_)))
    }
}

impl UndoStep {
    pub fn get_location(&self) -> PathBuf {
        self.path.resolve_under(self.root.as_ref())
    }
}

impl ArchiveWriter<'_> {
    /// Plans the undo of the session or earlier undo `selector`. Changes no file of a worktree.
    pub fn plan_undo(&mut self, selector: &str, options: &UndoOptions) -> Result<UndoPlan> {
        self.ingest(IngestScope::Refresh)?;
        let (mut turns, overview) = self.load_undoable_turns(selector)?;
        let turn_start_times = turns.iter().map(|turn| turn.started).collect();
        if let Some(number) = options.turn {
            let turn = number.checked_sub(1).and_then(|index| turns.get(index)).cloned();
            turns = vec![turn.ok_or(ArchiveError::TurnOutOfRange { number, count: turns.len() })?];
        }
        let TurnRow { host, owner, .. } = turns[0].clone();
        let mut plan = UndoPlan { turn_start_times, host, owner, ..UndoPlan::default() };
        let omissions = turns.iter().flat_map(|turn| &turn.omissions);
        plan.omissions.extend(omissions.map(|omission| (omission.path.clone(), omission.reason)));
        for turn in turns.iter().rev() {
            for (directory, permissions) in &turn.private_directories {
                plan.private_directories
                    .insert((turn.root.clone().unwrap_or_default(), directory.clone()), *permissions);
            }
        }
        let runs_by_path = self.load_change_runs(&turns)?;
        if options.turn.is_none() && options.paths.is_empty() {
            plan.may_be_incomplete = overview.files_may_be_incomplete;
            let paths = overview.files_changed.into_iter().map(|file| file.path);
            plan.unobserved_paths
                .extend(paths.filter(|path| !runs_by_path.contains_key(path)).map(PathBuf::from));
        }
        let created_directories: HashSet<&str> =
            turns.iter().flat_map(|turn| &turn.created_directories).map(RelPath::as_str).collect();
        let named_paths: Vec<PathBuf> = options.paths.iter().map(|path| resolve_parent(path)).collect();
        let mut unmatched_paths: BTreeSet<&PathBuf> = named_paths.iter().collect();
        for runs in runs_by_path.values() {
            let (root, path) = (runs[0].turn.root.clone().unwrap_or_default(), &runs[0].change.path);
            let location = path.resolve_under(root.as_ref());
            if !named_paths.is_empty() && !named_paths.iter().any(|named| location.starts_with(named)) {
                continue;
            }
            unmatched_paths.retain(|named| !location.starts_with(named));
            let created_parents = iter_parents(path).filter(|parent| created_directories.contains(parent));
            plan.created_directories.extend(created_parents.map(|parent| (root.clone(), parent.into())));
            match self.plan_step(root, path, runs, named_paths.contains(&location)) {
                Ok(step) => plan.steps.extend(step),
                Err(refusal) => plan.refusals.push((location, refusal)),
            }
        }
        if let Some(path) = unmatched_paths.pop_first() {
            return Err(ArchiveError::PathNotChanged(path.clone()));
        }
        keep_successors_of_lost_files(&mut plan, &named_paths);
        refuse_obstructed_steps(&mut plan);
        Ok(plan)
    }

    /// Loads the turns of `selector`, oldest first, and what else is known of its changes. Fails if it has no turn,
    /// still runs or is another machine's.
    fn load_undoable_turns(&mut self, selector: &str) -> Result<(Vec<TurnRow>, SessionChanges)> {
        let require_local_host = |writer: &Self, host: &str| {
            if writer.state.get_host_dir(host).is_on_this_machine() {
                Ok(())
            } else {
                Err(ArchiveError::OtherHostsSession(host.into()))
            }
        };
        if let Some(record) = self.index.find_undo_record(selector)? {
            return require_local_host(self, &record.host)
                .map(|()| (vec![record], SessionChanges::default()));
        }
        let target = self.resolve(selector)?;
        require_local_host(self, &target.host)?;
        self.require_ended(&target)?;
        let mut turns = self.list_turns(&target)?;
        if turns.iter().all(|turn| turn.root.is_none()) {
            let reason = turns
                .pop()
                .and_then(|mut turn| turn.omissions.pop())
                .map(|omission| omission.reason.describe());
            return Err(ArchiveError::NoSnapshots { id: target.full_id(), reason });
        }
        Ok((turns, self.session_changes(&target)?))
    }

    /// Fails if `target` still runs. Otherwise archives the turn that it may have left open.
    fn require_ended(&mut self, target: &Target) -> Result<()> {
        let create_live_error = || ArchiveError::Live(format!("session {}", target.id()));
        if target.session.is_some() && self.session(target)?.state == State::Live {
            return Err(create_live_error());
        }
        let ids = list_conversation_ids(&self.index, target)?;
        let host_dir = self.state.get_host_dir(&target.host);
        for id in &ids {
            if let Some(conversation) = self.index.find_conversation(&target.host, id)?
                && let Some(directory) = host_dir.get_agent_directory(conversation.agent)
            {
                require_not_in_use(self, &conversation, directory)?;
            }
        }
        let mut turns = PendingTurns::list_turns(self.state.path());
        turns.retain(|turn| turn.header.conversation.as_ref().is_some_and(|id| ids.contains(id)));
        for turn in &turns {
            if turn.get_liveness() == Liveness::Alive && !turn.is_closed() {
                return Err(create_live_error());
            }
            PendingTurns::new(&self.state).close_turn(
                turn,
                TurnEnd::Noticed { ts: None },
                SNAPSHOT_TIMEOUT,
            )?;
            if !self.import_turn(turn)? && turn.blobs.directory().exists() {
                return Err(create_live_error());
            }
        }
        self.index_snapshots(&mut Default::default())
    }

    /// Plans the reversal of `runs`, the changes to `path` below `root`. Returns `None` if none is needed.
    fn plan_step(
        &self,
        root: String,
        path: &RelPath,
        runs: &[ChangeRun],
        is_named: bool,
    ) -> std::result::Result<Option<UndoStep>, Refusal> {
        let mut changes = Vec::new();
        for ChangeRun { turn, change, .. } in runs {
            if change.before.as_ref().is_some_and(|state| self.has_removed_secret(state)) {
                return Err(Refusal::RemovedSecret);
            }
            let (before, after) =
                (self.load_content(turn, &change.before)?, self.load_content(turn, &change.after)?);
            changes.push(RecordedChange { before, after });
        }
        let uncertainty = runs.iter().find_map(|run| run.change.uncertainty).filter(|_| !is_named);
        let create_conflict =
            |reason: String| uncertainty.map_or(Refusal::Conflict(reason), Refusal::Uncertain);
        if fs::resolve_path(root.as_ref()) != Path::new(&root) {
            return Err(create_conflict(format!("{root} now leads through a symlink")));
        }
        // If the session deleted the worktree itself, its closing snapshot failed.
        let is_root = |omission: &Omission| omission.path == root;
        if !is_named
            && !Path::new(&root).exists()
            && !runs.iter().flat_map(|run| &run.turn.omissions).any(is_root)
        {
            return Err(create_conflict(format!(
                "{root} has been moved or deleted since; name a file to recreate it there"
            )));
        }
        let current = read_file(root.as_ref(), path).map_err(|error| create_conflict(error.to_string()))?;
        let mut later_states = runs.iter().flat_map(|run| &run.change.after);
        let restored = match reverse_changes(&changes, current.clone()) {
            Ok(restored) => restored,
            Err(_) if later_states.any(|state| self.has_removed_secret(state)) => {
                return Err(Refusal::RemovedSecret);
            }
            Err(reason) => return Err(create_conflict(reason.into())),
        };
        if restored == current {
            return Ok(None);
        }
        if let Some(uncertainty) = uncertainty {
            return Err(Refusal::Uncertain(uncertainty));
        }
        let is_merged = restored != changes[0].before;
        Ok(Some(UndoStep { root, path: path.clone(), current, restored, is_merged }))
    }

    fn load_content(
        &self,
        turn: &TurnRow,
        state: &Option<StoredState>,
    ) -> std::result::Result<Option<FileContent>, Refusal> {
        let Some(state) = state else { return Ok(None) };
        let bytes = match &state.content {
            StoredContent::Omitted(reason) => return Err(Refusal::Unrecorded(*reason)),
            StoredContent::Blob(name) => self.read_snapshot_blob(turn, name),
        };
        Ok(Some(FileContent {
            mode: state.mode,
            bytes: bytes.map_err(|error| Refusal::Damaged(error.to_string()))?,
        }))
    }

    fn has_removed_secret(&self, state: &StoredState) -> bool {
        let blob_and_removals = state.get_blob_name().zip(self.state.removals.as_ref());
        blob_and_removals.is_some_and(|(name, removals)| removals.has_edited_snapshot_file(name))
    }
}

/// Resolves the symlinks in the directory of `path`. The path itself may be a symlink that a session changed.
fn resolve_parent(path: &Path) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => fs::resolve_path(parent).join(name),
        None => fs::resolve_path(path),
    }
}

/// Keeps each new file that is named after a deleted one which cannot be put back, as `data.csv.gz` is after
/// `data.csv`, unless it is in `named_paths`.
fn keep_successors_of_lost_files(plan: &mut UndoPlan, named_paths: &[PathBuf]) {
    let get_stem = |path: &Path| path.file_prefix().map(OsStr::to_owned);
    let lost_files =
        plan.refusals.iter().map(|(path, _)| path).filter(|path| path.symlink_metadata().is_err());
    let lost_by_stem: HashMap<_, PathBuf> = lost_files.map(|path| (get_stem(path), path.clone())).collect();
    for step in std::mem::take(&mut plan.steps) {
        let location = step.get_location();
        match lost_by_stem.get(&get_stem(&location)) {
            Some(lost) if step.restored.is_none() && !named_paths.contains(&location) => {
                plan.refusals.push((location, Refusal::MayReplace(lost.clone())))
            }
            _ => plan.steps.push(step),
        }
    }
}

/// Turns into conflicts the steps that would create a file where something else is that the plan does not delete.
fn refuse_obstructed_steps(plan: &mut UndoPlan) {
    let deleted_locations: HashSet<PathBuf> =
        plan.steps.iter().filter(|step| step.restored.is_none()).map(UndoStep::get_location).collect();
    for step in std::mem::take(&mut plan.steps) {
        match find_obstacle(&step, &deleted_locations) {
            Some(obstacle) => {
                let reason = format!("{} is in its way", obstacle.display());
                plan.refusals.push((step.get_location(), Refusal::Conflict(reason)));
            }
            None => plan.steps.push(step),
        }
    }
}

/// Finds a file or symlink in place of a directory of `step`, or a file in a directory that is in its own place.
fn find_obstacle(step: &UndoStep, deleted_locations: &HashSet<PathBuf>) -> Option<PathBuf> {
    if step.current.is_some() {
        return None;
    }
    let parents = Vec::from_iter(iter_parents(&step.path));
    for parent in parents.into_iter().rev() {
        let location = RelPath::from(parent).resolve_under(step.root.as_ref());
        if !location.symlink_metadata().ok()?.is_dir() {
            return Some(location).filter(|location| !deleted_locations.contains(location));
        }
    }
    // The temporary files of a killed undo are removed before any step.
    let entries = WalkDir::new(step.get_location()).into_iter().flatten();
    let entries = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(fs::STAGED_PREFIX));
    let mut files = entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path());
    files.find(|location| !deleted_locations.contains(location))
}

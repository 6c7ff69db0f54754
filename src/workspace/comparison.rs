//! The closing snapshot of a turn: compares a worktree with its baseline.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::MAX_FILE_BYTES;
use super::baseline::{Baseline, ContentSource, read_allowed_file};
use super::exclusions::{CopyBudget, find_exclusion};
use super::file::{FileStatus, iter_parents};
use super::head_moves::HeadMoves;
use super::pending::BlobStore;
use super::scan::{ScannedFile, WorktreeScan, encode_path, read_statuses};
use crate::model::snapshot::{
    Omission, OmissionReason, PathChange, StoredContent, StoredState, TurnRecord, Uncertainty,
};
use crate::platform::fs;
use crate::platform::git::worktree::{self, ObjectReader};
use crate::util::relative_path::RelPath;

type Bytes = Result<Vec<u8>, OmissionReason>;

/// A path whose metadata suggests that it has changed.
#[derive(Default)]
struct Candidate<'a> {
    before: Option<(FileStatus, &'a ContentSource)>,
    after: Option<ScannedFile>,
    /// Why the file that is there now is not read.
    omission_reason: Option<OmissionReason>,
}

struct Comparison<'a> {
    root: &'a Path,
    baseline: &'a Baseline,
    blobs: &'a BlobStore,
    started: f64,
    budget: CopyBudget<'a>,
    objects: Option<ObjectReader>,
    /// `None` if git could not read the attributes.
    filtered_paths: Option<HashSet<RelPath>>,
    has_changed_ignore_rules: bool,
}

/// Adds to `record` how the worktree at `root` differs from `baseline`, and saves that content in `blobs`.
pub fn add_changes(
    record: &mut TurnRecord,
    root: &Path,
    private_directories: &[PathBuf],
    baseline: &Baseline,
    blobs: &BlobStore,
) {
    let mut scan = WorktreeScan::run(root, private_directories);
    record.head_before.clone_from(&baseline.head);
    record.head_after = scan.as_ref().and_then(|scan| scan.head.clone());
    record.is_raced = baseline.is_raced;
    let submodules = &baseline.submodules
        | &scan.as_mut().map(|scan| std::mem::take(&mut scan.submodules)).unwrap_or_default();
    for submodule in &submodules {
        let path = submodule.resolve_under(root).to_string_lossy().into();
        record.omissions.push(Omission { path, reason: OmissionReason::Submodule });
    }
    if scan.is_none() {
        record
            .omissions
            .push(Omission { path: root.to_string_lossy().into(), reason: OmissionReason::GitFailed });
    }
    let mut candidates = find_candidates(root, baseline, scan, &submodules, record.started);
    exclude_moved_files(root, baseline, &mut candidates, record.started);
    let moves =
        HeadMoves::read(root, record.head_before.as_deref(), record.head_after.as_deref(), record.started);
    let mut comparison = Comparison::new(root, baseline, blobs, record.started, &candidates);
    for (path, candidate) in candidates {
        let Some(mut change) = comparison.compare_file(path, &candidate) else { continue };
        let is_changed_in_baseline =
            |(status, _): (FileStatus, _)| status.get_change_time() >= record.started;
        // Discarding uncommitted work is the turn's own change, whichever commit it resets to.
        let is_discarded =
            moves.has_only_resets && matches!(candidate.before, Some((_, ContentSource::Blob(..))));
        if moves.may_have_imported(&change.path) && !is_discarded {
            change.uncertainty = Some(Uncertainty::Checkout);
        } else if baseline.is_raced && candidate.before.is_some_and(is_changed_in_baseline) {
            change.uncertainty = Some(Uncertainty::Raced);
        }
        record.changes.push(change);
    }
    record.created_directories = list_created_directories(root, &record.changes, baseline, record.started);
    let changed_directories: HashSet<&str> =
        record.changes.iter().flat_map(|change| iter_parents(&change.path)).collect();
    record.private_directories.clone_from(&baseline.private_directories);
    record.private_directories.retain(|(directory, _)| changed_directories.contains(directory.as_str()));
    record.commits = moves.commits;
}

/// Finds the paths whose metadata differs between `baseline` and `scan`. Without a scan, as when the repository has
/// been deleted, new files are not found.
fn find_candidates<'a>(
    root: &Path,
    baseline: &'a Baseline,
    scan: Option<WorktreeScan>,
    submodules: &BTreeSet<RelPath>,
    started: f64,
) -> BTreeMap<RelPath, Candidate<'a>> {
    let has_scan = scan.is_some();
    let files = scan.unwrap_or_default().files;
    let mut listed_files: HashMap<RelPath, ScannedFile> =
        files.into_iter().map(|file| (file.path.clone(), file)).collect();
    let mut candidates = BTreeMap::new();
    let mut unlisted_files = Vec::new();
    for (path, status, source) in &baseline.files {
        let Some(file) = listed_files.remove(path) else {
            unlisted_files.push((path, *status, source));
            continue;
        };
        let is_same_object = matches!(source, ContentSource::Git(id) if file.object_id.as_ref() == Some(id))
            && (file.status.mode, file.status.metadata.len) == (status.mode, status.metadata.len);
        // A second write in the clock tick of the baseline would leave the same metadata.
        let is_recent = matches!(source, ContentSource::Blob(..))
            && status.get_change_time() >= started - get_clock_tick(status);
        if !is_same_object && (file.status != *status || is_recent) {
            let candidate =
                Candidate { before: Some((*status, source)), after: Some(file), omission_reason: None };
            candidates.insert(path.clone(), candidate);
        }
    }
    let statuses = read_statuses(root, &Vec::from_iter(unlisted_files.iter().map(|(path, ..)| *path)));
    for ((path, old_status, source), status) in unlisted_files.into_iter().zip(statuses) {
        if status == Some(old_status) {
            continue;
        }
        let omission_reason = if !has_scan {
            None
        } else if is_in_any(path, submodules) {
            Some(OmissionReason::Submodule)
        } else {
            Some(OmissionReason::Ignored)
        };
        let after = status.map(|status| ScannedFile {
            path: path.clone(),
            status,
            is_tracked: true,
            object_id: None,
        });
        candidates
            .insert(path.clone(), Candidate { before: Some((old_status, source)), after, omission_reason });
    }
    for (path, file) in listed_files {
        candidates.insert(path, Candidate { after: Some(file), ..Candidate::default() });
    }
    candidates
}

/// Excludes each of `candidates` that existed at the time `started` under a name whose content `baseline` lacks, as
/// an ignored file or a credential. Reading it could archive a secret, and `undo` would delete its only copy.
fn exclude_moved_files(
    root: &Path,
    baseline: &Baseline,
    candidates: &mut BTreeMap<RelPath, Candidate>,
    started: f64,
) {
    let is_recorded = |(path, status, source): &&(RelPath, FileStatus, ContentSource)| {
        !matches!(source, ContentSource::Omitted(_)) && find_exclusion(path, status).is_none()
    };
    let recorded_inodes: LazyCell<HashSet<u64>, _> = LazyCell::new(|| {
        baseline.files.iter().filter(is_recorded).map(|(_, status, _)| status.inode).collect()
    });
    for (path, candidate) in candidates {
        if let Some(ScannedFile { status, .. }) = &candidate.after
            && candidate.before.is_none_or(|(old_status, _)| old_status.inode != status.inode)
            && is_created_since(&path.resolve_under(root), started - get_clock_tick(status)) == Some(false)
            && !recorded_inodes.contains(&status.inode)
        {
            candidate.omission_reason.get_or_insert(OmissionReason::Moved);
        }
    }
}

/// Returns the interval, in seconds, within which two writes to a file with `status` can get the same timestamp.
fn get_clock_tick(status: &FileStatus) -> f64 {
    if status.metadata.ctime_ns % 1_000_000_000 == 0 { 2.0 } else { fs::get_timestamp_resolution() }
}

fn is_in_any(path: &RelPath, directories: &BTreeSet<RelPath>) -> bool {
    !directories.is_empty() && iter_parents(path).any(|parent| directories.contains(&parent.into()))
}

impl<'a> Comparison<'a> {
    fn new(
        root: &'a Path,
        baseline: &'a Baseline,
        blobs: &'a BlobStore,
        started: f64,
        candidates: &BTreeMap<RelPath, Candidate>,
    ) -> Self {
        let mut committed_paths = Vec::new();
        for (path, candidate) in candidates {
            if let Some((_, ContentSource::Git(_))) = candidate.before {
                committed_paths.push(path.resolve_under("".as_ref()).into_os_string().into_vec());
            }
        }
        let (mut objects, mut filtered_paths) = (None, None);
        if !committed_paths.is_empty() {
            objects = ObjectReader::start(root).ok();
            filtered_paths = worktree::select_filtered_paths(
                root,
                &Vec::from_iter(committed_paths.iter().map(Vec::as_slice)),
            )
            .map(|paths| paths.iter().map(|path| encode_path(path)).collect());
        }
        let has_changed_ignore_rules = candidates.keys().any(|path| path.as_str().ends_with(".gitignore"));
        let budget = CopyBudget::new(blobs.directory());
        Self { root, baseline, blobs, started, budget, objects, filtered_paths, has_changed_ignore_rules }
    }

    /// Returns the change of `candidate`, or `None` if its content and mode are the same.
    fn compare_file(&mut self, path: RelPath, candidate: &Candidate) -> Option<PathChange> {
        let changed_at = self.find_change_time(&path, candidate.after.as_ref());
        if let (None, Some(file)) = (candidate.before, &candidate.after)
            && let Some(reason) = self.find_reason_unlisted_in_baseline(file)
        {
            let state = self.store_state(file.status, Err(reason));
            let is_changed = file.status.get_change_time() >= self.started - get_clock_tick(&file.status);
            let change = PathChange {
                path,
                before: Some(state.clone()),
                after: Some(state),
                changed_at,
                uncertainty: None,
            };
            return is_changed.then_some(change);
        }
        let before =
            candidate.before.map(|(status, source)| (status, self.read_before(&path, &status, source)));
        let after = candidate.after.as_ref().map(|file| match candidate.omission_reason {
            Some(reason) => (file.status, Err(reason)),
            None => (file.status, read_allowed_file(self.root, file, &mut self.budget)),
        });
        if let (Some((old_status, old_bytes)), Some((new_status, new_bytes))) = (&before, &after) {
            let is_same = match (old_bytes, new_bytes) {
                (Ok(old_bytes), Ok(new_bytes)) => {
                    old_bytes == new_bytes && old_status.mode == new_status.mode
                }
                _ => old_status == new_status,
            };
            if is_same {
                return None;
            }
        }
        let before = before.map(|(status, bytes)| match (candidate.before, bytes) {
            // A blob keeps its name, by which a removed secret's position refers to it.
            (Some((_, ContentSource::Blob(name, len))), Ok(_)) => {
                StoredState { mode: status.mode, len: *len, content: StoredContent::Blob(name.clone()) }
            }
            (_, bytes) => self.store_state(status, bytes),
        });
        let after = after.map(|(status, bytes)| self.store_state(status, bytes));
        Some(PathChange { path, before, after, changed_at, uncertainty: None })
    }

    /// Returns why `file`, which the baseline lacks, may have existed before the turn.
    fn find_reason_unlisted_in_baseline(&self, file: &ScannedFile) -> Option<OmissionReason> {
        if is_in_any(&file.path, &self.baseline.submodules) {
            return Some(OmissionReason::Submodule);
        }
        // Git also lists a directory that is not ignored itself, if all of its files are.
        let is_ignored = self.baseline.ignored_paths.contains(&file.path)
            || is_in_any(&file.path, &self.baseline.ignored_paths)
                && (self.has_changed_ignore_rules
                    || !is_created_since(&file.path.resolve_under(self.root), self.started).unwrap_or(false));
        is_ignored.then_some(OmissionReason::Ignored)
    }

    fn read_before(&mut self, path: &RelPath, status: &FileStatus, source: &ContentSource) -> Bytes {
        let object_id = match source {
            ContentSource::Omitted(reason) => return Err(*reason),
            ContentSource::Blob(name, len) => {
                return self.blobs.read_blob(name, *len).ok_or(OmissionReason::Interrupted);
            }
            ContentSource::Git(object_id) => object_id,
        };
        if let Some(reason) = find_exclusion(path, status) {
            return Err(reason);
        }
        if self.filtered_paths.as_ref().ok_or(OmissionReason::MissingObject)?.contains(path) {
            return Err(OmissionReason::GitFilter);
        }
        self.budget.allocate(status.metadata.len, true)?;
        let object = self.objects.as_mut().and_then(|objects| objects.read_blob(object_id, MAX_FILE_BYTES));
        restore_line_endings(object.ok_or(OmissionReason::MissingObject)?, status.metadata.len)
    }

    fn store_state(&self, status: FileStatus, bytes: Bytes) -> StoredState {
        let len = bytes.as_ref().map_or(status.metadata.len, |bytes| bytes.len() as u64);
        let name =
            bytes.and_then(|bytes| self.blobs.save_blob(&bytes).map_err(|_| OmissionReason::LowDiskSpace));
        StoredState {
            mode: status.mode,
            len,
            content: name.map_or_else(StoredContent::Omitted, StoredContent::Blob),
        }
    }

    /// Returns the latest time at which `path` can have become `file`, or have been deleted.
    fn find_change_time(&self, path: &RelPath, file: Option<&ScannedFile>) -> f64 {
        let mut parent_times = iter_parents(path).chain([""]).filter_map(|parent| {
            let metadata = RelPath::from(parent).resolve_under(self.root).symlink_metadata().ok()?;
            Some(fs::to_file_metadata(&metadata).ctime_ns as f64 * 1e-9)
        });
        let time = match file {
            None => parent_times.next(),
            // Renaming a directory does not change the times of its files.
            Some(file) if file.status.get_change_time() < self.started => parent_times.reduce(f64::max),
            Some(file) => Some(file.status.get_change_time()),
        };
        time.unwrap_or_else(fs::now)
    }
}

/// Converts `object` to the file of `file_len` bytes that git made it from. Git only removes carriage returns, so
/// the length shows whether it removed none, or one from every line.
fn restore_line_endings(object: Vec<u8>, file_len: u64) -> Bytes {
    if object.len() as u64 == file_len {
        return Ok(object);
    }
    let with_crlf = Vec::from_iter(object.split(|byte| *byte == b'\n')).join(&b"\r\n"[..]);
    if with_crlf.len() as u64 == file_len && !object.contains(&b'\r') {
        Ok(with_crlf)
    } else {
        Err(OmissionReason::GitFilter)
    }
}

/// Whether the file at `location` was created at or after `ts`. `None` if its file system does not record that.
fn is_created_since(location: &Path, ts: f64) -> Option<bool> {
    let created = location.symlink_metadata().ok()?.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(created.as_secs_f64() >= ts - fs::get_timestamp_resolution())
}

/// Lists the directories of the new files among `changes` that did not exist at the time `started`.
fn list_created_directories(
    root: &Path,
    changes: &[PathChange],
    baseline: &Baseline,
    started: f64,
) -> Vec<RelPath> {
    let new_files = changes.iter().filter(|change| change.before.is_none());
    let mut directories: BTreeSet<&str> =
        new_files.clone().flat_map(|change| iter_parents(&change.path)).collect();
    if !directories.is_empty() {
        for parent in baseline.files.iter().flat_map(|(path, ..)| iter_parents(path)) {
            directories.remove(parent);
        }
    }
    // An empty directory is not in the baseline. One that was renamed has its old creation time, and old files.
    let has_old_file = |directory: &RelPath| {
        new_files.clone().any(|change| {
            iter_parents(&change.path).any(|parent| parent == directory.as_str())
                && is_created_since(&change.path.resolve_under(root), started) == Some(false)
        })
    };
    let is_new = |directory: &RelPath| {
        is_created_since(&directory.resolve_under(root), started).unwrap_or(true) || has_old_file(directory)
    };
    directories.into_iter().map(RelPath::from).filter(is_new).collect()
}

//! The opening snapshot of a turn.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::exclusions::{CopyBudget, find_exclusion};
use super::file::{FileStatus, iter_parents, read_file};
use super::pending::BlobStore;
use super::scan::{ScannedFile, WorktreeScan, encode_path};
use crate::model::snapshot::OmissionReason;
use crate::platform::git::worktree;
use crate::util::relative_path::RelPath;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub head: Option<String>,
    pub files: Vec<(RelPath, FileStatus, ContentSource)>,
    pub submodules: BTreeSet<RelPath>,
    /// The ignored files and directories. Without them, a file that stops being ignored would appear to be new.
    pub ignored_paths: BTreeSet<RelPath>,
    /// As [`TurnRecord::private_directories`](crate::model::snapshot::TurnRecord::private_directories), for all files.
    pub private_directories: Vec<(RelPath, u32)>,
    /// Whether the agent continued before it was complete.
    pub is_raced: bool,
}

/// Where a file's content before the turn can be read.
#[derive(Serialize, Deserialize)]
pub enum ContentSource {
    /// The id of an object that `HEAD` has.
    Git(String),
    /// The name and length of a blob.
    Blob(String, u64),
    Omitted(OmissionReason),
}

impl Baseline {
    /// Scans the worktree at `root`, and copies to `blobs` each file that cannot be read from `HEAD` later. Returns
    /// `None` if git fails.
    pub fn capture(root: &Path, private_directories: &[PathBuf], blobs: &BlobStore) -> Option<Self> {
        let (scan, ignored_paths, staged_paths) = std::thread::scope(|scope| {
            let ignored_paths = scope.spawn(|| worktree::list_ignored_paths(root));
            let staged_paths = scope.spawn(|| worktree::list_staged_paths(root));
            let scan = WorktreeScan::run(root, private_directories);
            let (ignored_paths, staged_paths) = (ignored_paths.join().ok()?, staged_paths.join().ok()?);
            Some((scan?, ignored_paths?, staged_paths))
        })?;
        // No commit refers to a staged object, so `git gc` may delete it during the turn.
        let staged_paths: Option<HashSet<RelPath>> =
            staged_paths.map(|paths| paths.iter().map(|path| encode_path(path)).collect());
        let is_committed =
            |path: &RelPath| staged_paths.as_ref().is_some_and(|staged| !staged.contains(path));
        let mut files = Vec::with_capacity(scan.files.len());
        let mut uncommitted_files = Vec::new();
        for file in scan.files {
            match file.object_id {
                Some(object_id) if is_committed(&file.path) => {
                    files.push((file.path, file.status, ContentSource::Git(object_id)))
                }
                _ => uncommitted_files.push(file),
            }
        }
        // If the budget runs out, only the largest files are missing.
        uncommitted_files.sort_by_key(|file| file.status.metadata.len);
        let mut budget = CopyBudget::new(blobs.directory());
        for file in uncommitted_files {
            let source = copy_file(root, &file, blobs, &mut budget).unwrap_or_else(ContentSource::Omitted);
            files.push((file.path, file.status, source));
        }
        Some(Self {
            head: scan.head,
            private_directories: list_private_directories(root, files.iter().map(|(path, ..)| path)),
            files,
            submodules: scan.submodules,
            ignored_paths: ignored_paths.iter().map(|path| encode_path(path.trim_suffix(b"/"))).collect(),
            is_raced: false,
        })
    }
}

/// Lists the directories of `paths` below `root` that other users cannot read, with their permissions.
fn list_private_directories<'a>(
    root: &Path,
    paths: impl Iterator<Item = &'a RelPath>,
) -> Vec<(RelPath, u32)> {
    const OTHERS_READ_AND_SEARCH: u32 = 0o005;
    let directories: HashSet<&str> = paths.flat_map(iter_parents).collect();
    let read_permissions = |directory: RelPath| {
        let permissions = directory.resolve_under(root).symlink_metadata().ok()?.mode() & 0o777;
        (permissions & OTHERS_READ_AND_SEARCH != OTHERS_READ_AND_SEARCH).then_some((directory, permissions))
    };
    directories.into_iter().map(RelPath::from).filter_map(read_permissions).collect()
}

fn copy_file(
    root: &Path,
    file: &ScannedFile,
    blobs: &BlobStore,
    budget: &mut CopyBudget,
) -> Result<ContentSource, OmissionReason> {
    let bytes = read_allowed_file(root, file, budget)?;
    let name = blobs.save_blob(&bytes).map_err(|_| OmissionReason::LowDiskSpace)?;
    Ok(ContentSource::Blob(name, bytes.len() as u64))
}

/// Reads `file` below `root`, unless it is excluded or exceeds `budget`.
pub fn read_allowed_file(
    root: &Path,
    file: &ScannedFile,
    budget: &mut CopyBudget,
) -> Result<Vec<u8>, OmissionReason> {
    if let Some(reason) = find_exclusion(&file.path, &file.status) {
        return Err(reason);
    }
    budget.allocate(file.status.metadata.len, file.is_tracked)?;
    let content = read_file(root, &file.path).ok().flatten().ok_or(OmissionReason::Unreadable)?;
    Ok(content.bytes)
}

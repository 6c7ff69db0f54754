//! Lists the files of a worktree with their metadata. Reads no content.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::file::{FileStatus, iter_parents};
use crate::platform::fs;
use crate::platform::git::worktree::{self, IndexEntry};
use crate::util::relative_path::RelPath;

/// The tracked files and the untracked, unignored ones.
#[derive(Default)]
pub struct WorktreeScan {
    pub head: Option<String>,
    pub files: Vec<ScannedFile>,
    /// Submodules and nested repositories.
    pub submodules: BTreeSet<RelPath>,
}

pub struct ScannedFile {
    pub path: RelPath,
    pub status: FileStatus,
    pub is_tracked: bool,
    /// Its object in the index, if the file has not changed since git compared the two.
    pub object_id: Option<String>,
}

pub fn encode_path(bytes: &[u8]) -> RelPath {
    RelPath::from("").join_name(OsStr::from_bytes(bytes))
}

impl WorktreeScan {
    /// Scans the worktree at `root`, except for `private_directories` and temporary files of `undo`. Returns
    /// `None` if git fails, or finds another worktree there.
    pub fn run(root: &Path, private_directories: &[PathBuf]) -> Option<Self> {
        let (repository, entries, untracked_paths) = std::thread::scope(|scope| {
            let untracked_paths = scope.spawn(|| worktree::list_untracked_paths(root));
            let entries = scope.spawn(|| worktree::list_index_entries(root));
            let repository = worktree::read_repository(root).filter(|repository| repository.root == root);
            let index_mtime_ns = repository.as_ref().and_then(|repository| {
                Some(fs::to_file_metadata(&repository.git_dir.join("index").metadata().ok()?).mtime_ns)
            });
            let (entries, untracked_paths) = (entries.join().ok()?, untracked_paths.join().ok()?);
            Some(((repository?, index_mtime_ns.unwrap_or(0)), entries?, untracked_paths?))
        })?;
        let (repository, index_mtime_ns) = repository;
        let mut scan = Self { head: repository.head, ..Self::default() };
        let mut candidates: Vec<(RelPath, Option<IndexEntry>)> = Vec::with_capacity(entries.len());
        for entry in entries {
            if entry.is_submodule {
                scan.submodules.insert(encode_path(&entry.path));
            } else {
                candidates.push((encode_path(&entry.path), Some(entry)));
            }
        }
        // An unmerged path has several entries.
        candidates.dedup_by(|a, b| a.0 == b.0);
        for path in untracked_paths {
            if let Some(directory) = path.strip_suffix(b"/") {
                scan.submodules.insert(encode_path(directory));
            } else {
                candidates.push((encode_path(&path), None));
            }
        }
        let private_prefixes = list_private_prefixes(root, private_directories);
        candidates.retain(|(path, _)| {
            !private_prefixes.iter().any(|prefix| path.as_str().starts_with(prefix))
                && !path.as_str().rsplit('/').next().is_some_and(|name| name.starts_with(fs::STAGED_PREFIX))
        });
        let statuses = read_statuses(root, &Vec::from_iter(candidates.iter().map(|(path, _)| path)));
        for ((path, entry), status) in candidates.into_iter().zip(statuses) {
            let Some(status) = status else { continue };
            let is_tracked = entry.is_some();
            // A file that was written in the same clock tick as the index may have changed after git read it.
            let is_verified = |entry: &IndexEntry| {
                entry.metadata == status.metadata && status.metadata.ctime_ns < index_mtime_ns
            };
            let object_id = entry.filter(is_verified).map(|entry| entry.object_id);
            scan.files.push(ScannedFile { path, status, is_tracked, object_id });
        }
        Some(scan)
    }
}

/// Lists those of `private_directories` that are below `root`, as relative paths that end in `/`.
fn list_private_prefixes(root: &Path, private_directories: &[PathBuf]) -> Vec<String> {
    let relative_paths = private_directories.iter().filter_map(|directory| directory.strip_prefix(root).ok());
    relative_paths.map(|path| format!("{}/", encode_path(path.as_os_str().as_bytes()))).collect()
}

/// Reads the status of each of `paths` below `root`. A path that leads through a symlink has none.
pub fn read_statuses(root: &Path, paths: &[&RelPath]) -> Vec<Option<FileStatus>> {
    let mut is_directory_by_path: HashMap<&str, bool> = HashMap::new();
    for path in paths {
        for parent in iter_parents(path) {
            if is_directory_by_path.contains_key(parent) {
                break;
            }
            let metadata = RelPath::from(parent).resolve_under(root).symlink_metadata();
            is_directory_by_path.insert(parent, metadata.is_ok_and(|metadata| metadata.is_dir()));
        }
    }
    let has_only_directories = is_directory_by_path.values().all(|is_directory| *is_directory);
    let read_status = |path: &&RelPath| {
        if !has_only_directories && !iter_parents(path).all(|parent| is_directory_by_path[parent]) {
            return None;
        }
        FileStatus::from_metadata(&path.resolve_under(root).symlink_metadata().ok()?)
    };
    paths.par_iter().with_min_len(512).map(read_status).collect()
}

//! Recursively lists the regular files under selected paths of a directory.

use std::collections::HashSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::host_dir::parse_pane_session_id;
use crate::agents::registry::Agent;
use crate::model::file_kind::FileKind;
use crate::platform::compression;
use crate::platform::fs::{self, FileMetadata};
use crate::util::relative_path::RelPath;

/// A file that could not be processed, and the reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub path: RelPath,
    pub cause: String,
}

impl Failure {
    pub(crate) fn new(path: &RelPath, cause: impl ToString) -> Self {
        Self { path: path.clone(), cause: cause.to_string() }
    }
}

/// Whether a file called `name` holds a credential, wherever it is.
pub fn is_credential(name: &[u8]) -> bool {
    name.ends_with(b".key") || name == b".credentials.json"
}

/// Whether `name` is a file that a file manager creates in any directory it shows, including the archive's.
pub fn is_file_manager_metadata(name: &[u8]) -> bool {
    matches!(name, b".DS_Store" | b".directory" | b"Thumbs.db" | b"desktop.ini") || name.starts_with(b"._")
}

/// Whether `path` is a temporary name that rsync or Syncthing writes to. rsync's `.NAME.XXXXXX` also
/// matches `.env.sample`, so it counts only where `NAME` is a file that an agent or this program names.
pub fn is_sync_temporary_file(path: &RelPath) -> bool {
    let (directory, name) = path.as_str().rsplit_once('/').unwrap_or(("", path.as_str()));
    let Some(hidden_name) = name.strip_prefix('.') else { return false };
    if hidden_name.starts_with("syncthing.") && hidden_name.ends_with(".tmp") {
        return true;
    }
    let Some((target_name, suffix)) = hidden_name.rsplit_once('.') else { return false };
    if suffix.len() != 6 || !target_name.contains('.') {
        return false;
    }
    let target = RelPath(format!("{directory}/{}", target_name.trim_suffix(compression::COMPRESSED_SUFFIX)));
    matches!(target.classify(), FileKind::Transcript { .. } | FileKind::Subagent { .. } | FileKind::History)
        || target.get_attachment().is_some()
        || parse_pane_session_id(target.as_str()).is_some()
}

#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<(RelPath, FileMetadata)>,
    /// Symlinks, FIFOs, sockets and key files.
    pub skipped: Vec<Failure>,
    pub failed: Vec<Failure>,
    /// Set by [`Self::resolve_compressed`]: the compressed files whose size differs from their header's.
    pub size_mismatches: Vec<RelPath>,
}

impl Listing {
    /// Lists the files under each of `names` in `root`. Follows symlinks only for `names` themselves and for
    /// project directories.
    pub fn from_names(root: &Path, names: &[&str]) -> Self {
        Self::from_paths(root, names.iter().map(|name| RelPath::from(*name)))
    }

    /// Like [`Self::from_names`], for `paths` at any depth. Follows a symlink among them only at the top
    /// level.
    pub fn from_paths(root: &Path, paths: impl IntoIterator<Item = RelPath>) -> Self {
        Self::from_agent_paths(Agent::default(), root, paths)
    }

    /// Like [`Self::from_paths`], for a `root` that is the directory of `agent`.
    pub fn from_agent_paths(agent: Agent, root: &Path, paths: impl IntoIterator<Item = RelPath>) -> Self {
        let mut listing = Self::default();
        let mut directories = Vec::new();
        for name in paths {
            let path = name.resolve_under(root);
            let metadata =
                if name.as_str().contains('/') { path.symlink_metadata() } else { path.metadata() };
            listing.add_entry(name, metadata, || path, &mut directories);
        }
        while !directories.is_empty() {
            let list_directory = |(directory, path): &(PathBuf, RelPath)| {
                let (mut partial_listing, mut subdirectories) = (Self::default(), Vec::new());
                if let Err(error) = fs::ignore_not_found(partial_listing.read_directory(
                    agent,
                    directory,
                    path,
                    &mut subdirectories,
                )) {
                    partial_listing.failed.push(Failure::new(path, error));
                }
                (partial_listing, subdirectories)
            };
            // Starting threads costs more than reading a few directories.
            let results: Vec<_> = if directories.len() < 8 {
                directories.iter().map(list_directory).collect()
            } else {
                directories.par_iter().map(list_directory).collect()
            };
            directories.clear();
            for (partial_listing, subdirectories) in results {
                listing.extend(partial_listing);
                directories.extend(subdirectories);
            }
        }
        listing
    }

    /// Replaces each compressed file under the archive directory `root` with its uncompressed name and
    /// length. A file that exists in both forms is listed once, as the plain one.
    pub fn resolve_compressed(mut self, root: &Path) -> Self {
        let compressed_files: Vec<_> = self
            .files
            .extract_if(.., |(path, _)| path.as_str().ends_with(compression::COMPRESSED_SUFFIX))
            .collect();
        if compressed_files.is_empty() {
            return self;
        }
        let plain_paths: HashSet<&RelPath> = self.files.iter().map(|(path, _)| path).collect();
        let resolve = |(listed_path, metadata): (RelPath, FileMetadata)| {
            let path = RelPath::from(listed_path.as_str().strip_suffix(compression::COMPRESSED_SUFFIX)?);
            match compression::open_compressed(&path.resolve_under(root)) {
                Ok(None) => Some((listed_path, metadata, true)),
                _ if plain_paths.contains(&path) => None,
                Ok(Some((_, header))) => Some((
                    path,
                    FileMetadata { len: header.len, ..metadata },
                    header.compressed_len == metadata.len,
                )),
                // The error is reported when the file is opened.
                Err(_) => Some((path, metadata, false)),
            }
        };
        let resolved: Vec<_> =
            compressed_files.into_par_iter().with_min_len(128).filter_map(resolve).collect();
        for (path, metadata, has_expected_size) in resolved {
            if !has_expected_size {
                self.size_mismatches.push(path.clone());
            }
            self.files.push((path, metadata));
        }
        self
    }

    /// Prepends `prefix` to every path.
    pub fn with_prefix(mut self, prefix: &str) -> Self {
        let failures = self.skipped.iter_mut().chain(&mut self.failed).map(|failure| &mut failure.path);
        for path in self.files.iter_mut().map(|(path, _)| path).chain(failures) {
            path.0.insert_str(0, prefix);
        }
        self
    }

    /// Hashes the paths and metadata of the files, independently of their order.
    pub fn compute_fingerprint(&self) -> u64 {
        let hash_file = |(path, metadata): &(RelPath, FileMetadata)| {
            let numbers = [
                metadata.len.to_le_bytes(),
                metadata.mtime_ns.to_le_bytes(),
                metadata.ctime_ns.to_le_bytes(),
            ];
            xxh3_64_with_seed(path.as_str().as_bytes(), xxh3_64_with_seed(numbers.as_flattened(), 0))
        };
        self.files.iter().map(hash_file).fold(0, u64::wrapping_add)
    }

    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.skipped.extend(other.skipped);
        self.failed.extend(other.failed);
        self.size_mismatches.extend(other.size_mismatches);
    }

    /// Adds the files in `directory` under the relative `path`, and pushes its subdirectories to
    /// `directories`.
    fn read_directory(
        &mut self,
        agent: Agent,
        directory: &Path,
        path: &RelPath,
        directories: &mut Vec<(PathBuf, RelPath)>,
    ) -> io::Result<()> {
        for entry in std::fs::read_dir(directory)? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let child = path.join_name(&name);
            let is_project =
                || agent.to_mirror_path(path.as_str()).is_projects_directory() && entry.path().is_dir();
            if kind.is_dir() || kind.is_symlink() && is_project() {
                directories.push((entry.path(), child));
            } else if is_credential(name.as_bytes()) {
                self.skipped.push(Failure::new(&child, "a key file"));
            } else if !name.as_bytes().starts_with(fs::STAGED_PREFIX.as_bytes())
                && !is_file_manager_metadata(name.as_bytes())
            {
                self.add_entry(child, entry.metadata(), || entry.path(), directories);
            }
        }
        Ok(())
    }

    /// Adds `path` to `files`, `skipped`, `failed` or `directories`, according to `metadata`.
    fn add_entry(
        &mut self,
        path: RelPath,
        metadata: io::Result<std::fs::Metadata>,
        location: impl FnOnce() -> PathBuf,
        directories: &mut Vec<(PathBuf, RelPath)>,
    ) {
        match fs::ignore_not_found(metadata) {
            Ok(None) => {}
            Ok(Some(metadata)) if metadata.is_file() => {
                self.files.push((path, fs::to_file_metadata(&metadata)))
            }
            Ok(Some(metadata)) if metadata.is_dir() => directories.push((location(), path)),
            Ok(Some(metadata)) if metadata.is_symlink() => {
                self.skipped.push(Failure::new(&path, "a symlink"))
            }
            Ok(Some(_)) => self.skipped.push(Failure::new(&path, "not a regular file")),
            Err(error) => self.failed.push(Failure::new(&path, error)),
        }
    }
}

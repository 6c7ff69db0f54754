//! Finds what `ingest --from NAME=DIR --once` imports: archives, agent directories and agents' output logs.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::ownership::{validate_directory_level, validate_host_name};
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::platform::fs;
use crate::storage::host_dir::{MIRROR_DIR, is_archive};
use crate::storage::listing::Failure;
use crate::storage::source::is_source_directory;
use crate::storage::state_dir::StateDir;

/// How many levels of directories below `DIR` are searched.
const MAX_DEPTH: usize = 4;

/// The hosts of a one-time import.
pub struct Artifacts {
    /// The directory to mirror for each host.
    pub sources: BTreeMap<String, PathBuf>,
    /// The directories and logs that could not be read.
    pub failed: Vec<Failure>,
    /// The path that each host was found at, by its name in lower case.
    original_paths: HashMap<String, PathBuf>,
    /// Has an agent directory for each host whose logs were converted.
    converted_logs: TempDir,
}

impl Artifacts {
    /// Searches each path of `requests` for the host name that it is paired with. Fails if one has nothing.
    pub fn find(state: &StateDir, requests: &[(String, PathBuf)]) -> Result<Self> {
        let converted_logs = tempfile::tempdir().with_path(&std::env::temp_dir())?;
        let (sources, failed, original_paths) = Default::default();
        let mut artifacts = Self { sources, failed, original_paths, converted_logs };
        for (name, given_path) in requests {
            validate_host_name(name)?;
            let path = given_path.canonicalize().with_path(given_path)?;
            let previous_counts = (artifacts.sources.len(), artifacts.failed.len());
            if path.is_file() {
                artifacts.add_logs(name, &path, vec![path.clone()], &[])?;
            } else {
                artifacts.search_directory(name, &path, 0)?;
            }
            if previous_counts == (artifacts.sources.len(), artifacts.failed.len()) {
                validate_directory_level(given_path)?;
                return Err(ArchiveError::NothingToImport {
                    directory: given_path.clone(),
                    host: name.clone(),
                });
            }
        }
        artifacts.validate_hosts(state)?;
        Ok(artifacts)
    }

    /// Adds what `directory` holds as host `name`, and what each subdirectory holds as `name-SUBDIRECTORY`.
    /// Returns the source directories that were found. Symlinks are not followed.
    fn search_directory(&mut self, name: &str, directory: &Path, depth: usize) -> Result<Vec<PathBuf>> {
        if is_source_directory(directory) {
            self.add_host(name, directory.into(), directory)?;
            return Ok(vec![directory.into()]);
        }
        let (mut files, mut subdirectories) = (Vec::new(), Vec::new());
        for entry in WalkDir::new(directory).min_depth(1).max_depth(1).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                Ok(entry) if entry.file_type().is_dir() && depth < MAX_DEPTH => {
                    subdirectories.push(entry.into_path())
                }
                Ok(_) => {}
                Err(error) => self.add_failure(directory, error),
            }
        }
        // In a job's home, the archive has the same conversations as the agents' directories, and their endings.
        let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        let has_archive = subdirectories.iter().any(|path| is_hidden(path) && path.join(MIRROR_DIR).is_dir());
        if has_archive {
            subdirectories.retain(|path| !is_hidden(path) || is_archive(path));
        }
        let mut found = Vec::new();
        for path in subdirectories {
            let is_own = is_hidden(&path) && !self.sources.contains_key(name) && is_source_directory(&path);
            let host = if is_own { name.into() } else { append_file_name(name, &path) };
            found.extend(self.search_directory(&host, &path, depth + 1)?);
        }
        let host = if self.sources.contains_key(name) { format!("{name}-logs") } else { name.into() };
        self.add_logs(&host, directory, files, &found)?;
        Ok(found)
    }

    /// Converts those of `files` that are output logs, and adds them as host `name`. Leaves out the conversations
    /// that have a transcript in `sibling_sources`, which is more complete.
    fn add_logs(
        &mut self,
        name: &str,
        path: &Path,
        files: Vec<PathBuf>,
        sibling_sources: &[PathBuf],
    ) -> Result<()> {
        let sibling_names = LazyCell::new(|| {
            let entries = sibling_sources.iter().flat_map(WalkDir::new).flatten();
            let files = entries.filter(|entry| entry.file_type().is_file());
            let get_stem = |name: &str| name.split(".jsonl").next().map(String::from);
            HashSet::<String>::from_iter(files.filter_map(|file| get_stem(file.file_name().to_str()?)))
        });
        let root = self.converted_logs.path().join(self.sources.len().to_string());
        let storage = Agent::default().storage();
        for (file, error) in storage.convert_output_logs(files, &root, &|id| sibling_names.contains(id)) {
            self.add_failure(&file, error);
        }
        if root.exists() { self.add_host(name, root, path) } else { Ok(()) }
    }

    fn add_host(&mut self, name: &str, source: PathBuf, original_path: &Path) -> Result<()> {
        validate_host_name(name)?;
        if let Some(first) = self.original_paths.insert(name.to_ascii_lowercase(), original_path.into()) {
            return Err(ArchiveError::DuplicateHostName {
                host: name.into(),
                first,
                second: original_path.into(),
            });
        }
        self.sources.insert(name.into(), source);
        Ok(())
    }

    fn add_failure(&mut self, path: &Path, error: impl ToString) {
        self.failed.push(Failure::new(&path.to_string_lossy().as_ref().into(), error.to_string()));
    }

    /// Fails if a host would take the name or the directory of one that `state` already has.
    fn validate_hosts(&self, state: &StateDir) -> Result<()> {
        let existing_hosts = state.list_host_dirs();
        let by_name: HashMap<_, _> =
            existing_hosts.iter().map(|host_dir| (host_dir.host.to_ascii_lowercase(), host_dir)).collect();
        let mut by_directory = HashMap::new();
        for host_dir in &existing_hosts {
            by_directory.extend(
                host_dir.agent_directories.values().map(|path| (fs::resolve_path(path), &host_dir.host)),
            );
        }
        for (name, source) in &self.sources {
            state.require_not_nested(source)?;
            if let Some(host) = by_directory.get(source) {
                return Err(ArchiveError::AlreadyArchived {
                    directory: source.clone(),
                    host: host.to_string(),
                });
            }
            let Some(existing) = by_name.get(&name.to_ascii_lowercase()) else { continue };
            if existing.host != *name {
                return Err(ArchiveError::HostNameConflict {
                    name: name.clone(),
                    existing: existing.host.clone(),
                });
            }
            if let Some(directory) = existing.agent_directories.values().next() {
                let (first, second) = (directory.clone(), source.clone());
                return Err(ArchiveError::DuplicateHostName { host: name.clone(), first, second });
            }
        }
        Ok(())
    }
}

/// Returns `name`, a hyphen, and the file name of `path` with `_` for each character that a host name cannot have.
fn append_file_name(name: &str, path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_invalid = |character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character);
    format!("{name}-{}", file_name.trim_start_matches('.').replace(is_invalid, "_"))
}

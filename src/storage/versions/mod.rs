//! The superseded versions of rewritten files. A version stores only the lines that its successor lacks, and
//! the offsets of its other lines in the successor.

mod header;
mod new_lines;
mod overlap;
mod reader;
mod recent;
mod repair;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use self::header::{SharedRange, VersionHeader};
pub use self::overlap::find_line_start;
use self::overlap::find_shared_ranges;
use self::reader::VersionReader;
pub use self::recent::{RECENT_VERSIONS_FILE, RecentVersions};
use super::host_dir::HostDir;
use super::plan::ArchivedFile;
use crate::agents::registry::Agent;
use crate::model::entry::Entry;
use crate::platform::fs;
use crate::platform::jsonl::iter_records_with;
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;

pub const MAX_VERSIONS: usize = 1 << 20;
const QUARANTINE_EXTENSION: &str = "aside";

/// Every state that a file has been archived in. Generation 0 is the oldest; the last is the copy.
#[derive(Clone, Debug)]
pub struct Generations {
    copy_path: PathBuf,
    /// Content to read in place of the file at `copy_path`.
    copy_override: Option<RandomAccessReader>,
    directory: PathBuf,
    staging: PathBuf,
    pub versions: Vec<VersionHeader>,
}

impl Generations {
    pub fn load(host_dir: &HostDir, path: &RelPath) -> io::Result<Self> {
        let mut generations = Self {
            copy_path: host_dir.get_copy_path(path),
            copy_override: None,
            directory: host_dir.get_versions_dir(path),
            staging: host_dir.get_staging_dir(),
            versions: Vec::new(),
        };
        for generation in 0..host_dir.count_versions(path)? {
            // A missing version makes the earlier ones unreadable, but must not affect the later ones.
            let opened = ignore_damage(VersionHeader::open(&generations.get_version_path(generation)))?;
            generations.versions.push(opened.map(|(version, _)| version).unwrap_or_default());
        }
        Ok(generations)
    }

    /// The generation of the copy, which equals the number of versions.
    pub fn get_current_generation(&self) -> usize {
        self.versions.len()
    }

    /// Returns the first offset at which `generation` may differ from the previous one.
    pub fn get_first_changed_offset(&self, generation: usize) -> u64 {
        self.get_previous_version(generation).map_or(0, |version| version.prefix_len)
    }

    fn get_previous_version(&self, generation: usize) -> Option<&VersionHeader> {
        self.versions.get(generation.checked_sub(1)?)
    }

    /// Opens the content of `generation`, which is a version or the copy.
    pub fn open(&self, generation: usize) -> io::Result<RandomAccessReader> {
        match self.versions.get(generation) {
            Some(version) => Ok(RandomAccessReader::new(version.len, VersionReader::new(self, generation)?)),
            None => self.open_copy(),
        }
    }

    fn open_copy(&self) -> io::Result<RandomAccessReader> {
        match &self.copy_override {
            Some(content) => Ok(content.clone()),
            None => RandomAccessReader::open(&self.copy_path),
        }
    }

    /// Returns the same versions, with `content` as the successor of the last one.
    pub fn with_copy(self, content: RandomAccessReader) -> Self {
        Self { copy_override: Some(content), ..self }
    }

    /// Opens the first `len` bytes of the latest generation in which they have the BLAKE3 `hash`.
    pub fn find_state(&self, len: u64, hash: &str) -> Option<RandomAccessReader> {
        let mut contents =
            (0..=self.get_current_generation()).rev().filter_map(|generation| self.open(generation).ok());
        contents
            .find(|content| content.len >= len && content.has_prefix_hash(len, hash))
            .map(|content| content.take(len))
    }

    /// Whether some generation starts with all of `content`.
    pub fn contains(&self, content: &RandomAccessReader) -> io::Result<bool> {
        Ok(self.find_state(content.len, &content.compute_hash()?).is_some())
    }

    /// Whether the version at `generation` matches the hash in its header.
    pub fn is_version_intact(&self, generation: usize) -> bool {
        self.has_hash(generation, &self.versions[generation].hash)
    }

    /// Opens a stream of `generation` from `offset` to its end.
    pub fn read_from(&self, generation: usize, offset: u64) -> io::Result<impl Read + Send + use<>> {
        Ok(self.open(generation)?.read_from(offset))
    }

    /// Whether the content of `generation` has `hash`.
    pub fn has_hash(&self, generation: usize, hash: &str) -> bool {
        self.compute_hash(generation).is_ok_and(|actual| actual.as_deref() == Some(hash))
    }

    /// Hashes the content of `generation`. Returns `None` if it is too damaged to read.
    pub fn compute_hash(&self, generation: usize) -> io::Result<Option<String>> {
        ignore_damage(self.open(generation).and_then(|bytes| bytes.compute_hash()))
    }

    /// Whether `generation` starts with the whole content of `version`.
    pub fn starts_with(&self, generation: usize, version: &VersionHeader) -> bool {
        self.open(generation).is_ok_and(|bytes| bytes.has_prefix_hash(version.len, &version.hash))
    }

    /// Finds the latest generation that has messages. A rewrite may have left only a stub, or only a prefix
    /// of the previous content.
    pub fn find_last_with_messages(&self, agent: Agent) -> Option<usize> {
        let has_messages = |generation: &usize| {
            self.read_from(*generation, 0).is_ok_and(|bytes| {
                iter_records_with(agent.create_line_parser::<Entry>(), bytes)
                    .flatten()
                    .any(|entry| entry.has_message())
            })
        };
        (0..=self.get_current_generation())
            .rev()
            .filter(|generation| !self.is_truncation(*generation))
            .find(has_messages)
    }

    /// Whether `generation` is a prefix of the previous one, with no whole line of its own.
    fn is_truncation(&self, generation: usize) -> bool {
        let Some(previous) = self.get_previous_version(generation) else { return false };
        self.open(generation).is_ok_and(|bytes| {
            bytes.len < previous.len
                && find_line_start(&bytes, bytes.len).is_ok_and(|end| end == previous.prefix_len)
        })
    }

    /// Writes and syncs `old` as a new version, before `new` replaces it. Their first `equal_len` bytes are
    /// equal.
    pub fn append_version(
        &mut self,
        old: &RandomAccessReader,
        hash: String,
        new: &RandomAccessReader,
        equal_len: u64,
    ) -> io::Result<()> {
        let prefix_len = find_line_start(old, equal_len)?;
        let shared = find_shared_ranges(old, new, prefix_len)?;
        let version = VersionHeader {
            len: old.len,
            hash,
            replaced_at: fs::now(),
            prefix_len,
            suffix: Default::default(),
            shared,
        };
        self.write_version(self.get_current_generation(), &version, old)?;
        self.versions.push(version);
        Ok(())
    }

    /// Writes and syncs the damaged content `old` to a quarantine file, before the copy is repaired.
    pub fn quarantine_content(&self, old: &RandomAccessReader) -> io::Result<()> {
        let path = self.directory.join(&old.compute_hash()?[..16]).with_extension(QUARANTINE_EXTENSION);
        self.write_bytes_atomically(&path, old.read_from(0))
    }

    /// Lists the files that [`Self::quarantine_content`] has written.
    pub fn list_quarantine_files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = fs::ignore_not_found(std::fs::read_dir(&self.directory))?.into_iter().flatten();
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == QUARANTINE_EXTENSION));
        Ok(paths)
    }

    /// Undoes an [`Self::append_version`] whose successor never replaced `copy`. Returns whether there was
    /// one.
    pub fn remove_uncommitted_version(&mut self, copy: &ArchivedFile) -> io::Result<bool> {
        let dropped = self.versions.pop_if(|last| last.hash == copy.hash && last.len == copy.source.len);
        if dropped.is_some() {
            std::fs::remove_file(self.get_version_path(self.get_current_generation()))?;
        }
        Ok(dropped.is_some())
    }

    /// Returns a clone that has only the first `count` versions.
    pub fn with_first_versions(&self, count: usize) -> Self {
        Self {
            copy_path: self.copy_path.clone(),
            copy_override: self.copy_override.clone(),
            directory: self.directory.clone(),
            staging: self.staging.clone(),
            versions: self.versions.iter().take(count).cloned().collect(),
        }
    }

    /// Rewrites each version and quarantine file with `edit`, which must preserve the length. Unless
    /// `is_by_line`, which means that `edit` treats a line the same in every generation, versions stop
    /// sharing bytes with their successors.
    pub fn edit_versions(
        &mut self,
        is_by_line: bool,
        edit: impl Fn(&mut dyn Read) -> io::Result<File>,
    ) -> io::Result<()> {
        for path in self.list_quarantine_files()? {
            self.write_bytes_atomically(&path, edit(&mut fs::open(&path)?)?)?;
        }
        for generation in 0..self.get_current_generation() {
            let mut version = self.versions[generation].clone();
            let actual_hash = self.compute_hash(generation)?;
            let is_intact = actual_hash.as_ref() == Some(&version.hash);
            if !is_intact && (is_by_line || actual_hash.is_none()) {
                // Only its own bytes are reliable. Fragments of a whole document cannot be edited, and are
                // dropped.
                let own_bytes = if is_by_line {
                    self.read_own_bytes(generation)?
                } else {
                    RandomAccessReader::from_stream(io::empty())?
                };
                let edited = edit(&mut own_bytes.read_from(0))?;
                self.write_atomically(&self.get_version_path(generation), |staged| {
                    version.write_with_own_bytes(edited, staged)
                })?;
                continue;
            }
            let edited = RandomAccessReader::from_file(edit(&mut self.read_from(generation, 0)?)?)?;
            // A new hash would make a damaged version appear intact.
            if is_intact {
                version.hash = edited.compute_hash()?;
            }
            if !is_by_line {
                version.prefix_len = 0;
                version.suffix = Default::default();
                version.shared = Vec::new();
            }
            self.write_version(generation, &version, &edited)?;
            self.versions[generation] = version;
        }
        Ok(())
    }

    /// Writes the version file for `generation`. `content` is the whole version.
    fn write_version(
        &self,
        generation: usize,
        version: &VersionHeader,
        content: &RandomAccessReader,
    ) -> io::Result<()> {
        self.write_atomically(&self.get_version_path(generation), |staged| {
            version.write_with_content(content, staged)
        })
    }

    fn write_bytes_atomically(&self, path: &Path, mut bytes: impl Read) -> io::Result<()> {
        self.write_atomically(path, |staged| io::copy(&mut bytes, staged).map(drop))
    }

    /// Atomically writes `path` in the versions directory with `fill`, and syncs it and any new directories.
    fn write_atomically(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut staged = fs::create_staged_file(&self.staging.join("version"))?;
        fill(staged.as_file_mut())?;
        fs::create_dir(&self.directory)?;
        fs::commit_staged_file(staged, path)?;
        let new_directories =
            self.directory.ancestors().skip(1).take_while(|directory| !self.copy_path.starts_with(directory));
        fs::sync_all(&new_directories.collect::<Vec<_>>())
    }

    /// Returns the path of the version file for `generation`. File names are numbered from 1.
    pub fn get_version_path(&self, generation: usize) -> PathBuf {
        self.directory.join(format!("{}.version", generation + 1))
    }
}

/// Converts an error for missing or malformed data to `None`. Any other OS error does not indicate damage,
/// and is returned.
fn ignore_damage<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match fs::ignore_not_found(result) {
        Err(error) if error.raw_os_error().is_none_or(|code| code == libc::EINVAL) => Ok(None),
        other => other,
    }
}

//! Finds and replaces removed values in every stored form of one file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::storage::host_dir::{HostDir, LOG_FILE};
use crate::storage::plan::ArchivedFile;
use crate::storage::removal::{Patches, Removals, Scan};
use crate::storage::running_hash::RunningHash;
use crate::storage::scrub;
use crate::storage::versions::{Generations, VersionHeader};
use crate::util::relative_path::RelPath;

/// How a file beside the mirror is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Plain, or compressed by this program.
    Copy,
    /// A sync tool's second copy of a version file.
    DetachedVersion,
    /// A file that nothing reads again, and that is deleted if it has a value.
    Disposable,
}

/// A file of the archive, with its versions.
#[derive(Clone, Debug)]
pub struct StoredFile {
    pub host_dir: HostDir,
    /// Its path in the manifest, or that of the file which it is a copy of.
    pub path: RelPath,
    /// Where it is, unless it is the copy of `path`.
    pub other_location: Option<(PathBuf, Form)>,
}

/// The manifest's changes for one file.
#[derive(Default)]
pub struct NewHashes {
    pub manifest_line: Option<ArchivedFile>,
    /// The new hash of each state, by its old one.
    pub by_old_hash: HashMap<String, String>,
}

impl StoredFile {
    /// Returns where it is, without any `.zst` suffix.
    pub fn get_location(&self) -> PathBuf {
        match &self.other_location {
            Some((location, _)) => location.clone(),
            None => self.host_dir.get_copy_path(&self.path),
        }
    }

    /// Returns the latest change time, in Unix nanoseconds, of any of its forms.
    pub fn get_change_time(&self) -> i64 {
        let mut locations = self.list_copy_locations();
        if self.other_location.is_none() {
            let versions = fs::iter_dir_entries(&self.host_dir.get_versions_dir(&self.path));
            locations.extend(versions.map(|entry| entry.path()));
        }
        let metadata = locations.iter().filter_map(|location| location.metadata().ok());
        metadata.map(|metadata| fs::to_file_metadata(&metadata).ctime_ns).max().unwrap_or(0)
    }

    /// Scans each of its states.
    pub fn scan(&self, removals: &Removals) -> io::Result<Vec<Scan>> {
        let mut scans = Vec::new();
        self.visit_states(removals, |_, scan| {
            scans.push(scan);
            Ok(())
        })?;
        Ok(scans)
    }

    /// Computes the hashes that its states will have. `recorded` is its manifest line, which gets a new hash only
    /// if some state has the old one, so that damage is still reported.
    pub fn compute_new_hashes(
        &self,
        removals: &Removals,
        recorded: Option<&ArchivedFile>,
    ) -> io::Result<NewHashes> {
        let mut hashes = NewHashes::default();
        self.visit_states(removals, |content, scan| {
            if !scan.has_values() {
                return Ok(());
            }
            let patched = scan.patches.apply(content);
            hashes.by_old_hash.insert(content.compute_hash()?, patched.compute_hash()?);
            if let Some(line) = recorded.filter(|line| content.has_prefix_hash(line.source.len, &line.hash)) {
                let hash = RunningHash::from_reader(patched.take(line.source.len).read_from(0))?;
                let (hash, subtrees) = (hash.finalize().to_string(), hash.format_subtrees());
                hashes.manifest_line = Some(ArchivedFile { hash, subtrees, ..line.clone() });
            }
            Ok(())
        })?;
        Ok(hashes)
    }

    /// Replaces the values in every form. Versions come first, since they are read through the copy.
    pub fn replace_values(&self, removals: &Removals) -> io::Result<()> {
        match &self.other_location {
            None => self.edit_versions(removals)?,
            Some((_, Form::Copy)) => {}
            Some((location, Form::Disposable)) => return remove_file_durably(location),
            Some((location, Form::DetachedVersion)) => {
                let mut generations = self.load_generations()?;
                match generations.read_detached_version(location) {
                    Some(content) if generations.contains(&content)? => {}
                    Some(content) => generations.insert_version(&self.patch(removals, &content)?)?,
                    None => generations.quarantine_content(
                        &self.patch(removals, &VersionHeader::salvage_own_bytes(location)?)?,
                    )?,
                }
                return remove_file_durably(location);
            }
        }
        self.list_copy_locations().iter().try_for_each(|location| self.edit_copy(removals, location))
    }

    /// Lists the files that hold a whole state, the compressed form before the plain one.
    fn list_copy_locations(&self) -> Vec<PathBuf> {
        if let Some((location, _)) = &self.other_location {
            return vec![location.clone()];
        }
        let copy = self.host_dir.get_copy_path(&self.path);
        let has_compressed_form = !matches!(compression::open_compressed(&copy), Ok(None));
        let mut locations = Vec::new();
        if has_compressed_form {
            locations.push(compression::get_compressed_path(&copy));
        }
        if copy.is_file() {
            locations.push(copy);
        }
        locations
    }

    /// Calls `visit` with the content and the scan of each state.
    fn visit_states(
        &self,
        removals: &Removals,
        mut visit: impl FnMut(&RandomAccessReader, Scan) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut scan_content = |content: io::Result<RandomAccessReader>| {
            let content = content?;
            visit(&content, removals.scan(&self.host_dir.host, &self.path, &content)?)
        };
        if let Some((location, Form::DetachedVersion)) = &self.other_location {
            let content = self.load_generations()?.read_detached_version(location);
            return scan_content(content.map_or_else(|| VersionHeader::salvage_own_bytes(location), Ok));
        }
        let mut locations = self.list_copy_locations();
        if self.other_location.is_none() {
            let generations = self.load_generations()?;
            locations.extend(generations.list_quarantine_files()?);
            for generation in 0..generations.get_current_generation() {
                // Of a version that cannot be assembled, only its own bytes are stored.
                scan_content(generations.open(generation))
                    .or_else(|_| scan_content(generations.read_own_bytes(generation)))?;
            }
        }
        // A hook's staged file can be renamed at any time.
        locations
            .iter()
            .try_for_each(|location| fs::ignore_not_found(scan_content(open_content(location))).map(drop))
    }

    /// Loads the versions, with whichever form of the copy they were made against.
    fn load_generations(&self) -> io::Result<Generations> {
        let generations = Generations::load(&self.host_dir, &self.path)?;
        if let Some(last) = generations.get_current_generation().checked_sub(1)
            && let Some((file, _)) = compression::open_compressed(&self.host_dir.get_copy_path(&self.path))?
            && !generations.is_version_intact(last)
        {
            let with_compressed = generations.clone().with_copy(compression::decompress_file(file)?);
            if with_compressed.is_version_intact(last) {
                return Ok(with_compressed);
            }
        }
        Ok(generations)
    }

    fn edit_versions(&self, removals: &Removals) -> io::Result<()> {
        let mut generations = self.load_generations()?;
        // A version that a backup has paired with another successor can be verified only by its old hash.
        generations.repair_versions()?;
        // Elsewhere, an occurrence can span a shared line and a line of the version's own.
        if !self.path.as_str().ends_with(".jsonl") {
            generations.detach_versions()?;
        }
        // The name of a quarantine file is the hash of its content.
        for location in generations.list_quarantine_files()? {
            let content = open_content(&location)?;
            let patches = self.find_patches(removals, &content)?;
            if !patches.0.is_empty() {
                generations.quarantine_content(&patches.apply(&content))?;
                remove_file_durably(&location)?;
            }
        }
        generations.edit_versions(true, |content: &mut dyn Read| {
            let mut file = tempfile::tempfile_in(&self.host_dir.root)?;
            io::copy(content, &mut file)?;
            write_patches(
                &file,
                &self.find_patches(removals, &RandomAccessReader::from_file(file.try_clone()?)?)?,
            )?;
            file.rewind()?;
            Ok(file)
        })
    }

    /// Replaces the values in the file at `location`. A plain file is edited in place, since a pane log or the
    /// event log may be open for appending.
    fn edit_copy(&self, removals: &Removals, location: &Path) -> io::Result<()> {
        let content = open_content(location)?;
        let patches = self.find_patches(removals, &content)?;
        if patches.0.is_empty() {
            return Ok(());
        }
        // The mtime dates the file, but rsync skips a file whose length and mtime are unchanged.
        let mtime_ns = fs::to_file_metadata(&location.metadata()?).mtime_ns.saturating_add(1_000_000_000);
        if compression::is_compressed(&fs::open(location)?)? {
            let staged = fs::create_staged_file(&self.host_dir.get_staging_dir().join("compressed"))?;
            compression::write_compressed(patches.apply(&content).read_from(0), staged.as_file())?;
            fs::set_mtime(staged.as_file(), mtime_ns)?;
            return fs::commit_staged_file(staged, location);
        }
        scrub::edit_in_place(location, |file| {
            write_patches(file, &patches)?;
            if self.path.as_str() == LOG_FILE { Ok(()) } else { fs::set_mtime(file, mtime_ns) }
        })
    }

    fn find_patches(&self, removals: &Removals, content: &RandomAccessReader) -> io::Result<Patches> {
        Ok(removals.scan(&self.host_dir.host, &self.path, content)?.patches)
    }

    fn patch(&self, removals: &Removals, content: &RandomAccessReader) -> io::Result<RandomAccessReader> {
        Ok(self.find_patches(removals, content)?.apply(content))
    }
}

/// Opens the file at `location`, and decompresses it if this program compressed it.
fn open_content(location: &Path) -> io::Result<RandomAccessReader> {
    let file = fs::open(location)?;
    if compression::is_compressed(&file)? {
        compression::decompress_file(file)
    } else {
        RandomAccessReader::from_file(file)
    }
}

fn write_patches(file: &File, patches: &Patches) -> io::Result<()> {
    patches.0.iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, *offset))
}

pub fn remove_file_durably(location: &Path) -> io::Result<()> {
    fs::ignore_not_found(std::fs::remove_file(location))?;
    fs::sync_all(&[fs::get_parent_dir(location)])
}

//! Repairs that need no source. None of them discards a byte: a form of a copy is removed only after its
//! content has been found in a generation, added as a version, or quarantined.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use super::bytes::has_recorded_prefix;
use super::{Mirror, MirrorListing};
use crate::error::{IoResultExt, Result};
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::storage::dual_format::{find_superseding_compressed, list_dual_format_paths, may_supersede_plain};
use crate::storage::listing::Failure;
use crate::storage::manifest;
use crate::storage::plan::ArchivedFile;
use crate::storage::versions::{Generations, MAX_VERSIONS, RecentVersions};
use crate::util::relative_path::RelPath;

impl Mirror<'_> {
    /// Repairs each file whose size or version count disagrees with its manifest line. A repair marks
    /// the index as stale. Returns the files that could not be read.
    pub fn repair_mismatched_files(
        &self,
        copies: &MirrorListing,
        find_recorded: &impl Fn(&RelPath) -> Result<Option<ArchivedFile>>,
    ) -> Result<Vec<Failure>> {
        let mut failures = Vec::new();
        for path in list_dual_format_paths(&copies.on_disk) {
            let recorded = find_recorded(&path)?;
            let result = match may_supersede_plain(self.host_dir, &path, recorded.as_ref()) {
                Ok(true) => self.remove_superseded_plain_form(&path, recorded.as_ref()),
                other => other.map(drop),
            };
            if let Err(error) = result {
                failures.push(Failure::new(&path, error));
            }
        }
        for path in self.host_dir.list_versioned_paths() {
            let (Some(recorded), Some(copy)) = (find_recorded(&path)?, copies.contents.get(&path)) else {
                continue;
            };
            let has_recorded_versions =
                self.host_dir.count_versions(&path).is_ok_and(|count| count == recorded.versions as usize);
            if (copy.len < recorded.source.len || !has_recorded_versions)
                && let Err(error) = self.repair_versions(&path)
            {
                failures.push(Failure::new(&path, error));
            }
        }
        Ok(failures)
    }

    /// Repairs the damaged file `recorded` from its compressed form and its other generations.
    pub fn repair_file(&self, recorded: &ArchivedFile) -> io::Result<()> {
        self.remove_superseded_plain_form(&recorded.path, Some(recorded))?;
        self.recompress_if_damaged(recorded)?;
        self.repair_versions(&recorded.path)
    }

    fn repair_versions(&self, path: &RelPath) -> io::Result<()> {
        if Generations::load(self.host_dir, path)?.repair_versions()? {
            self.host_dir.mark_index_stale()?;
        }
        Ok(())
    }

    /// Removes the plain form of `path` if the compressed form supersedes it. Preserves the plain content
    /// first.
    pub(super) fn remove_superseded_plain_form(
        &self,
        path: &RelPath,
        recorded: Option<&ArchivedFile>,
    ) -> io::Result<()> {
        let Some(compressed) = find_superseding_compressed(self.host_dir, path, recorded)? else {
            return Ok(());
        };
        let copy = self.host_dir.get_copy_path(path);
        let plain = RandomAccessReader::open(&copy)?;
        self.host_dir.mark_index_stale()?;
        let mut generations = self.load_generations(path, recorded)?.with_copy(compressed);
        if !generations.contains(&plain)? {
            let verified = manifest::find_recorded_prefix(self.host_dir, path, &plain)?;
            if verified.is_some_and(|line| line.source.len == plain.len) {
                generations.insert_version(&plain)?;
            } else {
                generations.quarantine_content(&plain)?;
            }
        }
        fs::sync_all(&[&compression::get_compressed_path(&copy)])?;
        std::fs::remove_file(copy)
    }

    /// Makes sure that the content of the compressed form of `path` is stored elsewhere, before that form is
    /// replaced or removed. Does nothing unless both forms exist.
    pub(super) fn preserve_compressed_content(
        &self,
        path: &RelPath,
        recorded: Option<&ArchivedFile>,
    ) -> io::Result<()> {
        let copy = self.host_dir.get_copy_path(path);
        let Some((file, header)) = compression::open_compressed(&copy)?.filter(|_| copy.is_file()) else {
            return Ok(());
        };
        let content = compression::decompress_file(file.try_clone()?)?;
        let has_valid_checksum = compression::has_valid_checksum(file)?;
        let generations = self.load_generations(path, recorded)?;
        if generations.find_state(header.len, &header.hash.to_hex()).is_some()
            || generations.contains(&content)?
        {
            return Ok(());
        }
        if has_valid_checksum {
            self.insert_version(path, recorded, &content)
        } else {
            generations.quarantine_content(&content)
        }
    }

    /// Adds `content` as the last version of `path`. The next recovery records the new version count.
    pub fn insert_version(
        &self,
        path: &RelPath,
        recorded: Option<&ArchivedFile>,
        content: &RandomAccessReader,
    ) -> io::Result<()> {
        self.host_dir.mark_index_stale()?;
        self.load_generations(path, recorded)?.insert_version(content)
    }

    /// Loads the generations of `path`. A missing version keeps its number, so that the loss is still
    /// reported.
    pub(super) fn load_generations(
        &self,
        path: &RelPath,
        recorded: Option<&ArchivedFile>,
    ) -> io::Result<Generations> {
        let mut generations = Generations::load(self.host_dir, path)?;
        let recorded_count = recorded.map_or(0, |line| line.versions as usize).min(MAX_VERSIONS);
        if generations.get_current_generation() < recorded_count {
            generations.versions.resize_with(recorded_count, Default::default);
        }
        Ok(generations)
    }

    /// Copies back from `recent/versions` the versions that the manifest or a rewritten copy needs.
    pub fn restore_recent_versions(&self) -> Result<()> {
        let host_dir = self.host_dir;
        let recent_versions = RecentVersions::new(host_dir).read_versions().with_path(&host_dir.root)?;
        if recent_versions.is_empty() {
            return Ok(());
        }
        let recorded = manifest::read_last_lines(host_dir);
        for (header, version_file) in recent_versions.iter().rev() {
            let generations = Generations::load(host_dir, &header.path)
                .with_path(&host_dir.get_versions_dir(&header.path))?;
            if generations.versions.get(header.generation).is_some_and(|version| !version.hash.is_empty()) {
                continue;
            }
            let is_unneeded = recorded.get(&header.path).is_some_and(|line| {
                let copy = RandomAccessReader::open(&host_dir.get_copy_path(&line.path));
                header.generation >= line.versions as usize
                    && copy.and_then(|copy| has_recorded_prefix(&copy, line)).unwrap_or(false)
            });
            if !is_unneeded {
                generations
                    .restore_version_file(header.generation, version_file)
                    .with_path(&host_dir.get_versions_dir(&header.path))?;
            }
        }
        Ok(())
    }

    /// Appends to the manifest each of `lines` that it lacks and whose content the archive lacks too, so
    /// that `check` reports the loss and a source can repair it.
    pub fn record_lost_states(&self, mut lines: Vec<ArchivedFile>) -> Result<()> {
        let listed: HashSet<(RelPath, String)> =
            manifest::read_lines(self.host_dir).map(|line| (line.path, line.hash)).collect();
        lines.retain(|line| {
            let is_archived = || {
                Generations::load(self.host_dir, &line.path)
                    .is_ok_and(|generations| generations.find_state(line.source.len, &line.hash).is_some())
            };
            blake3::Hash::from_hex(&line.hash).is_ok()
                && !self.forgotten.covers_file(&line.path)
                && !listed.contains(&(line.path.clone(), line.hash.clone()))
                && !is_archived()
        });
        self.append_to_manifest(&lines)
    }

    /// Compresses any plain copy whose name `path` needs as a directory. `NAME.zst` and `NAME/` can coexist.
    pub(super) fn compress_files_blocking_parents(&self, path: &RelPath) -> io::Result<()> {
        if fs::get_parent_dir(&self.host_dir.get_copy_path(path)).is_dir() {
            return Ok(());
        }
        for (separator_index, _) in path.as_str().match_indices('/') {
            let ancestor = RelPath::from(&path.as_str()[..separator_index]);
            let copy = self.host_dir.get_copy_path(&ancestor);
            if copy.is_file() {
                require_free_compressed_name(&copy)?;
                self.preserve_compressed_content(&ancestor, None)?;
                let plain = fs::open(&copy)?;
                let staged = fs::create_staged_file(&self.host_dir.get_staging_dir().join("compressed"))?;
                compression::write_compressed(&plain, staged.as_file())?;
                staged.as_file().set_modified(plain.metadata()?.modified()?)?;
                fs::commit_staged_file(staged, &compression::get_compressed_path(&copy))?;
                std::fs::remove_file(&copy)?;
            }
        }
        Ok(())
    }
}

pub(super) fn require_free_compressed_name(copy: &Path) -> io::Result<()> {
    if compression::is_compressed_path_available(copy) {
        return Ok(());
    }
    let (plain_name, compressed_name) = (copy.display(), compression::get_compressed_path(copy));
    Err(io::Error::other(format!(
        "{plain_name} is both a file and a directory, and the name {} is not available for the file",
        compressed_name.display()
    )))
}

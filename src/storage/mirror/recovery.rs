//! Updates the manifest to match the mirror. The mirror is authoritative: a crash, or a backup that was
//! taken during a turn, leaves the manifest out of date.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::bytes::{for_each_chunk, has_recorded_prefix};
use super::{Mirror, MirrorListing};
use crate::error::{IoResultExt, Result};
use crate::platform::compression;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::listing::{Failure, is_sync_temporary_file};
use crate::storage::plan::{ArchivedFile, CopyIntegrity, CopyObservation};
use crate::storage::running_hash::RunningHash;
use crate::storage::scrub;
use crate::storage::versions::Generations;
use crate::util::relative_path::RelPath;

/// The files in the mirror that the manifest lacks or has an outdated line for.
#[derive(Default)]
pub struct UnrecordedFiles {
    pub files: Vec<ArchivedFile>,
    /// The files that could not be read, and so may be unrecorded too.
    pub failed: Vec<Failure>,
}

impl Mirror<'_> {
    /// Appends to the manifest the copies that it lacks or has an outdated line for. `find_recorded` looks up
    /// the manifest line of a path. Returns the files that could not be read.
    pub fn recover_manifest(
        &self,
        copies: &MirrorListing,
        find_recorded: impl Fn(&RelPath) -> Result<Option<ArchivedFile>>,
    ) -> Result<Vec<Failure>> {
        let UnrecordedFiles { mut files, failed } = self.find_unrecorded_files(copies, find_recorded)?;
        for file in files.iter_mut().filter(|file| file.versions > 0) {
            let was_removed = Generations::load(self.host_dir, &file.path)
                .and_then(|mut generations| generations.remove_uncommitted_version(file));
            file.versions -= u32::from(was_removed.with_path(&self.host_dir.get_versions_dir(&file.path))?);
        }
        let copy_paths: Vec<_> = files
            .iter()
            .filter_map(|file| RandomAccessReader::find_on_disk(&self.host_dir.get_copy_path(&file.path)))
            .collect();
        fs::sync_all(&copy_paths.iter().map(PathBuf::as_path).collect::<Vec<_>>())
            .with_path(&self.host_dir.root)?;
        self.append_to_manifest(&files)?;
        if failed.is_empty() {
            fs::ignore_not_found(std::fs::remove_dir_all(self.host_dir.get_staging_dir()))
                .with_path(&self.host_dir.get_staging_dir())?;
        }
        Ok(failed)
    }

    /// Finds the copies that are newer than the manifest. Reads only those that are unrecorded, are longer
    /// than recorded, or have a new version.
    pub fn find_unrecorded_files(
        &self,
        copies: &MirrorListing,
        find_recorded: impl Fn(&RelPath) -> Result<Option<ArchivedFile>>,
    ) -> Result<UnrecordedFiles> {
        let versioned: BTreeSet<RelPath> = self.host_dir.list_versioned_paths();
        let mut unrecorded = UnrecordedFiles { files: Vec::new(), failed: copies.failed.clone() };
        // A compressed copy whose header is damaged is listed as `NAME.zst`, and is not a new file.
        let has_damaged_header = |path: &RelPath| -> Result<bool> {
            let Some(plain) = path.as_str().strip_suffix(compression::COMPRESSED_SUFFIX).map(RelPath::from)
            else {
                return Ok(false);
            };
            Ok(find_recorded(&plain)?.is_some() && !self.host_dir.get_copy_path(&plain).is_file())
        };
        for (path, &metadata) in &copies.contents {
            let recorded = find_recorded(path)?;
            let may_be_newer = match &recorded {
                Some(recorded) => metadata.len > recorded.source.len || versioned.contains(path),
                None => {
                    !is_sync_temporary_file(path)
                        && !self.forgotten.covers_file(path)
                        && !has_damaged_header(path)?
                }
            };
            if may_be_newer {
                match self.build_line_if_newer(path, metadata, recorded.as_ref()) {
                    Ok(file) => unrecorded.files.extend(file),
                    Err(error) => unrecorded.failed.push(Failure::new(path, error)),
                }
            }
        }
        unrecorded.files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(unrecorded)
    }
    /// Builds the manifest line for the copy of `path` if it is newer than `recorded`. Any other difference
    /// is damage, and recording it would hide it from `check`.
    fn build_line_if_newer(
        &self,
        path: &RelPath,
        metadata: FileMetadata,
        recorded: Option<&ArchivedFile>,
    ) -> io::Result<Option<ArchivedFile>> {
        let host_dir = self.host_dir;
        let version_count = host_dir.count_versions(path)? as u32;
        let mut recorded_version_count = 0;
        if let Some(recorded) = recorded {
            let is_larger = metadata.len > recorded.source.len || version_count > recorded.versions;
            if !is_larger || self.check_integrity(recorded)? != CopyIntegrity::Newer {
                return Ok(None);
            }
            recorded_version_count = recorded.versions;
        }
        let hash =
            RunningHash::from_reader(RandomAccessReader::open(&host_dir.get_copy_path(path))?.read_from(0))?;
        // No source has a ctime of 0, so the next run compares the copy with its source.
        let source = FileMetadata { ctime_ns: 0, ..metadata };
        Ok(Some(ArchivedFile::new(path.clone(), source, &hash, version_count.max(recorded_version_count))))
    }

    /// Checks the copy of a file against `archived`, its manifest line.
    pub fn check_integrity(&self, archived: &ArchivedFile) -> io::Result<CopyIntegrity> {
        let Some(copy) =
            fs::ignore_not_found(RandomAccessReader::open(&self.host_dir.get_copy_path(&archived.path)))?
        else {
            return Ok(CopyIntegrity::Damaged);
        };
        let len = copy.len;
        let observation = CopyObservation {
            len,
            has_later_version: self.has_later_version(archived)?,
            has_recorded_prefix: has_recorded_prefix(&copy, archived)?,
            has_trailing_garbage: archived.path.as_str().ends_with(".jsonl")
                && is_non_json_data(&copy, archived.source.len..len)?,
        };
        Ok(CopyIntegrity::from_observation(archived, observation))
    }

    /// Whether a version that `archived` does not count accounts for the recorded state: either the state is
    /// in a generation, or that version is itself damaged, which `check` reports.
    fn has_later_version(&self, archived: &ArchivedFile) -> io::Result<bool> {
        let recorded_count = archived.versions as usize;
        if self.host_dir.count_versions(&archived.path)? <= recorded_count {
            return Ok(false);
        }
        // `forget` changes the hashes of a shared file.
        if scrub::is_shared_file(&archived.path) && !self.forgotten.list_ids().is_empty() {
            return Ok(true);
        }
        let generations = Generations::load(self.host_dir, &archived.path)?;
        Ok(!generations.is_version_intact(recorded_count)
            || generations.find_state(archived.source.len, &archived.hash).is_some())
    }
}

/// Whether `range` of a JSONL `file` starts at a line boundary, is not blank, and contains no JSON object.
fn is_non_json_data(file: &RandomAccessReader, range: std::ops::Range<u64>) -> io::Result<bool> {
    if range.is_empty() || range.start > 0 && file.read_range(range.start - 1..range.start)? != b"\n" {
        return Ok(false);
    }
    let (mut has_object, mut is_blank) = (false, true);
    for_each_chunk(file, range, |chunk| {
        has_object |= chunk.contains(&b'{');
        is_blank &= chunk.trim_ascii().is_empty();
        Ok(())
    })?;
    Ok(!has_object && !is_blank)
}

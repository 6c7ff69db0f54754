//! Brings one copy up to date with its source.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use tempfile::{NamedTempFile, TempPath};

use super::bytes::{
    SOURCE_SHRANK_MESSAGE, compare_contents, copy_from_offset, for_each_chunk, has_recorded_prefix,
};
use super::compression::{can_compress, has_cold_mtime, quarantine_if_damaged, start_grace_period};
use super::repair::require_free_compressed_name;
use super::{CopyJob, Mirror};
use crate::platform::compression;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::disk_budget::DiskBudget;
use crate::storage::plan::{Action, ArchivedFile, Comparison, CopyIntegrity, Retention};
use crate::storage::running_hash::RunningHash;
use crate::storage::versions::RecentVersions;
use crate::storage::{agent_directory, scrub};
use crate::util::relative_path::RelPath;

/// A file whose bytes are written, but which is not yet synced or renamed.
pub(super) struct WrittenFile {
    pub archived: ArchivedFile,
    pub action: Action,
    pub staged: Option<TempPath>,
    /// Its final path, plain or compressed.
    pub target: PathBuf,
}

impl Mirror<'_> {
    /// Compares the copy of `path` with the file at `source`. Returns `None` if either cannot be read.
    pub fn compare_with_source(&self, path: &RelPath, source: &Path) -> Option<Comparison> {
        let (source, _) = self.open_source(path, source).ok()?;
        compare_contents(
            &RandomAccessReader::open(&self.host_dir.get_copy_path(path)).ok()?,
            &source,
            &mut RunningHash::default(),
        )
        .ok()
    }

    /// Opens `source`, the source file of `path`, without forgotten records and removed secrets. The reader
    /// has one descriptor and a fixed length, so a concurrent change is left for the next run.
    pub fn open_source(
        &self,
        path: &RelPath,
        source: &Path,
    ) -> io::Result<(RandomAccessReader, FileMetadata)> {
        // A second write within one tick of the kernel's clock would leave the same metadata.
        let resolution = fs::get_timestamp_resolution();
        let is_compressed_form = source.extension().is_some_and(|extension| extension == "zst")
            && !path.as_str().ends_with(compression::COMPRESSED_SUFFIX);
        let (file, metadata) = if is_compressed_form {
            RandomAccessReader::from_compressed_file(fs::open(source)?)?
        } else {
            agent_directory::open_source_file(path, source, self.host_dir)?
        };
        let age = fs::now() - metadata.ctime_ns as f64 * 1e-9;
        if (0.0..resolution).contains(&age) {
            std::thread::sleep(Duration::from_secs_f64(resolution - age));
        }
        let file = scrub::open_scrubbed(path, file, self.forgotten, &self.host_dir.root)?;
        Ok((self.host_dir.exclude_removed_values(path, file)?, metadata))
    }

    /// Appends to the copy for `job`, or stages its replacement. Returns `None` if the source no longer
    /// exists, or is another host's and is still being transferred.
    pub(super) fn write_copy(
        &self,
        job: &CopyJob,
        budget: &DiskBudget,
        progress: &ProgressBar,
    ) -> io::Result<Option<WrittenFile>> {
        let Some((source, metadata)) = fs::ignore_not_found(self.open_source(&job.path, &job.source))? else {
            return Ok(None);
        };
        if let Some(extended) = self.try_fast_append(job, &source, metadata, budget)? {
            progress.inc(metadata.len);
            return Ok(Some(extended));
        }
        let mut target = self.host_dir.get_copy_path(&job.path);
        let copy = fs::ignore_not_found(RandomAccessReader::open(&target))?;
        let mut hasher = RunningHash::default();
        let comparison = match &copy {
            Some(copy) => Some(compare_contents(copy, &source, &mut hasher)?),
            None => None,
        };
        let mut action = Action::from_comparison(comparison);
        let prefix_len = comparison.map_or(0, |comparison| comparison.shared);
        if action == Action::Recopy && prefix_len == metadata.len && !job.may_shrink {
            return Ok(None);
        }
        // In nearly all cases, the comparison has just hashed the whole copy, and the hash matches the
        // manifest.
        let is_as_recorded = |archived: &ArchivedFile| {
            matches!(action, Action::Skip | Action::Extend) && hasher.finalize().to_hex()[..] == archived.hash
        };
        let mut integrity = CopyIntegrity::Intact;
        let mut source_can_repair = false;
        if let Some(archived) = job.archived.as_ref().filter(|archived| !is_as_recorded(archived)) {
            integrity = self.check_integrity(archived)?;
            if integrity.needs_repair() {
                source_can_repair = can_repair_from_source(&job.source, &source, metadata, archived)?;
                self.host_dir.mark_index_stale()?;
            }
        }
        let retention = Retention::select_for_copy(integrity, source_can_repair, action);
        if retention == Retention::AsDamagedVersion {
            action = Action::Recopy;
        }
        let mut version_count = job.archived.as_ref().map_or(0, |archived| archived.versions);
        let has_copy = copy.is_some();
        let is_plain = has_copy && target.is_file();
        let added_len = metadata.len - prefix_len;
        let mut staged = None;
        let mut compressed_hash = None;
        if action == Action::Extend && is_plain {
            budget.allocate(added_len, added_len)?;
            copy_from_offset(
                &source,
                prefix_len,
                metadata,
                &fs::open_to_append(&target)?,
                &mut hasher,
                progress,
            )?;
        } else if action != Action::Skip {
            let old = match copy {
                Some(copy) => copy,
                None => RandomAccessReader::from_stream(io::empty())?,
            };
            budget.allocate(metadata.len + (old.len - prefix_len), added_len)?;
            if has_copy {
                quarantine_if_damaged(self.host_dir, &job.path)?;
            }
            let mut file = NamedTempFile::new_in(self.host_dir.get_staging_dir())?;
            // An archived directory can have the plain name.
            let must_compress = target.is_dir();
            if must_compress {
                require_free_compressed_name(&target)?;
            }
            let should_compress = must_compress
                || !is_plain
                    && (has_cold_mtime(metadata) || job.path.is_snapshot_file())
                    && can_compress(self.host_dir, &job.path)
                    && compression::is_compressed_path_available(&job.source);
            // The common prefix is read from the copy, so that it still matches if the source changes now.
            if should_compress {
                let content = old.take(prefix_len).read_from(0).chain(source.read_from(prefix_len));
                let header = compression::write_compressed(content, file.as_file())?;
                if header.len != metadata.len {
                    return Err(io::Error::other(SOURCE_SHRANK_MESSAGE));
                }
                compressed_hash = Some(header.hash);
                fs::set_mtime(file.as_file(), metadata.mtime_ns)?;
                target = compression::get_compressed_path(&target);
            } else {
                for_each_chunk(&old, 0..prefix_len, |chunk| file.write_all(chunk))?;
                copy_from_offset(&source, prefix_len, metadata, file.as_file(), &mut hasher, progress)?;
                if has_copy && !is_plain {
                    start_grace_period(&target)?;
                }
            }
            if retention != Retention::InPlace {
                let open = if should_compress {
                    compression::decompress_file
                } else {
                    RandomAccessReader::from_file
                };
                version_count =
                    self.preserve_old_content(retention, job, &old, &open(file.reopen()?)?, prefix_len)?;
            }
            staged = Some(file.into_temp_path());
        }
        // Plain bytes were counted as they were written.
        progress.inc(if compressed_hash.is_some() { metadata.len } else { prefix_len });
        let mut archived = ArchivedFile::new(job.path.clone(), metadata, &hasher, version_count);
        // No agent has a snapshot's files, so their absence there is no deletion.
        archived.exists_at_source = !(job.path.is_snapshot_file() && self.host_dir.is_on_this_machine());
        if let Some(hash) = compressed_hash {
            archived.hash = hash.to_string();
            archived.subtrees = String::new();
        }
        Ok(Some(WrittenFile { archived, action, staged, target }))
    }

    /// Saves `old`, which `new` will replace, as `retention` specifies. Returns the new number of versions.
    fn preserve_old_content(
        &self,
        retention: Retention,
        job: &CopyJob,
        old: &RandomAccessReader,
        new: &RandomAccessReader,
        prefix_len: u64,
    ) -> io::Result<u32> {
        let mut generations = self.load_generations(&job.path, job.archived.as_ref())?;
        if generations.versions.last().is_some_and(|version| version.hash.is_empty()) {
            self.host_dir.mark_index_stale()?;
        }
        match (retention, &job.archived) {
            (Retention::Quarantine, _) => generations.quarantine_content(old)?,
            (Retention::AsDamagedVersion, Some(archived)) => {
                generations.append_version(old, archived.hash.clone(), new, prefix_len)?
            }
            _ => generations.append_version(old, old.compute_hash()?, new, prefix_len)?,
        }
        if retention != Retention::Quarantine
            && let Some(last) = generations.get_current_generation().checked_sub(1)
        {
            RecentVersions::new(self.host_dir).append_version(
                &job.path,
                last,
                &generations.get_version_path(last),
                &self.recent_versions_len,
            )?;
        }
        Ok(generations.get_current_generation() as u32)
    }
}

/// Whether `source` can repair the copy that `archived` describes: it is unchanged since, or has only grown.
/// `opened` has forgotten lines blanked, but a hash from before the `forget` needs the unmodified `source`.
pub fn can_repair_from_source(
    source: &Path,
    opened: &RandomAccessReader,
    metadata: FileMetadata,
    archived: &ArchivedFile,
) -> io::Result<bool> {
    Ok(metadata == archived.source && !archived.uncompared
        || has_recorded_prefix(opened, archived)?
        || scrub::is_shared_file(&archived.path)
            && has_recorded_prefix(&RandomAccessReader::open(source)?, archived)?)
}

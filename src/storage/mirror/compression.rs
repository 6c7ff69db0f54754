//! Compresses cold copies: those whose source is deleted or has not changed for 30 days.
//!
//! A backup may have listed one form of a copy just before the other appeared, so both are kept for a grace
//! period of a day. During it, the plain form is authoritative, and the compressed form's mtime is the start
//! of the period. Neither form is removed until the other has been verified against the manifest's hash.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use indicatif::ProgressBar;
use rayon::prelude::*;
use tempfile::{NamedTempFile, TempPath};

use super::bytes::has_recorded_prefix;
use super::{BATCH_FILES, ManifestLines, Mirror, MirrorListing};
use crate::error::{IoResultExt, Result};
use crate::platform::compression;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::MAX_BACKUP_SECONDS;
use crate::storage::disk_budget::{self, DiskBudget};
use crate::storage::host_dir::HostDir;
use crate::storage::listing::Failure;
use crate::storage::plan::ArchivedFile;
use crate::storage::scrub;
use crate::storage::versions::{Generations, RECENT_VERSIONS_FILE, RecentVersions};
use crate::util::relative_path::RelPath;

const COLD_AGE_SECONDS: f64 = 30.0 * 86_400.0;

/// Whether `source` was last modified more than `COLD_AGE_SECONDS` ago.
pub(super) fn has_cold_mtime(source: FileMetadata) -> bool {
    fs::now() - source.mtime_ns as f64 * 1e-9 > COLD_AGE_SECONDS
}

/// Whether the copy of `path` may be compressed. Logs and pane logs of any host stay plain, and so does a
/// file that is already compressed.
pub(super) fn can_compress(host_dir: &HostDir, path: &RelPath) -> bool {
    let copy = host_dir.get_copy_path(path);
    copy.starts_with(host_dir.get_mirror_dir())
        && !path.as_str().ends_with(compression::COMPRESSED_SUFFIX)
        && compression::is_compressed_path_available(&copy)
}

/// Whether `archived` is stored as one compressed copy that is unchanged since it was verified and written. This
/// decompresses nothing: the checksum covers the header, which has the content's hash.
pub fn is_intact_compressed_copy(host_dir: &HostDir, archived: &ArchivedFile) -> io::Result<bool> {
    let copy = host_dir.get_copy_path(&archived.path);
    if archived.versions > 0 || copy.is_file() || host_dir.count_versions(&archived.path)? > 0 {
        return Ok(false);
    }
    let Some((file, header)) = compression::open_compressed(&copy)? else { return Ok(false) };
    Ok(header.hash.to_hex()[..] == archived.hash && compression::has_valid_checksum(file)?)
}

/// Whether the copy of `path` exists only in compressed form, and that fails its checksum.
pub fn has_checksum_mismatch(host_dir: &HostDir, path: &RelPath) -> io::Result<bool> {
    let copy = host_dir.get_copy_path(path);
    if copy.is_file() {
        return Ok(false);
    }
    match compression::open_compressed(&copy)? {
        Some((file, _)) => Ok(!compression::has_valid_checksum(file)?),
        None => Ok(false),
    }
}

/// Quarantines the raw bytes of a damaged compressed copy, since other tools may salvage more of it. Skips
/// a shared file, because `forget` could not remove lines from those bytes.
pub(super) fn quarantine_if_damaged(host_dir: &HostDir, path: &RelPath) -> io::Result<()> {
    if scrub::is_shared_file(path) || !has_checksum_mismatch(host_dir, path)? {
        return Ok(());
    }
    let damaged = RandomAccessReader::from_file(fs::open(&compression::get_compressed_path(
        &host_dir.get_copy_path(path),
    ))?)?;
    Generations::load(host_dir, path)?.quarantine_content(&damaged)
}

/// Sets the mtime of the compressed form of `plain_path` to now. Call it before creating the plain form.
pub(super) fn start_grace_period(plain_path: &Path) -> io::Result<()> {
    match compression::open_compressed(plain_path)? {
        Some((file, _)) => file.set_modified(SystemTime::now()),
        None => Ok(()),
    }
}

/// The status of a compressed file that exists next to a plain copy.
#[derive(Clone, Copy)]
struct CompressedStatus {
    /// Its header matches the manifest.
    is_current: bool,
    is_past_grace_period: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum CompressionAction {
    Compress,
    RemovePlain,
    RemoveCompressed,
}

impl CompressionAction {
    /// Selects the next action for a plain copy, whose compressed form has the status `compressed`.
    fn select_action(is_cold: bool, compressed: Option<CompressedStatus>) -> Option<Self> {
        match compressed {
            None | Some(CompressedStatus { is_current: false, .. }) if is_cold => Some(Self::Compress),
            Some(CompressedStatus { is_past_grace_period: true, .. }) => {
                Some(if is_cold { Self::RemovePlain } else { Self::RemoveCompressed })
            }
            _ => None,
        }
    }
}

impl Mirror<'_> {
    /// Compresses the cold copies among `files`, and removes each redundant form whose grace period has
    /// ended. A copy that does not match its hash is left for `check`. Returns the files that failed.
    pub fn compress_cold_copies(
        &self,
        files: &ManifestLines,
        MirrorListing { on_disk, .. }: &MirrorListing,
        create_progress_bar: impl FnOnce(u64) -> ProgressBar,
    ) -> Result<Vec<Failure>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut to_compress = Vec::new();
        let mut failed = Vec::new();
        if let Err(error) = RecentVersions::new(self.host_dir).remove_expired(self.host_dir) {
            failed.push(Failure::new(&RECENT_VERSIONS_FILE.into(), error));
        }
        for archived in files.values().filter(|archived| on_disk.contains_key(&archived.path)) {
            let compressed_metadata =
                on_disk.get(&RelPath(format!("{}{}", archived.path, compression::COMPRESSED_SUFFIX)));
            match self.remove_redundant_form(archived, compressed_metadata) {
                Ok(true) => to_compress.push(archived),
                Ok(false) => {}
                Err(error) => failed.push(Failure::new(&archived.path, error)),
            }
        }
        if to_compress.is_empty() {
            return Ok(failed);
        }
        to_compress.sort_by_key(|archived| &archived.path);
        let staging = self.host_dir.get_staging_dir();
        let is_recovering = self.host_dir.has_interrupted_run();
        fs::create_dir(&staging).with_path(&staging)?;
        let sizes = || to_compress.iter().map(|archived| archived.source.len);
        let budget = DiskBudget::new(&staging, sizes());
        let progress = create_progress_bar(sizes().sum());
        for batch in to_compress.chunks(if budget.is_constrained() { 1 } else { BATCH_FILES }) {
            let results: Vec<_> = batch
                .par_iter()
                .map(|archived| self.stage_compressed(archived, &budget, &progress))
                .collect();
            let mut staged = Vec::new();
            for (archived, result) in batch.iter().zip(results) {
                match result {
                    Ok(Some(file)) => staged.push((file, self.host_dir.get_copy_path(&archived.path))),
                    Ok(None) => {}
                    Err(error) if disk_budget::is_insufficient_space(&error) => {}
                    Err(error) => {
                        failed.push(Failure::new(&archived.path, format!("it stays uncompressed: {error}")))
                    }
                }
            }
            commit_compressed_files(staged).with_path(&self.host_dir.get_mirror_dir())?;
        }
        if !is_recovering {
            std::fs::remove_dir_all(&staging).with_path(&staging)?;
        }
        Ok(failed)
    }

    /// Removes the plain or compressed form of `archived` if it is redundant and its grace period has ended.
    /// Returns whether the copy needs to be compressed.
    fn remove_redundant_form(
        &self,
        archived: &ArchivedFile,
        compressed_metadata: Option<&FileMetadata>,
    ) -> io::Result<bool> {
        let copy = self.host_dir.get_copy_path(&archived.path);
        let compressed =
            if compressed_metadata.is_some() { compression::open_compressed(&copy)? } else { None };
        let status =
            compressed_metadata.zip(compressed.as_ref()).map(|(metadata, (_, header))| CompressedStatus {
                is_current: header.hash.to_hex()[..] == archived.hash
                    && header.compressed_len == metadata.len,
                is_past_grace_period: fs::now() - metadata.mtime_ns as f64 * 1e-9 > MAX_BACKUP_SECONDS,
            });
        let is_cold = !archived.exists_at_source || has_cold_mtime(archived.source);
        match (CompressionAction::select_action(is_cold, status), compressed) {
            (Some(CompressionAction::Compress), _) if can_compress(self.host_dir, &archived.path) => {
                self.preserve_compressed_content(&archived.path, Some(archived))?;
                return Ok(true);
            }
            (Some(CompressionAction::RemovePlain), Some((file, _)))
                if copy.metadata()?.len() == archived.source.len =>
            {
                if !compression::has_valid_checksum(file.try_clone()?)?
                    || compression::decompress_file(file.try_clone()?)?.compute_hash()? != archived.hash
                {
                    self.preserve_compressed_content(&archived.path, Some(archived))?;
                    return Ok(true);
                }
                if !has_recorded_prefix(&RandomAccessReader::open(&copy)?, archived)? {
                    self.remove_superseded_plain_form(&archived.path, Some(archived))?;
                    return Ok(false);
                }
                // The compressed file may have come from a backup, and not be synced yet.
                fs::sync_file(&file)?;
                std::fs::remove_file(&copy)?;
                fs::set_mtime(&file, archived.source.mtime_ns)?;
            }
            (Some(CompressionAction::RemoveCompressed), _)
                if has_recorded_prefix(&RandomAccessReader::open(&copy)?, archived)? =>
            {
                self.preserve_compressed_content(&archived.path, Some(archived))?;
                fs::sync_all(&[&copy])?;
                std::fs::remove_file(compression::get_compressed_path(&copy))?;
            }
            _ => {}
        }
        Ok(false)
    }

    /// Compresses the copy of `archived` to a staged file. Returns `None` if it does not match its hash.
    fn stage_compressed(
        &self,
        archived: &ArchivedFile,
        budget: &DiskBudget,
        progress: &ProgressBar,
    ) -> io::Result<Option<TempPath>> {
        budget.allocate(archived.source.len, 0)?;
        let staged = NamedTempFile::new_in(self.host_dir.get_staging_dir())?;
        let header = compression::write_compressed(
            RandomAccessReader::open(&self.host_dir.get_copy_path(&archived.path))?.read_from(0),
            staged.as_file(),
        )?;
        progress.inc(archived.source.len);
        Ok((header.hash.to_hex()[..] == archived.hash).then(|| staged.into_temp_path()))
    }

    /// Compresses the copy of `archived` again if its content is intact but its compressed form fails its
    /// checksum.
    pub fn recompress_if_damaged(&self, archived: &ArchivedFile) -> io::Result<()> {
        if !has_checksum_mismatch(self.host_dir, &archived.path)? {
            return Ok(());
        }
        fs::create_dir(&self.host_dir.get_staging_dir())?;
        let budget = DiskBudget::new(&self.host_dir.root, [archived.source.len].into_iter());
        let staged = self.stage_compressed(archived, &budget, &ProgressBar::hidden())?;
        commit_compressed_files(Vec::from_iter(
            staged.map(|file| (file, self.host_dir.get_copy_path(&archived.path))),
        ))
    }

    /// Decompresses any copy whose `.zst` name collides with `path` or one of its parent directories, as when
    /// `notes.txt.zst` is added next to `notes.txt`.
    pub(super) fn resolve_name_collisions(&self, path: &RelPath) -> io::Result<()> {
        for (suffix_index, _) in path.as_str().match_indices(compression::COMPRESSED_SUFFIX) {
            let (plain_path, rest) = path.as_str().split_at(suffix_index);
            if rest.split('/').next() != Some(compression::COMPRESSED_SUFFIX) {
                continue;
            }
            let copy = self.host_dir.get_copy_path(&plain_path.into());
            let Some((file, header)) = compression::open_compressed(&copy)? else { continue };
            if copy.is_file() {
                self.preserve_compressed_content(&plain_path.into(), None)?;
            } else {
                DiskBudget::new(&self.host_dir.root, [header.len].into_iter()).allocate(header.len, 0)?;
                let mut staged = NamedTempFile::new_in(self.host_dir.get_staging_dir())?;
                let mtime_ns = fs::to_file_metadata(&file.metadata()?).mtime_ns;
                io::copy(&mut compression::decompress_file(file)?.read_from(0), &mut staged)?;
                fs::set_mtime(staged.as_file(), mtime_ns)?;
                fs::commit_staged_file(staged, &copy)?;
            }
            std::fs::remove_file(compression::get_compressed_path(&copy))?;
        }
        Ok(())
    }
}

/// Syncs each staged file, renames it to the `.zst` path of its copy, and syncs the directories.
fn commit_compressed_files(staged: Vec<(TempPath, std::path::PathBuf)>) -> io::Result<()> {
    fs::sync_all(&staged.iter().map(|(file, _)| &**file).collect::<Vec<_>>())?;
    let mut directories = BTreeSet::new();
    for (file, copy) in staged {
        file.persist(compression::get_compressed_path(&copy))?;
        directories.insert(fs::get_parent_dir(&copy).to_owned());
    }
    fs::sync_all(&directories.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

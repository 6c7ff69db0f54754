//! Copies source files into a host.
//!
//! The order of writes makes a crash harmless: a version is synced before its successor replaces it, a new
//! copy is synced before it is renamed, and the manifest is written last. The staging directory exists for
//! as long as the manifest may be out of date; a run that finds it starts a recovery.

mod bytes;
mod compression;
mod copy;
mod fast_append;
mod listing;
mod recovery;
mod repair;

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use indicatif::ProgressBar;
use rayon::prelude::*;
use serde::Serialize;

pub use self::compression::{has_checksum_mismatch, is_intact_compressed_copy};
use self::copy::WrittenFile;
pub use self::copy::can_repair_from_source;
pub use self::listing::{ManifestLines, MirrorListing};
use super::disk_budget::{self, DiskBudget};
use super::host_dir::{HostDir, MANIFEST_FILE};
use super::listing::Failure;
use super::plan::{Action, ArchivedFile, Step};
use super::scrub::is_shared_file;
use crate::error::{IoResultExt, Result};
use crate::event_log::event::Forgotten;
use crate::event_log::writer::append_durably;
use crate::platform::fs;
use crate::util::relative_path::RelPath;

/// The number of files that are synced together.
const BATCH_FILES: usize = 2048;
/// The first batch is small, so that its indexing can start early. Each later one is as large as all before it.
const BATCH_BYTES: RangeInclusive<u64> = 8 << 20..=256 << 20;

/// What a mirror run did.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct MirrorReport {
    /// Every file that was copied, extended or recopied.
    pub changed: Vec<Step>,
    pub unchanged: usize,
    /// The number of archived files that the agent has deleted since the last run.
    pub vanished: usize,
    /// What is never archived: symlinks, FIFOs, sockets and key files.
    pub skipped: Vec<Failure>,
    pub failed: Vec<Failure>,
}

impl MirrorReport {
    /// Counts the changed files to which `action` was applied.
    pub fn count(&self, action: Action) -> usize {
        self.changed.iter().filter(|step| step.action == action).count()
    }
}

/// A line of the manifest, with when it was written.
#[derive(Serialize)]
struct ManifestLine<'a> {
    #[serde(flatten)]
    file: &'a ArchivedFile,
    ts: u64,
}

/// One file to bring up to date.
pub struct CopyJob {
    pub path: RelPath,
    pub source: PathBuf,
    /// The source's metadata when it was listed, which is used for the disk budget.
    pub listed_metadata: fs::FileMetadata,
    pub archived: Option<ArchivedFile>,
    /// Whether a source that is a prefix of the copy was truncated, as opposed to still being transferred.
    pub may_shrink: bool,
}

/// Writes the mirror, manifest and versions of one host.
pub struct Mirror<'a> {
    host_dir: &'a HostDir,
    forgotten: &'a Forgotten,
    uses_fast_append: bool,
    /// The length of `recent/versions` after the last append by this value.
    recent_versions_len: AtomicU64,
}

impl<'a> Mirror<'a> {
    pub fn new(host_dir: &'a HostDir, forgotten: &'a Forgotten) -> Self {
        Self { host_dir, forgotten, uses_fast_append: false, recent_versions_len: AtomicU64::new(0) }
    }

    /// Appends a line for each of `files` to the manifest, and syncs it.
    pub fn append_to_manifest(&self, files: &[ArchivedFile]) -> Result<()> {
        let ts = fs::now().floor() as u64;
        let lines: Vec<_> = files.iter().map(|file| ManifestLine { file, ts }).collect();
        append_durably(&self.host_dir.get_manifest_path(), &lines)
    }

    /// Copies the source of each of `jobs` to the mirror, and adds the results and failures to `report`.
    pub fn run_jobs(
        &self,
        jobs: &[CopyJob],
        progress: &ProgressBar,
        report: &mut MirrorReport,
    ) -> Result<()> {
        self.run_jobs_with_callback(jobs, progress, report, &|| {})
    }

    /// Whether `jobs` only add files, in several batches, with disk space to spare.
    pub fn is_large_addition(&self, jobs: &[CopyJob]) -> bool {
        let sizes = || jobs.iter().map(|job| job.listed_metadata.len);
        jobs.iter().all(|job| job.archived.is_none())
            && (jobs.len() > BATCH_FILES || sizes().sum::<u64>() > *BATCH_BYTES.start())
            && !DiskBudget::new(&self.host_dir.root, sizes()).is_constrained()
    }

    /// Whether the new copy for `job` will be compressed, with nothing of its source left out.
    pub fn will_compress_verbatim(&self, job: &CopyJob) -> bool {
        compression::has_cold_mtime(job.listed_metadata)
            && self.host_dir.removals.is_none()
            && !is_shared_file(&job.path)
    }

    /// Like [`Self::run_jobs`], and calls `on_commit` after each batch has been added to the manifest.
    pub fn run_jobs_with_callback(
        &self,
        jobs: &[CopyJob],
        progress: &ProgressBar,
        report: &mut MirrorReport,
        on_commit: &dyn Fn(),
    ) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        let staging = self.host_dir.get_staging_dir();
        fs::create_dir(&staging).with_path(&staging)?;
        let mut jobs: Vec<&CopyJob> = jobs.iter().collect();
        let mut checked_parents = HashSet::new();
        jobs.retain(|&job| {
            let parent = job.path.as_str().rsplit_once('/').map(|(parent, _)| parent);
            let mut result = self.resolve_name_collisions(&job.path);
            if result.is_ok() && !checked_parents.contains(&parent) {
                result = self.compress_files_blocking_parents(&job.path);
                if result.is_ok() {
                    checked_parents.insert(parent);
                }
            }
            if let Err(error) = &result {
                report.failed.push(Failure::new(&job.path, error));
            }
            result.is_ok()
        });
        // A compressed source is listed with its length on the disk, and may hold far more.
        let is_compressed =
            |job: &CopyJob| job.path.agent().profile().compresses_transcripts && !job.source.exists();
        let estimate_size =
            |job: &&CopyJob| job.listed_metadata.len * if is_compressed(job) { 100 } else { 1 };
        let budget = DiskBudget::new(&staging, jobs.iter().map(estimate_size));
        // The agent deletes its oldest files first. They are also indexed in this order, which then follows
        // the order of their rows. A paste must be archived before the history line that refers to it is indexed.
        jobs.sort_by_cached_key(|job| (!job.path.is_paste(), job.listed_metadata.mtime_ns));
        let mut needs_recovery = false;
        let mut skipped_paths = Vec::new();
        let mut batches = split_into_batches(&jobs);
        let write_batch = |batch| self.write_batch(batch, &budget, progress);
        let mut next_results = batches.next().map(write_batch);
        while let Some(results) = next_results.take() {
            let mut written = Vec::new();
            for (job, result) in results {
                match result {
                    Ok(file) => written.extend(file),
                    Err(error) if disk_budget::is_insufficient_space(&error) => skipped_paths.push(&job.path),
                    Err(error) => {
                        needs_recovery |= job.archived.is_some();
                        report.failed.push(Failure::new(&job.path, error));
                    }
                }
            }
            // The next batch is written while this one waits for the disk.
            needs_recovery |= !std::thread::scope(|scope| {
                if let Some(batch) = batches.next() {
                    scope.spawn(|| next_results = Some(write_batch(batch)));
                }
                self.commit_batch(written, report)
            })?;
            on_commit();
        }
        // A later ingest does not retry content that was passed in a staged file.
        if !skipped_paths.is_empty() && !jobs.iter().all(|job| job.source.starts_with(&staging)) {
            disk_budget::create_low_space_marker(self.host_dir);
        }
        report.failed.extend(budget.describe_skipped_files(&skipped_paths));
        if needs_recovery { Ok(()) } else { std::fs::remove_dir_all(&staging).with_path(&staging) }
    }

    /// Writes the copy for each job of `batch`, without syncing or renaming it.
    fn write_batch<'j>(
        &self,
        batch: &[&'j CopyJob],
        budget: &DiskBudget,
        progress: &ProgressBar,
    ) -> Vec<(&'j CopyJob, io::Result<Option<WrittenFile>>)> {
        let write = |job| (job, self.write_copy(job, budget, progress));
        if batch.len() == 1 || budget.is_constrained() {
            batch.iter().copied().map(write).collect()
        } else {
            // Sizes vary widely, so every thread must be able to take single files.
            batch.par_iter().with_max_len(1).copied().map(write).collect()
        }
    }

    /// Syncs `written`, renames its staged files and appends to the manifest. Returns whether all succeeded.
    fn commit_batch(&self, written: Vec<WrittenFile>, report: &mut MirrorReport) -> Result<bool> {
        let targets: Vec<PathBuf> = written.iter().map(|file| file.target.clone()).collect();
        let changed = written.iter().zip(&targets).filter(|(file, _)| file.action != Action::Skip);
        let data_paths: Vec<&Path> =
            changed.map(|(file, target)| file.staged.as_deref().unwrap_or(target)).collect();
        fs::sync_all(&data_paths).with_path(&self.host_dir.root)?;
        let mut directories = BTreeSet::new();
        let mut committed = Vec::new();
        for (file, target) in written.into_iter().zip(&targets) {
            if let Some(staged) = file.staged {
                let is_new_parent = !directories.contains(fs::get_parent_dir(target).as_os_str());
                let result = if is_new_parent { fs::create_dir(fs::get_parent_dir(target)) } else { Ok(()) };
                if let Err(error) = result.and_then(|()| Ok(staged.persist(target)?)) {
                    report.failed.push(Failure::new(&file.archived.path, error));
                    continue;
                }
                if is_new_parent {
                    let is_in_host = |directory: &&Path| directory.starts_with(&self.host_dir.root);
                    directories
                        .extend(target.ancestors().skip(1).take_while(is_in_host).map(Path::as_os_str));
                }
            }
            match file.action {
                Action::Skip => report.unchanged += 1,
                action => report.changed.push(Step { path: file.archived.path.clone(), action }),
            }
            committed.push(file.archived);
        }
        fs::sync_all(&Vec::from_iter(directories.into_iter().map(Path::new)))
            .with_path(&self.host_dir.root)?;
        if let Err(error) = self.append_to_manifest(&committed) {
            report.failed.push(Failure::new(&MANIFEST_FILE.into(), error));
            return Ok(false);
        }
        Ok(committed.len() == targets.len())
    }
}

/// Splits `jobs` into the batches that are synced together.
fn split_into_batches<'a, 'j>(mut jobs: &'a [&'j CopyJob]) -> impl Iterator<Item = &'a [&'j CopyJob]> {
    let mut total_bytes = 0u64;
    std::iter::from_fn(move || {
        let end_bytes = total_bytes + total_bytes.clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end());
        let fits = |job: &&&CopyJob| {
            let has_room = total_bytes < end_bytes;
            if has_room {
                total_bytes += job.listed_metadata.len;
            }
            has_room
        };
        let job_count = jobs.iter().take(BATCH_FILES).take_while(fits).count();
        jobs.split_off(..job_count).filter(|batch| !batch.is_empty())
    })
}

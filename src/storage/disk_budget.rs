//! Keeps a reserve of disk space free, because an agent loses turns when the disk is full.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::DecimalBytes;
use serde::Serialize;

use super::host_dir::HostDir;
use super::listing::Failure;
use super::origin::Origin;
use crate::config::ArchiveConfig;
use crate::platform::fs;
use crate::util::relative_path::RelPath;
use crate::util::text::format_count;

/// The disk space that archiving leaves free. On a small disk, the reserve is a tenth of its size.
const RESERVE_BYTES: u64 = 1_000_000_000;
/// The space that a file needs beyond its content: its last block, its directory, and its manifest and
/// index entries.
const FILE_OVERHEAD_BYTES: u64 = 16 << 10;
/// With space to spare, the disk is measured again after small files of this total size.
const CHECK_INTERVAL_BYTES: u64 = 1 << 20;
/// A host has this file while some of its files are skipped for lack of disk space.
const LOW_SPACE_MARKER: &str = "disk.short";

/// The disk that an archive is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Disk {
    pub free: u64,
    /// The bytes that archiving leaves free.
    pub reserve: u64,
    /// Whether files are being skipped for lack of space above the reserve.
    #[serde(rename = "is_short")]
    pub is_low_on_space: bool,
}

impl Disk {
    /// Measures the disk of the state directory in `config`. Reads no archived file, so it is cheap. A disk
    /// that does not report its size is never low on space.
    pub fn from_config(config: &ArchiveConfig) -> Self {
        // Only a host with a source has files that an ingest will retry.
        let hosts = Origin::load(&config.state_dir).ok().flatten().unwrap_or_default().hosts.into_keys();
        let mut roots =
            hosts.map(|host| HostDir::new(&config.state_dir, &host).root).chain([config.state_dir.clone()]);
        let disk = Self::from_directory(&config.state_dir)
            .filter(|_| fs::is_writable(&config.state_dir))
            .unwrap_or_default();
        Self {
            is_low_on_space: disk.is_low_on_space || roots.any(|root| root.join(LOW_SPACE_MARKER).exists()),
            ..disk
        }
    }

    /// Returns a warning for the user if the disk is low on space.
    pub fn warning(&self) -> Option<String> {
        self.is_low_on_space.then(|| format!("archiving is paused: {}", self.describe_shortage()))
    }

    /// Whether `bytes` more can be written in `directory` without using the reserve.
    pub(crate) fn has_space_for(directory: &Path, bytes: u64) -> bool {
        Self::from_directory(directory).is_none_or(|disk| disk.free.saturating_sub(disk.reserve) >= bytes)
    }

    /// Measures the disk that holds `directory`. Returns `None` if it does not report its size.
    fn from_directory(directory: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0)?;
        let (size, free) =
            (disk.f_blocks.saturating_mul(disk.f_frsize), disk.f_bavail.saturating_mul(disk.f_frsize));
        let reserve = RESERVE_BYTES.min(size / 10);
        Some(Self { free, reserve, is_low_on_space: free < reserve })
    }

    fn describe_shortage(&self) -> String {
        let (free, reserve) = (DecimalBytes(self.free), DecimalBytes(self.reserve));
        format!(
            "the disk has {free} free, and a reserve of {reserve} is left for the agents; free some space, then run `xa-archive ingest`"
        )
    }
}

/// The disk space that one run may use above the reserve.
pub struct DiskBudget {
    directory: PathBuf,
    is_constrained: bool,
    /// The estimated growth of the index once it has read what this run has written so far.
    pending_index_bytes: AtomicU64,
}

impl DiskBudget {
    /// Creates a budget for writing files of the given `sizes` in `directory`.
    pub fn new(directory: &Path, sizes: impl Iterator<Item = u64>) -> Self {
        // At worst a file is written, kept as a version, and indexed.
        let max_bytes = sizes.fold(0, |sum: u64, size| {
            sum.saturating_add(size.saturating_mul(3)).saturating_add(FILE_OVERHEAD_BYTES)
        });
        Self {
            directory: directory.into(),
            is_constrained: !Disk::has_space_for(directory, max_bytes),
            pending_index_bytes: AtomicU64::new(0),
        }
    }

    /// Whether some files may not fit. They must then be written one at a time.
    pub fn is_constrained(&self) -> bool {
        self.is_constrained
    }

    /// Accounts for writing `bytes`, of which `unindexed_bytes` are new to the index. Fails with
    /// [`InsufficientSpace`] if that would use the reserve.
    pub fn allocate(&self, bytes: u64, unindexed_bytes: u64) -> io::Result<()> {
        let index_bytes = unindexed_bytes / 2 + FILE_OVERHEAD_BYTES;
        let pending_bytes = self.pending_index_bytes.load(Ordering::Relaxed);
        let needed_bytes = bytes + index_bytes + if self.is_constrained { pending_bytes } else { 0 };
        // Unless the budget is constrained, only another program can have used up the space.
        let is_check_due = self.is_constrained
            || pending_bytes == 0
            || pending_bytes % CHECK_INTERVAL_BYTES + needed_bytes >= CHECK_INTERVAL_BYTES;
        if is_check_due && !Disk::has_space_for(&self.directory, needed_bytes) {
            return Err(io::Error::other(InsufficientSpace));
        }
        self.pending_index_bytes.fetch_add(index_bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Returns one failure that covers all of `skipped_paths`, or `None` if there are none.
    pub fn describe_skipped_files(&self, skipped_paths: &[&RelPath]) -> Option<Failure> {
        let first_path = skipped_paths.first()?;
        let file_count = format_count(skipped_paths.len(), "file");
        let shortage = Disk::from_directory(&self.directory).unwrap_or_default().describe_shortage();
        Some(Failure::new(first_path, format!("skipped {file_count} for lack of disk space: {shortage}")))
    }
}

/// Records for [`Disk::from_config`] that some files of `host_dir` were skipped for lack of space.
pub fn create_low_space_marker(host_dir: &HostDir) {
    // If even this cannot be written, the disk is reported as low on space without it.
    let _ = fs::open_to_append(&host_dir.root.join(LOW_SPACE_MARKER));
}

/// Records that no file of `host_dir` is waiting for disk space.
pub fn remove_low_space_marker(host_dir: &HostDir) {
    let _ = std::fs::remove_file(host_dir.root.join(LOW_SPACE_MARKER));
}

#[derive(Debug, thiserror::Error)]
#[error("there is not enough free disk space above the reserve")]
struct InsufficientSpace;

/// Whether `error` came from [`DiskBudget::allocate`].
pub fn is_insufficient_space(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<InsufficientSpace>())
}

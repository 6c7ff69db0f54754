//! Write access to the index. It may be used on any archive, and modifies no other file.

mod concurrent;
mod describe;
mod earlier_logs;
pub mod host_scan;
mod replay;
mod transcripts;

use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::host_scan::HostScope;
use super::report::IngestReport;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::{Index, IndexWriter, WritePermit};
use crate::platform::fs;
use crate::platform::lock::Lock;
use crate::storage::copy_status::CopyStatus;
use crate::storage::cursor::Change;
use crate::storage::host_dir::MANIFEST_FILE;
use crate::storage::listing::Failure;
use crate::storage::mirror::Mirror;
use crate::storage::origin::Origin;
use crate::views::Reader;

/// A [`Reader`] that holds the archive's lock, unless the archive is read-only and has no writers to wait
/// for.
pub struct IndexUpdater<'a> {
    reader: &'a mut Reader,
    lock: Option<Rc<Lock>>,
    permit: WritePermit,
    shows_progress: bool,
    host_scope: HostScope,
}

impl<'a> IndexUpdater<'a> {
    /// Waits for the lock, and creates the state directory if there is none.
    pub fn acquire(reader: &'a mut Reader, shows_progress: bool) -> Result<Self> {
        Self::acquire_with_scope(HostScope::All, reader, shows_progress)
    }

    /// Like [`Self::acquire`], for an updater that scans only the hosts of `host_scope`.
    pub fn acquire_with_scope(
        host_scope: HostScope,
        reader: &'a mut Reader,
        shows_progress: bool,
    ) -> Result<Self> {
        Self::from_lock(Lock::acquire(&reader.state.get_lock_path())?, host_scope, reader, shows_progress)
    }

    /// Waits for the lock if the state directory is writable, and otherwise continues without it.
    pub fn acquire_if_writable(reader: &'a mut Reader, shows_progress: bool) -> Result<Self> {
        if reader.state.is_writable() {
            Self::acquire(reader, shows_progress)
        } else {
            reader.state.load_removals(false)?;
            let permit = reader.index.permit_writes();
            Ok(Self { permit, reader, lock: None, shows_progress, host_scope: HostScope::All })
        }
    }

    /// Waits for the lock. Returns `None` if another process still holds it after `timeout`. The updater has
    /// [`HostScope::Sourced`].
    pub fn acquire_with_timeout(
        timeout: Duration,
        reader: &'a mut Reader,
        shows_progress: bool,
    ) -> Result<Option<Self>> {
        match Lock::acquire_with_timeout(&reader.state.get_lock_path(), timeout)? {
            Some(lock) => Self::from_lock(lock, HostScope::Sourced, reader, shows_progress).map(Some),
            None => Ok(None),
        }
    }

    /// Takes ownership of `lock`, and reloads what its previous holder may have changed.
    fn from_lock(
        lock: Lock,
        host_scope: HostScope,
        reader: &'a mut Reader,
        shows_progress: bool,
    ) -> Result<Self> {
        reader.state.set_origin(Origin::load(reader.state.path())?);
        reader.state.load_removals(true)?;
        let permit = reader.index.permit_writes();
        let mut updater = Self { permit, reader, lock: Some(Rc::new(lock)), shows_progress, host_scope };
        record_states_lost_by_rollback(&updater)?;
        let reader = &mut *updater.reader;
        let new_status = match reader.state.read_copy_status() {
            CopyStatus::Unmarked => Some(CopyStatus::Consistent),
            CopyStatus::CopiedWithIndex => {
                reader.index = Index::create_temporary()?;
                Index::remove(reader.state.path())?;
                Some(CopyStatus::RecoveryPending)
            }
            _ => None,
        };
        if let Some(status) = new_status {
            // On a full disk, the next lock holder tries again.
            let _ = status.write(&reader.state.get_lock_path());
        }
        if !reader.index.is_published() {
            let state_dir = reader.state.path();
            reader.index = match Index::open(state_dir)? {
                Some(index) => index,
                // A draft that came with a copied archive may be inconsistent.
                None if new_status.is_some() => Index::create_draft(state_dir)?,
                None => Index::resume_or_create_draft(state_dir)?,
            };
        }
        if host_scope == HostScope::All {
            // A damaged index is rebuilt, and on a full disk the files that can be archived matter more.
            let _ = updater.scan_all_hosts();
        }
        Ok(updater)
    }

    pub(super) fn reborrow(&mut self) -> IndexUpdater<'_> {
        IndexUpdater {
            permit: self.permit,
            reader: self.reader,
            lock: self.lock.clone(),
            shows_progress: self.shows_progress,
            host_scope: self.host_scope,
        }
    }

    pub fn get_index_writer(&self) -> IndexWriter<'_> {
        self.index.to_writer(self.permit)
    }

    pub fn is_locked(&self) -> bool {
        self.lock.is_some()
    }

    /// Starts an empty index. Readers keep the old one until this one is published.
    pub fn reset_index(&mut self) -> Result<()> {
        self.index = Index::create_draft(self.state.path())?;
        Ok(())
    }

    /// Runs `steps`. If they find the index corrupt, runs them once more on a new index.
    pub(super) fn run_with_index_recovery(
        &mut self,
        steps: impl Fn(&mut Self, &mut IngestReport) -> Result<()>,
    ) -> Result<IngestReport> {
        let mut report = IngestReport::default();
        let mut result = steps(self, &mut report);
        if result.as_ref().is_err_and(ArchiveError::is_corrupt_index) && !self.index.is_temporary() {
            report.notes.push("index.db was damaged, and has been rebuilt".into());
            result = self.reset_index().and_then(|()| steps(self, &mut report));
        }
        match result {
            // On a full disk, the files that failed matter most, so the index's error must not replace them.
            Err(error) if !report.mirror.failed.is_empty() => {
                report.mirror.failed.push(Failure::new(&"index.db".into(), error))
            }
            result => result?,
        }
        // The steps may have opened a new index.
        if let Some(seconds) = self.stalled_after {
            self.index.set_stall_threshold(seconds)?;
        }
        Ok(report)
    }

    /// Creates a progress bar for `bytes` of work. It is hidden for a small amount, or if progress is
    /// disabled.
    pub fn create_progress_bar(&self, message: &'static str, bytes: u64) -> ProgressBar {
        const MIN_PROGRESS_BYTES: u64 = 32 << 20;
        if !self.shows_progress || bytes < MIN_PROGRESS_BYTES {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
            .expect("a valid template");
        ProgressBar::new(bytes).with_style(style).with_message(message).with_finish(ProgressFinish::AndClear)
    }
}

/// Appends to each rolled-back manifest the lines that only the index still has. This happens when a backup
/// is restored over the archive, and must run before anything can discard the index.
fn record_states_lost_by_rollback(updater: &IndexUpdater) -> Result<()> {
    let index = &updater.index;
    let record = || {
        if updater.state.origin.is_none() || !updater.state.is_owned() || !index.is_published() {
            return Ok(());
        }
        for host_dir in updater.list_hosts_to_scan()?.iter().filter(|host_dir| host_dir.root.is_dir()) {
            let path = host_dir.get_manifest_path();
            let manifest = fs::ignore_not_found(fs::open(&path)).with_path(&path)?;
            let change = index
                .load_cursor(&host_dir.host, MANIFEST_FILE)?
                .detect_change_in_locked_file(manifest.as_ref())
                .with_path(&path)?;
            // An unfinished `forget` is itself rewriting the manifest.
            if change == Change::Rewritten && !index.has_pending_purge()? {
                let forgotten = index.load_forgotten(&host_dir.host)?;
                Mirror::new(host_dir, &forgotten)
                    .record_lost_states(index.list_archived_files(&host_dir.host)?)?;
            }
        }
        Ok(())
    };
    match record() {
        // A damaged index is rebuilt by the steps that follow.
        Err(ArchiveError::Index(_)) => Ok(()),
        result => result,
    }
}

impl Deref for IndexUpdater<'_> {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        self.reader
    }
}

impl DerefMut for IndexUpdater<'_> {
    fn deref_mut(&mut self) -> &mut Reader {
        self.reader
    }
}

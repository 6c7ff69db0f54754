//! Decides which hosts an ingest scans.
//!
//! An archive may have thousands of hosts with no source directory: the jobs that were pulled or imported once.
//! Only a holder of the archive's lock writes their files. So once the index has read them all, a refresh skips
//! them until a writer that scans every host takes the lock, or the `hosts/` directory changes.

use super::{IndexUpdater, record_states_lost_by_rollback};
use crate::error::Result;
use crate::platform::fs::{self, FileMetadata};
use crate::storage::host_dir::{HOSTS_DIR, HostDir};

/// Which hosts an [`IndexUpdater`] scans for changes.
#[derive(Clone, Copy, PartialEq)]
pub enum HostScope {
    All,
    /// Those with a source directory, provided that the index is up to date with the others.
    Sourced,
}

impl IndexUpdater<'_> {
    /// Lists the hosts whose files may differ from the index, the local one last.
    pub fn list_hosts_to_scan(&self) -> Result<Vec<HostDir>> {
        Ok(if self.skips_sourceless_hosts()? {
            self.state.list_sourced_host_dirs()
        } else {
            self.state.list_host_dirs()
        })
    }

    pub(super) fn skips_sourceless_hosts(&self) -> Result<bool> {
        Ok(self.host_scope == HostScope::Sourced && self.has_indexed_all_hosts()?)
    }

    fn has_indexed_all_hosts(&self) -> Result<bool> {
        let Some(current) = self.read_hosts_metadata() else { return Ok(false) };
        Ok(self.index.load_hosts_metadata()? == Some(current))
    }

    fn read_hosts_metadata(&self) -> Option<FileMetadata> {
        self.state.path().join(HOSTS_DIR).metadata().ok().as_ref().map(fs::to_file_metadata)
    }

    /// Makes this updater scan every host, and so every later one until [`Self::mark_all_hosts_indexed`] is called.
    pub fn scan_all_hosts(&mut self) -> Result<()> {
        let was_skipping = self.skips_sourceless_hosts()?;
        self.host_scope = HostScope::All;
        if was_skipping {
            record_states_lost_by_rollback(self)?;
        }
        if self.is_locked() && self.index.load_hosts_metadata()?.is_some() {
            self.get_index_writer().save_hosts_metadata(None)?;
        }
        Ok(())
    }

    /// Records that the index has read the log and the manifest of every host.
    pub fn mark_all_hosts_indexed(&self) -> Result<()> {
        match self.read_hosts_metadata() {
            Some(current) if !self.has_indexed_all_hosts()? => {
                self.get_index_writer().save_hosts_metadata(Some(current))
            }
            _ => Ok(()),
        }
    }
}

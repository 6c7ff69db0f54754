//! Everything that changes an archive. An [`IndexUpdater`] may change the index; only an [`ArchiveWriter`]
//! may change the authoritative files.

pub mod artifacts;
pub mod conflicts;
pub mod forgetting;
mod inbox;
pub mod indexer;
pub mod mirror;
pub mod ownership;
mod pending_work;
pub mod pipeline;
pub mod reconcile;
pub mod report;
mod repositories;
pub mod secret_removal;
mod snapshots;
pub mod turn;

use std::ops::{Deref, DerefMut};

use self::indexer::IndexUpdater;
use crate::error::{ArchiveError, Result};

/// An [`IndexUpdater`] that holds the lock on an archive that serves this machine. Only
/// [`IndexUpdater::require_write_access`] creates one.
pub struct ArchiveWriter<'a>(IndexUpdater<'a>);

impl IndexUpdater<'_> {
    /// Returns write access to the archive's files. Fails if the archive is read-only, or serves another
    /// machine or another directory of an agent.
    pub fn require_write_access(&mut self) -> Result<ArchiveWriter<'_>> {
        self.state.require_ownership()?;
        if !self.is_locked() {
            return Err(ArchiveError::ReadOnly(self.state.path().into()));
        }
        Ok(ArchiveWriter(self.reborrow()))
    }
}

impl<'a> Deref for ArchiveWriter<'a> {
    type Target = IndexUpdater<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for ArchiveWriter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

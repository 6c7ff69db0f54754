//! Extends a large copy after comparing only its first and last block with the source.
//!
//! A rewrite that moves any byte changes the last block. One that preserves every length does not, so the
//! manifest marks the file `uncompared` until a full comparison. No archived byte changes either way.

use std::io;

use super::bytes::copy_from_offset;
use super::{CopyJob, Mirror, WrittenFile};
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::disk_budget::DiskBudget;
use crate::storage::plan::{Action, ArchivedFile};
use crate::storage::running_hash::RunningHash;

const COMPARED_BLOCK_BYTES: u64 = 32 << 10;

impl Mirror<'_> {
    /// With `is_enabled`, a large source that has grown is compared only at its first and last block.
    pub fn with_fast_append(self, is_enabled: bool) -> Self {
        Self { uses_fast_append: is_enabled, ..self }
    }

    /// Appends the new bytes of `source` to the copy after comparing only the first and last block. Returns
    /// `None`, with nothing written, if the source may have changed in any other way.
    pub(super) fn try_fast_append(
        &self,
        job: &CopyJob,
        source: &RandomAccessReader,
        metadata: FileMetadata,
        budget: &DiskBudget,
    ) -> io::Result<Option<WrittenFile>> {
        let Some(archived) = &job.archived else { return Ok(None) };
        if !self.uses_fast_append || metadata.len <= archived.source.len {
            return Ok(None);
        }
        let target = self.host_dir.get_copy_path(&job.path);
        let copy_len = archived.source.len;
        let Some(copy_file) = fs::ignore_not_found(fs::open(&target))? else { return Ok(None) };
        let copy = RandomAccessReader::from_file(copy_file)?;
        if copy.len != copy_len || self.host_dir.count_versions(&job.path)? != archived.versions as usize {
            return Ok(None);
        }
        let Some(mut hash) = RunningHash::resume(archived, &copy)? else { return Ok(None) };
        for range in [0..COMPARED_BLOCK_BYTES, copy_len - COMPARED_BLOCK_BYTES..copy_len] {
            if copy.read_range(range.clone())? != source.read_range(range)? {
                return Ok(None);
            }
        }
        budget.allocate(metadata.len - copy_len, metadata.len - copy_len)?;
        copy_from_offset(
            source,
            copy_len,
            metadata,
            &fs::open_to_append(&target)?,
            &mut hash,
            &indicatif::ProgressBar::hidden(),
        )?;
        let extended = ArchivedFile::new(job.path.clone(), metadata, &hash, archived.versions);
        let archived = ArchivedFile { uncompared: true, ..extended };
        Ok(Some(WrittenFile { archived, action: Action::Extend, staged: None, target }))
    }
}

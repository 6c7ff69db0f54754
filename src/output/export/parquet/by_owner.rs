//! Encodes a table as separate Parquet files for each conversation or session, for `sync --tables`.

use std::io;

use rayon::prelude::*;

use super::batch::Batch;
use crate::error::{ArchiveError, IoResultExt};
use crate::index::export::{CellValue, HostTable, OwnerFiles, Table};
use crate::output::export::Export;
use crate::redaction::Redaction;
use crate::storage::removal::FILLER;

/// An owner's rows are split into files of this size before compression. As it grows, only the last file changes.
const MAX_FILE_BYTES: usize = 4 << 20;
/// The last batches of this many owners, or of this size in total, are encoded in parallel.
const MAX_PENDING_OWNERS: usize = 256;
const MAX_PENDING_BYTES: usize = 4 << 20;

impl Export<'_> {
    /// Calls `visit` with the masked files of each owner of the rows in `selection`. Ignores `self.query`.
    pub fn encode_by_owner<E: From<ArchiveError>>(
        &self,
        selection: HostTable,
        visit: &mut dyn FnMut(OwnerFiles) -> Result<(), E>,
    ) -> Result<(), E> {
        let (table, redaction) = (selection.table, self.archive.redaction());
        let overwritten_text = char::from(FILLER).to_string().repeat(4);
        let mut finish_owners = |owners: Vec<(OwnerFiles, Batch)>| {
            let encode_last_batch = |(mut owner, batch): (OwnerFiles, Batch)| {
                owner.files.push(encode_batch(batch, table, redaction)?);
                Ok(owner)
            };
            let encoded: Result<Vec<_>, ArchiveError> =
                owners.into_par_iter().map(encode_last_batch).collect();
            encoded?.into_iter().try_for_each(&mut *visit)
        };
        let mut current: Option<(OwnerFiles, Batch)> = None;
        let (mut pending, mut pending_bytes) = (Vec::new(), 0);
        self.archive.index.for_each_host_row(selection, |row| {
            let CellValue::Text(id) = row.cells[table.get_owner_column()] else { return Ok(()) };
            if let Some((owner, batch)) = current.take_if(|(owner, _)| owner.owner_id != id) {
                pending_bytes += batch.byte_count() + owner.files.iter().map(Vec::len).sum::<usize>();
                pending.push((owner, batch));
                if pending.len() == MAX_PENDING_OWNERS || pending_bytes >= MAX_PENDING_BYTES {
                    finish_owners(std::mem::take(&mut pending))?;
                    pending_bytes = 0;
                }
            }
            let (owner, batch) = current.get_or_insert_with(|| {
                (
                    OwnerFiles { owner_id: id.into(), files: Vec::new(), has_overwritten_text: false },
                    Batch::new(table),
                )
            });
            if batch.byte_count() >= MAX_FILE_BYTES {
                owner.files.push(encode_batch(
                    std::mem::replace(batch, Batch::new(table)),
                    table,
                    redaction,
                )?);
            }
            owner.has_overwritten_text |= row
                .cells
                .iter()
                .any(|cell| matches!(cell, CellValue::Text(text) if text.contains(&overwritten_text)));
            self.push_row(batch, table, row.cells);
            Ok::<_, E>(())
        })?;
        pending.extend(current);
        finish_owners(pending)
    }
}

fn encode_batch(batch: Batch, table: Table, redaction: Redaction) -> Result<Vec<u8>, ArchiveError> {
    let mut file = Vec::new();
    let result = batch.write(&mut file, redaction).map_err(io::Error::other);
    result.map(|()| file).with_path(table.to_string().as_ref())
}

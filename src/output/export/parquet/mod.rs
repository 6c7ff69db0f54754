//! Exports the tables as Parquet, partitioned by host and month. One thread reads the index and groups rows
//! into batches; the others mask, compress and write one file per batch.

mod batch;
mod by_owner;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};

use chrono::{DateTime, Datelike};
use rayon::prelude::*;
use walkdir::WalkDir;

use self::batch::Batch;
use super::destination::write_directory;
use super::{Export, OutputError};
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::export::{CellValue, ColumnType, Table};
use crate::platform::fs;
use crate::storage::host_dir::LOCAL_HOST;

/// When a table's batches exceed this size in total, the largest is written.
const MAX_BUFFERED_BYTES: usize = 16 << 20;
/// The year and month of a row that has no time.
const UNDATED: Month = (0, 0);

type Month = (i32, u32);

impl Export<'_> {
    /// Writes `directory/TABLE/host=NAME/month=YYYY-MM/part-N.parquet`, replacing an earlier export.
    pub fn write_parquet(&self, directory: &Path) -> Result<()> {
        self.archive.verify_sessions(self.query)?;
        self.check_replaceable(directory)?;
        write_directory(self.archive.config(), directory, |staged| {
            let (sender, receiver) = sync_channel::<(PathBuf, Batch)>(4);
            let redaction = self.archive.redaction();
            let write = move |(file, batch): (PathBuf, Batch)| {
                batch.write(fs::open_to_append(&staged.join(file))?, redaction).map_err(io::Error::other)
            };
            std::thread::scope(|scope| {
                let writers = scope.spawn(move || receiver.into_iter().par_bridge().try_for_each(write));
                let read_result = self.archive.with_snapshot(move || {
                    self.tables.iter().try_for_each(|table| self.send_table(*table, &sender))
                });
                // A failed write also stops the reader, so the write error is the one to report.
                writers.join().expect("a writer does not panic")?;
                read_result
            })
        })
    }

    /// Reads the rows of `table`, groups them by host and month, and sends each batch with its file name to
    /// `sender`.
    fn send_table(&self, table: Table, sender: &SyncSender<(PathBuf, Batch)>) -> Result<(), OutputError> {
        let mut part_count = 0;
        let mut send = |((host, (year, month)), batch): ((String, Month), Batch)| {
            let host = self.get_exported_host_name(&host);
            let file = format!("{table}/host={host}/month={year:04}-{month:02}/part-{part_count}.parquet");
            part_count += 1;
            sender.send((file.into(), batch)).map_err(|_| io::Error::other("the writers have stopped"))
        };
        let mut open_batches: BTreeMap<(String, Month), Batch> = BTreeMap::new();
        let mut buffered_bytes = 0;
        let mut is_empty = true;
        self.archive.for_each_table_row(table, self.query, |row| {
            let batch = open_batches
                .entry((row.host.into(), get_utc_month(row.ts)))
                .or_insert_with(|| Batch::new(table));
            buffered_bytes -= batch.byte_count();
            self.push_row(batch, table, row.cells);
            buffered_bytes += batch.byte_count();
            is_empty = false;
            if buffered_bytes > MAX_BUFFERED_BYTES {
                let largest = open_batches
                    .iter()
                    .max_by_key(|(_, batch)| batch.byte_count())
                    .map(|(key, _)| key.clone());
                let largest =
                    largest.and_then(|key| open_batches.remove_entry(&key)).expect("a batch was just filled");
                buffered_bytes -= largest.1.byte_count();
                send(largest)?;
            }
            Ok::<_, OutputError>(())
        })?;
        // Readers fail on a table without files, so an empty one gets a file with only its schema.
        if is_empty {
            open_batches.insert((LOCAL_HOST.into(), UNDATED), Batch::new(table));
        }
        Ok(open_batches.into_iter().try_for_each(send)?)
    }

    /// Appends `cells`, a row of `table`, to `batch`.
    fn push_row(&self, batch: &mut Batch, table: Table, cells: Vec<CellValue>) {
        for (index, datum) in cells.into_iter().enumerate() {
            match (datum, table.columns()[index].1) {
                (CellValue::Text(_), kind @ ColumnType::Json) => {
                    batch.push(index, CellValue::Text(&self.to_masked_json(datum, kind).to_string()))
                }
                _ => batch.push(index, datum),
            }
        }
    }

    /// Fails unless `directory` is missing, empty, or an earlier export of this archive's hosts. Anything
    /// else in it may be the only copy.
    fn check_replaceable(&self, directory: &Path) -> Result<()> {
        if directory.is_file() {
            return Err(ArchiveError::DestinationIsFile(directory.into()));
        }
        if !directory.exists() {
            return Ok(());
        }
        let hosts = self.archive.hosts()?;
        let is_known_host = |name: &str| {
            hosts
                .iter()
                .map(String::as_str)
                .chain([LOCAL_HOST])
                .any(|host| self.get_exported_host_name(host) == name)
        };
        let is_exported_file = |file: &Path| match file.to_string_lossy().split('/').collect::<Vec<_>>()[..] {
            [table, host, month, part] => {
                table.parse::<Table>().is_ok()
                    && host.strip_prefix("host=").is_some_and(is_known_host)
                    && month.starts_with("month=")
                    && part.starts_with("part-")
            }
            _ => false,
        };
        for entry in WalkDir::new(directory).min_depth(1) {
            let entry = entry.map_err(io::Error::from).with_path(directory)?;
            let file = entry.path().strip_prefix(directory).unwrap_or(directory);
            if !entry.file_type().is_dir() && !is_exported_file(file) {
                let directory = directory.display();
                let file = file.display();
                return Err(ArchiveError::DestinationNotEmpty {
                    directory: directory.to_string(),
                    file: file.to_string(),
                });
            }
        }
        Ok(())
    }
}

/// Returns the year and month of `ts` in UTC, so that every machine partitions a row the same way.
fn get_utc_month(ts: Option<f64>) -> Month {
    let time = ts.and_then(|ts| DateTime::from_timestamp(ts.floor() as i64, 0));
    time.filter(|time| (1..=9999).contains(&time.year())).map_or(UNDATED, |time| (time.year(), time.month()))
}

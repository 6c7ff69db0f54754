//! The SQLite index, and all SQL.

pub mod commits;
mod conversation_labels;
pub mod conversations;
mod count;
pub mod coverage;
mod duplicates;
pub mod export;
pub mod file_change_rows;
pub mod file_changes;
pub mod file_summary;
pub mod files;
pub mod filter;
pub mod fold;
pub mod history_segments;
mod hosts;
pub mod liveness;
mod math;
mod open;
pub mod passages;
mod previews;
pub mod progress;
pub mod projects;
pub mod query;
mod replayed_replies;
pub mod rows;
pub mod secret_scans;
pub mod selector;
mod selector_matches;
pub mod sessions;
mod shared_titles;
pub mod snapshots;
pub mod sql;
pub mod stats;
mod usage;
mod word_index;
mod write;

use std::ops::Deref;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::storage::cursor::Cursor;
use crate::util::json::to_compact_json;

pub struct Index {
    db: Connection,
    storage: open::IndexStorage,
    /// Unique in this process.
    connection_id: u64,
}

/// A value that differs after any change to an [`Index`], by any process.
#[derive(Clone, Copy, PartialEq)]
pub struct IndexRevision {
    connection_id: u64,
    data_version: i64,
    own_change_count: u64,
}

/// Permission to modify an [`Index`]. Creating it takes `&mut Index`, which read-only code never has.
#[derive(Clone, Copy)]
pub struct WritePermit(());

/// An [`Index`] with the methods that change its rows.
#[derive(Clone, Copy)]
pub struct IndexWriter<'a>(&'a Index);

/// A transaction of its own, or else a part of the caller's.
pub struct JoinedTransaction<'a>(Option<Transaction<'a>>);

impl JoinedTransaction<'_> {
    /// Commits a transaction of its own, and leaves the caller's open.
    pub fn commit(self) -> Result<()> {
        Ok(self.0.map_or(Ok(()), Transaction::commit)?)
    }
}

impl Deref for IndexWriter<'_> {
    type Target = Index;

    fn deref(&self) -> &Index {
        self.0
    }
}

impl Index {
    pub fn permit_writes(&mut self) -> WritePermit {
        WritePermit(())
    }

    pub fn to_writer(&self, _permit: WritePermit) -> IndexWriter<'_> {
        IndexWriter(self)
    }

    /// Starts a transaction that covers every call on this index until it is committed or dropped.
    pub fn begin_transaction(&self) -> Result<Transaction<'_>> {
        self.enlarge_cache()?;
        Ok(Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?)
    }

    /// Like [`Self::begin_transaction`], but joins a transaction that is already open.
    pub fn begin_transaction_unless_open(&self) -> Result<JoinedTransaction<'_>> {
        Ok(JoinedTransaction(self.db.is_autocommit().then(|| self.begin_transaction()).transpose()?))
    }

    /// Starts a read transaction, so that every call sees one snapshot and takes no lock of its own. Returns
    /// `None` if a transaction is already open.
    pub fn begin_read_transaction(&self) -> Result<Option<Transaction<'_>>> {
        if !self.db.is_autocommit() {
            return Ok(None);
        }
        Ok(Some(self.db.unchecked_transaction()?))
    }

    /// Enlarges SQLite's page cache, for work that reads the same pages repeatedly.
    pub fn enlarge_cache(&self) -> Result<()> {
        Ok(self.db.execute_batch("PRAGMA cache_size = -16000")?)
    }

    pub fn read_revision(&self) -> Result<IndexRevision> {
        Ok(IndexRevision {
            connection_id: self.connection_id,
            data_version: self.db.pragma_query_value(None, "data_version", |row| row.get(0))?,
            own_change_count: self.db.total_changes(),
        })
    }

    /// Runs SQLite's integrity check and returns its error messages.
    pub fn check_integrity(&self) -> Result<Vec<String>> {
        let mut errors: Vec<String> = self.query_column("PRAGMA integrity_check", [])?;
        errors.retain(|line| line != "ok");
        Ok(errors)
    }

    /// Whether the first ingest has finished. Until then, query results would be partial.
    pub fn is_complete(&self) -> Result<bool> {
        self.query_exists("SELECT 1 FROM cursors WHERE host = '' AND file = 'complete'", [])
    }

    /// Loads the read position in `file` of `host`, or the start if none is saved.
    pub fn load_cursor(&self, host: &str, file: &str) -> Result<Cursor> {
        Ok(self.load_saved_state(host, file)?.unwrap_or_default())
    }

    /// Loads the value that [`IndexWriter::save_cursor`] saved for `host` and `file`.
    fn load_saved_state<T: DeserializeOwned>(&self, host: &str, file: &str) -> Result<Option<T>> {
        Ok(self.query_json("SELECT cursor FROM cursors WHERE host = ? AND file = ?", [host, file])?.pop())
    }

    /// Lists every host that has indexed data.
    pub fn list_hosts(&self) -> Result<Vec<String>> {
        self.query_column("SELECT DISTINCT host FROM cursors WHERE host <> ''", [])
    }

    /// Counts the damaged lines in the `problems` table.
    pub fn count_problems(&self) -> Result<i64> {
        Ok(self.query_value("SELECT count(*) FROM problems", [])?.unwrap_or(0))
    }

    /// Runs `sql` and converts each row with `read_row`.
    fn query_rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(parameters, read_row)?.collect::<Result<_, _>>()?)
    }

    /// Runs `sql` and returns the first column of each row.
    fn query_column<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        self.query_rows(sql, parameters, |row| row.get(0))
    }

    /// Runs `sql` and returns the first column of the first row; `None` for no row and for null.
    fn query_value<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(parameters, |row| row.get(0)).optional()?.flatten())
    }

    /// Whether `sql` returns any row.
    fn query_exists(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.db.prepare_cached(sql)?.exists(parameters)?)
    }

    /// Runs `sql` and deserializes the first column of each row. Skips null and invalid JSON.
    fn query_json<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        Ok(self.query_rows(sql, parameters, |row| parse_json_column(row, 0))?.into_iter().flatten().collect())
    }
}

impl IndexWriter<'_> {
    /// Records that the first ingest has finished.
    pub fn mark_complete(&self) -> Result<()> {
        if self.is_complete()? { Ok(()) } else { self.save_cursor("", "complete", &Cursor::default()) }
    }

    /// Saves `cursor`, a read position or other progress state, under `host` and `file`.
    pub fn save_cursor(&self, host: &str, file: &str, cursor: &impl Serialize) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)",
            [host, file, &to_compact_json(cursor)],
        )
    }

    /// Records a damaged line. Returns 1 if the problem is new, else 0.
    pub fn add_problem(&self, host: &str, path: &str, offset: u64, cause: &str) -> Result<usize> {
        self.execute_and_count(
            "INSERT OR IGNORE INTO problems VALUES (?, ?, ?, ?)",
            (host, path, offset as i64, cause),
        )
    }

    /// Executes the statement `sql`.
    fn execute(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.execute_and_count(sql, parameters).map(drop)
    }

    /// Executes the statement `sql` and returns the number of changed rows.
    fn execute_and_count(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(parameters)?)
    }
}

/// Borrows `column` of `row` as text; `None` for null.
fn get_text_column<'a>(row: &'a Row, column: usize) -> rusqlite::Result<Option<&'a str>> {
    Ok(row.get_ref(column)?.as_str_or_null()?)
}

/// Deserializes `column` of `row`; `None` for null or invalid JSON.
fn parse_json_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    Ok(get_text_column(row, column)?.and_then(|json| serde_json::from_str(json).ok()))
}

/// Reads the generation, offset and length in the three columns from `column` on.
fn read_record_location(row: &Row, column: usize) -> rusqlite::Result<rows::RecordLocation> {
    let get_integer = |index| row.get::<_, i64>(column + index).map(|value| value as usize);
    Ok(rows::RecordLocation {
        generation: get_integer(0)?,
        offset: get_integer(1)? as u64,
        length: get_integer(2)?,
    })
}

/// Parses `column` of `row` as an enum; `None` for null or an unknown word.
fn parse_enum_column<T: std::str::FromStr>(row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    Ok(get_text_column(row, column)?.and_then(|word| word.parse().ok()))
}

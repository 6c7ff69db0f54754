//! Exports the archive as files for other programs and for people.

pub mod destination;
mod jsonl;
mod markdown;
mod ordered_output;
mod parquet;

use std::io;

use crate::error::ArchiveError;
use crate::index::export::Table;
use crate::index::query::Query;
use crate::redaction::reader::RedactingReader;
use crate::storage::host_dir::LOCAL_HOST;

/// Why a report or an export could not be written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// What to export.
pub struct Export<'a> {
    pub archive: &'a RedactingReader<'a>,
    pub query: &'a Query,
    /// For JSONL and Parquet.
    pub tables: &'a [Table],
    /// The name that replaces the host `local` in tables, so that exports from several machines can be
    /// combined.
    pub local_name: Option<&'a str>,
}

impl Export<'_> {
    /// Returns `host`, or `local_name` if that is set and `host` is `local`.
    fn get_exported_host_name<'a>(&'a self, host: &'a str) -> &'a str {
        self.local_name.filter(|_| host == LOCAL_HOST).unwrap_or(host)
    }
}

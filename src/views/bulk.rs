//! Reading the archive in bulk, for reports and exports.

use super::Reader;
use crate::error::{ArchiveError, Result};
use crate::index::export::{Table, TableRow};
use crate::index::query::{Query, SessionRow};

const BATCH_SIZE: usize = 256;

impl Reader {
    /// Calls `visit` with each row of `table` that belongs to a session matching `query`, in constant memory.
    /// Ignores the sort order and limit of `query`.
    pub(crate) fn for_each_table_row<E: From<ArchiveError>>(
        &self,
        table: Table,
        query: &Query,
        visit: impl FnMut(TableRow) -> Result<(), E>,
    ) -> Result<(), E> {
        self.index.for_each_table_row(table, query, visit)
    }

    /// Calls `visit` with batches of the sessions matching `query`, so that their files can be read in
    /// parallel.
    pub(crate) fn for_each_session_batch<E: From<ArchiveError>>(
        &self,
        query: &Query,
        mut visit: impl FnMut(Vec<SessionRow>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut batch = Vec::new();
        self.each_session(query, |row| {
            batch.push(row);
            if batch.len() < BATCH_SIZE { Ok(()) } else { visit(std::mem::take(&mut batch)) }
        })?;
        visit(batch)
    }

    /// Runs `read` in one read transaction, so that its queries are consistent during a concurrent ingest.
    pub(crate) fn with_snapshot<T, E: From<ArchiveError>>(
        &self,
        read: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.index.enlarge_cache()?;
        let _transaction = self.index.begin_read_transaction()?;
        let outer_locators = self.locators.replace(Some(Default::default()));
        let result = read();
        self.locators.replace(outer_locators);
        result
    }

    /// Returns the ids of the conversations of session `row` that have archived data, oldest first.
    pub fn archived_conversations(&self, row: &SessionRow) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for id in self.load_session(row)?.list_conversations() {
            if let Some(conversation) = self.index.find_conversation(&row.host, &id)? {
                ids.push(conversation.id);
            }
        }
        Ok(ids)
    }

    /// Returns the name of every host that has indexed data.
    pub fn hosts(&self) -> Result<Vec<String>> {
        self.index.list_hosts()
    }
}

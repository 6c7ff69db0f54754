//! The cache of secret scans, and the other queries that masking needs.

use std::collections::HashSet;

use rusqlite::functions::FunctionFlags;
use rusqlite::{params, params_from_iter};

use super::filter::Filter;
use super::filter::sql::build_conversation_condition;
use super::{Index, IndexWriter};
use crate::error::Result;
use crate::storage::host_dir::format_qualified_id;

/// The scan of one source of a host.
pub struct SecretScanRow {
    pub host: String,
    pub source: String,
    pub scan_json: String,
}

impl Index {
    /// Loads the scans that `scanner_version` made.
    pub fn load_secret_scans(&self, scanner_version: &str) -> Result<Vec<SecretScanRow>> {
        let select = "SELECT host, source, scan_json FROM secret_scans WHERE scanner_version = ?";
        self.query_rows(select, [scanner_version], |row| {
            Ok(SecretScanRow { host: row.get(0)?, source: row.get(1)?, scan_json: row.get(2)? })
        })
    }

    /// Loads the JSON of the scan that `scanner_version` made of one `source`.
    pub fn load_secret_scan(
        &self,
        host: &str,
        source: &str,
        scanner_version: &str,
    ) -> Result<Option<String>> {
        let select =
            "SELECT scan_json FROM secret_scans WHERE host = ? AND source = ? AND scanner_version = ?";
        self.query_value(select, [host, source, scanner_version])
    }

    /// Lists the host, path and conversation id of each file that belongs to one conversation.
    pub fn list_file_owners(&self) -> Result<Vec<(String, String, String)>> {
        let select =
            "SELECT f.host, f.path, c.id FROM files f JOIN all_conversations c USING (conversation_key)";
        self.query_rows(select, [], |row| row.try_into())
    }

    /// Lists the selectors of the conversations of the sessions that match `filter`; `None` for the default
    /// filter.
    pub fn list_conversation_selectors(&self, filter: &Filter) -> Result<Option<HashSet<String>>> {
        let mut parameters = Vec::new();
        let condition = build_conversation_condition("c.conversation_key", filter, &mut parameters);
        if condition.is_empty() {
            return Ok(None);
        }
        let select = format!("SELECT c.host, c.id FROM all_conversations c WHERE true {condition}");
        let ids: Vec<(String, String)> =
            self.query_rows(&select, params_from_iter(parameters), |row| row.try_into())?;
        Ok(Some(ids.iter().map(|(host, id)| format_qualified_id(host, id)).collect()))
    }

    /// Registers `mask` as the SQL function `mask_secrets`, which [`Filter::Masked`] calls.
    pub fn register_mask(&self, mask: impl Fn(&str) -> String + Send + 'static) -> Result<()> {
        Ok(self.db.create_scalar_function("mask_secrets", 1, FunctionFlags::SQLITE_UTF8, move |context| {
            Ok(context.get_raw(0).as_str().ok().map(&mask))
        })?)
    }
}

impl IndexWriter<'_> {
    /// Saves `scans`, except those of files that have been forgotten or changed since.
    pub fn save_secret_scans(&self, scanner_version: &str, scans: &[SecretScanRow]) -> Result<()> {
        let transaction = self.begin_transaction()?;
        for SecretScanRow { host, source, scan_json } in scans {
            let replace = "REPLACE INTO secret_scans SELECT ?1, ?2, ?3, ?4 WHERE ?2 NOT LIKE 'mirror/%'
                OR EXISTS (SELECT 1 FROM files WHERE host = ?1 AND path = substr(?2, 8)
                  AND versions || ' ' || hash = ?4 ->> '$.fingerprint')";
            self.execute(replace, params![host, source, scanner_version, scan_json])?;
        }
        Ok(transaction.commit()?)
    }
}

//! Queries that find the few relevant hosts without reading a row of each.

use super::{Index, IndexWriter};
use crate::error::Result;
use crate::platform::fs::FileMetadata;
use crate::storage::host_dir::HOSTS_DIR;

impl Index {
    /// Loads the metadata that the `hosts/` directory had when the index was last up to date with every host.
    pub fn load_hosts_metadata(&self) -> Result<Option<FileMetadata>> {
        Ok(self.load_saved_state::<Option<FileMetadata>>("", HOSTS_DIR)?.flatten())
    }

    /// Lists the hosts that have a session in the state `live`.
    pub fn list_hosts_with_live_sessions(&self) -> Result<Vec<String>> {
        let select =
            "SELECT DISTINCT host FROM sessions WHERE state IN ('live', 'unknown') AND +state = 'live'";
        self.query_column(select, [])
    }
}

impl IndexWriter<'_> {
    pub fn save_hosts_metadata(&self, metadata: Option<FileMetadata>) -> Result<()> {
        self.save_cursor("", HOSTS_DIR, &metadata)
    }
}

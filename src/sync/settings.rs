//! `sync/settings.json`: what a sync remembers of its options, for each store.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::object::create_random_id;
use super::store::Endpoint;
use crate::error::{IoResultExt, Result};
use crate::platform::{fs, process};
use crate::storage::origin::Origin;
use crate::storage::sync_directory::SyncDirectory;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The store that was used last.
    pub url: Option<String>,
    /// Identifies this archive in the store's claims.
    pub writer_id: String,
    /// Where `writer_id` was last used.
    machine: String,
    claude_dir: PathBuf,
    pub stores: BTreeMap<String, StoreSettings>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreSettings {
    pub host: Option<String>,
    pub identity: Option<PathBuf>,
    /// The public keys that the user has given. The store's own list never adds to them.
    pub recipients: BTreeSet<String>,
    pub is_unencrypted: bool,
    /// Whether this machine also writes Parquet tables.
    pub writes_tables: bool,
    pub endpoint: Endpoint,
    /// The locations of the claims that had no rival when they were written.
    pub confirmed_claims: BTreeSet<String>,
}

impl Settings {
    pub fn load(directory: &SyncDirectory) -> Result<Self> {
        let path = directory.get_settings_path();
        Ok(fs::ignore_not_found(fs::read_json(&path)).with_path(&path)?.unwrap_or_default())
    }

    /// Writes the settings unless they are unchanged.
    pub fn save(&self, directory: &SyncDirectory) -> Result<()> {
        if Self::load(directory)? == *self {
            return Ok(());
        }
        let path = directory.get_settings_path();
        let json = serde_json::to_string_pretty(self).map_err(std::io::Error::from).with_path(&path)?;
        fs::write_atomically(&path, (json + "\n").as_bytes()).with_path(&path)
    }

    /// Creates a writer id on first use, and again in a copy of the archive that another machine has adopted.
    pub fn bind_to_origin(&mut self, origin: &Origin) {
        if !origin.serves_machine(&self.machine) || origin.claude_dir != self.claude_dir {
            self.writer_id = create_random_id();
        }
        self.machine = process::MACHINE_ID.clone();
        self.claude_dir = origin.claude_dir.clone();
    }
}

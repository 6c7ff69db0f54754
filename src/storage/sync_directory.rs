//! `sync/`: the settings and the key of `sync`, and the state of the pushes that follow sessions.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::scrub;
use crate::error::{IoResultExt, Result};
use crate::platform::fs;

/// Exists after `setup --sync`.
const AUTOMATIC_FILE: &str = "automatic";
/// Has the cause while the last automatic push has failed, or the last sync has not found its store.
const FAILURE_FILE: &str = "failure";
/// Has the message about a removal that an automatic push made, until `sync` prints it.
const MESSAGE_FILE: &str = "message";
const CATALOG_PREFIX: &str = "catalog-";

pub struct SyncDirectory(pub PathBuf);

impl SyncDirectory {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("sync"))
    }

    pub fn get_settings_path(&self) -> PathBuf {
        self.0.join("settings.json")
    }

    /// The default key. No listing includes a file with this extension.
    pub fn get_identity_path(&self) -> PathBuf {
        self.0.join("identity.key")
    }

    pub fn get_lock_path(&self) -> PathBuf {
        self.0.join("sync.lock")
    }

    pub fn get_catalog_path(&self, url: &str) -> PathBuf {
        self.0.join(format!("{CATALOG_PREFIX}{}.jsonl", hash_url(url)))
    }

    /// The file that lists the removals which were pulled from the store at `url`.
    pub fn get_removals_path(&self, url: &str) -> PathBuf {
        self.0.join(format!("removals-{}.json", hash_url(url)))
    }

    /// Whether any store has been pushed to or pulled from.
    pub fn has_stores(&self) -> bool {
        self.iter_catalog_paths().next().is_some()
    }

    /// Overwrites with zeros the hashes that the catalogs have of `paths` of `host`, since they would confirm a
    /// guess at a removed secret. The next sync computes the new ones.
    pub fn erase_file_hashes(&self, host: &str, paths: &HashSet<&str>) -> Result<()> {
        let erase_in_line = |line: &[u8], _| {
            let mut text = String::from_utf8(line.into()).ok()?;
            let record: Value = serde_json::from_str(&text).ok()?;
            if record["source"] != host && record["name"]["host"] != host {
                return None;
            }
            for chunk in record["chunks"].as_array()? {
                if let Some(hash) = chunk["file_hash"].as_str()
                    && chunk["chunk"]["path"].as_str().is_some_and(|path| paths.contains(path))
                {
                    text = text.replace(hash, &"0".repeat(hash.len()));
                }
            }
            Some(text.into_bytes())
        };
        for path in self.iter_catalog_paths().filter(|_| !paths.is_empty()) {
            scrub::edit_in_place(&path, |file| scrub::blank_lines(file, erase_in_line)).with_path(&path)?;
        }
        Ok(())
    }

    fn iter_catalog_paths(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::iter_dir_entries(&self.0);
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(CATALOG_PREFIX))
            .map(|entry| entry.path())
    }

    /// Keeps `message` for [`Self::take_message`].
    pub fn save_message(&self, message: &str) -> Result<()> {
        self.write_or_remove(MESSAGE_FILE, Some(message))
    }

    pub fn take_message(&self) -> Result<Option<String>> {
        let message = fs::read_to_string(&self.0.join(MESSAGE_FILE)).ok();
        self.write_or_remove(MESSAGE_FILE, None).map(|()| message)
    }

    /// Whether each session is followed by a push.
    pub fn is_automatic(&self) -> bool {
        self.0.join(AUTOMATIC_FILE).exists()
    }

    pub fn set_automatic(&self, is_automatic: bool) -> Result<()> {
        self.set_failure(None)?;
        self.write_or_remove(AUTOMATIC_FILE, is_automatic.then_some(""))
    }

    /// Records why a push failed, or with `None` that one succeeded.
    pub fn set_failure(&self, cause: Option<&str>) -> Result<()> {
        self.write_or_remove(FAILURE_FILE, cause)
    }

    /// Returns a warning for the user if a failure is recorded.
    pub fn describe_failure(&self) -> Option<String> {
        let cause = fs::read_to_string(&self.0.join(FAILURE_FILE)).ok()?;
        Some(format!("sync is failing: {cause}; `xa-archive sync` tries again"))
    }

    fn write_or_remove(&self, name: &str, text: Option<&str>) -> Result<()> {
        let path = self.0.join(name);
        match text {
            Some(text) => fs::write_atomically(&path, text.as_bytes()).with_path(&path),
            None => fs::ignore_not_found(std::fs::remove_file(&path)).map(drop).with_path(&path),
        }
    }
}

fn hash_url(url: &str) -> String {
    blake3::hash(url.as_bytes()).to_hex()[..16].into()
}

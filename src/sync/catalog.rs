//! The local record of one store's objects, so that each is downloaded once and no byte is uploaded twice.
//!
//! An object is recorded before it is uploaded, and counts only while the store lists it. The catalog is a
//! cache: without it, a sync transfers everything again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::object::{Chunk, ObjectName};
use crate::error::{IoResultExt, Result};
use crate::event_log::writer::append_durably;
use crate::platform::fs;
use crate::platform::jsonl::iter_records;
use crate::util::json::to_ascii_json_line;
use crate::util::jsonl_recovery::SimpleRecord;

/// A line of the catalog. The last line for a `name` applies.
#[derive(Clone, Serialize, Deserialize)]
pub struct ObjectRecord {
    pub name: ObjectName,
    /// If this archive pushed the chunks, the name that their host has here.
    pub source: Option<String>,
    /// If this archive uploaded the object, the ETag with which it was last known to be intact.
    pub etag: Option<String>,
    /// Identifies the removals that the object is known to respect.
    pub removal_fingerprint: String,
    /// The public keys to which the object is encrypted.
    #[serde(default)]
    pub recipients: BTreeSet<String>,
    pub chunks: Vec<ChunkRecord>,
}

impl SimpleRecord for ObjectRecord {
    const KEY: &str = "chunks";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ChunkRecord {
    pub chunk: Chunk,
    /// The hash of the file after this chunk, as it was archived here. It never goes to the store.
    pub file_hash: Option<String>,
    /// For a chunk that this archive pushed, how many versions of the file preceded it.
    pub generation: u32,
}

pub struct Catalog {
    pub path: PathBuf,
    records: BTreeMap<ObjectName, ObjectRecord>,
    has_unsaved_changes: bool,
}

impl Catalog {
    pub fn load(path: PathBuf) -> Result<Self> {
        let mut records = BTreeMap::new();
        if let Some(file) = fs::ignore_not_found(fs::open(&path)).with_path(&path)? {
            for record in iter_records::<ObjectRecord>(file) {
                let record = record.with_path(&path)?;
                records.insert(record.name.clone(), record);
            }
        }
        Ok(Self { path, records, has_unsaved_changes: false })
    }

    pub fn get(&self, name: &ObjectName) -> Option<&ObjectRecord> {
        self.records.get(name)
    }

    pub fn get_mut(&mut self, name: &ObjectName) -> Option<&mut ObjectRecord> {
        self.has_unsaved_changes = true;
        self.records.get_mut(name)
    }

    /// Sets the hash of the chunk that is at each of `locations`.
    pub fn set_file_hash(&mut self, locations: &[(ObjectName, usize)], hash: Option<String>) {
        for (name, index) in locations {
            self.get_mut(name).expect("a chunk's record").chunks[*index].file_hash = hash.clone();
        }
    }

    pub fn insert(&mut self, record: ObjectRecord) {
        self.has_unsaved_changes = true;
        self.records.insert(record.name.clone(), record);
    }

    pub fn remove(&mut self, name: &ObjectName) {
        self.has_unsaved_changes |= self.records.remove(name).is_some();
    }

    pub fn iter(&self) -> impl Iterator<Item = &ObjectRecord> {
        self.records.values()
    }

    /// Iterates over the records of `host`, in order.
    pub fn iter_host<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a ObjectRecord> {
        let first = ObjectName { host: host.into(), ..ObjectName::default() };
        self.records
            .range(first..)
            .map(|(_, record)| record)
            .take_while(move |record| record.name.host == host)
    }

    pub fn list_hosts(&self) -> Vec<String> {
        let mut hosts: Vec<&String> = self.records.keys().map(|name| &name.host).collect();
        hosts.dedup();
        hosts.into_iter().cloned().collect()
    }

    /// Finds a record of `name`, or of an object that it replaces or that replaces it.
    pub fn find_with_same_id(&self, name: &ObjectName) -> Option<&ObjectRecord> {
        let first = name.without_hash();
        let (found, record) = self.records.range(&first..).next()?;
        (found.without_hash() == first).then_some(record)
    }

    /// Appends the records of `names` to the file, so that a kill does not lose them.
    pub fn save_records(&self, names: &[ObjectName]) -> Result<()> {
        append_durably(&self.path, &Vec::from_iter(names.iter().filter_map(|name| self.get(name))))
    }

    /// Rewrites the file if anything has changed.
    pub fn save(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.has_unsaved_changes) {
            return Ok(());
        }
        let write = || {
            let mut file = BufWriter::new(fs::create_staged_file(&self.path)?);
            for record in self.records.values() {
                file.write_all(to_ascii_json_line(record).as_bytes())?;
            }
            fs::commit_staged_file(file.into_inner()?, &self.path)
        };
        write().with_path(&self.path)
    }
}

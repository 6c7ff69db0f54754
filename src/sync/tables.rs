//! Keeps the Parquet tables in a store up to date, and carries removals to them.
//!
//! A file has the rows of one table for one *owner*: a conversation or a session. Its name ends with a hash of its
//! content, so the listing alone shows what to upload, and no file is ever modified. A new file is uploaded before
//! the one that it supersedes is deleted, so the next sync finishes an interrupted one.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::catalog::Catalog;
use super::error::Result;
use super::host::{OwnHost, RemovedSecrets, StoreHost};
use super::recorded_removals::{HostRemovals, RecordedRemovals};
use super::removal::{describe_unrecognized_file, has_removals};
use super::settings::Settings;
use super::store::{MAX_CONCURRENT_REQUESTS, Store, StoreUrl};
use super::{TableChanges, list_own_hosts};
use crate::index::export::{HostTable, OwnerFiles, Table};
use crate::platform::lock::Lock;
use crate::storage::host_dir::parse_pane_session_id;
use crate::storage::sync_directory::SyncDirectory;
use crate::views::Reader;

const TABLES_PREFIX: &str = "tables";
/// The last part of the name of an empty file which says that data was removed from an owner's rows. Their host then
/// leaves them alone, since its own copy, or a restored backup of it, still has that data.
///
/// When a host removes a secret from its own rows, it appends `.` and a hash of the request. That marker stops only
/// an archive that lacks the request.
const MARKER_SUFFIX: &str = "removed";
const MAX_PENDING_BYTES: usize = 16 << 20;
const REQUEST_BATCH_LEN: usize = 4 * MAX_CONCURRENT_REQUESTS;

/// Calls its last argument with the files of each owner in a selection of the archive's rows.
pub type EncodeTable<'a> = &'a dyn Fn(HostTable, &mut dyn FnMut(OwnerFiles) -> Result<()>) -> Result<()>;

/// The last component of a location: `OWNER-WRITER-SUFFIX`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct FileName {
    /// A hash of the owner's id.
    owner: String,
    /// The writer id of the archive that had the rows, or that wrote the marker.
    writer: String,
    /// `HASH.parquet`, or [`MARKER_SUFFIX`].
    suffix: String,
}

/// The files of one host and table, by their `owner`.
type TableListing = BTreeMap<String, Vec<FileName>>;

/// The hashed ids of the owners from which the store's objects say that data was removed.
struct RemovedOwners {
    forgotten: BTreeSet<String>,
    with_secret: BTreeSet<String>,
}

/// One update of the tables in the store of the last sync.
pub struct TableSync {
    _lock: Lock,
    store: Store,
    writer_id: String,
    own_hosts: Vec<OwnHost>,
    writes_own_hosts: bool,
    hosts_with_removals: Vec<StoreHost>,
    /// By the name of each of `own_hosts`.
    removed_owners: BTreeMap<String, RemovedOwners>,
    /// The marker suffix of each secret removal that this archive has carried out.
    secret_marker_suffixes: BTreeSet<String>,
    /// The listed locations that are not a [`FileName`].
    unrecognized: Vec<String>,
    /// The owners from which this archive has removed data.
    affected_owners: BTreeSet<String>,
    /// The listing of each directory.
    listings: BTreeMap<String, TableListing>,
    pending_uploads: Vec<(String, bytes::Bytes)>,
    pending_bytes: usize,
    pending_deletions: Vec<String>,
    changes: TableChanges,
}

impl TableSync {
    /// Lists the tables in the store of the last sync. `is_enabled` changes whether this machine writes its own, for
    /// this and later syncs. Returns `None` if it does not, and no table can have removed data.
    pub fn open(reader: &Reader, is_enabled: Option<bool>) -> Result<Option<Self>> {
        let directory = SyncDirectory::new(reader.state.path());
        let lock = Lock::acquire(&directory.get_lock_path())?;
        let mut settings = Settings::load(&directory)?;
        let url = settings.url.clone().unwrap_or_default();
        let Some(saved) = settings.stores.get_mut(&url) else { return Ok(None) };
        saved.writes_tables = is_enabled.unwrap_or(saved.writes_tables);
        let saved = saved.clone();
        settings.save(&directory)?;

        let own_hosts = list_own_hosts(&reader.state, &saved.host.unwrap_or_default())?;
        let mut hosts_with_removals = Vec::new();
        let mut secret_marker_suffixes = BTreeSet::new();
        if has_removals(reader)? {
            let (catalog, secrets) =
                (Catalog::load(directory.get_catalog_path(&url))?, RemovedSecrets::load(reader)?);
            let format_marker_suffix = |request: &String| format!("{MARKER_SUFFIX}.{}", hash_id(request));
            secret_marker_suffixes.extend(secrets.requests.iter().map(format_marker_suffix));
            let own_names = own_hosts.iter().map(|own| own.name.clone());
            for name in BTreeSet::from_iter(own_names.chain(catalog.list_hosts())) {
                let host = StoreHost::load(&name, reader, &catalog, &own_hosts, &secrets)?;
                if !host.removal_fingerprint.is_empty() {
                    hosts_with_removals.push(host);
                }
            }
        }
        if !saved.writes_tables && hosts_with_removals.is_empty() {
            return Ok(None);
        }
        let recorded = RecordedRemovals::load(&directory.get_removals_path(&url))?;
        let mut removed_owners = BTreeMap::new();
        for OwnHost { name, host_dir } in &own_hosts {
            if let Some(removals) = recorded.0.get(name) {
                removed_owners.insert(name.clone(), RemovedOwners::load(reader, &host_dir.host, removals)?);
            }
        }
        let mut sync = Self {
            _lock: lock,
            store: Store::open(StoreUrl::parse(&url)?, &saved.endpoint)?,
            writer_id: settings.writer_id,
            own_hosts,
            writes_own_hosts: saved.writes_tables,
            hosts_with_removals,
            removed_owners,
            secret_marker_suffixes,
            unrecognized: Vec::new(),
            affected_owners: BTreeSet::new(),
            listings: BTreeMap::new(),
            pending_uploads: Vec::new(),
            pending_bytes: 0,
            pending_deletions: Vec::new(),
            changes: TableChanges::default(),
        };
        sync.list_files()?;
        Ok(Some(sync).filter(|sync| {
            sync.writes_own_hosts || !sync.listings.is_empty() || !sync.unrecognized.is_empty()
        }))
    }

    /// Lists the files of this machine's hosts, or of all if another has removals.
    fn list_files(&mut self) -> Result<()> {
        let mut prefixes = Vec::from_iter(self.own_hosts.iter().map(|own| format_host_directory(&own.name)));
        if self.hosts_with_removals.iter().any(|host| !self.is_own_host(&host.name)) {
            prefixes = vec![TABLES_PREFIX.into()];
        }
        self.listings.clear();
        self.unrecognized.clear();
        for prefix in prefixes {
            for object in self.store.list(&prefix)? {
                if let Some((directory, name)) = object.location.rsplit_once('/')
                    && let Some(name) = FileName::parse(name)
                {
                    let listing = self.listings.entry(directory.into()).or_default();
                    listing.entry(name.owner.clone()).or_default().push(name);
                } else {
                    self.unrecognized.push(object.location);
                }
            }
        }
        Ok(())
    }

    fn is_own_host(&self, name: &str) -> bool {
        self.own_hosts.iter().any(|own| own.name == name)
    }

    /// Applies this archive's removals, then writes this machine's tables if that is enabled. Adds to
    /// `failures` each unrecognized file that may have removed data.
    pub fn run(mut self, encode_table: EncodeTable, failures: &mut Vec<String>) -> Result<TableChanges> {
        for host in take(&mut self.hosts_with_removals) {
            for table in Table::OWNED {
                self.remove_from_table(&host, table, encode_table)?;
            }
        }
        self.send_pending_changes()?;
        for location in &self.unrecognized {
            if self.affected_owners.iter().any(|owner| location.contains(owner)) {
                failures.push(describe_unrecognized_file(location));
            }
        }
        if self.writes_own_hosts {
            if self.changes.deleted_count > 0 {
                self.list_files()?;
            }
            self.store.create_private_directory(TABLES_PREFIX)?;
            for own_host in self.own_hosts.clone() {
                for table in Table::OWNED {
                    self.write_table(&own_host, table, encode_table)?;
                }
            }
            self.send_pending_changes()?;
        }
        Ok(self.changes)
    }

    /// Makes the store's `table` of `host` equal the archive's, except for the owners from which the store says that
    /// data was removed.
    fn write_table(&mut self, host: &OwnHost, table: Table, encode_table: EncodeTable) -> Result<()> {
        let directory = format_table_directory(&host.name, table);
        let mut listing = self.listings.remove(&directory).unwrap_or_default();
        self.store.delete_partial_writes(&directory);
        encode_table(HostTable { host: &host.host_dir.host, table, includes_hidden: false }, &mut |rows| {
            let owner = hash_id(&rows.owner_id);
            let stored = listing.remove(&owner).unwrap_or_default();
            let removed = self.removed_owners.get(&host.name);
            if removed.is_some_and(|removed| removed.forgotten.contains(&owner)) {
                self.delete_files(&directory, &stored);
            } else if !removed.is_some_and(|removed| removed.with_secret.contains(&owner))
                && !self.has_blocking_marker(&stored)
            {
                self.replace_files(&directory, &stored, rows, &self.writer_id.clone())?;
            }
            Ok(())
        })?;
        // The files of an earlier machine with this host name are not this archive's to delete.
        listing.retain(|_, stored| !self.has_blocking_marker(stored));
        for stored in listing.into_values() {
            let own_files = stored.iter().filter(|name| !name.is_marker() && name.writer == self.writer_id);
            self.pending_deletions.extend(own_files.map(|name| name.to_location(&directory)));
        }
        Ok(())
    }

    /// Whether `stored` has a marker other than those for the secrets that this archive has removed from its own rows.
    fn has_blocking_marker(&self, stored: &[FileName]) -> bool {
        stored.iter().any(|name| name.is_marker() && !self.secret_marker_suffixes.contains(&name.suffix))
    }

    /// Deletes the files of forgotten owners from `table` of `host`, and replaces those that had a removed secret.
    fn remove_from_table(&mut self, host: &StoreHost, table: Table, encode_table: EncodeTable) -> Result<()> {
        let directory = format_table_directory(&host.name, table);
        let mut listing = self.listings.get(&directory).cloned().unwrap_or_default();
        for id in host.directories.iter().flat_map(|(_, forgotten)| forgotten.list_ids()) {
            self.affected_owners.insert(hash_id(&id));
            if let Some(stored) = listing.remove(&hash_id(&id)) {
                self.add_marker(&directory, &stored, MARKER_SUFFIX);
                self.delete_files(&directory, &stored);
            }
        }
        if listing.is_empty() || !host.has_removed_secrets() {
            return Ok(());
        }
        for (host_dir, _) in &host.directories {
            encode_table(HostTable { host: &host_dir.host, table, includes_hidden: true }, &mut |rows| {
                let Some(stored) = listing.remove(&hash_id(&rows.owner_id)) else { return Ok(()) };
                let (markers, files): (Vec<_>, Vec<_>) = stored.iter().partition(|name| name.is_marker());
                let is_current =
                    |name: &&FileName| rows.files.iter().any(|file| name.suffix == format_suffix(file));
                if !rows.has_overwritten_text {
                    return Ok(());
                }
                self.affected_owners.insert(hash_id(&rows.owner_id));
                if files.iter().all(is_current) {
                    return Ok(());
                }
                if files.iter().all(|name| name.writer == self.writer_id) {
                    for suffix in self.secret_marker_suffixes.clone() {
                        self.add_marker(&directory, &stored, &suffix);
                    }
                } else {
                    self.add_marker(&directory, &stored, MARKER_SUFFIX);
                }
                // This archive's rows may still have what the writer of another marker has removed.
                let is_own = |marker: &&FileName| {
                    marker.writer == self.writer_id && marker.suffix == MARKER_SUFFIX
                        || self.secret_marker_suffixes.contains(&marker.suffix)
                };
                if !markers.iter().all(is_own) {
                    self.delete_files(&directory, &stored);
                    return Ok(());
                }
                self.replace_files(&directory, &stored, rows, &files[0].writer)
            })?;
        }
        Ok(())
    }

    /// Queues the upload of those files of `rows` that `stored` lacks, and the deletion of the rest of `stored`.
    fn replace_files(
        &mut self,
        directory: &str,
        stored: &[FileName],
        rows: OwnerFiles,
        writer: &str,
    ) -> Result<()> {
        let mut superseded = BTreeSet::from_iter(stored.iter().filter(|name| !name.is_marker()));
        for file in rows.files {
            let name = FileName {
                owner: hash_id(&rows.owner_id),
                writer: writer.into(),
                suffix: format_suffix(&file),
            };
            if !superseded.remove(&name) {
                self.pending_bytes += file.len();
                self.pending_uploads.push((name.to_location(directory), file.into()));
                self.changes.written_count += 1;
            }
        }
        self.pending_deletions.extend(superseded.into_iter().map(|name| name.to_location(directory)));
        if self.pending_bytes > MAX_PENDING_BYTES { self.send_pending_changes() } else { Ok(()) }
    }

    fn delete_files(&mut self, directory: &str, stored: &[FileName]) {
        let files = stored.iter().filter(|name| !name.is_marker());
        self.pending_deletions.extend(files.map(|name| name.to_location(directory)));
    }

    /// Queues a marker with `suffix` for the owner of `stored`, if that has files and lacks the marker.
    fn add_marker(&mut self, directory: &str, stored: &[FileName], suffix: &str) {
        let Some(file) = stored.iter().find(|name| !name.is_marker()) else { return };
        let marker =
            FileName { owner: file.owner.clone(), writer: self.writer_id.clone(), suffix: suffix.into() };
        if !stored.contains(&marker) {
            self.pending_uploads.push((marker.to_location(directory), bytes::Bytes::new()));
        }
    }

    /// Sends the queued uploads, and if all succeed, the queued deletions.
    fn send_pending_changes(&mut self) -> Result<()> {
        let (uploads, deletions) = (take(&mut self.pending_uploads), take(&mut self.pending_deletions));
        self.pending_bytes = 0;
        let store = &self.store;
        // After a failure, the remaining requests would each wait for their own retries.
        for batch in uploads.chunks(REQUEST_BATCH_LEN) {
            let results = store
                .map_concurrently(batch, |(location, bytes)| store.put(location, bytes.clone()).map(drop));
            results.into_iter().collect::<Result<()>>()?;
        }
        for batch in deletions.chunks(REQUEST_BATCH_LEN) {
            store
                .map_concurrently(batch, |location| store.delete(location))
                .into_iter()
                .collect::<Result<()>>()?;
        }
        self.changes.deleted_count += deletions.len();
        Ok(())
    }
}

impl RemovedOwners {
    /// Finds the owners that `removals` concern in the archive's host `host`.
    fn load(reader: &Reader, host: &str, removals: &HostRemovals) -> Result<Self> {
        let hash_with_sessions = |conversations: &BTreeSet<String>| -> Result<BTreeSet<String>> {
            let mut owners = BTreeSet::new();
            for id in conversations {
                owners.insert(hash_id(id));
                let sessions = reader.index.list_session_starts(host, id)?;
                owners.extend(sessions.iter().map(|(session, _)| hash_id(session)));
            }
            Ok(owners)
        };
        let mut forgotten = hash_with_sessions(&removals.conversations)?;
        forgotten.extend(removals.sessions.iter().map(|id| hash_id(id)));
        let mut with_secret = hash_with_sessions(&removals.list_secret_conversations(reader, host)?)?;
        let pane_sessions =
            removals.secret_paths.iter().filter_map(|path| parse_pane_session_id(path.as_str()));
        with_secret.extend(pane_sessions.map(hash_id));
        Ok(Self { forgotten, with_secret })
    }
}

impl FileName {
    fn parse(name: &str) -> Option<Self> {
        let [owner, writer, suffix] = name.split('-').collect::<Vec<_>>()[..] else { return None };
        let name = Self { owner: owner.into(), writer: writer.into(), suffix: suffix.into() };
        (name.is_marker() || suffix.ends_with(".parquet")).then_some(name)
    }

    fn is_marker(&self) -> bool {
        self.suffix.split('.').next() == Some(MARKER_SUFFIX)
    }

    fn to_location(&self, directory: &str) -> String {
        format!("{directory}/{}-{}-{}", self.owner, self.writer, self.suffix)
    }
}

fn format_host_directory(host: &str) -> String {
    format!("{TABLES_PREFIX}/host={host}")
}

fn format_table_directory(host: &str, table: Table) -> String {
    format!("{}/{table}", format_host_directory(host))
}

fn format_suffix(content: &[u8]) -> String {
    format!("{}.parquet", &blake3::hash(content).to_hex()[..16])
}

fn hash_id(id: &str) -> String {
    blake3::hash(id.as_bytes()).to_hex()[..16].into()
}

//! What this archive has, and has removed, of one host in the store.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;

use super::catalog::{Catalog, ObjectRecord};
use crate::error::{IoResultExt, Result};
use crate::event_log::event::Forgotten;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::{HostDir, LOCAL_HOST, LOG_FILE};
use crate::storage::removal::RemovalDirectory;
use crate::storage::scrub::{blank_labels, is_shared_file, open_scrubbed};
use crate::storage::versions::Generations;
use crate::util::relative_path::RelPath;
use crate::views::Reader;

/// A host on this machine, and the name under which it is pushed.
#[derive(Clone)]
pub struct OwnHost {
    pub name: String,
    pub host_dir: HostDir,
}

/// Where secrets have been removed from the archive.
#[derive(Default)]
pub struct RemovedSecrets {
    /// Identifies each run of `secrets --remove`.
    pub requests: Vec<String>,
    paths_by_host: HashMap<String, HashSet<RelPath>>,
}

impl RemovedSecrets {
    pub fn load(reader: &Reader) -> Result<Self> {
        let directory = RemovalDirectory::new(reader.state.path());
        let mut removed =
            Self { requests: directory.list_requests().with_path(&directory.0)?, ..Self::default() };
        for position in directory.read_positions().with_path(&directory.0)?.into_iter().flatten() {
            removed.paths_by_host.entry(position.host).or_default().insert(position.path);
        }
        Ok(removed)
    }
}

pub struct StoreHost {
    pub name: String,
    /// `hosts/NAME`, to which it is pulled, then the directories from which this archive has pushed it.
    pub directories: Vec<(HostDir, Forgotten)>,
    secret_paths: HashSet<RelPath>,
    /// For the local host, whose log has the labels of every host's sessions: what each other host has forgotten.
    forgotten_elsewhere: Vec<(String, Forgotten)>,
    /// Changes with each removal that concerns the host. Empty if there is none.
    pub removal_fingerprint: String,
}

impl StoreHost {
    pub fn load(
        name: &str,
        reader: &Reader,
        catalog: &Catalog,
        own_hosts: &[OwnHost],
        secrets: &RemovedSecrets,
    ) -> Result<Self> {
        let mut sources: BTreeSet<&str> =
            catalog.iter_host(name).filter_map(|record| record.source.as_deref()).collect();
        sources.extend(own_hosts.iter().filter(|own| own.name == name).map(|own| own.host_dir.host.as_str()));
        let mut host = Self {
            name: name.into(),
            directories: Vec::new(),
            secret_paths: HashSet::new(),
            forgotten_elsewhere: Vec::new(),
            removal_fingerprint: String::new(),
        };
        let mut removals = String::new();
        if sources.contains(LOCAL_HOST) {
            for other in
                reader.index.list_hosts_with_forgotten()?.into_iter().filter(|other| other != LOCAL_HOST)
            {
                let forgotten = reader.index.load_forgotten(&other)?;
                removals += &format!("labels of {other} {:?}\n", forgotten.list_ids());
                host.forgotten_elsewhere.push((other, forgotten));
            }
        }
        for local_name in [name].into_iter().chain(sources) {
            let forgotten = reader.index.load_forgotten(local_name)?;
            if !forgotten.list_ids().is_empty() {
                removals += &format!("{local_name} {:?} {:?}\n", forgotten.list_ids(), forgotten.files);
            }
            if let Some(paths) = secrets.paths_by_host.get(local_name) {
                removals += &format!("{local_name} {:?}\n", secrets.requests);
                host.secret_paths.extend(paths.iter().cloned());
            }
            host.directories.push((reader.state.get_host_dir(local_name), forgotten));
        }
        if !removals.is_empty() {
            host.removal_fingerprint = blake3::hash(removals.as_bytes()).to_hex()[..16].into();
        }
        Ok(host)
    }

    /// The directory to which the host is pulled.
    pub fn get_target(&self) -> &(HostDir, Forgotten) {
        &self.directories[0]
    }

    /// Whether `record` has not been checked since the last removal.
    pub fn needs_removal_check(&self, record: &ObjectRecord) -> bool {
        !self.removal_fingerprint.is_empty() && record.removal_fingerprint != self.removal_fingerprint
    }

    pub fn has_forgotten_path(&self, path: &RelPath) -> bool {
        self.directories.iter().any(|(_, forgotten)| forgotten.covers_file(path))
    }

    /// Whether `content`, a state of `path`, says that it belongs to a forgotten conversation.
    pub fn has_forgotten_owner(&self, path: &RelPath, content: &RandomAccessReader) -> bool {
        let storage = path.agent().storage();
        self.iter_forgotten_conversations().next().is_some()
            && storage.is_owner_in_content(path.classify())
            && storage
                .read_owner(&mut content.read_from(0), path)
                .is_some_and(|owner| self.iter_forgotten_conversations().any(|id| *id == owner))
    }

    pub fn iter_forgotten_conversations(&self) -> impl Iterator<Item = &String> {
        self.directories.iter().flat_map(|(_, forgotten)| &forgotten.conversations)
    }

    pub fn has_removed_secrets(&self) -> bool {
        !self.secret_paths.is_empty()
    }

    pub fn has_removed_secret(&self, path: &RelPath) -> bool {
        self.secret_paths.contains(path)
    }

    /// Whether the file at `path` can have anything that was removed.
    pub fn may_have_removed_data(&self, path: &RelPath) -> bool {
        let is_archived = || {
            let mut copies = self.directories.iter().map(|(host_dir, _)| host_dir.get_copy_path(path));
            copies.any(|copy| RandomAccessReader::find_on_disk(&copy).is_some())
        };
        self.has_removed_secret(path)
            || self.may_have_forgotten_labels(path)
            || self.directories.iter().any(|(_, forgotten)| !forgotten.list_ids().is_empty())
                && (is_shared_file(path)
                    || self.has_forgotten_path(path)
                    || path.agent().storage().is_owner_in_content(path.classify()) && !is_archived())
    }

    fn may_have_forgotten_labels(&self, path: &RelPath) -> bool {
        path.as_str() == LOG_FILE && !self.forgotten_elsewhere.is_empty()
    }

    /// Returns `content` with forgotten records blanked and removed secrets overwritten, at the same length.
    pub fn scrub(
        &self,
        path: &RelPath,
        mut content: RandomAccessReader,
        temp_dir: &Path,
    ) -> io::Result<RandomAccessReader> {
        if self.may_have_forgotten_labels(path) {
            let mut log = tempfile::tempfile_in(temp_dir)?;
            io::copy(&mut content.read_from(0), &mut log)?;
            for (host, forgotten) in &self.forgotten_elsewhere {
                blank_labels(&log, host, forgotten)?;
            }
            content = RandomAccessReader::from_file(log)?;
        }
        for (host_dir, forgotten) in &self.directories {
            content = open_scrubbed(path, content, forgotten, temp_dir)?;
            content = host_dir.exclude_removed_values(path, content)?;
        }
        Ok(content)
    }

    /// Opens the archived state of `path` that has `len` bytes and `hash`.
    pub fn find_state(&self, path: &RelPath, len: u64, hash: &str) -> Option<RandomAccessReader> {
        self.directories
            .iter()
            .find_map(|(host_dir, _)| Generations::load(host_dir, path).ok()?.find_state(len, hash))
    }
}

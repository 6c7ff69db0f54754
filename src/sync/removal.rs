//! Carries this archive's `forget` and `secrets --remove` to the store, by replacing the affected objects.
//!
//! A replacement is uploaded before its original is deleted, and an object is marked as checked only after
//! both, so the next sync finishes an interrupted removal.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::SyncRun;
use super::catalog::{Catalog, ObjectRecord};
use super::claims::list_claimed_hosts;
use super::error::Result;
use super::history::{ChunkLocation, FileHistory, build_histories};
use super::host::{RemovedSecrets, StoreHost};
use super::object::{MAX_OBJECT_BYTES, Object, ObjectName, RemovalNotice, is_valid_host_name};
use super::spool::Spool;
use crate::error::IoResultExt;
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;
use crate::views::Reader;

enum ChunkEdit {
    Delete,
    /// The new bytes, at the same length.
    Overwrite(RandomAccessReader),
}

/// The edits of each affected object, by the index of the chunk.
type Edits = BTreeMap<ObjectName, HashMap<usize, ChunkEdit>>;

/// The result of uploading replacements.
struct Replacements {
    /// The objects that can now be deleted.
    originals: Vec<ObjectName>,
    /// The objects that were left as they are, each with the cause.
    refused: BTreeMap<ObjectName, String>,
}

/// Finds what was removed in the objects of one host.
struct EditPlanner<'a> {
    host: &'a StoreHost,
    spool: &'a Spool<'a>,
    temp_dir: &'a Path,
    edits: Edits,
}

impl SyncRun<'_> {
    /// Lists the hosts that have objects which have not been checked since the last removal.
    pub(super) fn list_hosts_with_removals(&self, reader: &Reader) -> Result<Vec<StoreHost>> {
        let secrets = RemovedSecrets::load(reader)?;
        let mut hosts = Vec::new();
        for name in self.catalog.list_hosts() {
            let host = StoreHost::load(&name, reader, &self.catalog, &self.own_hosts, &secrets)?;
            if self.catalog.iter_host(&name).any(|record| host.needs_removal_check(record)) {
                hosts.push(host);
            }
        }
        Ok(hosts)
    }

    /// Replaces the objects of `host` that have removed data. Without the key none can be read, so those that
    /// this archive pushed and that may have any are added to `obsolete`, to be pushed again.
    pub(super) fn remove_from_store(
        &mut self,
        host: &StoreHost,
        obsolete: &mut BTreeSet<ObjectName>,
    ) -> Result<()> {
        let mut unchecked = Vec::new();
        let mut paths = BTreeSet::new();
        for record in self.catalog.iter_host(&host.name).filter(|record| host.needs_removal_check(record)) {
            let chunk_paths = record.chunks.iter().map(|chunk| &chunk.chunk.path);
            let suspect_paths: Vec<&RelPath> =
                chunk_paths.filter(|path| host.may_have_removed_data(path)).collect();
            if self.remote.keys.can_read() || suspect_paths.is_empty() {
                unchecked.push(record.name.clone());
                paths.extend(suspect_paths.into_iter().cloned());
            } else if record.source.is_some() && self.own_hosts.iter().any(|own| own.name == host.name) {
                if let Some(cause) = self.remote.keys.describe_missing_recipients(&record.recipients) {
                    self.report.failures.push(describe_refusal(&record.name, &cause));
                    continue;
                }
                obsolete.extend(self.remote.iter_with_same_id(&record.name).chain([&record.name]).cloned());
                self.report.replaced_count += 1;
            } else {
                let name = &record.name;
                self.report
                    .failures
                    .push(format!("{name} may have removed data; replacing it needs --identity"));
            }
        }
        let Replacements { originals, refused } = self.upload_replacements(host, &paths)?;
        self.report.failures.extend(refused.iter().map(|(name, cause)| describe_refusal(name, cause)));
        unchecked.retain(|name| !refused.contains_key(name));
        for name in originals {
            self.remote.delete_object(&mut self.catalog, &name)?;
            self.report.replaced_count += 1;
            self.replaced_hosts.insert(host.name.clone());
        }
        for name in unchecked {
            if let Some(record) = self.catalog.get_mut(&name) {
                record.removal_fingerprint = host.removal_fingerprint.clone();
            }
        }
        Ok(self.catalog.save()?)
    }

    /// Uploads a replacement for each object that has removed data in one of `paths`.
    fn upload_replacements(&mut self, host: &StoreHost, paths: &BTreeSet<RelPath>) -> Result<Replacements> {
        let Self { remote, catalog, directory, .. } = self;
        let spool = Spool::create(remote, &directory.0)?;
        let mut planner = EditPlanner { host, spool: &spool, temp_dir: &directory.0, edits: Edits::new() };
        for (path, history) in build_histories(catalog.iter_host(&host.name)) {
            if paths.contains(&path) {
                planner.plan_file(&path, &history, catalog)?;
            }
        }
        let mut originals = Vec::new();
        let mut refused = spool.list_unreadable_objects();
        refused.retain(|name, _| catalog.get(name).is_some_and(|record| host.needs_removal_check(record)));
        for (name, mut edits) in planner.edits {
            let Some(bytes) = remote.store.get(&name.to_string(), MAX_OBJECT_BYTES as usize)? else {
                // Another machine has replaced it, and that replacement is checked when it is pulled.
                continue;
            };
            let original = match Object::decode(&name, &bytes, &remote.keys) {
                Ok(original) => original,
                Err(error) if name.matches_bytes(&bytes) => {
                    refused.insert(name, error.to_string());
                    continue;
                }
                // A damaged object may still expose its intact parts.
                Err(_) => {
                    originals.push(name);
                    continue;
                }
            };
            if let Some(cause) = remote.keys.describe_missing_recipients(&original.index.recipients) {
                refused.insert(name, cause);
                continue;
            }
            // The index need not list the keys.
            if remote.keys.has_fewer_recipients_than(&bytes) {
                let cause =
                    "its replacement would be encrypted to fewer keys; pass each key with --recipient";
                refused.insert(name, cause.into());
                continue;
            }
            let mut record = catalog.get(&name).expect("an edited chunk's record").clone();
            let mut replacement = Object::new(&host.name);
            let mut notice = RemovalNotice {
                host: self.own_hosts[0].name.clone(),
                conversations: host.iter_forgotten_conversations().cloned().collect(),
                sessions: host
                    .directories
                    .iter()
                    .flat_map(|(_, forgotten)| forgotten.sessions.clone())
                    .collect(),
                has_secret: false,
                secret_paths: BTreeSet::new(),
            };
            let chunk_records = std::mem::take(&mut record.chunks);
            for (index, (chunk_record, mut content)) in
                chunk_records.into_iter().zip(original.contents).enumerate()
            {
                match edits.remove(&index) {
                    Some(ChunkEdit::Delete) => continue,
                    Some(ChunkEdit::Overwrite(edited)) => {
                        content = edited.read_range(0..edited.len).with_path(&directory.0)?;
                        if host.has_removed_secret(&chunk_record.chunk.path) {
                            notice.has_secret = true;
                            notice.secret_paths.insert(chunk_record.chunk.path.clone());
                        }
                    }
                    None => {}
                }
                replacement.add_chunk(chunk_record.chunk.clone(), content);
                record.chunks.push(chunk_record);
            }
            replacement.index.removals = original.index.removals;
            replacement.index.removals.push(notice);
            let (new_name, bytes) =
                replacement.encode(name.sequence, name.id.clone(), &remote.keys).with_path(&directory.0)?;
            let etag = remote.store.put(&new_name.to_string(), bytes)?;
            let removal_fingerprint = host.removal_fingerprint.clone();
            let recipients = remote.keys.list_recipients();
            catalog.insert(ObjectRecord { name: new_name, etag, removal_fingerprint, recipients, ..record });
            originals.push(name);
        }
        Ok(Replacements { originals, refused })
    }

    /// Reports each of the `unrecognized` locations that may have removed data, such as a conflict copy of a
    /// replaced object. One that has the hash of a current object in its name is a copy of that.
    pub(super) fn report_unrecognized_files(&mut self, mut unrecognized: Vec<String>) -> Result<()> {
        if self.report.is_push_only {
            for host in &self.replaced_hosts {
                if !self.own_hosts.iter().any(|own| own.name == *host) {
                    unrecognized.extend(self.remote.list_objects(Some(host))?);
                }
            }
        }
        for location in unrecognized {
            if !self.remote.objects.keys().any(|name| location.contains(&name.hash)) {
                self.report.failures.push(describe_unrecognized_file(&location));
            }
        }
        Ok(())
    }

    /// Lists the other hosts that may have pushed or pulled what was removed, those that pushed it first.
    pub(super) fn list_hosts_with_copies(&self) -> Result<Vec<String>> {
        let mut others = list_claimed_hosts(&self.remote.store)?;
        others.retain(|host| is_valid_host_name(host));
        let mut hosts: Vec<String> = self.replaced_hosts.iter().cloned().collect();
        for host in hosts.iter().chain(self.own_hosts.iter().map(|own| &own.name)) {
            others.remove(&host.to_lowercase());
        }
        hosts.retain(|host| !self.own_hosts.iter().any(|own| own.name == *host));
        hosts.extend(others);
        Ok(hosts)
    }
}

fn describe_refusal(name: &ObjectName, cause: &str) -> String {
    format!("{name} may have removed data, and was not replaced: {cause}")
}

pub fn describe_unrecognized_file(location: &str) -> String {
    format!(
        "{location} in the store may still have removed data: its name is unrecognized, as that of a sync tool's \
         conflict copy is, so it was not changed; delete it or move it out of the store"
    )
}

/// Whether anything has been forgotten in the archive, or a secret removed from it.
pub fn has_removals(reader: &Reader) -> Result<bool> {
    Ok(reader.state.removals.is_some() || !reader.index.list_hosts_with_forgotten()?.is_empty())
}

impl EditPlanner<'_> {
    /// Adds the edits for the chunks of `path`, and records the hashes of its edited states in `catalog`.
    fn plan_file(&mut self, path: &RelPath, history: &FileHistory, catalog: &mut Catalog) -> Result<()> {
        let locations = || history.nodes.iter().flat_map(|node| &node.locations);
        let mut is_forgotten = self.host.has_forgotten_path(path);
        if !is_forgotten {
            self.spool.prefetch(locations().map(|(name, _)| name))?;
            let first_chunks =
                history.nodes.iter().filter(|node| node.chunk.offset == 0).flat_map(|node| &node.locations);
            let mut contents = first_chunks.filter_map(|location| self.spool.get_chunk(location));
            is_forgotten = contents.any(|content| self.host.has_forgotten_owner(path, &content));
        }
        if is_forgotten {
            locations().for_each(|location| self.add_edit(location, ChunkEdit::Delete));
            return Ok(());
        }

        let mut checked: BTreeSet<&ChunkLocation> = BTreeSet::new();
        let mut new_hashes = HashMap::new();
        let mut has_edits = false;
        let location_count = history.nodes.iter().map(|node| node.locations.len()).max().unwrap_or(0);
        for location_index in 0..location_count {
            for state in history.list_states() {
                let Some(stored) = self.spool.assemble(history, state, None, location_index)? else {
                    continue;
                };
                let scrubbed = self.host.scrub(path, stored, self.temp_dir).with_path(self.temp_dir)?;
                // A chunk that this state truncates is whole in an earlier one.
                for (node, _) in
                    history.iter_ancestors(state).take_while(|(node, kept_len)| *kept_len == node.chunk.end())
                {
                    if let Some(location) =
                        node.locations.get(location_index).filter(|location| checked.insert(location))
                    {
                        has_edits |= self.compare_chunk(
                            location,
                            &scrubbed.take(node.chunk.end()).skip(node.chunk.offset),
                        )?;
                    }
                }
                new_hashes.insert(
                    &state.chunk.id,
                    (scrubbed.len, scrubbed.compute_hash().with_path(self.temp_dir)?),
                );
            }
        }
        // A chunk that follows a missing one is scrubbed on its own.
        for location in locations().filter(|location| !checked.contains(location)) {
            if let Some(stored) = self.spool.get_chunk(location) {
                let scrubbed = self.host.scrub(path, stored, self.temp_dir).with_path(self.temp_dir)?;
                has_edits |= self.compare_chunk(location, &scrubbed)?;
            }
        }

        // The old hashes would confirm a guess at what was removed.
        if has_edits
            || new_hashes.values().all(|(len, hash)| self.host.find_state(path, *len, hash).is_some())
        {
            for node in &history.nodes {
                catalog.set_file_hash(
                    &node.locations,
                    new_hashes.get(&node.chunk.id).map(|(_, hash)| hash.clone()),
                );
            }
        }
        Ok(())
    }

    /// Adds an edit if the chunk at `location` differs from `scrubbed`, and returns whether it does.
    fn compare_chunk(&mut self, location: &ChunkLocation, scrubbed: &RandomAccessReader) -> Result<bool> {
        let Some(stored) = self.spool.get_chunk(location) else { return Ok(false) };
        let read = |content: &RandomAccessReader| content.read_range(0..content.len).with_path(self.temp_dir);
        let bytes = read(scrubbed)?;
        let is_different = bytes != read(&stored)?;
        if is_different {
            self.add_edit(location, ChunkEdit::Overwrite(self.spool.append(&bytes)?));
        }
        Ok(is_different)
    }

    fn add_edit(&mut self, (name, index): &ChunkLocation, edit: ChunkEdit) {
        self.edits.entry(name.clone()).or_default().insert(*index, edit);
    }
}

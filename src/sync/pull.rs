//! Downloads the objects that the catalog lacks, and imports their files.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indicatif::ProgressBar;

use super::SyncRun;
use super::catalog::{ChunkRecord, ObjectRecord};
use super::error::Result;
use super::history::build_histories;
use super::host::{RemovedSecrets, StoreHost};
use super::import::{StagingDirectory, import_hosts};
use super::object::{ObjectIndex, ObjectName, is_known_path};
use super::recorded_removals::HostRemovals;
use super::spool::{Download, Spool};
use super::states::StateStager;
use crate::ingest::ArchiveWriter;
use crate::util::text::format_count;

/// Objects are imported in batches of at most this size, which bounds the temporary disk space.
const BATCH_BYTES: u64 = 32 << 20;
const BATCH_OBJECT_COUNT: usize = 256;
/// How many conversations the message about a removed secret names.
const MAX_NAMED_COUNT: usize = 10;

/// The removals to report, by the host whose objects were replaced and the host that replaced them.
type Notices = BTreeMap<(String, String), HostRemovals>;

impl SyncRun<'_> {
    /// Pulls every host. Returns whether any file was imported.
    pub(super) fn pull_all_hosts(&mut self, writer: &mut ArchiveWriter) -> Result<bool> {
        let secrets = RemovedSecrets::load(writer)?;
        let hosts = self.list_pullable_hosts(writer);
        let is_new = |name: &ObjectName| hosts.contains(&name.host) && self.catalog.get(name).is_none();
        let new_objects: Vec<(ObjectName, u64)> = self
            .remote
            .objects
            .iter()
            .filter(|(name, _)| is_new(name))
            .map(|(name, listed)| (name.clone(), listed.size))
            .collect();
        let changed_hosts: BTreeSet<String> = new_objects.iter().map(|(name, _)| name.host.clone()).collect();
        let progress = self.create_progress_bar("pulling", new_objects.iter().map(|(_, size)| size).sum());
        let mut notices = Notices::new();
        let mut has_imported = false;
        let mut remaining = &new_objects[..];
        while let Some(batch) = take_batch(&mut remaining) {
            let batch_hosts = batch.iter().map(|(name, _)| &name.host).collect();
            has_imported |= self.pull_batch(writer, &secrets, batch, batch_hosts, &progress, &mut notices)?;
        }
        progress.finish_and_clear();
        // A host with nothing new may have lost files here, as in a restored backup.
        let unchanged_hosts = hosts.difference(&changed_hosts).collect();
        has_imported |= self.pull_batch(writer, &secrets, &[], unchanged_hosts, &progress, &mut notices)?;

        for host in &changed_hosts {
            self.report_incomplete_files(&StoreHost::load(
                host,
                writer,
                &self.catalog,
                &self.own_hosts,
                &secrets,
            )?);
        }
        for ((host, remover), removals) in notices {
            self.report_removal(
                writer,
                &StoreHost::load(&host, writer, &self.catalog, &self.own_hosts, &secrets)?,
                &remover,
                &removals,
            )?;
        }
        Ok(has_imported)
    }

    /// Lists the hosts that have objects from elsewhere, except for those whose name is in use here.
    fn list_pullable_hosts(&mut self, writer: &ArchiveWriter) -> BTreeSet<String> {
        let is_foreign =
            |name: &&ObjectName| self.catalog.get(name).is_none_or(|record| record.source.is_none());
        let mut hosts: BTreeSet<String> =
            self.remote.objects.keys().filter(is_foreign).map(|name| name.host.clone()).collect();
        let mut spellings = HashMap::new();
        let mut hosts_with_source = HashSet::new();
        for host_dir in writer.state.list_host_dirs() {
            if host_dir.is_on_this_machine() || host_dir.import_directory.is_some() {
                hosts_with_source.insert(host_dir.host.clone());
            }
            spellings.insert(host_dir.host.to_lowercase(), host_dir.host);
        }
        hosts.retain(|host| {
            let spelling = spellings.entry(host.to_lowercase()).or_insert_with(|| host.clone());
            let cause = if spelling != host {
                format!("its name differs from host `{spelling}` only in case")
            } else if hosts_with_source.contains(host) {
                "a host of that name is read from a directory here; `ingest --remove-source` stops that"
                    .into()
            } else {
                return true;
            };
            self.report.failures.push(format!("host `{host}` was not pulled: {cause}"));
            false
        });
        hosts
    }

    /// Downloads `objects`, then imports what `hosts` lack here. Returns whether there was anything.
    fn pull_batch(
        &mut self,
        writer: &mut ArchiveWriter,
        secrets: &RemovedSecrets,
        objects: &[(ObjectName, u64)],
        mut hosts: BTreeSet<&String>,
        progress: &ProgressBar,
        notices: &mut Notices,
    ) -> Result<bool> {
        let Self { remote, catalog, report, recorded_removals, .. } = self;
        let spool = Spool::create(remote, &self.directory.0)?;
        let downloads = remote
            .store
            .map_concurrently(objects, |(name, size)| spool.download(name).inspect(|_| progress.inc(*size)));
        let mut new_names = Vec::new();
        let mut replacement_names = Vec::new();
        let mut first_error = None;
        let mut has_notices = false;
        for ((name, size), download) in objects.iter().zip(downloads) {
            match download {
                Ok(Download::Complete(index)) => {
                    let replaced = catalog.find_with_same_id(name);
                    for notice in &index.removals {
                        has_notices = true;
                        recorded_removals.0.entry(name.host.clone()).or_default().add_notice(notice);
                        if replaced.is_some() {
                            let hosts = (name.host.clone(), notice.host.clone());
                            notices.entry(hosts).or_default().add_notice(notice);
                        }
                    }
                    if replaced.is_some() {
                        replacement_names.push(name.clone());
                    } else {
                        new_names.push(name.clone());
                    }
                    if let Some(chunk) = index.chunks.iter().find(|chunk| !is_known_path(&chunk.path)) {
                        report.failures.push(format!(
                            "{name} has files that this release does not archive, such as {}",
                            chunk.path
                        ));
                    }
                    catalog.insert(create_record(name, index, replaced));
                    report.pulled.add_object(*size);
                }
                Ok(Download::Damaged) => {
                    report.failures.push(format!(
                        "{name} was skipped: it does not match the hash in its name; once it is deleted, its host \
                         pushes what is missing"
                    ));
                    self.rejected.insert(name.clone());
                }
                Ok(Download::Unreadable(cause)) => {
                    report.failures.push(format!("{name} was skipped: {cause}"));
                    self.rejected.insert(name.clone());
                }
                Ok(Download::Missing) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }

        // An object that is in the catalog is not read again.
        if has_notices {
            recorded_removals.save(&self.directory.get_removals_path(&report.url))?;
        }

        let mut has_imports = false;
        let mut unchecked_names = &new_names[..];
        let mut deferred_counts = HashMap::new();
        while !hosts.is_empty() {
            let staging = StagingDirectory::new(writer);
            let mut imports = Vec::new();
            for name in std::mem::take(&mut hosts) {
                let host = StoreHost::load(name, writer, catalog, &self.own_hosts, secrets)?;
                let mut stager = StateStager::new(&host, &spool, &staging);
                stager.stage_files(catalog, &writer.load_manifest_lines(&host.get_target().0)?)?;
                for object in unchecked_names.iter().filter(|object| object.host == *name) {
                    let record = catalog.get_mut(object).expect("it was just inserted");
                    if !record.chunks.iter().any(|chunk| stager.unchecked_paths.contains(&chunk.chunk.path)) {
                        record.removal_fingerprint = host.removal_fingerprint.clone();
                    }
                }
                // Another pass is useless if the last one did not reduce what is deferred.
                let previous_count =
                    deferred_counts.insert(name, stager.deferred_count).unwrap_or(usize::MAX);
                if (1..previous_count).contains(&stager.deferred_count) {
                    hosts.insert(name);
                }
                if !stager.import.is_empty() {
                    report.pulled_hosts.insert(name.clone());
                    imports.push(stager.import);
                }
            }
            // A later pass does not see what this one found, so it marks no object as checked.
            unchecked_names = &[];
            has_imports |= !imports.is_empty();
            let failed_hosts = import_hosts(writer, &remote.store, imports, report)?;
            hosts.retain(|host| !failed_hosts.contains(*host));
        }
        catalog.save_records(&[new_names, replacement_names].concat())?;
        first_error.map_or(Ok(has_imports), Err)
    }

    /// Reports the files of `host` whose last chunk depends on one that is missing.
    fn report_incomplete_files(&self, host: &StoreHost) {
        let mut histories = build_histories(self.catalog.iter_host(&host.name));
        histories.retain(|path, history| {
            history.nodes.last().is_some_and(|node| !node.is_connected && !node.is_own)
                && !host.has_forgotten_path(path)
        });
        if let Some(path) = histories.keys().next() {
            (self.notify)(&format!(
                "the latest bytes of {} of host `{}`, such as {path}, follow an object that is missing or damaged; \
                 they are pulled once that host has pushed it",
                format_count(histories.len(), "file"),
                host.name
            ));
        }
    }

    /// Reports what `remover` has removed from the objects of `host`, unless it is gone here too.
    fn report_removal(
        &self,
        writer: &ArchiveWriter,
        host: &StoreHost,
        remover: &str,
        removals: &HostRemovals,
    ) -> Result<()> {
        for id in &removals.conversations {
            for (host_dir, _) in &host.directories {
                if writer.index.find_conversation(&host_dir.host, id)?.is_some() {
                    (self.notify)(&format!(
                        "host `{remover}` removed conversation {id} from the store; this machine keeps its copy \
                         until you run `xa-archive forget {}:{id}`",
                        host_dir.host
                    ));
                }
            }
        }
        if removals.has_secret {
            let mut ids = BTreeSet::new();
            for (host_dir, _) in &host.directories {
                ids.extend(removals.list_secret_conversations(writer, &host_dir.host)?);
            }
            (self.notify)(&describe_removed_secret(remover, &host.name, &Vec::from_iter(ids)));
        }
        Ok(())
    }
}

/// Says that `remover` has removed a secret from the files of `host`, and how to find it in `conversation_ids`.
fn describe_removed_secret(remover: &str, host: &str, conversation_ids: &[String]) -> String {
    let count = conversation_ids.len();
    let (location, filter) = if count == 0 {
        ("a log or another shared file".into(), String::new())
    } else if count <= MAX_NAMED_COUNT {
        let location = format!("{} ({})", format_count(count, "conversation"), conversation_ids.join(", "));
        (location, format!(" conversation={}", conversation_ids.join(",")))
    } else {
        let named = conversation_ids[..MAX_NAMED_COUNT].join(", ");
        (format!("{count} conversations ({named} and {} more)", count - MAX_NAMED_COUNT), String::new())
    };
    format!(
        "host `{remover}` removed a secret from the store's files of host `{host}`, in {location}; this machine \
         keeps its copy. `xa-archive secrets{filter}` lists the secrets with their ids, and \
         `xa-archive secrets --remove ID` removes one"
    )
}

/// Creates the record of a downloaded object. Its chunks keep what is known of them from the object that it
/// `replaced`, so that a removal made elsewhere changes nothing here.
fn create_record(name: &ObjectName, index: ObjectIndex, replaced: Option<&ObjectRecord>) -> ObjectRecord {
    let earlier_chunks = replaced.iter().flat_map(|record| &record.chunks);
    let earlier_by_id: BTreeMap<&String, &ChunkRecord> =
        earlier_chunks.map(|record| (&record.chunk.id, record)).collect();
    let mut has_new_chunk = false;
    let mut chunks = Vec::new();
    for chunk in index.chunks {
        let earlier = earlier_by_id.get(&chunk.id).filter(|earlier| {
            (&earlier.chunk.path, earlier.chunk.offset, earlier.chunk.len)
                == (&chunk.path, chunk.offset, chunk.len)
        });
        has_new_chunk |= earlier.is_none();
        chunks.push(
            earlier
                .map_or(ChunkRecord { chunk, file_hash: None, generation: 0 }, |earlier| (*earlier).clone()),
        );
    }
    let source = replaced.filter(|_| !has_new_chunk).and_then(|record| record.source.clone());
    let recipients = index.recipients;
    ObjectRecord {
        name: name.clone(),
        source,
        etag: None,
        removal_fingerprint: String::new(),
        recipients,
        chunks,
    }
}

/// Splits the next batch off `objects`, each of which has its size.
fn take_batch<'a>(objects: &mut &'a [(ObjectName, u64)]) -> Option<&'a [(ObjectName, u64)]> {
    let mut total_size = 0u64;
    let has_room = |(_, size): &&(ObjectName, u64)| {
        let earlier_size = total_size;
        total_size = total_size.saturating_add(*size);
        earlier_size < BATCH_BYTES
    };
    let count = objects.iter().take(BATCH_OBJECT_COUNT).take_while(has_room).count();
    objects.split_off(..count).filter(|batch| !batch.is_empty())
}

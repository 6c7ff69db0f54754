//! Uploads what the store lacks of one host on this machine.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Mutex, OnceLock, PoisonError};

use indicatif::ProgressBar;

use super::SyncRun;
use super::catalog::{ChunkRecord, ObjectRecord};
use super::error::{Result, SyncError};
use super::history::{FileHistory, build_histories};
use super::host::OwnHost;
use super::object::{
    Chunk, HOSTS_PREFIX, MAX_CHUNK_COUNT, MAX_CONTENT_BYTES, MAX_SEQUENCE, Object, ObjectName,
    create_random_id, is_canonical_path,
};
use super::store::MAX_CONCURRENT_REQUESTS;
use crate::error::IoResultExt;
use crate::event_log::writer::append_durably;
use crate::platform::fs;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::{HostDir, LOG_FILE, PANES_DIR};
use crate::storage::listing::Listing;
use crate::storage::versions::Generations;
use crate::util::relative_path::RelPath;
use crate::views::Reader;

/// An archived file, as its manifest line describes it.
pub struct LocalFile {
    path: RelPath,
    len: u64,
    mtime_ns: i64,
    /// `None` for the event log and the pane logs, which are not in the manifest.
    hash: Option<String>,
    generation: u32,
}

/// Lists the files of `host_dir` that are pushed.
pub fn list_local_files(reader: &Reader, host_dir: &HostDir) -> Result<Vec<LocalFile>> {
    let logs = Listing::from_names(&host_dir.root, &[LOG_FILE, PANES_DIR]).files.into_iter();
    let logs = logs.map(|(path, metadata)| LocalFile {
        path,
        len: metadata.len,
        mtime_ns: metadata.mtime_ns,
        hash: None,
        generation: 0,
    });
    let copies = reader.index.list_archived_files(&host_dir.host)?.into_iter().map(|archived| LocalFile {
        path: archived.path,
        len: archived.source.len,
        mtime_ns: archived.source.mtime_ns,
        hash: Some(archived.hash),
        generation: archived.versions,
    });
    let mut files: Vec<LocalFile> = logs.chain(copies).collect();
    // Files of one conversation compress well together.
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}

/// The last chunk that was pushed of a file, and the hash of its result.
#[derive(Clone)]
struct Head {
    chunk: Chunk,
    file_hash: String,
    generation: u32,
}

impl Head {
    fn from_history(history: &FileHistory) -> Option<Self> {
        history.nodes.iter().rev().filter(|node| node.is_connected).find_map(|node| {
            Some(Self {
                chunk: node.chunk.clone(),
                file_hash: node.file_hash.clone()?,
                generation: node.generation,
            })
        })
    }

    fn is_current(&self, file: &LocalFile) -> bool {
        match &file.hash {
            Some(hash) => self.file_hash == *hash && self.generation == file.generation,
            None => (self.chunk.end(), self.chunk.mtime_ns) == (file.len, file.mtime_ns),
        }
    }
}

/// An object that has not been encoded yet.
struct PendingObject {
    sequence: u64,
    object: Object,
    records: Vec<ChunkRecord>,
    content_len: u64,
}

impl PendingObject {
    fn new(host: &str, sequence: u64) -> Self {
        Self { sequence, object: Object::new(host), records: Vec::new(), content_len: 0 }
    }
}

/// Splits files into chunks, and sends each full object to the uploading threads.
struct ObjectBuilder<'a> {
    own_host: &'a OwnHost,
    pending: PendingObject,
    sender: SyncSender<PendingObject>,
    upload_error: &'a OnceLock<SyncError>,
    progress: ProgressBar,
}

impl SyncRun<'_> {
    /// Pushes the parts of `files` that are not in an intact object. `obsolete` objects count as missing, and
    /// are deleted afterwards.
    pub(super) fn push_host(
        &mut self,
        own_host: &OwnHost,
        files: &[LocalFile],
        removal_fingerprint: &str,
        obsolete: &BTreeSet<ObjectName>,
    ) -> Result<()> {
        let host = &own_host.name;
        self.remote.store.delete_partial_writes(&format!("{HOSTS_PREFIX}/{host}"));
        let is_usable = |record: &&ObjectRecord| record.source.is_some() && !obsolete.contains(&record.name);
        let mut histories = build_histories(self.catalog.iter_host(host).filter(is_usable));
        let removals = self.recorded_removals.0.get(host);
        let mut changed = Vec::new();
        let mut expected_len = 0;
        for file in files {
            let history = histories.remove(&file.path).unwrap_or_default();
            let head = Head::from_history(&history);
            // Repairing a lost replacement must not bring back what it had removed.
            if head.is_none() && removals.is_some_and(|removals| removals.has_forgotten_path(&file.path)) {
                continue;
            }
            // The store can have a file's last state and have lost one of its versions.
            if file.generation > 0 || !head.as_ref().is_some_and(|head| head.is_current(file)) {
                expected_len += file.len.saturating_sub(head.map_or(0, |head| head.chunk.end()));
                changed.push((file, history));
            }
        }
        let earlier_failure_count = self.report.failures.len();
        if !changed.is_empty() {
            self.upload_files(own_host, &changed, expected_len, removal_fingerprint)?;
        }
        // A file that could not be read may have its only intact copy in one of these.
        if self.report.failures.len() == earlier_failure_count {
            for name in obsolete.iter().filter(|name| name.host == *host) {
                self.remote.delete_object(&mut self.catalog, name)?;
            }
        }
        Ok(())
    }

    fn upload_files(
        &mut self,
        own_host: &OwnHost,
        changed: &[(&LocalFile, FileHistory)],
        expected_len: u64,
        removal_fingerprint: &str,
    ) -> Result<()> {
        let host = &own_host.name;
        let listed =
            self.remote.objects.keys().filter(|name| name.host == *host && name.sequence <= MAX_SEQUENCE);
        let pushed =
            self.catalog.iter_host(host).filter(|record| record.source.is_some()).map(|record| &record.name);
        let last_sequence = listed.chain(pushed).map(|name| name.sequence).max().unwrap_or(0);
        // The clock orders this push after an upload that timed out and may yet be stored.
        let sequence = last_sequence.saturating_add(1).max((fs::now() * 1000.0) as u64);

        let progress = self.create_progress_bar("pushing", expected_len);
        let (remote, catalog_path) = (&self.remote, &self.catalog.path);
        let uploaded = Mutex::new(Vec::new());
        let upload = |PendingObject { sequence, object, records, .. }| -> Result<()> {
            let (name, bytes) =
                object.encode(sequence, create_random_id(), &remote.keys).with_path(catalog_path)?;
            let mut record = ObjectRecord {
                name,
                source: Some(own_host.host_dir.host.clone()),
                etag: None,
                removal_fingerprint: removal_fingerprint.into(),
                recipients: remote.keys.list_recipients(),
                chunks: records,
            };
            append_durably(catalog_path, &[&record])?;
            let size = bytes.len() as u64;
            let result = remote.store.put(&record.name.to_string(), bytes);
            record.etag = result.as_ref().ok().cloned().flatten();
            // A request that failed may still have been carried out, so its record is kept.
            uploaded
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((record, result.is_ok().then_some(size)));
            result.map(drop)
        };
        let upload_error = OnceLock::new();
        let (sender, receiver) = mpsc::sync_channel(0);
        let receiver = Mutex::new(receiver);
        let receive = || receiver.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        std::thread::scope(|scope| {
            for _ in 0..MAX_CONCURRENT_REQUESTS {
                scope.spawn(|| {
                    while let Some(pending) = receive() {
                        if upload_error.get().is_none()
                            && let Err(error) = upload(pending)
                        {
                            let _ = upload_error.set(error);
                        }
                    }
                });
            }
            let pending = PendingObject::new(host, sequence);
            let mut builder =
                ObjectBuilder { own_host, pending, sender, upload_error: &upload_error, progress };
            for (file, history) in changed.iter().take_while(|_| upload_error.get().is_none()) {
                if let Err(error) = builder.add_file(file, history) {
                    self.report.failures.push(format!("could not push {}: {error}", file.path));
                }
            }
            builder.send_object();
        });
        for (record, size) in uploaded.into_inner().unwrap_or_else(PoisonError::into_inner) {
            size.inspect(|size| self.report.pushed.add_object(*size));
            self.catalog.insert(record);
        }
        upload_error.into_inner().map_or(Ok(()), Err)
    }
}

impl ObjectBuilder<'_> {
    /// Adds each version of `file` that `history` lacks, and then its copy.
    fn add_file(&mut self, file: &LocalFile, history: &FileHistory) -> io::Result<()> {
        if !is_canonical_path(&file.path) {
            return Err(io::Error::other("its path is too long"));
        }
        let generations = Generations::load(&self.own_host.host_dir, &file.path)?;
        let generation_count = generations.get_current_generation().min(file.generation as usize);
        let connected = history.nodes.iter().filter(|node| node.is_connected);
        let pushed_hashes: HashSet<&String> = connected.filter_map(|node| node.file_hash.as_ref()).collect();
        let mut head = Head::from_history(history);
        let get_shared_len = |head: &Option<Head>, generation: usize| {
            let previous = &generations.versions[generation.checked_sub(1)?];
            // `forget` edits a conversation list as a whole, so its states must not share bytes.
            let is_head = head.as_ref()?.file_hash == previous.hash && !file.path.is_conversation_list();
            is_head.then_some(previous.prefix_len.min(previous.len))
        };
        for (generation, version) in generations.versions[..generation_count].iter().enumerate() {
            // A damaged version is for `check` to report.
            if !pushed_hashes.contains(&version.hash) && generations.is_version_intact(generation) {
                let state = LocalFile {
                    path: file.path.clone(),
                    len: version.len,
                    mtime_ns: (version.replaced_at * 1e9) as i64,
                    hash: Some(version.hash.clone()),
                    generation: generation as u32,
                };
                let shared_len = get_shared_len(&head, generation);
                self.add_state(&state, generations.open(generation)?, shared_len, &mut head)?;
            }
        }
        if head.as_ref().is_some_and(|head| head.is_current(file)) {
            return Ok(());
        }
        let content = generations.open(generation_count)?.take(file.len);
        self.add_state(file, content, get_shared_len(&head, generation_count), &mut head)
    }

    /// Adds the chunks that turn the result of `head` into `content`, and advances `head`. Their first
    /// `shared_len` bytes are known to be equal.
    fn add_state(
        &mut self,
        file: &LocalFile,
        content: RandomAccessReader,
        shared_len: Option<u64>,
        head: &mut Option<Head>,
    ) -> io::Result<()> {
        let mut hasher = blake3::Hasher::new();
        if let Some(head) = head {
            hasher.update_reader(content.take(shared_len.unwrap_or(head.chunk.end())).read_from(0))?;
            if shared_len.is_none() && hasher.finalize().to_hex()[..] != head.file_hash {
                hasher.reset();
            }
        }
        while self.upload_error.get().is_none() {
            let offset = hasher.count();
            // A file is split only if it fits in no object, so that a damaged object affects fewer files.
            let free_len = MAX_CONTENT_BYTES - self.pending.content_len;
            if content.len - offset > free_len || self.pending.records.len() == MAX_CHUNK_COUNT {
                self.send_object();
            }
            let bytes = content.read_range(offset..content.len.min(offset + MAX_CONTENT_BYTES))?;
            let file_hash = hasher.update(&bytes).finalize().to_string();
            let is_last = hasher.count() == content.len;
            if is_last && file.hash.as_ref().is_some_and(|hash| *hash != file_hash) {
                return Err(io::Error::other(
                    "it does not match its hash; if this recurs, run `xa-archive check`",
                ));
            }
            let chunk = Chunk {
                path: file.path.clone(),
                offset,
                len: bytes.len() as u64,
                mtime_ns: file.mtime_ns,
                id: create_random_id(),
                parent: head.take().filter(|_| offset > 0).map(|head| head.chunk.id),
            };
            let generation = file.generation;
            self.progress.inc(chunk.len);
            self.pending.content_len += chunk.len;
            self.pending.records.push(ChunkRecord {
                chunk: chunk.clone(),
                file_hash: Some(file_hash.clone()),
                generation,
            });
            self.pending.object.add_chunk(chunk.clone(), bytes);
            *head = Some(Head { chunk, file_hash, generation });
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Sends the pending object, unless it is empty. Blocks while every thread is uploading.
    fn send_object(&mut self) {
        if !self.pending.records.is_empty() {
            let next = PendingObject::new(&self.own_host.name, self.pending.sequence.saturating_add(1));
            // The threads receive until the sender is dropped.
            let _ = self.sender.send(std::mem::replace(&mut self.pending, next));
        }
    }
}

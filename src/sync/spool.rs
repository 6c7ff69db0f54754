//! Downloads objects to an unnamed temporary file, and reassembles files from their chunks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::error::Result;
use super::history::{ChunkLocation, FileHistory, Node};
use super::object::{MAX_OBJECT_BYTES, Object, ObjectIndex, ObjectName};
use super::remote::Remote;
use crate::error::IoResultExt;
use crate::platform::random_access::{RandomAccessReader, ReadAt};
use crate::storage::disk_budget::Disk;

pub enum Download {
    Complete(ObjectIndex),
    /// It has been deleted since it was listed.
    Missing,
    /// It does not match the hash in its name, so its content is lost.
    Damaged,
    /// It is intact, and cannot be used for this reason. Another key or release may read it.
    Unreadable(String),
}

pub struct Spool<'a> {
    remote: &'a Remote,
    directory: PathBuf,
    file: File,
    reader: RandomAccessReader,
    len: AtomicU64,
    /// The chunks of each object that was requested. Empty for one that was missing or rejected.
    chunks_by_object: Mutex<HashMap<ObjectName, Vec<RandomAccessReader>>>,
    /// The cause for each object that was [`Download::Unreadable`].
    unreadable_objects: Mutex<BTreeMap<ObjectName, String>>,
}

impl<'a> Spool<'a> {
    pub fn create(remote: &'a Remote, directory: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).with_path(directory)?;
        let reader = RandomAccessReader::new(u64::MAX, file.try_clone().with_path(directory)?);
        let (len, chunks_by_object, unreadable_objects) = Default::default();
        Ok(Self {
            remote,
            directory: directory.into(),
            file,
            reader,
            len,
            chunks_by_object,
            unreadable_objects,
        })
    }

    /// Downloads, verifies and spools the object `name`.
    pub fn download(&self, name: &ObjectName) -> Result<Download> {
        let bytes = self.remote.store.get(&name.to_string(), MAX_OBJECT_BYTES as usize)?;
        let decoded = bytes.as_ref().map(|bytes| Object::decode(name, bytes, &self.remote.keys));
        let (download, chunks) = match decoded {
            None => (Download::Missing, Vec::new()),
            Some(Err(_)) if bytes.as_ref().is_some_and(|bytes| !name.matches_bytes(bytes)) => {
                (Download::Damaged, Vec::new())
            }
            Some(Err(error)) => {
                let mut unreadable = self.unreadable_objects.lock().unwrap_or_else(PoisonError::into_inner);
                unreadable.insert(name.clone(), error.to_string());
                (Download::Unreadable(error.to_string()), Vec::new())
            }
            Some(Ok(Object { index, contents })) => {
                require_disk_space(&self.directory, contents.iter().map(|bytes| bytes.len() as u64).sum())?;
                let chunks = contents.iter().map(|bytes| self.append(bytes)).collect::<Result<_>>()?;
                (Download::Complete(index), chunks)
            }
        };
        self.lock_chunks().insert(name.clone(), chunks);
        Ok(download)
    }

    /// Lists the requested objects that are intact and could not be read, each with the cause.
    pub fn list_unreadable_objects(&self) -> BTreeMap<ObjectName, String> {
        self.unreadable_objects.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Adds `bytes` to the file, and returns a reader of them.
    pub fn append(&self, bytes: &[u8]) -> Result<RandomAccessReader> {
        let offset = self.len.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, offset).with_path(&self.directory)?;
        Ok(self.reader.skip(offset).take(bytes.len() as u64))
    }

    /// Downloads those of `names` that have not been requested yet.
    pub fn prefetch<'n>(&self, names: impl Iterator<Item = &'n ObjectName>) -> Result<()> {
        let names: BTreeSet<_> = names.filter(|name| !self.lock_chunks().contains_key(name)).collect();
        if names.is_empty() {
            return Ok(());
        }
        let results =
            self.remote.store.map_concurrently(&Vec::from_iter(names), |name| self.download(name).map(drop));
        results.into_iter().collect()
    }

    pub fn get_chunk(&self, (name, index): &ChunkLocation) -> Option<RandomAccessReader> {
        self.lock_chunks().get(name)?.get(*index).cloned()
    }

    /// Reassembles the result of `node`. `base` is the result of one of its ancestors, which saves downloading
    /// the earlier ones. Of a chunk that is in several objects, prefers the one at `location_index`. Returns
    /// `None` if a chunk is no longer available.
    pub fn assemble(
        &self,
        history: &FileHistory,
        node: &Node,
        base: Option<(&Node, RandomAccessReader)>,
        location_index: usize,
    ) -> Result<Option<RandomAccessReader>> {
        let mut parts = Vec::new();
        let mut required = Vec::new();
        for (ancestor, kept_len) in history.iter_ancestors(node) {
            if let Some((base_node, content)) = &base
                && std::ptr::eq(*base_node, ancestor)
            {
                parts.push((0, content.take(kept_len)));
                break;
            }
            if kept_len > ancestor.chunk.offset {
                required.push((ancestor, kept_len - ancestor.chunk.offset));
            }
        }
        self.prefetch(required.iter().flat_map(|(node, _)| &node.locations).map(|(name, _)| name))?;
        for (Node { chunk, locations, .. }, len) in required.into_iter().rev() {
            let mut candidates = locations.get(location_index).into_iter().chain(locations);
            let Some(content) = candidates.find_map(|location| self.get_chunk(location)) else {
                return Ok(None);
            };
            parts.push((chunk.offset, content.take(len)));
        }
        Ok(Some(RandomAccessReader::new(node.chunk.end(), Concatenation(parts))))
    }

    fn lock_chunks(&self) -> MutexGuard<'_, HashMap<ObjectName, Vec<RandomAccessReader>>> {
        self.chunks_by_object.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Fails if writing `len` bytes in `directory` would use the disk's reserve.
pub fn require_disk_space(directory: &Path, len: u64) -> Result<()> {
    if !Disk::has_space_for(directory, len) {
        let cause = "too little disk space is free to pull; free some, then sync again";
        Err(io::Error::other(cause)).with_path(directory)?;
    }
    Ok(())
}

/// Consecutive parts of a file, each with its offset.
struct Concatenation(Vec<(u64, RandomAccessReader)>);

impl ReadAt for Concatenation {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let earlier_parts = &self.0[..self.0.partition_point(|(start, _)| *start <= offset)];
        earlier_parts.last().map_or(Ok(0), |(start, part)| part.read_at(buffer, offset - start))
    }
}

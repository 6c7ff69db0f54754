//! The format of an object: a tar archive of an index and chunks of files, compressed and then encrypted.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::keys::Keys;
use crate::platform::fs::{self, STAGED_PREFIX};
use crate::storage::host_dir::{LOCAL_HOST, LOG_FILE, parse_pane_session_id};
use crate::storage::listing::{is_credential, is_file_manager_metadata};
use crate::storage::scrub::list_history_paths;
use crate::util::project::get_base_name;
use crate::util::relative_path::{RelPath, is_safe_file_name};

pub const HOSTS_PREFIX: &str = "hosts";
const FORMAT_VERSION: u32 = 1;
/// The most that the chunks of one object may hold.
pub const MAX_CONTENT_BYTES: u64 = 8 << 20;
pub const MAX_CHUNK_COUNT: usize = 2048;
/// The limit on an object, both as it is stored and decompressed. The rest is for the index and tar's headers.
pub const MAX_OBJECT_BYTES: u64 = 32 << 20;
/// An object that claims a higher sequence number cannot make a writer's overflow.
pub const MAX_SEQUENCE: u64 = 99_999_999_999_999;
const MAX_PATH_BYTES: usize = 2048;
const COMPRESSION_LEVEL: i32 = 1;
/// The base-2 logarithm of zstd's window size.
const WINDOW_LOG: u32 = 23;

pub fn create_random_id() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}

pub fn is_valid_host_name(name: &str) -> bool {
    is_safe_file_name(name) && !name.eq_ignore_ascii_case(LOCAL_HOST) && !name.starts_with('.')
}

/// Names sort in the order in which a host's objects apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectName {
    pub host: String,
    pub sequence: u64,
    /// Random. An object that replaces this one after a removal has the same `sequence` and `id`.
    pub id: String,
    /// The first half of the BLAKE3 hash of the stored bytes, in hex.
    pub hash: String,
    pub is_encrypted: bool,
}

impl ObjectName {
    pub fn parse(location: &str) -> Option<Self> {
        let [HOSTS_PREFIX, host, file_name] = location.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [sequence, id, hash] = file_name.split_once('.')?.0.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let name = Self {
            host: host.into(),
            sequence: sequence.parse().ok()?,
            id: id.into(),
            hash: hash.into(),
            is_encrypted: file_name.ends_with(".age"),
        };
        let is_valid = is_valid_host_name(host) && is_safe_file_name(id) && is_safe_file_name(hash);
        (is_valid && name.to_string() == location).then_some(name)
    }

    /// The name that sorts before this object and its replacements.
    pub fn without_hash(&self) -> Self {
        Self { hash: String::new(), is_encrypted: false, ..self.clone() }
    }

    pub fn matches_bytes(&self, bytes: &[u8]) -> bool {
        self.hash == hash_object(bytes)
    }
}

/// Prints the location in the store.
impl std::fmt::Display for ObjectName {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { host, sequence, id, hash, is_encrypted } = self;
        let suffix = if *is_encrypted { ".age" } else { "" };
        write!(out, "{HOSTS_PREFIX}/{host}/{sequence:015}-{id}-{hash}.tar.zst{suffix}")
    }
}

fn hash_object(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}

/// One change to a file: truncate it to `offset` bytes, then append `len` bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub path: RelPath,
    pub offset: u64,
    pub len: u64,
    pub mtime_ns: i64,
    /// Random instead of a hash, so that a removal can edit a chunk without breaking the later ones.
    pub id: String,
    /// The chunk whose result this one changes. `None` if `offset` is 0.
    pub parent: Option<String>,
}

impl Chunk {
    /// The length of the file after this chunk.
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.len)
    }
}

/// Tells other machines why an object was replaced. They delete nothing of their own for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct RemovalNotice {
    /// The host that made the removal.
    pub host: String,
    pub conversations: Vec<String>,
    #[serde(default)]
    pub sessions: Vec<String>,
    pub has_secret: bool,
    /// The files in this object from which a secret was removed.
    #[serde(default)]
    pub secret_paths: BTreeSet<RelPath>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ObjectIndex {
    format: u32,
    pub host: String,
    /// The public keys to which the object is encrypted. They can only refuse a replacement.
    #[serde(default)]
    pub recipients: BTreeSet<String>,
    pub chunks: Vec<Chunk>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<RemovalNotice>,
}

pub struct Object {
    pub index: ObjectIndex,
    /// The bytes of each chunk of `index`.
    pub contents: Vec<Vec<u8>>,
}

impl Object {
    pub fn new(host: &str) -> Self {
        let index = ObjectIndex {
            format: FORMAT_VERSION,
            host: host.into(),
            recipients: BTreeSet::new(),
            chunks: Vec::new(),
            removals: Vec::new(),
        };
        Self { index, contents: Vec::new() }
    }

    pub fn add_chunk(&mut self, chunk: Chunk, content: Vec<u8>) {
        self.index.chunks.push(chunk);
        self.contents.push(content);
    }

    /// Returns the name and the bytes to store.
    pub fn encode(mut self, sequence: u64, id: String, keys: &Keys) -> io::Result<(ObjectName, Vec<u8>)> {
        self.index.recipients = keys.list_recipients();
        let mut encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        encoder.window_log(WINDOW_LOG)?;
        let mut archive = tar::Builder::new(encoder);
        let mut add_member = |name: &str, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(fs::now() as u64);
            archive.append_data(&mut header, name, bytes)
        };
        add_member("index.json", &serde_json::to_vec(&self.index)?)?;
        for (index, (chunk, content)) in self.index.chunks.iter().zip(&self.contents).enumerate() {
            add_member(&format!("files/{}/{sequence:015}-{index:04}-{}", chunk.path, chunk.offset), content)?;
        }
        let bytes = keys.encrypt(archive.into_inner()?.finish()?)?;
        let host = self.index.host.clone();
        Ok((
            ObjectName { host, sequence, id, hash: hash_object(&bytes), is_encrypted: keys.is_encrypted() },
            bytes,
        ))
    }

    /// Verifies and decodes the untrusted `bytes` of the object `name`.
    pub fn decode(name: &ObjectName, bytes: &[u8], keys: &Keys) -> io::Result<Self> {
        if !name.matches_bytes(bytes) {
            return Err(io::Error::other("it does not match the hash in its name"));
        }
        let mut decoder = zstd::Decoder::new(keys.decrypt(bytes)?)?;
        decoder.window_log_max(WINDOW_LOG)?;
        let mut archive = tar::Archive::new(decoder.take(MAX_OBJECT_BYTES));
        let mut members = archive.entries()?;
        let mut read_member = |max_len: u64| {
            let mut member = members.next().ok_or_else(|| io::Error::other("it has too few members"))??;
            if !member.header().entry_type().is_file() || member.size() > max_len {
                return Err(io::Error::other("a member is not a regular file, or is too large"));
            }
            let mut content = Vec::with_capacity(member.size() as usize);
            member.read_to_end(&mut content).map(|_| content)
        };
        let index: ObjectIndex = serde_json::from_slice(&read_member(MAX_CONTENT_BYTES)?)?;
        index.validate(name).map_err(io::Error::other)?;
        let mut contents = Vec::new();
        for chunk in &index.chunks {
            contents.push(read_member(chunk.len)?);
            if contents[contents.len() - 1].len() as u64 != chunk.len {
                return Err(io::Error::other(format!("a chunk of {} is truncated", chunk.path)));
            }
        }
        Ok(Self { index, contents })
    }
}

impl ObjectIndex {
    fn validate(&self, name: &ObjectName) -> Result<(), String> {
        if self.format != FORMAT_VERSION {
            return Err(format!("it has format {}, which needs a newer xa-archive", self.format));
        }
        if self.host != name.host {
            return Err(format!("it was written for host {:?}", self.host));
        }
        let content_len = self.chunks.iter().fold(0, |sum: u64, chunk| sum.saturating_add(chunk.len));
        if self.chunks.len() > MAX_CHUNK_COUNT || content_len > MAX_CONTENT_BYTES {
            return Err("its chunks are over the size limit".into());
        }
        let ids = self.chunks.iter().flat_map(|chunk| chunk.parent.iter().chain([&chunk.id]));
        if !ids.chain(self.removals.iter().map(|notice| &notice.host)).all(|id| is_safe_file_name(id)) {
            return Err("it has a malformed id or host name".into());
        }
        match self.chunks.iter().find(|chunk| !is_canonical_path(&chunk.path)) {
            Some(chunk) => Err(format!("it has the unsafe path {:?}", chunk.path.as_str())),
            None => Ok(()),
        }
    }
}

/// Whether `path` is the only spelling of a file below its root, as a listing would encode it.
pub fn is_canonical_path(path: &RelPath) -> bool {
    let bytes = Cow::from(percent_decode_str(path.as_str()));
    let mut encoded = RelPath::from("");
    for name in bytes.split(|byte| *byte == b'/') {
        if matches!(name, b"" | b"." | b"..") || name.contains(&0) {
            return false;
        }
        encoded = encoded.join_name(OsStr::from_bytes(name));
    }
    encoded == *path && path.as_str().len() <= MAX_PATH_BYTES
}

/// Whether a host of this release can have a file at `path`.
pub fn is_known_path(path: &RelPath) -> bool {
    const MAX_NAME_BYTES: usize = 255;
    let text = path.as_str();
    let is_below = |file: RelPath| text.strip_prefix(file.as_str()).is_some_and(|rest| rest.starts_with('/'));
    let file_name = get_base_name(text).as_bytes();
    let is_in_mirror = (path.is_allowlisted() || path.is_snapshot_file())
        && !list_history_paths().into_iter().any(is_below)
        && text.split('/').all(|name| percent_decode_str(name).count() <= MAX_NAME_BYTES)
        && !is_credential(file_name)
        && !is_file_manager_metadata(file_name)
        && !file_name.starts_with(STAGED_PREFIX.as_bytes());
    is_in_mirror || text == LOG_FILE || parse_pane_session_id(text).is_some_and(is_safe_file_name)
}

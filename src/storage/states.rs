//! Every state that one file has been archived in, and the content that restores the most of it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dual_format::find_intact_compressed;
use super::host_dir::HostDir;
use super::manifest::find_recorded_prefix;
use super::plan::ArchivedFile;
use super::versions::{Generations, MAX_VERSIONS};
use crate::agents::recovery::{Chunk, Layout, NulToNewline, Omission, RecoveryPlan, VersionInput};
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::model::file_kind::FileKind;
use crate::platform::random_access::{RandomAccessReader, hash_stream};
use crate::platform::{compression, fs};
use crate::util::relative_path::RelPath;

pub const HASH_MISMATCH_MESSAGE: &str = "it is damaged, and does not match its hash";
pub const DAMAGED_COPY_MESSAGE: &str = "its archived copy is damaged; `check --repair` may repair it, and `restore --damaged` restores it as it is";

/// The content of a file at one point in time.
#[derive(Clone, Debug)]
pub struct FileState {
    /// The copy, or the directory of its versions.
    pub path: PathBuf,
    pub len: u64,
    pub hash: String,
    source: StateSource,
    /// Whether the copy has been replaced since `hash` was read from the index, so that it may not match.
    is_outdated: bool,
    /// For a copy that is shorter than recorded, the longest earlier state that it still starts with.
    recorded_prefix: Option<Box<FileState>>,
    /// What to read in place of a file outside the archive.
    content_override: Option<RandomAccessReader>,
}

#[derive(Clone, Debug)]
enum StateSource {
    Archived(Arc<Generations>, usize),
    /// A version that the manifest counts, but whose file is missing.
    Lost,
    /// A file outside the archive.
    Plain,
    /// `NAME.zst` in an agent's directory. If `is_truncated`, it decodes only as far as the state's `len`.
    Compressed {
        is_truncated: bool,
    },
}

/// Loads the states of a file, oldest first. A file that has moved between project directories has several
/// `copies`.
pub fn load_states(host_dir: &HostDir, copies: &[ArchivedFile]) -> Result<Vec<FileState>> {
    let mut states = Vec::new();
    for archived in copies {
        let directory = host_dir.get_versions_dir(&archived.path);
        let mut generations = Generations::load(host_dir, &archived.path).with_path(&directory)?;
        if let Ok(Some(compressed)) = find_intact_compressed(host_dir, archived) {
            generations = generations.with_copy(compressed);
        }
        let generations = Arc::new(generations);
        let create_state = |path: &Path, len, hash: &String, generation| FileState {
            path: path.into(),
            len,
            hash: hash.clone(),
            source: StateSource::Archived(generations.clone(), generation),
            is_outdated: false,
            recorded_prefix: None,
            content_override: None,
        };
        for (generation, version) in generations.versions.iter().enumerate() {
            states.push(create_state(&directory, version.len, &version.hash, generation));
        }
        // If the last versions have been deleted, only the manifest still counts them.
        let lost = FileState {
            path: directory,
            len: 0,
            hash: String::new(),
            source: StateSource::Lost,
            is_outdated: false,
            recorded_prefix: None,
            content_override: None,
        };
        states.extend(
            (generations.get_current_generation()..MAX_VERSIONS.min(archived.versions as usize))
                .map(|_| lost.clone()),
        );
        let mut copy = create_state(
            &host_dir.get_copy_path(&archived.path),
            archived.source.len,
            &archived.hash,
            generations.get_current_generation(),
        );
        if let Some(replaced) = generations.versions.get(archived.versions as usize) {
            copy.is_outdated = replaced.hash == copy.hash || replaced.len > copy.len;
        }
        // In a backup taken during an ingest, the copy can be longer or shorter than the manifest records.
        match copy.open() {
            Ok(content) if content.len > copy.len && copy.is_intact() => {
                copy.len = content.len;
                copy.hash = content.compute_hash().with_path(&copy.path)?;
            }
            Ok(content) if content.len < copy.len && !copy.is_outdated => {
                if let Some(line) =
                    find_recorded_prefix(host_dir, &archived.path, &content).with_path(&copy.path)?
                {
                    let chain = generations.with_first_versions(0).with_copy(content.take(line.source.len));
                    let (len, source) = (line.source.len, StateSource::Archived(Arc::new(chain), 0));
                    copy.recorded_prefix =
                        Some(Box::new(FileState { len, hash: line.hash, source, ..copy.clone() }));
                }
            }
            _ => {}
        }
        states.push(copy);
    }
    Ok(states)
}

/// Returns the state with the 1-based version `number`.
pub fn get_version(states: &[FileState], number: usize) -> Result<&FileState> {
    number.checked_sub(1).and_then(|index| states.get(index)).ok_or_else(|| ArchiveError::VersionOutOfRange {
        subject: "the transcript".into(),
        number,
        count: states.len(),
    })
}

impl FileState {
    /// Reads the state of the plain file at `path`, outside the archive. Ignores a `.zst` next to it.
    pub fn from_external_file(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = fs::ignore_not_found(fs::open(path))? else { return Ok(None) };
        let file = RandomAccessReader::from_file(file)?;
        Ok(Some(Self {
            path: path.into(),
            len: file.len,
            hash: file.compute_hash()?,
            source: StateSource::Plain,
            is_outdated: false,
            recorded_prefix: None,
            content_override: None,
        }))
    }

    /// Reads the state of the `.zst` that an agent has in place of `path`, as far as it can be decoded.
    pub fn from_compressed(path: &Path) -> io::Result<Self> {
        let mut hasher = blake3::Hasher::new();
        let is_truncated = io::copy(&mut open_decoder(path)?, &mut hasher).is_err() || hasher.count() == 0;
        let (len, hash) = (hasher.count(), hasher.finalize().to_string());
        Ok(Self {
            path: path.into(),
            len,
            hash,
            source: StateSource::Compressed { is_truncated },
            is_outdated: false,
            recorded_prefix: None,
            content_override: None,
        })
    }

    /// Returns this state of a file outside the archive as `host_dir` would store it at `path`, so that a
    /// removed secret is not taken for a difference.
    pub fn exclude_removed_values(self, host_dir: &HostDir, path: &RelPath) -> io::Result<Self> {
        if host_dir.removals.is_none() {
            return Ok(self);
        }
        let content = host_dir.exclude_removed_values(path, self.open()?)?;
        Ok(Self { hash: content.compute_hash()?, content_override: Some(content), ..self })
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.source, StateSource::Compressed { .. })
    }

    pub fn is_truncated(&self) -> bool {
        matches!(self.source, StateSource::Compressed { is_truncated: true })
    }

    pub fn open(&self) -> io::Result<RandomAccessReader> {
        if let Some(content) = &self.content_override {
            return Ok(content.clone());
        }
        match &self.source {
            StateSource::Archived(generations, generation) => generations.open(*generation),
            StateSource::Lost => Err(io::Error::other("the version is missing")),
            StateSource::Plain => Ok(RandomAccessReader::from_file(fs::open(&self.path)?)?.take(self.len)),
            StateSource::Compressed { .. } => RandomAccessReader::from_stream(self.open_stream()?),
        }
    }

    pub fn open_stream(&self) -> io::Result<Box<dyn Read + Send>> {
        if self.is_compressed() && self.content_override.is_none() {
            return Ok(Box::new(open_decoder(&self.path)?.take(self.len)));
        }
        Ok(Box::new(self.open()?.read_from(0)))
    }

    /// Opens a stream that verifies the hash. On a mismatch, an error follows the last byte.
    pub fn read_verified(&self) -> io::Result<Box<dyn Read + Send>> {
        if self.is_outdated {
            return self.open_stream();
        }
        let (source, hasher) = (self.open_stream()?, blake3::Hasher::new());
        Ok(Box::new(VerifyingReader {
            source,
            hasher,
            expected_len: self.len,
            expected_hash: self.hash.clone(),
        }))
    }

    /// Like [`Self::read_verified`], but starts at the first byte that may differ from the previous state.
    pub fn read_from_first_change(&self) -> io::Result<Box<dyn Read + Send>> {
        let mut bytes = self.read_verified()?;
        if let StateSource::Archived(generations, generation) = &self.source {
            io::copy(
                &mut bytes.by_ref().take(generations.get_first_changed_offset(*generation)),
                &mut io::sink(),
            )?;
        }
        Ok(bytes)
    }

    /// Whether this state's content starts with all of the content of `other`.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.hash_prefix(other.len).is_ok_and(|hash| hash == other.hash)
    }

    pub fn hash_prefix(&self, len: u64) -> io::Result<String> {
        hash_stream(self.open_stream()?.take(len))
    }

    /// Whether the content matches the recorded hash.
    pub fn is_intact(&self) -> bool {
        self.starts_with(self)
    }

    /// Opens a stream of the content that ends, without an error, at the first unreadable byte.
    pub fn read_until_error(&self) -> impl Read + use<> {
        struct ReadUntilError(Option<Box<dyn Read + Send>>);
        impl Read for ReadUntilError {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                let count = self.0.as_mut().and_then(|bytes| bytes.read(buffer).ok());
                if count.is_none() {
                    self.0 = None;
                }
                Ok(count.unwrap_or(0))
            }
        }
        ReadUntilError(self.read_or_salvage().ok())
    }

    /// Like [`Self::open_stream`], but for a version that cannot be assembled, reads the lines that only it
    /// stores.
    fn read_or_salvage(&self) -> io::Result<Box<dyn Read + Send>> {
        let result = self.open_stream();
        if let (Err(_), StateSource::Archived(generations, generation)) = (&result, &self.source)
            && let Ok(own_bytes) = generations.read_own_bytes(*generation)
            && own_bytes.len > 0
        {
            return Ok(Box::new(own_bytes.read_from(0)));
        }
        result
    }

    fn contains_nul(&self) -> io::Result<bool> {
        let mut content = NulToNewline::new(self.read_until_error());
        io::copy(&mut content, &mut io::sink())?;
        Ok(content.has_replaced)
    }
}

struct VerifyingReader {
    source: Box<dyn Read + Send>,
    hasher: blake3::Hasher,
    expected_len: u64,
    expected_hash: String,
}

impl Read for VerifyingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        // A concurrent ingest may have appended bytes that the hash does not cover.
        let covered = (self.expected_len - self.hasher.count()).min(count as u64);
        self.hasher.update(&buffer[..covered as usize]);
        if count == 0 && !buffer.is_empty() && self.hasher.finalize().to_hex().as_str() != self.expected_hash
        {
            return Err(io::Error::other(HASH_MISMATCH_MESSAGE));
        }
        Ok(count)
    }
}

fn open_decoder(plain_path: &Path) -> io::Result<impl Read + Send + use<>> {
    zstd::Decoder::new(fs::open(&compression::get_compressed_path(plain_path))?)
}

#[derive(Clone, Copy, Default)]
pub struct RecoveryOptions<'a> {
    /// Also use states that do not match their hashes.
    pub allows_damaged: bool,
    /// The states before this index belong to another history, and are ignored.
    pub first_index: usize,
    /// The offsets at which other transcripts continue this one.
    pub referenced_offsets: &'a [u64],
}

/// The content that a restore writes, which is one state or is assembled from several.
pub struct RestoreContent {
    states: Vec<FileState>,
    layout: Layout,
    pub hash: String,
    pub len: u64,
    /// The damaged states that were skipped, each with its version number.
    pub damaged: Vec<(usize, FileState)>,
    /// Whether it was made, or selected, from a state that does not match its hash.
    pub uses_damaged_state: bool,
    pub omissions: Vec<Omission>,
}

impl RestoreContent {
    fn new(states: Vec<FileState>, layout: Layout) -> Self {
        Self {
            states,
            layout,
            hash: String::new(),
            len: 0,
            damaged: Vec::new(),
            uses_damaged_state: false,
            omissions: Vec::new(),
        }
    }

    /// Uses `state` byte for byte. With `allows_damaged`, uses the readable part of a damaged state.
    pub fn from_state(state: &FileState, allows_damaged: bool) -> io::Result<Self> {
        let content = Self::new(vec![state.clone()], Layout::Version(0));
        if allows_damaged && !state.is_intact() {
            state.read_or_salvage()?;
            return Self { uses_damaged_state: true, ..content }.with_computed_hash();
        }
        Ok(Self { hash: state.hash.clone(), len: state.len, ..content })
    }

    /// Builds the most complete content of `path`: the last of `states`, plus the records that were
    /// accidentally dropped from it.
    pub fn recover_from_states(
        mut states: Vec<FileState>,
        path: &RelPath,
        options: RecoveryOptions,
    ) -> io::Result<Self> {
        if !options.allows_damaged
            && let Some(latest) = states.last_mut()
            && let Some(prefix) = latest.recorded_prefix.take()
        {
            let damaged_copy = std::mem::replace(latest, *prefix);
            let version_number = states.len();
            let mut content = Self::recover_from_states(states, path, options)?;
            content.damaged.push((version_number, damaged_copy));
            return Ok(content);
        }
        let latest = states.last().ok_or(io::ErrorKind::NotFound)?;
        let role = path.classify();
        let allows_damaged = options.allows_damaged;
        let single_state = match role {
            FileKind::Transcript { .. } | FileKind::Subagent { .. } | FileKind::History
                if states.len() > 1 =>
            {
                None
            }
            FileKind::Transcript { .. }
                if path.agent().profile().uses_byte_offsets && latest.contains_nul()? =>
            {
                None
            }
            // Claude Code never empties these, whereas a person may empty a note or a plan.
            FileKind::SpilledOutput { .. } | FileKind::Sidecar { .. } | FileKind::TranscriptCopy { .. } => {
                states.iter().rfind(|state| state.len > 0 || state.hash.is_empty()).or(Some(latest))
            }
            _ => Some(latest),
        };
        if let Some(state) = single_state {
            return Self::from_state(state, allows_damaged);
        }
        let mut recovery =
            path.agent().restorer().create_recovery(path.agent(), role, options.referenced_offsets);
        let mut damaged = Vec::new();
        let mut uses_damaged_state = false;
        let mut last_version_with_messages = 0;
        for (index, state) in states.iter().enumerate().skip(options.first_index) {
            let is_intact = state.is_intact();
            if !is_intact && !allows_damaged {
                damaged.push((index + 1, state.clone()));
                continue;
            }
            uses_damaged_state |= !is_intact;
            let (content, is_truncated) = (&mut state.read_until_error(), state.is_truncated());
            if recovery.add_version(VersionInput { index, content, len: state.len, is_truncated })? {
                last_version_with_messages = index + 1;
            }
        }
        // Otherwise a stub, or an older state, would be restored in place of the damaged one.
        if damaged.last().is_some_and(|(number, _)| *number > last_version_with_messages) {
            return Err(io::Error::other(DAMAGED_COPY_MESSAGE));
        }
        let Some(RecoveryPlan { layout, omissions }) = recovery.build_plan() else {
            return Ok(Self { uses_damaged_state, ..Self::from_state(latest, allows_damaged)? });
        };
        let content = match layout {
            Layout::Version(index) => Self::from_state(&states[index], allows_damaged)?,
            chunks => Self::new(states, chunks).with_computed_hash()?,
        };
        Ok(Self { damaged, uses_damaged_state, omissions, ..content })
    }

    /// Whether the content is assembled from records, as opposed to being one state byte for byte.
    pub fn is_reassembled(&self) -> bool {
        matches!(self.layout, Layout::Chunks(_))
    }

    /// Opens a stream of the content. An unreadable state truncates it, so verify the result against `hash`.
    pub fn open_stream(&self) -> Box<dyn Read + '_> {
        match &self.layout {
            Layout::Version(index) => Box::new(self.states[*index].read_until_error()),
            Layout::Chunks(chunks) => Box::new(ChunkReader {
                states: &self.states,
                chunks: chunks.iter(),
                opened: HashMap::new(),
                current: Box::new(io::empty()),
            }),
        }
    }

    pub fn write_to(&self, output: &mut impl Write) -> io::Result<()> {
        io::copy(&mut self.open_stream(), output).map(drop)
    }

    /// Returns those of `offsets` that are not the end of a line.
    pub fn find_unaligned_offsets(&self, offsets: &[u64]) -> io::Result<Vec<u64>> {
        let mut content = self.open_stream();
        let mut position = 0;
        let mut unaligned = Vec::new();
        for offset in BTreeSet::from_iter(offsets.iter().copied()).split_off(&1) {
            io::copy(&mut content.by_ref().take(offset - 1 - position), &mut io::sink())?;
            let mut last_byte = [0];
            if content.read(&mut last_byte)? == 0 || last_byte != *b"\n" {
                unaligned.push(offset);
            }
            position = offset;
        }
        Ok(unaligned)
    }

    /// Sets `hash` and `len` by reading the whole content.
    fn with_computed_hash(self) -> io::Result<Self> {
        let mut hasher = blake3::Hasher::new();
        self.write_to(&mut hasher)?;
        Ok(Self { hash: hasher.finalize().to_string(), len: hasher.count(), ..self })
    }
}

/// Reads the concatenation of `chunks`.
struct ChunkReader<'a> {
    states: &'a [FileState],
    chunks: std::slice::Iter<'a, Chunk>,
    opened: HashMap<usize, RandomAccessReader>,
    current: Box<dyn Read>,
}

impl ChunkReader<'_> {
    fn open_chunk(&mut self, chunk: &Chunk) -> io::Result<Box<dyn Read>> {
        Ok(match chunk {
            Chunk::Newline => Box::new(&b"\n"[..]),
            Chunk::Copy { version_index, range } => Box::new(self.open_range(*version_index, range)?),
            Chunk::CopyWithoutNul { version_index, range } => {
                Box::new(NulToNewline::new(self.open_range(*version_index, range)?))
            }
            Chunk::Modified { version_index, range, value, set_field } => {
                let mut record = Vec::new();
                self.open_range(*version_index, range)?.read_to_end(&mut record)?;
                Box::new(io::Cursor::new(set_field(&record, value)))
            }
        })
    }

    fn open_range(&mut self, index: usize, range: &Range<u64>) -> io::Result<impl Read + use<>> {
        let bytes = match self.opened.entry(index) {
            Entry::Occupied(opened) => opened.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(self.states[index].open()?),
        };
        Ok(bytes.take(range.end).read_from(range.start))
    }
}

impl Read for ChunkReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.current = self.open_chunk(chunk)?;
        }
    }
}

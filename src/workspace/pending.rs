//! `snapshots/`: a directory for each turn that is open, or that is closed and not yet in the mirror.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::comparison::add_changes;
use super::exclusions::find_recordable_root;
use crate::error::{IoResultExt, Result};
use crate::model::snapshot::{Omission, OmissionReason, TurnRecord};
use crate::platform::lock::Lock;
use crate::platform::process_types::{Liveness, ProcessId};
use crate::platform::{fs, process};
use crate::storage::state_dir::StateDir;
use crate::util::random_id::create_random_id;

pub const PENDING_DIRECTORY: &str = "snapshots";
/// Exists while `setup --no-snapshots` applies.
const DISABLED_MARKER: &str = "snapshots.off";
const HEADER_FILE: &str = "turn.json";
const BASELINE_FILE: &str = "baseline.json";
const RECORD_FILE: &str = "record.json";
const OVERLAP_MARKER: &str = "overlap";
const LOCK_FILE: &str = "lock";
/// A directory that has had no header for this long was left by a killed process.
const MAX_HEADER_DELAY_SECONDS: f64 = 60.0;

/// Whose turn it is, and where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TurnHeader {
    pub host: String,
    /// `None` if it is a whole `run` that has no hooks.
    pub conversation: Option<String>,
    /// The session id of the enclosing `run`.
    pub run: Option<String>,
    /// The process whose death ends it.
    pub process: Option<ProcessId>,
    pub cwd: String,
    pub started: f64,
}

#[derive(Serialize, Deserialize)]
struct HeaderFile {
    header: TurnHeader,
    /// The top of the worktree, or why it is not recorded.
    root: std::result::Result<String, OmissionReason>,
}

/// How a turn ended.
#[derive(Clone, Copy, Debug)]
pub enum TurnEnd {
    /// The agent reported it at `ts`, and waits for the snapshot until `deadline`.
    Reported { ts: f64, deadline: f64 },
    /// It was noticed afterwards. `ts` is when it happened, if that is known.
    Noticed { ts: Option<f64> },
}

/// The pending turns of an archive.
pub struct PendingTurns {
    state_dir: PathBuf,
    /// The archive and the agents' directories, which no snapshot reads.
    private_directories: Vec<PathBuf>,
}

pub struct PendingTurn {
    pub header: TurnHeader,
    root: std::result::Result<String, OmissionReason>,
    pub blobs: BlobStore,
}

/// The directory of one turn.
pub struct BlobStore {
    directory: PathBuf,
    /// Starts each name that this value creates. It is random, so two processes never choose the same name.
    name_prefix: String,
    blob_count: Cell<u32>,
}

pub fn are_snapshots_enabled(state_dir: &Path) -> bool {
    !state_dir.join(DISABLED_MARKER).exists()
}

pub fn set_snapshots_enabled(state_dir: &Path, is_enabled: bool) -> Result<()> {
    let marker = state_dir.join(DISABLED_MARKER);
    let result = if is_enabled {
        fs::ignore_not_found(std::fs::remove_file(&marker)).map(drop)
    } else {
        fs::open_to_append(&marker).map(drop)
    };
    result.with_path(&marker)
}

impl PendingTurns {
    pub fn new(state: &StateDir) -> Self {
        let mut directories = vec![state.path().to_owned()];
        directories.extend(state.config.agent_directories().map(|(_, directory)| directory.to_owned()));
        directories.extend(
            state
                .list_hosts_on_this_machine()
                .into_iter()
                .flat_map(|host| host.agent_directories.into_values()),
        );
        let private_directories = directories.iter().map(|directory| fs::resolve_path(directory)).collect();
        Self { state_dir: state.path().into(), private_directories }
    }

    /// Lists the turns in the archive at `state_dir`, oldest first.
    pub fn list_turns(state_dir: &Path) -> Vec<PendingTurn> {
        let mut turns = Vec::new();
        for entry in fs::iter_dir_entries(&state_dir.join(PENDING_DIRECTORY)) {
            let blobs = BlobStore::new(entry.path());
            if let Some(HeaderFile { header, root }) = blobs.load_json(HEADER_FILE) {
                turns.push(PendingTurn { header, root, blobs });
            }
        }
        turns.sort_by(|a, b| a.header.started.total_cmp(&b.header.started));
        turns
    }

    /// Removes the directories that a killed process left without a header, and the parent once it is empty.
    pub fn remove_abandoned_directories(state_dir: &Path) {
        for entry in fs::iter_dir_entries(&state_dir.join(PENDING_DIRECTORY)) {
            let is_old = |metadata| fs::now() - fs::get_mtime(&metadata) > MAX_HEADER_DELAY_SECONDS;
            let header: Option<HeaderFile> = BlobStore::new(entry.path()).load_json(HEADER_FILE);
            if header.is_none() && entry.metadata().is_ok_and(is_old) {
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Takes the opening snapshot for `header`. It is marked as raced unless it is complete by `deadline`.
    pub fn open_turn(&self, header: TurnHeader, deadline: f64) -> Result<()> {
        let root = find_recordable_root(header.cwd.as_ref(), &self.private_directories);
        // Changes from now on are not those of a turn whose process has died.
        for other in Self::list_turns(&self.state_dir) {
            if other.is_open_in(root.as_deref().ok()) && other.get_liveness() == Liveness::Dead {
                self.close_turn(&other, TurnEnd::Noticed { ts: None }, Duration::ZERO)?;
            }
        }
        let (blobs, _lock) = self.create_turn_directory(&create_random_id())?;
        blobs.save_json(HEADER_FILE, &HeaderFile { header, root: root.clone() })?;
        let Ok(root) = root else { return Ok(()) };
        // The header is saved first, so of two turns that open at once at least one finds the other.
        if mark_open_turns_as_overlapped(&self.state_dir, &root, Some(&blobs.directory)) {
            blobs.mark_as_overlapped();
        }
        let mut baseline = Baseline::capture(root.as_ref(), &self.private_directories, &blobs);
        if let Some(baseline) = &mut baseline {
            baseline.is_raced = fs::now() > deadline;
        }
        blobs.save_json(BASELINE_FILE, &baseline)
    }

    /// Takes the closing snapshot of `turn`, and deletes the copies of the files that have not changed. Does nothing
    /// if it is closed, or if another process still has it locked after `lock_timeout`.
    pub fn close_turn(&self, turn: &PendingTurn, end: TurnEnd, lock_timeout: Duration) -> Result<()> {
        let Some(_lock) = turn.lock(lock_timeout)? else { return Ok(()) };
        if turn.is_closed() {
            return Ok(());
        }
        let mut record =
            TurnRecord { id: turn.blobs.get_id(), started: turn.header.started, ..TurnRecord::default() };
        let omission_reason = match (&turn.root, turn.blobs.load_json::<Option<Baseline>>(BASELINE_FILE)) {
            (Ok(root), Some(Some(baseline))) => {
                record.root = Some(root.clone());
                add_changes(&mut record, root.as_ref(), &self.private_directories, &baseline, &turn.blobs);
                None
            }
            (Ok(_), Some(None)) => Some(OmissionReason::GitFailed),
            (Ok(_), None) => Some(OmissionReason::Interrupted),
            (Err(reason), _) => Some(*reason),
        };
        if let Some(reason) = omission_reason {
            record.omissions.push(Omission { path: turn.header.cwd.clone(), reason });
        }
        record.closed = fs::now();
        (record.ended, record.is_late) = match end {
            TurnEnd::Reported { ts, deadline } => (Some(ts), record.closed > deadline),
            TurnEnd::Noticed { ts } => (ts, true),
        };
        record.is_overlapped = turn.blobs.directory.join(OVERLAP_MARKER).exists();
        turn.blobs.save_json(RECORD_FILE, &record)?;
        turn.blobs.remove_unused_files(&mut record);
        Ok(())
    }

    /// Creates the directory of the turn `id`, and locks it.
    pub fn create_turn_directory(&self, id: &str) -> Result<(BlobStore, Lock)> {
        let blobs = BlobStore::new(self.state_dir.join(PENDING_DIRECTORY).join(id));
        let lock = Lock::acquire(&blobs.directory.join(LOCK_FILE))?;
        Ok((blobs, lock))
    }
}

/// Marks each turn that is open in the worktree at `root`, except the one in `own_directory`. Returns whether there
/// is any.
pub fn mark_open_turns_as_overlapped(state_dir: &Path, root: &str, own_directory: Option<&Path>) -> bool {
    let mut turns = PendingTurns::list_turns(state_dir);
    turns.retain(|turn| turn.is_open_in(Some(root)) && Some(turn.blobs.directory()) != own_directory);
    turns.iter().for_each(|turn| turn.blobs.mark_as_overlapped());
    !turns.is_empty()
}

impl PendingTurn {
    pub fn is_closed(&self) -> bool {
        self.blobs.directory.join(RECORD_FILE).exists()
    }

    fn is_open_in(&self, root: Option<&str>) -> bool {
        root.is_some() && self.root.as_deref().ok() == root && !self.is_closed()
    }

    pub fn get_liveness(&self) -> Liveness {
        self.header.process.as_ref().map_or(Liveness::Unknown, process::check_liveness)
    }

    /// Returns `None` if it is still locked after `timeout`, or has been removed.
    pub fn lock(&self, timeout: Duration) -> Result<Option<Lock>> {
        let path = self.blobs.directory.join(LOCK_FILE);
        let lock = Lock::acquire_existing(&path, timeout)?;
        Ok(lock.filter(|_| path.exists()))
    }

    /// Returns `None` if it is open, or a power failure has truncated its record.
    pub fn load_record(&self) -> Option<TurnRecord> {
        self.blobs.load_json(RECORD_FILE)
    }
}

impl BlobStore {
    fn new(directory: PathBuf) -> Self {
        Self { directory, name_prefix: create_random_id(), blob_count: Cell::new(0) }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    fn get_id(&self) -> String {
        self.directory.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Saves `bytes`, and returns their name. They are flushed only when an ingest archives them.
    pub fn save_blob(&self, bytes: &[u8]) -> io::Result<String> {
        self.blob_count.set(self.blob_count.get() + 1);
        let name = format!("{}-{}", self.name_prefix, self.blob_count.get());
        let mut options = std::fs::File::options();
        fs::open_with(options.write(true).create_new(true), &self.directory.join(&name))?.write_all(bytes)?;
        Ok(name)
    }

    /// Reads the blob `name`. Returns `None` unless it has `len` bytes, which a power failure can prevent.
    pub fn read_blob(&self, name: &str, len: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::open(&self.directory.join(name)).ok()?.read_to_end(&mut bytes).ok()?;
        (bytes.len() as u64 == len).then_some(bytes)
    }

    pub fn remove_directory(&self) -> Result<()> {
        fs::ignore_not_found(std::fs::remove_dir_all(&self.directory)).map(drop).with_path(&self.directory)
    }

    fn mark_as_overlapped(&self) {
        // The turn may have been archived meanwhile, and its directory must not be created again.
        let _ = fs::open_with(
            std::fs::File::options().append(true).create(true),
            &self.directory.join(OVERLAP_MARKER),
        );
    }

    /// Removes the baseline, and the blobs that `record` does not name.
    fn remove_unused_files(&self, record: &mut TurnRecord) {
        let mut used_names: HashSet<&str> = [HEADER_FILE, RECORD_FILE, LOCK_FILE].into();
        used_names.extend(record.iter_states_mut().filter_map(|state| state.get_blob_name()));
        for entry in fs::iter_dir_entries(&self.directory) {
            if !entry.file_name().to_str().is_some_and(|name| used_names.contains(name)) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    fn load_json<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        fs::read_json(&self.directory.join(name)).ok()
    }

    /// Atomically saves `value` as the file `name`. A flush would delay the turn.
    fn save_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.directory.join(name);
        let save = || -> io::Result<()> {
            let mut staged =
                tempfile::Builder::new().prefix(fs::STAGED_PREFIX).tempfile_in(&self.directory)?;
            staged.write_all(&serde_json::to_vec(value)?)?;
            staged.persist(&path)?;
            Ok(())
        };
        save().with_path(&path)
    }
}

//! Keeps removed secrets out of whatever is read into the archive.
//!
//! Nothing that is stored depends on a value, except on its length. The archive has only the [`Position`] of
//! each occurrence. A file that still has the value matches those, which also reveals the value to this
//! process, so that it can be removed from new text too.

mod directory;
mod edit;
mod json_line;
mod lines;
mod pattern;
mod position;
mod values;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, RwLock};

pub use self::directory::RemovalDirectory;
use self::edit::Edit;
pub use self::edit::{FILLER, Patches};
pub use self::position::Position;
use self::position::{PositionSet, build_positions};
use self::values::{EMPTY_SIGNATURE, KnownValues};
use super::host_dir::HostDir;
use super::source::MirrorSource;
use crate::platform::random_access::RandomAccessReader;
use crate::util::project::get_base_name;
use crate::util::random_id::create_random_id;
use crate::util::relative_path::RelPath;

/// The removals of an archive. An archive with none has no such value.
pub struct Removals {
    pub directory: RemovalDirectory,
    /// The hosts in whose sources the values are looked up.
    hosts: Vec<HostDir>,
    /// Whether this process holds the lock on an archive that it may change.
    is_writable: bool,
    positions: RwLock<PositionSet>,
    source_lookup: Once,
    state: Mutex<ValueState>,
}

#[derive(Default)]
struct ValueState {
    values: Arc<KnownValues>,
    /// Whether a value became known after the lookup, so that a file that was read earlier may have it.
    has_late_value: bool,
}

/// What a file has of the removed values.
#[derive(Default)]
pub struct Scan {
    /// The bytes that are still to be replaced.
    pub patches: Patches,
    /// The position of every edit, whether or not it is applied yet.
    pub positions: Vec<Position>,
    /// The hashes of positions whose text includes a value that was removed later.
    pub outdated_hashes: HashSet<String>,
}

impl Removals {
    pub fn new(state_dir: &Path, hosts: Vec<HostDir>, is_writable: bool, positions: Vec<Position>) -> Self {
        let mut set = PositionSet::default();
        for position in positions {
            set.insert(position);
        }
        Self {
            directory: RemovalDirectory::new(state_dir),
            hosts,
            is_writable,
            positions: RwLock::new(set),
            source_lookup: Once::new(),
            state: Mutex::default(),
        }
    }

    /// Makes every later scan find `value`. Stores nothing.
    pub fn add_value(&self, value: &str) {
        Arc::make_mut(&mut self.lock_state().values).add_value(&create_random_id(), value);
    }

    /// Returns whether a value has been found since the last call that earlier scans did not know.
    pub fn take_late_value(&self) -> bool {
        std::mem::take(&mut self.lock_state().has_late_value)
    }

    /// Finds the removed values in `content`, which is a state of the file `path` of `host`.
    pub fn scan(&self, host: &str, path: &RelPath, content: &RandomAccessReader) -> io::Result<Scan> {
        self.source_lookup.call_once(|| self.look_up_values_in_sources());
        let mut matches =
            self.positions.read().unwrap_or_else(PoisonError::into_inner).find_matches(path, content)?;
        for (position, offset) in
            matches.iter().filter(|(position, offset)| position.identifies_value(*offset))
        {
            self.add_values(self.read_unknown_values(position, content, *offset)?, true);
        }
        let values = self.lock_state().values.clone();
        // A match that has another value is new text, such as the password that replaced the removed one.
        let mut other_values = HashSet::new();
        for (position, offset) in &matches {
            let unknown = self.read_unknown_values(position, content, *offset)?;
            if !position.identifies_value(*offset) && unknown.iter().any(|(id, _)| values.has_removal(id)) {
                other_values.insert((position.hash.clone(), *offset));
            }
        }
        matches.retain(|(position, offset)| !other_values.contains(&(position.hash.clone(), *offset)));
        let mut edits: BTreeSet<Edit> = values.find_edits(path, content)?.into_iter().collect();
        edits.extend(matches.iter().flat_map(|(position, offset)| position.list_edits_at(*offset)));
        let patches = Patches::from_edits(&edits);
        let patched = patches.apply(content);
        let mut outdated_hashes = HashSet::new();
        for (position, offset) in matches {
            if !position.matches(&patched, offset)? {
                outdated_hashes.insert(position.hash);
            }
        }
        Ok(Scan {
            patches: patches.select_unapplied(content)?,
            positions: build_positions(host, path, &patched, &Vec::from_iter(edits))?,
            outdated_hashes,
        })
    }

    /// Saves those of `positions` that are new. With `is_request`, the archive is then searched for the values.
    pub fn save_positions<'a>(
        &self,
        positions: impl IntoIterator<Item = &'a Position>,
        is_request: bool,
    ) -> io::Result<()> {
        let mut saved = self.positions.write().unwrap_or_else(PoisonError::into_inner);
        let mut seen = HashSet::new();
        let is_new = |position: &&'a Position| !saved.all.contains(*position) && seen.insert(*position);
        let new_positions: Vec<&Position> = positions.into_iter().filter(is_new).collect();
        if is_request || !new_positions.is_empty() {
            self.directory.add_file(&new_positions, is_request)?;
        }
        for position in new_positions {
            saved.insert(position.clone());
        }
        Ok(())
    }

    /// Whether a value was replaced in the snapshot blob `name`, before or after it reached the mirror.
    pub fn has_edited_snapshot_file(&self, name: &str) -> bool {
        let positions = self.positions.read().unwrap_or_else(PoisonError::into_inner);
        let mut paths = positions.all.iter().map(|position| &position.path);
        paths.any(|path| path.is_snapshot_file() && get_base_name(path.as_str()) == name)
    }

    fn has_saved(&self, positions: &[Position]) -> bool {
        let saved = self.positions.read().unwrap_or_else(PoisonError::into_inner);
        positions.iter().all(|position| saved.all.contains(position))
    }

    /// Blanks the positions that `keep` rejects.
    pub fn retain_positions(&self, keep: impl Fn(&Position) -> bool + Send + Sync) -> io::Result<()> {
        let mut saved = self.positions.write().unwrap_or_else(PoisonError::into_inner);
        if saved.all.iter().all(&keep) {
            return Ok(());
        }
        self.directory.retain_positions(&keep)?;
        for position in std::mem::take(&mut *saved).all.into_iter().filter(keep) {
            saved.insert(position);
        }
        Ok(())
    }

    /// Reads each value from a source file that still has it at a recorded offset. A file that cannot be read
    /// is reported when it is mirrored.
    fn look_up_values_in_sources(&self) {
        let positions = self.positions.read().unwrap_or_else(PoisonError::into_inner);
        for host_dir in &self.hosts {
            let Some(source) = MirrorSource::from_host_dir(host_dir) else { continue };
            let mut by_path: BTreeMap<&RelPath, Vec<&Position>> = BTreeMap::new();
            for position in &positions.all {
                if position.host == host_dir.host && position.identifies_value(position.offset) {
                    by_path.entry(&position.path).or_default().push(position);
                }
            }
            for (path, positions) in by_path {
                let Ok(content) = RandomAccessReader::open(&source.get_source_path(path)) else { continue };
                for position in positions {
                    let unknown =
                        self.read_unknown_values(position, &content, position.offset).unwrap_or_default();
                    if !unknown.is_empty() && position.matches(&content, position.offset).unwrap_or(false) {
                        self.add_values(unknown, false);
                    }
                }
            }
        }
    }

    /// Returns the removal id and the text of each edit of `position`, at `offset` in `content`, that is not
    /// applied and is not a known value.
    fn read_unknown_values(
        &self,
        position: &Position,
        content: &RandomAccessReader,
        offset: u64,
    ) -> io::Result<Vec<(String, String)>> {
        let values = self.lock_state().values.clone();
        let mut unknown = Vec::new();
        for edit in position.list_edits_at(offset) {
            if let Some(text) = edit.read_text(content)?
                && !values.recognizes(&edit.removal, &text)
            {
                unknown.push((edit.removal, text));
            }
        }
        Ok(unknown)
    }

    fn add_values(&self, stored_forms: Vec<(String, String)>, is_late: bool) {
        let mut state = self.lock_state();
        for (removal, text) in stored_forms {
            Arc::make_mut(&mut state.values).add_stored_form(&removal, text);
            state.has_late_value |= is_late;
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, ValueState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Prints no value.
impl std::fmt::Debug for Removals {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Removals").finish_non_exhaustive()
    }
}

impl Scan {
    pub fn has_values(&self) -> bool {
        !self.patches.0.is_empty()
    }

    /// Counts the occurrences. Those that overlap, as a private key and its lines do, count once.
    pub fn count_occurrences(&self) -> usize {
        let mut count = 0;
        for position in &self.positions {
            let mut end = 0;
            for edit in position.edits.iter().filter(|edit| edit.literal.as_deref() != Some(EMPTY_SIGNATURE))
            {
                count += usize::from(edit.get_range().start >= end);
                end = end.max(edit.get_range().end);
            }
        }
        count
    }

    /// Counts the signatures that are erased because their text is altered.
    pub fn count_signatures(&self) -> usize {
        let edits = self.positions.iter().flat_map(|position| &position.edits);
        edits.filter(|edit| edit.literal.as_deref() == Some(EMPTY_SIGNATURE)).count()
    }
}

impl HostDir {
    /// Returns `content`, a state of `path` from outside the archive, with the removed values replaced. Saves
    /// their positions, so that the result stays the same once the values can no longer be looked up.
    pub fn exclude_removed_values(
        &self,
        path: &RelPath,
        content: RandomAccessReader,
    ) -> io::Result<RandomAccessReader> {
        let Some(removals) = &self.removals else { return Ok(content) };
        let scan = removals.scan(&self.host, path, &content)?;
        if removals.is_writable && scan.has_values() && !removals.has_saved(&scan.positions) {
            removals.save_positions(&scan.positions, removals.take_late_value())?;
        }
        Ok(scan.patches.apply(&content))
    }
}

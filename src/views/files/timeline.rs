//! Derives a file's versions from its recorded accesses (reads, changes and backups), and how exact each one
//! is.

use std::collections::HashMap;

use serde::Serialize;

use crate::index::file_change_rows::FileOperationKind;
use crate::index::file_changes::FileOperationRow;
use crate::model::file_event::PreviousContent;
use crate::util::file_text::{FileEncoding, Fingerprint};

/// Every this many versions, a replayed text is cached. That bounds both memory and the cost of a replay.
const CACHE_INTERVAL: usize = 32;

/// How much of a version's content the archive can verify.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Proof {
    /// Every byte.
    Exact,
    /// The whole text, but not its line ends or its encoding.
    Text,
    /// An edit was replayed on a version that something else may have changed meanwhile.
    Inferred,
}

/// Where a version's content is read from. Each tuple field is an index into the accesses.
#[derive(Clone, Debug)]
pub enum ContentSource {
    Before(usize),
    After(usize),
    Backup(usize),
    /// The result of applying the edit at `access_index` to the version at index `base`.
    Replay {
        access_index: usize,
        base: usize,
        cached_text: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Version {
    pub fingerprint: Fingerprint,
    pub encoding: Option<FileEncoding>,
    pub is_inferred: bool,
    /// Whether it was replayed on a text that is known to lack a change.
    pub follows_gap: bool,
    pub source: ContentSource,
    /// The index of the access that first recorded it.
    pub access_index: usize,
    /// The state that this version replaced. `None` if the access only observed it.
    pub replaced: Option<PathState>,
    /// When the file was found to be deleted, if this was its last content.
    pub deleted: Option<f64>,
}

/// The content of a path at one time. `Version` holds an index into the versions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PathState {
    #[default]
    Unknown,
    Absent,
    Version(usize),
}

/// The state of a path before and after one access.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    pub before: PathState,
    pub after: PathState,
}

/// Reads the content that building a [`Timeline`] needs. Each method returns `None` if it is unavailable.
pub trait ContentProvider {
    /// Returns the fingerprint and encoding of the backup at `access_index`.
    fn inspect_backup(&mut self, access_index: usize) -> Option<(Fingerprint, FileEncoding)>;
    /// Returns the result of applying the edit at `access_index` to `versions[base]`, and whether that matches the
    /// lines that the agent recorded.
    fn replay_edit(
        &mut self,
        versions: &[Version],
        base: usize,
        access_index: usize,
    ) -> Option<(String, bool)>;
}

#[derive(Debug, Default)]
pub struct Timeline {
    pub versions: Vec<Version>,
    /// One for each access.
    pub transitions: Vec<Transition>,
}

/// The state of one path while a [`Timeline`] is built.
#[derive(Clone, Copy, Default)]
struct PathCursor {
    state: PathState,
    /// The encoding, if the conversation of the last access has established it.
    encoding: Option<FileEncoding>,
    /// Whether nothing that could make an unrecorded change has happened since the last access.
    is_undisturbed: bool,
    last_access_index: Option<usize>,
    /// The last version before an edit that could not be replayed. Later edits are replayed on it.
    version_before_gap: Option<usize>,
}

impl Version {
    pub fn proof(&self) -> Proof {
        match self.encoding {
            _ if self.is_inferred => Proof::Inferred,
            Some(_) => Proof::Exact,
            None => Proof::Text,
        }
    }

    fn new(fingerprint: Fingerprint, source: ContentSource, access_index: usize) -> Self {
        Self {
            fingerprint,
            encoding: None,
            is_inferred: false,
            follows_gap: false,
            source,
            access_index,
            replaced: None,
            deleted: None,
        }
    }

    /// Whether `later` duplicates this version. An unknown encoding matches any other only if `later` was
    /// observed, not written.
    fn has_same_content(&self, later: &Self) -> bool {
        let encodings_may_match =
            later.replaced.is_none() && (self.encoding.is_none() || later.encoding.is_none());
        self.fingerprint == later.fingerprint
            && self.deleted.is_none()
            && (self.encoding == later.encoding || encodings_may_match)
    }
}

impl Timeline {
    /// Builds the timeline from `accesses`, which are sorted by time and may have several paths, as in
    /// worktrees.
    pub fn from_accesses(accesses: &[FileOperationRow], content: &mut impl ContentProvider) -> Self {
        let mut timeline = Self::default();
        let mut cursors = HashMap::<_, PathCursor>::new();
        for (index, row) in accesses.iter().enumerate() {
            let cursor = cursors.entry((&row.host, &row.path)).or_default();
            if let Some(last) = cursor.last_access_index.map(|last| &accesses[last]) {
                let (previous, current) = (last.operation.context, row.operation.context);
                let is_same_transcript = last.transcript == row.transcript;
                cursor.is_undisturbed =
                    is_same_transcript && previous.untracked_change_count == current.untracked_change_count;
                if last.conversation_key != row.conversation_key
                    || is_same_transcript && previous.conversion_count != current.conversion_count
                {
                    cursor.encoding = None;
                }
            }
            let mut before = cursor.state;
            let is_applied = match row.operation.kind {
                FileOperationKind::Edit | FileOperationKind::Write | FileOperationKind::Delete => {
                    before = timeline.apply_change(cursor, index, row, content);
                    true
                }
                _ => timeline.apply_observation(cursor, index, row, content),
            };
            if is_applied {
                cursor.last_access_index = Some(index);
            }
            timeline.transitions.push(Transition { before, after: cursor.state });
        }
        timeline
    }

    /// Applies an access that does not change the file. Returns `false` if it is a backup that is missing.
    fn apply_observation(
        &mut self,
        cursor: &mut PathCursor,
        index: usize,
        row: &FileOperationRow,
        content: &mut impl ContentProvider,
    ) -> bool {
        match (row.operation.kind, row.operation.after) {
            (FileOperationKind::Absent, _) => self.mark_absent(cursor, row.operation.ts),
            (_, Some(text)) => {
                self.add_version(cursor, Version::new(text, ContentSource::After(index), index))
            }
            (_, None) => {
                let Some((text, encoding)) = content.inspect_backup(index) else { return false };
                let mut version = Version {
                    encoding: Some(encoding),
                    ..Version::new(text, ContentSource::Backup(index), index)
                };
                // A recorded edit may already have made this version.
                let is_current = matches!(cursor.state, PathState::Version(current) if self.versions[current].has_same_content(&version));
                if row.operation.kind == FileOperationKind::Snapshot && !is_current {
                    version.replaced = Some(cursor.state);
                }
                self.add_version(cursor, version)
            }
        }
        true
    }

    /// Applies an edit, write or deletion. Returns the state that it replaced.
    fn apply_change(
        &mut self,
        cursor: &mut PathCursor,
        index: usize,
        row: &FileOperationRow,
        content: &mut impl ContentProvider,
    ) -> PathState {
        let access = &row.operation;
        match access.before {
            PreviousContent::Text(text) => {
                self.add_version(cursor, Version::new(text, ContentSource::Before(index), index))
            }
            PreviousContent::Absent => self.mark_absent(cursor, access.ts),
            PreviousContent::Unknown => {}
        }
        let before = cursor.state;
        if access.kind == FileOperationKind::Delete {
            self.mark_absent(cursor, access.ts);
            return before;
        }
        let base = match before {
            PathState::Version(base) => Some(base),
            PathState::Unknown => cursor.version_before_gap,
            PathState::Absent => None,
        };
        let new_version = match (access.after, base, &access.before) {
            (Some(text), ..) => Some(Version::new(text, ContentSource::After(index), index)),
            (None, Some(base), PreviousContent::Unknown) => {
                content.replay_edit(&self.versions, base, index).map(|(text, matches_hunks)| {
                    let fingerprint = Fingerprint::from_text(&text);
                    let cached_text = self.versions.len().is_multiple_of(CACHE_INTERVAL).then_some(text);
                    let follows_gap =
                        !matches_hunks || before == PathState::Unknown || self.versions[base].follows_gap;
                    let is_inferred =
                        follows_gap || !cursor.is_undisturbed || self.versions[base].is_inferred;
                    Version {
                        is_inferred,
                        follows_gap,
                        ..Version::new(
                            fingerprint,
                            ContentSource::Replay { access_index: index, base, cached_text },
                            index,
                        )
                    }
                })
            }
            _ => None,
        };
        let Some(new_version) = new_version else {
            // An edit that does not apply shows that the file differed from its last recorded version.
            let is_recorded = matches!(access.before, PreviousContent::Text(_));
            *cursor = PathCursor { version_before_gap: base, ..PathCursor::default() };
            return if is_recorded { before } else { PathState::Unknown };
        };
        let inherited_encoding =
            cursor.encoding.filter(|encoding| access.keeps_encoding && encoding.is_reproducible());
        // A request does not show whether the old file had a byte-order mark, which a write keeps.
        let had_no_bom =
            before == PathState::Absent || cursor.encoding.is_some_and(FileEncoding::is_known_to_lack_bom);
        let own_encoding = access.encoding.filter(|_| !access.is_request || had_no_bom);
        cursor.encoding = None;
        self.add_version(
            cursor,
            Version { encoding: own_encoding.or(inherited_encoding), replaced: Some(before), ..new_version },
        );
        before
    }

    /// Records that the path of `cursor` did not exist at `ts`.
    fn mark_absent(&mut self, cursor: &mut PathCursor, ts: f64) {
        if let PathState::Version(last) = cursor.state {
            self.versions[last].deleted = Some(ts);
        }
        cursor.state = PathState::Absent;
        cursor.encoding = None;
    }

    /// Appends `new`, or merges it into the path's current version or the last version if one has the same
    /// content.
    fn add_version(&mut self, cursor: &mut PathCursor, new: Version) {
        let current_index =
            if let PathState::Version(current_index) = cursor.state { Some(current_index) } else { None };
        let duplicate_index = current_index
            .into_iter()
            .chain(self.versions.len().checked_sub(1))
            .find(|index| self.versions[*index].has_same_content(&new));
        cursor.encoding = new
            .encoding
            .or(cursor.encoding.filter(|_| duplicate_index.is_some() && duplicate_index == current_index));
        cursor.state = PathState::Version(duplicate_index.unwrap_or(self.versions.len()));
        let Some(duplicate_index) = duplicate_index else { return self.versions.push(new) };
        if !new.is_inferred {
            self.mark_verified(duplicate_index);
            self.versions[duplicate_index].follows_gap = false;
        }
        let existing = &mut self.versions[duplicate_index];
        if existing.encoding.is_none() && new.encoding.is_some() {
            existing.encoding = new.encoding;
            existing.source = new.source;
        }
    }

    /// Clears `is_inferred` on the version at `index` and on those that it was replayed from: a replay that
    /// ends in a recorded text was correct at every step since the last gap.
    fn mark_verified(&mut self, mut index: usize) {
        while std::mem::take(&mut self.versions[index].is_inferred)
            && !self.versions[index].follows_gap
            && let ContentSource::Replay { base, .. } = self.versions[index].source
        {
            index = base;
        }
    }
}

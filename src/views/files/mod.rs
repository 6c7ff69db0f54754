//! The files that sessions worked on: their versions, who wrote a line, and what a session changed.

mod blame;
mod changes;
mod commits;
mod content;
mod locate;
#[cfg(test)]
mod replay_test;
mod snapshots;
mod timeline;

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::Serialize;

pub use self::blame::LineOrigin;
pub use self::changes::{ChangedFile, FileChange, NetChange, SessionChanges};
pub(crate) use self::commits::LineCommit;
use self::content::ContentReader;
pub(crate) use self::snapshots::{ChangeRun, to_text};
pub use self::snapshots::{ObservedChange, UnrecordedPath};
pub use self::timeline::Proof;
use self::timeline::{ContentSource, PathState, Timeline};

use super::Reader;
use crate::error::{ArchiveError, Result};
use crate::index::file_change_rows::FileOperationKind;
use crate::index::file_changes::FileOperationRow;
use crate::util::file_text::decode_text;
use crate::util::project;
use crate::util::text::truncate_to_line;

const MAX_PROMPT_CHARS: usize = 200;

/// The recorded versions of one file, in every worktree of its repository.
pub struct FileHistory<'a> {
    reader: &'a Reader,
    /// The requested path made absolute, or the recorded path of which it is a suffix.
    pub path: String,
    accesses: Vec<FileOperationRow>,
    timeline: Timeline,
}

/// One content that a file has had.
#[derive(Clone, Debug, Serialize)]
pub struct FileVersion {
    /// Counted from 1, the oldest.
    pub version: usize,
    /// When it was written, or first seen.
    pub ts: f64,
    pub how: VersionKind,
    pub proof: Proof,
    pub lines: u32,
    pub path: String,
    pub host: String,
    pub session_id: Option<String>,
    pub conversation_id: String,
    pub agent_id: Option<String>,
    /// The start of the prompt that the session was working on.
    pub prompt: Option<String>,
    /// When the file was found to be deleted, if this was its last content.
    pub deleted: Option<f64>,
}

/// The operation that first recorded a version.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VersionKind {
    Created,
    /// It replaced the whole file.
    Written,
    Edited,
    Read,
    /// It already existed when the agent made a backup or a change.
    Found,
}

impl Reader {
    /// The history of the file at `path`, which may be relative to `cwd` and need not exist any more.
    pub fn file_history(&self, path: &str, cwd: &Path) -> Result<FileHistory<'_>> {
        let _transaction = self.index.begin_read_transaction()?;
        let (path, recorded_paths) = self.resolve_recorded_paths(path, cwd)?;
        let mut accesses = Vec::new();
        for recorded_path in &recorded_paths {
            accesses.extend(self.index.list_operations_on_path(recorded_path)?);
            accesses.extend(self.list_snapshot_accesses(recorded_path)?);
        }
        Ok(FileHistory::new(self, path, accesses))
    }

    /// Whether any recorded file has the same base name as `path`.
    pub(crate) fn has_file_with_base_name(&self, path: &str) -> Result<bool> {
        Ok(!self.index.list_workspace_paths(project::get_base_name(path))?.is_empty())
    }
}

impl<'a> FileHistory<'a> {
    fn new(reader: &'a Reader, path: String, mut accesses: Vec<FileOperationRow>) -> Self {
        // A fork duplicates its parent's accesses. Attribute them to the conversation whose last access is
        // earlier.
        let mut last_access_times = HashMap::new();
        for row in &accesses {
            let last = last_access_times.entry(row.conversation_key).or_insert(row.operation.ts);
            *last = last.max(row.operation.ts);
        }
        accesses.sort_by(|a, b| {
            let rank = |row: &FileOperationRow| {
                (
                    row.operation.ts,
                    row.operation.is_change(),
                    last_access_times[&row.conversation_key],
                    row.operation.location.offset,
                )
            };
            rank(a).partial_cmp(&rank(b)).unwrap_or(Ordering::Equal).then(a.conversation.cmp(&b.conversation))
        });
        // Keep duplicate backups: each conversation has its own files, and some may be missing.
        let mut seen = HashSet::new();
        accesses.retain(|row| {
            row.operation.kind == FileOperationKind::Backup
                || seen.insert((row.id.clone(), row.path.clone(), row.operation.ts.to_bits()))
        });
        let timeline = Timeline::from_accesses(&accesses, &mut ContentReader::new(reader, &accesses));
        Self { reader, path, accesses, timeline }
    }

    /// Every version, oldest first.
    pub fn versions(&self) -> Result<Vec<FileVersion>> {
        let _transaction = self.reader.index.begin_read_transaction()?;
        let mut cache = LookupCache::default();
        (0..self.timeline.versions.len())
            .map(|version_index| self.describe_version(version_index, &mut cache))
            .collect()
    }

    pub fn version_count(&self) -> usize {
        self.timeline.versions.len()
    }

    /// Returns version `number`, counted from 1.
    pub fn version(&self, number: usize) -> Result<FileVersion> {
        self.describe_version(self.get_version_index(number)?, &mut LookupCache::default())
    }

    /// Counts the edits whose resulting text cannot be reconstructed.
    pub fn count_unknown_results(&self) -> usize {
        let transitions = self.accesses.iter().zip(&self.timeline.transitions);
        transitions
            .filter(|(row, transition)| row.operation.is_change() && transition.after == PathState::Unknown)
            .count()
    }

    /// Returns the bytes of version `number`. Fails if they are [inferred](Proof::Inferred), or if only its
    /// [text](Proof::Text) is verified and the file has been seen with CRLF or in another encoding.
    pub fn bytes(&self, number: usize) -> Result<Vec<u8>> {
        let reason = match self.timeline.versions[self.get_version_index(number)?].proof() {
            Proof::Text if self.has_other_encoding(number) => {
                "all its text is recorded, but not whether its lines ended in LF or CRLF, or its encoding"
            }
            Proof::Exact | Proof::Text => return self.inexact_bytes(number),
            Proof::Inferred => {
                "it is an edit replayed on a version that something else may have changed first"
            }
        };
        Err(ArchiveError::InexactVersion { number, reason })
    }

    /// Returns the bytes of version `number` even if they cannot be verified. Uses UTF-8 with LF if the
    /// encoding is unknown.
    pub fn inexact_bytes(&self, number: usize) -> Result<Vec<u8>> {
        let index = self.get_version_index(number)?;
        self.verify_sources(index)?;
        self.create_content_reader().read_bytes(&self.timeline.versions, index)
    }

    /// The text of a version, with LF line ends.
    pub fn text(&self, number: usize) -> Result<String> {
        let index = self.get_version_index(number)?;
        self.verify_sources(index)?;
        self.create_content_reader().read_text(&self.timeline.versions, index)
    }

    /// Hashes the transcripts that the version at `index` is read from, and records damage. Its fingerprint
    /// is not enough, since the index may have been built from a damaged transcript.
    fn verify_sources(&self, mut index: usize) -> Result<()> {
        let mut access_indexes = Vec::new();
        loop {
            match self.timeline.versions[index].source {
                ContentSource::Replay { access_index, base, .. } => {
                    access_indexes.push(access_index);
                    index = base;
                }
                ContentSource::Before(access_index) | ContentSource::After(access_index) => {
                    break access_indexes.push(access_index);
                }
                // A backup is hashed when it is read.
                ContentSource::Backup(_) => break,
            }
        }
        let rows = access_indexes.into_iter().map(|access_index| &self.accesses[access_index]);
        let transcripts: HashSet<_> = rows.map(|row| (&row.host, &row.transcript)).collect();
        for (host, path) in transcripts {
            self.reader.verify_path(host, path)?;
        }
        Ok(())
    }

    /// Whether the nearest exact version before or after `number`, or the file on disk, is not UTF-8 with LF.
    fn has_other_encoding(&self, number: usize) -> bool {
        let is_exact = |other: &usize| self.timeline.versions[other - 1].proof() == Proof::Exact;
        let neighbours = [(1..number).rfind(is_exact), (number..=self.version_count()).find(is_exact)];
        let exact_contents = neighbours.into_iter().flatten().filter_map(|other| {
            self.create_content_reader().read_bytes(&self.timeline.versions, other - 1).ok()
        });
        exact_contents.chain(self.read_bytes_on_disk()).any(|bytes| decode_text(&bytes).as_bytes() != bytes)
    }

    fn create_content_reader(&self) -> ContentReader<'_> {
        ContentReader::new(self.reader, &self.accesses)
    }

    /// Converts the one-based version `number` to an index. Fails if it is out of range.
    fn get_version_index(&self, number: usize) -> Result<usize> {
        let count = self.timeline.versions.len();
        if !(1..=count).contains(&number) {
            return Err(ArchiveError::VersionOutOfRange { subject: self.path.clone(), number, count });
        }
        Ok(number - 1)
    }

    /// Builds the [`FileVersion`] for `version_index`, with its session and prompt.
    fn describe_version(&self, version_index: usize, cache: &mut LookupCache) -> Result<FileVersion> {
        let version = &self.timeline.versions[version_index];
        let index = &self.reader.index;
        let row = &self.accesses[version.access_index];
        if cache.conversation_key != Some(row.conversation_key) {
            *cache = LookupCache {
                conversation_key: Some(row.conversation_key),
                runs: index.list_session_starts(&row.host, &row.conversation)?,
                prompt: None,
            };
        }
        let key = row.operation.context.prompt_key;
        if key.is_none() || cache.prompt.as_ref().is_none_or(|(last, _)| *last != key) {
            let prompt = index
                .find_prompt_for_operation(row)?
                .map(|text| truncate_to_line(&(self.reader.mask)(&text), MAX_PROMPT_CHARS));
            cache.prompt = Some((key, prompt));
        }
        let latest_run = cache.runs.iter().rfind(|(_, created)| *created <= Some(row.operation.ts));
        Ok(FileVersion {
            version: version_index + 1,
            ts: row.operation.ts,
            how: match (version.replaced, row.operation.kind) {
                (Some(PathState::Absent), _) => VersionKind::Created,
                (Some(_), FileOperationKind::Write) => VersionKind::Written,
                (Some(_), _) => VersionKind::Edited,
                (None, FileOperationKind::Read) => VersionKind::Read,
                (None, _) => VersionKind::Found,
            },
            proof: version.proof(),
            lines: version.fingerprint.line_count,
            path: row.path.clone(),
            host: row.host.clone(),
            session_id: latest_run.or(cache.runs.first()).map(|(id, _)| id.clone()),
            conversation_id: row.conversation.clone(),
            agent_id: row.agent_id.clone(),
            prompt: cache.prompt.as_ref().and_then(|(_, prompt)| prompt.clone()),
            deleted: version.deleted,
        })
    }
}

/// Caches the index lookups for one version, which usually apply to the next too.
#[derive(Default)]
struct LookupCache {
    conversation_key: Option<i64>,
    runs: Vec<(String, Option<f64>)>,
    prompt: Option<(Option<i64>, Option<String>)>,
}

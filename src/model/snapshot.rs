//! What two snapshots of a git worktree show to have changed during a turn, as it is stored.

use serde::{Deserialize, Serialize};

use crate::util::relative_path::RelPath;
use crate::util::vocabulary;

/// The mirror's directory of snapshots. It has one subdirectory for each conversation.
pub const SNAPSHOTS_DIRECTORY: &str = "workspace";
const RECORD_SUFFIX: &str = ".json";
const FILE_TYPE_BITS: u32 = 0o170_000;
const SYMLINK_TYPE: u32 = 0o120_000;

/// One turn, or one `undo`. Times are Unix seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnRecord {
    pub id: String,
    /// The top of the worktree. `None` if it was not recorded, and `omissions` has the reason.
    pub root: Option<String>,
    pub is_undo: bool,
    pub started: f64,
    /// When the agent stopped working, if a hook or the supervisor observed that.
    pub ended: Option<f64>,
    /// When the closing snapshot was complete.
    pub closed: f64,
    /// The closing snapshot was taken after the turn, so it may include later changes.
    pub is_late: bool,
    /// The agent continued before the opening snapshot was complete.
    pub is_raced: bool,
    /// Another turn was open in the same worktree.
    pub is_overlapped: bool,
    pub head_before: Option<String>,
    pub head_after: Option<String>,
    pub commits: Vec<ObservedCommit>,
    pub changes: Vec<PathChange>,
    pub created_directories: Vec<RelPath>,
    /// The directories of changed files that other users could not read before the turn, with their permissions.
    pub private_directories: Vec<(RelPath, u32)>,
    /// The directories in which changes are not observed.
    pub omissions: Vec<Omission>,
}

/// A commit that the worktree's reflog gained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObservedCommit {
    pub sha: String,
    pub ts: f64,
    pub subject: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PathChange {
    /// Relative to the root.
    pub path: RelPath,
    /// `None` where there was no file.
    pub before: Option<StoredState>,
    pub after: Option<StoredState>,
    /// The latest time at which it can have changed, by the file system's change times.
    pub changed_at: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncertainty: Option<Uncertainty>,
}

/// A regular file or a symlink. The content of a symlink is its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredState {
    /// `st_mode`.
    pub mode: u32,
    pub len: u64,
    #[serde(flatten)]
    pub content: StoredContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredContent {
    /// The name of a file beside the record. It is not a hash, which would confirm a guess at a removed secret.
    Blob(String),
    Omitted(OmissionReason),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Omission {
    /// Absolute.
    pub path: String,
    pub reason: OmissionReason,
}

vocabulary! {
    /// Why a snapshot lacks a directory, or the content of a file.
    #[non_exhaustive]
    OmissionReason {
        NotARepository, GitFailed, HomeDirectory, AgentDirectory, Submodule, Interrupted,
        Credential, Ignored, TooLarge, OverTotal, LowDiskSpace, Unreadable, GitFilter, MissingObject, Moved,
    }
}

vocabulary! {
    /// Why a change that a snapshot observed may not be the session's.
    #[non_exhaustive]
    Uncertainty { Overlap, Late, Checkout, Raced }
}

impl OmissionReason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NotARepository => "not in a git repository",
            Self::GitFailed => "git is missing, or could not read the repository",
            Self::HomeDirectory => "the worktree is at or above the home directory",
            Self::AgentDirectory => "in an agent's directory or the archive",
            Self::Submodule => "a submodule or nested repository",
            Self::Interrupted => "the opening snapshot was interrupted",
            Self::Credential => "a credential file",
            Self::Ignored => "ignored by git",
            Self::TooLarge => "over 10 MB",
            Self::OverTotal => "past a snapshot's total size or file count",
            Self::LowDiskSpace => "the archive's disk was low on space",
            Self::Unreadable => "it could not be read",
            Self::GitFilter => "git stores it through a filter or LFS",
            Self::MissingObject => "git no longer had its content",
            Self::Moved => "it was moved here, and was not recorded under its earlier name",
        }
    }
}

impl Uncertainty {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Overlap => "another session was working in the same worktree",
            Self::Late => "only a later snapshot saw it",
            Self::Checkout => "a checkout, pull, merge, reset or rebase brought it in",
            Self::Raced => "it changed while the opening snapshot was being taken",
        }
    }
}

impl TurnRecord {
    pub fn get_file_name(&self) -> String {
        format!("{}{RECORD_SUFFIX}", self.id)
    }

    pub fn iter_states_mut(&mut self) -> impl Iterator<Item = &mut StoredState> {
        self.changes.iter_mut().flat_map(|change| change.before.iter_mut().chain(&mut change.after))
    }
}

impl StoredState {
    pub fn get_blob_name(&self) -> Option<&str> {
        if let StoredContent::Blob(name) = &self.content { Some(name) } else { None }
    }

    pub fn get_omission_reason(&self) -> Option<OmissionReason> {
        if let StoredContent::Omitted(reason) = self.content { Some(reason) } else { None }
    }
}

pub fn is_symlink_mode(mode: u32) -> bool {
    mode & FILE_TYPE_BITS == SYMLINK_TYPE
}

impl RelPath {
    /// The mirror's path for the record or blob `name` of `conversation_id`.
    pub(crate) fn for_snapshot_file(conversation_id: &str, name: &str) -> Self {
        Self(format!("{SNAPSHOTS_DIRECTORY}/{conversation_id}/{name}"))
    }

    /// The conversation that owns this path, if it is a snapshot's record or blob.
    pub(crate) fn get_snapshot_owner(&self) -> Option<&str> {
        Some(self.0.strip_prefix(SNAPSHOTS_DIRECTORY)?.strip_prefix('/')?.split_once('/')?.0)
    }

    pub(crate) fn is_snapshot_file(&self) -> bool {
        self.get_snapshot_owner().is_some()
    }

    pub(crate) fn is_snapshot_record(&self) -> bool {
        self.is_snapshot_file() && self.0.ends_with(RECORD_SUFFIX)
    }
}

//! Decides what to do with each source file. Only source files are planned, so the copy of a file that the
//! agent has deleted is never modified.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::running_hash::RunningHash;
use crate::platform::fs::FileMetadata;
use crate::util::jsonl_recovery::SimpleRecord;
use crate::util::relative_path::RelPath;
use crate::util::vocabulary;

/// A line of the manifest: one archived file. The last line for a path takes precedence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArchivedFile {
    pub path: RelPath,
    /// The source's metadata when it was copied. Its length is the copy's.
    pub source: FileMetadata,
    /// BLAKE3, in hex.
    pub hash: String,
    /// How many superseded versions are kept.
    pub versions: u32,
    /// Whether the source file still existed at the last run.
    #[serde(rename = "at_vendor")]
    pub exists_at_source: bool,
    /// For a large file, the BLAKE3 subtree hashes from which `hash` can be extended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subtrees: String,
    /// Whether the copy was extended after only its first and last block were compared with the source.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncompared: bool,
}

impl ArchivedFile {
    /// Creates the line for a copy that has just been made from its source.
    pub(crate) fn new(path: RelPath, source: FileMetadata, hash: &RunningHash, versions: u32) -> Self {
        let (hash, subtrees) = (hash.finalize().to_string(), hash.format_subtrees());
        Self { path, source, hash, versions, exists_at_source: true, subtrees, uncompared: false }
    }
}

impl SimpleRecord for ArchivedFile {
    const KEY: &str = "hash";
}

vocabulary! {
    /// What the mirror does with a source file.
    Action { Copy, Extend, Recopy, Skip }
}

/// One line of a plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub path: RelPath,
    pub action: Action,
}

/// How a copy compares with its source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub copy_len: u64,
    pub source_len: u64,
    /// How many leading bytes are equal.
    pub shared: u64,
}

impl Action {
    /// Selects the action for `comparison`, which is `None` if there is no copy yet.
    pub fn from_comparison(comparison: Option<Comparison>) -> Self {
        match comparison {
            None => Self::Copy,
            Some(comparison) if comparison.shared < comparison.copy_len => Self::Recopy,
            Some(comparison) if comparison.copy_len < comparison.source_len => Self::Extend,
            Some(_) => Self::Skip,
        }
    }
}

/// The observed properties of a copy, relative to its manifest line.
#[derive(Clone, Copy, Debug)]
pub struct CopyObservation {
    pub len: u64,
    /// It has been rewritten since that line, and a version accounts for the recorded bytes.
    pub has_later_version: bool,
    /// It begins with all the bytes that were recorded.
    pub has_recorded_prefix: bool,
    /// The bytes after those are not JSON, so they cannot have come from the source.
    pub has_trailing_garbage: bool,
}

/// The result of checking a copy against its manifest line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyIntegrity {
    Intact,
    /// It has grown or been rewritten since that line was written.
    Newer,
    /// It has the recorded bytes, followed by data that is not JSON.
    TrailingGarbage,
    /// Recorded bytes are changed, truncated or missing.
    Damaged,
}

impl CopyIntegrity {
    pub fn from_observation(recorded: &ArchivedFile, observation: CopyObservation) -> Self {
        match observation {
            CopyObservation { has_later_version: true, .. } => Self::Newer,
            CopyObservation { has_recorded_prefix: false, .. } => Self::Damaged,
            CopyObservation { len, .. } if len == recorded.source.len => Self::Intact,
            CopyObservation { has_trailing_garbage: true, .. } => Self::TrailingGarbage,
            CopyObservation { .. } => Self::Newer,
        }
    }

    pub fn needs_repair(self) -> bool {
        matches!(self, Self::TrailingGarbage | Self::Damaged)
    }
}

/// How the existing content of a copy is preserved when the copy is updated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    /// The new copy starts with it.
    InPlace,
    AsVersion,
    /// As a version with the recorded hash, which it does not match, so that the loss is still reported.
    AsDamagedVersion,
    /// In a quarantine file. The source repairs the copy, so the content is not a real version.
    Quarantine,
}

impl Retention {
    /// Selects how to preserve a copy. `source_can_repair` is whether the source starts with the recorded
    /// bytes.
    pub fn select_for_copy(integrity: CopyIntegrity, source_can_repair: bool, action: Action) -> Self {
        match integrity {
            CopyIntegrity::Damaged if !source_can_repair => Self::AsDamagedVersion,
            _ if action != Action::Recopy => Self::InPlace,
            CopyIntegrity::Damaged | CopyIntegrity::TrailingGarbage if source_can_repair => Self::Quarantine,
            _ => Self::AsVersion,
        }
    }
}

/// Selects the action for each of `sources`. `recorded` has each source's metadata when it was last copied.
/// `compare` is called only for files whose metadata has changed.
///
/// ```
/// use xa_archive::{Action, Comparison, Stamp, plan_mirror};
///
/// let metadata = |len| Stamp { len, ..Stamp::default() };
/// let recorded = [("a".into(), metadata(5)), ("deleted".into(), metadata(1))].into();
/// let sources = [("a".into(), metadata(9)), ("b".into(), metadata(2))];
/// let plan = plan_mirror(&sources, &recorded, |_| Some(Comparison { copy_len: 5, source_len: 9, shared: 5 }));
/// assert_eq!(plan.iter().map(|step| step.action).collect::<Vec<_>>(), [Action::Extend, Action::Copy]);
/// ```
pub fn plan_mirror(
    sources: &[(RelPath, FileMetadata)],
    recorded: &HashMap<RelPath, FileMetadata>,
    compare: impl Fn(&RelPath) -> Option<Comparison>,
) -> Vec<Step> {
    let select_action = |path: &RelPath, metadata| match recorded.get(path) {
        None => Action::Copy,
        Some(copied) if is_source_unchanged(path, copied, metadata) => Action::Skip,
        Some(_) => Action::from_comparison(compare(path)),
    };
    sources
        .iter()
        .map(|(path, metadata)| Step { path: path.clone(), action: select_action(path, metadata) })
        .collect()
}

/// Whether the `listed` metadata of a source equals its metadata when it was `copied`. If the listing cannot
/// give the content's length, only the times are compared.
pub fn is_source_unchanged(path: &RelPath, copied: &FileMetadata, listed: &FileMetadata) -> bool {
    let has_same_times = (copied.mtime_ns, copied.ctime_ns) == (listed.mtime_ns, listed.ctime_ns);
    has_same_times && (copied.len == listed.len || listed.len < copied.len && path.has_inexact_listed_len())
}

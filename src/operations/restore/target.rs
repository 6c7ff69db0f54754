//! The destination of each file in a restore, and how the existing file compares with the archived content.

use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::candidates::{Candidate, Selection, select_history};
use crate::agents::registry::Agent;
use crate::error::{IoResultExt, Result};
use crate::index::history_segments::SegmentReference;
use crate::model::file_kind::FileKind;
use crate::platform::random_access::hash_stream;
use crate::platform::{compression, fs};
use crate::storage::host_dir::HostDir;
use crate::storage::plan::ArchivedFile;
use crate::storage::states::{
    DAMAGED_COPY_MESSAGE, FileState, RecoveryOptions, RestoreContent, get_version, load_states,
};
use crate::util::relative_path::RelPath;

/// One destination path, and the archived files that can be restored to it, oldest first.
pub struct Slot {
    pub target: RelPath,
    pub copies: Vec<ArchivedFile>,
    /// The other hosts that have the same transcript, each with its copies.
    pub other_hosts: Vec<(HostDir, Vec<ArchivedFile>)>,
    /// The conversations that continue this transcript.
    pub references: Vec<SegmentReference>,
    /// The offsets of those `references` that the conversation being restored depends on.
    pub required_offsets: Vec<u64>,
    /// The content of the marker that its project directory needs.
    pub marker_content: Option<String>,
}

/// How the existing file of a slot compares with the content to restore.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExistingStatus {
    Missing,
    Empty,
    /// It has accidentally lost lines. The content to restore includes the lines that it still has.
    Truncated,
    Same,
    Different,
    /// It continues the conversation differently.
    Diverged,
}

/// The content to restore to a slot.
pub struct SelectedContent {
    pub content: RestoreContent,
    pub status: ExistingStatus,
    /// How many versions the archive has.
    pub version_count: usize,
    /// The other host that `content` comes from, because its copy is newer.
    pub newer_host: Option<String>,
    pub notes: Vec<String>,
}

pub fn is_transcript(path: &RelPath) -> bool {
    matches!(path.classify(), FileKind::Transcript { .. })
}

impl Slot {
    pub fn new(target: RelPath, copies: Vec<ArchivedFile>) -> Self {
        Self {
            target,
            copies,
            other_hosts: Vec::new(),
            references: Vec::new(),
            required_offsets: Vec::new(),
            marker_content: None,
        }
    }

    /// Returns the destination path under `root`, the agent's directory.
    pub fn get_path(&self, root: &Path) -> PathBuf {
        self.target.resolve_in_agent_dir(root)
    }

    /// Writes the marker of the slot's project directory under `root`, if it needs one and has none.
    pub fn create_project_marker(&self, root: &Path) -> Result<()> {
        let marker = self.target.get_project_marker().map(|marker| marker.resolve_in_agent_dir(root));
        match marker.zip(self.marker_content.as_ref()) {
            Some((path, content)) if !path.exists() => {
                fs::write_atomically(&path, content.as_bytes()).with_path(&path)
            }
            _ => Ok(()),
        }
    }

    /// The file that the agent would read in this slot now, without the secrets that were removed from `host_dir`.
    pub fn read_existing(&self, host_dir: &HostDir, root: &Path) -> Result<Option<FileState>> {
        let target = self.get_path(root);
        let existing = if self.target.is_compressed_in(root) {
            Some(FileState::from_compressed(&target).with_path(&compression::get_compressed_path(&target))?)
        } else {
            FileState::from_external_file(&target).with_path(&target)?
        };
        existing
            .map(|state| state.exclude_removed_values(host_dir, &self.target))
            .transpose()
            .with_path(&target)
    }

    /// Whether `host_dir` mirrors this slot's agent from `root`, so that a file there is that host's.
    pub fn is_mirrored_by(&self, host_dir: &HostDir, root: &Path) -> bool {
        is_mirrored_from(host_dir, self.target.agent(), root)
    }

    /// Selects the most complete content from the archived versions and the existing file. An existing file
    /// that lacks nothing counts as the same, even if it is newer than the archive.
    pub fn select_most_complete(
        &self,
        host_dir: &HostDir,
        root: &Path,
        allows_damage: bool,
    ) -> Result<SelectedContent> {
        self.select_content(host_dir, root, self.read_existing(host_dir, root)?.as_ref(), allows_damage)
    }

    /// Selects the most complete content from every host's versions and `existing`.
    fn select_content(
        &self,
        host_dir: &HostDir,
        root: &Path,
        existing: Option<&FileState>,
        allows_damage: bool,
    ) -> Result<SelectedContent> {
        let mut hosts = vec![(host_dir, &self.copies)];
        hosts.extend(self.other_hosts.iter().map(|(other, copies)| (other, copies)));
        let mut candidates = Vec::new();
        for (host_dir, copies) in &hosts {
            let versions = load_states(host_dir, copies)?;
            candidates.push(Candidate {
                host: Some(host_dir.host.clone()),
                versions,
                has_existing_file: false,
            });
        }
        let version_count = candidates[0].versions.len();
        if let Some(existing) = existing {
            // An existing transcript is a later version only for the host that wrote it.
            let owner_index = if self.target.classify().has_messages() {
                hosts.iter().position(|(host_dir, _)| self.is_mirrored_by(host_dir, root))
            } else {
                Some(0)
            };
            match owner_index {
                Some(index) => candidates[index].add_existing_file(existing),
                None => candidates.push(Candidate {
                    host: None,
                    versions: vec![existing.clone()],
                    has_existing_file: true,
                }),
            }
        }
        let offsets: Vec<u64> = self.references.iter().map(|reference| reference.end_offset).collect();
        let options =
            RecoveryOptions { allows_damaged: allows_damage, first_index: 0, referenced_offsets: &offsets };
        let mut selection =
            select_history(&candidates, &self.target, options).with_path(&self.get_path(root))?;
        self.keep_required_offsets(&mut selection, &candidates[0], existing)
            .with_path(&self.get_path(root))?;
        let if_different =
            if selection.is_diverged { ExistingStatus::Diverged } else { ExistingStatus::Truncated };
        Ok(SelectedContent {
            status: ExistingStatus::from_comparison(existing, &selection.content, if_different),
            content: selection.content,
            version_count,
            newer_host: selection.newer_host,
            notes: selection.notes,
        })
    }

    /// Adds the offsets at which the conversations that `is_required` accepts continue this transcript.
    pub fn require_references(&mut self, is_required: impl Fn(&str) -> bool) {
        for reference in &self.references {
            if is_required(&reference.conversation_id) {
                self.required_offsets.push(reference.end_offset);
            }
        }
    }

    /// A fork or a revert that was made after data loss refers to the damaged version, whose offsets are not
    /// those of the full history. Selects that version, unless it would replace a file.
    fn keep_required_offsets(
        &self,
        selection: &mut Selection,
        requested: &Candidate,
        existing: Option<&FileState>,
    ) -> io::Result<()> {
        let offsets = &self.required_offsets;
        if requested.versions.len() == 1 || selection.content.find_unaligned_offsets(offsets)?.is_empty() {
            return Ok(());
        }
        for (index, version) in requested.versions.iter().enumerate().rev() {
            // With only one version, recovery just replaces NUL runs.
            let Ok(content) = RestoreContent::recover_from_states(
                vec![version.clone()],
                &self.target,
                RecoveryOptions::default(),
            ) else {
                continue;
            };
            if !version.is_intact() || !content.find_unaligned_offsets(offsets)?.is_empty() {
                continue;
            }
            let note = format!("{}: a later fork or revert continues version {}", self.target, index + 1);
            if existing.is_none_or(|existing| existing.hash == version.hash || existing.hash == content.hash)
            {
                selection.content = content;
                selection
                    .notes
                    .push(format!("{note}, so that is used, though other versions have more turns"));
            } else {
                selection.notes.push(format!("{note}, and so gets the wrong earlier history from this file"));
            }
            break;
        }
        Ok(())
    }

    /// Selects archived content: the given `version` of a transcript, and otherwise the most complete
    /// content.
    pub fn select_archived(
        &self,
        host_dir: &HostDir,
        root: &Path,
        version: Option<usize>,
        allows_damage: bool,
    ) -> Result<SelectedContent> {
        let versions = load_states(host_dir, &self.copies)?;
        let existing = self.read_existing(host_dir, root)?;
        if let Some(number) = version.filter(|_| is_transcript(&self.target)) {
            let content = RestoreContent::from_state(get_version(&versions, number)?, allows_damage)
                .with_path(&self.get_path(root))?;
            let status =
                ExistingStatus::from_comparison(existing.as_ref(), &content, ExistingStatus::Different);
            return Ok(SelectedContent {
                content,
                status,
                version_count: versions.len(),
                newer_host: None,
                notes: Vec::new(),
            });
        }
        let most_complete = self.select_content(host_dir, root, existing.as_ref(), allows_damage)?;
        let differs_from_latest =
            |existing: &FileState| versions.last().is_some_and(|latest| latest.hash != existing.hash);
        let is_from_another_host =
            self.target.classify().has_messages() && !self.is_mirrored_by(host_dir, root);
        if most_complete.status != ExistingStatus::Same
            || is_from_another_host
            || !existing.as_ref().is_some_and(differs_from_latest)
        {
            return Ok(most_complete);
        }
        let archived = self.select_content(host_dir, root, None, allows_damage)?;
        Ok(SelectedContent {
            status: ExistingStatus::from_comparison(
                existing.as_ref(),
                &archived.content,
                ExistingStatus::Different,
            ),
            ..archived
        })
    }
}

impl ExistingStatus {
    /// Compares `existing` with `content`. Returns `if_different` if it is not empty and has another hash.
    fn from_comparison(existing: Option<&FileState>, content: &RestoreContent, if_different: Self) -> Self {
        let Some(existing) = existing else { return Self::Missing };
        let status = if existing.hash == content.hash {
            Self::Same
        } else if existing.len == 0 {
            Self::Empty
        } else {
            if_different
        };
        // A plain file takes precedence over a `.zst`, so writing one replaces nothing.
        match status {
            Self::Empty | Self::Truncated if existing.is_compressed() => Self::Missing,
            Self::Same
                if existing.is_truncated()
                    || existing.is_compressed() && is_copied_from_archive(&existing.path) =>
            {
                Self::Missing
            }
            _ => status,
        }
    }
}

/// Whether `root` is the directory of `agent` that `host_dir` mirrors on this machine.
pub fn is_mirrored_from(host_dir: &HostDir, agent: Agent, root: &Path) -> bool {
    let source = host_dir.get_agent_directory(agent);
    source.is_some_and(|directory| directory == root || fs::resolve_path(directory) == fs::resolve_path(root))
}

/// Whether the `.zst` beside `plain_path` is in the archive's format, and so was not written by the agent.
pub fn is_copied_from_archive(plain_path: &Path) -> bool {
    compression::open_compressed(plain_path).is_ok_and(|file| file.is_some())
}

/// Writes the content under a temporary name beside `target`, and checks it against its hash.
pub fn stage_verified(content: &RestoreContent, target: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir(fs::get_parent_dir(target))?;
    // One fixed name, so that the next restore clears away what a kill left.
    let name = format!("{}restore", fs::STAGED_PREFIX);
    fs::ignore_not_found(std::fs::remove_file(target.with_file_name(&name)))?;
    let mut staged =
        tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(fs::get_parent_dir(target))?;
    let mut buffered = io::BufWriter::with_capacity(256 << 10, staged.as_file());
    content.write_to(&mut buffered)?;
    buffered.into_inner()?;
    staged.rewind()?;
    if hash_stream(&mut staged)? != content.hash {
        return Err(io::Error::other(DAMAGED_COPY_MESSAGE));
    }
    Ok(staged)
}

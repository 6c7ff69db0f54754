//! Classifies and converts mirror paths. Each method delegates to the agent whose prefix the path has.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::journal;
use super::registry::Agent;
use crate::model::file_kind::FileKind;
use crate::platform::compression;
use crate::util::relative_path::RelPath;

impl Agent {
    /// The mirror's path for `path`, which is relative to the agent's directory.
    pub(crate) fn to_mirror_path(self, path: &str) -> RelPath {
        RelPath([self.profile().mirror_prefix, path].concat())
    }

    /// The mirror's paths for the agent's prompt histories.
    pub(crate) fn iter_history_paths(self) -> impl Iterator<Item = RelPath> {
        self.profile().history_files.iter().map(move |name| self.to_mirror_path(name))
    }

    /// Whether `path_id`, which is from a transcript's path, is `conversation_id` or the agent's abbreviation of
    /// it.
    fn is_named_by(self, conversation_id: &str, path_id: &str) -> bool {
        path_id == conversation_id
            || self.profile().abbreviated_id_len.and_then(|len| conversation_id.get(..len)) == Some(path_id)
    }

    /// The agent whose transcripts are named like `file`, or else the default one.
    pub(crate) fn from_transcript_name(file: &Path) -> Self {
        let path = file.to_string_lossy();
        let is_transcript =
            |agent: &Self| matches!(agent.storage().classify_path(&path), FileKind::Transcript { .. });
        Self::iter_non_default().find(is_transcript).unwrap_or_default()
    }
}

impl RelPath {
    /// The agent whose directory the file came from.
    pub(crate) fn agent(&self) -> Agent {
        Agent::iter_non_default()
            .find(|agent| self.0.starts_with(agent.profile().mirror_prefix))
            .unwrap_or_default()
    }

    /// The path relative to the agent's directory.
    pub(crate) fn strip_agent_prefix(&self) -> &str {
        &self.0[self.agent().profile().mirror_prefix.len()..]
    }

    /// Returns the file's path under the agent's own `directory`.
    pub(crate) fn resolve_in_agent_dir(&self, directory: &Path) -> PathBuf {
        Self::from(self.strip_agent_prefix()).resolve_under(directory)
    }

    /// Classifies the file by its path.
    pub(crate) fn classify(&self) -> FileKind<'_> {
        if let Some(conversation) = self.get_snapshot_owner() {
            return FileKind::Sidecar { conversation };
        }
        match journal::get_database(self) {
            Some((_, id)) => match id.split_once(journal::SUBAGENT_SEPARATOR) {
                Some((conversation, agent)) => FileKind::Subagent { conversation: Some(conversation), agent },
                None => FileKind::Transcript { conversation: id },
            },
            None => self.agent().storage().classify_path(self.strip_agent_prefix()),
        }
    }

    /// The kind of a file that belongs to `conversation_id`. A transcript with another id is a subagent's.
    pub(crate) fn classify_for_conversation(&self, conversation_id: &str) -> FileKind<'_> {
        match self.classify() {
            FileKind::Transcript { conversation: agent }
                if !self.agent().is_named_by(conversation_id, agent) =>
            {
                FileKind::Subagent { conversation: None, agent }
            }
            kind => kind,
        }
    }

    /// Whether the path is named like a transcript of `conversation_id`.
    pub(crate) fn is_transcript_of(&self, conversation_id: &str) -> bool {
        matches!(self.classify_for_conversation(conversation_id), FileKind::Transcript { .. })
    }

    /// The path of the marker in this file's project directory, if its agent writes one.
    pub(crate) fn get_project_marker(&self) -> Option<Self> {
        let marker = self.agent().profile().project_marker?;
        Some(Self([self.0.strip_suffix(self.split_project()?.1)?, marker].concat()))
    }

    /// Returns the path to restore this archived file to in the agent's directory `root`. Returns `None` if
    /// that is the same path, or depends only on the project directory.
    pub(crate) fn get_target_path(&self, root: &Path) -> Option<Self> {
        self.agent().restorer().get_target_path(self, root)
    }

    /// The id by which other transcripts refer to this one, if they can continue its history.
    pub(crate) fn get_segment_id(&self) -> Option<&str> {
        self.agent().storage().get_segment_id(self.strip_agent_prefix())
    }

    /// Returns the id of the segment at this path, unless it is a conversation's first. These ids sort by
    /// time.
    pub(crate) fn get_later_segment_id(&self) -> Option<&str> {
        self.get_segment_id().filter(|id| Some(*id) != self.classify().conversation())
    }

    /// Whether the path is a journal, or its first name, without a `.zst` suffix, is in its agent's
    /// allowlist.
    pub(crate) fn is_allowlisted(&self) -> bool {
        let top_name = self.strip_agent_prefix().split('/').next().unwrap_or_default();
        self.agent().profile().allowlist.contains(&top_name.trim_suffix(compression::COMPRESSED_SUFFIX))
            || top_name == journal::DIRECTORY && self.agent().storage().database().is_some()
    }

    /// Whether the file is below an allowlisted name, but is not one that its agent's profile selects.
    pub(crate) fn is_excluded(&self) -> bool {
        self.agent().profile().copies_only_known_files && self.classify() == FileKind::Other
    }

    /// Whether the length in a source listing can be less than the content's, as it is for a compressed file
    /// or a journal.
    pub(crate) fn has_inexact_listed_len(&self) -> bool {
        self.agent().profile().compresses_transcripts || journal::get_database(self).is_some()
    }

    /// Whether the agent's `directory` has the file only as a `.zst`, which may be damaged.
    pub(crate) fn is_compressed_in(&self, directory: &Path) -> bool {
        let file = self.resolve_in_agent_dir(directory);
        self.agent().profile().compresses_transcripts
            && self.classify().has_messages()
            && !file.exists()
            && compression::get_compressed_path(&file).exists()
    }

    /// Whether this is the agent's directory of project directories.
    pub(crate) fn is_projects_directory(&self) -> bool {
        self.agent().profile().projects_directory == Some(self.strip_agent_prefix())
    }

    /// Splits a path below a project directory into that directory's name and the rest.
    pub(crate) fn split_project(&self) -> Option<(&str, &str)> {
        let projects = self.agent().profile().projects_directory?;
        self.strip_agent_prefix().strip_prefix(projects)?.strip_prefix('/')?.split_once('/')
    }

    /// Returns the path of the same file in the project directory named `project`.
    pub(crate) fn with_project(&self, project: &str) -> Option<Self> {
        let agent = self.agent();
        let (_, rest) = self.split_project()?;
        Some(agent.to_mirror_path(&format!("{}/{project}/{rest}", agent.profile().projects_directory?)))
    }

    /// The [attachment](super::traits::Attachments) that this file is part of.
    pub(crate) fn get_attachment(&self) -> Option<Self> {
        self.agent().storage().attachments()?.get_attachment(self)
    }

    /// The prefix that the paths of all files of this attachment share.
    pub(crate) fn get_attachment_prefix(&self) -> &str {
        self.agent().storage().attachments().map_or(&self.0, |attachments| attachments.get_path_prefix(self))
    }

    /// Decodes `chunk`, a part of this spilled output, to text.
    pub(crate) fn decode_spilled_output<'a>(&self, chunk: &'a str) -> Cow<'a, str> {
        self.agent().storage().decode_spilled_output(self.as_str(), chunk)
    }

    /// Whether the file holds text that the user pasted into a prompt.
    pub(crate) fn is_paste(&self) -> bool {
        self.agent().storage().attachments().is_some_and(|attachments| attachments.is_paste(self))
    }

    /// Whether the file is one JSON document that lists many conversations.
    pub(crate) fn is_conversation_list(&self) -> bool {
        self.agent().storage().is_conversation_list(self.strip_agent_prefix())
    }
}

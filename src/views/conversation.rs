//! Locates and reads the files of a conversation.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::Reader;
use super::earlier_versions::{
    ReplayFilter, create_synthetic_entry, deduplicate_entries, open_current_version, parse_entries,
    read_entries_of_all_versions,
};
use super::spilled_output::read_spilled_output;
use super::unreadable::UnreadableFiles;
use super::verification::ErrorRecordingReader;
use crate::agents::locator::Locator;
use crate::agents::registry::Agent;
use crate::analysis::steps::QueuedPrompts;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::conversations::ConversationRow;
use crate::index::selector::{Select, Target};
use crate::model::entry::{LogEntry, Part};
use crate::model::file_kind::FileKind;
use crate::model::progress::Rewind;
use crate::model::tool_call::ToolResult;
use crate::model::window::RunWindow;
use crate::platform::fs;
use crate::search::passage::TextKind;
use crate::storage::host_dir::HostDir;
use crate::storage::origin::Origin;
use crate::storage::plan::ArchivedFile;
use crate::storage::states::{get_version, load_states};

/// A stream of entries. Damaged lines are skipped, so the only errors are I/O errors and hash mismatches.
pub type Entries = Box<dyn Iterator<Item = Result<LogEntry>> + Send>;

/// A conversation's files: those in the agent's directory if they still exist, and otherwise the mirror's.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub id: String,
    pub host: String,
    pub agent: Agent,
    pub title: Option<String>,
    /// `None` if only subagent files, side files or prompt history remain.
    pub transcript: Option<PathBuf>,
    pub subagents: Vec<Subagent>,
    pub(super) subagent_lookup: Arc<SubagentLookup>,
    /// The transcript's path in the mirror, where its side files remain after the agent deletes them.
    mirrored_transcript: Option<PathBuf>,
    host_dir: HostDir,
    /// Every archived copy of the transcript (under `None`) and of each subagent, oldest first.
    copies: HashMap<Option<String>, Vec<ArchivedFile>>,
    /// Its spilled output and other side files, by the paths of their copies.
    side_files: HashMap<PathBuf, ArchivedFile>,
    unreadable: UnreadableFiles,
    /// The time and text of the prompts that exist only in the prompt history, newest first.
    history_prompts: Vec<(Option<f64>, String)>,
    /// The history files that `history_prompts` were indexed from.
    history_source_files: Vec<ArchivedFile>,
    /// Backup and conflict copies of the transcript in its directory.
    transcript_backups: Vec<ArchivedFile>,
    /// The conversation whose plan this one began with.
    pub(super) predecessor_id: Option<String>,
    /// The start time and id of each conversation that began with a plan from this one.
    pub(super) successors: Vec<(f64, String)>,
}

/// The indices in [`Conversation::subagents`] by each key that is looked up once for each subagent or call.
#[derive(Debug, Default)]
pub(super) struct SubagentLookup {
    by_id: HashMap<String, usize>,
    by_call_id: HashMap<String, usize>,
    pub file_names: HashSet<String>,
}

impl SubagentLookup {
    fn new(subagents: &[Subagent]) -> Self {
        let mut lookup = Self::default();
        for (index, agent) in subagents.iter().enumerate().rev() {
            lookup.by_id.insert(agent.id.clone(), index);
            lookup.by_call_id.extend(agent.tool_use_id.clone().map(|id| (id, index)));
            lookup.file_names.extend(agent.path.file_name().and_then(|name| name.to_str()).map(String::from));
        }
        lookup
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Subagent {
    pub id: String,
    pub path: PathBuf,
    /// The parent's call that started it. Older versions do not record this.
    pub tool_use_id: Option<String>,
    pub description: Option<String>,
}

impl Reader {
    /// Locates a conversation by its id, or by anything that names one of its sessions.
    ///
    /// The conversation need not be indexed: the agent directories and the mirror are searched for its id.
    pub fn for_session(&self, selector: &(impl Select + ?Sized)) -> Result<Conversation> {
        let lookup = self.resolve_conversation(selector);
        let configured_cwd = self.state.config.cwd.as_deref().map(fs::resolve_path);
        let (host_dir, id, cwd) = match &lookup {
            Ok(row) => (self.state.get_host_dir(&row.host), row.id.clone(), row.cwd.clone()),
            Err(_) => (
                self.state.get_default_host_dir(),
                selector.target().map_or_else(|text| text, Target::id).into(),
                None,
            ),
        };
        let cwd = cwd.as_deref().or(configured_cwd.as_deref().and_then(Path::to_str));
        let is_forgotten = self.index.load_forgotten(&host_dir.host)?.conversations.contains(&id);
        let mut source_transcript = None;
        // The agent's files may still have a secret that was removed from their copies.
        let prefers_copy = lookup.is_ok() && self.state.origin.as_ref().is_some_and(Origin::has_removals);
        if !is_forgotten && !prefers_copy {
            source_transcript = self.find_source_transcript(&host_dir, &id, cwd);
        }
        let mut conversation = Conversation {
            id,
            host: host_dir.host.clone(),
            host_dir: host_dir.clone(),
            unreadable: self.unreadable.clone(),
            ..Default::default()
        };
        let mut subagent_paths = BTreeMap::new();
        match lookup {
            Ok(row) => subagent_paths = self.load_indexed_files(row, &mut conversation)?,
            Err(error @ ArchiveError::NotFound(_)) => {
                let find_in_mirror =
                    || Locator::for_mirror(&host_dir.get_mirror_dir()).find_transcript(&conversation.id, cwd);
                let (agent, transcript) = source_transcript.clone().or_else(find_in_mirror).ok_or(error)?;
                subagent_paths.extend(agent.storage().scan_for_subagent_files(&transcript, &conversation.id));
                conversation.agent = agent;
                conversation.transcript = Some(transcript);
            }
            Err(error) => return Err(error),
        }
        conversation.mirrored_transcript = conversation.transcript.clone();
        if let Some((agent, transcript)) = source_transcript {
            conversation.agent = agent;
            conversation.transcript = Some(transcript);
        }
        let storage = conversation.agent.storage();
        for (id, path) in
            conversation.transcript.iter().flat_map(|transcript| storage.list_subagent_files(transcript))
        {
            // A `.zst` in the agent's directory was copied there by hand, and may be outdated.
            if path.is_file() || !subagent_paths.contains_key(&id) {
                subagent_paths.insert(id, path);
            }
        }
        for (id, path) in subagent_paths {
            let metadata = storage.read_subagent_metadata(&path);
            if let Some(file) = &metadata.file {
                conversation.verify_side_file(file);
            }
            let (tool_use_id, description) = (metadata.tool_use_id, metadata.description);
            conversation.subagents.push(Subagent { id, path, tool_use_id, description });
        }
        conversation.subagent_lookup = SubagentLookup::new(&conversation.subagents).into();
        Ok(conversation)
    }

    /// Finds the transcript of conversation `id` in the agent directories of `host_dir`.
    fn find_source_transcript(
        &self,
        host_dir: &HostDir,
        id: &str,
        cwd: Option<&str>,
    ) -> Option<(Agent, PathBuf)> {
        let create_locator = || Locator::new(host_dir.iter_agent_directories());
        match &mut *self.locators.borrow_mut() {
            Some(locators) => {
                locators.entry(host_dir.host.clone()).or_insert_with(create_locator).find_transcript(id, cwd)
            }
            None => create_locator().find_transcript(id, cwd),
        }
    }

    /// Fills `conversation` with what the index has for `row`. Returns each subagent's mirror path by its id.
    fn load_indexed_files(
        &self,
        row: ConversationRow,
        conversation: &mut Conversation,
    ) -> Result<BTreeMap<String, PathBuf>> {
        let mut subagent_paths = BTreeMap::new();
        for archived in self.index.list_conversation_files(row.conversation_key)? {
            let copy = conversation.host_dir.get_copy_path(&archived.path);
            match archived.path.classify_for_conversation(&row.id) {
                FileKind::Subagent { agent, .. } => {
                    let subagent_id = agent.to_owned();
                    subagent_paths.insert(subagent_id.clone(), copy);
                    conversation.copies.entry(Some(subagent_id)).or_default().push(archived);
                }
                FileKind::Transcript { .. } => {
                    conversation.transcript = Some(copy);
                    conversation.copies.entry(None).or_default().push(archived);
                }
                FileKind::TranscriptCopy { .. } => conversation.transcript_backups.push(archived),
                _ => {
                    conversation.side_files.insert(copy, archived);
                }
            }
        }
        if row.path.is_none() {
            let kinds = [TextKind::Prompt, TextKind::Command];
            conversation.history_prompts =
                self.index.list_last_messages(row.conversation_key, &kinds, RunWindow::ALL, -1)?;
            conversation.history_source_files = self.index.list_history_source_files(row.conversation_key)?;
        }
        conversation.predecessor_id =
            self.index.find_plan_predecessor(&row)?.map(|predecessor| predecessor.id);
        let successors = self.index.list_plan_successors(&row)?.into_iter();
        conversation.successors = successors.filter_map(|next| Some((next.cleared_at?, next.id))).collect();
        conversation.agent = row.agent;
        conversation.title = row.title;
        Ok(subagent_paths)
    }
}

impl Conversation {
    /// Streams the entries of the transcript's current version, in constant memory.
    pub fn entries(&self) -> Result<Entries> {
        let Some(path) = &self.transcript else { return Ok(Box::new(std::iter::empty())) };
        let versions = load_states(&self.host_dir, self.get_copies(None))?;
        Ok(parse_entries(self.agent, open_current_version(path, &versions).with_path(path)?, path))
    }

    /// Streams the deduplicated entries of all versions and backup copies of the transcript, or of the prompt
    /// history if it is missing. A note entry replaces each file or version that cannot be read.
    pub fn all_entries(&self) -> Result<Entries> {
        for archived in &self.history_source_files {
            self.unreadable.verify_file(&self.host_dir, archived);
        }
        let history_entries = self.history_prompts.clone().into_iter().rev();
        let history_entries =
            history_entries.map(|(ts, text)| Ok(create_synthetic_entry(ts, Part::Prompt(text))));
        let read_backup = |archived: &ArchivedFile| {
            let versions = load_states(&self.host_dir, std::slice::from_ref(archived));
            read_entries_of_all_versions(
                self.agent,
                &self.host_dir.get_copy_path(&archived.path),
                versions,
                self.unreadable.clone(),
            )
        };
        let mut files: Vec<Entries> = self.transcript_backups.iter().map(read_backup).collect();
        if let Some(path) = &self.transcript {
            files.extend(self.read_segments(path));
        }
        let entries = history_entries
            .chain(deduplicate_entries(files.into_iter().flatten(), !self.transcript_backups.is_empty()));
        let mut queue = QueuedPrompts::default();
        let mut replay_filter = ReplayFilter::default();
        Ok(Box::new(entries.map(move |item| {
            let mut logged = item?;
            replay_filter.remove_replayed_parts(&mut logged.entry);
            logged.entry.parts.retain(|part| !queue.check_duplicate(part));
            Ok(logged)
        })))
    }

    /// Opens the transcript's bytes: version `number`, counted from 1, or with `None` the current version.
    /// Archived bytes that do not match their hash are still returned, and the file is recorded as unreadable.
    pub fn raw(&self, number: Option<usize>) -> Result<Box<dyn Read>> {
        let Some(path) = &self.transcript else { return Err(ArchiveError::NoTranscript(self.id.clone())) };
        self.open_bytes(None, path, number)
    }

    /// Returns the text of `result`. If that is only a preview, reads the full output from its spill file.
    pub fn read_full_output<'a>(&self, result: &'a ToolResult) -> Cow<'a, str> {
        for transcript in self.transcript.iter().chain(&self.mirrored_transcript) {
            if let Some(path) = self.agent.storage().get_spilled_output_path(&result.text, transcript)
                && (path.is_file() || Some(transcript) == self.mirrored_transcript.as_ref())
                && let Some(output) = read_spilled_output(self.agent, &path)
            {
                self.verify_side_file(&path);
                return Cow::Owned(output);
            }
        }
        Cow::Borrowed(result.full_output.as_ref().unwrap_or(&result.text))
    }

    /// Records the file at `path` as unreadable if it is an archived copy and is damaged.
    fn verify_side_file(&self, path: &Path) {
        if let Some(archived) = self.side_files.get(path) {
            self.unreadable.verify_file(&self.host_dir, archived);
        }
    }

    /// Finds the subagent that the call `tool_use_id` started. Also accepts a subagent id or a unique prefix
    /// of one.
    pub fn subagent(&self, tool_use_id: &str) -> Result<&Subagent> {
        let find_by_id = |id: &str| {
            let id = id.trim_prefix("agent-");
            self.subagents.get(*self.subagent_lookup.by_id.get(id)?).filter(|agent| agent.id == id)
        };
        if let Some(agent) = self.find_subagent_of_call(tool_use_id).or(find_by_id(tool_use_id)) {
            return Ok(agent);
        }
        let by_result =
            self.all_entries()?.flatten().flat_map(|logged| logged.entry.parts).find_map(|part| match part {
                Part::ToolResult(result) if result.call_id == tool_use_id => find_by_id(&result.agent_id?),
                _ => None,
            });
        if let Some(agent) = by_result {
            return Ok(agent);
        }
        let by_prefix: Vec<_> =
            self.subagents.iter().filter(|agent| agent.id.starts_with(tool_use_id)).collect();
        if let [agent] = by_prefix[..] {
            return Ok(agent);
        }
        let subagent_ids = self.subagents.iter().map(|agent| agent.id.clone()).collect();
        Err(ArchiveError::SubagentNotFound { name: tool_use_id.into(), subagent_ids })
    }

    /// Finds the subagent whose metadata names the call `tool_use_id`.
    pub(super) fn find_subagent_of_call(&self, tool_use_id: &str) -> Option<&Subagent> {
        let agent = self.subagents.get(*self.subagent_lookup.by_call_id.get(tool_use_id)?);
        agent.filter(|agent| agent.tool_use_id.as_deref() == Some(tool_use_id))
    }

    /// Streams the entries of all versions of the subagent that the call `tool_use_id` started.
    pub fn subagent_entries(&self, tool_use_id: &str) -> Result<Entries> {
        let agent = self.subagent(tool_use_id)?;
        Ok(self.read_all_versions(Some(&agent.id), &agent.path))
    }

    /// Like [`raw`](Self::raw), for a subagent's file.
    pub fn subagent_raw(&self, tool_use_id: &str, number: Option<usize>) -> Result<Box<dyn Read>> {
        let agent = self.subagent(tool_use_id)?;
        self.open_bytes(Some(&agent.id), &agent.path, number)
    }

    /// Returns the id of the other agent's conversation that this one was imported from.
    pub(super) fn find_import_source(&self) -> Option<String> {
        self.agent.storage().find_import_source(self.host_dir.get_agent_directory(self.agent)?, &self.id)
    }

    /// Lists the transcript and the subagents' files where they differ from their archived copies, each with its
    /// copy if it has one.
    pub(crate) fn list_unarchived_files(&self) -> Vec<(&Path, Option<&ArchivedFile>)> {
        let subagents = self.subagents.iter().map(|agent| (&agent.path, Some(agent.id.as_str())));
        let files = self.transcript.iter().map(|path| (path, None)).chain(subagents);
        let is_archived = |path: &Path, copy: &ArchivedFile| {
            // A copy that is compressed has no metadata at its path.
            path.metadata().map_or(true, |metadata| metadata.len() == copy.source.len)
        };
        files
            .map(|(path, subagent_id)| (path.as_path(), self.get_copies(subagent_id).last()))
            .filter(|(path, copy)| copy.is_none_or(|copy| !is_archived(path, copy)))
            .collect()
    }

    /// Returns the archived copies of a subagent's file, or with `None` those of the transcript.
    fn get_copies(&self, subagent_id: Option<&str>) -> &[ArchivedFile] {
        self.copies.get(&subagent_id.map(Into::into)).map_or(&[], Vec::as_slice)
    }

    /// Streams the entries of the archived versions of a subagent's file or the transcript, then those of
    /// `path`.
    fn read_all_versions(&self, subagent_id: Option<&str>, path: &Path) -> Entries {
        read_entries_of_all_versions(
            self.agent,
            path,
            load_states(&self.host_dir, self.get_copies(subagent_id)),
            self.unreadable.clone(),
        )
    }

    /// Streams the entries of each segment of the transcript, oldest first. Most have only the one at `path`.
    fn read_segments(&self, path: &Path) -> Vec<Entries> {
        let is_same_segment =
            |a: &ArchivedFile, b: &ArchivedFile| a.path.get_segment_id() == b.path.get_segment_id();
        let segments: Vec<_> = self.get_copies(None).chunk_by(is_same_segment).collect();
        if segments.len() <= 1 {
            return vec![self.read_all_versions(None, path)];
        }
        let read_segment = |copies: &[ArchivedFile]| -> Entries {
            let path = self.host_dir.get_copy_path(&copies[copies.len() - 1].path);
            let versions = load_states(&self.host_dir, copies);
            let mut entries =
                read_entries_of_all_versions(self.agent, &path, versions, self.unreadable.clone());
            let mut first = entries.next();
            // A segment that names no earlier history replaces all of it.
            if let Some(Ok(LogEntry { entry, .. })) = &mut first
                && entry.ordinal == Some(0)
            {
                entry.rewind.get_or_insert(Rewind::ToOrdinal(0));
            }
            Box::new(first.into_iter().chain(entries))
        };
        segments.into_iter().map(read_segment).collect()
    }

    /// Opens archived version `number` of a subagent's file or the transcript, or with `None` the file at
    /// `path`.
    fn open_bytes(
        &self,
        subagent_id: Option<&str>,
        path: &Path,
        number: Option<usize>,
    ) -> Result<Box<dyn Read>> {
        let versions = load_states(&self.host_dir, self.get_copies(subagent_id))?;
        let (bytes, path) = match number {
            Some(number) => {
                let version = get_version(&versions, number)?;
                (version.read_verified(), version.path.as_path())
            }
            None if versions.last().is_some_and(|copy| copy.path == path) => {
                (open_current_version(path, &versions), path)
            }
            None => return Ok(open_current_version(path, &[]).with_path(path)?),
        };
        Ok(Box::new(ErrorRecordingReader::new(bytes.with_path(path)?, path.into(), self.unreadable.clone())))
    }
}

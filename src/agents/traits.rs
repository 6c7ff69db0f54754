//! The interfaces that each agent implements. Code outside `agents/` knows an agent only through these.
//!
//! `root` is always the agent's own directory, such as `~/.claude`. Each default suits an agent that lacks
//! the feature.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::hook_call::{HookCall, Payload};
use super::hook_file::{HookFile, HookSpec};
use super::journal::{DatabaseConversation, DatabaseRecord};
use super::line_recovery::LineRecovery;
use super::profile::Profile;
use super::recovery::Recovery;
use super::registry::Agent;
use super::sequence::Sequencer;
use crate::model::api_error::ApiError;
use crate::model::entry::{Entry, HistoryEntry, Part};
use crate::model::file_event::EntryWithFiles;
use crate::model::file_kind::FileKind;
use crate::model::markers::{MarkedEntry, TurnBoundary};
use crate::model::progress::TaskChange;
use crate::model::reported_status::ReportedStatus;
use crate::platform::process::{ProcessInfo, iter_ancestors};
use crate::platform::process_types::ProcessObservation;
use crate::platform::random_access::RandomAccessReader;
use crate::util::jsonl_recovery::LineRole;
use crate::util::relative_path::RelPath;
use crate::util::text::strip_escapes;

/// Everything that the registry holds of one agent.
pub struct AgentDefinition {
    pub profile: Profile,
    pub storage: &'static dyn Storage,
    pub parser: &'static dyn TranscriptParser,
    pub restorer: &'static dyn Restorer,
    /// `None` for an agent that has no hooks.
    pub hooks: Option<&'static dyn HookIntegration>,
    pub process: &'static dyn ProcessProbe,
    #[cfg(test)]
    pub fixture: &'static dyn super::fixture::Fixture,
}

/// Discovers and classifies the files that an agent stores.
pub trait Storage: Sync {
    /// Whether `directory` has the layout of this agent's root.
    fn is_agent_directory(&self, directory: &Path) -> bool;

    /// Lists this agent's directories under `home` that are recognizable by their names.
    fn discover_directories(&self, _home: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Lists the directories under `home` that an application creates for each of its tasks.
    fn discover_task_directories(&self, _home: &Path) -> Option<TaskDirectories> {
        None
    }

    /// Finds the directory outside `root` that the agent is configured to store its transcripts in.
    fn find_external_transcript_directory(&self, _root: &Path) -> Option<PathBuf> {
        None
    }

    /// Writes to a new agent directory `root` the conversations in those of `files` that are logs of the agent's
    /// standard output, except those whose id `is_excluded`. Returns the files that failed.
    fn convert_output_logs(
        &self,
        _files: Vec<PathBuf>,
        _root: &Path,
        _is_excluded: &dyn Fn(&str) -> bool,
    ) -> Vec<(PathBuf, std::io::Error)> {
        Vec::new()
    }

    /// Classifies `path`, which is relative to the root.
    fn classify_path<'a>(&self, _path: &'a str) -> FileKind<'a> {
        FileKind::Other
    }

    /// Whether the conversation of a file of this `kind` is named only in its content.
    fn is_owner_in_content(&self, _kind: FileKind) -> bool {
        false
    }

    /// Reads that conversation's id from `content`. Returns `None` until the file has a line.
    fn read_owner(&self, _content: &mut dyn Read, _path: &RelPath) -> Option<String> {
        None
    }

    /// Creates a locator for the transcripts under `root`. With `is_mirror`, compressed copies count too.
    fn create_locator(&self, _root: &Path, _is_mirror: bool) -> Option<Box<dyn TranscriptLocator>> {
        None
    }

    /// Lists the paths that a turn of `conversation_id` can write to. `None` makes the caller scan all of
    /// `root`.
    fn list_turn_paths(&self, _root: &Path, _conversation_id: &str) -> Option<Vec<RelPath>> {
        None
    }

    /// The id by which other transcripts refer to the one at `path`, if they can continue its history.
    fn get_segment_id<'a>(&self, _path: &'a str) -> Option<&'a str> {
        None
    }

    /// After how many days the agent deletes a transcript. `None` if it never does.
    fn get_retention_days(&self, _root: &Path) -> Option<f64> {
        None
    }

    /// Lists the id and file of each subagent that is stored beside `transcript`.
    fn list_subagent_files(&self, _transcript: &Path) -> Vec<(String, PathBuf)> {
        Vec::new()
    }

    /// Like [`list_subagent_files`](Self::list_subagent_files), for files that must be read to find their
    /// owner.
    fn scan_for_subagent_files(&self, _transcript: &Path, _conversation_id: &str) -> Vec<(String, PathBuf)> {
        Vec::new()
    }

    /// Returns the id of the other agent's conversation from which the agent in `root` imported one.
    fn find_import_source(&self, _root: &Path, _conversation_id: &str) -> Option<String> {
        None
    }

    /// Reads what is stored about the subagent whose transcript is `subagent_file`.
    fn read_subagent_metadata(&self, _subagent_file: &Path) -> SubagentMetadata {
        SubagentMetadata::default()
    }

    /// The file beside `transcript` that holds a tool's whole output, if `result_text` is only a preview.
    fn get_spilled_output_path(&self, _result_text: &str, _transcript: &Path) -> Option<PathBuf> {
        None
    }

    /// Decodes `chunk`, a part of the spilled output at `path`, to text.
    fn decode_spilled_output<'a>(&self, _path: &str, chunk: &'a str) -> Cow<'a, str> {
        strip_escapes(chunk)
    }

    /// The mirror's path for the agent's backup `name` of a file that `conversation_id` edited.
    fn get_backup_path(&self, _conversation_id: &str, _name: &str) -> Option<RelPath> {
        None
    }

    /// The attachments of this agent, if it has any.
    fn attachments(&self) -> Option<&dyn Attachments> {
        None
    }

    /// Whether `path` is one JSON document that lists many conversations.
    fn is_conversation_list(&self, _path: &str) -> bool {
        false
    }

    /// Returns such a `list` without `conversation_ids`, padded to the same length. `None` if it has none of
    /// them.
    fn remove_from_conversation_list(&self, _list: &[u8], _conversation_ids: &[String]) -> Option<Vec<u8>> {
        None
    }

    /// The agent's database, if it keeps conversations in one.
    fn database(&self) -> Option<&dyn Database> {
        None
    }
}

/// Finds the transcripts in one directory by conversation id.
pub trait TranscriptLocator: Send + Sync {
    /// `cwd` is the conversation's working directory, if known. It only avoids a directory scan.
    fn find_transcript(&self, conversation_id: &str, cwd: Option<&str>) -> Option<PathBuf>;
}

pub struct TaskDirectories {
    /// What one task is called, such as "Cowork task".
    pub noun: &'static str,
    pub parent: PathBuf,
    pub directories: Vec<PathBuf>,
}

#[derive(Default)]
pub struct SubagentMetadata {
    /// The file that this was read from, whether or not it exists.
    pub file: Option<PathBuf>,
    pub description: Option<String>,
    pub tool_use_id: Option<String>,
    pub is_finished: bool,
}

/// Files whose paths name no conversation, and which several conversations may share: plans, task lists and
/// pastes. An attachment is named by one path, and may consist of several files.
pub trait Attachments {
    /// The attachment that the file at `path` is part of.
    fn get_attachment(&self, path: &RelPath) -> Option<RelPath>;

    /// The prefix that the paths of all files of `attachment` share.
    fn get_path_prefix<'a>(&self, attachment: &'a RelPath) -> &'a str;

    fn is_paste(&self, path: &RelPath) -> bool;

    /// The plan named `slug`, or with `subagent_id` that subagent's part of it.
    fn get_plan_path(&self, slug: &str, subagent_id: Option<&str>) -> RelPath;

    /// The task list of `conversation_id`, and the prefix of the ids of all conversations that share it.
    fn get_task_list<'a>(&self, conversation_id: &'a str) -> (RelPath, &'a str);
}

/// A database of conversations. The archive appends each one's changed records to a
/// [journal](super::journal).
pub trait Database {
    fn get_path(&self, root: &Path) -> PathBuf;

    /// Returns an empty list if `root` has no database.
    fn list_conversations(&self, root: &Path) -> io::Result<Vec<DatabaseConversation>>;

    fn find_conversation(
        &self,
        root: &Path,
        conversation_id: &str,
    ) -> io::Result<Option<DatabaseConversation>>;

    /// Reads the current records of `conversation_id`, in order. They must contain no credential.
    fn read_records(&self, root: &Path, conversation_id: &str) -> io::Result<Vec<DatabaseRecord>>;

    /// Creates `conversation_id`, which the database lacks, from `records`. A subagent is imported after its
    /// conversation.
    fn import_records(
        &self,
        root: &Path,
        conversation_id: &str,
        records: &[DatabaseRecord],
    ) -> io::Result<()>;
}

/// Parses an agent's records. Search parses a line again on its own, so the index of a part and the text of
/// a tool call must depend on that line alone.
pub trait TranscriptParser: Sync {
    fn parse_entry(&self, json: &str) -> serde_json::Result<Entry>;

    /// Whether `object`, found in a damaged line, is a whole transcript record and not nested in one.
    fn is_transcript_record(&self, object: &Value) -> bool;

    /// Classifies a `line` that is not compact JSON, for an agent that writes a transcript as one indented
    /// document.
    fn classify_line(&self, _line: &[u8]) -> LineRole {
        LineRole::Records
    }

    fn parse_history_entry(&self, json: &str) -> serde_json::Result<HistoryEntry> {
        Ok(HistoryEntry { entry: self.parse_entry(json)?, pastes: Vec::new() })
    }

    /// Like [`is_transcript_record`](Self::is_transcript_record), for prompt history.
    fn is_history_record(&self, object: &Value) -> bool {
        self.is_transcript_record(object)
    }

    /// Adds to `entry`, which was parsed from `json`, the reads and changes of files that it records.
    fn parse_file_events(&self, entry: Entry, _json: &str) -> EntryWithFiles {
        EntryWithFiles { entry, events: Vec::new(), result_hint: None }
    }

    /// Adds to `entry`, which was parsed from `json`, the metadata that shows how a session ended.
    fn parse_markers(&self, entry: Entry, _json: &str) -> MarkedEntry {
        MarkedEntry { entry, ..MarkedEntry::default() }
    }

    /// Creates the state for records that have meaning only in order, from a saved `checkpoint` or `null`.
    fn create_sequencer(&self, _checkpoint: &Value) -> Option<Box<dyn Sequencer>> {
        None
    }

    /// Finds the last start or end of a turn in `time_range`, within the last `max_bytes` of `transcript`.
    fn find_last_turn_boundary(
        &self,
        _transcript: &RandomAccessReader,
        _time_range: Range<f64>,
        _max_bytes: u64,
    ) -> Option<TurnBoundary> {
        None
    }

    /// Whether this `version` of the agent writes a record on an orderly shutdown.
    fn writes_shutdown_record(&self, _version: &str) -> bool {
        false
    }

    /// Returns the plan, if `prompt` is the one that the agent writes when a plan is accepted in a new
    /// context.
    fn find_accepted_plan<'a>(&self, _prompt: &'a str) -> Option<&'a str> {
        None
    }

    /// Returns the change to the agent's task list that `part` records.
    fn parse_task_change<'a>(&self, _part: &'a Part) -> Option<TaskChange<'a>> {
        None
    }

    /// Whether the subagent `subagent_id` only wrote the summary for a compaction.
    fn is_compaction_subagent(&self, _subagent_id: &str) -> bool {
        false
    }

    /// Whether the subagent answers a side question, so that its file repeats its parent's replies.
    fn is_side_question(&self, _subagent_id: &str) -> bool {
        false
    }

    /// Converts the final `reply` of such a subagent to a compaction.
    fn parse_compaction(&self, reply: &str) -> Part {
        Part::Compaction(reply.into())
    }
}

/// Chooses where archived files are restored, and how a damaged one is reassembled.
pub trait Restorer: Sync {
    /// Where the agent has the archived `file` now, or else would look for it. `None` if that is the same
    /// path, or depends only on the project directory.
    fn get_target_path(&self, _file: &RelPath, _root: &Path) -> Option<RelPath> {
        None
    }

    /// The name of the [project directory](Profile::projects_directory) for the working directory `cwd`.
    fn get_project_name(&self, _cwd: &str) -> Option<String> {
        None
    }

    /// Reads the project directories under `root`, if their names cannot be computed from a working directory
    /// alone.
    fn load_project_registry(&self, _root: &Path) -> Option<Box<dyn ProjectRegistry>> {
        None
    }

    /// The path of the file that supersedes the transcript at `path`, once the agent has converted its format.
    fn get_converted_path(&self, _path: &RelPath) -> Option<RelPath> {
        None
    }

    /// Whether the agent's cleanup would take `transcript` for an empty conversation, and delete the
    /// conversation's other transcripts with it.
    fn is_harmful_stub(&self, _transcript: &mut dyn Read) -> bool {
        false
    }

    /// Edits a restored `transcript` so that the agent's cleanup does not delete it at once, if a new mtime is
    /// not enough. Returns whether it changed.
    fn reset_retention(&self, _transcript: &File) -> io::Result<bool> {
        Ok(false)
    }

    /// Creates the recovery for a file of this `kind`. Other transcripts continue it at `referenced_offsets`.
    fn create_recovery(
        &self,
        agent: Agent,
        kind: FileKind,
        _referenced_offsets: &[u64],
    ) -> Box<dyn Recovery> {
        Box::new(LineRecovery::new(agent, kind, None))
    }

    /// Why the agent would refuse to resume from a transcript at `path`, and what to do about it.
    fn find_resume_obstacle(&self, _path: &RelPath, _conversation_id: &str) -> Option<String> {
        None
    }

    /// The texts in the transcript line `record` that the vendor's API rejects once they are altered.
    fn list_signed_texts(&self, _record: &[u8]) -> Vec<SignedText> {
        Vec::new()
    }
}

/// The project directories of an agent that resumes a conversation only from that of its working directory.
pub trait ProjectRegistry {
    /// Returns the one that the agent uses or would create for `cwd`, which no other `cwd` then gets.
    /// `archived_name` is that of the directory which the conversation was archived from.
    fn reserve_project(&mut self, cwd: &str, archived_name: &str) -> ProjectDirectory;
}

#[derive(Clone)]
pub struct ProjectDirectory {
    pub name: String,
    /// What its [marker](Profile::project_marker) must hold, if it needs one.
    pub marker_content: Option<String>,
}

/// The byte ranges of two JSON strings in a record, with their quotes.
pub struct SignedText {
    pub text: std::ops::Range<usize>,
    pub signature: std::ops::Range<usize>,
}

/// Installing hooks, reading their payloads, and diagnosing them.
pub trait HookIntegration: Sync {
    fn spec(&self) -> &'static HookSpec;

    /// Adds to `call` what `payload` reports.
    fn parse_payload(&self, payload: &Payload, call: &mut HookCall);

    /// Classifies the `reason` of a `SessionEnd` payload, if it is one of this agent's.
    fn classify_end_reason(&self, _reason: &str) -> Option<EndReason> {
        None
    }

    /// Why installing hooks in `file` would be useless or harmful.
    fn find_install_obstacle(&self, _file: &HookFile, _root: &Path) -> Option<String> {
        None
    }

    /// Which setting keeps the hooks in `file` from running, for sessions in `project` or anywhere.
    fn find_blocking_setting(&self, _file: &HookFile, _project: Option<&Path>) -> Option<String> {
        None
    }

    /// Describes an installed version of the agent that the hooks in `file` break.
    fn find_incompatible_install(&self, _file: &HookFile, _root: &Path) -> Option<String> {
        None
    }

    /// Describes how the hooks in `file` would break versions of the agent that are not installed here.
    fn describe_hazard(&self, _file: &HookFile) -> Option<String> {
        None
    }

    /// Lists the id and start time of the newest conversations that started after `since`. Returns an empty
    /// list if there are certainly fewer than `min_count`.
    fn list_new_conversations(&self, root: &Path, since: f64, min_count: usize) -> Vec<(String, f64)>;

    /// The message for hooks that have not run since the formatted time `since`, though conversations have
    /// started.
    fn describe_missed_hooks(&self, since: &str) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EndReason {
    UserQuit,
    /// The process continues in another conversation.
    ConversationSwitch,
}

/// Recognizing an agent's processes, and what they show while they run.
pub trait ProcessProbe: Sync {
    /// Whether `process` is the agent's CLI, or a [launcher](Self::is_launcher) of it.
    fn is_agent_process(&self, process: &ProcessInfo) -> bool;

    /// Whether `process` is a script that may take a while to start the CLI.
    fn is_launcher(&self, _process: &ProcessInfo) -> bool {
        false
    }

    /// Finds the pid and process of the CLI that called the running hook.
    fn find_hook_caller(&self) -> Option<(i32, ProcessInfo)> {
        let ancestors = iter_ancestors(std::os::unix::process::parent_id() as i32);
        ancestors.take(3).find(|(_, process)| self.is_agent_process(process))
    }

    /// Whether a hook's `caller` is one session, and not a server of many.
    fn is_single_session(&self, _caller: Option<&ProcessInfo>) -> bool {
        true
    }

    /// Reads the file that each running CLI keeps under `root`, with the status that it reports.
    fn read_process_files(&self, _root: &Path) -> Vec<(ProcessObservation, ReportedStatus)> {
        Vec::new()
    }

    /// Observes each lock on a conversation under `root`; any other conversation is closed. `None` if the
    /// agent takes no locks there.
    fn observe_locks(&self, _root: &Path) -> Option<Vec<ProcessObservation>> {
        None
    }

    /// Classifies the `entrypoint` that a hook recorded, if it is one of this agent's headless ones.
    fn classify_entrypoint(&self, _entrypoint: &str) -> Option<HeadlessMode> {
        None
    }

    /// Whether the text of a `screen` ends in the agent's permission dialog.
    fn shows_permission_dialog(&self, _screen: &str) -> bool {
        false
    }

    /// The API error that the text of a `screen` shows the agent to be retrying.
    fn find_retried_error(&self, _screen: &str) -> Option<ApiError> {
        None
    }
}

/// How a CLI with no terminal interface is driven.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeadlessMode {
    /// It runs one prompt, which only a signal can interrupt.
    SinglePrompt,
    /// A program drives it, and can interrupt a turn.
    Programmatic,
}

//! Builds the index rows for operations on workspace files, and for commits.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::rows::RecordLocation;
use crate::analysis::commits::{CommitRow, CommitTracker};
use crate::analysis::shell_edits::list_changed_paths;
use crate::model::entry::{Entry, Part};
use crate::model::file_event::{EntryWithFiles, FileAction, FileEvent, PreviousContent, ResultHint};
use crate::model::tool_call::{Action, ToolCall};
use crate::util::file_text::{FileEncoding, Fingerprint, normalize_text};
use crate::util::foreign_path;
use crate::util::shell::parse_script;
use crate::util::text::{hash_trimmed_text, strip_escapes};

/// More calls than this are pending at once only if some never got a result.
const MAX_PENDING_CALLS: usize = 32;
/// A shell command with none of these neither commits nor visibly changes a file, and is not parsed.
const COMMAND_KEYWORDS: [&str; 12] =
    ["git ", "commit ", ">", "sed ", "perl ", "tee ", "rm ", "mv ", "cp ", "touch ", "open(", "write"];

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum FileOperationKind {
    Read,
    Backup,
    /// A backup found no file.
    #[default]
    Absent,
    Write,
    Edit,
    Delete,
    /// A shell command names the file as one that it changes. Its content is not known.
    Shell,
    /// A snapshot saw this content after a turn that changed the file. It is not stored as an operation.
    Snapshot,
}

/// A [`FileEvent`] with fingerprints instead of text.
#[derive(Clone, Debug, Default)]
pub struct FileOperation {
    pub kind: FileOperationKind,
    /// Whether it comes from a tool call, and not from the call's result.
    pub is_request: bool,
    pub ts: f64,
    pub location: RecordLocation,
    pub before: PreviousContent<Fingerprint>,
    /// `None` for a backup, and for an edit that must be replayed on an earlier version.
    pub after: Option<Fingerprint>,
    /// Set for a verbatim write.
    pub encoding: Option<FileEncoding>,
    /// Whether the new text has the encoding of the old text.
    pub keeps_encoding: bool,
    pub backup: Option<String>,
    pub context: OperationContext,
    /// Whether the shell command that names the file is followed by another in its script.
    pub precedes_last_command: bool,
}

/// The state of the transcript before a file operation.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct OperationContext {
    /// The `text_key` of the last prompt.
    pub prompt_key: Option<i64>,
    /// Counts the events that may change a file without a record, such as shell commands.
    pub untracked_change_count: u32,
    /// Counts the shell commands that mention line endings or encodings.
    pub conversion_count: u32,
}

/// Saved in a transcript's checkpoint, so that indexing can resume.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileTrackingState {
    start_cwd: Option<String>,
    context: OperationContext,
    /// The hashes of the ids of the calls without a result that may change files.
    pending_calls: Vec<i64>,
    commits: CommitTracker,
}

#[derive(Debug, Default)]
pub struct FileChangeRows {
    /// Keyed by path and id, because snapshots repeat each other and a result replaces its call.
    pub operations: HashMap<(String, String), FileOperation>,
    pub remarks: Vec<(String, ResultHint)>,
    pub commits: Vec<CommitRow>,
}

impl FileChangeRows {
    /// Collects the file operations and commits of `parsed`, and returns its entry.
    pub fn add_entry(
        &mut self,
        parsed: EntryWithFiles,
        location: RecordLocation,
        state: &mut FileTrackingState,
    ) -> Entry {
        let EntryWithFiles { entry, events, result_hint: remark } = parsed;
        self.remarks.extend(remark);
        if state.start_cwd.is_none() {
            state.start_cwd.clone_from(&entry.cwd);
        }
        for part in &entry.parts {
            self.track_part(part, &entry, state);
            if let Part::ToolCall(call) = part {
                self.add_shell_effects(call, &entry, location, state);
            }
        }
        for event in events {
            let path = foreign_path::join_lexically(state.start_cwd.as_deref().unwrap_or(""), &event.path);
            let Some(operation) = FileOperation::from_event(&event, location, state.context) else {
                continue;
            };
            let key = (path, event.id);
            let is_new =
                self.operations.get(&key).is_none_or(|existing| existing.is_request && !operation.is_request);
            if is_new && foreign_path::is_absolute(&key.0) {
                self.operations.insert(key, operation);
            }
        }
        entry
    }

    /// Collects the files that the command of `call` changes, and notes the commits that it attempts.
    fn add_shell_effects(
        &mut self,
        call: &ToolCall,
        entry: &Entry,
        location: RecordLocation,
        state: &mut FileTrackingState,
    ) {
        let script = call
            .command
            .as_deref()
            .filter(|script| COMMAND_KEYWORDS.iter().any(|keyword| script.contains(keyword)));
        let commands = script.map_or(Vec::new(), parse_script);
        state.commits.add_call(call, &commands);
        let (Some(cwd), Some(ts), false) =
            (entry.cwd.as_ref().or(state.start_cwd.as_ref()), entry.ts, commands.is_empty())
        else {
            return;
        };
        let directory = foreign_path::join_lexically(cwd, call.directory.as_deref().unwrap_or("."));
        let paths = list_changed_paths(&commands, &directory);
        let earlier_commands = if paths.is_empty() { &[] } else { &commands[..commands.len() - 1] };
        let earlier_paths = list_changed_paths(earlier_commands, &directory);
        for path in paths {
            let operation = FileOperation {
                precedes_last_command: earlier_paths.contains(&path),
                kind: FileOperationKind::Shell,
                is_request: true,
                ts,
                location,
                context: state.context,
                ..FileOperation::default()
            };
            self.operations.insert((path, call.id.clone()), operation);
        }
    }

    /// Updates `state` for `part`, and collects the commits that a tool result reports.
    fn track_part(&mut self, part: &Part, entry: &Entry, state: &mut FileTrackingState) {
        let FileTrackingState { context, pending_calls, commits, .. } = state;
        match part {
            Part::Prompt(text) | Part::Command(text) => {
                context.prompt_key = Some(hash_trimmed_text(&strip_escapes(text)));
                // With a terminal, backups show what changed between turns.
                context.untracked_change_count +=
                    u32::from(entry.headless || matches!(part, Part::Command(_)));
            }
            Part::ToolCall(call)
                if matches!(call.action, Action::Shell | Action::Subagent | Action::Unknown) =>
            {
                context.untracked_change_count += 1;
                context.conversion_count += u32::from(may_convert_encoding(call));
                pending_calls.truncate(MAX_PENDING_CALLS);
                pending_calls.insert(0, hash_trimmed_text(&call.id));
            }
            Part::ToolResult(result) => {
                let id = hash_trimmed_text(&result.call_id);
                let call = pending_calls
                    .iter()
                    .position(|pending_id| *pending_id == id)
                    .map(|index| pending_calls.remove(index));
                // An edit fails when its file has changed since it was read.
                context.untracked_change_count += u32::from(call.is_some() || result.is_error);
                commits.add_result(result, entry.ts, &mut self.commits);
            }
            Part::Note(text) => commits.add_note(text, &mut self.commits),
            _ => {}
        }
    }
}

/// Whether the command of `call` mentions line endings or encodings.
fn may_convert_encoding(call: &ToolCall) -> bool {
    const KEYWORDS: [&str; 9] =
        ["2dos", "2unix", "todos ", "fromdos", "crlf", "CRLF", "iconv", "recode ", "\\r"];
    call.command.as_ref().is_some_and(|command| KEYWORDS.iter().any(|keyword| command.contains(keyword)))
}

impl FileOperation {
    /// Returns `None` for an event with no time, which cannot be ordered among the file's versions.
    fn from_event(event: &FileEvent, location: RecordLocation, context: OperationContext) -> Option<Self> {
        let base = Self { is_request: event.is_request, ts: event.ts?, location, context, ..Self::default() };
        let to_fingerprint = |before: &PreviousContent| match before {
            PreviousContent::Unknown => PreviousContent::Unknown,
            PreviousContent::Absent => PreviousContent::Absent,
            PreviousContent::Text(text) => PreviousContent::Text(Fingerprint::from_text(text)),
        };
        Some(match &event.action {
            FileAction::Backup(None) => base,
            FileAction::Backup(name) => {
                Self { kind: FileOperationKind::Backup, backup: name.clone(), ..base }
            }
            FileAction::Delete(before) => {
                Self { kind: FileOperationKind::Delete, before: to_fingerprint(before), ..base }
            }
            FileAction::Read(text) => {
                Self { kind: FileOperationKind::Read, after: Some(Fingerprint::from_text(text)), ..base }
            }
            FileAction::Write { before, text: written, is_verbatim } => {
                let text = normalize_text(written);
                let encoding = is_verbatim.then(|| FileEncoding::detect(written.as_bytes(), &text));
                let after = Some(Fingerprint::from_text(&text));
                Self {
                    kind: FileOperationKind::Write,
                    before: to_fingerprint(before),
                    after,
                    encoding,
                    ..base
                }
            }
            FileAction::Edit { before, patch } => {
                let text = if let PreviousContent::Text(text) = before { patch.apply(text) } else { None };
                let after = text.as_deref().map(Fingerprint::from_text);
                let keeps_encoding = patch.preserves_encoding();
                Self {
                    kind: FileOperationKind::Edit,
                    before: to_fingerprint(before),
                    after,
                    keeps_encoding,
                    ..base
                }
            }
        })
    }

    /// Whether the operation modifies the file.
    pub fn is_change(&self) -> bool {
        matches!(self.kind, FileOperationKind::Edit | FileOperationKind::Write | FileOperationKind::Delete)
    }
}

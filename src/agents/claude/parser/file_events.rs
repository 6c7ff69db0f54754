//! Extracts file events from the calls and results of Claude Code's Read, Edit and Write tools.
//!
//! Types are strict here, unlike in `wire.rs`: a record with an unexpected shape is not evidence of a file's
//! content.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;

use super::file_history::FileHistoryRecord;
use crate::model::entry::{Entry, Part};
use crate::model::file_event::{
    EntryWithFiles, FileAction, FileEvent, Hunk, Patch, PreviousContent, Replacement, ResultHint,
};
use crate::model::tool_call::ToolCall;
use crate::util::file_text::{BOM, into_normalized_text};
use crate::util::foreign_path;
use crate::util::json::{Lenient, parse_json_prefix};
use crate::util::text::split_lines;

/// From this version on, Write keeps line endings as given. 2.1.63 still used the file's or the repository's.
const VERBATIM_SINCE: [u32; 3] = [2, 1, 77];
/// Some versions silently truncate each line that they read to this many UTF-16 units.
const TRUNCATED_LINE_UNITS: usize = 2000;

static RESULT_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"toolUseResult\":"));
static ATTACHMENT_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"attachment\":"));
static BACKUP_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"backupFileName\""));

/// Adds to `entry`, which was parsed from `json`, the reads and changes of files that it records.
pub fn add_file_events(entry: Entry, json: &str) -> EntryWithFiles {
    let build_event = |id: &str, is_request, (path, action): (String, FileAction)| {
        let path = foreign_path::join_lexically(entry.cwd.as_deref().unwrap_or(""), &path);
        FileEvent { id: id.into(), path, ts: entry.ts, is_request, action }
    };
    let version = entry.version.as_deref();
    let (mut events, mut results) = (Vec::new(), Vec::new());
    let mut remark = None;
    for part in &entry.parts {
        match part {
            Part::ToolCall(call) if let Some(change) = parse_requested_change(call, version) => {
                events.push(build_event(&call.id, true, change));
            }
            Part::ToolResult(result) => results.push(result),
            _ => {}
        }
    }
    if let [result] = results[..] {
        if !result.is_error
            && let Some(details) = parse_field::<ResultDetails>(json, &RESULT_KEY)
            && let Some(action) = details.into_action(version)
        {
            events.push(build_event(&result.call_id, false, action));
        } else if let Some(hint) = parse_result_hint(&result.text) {
            remark = Some((result.call_id.clone(), hint));
        }
    } else if let Some(id) = &entry.uuid {
        if let Some(read) =
            parse_field::<Attachment>(json, &ATTACHMENT_KEY).and_then(Attachment::into_full_read)
        {
            events.push(build_event(id, false, read));
        }
    } else if BACKUP_KEY.find(json.as_bytes()).is_some()
        && let Ok(record) = serde_json::from_str::<FileHistoryRecord>(json)
    {
        events.extend(record.into_events());
    }
    EntryWithFiles { entry, events, result_hint: remark }
}

/// Parses the value after the first `quoted_key` in `json`, without parsing the whole line. The key cannot
/// match inside a string, where quotes are escaped.
fn parse_field<'a, T: Deserialize<'a>>(json: &'a str, quoted_key: &Finder) -> Option<T> {
    parse_json_prefix(&json[quoted_key.find(json.as_bytes())? + quoted_key.needle().len()..])
}

/// Returns the path and the change that `call` requests. That is the only record if the result has no
/// details, as in a subagent.
fn parse_requested_change(call: &ToolCall, version: Option<&str>) -> Option<(String, FileAction)> {
    let build_edit = |edits: Vec<Edit>| FileAction::Edit {
        before: PreviousContent::Unknown,
        patch: build_patch(edits, Vec::new()),
    };
    let action = match call.name.as_str() {
        "Edit" => build_edit(Edit::deserialize(&call.input).into_iter().collect()),
        "MultiEdit" | "NotebookEdit" => {
            build_edit(Vec::deserialize(&call.input["edits"]).unwrap_or_default())
        }
        "Write" => {
            build_write(PreviousContent::Unknown, call.input["content"].as_str()?.into(), version, false)
        }
        _ => return None,
    };
    Some((call.file.clone()?, action))
}

/// Returns what `result_text` implies about the requested change, if anything.
fn parse_result_hint(result_text: &str) -> Option<ResultHint> {
    let is_created = result_text.starts_with("File created successfully");
    let is_changed = is_created || result_text.starts_with("The file ");
    if is_changed && result_text.lines().next()?.contains("user modified") {
        Some(ResultHint::UserModified)
    } else if is_created {
        Some(ResultHint::Created)
    } else {
        None
    }
}

/// Builds the action for a write of `text` by Claude Code `version`. `had_bom` is whether the previous
/// content started with a byte-order mark.
fn build_write(before: PreviousContent, text: String, version: Option<&str>, had_bom: bool) -> FileAction {
    let version_numbers = version.unwrap_or("").split('.').map_while(|number| number.parse::<u32>().ok());
    // A file with a byte-order mark may be UTF-16, and then keeps that encoding.
    let may_be_utf16 = had_bom || text.starts_with(BOM) && !matches!(before, PreviousContent::Absent);
    let is_verbatim = version_numbers.ge(VERBATIM_SINCE) && !may_be_utf16 && !text.contains('\u{fffd}');
    FileAction::Write {
        before,
        text: if is_verbatim { text } else { into_normalized_text(text) },
        is_verbatim,
    }
}

#[derive(Deserialize)]
struct Edit {
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PatchHunk {
    new_start: usize,
    lines: Vec<String>,
}

fn build_patch(edits: Vec<Edit>, hunks: Vec<PatchHunk>) -> Patch {
    let to_replacement = |Edit { old_string: old, new_string: new, replace_all }| Replacement {
        old,
        new,
        replace_all,
        removes_trailing_newline: true,
    };
    let to_hunk = |PatchHunk { new_start: start, lines }| Hunk {
        start,
        lines: lines.iter().filter_map(|line| line.strip_prefix([' ', '+'])).map(Into::into).collect(),
    };
    Patch {
        replacements: edits.into_iter().map(to_replacement).collect(),
        hunks: hunks.into_iter().map(to_hunk).collect(),
    }
}

/// The `toolUseResult` of a Read, Edit or Write.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResultDetails {
    r#type: Option<String>,
    file: Option<ReadFile>,
    file_path: Option<String>,
    content: Lenient<String>,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: bool,
    edits: Vec<Edit>,
    /// Null for a new file, and in recent versions for a long one.
    #[serde(alias = "originalFileContents")]
    original_file: Option<String>,
    structured_patch: Vec<PatchHunk>,
}

impl ResultDetails {
    /// Returns the file's path and what the tool did to it.
    fn into_action(mut self, version: Option<&str>) -> Option<(String, FileAction)> {
        if let Some(file) = self.file {
            return file.into_full_read();
        }
        let path = self.file_path?;
        let had_bom = self.original_file.as_ref().is_some_and(|text| text.starts_with(BOM));
        let before = self
            .original_file
            .map_or(PreviousContent::Unknown, |text| PreviousContent::Text(into_normalized_text(text)));
        let to_write = |before, text| build_write(before, text, version, had_bom);
        let content = self.content.into_option();
        let action = match (self.r#type.as_deref(), self.old_string.zip(self.new_string)) {
            (Some("create"), _) => to_write(PreviousContent::Absent, content?),
            (Some("update"), _) => to_write(before, content?),
            (_, Some((old, new)))
                if old.is_empty() && matches!(&before, PreviousContent::Text(text) if text.is_empty()) =>
            {
                to_write(PreviousContent::Absent, new)
            }
            (_, Some((old_string, new_string))) => {
                self.edits.push(Edit { old_string, new_string, replace_all: self.replace_all });
                FileAction::Edit { before, patch: build_patch(self.edits, self.structured_patch) }
            }
            _ if self.edits.is_empty() => return None,
            _ => FileAction::Edit { before, patch: build_patch(self.edits, self.structured_patch) },
        };
        Some((path, action))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadFile {
    file_path: String,
    content: String,
    start_line: usize,
    num_lines: usize,
    total_lines: usize,
    not_text: Option<Value>,
    #[serde(default)]
    truncated_by_token_cap: bool,
}

impl ReadFile {
    /// Returns the path and a read action, unless the content may be partial. The text after the last newline
    /// counts as a line, so the line counts also prove whether the file ends in a newline.
    fn into_full_read(self) -> Option<(String, FileAction)> {
        let is_partial =
            self.start_line > 1 || self.num_lines != self.total_lines || self.truncated_by_token_cap;
        if is_partial || self.not_text.is_some() {
            return None;
        }
        let text = self.content;
        let may_be_truncated = |line: &str| {
            line.len() >= TRUNCATED_LINE_UNITS && line.encode_utf16().count() == TRUNCATED_LINE_UNITS
        };
        let mut line_count = 0;
        for line in split_lines(&text) {
            if may_be_truncated(line) {
                return None;
            }
            line_count += 1;
        }
        if line_count != self.total_lines {
            return None;
        }
        Some((self.file_path, FileAction::Read(into_normalized_text(text))))
    }
}

/// A file that a prompt named with `@`, or that was read again after a compaction.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Attachment<'a> {
    r#type: &'a str,
    content: ResultDetails,
    #[serde(default)]
    truncated: bool,
}

impl Attachment<'_> {
    /// Returns the path and a read action, if this attaches a whole file.
    fn into_full_read(self) -> Option<(String, FileAction)> {
        if self.r#type != "file" || self.truncated {
            return None;
        }
        self.content.file?.into_full_read()
    }
}

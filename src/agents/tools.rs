//! Builds tool calls, their results and their file events, for any agent's parser.

use serde_json::Value;

use crate::model::entry::{Entry, Part};
use crate::model::file_event::{EntryWithFiles, FileAction, FileEvent, Patch, PreviousContent, Replacement};
use crate::model::tool_call::{Action, Outcome, ToolCall, ToolResult};

/// An id of at least this length is random. Gateways may restart their call and response numbers from 0.
pub const MIN_RANDOM_ID_LEN: usize = 20;

/// Returns the first of the `fields` of `input` that is a non-empty string.
pub fn find_text_field(input: &Value, fields: &[&str]) -> Option<String> {
    fields.iter().find_map(|name| input[name].as_str().filter(|text| !text.is_empty())).map(String::from)
}

/// Creates a call of the tool `name`, with no input and an unknown action.
pub fn create_call(id: String, name: String) -> ToolCall {
    ToolCall { has_unique_id: id.len() >= MIN_RANDOM_ID_LEN, id, name, ..ToolCall::default() }
}

/// Reads the old and the new text of one replacement from the two `fields` of `edit`.
pub fn read_replacement(edit: &Value, fields: [&str; 2]) -> Option<(String, String)> {
    Some((edit[fields[0]].as_str()?.into(), edit[fields[1]].as_str()?.into()))
}

/// Builds a tool result. A nonzero `exit_code` changes the `outcome` from `Done` to `Failed`.
pub fn build_result(call_id: String, text: String, exit_code: Option<i64>, outcome: Outcome) -> ToolResult {
    let has_failed = outcome == Outcome::Done && exit_code.is_some_and(|code| code != 0);
    let outcome = if has_failed { Outcome::Failed } else { outcome };
    ToolResult {
        call_id,
        text,
        is_error: outcome != Outcome::Done,
        outcome,
        exit_code,
        ..ToolResult::default()
    }
}

/// Adds to `entry` the changes that its calls request. `list_changes` returns the paths and actions of a call.
pub fn add_requested_changes<I: IntoIterator<Item = (String, FileAction)>>(
    entry: Entry,
    list_changes: impl Fn(&ToolCall) -> I,
) -> EntryWithFiles {
    let mut events = Vec::new();
    for part in &entry.parts {
        let Part::ToolCall(call) = part else { continue };
        // The transcript does not say which directory `~` was.
        for (path, action) in list_changes(call).into_iter().filter(|(path, _)| !path.starts_with('~')) {
            events.push(FileEvent { id: call.id.clone(), path, ts: entry.ts, is_request: true, action });
        }
    }
    EntryWithFiles { entry, events, result_hint: None }
}

/// Returns the change that an editing `call` requests: a verbatim write of `content` if there is one, or else
/// the replacements of its action.
pub fn get_requested_change(
    call: &ToolCall,
    content: Option<&str>,
    replace_all: bool,
) -> Option<(String, FileAction)> {
    let Action::Edit(replacements) = &call.action else { return None };
    let before = PreviousContent::Unknown;
    let to_replacement = |(old, new): &(String, String)| Replacement {
        old: old.clone(),
        new: new.clone(),
        replace_all,
        removes_trailing_newline: false,
    };
    let action = match content {
        Some(text) => FileAction::Write { before, text: text.into(), is_verbatim: true },
        None => {
            let replacements = replacements.iter().map(to_replacement).collect();
            FileAction::Edit { before, patch: Patch { replacements, hunks: Vec::new() } }
        }
    };
    Some((call.file.clone()?, action))
}

//! Parses Codex's patches, both as the model requests them and as Codex records them once applied.

use serde_json::Value;

use super::sequence::SequenceHint;
use super::tools::PATCH;
use super::wire::Line;
use crate::agents::patch::{Change, ChangeKind, DiffHunk, parse_requested_patch, parse_unified_diff};
use crate::model::entry::{Entry, Part};
use crate::model::file_event::FileEvent;
use crate::util::foreign_path::is_absolute;
use crate::util::shell::parse_script;

/// Returns the file events in the rollout line `json`, from which `entry` was parsed.
pub fn parse_file_events(entry: &Entry, json: &str) -> Vec<FileEvent> {
    let build_events = |id: &str, is_request, changes: Vec<Change>| {
        let actions = changes.into_iter().flat_map(Change::into_actions);
        actions
            .map(|(path, action)| FileEvent { id: id.into(), path, ts: entry.ts, is_request, action })
            .collect()
    };
    match (SequenceHint::from_entry(entry), &entry.parts[..]) {
        (SequenceHint::PatchApplied, _) => match parse_applied_patch(json) {
            Some((id, changes)) => build_events(&id, false, changes),
            None => Vec::new(),
        },
        // Old versions recorded only the request. A script's patch is always recorded, under another id.
        (hint, [Part::ToolCall(call)]) if call.name == PATCH && *hint != SequenceHint::Script => {
            build_events(&call.id, true, parse_requested_patch(call.input["patch"].as_str().unwrap_or("")))
        }
        (_, [Part::ToolCall(call)])
            if let Some(command) =
                call.command.as_ref().filter(|command| command.contains("*** Begin Patch")) =>
        {
            build_events(
                &call.id,
                true,
                parse_shell_patches(command, call.directory.as_deref().unwrap_or("")),
            )
        }
        _ => Vec::new(),
    }
}

/// Parses the patches that `script` passes to `apply_patch`, when it starts in `directory`. A model that lacks the
/// tool sends them through the shell, and Codex applies them itself.
fn parse_shell_patches(script: &str, directory: &str) -> Vec<Change> {
    let resolve = |directory: &str, path: &str| {
        if directory.is_empty() || is_absolute(path) {
            path.to_owned()
        } else {
            format!("{directory}/{path}")
        }
    };
    let (mut directory, mut changes) = (directory.to_owned(), Vec::new());
    for command in parse_script(script) {
        let argument = command.get_arguments().first().map(|word| word.text.as_str());
        match (command.get_program(), command.input.as_deref().or(argument)) {
            ("cd", Some(path)) => directory = resolve(&directory, path),
            (PATCH | "applypatch", Some(patch)) => {
                changes.extend(parse_requested_patch(patch).into_iter().map(|change| Change {
                    path: resolve(&directory, &change.path),
                    moved_to: change.moved_to.as_ref().map(|path| resolve(&directory, path)),
                    ..change
                }))
            }
            _ => {}
        }
    }
    changes
}

/// Parses the call id and the changes from the line `json` that records an applied patch.
fn parse_applied_patch(json: &str) -> Option<(String, Vec<Change>)> {
    let mut payload = Line::parse(json)?.payload.unwrap_or_default();
    let record = std::mem::take(&mut payload.item).into_option().map_or(payload, |item| *item.0);
    let changes: serde_json::Map<String, Value> = serde_json::from_str(record.changes?.get()).ok()?;
    let changes = changes.iter().filter_map(|(path, change)| parse_applied_change(path, change)).collect();
    Some((record.call_id.into_non_empty_string().or(record.id.into_non_empty_string())?, changes))
}

/// Parses the `record` for `path` in the `changes` of an applied patch.
fn parse_applied_change(path: &str, record: &Value) -> Option<Change> {
    let mut change = Change { path: path.into(), ..Change::default() };
    let get_content = || record["content"].as_str().map(String::from);
    match record["type"].as_str()? {
        "add" => {
            change.kind = ChangeKind::Add;
            change.hunks = vec![DiffHunk::from_file_texts("", &get_content()?)];
        }
        "delete" => {
            change.kind = ChangeKind::Delete;
            change.hunks = vec![DiffHunk::from_file_texts(&get_content()?, "")];
        }
        _ => {
            change.moved_to = record["move_path"].as_str().map(Into::into);
            change.hunks = parse_unified_diff(record["unified_diff"].as_str()?);
        }
    }
    Some(change)
}

//! The patch format of OpenAI's models, which several agents accept through an `apply_patch` tool.

use crate::model::file_event::{FileAction, Hunk, Patch, PreviousContent, Replacement};
use crate::model::tool_call::{Action, ToolCall};
use crate::util::file_text::normalize_text;

/// What a patch does to one file.
#[derive(Debug, Default)]
pub struct Change {
    pub path: String,
    pub moved_to: Option<String>,
    pub kind: ChangeKind,
    pub hunks: Vec<DiffHunk>,
}

#[derive(Debug, Default, PartialEq)]
pub enum ChangeKind {
    Add,
    #[default]
    Update,
    Delete,
}

/// The old and new text of one hunk, including its context lines.
#[derive(Debug, Default)]
pub struct DiffHunk {
    pub old: String,
    pub new: String,
    /// The number of its first line in the new text. Only an applied patch has this.
    start: Option<usize>,
}

/// Parses the changes between `*** Begin Patch` and `*** End Patch` in the `patch` that the model wrote.
pub fn parse_requested_patch(patch: &str) -> Vec<Change> {
    let mut changes = Vec::<Change>::new();
    for line in patch.lines() {
        let header = line.strip_prefix("*** ").map(|rest| rest.split_once(": ").unwrap_or((rest, "")));
        let new_change = |kind, path: &str| Change { path: path.trim().into(), kind, ..Change::default() };
        match (header, changes.last_mut()) {
            (Some(("Add File", path)), _) => changes.push(new_change(ChangeKind::Add, path)),
            (Some(("Update File", path)), _) => changes.push(new_change(ChangeKind::Update, path)),
            (Some(("Delete File", path)), _) => changes.push(new_change(ChangeKind::Delete, path)),
            (Some(("Move to", path)), Some(change)) => change.moved_to = Some(path.trim().into()),
            (None, Some(change)) => add_diff_line(&mut change.hunks, line),
            _ => {}
        }
    }
    changes
}

/// Adds a diff `line` to the last of `hunks`. An `@@` line starts a new hunk.
fn add_diff_line(hunks: &mut Vec<DiffHunk>, line: &str) {
    if line.starts_with("@@") || hunks.is_empty() {
        let numbers = line.strip_prefix("@@ -").and_then(|rest| rest.split_once('+'));
        let start = numbers.and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
        hunks.push(DiffHunk { start, ..DiffHunk::default() });
    }
    let Some(DiffHunk { old, new, .. }) = hunks.last_mut() else { return };
    match line.split_at_checked(1).unwrap_or((" ", line)) {
        ("-", text) => old.extend([text, "\n"]),
        ("+", text) => new.extend([text, "\n"]),
        (" ", text) => {
            old.extend([text, "\n"]);
            new.extend([text, "\n"]);
        }
        _ => {}
    }
}

impl Change {
    /// Returns the action on each path. A move deletes one file, and creates another from text that is not
    /// recorded.
    pub fn into_actions(mut self) -> impl Iterator<Item = (String, FileAction)> {
        let action = match self.kind {
            ChangeKind::Add => {
                let text = self.hunks.pop().unwrap_or_default().new;
                FileAction::Write { before: PreviousContent::Unknown, text, is_verbatim: true }
            }
            ChangeKind::Delete => FileAction::Delete(match self.hunks.pop() {
                Some(hunk) => PreviousContent::Text(normalize_text(&hunk.old).into()),
                None => PreviousContent::Unknown,
            }),
            ChangeKind::Update => {
                let result_hunks = self.hunks.iter().filter_map(DiffHunk::to_result_hunk).collect();
                let changed = self.hunks.into_iter().filter(|hunk| hunk.old != hunk.new);
                let replacements = changed
                    .map(|DiffHunk { old, new, .. }| Replacement {
                        old,
                        new,
                        replace_all: false,
                        removes_trailing_newline: false,
                    })
                    .collect();
                let before =
                    if self.moved_to.is_some() { PreviousContent::Absent } else { PreviousContent::Unknown };
                FileAction::Edit { before, patch: Patch { replacements, hunks: result_hunks } }
            }
        };
        let source_deletion = self
            .moved_to
            .is_some()
            .then(|| (self.path.clone(), FileAction::Delete(PreviousContent::Unknown)));
        source_deletion.into_iter().chain([(self.moved_to.unwrap_or(self.path), action)])
    }
}

pub fn parse_unified_diff(diff: &str) -> Vec<DiffHunk> {
    let mut hunks = Vec::new();
    let mut previous_line = "";
    for line in diff.lines().skip_while(|line| !line.starts_with("@@")) {
        add_diff_line(&mut hunks, line);
        // `\ No newline at end of file` applies to the previous line.
        if line.starts_with('\\')
            && let Some(last) = hunks.last_mut()
        {
            for (side, other_sign) in [(&mut last.old, '+'), (&mut last.new, '-')] {
                if !previous_line.starts_with(other_sign) {
                    side.pop();
                }
            }
        }
        previous_line = line;
    }
    hunks
}

impl DiffHunk {
    /// Creates a hunk that spans the whole file.
    pub fn from_file_texts(old: &str, new: &str) -> Self {
        Self { old: old.into(), new: new.into(), start: None }
    }

    /// Returns the new lines with their position, if that is known.
    fn to_result_hunk(&self) -> Option<Hunk> {
        Some(Hunk { start: self.start?, lines: self.new.lines().map(Into::into).collect() })
    }
}

/// Sets the file or topic of `call` from `patch`, and returns its action. A patch of one file is an edit; one
/// of several files is shown verbatim.
pub fn classify_patch(call: &mut ToolCall, patch: &str) -> Action {
    let mut changes = parse_requested_patch(patch);
    if changes.len() > 1 {
        call.topic = Some(changes.iter().map(|change| &*change.path).collect::<Vec<_>>().join(", "));
        call.description.clone_from(&call.topic);
        return Action::BuiltIn;
    }
    let Some(change) = changes.pop() else { return Action::BuiltIn };
    call.file = Some(change.path);
    if change.kind == ChangeKind::Delete || change.moved_to.is_some() {
        return Action::BuiltIn;
    }
    Action::Edit(change.hunks.into_iter().map(|hunk| (hunk.old, hunk.new)).collect())
}

/// Lists the paths and the actions that `patch` requests.
pub fn list_requested_changes(patch: &str) -> Vec<(String, FileAction)> {
    parse_requested_patch(patch).into_iter().flat_map(Change::into_actions).collect()
}

//! Parses Claude Code's changes of working directory and of its task list.

use super::wire;
use crate::model::entry::Part;
use crate::model::progress::{DirectoryChange, TaskChange};

pub fn parse_directory_change(line: &wire::Line) -> Option<Box<DirectoryChange>> {
    let get_worktree_field = |field: &str| line.worktree_session[field].as_str().map(String::from);
    let change = match line.r#type.as_str() {
        "relocated" => DirectoryChange { to: line.relocated_cwd.as_str().into(), worktree_of: None },
        "worktree-state" => DirectoryChange {
            to: get_worktree_field("worktreePath")?,
            worktree_of: get_worktree_field("originalCwd"),
        },
        _ => return None,
    };
    if change.to.is_empty() { None } else { Some(change.into()) }
}

/// Returns the task list change in `part`. A new task comes from the result of `TaskCreate`, since only that
/// has its number.
pub fn parse_task_change(part: &Part) -> Option<TaskChange<'_>> {
    match part {
        Part::ToolResult(result) if !result.is_error => {
            let (id, rest) = result.text.strip_prefix("Task #")?.split_once(' ')?;
            Some(TaskChange::Added { id, text: rest.strip_prefix("created successfully: ")? })
        }
        Part::ToolCall(call) if call.name == "TaskUpdate" => {
            let id = call.input["taskId"].as_str()?;
            Some(match call.input["status"].as_str() {
                Some("completed" | "deleted") => TaskChange::Closed { id },
                _ => TaskChange::TextChanged { id, text: call.input["subject"].as_str()? },
            })
        }
        _ => None,
    }
}

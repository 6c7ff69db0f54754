//! Finds the unfinished work in a run's last transcript entries.

use std::collections::{HashMap, HashSet};

use crate::model::entry::Part;
use crate::model::markers::{MarkedEntry, Marker};
use crate::model::tool_call::Outcome;

/// How many of a run's last entries are searched.
const MAX_ENTRY_COUNT: usize = 400;

/// A subagent that ended on an error.
#[derive(Clone, Debug, serde::Serialize)]
pub struct FailedSubagent {
    /// `None` if its parent was not told its id.
    pub id: Option<String>,
    pub description: Option<String>,
    pub error: String,
}

#[derive(Debug, Default)]
pub struct UnfinishedWork {
    pub failed_subagents: Vec<FailedSubagent>,
    /// The commands of background shells that had not reported their end.
    pub background_tasks: Vec<String>,
    /// The names of the tools that were denied permission in the last turn.
    pub denied_tools: Vec<String>,
    /// The times of the entries in the run's window that an inline subagent or another run wrote.
    pub foreign_entry_times: Vec<f64>,
}

impl UnfinishedWork {
    /// Scans `entries`, which are newest first, each with whether the run itself wrote it.
    pub fn from_entries(entries: impl IntoIterator<Item = (MarkedEntry, bool)>) -> Self {
        let mut unfinished = Self::default();
        let mut ended_task_ids = HashSet::new();
        let mut error_by_task_id = HashMap::new();
        let mut failure_by_call_id = HashMap::new();
        let mut mark_by_call_id = HashMap::new();
        let mut entry_count = 0;
        let mut in_last_turn = true;
        for (MarkedEntry { entry, marker: mark, .. }, is_own) in entries {
            if !is_own {
                unfinished.foreign_entry_times.extend(entry.ts);
                continue;
            }
            entry_count += 1;
            if entry_count > MAX_ENTRY_COUNT {
                break;
            }
            // Only a task's last report counts, since a subagent can be resumed.
            if let Some(Marker::TaskEnded(id) | Marker::TaskFailed { id, .. }) = &mark
                && ended_task_ids.insert(id.clone())
                && let Some(Marker::TaskFailed { summary, .. }) = &mark
            {
                error_by_task_id.insert(id.clone(), summary.clone());
            }
            for part in entry.parts.into_iter().rev() {
                match part {
                    Part::Prompt(_) => in_last_turn = false,
                    Part::ToolResult(result) => {
                        let reported_error =
                            result.agent_id.as_ref().and_then(|id| error_by_task_id.remove(id));
                        let has_failed = result.outcome == Outcome::Failed && mark != Some(Marker::Denied);
                        if let Some(error) = reported_error.or(has_failed.then_some(result.text)) {
                            let failure = FailedSubagent { id: result.agent_id, description: None, error };
                            failure_by_call_id.insert(result.call_id.clone(), failure);
                        }
                        mark_by_call_id.insert(result.call_id, mark.clone());
                    }
                    Part::ToolCall(call)
                        if call.starts_subagent()
                            && let Some(failure) = failure_by_call_id.remove(&call.id) =>
                    {
                        unfinished
                            .failed_subagents
                            .insert(0, FailedSubagent { description: call.topic, ..failure });
                    }
                    Part::ToolCall(call) => match mark_by_call_id.remove(&call.id).flatten() {
                        Some(Marker::TaskStarted(id)) if !ended_task_ids.contains(&id) => {
                            unfinished.background_tasks.extend(call.command)
                        }
                        Some(Marker::Denied) if in_last_turn => unfinished.denied_tools.push(call.name),
                        _ => {}
                    },
                    _ => {}
                }
            }
        }
        unfinished
    }
}

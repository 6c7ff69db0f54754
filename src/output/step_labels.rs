//! Says whose a step is, where its position in a printed conversation does not.

use std::collections::HashMap;

use super::terminal::{DIM, apply_style, sanitize_line};
use crate::analysis::steps::{Step, StepKind};
use crate::model::entry::Part;

/// Labels the results of parallel calls, and the steps of a subagent that has no transcript of its own.
pub struct StepLabeler {
    /// The name and summary of each call that has no result yet, by call id.
    pending_calls: HashMap<String, String>,
    /// The id of the previous step, if that is a call.
    previous_call_id: Option<String>,
    is_in_subagent: bool,
    labels_subagents: bool,
}

impl StepLabeler {
    pub fn new(labels_subagents: bool) -> Self {
        Self {
            pending_calls: HashMap::new(),
            previous_call_id: None,
            is_in_subagent: false,
            labels_subagents,
        }
    }

    /// Returns the lines to print before `step`. Call it for each printed step, in order.
    pub fn label_step(&mut self, step: &Step) -> Vec<String> {
        let mut labels = Vec::new();
        if std::mem::replace(&mut self.is_in_subagent, step.by_subagent) != step.by_subagent
            && self.labels_subagents
        {
            labels.push(format!(
                "  [{} of a subagent's steps]",
                if step.by_subagent { "start" } else { "end" }
            ));
        }
        let previous_call_id = self.previous_call_id.take();
        match &step.part {
            Part::ToolCall(call) if step.kind == StepKind::ToolCall => {
                self.pending_calls
                    .insert(call.id.clone(), format!("  < {} {}", call.name, call.format_summary()));
                self.previous_call_id = Some(call.id.clone());
            }
            Part::ToolResult(result) => {
                let label = self.pending_calls.remove(&result.call_id);
                labels.extend(label.filter(|_| previous_call_id.as_ref() != Some(&result.call_id)));
            }
            _ => {}
        }
        labels.iter().map(|label| apply_style(DIM, &sanitize_line(label))).collect()
    }
}

//! Gives each call one result. A call can have an event for its end and an output for the model, in either
//! order, and a long command's output arrives through later calls to `write_stdin`.

use serde::{Deserialize, Serialize};

use super::results::OutputDetails;
use super::tools;
use crate::model::entry::Part;
use crate::model::tool_call::{Action, Outcome, ToolCall, ToolResult};
use crate::util::text::{hash_trimmed_text, truncate_text};

/// How many calls are tracked. Those that have a result are dropped first.
const MAX_TRACKED_CALLS: usize = 24;
const MAX_COMMAND_CHARS: usize = 500;

/// The recent calls, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallTracker(Vec<TrackedCall>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct TrackedCall {
    id: String,
    kind: CallKind,
    has_ended: bool,
    has_result: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum CallKind {
    /// `line` is the command line, until the command has a result.
    Command {
        line_hash: i64,
        line: Option<String>,
        process_id: Option<i64>,
    },
    /// A call to `write_stdin` for the command with this call id.
    Poll(String),
    Patch,
    Question,
    Other,
}

impl CallTracker {
    /// Starts tracking the call in `parts`, if there is one. A poll takes the id and the command line of its
    /// command, so that the two are one call.
    pub fn add_call(&mut self, parts: &mut [Part]) {
        let [Part::ToolCall(call)] = parts else { return };
        let id = call.id.clone();
        self.0.retain(|tracked| tracked.id != id);
        let kind = match (self.find_polled_command(call), &call.command) {
            (Some(TrackedCall { id, kind: CallKind::Command { line: Some(line), .. }, .. }), _) => {
                call.id.clone_from(id);
                call.has_unique_id = id.len() >= tools::MIN_RANDOM_ID_LEN;
                call.command = Some(line.clone());
                CallKind::Poll(id.clone())
            }
            // The command's end is recorded, with all of its output.
            (Some(command), _) if call.input["chars"].as_str().is_none_or(str::is_empty) => {
                parts[0] = Part::Repeat;
                CallKind::Poll(command.id.clone())
            }
            (_, Some(line)) => CallKind::Command {
                line_hash: hash_trimmed_text(line),
                line: Some(truncate_text(line, MAX_COMMAND_CHARS).into()),
                process_id: None,
            },
            _ if call.name == tools::PATCH => CallKind::Patch,
            _ if matches!(call.action, Action::Question(_)) => CallKind::Question,
            _ => CallKind::Other,
        };
        if self.0.len() >= MAX_TRACKED_CALLS {
            let oldest_finished = self.0.iter().rposition(|tracked| tracked.has_result);
            self.0.remove(oldest_finished.unwrap_or(self.0.len() - 1));
        }
        self.0.insert(0, TrackedCall { id, kind, has_ended: false, has_result: false });
    }

    fn find_polled_command(&self, call: &ToolCall) -> Option<&TrackedCall> {
        let polled_id = call.input["session_id"].as_i64().filter(|_| call.name == tools::POLL)?;
        self.0.iter().find(
            |tracked| matches!(tracked.kind, CallKind::Command { process_id: Some(id), .. } if id == polled_id),
        )
    }

    /// Makes the end event in `parts` the result of the call that it belongs to, or clears `parts` if that
    /// call has a result. A script's call has another id, so a command is matched by its command line.
    pub fn add_end(&mut self, parts: &mut Vec<Part>) {
        let [Part::ToolCall(call), Part::ToolResult(result)] = &mut parts[..] else { return };
        let hash = call.command.as_deref().map(hash_trimmed_text);
        let is_wrapper = |tracked: &TrackedCall| match tracked.kind {
            CallKind::Command { line_hash, .. } => !tracked.has_ended && Some(line_hash) == hash,
            CallKind::Patch => !tracked.has_result && call.name == tools::PATCH,
            _ => false,
        };
        let index_by_id = self.0.iter().position(|tracked| tracked.id == call.id);
        let Some(index) = index_by_id.or_else(|| self.0.iter().position(is_wrapper)) else { return };
        let tracked = &mut self.0[index];
        tracked.has_ended = true;
        // The model's output for a patch has the error message.
        if tracked.has_result || tracked.kind == CallKind::Patch {
            return parts.clear();
        }
        tracked.finish();
        result.call_id.clone_from(&tracked.id);
        parts[0] = Part::Repeat;
    }

    /// Makes the user's answers in `parts` the result of the open question. If there is none, makes them a
    /// note, or clears `parts` if their question has a result.
    pub fn add_answer(&mut self, parts: &mut Vec<Part>) {
        let [Part::ToolResult(result)] = &mut parts[..] else { return };
        match self.0.iter_mut().find(|tracked| tracked.kind == CallKind::Question) {
            Some(question) if !question.has_result => {
                question.finish();
                result.call_id.clone_from(&question.id);
            }
            Some(question) if question.id == result.call_id => parts.clear(),
            _ => parts[0] = Part::Note(std::mem::take(&mut result.text)),
        }
    }

    /// Assigns a `result` that the model received to its call. Returns `false` if that call has a result.
    pub fn add_output(&mut self, result: &mut ToolResult, details: OutputDetails) -> bool {
        let Some(mut tracked) = self.0.iter_mut().find(|tracked| tracked.id == result.call_id) else {
            return true;
        };
        if let CallKind::Poll(command_id) = &tracked.kind {
            result.call_id.clone_from(command_id);
            tracked.finish();
            // A poll that Codex rejects says nothing about the command.
            if result.outcome == Outcome::Failed && result.exit_code.is_none() {
                clear_failure(result);
            }
            let Some(command) = self.0.iter_mut().find(|tracked| tracked.id == result.call_id) else {
                return true;
            };
            tracked = command;
        }
        let had_result = tracked.has_result;
        if let CallKind::Command { process_id, .. } = &mut tracked.kind {
            *process_id = details.process_id.or(*process_id);
            // With no status, the command may still be running.
            if result.exit_code.is_some() || result.is_error {
                tracked.finish();
            }
        } else {
            // The command's own end event reports its failure.
            if details.is_printed_by_script && result.exit_code.is_some() {
                clear_failure(result);
            }
            tracked.finish();
        }
        !had_result
    }
}

impl TrackedCall {
    fn finish(&mut self) {
        self.has_result = true;
        if let CallKind::Command { line, .. } = &mut self.kind {
            *line = None;
        }
    }
}

fn clear_failure(result: &mut ToolResult) {
    (result.outcome, result.is_error, result.exit_code) = (Outcome::Done, false, None);
}

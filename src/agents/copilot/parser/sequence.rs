//! Completes Copilot's entries from the earlier ones of their transcript.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::usage::{LegacyUsageTracker, ModelTotal};
use crate::agents::sequence::Sequencer;
use crate::model::entry::{Entry, Part};
use crate::model::progress::Rewind;
use crate::model::tool_call::{ToolCall, ToolResult};
use crate::util::text::{hash_trimmed_text, truncate_text};

const MAX_TRACKED_PROMPTS: usize = 64;
const MAX_TRACKED_COMMANDS: usize = 16;
const MAX_COMMAND_CHARS: usize = 500;

/// What an event says that depends on, or matters to, other events.
pub enum Hint {
    /// The first event, with the selected model.
    Start(Option<String>),
    Model(String),
    UsageRecord,
    Reply {
        output_tokens: i64,
        model: Option<String>,
    },
    Shutdown(Vec<ModelTotal>),
    Rewind,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EventSequencer {
    model: Option<String>,
    /// Older entries are copies that a fork made of its parent's.
    started: Option<f64>,
    legacy_usage: LegacyUsageTracker,
    /// For the latest prompts, the hash of the parent's id, and the ordinal.
    prompts: Vec<(i64, i64)>,
    /// The commands that have not ended, oldest first.
    commands: Vec<RunningCommand>,
}

#[derive(Serialize, Deserialize)]
struct RunningCommand {
    call_id: String,
    has_unique_id: bool,
    line: String,
    shell_id: Option<String>,
    /// The id of the call that is reading its further output.
    poll_id: Option<String>,
}

impl Sequencer for EventSequencer {
    fn complete_entry(&mut self, entry: &mut Entry) -> bool {
        let parent_hash = entry.parent.as_deref().map(hash_trimmed_text);
        match entry.parser_hint.downcast_ref() {
            Some(Hint::Start(model)) => (self.started, self.model) = (entry.ts, model.clone()),
            Some(Hint::Model(model)) => self.model = Some(model.clone()),
            Some(Hint::UsageRecord) => self.legacy_usage.mark_usage_record(),
            Some(Hint::Reply { output_tokens, model }) => {
                let model = model.as_ref().or(self.model.as_ref().filter(|_| !entry.sidechain));
                entry.usage = self.legacy_usage.count_reply(entry, model, *output_tokens);
            }
            Some(Hint::Shutdown(totals)) => entry.usage = self.legacy_usage.count_shutdown(entry, totals),
            // The event takes the parent of the first prompt that was removed.
            Some(Hint::Rewind) => {
                if let Some(index) = self.prompts.iter().position(|(hash, _)| Some(*hash) == parent_hash) {
                    entry.rewind = Some(Rewind::ToOrdinal(self.prompts[index].1));
                    self.prompts.truncate(index);
                }
            }
            None => {}
        }
        entry.forked = entry.ts.is_some() && entry.ts < self.started;
        match &mut entry.parts[..] {
            [Part::Prompt(_), ..] if let Some(prompt) = parent_hash.zip(entry.ordinal) => {
                self.prompts.drain(..self.prompts.len().saturating_sub(MAX_TRACKED_PROMPTS));
                self.prompts.push(prompt);
            }
            [Part::ToolCall(call)] => self.track_call(call),
            [Part::ToolResult(result)] => self.track_result(result),
            _ => {}
        }
        true
    }

    fn save_checkpoint(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl EventSequencer {
    /// Starts tracking a command. A poll takes the id and the line of its command, so that the two are one call
    /// with the command's exit code.
    fn track_call(&mut self, call: &mut ToolCall) {
        let is_polled = |command: &&mut RunningCommand| {
            command.shell_id.is_some() && command.shell_id == call.polled_job_id
        };
        if let Some(command) = self.commands.iter_mut().rfind(is_polled) {
            command.poll_id = Some(std::mem::replace(&mut call.id, command.call_id.clone()));
            (call.has_unique_id, call.command) = (command.has_unique_id, Some(command.line.clone()));
        } else if let Some(line) = &call.command {
            self.commands.drain(..self.commands.len().saturating_sub(MAX_TRACKED_COMMANDS));
            self.commands.push(RunningCommand {
                call_id: call.id.clone(),
                has_unique_id: call.has_unique_id,
                line: truncate_text(line, MAX_COMMAND_CHARS).into(),
                shell_id: None,
                poll_id: None,
            });
        }
    }

    fn track_result(&mut self, result: &mut ToolResult) {
        let is_own = |command: &RunningCommand| {
            *command.poll_id.as_ref().unwrap_or(&command.call_id) == result.call_id
        };
        let Some(index) = self.commands.iter().rposition(is_own) else { return };
        result.call_id.clone_from(&self.commands[index].call_id);
        match &result.job_id {
            Some(shell_id) => self.commands[index].shell_id = Some(shell_id.clone()),
            None => drop(self.commands.remove(index)),
        }
    }
}

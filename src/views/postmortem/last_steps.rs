//! Adds the last prompts, replies and tool calls of a session to its postmortem.

use super::{LastCommand, Postmortem, TimelineEntry};
use crate::error::Result;
use crate::index::conversations::ConversationRow;
use crate::index::passages::IndexedToolCall;
use crate::lifecycle::transcript_tail::list_unfinished_subagents;
use crate::model::typed_input::{TYPED_SHELL_TOOL, parse_shell_command};
use crate::model::verdict::LastState;
use crate::model::window::RunWindow;
use crate::search::passage::TextKind;
use crate::util::text::{truncate_text, truncate_to_line};
use crate::views::Reader;
use crate::views::spilled_output::read_spilled_output;

const MAX_TIMELINE_STEPS: usize = 5;
const MAX_OUTPUT_LINES: usize = 6;

impl Reader {
    /// Sets the timeline, last prompt, last command and unfinished subagents of `postmortem` from the entries
    /// in `window`. Skips entries at `foreign_timestamps`, which an inline subagent or another run wrote.
    pub(super) fn add_last_steps(
        &self,
        conversation: &ConversationRow,
        window: RunWindow,
        foreign_timestamps: &[f64],
        postmortem: &mut Postmortem,
    ) -> Result<()> {
        let limit = (MAX_TIMELINE_STEPS + foreign_timestamps.len()) as i64;
        let is_own = |ts: Option<f64>| ts.is_none_or(|ts| !foreign_timestamps.contains(&ts));
        let load_texts = |kind| -> Result<Vec<_>> {
            let texts =
                self.index.list_last_messages(conversation.conversation_key, &[kind], window, limit)?;
            Ok(texts.into_iter().filter(|(ts, _)| is_own(*ts)).collect())
        };
        let prompts = load_texts(TextKind::Prompt)?;
        let mut calls = self.index.list_last_tool_calls(conversation.conversation_key, window, limit)?;
        let commands = load_texts(TextKind::Command)?;
        calls.retain(|call| is_own(call.ts));
        // Masking depends on the text before a secret, and `truncate_text` never splits a secret.
        let summarize = |text: &str| truncate_to_line(&(self.mask)(&truncate_text(text, 600)), 100);
        let mut timeline = Vec::new();
        for (label, texts) in
            [("prompt", &prompts), ("reply", &load_texts(TextKind::Reply)?), ("typed", &commands)]
        {
            timeline.extend(texts.iter().rev().filter_map(|(ts, text)| {
                Some(TimelineEntry { ts: (*ts)?, what: format!("{label}: {}", summarize(text)) })
            }));
        }
        for call in calls.iter().rev() {
            let outcome = match (call.is_error, call.exit_code) {
                (_, Some(code)) => format!(" (exit {code})"),
                (Some(true), _) => " (failed)".into(),
                (Some(false), _) => String::new(),
                (None, _) => " (no answer)".into(),
            };
            let description =
                format!("{}: {}{outcome}", call.name, summarize(call.subject.as_deref().unwrap_or("")));
            timeline.extend(call.ts.map(|ts| TimelineEntry { ts, what: description }));
        }
        timeline.sort_by(|a, b| a.ts.total_cmp(&b.ts));
        postmortem.timeline = timeline.split_off(timeline.len().saturating_sub(MAX_TIMELINE_STEPS));
        postmortem.last_prompt =
            prompts.first().map(|(_, text)| truncate_text(&(self.mask)(text), 2000).into());
        // Among parallel calls, prefer the one that has no result.
        let is_running = postmortem.session.last_state == Some(LastState::ToolRunning);
        let last = calls.iter().find(|call| is_running && call.is_error.is_none()).or(calls.first());
        postmortem.last_command = last.cloned().map(|call| {
            self.describe_last_command(conversation, call, prompts.first().and_then(|(ts, _)| *ts))
        });
        // A command typed after `!` is not a tool call in the transcript, so only the verdict has it.
        let forensics = postmortem.session.record.forensics.as_ref();
        let verdict_command = forensics.and_then(|forensics| forensics["last_tool_command"].as_str());
        let user_command = commands.first().and_then(|(_, text)| parse_shell_command(text));
        if is_running
            && let Some(command) = user_command
            && verdict_command.is_some_and(|prefix| command.starts_with(prefix))
        {
            postmortem.last_command = Some(LastCommand {
                tool: TYPED_SHELL_TOOL.into(),
                command: Some(command.into()),
                in_last_turn: true,
                ..LastCommand::default()
            });
        }
        let was_working = !matches!(postmortem.session.last_state, Some(LastState::Idle) | None);
        if was_working {
            let files = self.list_subagent_copies(conversation)?;
            // A subagent goes on writing after its parent's last line.
            let window = RunWindow { interactive_until: f64::MAX, ..window };
            postmortem.unfinished_subagents =
                list_unfinished_subagents(conversation.agent, Vec::from_iter(files), window);
        }
        Ok(())
    }

    /// Reads the full output of which `preview` is the start. Returns a placeholder if its archived copy is
    /// damaged.
    fn read_spilled_output(&self, conversation: &ConversationRow, preview: &str) -> Option<String> {
        let host_dir = self.state.get_host_dir(&conversation.host);
        let transcript = host_dir.get_copy_path(conversation.path.as_ref()?);
        let path = conversation.agent.storage().get_spilled_output_path(preview, &transcript)?;
        let output = read_spilled_output(conversation.agent, &path)?;
        let files = self.index.list_conversation_files(conversation.conversation_key).ok()?;
        let archived = files.iter().find(|archived| host_dir.get_copy_path(&archived.path) == path)?;
        Some(self.unreadable.verify_file(&host_dir, archived).unwrap_or(output))
    }

    /// Converts `call` to a [`LastCommand`] with the masked last lines of its output.
    fn describe_last_command(
        &self,
        conversation: &ConversationRow,
        call: IndexedToolCall,
        last_prompt_ts: Option<f64>,
    ) -> LastCommand {
        let output_tail = call.output.map(|passage| {
            let text = self.read_passage_text(passage);
            let text = self.read_spilled_output(conversation, &text).unwrap_or(text);
            let text = (self.mask)(&text);
            let mut lines: Vec<_> = text
                .trim_end()
                .lines()
                .rev()
                .take(MAX_OUTPUT_LINES)
                .map(|line| truncate_text(line, 300))
                .collect();
            lines.reverse();
            lines.join("\n")
        });
        LastCommand {
            tool: call.name,
            command: call.subject,
            in_last_turn: call.ts >= last_prompt_ts,
            answered: call.is_error.is_some(),
            is_error: call.is_error == Some(true),
            exit_code: call.exit_code,
            output_tail,
        }
    }
}

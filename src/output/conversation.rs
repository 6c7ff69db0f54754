//! Renders a conversation for a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::terminal::{BOLD, CYAN, DIM, RED, apply_style, sanitize_block, sanitize_line};
use crate::analysis::steps::{Step, StepKind};
use crate::model::entry::Part;
use crate::model::tool_call::InputForm;
use crate::storage::host_dir::format_qualified_id;
use crate::util::command::Argument::{Literal, OptionValue, Selector};
use crate::util::command::format_command;
use crate::util::text::truncate_text;
use crate::util::time;
use crate::views::conversation::Conversation;

const FOLDED_LINES: usize = 6;
const FOLDED_LINE_CHARS: usize = 300;
const USER_STYLE: Style = AnsiColor::Green.on_default().bold();

/// Writes `step` of `conversation` to `out`. Long tool text and thinking are truncated unless `in_full` is
/// set.
pub fn write_step(
    out: &mut impl Write,
    step: &Step,
    conversation: &Conversation,
    in_full: bool,
) -> io::Result<()> {
    let timestamp = apply_style(DIM, &step.ts.map(time::format_local_time).unwrap_or_default());
    let timestamp =
        if step.rewound { format!("{timestamp} {}", apply_style(RED, "(rewound)")) } else { timestamp };
    let format_message = |style, speaker, text: &str| {
        format!("\n{} {timestamp}\n{}", apply_style(style, speaker), sanitize_block(text.trim()))
    };
    let format_folded = |style, text: &str| apply_style(style, &indent_and_fold(text, in_full));
    let step_text = step.part.get_text().unwrap_or("");
    let text = match &step.part {
        _ if step.kind == StepKind::Plan => format_message(CYAN.bold(), "Plan", step_text),
        _ if step.kind == StepKind::Question => format_message(CYAN.bold(), "Question", step_text),
        _ if step.kind == StepKind::Answer => format_message(USER_STYLE, "Your answer", step_text),
        _ if step.kind == StepKind::Todos => {
            format!("  {}\n{}", apply_style(BOLD, "Todos"), indent_and_fold(step_text, true))
        }
        Part::Compaction(text) => {
            format!("\n{} {timestamp}\n{}", apply_style(BOLD, "Compacted"), format_folded(DIM, text))
        }
        Part::TurnLimit => apply_style(RED, "  [stopped at its limit of turns]"),
        Part::Prompt(text) | Part::Command(text) => format_message(USER_STYLE, "You", text),
        Part::Queued(text) => format_message(USER_STYLE, "You, mid-turn", text),
        Part::Reply { text, .. } => {
            format_message(CYAN.bold(), if step.by_subagent { "Subagent" } else { step.speaker }, text)
        }
        Part::Thinking(text) => format!("  {}\n{}", apply_style(DIM, "thinking"), format_folded(DIM, text)),
        Part::Note(text) => format_folded(DIM, text),
        Part::ToolCall(call) => {
            let name = apply_style(BOLD, &format!("> {}", sanitize_line(&call.name)));
            let mut lines = vec![format!("  {name} {}", sanitize_line(&call.format_summary()))];
            if in_full {
                lines.push(format_folded(Style::new(), &call.input_text(InputForm::Values)));
            }
            if let Some(id) = &step.subagent {
                lines.push(format_subagent_hint(conversation, id));
            }
            lines.join("\n")
        }
        Part::ToolResult(result) => {
            let is_linked_by_result = |id: &&String| {
                conversation.subagents.iter().any(|agent| agent.id == **id && agent.tool_use_id.is_none())
            };
            let hint = step
                .subagent
                .as_ref()
                .filter(is_linked_by_result)
                .map(|id| format_subagent_hint(conversation, id) + "\n");
            let text = if in_full { conversation.read_full_output(result) } else { (&result.text).into() };
            hint.unwrap_or_default() + &format_folded(if result.is_error { RED } else { DIM }, &text)
        }
        Part::Image => apply_style(DIM, "    [image]"),
        Part::Interrupt => apply_style(RED, "  [interrupted]"),
        Part::ApiFailure { text, .. } => apply_style(RED, &format!("  [{}]", sanitize_line(text))),
        _ => return Ok(()),
    };
    writeln!(out, "{text}")
}

/// Writes that the main transcript of `conversation` is missing or has no messages, and lists its subagents.
pub fn write_missing_transcript_notice(out: &mut impl Write, conversation: &Conversation) -> io::Result<()> {
    let status = if conversation.transcript.is_some() {
        "has no messages"
    } else {
        "was deleted before it could be archived"
    };
    writeln!(out, "Its transcript {status}. The following remains:")?;
    for agent in &conversation.subagents {
        writeln!(out, "{}", format_subagent_hint(conversation, &agent.id))?;
    }
    Ok(())
}

/// Formats the command that shows subagent `agent_id` of `conversation`.
fn format_subagent_hint(conversation: &Conversation, agent_id: &str) -> String {
    let id = format_qualified_id(&conversation.host, &conversation.id);
    let command =
        format_command(&[Literal("xa-archive show"), Selector(&id), OptionValue("--subagent", agent_id)]);
    apply_style(DIM, &sanitize_line(&format!("    subagent: {command}")))
}

/// Indents and sanitizes `text`. Unless `in_full` is set, keeps only its first lines and truncates each.
fn indent_and_fold(text: &str, in_full: bool) -> String {
    let text = text.trim_end();
    let (max_lines, max_chars) =
        if in_full { (usize::MAX, usize::MAX) } else { (FOLDED_LINES, FOLDED_LINE_CHARS) };
    let mut lines: Vec<String> = text
        .lines()
        .take(max_lines)
        .map(|line| format!("    {}", sanitize_block(&truncate_text(line, max_chars))))
        .collect();
    let hidden_count = text.lines().count() - lines.len();
    if hidden_count > 0 {
        lines.push(format!("    … {hidden_count} more (--full shows all)"));
    }
    lines.join("\n")
}

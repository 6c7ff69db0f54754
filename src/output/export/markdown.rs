//! Exports sessions as Markdown in which archived text cannot load resources, run code or alter the
//! structure.

use std::collections::HashSet;
use std::io::Write;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::ordered_output::OrderedOutput;
use super::{Export, OutputError};
use crate::analysis::steps::StepKind;
use crate::index::selector::Target;
use crate::output::steps::MaskedStep;
use crate::output::table::get_non_default_agent_name;
use crate::output::terminal::{sanitize_block, sanitize_line};
use crate::redaction::Redaction;
use crate::util::time;
use crate::views::conversation::Conversation;
use crate::views::postmortem::Postmortem;

impl Export<'_> {
    /// Writes each session's postmortem, followed by those of its conversations that are not written yet.
    pub fn write_markdown(&self, out: &mut dyn Write) -> Result<(), OutputError> {
        self.archive.with_snapshot(|| self.write_sessions(out))
    }

    /// Does the work of [`Self::write_markdown`], inside the caller's read transaction. Conversations are
    /// formatted in parallel, and written in order.
    fn write_sessions(&self, out: &mut dyn Write) -> Result<(), OutputError> {
        self.archive.verify_sessions(self.query)?;
        let redaction = self.archive.redaction();
        let mut written = HashSet::new();
        rayon::in_place_scope(|scope| {
            let mut output = OrderedOutput::new(out);
            self.archive.for_each_postmortem(self.query, |row, postmortem| {
                self.write_postmortem(&postmortem, &mut output)?;
                for id in self.archive.archived_conversations(&row)? {
                    let conversation = self.archive.for_session(&Target::conversation(&row.host, &id))?;
                    writeln!(output, "## Conversation {}\n", self.mask_and_escape(&conversation.id))?;
                    if written.insert((row.host.clone(), conversation.id.clone())) {
                        output.spawn(scope, move |out| write_conversation(&conversation, redaction, out))?;
                    } else {
                        writeln!(output, "It is shown above, under a later session.\n")?;
                    }
                }
                Ok::<_, OutputError>(())
            })?;
            output.finish()
        })
    }

    /// Writes a session's heading, a list of its fields, and its diagnosis.
    fn write_postmortem(&self, postmortem: &Postmortem, out: &mut dyn Write) -> Result<(), OutputError> {
        let row = &postmortem.session;
        let record = &row.record;
        writeln!(out, "# {}\n", self.mask_and_escape(row.heading().unwrap_or(&record.id)))?;
        let to_code =
            |text: &str| format_code_span(&sanitize_line(&self.archive.redaction().mask_text(text)));
        let fields = [
            ("Session", Some(to_code(&record.id))),
            ("Host", Some(self.mask_and_escape(self.get_exported_host_name(&row.host)))),
            ("Directory", record.cwd.as_deref().map(to_code)),
            ("Branch", row.branch.as_deref().map(to_code)),
            ("Agent", get_non_default_agent_name(row.agent).map(to_code)),
            ("Model", row.model.as_deref().map(to_code)),
            ("Started", record.created.map(time::format_local_time)),
            ("Ended", record.gone.map(time::format_local_time)),
            ("Ending", Some(self.mask_and_escape(&postmortem.ending))),
            (
                "Evidence",
                Some(self.mask_and_escape(&postmortem.evidence.join("; "))).filter(|text| !text.is_empty()),
            ),
            ("Resume", postmortem.resume_command.as_deref().map(to_code)),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                writeln!(out, "- **{name}:** {value}")?;
            }
        }
        Ok(writeln!(
            out,
            "\n{}",
            format_blockquote(&sanitize_block(&self.archive.redaction().mask_text(&postmortem.diagnosis)))
        )?)
    }

    /// Masks the secrets in `text`, and escapes it as one line of literal Markdown.
    fn mask_and_escape(&self, text: &str) -> String {
        escape_markdown(&self.archive.redaction().mask_text(text))
    }
}

/// Writes the steps of `conversation`, then those of each of its subagents.
fn write_conversation(
    conversation: &Conversation,
    redaction: Redaction,
    out: &mut dyn Write,
) -> Result<(), OutputError> {
    let write_steps = |subagent: Option<&str>, out: &mut dyn Write| {
        for step in conversation.steps(subagent)? {
            let step = step?;
            writeln!(out, "{}", format_step(&step.to_masked(redaction), step.speaker))?;
        }
        Ok::<_, OutputError>(())
    };
    write_steps(None, out)?;
    for agent in conversation.task_subagents() {
        let [id, description] = [&agent.id, agent.description.as_deref().unwrap_or("")]
            .map(|text| escape_markdown(&redaction.mask_text(text)));
        writeln!(out, "## Subagent {id} {description}\n")?;
        write_steps(Some(&agent.id), out)?;
    }
    Ok(())
}

/// Formats `step` as Markdown. `speaker` is the heading of a reply.
fn format_step(step: &MaskedStep, speaker: &str) -> String {
    let suffix = step.ts.map(|ts| format!(" · {}", time::format_local_time(ts))).unwrap_or_default();
    let suffix = if step.rewound { suffix + " · rewound" } else { suffix };
    let text = &step.text;
    match step.kind {
        StepKind::Prompt => format!("### You{suffix}\n\n{}", format_blockquote(text)),
        StepKind::Reply => format!("### {speaker}{suffix}\n\n{}", format_blockquote(text)),
        StepKind::Thinking => format!("*Thinking*\n\n{}", format_blockquote(text)),
        StepKind::Plan => format!("### Plan{suffix}\n\n{}", format_blockquote(text)),
        StepKind::Question => format!("### Question{suffix}\n\n{}", format_blockquote(text)),
        StepKind::Answer => {
            format!("### Your answer{suffix}\n\n{}", format_blockquote(&text.replace('\n', "  \n")))
        }
        StepKind::Compaction => format!("### Compacted{suffix}\n\n{}", format_blockquote(text)),
        StepKind::Todos => format!("*Todos*\n\n{}", format_checklist(text)),
        StepKind::Note => format_code_block("", text),
        StepKind::ToolCall => {
            let subject =
                step.about.as_deref().filter(|_| step.is_diff).map(format_code_span).unwrap_or_default();
            let heading = format!("**{}** {subject}", escape_markdown(step.tool.as_deref().unwrap_or("")));
            format!(
                "{}\n\n{}",
                heading.trim_end(),
                format_code_block(if step.is_diff { "diff" } else { "" }, text)
            )
        }
        StepKind::ToolResult => {
            let agent = step
                .subagent
                .as_ref()
                .map(|id| format!(" of subagent {}", escape_markdown(id)))
                .unwrap_or_default();
            format!(
                "*{}{agent}*\n\n{}",
                if step.is_error { "Error" } else { "Result" },
                format_code_block("", text)
            )
        }
        StepKind::Interrupt | StepKind::ApiError => format!("**{}**\n", escape_markdown(text)),
    }
}

/// Formats each line of `text` as a list item, keeping its checkbox and escaping the rest.
fn format_checklist(text: &str) -> String {
    let format_item = |line: &str| match line.split_at_checked(6) {
        Some((checkbox @ ("- [ ] " | "- [x] "), label)) => format!("{checkbox}{}\n", escape_markdown(label)),
        _ => format!("- {}\n", escape_markdown(line)),
    };
    text.lines().map(format_item).collect()
}

/// Returns `text` on one line, with Markdown's special characters escaped.
fn escape_markdown(text: &str) -> String {
    let mut line = String::new();
    for c in sanitize_line(text).chars() {
        if "\\`*_[]<>&#|~".contains(c) {
            line.push('\\');
        }
        line.push(c);
    }
    line
}

/// Returns a run of at least `min_len` backticks that is longer than any in `text`.
fn make_backtick_fence(text: &str, min_len: usize) -> String {
    let longest = memchr::memchr_iter(b'`', text.as_bytes())
        .scan((0, 0), |(next_offset, run_len), offset| {
            *run_len = if offset == *next_offset { *run_len + 1 } else { 1 };
            *next_offset = offset + 1;
            Some(*run_len)
        })
        .max()
        .unwrap_or(0);
    "`".repeat(min_len.max(longest + 1))
}

/// Wraps `line` in an inline code span that its own backticks cannot close.
fn format_code_span(line: &str) -> String {
    let ticks = make_backtick_fence(line, 1);
    let pad = if line.contains('`') || line.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

/// Wraps `text` in a fenced code block that its own backticks cannot close.
fn format_code_block(language: &str, text: &str) -> String {
    format!("{0}{language}\n{text}\n{0}\n", make_backtick_fence(text, 3))
}

/// Wraps `markdown` in a blockquote, which closes any construct that it leaves open. Keeps its formatting,
/// but turns HTML, links and images into text. Falls back to a code block if that fails.
fn format_blockquote(markdown: &str) -> String {
    let add_quote_marks = |text: &str| text.lines().flat_map(|line| ["> ", line, "\n"]).collect::<String>();
    // HTML and links need one of these characters.
    if !markdown.contains(['<', '[']) {
        return add_quote_marks(markdown);
    }
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let code = Parser::new(markdown).into_offset_iter().filter(|(event, _)| is_code(event));
    let mut sanitized = String::new();
    let mut offset = 0;
    for span in code.map(|(_, span)| span).chain(std::iter::once(markdown.len()..markdown.len())) {
        let mut is_escaped = false;
        for c in markdown[offset..span.start].chars() {
            if matches!(c, '<' | '[') && !is_escaped {
                sanitized.push('\\');
            }
            sanitized.push(c);
            is_escaped = c == '\\' && !is_escaped;
        }
        sanitized.push_str(&markdown[span.clone()]);
        offset = span.end;
    }
    let quote = add_quote_marks(&sanitized);
    // Escaping or a table can change what is parsed as code, so check the result, not the input.
    let is_html_or_link = |event| {
        matches!(
            event,
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. })
        )
    };
    let dialects = [Options::empty(), Options::ENABLE_TABLES];
    let is_safe = !dialects.into_iter().any(|options| Parser::new_ext(&quote, options).any(is_html_or_link));
    if is_safe { quote } else { format_code_block("", markdown) }
}

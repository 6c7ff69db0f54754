//! Renders search hits for a terminal, or as JSON Lines.

use std::io::{self, Write};

use foldhash::HashMap;

use super::table::{format_short_id, get_non_default_agent_name};
use super::terminal::{BOLD, CYAN, DIM, RED, apply_style, get_terminal_width, sanitize_line, to_json_line};
use crate::storage::host_dir::format_qualified_id;
use crate::util::command::Argument::{Literal, OptionValue, Path, Selector};
use crate::util::command::format_command;
use crate::util::text::truncate_to_line;
use crate::util::time;
use crate::views::search::Hit;

/// Bounds the memory of a list with no limit.
const MAX_REMEMBERED_SNIPPETS: usize = 1000;

/// Streams hits, grouped by conversation: a heading, the hits, and the command that opens the conversation at
/// its first hit. Call [`finish`](Self::finish) after the last hit.
pub struct HitWriter<W: Write> {
    out: W,
    as_json: bool,
    columns: Option<u16>,
    /// The first hit of the conversation being written.
    first_hit: Option<Hit>,
    /// The short ID of the first session in which each snippet was written.
    id_by_snippet: HashMap<String, String>,
}

impl<W: Write> HitWriter<W> {
    pub fn new(out: W, as_json: bool) -> Self {
        Self {
            out,
            as_json,
            columns: get_terminal_width(),
            first_hit: None,
            id_by_snippet: HashMap::default(),
        }
    }

    /// Writes `hit`, preceded by a heading if it starts a new conversation.
    pub fn hit(&mut self, hit: Hit) -> io::Result<()> {
        if self.as_json {
            return writeln!(self.out, "{}", to_json_line(&hit));
        }
        let is_same_conversation =
            |first: &Hit| first.host == hit.host && first.conversation_id == hit.conversation_id;
        if !self.first_hit.as_ref().is_some_and(is_same_conversation) {
            self.end_conversation()?;
            self.write_wrapped(&format_heading(&hit), "  ")?;
        }
        let agent =
            hit.agent_id.as_ref().map(|id| format!(" (subagent {})", sanitize_line(id))).unwrap_or_default();
        let location = format!("{} {}{agent}", hit.ts.map_or("?".into(), time::format_local_time), hit.kind);
        let snippet = match self.id_by_snippet.get(&hit.snippet) {
            Some(id) if self.first_hit.is_none() => apply_style(DIM, &format!("(the same text as in {id})")),
            _ => highlight_snippet(&hit),
        };
        self.write_wrapped(&format!("  {}  {snippet}", apply_style(DIM, &location)), "      ")?;
        if self.id_by_snippet.len() < MAX_REMEMBERED_SNIPPETS {
            let id = sanitize_line(&format_short_id(&hit.host, &hit.session_id)).to_string();
            self.id_by_snippet.entry(hit.snippet.clone()).or_insert(id);
        }
        self.first_hit.get_or_insert(hit);
        Ok(())
    }

    /// Ends the last conversation and flushes the output.
    pub fn finish(mut self) -> io::Result<()> {
        self.end_conversation()?;
        self.out.flush()
    }

    /// Writes the command that opens the current conversation, if there is one.
    fn end_conversation(&mut self) -> io::Result<()> {
        let Some(first) = self.first_hit.take() else { return Ok(()) };
        writeln!(self.out, "  {}\n", apply_style(DIM, &sanitize_line(&format_open_command(&first))))
    }

    /// Writes `line` wrapped to the terminal's width, with `indent` before each continuation line.
    fn write_wrapped(&mut self, line: &str, indent: &str) -> io::Result<()> {
        let fill = |columns: u16| {
            textwrap::fill(line, textwrap::Options::new(columns.into()).subsequent_indent(indent))
        };
        writeln!(self.out, "{}", self.columns.map_or_else(|| line.into(), fill))
    }
}

/// Formats the session ID, title, agent, project and ending of the conversation that has `hit`.
fn format_heading(hit: &Hit) -> String {
    let details = [get_non_default_agent_name(hit.agent), hit.project.as_deref(), hit.ending.as_deref()];
    let details: Vec<&str> = details.into_iter().flatten().collect();
    let details = if details.is_empty() {
        String::new()
    } else {
        format!("  ({})", truncate_to_line(&details.join(", "), 100))
    };
    let id = apply_style(CYAN, &sanitize_line(&format_short_id(&hit.host, &hit.session_id)));
    let title = apply_style(BOLD, &sanitize_line(&truncate_to_line(hit.title.as_deref().unwrap_or(""), 80)));
    format!("{id}  {title}{}", sanitize_line(&details))
}

/// Returns the sanitized snippet of `hit`, with its matches highlighted.
fn highlight_snippet(hit: &Hit) -> String {
    let mut line = String::new();
    let mut offset = 0;
    for span in &hit.matches {
        line += &sanitize_line(&hit.snippet[offset..span.start]);
        line += &apply_style(RED.bold(), &sanitize_line(&hit.snippet[span.clone()]));
        offset = span.end;
    }
    line + &sanitize_line(&hit.snippet[offset..])
}

/// Returns the shell command that displays `hit` in context.
fn format_open_command(hit: &Hit) -> String {
    if let Some(file) = &hit.spilled_to {
        return format_command(&[Literal("less"), Path(&file.to_string_lossy())]);
    }
    let id = format_qualified_id(&hit.host, &hit.conversation_id);
    let timestamp = hit.ts.map(|ts| ts.to_string());
    let mut arguments = vec![Literal("xa-archive show"), Selector(&id)];
    if let Some(agent_id) = &hit.agent_id {
        arguments.push(OptionValue("--subagent", agent_id));
    }
    if let Some(timestamp) = &timestamp {
        arguments.push(OptionValue("--at", timestamp));
    }
    format_command(&arguments)
}

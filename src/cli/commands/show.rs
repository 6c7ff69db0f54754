use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::process::{Command, Stdio};

use crate::analysis::steps::StepKind;
use crate::archive::Archive;
use crate::output::conversation::{write_missing_transcript_notice, write_step};
use crate::output::step_labels::StepLabeler;
use crate::output::terminal::{self, BOLD, apply_style, sanitize_block, sanitize_line, to_json_line};
use crate::redaction::Redaction;
use crate::redaction::reader::RedactingReader;
use crate::util::time;
use anyhow::{Result, ensure};

use super::resume;
use crate::cli::context::{Context, UsageError, warn};
use crate::cli::export_options::render_brief;
use crate::cli::tui;

/// Print a conversation, or a session's last screen
#[derive(clap::Args, Default, PartialEq)]
pub struct Args {
    /// A session id or id prefix, a name, a label or a conversation id [default: choose in `browse`]
    session: Option<String>,
    /// Print a subagent's transcript, given by its id or the id of the call that started it
    #[arg(long, value_name = "ID", conflicts_with_all = ["screen", "pane"])]
    subagent: Option<String>,
    /// Start at this time: the timestamp of a search hit, or a time as in a filter
    #[arg(long, value_name = "TIME", value_parser = |input: &str| time::parse_time_range(input, crate::platform::fs::now()).map(|(from, _)| from))]
    at: Option<f64>,
    /// Print only these kinds of step: prompt, reply, thinking, note, tool_call, tool_result, plan, question,
    /// answer, todos, compaction, interrupt, api_error
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = StepKind::parse, conflicts_with = "form")]
    kind: Vec<StepKind>,
    /// Do not truncate long tool input and output, and include output that was saved to separate files
    #[arg(long)]
    full: bool,
    /// Print the transcript's raw bytes
    #[arg(long, group = "form")]
    raw: bool,
    /// With --raw: print version N (1 is the oldest)
    #[arg(long, value_name = "N", requires = "raw")]
    version: Option<usize>,
    /// Print one parsed entry per line, as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print a handoff summary of at most 12,000 characters: the task, open todos, the last turns and the
    /// ending
    #[arg(long, group = "form", conflicts_with_all = ["subagent", "at"])]
    brief: bool,
    /// Print the session's net change to each file
    #[arg(long, group = "form", conflicts_with_all = ["subagent", "at"])]
    diff: bool,
    /// Print the session's last terminal screen
    #[arg(long, group = "form")]
    screen: bool,
    /// Print the pane log: raw bytes, or plain text if stdout is a terminal
    #[arg(long, group = "form")]
    pane: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let Some(session) = &self.session else {
            ensure!(*self == Self::default(), UsageError("these options need a session".into()));
            return tui::open_browser("", &resume::Args::default(), tui::SESSION_REQUIRED_MESSAGE, context);
        };
        let mut archive = context.open_refreshed_archive()?;
        if self.screen || self.pane {
            archive.verify_pane(&archive.session(session)?)?;
        }
        if self.screen {
            let screen = archive.render_last_screen(&archive.session(session)?)?;
            if screen.rows.is_empty() {
                warn("the session printed nothing");
            }
            return Ok(context.out.write_all(terminal::render_screen(&screen).as_bytes())?);
        }
        write_with_pager(&mut context.out, |mut out| {
            if self.brief {
                Ok(out.write_all(
                    render_brief(&RedactingReader::open(&mut archive, None)?, session)?.as_bytes(),
                )?)
            } else if self.diff {
                super::diff::write_session_diff(&archive, session, Redaction::Off, &mut out)
            } else if self.pane {
                write_raw_bytes(archive.pane(&archive.session(session)?)?, out)
            } else {
                self.write_conversation(&archive, session, &mut out)
            }
        })
    }

    fn write_conversation(&self, archive: &Archive, session: &str, out: &mut impl Write) -> Result<()> {
        let conversation = archive.for_session(session)?;
        let mut is_past_start = self.at.is_none();
        match &self.subagent {
            Some(id) if self.raw => {
                return write_raw_bytes(conversation.subagent_raw(id, self.version)?, out);
            }
            None if self.raw => return write_raw_bytes(conversation.raw(self.version)?, out),
            id if self.json => {
                for logged in conversation.read_entries(id.as_deref())? {
                    let entry = logged?.entry;
                    is_past_start |= entry.ts >= self.at && !entry.parts.is_empty();
                    if is_past_start {
                        writeln!(out, "{}", to_json_line(&entry))?;
                    }
                }
                return Ok(());
            }
            _ => {}
        }
        let mut steps = conversation.steps(self.subagent.as_deref())?.peekable();
        let title = apply_style(BOLD, &sanitize_line(conversation.title.as_deref().unwrap_or("")));
        writeln!(out, "{}  {title}", sanitize_line(&conversation.id))?;
        if self.subagent.is_none() && (conversation.transcript.is_none() || steps.peek().is_none()) {
            write_missing_transcript_notice(out, &conversation)?;
        }
        let mut labeler = StepLabeler::new(self.subagent.is_none());
        for step in steps {
            let step = step?;
            is_past_start |= step.ts >= self.at;
            if is_past_start && (self.kind.is_empty() || self.kind.contains(&step.kind)) {
                for label in labeler.label_step(&step) {
                    writeln!(out, "{label}")?;
                }
                // The step that a search hit points to must not be truncated.
                write_step(out, &step, &conversation, self.full || self.at.is_some() && step.ts == self.at)?;
            }
        }
        Ok(())
    }
}

/// Copies `bytes` to `out`. Removes escape sequences and control characters if stdout is a terminal.
fn write_raw_bytes(mut bytes: impl Read, out: &mut (impl Write + ?Sized)) -> Result<()> {
    if !io::stdout().is_terminal() {
        return Ok(io::copy(&mut bytes, out).map(drop)?);
    }
    let mut reader = BufReader::new(bytes);
    let mut line = Vec::new();
    while reader.by_ref().take(1 << 20).read_until(b'\n', &mut line)? > 0 {
        out.write_all(sanitize_block(&String::from_utf8_lossy(&line)).as_bytes())?;
        line.clear();
    }
    Ok(())
}

/// Writes through `$PAGER`, or `less`, when stdout is a terminal.
fn write_with_pager(out: &mut impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let command_line =
        shlex::split(&std::env::var("PAGER").unwrap_or_else(|_| "less".into())).unwrap_or_default();
    let mut pager = None;
    if let Some((program, arguments)) = command_line.split_first()
        && io::stdout().is_terminal()
    {
        let less_options = std::env::var_os("LESS").unwrap_or_else(|| "FRX".into());
        pager = Command::new(program)
            .args(arguments)
            .env("LESS", less_options)
            .stdin(Stdio::piped())
            .spawn()
            .ok();
    }
    let Some(mut pager) = pager else { return write(out) };
    let result = write(&mut BufWriter::new(pager.stdin.take().expect("stdin is piped")));
    pager.wait()?;
    result
}

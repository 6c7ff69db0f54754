use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::FileType;
use serde_json::{Value, json};

use crate::cli::context::{Context, warn};
use crate::output;
use crate::recording::rate_limits::record_rate_limits;

/// Show the sessions that need attention: live ones, most urgent first, then those that failed in the last
/// day, and the usage limits
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object per line: each session, then each warning
    #[arg(long)]
    json: bool,
    /// Print one line for a status bar, and record the usage limits in a status line's JSON on stdin
    #[arg(long)]
    line: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        if self.line {
            return self.print_summary(context);
        }
        let archive = context.open_refreshed_without_warning()?;
        let now = crate::platform::fs::now();
        let status = archive.status(now)?;
        if !self.json {
            return Ok(output::status::write_status(&mut context.out, &status, now)?);
        }
        for row in status.live.iter().chain(&status.unknown_liveness).chain(&status.unfinished) {
            context.print_json(&output::status::to_status_json(row))?;
        }
        for warning in &status.warnings {
            context.print_json(&json!({"warning": warning}))?;
        }
        Ok(())
    }

    fn print_summary(&self, context: &mut Context) -> Result<()> {
        let archive = context.open_archive()?;
        if let Some(input) = read_json_input()
            && let Err(error) = record_rate_limits(&archive.state, &input)
        {
            warn(&format!("the usage limits could not be recorded: {error}"));
        }
        let now = crate::platform::fs::now();
        let summary = archive.summarize_status(now)?;
        if self.json {
            context.print_json(&summary)
        } else {
            context.print_line(&output::status::limits::format_summary(&summary, now))
        }
    }
}

/// Reads one JSON value from stdin. Returns `None` if there is none, even if stdin stays open.
fn read_json_input() -> Option<Value> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        return None;
    }
    // tmux gives the commands in its status bar a socket to which it never writes.
    let is_socket = FileType::from_raw_mode(rustix::fs::fstat(&stdin).ok()?.st_mode) == FileType::Socket;
    let timeout = Duration::from_millis(if is_socket { 5 } else { 500 }).try_into().ok()?;
    if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&timeout)).ok()? == 0 {
        return None;
    }
    serde_json::Deserializer::from_reader(stdin.lock()).into_iter().next()?.ok()
}

use crate::event_log::event::OwnEvent;
use anyhow::{Result, anyhow};

use crate::cli::context::Context;

/// Record which sessions have ended, and reopen any that were wrongly marked as ended
#[derive(clap::Args)]
pub struct Args {
    /// Print the events without appending them to the log
    #[arg(long)]
    dry_run: bool,
    /// Print the events as one JSON object per line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let (events, tmux_failure) = context.open_archive()?.reconcile_with_tmux(self.dry_run)?;
        for event in &events {
            match event.as_own_event() {
                _ if self.json => context.print_json(event)?,
                Some(OwnEvent::Verdict { session, verdict }) => {
                    let reason = verdict.reason.map_or("unknown", |reason| reason.as_str());
                    let state = verdict.last_state.describe(verdict.api_error);
                    context.print_line(
                        format!("{session}  {reason}: {} {state}", verdict.ended_by.describe()).trim_end(),
                    )?;
                }
                Some(OwnEvent::Reopened { session }) => {
                    context.print_line(&format!("{session}  is alive"))?
                }
                _ => {}
            }
        }
        match tmux_failure {
            None => Ok(()),
            Some(error) => Err(anyhow!("{error}, so no tmux session was marked as ended")),
        }
    }
}

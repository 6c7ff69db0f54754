use crate::operations::setup::{SetupReport, configure_agents};
use crate::recording::HookProgram;
use crate::storage::sync_directory::SyncDirectory;
use crate::util::file_text::strip_bom;
use crate::util::text::format_count;
use crate::views::Reader;
use crate::workspace::pending::are_snapshots_enabled;
use anyhow::Result;

use super::{check, ingest, sync};
use crate::cli::context::{Context, ExitRequest, warn};

/// Install hooks in each agent's settings, so that every later session is recorded
#[derive(clap::Args)]
pub struct Args {
    /// Also install `status --line` as Claude Code's status line, below the output of an existing one
    #[arg(long)]
    status_line: bool,
    /// Also push after each session, to the store of the last `sync`
    #[arg(long)]
    sync: bool,
    /// Remove the hooks and the status line and stop pushing, or only what --status-line or --sync names; the
    /// archive is kept
    #[arg(long)]
    remove: bool,
    /// Take no snapshots of git worktrees, which `undo` needs; `setup` without options turns them on again
    #[arg(long, conflicts_with = "remove")]
    no_snapshots: bool,
    /// Print each agent's new settings file, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let sync_directory = SyncDirectory::new(&context.config.state_dir);
        if self.remove && (self.sync || !self.status_line) {
            if !self.dry_run && (self.sync || sync_directory.is_automatic()) {
                sync_directory.set_automatic(false)?;
                context.print_line("Sessions are no longer pushed.")?;
            }
            if self.sync && !self.status_line {
                return Ok(());
            }
        } else if self.sync && !self.dry_run {
            // A store that refuses this machine is reported now, and not only by `status` later.
            let url = sync::push_with_defaults(context)?;
            sync_directory.set_automatic(true)?;
            context.print_line(&format!("Each session is pushed to {url} when it ends."))?;
        }
        let program = if self.remove { None } else { Some(HookProgram::choose()?) };
        let mut reader = Reader::open(context.config.clone())?;
        if !self.dry_run
            && let Some(program) = &program
        {
            program.install_copy()?;
        }
        let were_enabled = are_snapshots_enabled(&context.config.state_dir);
        let takes_snapshots = !self.no_snapshots && (were_enabled || !self.status_line && !self.sync);
        let report = configure_agents(
            &mut reader,
            program.as_ref().map(HookProgram::path),
            self.status_line,
            takes_snapshots,
            self.dry_run,
        )?;
        let mut is_blocked = false;
        for report in [&report].into_iter().chain(&report.others) {
            self.print_report(report, context)?;
            if let Some(blocker) = &report.blocker {
                warn(blocker);
                is_blocked = true;
            }
        }
        if self.dry_run {
            return ExitRequest::failure_if(is_blocked);
        }
        let Some(program) = program else { return Ok(()) };
        if let HookProgram::Copy(copy) = program {
            context.print_line(&format!(
                "They run {}, a copy that cache cleanups and upgrades do not remove.",
                copy.display()
            ))?;
        }
        context.print_line(if takes_snapshots {
            "Snapshots of git worktrees are on, for `undo`; `setup --no-snapshots` turns them off."
        } else {
            "Snapshots of git worktrees are off."
        })?;
        check::warn_of_unarchived_directories(context);
        ingest::print_report(&context.open_archive()?.ingest()?, context, false)?;
        ExitRequest::failure_if(is_blocked)
    }

    fn print_report(&self, report: &SetupReport, context: &mut Context) -> Result<()> {
        let path = report.settings.display();
        if self.dry_run {
            warn(&format!(
                "{path} would {}",
                if report.changed || report.status_line_changed { "become:" } else { "stay as it is:" }
            ));
            return context.print_line(strip_bom(&report.text).trim_end());
        }
        let has_status_line = report.agent.hooks().is_some_and(|hooks| hooks.spec().status_line.is_some());
        match (self.remove, report.status_line_changed) {
            (false, true) => context.print_line(&format!("Set the status line in {path}."))?,
            (true, true) => {
                context.print_line(&format!("Removed xa-archive from the status line in {path}."))?
            }
            (true, false) if self.status_line && has_status_line => {
                context.print_line(&format!("There is no xa-archive status line in {path}."))?
            }
            _ => {}
        }
        if self.remove && self.status_line {
            return Ok(());
        }
        let next_step = match report.agent.get_trust_instructions() {
            _ if report.blocker.is_some() => format!("{} does not run them at present.", report.agent.name()),
            Some(trust_hint) => format!("{} skips them until you {trust_hint}.", report.agent.name()),
            None => format!("{} sessions started from now on are recorded.", report.agent.name()),
        };
        context.print_line(&match (self.remove, report.changed) {
            (false, true) => format!("Added hooks to {path}. {next_step}"),
            (false, false) => format!("The hooks are already in {path}."),
            (true, true) => format!("Removed the hooks from {path}."),
            (true, false) => format!("There are no xa-archive hooks in {path}."),
        })?;
        if report.placeholder_count > 0 {
            let name = report.agent.name();
            let placeholders = format_count(report.placeholder_count, "placeholder");
            context.print_line(&format!(
                "{name} trusts a hook by its index, so setup left {placeholders} to keep the indexes of your hooks unchanged."
            ))?;
        }
        Ok(())
    }
}

use std::io::Write;
use std::path::PathBuf;

use crate::error::ArchiveError;
use crate::operations::undo::{UndoOptions, UndoPlan};
use crate::output::undo::write_plan;
use crate::util::text::format_count;
use crate::util::time::format_local_time;
use anyhow::{Context as _, Result, bail};

use crate::cli::context::{Context, confirm, warn};

/// Put back the files that a session changed, however it changed them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xa-archive undo 3f2a --dry-run
  xa-archive undo 3f2a src/app.py --turn 2")]
pub struct Args {
    /// A session id or id prefix, a name, a label, a commit hash, or the id that an earlier undo printed
    session: String,
    /// Only these files or directories. An uncertain file is put back only if it is named itself
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only this turn (1 is the first)
    #[arg(long, value_name = "N")]
    turn: Option<usize>,
    /// Print the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let paths = self.paths.iter().map(std::path::absolute).collect::<Result<_, _>>();
        let options =
            UndoOptions { paths: paths.context("a PATH cannot be made absolute")?, turn: self.turn };
        let mut archive = context.open_archive()?;
        let plan = archive.plan_undo(&self.session, &options)?;
        // A closed pipe must not look like success, since nothing has been done yet.
        if let Err(error) = self.print_plan(&plan, context) {
            bail!("no file was changed, because the plan could not be printed: {error}");
        }
        if plan.has_conflict() {
            return Err(ArchiveError::UndoConflict.into());
        }
        let mut failure_count = 0;
        if !self.dry_run {
            if !plan.steps.is_empty() && !self.yes && !confirm("Undo?")? {
                bail!("no file was changed; --yes skips the confirmation");
            }
            let failures = archive.undo(&plan, |id| {
                let line = format!("Saved what this overwrites. To get it back: xa-archive undo {id}");
                let _ = writeln!(context.out, "{line}").and_then(|()| context.out.flush());
            })?;
            for (path, error) in &failures {
                warn(&format!("{} was not changed: {error}", path.display()));
            }
            failure_count = failures.len();
        }
        let summary = match plan.steps.len() - failure_count {
            0 => "No file to put back.".into(),
            count if self.dry_run => format!("Would put back {}.", format_count(count, "file")),
            count => format!("Put back {}.", format_count(count, "file")),
        };
        let print_result = context.print_line(&summary);
        match plan.refusals.len() + failure_count {
            0 => print_result,
            count => {
                let _ = context.out.flush();
                bail!(
                    "{} {} not put back",
                    format_count(count, "file"),
                    if count == 1 { "is" } else { "are" }
                )
            }
        }
    }

    fn print_plan(&self, plan: &UndoPlan, context: &mut Context) -> Result<()> {
        let times = &plan.turn_start_times;
        let number = self.turn.unwrap_or(1);
        let scope = match self.turn {
            Some(number) => format!("turn {number} of {}", times.len()),
            None => format_count(times.len(), "turn"),
        };
        context.print_line(&format!("Undoing {scope}, from {}:", format_local_time(times[number - 1])))?;
        write_plan(&mut context.out, plan, &std::env::current_dir().unwrap_or_default())?;
        context.out.flush()?;
        if plan.may_be_incomplete {
            warn("shell commands may have changed more than the snapshots show");
        }
        Ok(())
    }
}

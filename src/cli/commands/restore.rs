use std::path::PathBuf;

use crate::operations::restore::RestoreOptions;
use crate::operations::restore::RestoreReport;
use crate::util::text::format_count;
use anyhow::Result;

use crate::cli::context::{Context, ExitRequest, warn, warn_of_failures};

/// Restore a conversation's files to the agent's directory, so that the agent can resume it
#[derive(clap::Args)]
pub struct Args {
    /// A session id or id prefix, a name, a label or a conversation id
    #[arg(required_unless_present = "all")]
    session: Option<String>,
    /// Restore every archived file that is missing from the agent's directory
    #[arg(long, conflicts_with_all = ["session", "version"])]
    all: bool,
    /// The version of the transcript (1 is the oldest) [default: the latest, plus accidentally lost lines]
    #[arg(long, value_name = "N")]
    version: Option<usize>,
    /// Restore into this directory instead of the agent's
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Replace files that differ, after archiving them; with --all, only accidentally truncated files
    #[arg(long)]
    force: bool,
    /// Restore what is left of a file that no longer matches its hash
    #[arg(long)]
    damaged: bool,
    /// List the files, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let options = RestoreOptions {
            version: self.version,
            to: self.to.clone(),
            force: self.force,
            damaged: self.damaged,
            dry_run: self.dry_run,
        };
        let mut archive = context.open_archive()?;
        let report = match &self.session {
            Some(selector) => archive.restore(selector, &options)?,
            None => archive.restore_all(&options)?,
        };
        print_warnings(&report);
        if report.versions > 1 && self.version.is_none() {
            warn(&format!(
                "the archive has {} versions of this transcript; --version picks one",
                report.versions
            ));
        }
        if self.dry_run || !self.all {
            for file in &report.restored {
                context.print_line(&file.to_string_lossy())?;
            }
        }
        let action = if self.dry_run { "would be restored" } else { "restored" };
        context.print_line(&format!(
            "{} {action}, {} already there",
            format_count(report.restored.len(), "file"),
            report.unchanged
        ))?;
        ExitRequest::failure_if(!report.failed.is_empty() || !report.damaged.is_empty())
    }
}

pub fn print_warnings(report: &RestoreReport) {
    report.notes.iter().for_each(|note| warn(note));
    warn_of_failures("could not restore", &report.failed);
}

use crate::storage::mirror::MirrorReport;
use crate::storage::plan::Action;
use crate::util::text::format_count;
use anyhow::Result;

use crate::cli::context::{Context, ExitRequest, print_mirror_warnings, warn, warn_of_failures};

/// Copy each agent's new and changed files into the archive, and do nothing else
#[derive(clap::Args)]
pub struct Args {
    /// Copy only this conversation, given by its full id
    conversation: Option<String>,
    /// Print the plan, and copy nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report, or each step of the plan, as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_archive()?;
        if self.dry_run {
            let mut plan = archive.plan_mirror(self.conversation.as_deref())?;
            plan.retain(|step| step.action != Action::Skip);
            if plan.is_empty() {
                warn("nothing to do");
            }
            for step in &plan {
                if self.json {
                    context.print_json(step)?;
                } else {
                    context.print_line(&format!("{} {}", step.action, step.path))?;
                }
            }
            return Ok(());
        }
        let report = archive.mirror(self.conversation.as_deref())?;
        warn_of_failures("skipped", &report.skipped);
        print_mirror_warnings(&report);
        if self.json {
            context.print_json(&report)?;
        } else {
            context.print_line(&format_summary(&report))?;
        }
        ExitRequest::failure_if(!report.failed.is_empty())
    }
}

/// Formats the file counts of `report` as one line.
pub fn format_summary(report: &MirrorReport) -> String {
    let other_counts = [
        (report.count(Action::Extend), "extended"),
        (report.count(Action::Recopy), "recopied"),
        (report.unchanged, "unchanged"),
        (report.vanished, "now only in the archive"),
        (report.failed.len(), "failed"),
    ];
    let mut line = format!("{} copied", format_count(report.count(Action::Copy), "file"));
    for (file_count, label) in other_counts {
        if file_count > 0 {
            line += &format!(", {file_count} {label}");
        }
    }
    line
}

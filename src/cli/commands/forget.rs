use crate::util::text::format_count;
use anyhow::{Result, bail};

use crate::cli::context::{Context, confirm, warn};

/// Permanently delete a session from the archive: its files, versions, pane log, prompts and indexed text
#[derive(clap::Args)]
pub struct Args {
    /// A session id or id prefix, a name or a label. A conversation id selects only that conversation
    session: String,
    /// Also forget the forks that cannot be resumed without it
    #[arg(long)]
    with_forks: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_refreshed_archive()?;
        let plan = if self.with_forks {
            archive.plan_forget_with_forks(&self.session)?
        } else {
            archive.plan_forget(&self.session)?
        };
        let sessions = plan.sessions.iter().filter(|id| !plan.conversations.contains(id));
        let mut items: Vec<String> = sessions.map(|id| format!("session {id}")).collect();
        items.extend(plan.conversations.iter().map(|id| format!("conversation {id}")));
        let description =
            format!("{}, with {}", items.join(", "), format_count(plan.files.len(), "archived file"));
        if !self.yes {
            warn(&format!("this deletes {description}, and cannot be undone"));
            if plan.files.iter().any(|path| path.is_snapshot_file()) {
                warn(
                    "they include its snapshots and whatever `undo` saved, which may be the only copy of your files",
                );
            }
            if !confirm("Forget?")? {
                bail!("nothing was forgotten; --yes skips the confirmation");
            }
        }
        archive.forget(&plan)?;
        context.print_line(&format!("Forgot {description}."))?;
        let forks = plan.forks.iter().map(|fork| format!("conversation {fork} holds copies of its entries"));
        let shared =
            plan.shared_files.iter().map(|file| format!("{file}, which another conversation uses too"));
        let hosts = plan.kept_on.iter().map(|host| format!("host {host} has its own copy"));
        let mut remaining: Vec<String> = forks.chain(shared).chain(hosts).collect();
        if plan.unattributed_line_count > 0 {
            let lines = format_count(plan.unattributed_line_count, "incomplete line");
            remaining.push(format!("{lines} of history.jsonl that cannot be attributed to any conversation"));
        }
        for item in remaining {
            context.print_line(&format!("Still in the archive: {item}."))?;
        }
        for file in &plan.source_files {
            context.print_line(&format!("Still at its source: {}", file.display()))?;
        }
        super::sync::print_store_reminder(context)
    }
}

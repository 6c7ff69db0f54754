use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use crate::agents::registry::Agent;
use crate::archive::Archive;
use crate::error::ArchiveError;
use crate::index::query::Query;
use crate::index::selector::Target;
use crate::model::verdict::State;
use crate::operations::restore::resume::ResumeOptions;
use crate::operations::restore::resume::ResumePlan;
use crate::output::terminal::sanitize_line;
use crate::recording::Launch;
use crate::redaction::catalog::SecretCatalog;
use crate::redaction::reader::RedactingReader;
use crate::util::command::Argument::{Literal, Path};
use crate::util::command::format_command;
use crate::util::text::{quote_shell_path, quote_shell_word};
use anyhow::{Context as _, Result, bail};

use super::{restore, run};
use crate::cli::context::{
    Context, ExitRequest, UsageError, create_enum_parser, parse_filter, warn, warn_of_unreadable_files,
};
use crate::cli::export_options::render_brief;
use crate::cli::tui;

/// How long the warning about a fallback directory is shown before the agent takes over the terminal.
const WARNING_DELAY: Duration = Duration::from_secs(2);

/// Resume a conversation in its agent and its current working directory, restoring its files if needed
#[derive(clap::Args, Default)]
#[command(after_help = "\
Examples:
  xa-archive resume 3f2a -- --model opus
  xa-archive resume 3f2a --fresh --in ~/code/shop
  xa-archive resume --all \"ended_by=reboot,signal,terminal_lost gone>1d\" --dry-run")]
pub struct Args {
    /// A session id or id prefix, a name, a label or a conversation id; with --all, a filter [default: choose
    /// in `browse`]
    #[arg(required_if_eq("all", "true"), value_name = "SESSION|FILTER")]
    selector: Vec<String>,
    /// Resume every ended session that matches the filter and has not been resumed, each in its own detached
    /// tmux session
    #[arg(long)]
    all: bool,
    /// Start in this directory [default: the conversation's current working directory]
    #[arg(long = "in", value_name = "DIR", conflicts_with = "all")]
    pub directory: Option<PathBuf>,
    /// Start a new conversation from its brief, which `show --brief` prints
    #[arg(long)]
    pub fresh: bool,
    /// With --fresh: the agent to start. A different agent gets the brief with secrets masked
    /// [default: the conversation's agent]
    #[arg(long, requires = "fresh", value_parser = create_enum_parser::<Agent>())]
    agent: Option<Agent>,
    /// Print the new session's id and return, leaving it running
    #[arg(long, short)]
    detach: bool,
    /// Print the command without running it
    #[arg(long)]
    dry_run: bool,
    /// Additional arguments for the agent
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        if self.selector.is_empty() {
            return tui::open_browser("", self, tui::SESSION_REQUIRED_MESSAGE, context);
        }
        if !self.all {
            let [selector] = &self.selector[..] else {
                bail!(UsageError("specify one session, or use --all with a filter".into()))
            };
            let mut archive = context.open_refreshed_archive()?;
            let target = archive.resolve(selector)?;
            return self.resume(&mut archive, &target, self.directory.clone(), context);
        }
        let query = Query { filter: parse_filter(&self.selector)?, ..Query::default() };
        let mut archive = context.open_refreshed_archive()?;
        let mut seen_conversations = HashSet::new();
        let mut has_failed = false;
        for row in archive.query(&query)? {
            let should_resume = row.resumable
                && row.state != State::Live
                && !archive.was_resumed(&row)?
                && seen_conversations.insert(row.record.claude_session_id.clone());
            if !should_resume {
                continue;
            }
            match self.resume(&mut archive, &row.target(), None, context) {
                Ok(()) => archive.skip_mirror_scans(),
                // Running the same command twice starts nothing twice.
                Err(error) if matches!(error.downcast_ref(), Some(ArchiveError::Live(_))) => {}
                Err(error) => {
                    warn(&format!("{}: {error:#}", row.record.id));
                    has_failed = true;
                }
            }
        }
        if seen_conversations.is_empty() {
            warn(
                "nothing to resume: every matching session is live, has no transcript or was already resumed",
            );
        }
        ExitRequest::failure_if(has_failed)
    }

    /// Prepares a new conversation from the brief of `target`. Masks the brief if it goes to a different
    /// agent.
    fn prepare_fresh_start(
        &self,
        archive: &mut Archive,
        target: &Target,
        options: &ResumeOptions,
    ) -> Result<ResumePlan> {
        let original_agent = archive.resolve_conversation(target)?.agent;
        let agent = self.agent.unwrap_or(original_agent);
        let mut catalog = (agent != original_agent).then(SecretCatalog::default);
        let brief = render_brief(&RedactingReader::open(archive, catalog.as_mut())?, target)?;
        Ok(archive.prepare_fresh(target, agent, &brief, options)?)
    }

    /// Starts the agent on the conversation of `target`, in `directory` if one is given. With `--dry-run`, prints
    /// the command instead.
    pub fn resume(
        &self,
        archive: &mut Archive,
        target: &Target,
        directory: Option<PathBuf>,
        context: &mut Context,
    ) -> Result<()> {
        let options = ResumeOptions { directory, dry_run: self.dry_run };
        let plan = if self.fresh {
            self.prepare_fresh_start(archive, target, &options)?
        } else {
            archive.prepare_resume_with(target, &options)?
        };
        let directory = quote_shell_path(&plan.cwd.to_string_lossy());
        let detach = self.detach || self.all;
        let action = if self.dry_run { "would start" } else { "starting" };
        warn(&format!("{action} in {directory}, {}", plan.working_directory.describe_reason()));
        restore::print_warnings(&plan.report);
        warn_of_unreadable_files(&context.unreadable);
        let command = [plan.command, self.arguments.clone()].concat();
        if self.dry_run {
            let words: Vec<String> =
                command.iter().map(|word| quote_shell_word(&word.to_string_lossy())).collect();
            let suffix = if plan.restored { ", after restoring it" } else { "" };
            let change_directory = format_command(&[Literal("cd"), Path(&plan.cwd.to_string_lossy())]);
            // A newline in the id would end the comment.
            let session = sanitize_line(&plan.session);
            let command = words.join(" ");
            return context
                .print_line(&format!("{change_directory} && {command}  # continues {session}{suffix}"));
        }
        if plan.working_directory.is_fallback() && !detach && io::stderr().is_terminal() {
            std::thread::sleep(WARNING_DELAY);
        }
        let tmux_sessions = crate::platform::tmux::live_sessions();
        let is_recorded = !context.config.is_read_only();
        if !is_recorded {
            warn("the archive is read-only, so the new session is not recorded in it");
        }
        let name = plan.name.filter(|name| tmux_sessions.iter().flatten().all(|live| live.name != *name));
        let resumes = Some((plan.session, (!self.fresh).then_some(plan.conversation)));
        let launch = Launch { name, cwd: plan.cwd, command, resumes };
        // Without tmux the agent can still run in this terminal, and hooks will record it.
        if (tmux_sessions.is_err() || !is_recorded) && !detach {
            return Err(launch.exec_here())
                .context(format!("could not start `{}` from PATH", launch.command[0].display()));
        }
        run::start_session(launch, detach, context)
    }
}

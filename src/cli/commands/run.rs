use std::ffi::OsString;
use std::io::Write;

use crate::archive::Archive;
use crate::output::terminal;
use crate::platform::tmux;
use crate::recording::{Launch, propagate_exit};
use crate::util::command::Argument::{Literal, OptionValue};
use crate::util::command::format_command;
use anyhow::{Context as _, Result};

use crate::cli::context::{Context, ExitRequest, warn, warn_of_failures};

/// Start an agent, with its screen and exit status recorded
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  xa-archive run --name nightly --detach -- claude -p \"Fix the failing tests\""
)]
pub struct Args {
    /// The name of the session, and of its tmux session
    #[arg(long)]
    name: Option<String>,
    /// Print the session's id and return, leaving it running
    #[arg(long, short)]
    detach: bool,
    /// Run the command in place, passing on its streams and signals. The default where tmux is not installed
    #[arg(long, conflicts_with = "detach")]
    no_tmux: bool,
    /// The command to run
    #[arg(trailing_var_arg = true, default_value = "claude")]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let cwd = std::env::current_dir().context("the current directory")?;
        let launch = Launch { name: self.name.clone(), cwd, command: self.command.clone(), resumes: None };
        if self.no_tmux || !self.detach && !tmux::is_installed() {
            return run_in_place(&launch, context);
        }
        start_session(launch, self.detach, context)
    }
}

/// Runs `launch` as a child process, archives the session, and exits as the child did. The ingest is not left to
/// a background process, which would end with a CI job's container.
fn run_in_place(launch: &Launch, context: &Context) -> Result<()> {
    let (exit, output_error, config) = launch.run_in_place(&context.config)?;
    if let Some(error) = &output_error {
        warn(&format!("could not write the command's output: {error}"));
    }
    let ingest = || {
        let mut archive = Archive::open(config.clone())?;
        archive.show_progress();
        archive.register_hook_environment()?;
        archive.ingest()
    };
    // The streams belong to the command, so only a failure is printed.
    match ingest() {
        Ok(report) => warn_of_failures("could not archive", &report.mirror.failed),
        Err(error) => warn(&format!("the session was not archived: {error}")),
    }
    // The command has not seen the error, or has seen only a closed pipe.
    if output_error.is_some() && (exit.status == Some(0) || exit.signal == Some(libc::SIGPIPE)) {
        return ExitRequest::from_status(1);
    }
    ExitRequest::from_status(propagate_exit(&exit))
}

/// Starts `launch` in tmux. Unless `detach` is set, attaches to it and exits with the status of its command.
pub fn start_session(launch: Launch, detach: bool, context: &mut Context) -> Result<()> {
    let launched = launch.start(&context.config)?;
    if detach {
        return context.print_line(&launched.id);
    }
    let Some(status) = launched.attach()? else {
        let command = format_command(&[Literal("tmux attach"), OptionValue("-t", &launched.name)]);
        warn(&format!("session {} is running; {command}", launched.id));
        return Ok(());
    };
    if let Some(screen) = launched.read_final_screen() {
        context.out.write_all(terminal::render_screen(&screen).as_bytes())?;
    }
    ExitRequest::from_status(status)
}

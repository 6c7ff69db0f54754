//! The command line: a small file for each subcommand, over the library's public API.

mod args;
pub mod commands;
mod context;
mod export_options;
mod mcp;
mod retry;
mod tui;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::index::filter::FilterError;
use anyhow::{Result, ensure};

use args::{Cli, CliCommand};
use context::{Context, ExitRequest, UsageError, warn};

pub fn main() -> ExitCode {
    // SQLite's memory statistics cost a lock for each allocation. The setting is the whole process's,
    // so the library leaves it alone.
    // SAFETY: SQLite is not in use yet.
    unsafe { rusqlite::ffi::sqlite3_config(rusqlite::ffi::SQLITE_CONFIG_MEMSTATUS, 0) };
    if let Err(error) = crate::recording::HookProgram::update_copy() {
        eprintln!("xa-archive: the hooks still run an earlier release: {error}");
    }
    let arguments: Vec<_> = std::env::args_os().collect();
    let cli = match args::parse_arguments(&arguments) {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr()
                && args::find_subcommand(&arguments).is_some_and(|(_, subcommand)| subcommand == "hook") =>
        {
            return crate::cli::commands::hook::log_argument_error(&arguments, &error);
        }
        Err(error) => error.exit(),
    };
    if let CliCommand::Hook { agent } = cli.subcommand {
        return crate::cli::commands::hook::run(&cli.globals, agent);
    }
    let result = Context::new(&cli.globals).and_then(|mut context| {
        let result = retry::retry_if_index_damaged(
            &mut context,
            |context| run_subcommand(&cli, context),
            reset_for_retry,
        );
        let has_damage = context::warn_of_unreadable_files(&context.unreadable);
        if has_damage
            && prints_damaged_text(&cli.subcommand)
            && result.as_ref().err().is_none_or(is_broken_pipe)
        {
            return ExitRequest::from_status(1);
        }
        result
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    if let Some(ExitRequest(status)) = error.downcast_ref() {
        return ExitCode::from(*status);
    }
    if is_broken_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    warn(&format!("{error:#}"));
    ExitCode::from(if error.is::<UsageError>() || error.is::<FilterError>() { 2 } else { 1 })
}

/// Whether `subcommand` prints what is left of a damaged file. The others print a placeholder instead.
fn prints_damaged_text(subcommand: &CliCommand) -> bool {
    matches!(
        subcommand,
        CliCommand::Show(_)
            | CliCommand::Browse(_)
            | CliCommand::File(_)
            | CliCommand::Report(_)
            | CliCommand::Export(_)
    )
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Discards the index and the buffered output. Fails if any output was already written, since a retry would
/// print it twice.
fn reset_for_retry(context: &mut Context) -> Result<()> {
    context.open_archive()?.discard_index()?;
    ensure!(!context.out.get_ref().has_written, "the output is incomplete; run the command again");
    drop(std::mem::replace(&mut context.out, context::create_stdout_writer()).into_parts());
    Ok(())
}

fn run_subcommand(cli: &Cli, context: &mut Context) -> Result<()> {
    let result = match &cli.subcommand {
        CliCommand::Status(subcommand) => subcommand.run(context),
        CliCommand::Query(subcommand) => subcommand.run(context),
        CliCommand::Search(subcommand) => subcommand.run(context),
        CliCommand::Browse(subcommand) => subcommand.run(context),
        CliCommand::Info(subcommand) => subcommand.run(context),
        CliCommand::Show(subcommand) => subcommand.run(context),
        CliCommand::File(subcommand) => subcommand.run(context),
        CliCommand::Stats(subcommand) => subcommand.run(context),
        CliCommand::Sql(subcommand) => subcommand.run(context),
        CliCommand::Sync(subcommand) => subcommand.run(context),
        CliCommand::Report(subcommand) => subcommand.run(context),
        CliCommand::Export(subcommand) => subcommand.run(context),
        CliCommand::Mcp(subcommand) => subcommand.run(context),
        CliCommand::Ingest(subcommand) => subcommand.run(context),
        CliCommand::Mirror(subcommand) => subcommand.run(context),
        CliCommand::Reconcile(subcommand) => subcommand.run(context),
        CliCommand::Check(subcommand) => subcommand.run(context),
        CliCommand::Label(subcommand) => subcommand.run(context),
        CliCommand::Hide(subcommand) => subcommand.run(context),
        CliCommand::Secrets(subcommand) => subcommand.run(context),
        CliCommand::Undo(subcommand) => subcommand.run(context),
        CliCommand::Forget(subcommand) => subcommand.run(context),
        CliCommand::Restore(subcommand) => subcommand.run(context),
        CliCommand::Resume(subcommand) => subcommand.run(context),
        CliCommand::Setup(subcommand) => subcommand.run(context),
        CliCommand::Run(subcommand) => subcommand.run(context),
        CliCommand::Completions(subcommand) => subcommand.run(context),
        CliCommand::Man(subcommand) => subcommand.run(context),
        CliCommand::Supervise { fifo } => ExitRequest::from_status(crate::recording::supervise(fifo)?),
        CliCommand::TakeSnapshot { request } => crate::cli::commands::hook::take_snapshot(context, request),
        CliCommand::BackgroundIngest { conversation: Some(id), .. } => {
            crate::cli::commands::hook::mirror_in_background(context, id)
        }
        CliCommand::BackgroundIngest { after, .. } => {
            crate::cli::commands::hook::ingest_in_background(context, *after)
        }
        CliCommand::Hook { .. } => unreachable!("a hook never gets this far"),
    };
    result.and(context.out.flush().map_err(Into::into))
}

//! Defines and parses the command line.

use crate::agents::registry::Agent;
use crate::config::expand_path;
use crate::error::ArchiveError;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::ArchiveConfig;
use clap::{Args as _, Command, CommandFactory, Parser, Subcommand};

use super::commands::{
    check, export, file, forget, info, ingest, manual, mirror, overlay, query, reconcile, report, restore,
    resume, run, search, secrets, setup, show, sql, stats, status, sync, undo,
};
use super::context::create_enum_parser;
use super::{mcp, tui};

/// clap cannot group subcommands, so this template lists the groups and a test checks that it is complete.
const HELP_TEMPLATE: &str = "\
{about}

{usage-heading} {usage}

Monitor:
  status       Show the sessions that need attention

Find:
  search       Search the text of all conversations
  browse       Search, read and resume conversations interactively
  query        List sessions, newest first (the default)

Inspect:
  info         Show why a session ended, and what to do next
  show         Print a conversation, or a session's last screen
  stats        Show totals of sessions, tokens and cost
  sql          Run read-only SQL on the index

Recover:
  resume       Resume a conversation, restoring its files if needed
  undo         Put back the files that a session changed, however it changed them
  file         List a file's versions, print one, or show which session wrote a line
  restore      Restore a conversation's files to the agent's directory

Record:
  setup        Install hooks that record every session
  ingest       Archive and index new and changed files
  run          Start an agent in tmux, with its screen and exit status recorded

Share:
  sync         Push to a directory or bucket, and pull the other machines' sessions
  report       Write a self-contained HTML report
  export       Export sessions as Markdown, JSONL or Parquet
  mcp          Run a read-only MCP server on stdio

Maintain:
  check        Verify the archive, and optionally repair it
  label        Set a session's label
  hide         Hide a session from listings
  secrets      List the keys, tokens and passwords in the archive
  forget       Permanently delete a session from the archive
  completions  Print a shell's completion script
  man          Write the manual pages

Options:
{options}

Examples:
  xa-archive ingest
  xa-archive status
  xa-archive query \"unfinished created>7d\"
  xa-archive search connection refused
  xa-archive info
  xa-archive resume --all \"ended_by=reboot,signal,terminal_lost gone>1d\"
";

/// The flight recorder for coding agents
#[derive(Parser)]
#[command(name = "xa-archive", version, help_template = HELP_TEMPLATE, max_term_width = 100)]
pub struct Cli {
    #[command(flatten)]
    pub globals: GlobalOptions,
    #[command(subcommand)]
    pub subcommand: CliCommand,
}

#[derive(clap::Args, Default)]
pub struct GlobalOptions {
    /// The archive's directory [default: $XA_STATE_DIR, else ~/.xa]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub state_dir: Option<PathBuf>,
    /// Claude Code's directory [default: $XA_CLAUDE_HOME, $CLAUDE_CONFIG_DIR, else ~/.claude]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub claude_dir: Option<PathBuf>,
    /// Codex's directory [default: $CODEX_HOME, else ~/.codex unless --claude-dir is given]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub codex_dir: Option<PathBuf>,
    /// An agent's directory, such as codex=~/work/.codex; repeat it for several agents
    #[arg(long = "source", global = true, value_name = "AGENT=DIR", display_order = 100, value_parser = parse_source)]
    pub sources: Vec<(Agent, PathBuf)>,
    /// Use the existing index without updating it first
    #[arg(long, global = true, display_order = 100)]
    pub no_refresh: bool,
    /// How long a working session must be inactive to count as `stalled` [default: 10m]
    #[arg(long, global = true, value_name = "TIME", display_order = 100, value_parser = parse_duration)]
    pub stalled_after: Option<Duration>,
}

fn parse_duration(input: &str) -> Result<Duration, &'static str> {
    let seconds = || Duration::try_from_secs_f64(input.parse().ok()?).ok();
    humantime::parse_duration(input).ok().or_else(seconds).ok_or("not a duration; try 90s, 10m or 2h")
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum CliCommand {
    Status(status::Args),
    Query(query::Args),
    Search(search::Args),
    Browse(tui::Args),
    Info(info::Args),
    Show(show::Args),
    File(file::Args),
    Stats(stats::Args),
    Sql(sql::Args),
    Sync(sync::Args),
    Report(report::Args),
    Export(export::Args),
    Mcp(mcp::Args),
    Setup(setup::Args),
    Run(run::Args),
    Ingest(ingest::Args),
    #[command(hide = true)]
    Mirror(mirror::Args),
    #[command(hide = true)]
    Reconcile(reconcile::Args),
    /// Record the hook call whose JSON is on stdin; prints nothing and always exits with status 0
    #[command(hide = true)]
    Hook {
        /// The agent of a payload that has no `transcript_path`
        #[arg(long, value_name = "ID", value_parser = create_enum_parser::<Agent>())]
        agent: Option<Agent>,
    },
    Resume(resume::Args),
    Restore(restore::Args),
    Check(check::Args),
    Label(overlay::Label),
    Hide(overlay::Hide),
    Secrets(secrets::Args),
    Undo(undo::Args),
    Forget(forget::Args),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(hide = true)]
    Supervise {
        fifo: PathBuf,
    },
    #[command(hide = true)]
    TakeSnapshot {
        request: String,
    },
    #[command(hide = true)]
    BackgroundIngest {
        after: Option<i32>,
        #[arg(long)]
        conversation: Option<String>,
    },
}

/// Parses the command line, in which the subcommand `query` may be left out.
pub fn parse_arguments(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let mut arguments = arguments.to_vec();
    let is_filter = |argument: &str| {
        argument.contains(['=', '~', '<', '>', ' '])
            || argument.parse::<crate::index::filter::Field>().is_ok()
            || argument == "not"
    };
    match find_subcommand(&arguments) {
        Some((_, argument @ ("list" | "ls"))) => {
            let message = format!("there is no `{argument}`; `xa-archive query` lists sessions\n");
            return Err(clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, message));
        }
        Some((index, "search")) => arguments = move_search_text_last(&arguments, index + 1),
        Some((_, argument))
            if CliCommand::has_subcommand(argument)
                || ["help", "-h", "--help", "-V", "--version"].contains(&argument) => {}
        Some((_, argument)) if !argument.starts_with('-') && !is_filter(argument) => {}
        _ => arguments.insert(1.min(arguments.len()), "query".into()),
    }
    Cli::try_parse_from(arguments)
}

impl GlobalOptions {
    /// The directories that these options and the environment name.
    pub fn resolve_config(&self) -> crate::error::Result<ArchiveConfig> {
        let mut directories = self.collect_directories()?;
        let mut config =
            ArchiveConfig::from_env(directories.remove(&Agent::default()), self.state_dir.clone())?;
        for (agent, directory) in directories {
            config.set_directory(agent, expand_path(directory)?);
        }
        Ok(config)
    }

    /// The directory that these options give for each agent.
    pub fn collect_directories(&self) -> crate::error::Result<BTreeMap<Agent, PathBuf>> {
        let shorthands = [(Agent::Claude, &self.claude_dir), (Agent::Codex, &self.codex_dir)];
        let shorthands =
            shorthands.into_iter().filter_map(|(agent, directory)| Some((agent, directory.clone()?)));
        let mut directories = BTreeMap::new();
        for (agent, directory) in shorthands.chain(self.sources.iter().cloned()) {
            if let Some(other) =
                directories.insert(agent, directory.clone()).filter(|other| *other != directory)
            {
                return Err(ArchiveError::ConflictingDirectories {
                    agent: agent.name(),
                    first: other,
                    second: directory,
                });
            }
        }
        Ok(directories)
    }
}

fn parse_source(argument: &str) -> Result<(Agent, PathBuf), String> {
    let agent_names = Agent::ALL.map(Agent::as_str).join(", ");
    let Some((name, directory)) = argument.split_once('=').filter(|(_, directory)| !directory.is_empty())
    else {
        return Err(format!("expected AGENT=DIR, where AGENT is one of: {agent_names}"));
    };
    let agent =
        name.parse().map_err(|_| format!("`{name}` is not a supported agent; use one of: {agent_names}"))?;
    Ok((agent, directory.into()))
}

/// Returns the index and text of the first of `arguments` after the global options.
pub fn find_subcommand(arguments: &[OsString]) -> Option<(usize, &str)> {
    let globals = GlobalOptions::augment_args(Command::new(""));
    let mut index = 1;
    loop {
        let argument = arguments.get(index)?.to_str().unwrap_or("");
        let Some(length) = count_option_arguments(&globals, argument) else { return Some((index, argument)) };
        index += length;
    }
}

/// If `argument` is a long option of `command`, returns how many arguments it takes up, including its value.
fn count_option_arguments(command: &Command, argument: &str) -> Option<usize> {
    let name = argument.strip_prefix("--")?.split('=').next()?;
    let option = command.get_arguments().find(|option| option.get_long() == Some(name))?;
    Some(1 + usize::from(option.get_action().takes_values() && !argument.contains('=')))
}

/// Reorders the `arguments` from `first_index` on so that the search text follows `--`. Users search for
/// flags, so every argument that is not an option of `search` is text.
fn move_search_text_last(arguments: &[OsString], first_index: usize) -> Vec<OsString> {
    let command = GlobalOptions::augment_args(search::Args::augment_args(Command::new("")));
    let is_number = |argument: &str| argument.parse::<usize>().is_ok();
    let mut options = arguments[..first_index].to_vec();
    let mut text = vec![OsString::from("--")];
    let mut rest = arguments[first_index..].iter().cloned().peekable();
    while let Some(argument) = rest.next() {
        let input = argument.to_string_lossy().into_owned();
        match count_option_arguments(&command, &input) {
            _ if input == "--" => text.extend(&mut rest),
            Some(length) => options.extend([argument].into_iter().chain(rest.by_ref().take(length - 1))),
            None if input == "--help" || input == "-h" => options.push(argument),
            // `ls -l` is text, and `-l 5` a limit.
            None if input == "-l" && rest.peek().and_then(|next| next.to_str()).is_some_and(is_number) => {
                options.extend([argument].into_iter().chain(rest.next()))
            }
            None if input.strip_prefix("-l").is_some_and(|rest| is_number(rest.trim_start_matches('='))) => {
                options.push(argument)
            }
            None => text.push(argument),
        }
    }
    [options, text].concat()
}

pub fn build_command() -> Command {
    Cli::command()
}

#[cfg(test)]
mod tests {
    #[test]
    fn subcommand_is_found_after_any_global_option() {
        for option in ["--no-refresh", "--codex-dir x", "--codex-dir=x", "--stalled-after 5m --state-dir=x"] {
            let arguments: Vec<_> =
                format!("xa-archive {option} search ls").split(' ').map(Into::into).collect();
            assert_eq!(super::find_subcommand(&arguments), Some((arguments.len() - 2, "search")));
        }
    }

    #[test]
    fn help_lists_every_subcommand() {
        let command = super::build_command();
        for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
            assert!(
                super::HELP_TEMPLATE.contains(&format!("\n  {} ", subcommand.get_name())),
                "{} is missing",
                subcommand.get_name()
            );
        }
        command.debug_assert();
    }
}

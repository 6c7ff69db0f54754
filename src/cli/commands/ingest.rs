use std::path::PathBuf;

use crate::archive::Archive;
use crate::ingest::ownership::NewHost;
use crate::ingest::report::IngestReport;
use crate::operations::notifications::NotificationKind;
use crate::util::text::format_count;
use anyhow::{Result, bail};

use super::{mirror, watch};
use crate::cli::context::{
    Context, ExitRequest, create_enum_parser, print_ingest_warnings, warn, warn_of_failures,
};

/// Archive and index each agent's new and changed files, and record which sessions have ended
#[derive(clap::Args)]
pub struct Args {
    /// Rebuild the index from the archive's files
    #[arg(long)]
    rebuild: bool,
    /// Import from DIR, another machine's archive or agent directory, as host NAME on this and every later
    /// ingest
    #[arg(long, value_name = "NAME=DIR", value_parser = parse_host_source)]
    from: Vec<(String, PathBuf)>,
    /// With --from: import now, without remembering DIR. DIR may also be a stream-json log, or a directory of
    /// many artifacts
    #[arg(long, requires = "from", conflicts_with = "rebuild")]
    once: bool,
    /// Stop importing from the directory of host NAME, and keep what was archived
    #[arg(long, value_name = "NAME", num_args = 1..)]
    remove_source: Vec<String>,
    /// Bind a moved archive to this machine and its agent directories
    #[arg(long)]
    adopt: bool,
    /// Keep running, and ingest whenever something changes
    #[arg(long)]
    watch: bool,
    /// With --watch: run a shell command once per event, with the session's `info --json` on stdin
    #[arg(long, value_name = "CMD", requires = "watch")]
    exec: Option<String>,
    /// With --exec: the events that trigger the command
    #[arg(long, value_name = "A,B", requires = "exec", value_delimiter = ',', default_value = "ended")]
    #[arg(value_parser = create_enum_parser::<NotificationKind>())]
    on: Vec<NotificationKind>,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

/// Parses `NAME=DIR`.
fn parse_host_source(input: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, directory) = input.split_once('=').ok_or("expected NAME=DIR")?;
    // Shells do not expand `~` after `=`.
    let in_home = directory.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    Ok((name.into(), in_home.unwrap_or(directory.into())))
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut archive = context.open_archive()?;
        if self.adopt {
            archive.adopt()?;
        }
        if !self.remove_source.is_empty() {
            archive.remove_sources(&self.remove_source)?;
        }
        if !self.once {
            add_hosts(&mut archive, &self.from)?;
        }
        let report = if self.once {
            archive.import_once(&self.from)?
        } else if self.rebuild {
            archive.rebuild()?
        } else {
            archive.ingest()?
        };
        let result = print_report(&report, context, self.json);
        if self.watch && result.as_ref().err().is_none_or(|error| error.is::<ExitRequest>()) {
            return watch::run(archive, context, self.exec.as_deref(), &self.on);
        }
        result
    }
}

/// Registers each directory of `sources` under its host name. Registers none if one is invalid.
fn add_hosts(archive: &mut Archive, sources: &[(String, PathBuf)]) -> Result<()> {
    for (name, directory) in sources {
        if directory.is_file() {
            bail!("{} is not a directory; --once imports a stream-json log", directory.display());
        }
        NewHost::new(&archive.state, name, directory)?;
    }
    for (name, directory) in sources {
        if let Some(previous) = archive.add_host(name, directory)? {
            let previous = previous.display();
            warn(&format!(
                "host `{name}` is no longer read from {previous}; the files already imported are kept"
            ));
        }
        for nested_host in std::fs::read_dir(directory.join("hosts")).into_iter().flatten().flatten() {
            warn(&format!(
                "{} is a separate host; import it with its own --from",
                nested_host.path().display()
            ));
        }
    }
    Ok(())
}

/// Prints the warnings and a one-line summary of `report`. Returns exit status 1 if a file failed.
pub fn print_report(report: &IngestReport, context: &mut Context, json: bool) -> Result<()> {
    let has_files = report.mirror.changed.len() + report.mirror.unchanged > 0;
    if !has_files && !context.config.agent_directories().any(|(_, directory)| directory.is_dir()) {
        warn(&format!(
            "no agent's directory exists, such as {}; --source AGENT=DIR names one",
            context.config.claude_dir.display()
        ));
    }
    warn_of_failures("skipped", &report.mirror.skipped);
    print_ingest_warnings(report);
    if json {
        context.print_json(report)?;
    } else {
        context.print_line(&format_summary(report))?;
    }
    ExitRequest::failure_if(!report.mirror.failed.is_empty())
}

fn format_summary(report: &IngestReport) -> String {
    let mirrored = mirror::format_summary(&report.mirror);
    let indexed = report.indexed;
    let events = format_count(report.events, "log event");
    let verdicts = format_count(report.verdicts, "session ending");
    format!("{mirrored}; {indexed} indexed; {events} read; {verdicts} classified")
}

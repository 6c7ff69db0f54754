//! What every subcommand needs: the configuration, the archive, stdout and warnings.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::str::FromStr;
use std::time::Duration;

use crate::agents::registry::Agent;
use crate::archive::Archive;
use crate::config::ArchiveConfig;
use crate::error::ArchiveError;
use crate::index::filter::Filter;
use crate::ingest::report::IngestReport;
use crate::output::table::Format;
use crate::output::terminal::{sanitize_block, to_json_line};
use crate::recording::health::Recording;
use crate::storage::listing::Failure;
use crate::storage::mirror::MirrorReport;
use crate::storage::plan::Action;
use crate::util::text::format_count;
use crate::views::unreadable::UnreadableFiles;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use strum::VariantNames;

use super::args::GlobalOptions;
use super::retry::TrackedStdout;

pub struct Context {
    pub config: ArchiveConfig,
    pub out: BufWriter<TrackedStdout>,
    pub no_refresh: bool,
    stalled_after: Option<Duration>,
    pub unreadable: UnreadableFiles,
}

impl Context {
    pub fn new(globals: &GlobalOptions) -> Result<Self> {
        let config = globals.resolve_config()?;
        for agent in globals.collect_directories()?.into_keys().filter(|agent| *agent != Agent::default()) {
            let Some(directory) = config.get_directory(agent) else { continue };
            let profile = agent.profile();
            let path = directory.display();
            let option =
                profile.directory_option.filter(|_| globals.sources.is_empty()).unwrap_or("--source");
            if !directory.is_dir() {
                warn(&format!("{path} does not exist; {option} names {}'s directory", profile.name));
            } else if profile.transcript_directories.iter().any(|name| directory.ends_with(name)) {
                warn(&format!(
                    "{option} names {}'s directory, such as ~/{}, and not {path}",
                    profile.name, profile.default_directory
                ));
            }
        }
        let GlobalOptions { no_refresh, stalled_after, .. } = *globals;
        Ok(Self {
            config,
            out: create_stdout_writer(),
            unreadable: UnreadableFiles::default(),
            no_refresh,
            stalled_after,
        })
    }

    /// Opens the archive with the global options applied. Does not update its index.
    pub fn open_archive(&self) -> Result<Archive> {
        let mut archive = Archive::open(self.config.clone())?;
        archive.show_progress();
        if let Some(threshold) = self.stalled_after {
            archive.set_stalled_after(threshold)?;
        }
        archive.set_unreadable_files(self.unreadable.clone());
        Ok(archive)
    }

    /// Opens and refreshes the archive for a subcommand that reads it. Warns if recording has stopped.
    pub fn open_refreshed_archive(&self) -> Result<Archive> {
        let archive = self.open_refreshed_without_warning()?;
        if let Some(reason) = Recording::find_stop_reason(&self.config) {
            warn(&format!("recording has stopped: {reason}"));
        }
        Ok(archive)
    }

    /// Opens and refreshes the archive, for a subcommand that reports the recording state itself.
    pub fn open_refreshed_without_warning(&self) -> Result<Archive> {
        let mut archive = self.open_archive()?;
        refresh_archive(&mut archive, self.no_refresh)?;
        Ok(archive)
    }

    /// Prints `line` to stdout with control characters removed, since it may contain archived text.
    pub fn print_line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.out, "{}", sanitize_block(line))?)
    }

    pub fn print_json(&mut self, value: &impl Serialize) -> Result<()> {
        Ok(writeln!(self.out, "{}", to_json_line(value))?)
    }
}

/// Refreshes `archive` and prints its warnings. With `no_refresh`, only builds a missing index.
pub fn refresh_archive(archive: &mut Archive, no_refresh: bool) -> Result<()> {
    let report = if no_refresh { archive.ensure_indexed()? } else { archive.refresh()? };
    print_ingest_warnings(&report);
    Ok(())
}

pub fn create_stdout_writer() -> BufWriter<TrackedStdout> {
    BufWriter::with_capacity(32 << 10, TrackedStdout::default())
}

/// The choice of a table, JSON or CSV.
#[derive(clap::Args)]
pub struct FormatOptions {
    /// Print one JSON object per line
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV with a header row
    #[arg(long)]
    csv: bool,
}

impl FormatOptions {
    pub fn format(&self) -> Format {
        match (self.json, self.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Csv,
            _ => Format::Table,
        }
    }
}

/// An invalid command line. The process exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// An error that makes the process exit with this status and print no message.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct ExitRequest(pub u8);

impl ExitRequest {
    /// Returns `Ok` if `status` is 0, and otherwise the error that exits with it.
    pub fn from_status(status: i32) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(Self(status as u8).into()) }
    }

    pub fn failure_if(failed: bool) -> Result<()> {
        Self::from_status(failed.into())
    }
}

/// Parses a filter that may be split over several `arguments`.
pub fn parse_filter(arguments: &[String]) -> Result<Filter> {
    Ok(Filter::parse(&arguments.join(" "), crate::platform::fs::now())?)
}

/// Creates a clap parser for the variant names of `T`, which the help then lists.
pub fn create_enum_parser<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// Prints `text` to stderr after the program's name, with control characters removed.
pub fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "xa-archive: {}", sanitize_block(text));
}

/// Prints `empty_message` if `shown_count` is 0. On a terminal, warns if it reached `limit`.
pub fn warn_if_empty_or_truncated(shown_count: usize, limit: usize, empty_message: &str) {
    if shown_count == 0 {
        warn(empty_message);
    } else if shown_count == limit && io::stdout().is_terminal() {
        warn_of_truncation(limit);
    }
}

pub fn warn_of_truncation(limit: usize) {
    warn(&format!("these are the first {limit}; --limit 0 shows all"));
}

/// Prints a warning for each of `failures`: `prefix`, the path and the cause.
pub fn warn_of_failures(prefix: &str, failures: &[Failure]) {
    failures.iter().for_each(|failure| warn(&format!("{prefix} {}: {}", failure.path, failure.cause)));
}

/// Prints a warning for each damaged or unreadable file. Returns whether there was one.
pub fn warn_of_unreadable_files(unreadable: &UnreadableFiles) -> bool {
    let errors = unreadable.take_errors();
    for error in &errors {
        warn(&format_damage_warning(error));
    }
    !errors.is_empty()
}

pub fn format_damage_warning(error: &ArchiveError) -> String {
    format!("{error}; text from that file may be wrong or missing; run `xa-archive check`")
}

/// Prints the notes, failures and damaged-line count of `report` to stderr.
pub fn print_ingest_warnings(report: &IngestReport) {
    report.notes.iter().for_each(|note| warn(note));
    print_mirror_warnings(&report.mirror);
    if report.problems > 0 {
        let lines = format_count(report.problems, "damaged line");
        warn(&format!("{lines} salvaged or skipped; see xa-archive sql \"SELECT * FROM problems\""));
    }
}

/// Warns of the files that failed to archive, and of the JSONL files that were rewritten.
pub fn print_mirror_warnings(report: &MirrorReport) {
    warn_of_failures("could not archive", &report.failed);
    // Agents routinely rewrite their small JSON files.
    for step in report.changed.iter().filter(|step| step.action == Action::Recopy) {
        if step.path.as_str().ends_with(".jsonl") {
            warn(&format!("{} shrank or was rewritten; the earlier version is kept", step.path));
        }
    }
}

/// Asks `question` on stderr, and returns whether the answer on stdin is yes.
pub fn confirm(question: &str) -> std::io::Result<bool> {
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

use std::io::{self, IsTerminal, Write};

use crate::output::files::{write_line_commit, write_origin, write_versions};
use crate::output::terminal::sanitize_block;
use crate::util::text::format_count;
use crate::views::Reader;
use crate::views::files::{FileHistory, LineCommit, LineOrigin, Proof};
use anyhow::{Context as _, Result};
use serde_json::json;

use crate::cli::context::{Context, warn};

/// List a file's versions, print one, or show which session wrote a line
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xa-archive file src/app.py
  xa-archive file src/app.py --version 2 > app.old.py
  xa-archive file src/app.py:40")]
pub struct Args {
    /// The file, which may have been deleted; with :LINE, the line to trace
    #[arg(value_name = "PATH[:LINE]", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    path: String,
    /// Print the exact bytes of version N (1 is the oldest); with :LINE, the version that LINE refers to
    #[arg(long, value_name = "N")]
    version: Option<usize>,
    /// With --version: print it even if its exact bytes cannot be verified
    #[arg(long, requires = "version")]
    inexact: bool,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let archive = context.open_refreshed_archive()?;
        let (history, line) = match load_history(&archive, &self.path) {
            Err(error) => {
                return self
                    .blame_line(&archive)?
                    .map_or(Err(error), |commit| self.print_commit(None, &commit, context));
            }
            Ok(loaded) => loaded,
        };
        match (line, self.version) {
            (Some(line), version) => {
                let origin = history.line_origin(line, version, history.text_on_disk())?;
                warn_of_unknown_versions(&history);
                if !origin.written
                    && let Some(commit) = self.blame_line(&archive)?
                {
                    self.print_commit(Some(&origin), &commit, context)
                } else if self.json {
                    context.print_json(&origin)
                } else {
                    Ok(write_origin(&mut context.out, &history.path, &origin)?)
                }
            }
            (None, Some(number)) if self.json => context.print_json(&history.version(number)?),
            (None, Some(number)) => {
                let bytes =
                    if self.inexact { history.inexact_bytes(number)? } else { history.bytes(number)? };
                if history.version(number)?.proof == Proof::Text {
                    warn("its line ends and encoding were not recorded; this is UTF-8 with LF");
                }
                if io::stdout().is_terminal() {
                    context.out.write_all(sanitize_block(&String::from_utf8_lossy(&bytes)).as_bytes())?;
                } else {
                    context.out.write_all(&bytes)?;
                }
                Ok(())
            }
            (None, None) => self.print_versions(&history, context),
        }
    }

    /// Finds the session's commit that last changed the line that `PATH:LINE` names on disk.
    fn blame_line(&self, archive: &Reader) -> Result<Option<LineCommit>> {
        let Some((path, line)) = split_line_number(&self.path).filter(|_| self.version.is_none()) else {
            return Ok(None);
        };
        let Ok(path) = std::fs::canonicalize(path) else { return Ok(None) };
        Ok(archive.blame_line(&path, line)?)
    }

    /// Prints `commit`; as JSON, with the fields of `origin` if the file has recorded versions.
    fn print_commit(
        &self,
        origin: Option<&LineOrigin>,
        commit: &LineCommit,
        context: &mut Context,
    ) -> Result<()> {
        if !self.json {
            return Ok(write_line_commit(&mut context.out, commit)?);
        }
        let mut fields = origin.map_or(json!({"written": false}), |origin| json!(origin));
        fields["commit"] = json!(commit);
        context.print_json(&fields)
    }

    fn print_versions(&self, history: &FileHistory, context: &mut Context) -> Result<()> {
        let versions = history.versions()?;
        if self.json {
            for version in &versions {
                context.print_json(version)?;
            }
        } else {
            write_versions(&mut context.out, &history.path, &versions)?;
        }
        context.out.flush()?;
        if versions.is_empty() {
            warn("no complete version of the file is recorded");
        }
        warn_of_unknown_versions(history);
        Ok(())
    }
}

/// Loads the history for `input`, which is `PATH` or `PATH:LINE`, and returns it with the line number. A
/// recorded file whose own name ends in `:LINE` takes precedence.
fn load_history<'a>(archive: &'a Reader, input: &str) -> Result<(FileHistory<'a>, Option<usize>)> {
    let cwd = match std::env::current_dir() {
        Err(_) if input.starts_with('/') => "/".into(),
        cwd => cwd.context("the current directory no longer exists; give an absolute path")?,
    };
    match split_line_number(input) {
        Some((path, line)) if !archive.has_file_with_base_name(input)? => {
            Ok((archive.file_history(path, &cwd)?, Some(line)))
        }
        _ => Ok((archive.file_history(input, &cwd)?, None)),
    }
}

fn split_line_number(input: &str) -> Option<(&str, usize)> {
    input.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)))
}

fn warn_of_unknown_versions(history: &FileHistory) {
    let unknown_count = history.count_unknown_results();
    if unknown_count > 0 {
        warn(&format!(
            "the file's full content is unknown after {}; `show --diff` has the changes",
            format_count(unknown_count, "edit")
        ));
    }
}

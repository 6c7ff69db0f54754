use std::path::PathBuf;

use crate::index::query::Query;
use crate::output::html::Report;
use crate::redaction::reader::RedactingReader;
use crate::util::text::format_count;
use anyhow::Result;

use crate::cli::context::{Context, parse_filter, warn};
use crate::cli::export_options::{RedactionOptions, build_session_query, write_output};

/// Write a self-contained HTML report
#[derive(clap::Args)]
#[command(after_help = "\
The file needs no server and no network. If the filter matches one session, the report shows it
in full.

Examples:
  xa-archive report 'created>30d' -o month.html
  xa-archive report --session 5f0c7a52 -o session.html")]
pub struct Args {
    /// Include only the sessions that match this filter
    filter: Vec<String>,
    /// Report on one session in full: an id or id prefix, a name, a label or a conversation id
    #[arg(long, conflicts_with_all = ["filter", "budget"])]
    session: Option<String>,
    /// The file to write; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The maximum megabytes of transcript to include in an overview, failed sessions first
    #[arg(long, value_name = "MB", default_value_t = 10)]
    budget: u32,
    /// Include hidden sessions
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    secrets: RedactionOptions,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let mut query = Query { filter: parse_filter(&self.filter)?, all: self.all, ..Query::default() };
        let mut archive = context.open_refreshed_archive()?;
        if let Some(selector) = &self.session {
            query = build_session_query(&archive, selector)?;
        }
        let mut catalog = self.secrets.create_catalog();
        let report = Report {
            archive: &RedactingReader::open(&mut archive, catalog.as_mut())?,
            query: &query,
            caption: &self.filter.join(" "),
            budget: u64::from(self.budget) * 1_000_000,
        };
        let contents = write_output(context, Some(&self.output), |out| report.write(out))?;
        let sessions = format_count(contents.sessions, "session");
        let conversations = format_count(contents.conversations, "conversation");
        warn(&format!("wrote {}: {sessions}, {conversations} in full", self.output.display()));
        Ok(())
    }
}

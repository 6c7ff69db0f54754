use std::path::PathBuf;

use crate::index::export::Table;
use crate::index::query::Query;
use crate::output::export::Export;
use crate::redaction::reader::RedactingReader;
use anyhow::{Result, ensure};
use strum::VariantArray;

use crate::cli::context::{Context, UsageError, create_enum_parser, parse_filter, warn};
use crate::cli::export_options::{RedactionOptions, build_session_query, write_output};

/// Export sessions as Markdown, JSONL or Parquet
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xa-archive export project=billing 'created>7d' --format markdown -o billing.md
  xa-archive export --session 5f0c7a52 --format markdown
  xa-archive export --format jsonl --table tool_calls | jq .command
  xa-archive export --format parquet -o warehouse")]
pub struct Args {
    /// Export only the sessions that match this filter, and their data
    filter: Vec<String>,
    /// Export one session: an id or id prefix, a name, a label or a conversation id
    #[arg(long, conflicts_with = "filter")]
    session: Option<String>,
    /// The output format
    #[arg(long)]
    format: Format,
    /// The file to write [default: stdout]; for Parquet, the directory
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Export only these tables (JSONL and Parquet)
    #[arg(long, value_delimiter = ',', value_parser = create_enum_parser::<Table>())]
    table: Vec<Table>,
    /// The host name to export for this machine, instead of `local`
    #[arg(long, value_name = "NAME", value_parser = parse_host_name)]
    as_host: Option<String>,
    /// Include hidden sessions
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    secrets: RedactionOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Each session's postmortem and conversations, as readable text
    Markdown,
    /// The tables, one row per line
    Jsonl,
    /// The tables, partitioned into directories by host and month
    Parquet,
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let output = self.output.as_deref().filter(|path| *path != "-");
        let lacks_directory = self.format == Format::Parquet && output.is_none();
        ensure!(
            !lacks_directory,
            UsageError("Parquet output is a directory of files; specify it with -o DIR".into())
        );
        let has_stray_tables = self.format == Format::Markdown && !self.table.is_empty();
        ensure!(!has_stray_tables, UsageError("--table is for --format jsonl or parquet".into()));
        let mut query = Query { filter: parse_filter(&self.filter)?, all: self.all, ..Query::default() };
        let mut archive = context.open_refreshed_archive()?;
        if let Some(selector) = &self.session {
            query = build_session_query(&archive, selector)?;
        }
        if let Some(name) = &self.as_host
            && archive.hosts()?.contains(name)
        {
            return Err(UsageError(format!("this archive already has a host named `{name}`")).into());
        }
        if !self.filter.is_empty() && archive.query(&Query { limit: 1, ..query.clone() })?.is_empty() {
            warn("no session matches");
        }
        let mut tables = Table::VARIANTS.to_vec();
        tables.retain(|table| self.table.is_empty() || self.table.contains(table));
        // These tables have only ids, models and numbers.
        let has_text =
            tables.iter().any(|table| !matches!(table, Table::Usage | Table::SessionConversations));
        let mut catalog = self.secrets.create_catalog().filter(|_| has_text);
        let export = Export {
            archive: &RedactingReader::open(&mut archive, catalog.as_mut())?,
            query: &query,
            tables: &tables,
            local_name: self.as_host.as_deref(),
        };
        match (self.format, output) {
            (Format::Parquet, Some(directory)) => export.write_parquet(directory)?,
            (Format::Markdown, _) => write_output(context, output, |out| export.write_markdown(out))?,
            _ => write_output(context, output, |out| export.write_jsonl(out))?,
        }
        Ok(())
    }
}

fn parse_host_name(input: &str) -> Result<String, &'static str> {
    let is_valid =
        !input.is_empty() && input.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_valid { Ok(input.into()) } else { Err("use letters, digits, `.`, `_` and `-`") }
}

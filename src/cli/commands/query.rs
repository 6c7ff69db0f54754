use std::io::{self, Write};

use crate::archive::Archive;
use crate::index::filter::Field;
use crate::index::query::Query;
use crate::index::query::SessionRow;
use crate::index::query::Sort;
use crate::output::session_table::SessionTable;
use crate::output::table::{Format, RowWriter};
use crate::output::terminal::get_terminal_width;
use crate::util::text;
use anyhow::Result;
use serde_json::Value;

use crate::cli::context::{
    Context, FormatOptions, parse_filter, warn, warn_if_empty_or_truncated, warn_of_truncation,
};

/// List sessions, newest first
#[derive(clap::Args)]
#[command(after_help = "\
A filter consists of conditions such as reason=oom_killed,abrupt or cwd~billing or created>7d,
joined by spaces, and, or, not and parentheses. A dot matches the current directory's project.
An unknown field name prints the list of valid fields.

Examples:
  xa-archive query \"unfinished gone>1d\"
  xa-archive query \"command~'cargo test' not reason=clean_exit\"
  xa-archive query --count-by ended_by")]
pub struct Args {
    /// List only the sessions that match this filter [default: all]
    filter: Vec<String>,
    /// The maximum number of rows; 0 for no limit [default: 30, or no limit with --count-by]
    #[arg(long, short)]
    limit: Option<usize>,
    /// Include hidden sessions and sessions with no messages
    #[arg(long)]
    all: bool,
    /// Sort by a field; -FIELD or FIELD:desc sorts in descending order
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true, value_parser = parse_sort)]
    sort: Option<Sort>,
    /// Count the sessions for each value of a field
    #[arg(long, value_name = "FIELD", value_parser = Field::named, conflicts_with = "sort")]
    count_by: Option<Field>,
    #[command(flatten)]
    output: FormatOptions,
}

fn parse_sort(input: &str) -> Result<Sort, String> {
    let (name, descending) = split_sort_direction(input);
    Ok(Sort { field: Field::named(name)?, descending })
}

/// Splits the value of `--sort` into a field name, and whether the order is descending.
pub fn split_sort_direction(input: &str) -> (&str, bool) {
    let reversed = input.strip_prefix('-').or(input.strip_suffix(":desc"));
    (reversed.unwrap_or(input.trim_end_matches(":asc")), reversed.is_some())
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let limit = self.limit.unwrap_or(if self.count_by.is_some() { 0 } else { 30 });
        let format = self.output.format();
        let is_default_list = self.filter.is_empty() && !self.all && self.count_by.is_none();
        let query = Query {
            filter: parse_filter(&self.filter)?,
            all: self.all,
            sort: self.sort,
            limit,
            exclude_empty: is_default_list && format == Format::Table && get_terminal_width().is_some(),
            ..Query::default()
        };
        let archive = context.open_refreshed_archive()?;
        let row_count = match self.count_by {
            Some(field) => write_counts(&mut context.out, format, field, archive.count_by(&query, field)?)?,
            None => write_sessions(&mut context.out, format, &archive, &query)?,
        };
        context.out.flush()?;
        let empty_count = if query.exclude_empty { archive.count_empty_sessions()? } else { 0 };
        if empty_count > 0 {
            warn(&format!(
                "{} with no messages; --all lists them",
                text::format_count(empty_count, "more session")
            ));
        }
        if self.limit.is_none() && limit > 0 && row_count == limit {
            // The user did not set this limit, so warn even if stdout is not a terminal.
            warn_of_truncation(limit);
        } else if format == Format::Table && (row_count > 0 || empty_count == 0) {
            warn_if_empty_or_truncated(row_count, limit, "no session matches");
        }
        Ok(())
    }
}

/// Writes one row for each value of `field` with its session count. Returns the number of rows.
fn write_counts(out: impl Write, format: Format, field: Field, counts: Vec<(Value, i64)>) -> Result<usize> {
    let mut rows = RowWriter::new(out, format);
    let row_count = counts.len();
    rows.set_columns(&[field.as_str(), "count"]);
    for (value, session_count) in counts {
        rows.write_row(vec![value, session_count.into()])?;
    }
    rows.finish()?;
    Ok(row_count)
}

/// Writes the sessions that match `query`. Returns the number of rows.
fn write_sessions(out: impl Write, format: Format, archive: &Archive, query: &Query) -> Result<usize> {
    let mut row_count = 0;
    let mut write_each = |write: &mut dyn FnMut(&SessionRow) -> io::Result<()>| {
        archive.each_session(query, |row| {
            write(&row)?;
            row_count += 1;
            anyhow::Ok(())
        })
    };
    if format == Format::Table {
        let mut table = SessionTable::new(out, query.sort.map(|sort| sort.field), crate::platform::fs::now());
        write_each(&mut |row| table.session(row))?;
        table.finish()?;
    } else {
        let mut rows = RowWriter::for_sessions(out, format);
        write_each(&mut |row| rows.session(row))?;
        rows.finish()?;
    }
    Ok(row_count)
}

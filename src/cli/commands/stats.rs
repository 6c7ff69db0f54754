use std::io::Write;

use crate::index::stats::{GroupBy, Stats, StatsField, StatsQuery};
use crate::output::table::{Format, RowWriter};
use crate::output::totals;
use crate::platform::fs::now;
use crate::pricing::PriceFile;
use crate::util::time;
use anyhow::Result;
use strum::VariantNames;

use crate::cli::context::{Context, FormatOptions, UsageError, create_enum_parser, parse_filter, warn};

/// Show totals of sessions, failures, tokens and cost
#[derive(clap::Args)]
#[command(after_help = "\
Costs are estimates from list prices, and prices.csv in the state directory adds or changes a price.

Examples:
  xa-archive stats --since 7d --by project
  xa-archive stats --since yesterday --by session --limit 10
  xa-archive stats . --by month,model")]
pub struct Args {
    /// Count only the sessions that match this filter, and their conversations
    filter: Vec<String>,
    /// The key to group by, or two keys separated by a comma
    #[arg(long, default_value = "day", value_delimiter = ',', value_parser = create_enum_parser::<GroupBy>())]
    by: Vec<GroupBy>,
    /// Count only replies and tool calls from this time on, such as 7d or 2026-06-01
    #[arg(long, value_name = "TIME", value_parser = |input: &str| time::parse_time_range(input, now()).map(|(from, _)| from))]
    since: Option<f64>,
    /// Count only replies and tool calls up to this time; a date includes its whole day
    #[arg(long, value_name = "TIME", value_parser = |input: &str| time::parse_time_range(input, now()).map(|(_, to)| to))]
    until: Option<f64>,
    /// Sort by cost, tokens, output, calls, failed, sessions or name; -FIELD or FIELD:desc sorts in descending
    /// order
    #[arg(long, value_name = "FIELD", allow_hyphen_values = true, value_parser = parse_sort)]
    sort: Option<(StatsField, bool)>,
    /// The maximum number of rows; 0 for no limit
    #[arg(long, short, default_value_t = 0)]
    limit: usize,
    /// Include hidden sessions
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: FormatOptions,
}

/// Parses the field of `--sort`, and whether the order is descending.
pub fn parse_sort(input: &str) -> Result<(StatsField, bool), String> {
    let (name, is_descending) = super::query::split_sort_direction(input);
    let field = match name {
        "tool_calls" => Ok(StatsField::Calls),
        "tool_failures" => Ok(StatsField::Failed),
        "output_tokens" => Ok(StatsField::Output),
        _ if name.parse::<GroupBy>().is_ok() => Ok(StatsField::Name),
        _ => name.parse(),
    };
    let format_error = |_| format!("unknown field `{name}`; use one of {}", StatsField::VARIANTS.join(", "));
    Ok((field.map_err(format_error)?, is_descending))
}

/// Sorts `groups` by the result of [`parse_sort`], if there is one.
pub fn sort_groups(groups: &mut [Stats], sort: Option<(StatsField, bool)>) {
    if let Some((field, is_descending)) = sort {
        groups.sort_by(|a, b| if is_descending { field.compare(b, a) } else { field.compare(a, b) });
    }
}

impl Args {
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let query = self.build_query()?;
        // Other subcommands warn of a bad price file and go on. Here the answer would be wrong.
        PriceFile::load(&context.config.state_dir)?;
        let archive = context.open_refreshed_archive()?;
        let mut groups = archive.totals(&query)?;
        sort_groups(&mut groups, self.sort);
        let max_row_count = if self.limit == 0 { groups.len() } else { self.limit.min(groups.len()) };
        let mut rows = RowWriter::new(&mut context.out, self.output.format());
        if self.output.format() != Format::Table {
            totals::write_fields(&mut rows, &query, &groups[..max_row_count])?;
            return Ok(rows.finish()?);
        }
        archive.with_snapshot(|| -> Result<()> {
            Ok(totals::write_table(&mut rows, &archive, &query, &groups, max_row_count)?)
        })?;
        rows.finish()?;
        context.out.flush()?;
        if groups.is_empty() {
            warn("no session matches");
        } else if groups.iter().any(|group| group.unpriced_tokens > 0) {
            let file = PriceFile::path(&context.config.state_dir);
            let hint = if self.by.contains(&GroupBy::Model) {
                "add the unpriced models"
            } else {
                "--by model shows which models are unpriced; add them"
            };
            warn(&format!("{hint} to {}", file.display()));
        }
        Ok(())
    }

    fn build_query(&self) -> Result<StatsQuery> {
        let (by, then_by) = match self.by[..] {
            [by] => (by, None),
            [by, then_by] if by != then_by => (by, Some(then_by)),
            _ => return Err(UsageError("--by takes one key, or two different ones".into()).into()),
        };
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err(UsageError("--since must be earlier than --until".into()).into());
        }
        let Self { since, until, all, .. } = *self;
        Ok(StatsQuery { by, then_by, filter: parse_filter(&self.filter)?, all, since, until })
    }
}

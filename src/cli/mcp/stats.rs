//! The `stats` tool.

use anyhow::{Result, anyhow, bail, ensure};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;

use super::reply::{Reply, truncate_fields};
use super::tools::{Tool, clamp_page_size, parse_filter};
use crate::cli::commands::stats::{parse_sort, sort_groups};
use crate::index::stats::{GroupBy, Stats, StatsQuery};
use crate::pricing::PriceFile;
use crate::redaction::reader::RedactingReader;
use crate::util::time;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Totals {
    /// Count only the sessions that match this filter, in the syntax of list_sessions.
    filter: Option<String>,
    /// Group by day, week, month, project (the default), session, agent, model or tool, or by two of them
    /// with a comma between.
    by: Option<String>,
    /// Count only replies and tool calls from this time on, such as 7d or 2026-06-01.
    since: Option<String>,
    /// Count only replies and tool calls up to this time. A date includes its whole day.
    until: Option<String>,
    /// Sort by cost, tokens, output, calls, failed, sessions or name. `-cost` is descending.
    sort: Option<String>,
    /// Groups per page: 20 by default, 100 at most.
    limit: Option<usize>,
    /// The `next_offset` of the previous page.
    offset: Option<usize>,
}

impl Totals {
    fn build_query(&self, archive: &RedactingReader) -> Result<StatsQuery> {
        let parse_key = |name: &str| {
            let keys = GroupBy::VARIANTS.join(", ");
            name.trim().parse().map_err(|_| anyhow!("unknown key `{name}` in `by`; use {keys}"))
        };
        let keys = self.by.as_deref().unwrap_or("project").split(',').map(parse_key);
        let (by, then_by) = match keys.collect::<Result<Vec<GroupBy>>>()?[..] {
            [by] => (by, None),
            [by, then_by] if by != then_by => (by, Some(then_by)),
            _ => bail!("`by` takes one key, or two different ones"),
        };
        let parse_time = |name: &str, input: &Option<String>| {
            let range = input.as_ref().map(|input| time::parse_time_range(input, crate::platform::fs::now()));
            range.transpose().map_err(|message| anyhow!("`{name}`: {message}"))
        };
        let since = parse_time("since", &self.since)?.map(|(start, _)| start);
        let until = parse_time("until", &self.until)?.map(|(_, end)| end);
        ensure!(
            since.zip(until).is_none_or(|(since, until)| since < until),
            "`since` must be before `until`"
        );
        Ok(StatsQuery { by, then_by, filter: parse_filter(archive, &self.filter)?, all: false, since, until })
    }
}

impl Tool for Totals {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let query = self.build_query(archive)?;
        let sort = self.sort.as_deref().map(parse_sort).transpose().map_err(anyhow::Error::msg)?;
        // With an invalid price file the costs would be wrong.
        PriceFile::load(&archive.config().state_dir)?;
        let mut groups = archive.totals(&query)?;
        sort_groups(&mut groups, sort);
        let sum_groups =
            |groups: &[Stats]| add_figures(json!({}), &groups.iter().fold(Stats::default(), Stats::plus));
        // Groups by tool leave out the tokens, and the sessions that called no tool.
        let total = if query.by == GroupBy::Tool || query.then_by == Some(GroupBy::Tool) {
            sum_groups(&archive.totals(&StatsQuery { by: GroupBy::Agent, then_by: None, ..query.clone() })?)
        } else {
            sum_groups(&groups)
        };
        let offset = self.offset.unwrap_or(0);
        let rows = groups.iter().skip(offset).map(|group| {
            let mut fields = json!({});
            for (key, name) in [(Some(query.by), &group.group), (query.then_by, &group.subgroup)] {
                let Some(key) = key else { continue };
                fields[key.to_string()] = json!(name);
                if let (GroupBy::Session, Some(id)) = (key, name)
                    && let Ok(row) = archive.session(id)
                {
                    fields["label"] = row.record.label.into();
                    fields["title"] = row.title.into();
                }
            }
            Ok(truncate_fields(archive.redaction().mask_json(&add_figures(fields, group))))
        });
        let reply = Reply::new().with_fields(json!({"total": total}));
        reply.with_page("groups", rows, offset, clamp_page_size(self.limit))
    }
}

/// Adds the figures of `totals` to the object `fields`.
fn add_figures(mut fields: Value, totals: &Stats) -> Value {
    fields["sessions"] = totals.sessions.into();
    fields["tool_calls"] = totals.tool_calls.into();
    fields["tool_failures"] = totals.tool_failures.into();
    fields["tokens"] = totals.tokens().into();
    fields["output_tokens"] = totals.output_tokens.into();
    fields["cost"] = totals.cost.into();
    fields["unpriced_tokens"] = totals.unpriced_tokens.into();
    fields
}

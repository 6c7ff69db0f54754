//! The totals of each session and day, which the page sums for the sessions that match its filter.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Map, json};

use crate::error::Result;
use crate::index::query::Query;
use crate::index::stats::{GroupBy, StatsQuery};
use crate::views::Reader;

/// The usage of one session on one day.
#[derive(Serialize)]
pub struct UsageRow {
    /// The session's index in the page.
    session: Option<usize>,
    day: Option<String>,
    /// The figures that are not zero.
    #[serde(flatten)]
    figures: Map<String, serde_json::Value>,
}

/// Lists the usage of the sessions that match `query`. `index_by_id` maps each qualified session id to its
/// index in the page. As in `stats`, a reply counts once even if several sessions have it.
pub fn list_usage(
    reader: &Reader,
    query: &Query,
    index_by_id: &HashMap<String, usize>,
) -> Result<Vec<UsageRow>> {
    let groups = reader.totals(&StatsQuery {
        by: GroupBy::Session,
        then_by: Some(GroupBy::Day),
        filter: query.filter.clone(),
        all: query.all,
        ..StatsQuery::default()
    })?;
    let rows = groups.into_iter().filter(|group| group.tokens() + group.tool_calls > 0).map(|group| {
        let figures = [
            ("input_tokens", json!(group.input_tokens)),
            ("output_tokens", json!(group.output_tokens)),
            ("cache_creation_input_tokens", json!(group.cache_creation_input_tokens)),
            ("cache_read_input_tokens", json!(group.cache_read_input_tokens)),
            ("unpriced_tokens", json!(group.unpriced_tokens)),
            ("tool_calls", json!(group.tool_calls)),
            ("tool_failures", json!(group.tool_failures)),
            ("cost", json!(group.cost)),
        ];
        let nonzero = figures.into_iter().filter(|(_, value)| value.as_f64() > Some(0.0));
        UsageRow {
            session: group.group.and_then(|id| index_by_id.get(&id).copied()),
            day: group.subgroup,
            figures: nonzero.map(|(name, value)| (name.into(), value)).collect(),
        }
    });
    Ok(rows.collect())
}

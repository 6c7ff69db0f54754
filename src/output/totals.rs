//! Renders `stats`: totals as a table with bars, and formatted costs.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::session_table::{WIDE_LAYOUT_COLUMNS, format_ending, format_short_ending};
use super::table::{RowWriter, format_short_id};
use super::terminal::{format_short_number, get_terminal_width};
use crate::index::stats::{GroupBy, Stats, StatsQuery};
use crate::model::verdict::Reason;
use crate::util::text::truncate_to_line;
use crate::views::Reader;

/// Formats a cost as `~$1.20` for `estimate`, `unpriced` if there are `unpriced_tokens`, or both. If no token has
/// a price, formats the cost that the agent `recorded`. Returns `""` if there is none of them.
pub fn format_cost(estimate: Option<f64>, unpriced_tokens: i64, recorded: Option<f64>) -> String {
    if unpriced_tokens > 0
        && estimate.unwrap_or(0.0) == 0.0
        && let Some(dollars) = recorded
    {
        return format!("{} recorded", format_dollars(dollars));
    }
    let mut parts = Vec::new();
    if let Some(dollars) = estimate
        && (dollars > 0.0 || unpriced_tokens == 0)
    {
        parts.push(format!("~{}", format_dollars(dollars)));
    }
    if unpriced_tokens > 0 {
        parts.push("unpriced".into());
    }
    parts.join(" + ")
}

/// Formats `dollars` to the cent, or to its first significant digit if it is smaller.
pub(super) fn format_dollars(dollars: f64) -> String {
    let digits = if dollars > 0.0 && dollars < 0.005 { (-dollars.log10()).ceil() as usize } else { 2 };
    format!("${dollars:.digits$}")
}

/// Writes every field of each of `groups` to `rows`, for machine-readable output.
pub fn write_fields(
    rows: &mut RowWriter<impl Write>,
    query: &StatsQuery,
    groups: &[Stats],
) -> io::Result<()> {
    for group in groups {
        let Value::Object(totals) = json!(group) else { unreachable!("totals are an object") };
        let keys = iter_group_keys(query, group).map(|(by, name)| (by.to_string(), json!(name)));
        let (names, values): (Vec<_>, _) = keys.chain(totals).unzip();
        rows.set_columns(&names).write_row(values)?;
    }
    Ok(())
}

/// Writes the main figures of the first `max_row_count` of `groups` to `rows`, with a bar or a description of the
/// session, followed by the total of all `groups`.
pub fn write_table(
    rows: &mut RowWriter<impl Write>,
    reader: &Reader,
    query: &StatsQuery,
    groups: &[Stats],
    max_row_count: usize,
) -> io::Result<()> {
    let is_grouped_by = |by| query.by == by || query.then_by == Some(by);
    let [by_tool, by_session, by_project] =
        [GroupBy::Tool, GroupBy::Session, GroupBy::Project].map(is_grouped_by);
    let total = groups.iter().fold(Stats::default(), Stats::plus);
    let total_row = (groups.len() > 1).then_some(&total);
    let groups = &groups[..groups.len().min(max_row_count)];
    let get_size = |group: &Stats| if by_tool { group.tool_calls } else { group.tokens() };
    let largest = groups.iter().map(get_size).max().unwrap_or(0).max(1);
    // The recorded cost of a larger group leaves out the conversations that have none.
    let format_group_cost = |group: &Stats| {
        format_cost(group.cost, group.unpriced_tokens, group.recorded_cost.filter(|_| group.sessions <= 1))
    };
    let text_width = |group: &Stats| {
        let names: usize =
            iter_group_keys(query, group).map(|(by, name)| format_group_name(by, name).len() + 2).sum();
        names + format_group_cost(group).len()
    };
    let widest = groups.iter().map(text_width).max().unwrap_or(0) as i64;
    let terminal_width = get_terminal_width();
    let spare_width = terminal_width.map(|columns| i64::from(columns) - widest - 54);
    let is_wide = terminal_width.is_none_or(|columns| usize::from(columns) >= WIDE_LAYOUT_COLUMNS);
    let shows_counts = is_wide || !by_session || by_tool;
    let title_width =
        spare_width.map_or(80, |width| (width + if is_wide { -24 } else { 14 }).max(16) as usize);
    for (index, group) in groups.iter().chain(total_row).enumerate() {
        let is_total = index == groups.len();
        let names = iter_group_keys(query, group).map(|(by, name)| {
            let blank = if by == query.by { "total" } else { "" };
            let text = if is_total { blank.into() } else { format_group_name(by, name) };
            (by.to_string().to_uppercase(), json!(text))
        });
        let session_key = iter_group_keys(query, group).find(|(by, _)| *by == GroupBy::Session);
        let session = session_key.and_then(|(_, id)| reader.session(id?).ok());
        let project = session.as_ref().and_then(|session| session.project.as_deref()).unwrap_or("");
        let ending = session.as_ref().map(if is_wide { format_ending } else { format_short_ending });
        let title = session.as_ref().and_then(|session| session.heading()).unwrap_or("");
        let bar_width = (get_size(group) * spare_width.unwrap_or(24).clamp(0, 30) + largest - 1) / largest;
        let bad_ending_count: i64 =
            Reason::BAD.iter().filter_map(|reason| group.endings.get(reason.as_str())).sum();
        let figures = [
            (!by_session, if by_tool { "LAST IN" } else { "SESSIONS" }, json!(group.sessions)),
            (!by_session, "DIED", json!(bad_ending_count)),
            (shows_counts, "CALLS", json!(group.tool_calls)),
            (shows_counts, "FAILED", json!(group.tool_failures)),
            (
                !by_tool && shows_counts,
                "OUTPUT",
                json!(format!("{:>6}", format_short_number(group.output_tokens))),
            ),
            (!by_tool, "TOKENS", json!(format!("{:>6}", format_short_number(group.tokens())))),
            (total.tokens() > 0, "COST", json!(format_group_cost(group))),
            (by_session && !by_project, "PROJECT", json!(truncate_to_line(project, 16))),
            (by_session, "ENDING", json!(ending.unwrap_or_default())),
            (by_session, "TITLE", json!(truncate_to_line(title, title_width))),
            (!by_session, "", json!("█".repeat(if is_total { 0 } else { bar_width as usize }))),
        ];
        let shown =
            figures.into_iter().filter(|(shown, ..)| *shown).map(|(_, name, value)| (name.into(), value));
        let (names, values): (Vec<String>, _) = names.chain(shown).unzip();
        rows.set_columns(&names).write_row(values)?;
    }
    Ok(())
}

/// Yields each grouping of `query` with the value that `group` has for it.
fn iter_group_keys<'a>(
    query: &StatsQuery,
    group: &'a Stats,
) -> impl Iterator<Item = (GroupBy, Option<&'a str>)> {
    [(query.by, group.group.as_deref())]
        .into_iter()
        .chain(query.then_by.map(|by| (by, group.subgroup.as_deref())))
}

/// Formats the group `name` for display, abbreviating it if `by` groups by session.
fn format_group_name(by: GroupBy, name: Option<&str>) -> String {
    match (by, name) {
        (_, None) => "(none)".into(),
        (GroupBy::Session, Some(id)) => {
            let (host, id) = id.split_once(':').unwrap_or((crate::storage::host_dir::LOCAL_HOST, id));
            format_short_id(host, id)
        }
        (_, Some(name)) => name.into(),
    }
}

//! Groups sessions, calls and replies into the rows of a table of totals.

use chrono::{Datelike, Days};
use foldhash::HashMap;

use super::{GroupBy, Stats};
use crate::pricing::UNITS_PER_DOLLAR;
use crate::util::time;

/// An index into [`NameInterner`]. 0 is no name.
pub type NameId = usize;

/// Returns the index of the 15-minute interval that contains `ts`. In every time zone, the date changes
/// between two intervals.
pub fn to_quarter_hour(ts: f64) -> i64 {
    (ts / 900.0).floor() as i64
}

/// Interns group names, so that a row is found without building a string.
pub struct NameInterner {
    names: Vec<String>,
    by_text: HashMap<String, NameId>,
    by_quarter_hour: HashMap<(GroupBy, i64), NameId>,
}

impl Default for NameInterner {
    fn default() -> Self {
        Self { names: vec![String::new()], by_text: HashMap::default(), by_quarter_hour: HashMap::default() }
    }
}

impl NameInterner {
    /// Returns the id of `text`, or 0 if it is `None` or empty.
    pub fn intern(&mut self, text: Option<&str>) -> NameId {
        let Some(text) = text.filter(|text| !text.is_empty()) else { return 0 };
        self.by_text.get(text).copied().unwrap_or_else(|| {
            self.names.push(text.into());
            *self.by_text.entry(text.into()).or_insert(self.names.len() - 1)
        })
    }

    /// Returns the id of the local day, week or month that contains `ts`.
    pub fn intern_period(&mut self, by: GroupBy, ts: Option<f64>) -> NameId {
        let Some(ts) = ts else { return 0 };
        let quarter = (by, to_quarter_hour(ts));
        self.by_quarter_hour.get(&quarter).copied().unwrap_or_else(|| {
            let day = time::to_local_time(ts).map(|time| time.date_naive());
            let text = day.and_then(|day| match by {
                GroupBy::Month => Some(day.format("%Y-%m").to_string()),
                GroupBy::Week => Some(
                    day.checked_sub_days(Days::new(day.weekday().num_days_from_monday().into()))?.to_string(),
                ),
                _ => Some(day.to_string()),
            });
            let name_id = self.intern(text.as_deref());
            *self.by_quarter_hour.entry(quarter).or_insert(name_id)
        })
    }

    /// Returns the text of `name_id`; `None` for 0.
    pub fn get_text(&self, name_id: NameId) -> Option<String> {
        (name_id > 0).then(|| self.names[name_id].clone())
    }
}

/// The group of a session, a call or a reply under each [`GroupBy`].
#[derive(Clone, Copy, Default)]
pub struct Dimensions {
    pub ts: Option<f64>,
    pub project: NameId,
    pub session: NameId,
    pub agent: NameId,
    pub model: NameId,
    pub tool: NameId,
}

pub struct Groups {
    by: [Option<GroupBy>; 2],
    pub names: NameInterner,
    rows: HashMap<[NameId; 2], Stats>,
}

impl Groups {
    pub fn new(by: GroupBy, then_by: Option<GroupBy>) -> Self {
        Self { by: [Some(by), then_by], names: NameInterner::default(), rows: HashMap::default() }
    }

    pub fn is_grouped_by(&self, by: GroupBy) -> bool {
        self.by.contains(&Some(by))
    }

    /// Interns `text` if rows are grouped by `by`, and otherwise returns 0.
    pub fn intern_if_grouped(&mut self, by: GroupBy, text: Option<&str>) -> NameId {
        if self.is_grouped_by(by) { self.names.intern(text) } else { 0 }
    }

    /// Returns the totals of the group for `dimensions`, which start at zero.
    pub fn get_row_mut(&mut self, dimensions: Dimensions) -> &mut Stats {
        let key = self.by.map(|by| match by {
            None => 0,
            Some(GroupBy::Project) => dimensions.project,
            Some(GroupBy::Session) => dimensions.session,
            Some(GroupBy::Agent) => dimensions.agent,
            Some(GroupBy::Model) => dimensions.model,
            Some(GroupBy::Tool) => dimensions.tool,
            Some(period) => self.names.intern_period(period, dimensions.ts),
        });
        self.rows.entry(key).or_default()
    }

    /// Returns the rows: periods in chronological order, sessions by descending cost, and other groups by
    /// descending usage. Converts each cost to dollars.
    pub fn into_rows(mut self) -> Vec<Stats> {
        for row in self.rows.values_mut() {
            row.cost = row.cost.map(|units| units / UNITS_PER_DOLLAR);
        }
        let mut group_totals = HashMap::<NameId, Stats>::default();
        for ([first, _], row) in &self.rows {
            let total = group_totals.entry(*first).or_default();
            *total = std::mem::take(total).plus(row);
        }
        let get_usage_rank = |by: Option<GroupBy>, row: &Stats| {
            let cost =
                if by == Some(GroupBy::Session) { row.get_known_cost() * UNITS_PER_DOLLAR } else { 0.0 };
            by.filter(|by| !by.is_period())
                .map(|_| std::cmp::Reverse((cost.round() as i64, row.tokens(), row.tool_calls, row.sessions)))
        };
        let has_tool =
            |key: &[NameId; 2]| !self.by.iter().zip(key).any(|pair| pair == (&Some(GroupBy::Tool), &0));
        let mut rows = Vec::from_iter(self.rows.into_iter().filter(|(key, _)| has_tool(key)));
        for ([first, second], row) in &mut rows {
            (row.group, row.subgroup) = (self.names.get_text(*first), self.names.get_text(*second));
        }
        rows.sort_by_cached_key(|([first, _], row)| {
            (
                get_usage_rank(self.by[0], &group_totals[first]),
                row.group.clone(),
                get_usage_rank(self.by[1], row),
                row.subgroup.clone(),
            )
        });
        rows.into_iter().map(|(_, row)| row).collect()
    }
}

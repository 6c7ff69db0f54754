//! Totals by period, project, session, agent, model or tool.

pub(super) mod groups;
pub mod rate_limits;
pub mod replies;
mod rollups;
mod scan;

use std::collections::BTreeMap;

use serde::Serialize;

use super::filter::Filter;
use crate::util::vocabulary;

/// The dimension by which [`Stats`] rows are grouped.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum GroupBy {
    #[default]
    Day,
    /// Named by its Monday.
    Week,
    Month,
    Project,
    Session,
    Agent,
    Model,
    Tool,
}

impl GroupBy {
    fn is_period(self) -> bool {
        matches!(self, Self::Day | Self::Week | Self::Month)
    }
}

vocabulary! {
    /// A figure by which [`Stats`] rows can be sorted.
    StatsField { Cost, Tokens, Output, Calls, Failed, Sessions, Name }
}

impl StatsField {
    /// Compares two rows by this field, in ascending order.
    pub fn compare(self, a: &Stats, b: &Stats) -> std::cmp::Ordering {
        match self {
            Self::Cost => a.get_known_cost().total_cmp(&b.get_known_cost()),
            Self::Tokens => a.tokens().cmp(&b.tokens()),
            Self::Output => a.output_tokens.cmp(&b.output_tokens),
            Self::Calls => a.tool_calls.cmp(&b.tool_calls),
            Self::Failed => a.tool_failures.cmp(&b.tool_failures),
            Self::Sessions => a.sessions.cmp(&b.sessions),
            Self::Name => (&a.group, &a.subgroup).cmp(&(&b.group, &b.subgroup)),
        }
    }
}

/// What to total, and in which groups.
#[derive(Clone, Debug, Default)]
pub struct StatsQuery {
    pub by: GroupBy,
    /// Subdivides each group.
    pub then_by: Option<GroupBy>,
    pub filter: Filter,
    /// Includes hidden sessions. A filter that tests `hidden` implies it.
    pub all: bool,
    /// Replies and calls count from `since`, up to but not including `until`.
    pub since: Option<f64>,
    pub until: Option<f64>,
}

/// The totals of one group.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Stats {
    #[serde(skip)]
    pub group: Option<String>,
    /// Its name under [`StatsQuery::then_by`].
    #[serde(skip)]
    pub subgroup: Option<String>,
    /// By tool: the sessions whose last call it was.
    pub sessions: i64,
    /// Sessions by `reason`; `live` and `unknown` where there is none.
    pub endings: BTreeMap<String, i64>,
    pub tool_calls: i64,
    pub tool_failures: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cache_creation_input_tokens: i64,
    pub cache_read_input_tokens: i64,
    /// An estimate in US dollars, for the replies whose model has a price.
    pub cost: Option<f64>,
    /// The tokens that `cost` leaves out.
    pub unpriced_tokens: i64,
    /// What Claude Code itself recorded, which only some conversations have.
    pub recorded_cost: Option<f64>,
}

impl Stats {
    /// The sum of the input, output and cache tokens.
    pub fn tokens(&self) -> i64 {
        self.input_tokens
            + self.output_tokens
            + self.cache_creation_input_tokens
            + self.cache_read_input_tokens
    }

    /// Returns the estimated cost, or if no reply has a price, the recorded one.
    fn get_known_cost(&self) -> f64 {
        self.cost.or(self.recorded_cost).unwrap_or(0.0)
    }

    /// Returns the sum of these totals and `other`.
    pub fn plus(mut self, other: &Self) -> Self {
        self.sessions += other.sessions;
        for (reason, count) in &other.endings {
            *self.endings.entry(reason.clone()).or_default() += count;
        }
        self.tool_calls += other.tool_calls;
        self.tool_failures += other.tool_failures;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cache_creation_input_tokens += other.cache_creation_input_tokens;
        self.cache_read_input_tokens += other.cache_read_input_tokens;
        self.unpriced_tokens += other.unpriced_tokens;
        let sum = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
        self.cost = sum(self.cost, other.cost);
        self.recorded_cost = sum(self.recorded_cost, other.recorded_cost);
        self
    }
}

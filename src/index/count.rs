//! Counts sessions, which requires a scan of all of them.

use foldhash::HashMap;
use rusqlite::params_from_iter;
use rusqlite::types::{Value, ValueRef};

use super::Index;
use super::filter::sql::{
    FieldSource, SESSION_CONVERSATION_KEYS, build_condition, build_own_passage_condition, get_field_source,
};
use super::filter::{Field, Filter};
use super::query::{IS_EMPTY_SESSION, Query, includes_hidden};
use super::sql::to_json;
use super::stats::GroupBy;
use super::stats::groups::NameInterner;
use crate::error::Result;

/// A subquery for the keys of hidden sessions. It starts from the few overlays that hide anything.
const HIDDEN_SESSION_KEYS: &str = "(WITH keys AS (SELECT key FROM overlays WHERE hidden)
    SELECT session_key FROM session_list WHERE hidden AND session_key IN
      (SELECT session_key FROM name_overlays WHERE hidden
      UNION ALL SELECT session_key FROM sessions WHERE id IN keys
      UNION ALL SELECT session_key FROM sessions WHERE claude_session_id IN keys
      UNION ALL SELECT session_key FROM earlier_conversations WHERE conversation_id IN keys))";

impl Index {
    /// Counts the sessions that match `query` for each value of `field`, largest count first. Times are
    /// grouped by day.
    pub fn count_sessions_by(&self, query: &Query, field: Field) -> Result<Vec<(serde_json::Value, i64)>> {
        self.enlarge_cache()?;
        let mut parameters = Vec::new();
        let matching = self.build_scan_condition(&query.filter, query.all, &mut parameters)?;
        let select_distinct = |value: &str, join: &str| {
            format!("SELECT DISTINCT {value}, s.session_key FROM session_list s JOIN {join} WHERE {matching}")
        };
        let select = match get_field_source(field) {
            FieldSource::Scalar(value) => format!("SELECT {value} FROM session_list s WHERE {matching}"),
            FieldSource::ToolCalls(value) => select_distinct(
                value,
                &format!(
                    "calls t ON t.conversation_key IN {SESSION_CONVERSATION_KEYS} AND {value} IS NOT NULL"
                ),
            ),
            FieldSource::ActivityTimes => select_distinct(
                "unixepoch(date(p.ts, 'unixepoch', 'localtime'), 'utc')",
                &format!("passages p ON {}", build_own_passage_condition()),
            ),
            FieldSource::Commits => select_distinct(
                "t.sha",
                &format!(
                    "resolved_commits t ON t.conversation_key IN {SESSION_CONVERSATION_KEYS} AND t.sha IS NOT NULL"
                ),
            ),
            FieldSource::Conversation => select_distinct(
                "c.id",
                &format!("all_conversations c ON c.conversation_key IN {SESSION_CONVERSATION_KEYS}"),
            ),
        };
        // GROUP BY would sort every row, and keep the view's joins that `field` does not need.
        let (mut names, mut counts) = (NameInterner::default(), HashMap::default());
        self.for_each_row(&select, &parameters, |row| {
            let value = match row.get_ref(0)? {
                _ if field.is_time() => CountedValue::Text(names.intern_period(GroupBy::Day, row.get(0)?)),
                ValueRef::Text([]) => CountedValue::Other("".into()),
                ValueRef::Text(text) => {
                    CountedValue::Text(names.intern(Some(&String::from_utf8_lossy(text))))
                }
                other => CountedValue::Other(to_json(other)),
            };
            *counts.entry(value).or_insert(0) += 1;
            Ok(())
        })?;
        let mut counts = Vec::from_iter(counts.into_iter().map(|(value, count)| match value {
            CountedValue::Text(name) => (names.get_text(name).into(), count),
            CountedValue::Other(value) => (value, count),
        }));
        counts.sort_by(|(a, a_count), (b, b_count): &(serde_json::Value, i64)| {
            let text_order = match a.as_str().zip(b.as_str()) {
                Some((a, b)) if field == Field::Version => super::filter::sql::compare_versions(a, b),
                _ => a.as_str().cmp(&b.as_str()),
            };
            b_count
                .cmp(a_count)
                .then(text_order)
                .then(a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(text_order))
        });
        let limit = if query.limit == 0 { usize::MAX } else { query.limit };
        Ok(counts.into_iter().skip(query.offset).take(limit).collect())
    }

    /// Counts the visible sessions that [`Query::exclude_empty`] excludes.
    pub fn count_empty_sessions(&self) -> Result<i64> {
        let select = format!("SELECT count(*) FROM session_list s WHERE {IS_EMPTY_SESSION} AND NOT s.hidden");
        Ok(self.query_value(&select, [])?.unwrap_or(0))
    }

    /// Whether a query with `filter` may exclude a session because it is hidden.
    pub(super) fn may_exclude_hidden(&self, filter: &Filter, include_hidden: bool) -> Result<bool> {
        Ok(!includes_hidden(filter, include_hidden)
            && self.query_exists(
                "SELECT 1 FROM overlays WHERE hidden UNION ALL SELECT 1 FROM name_overlays WHERE hidden",
                [],
            )?)
    }

    /// Builds the SQL condition for `filter` in the form that is fastest for a full scan, and appends its
    /// bound values to `parameters`.
    pub(super) fn build_scan_condition(
        &self,
        filter: &Filter,
        include_hidden: bool,
        parameters: &mut Vec<Value>,
    ) -> Result<String> {
        let matching = build_condition(filter, parameters);
        Ok(if self.may_exclude_hidden(filter, include_hidden)? {
            format!("{matching} AND s.session_key NOT IN {HIDDEN_SESSION_KEYS}")
        } else {
            matching
        })
    }

    /// Runs `sql` and calls `visit` with each row.
    pub(super) fn for_each_row(
        &self,
        sql: &str,
        parameters: &[Value],
        visit: impl FnMut(&rusqlite::Row) -> rusqlite::Result<()>,
    ) -> Result<()> {
        self.query_rows(sql, params_from_iter(parameters), visit).map(drop)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum CountedValue {
    /// An index into [`NameInterner`].
    Text(usize),
    Other(serde_json::Value),
}

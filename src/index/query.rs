//! Lists sessions.

use std::collections::BTreeMap;

use rusqlite::types::Value;
use rusqlite::{Params, Row, params, params_from_iter};
use serde::Serialize;

use super::filter::sql::{FieldSource, HAS_FAILED, build_condition, get_field_source};
use super::filter::{Field, Filter};
use super::selector::Target;
use super::sql::to_json;
use super::{Index, parse_enum_column, parse_json_column};
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, Result};
use crate::event_log::session::{ArchiveRecord, Overlay, Source};
use crate::model::activity::{Activity, Urgency};
use crate::model::api_error::ApiError;
use crate::model::verdict::{Cause, Confidence, EndedBy, LastState, Reason, State};

/// Which sessions to list, and in what order.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub filter: Filter,
    /// Includes hidden sessions. A filter that tests `hidden` implies it.
    pub all: bool,
    /// `None` is newest first.
    pub sort: Option<Sort>,
    /// 0 is no limit.
    pub limit: usize,
    pub offset: usize,
    /// Excludes the transcripts with no message text, which have only an id to show.
    pub exclude_empty: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Sort {
    pub field: Field,
    pub descending: bool,
}

/// A session as `query` lists it: xa's record and the additional indexed fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SessionRow {
    #[serde(flatten)]
    pub record: ArchiveRecord,
    pub host: String,
    pub source: Source,
    pub state: State,
    pub title: Option<String>,
    /// One of the seven [`Reason`](crate::Reason)s, unless another writer logged some other word.
    pub reason: Option<String>,
    pub ended_by: Option<EndedBy>,
    pub last_state: Option<LastState>,
    pub api_error: Option<ApiError>,
    pub confidence: Option<Confidence>,
    pub exit_status: Option<i64>,
    pub unfinished: bool,
    pub pid: Option<i64>,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub model: Option<String>,
    pub last_activity: Option<f64>,
    pub at_vendor: Option<bool>,
    pub resumable: bool,
    pub tokens: Option<i64>,
    /// An estimate in US dollars, which leaves out `unpriced_tokens`.
    pub cost: Option<f64>,
    pub unpriced_tokens: Option<i64>,
    /// What Claude Code recorded for the latest conversation.
    pub recorded_cost: Option<f64>,
    pub agent: Agent,
    /// What started it: `cli`, `sdk-cli` for `-p`, `sdk-py` and so on.
    pub entrypoint: Option<String>,
    #[serde(skip)]
    pub cause: Option<Cause>,
    /// Whether it is working but has written nothing for longer than the stall threshold.
    pub stalled: bool,
    /// What it is doing, if it is live.
    pub activity: Option<Activity>,
    /// In a [`Status`](crate::Status), an excerpt of the last reply of a live session that is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reply: Option<String>,
    /// The value of the field that the query sorted by.
    #[serde(skip)]
    pub sorted_by: serde_json::Value,
}

/// The SQL condition for a transcript-only session with no title and no label.
pub(super) const IS_EMPTY_SESSION: &str =
    "(s.source = 'transcript' AND s.title IS NULL AND s.label IS NULL AND s.state <> 'live')";

/// Whether a query includes hidden sessions: with `all`, or if `filter` tests `hidden`.
pub(super) fn includes_hidden(filter: &Filter, all: bool) -> bool {
    all || filter.tests_field(Field::Hidden)
}

/// Ties are ordered by log offset and then by id, which a rebuild preserves, unlike session keys.
const NEWEST_FIRST: &str = "s.created DESC, s.log_offset, s.id, s.host";

const SELECT_SESSION_ROWS: &str = "SELECT id, name, cwd, created, url, gone, gone_detected, gone_reason,
    claude_session_id, gone_forensics,
    label, hidden, host, source, state, title, reason, ended_by, last_state, api_error, confidence,
      exit_status, unfinished,
    pid, project, branch, model, last_activity, at_vendor, resumable, tokens, cost, unpriced_tokens,
      recorded_cost, entrypoint, cause, is_stalled(quiet_since), activity, agent FROM session_list s";

fn read_session_row(row: &Row) -> rusqlite::Result<SessionRow> {
    let record = ArchiveRecord {
        id: row.get(0)?,
        name: row.get(1)?,
        cwd: row.get(2)?,
        created: row.get(3)?,
        url: row.get(4)?,
        gone: row.get(5)?,
        gone_detected: row.get(6)?,
        gone_reason: row.get(7)?,
        pane_log_bytes: 0,
        claude_session_id: row.get(8)?,
        forensics: parse_json_column(row, 9)?,
        label: row.get(10)?,
        hidden: row.get(11)?,
    };
    Ok(SessionRow {
        record,
        host: row.get(12)?,
        source: parse_enum_column(row, 13)?.unwrap_or_default(),
        state: parse_enum_column(row, 14)?.unwrap_or_default(),
        title: row.get(15)?,
        reason: row.get(16)?,
        ended_by: parse_enum_column(row, 17)?,
        last_state: parse_enum_column(row, 18)?,
        api_error: parse_enum_column(row, 19)?,
        confidence: parse_enum_column(row, 20)?,
        exit_status: row.get(21)?,
        unfinished: row.get(22)?,
        pid: row.get(23)?,
        project: row.get(24)?,
        branch: row.get(25)?,
        model: row.get(26)?,
        last_activity: row.get(27)?,
        at_vendor: row.get(28)?,
        resumable: row.get(29)?,
        tokens: row.get(30)?,
        cost: row.get(31)?,
        unpriced_tokens: row.get(32)?,
        recorded_cost: row.get(33)?,
        entrypoint: row.get(34)?,
        cause: parse_enum_column(row, 35)?,
        stalled: row.get(36)?,
        activity: parse_json_column(row, 37)?,
        agent: parse_enum_column(row, 38)?.unwrap_or_default(),
        last_reply: None,
        sorted_by: row.get_ref(39).map(to_json).unwrap_or_default(),
    })
}

impl SessionRow {
    /// The display name of the session: its label, else its name, else its title.
    pub fn heading(&self) -> Option<&str> {
        self.record.label.as_deref().or(self.record.name.as_deref()).or(self.title.as_deref())
    }

    /// The label or name, followed by the title.
    pub fn full_heading(&self) -> String {
        let mut parts: Vec<&str> = [self.heading(), self.title.as_deref()].into_iter().flatten().collect();
        parts.dedup();
        parts.join(": ")
    }

    /// The [`Target`] that selects this session.
    pub fn target(&self) -> Target {
        Target::session(&self.host, &self.record.id)
    }

    /// A short description of how the session ended, such as "killed during a tool call".
    pub fn ending(&self) -> String {
        match (self.ended_by, self.last_state, self.reason.as_deref()) {
            _ if self.state == State::Live => {
                self.activity.as_ref().map_or("running", |activity| activity.describe(self.stalled)).into()
            }
            _ if self.state == State::Unknown => "state unknown".into(),
            (Some(ended_by), ..) if let Some(cause) = self.cause => cause.describe(ended_by),
            (Some(EndedBy::Unknown), Some(LastState::Unknown), None) | (None, _, None) => {
                "ending unknown".into()
            }
            (Some(EndedBy::Unknown), Some(LastState::Unknown), Some(reason)) | (None, _, Some(reason)) => {
                match reason {
                    "oom_killed" => "ran out of memory".into(),
                    "abrupt" => "ended abruptly".into(),
                    "missing" => "pane log missing".into(),
                    other => other.replace('_', " "),
                }
            }
            (Some(EndedBy::Unknown), _, Some("oom_killed")) => "ended after a tool ran out of memory".into(),
            (Some(EndedBy::Error), Some(LastState::Interrupted), _) => {
                Cause::TurnLimit.describe(EndedBy::Error)
            }
            (Some(ended_by @ EndedBy::StartupFailure), ..)
            | (Some(ended_by @ EndedBy::Completed), Some(LastState::Idle), _) => ended_by.describe().into(),
            (Some(ended_by), state, _) => {
                format!("{} {}", ended_by.describe(), state.unwrap_or_default().describe(self.api_error))
                    .trim_end()
                    .into()
            }
        }
    }

    /// How urgently the session needs its user's attention.
    pub fn urgency(&self) -> Urgency {
        self.activity.as_ref().map_or(Urgency::Idle, |activity| activity.get_urgency(self.stalled))
    }

    /// Whether the session ended abnormally, as by a crash or a kill.
    pub fn ended_badly(&self) -> bool {
        Reason::BAD.iter().any(|bad| self.reason.as_deref() == Some(bad.as_str()))
            || self.ended_by.is_some_and(EndedBy::is_bad)
    }
}

impl Query {
    /// Creates a query for every session that matches `filter`, including hidden ones.
    pub fn every(filter: Filter) -> Self {
        Self { filter, all: true, ..Self::default() }
    }

    /// Builds the SQL condition on `session_list s`, and appends its bound values to `parameters`.
    pub(super) fn build_condition(&self, parameters: &mut Vec<Value>) -> String {
        let visible = if includes_hidden(&self.filter, self.all) { "" } else { " AND NOT s.hidden" };
        let non_empty =
            if self.exclude_empty { format!(" AND NOT {IS_EMPTY_SESSION}") } else { String::new() };
        build_condition(&self.filter, parameters) + visible + &non_empty
    }

    fn build_limit_clause(&self) -> String {
        let [limit, offset] = [self.limit, self.offset].map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        // With a small literal limit, SQLite scans and sorts every session instead of using an ordered index.
        format!("LIMIT {} + 0 OFFSET {offset}", if limit == 0 { -1 } else { limit })
    }
}

impl Index {
    /// Calls `visit` with each session that matches `query`, in its order.
    pub fn for_each_session<E: From<ArchiveError>>(
        &self,
        query: &Query,
        visit: impl FnMut(SessionRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let (select, order) = match query.sort.map(|sort| (get_field_source(sort.field), sort)) {
            None => (SELECT_SESSION_ROWS.into(), NEWEST_FIRST.into()),
            Some((FieldSource::Scalar(column), sort)) => {
                let direction = if sort.descending { "DESC" } else { "ASC" };
                let order = format!("{column} {direction} NULLS LAST, {NEWEST_FIRST}");
                (SELECT_SESSION_ROWS.replace("FROM", &format!(", {column} FROM")), order)
            }
            Some((_, sort)) => return Err(ArchiveError::UnsortableField(sort.field.to_string()).into()),
        };
        let mut parameters = Vec::new();
        let mut clauses = format!(
            "WHERE {} ORDER BY {order} {}",
            query.build_condition(&mut parameters),
            query.build_limit_clause()
        );
        // Sorting whole rows would compute every session's tokens first.
        if query.sort.is_some() && query.limit > 0 {
            clauses = format!(
                "WHERE s.session_key IN (SELECT s.session_key FROM session_list s {clauses}) ORDER BY {order}"
            );
        }
        self.for_each_session_row(&format!("{select} {clauses}"), parameters, visit)
    }

    /// Calls `visit` with each tmux session in the log of `host`, in xa's order.
    pub fn for_each_tmux_session(
        &self,
        host: &str,
        visit: impl FnMut(SessionRow) -> Result<()>,
    ) -> Result<()> {
        let clauses =
            "WHERE source = 'tmux' AND host = ? ORDER BY coalesce(created, 0) DESC, first_log_offset, id";
        self.for_each_session_row(
            &format!("{SELECT_SESSION_ROWS} {clauses}"),
            vec![host.to_owned().into()],
            visit,
        )
    }

    /// Lists the sessions that ran `conversation`, oldest first.
    pub fn list_session_rows_for_conversation(
        &self,
        host: &str,
        conversation: &str,
    ) -> Result<Vec<SessionRow>> {
        self.select_session_rows(super::sessions::RAN_CONVERSATION, [conversation, host])
    }

    /// Selects the rows of `session_list` that satisfy the SQL `condition`.
    fn select_session_rows(&self, condition: &str, parameters: impl Params) -> Result<Vec<SessionRow>> {
        self.query_rows(&format!("{SELECT_SESSION_ROWS} WHERE {condition}"), parameters, read_session_row)
    }

    /// Runs the query `select` and calls `visit` with each row.
    fn for_each_session_row<E: From<ArchiveError>>(
        &self,
        select: &str,
        parameters: Vec<Value>,
        mut visit: impl FnMut(SessionRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.db.prepare_cached(select).map_err(ArchiveError::from)?;
        let mut rows = statement
            .query_map(params_from_iter(parameters), read_session_row)
            .map_err(ArchiveError::from)?;
        rows.try_for_each(|row| visit(row.map_err(ArchiveError::from)?))
    }

    pub fn find_session_row(&self, host: &str, id: &str) -> Result<Option<SessionRow>> {
        Ok(self.select_session_rows("id = ? AND host = ?", [id, host])?.pop())
    }

    /// Lists up to 20 other sessions of the same host that ended within `seconds` of `row`.
    pub fn list_sessions_ended_near(&self, row: &SessionRow, seconds: f64) -> Result<Vec<SessionRow>> {
        let condition = "gone BETWEEN ?1 - ?2 AND ?1 + ?2 AND +host = ?3 AND id <> ?4
            AND state NOT IN ('live', 'unknown') ORDER BY gone, id LIMIT 20";
        self.select_session_rows(condition, params![row.record.gone, seconds, row.host, row.record.id])
    }

    /// Lists the sessions whose end was detected at or after `ts`, oldest first.
    pub fn list_sessions_ended_since(&self, ts: f64) -> Result<Vec<SessionRow>> {
        let condition = "state NOT IN ('live', 'unknown') AND coalesce(gone_detected, gone) >= ?
            ORDER BY coalesce(gone_detected, gone), log_offset, id, host";
        self.select_session_rows(condition, [ts])
    }

    /// Lists the visible sessions whose state is `live` or `unknown`.
    pub fn list_sessions_not_ended(&self) -> Result<Vec<SessionRow>> {
        self.select_session_rows("state IN ('live', 'unknown') AND NOT hidden ORDER BY +log_offset, +id", [])
    }

    /// Lists the visible sessions that failed at or after `ts`, newest first. One that died between turns lost
    /// no work, and is left out.
    pub fn list_failed_since(&self, ts: f64) -> Result<Vec<SessionRow>> {
        let condition = format!(
            "gone >= ? AND {HAS_FAILED} AND NOT hidden AND (unfinished OR last_state IS NULL
               OR last_state NOT IN ('idle', 'interrupted') OR ended_by = 'error') ORDER BY gone DESC, id"
        );
        self.select_session_rows(&condition, [ts])
    }

    /// Lists the visible sessions that a rate limit ended at or after `ts`, oldest first.
    pub fn list_rate_limited_since(&self, ts: f64) -> Result<Vec<SessionRow>> {
        let condition =
            "gone >= ? AND api_error = 'rate_limit' AND unfinished AND NOT hidden ORDER BY gone, id";
        self.select_session_rows(condition, [ts])
    }

    /// Loads the label and hidden flag of each overlay key of `host`.
    pub fn load_overlays(&self, host: &str) -> Result<BTreeMap<String, Overlay>> {
        let read_row = |row: &Row| {
            let label = row.get::<_, bool>(3)?.then_some(row.get(1)?);
            Ok((row.get(0)?, Overlay { label, hidden: row.get(2)? }))
        };
        let select = "SELECT key, label, hidden, has_label FROM overlays WHERE host = ?";
        self.query_rows(select, [host], read_row).map(BTreeMap::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limit_of_one_reads_ordered_index() {
        let limit = Query { limit: 1, ..Query::default() }.build_limit_clause();
        for (order, index_name) in
            [("", "sessions_by_created"), ("s.gone DESC NULLS LAST,", "sessions_by_gone")]
        {
            let explain = format!(
                "EXPLAIN QUERY PLAN {SELECT_SESSION_ROWS} WHERE NOT s.hidden ORDER BY {order} {NEWEST_FIRST} {limit}"
            );
            let plan: Vec<String> =
                Index::create_temporary().unwrap().query_rows(&explain, [], |row| row.get(3)).unwrap();
            assert_eq!(plan[0], format!("SCAN s USING INDEX {index_name}"));
        }
    }

    #[test]
    fn default_order_uses_index_and_sorts_only_ties() {
        let explain = format!(
            "EXPLAIN QUERY PLAN {SELECT_SESSION_ROWS} WHERE NOT s.hidden ORDER BY {NEWEST_FIRST} LIMIT 30"
        );
        let plan: Vec<String> =
            Index::create_temporary().unwrap().query_rows(&explain, [], |row| row.get(3)).unwrap();
        assert_eq!(plan[0], "SCAN s USING INDEX sessions_by_created");
        assert_eq!(plan.last().unwrap(), "USE TEMP B-TREE FOR LAST 2 TERMS OF ORDER BY");
    }
}

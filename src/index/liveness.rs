//! Stores whether a session that has not ended is `live` or `unknown`, and the activity of a live one. The
//! log does not record these, so each liveness check sets them.

use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, MAIN_DB, params};

use super::{Index, IndexWriter, parse_enum_column, parse_json_column};
use crate::error::Result;
use crate::model::activity::{Activity, is_stalled};
use crate::model::verdict::State;
use crate::platform::fs;
use crate::util::json::to_compact_json;

/// The columns of `sessions` that a liveness check sets.
const LIVENESS_COLUMNS: [&str; 5] = ["state", "last_state", "api_error", "quiet_since", "activity"];

/// The result of a liveness check for one session.
pub struct SessionLiveness {
    pub id: String,
    /// `None` unless the session was observed alive.
    pub activity: Option<Activity>,
}

impl SessionLiveness {
    fn state(&self) -> State {
        if self.activity.is_some() { State::Live } else { State::Unknown }
    }
}

/// Registers the SQL function `is_stalled(quiet_since)`. Its result depends on the clock and on the caller's
/// `threshold_seconds`, so it is never stored.
pub(super) fn register_is_stalled(db: &Connection, threshold_seconds: f64) -> rusqlite::Result<()> {
    db.create_scalar_function("is_stalled", 1, FunctionFlags::SQLITE_UTF8, move |context| {
        Ok(is_stalled(context.get(0)?, fs::now(), threshold_seconds))
    })
}

impl Index {
    /// Sets the `seconds` of inactivity after which a session counts as stalled.
    pub fn set_stall_threshold(&self, seconds: f64) -> Result<()> {
        Ok(register_is_stalled(&self.db, seconds)?)
    }
}

impl IndexWriter<'_> {
    /// Sets each of `sessions` to `live` if it was observed alive, and otherwise to `unknown`. A session that
    /// has ended keeps its state.
    pub fn save_liveness(&self, host: &str, sessions: &[SessionLiveness]) -> Result<()> {
        const SELECT_STATE: &str = "SELECT session_key, state, activity FROM sessions
            WHERE id = ? AND host = ? AND state IN ('live', 'unknown')";
        let mut changes: Vec<(i64, &SessionLiveness)> = Vec::new();
        for liveness in sessions {
            let read_row = |row: &rusqlite::Row| {
                Ok((row.get(0)?, parse_enum_column(row, 1)?, parse_json_column(row, 2)?))
            };
            for (session_key, state, activity) in
                self.query_rows(SELECT_STATE, [&liveness.id, host], read_row)?
            {
                if state != Some(liveness.state()) || activity != liveness.activity {
                    changes.push((session_key, liveness));
                }
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let columns = LIVENESS_COLUMNS.join(", ");
        if self.db.is_readonly(MAIN_DB)? {
            self.create_override_views()?;
            let insert = format!(
                "INSERT OR REPLACE INTO liveness_overrides (session_key, {columns}) VALUES (?, ?, ?, ?, ?, ?)"
            );
            return self.write_liveness_rows(&insert, &changes);
        }
        let transaction = self.begin_transaction()?;
        self.write_liveness_rows(
            &format!("UPDATE sessions SET ({columns}) = (?2, ?3, ?4, ?5, ?6) WHERE session_key = ?1"),
            &changes,
        )?;
        Ok(transaction.commit()?)
    }

    /// Runs `statement` for each of `changes`, with the session key and then the [`LIVENESS_COLUMNS`] as
    /// parameters.
    fn write_liveness_rows(&self, statement: &str, changes: &[(i64, &SessionLiveness)]) -> Result<()> {
        for (session_key, liveness) in changes {
            let activity = liveness.activity.as_ref();
            let parameters = params![
                session_key,
                liveness.state().as_str(),
                activity.map(|activity| activity.state.as_str()),
                activity.and_then(|activity| activity.api_error).map(|error| error.as_str()),
                activity.and_then(|activity| activity.quiet_since),
                activity.map(to_compact_json)
            ];
            self.execute(statement, parameters)?;
        }
        Ok(())
    }

    /// Creates temporary views that override the outdated states in a read-only index for this connection.
    /// They have the names of the originals, since SQLite looks up temporary names first.
    fn create_override_views(&self) -> Result<()> {
        let columns = LIVENESS_COLUMNS.join(", ");
        self.execute(
            &format!(
                "CREATE TEMP TABLE IF NOT EXISTS liveness_overrides
                 (session_key INTEGER PRIMARY KEY, {columns})"
            ),
            [],
        )?;
        let select_column = |name: String| match LIVENESS_COLUMNS.contains(&name.as_str()) {
            true => format!("iif(override.session_key IS NULL, stored.{name}, override.{name}) AS {name}"),
            false => format!("stored.{name}"),
        };
        for table in ["sessions", "session_list"] {
            let names =
                self.query_column::<String>("SELECT name FROM pragma_table_info(?, 'main')", [table])?;
            let columns = names.into_iter().map(select_column).collect::<Vec<_>>().join(", ");
            self.db.execute_batch(&format!(
                "CREATE TEMP VIEW IF NOT EXISTS {table} AS SELECT {columns} FROM main.{table} stored
                 LEFT JOIN liveness_overrides override ON override.session_key = stored.session_key
                   AND stored.state IN ('live', 'unknown')"
            ))?;
        }
        Ok(())
    }
}

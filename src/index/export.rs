//! Reads the public tables row by row, for the sessions that a query matches.

use rusqlite::params_from_iter;
use rusqlite::types::{Value, ValueRef};

use super::Index;
use super::filter::Filter;
use super::query::Query;
use crate::error::{ArchiveError, Result};

/// A documented table or view.
#[derive(
    Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantArray, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Table {
    Sessions,
    Overlays,
    Forensics,
    Conversations,
    SessionConversations,
    Messages,
    ToolCalls,
    Usage,
    Problems,
}

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnType {
    Text,
    /// Text that is a JSON array.
    Json,
    Integer,
    Real,
    Flag,
    /// Unix seconds.
    Time,
}

/// A value of a [`TableRow`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellValue<'a> {
    Null,
    Text(&'a str),
    Integer(i64),
    Real(f64),
    Flag(bool),
}

/// A row of a [`Table`].
pub struct TableRow<'a> {
    pub host: &'a str,
    /// The time of the row, or else the start of its session.
    pub ts: Option<f64>,
    /// One value for each of [`Table::columns`].
    pub cells: Vec<CellValue<'a>>,
}

/// Selects the rows of one table on one host.
#[derive(Clone, Copy)]
pub struct HostTable<'a> {
    pub host: &'a str,
    pub table: Table,
    pub includes_hidden: bool,
}

/// The encoded rows of one table that belong to one conversation or session.
pub struct OwnerFiles {
    pub owner_id: String,
    pub files: Vec<Vec<u8>>,
    /// Whether a value has a run of the character with which a removed secret is overwritten.
    pub has_overwritten_text: bool,
}

impl Table {
    /// The tables in which each row belongs to one conversation or session.
    pub const OWNED: [Self; 7] = [
        Self::Sessions,
        Self::Forensics,
        Self::SessionConversations,
        Self::Conversations,
        Self::Messages,
        Self::ToolCalls,
        Self::Usage,
    ];

    /// Returns the index of the column that has the id of a row's conversation or session.
    pub fn get_owner_column(self) -> usize {
        usize::from(self == Self::Usage)
    }

    /// The names and types of the public columns, except `host`.
    #[rustfmt::skip]
    pub fn columns(self) -> &'static [(&'static str, ColumnType)] {
        use ColumnType::{Flag, Integer, Json, Real, Text, Time};
        match self {
            Self::Sessions => &[
                ("id", Text), ("source", Text), ("state", Text), ("name", Text), ("title", Text), ("cwd", Text),
                ("created", Time), ("gone", Time), ("gone_detected", Time), ("gone_reason", Text), ("reason", Text),
                ("ended_by", Text), ("last_state", Text), ("api_error", Text), ("confidence", Text),
                ("exit_status", Integer), ("url", Text), ("claude_session_id", Text), ("pid", Integer),
            ],
            Self::Overlays => &[("key", Text), ("label", Text), ("hidden", Flag)],
            Self::Forensics => &[
                ("session_id", Text), ("last_tool_name", Text), ("last_tool_command", Text),
                ("last_tool_exit_code", Integer), ("user_interrupted", Flag), ("oom_signals", Json), ("evidence", Json),
            ],
            Self::Conversations => &[
                ("id", Text), ("cwd", Text), ("title", Text), ("git_branch", Text), ("version", Text), ("model", Text),
                ("started", Time), ("last_activity", Time), ("at_vendor", Flag), ("resumable", Flag), ("path", Text),
                ("cost", Real), ("agent", Text),
            ],
            Self::SessionConversations => &[("session_id", Text), ("conversation_id", Text)],
            Self::Messages => &[
                ("conversation_id", Text), ("agent_id", Text), ("ts", Time), ("kind", Text), ("text", Text),
            ],
            Self::ToolCalls => &[
                ("conversation_id", Text), ("agent_id", Text), ("tool_use_id", Text), ("ts", Time), ("name", Text),
                ("command", Text), ("file_path", Text), ("is_error", Flag), ("exit_code", Integer), ("duration", Real),
                ("output", Text),
            ],
            Self::Usage => &[
                ("message_id", Text), ("conversation_id", Text), ("ts", Time), ("model", Text),
                ("input_tokens", Integer), ("output_tokens", Integer), ("cache_creation_input_tokens", Integer),
                ("cache_read_input_tokens", Integer), ("cost", Real), ("reply_id", Text),
            ],
            Self::Problems => &[("path", Text), ("offset", Integer), ("cause", Text)],
        }
    }

    /// Returns the SQL expression for the time of a row `t`.
    fn get_time_sql(self) -> &'static str {
        match self {
            Self::Sessions => "created",
            Self::Conversations => "started",
            Self::Messages | Self::ToolCalls | Self::Usage => "ts",
            Self::Forensics | Self::SessionConversations => {
                "(SELECT created FROM sessions WHERE session_key = t.session_key)"
            }
            Self::Overlays => "(SELECT created FROM sessions WHERE id = t.key AND host = t.host)",
            Self::Problems => "NULL",
        }
    }

    /// Returns the SQL expression that identifies the owner of a row `t`, and a query for its values in the
    /// sessions whose keys replace `{}`.
    fn get_owner_sql(self) -> (&'static str, &'static str) {
        const CONVERSATIONS: &str =
            "SELECT host || '/' || conversation_id FROM session_conversations WHERE session_key IN {}";
        match self {
            Self::Sessions | Self::Forensics | Self::SessionConversations => {
                ("t.session_key", "SELECT session_key FROM sessions WHERE session_key IN {}")
            }
            Self::Conversations => ("t.host || '/' || t.id", CONVERSATIONS),
            Self::Messages | Self::ToolCalls | Self::Usage => {
                ("t.host || '/' || t.conversation_id", CONVERSATIONS)
            }
            Self::Overlays => (
                "t.host || '/' || t.key",
                "SELECT host || '/' || value FROM sessions,
                    json_each(json_array(sessions.id, name, claude_session_id))
                 WHERE value IS NOT NULL AND session_key IN {}",
            ),
            Self::Problems => (
                "t.host || '/' || t.path",
                "SELECT files.host || '/' || files.path FROM session_conversations l
                 JOIN all_conversations c ON c.id = l.conversation_id AND c.host = l.host
                   JOIN files USING (conversation_key)
                 WHERE l.session_key IN {}",
            ),
        }
    }
}

impl Index {
    /// Calls `visit` with each row of `table` that belongs to a session that matches `query`.
    pub fn for_each_table_row<E: From<ArchiveError>>(
        &self,
        table: Table,
        query: &Query,
        visit: impl FnMut(TableRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut parameters = Vec::new();
        let condition = self.build_owner_condition(table, query, &mut parameters)?;
        self.select_table_rows(table, &condition, parameters, visit)
    }

    /// Calls `visit` with each row of `table` on `host`, ordered by its [owner](Table::get_owner_column).
    pub fn for_each_host_row<E: From<ArchiveError>>(
        &self,
        HostTable { host, table, includes_hidden }: HostTable,
        visit: impl FnMut(TableRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut parameters = vec![host.to_owned().into()];
        let query = Query { all: includes_hidden, ..Query::default() };
        let is_visible = self.build_owner_condition(table, &query, &mut parameters)?;
        let (owner, _) = table.columns()[table.get_owner_column()];
        let clauses = format!("t.host = ? AND {is_visible} ORDER BY t.{owner}");
        self.select_table_rows(table, &clauses, parameters, visit)
    }

    /// Calls `visit` with each row `t` of `table` that `clauses`, which follow `WHERE`, select.
    fn select_table_rows<E: From<ArchiveError>>(
        &self,
        table: Table,
        clauses: &str,
        parameters: Vec<Value>,
        mut visit: impl FnMut(TableRow) -> Result<(), E>,
    ) -> Result<(), E> {
        let columns: Vec<_> = table.columns().iter().map(|(name, _)| format!("t.\"{name}\"")).collect();
        let select = format!(
            "SELECT t.host, {}, {} FROM {table} t WHERE {clauses}",
            table.get_time_sql(),
            columns.join(", "),
        );
        let mut statement = self.db.prepare(&select).map_err(ArchiveError::from)?;
        let mut rows = statement.query(params_from_iter(parameters)).map_err(ArchiveError::from)?;
        while let Some(row) = rows.next().map_err(ArchiveError::from)? {
            let cells = (2..).zip(table.columns()).map(|(column_index, (_, column_type))| {
                to_cell_value(row.get_ref_unwrap(column_index), *column_type)
            });
            let host = row.get_ref_unwrap(0).as_str().unwrap_or_default();
            visit(TableRow { host, ts: row.get(1).ok(), cells: cells.collect() })?;
        }
        Ok(())
    }

    /// Builds the SQL condition that selects the rows of `table` for `query`. Without a filter it selects
    /// every row, even one with no session, unless only hidden sessions own it.
    pub(super) fn build_owner_condition(
        &self,
        table: Table,
        query: &Query,
        parameters: &mut Vec<Value>,
    ) -> Result<String> {
        let (owner, owners) = table.get_owner_sql();
        let select_owners = |condition: &str| {
            owners.replace("{}", &format!("(SELECT s.session_key FROM session_list s WHERE {condition})"))
        };
        Ok(if query.filter != Filter::default() {
            format!("{owner} IN ({})", select_owners(&query.build_condition(parameters)))
        } else if query.all || !self.query_exists("SELECT 1 FROM session_list WHERE hidden", [])? {
            "1".into()
        } else {
            format!("{owner} NOT IN ({} EXCEPT {})", select_owners("s.hidden"), select_owners("NOT s.hidden"))
        })
    }
}

/// Converts a SQLite `value` to `column_type`. A value of any other type becomes null.
fn to_cell_value(value: ValueRef<'_>, column_type: ColumnType) -> CellValue<'_> {
    match (value, column_type) {
        (ValueRef::Text(_), ColumnType::Text | ColumnType::Json) => {
            value.as_str().map_or(CellValue::Null, CellValue::Text)
        }
        (ValueRef::Integer(number), ColumnType::Integer) => CellValue::Integer(number),
        (ValueRef::Integer(number), ColumnType::Flag) => CellValue::Flag(number != 0),
        (ValueRef::Real(number), ColumnType::Real | ColumnType::Time) => CellValue::Real(number),
        _ => CellValue::Null,
    }
}

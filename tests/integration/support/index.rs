//! Queries on the index.

use std::fs;

use xa_archive::{GroupBy, StatsQuery};

use super::*;

pub const TOKEN_TOTALS_SQL: &str =
    "SELECT sum(input_tokens), sum(output_tokens), sum(cache_creation_input_tokens),
    sum(cache_read_input_tokens) FROM usage";

impl Home {
    /// Returns the rows of `sql` in the format of `sqlite3`: columns joined by `|`.
    pub fn query_rows(&self, sql: &str) -> Vec<String> {
        let format_row = |format_row: &Value| {
            format_row.as_object().unwrap().values().map(format_cell).collect::<Vec<_>>().join("|")
        };
        self.run_json(&["sql", sql]).iter().map(format_row).collect()
    }

    /// Returns all hits of `search`.
    pub fn search_hits(&self, arguments: &[&str]) -> Vec<Value> {
        self.run_json(&[&["search", "--limit", "0"], arguments].concat())
    }

    /// Returns the conversation id of each hit for `text`, sorted.
    pub fn search_conversation_ids(&self, text: &str) -> Vec<String> {
        sort_strings(get_column(&self.search_hits(&[text]), "conversation_id"))
    }

    pub fn delete_index(&self) {
        fs::remove_file(self.state_dir.join("index.db")).unwrap();
        for name in ["index.db-wal", "index.db-shm"] {
            let _ = fs::remove_file(self.state_dir.join(name));
        }
    }

    /// Returns every row of every public table, and the totals, without refreshing the index.
    pub fn dump_tables(&self) -> Vec<String> {
        const SESSIONS: &str = "(SELECT id, host, source, state, title, cwd, created, gone, reason, ended_by,
            last_state, confidence, claude_session_id, tokens FROM session_list)";
        let index = self.open_index();
        let rows = [SESSIONS, "conversations", "messages", "tool_calls", "usage", "problems"].map(|table| {
            let mut select = index.prepare(&format!("SELECT * FROM {table}")).unwrap();
            let columns = 0..select.column_count();
            let read_row = |row: &rusqlite::Row| columns.clone().map(|position| row.get(position)).collect();
            let rows = select.query_map([], read_row).unwrap();
            rows.map(|row: rusqlite::Result<Vec<rusqlite::types::Value>>| format!("{:?}", row.unwrap()))
                .collect::<Vec<_>>()
        });
        let build_daily_query = |then_by| StatsQuery { then_by: Some(then_by), ..StatsQuery::default() };
        let totals = [GroupBy::Model, GroupBy::Tool]
            .map(|by| format!("{:?}", self.open_archive().totals(&build_daily_query(by)).unwrap()));
        sort_strings([rows.concat(), totals.into()].concat())
    }

    #[track_caller]
    pub fn assert_index_equals_rebuild(&self) {
        let before = self.dump_tables();
        self.run_ok(&["ingest", "--rebuild"]);
        let after = self.dump_tables();
        let subtract = |rows: &[String], other_rows: &[String]| {
            Vec::from_iter(rows.iter().filter(|row| !other_rows.contains(row)).cloned())
        };
        assert!(
            before == after,
            "only before: {:#?}\nonly after: {:#?}",
            subtract(&before, &after),
            subtract(&after, &before)
        );
    }

    /// Like [`run_json`](Self::run_json), but retries while a background ingest blocks the index refresh.
    pub fn run_json_when_fresh(&self, arguments: &[&str]) -> Vec<Value> {
        let mut rows = Vec::new();
        wait_until("a fresh answer", || {
            let output = self.run(&[arguments, &["--json"]].concat());
            let is_fresh = !output.stderr.contains("another ingest is running");
            assert!(output.status == Some(0) || !is_fresh, "{arguments:?}: {}", output.stderr);
            rows = parse_json_lines(&output.stdout);
            is_fresh
        });
        rows
    }

    pub fn list_sessions(&self) -> Vec<Value> {
        self.run_json_when_fresh(&["query", "--all", "--limit=0"])
    }

    pub fn list_session_ids(&self) -> Vec<String> {
        get_string_column(&self.list_sessions(), "id")
    }

    pub fn fetch_info(&self, session: &str) -> Value {
        self.run_json_when_fresh(&["info", session]).remove(0)
    }

    /// Waits until `session` is no longer live, and returns its `info`.
    pub fn wait_for_ending(&self, session: &str) -> Value {
        wait_until("the ending", || self.fetch_info(session)["state"] != "live");
        self.fetch_info(session)
    }

    pub fn open_index(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.state_dir.join("index.db")).unwrap()
    }
}

pub const PROMPTS_SQL: &str = "SELECT text FROM messages WHERE kind = 'prompt' ORDER BY ts, text";

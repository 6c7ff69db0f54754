//! OpenCode's database, in both layouts.

use std::path::PathBuf;

use rusqlite::{Connection, params};

use super::*;

const START_MS: i64 = 1_790_000_000_000;
const V1_SCHEMA: &str = "
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory DEFAULT '/', title, time_created, time_updated DEFAULT 0);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated DEFAULT 0, data);
    CREATE TABLE part (id INTEGER PRIMARY KEY, message_id, data);";
const V2_SCHEMA: &str = "
    CREATE TABLE kv (key, value, time_updated);
    CREATE TABLE session_v2 (id PRIMARY KEY, parent_id, fork_session_id, directory DEFAULT '/', title, time_created,
        time_updated DEFAULT 0, time_idle, time_suspended, tokens_input DEFAULT 0);
    CREATE TABLE session_message (seq INTEGER PRIMARY KEY, id UNIQUE, session_id, type, data, time_updated DEFAULT 0);
    CREATE TABLE session_part (message_id, ordinal, data);";

fn get_database_path(home: &Home) -> PathBuf {
    home.path().join(".local/share/opencode/opencode.db")
}

/// An open connection to a database in WAL mode, as a running server has.
struct Database(Connection);

impl Database {
    fn create(home: &Home, schema: &str) -> Self {
        let path = get_database_path(home);
        write_file(&path, "");
        let database = Self(Connection::open(path).unwrap());
        database.execute(&format!("PRAGMA journal_mode = WAL; {schema}"));
        database
    }

    fn execute(&self, sql: &str) {
        self.0.execute_batch(sql).unwrap();
    }

    fn add_session(&self, id: &str, parent_id: Option<&str>, seconds: i64) {
        let insert = "INSERT INTO session_v2 (id, parent_id, time_created) VALUES (?, ?, ?)";
        self.0.execute(insert, params![id, parent_id, START_MS + 1000 * seconds]).unwrap();
    }

    /// Adds the message that `session_id` created at `seconds`, or updates it.
    fn set_message(&self, session_id: &str, seconds: i64, kind: &str, data: Value) {
        let data = merge_json(data, json!({"time": {"created": START_MS + 1000 * seconds}})).to_string();
        let upsert =
            "INSERT INTO session_message (id, session_id, type, data) VALUES (?1 || '_' || ?2, ?1, ?3, ?4)
            ON CONFLICT DO UPDATE SET data = ?4, time_updated = time_updated + 1";
        self.0.execute(upsert, params![session_id, seconds, kind, data]).unwrap();
    }

    fn add_turn(&self, session_id: &str, seconds: i64, prompt: &str) {
        self.set_message(session_id, seconds, "user", json!({"text": prompt}));
        self.set_message(
            session_id,
            seconds + 1,
            "assistant",
            build_reply(json!([{"type": "text", "text": "Done"}])),
        );
        self.set_message(session_id, seconds + 2, "idle", json!({"outcome": "succeeded"}));
    }

    fn add_v1_message(&self, session_id: &str, seconds: i64, data: Value, parts: &[Value]) {
        let (id, created) = (format!("{session_id}_{seconds}"), START_MS + 1000 * seconds);
        let data = merge_json(data, json!({"time": {"created": created}})).to_string();
        self.0
            .execute(
                "INSERT OR IGNORE INTO session (id, time_created) VALUES (?, ?)",
                params![session_id, created],
            )
            .unwrap();
        self.0
            .execute("INSERT INTO message VALUES (?, ?, ?, 0, ?)", params![id, session_id, created, data])
            .unwrap();
        for part in parts {
            self.0
                .execute("INSERT INTO part (message_id, data) VALUES (?, ?)", [&id, &part.to_string()])
                .unwrap();
        }
    }

    fn add_v1_prompt(&self, session_id: &str, seconds: i64, text: &str) {
        self.add_v1_message(
            session_id,
            seconds,
            json!({"role": "user"}),
            &[json!({"type": "text", "text": text})],
        );
    }
}

fn build_reply(content: Value) -> Value {
    let tokens = json!({"input": 100, "output": 6, "reasoning": 4, "cache": {"write": 20, "read": 300}});
    json!({"model": {"id": "gpt-5.5"}, "content": content, "finish": "stop", "tokens": tokens})
}

fn build_command_item(state: Value) -> Value {
    let state = merge_json(state, json!({"input": {"command": "make"}}));
    json!({"type": "tool", "id": "call", "name": "shell", "state": state, "time": {"ran": START_MS + 3000, "completed": START_MS + 8000}})
}

pub fn save_turn(home: &Home, prompt: &str) {
    let database = Database::create(home, V2_SCHEMA);
    database.add_session("ses_a", None, 0);
    database.add_turn("ses_a", 1, prompt);
}

#[test]
fn reply_that_is_updated_in_place_is_one_call_with_its_exit_code_and_duration() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    database.add_session("ses_a", None, 0);
    database.set_message("ses_a", 1, "user", json!({"text": r#""Build \"it\" now""#}));
    database.set_message(
        "ses_a",
        2,
        "assistant",
        json!({"content": [build_command_item(json!({"status": "running"}))]}),
    );
    assert_eq!(home.ingest().list_sessions()[0]["last_state"], "tool_running");
    let item = build_command_item(
        json!({"status": "completed", "content": [{"text": "no rule"}], "metadata": {"exit": 3}}),
    );
    database.set_message("ses_a", 2, "assistant", build_reply(json!([item])));
    database.set_message("ses_a", 9, "assistant", build_reply(json!([])));
    database
        .execute(r#"INSERT INTO session_part VALUES ('ses_a_9', 0, '{"type": "text", "text": "It fails"}')"#);
    assert_eq!(home.ingest().list_sessions()[0]["last_state"], "tool_failed");
    assert_eq!(
        home.query_rows("SELECT command, exit_code, round(duration) = 5 FROM tool_calls"),
        ["make|3|1"]
    );
    let expected =
        [r#"prompt: Build "it" now"#, "tool_call: ", "tool_result: Exit code 3\nno rule", "reply: It fails"];
    assert_eq!(list_steps(&home, "ses_a"), expected);
    home.assert_index_equals_rebuild();
}

#[test]
fn tokens_include_subagents_and_titles_but_count_no_fork_or_revert_twice() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    for (id, parent_id) in
        [("ses_a", None), ("ses_child", Some("ses_a")), ("ses_grandchild", Some("ses_child"))]
    {
        database.add_session(id, parent_id, 0);
        database.add_turn(id, 1, "Plant tulips");
    }
    database.add_session("ses_fork", None, 10);
    database.add_turn("ses_fork", 1, "Plant tulips");
    database.add_turn("ses_fork", 11, "Plant leeks");
    database.add_turn("ses_a", 20, "Plant roses");
    database.execute("UPDATE session_v2 SET tokens_input = 207 WHERE id = 'ses_a'");
    home.ingest();
    database.execute("DELETE FROM session_message WHERE id LIKE 'ses_a_2_'");
    database.add_turn("ses_a", 30, "Plant lilies");
    database.execute("UPDATE session_v2 SET tokens_input = 307, time_updated = 1 WHERE id = 'ses_a'");
    let prompts = list_steps(home.ingest(), "ses_a").into_iter().filter(|step| step.contains("prompt"));
    assert_eq!(
        Vec::from_iter(prompts),
        ["prompt: Plant tulips", "~prompt: Plant roses", "prompt: Plant lilies"]
    );
    let by_model =
        "SELECT conversation_id, model, sum(input_tokens), sum(output_tokens) FROM usage GROUP BY 1, 2";
    assert_eq!(
        home.ingest().query_rows(by_model),
        ["ses_a||7|0", "ses_a|gpt-5.5|500|50", "ses_fork|gpt-5.5|100|10"]
    );
    assert_eq!(sort_strings(home.list_session_ids()), ["ses_a", "ses_fork"]);
    assert_eq!(home.search_conversation_ids("roses"), ["ses_a"]);
}

#[test]
fn compaction_counts_once_if_it_is_archived_while_running() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    let set_total = |input_tokens: i64| {
        database.execute(&format!(
            "UPDATE session_v2 SET tokens_input = {input_tokens}, time_updated = {input_tokens}"
        ));
        home.ingest().query_rows("SELECT sum(input_tokens) FROM usage")
    };
    database.add_session("ses_a", None, 0);
    database.add_turn("ses_a", 1, "Plant tulips");
    assert_eq!(set_total(107), ["107"]);
    database.set_message("ses_a", 5, "compaction", json!({"status": "running"}));
    assert_eq!(set_total(147), ["107"]);
    database.set_message("ses_a", 5, "compaction", json!({"status": "completed", "tokens": {"input": 40}}));
    assert_eq!(set_total(147), ["147"]);
    assert_eq!(set_total(150), ["150"]);
}

#[test]
fn final_text_after_a_call_in_one_message_ends_the_turn() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    database.add_session("ses_a", None, 0);
    database.set_message("ses_a", 1, "user", json!({"text": "Build"}));
    let call = build_command_item(json!({"status": "completed"}));
    database.set_message(
        "ses_a",
        2,
        "assistant",
        build_reply(json!([call, {"type": "text", "text": "Built"}])),
    );
    assert_json_includes(
        &home.ingest().list_sessions()[0],
        json!({"last_state": "idle", "unfinished": false}),
    );
}

#[test]
fn open_turn_with_no_server_was_killed() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    database.add_session("ses_a", None, 0);
    database.set_message("ses_a", 1, "user", json!({"text": "Build"}));
    database.execute("UPDATE session_v2 SET time_suspended = unixepoch() * 1000");
    assert_json_includes(
        &home.ingest().list_sessions()[0],
        json!({"ended_by": "killed", "last_state": "replying"}),
    );
}

#[test]
fn stopped_reply_is_an_interrupt_only_if_an_idle_record_follows() {
    let build_call = |kind: &str, message: &str| {
        let error = json!({"type": kind, "message": message});
        let state = json!({"status": "error", "input": {"command": "make"}, "error": error});
        json!({"type": "tool", "id": "call", "name": "shell", "state": state})
    };
    for (item, last_state) in [
        (build_call("unknown", "Command cancelled"), "tool_running"),
        (build_call("aborted", "Tool execution interrupted"), "tool_running"),
        (json!({"type": "text", "text": "First I"}), "replying"),
    ] {
        let home = Home::new();
        let database = Database::create(&home, V2_SCHEMA);
        database.add_session("ses_a", None, 0);
        database.set_message("ses_a", 1, "user", json!({"text": "Build"}));
        let error = json!({"type": "aborted", "message": "Step interrupted"});
        let reply = merge_json(build_reply(json!([item])), json!({"finish": "error", "error": error}));
        database.set_message("ses_a", 2, "assistant", reply);
        database.execute("UPDATE session_v2 SET time_suspended = unixepoch() * 1000");
        assert_json_includes(
            &home.ingest().list_sessions()[0],
            json!({"ended_by": "killed", "last_state": last_state}),
        );
        database.set_message("ses_a", 3, "idle", json!({"outcome": "interrupted"}));
        database.execute("UPDATE session_v2 SET time_suspended = NULL, time_idle = unixepoch() * 1000");
        assert_eq!(home.ingest().list_sessions()[0]["last_state"], "interrupted");
    }
}

#[test]
fn v1_rows_are_read_until_v2_has_copied_them() {
    let home = Home::new();
    let database = Database::create(&home, V1_SCHEMA);
    database.add_v1_prompt("ses_old", 0, "Plant tulips");
    let state = json!({"status": "completed", "input": {"command": "make"}, "output": "no rule", "metadata": {"exit": 3}});
    let error = json!({"name": "APIError", "data": {"statusCode": 429, "message": "Slow down"}});
    let reply = json!({"role": "assistant", "modelID": "gpt-5.5", "tokens": {"input": 100, "reasoning": 4}, "error": error});
    let parts = [
        json!({"type": "tool", "tool": "bash", "callID": "call", "state": state}),
        json!({"type": "hologram"}),
    ];
    database.add_v1_message("ses_old", 1, reply, &parts);
    assert_eq!(home.ingest().query_rows(CALLS_SQL), ["bash|make|1|3"]);
    assert_eq!(home.query_rows(TOKENS_SQL), ["ses_old|100|4|0|0|gpt-5.5"]);
    assert_eq!(home.query_rows(UNRECOGNIZED_SQL), ["opencode|item/hologram|1"]);
    assert_eq!(home.list_sessions()[0]["api_error"], "rate_limit");

    // 2.x copies the session and later deletes its copy. Then 1.x runs again.
    database.execute(V2_SCHEMA);
    database.execute(&format!(
        r#"INSERT INTO kv VALUES ('migration.v1-v2', '{{"phase":"completed"}}', {START_MS} + 5000)"#
    ));
    database.add_v1_prompt("ses_late", 9, "Plant leeks");
    assert_eq!(
        home.ingest().query_rows("SELECT id, at_vendor FROM conversations ORDER BY 1"),
        ["ses_late|1", "ses_old|0"]
    );
}

#[test]
fn reading_changes_no_file_of_an_open_or_a_closed_database() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    database.add_session("ses_a", None, 0);
    database.add_turn("ses_a", 1, "Plant tulips");
    // Opening a file here would release the connection's locks, so only the metadata is compared.
    let list_files = || run_command(home.build_command("ls").args(["-l", ".local/share/opencode"])).stdout;
    let while_open = list_files();
    assert_eq!(home.ingest().query_rows(PROMPTS_SQL), ["Plant tulips"]);
    assert_eq!(list_files(), while_open);
    database.add_turn("ses_a", 5, "Plant leeks");
    drop(database);
    let after_close = list_files();
    assert_eq!(home.ingest().query_rows(PROMPTS_SQL), ["Plant tulips", "Plant leeks"]);
    assert_eq!(list_files(), after_close);
}

#[test]
fn unreadable_database_gets_one_message_and_other_agents_are_archived() {
    type Prepare = fn(&Home) -> Option<Database>;
    let cases: [(&str, (Prepare, &str)); 5] = [
        (
            "newer beside older",
            (
                |home| Some(Database::create(home, &format!("{V2_SCHEMA} CREATE TABLE session_v3 (id)"))),
                "a newer one",
            ),
        ),
        (
            "renamed column",
            (
                |home| {
                    let database = Database::create(home, V2_SCHEMA);
                    database.add_session("ses_a", None, 0);
                    database.add_session("ses_b", None, 0);
                    database.execute("ALTER TABLE session_message RENAME data TO payload");
                    Some(database)
                },
                "does not know its layout (no such column: data)",
            ),
        ),
        (
            "newer",
            (|home| Some(Database::create(home, "CREATE TABLE session_v3 (id)")), "no table of sessions"),
        ),
        (
            "locked",
            (
                |home| {
                    Some(Database::create(
                        home,
                        &format!("{V2_SCHEMA} PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"),
                    ))
                },
                "locked",
            ),
        ),
        (
            "damaged",
            (
                |home| {
                    write_file(&get_database_path(home), "text".repeat(500));
                    None
                },
                "not a database",
            ),
        ),
    ];
    check_cases(cases, |(prepare, expected)| {
        let home = archive_transcripts([]);
        let transcript = build_idle_transcript();
        write_file(&home.get_transcript_path(&transcript.id), transcript.to_jsonl());
        let _database = prepare(&home);
        let output = home.run_failing(&["ingest"]);
        assert_contains(&output, expected);
        assert_eq!(output.matches("opencode.db cannot be read").count(), 1, "{output}");
        assert_eq!(home.list_session_ids(), [transcript.id]);
        assert_contains(&home.run(&["check", "--json"]).stdout, expected);
    });
}

#[test]
fn database_is_found_through_its_variables_and_as_another_hosts() {
    let home = Home::new();
    let database = Database::create(&home, V2_SCHEMA);
    database.add_session("ses_a", None, 0);
    database.add_turn("ses_a", 1, "Plant tulips");
    drop(database);
    let other = Home::new();
    other.import_host("laptop", get_database_path(&home).parent().unwrap());
    assert_eq!(other.query_rows(PROMPTS_SQL), ["Plant tulips"]);

    write_file(&home.path().join("data/opencode/moved.db"), std::fs::read(get_database_path(&home)).unwrap());
    std::fs::remove_dir_all(home.path().join(".local")).unwrap();
    let mut ingest = home.build_cli_command(&["ingest"]);
    run_command_ok(ingest.env("XDG_DATA_HOME", home.path().join("data")).env("OPENCODE_DB", "moved.db"));
    assert_eq!(home.query_rows(PROMPTS_SQL), ["Plant tulips"]);
}

//! Sessions whose liveness cannot be determined.

use crate::support::*;

/// Builds the `started` event of a CLI in another machine's pid namespace.
fn build_container_start_event(session: &str, conversation: &str, ts: f64) -> Value {
    let process = json!({"pid": 1, "start": "1", "domain": "linux:f00d:pid:[1]", "boot": "other"});
    json!({"ts": ts, "event": "started", "session": session, "conversation": conversation,
        "source": "startup", "cwd": "/", "process": process})
}

/// Archives [`SESSION_A`] in a container, with its last transcript entry `idle_seconds` ago.
fn archive_container_session(idle_seconds: f64) -> (Home, String) {
    let home = Home::new();
    let transcript = TranscriptBuilder::with_age(1, idle_seconds);
    let id = transcript
        .entry(json!({"type": "user", "cwd": "/", "message": {"role": "user", "content": "Go"}}))
        .save(&home)
        .id;
    home.append_events(&[build_container_start_event(SESSION_A, &id, T0)]);
    home.ingest();
    (home, id)
}

fn list_guarded_commands(id: &str) -> [[&str; 3]; 3] {
    [["resume", "--dry-run", id], ["restore", "--force", id], ["forget", "--yes", id]]
}

/// Asserts that `query`, `info` and `sql` report [`SESSION_A`] as `unknown`.
fn assert_unknown(run: impl Fn(&[&str]) -> String) {
    let run_json = |arguments: &[&str]| parse_json_lines(&run(&[arguments, &["--json"]].concat()));
    assert_json_includes(
        run_json(&["query", "state=unknown"]),
        json!([{"id": SESSION_A, "state": "unknown", "gone": null}]),
    );
    assert_json_includes(run_json(&["query", "state=live"]), json!([]));
    assert_json_includes(
        run_json(&["info", SESSION_A]),
        json!([{"state": "unknown", "ending": "state unknown"}]),
    );
    assert_json_includes(run_json(&["sql", "SELECT state FROM sessions"]), json!([{"state": "unknown"}]));
}

#[test]
fn session_in_unreachable_container_is_unknown_also_after_rebuild() {
    let (home, _) = archive_container_session(9000.0);
    let (rows, log) = (home.list_sessions(), home.read_log());
    assert_unknown(|arguments| home.run_ok(arguments));
    home.run_ok(&["ingest", "--rebuild"]);
    assert_eq!((home.run_json(&["query", "--no-refresh"]), home.read_log()), (rows, log));
}

#[test]
fn inactive_unknown_session_blocks_no_command() {
    let (home, id) = archive_container_session(700.0);
    for subcommand in list_guarded_commands(&id) {
        home.run_ok(&subcommand);
    }
}

#[test]
fn recently_active_unknown_session_blocks_until_later_session_ends() {
    let (home, id) = archive_container_session(60.0);
    for subcommand in list_guarded_commands(&id) {
        home.assert_snapshot(&format!("{}_of_unknown_session", subcommand[0]), 1, &subcommand);
    }
    let ended = json!({"ts": T0 + 20.0, "event": "ended", "session": SESSION_B, "conversation": id, "reason": "other"});
    home.append_events(&[build_container_start_event(SESSION_B, &id, T0 + 10.0), ended]);
    for subcommand in list_guarded_commands(&id) {
        home.run_ok(&subcommand);
    }
}

#[test]
fn session_is_unknown_only_while_tmux_is_unavailable() {
    let home = Home::new();
    home.spawn_tmux_session(SESSION_A, "pear", "sleep 600");
    home.ingest();
    assert_unknown(|arguments| {
        run_command_ok(home.build_cli_command(arguments).env("PATH", home.path().join("bin")))
    });
    assert_json_includes(home.list_sessions(), json!([{"state": "live"}]));
}

#[test]
fn live_session_is_unknown_after_archive_moves() {
    check_cases([("writable", true), ("read-only", false)], |is_writable| {
        let home = Home::new();
        home.spawn_tmux_session(SESSION_A, "pear", "sleep 600");
        home.ingest();
        assert_json_includes(home.list_sessions(), json!([{"state": "live"}]));
        let origin = home.state_dir.join("origin.json");
        write_file(&origin, merge_json(read_json(&origin), json!({"machine": "another"})).to_string());
        assert_unknown(|arguments| {
            if is_writable { home.run_ok(arguments) } else { home.run_read_only(arguments, "").stdout }
        });
    });
}

#[test]
fn session_before_first_ingest_is_live_only_when_observed() {
    let home = Home::new();
    let target = home.spawn_tmux_session(SESSION_A, "pear", "sleep 600");
    assert_json_includes(home.list_sessions(), json!([{"state": "live"}]));
    home.run_tmux(&["kill-session", "-t", &target]);
    assert_unknown(|arguments| home.run_ok(arguments));
}

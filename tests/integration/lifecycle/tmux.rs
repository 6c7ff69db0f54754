//! Reconciling against a real tmux server, and against a failing one.

use crate::support::*;

const SLEEP_COMMAND: &str = "exec sleep 600";

fn ingest_and_list_sessions(home: &Home) -> Vec<Value> {
    home.ingest();
    home.run_json(&["query", "--sort=id"])
}

#[test]
fn session_is_live_until_killed_and_marked_ended_once() {
    let home = Home::new();
    let target = home.spawn_tmux_session(SESSION_A, "pear", SLEEP_COMMAND);
    home.spawn_tmux_session(SESSION_B, "quince", SLEEP_COMMAND);
    assert_json_includes(
        ingest_and_list_sessions(&home),
        json!([{"state": "live", "reason": null}, {"state": "live"}]),
    );
    home.run_tmux(&["kill-session", "-t", &target]);
    set_mtime(&home.get_pane_path(SESSION_A), DEATH_TS);

    let before = home.read_log();
    assert_contains_all(&home.run_ok(&["reconcile", "--dry-run"]), &[SESSION_A]);
    assert_eq!(home.read_log(), before);
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"state": "archived", "reason": "abrupt", "gone": DEATH_TS}),
    );
    assert_json_includes(ingest_and_list_sessions(&home), json!([{"state": "archived"}, {"state": "live"}]));
    assert_json_includes(
        home.read_events("gone"),
        json!([{"id": SESSION_A, "name": "pear", "reason": "abrupt", "death_ts": DEATH_TS}]),
    );
}

#[test]
fn failing_tmux_marks_no_session_ended() {
    let cases = [
        ("missing", (None, "not installed")),
        ("failing", (Some("echo 'protocol version mismatch' >&2; exit 1"), "protocol version mismatch")),
        (
            "refused",
            (Some("echo 'error connecting to /s (Permission denied)' >&2; exit 1"), "Permission denied"),
        ),
        ("invalid output", (Some("echo hello"), "hello")),
        ("hung", (Some("exec /bin/sleep 60"), "did not answer")),
    ];
    check_cases(cases, |(script, explanation)| {
        let home = Home::with_dead_session(Some(TUI_START.as_bytes()), None);
        if let Some(script) = script {
            home.write_script("tmux", script);
        }
        let before = home.read_log();
        assert_status_and_stderr(
            &run_command(home.build_cli_command(&["ingest"]).env("PATH", home.path().join("bin"))),
            0,
            &["tmux", explanation],
        );
        assert_eq!(home.read_log(), before);
    });
}

#[test]
fn session_created_during_tmux_query_is_not_marked_ended() {
    let home = Home::with_dead_session(None, None);
    home.write_script(
        "tmux",
        &format!("echo '{}' >> .xa/events.jsonl", build_created_event(SESSION_B, "quince", 9.0)),
    );
    run_command_ok(&mut home.build_command_with_fakes(BINARY, &["ingest"]));
    assert_json_includes(home.read_events("gone"), json!([{"id": SESSION_A}]));
}

#[test]
fn renamed_session_is_live() {
    let home = Home::new();
    let target = home.spawn_tmux_session(SESSION_A, "pear", SLEEP_COMMAND);
    home.run_tmux(&["rename-session", "-t", &target, "perry"]);
    assert_json_includes(ingest_and_list_sessions(&home), json!([{"state": "live"}]));
}

#[test]
fn immediately_reused_name_belongs_to_newer_session() {
    let home = Home::new();
    let target = home.spawn_tmux_session(SESSION_A, "pear", SLEEP_COMMAND);
    home.run_tmux(&["kill-session", "-t", &target]);
    home.spawn_tmux_session(SESSION_B, "pear", SLEEP_COMMAND);
    for _ in 0..2 {
        assert_json_includes(
            ingest_and_list_sessions(&home),
            json!([{"reason": "replaced"}, {"state": "live"}]),
        );
    }
}

#[test]
fn remaining_dead_pane_stays_ended() {
    let home = Home::new();
    let target = home.spawn_tmux_session(SESSION_A, "pear", "read line; exit 3");
    home.run_tmux(&["set-option", "-g", "remain-on-exit", "on", ";", "send-keys", "-t", &target, "Enter"]);
    wait_until("the pane to die", || home.run_tmux(&["list-panes", "-aF", "#{pane_dead}"]) == "1");
    for _ in 0..2 {
        assert_json_includes(
            ingest_and_list_sessions(&home),
            json!([{"state": "archived", "gone_reason": "abrupt"}]),
        );
    }
}

#[test]
fn special_characters_in_names_match_in_ascii_locale() {
    let home = Home::new();
    for (number, name) in ["a|b|1|", "v1.2", "n\u{e8}fle \u{1f350}"].into_iter().enumerate() {
        home.start_tmux();
        home.run_tmux(&["new-session", "-d", "-s", name, SLEEP_COMMAND]);
        home.append_events(&[merge_json(
            build_created_event(&format!("s{number}"), name, 0.0),
            json!({"tmux_created_ts": null}),
        )]);
    }
    run_command_ok(home.build_cli_command(&["ingest"]).env("LC_ALL", "C"));
    assert_eq!(home.run_json(&["query", "--no-refresh", "state=live"]).len(), 3);
}

#[test]
fn session_marked_ended_from_another_socket_is_reopened() {
    let (home, elsewhere) = (Home::new(), Home::new());
    let target = home.spawn_tmux_session(SESSION_A, "pear", SLEEP_COMMAND);
    run_command_ok(home.build_cli_command(&["ingest"]).env("TMUX_TMPDIR", elsewhere.path()));
    let log_after_gone = home.read_log();
    assert_json_includes(
        ingest_and_list_sessions(&home),
        json!([{"state": "live", "reason": null, "gone": null, "ended_by": null}]),
    );
    assert!(home.read_log().starts_with(&log_after_gone));
    home.write_pane(SESSION_A, build_clean_exit_pane());
    home.run_tmux(&["kill-session", "-t", &target]);
    assert_json_includes(
        ingest_and_list_sessions(&home),
        json!([{"reason": "clean_exit", "gone": DEATH_TS}]),
    );
}

#[test]
fn pid_proves_liveness_only_for_claude_process() {
    let home = Home::new();
    let mut cli = FakeCli::start(&home);
    cli.run(":");
    for (id, pid) in [(SESSION_A, cli.pid()), (SESSION_B, std::process::id())] {
        let link = merge_json(build_url_acquired_event(id, id), json!({"claude_pid": pid}));
        home.append_events(&[build_created_event(id, id, xa_archive::now() - T0), link]);
    }
    assert_json_includes(ingest_and_list_sessions(&home), json!([{"state": "live"}, {"state": "archived"}]));
    drop(cli);
    assert_json_includes(ingest_and_list_sessions(&home), json!([{"state": "archived"}, {}]));
}

#[test]
fn live_tmux_session_overrides_dead_process_file() {
    let home = Home::new();
    home.spawn_tmux_session(SESSION_A, "pear", SLEEP_COMMAND);
    let id = build_idle_transcript().save(&home).id;
    home.append_events(&[build_url_acquired_event(SESSION_A, &id)]);
    let file = json!({"pid": 1, "sessionId": id, "procStart": "-1", "pidDomain": get_pid_domain(),
        "startedAt": xa_archive::now() * 1000.0, "tmux": "pear:@0.%0"});
    write_file(&home.claude_dir.join("sessions/1.json"), file.to_string());
    assert_json_includes(ingest_and_list_sessions(&home), json!([{"state": "live"}]));
}

#[test]
fn dead_pane_signal_is_parsed_from_a_number_or_a_name() {
    let read_ending = |signal: &str| {
        let home = Home::new();
        home.append_events(&[build_created_event(SESSION_A, "pear", 0.0)]);
        home.write_script("tmux", &format!("echo '{}|1||{signal}|pear'", T0 as i64));
        run_command_ok(&mut home.build_command_with_fakes(BINARY, &["ingest"]));
        let info = parse_json_lines(&run_command_ok(
            &mut home.build_command_with_fakes(BINARY, &["info", SESSION_A, "--json"]),
        ))
        .remove(0);
        (info["ended_by"].clone(), info["exit_status"].clone())
    };
    let cases = [("kill", 9), ("KILL", 9), ("SIGKILL", 9), ("term", 15), ("hup", 1), ("segv", 11)];
    check_cases(cases.map(|case| (case, case)), |(name, number)| {
        let expected = read_ending(&number.to_string());
        assert_eq!(expected.1, 128 + number);
        assert_eq!(read_ending(name), expected);
    });
}

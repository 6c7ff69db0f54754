//! Which session a hook event is assigned to.

use crate::recording::hooks::SESSION_START_PAYLOAD;
use crate::support::*;

const QUIT_COMMAND: &str = r#"hook SessionEnd u '"reason":"prompt_input_exit"'"#;

#[test]
fn run_is_recorded_in_the_host_of_its_agents_directory() {
    // The command, and the host and source of each session.
    let cases = [
        ("codex", json!([{"host": "work", "source": "tmux", "agent": "codex"}])),
        ("codex-job", json!([{"host": "work", "source": "tmux", "agent": "codex"}])),
        ("claude", json!([{"host": "local", "source": "tmux", "agent": "claude"}])),
        ("claude-job", json!([{"host": "local", "source": "hook"}, {"host": "work", "source": "tmux"}])),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(command, expected)| {
        let home = Home::new();
        for directory in [".codex", "work"] {
            std::fs::create_dir(home.path().join(directory)).unwrap();
            home.run_ok(&["setup", "--codex-dir", directory]);
        }
        let rollout = home.path().join("work/sessions/2026/06/01/rollout-2026-06-01T10-00-00-u.jsonl");
        home.write_script(
            "codex",
            &format!("{HOOK_SHELL_FUNCTION}\nhook SessionStart u '\"transcript_path\":{}'", json!(rollout)),
        );
        home.write_script("claude", &format!("{HOOK_SHELL_FUNCTION}\nhook SessionStart u"));
        home.write_script("codex-job", "codex; :");
        home.write_script("claude-job", "claude; :");
        home.start_tmux();
        run_command_ok(
            home.build_command_with_fakes(BINARY, &["run", "--", command])
                .env("CODEX_HOME", home.path().join("work")),
        );
        assert_json_includes(home.run_json_when_fresh(&["query", "--all", "--sort=host"]), expected);
    });
}

#[test]
fn hook_events_alone_determine_verdict() {
    let cases = [
        (
            "quit",
            (
                Some(("SessionEnd", r#""reason":"prompt_input_exit""#)),
                json!({"ended_by": "user", "reason": "clean_exit"}),
            ),
        ),
        ("killed", (None, json!({"ended_by": "killed", "reason": "abrupt", "last_state": "unknown"}))),
        ("killed after /clear", (Some(("SessionEnd", r#""reason":"clear""#)), json!({"ended_by": "killed"}))),
    ];
    check_cases(cases, |(last, expected)| {
        let home = Home::with_ingested_log(&[]);
        let mut cli = FakeCli::start(&home);
        cli.fire_hook("SessionStart", "u", "");
        assert_json_includes(
            home.fetch_info("u"),
            json!({"state": "live", "source": "hook", "pid": cli.pid()}),
        );
        if let Some((event, extra)) = last {
            cli.fire_hook(event, "u", extra);
        }
        drop(cli);
        assert_json_includes(home.wait_for_ending("u"), expected);
        assert!(parse_json_lines(&home.read_log()).iter().all(|event| event.get("id").is_none()));
    });
}

/// Release 0.1.0 logged this event from its `StopFailure` hook.
#[test]
fn stored_api_failed_event_determines_verdict() {
    let home = Home::with_ingested_log(&[]);
    let mut cli = FakeCli::start(&home);
    cli.fire_hook("SessionStart", "u", "");
    let session_id = home.fetch_info("u")["id"].clone();
    home.append_events(&[
        json!({"ts": xa_archive::now(), "event": "api_failed", "session": session_id, "error": "rate_limit"}),
    ]);
    drop(cli);
    assert_json_includes(home.wait_for_ending("u"), json!({"api_error": "rate_limit", "unfinished": true}));
}

#[test]
fn clear_compaction_and_duplicate_hook_create_one_session() {
    let home = Home::with_ingested_log(&[]);
    let mut cli = FakeCli::start(&home);
    cli.fire_hook("SessionStart", "u", "").fire_hook("SessionStart", "u", "").fire_hook(
        "SessionEnd",
        "u",
        r#""reason":"clear""#,
    );
    cli.fire_hook("SessionStart", "v", r#""source":"clear""#).fire_hook(
        "SessionStart",
        "v",
        r#""source":"compact""#,
    );
    home.ingest();
    assert_json_includes(home.list_sessions(), json!([{"state": "live", "claude_session_id": "v"}]));
    assert_json_includes(home.fetch_info("u"), json!({"conversations": ["u", "v"]}));
}

#[test]
fn old_cli_is_detected_without_claude_pid() {
    let home = Home::with_ingested_log(&[]);
    let mut cli = FakeCli::start(&home);
    cli.run(&format!(r#"echo '{SESSION_START_PAYLOAD}' | sh -c '"$XA" hook; :'"#));
    assert_json_includes(home.fetch_info("u"), json!({"pid": cli.pid()}));
}

/// Installs a fake CLI that waits for the file `go`, calls the start hook, runs a nested CLI, and then
/// blocks.
fn create_home_with_nesting_cli() -> Home {
    let home = Home::with_ingested_log(&[]);
    home.start_tmux();
    home.write_script(
        "claude",
        &format!(
            r#"{HOOK_SHELL_FUNCTION}
        if [ "$1" = -p ]; then hook SessionStart inner; hook SessionEnd inner '"reason":"other"'; exit; fi
        until [ -e go ]; do sleep 0.05; done
        CLAUDE_CODE_BRIDGE_SESSION_ID=session_7 hook SessionStart outer
        sleep 0.5; claude -p; echo > done; read line"#
        ),
    );
    home
}

fn assert_outer_and_nested_sessions(home: &Home, id: &str) {
    write_file(&home.path().join("go"), "");
    home.wait_for_file("done");
    home.ingest();
    let url = "https://claude.ai/code/session_7";
    let outer = json!({"id": id, "claude_session_id": "outer", "state": "live", "url": url});
    assert_json_includes(
        home.run_json(&["query", "--sort=source"]),
        json!([{"claude_session_id": "inner", "state": "archived"}, outer]),
    );
    assert_json_includes(home.read_events("url_acquired"), json!([{"id": id, "name": "pear", "url": url}]));
}

#[test]
fn session_logged_by_xa_is_one_row() {
    let home = create_home_with_nesting_cli();
    home.spawn_tmux_session(SESSION_A, "pear", "claude");
    assert_outer_and_nested_sessions(&home, SESSION_A);
}

#[test]
fn session_started_by_run_is_one_row() {
    let home = create_home_with_nesting_cli();
    let id =
        run_command_ok(&mut home.build_command_with_fakes(BINARY, &["run", "--detach", "--name", "pear"]));
    assert_outer_and_nested_sessions(&home, id.trim());
}

/// Runs `script` under `xa-archive run`. In it, `claude N COMMANDS` starts conversation N and evaluates
/// COMMANDS.
#[cfg(target_os = "linux")]
fn run_script(transcripts: Vec<TranscriptBuilder>, script: &str) -> Home {
    let home = Home::with_ingested_log(&[]);
    for mut transcript in transcripts.into_iter().map(TranscriptBuilder::headless) {
        for entry in &mut transcript.entries {
            entry["timestamp"] = "NOW".into();
        }
        write_file(&home.path().join(&transcript.id[7..8]), transcript.to_jsonl());
    }
    let (directory, now) = (home.get_transcript_path("x"), "$(date -u +%FT%T.%NZ)");
    let directory = directory.parent().unwrap().display();
    let start_script = format!(
        r#"id=0000000$1-0000-4000-8000-000000000000; hook SessionStart $id; mkdir -p {directory}; sed "s/NOW/{now}/" $1 > {directory}/$id.jsonl"#
    );
    home.write_script(
        "claude",
        &format!("{HOOK_SHELL_FUNCTION}\nend() {{ hook SessionEnd $id; }}\n{start_script}\neval \"$2\""),
    );
    home.write_script("job", script);
    home.start_tmux();
    run_command(&mut home.build_command_with_fakes(BINARY, &["run", "--name", "job", "--", "job"]));
    home
}

#[test]
#[cfg(target_os = "linux")]
fn each_cli_started_by_script_has_own_session_and_verdict() {
    let build_finished_transcript = |number| TranscriptBuilder::new(number).prompt("Go").reply("Done.");
    let home = run_script(
        vec![
            build_finished_transcript(1),
            TranscriptBuilder::new(2).prompt("Go").bash("make"),
            build_finished_transcript(3),
            build_finished_transcript(4),
        ],
        "claude 1 end; claude 2 'kill -9 $$'; \
         claude 3 'touch began; until [ -e go ]; do sleep 0.02; done; end' & \
         until [ -e began ]; do sleep 0.02; done; claude 4 'touch go; end'; wait; exit 1",
    );
    let build_expected_row = |number, ended_by: &str, name: Option<&str>| json!({"claude_session_id": TranscriptBuilder::new(number).id, "ended_by": ended_by, "name": name});
    let expected = json!([
        build_expected_row(4, "completed", Some("job")),
        build_expected_row(3, "completed", None),
        build_expected_row(2, "killed", None),
        build_expected_row(1, "completed", None)
    ]);
    home.wait_for_ending("job");
    assert_json_includes(home.list_sessions(), expected.clone());
    home.run_ok(&["ingest", "--rebuild"]);
    assert_json_includes(home.list_sessions(), expected);
    assert_json_includes(home.fetch_info("job"), json!({"conversations": [TranscriptBuilder::new(4).id]}));
}

#[test]
#[cfg(target_os = "linux")]
fn earlier_cli_of_script_survives_exec_and_is_forgotten_with_pane() {
    let transcripts =
        (1..=2).map(|number| TranscriptBuilder::new(number).prompt("Go").reply("Done.")).collect();
    let home = run_script(transcripts, "claude 1 'echo quince; end'; exec claude 2 end");
    let pane = home.get_pane_path(expect_str(&home.wait_for_ending("job")["id"]));
    assert_json_includes(
        home.list_sessions(),
        json!([{"source": "tmux", "ended_by": "completed"}, {"source": "hook", "ended_by": "completed"}]),
    );
    assert_contains_all(&std::fs::read_to_string(&pane).unwrap(), &["quince"]);
    home.run_ok(&["forget", &TranscriptBuilder::new(1).id, "--yes"]);
    assert!(!pane.exists());
    assert_json_includes(home.list_sessions(), json!([{"name": "job", "ended_by": "completed"}]));
}

#[test]
#[cfg(target_os = "linux")]
fn concurrent_clis_of_script_stay_separate() {
    let transcripts =
        (1..=6).map(|number| TranscriptBuilder::new(number).prompt("Go").reply("Done.")).collect();
    let home = run_script(transcripts, "for n in 1 2 3 4 5 6; do claude $n end & done; wait");
    home.wait_for_ending("job");
    assert_eq!(get_string_column(&home.list_sessions(), "ended_by"), ["completed"; 6]);
}

#[test]
fn session_logged_by_xa_after_hook_is_one_row() {
    let home = Home::with_ingested_log(&[]);
    home.write_script(
        "claude",
        &format!("{HOOK_SHELL_FUNCTION}\nhook SessionStart u; echo $$ > pid; read line; {QUIT_COMMAND}"),
    );
    home.start_tmux();
    let started = home.run_tmux(&["new-session", "-dPF", "#{session_created}", "-s", "pear", "claude"]);
    let link = merge_json(
        build_url_acquired_event(SESSION_A, "u"),
        json!({"claude_pid": home.wait_for_file("pid").parse::<u32>().unwrap()}),
    );
    home.append_events(&[build_created_event(SESSION_A, "pear", started.parse::<f64>().unwrap() - T0), link]);
    home.ingest();
    assert_json_includes(home.list_sessions(), json!([{"id": SESSION_A, "state": "live"}]));
    home.run_tmux(&["send-keys", "Enter"]);
    home.wait_for_ending(SESSION_A);
    home.run_ok(&["ingest", "--rebuild"]);
    assert_json_includes(home.list_sessions(), json!([{"id": SESSION_A, "ended_by": "user"}]));
}

#[test]
fn event_with_older_timestamp_does_not_unlink_hook_from_pane() {
    let home = Home::with_ingested_log(&[]);
    home.write_script(
        "claude",
        &format!(
            "{HOOK_SHELL_FUNCTION}\nread line; hook SessionStart u; echo > started; read line; {QUIT_COMMAND}"
        ),
    );
    home.spawn_tmux_session(SESSION_A, "pear", "claude");
    home.run_tmux(&["send-keys", "Enter"]);
    home.wait_for_file("started");
    home.append_events(&[build_gone_event(SESSION_B, "abrupt")]);
    home.run_tmux(&["send-keys", "Enter"]);
    assert_json_includes(home.wait_for_ending(SESSION_A), json!({"ended_by": "user"}));
}

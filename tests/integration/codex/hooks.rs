//! Installing and checking Codex's hooks, and the events that they record.

use std::fs;

use crate::support::*;

#[test]
fn setup_keeps_user_hooks_and_check_reports_whether_hooks_run() {
    let home = Home::new();
    assert!(!home.run_ok(&["setup"]).contains("Codex") && !home.get_codex_dir().exists());
    let file = home.get_codex_dir().join("hooks.json");
    let user_hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]});
    write_file(&file, json!({"hooks": user_hooks}).to_string());
    home.assert_snapshot("setup_with_codex", 0, &["setup"]);
    assert_eq!(read_hooks(&file)["Stop"][0], user_hooks["Stop"][0]);
    assert_contains(
        read_hooks(&file)["PermissionRequest"][0]["hooks"][0]["command"].as_str().unwrap(),
        " hook ",
    );
    assert_eq!(
        fs::read_dir(home.get_codex_dir()).unwrap().count(),
        1,
        "setup must not write the trust settings"
    );
    home.assert_snapshot("check_before_first_codex_hook", 0, &["check"]);

    let millis = (xa_archive::now() * 1000.0) as u64 + 1;
    let id = format!("{:08x}-{:04x}-7000-8000-000000000000", millis >> 16, millis & 0xffff);
    let mut skipped = Rollout::with_metadata(1, false, json!({"id": id})).turn("Hello", "Hello.", 1000);
    skipped.id = id;
    skipped.save(&home);
    assert_contains(&home.run_failing(&["check"]), "Codex has skipped the hooks");
    home.fire_codex_hooks("exec", &skipped, &["Stop"]);
    assert_contains(&home.run_ok(&["check"]), "Codex       on; a hook last ran");

    home.run_ok(&["setup", "--remove"]);
    assert_eq!(read_hooks(&file), user_hooks);
}

#[test]
fn malformed_hooks_file_fails_setup_without_changes() {
    let home = Home::new();
    write_file(&home.get_codex_dir().join("hooks.json"), "{");
    home.assert_snapshot("setup_with_malformed_hooks_file", 1, &["setup"]);
    assert!(!home.claude_dir.join("settings.json").exists());
}

#[test]
fn run_with_hooks_creates_hook_session() {
    let home = Home::new();
    let mut rollout = Rollout::new(1);
    rollout.ts = xa_archive::now() + 0.5;
    let rollout = rollout.turn("When is high tide?", "At six.", 1000);
    rollout.save(&home);
    home.fire_codex_hooks("exec", &rollout, &["SessionStart", "Stop", "SessionEnd"]);
    assert_eq!(home.ingest().query_rows("SELECT source, state FROM sessions"), ["hook|archived"]);
    assert!(!read_file(&home.get_log_path()).contains(r#""entrypoint": "cli""#));
}

#[test]
fn started_event_names_the_agent_before_there_is_a_transcript() {
    let home = Home::new();
    fs::create_dir(home.get_codex_dir()).unwrap();
    home.fire_codex_hooks("exec", &Rollout::new(1), &["SessionStart"]);
    home.fire_hook("SessionStart", "claude-conversation");
    let mut started = parse_json_lines(&read_file(&home.get_log_path()));
    started.retain(|event| event["event"] == "started");
    assert_eq!(get_column(&started, "agent"), ["codex", "claude"]);
    assert_eq!(
        home.ingest().query_rows("SELECT agent FROM session_list ORDER BY created"),
        ["codex", "claude"]
    );
}

#[test]
fn started_event_with_a_missing_or_unknown_agent_is_read() {
    let (home, rollout) = (Home::new(), Rollout::new(1).turn("Hello", "Hello.", 1000));
    rollout.save(&home);
    let events = [
        json!({"ts": T0, "event": "started", "session": "old", "conversation": rollout.id}),
        json!({"ts": T0, "event": "started", "session": "new", "conversation": "other", "agent": "future"}),
    ];
    write_file(&home.get_log_path(), format_json_lines(&events));
    let rows =
        home.ingest().query_rows("SELECT id, agent FROM session_list WHERE source = 'hook' ORDER BY id");
    assert_eq!(rows, ["new|claude", "old|codex"]);
    assert_eq!(home.query_rows("SELECT count(*) FROM problems"), ["0"]);
}

#[test]
fn agent_option_applies_only_to_a_payload_without_a_transcript() {
    let home = Home::new();
    fs::create_dir(home.get_codex_dir()).unwrap();
    home.run_ok(&["setup"]);
    let command = read_session_start_command(&home.get_codex_dir().join("hooks.json"));
    let mut payload = json!({"hook_event_name": "SessionStart", "session_id": "u", "transcript_path": null});
    run_hook_command(&home, &command, &payload);
    assert_eq!(home.query_rows("SELECT agent FROM session_list"), EMPTY);
    let report = home.run_ok(&["check"]);
    assert_contains(&report, "Codex       on;");
    assert_contains(&report, "Recording   set up, but no hook");

    payload["transcript_path"] = json!(home.get_transcript_path("u"));
    run_hook_command(&home, &command, &payload);
    assert_eq!(home.query_rows("SELECT agent FROM session_list"), ["claude"]);
}

#[test]
fn codex_alone_needs_no_claude_code_directory() {
    let (home, rollout) = (Home::new(), Rollout::new(1).turn("Hello", "Hello.", 1000));
    fs::remove_dir(&home.claude_dir).unwrap();
    fs::create_dir(home.get_codex_dir()).unwrap();
    let assert_only_about_codex = |arguments: &[&str]| {
        let result = home.run(arguments);
        assert_eq!(
            (result.status, home.claude_dir.exists()),
            (Some(0), false),
            "{arguments:?}: {}",
            result.stderr
        );
        let output = (result.stdout + &result.stderr).replace(BINARY, "");
        for text in ["Claude", "settings.json", "Recording", "recording"] {
            assert!(!output.contains(text), "{arguments:?}: {output}");
        }
        output
    };
    assert_only_about_codex(&["setup", "--dry-run"]);
    assert_only_about_codex(&["setup"]);

    // The hooks also accept the new machine id of a rebuilt container.
    let origin_path = home.state_dir.join("origin.json");
    let mut origin: Value = serde_json::from_str(&read_file(&origin_path)).unwrap();
    origin["machine"] = json!("before the rebuild");
    write_file(&origin_path, origin.to_string());
    let payload =
        json!({"hook_event_name": "Stop", "session_id": rollout.id, "transcript_path": rollout.save(&home)});
    run_hook_command(&home, &read_session_start_command(&home.get_codex_dir().join("hooks.json")), &payload);
    assert!(home.state_dir.join("mirror/codex").join(rollout.get_relative_path()).exists());
    assert_contains(&assert_only_about_codex(&["check"]), "Codex       on;");
    assert_only_about_codex(&["status"]);

    write_file(&home.state_dir.join("hook-errors.log"), format!("{} disk error\n", xa_archive::now()));
    assert_contains(&home.run_failing(&["check"]), "Codex       broken: the last hook failed: disk error");
    assert_only_about_codex(&["setup", "--remove"]);

    build_transcript(2, "pears").save(&home);
    assert_contains(&home.run_ok(&["setup"]), "Claude Code sessions started from now on");
    assert_eq!(home.query_rows("SELECT host, count(*) FROM conversations"), ["local|2"]);
}

#[test]
fn remove_keeps_the_indexes_of_the_users_hooks() {
    let home = Home::new();
    let path = home.get_codex_dir().join("hooks.json");
    fs::create_dir(home.get_codex_dir()).unwrap();
    home.run_ok(&["setup"]);
    let user_hook = json!({"type": "command", "command": "say done"});
    let mut installed = read_hooks(&path);
    installed["Stop"].as_array_mut().unwrap().push(json!({"hooks": [user_hook]}));
    installed["SessionEnd"][0]["hooks"].as_array_mut().unwrap().push(user_hook.clone());
    write_file(&path, json!({"hooks": installed}).to_string());

    assert_contains(&home.run_ok(&["setup", "--remove"]), "left 2 placeholders");
    let expected = json!({
        "Stop": [{"hooks": []}, {"hooks": [user_hook]}],
        "SessionEnd": [{"hooks": [{"type": "command", "command": "true", "timeout": 3}, user_hook]}],
    });
    assert_eq!(read_hooks(&path), expected);
    home.run_ok(&["setup"]);
    assert_eq!(read_hooks(&path)["Stop"], installed["Stop"]);
    home.run_ok(&["setup", "--remove"]);
    assert_eq!(read_hooks(&path), expected);
}

#[test]
fn removing_a_duplicate_hook_keeps_the_indexes_of_the_users_hooks() {
    let home = Home::new();
    let path = home.get_codex_dir().join("hooks.json");
    fs::create_dir(home.get_codex_dir()).unwrap();
    home.run_ok(&["setup"]);
    let mut hooks = read_hooks(&path);
    let (installed_group, user_hook) =
        (hooks["Stop"][0].clone(), json!({"hooks": [{"type": "command", "command": "say"}]}));
    hooks["Stop"] = json!([installed_group, installed_group, user_hook]);
    write_file(&path, json!({"hooks": hooks}).to_string());
    home.run_ok(&["setup"]);
    assert_eq!(read_hooks(&path)["Stop"], json!([installed_group, {"hooks": []}, user_hook]));
}

#[test]
fn inbox_does_not_restore_subagent_of_forgotten_thread() {
    let (home, parent) = (Home::new(), Rollout::new(1).turn("Hello", "Hello.", 1000));
    parent.save(&home);
    home.ingest().run_ok(&["forget", "--yes", &parent.id]);
    let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}});
    let fields = json!({"session_id": parent.id, "parent_thread_id": parent.id, "source": source});
    let subagent = Rollout::with_metadata(2, false, fields).turn("Count the quinces", "Nine.", 1000);
    write_file(&home.state_dir.join("inbox/codex").join(subagent.get_relative_path()), subagent.to_jsonl());
    assert_eq!(home.ingest().list_files_containing("quinces"), EMPTY);
}

//! How `check` and the reading subcommands report the state of recording.

use std::assert_matches;

use crate::support::*;

fn create_home_with_hooks() -> Home {
    let home = Home::new();
    home.run_ok(&["setup"]);
    home
}

/// Builds a conversation that starts now.
fn build_current_transcript(number: u32) -> TranscriptBuilder {
    let now = chrono::Utc::now().to_rfc3339();
    TranscriptBuilder::new(number)
        .entry(json!({"type": "user", "timestamp": now, "message": {"content": "Hello"}}))
}

fn fire_hook_and_wait(home: &Home, event: &str, conversation: &str) {
    let payload = json!({"hook_event_name": event, "session_id": conversation});
    run_hook(home, &["hook"], payload.to_string());
    home.wait_until_no_process("background-ingest");
}

#[track_caller]
fn assert_recording_state(home: &Home, state: &str) {
    assert_contains_all(&home.run_ok(&["check"]), &[&format!("Recording   {state}")]);
    assert!(!home.run(&["query"]).stderr.contains("recording"));
}

/// Asserts that `check` fails, and that `query` succeeds with one warning line. Both must mention `cause`.
#[track_caller]
fn assert_recording_stopped(run: impl Fn(&str) -> CommandOutput, cause: &str) {
    let (check, query) = (run("check"), run("query"));
    assert_eq!((check.status, query.status), (Some(1), Some(0)), "{}{}", check.stdout, query.stderr);
    assert_contains_all(&check.stdout, &["Recording   broken", cause]);
    let warnings: Vec<_> =
        query.stderr.lines().filter(|line| line.contains("recording has stopped")).collect();
    assert_matches!(warnings[..], [line] if line.contains(cause), "{}", query.stderr);
}

#[test]
fn recording_is_on_only_while_hooks_run() {
    let home = create_home_with_hooks();
    assert_recording_state(&home, "set up, but no hook has run");
    fire_hook_and_wait(&home, "SessionStart", "u");
    assert_recording_state(&home, "on");
    build_current_transcript(1).save(&home);
    assert_recording_state(&home, "on");
    build_current_transcript(2).save(&home);
    assert_recording_stopped(|subcommand| home.run(&[subcommand]), "no hook has run");
    home.run_ok(&["setup"]);
    assert_recording_stopped(|subcommand| home.run(&[subcommand]), "no hook has run");
    fire_hook_and_wait(&home, "Stop", "u");
    assert_recording_state(&home, "on");
}

#[test]
fn hooks_that_never_ran_are_reported_with_or_without_heartbeat() {
    check_cases([("heartbeat", true), ("none", false)], |has_heartbeat| {
        let home = create_home_with_hooks();
        if !has_heartbeat {
            std::fs::remove_file(home.state_dir.join("hooks.pulse")).unwrap();
        }
        for number in 1..=2 {
            build_current_transcript(number).save(&home);
        }
        assert_recording_stopped(|subcommand| home.run(&[subcommand]), "no hook has run");
    });
}

#[test]
fn missing_hooks_are_reported_unless_removed_by_setup() {
    let home = create_home_with_hooks();
    write_file(&home.claude_dir.join("settings.json"), "{}");
    for number in 1..=2 {
        build_current_transcript(number).save(&home);
    }
    assert_recording_stopped(|subcommand| home.run(&[subcommand]), "hooks are gone");
    home.run_ok(&["setup", "--remove"]);
    assert_recording_state(&home, "off");
}

#[test]
fn first_turns_and_restored_transcripts_cause_no_warning() {
    let home = create_home_with_hooks();
    for number in 1..=2 {
        fire_hook_and_wait(&home, "SessionStart", &TranscriptBuilder::new(number).id);
    }
    for number in 1..=2 {
        build_current_transcript(number).save(&home);
    }
    for number in 3..=4 {
        TranscriptBuilder::new(number).prompt("Long ago").save(&home);
    }
    for transcript in (5..=6).map(build_current_transcript) {
        write_file(
            &home.path().join(format!("box/projects/-work-demo/{}.jsonl", transcript.id)),
            transcript.to_jsonl(),
        );
        home.run_ok(&["ingest", "--from=box=box"]);
        home.run_ok(&["restore", &transcript.id]);
    }
    assert_recording_state(&home, "on");
}

#[test]
fn settings_that_disable_hooks_are_reported() {
    let cases = [
        (".claude/settings.json", ("disableAllHooks", json!(true))),
        (".claude/settings.json", ("cleanupPeriodDays", json!(0))),
        (".claude/settings.json", ("cleanupPeriodDays", json!("90"))),
        (".claude/settings.local.json", ("disableAllHooks", json!(true))),
        (".claude/remote-settings.json", ("disableAllHooks", json!(true))),
        (".claude/remote-settings.json", ("allowManagedHooksOnly", json!(true))),
        (".claude/remote-settings.json", ("strictPluginOnlyCustomization", json!(["hooks"]))),
    ];
    check_cases(cases.map(|case| (case.clone(), case)), |(file, (key, value))| {
        let home = create_home_with_hooks();
        let settings = serde_json::from_str(&home.read_file_or_empty(file)).unwrap_or(json!({}));
        write_file(&home.path().join(file), merge_json(settings, json!({key: value})).to_string());
        assert_recording_stopped(|subcommand| home.run(&[subcommand]), key);
    });
    let home = create_home_with_hooks();
    append_file(&home.claude_dir.join("settings.json"), ",");
    assert_recording_stopped(|subcommand| home.run(&[subcommand]), "settings.json is unreadable");
}

#[test]
fn setup_installs_hooks_but_fails_while_server_settings_block_them() {
    let home = Home::new();
    let cache = home.claude_dir.join("remote-settings.json");
    write_file(&cache, r#"{"allowManagedHooksOnly": true}"#);
    home.assert_snapshot("setup_blocked_by_server_settings", 1, &["setup"]);
    assert_recording_stopped(|subcommand| home.run(&[subcommand]), "allowManagedHooksOnly");
    write_file(&cache, "{}");
    assert_recording_state(&home, "set up");
}

#[test]
fn cleanup_date_uses_valid_server_settings() {
    let home = Home::new();
    set_mtime(&home.get_transcript_path(&build_idle_transcript().save(&home).id), T0);
    write_file(&home.claude_dir.join("settings.json"), r#"{"cleanupPeriodDays": 365}"#);
    home.ingest();
    let cases = [(r#"{"cleanupPeriodDays": 3}"#, 3.0), (r#"{"cleanupPeriodDays": 0}"#, 365.0), ("{", 365.0)];
    check_cases(cases.map(|case| (case, case)), |(cache, days)| {
        write_file(&home.claude_dir.join("remote-settings.json"), cache);
        assert_json_includes(home.run_json(&["check"]), json!([{"next_sweep": T0 + days * DAY}]));
    });
}

#[test]
fn unwritable_state_directory_is_reported() {
    let home = create_home_with_hooks();
    home.write_script("exists", "");
    // The hooks must name a program that the other user may run.
    let settings = home
        .read_file_or_empty(".claude/settings.json")
        .replace(BINARY, home.path().join("bin/exists").to_str().unwrap());
    write_file(&home.claude_dir.join("settings.json"), settings);
    assert_recording_stopped(|subcommand| home.run_read_only(&[subcommand], ""), "cannot be written");
}

#[test]
fn failed_hook_ingest_is_reported() {
    let home = create_home_with_hooks();
    let origin = home.state_dir.join("origin.json");
    let intact = home.read_file_or_empty(".xa/origin.json");
    write_file(&origin, "{");
    fire_hook_and_wait(&home, "Stop", "u");
    write_file(&origin, intact);
    assert_recording_stopped(|subcommand| home.run(&[subcommand]), "the last hook failed");
    fire_hook_and_wait(&home, "Stop", "u");
    assert_recording_state(&home, "on");
}

#[test]
fn query_of_another_archive_omits_recording_warning() {
    let home = create_home_with_hooks();
    for number in 1..=2 {
        build_current_transcript(number).save(&home);
    }
    write_file(
        &home.path().join("theirs/events.jsonl"),
        format_json_lines(&[build_created_event(SESSION_A, "pear", 0.0)]),
    );
    assert!(!home.run(&["query", "--state-dir=theirs"]).stderr.contains("recording"));
}

/// Runs the binary in a private mount namespace in which the home's `etc/` is mounted on `/etc`.
#[cfg(target_os = "linux")]
fn run_with_managed_settings(home: &Home, arguments: &[&str]) -> CommandOutput {
    let script = r#"cp /etc/machine-id etc/; mount --bind etc /etc && exec "$XA" "$@""#;
    let unshare = ["--map-root-user", "--mount", "--propagation=private", "sh", "-c", script, "sh"];
    run_command(home.build_command_with_fakes("unshare", &unshare).args(arguments))
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a mount namespace"]
fn managed_settings_can_disable_hooks() {
    let cases = [
        ("managed-settings.json", ("allowManagedHooksOnly", json!(true))),
        ("managed-settings.json", ("strictPluginOnlyCustomization", json!(["hooks"]))),
        ("managed-settings.d/10-hooks.json", ("disableAllHooks", json!(true))),
    ];
    check_cases(cases.map(|case| (case.clone(), case)), |(file, (key, value))| {
        let home = create_home_with_hooks();
        write_file(&home.path().join("etc/claude-code").join(file), json!({key: value}).to_string());
        assert_recording_stopped(|subcommand| run_with_managed_settings(&home, &[subcommand]), key);
        assert_status_and_stderr(&run_with_managed_settings(&home, &["setup"]), 1, &[key]);
    });
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a mount namespace"]
fn cleanup_date_uses_managed_settings() {
    let home = create_home_with_hooks();
    set_mtime(&home.get_transcript_path(&build_idle_transcript().save(&home).id), T0);
    write_file(&home.claude_dir.join("settings.json"), r#"{"cleanupPeriodDays": 365}"#);
    write_file(&home.path().join("etc/claude-code/managed-settings.json"), r#"{"cleanupPeriodDays": 7}"#);
    let check = run_with_managed_settings(&home, &["check", "--json"]);
    assert_json_includes(parse_json_lines(&check.stdout), json!([{"next_sweep": T0 + 7.0 * DAY}]));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a mount namespace"]
fn server_settings_replace_managed_settings_unless_merged() {
    let cases = [
        (json!({}), true),
        (json!({"managedSourcesBehavior": "first-wins"}), true),
        (json!({"model": "opus"}), false),
        (json!({"managedSourcesBehavior": "merge", "allowManagedHooksOnly": false}), true),
    ];
    check_cases(cases.map(|case| (case.clone(), case)), |(cache, is_blocked)| {
        let home = create_home_with_hooks();
        write_file(
            &home.path().join("etc/claude-code/managed-settings.json"),
            r#"{"allowManagedHooksOnly": true}"#,
        );
        write_file(&home.claude_dir.join("remote-settings.json"), cache.to_string());
        let check = run_with_managed_settings(&home, &["check"]);
        assert_contains_all(
            &check.stdout,
            &[if is_blocked { "allowManagedHooksOnly" } else { "Recording   set up" }],
        );
    });
}

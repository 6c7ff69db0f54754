//! Adding the hooks to `settings.json`, and removing them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const SETTINGS_PATH: &str = ".claude/settings.json";

const USER_SETTINGS: &str = r#"{
    "zeta": 1.5,
    "hooks": {
        "Stop": [
            {
                "hooks": [
                    {
                        "type": "command",
                        "command": "say fini é"
                    }
                ]
            }
        ]
    },
    "alpha": {}
}
"#;

fn create_home_with_settings(text: &str) -> Home {
    let home = Home::new();
    write_file(&home.path().join(SETTINGS_PATH), text);
    home
}

fn find_hook_command(settings: &Value, event: &str) -> String {
    expect_str(&settings["hooks"][event].as_array().unwrap().last().unwrap()["hooks"][0]["command"]).into()
}

#[test]
fn setup_keeps_user_settings_and_is_idempotent_and_reversible() {
    let home = create_home_with_settings(USER_SETTINGS);
    build_idle_transcript().save(&home);
    let planned = home.run_ok(&["setup", "--dry-run"]);
    assert!(home.read_file_or_empty(SETTINGS_PATH) == USER_SETTINGS && !home.state_dir.exists());
    for _ in 0..2 {
        home.run_ok(&["setup"]);
        assert_eq!(home.read_file_or_empty(SETTINGS_PATH), planned);
    }
    let settings = read_json(&home.path().join(SETTINGS_PATH));
    assert!(settings.as_object().unwrap().keys().eq(["zeta", "hooks", "alpha"]));
    assert_eq!(settings["hooks"]["Stop"][0]["hooks"][0]["command"], "say fini é");
    for event in ["SessionStart", "SessionEnd", "Stop", "Notification", "PreCompact"] {
        assert_contains_all(
            &find_hook_command(&settings, event),
            &[BINARY, home.state_dir.to_str().unwrap()],
        );
    }
    assert_eq!(home.run_json(&["query", "--no-refresh"]).len(), 1);
    assert_json_includes(
        home.run_json(&["check"]),
        json!([{"recording": {"installed": true, "broken": null}}]),
    );
    home.run_ok(&["setup", "--remove"]);
    assert_eq!(home.read_file_or_empty(SETTINGS_PATH), USER_SETTINGS);
    assert_json_includes(home.run_json(&["check"]), json!([{"recording": {"installed": false}}]));
}

#[test]
fn setup_works_before_claude_code_has_ever_run() {
    let home = Home::new();
    fs::remove_dir(&home.claude_dir).unwrap();
    home.run_ok(&["setup", "--remove"]);
    assert!(!home.claude_dir.exists());
    home.run_ok(&["setup"]);
    home.assert_snapshot("check_before_first_hook", 0, &["check"]);
}

#[test]
fn setup_fails_while_hooks_are_disabled() {
    let user_settings = r#"{"disableAllHooks": true}"#;
    let home = create_home_with_settings(user_settings);
    home.assert_snapshot("setup_with_hooks_disabled", 1, &["setup"]);
    assert_eq!(home.read_file_or_empty(SETTINGS_PATH), user_settings);
}

#[test]
fn byte_order_mark_and_line_endings_are_kept() {
    let windows = format!("\u{feff}{}", USER_SETTINGS.replace('\n', "\r\n"));
    check_cases(
        [("BOM and CRLF", windows.as_str()), ("no last line end", USER_SETTINGS.trim_end())],
        |user_settings| {
            let home = create_home_with_settings(user_settings);
            home.run_ok(&["setup"]);
            let get_text_format = |text: &str| {
                (text.starts_with('\u{feff}'), text.ends_with('\n'), text.replace("\r\n", "").contains('\n'))
            };
            assert_eq!(
                get_text_format(&home.read_file_or_empty(SETTINGS_PATH)),
                get_text_format(user_settings)
            );
            home.run_ok(&["setup", "--remove"]);
            assert_eq!(home.read_file_or_empty(SETTINGS_PATH), user_settings);
        },
    );
}

#[test]
fn setup_uses_only_events_known_to_old_clis() {
    let known_to_1_0_85 = "PreToolUse PostToolUse Notification UserPromptSubmit SessionStart SessionEnd Stop \
        SubagentStop PreCompact";
    let home = Home::new();
    home.run_ok(&["setup"]);
    for event in read_json(&home.path().join(SETTINGS_PATH))["hooks"].as_object().unwrap().keys() {
        assert!(known_to_1_0_85.split(' ').any(|known| known == event), "{event}");
    }
}

/// Creates a home with the hooks that release 0.1.0 installed.
fn create_home_with_legacy_hooks() -> Home {
    let home = Home::new();
    home.run_ok(&["setup"]);
    write_file(
        &home.path().join(SETTINGS_PATH),
        home.read_file_or_empty(SETTINGS_PATH).replace("Notification", "StopFailure"),
    );
    fs::remove_file(home.state_dir.join("hooks.pulse")).unwrap();
    home
}

/// Puts a `claude` on the fake `PATH`, laid out as npm or the native installer does it.
fn install_cli(home: &Home, version: &str, is_npm: bool) {
    let program = home.path().join(if is_npm { "lib/cli.js".into() } else { format!("versions/{version}") });
    write_file(&program, "");
    let package = json!({"name": "@anthropic-ai/claude-code", "version": version});
    write_file(&home.path().join("lib/package.json"), package.to_string());
    symlink(program, home.path().join("bin/claude")).unwrap();
}

#[test]
fn legacy_stop_failure_hook_is_reported_and_removed() {
    let home = create_home_with_legacy_hooks();
    home.assert_snapshot("check_with_legacy_hook", 0, &["check"]);
    install_cli(&home, "2.1.77", true);
    let run = |subcommand| run_command(&mut home.build_command_with_fakes(BINARY, &[subcommand]));
    assert_status_and_stderr(&run("query"), 0, &["recording has stopped", "2.1.77"]);
    let check = run("check");
    assert_eq!(check.status, Some(1));
    assert_contains_all(&check.stdout, &["broken", "StopFailure", "2.1.77"]);
    assert_status_and_stderr(&run("setup"), 0, &[]);
    assert!(!home.read_file_or_empty(SETTINGS_PATH).contains("StopFailure"));
    assert_status_and_stderr(&run("check"), 0, &[]);
}

#[test]
fn failed_setup_still_removes_only_legacy_stop_failure_hook() {
    let home = create_home_with_legacy_hooks();
    let mut settings =
        merge_json(read_json(&home.path().join(SETTINGS_PATH)), json!({"disableAllHooks": true}));
    let user_settings = json!({"hooks": [{"type": "command", "command": "say oh"}]});
    settings["hooks"]["StopFailure"].as_array_mut().unwrap().push(user_settings.clone());
    write_file(&home.path().join(SETTINGS_PATH), settings.to_string());
    assert_status_and_stderr(&home.run(&["setup"]), 1, &["disableAllHooks"]);
    assert_eq!(read_json(&home.path().join(SETTINGS_PATH))["hooks"]["StopFailure"], json!([user_settings]));
}

#[test]
fn setup_rejects_cli_without_session_end_hook() {
    check_cases([("npm", true), ("native", false)], |is_npm| {
        let home = create_home_with_settings(USER_SETTINGS);
        install_cli(&home, "1.0.84", is_npm);
        home.assert_command_snapshot(
            "setup_with_old_cli",
            1,
            &mut home.build_command_with_fakes(BINARY, &["setup"]),
        );
        assert_eq!(home.read_file_or_empty(SETTINGS_PATH), USER_SETTINGS);
    });
}

#[test]
fn settings_symlink_and_target_mode_are_kept() {
    let home = Home::new();
    let target = home.path().join("dotfiles/claude.json");
    write_file(&target, "{}");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o664)).unwrap();
    symlink("../dotfiles/claude.json", home.path().join(SETTINGS_PATH)).unwrap();
    home.run_ok(&["setup"]);
    assert!(home.path().join(SETTINGS_PATH).is_symlink() && read_json(&target)["hooks"].is_object());
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn invalid_settings_are_not_modified() {
    let cases = [r#"{"a": 1,}"#, "// note\n{}", "[]", r#"{"hooks": []}"#, r#"{"hooks": {"Stop": {}}}"#];
    check_cases(cases.map(|text| (text, text)), |text| {
        let home = create_home_with_settings(text);
        assert_status_and_stderr(&home.run(&["setup"]), 1, &["settings.json"]);
        assert_eq!(home.read_file_or_empty(SETTINGS_PATH), text);
    });
}

#[test]
fn installed_hook_needs_no_environment_and_check_detects_missing_binary() {
    let home = Home::new();
    let (binary, state) = (home.path().join("it's $(a) #bin"), "st ate; \"x\"");
    run_command_ok(home.build_command("cp").arg(BINARY).arg(&binary));
    run_command_ok(home.build_command(&binary).args(["setup", "--state-dir", state]));
    let hook = find_hook_command(&read_json(&home.path().join(SETTINGS_PATH)), "SessionStart");
    let fire_hook = || {
        let mut shell = home.build_command("/bin/sh");
        shell
            .env_clear()
            .env("HOME", home.path().join("bin"))
            .env("TMUX_TMPDIR", home.path())
            .env("CLAUDE_PID", "0");
        let output = run_with_stdin(
            shell.args(["-c", &hook]).current_dir("/"),
            r#"{"hook_event_name":"SessionStart","session_id":"u"}"#,
        );
        assert_eq!((output.status, output.stdout + &output.stderr), (Some(0), String::new()));
    };
    fire_hook();
    assert_json_includes(
        home.run_json_when_fresh(&["query", "--state-dir", state]),
        json!([{"claude_session_id": "u"}]),
    );

    fs::remove_file(&binary).unwrap();
    fire_hook();
    let check = home.run(&["check", "--state-dir", state]);
    assert_eq!(check.status, Some(1));
    assert_contains_all(&check.stdout, &["it's $(a) #bin", "xa-archive setup"]);
    home.run_ok(&["setup", "--state-dir", state]);
    home.run_ok(&["check", "--state-dir", state]);
    assert!(!home.read_file_or_empty(SETTINGS_PATH).contains("#bin"));
}

#[test]
fn second_claude_directory_is_added_to_archive() {
    let home = Home::new();
    let (first, second) = (build_idle_transcript().save(&home), TranscriptBuilder::new(2).prompt("At work"));
    write_file(&home.path().join(format!("work/projects/-work-demo/{}.jsonl", second.id)), second.to_jsonl());
    home.run_ok(&["setup"]);
    home.run_ok(&["setup", "--claude-dir", "work"]);
    let mut cli = FakeCli::start(&home);
    cli.run("export CLAUDE_CONFIG_DIR=$HOME/work").fire_hook("SessionStart", &second.id, "");
    let rows =
        json!([{"claude_session_id": second.id, "state": "live", "resumable": true}, {"id": first.id}]);
    home.ingest();
    assert_json_includes(home.list_sessions(), rows);
    drop(cli);
    assert_json_includes(home.wait_for_ending(&second.id), json!({"ended_by": "killed"}));
}

#[test]
fn check_of_foreign_archive_ignores_local_hooks() {
    let home = Home::new();
    home.run_ok(&["setup"]);
    copy_tree(&get_repository_path("tests/fixtures/archive-v1"), &home.path().join("sample"));
    assert!(!home.run_ok(&["--state-dir", "sample", "check"]).contains("broken"));
}

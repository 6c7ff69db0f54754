//! `ingest --watch --exec`.

use std::process::Stdio;

use crate::support::*;

fn start_watcher(home: &Home, exec: &str) -> ChildGuard {
    let watcher = ChildGuard(
        home.build_cli_command(&["ingest", "--watch", "--exec", exec]).stdout(Stdio::null()).spawn().unwrap(),
    );
    home.wait_for_file(".xa/announced.jsonl");
    watcher
}

/// Waits until the `--exec` command has finished for session `id`, and returns all notifications so far.
fn wait_for_notification(home: &Home, id: &str) -> Vec<Value> {
    wait_until(id, || home.read_file_or_empty(".xa/announced.jsonl").contains(id));
    parse_json_lines(&home.read_file_or_empty("notifications"))
}

#[test]
fn each_ending_is_notified_once_across_restarts_rebuilds_and_revisions() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), None);
    let target = home.spawn_tmux_session(SESSION_B, "quince", "exec sleep 600");
    let watcher = start_watcher(&home, "cat >> notifications; exit 1");
    home.run_tmux(&["kill-session", "-t", &target]);
    let notifications = wait_for_notification(&home, SESSION_B);
    assert_json_includes(
        &notifications,
        json!([{"id": SESSION_B, "reason": "abrupt", "pane_log_bytes": TUI_START.len()}]),
    );
    assert!(notifications[0]["diagnosis"].is_string());

    home.run_ok(&["ingest", "--rebuild"]);
    build_mid_tool_transcript().save(&home);
    TranscriptBuilder::new(2).prompt("Long ago").reply("Yes.").shutdown_record().save(&home);
    home.append_events(&[
        build_gone_event(SESSION_B, "clean_exit"),
        build_created_event("after-rebuild", "sloe", 0.0),
    ]);
    wait_for_notification(&home, "after-rebuild");
    drop(watcher);

    home.append_events(&[build_created_event("while-down", "plum", 0.0)]);
    home.ingest();
    let _watcher = start_watcher(&home, "cat >> notifications");
    assert_eq!(
        get_string_column(&wait_for_notification(&home, "while-down"), "id"),
        [SESSION_B, "after-rebuild", "while-down"]
    );
}

#[test]
fn ending_is_notified_again_when_watcher_dies_during_command() {
    let home = Home::new();
    let mut watcher = start_watcher(&home, "kill -KILL $PPID");
    home.append_events(&[build_created_event(SESSION_A, "pear", 0.0)]);
    wait_until("the watcher to die", || watcher.0.try_wait().unwrap().is_some());
    let _watcher = start_watcher(&home, "cat >> notifications");
    assert_json_includes(wait_for_notification(&home, SESSION_A), json!([{"id": SESSION_A}]));
}

#[test]
fn watcher_mirrors_new_directories_and_detects_process_exit() {
    let home = Home::new();
    let _watcher = start_watcher(&home, "cat >> notifications");
    assert_status_and_stderr(&home.run(&["ingest", "--watch", "--exec", "true"]), 1, &["already running"]);
    let transcript = build_idle_transcript().save(&home);
    home.wait_for_file(&format!(".xa/mirror/projects/-work-demo/{}.jsonl", transcript.id));
    let mut cli = FakeCli::start(&home);
    cli.fire_hook("SessionStart", &transcript.id, "");
    home.wait_until_no_process("background-ingest");
    drop(cli);
    let id = home.read_events("started")[0]["session"].clone();
    assert_json_includes(
        wait_for_notification(&home, expect_str(&id)),
        json!([{"id": id, "ended_by": "killed"}]),
    );
}

#[test]
fn actual_ending_of_reopened_session_is_notified() {
    let home = Home::new();
    let target = home.spawn_tmux_session(SESSION_A, "pear", "exec sleep 600");
    let _watcher = start_watcher(&home, "cat >> notifications");
    let sockets = home.get_tmux_socket_dir();
    std::fs::rename(sockets.join("default"), sockets.join("hidden")).unwrap();
    wait_for_notification(&home, SESSION_A);
    std::fs::rename(sockets.join("hidden"), sockets.join("default")).unwrap();
    home.ingest();
    home.write_pane(SESSION_A, build_clean_exit_pane());
    home.run_tmux(&["kill-session", "-t", &target]);
    home.append_events(&[build_created_event("last", "plum", 0.0)]);
    assert_json_includes(
        wait_for_notification(&home, "last"),
        json!([{"id": SESSION_A}, {"id": SESSION_A, "reason": "clean_exit"}, {}]),
    );
}

#[test]
#[cfg(target_os = "linux")]
fn kill_of_idle_unrecorded_session_is_notified() {
    let home = Home::new();
    let (id, cli) = (build_idle_transcript().save(&home).id, FakeCli::start(&home));
    write_file(&home.claude_dir.join("sessions/7.json"), cli.build_process_file(&id).to_string());
    let _watcher = start_watcher(&home, "cat >> notifications");
    drop(cli);
    home.wait_for_ending(&id);
    home.append_events(&[build_created_event("last", "plum", 0.0)]);
    assert_json_includes(wait_for_notification(&home, "last"), json!([{"id": id, "ended_by": "killed"}, {}]));
}

#[test]
fn missing_file_does_not_block_notifications() {
    let home = Home::new();
    write_file(&home.state_dir.join("announced.jsonl"), format_json_lines(&[json!({"since": 0})]));
    let transcript =
        TranscriptBuilder::new(1).prompt("Count").bash("seq 3").tool_result("1 2 3", false).save(&home);
    home.append_events(&[
        build_created_event(SESSION_A, "pear", 0.0),
        build_url_acquired_event(SESSION_A, &transcript.id),
        build_created_event(SESSION_B, "quince", 1.0),
    ]);
    home.ingest();
    std::fs::remove_file(home.get_transcript_path(&transcript.id)).unwrap();
    std::fs::remove_dir_all(home.state_dir.join("mirror/projects")).unwrap();
    let _watcher = start_watcher(&home, "cat >> notifications");
    wait_for_notification(&home, SESSION_A);
    let notifications = wait_for_notification(&home, SESSION_B);
    let notification = notifications.iter().find(|ending| ending["id"] == SESSION_A).unwrap();
    assert_contains_all(
        notification["last_command"]["output_tail"].as_str().unwrap(),
        &["unreadable", &transcript.id],
    );
}

#[test]
fn slow_command_does_not_block_later_notifications() {
    let home = Home::new();
    let _watcher = start_watcher(&home, "cat >> notifications; while [ -e hold ]; do sleep 0.1; done");
    write_file(&home.path().join("hold"), "");
    for id in [SESSION_A, SESSION_B] {
        home.append_events(&[build_created_event(id, id, 0.0)]);
        wait_until(id, || home.read_file_or_empty("notifications").contains(id));
    }
    std::fs::remove_file(home.path().join("hold")).unwrap();
    assert_json_includes(
        wait_for_notification(&home, SESSION_B),
        json!([{"id": SESSION_A, "event": "ended"}, {"id": SESSION_B}]),
    );
}

#[test]
fn invalid_notification_kind_lists_valid_kinds() {
    let home = Home::new();
    home.assert_snapshot(
        "invalid_notification_kind",
        2,
        &["ingest", "--watch", "--exec", "true", "--on", "wating"],
    );
    home.assert_snapshot("notification_kind_without_exec", 2, &["ingest", "--watch", "--on", "waiting"]);
}

#[cfg(target_os = "linux")]
mod state_changes {
    use xa_archive::now;

    use super::*;
    use crate::lifecycle::limits::{add_codex_limits, build_recent_rollout};
    use crate::lifecycle::status::{LiveSession, add_api_error, build_recent_transcript};

    fn start_command_line(home: &Home, line: &str) -> ChildGuard {
        home.write_script("xa-archive", r#"exec "$XA" "$@""#);
        ChildGuard(
            home.build_command_with_fakes("sh", &["-c", &format!("exec {line}")])
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    fn wait_for_state_changes(home: &Home, count: usize) {
        wait_until("the state change notifications", || {
            home.read_file_or_empty(".xa/announced.jsonl").matches("spell").count() >= count
        });
    }

    /// Returns the first shell block under `heading` in `docs/status.md`.
    fn read_recipe(heading: &str) -> &'static str {
        let section = include_str!("../../../docs/status.md").split_once(heading).unwrap().1;
        section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
    }

    #[test]
    fn each_state_change_is_notified_once_across_restarts_and_rebuilds() {
        const COMMAND_LINE: &str = "xa-archive ingest --watch --on waiting,stalled --exec 'echo $XA_EVENT $XA_SESSION >> notifications'";
        let home = Home::with_ingested_log(&[]);
        let waiting =
            LiveSession::start(&home, build_recent_transcript(1, 900.0).bash("rm x"), "permission prompt");
        let _rate_limited = LiveSession::start(
            &home,
            add_api_error(build_recent_transcript(2, 900.0), "rate_limit", 429),
            "idle",
        );
        let watcher = start_command_line(&home, COMMAND_LINE);
        wait_for_state_changes(&home, 1);
        // This session reaches the ten-minute stall threshold without any file change.
        let stalled = LiveSession::start(&home, build_recent_transcript(3, 597.0), "busy");
        wait_for_state_changes(&home, 2);
        drop(watcher);

        home.run_ok(&["ingest", "--rebuild"]);
        let _watcher = start_command_line(&home, COMMAND_LINE);
        waiting.set_status(&home, "permission prompt", now());
        wait_for_state_changes(&home, 3);
        assert_eq!(
            home.read_file_or_empty("notifications"),
            format!("waiting {0}\nstalled {1}\nwaiting {0}\n", waiting.id, stalled.id)
        );
    }

    #[test]
    fn desktop_notification_recipe_does_not_execute_command_text() {
        let home = Home::with_ingested_log(&[]);
        home.write_script("notify-send", r#"printf '%s|' "$@" >> shown"#);
        let _session = LiveSession::start(
            &home,
            build_recent_transcript(1, 30.0).bash("echo \"$(touch ran)\""),
            "permission prompt",
        );
        let _watcher = start_command_line(&home, read_recipe("### A desktop notification"));
        wait_for_state_changes(&home, 1);
        let summary = "Task 1: waiting for permission (Bash: echo \"$(touch ran)\")";
        assert_eq!(home.read_file_or_empty("shown"), format!("--|Claude Code|{summary}|"));
        assert!(!home.path().join("ran").exists());
    }

    #[test]
    fn limit_reset_is_notified_once_and_recipe_continues_session() {
        let home = Home::with_ingested_log(&[]);
        home.write_script("sleep", "");
        home.write_script("tmux", r#"[ "$1" != send-keys ] || echo "$*" >> typed"#);
        let build_limited = |number, resets_at: f64| {
            let mut transcript = add_api_error(build_recent_transcript(number, 100.0), "rate_limit", 429);
            transcript.entries[1]["quotaLimits"] = json!({"resetsAt": resets_at});
            transcript
        };
        let _due = LiveSession::start(&home, build_limited(1, now() + 2.0), "idle");
        let _not_due = LiveSession::start(&home, build_limited(2, now() + DAY), "idle");
        let watcher = start_command_line(&home, read_recipe("### Continuing after a usage limit"));
        wait_for_state_changes(&home, 1);
        assert_eq!(
            home.read_file_or_empty("typed"),
            "send-keys -t work:@0.%0 -l Please go on\nsend-keys -t work:@0.%0 Enter\n"
        );
        drop(watcher);

        let error =
            json!({"message": "You’ve hit your usage limit.", "codex_error_info": "usage_limit_exceeded"});
        let ended =
            add_codex_limits(build_recent_rollout(3, 100.0).prompt("Go"), 100.0, now().round() - 10.0)
                .event(json!({"type": "task_complete", "error": error}));
        ended.save(&home);
        let _watcher = start_command_line(
            &home,
            "xa-archive ingest --watch --on limit_reset --exec 'echo $XA_SESSION >> reset'",
        );
        wait_for_state_changes(&home, 2);
        assert_eq!(home.read_file_or_empty("reset"), format!("{}\n", ended.id));
    }

    #[test]
    fn retry_recipe_stops_after_three_attempts_and_skips_permanent_errors() {
        let home = Home::with_ingested_log(&[]);
        home.write_script("sleep", "");
        home.write_script("tmux", r#"[ "$1" != send-keys ] || echo "$*" >> typed"#);
        let build_rate_limited =
            |age_seconds| add_api_error(build_recent_transcript(1, age_seconds), "rate_limit", 429);
        let session = LiveSession::start(&home, build_rate_limited(100.0), "idle");
        let _billing_error = LiveSession::start(
            &home,
            add_api_error(build_recent_transcript(2, 100.0), "billing_error", 402),
            "idle",
        );
        let _watcher = start_command_line(&home, read_recipe("### A bounded retry"));
        wait_for_state_changes(&home, 2);
        for attempt in 1..=3 {
            let mut transcript = build_rate_limited(100.0 - 10.0 * attempt as f64);
            for entry in &mut transcript.entries {
                entry["uuid"] = format!("{}-{attempt}", expect_str(&entry["uuid"])).into();
            }
            append_file(&home.get_transcript_path(&session.id), transcript.to_jsonl());
            wait_for_state_changes(&home, 2 + attempt);
        }
        let one_retry = "send-keys -t work:@0.%0 -l Please go on\nsend-keys -t work:@0.%0 Enter\n";
        assert_eq!(home.read_file_or_empty("typed"), one_retry.repeat(3));
    }
}

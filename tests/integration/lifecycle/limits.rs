//! Usage limits in `status`, `status --line` and SQL.

use xa_archive::now;

use crate::lifecycle::status::{LiveSession, add_api_error, build_recent_transcript};
use crate::support::*;

/// Runs `status --line` with the input of Claude Code's status line, and returns its output.
fn report_five_hour_limit(home: &Home, conversation: &str, used_percent: f64, resets_at: f64) -> String {
    let window = json!({"used_percentage": used_percent, "resets_at": resets_at});
    let input = json!({"session_id": conversation, "rate_limits": {"five_hour": window}});
    run_with_stdin(&mut home.build_cli_command(&["status", "--line"]), input.to_string()).stdout
}

/// Adds a `token_count` event with a five-hour window at `used_percent`, and a weekly one at 12%.
pub fn add_codex_limits(rollout: Rollout, used_percent: f64, resets_at: f64) -> Rollout {
    let primary = json!({"used_percent": used_percent, "window_minutes": 300, "resets_at": resets_at});
    let secondary =
        json!({"used_percent": 12.0, "window_minutes": 10_080, "resets_at": resets_at + 3.0 * DAY});
    let limits = json!({"limit_id": "codex", "primary": primary, "secondary": secondary});
    rollout.event(json!({"type": "token_count", "info": null, "rate_limits": limits}))
}

pub fn build_recent_rollout(number: u32, age_seconds: f64) -> Rollout {
    let mut rollout = Rollout::new(number);
    rollout.ts = now() - age_seconds;
    rollout
}

#[test]
fn status_line_records_each_new_reading_once() {
    let home = Home::with_ingested_log(&[]);
    let resets_at = now().round() + 3600.0;
    assert_eq!(report_five_hour_limit(&home, "idle", 20.0, resets_at), "claude 5h 20% | 0 need you\n");
    assert_eq!(report_five_hour_limit(&home, "busy", 42.4, resets_at), "claude 5h 42% | 0 need you\n");
    assert_eq!(report_five_hour_limit(&home, "idle", 20.0, resets_at), "claude 5h 42% | 0 need you\n");
    let rows = home.query_rows("SELECT agent, window_minutes, used_percent FROM rate_limits ORDER BY ts");
    assert_eq!(rows, ["claude|300|20.0", "claude|300|42.4"]);
    home.assert_index_equals_rebuild();
    for input in ["", "not json", r#"{"rate_limits": {"five_hour": {"used_percentage": "many"}}}"#] {
        let output = run_with_stdin(&mut home.build_cli_command(&["status", "--line"]), input);
        assert_eq!(output.stdout, "claude 5h 42% | 0 need you\n");
    }
}

#[test]
fn status_line_counts_sessions_that_need_user_without_ingest() {
    let home = Home::with_ingested_log(&[]);
    let indexed = LiveSession::start(&home, build_recent_transcript(1, 30.0).bash("rm x"), "busy");
    let _limited =
        LiveSession::start(&home, add_api_error(build_recent_transcript(2, 30.0), "rate_limit", 429), "idle");
    home.ingest();
    assert_eq!(home.run_ok(&["status", "--line"]), "1 needs you\n");
    indexed.set_status(&home, "permission prompt", now());
    let _unindexed =
        LiveSession::start(&home, build_recent_transcript(3, 30.0).bash("rm y"), "permission prompt");
    assert_eq!(home.run_ok(&["status", "--line"]), "3 need you\n");
}

#[test]
fn status_shows_current_windows_and_who_spent_most() {
    let home = Home::new();
    let resets_at = now().round() + 3600.0;
    let earlier = build_recent_rollout(1, 7.0 * 3600.0).turn("Before the window", "Done.", 900_000);
    add_codex_limits(earlier, 99.0, resets_at - 5.0 * 3600.0).save(&home);
    add_codex_limits(build_recent_rollout(2, 9000.0).turn("Cheap task", "Done.", 1000), 30.0, resets_at)
        .save(&home);
    add_codex_limits(build_recent_rollout(3, 4000.0).turn("Costly task", "Done.", 90_000), 45.0, resets_at)
        .save(&home);
    let output = home.ingest().run_ok(&["status"]);
    let pattern = r"(?m)^codex 5h +45% +\d\d:\d\d \(in \w+\) +1h ago\n  ~\$0.45 \S+ Costly task; \S+ \S+ Cheap task\ncodex 7d +12% .*\n.*Before the window; .*Costly";
    assert!(regex::Regex::new(pattern).unwrap().is_match(&output), "{output}");
    assert_eq!(home.run_ok(&["status", "--line"]), "codex 5h 45%, 7d 12% | 0 need you\n");
    assert_eq!(home.query_rows("SELECT count(*) FROM rate_limits"), ["6"]);
}

#[test]
fn reset_time_comes_from_error_or_from_full_window() {
    let home = Home::with_ingested_log(&[]);
    let resets_at = now().round() + 3600.0;
    let mut with_reset_time = add_api_error(build_recent_transcript(1, 30.0), "rate_limit", 429);
    with_reset_time.entries[1]["quotaLimits"] = json!({"status": "rejected", "resetsAt": resets_at + DAY});
    let first_id = with_reset_time.save(&home).id;
    let second_id = add_api_error(build_recent_transcript(2, 30.0), "rate_limit", 429).save(&home).id;
    let get_reset_time = |id: &String| home.fetch_info(id)["limit_resets_at"].as_f64();
    report_five_hour_limit(&home, &second_id, 20.0, resets_at);
    assert_eq!([&first_id, &second_id].map(get_reset_time), [Some(resets_at + DAY), None]);
    report_five_hour_limit(&home, &second_id, 100.0, resets_at);
    assert_eq!(get_reset_time(&second_id), Some(resets_at));
}

#[test]
fn status_shows_question_of_session_that_is_done() {
    let home = Home::with_ingested_log(&[]);
    let transcript = build_recent_transcript(1, 30.0).reply("Migrated.\n\nShould I drop the old table?");
    let _session = LiveSession::start(&home, transcript, "idle");
    assert_json_includes(
        home.run_json_when_fresh(&["status"]),
        json!([{"last_reply": "Should I drop the old table?"}]),
    );
    assert_contains(&home.run_ok(&["status"]), "  Should I drop the old table?\n");
}

//! The end time of a session when file mtimes are unreliable, as in a copied archive.

use crate::support::*;

/// Replaces the archive by a `cp -r` copy, and rebuilds its index.
fn reset_mtimes_and_rebuild(home: &Home) {
    run_command_ok(home.build_command("sh").args(["-c", "mv .xa old && cp -r old .xa"]));
    home.run_ok(&["ingest", "--rebuild"]);
}

#[test]
fn copying_archive_keeps_end_time_and_logs_nothing() {
    let panes = [
        ("killed", (TUI_START.into(), build_mid_tool_transcript())),
        ("quit", (build_clean_exit_pane(), build_idle_transcript().shutdown_record())),
    ];
    check_cases(panes, |(pane, transcript): (String, TranscriptBuilder)| {
        let home = Home::with_dead_session(Some(pane.as_bytes()), Some(transcript));
        home.ingest();
        let before = (home.list_sessions(), home.read_log());
        assert_json_includes(&before.0, json!([{"gone": DEATH_TS}]));
        reset_mtimes_and_rebuild(&home);
        assert_eq!((home.list_sessions(), home.read_log()), before);
    });
}

#[test]
fn end_time_logged_by_xa_survives_copy() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
    home.append_events(&[build_gone_event(SESSION_A, "abrupt")]);
    reset_mtimes_and_rebuild(&home);
    assert_json_includes(home.fetch_info(SESSION_A), json!({"gone": DEATH_TS, "ended_by": "killed"}));
    assert_json_includes(home.read_events("verdict"), json!([{"verdict": {"death_ts": DEATH_TS}}]));
}

#[test]
fn unrecorded_end_time_comes_from_transcript_after_copy() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
    if home.get_pane_path(SESSION_A).metadata().unwrap().created().is_err() {
        eprintln!("skipped: this file system keeps no birth times");
        return;
    }
    reset_mtimes_and_rebuild(&home);
    let row = home.fetch_info(SESSION_A);
    assert!(row["gone"].is_number() && row["gone"] == row["last_activity"], "{row}");
    assert_json_includes(home.read_events("gone"), json!([{"death_ts": row["gone"]}]));
}

#[test]
fn logged_end_time_after_detection_time_is_ignored() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
    home.append_events(&[build_gone_event(SESSION_A, "abrupt")]);
    home.ingest();
    let mut verdict = home.read_events("verdict").remove(0);
    verdict["verdict"]["death_ts"] = (DEATH_TS + 1e6).into();
    home.append_events(&[verdict]);
    assert_json_includes(home.fetch_info(SESSION_A), json!({"gone": DEATH_TS}));
}

#[test]
fn pane_mtime_in_future_is_ignored() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
    set_mtime(&home.get_pane_path(SESSION_A), xa_archive::now() + 1e6);
    home.ingest();
    let row = home.fetch_info(SESSION_A);
    assert!(row["gone"].is_number() && row["gone"].as_f64() <= row["gone_detected"].as_f64(), "{row}");
    assert_eq!(home.read_events("gone")[0]["death_ts"], Value::Null);
}

#[test]
fn session_that_exits_after_gone_event_is_marked_ended_again() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
    let exited =
        json!({"ts": DEATH_TS + 5000.0, "event": "exited", "session": SESSION_A, "exit": {"signal": 9}});
    home.append_events(&[build_gone_event(SESSION_A, "abrupt"), exited]);
    home.ingest();
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"gone": DEATH_TS + 5000.0, "ended_by": "killed"}),
    );
    home.run_ok(&["ingest", "--rebuild"]);
    assert_eq!(home.read_events("gone").len(), 2);
}

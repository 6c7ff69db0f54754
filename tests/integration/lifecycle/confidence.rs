//! A verdict is not certain if evidence is missing or conflicting.

use crate::support::*;

fn build_exited_event(exit: Value) -> Value {
    json!({"ts": DEATH_TS, "event": "exited", "session": SESSION_A, "exit": exit})
}

fn create_home_with_killed_session(pane: &str, transcript: Option<TranscriptBuilder>) -> Home {
    let home = Home::with_dead_session(Some(pane.as_bytes()), transcript);
    home.append_events(&[build_exited_event(json!({"signal": 9}))]);
    home
}

#[track_caller]
fn assert_uncertain(home: &Home, last_state: &str, expected_evidence: &str) {
    home.ingest();
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"ended_by": "killed", "confidence": "likely", "last_state": last_state}),
    );
    assert_contains_all(&home.fetch_info(SESSION_A)["evidence"].to_string(), &[expected_evidence]);
}

#[test]
fn consistent_evidence_is_certain() {
    let home = create_home_with_killed_session(TUI_START, Some(build_idle_transcript()));
    home.ingest();
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"confidence": "certain", "last_state": "idle", "gone_is_last_sign": false}),
    );
}

#[test]
fn torn_transcript_has_unknown_last_state() {
    for torn in [r#"{"type":"user","message":{"content":"And"#, r#"{"message":{}"#, "\0\0\0\0"] {
        let home = create_home_with_killed_session(
            &format!("{TUI_START}Transcript writes are failing (disk full)"),
            Some(build_idle_transcript()),
        );
        append_file(&home.get_transcript_path(&TranscriptBuilder::new(1).id), torn);
        assert_uncertain(&home, "unknown", "its last line is truncated");
        assert_uncertain(&home, "unknown", "full disk");
    }
}

#[test]
fn prompt_only_in_history_lowers_confidence() {
    let home = create_home_with_killed_session(TUI_START, Some(build_idle_transcript()));
    let history_entry = json!({"display": "And the plums", "timestamp": (T0 + 300.0) * 1000.0, "sessionId": TranscriptBuilder::new(1).id});
    write_file(&home.claude_dir.join("history.jsonl"), format_json_lines(&[history_entry]));
    assert_uncertain(&home, "unknown", "the last prompt");
}

#[test]
fn kill_during_shutdown_is_conflicting_evidence() {
    assert_uncertain(
        &create_home_with_killed_session(
            &build_clean_exit_pane(),
            Some(build_idle_transcript().shutdown_record()),
        ),
        "idle",
        "evidence conflicts",
    );
}

#[test]
fn starting_state_requires_pane_evidence() {
    assert_uncertain(&create_home_with_killed_session(TUI_START, None), "starting", "transcript: missing");
    assert_uncertain(
        &create_home_with_killed_session(&format!("{TUI_START}esc to interrupt"), None),
        "unknown",
        "transcript: missing",
    );
    assert_uncertain(&create_home_with_killed_session("", None), "unknown", "transcript: missing");
}

#[test]
fn shutdown_without_killed_tool_means_awaiting_permission() {
    let killed_output = "Exit code 137\nIt was killed while Claude Code was shutting down";
    let cases = [
        ("awaiting_permission", build_mid_tool_transcript().shutdown_record()),
        ("tool_running", build_mid_tool_transcript().shutdown_record().tool_result(killed_output, true)),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(state, transcript)| {
        let start = json!({"ts": T0, "event": "started", "session": SESSION_A, "conversation": transcript.id,
            "source": "startup", "has_terminal": true});
        let end = json!({"ts": DEATH_TS, "event": "ended", "session": SESSION_A, "conversation": transcript.id,
            "reason": "other", "terminal_lost": true});
        let home = Home::new();
        transcript.save(&home);
        home.append_events(&[start, end]);
        home.ingest();
        assert_json_includes(
            home.fetch_info(SESSION_A),
            json!({"ended_by": "terminal_lost", "last_state": state}),
        );
    });
}

#[test]
fn truncated_transcript_is_classified_by_complete_version() {
    let home = Home::with_dead_session(
        Some(TUI_START.as_bytes()),
        Some(build_mid_tool_transcript().tool_result("ok", false).reply("Done.")),
    );
    home.run_ok(&["mirror"]);
    let path = home.get_transcript_path(&TranscriptBuilder::new(1).id);
    let complete = std::fs::read_to_string(&path).unwrap();
    write_file(&path, &complete[..complete.find("tool_result").unwrap()]);
    home.ingest();
    assert_json_includes(home.fetch_info(SESSION_A), json!({"last_state": "idle"}));
}

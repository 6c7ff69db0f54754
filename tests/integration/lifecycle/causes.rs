//! The cause of a stop, and retry advice for scripts.

use crate::lifecycle::verdicts::build_api_error_transcript;
use crate::lifecycle::verdicts::parse_verdict;
use crate::support::*;

/// Merges `fields` into every entry.
fn merge_into_entries(mut transcript: TranscriptBuilder, fields: Value) -> TranscriptBuilder {
    transcript.entries =
        transcript.entries.into_iter().map(|entry| merge_json(entry, fields.clone())).collect();
    transcript
}

fn set_entrypoint(entrypoint: &str, transcript: TranscriptBuilder) -> TranscriptBuilder {
    merge_into_entries(transcript, json!({"entrypoint": entrypoint}))
}

/// Merges `fields` into the last entry.
fn merge_into_last_entry(mut transcript: TranscriptBuilder, fields: Value) -> TranscriptBuilder {
    let last = transcript.entries.pop().unwrap();
    transcript.entries.push(merge_json(last, fields));
    transcript
}

fn build_meta_entry(text: &str) -> Value {
    json!({"type": "user", "isMeta": true, "message": {"role": "user", "content": text}})
}

fn build_transcript_with_budget(total: f64) -> TranscriptBuilder {
    let budget = json!({"type": "attachment", "attachment": {"type": "budget_usd", "total": total}});
    let transcript =
        TranscriptBuilder::new(1).prompt("Press the pears").entry(budget).bash("./press").shutdown_record();
    set_entrypoint("sdk-cli", merge_into_last_entry(transcript, json!({"totalCostUSD": 0.5})))
}

fn classify_session(pane: &str, transcript: TranscriptBuilder) -> Value {
    let home = Home::with_dead_session(Some(pane.as_bytes()), Some(transcript));
    home.ingest();
    home.fetch_info(SESSION_A)
}

#[test]
fn each_stop_cause_has_verdict_and_retry_advice() {
    let turn_end = json!({"type": "system", "subtype": "turn_duration"});
    let build_asking_transcript = |tool| {
        TranscriptBuilder::new(1).prompt("Plan the harvest").tool_call(tool, json!({})).shutdown_record()
    };
    let denied = build_mid_tool_transcript()
        .tool_result("This command requires approval", true)
        .reply("I may not.")
        .shutdown_record();
    let blocked_by_hook =
        build_idle_transcript().entry(build_meta_entry("Stop hook feedback:\nTests must pass"));
    let in_background =
        merge_into_entries(build_idle_transcript().shutdown_record(), json!({"sessionKind": "bg"}));
    let cases = [
        (
            "clean_exit completed idle",
            ("", set_entrypoint("sdk-py", build_idle_transcript().shutdown_record()), None, "not_needed"),
        ),
        (
            "clean_exit completed idle",
            ("", set_entrypoint("sdk-ts", build_idle_transcript().shutdown_record()), None, "not_needed"),
        ),
        ("clean_exit completed idle", ("", in_background, None, "not_needed")),
        ("abrupt error interrupted", ("", build_transcript_with_budget(0.25), Some("budget"), "no")),
        ("abrupt orderly tool_running", ("", build_transcript_with_budget(9.0), None, "yes")),
        ("clean_exit completed tool_failed", ("", set_entrypoint("sdk-cli", denied), Some("denied"), "no")),
        ("abrupt killed replying", (TUI_START, blocked_by_hook, None, "yes")),
        (
            "abrupt killed replying",
            (TUI_START, build_idle_transcript().prompt("More").entry(turn_end), Some("no_answer"), "unknown"),
        ),
        (
            "abrupt terminal_lost awaiting_permission",
            (TUI_START, build_asking_transcript("AskUserQuestion"), Some("question"), "no"),
        ),
        (
            "abrupt terminal_lost awaiting_permission",
            (TUI_START, build_asking_transcript("ExitPlanMode"), Some("plan"), "no"),
        ),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(verdict, (pane, transcript, cause, retry))| {
        assert_json_includes(
            classify_session(pane, transcript),
            merge_json(parse_verdict(verdict), json!({"cause": cause, "retry": retry})),
        );
    });
}

#[test]
fn retry_is_not_advised_for_deterministic_failure() {
    let cases = [
        (
            400,
            "API Error: 400 messages.429: `tool_use` ids were found without `tool_result`",
            Some("rejected"),
        ),
        (413, "Request too large", Some("rejected")),
        (200, "API Error: This appears to violate our Usage Policy. Request ID: req_529", Some("refusal")),
        (200, "API Error: Claude's response exceeded the 32000 output token maximum.", Some("output_limit")),
        (500, "API Error: 500 Internal server error", None),
    ];
    check_cases(cases.map(|case| (case.1, case)), |(status, message, cause)| {
        let expected = json!({"api_error": "other", "cause": cause, "retry_likely_to_help": cause.is_none()});
        assert_json_includes(
            classify_session(
                &build_clean_exit_pane(),
                build_api_error_transcript("unknown", status, message).shutdown_record(),
            ),
            expected,
        );
    });
}

#[test]
fn verdict_from_earlier_release_gets_same_advice() {
    let verdict = json!({"reason": "clean_exit", "ended_by": "user", "last_state": "api_error",
        "api_error": "other", "confidence": "certain", "death_ts": DEATH_TS, "exit_status": null, "forensics": {},
        "evidence": ["API: API Error: 400 due to tool use concurrency issues."], "witnesses": ["pane"]});
    let verdict_event =
        json!({"ts": DEATH_TS + 1.0, "event": "verdict", "session": SESSION_A, "verdict": verdict});
    let home = Home::with_ingested_log(&[build_created_event(SESSION_A, "pear", 0.0), verdict_event]);
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"ended_by": "user", "confidence": "certain", "retry": "no"}),
    );
}

#[test]
fn unfinished_background_tasks_are_listed() {
    let start_task = |transcript: TranscriptBuilder, command, id| {
        merge_into_last_entry(
            transcript.bash(command).tool_result("Running", false),
            json!({"toolUseResult": {"backgroundTaskId": id}}),
        )
    };
    let transcript =
        start_task(start_task(TranscriptBuilder::new(1).prompt("Serve"), "./build", "b1"), "./serve", "b2");
    let done = "<task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n</task-notification>";
    let info = classify_session(
        &build_clean_exit_pane(),
        transcript.entry(build_meta_entry(done)).reply("Built.").shutdown_record(),
    );
    assert_json_includes(&info, json!({"stopped_tasks": ["./serve"]}));
    assert_contains_all(expect_str(&info["diagnosis"]), &["stopped", "./serve"]);
}

#[test]
fn exit_banner_is_detected_with_any_cursor_spacing() {
    let spaces = ["\x1b[1C", "\x1b[22m \x1b[9G", "\x1b[24;8H", "\r\n"];
    check_cases(spaces.map(|space| (space, space)), |space| {
        let pane = format!("{TUI_START}{TUI_RESET}{}", ["Resume", "this", "session", "with:"].join(space));
        assert_json_includes(
            classify_session(
                &pane,
                merge_into_entries(build_idle_transcript(), json!({"version": "2.1.77"})),
            ),
            json!({"confidence": "certain"}),
        );
    });
}

#[test]
fn shell_command_only_in_history_counts_as_running() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_idle_transcript()));
    let history_entry = json!({"display": "!make all", "timestamp": (T0 + 300.0) * 1000.0, "sessionId": TranscriptBuilder::new(1).id});
    write_file(&home.claude_dir.join("history.jsonl"), format_json_lines(&[history_entry]));
    home.ingest();
    assert_json_includes(home.fetch_info(SESSION_A), parse_verdict("abrupt killed tool_running"));
    home.assert_snapshot("info_with_shell_command_in_history", 0, &["info", SESSION_A]);
}

#[test]
fn inline_subagent_command_is_not_last_command() {
    let mut transcript = build_mid_tool_transcript()
        .tool_result("Pressed", false)
        .tool_call("Task", json!({"description": "Count"}));
    for _ in 0..8 {
        transcript = merge_into_last_entry(transcript.bash("./count"), json!({"isSidechain": true}));
    }
    assert_json_includes(
        classify_session(TUI_START, transcript),
        json!({"last_state": "subagent_running", "last_command": {"tool": "Task"}}),
    );
}

#[test]
fn shell_command_after_shutdown_record_counts_as_running() {
    let cases = [("tool_running", DEATH_TS), ("idle", T0)];
    check_cases(cases.map(|case| (case.0, case)), |(state, closed)| {
        let transcript = merge_into_last_entry(
            build_idle_transcript().shutdown_record(),
            json!({"startTime": closed * 1000.0, "totalDuration": 0}),
        );
        let transcript =
            transcript.prompt("<bash-input>make all</bash-input>").prompt("<bash-stdout></bash-stdout>");
        assert_json_includes(classify_session(TUI_START, transcript), json!({"last_state": state}));
    });
}

#[test]
fn failed_call_in_finished_turn_needs_no_fix() {
    let info = classify_session(
        &build_clean_exit_pane(),
        build_mid_tool_transcript().tool_result("Exit code 1", true).reply("None yet.").shutdown_record(),
    );
    assert_contains_all(expect_str(&info["diagnosis"]), &["The turn still finished"]);
}

#[test]
fn query_shows_cause_and_filters_by_entrypoint() {
    let home = Home::with_ingested_log(&[
        build_created_event(SESSION_B, "quince", 5.0),
        build_gone_event(SESSION_B, "abrupt"),
    ]);
    build_transcript_with_budget(0.25).save(&home);
    assert_json_includes(home.run_json(&["query", "entrypoint=sdk-cli"]), json!([{"entrypoint": "sdk-cli"}]));
    assert_json_includes(home.run_json(&["query", "not resumable"]), json!([{"id": SESSION_B}]));
    assert_contains_all(&home.run_ok(&["query", "resumable"]), &["stopped at its budget"]);
}

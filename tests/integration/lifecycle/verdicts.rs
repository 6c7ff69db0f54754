//! Verdicts from pane logs and transcripts.

use std::fs;

use crate::support::*;

pub fn build_api_error_transcript(code: &str, status: u32, message: &str) -> TranscriptBuilder {
    TranscriptBuilder::new(1).prompt("Prune the pears").api_error(code, status, message)
}

/// Returns the only session's row. Asserts that a rebuild changes neither the row nor the log.
pub fn get_stable_verdict(home: &Home) -> Value {
    home.ingest();
    let (rows, log) = (home.list_sessions(), home.read_log());
    home.run_ok(&["ingest", "--rebuild"]);
    assert_eq!((&home.list_sessions(), home.read_log()), (&rows, log));
    assert_eq!(rows.len(), 1, "{rows:?}");
    rows[0].clone()
}

/// Parses up to four space-separated values into `reason`, `ended_by`, `last_state` and `api_error`.
pub fn parse_verdict(verdict: &str) -> Value {
    let keys = ["reason", "ended_by", "last_state", "api_error"];
    let values = verdict.split(' ').map(|word| if word == "null" { Value::Null } else { word.into() });
    keys.into_iter().zip(values).collect()
}

#[test]
fn last_turn_and_pane_determine_verdict() {
    let (clean_pane, killed_pane) = (&build_clean_exit_pane(), &TUI_START.to_owned());
    let build_failed_transcript = |output: &str| build_mid_tool_transcript().tool_result(output, true);
    let cases = [
        ("clean_exit orderly idle", clean_pane, build_idle_transcript().shutdown_record()),
        ("abrupt killed idle", killed_pane, build_idle_transcript()),
        ("abrupt killed replying", killed_pane, build_idle_transcript().prompt("And the plums")),
        ("abrupt killed tool_running", killed_pane, build_mid_tool_transcript()),
        ("abrupt signal tool_running", clean_pane, build_mid_tool_transcript().shutdown_record()),
        ("abrupt terminal_lost idle", killed_pane, build_idle_transcript().shutdown_record()),
        (
            "interrupted orderly interrupted",
            clean_pane,
            build_idle_transcript().prompt("More").prompt("[Request interrupted by user]").shutdown_record(),
        ),
        (
            "tool_crash orderly tool_failed",
            clean_pane,
            build_failed_transcript("Exit code 2").reply("It jammed.").shutdown_record(),
        ),
        (
            "clean_exit orderly idle",
            clean_pane,
            build_failed_transcript("Exit code 137\nKilled")
                .reply("Oh.")
                .prompt("Skip it")
                .reply("Yes.")
                .shutdown_record(),
        ),
        ("oom_killed oom tool_failed", killed_pane, build_failed_transcript("Exit code 137\nKilled")),
        (
            "clean_exit orderly api_error rate_limit",
            clean_pane,
            build_api_error_transcript("rate_limit", 429, "Limit reached").shutdown_record(),
        ),
        (
            "clean_exit orderly api_error auth",
            clean_pane,
            build_api_error_transcript("authentication_failed", 401, "Please run /login").shutdown_record(),
        ),
        (
            "clean_exit orderly api_error overloaded",
            clean_pane,
            build_api_error_transcript("server_error", 529, "API Error: 529").shutdown_record(),
        ),
        (
            "clean_exit orderly api_error billing",
            clean_pane,
            build_api_error_transcript("billing_error", 400, "Credit balance is too low").shutdown_record(),
        ),
        (
            "clean_exit orderly api_error context_overflow",
            clean_pane,
            build_api_error_transcript("invalid_request", 400, "Prompt is too long").shutdown_record(),
        ),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(verdict, pane, transcript)| {
        assert_json_includes(
            get_stable_verdict(&Home::with_dead_session(Some(pane.as_bytes()), Some(transcript))),
            parse_verdict(verdict),
        );
    });
}

#[test]
fn runtime_crash_output_counts_and_quoted_output_does_not() {
    let frames = " 1: 0xa00040 node::Abort() [/opt/node]\r\n".repeat(200);
    let heap = "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory\r\n";
    let panic = "panic(main thread): Segmentation fault at address 0x0\r\noh no: Bun has crashed.\r\n";
    let banner = "Resume this session with:\r\nclaude --resume x\r\n";
    let redraw = "\x1b[2K\x1b[1A\x1b[G> ";
    let build_quoting_transcript = || {
        build_mid_tool_transcript()
            .tool_result("Exit code 137\nKilled\n[Request interrupted by user for tool use]", false)
            .reply(heap)
    };
    let cases = [
        ("heap", (format!("{heap}{frames}"), build_mid_tool_transcript(), "oom_killed oom tool_running")),
        ("segfault", (panic.into(), build_mid_tool_transcript(), "abrupt crash tool_running")),
        (
            "segfault after a reset",
            (format!("{TUI_RESET}{panic}"), build_idle_transcript(), "abrupt crash idle"),
        ),
        (
            "styled banner",
            (
                format!("{TUI_RESET}\x1b[2mResume\x1b[22m this \x1b[1msession with:\x1b[0m\r\n"),
                build_idle_transcript(),
                "clean_exit orderly",
            ),
        ),
        (
            "noisy hook after the banner",
            (
                format!("{TUI_RESET}{banner}{frames}{frames}"),
                build_idle_transcript().shutdown_record(),
                "clean_exit orderly",
            ),
        ),
        ("quoted banner", (banner.into(), build_idle_transcript(), "abrupt killed idle")),
        ("quoted heap", (format!("{heap}{redraw}"), build_quoting_transcript(), "abrupt killed idle")),
        ("quoted segfault", (format!("{panic}{redraw}"), build_idle_transcript(), "abrupt killed idle")),
        (
            "quoted markers",
            (
                format!("Killed\r\nOut of memory\r\n{TUI_RESET}{banner}"),
                build_quoting_transcript().shutdown_record(),
                "clean_exit orderly idle",
            ),
        ),
    ];
    check_cases(cases, |(pane, transcript, verdict)| {
        let home = Home::with_dead_session(Some(format!("{TUI_START}{pane}").as_bytes()), Some(transcript));
        assert_json_includes(get_stable_verdict(&home), parse_verdict(verdict));
    });
}

#[test]
fn missing_or_noisy_evidence_only_lowers_confidence() {
    let noise: Vec<u8> =
        (0..100_000u32).map(|number| (number.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let clean_pane = build_clean_exit_pane().into_bytes();
    let cases = [
        (
            "whole",
            (
                Some(&clean_pane),
                Some(build_idle_transcript().shutdown_record()),
                "clean_exit orderly idle",
                true,
            ),
        ),
        ("no transcript", (Some(&clean_pane), None, "clean_exit orderly unknown", false)),
        ("no pane", (None, Some(build_idle_transcript().shutdown_record()), "missing orderly idle", false)),
        ("nothing", (None, None, "missing unknown unknown", false)),
        ("noise", (Some(&noise), Some(build_mid_tool_transcript()), "abrupt unknown tool_running", false)),
        ("noise alone", (Some(&noise), None, "abrupt unknown", false)),
    ];
    check_cases(cases, |(pane, transcript, verdict, is_certain)| {
        let row = get_stable_verdict(&Home::with_dead_session(pane.map(Vec::as_slice), transcript));
        assert_json_includes(&row, parse_verdict(verdict));
        assert_eq!(row["confidence"] == "certain", is_certain);
    });
}

#[test]
fn wrong_python_xa_verdict_is_revised_by_append_and_survives_evidence_deletion() {
    let home = Home::with_dead_session(
        Some(build_clean_exit_pane().as_bytes()),
        Some(build_idle_transcript().prompt("[Request interrupted by user]").shutdown_record()),
    );
    home.append_events(&[build_gone_event(SESSION_A, "clean_exit")]);
    let before = home.read_log();
    let revised = json!({"gone_reason": "clean_exit", "reason": "interrupted"});
    assert_json_includes(get_stable_verdict(&home), revised.clone());
    assert!(home.read_log().starts_with(&before));
    fs::remove_file(home.get_pane_path(SESSION_A)).unwrap();
    fs::remove_dir_all(home.claude_dir.join("projects")).unwrap();
    assert_json_includes(get_stable_verdict(&home), revised);
}

#[test]
fn late_transcript_revises_verdict() {
    let home = Home::with_dead_session(Some(build_clean_exit_pane().as_bytes()), None);
    assert_json_includes(get_stable_verdict(&home), parse_verdict("clean_exit"));
    build_mid_tool_transcript()
        .tool_result("Exit code 2", true)
        .reply("It jammed.")
        .shutdown_record()
        .save(&home);
    assert_json_includes(get_stable_verdict(&home), parse_verdict("tool_crash orderly tool_failed"));
}

#[test]
fn end_recorded_during_ingest_is_not_classified_as_kill() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_idle_transcript()));
    let start = json!({"ts": T0 + 1.0, "event": "started", "session": SESSION_A, "conversation": build_idle_transcript().id, "has_terminal": true});
    let end = json!({"ts": DEATH_TS, "event": "ended", "reason": "prompt_input_exit",
        "terminal_lost": false});
    home.write_script(
        "tmux",
        &format!(
            "[ -e asked ] || echo '{}' >> .xa/events.jsonl; touch asked",
            merge_json(start.clone(), end)
        ),
    );
    home.append_events(&[start]);
    run_command_ok(&mut home.build_command_with_fakes(BINARY, &["ingest"]));
    assert_json_includes(get_stable_verdict(&home), parse_verdict("clean_exit user idle"));
    assert_eq!(home.read_events("verdict").len(), 1, "a watcher would have announced a kill");
}

#[test]
fn session_is_classified_by_its_own_transcript_range() {
    let mut transcript = build_idle_transcript().shutdown_record();
    transcript.ts = T0 + 5000.0;
    let home = Home::with_dead_session(
        Some(build_clean_exit_pane().as_bytes()),
        Some(transcript.prompt("Press them").bash("./press")),
    );
    assert_json_includes(home.run_json(&["ingest"]), json!([{"verdicts": 1}]));
    assert_json_includes(
        home.fetch_info(SESSION_A),
        merge_json(parse_verdict("clean_exit orderly idle"), json!({"last_prompt": "Prune the pears"})),
    );
}

#[test]
fn transcript_alone_gives_last_state_and_unknown_ending() {
    let old = TranscriptBuilder { version: "1.0.31", ..TranscriptBuilder::new(1) };
    let cases = [
        ("null unknown idle", build_idle_transcript()),
        ("null unknown tool_running", build_mid_tool_transcript()),
        ("null unknown replying", old.prompt("Hello")),
        ("clean_exit orderly idle", build_idle_transcript().shutdown_record()),
        ("clean_exit user idle", build_idle_transcript().prompt("<command-name>/exit</command-name>")),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(verdict, transcript)| {
        let home = Home::new();
        let id = transcript.save(&home).id;
        assert_json_includes(
            get_stable_verdict(&home),
            merge_json(parse_verdict(verdict), json!({"id": id, "state": "transcript_only"})),
        );
        assert_eq!(home.read_log(), "");
    });
}

#[test]
fn headless_reply_text_does_not_affect_verdict() {
    let answers = ["JavaScript heap out of memory", "Segmentation fault", "Resume this session with:"];
    let cases = answers.into_iter().flat_map(|answer| [(answer, "2.0.50"), (answer, "2.1.358")]);
    check_cases(cases.map(|case| (case, case)), |(answer, version)| {
        let transcript = TranscriptBuilder { version, ..TranscriptBuilder::new(1) }
            .prompt("What does the log say?")
            .reply(answer)
            .headless();
        let transcript = if version == "2.1.358" { transcript.shutdown_record() } else { transcript };
        let home = Home::with_dead_session(Some(format!("{answer}\r\n").as_bytes()), Some(transcript));
        assert_json_includes(get_stable_verdict(&home), parse_verdict("clean_exit completed idle"));
    });
}

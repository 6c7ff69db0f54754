//! The states of live sessions, and `status`.

use xa_archive::now;

use crate::support::*;

/// A running CLI with a transcript and a process file.
pub struct LiveSession {
    pub id: String,
    cli: FakeCli,
}

impl LiveSession {
    /// Saves `transcript`, and sets `status` as of its last entry. See [`set_status`](Self::set_status).
    pub fn start(home: &Home, transcript: TranscriptBuilder, status: &str) -> Self {
        let transcript = transcript.save(home);
        let session = Self { id: transcript.id, cli: FakeCli::start(home) };
        session.set_status(home, status, transcript.ts);
        session
    }

    /// Rewrites the process file. A `status` that contains a space is written as `waitingFor`.
    pub fn set_status(&self, home: &Home, status: &str, since: f64) {
        let (status, waiting_for) =
            if status.contains(' ') { ("waiting", Some(status)) } else { (status, None) };
        let fields = json!({"status": status, "waitingFor": waiting_for,
            "statusUpdatedAt": since * 1000.0, "tmux": "work:@0.%0", "promptedAt": T0 * 1000.0});
        let file = merge_json(self.cli.build_process_file(&self.id), fields);
        write_file(&home.path().join("draft"), file.to_string());
        let path = home.claude_dir.join(format!("sessions/{}.json", self.cli.pid()));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::rename(home.path().join("draft"), path).unwrap();
    }
}

/// Builds a conversation whose prompt was typed about `age_seconds` ago.
pub fn build_recent_transcript(number: u32, age_seconds: f64) -> TranscriptBuilder {
    TranscriptBuilder::with_age(number, age_seconds).prompt(&format!("Task {number}"))
}

pub fn add_api_error(transcript: TranscriptBuilder, code: &str, status: u32) -> TranscriptBuilder {
    transcript.api_error(code, status, &format!("API Error: {status}"))
}

fn add_question(transcript: TranscriptBuilder) -> TranscriptBuilder {
    transcript.tool_call(
        "AskUserQuestion",
        json!({"questions": [{"question": "Which pear?", "options": ["Bosc"]}]}),
    )
}

#[test]
fn process_file_and_transcript_determine_state() {
    type Steps = fn(TranscriptBuilder) -> TranscriptBuilder;
    let plan: Steps =
        |transcript| transcript.tool_call("ExitPlanMode", json!({"plan": "# Graft it\nFirst cut."}));
    let failed: Steps = |transcript| transcript.bash("make").tool_result("Exit code 2", true);
    let limited: Steps = |transcript| add_api_error(transcript, "rate_limit", 429);
    #[rustfmt::skip]
    let cases: [(Steps, &str, &str, &str, Option<&str>); 18] = [
        (|transcript| transcript.reply("Done."), "idle", "idle", "done", None),
        (|transcript| transcript.reply("Done."), "busy", "replying", "working", None),
        (|transcript| transcript.reply("Done."), "shell", "idle", "done", Some("a command still runs in the background")),
        (|transcript| transcript.reply("Done."), "dialog open", "awaiting_permission", "waiting at a dialog", None),
        (|transcript| transcript.bash("rm x"), "permission prompt", "awaiting_permission", "waiting for permission", Some("rm x")),
        (|transcript| transcript.bash("rm x"), "busy", "tool_running", "working in a tool", Some("rm x")),
        (|transcript| transcript.bash("rm x"), "unrecognized", "tool_running", "working in a tool", Some("rm x")),
        (add_question, "input needed", "awaiting_permission", "waiting for an answer", Some("Which pear?")),
        (add_question, "unrecognized", "awaiting_permission", "waiting for an answer", Some("Which pear?")),
        (plan, "permission prompt", "awaiting_permission", "waiting on a plan", Some("Graft it")),
        (limited, "idle", "api_error", "stopped by a rate limit", Some("API Error: 429")),
        (limited, "dialog open", "awaiting_permission", "waiting at a dialog", Some("API Error: 429")),
        (limited, "busy", "replying", "working", None),
        (failed, "busy", "replying", "working", None),
        (|transcript| transcript.bash("make").tool_result("Exit code 2", true).reply("It fails."), "idle", "idle", "done", None),
        (|transcript| transcript, "idle", "interrupted", "interrupted", None),
        (|transcript| transcript, "busy", "replying", "working", None),
        (|transcript| transcript.tool_call("Agent", json!({"description": "Explore"})), "busy", "subagent_running", "working in a subagent", Some("Explore")),
    ];
    let home = Home::with_ingested_log(&[]);
    let start_session = |(number, (steps, status, ..)): (u32, &(Steps, &str, _, _, _))| {
        LiveSession::start(&home, steps(build_recent_transcript(number, 30.0)), status)
    };
    let sessions: Vec<_> = (1..).zip(&cases).map(start_session).collect();
    let rows = home.run_json_when_fresh(&["status"]);
    check_cases(
        sessions.iter().map(|session| &session.id).zip(sessions.iter().zip(cases)),
        |(session, (_, _, state, ending, detail))| {
            let expected = json!({"state": "live", "last_state": state, "ending": ending, "stalled": false,
            "unfinished": false, "activity": {"detail": detail, "tmux": "work:@0.%0"}});
            assert_json_includes(rows.iter().find(|row| row["id"] == session.id), expected);
        },
    );
}

fn start_five_live_sessions(home: &Home) -> [LiveSession; 5] {
    [
        LiveSession::start(home, build_recent_transcript(1, 9000.0).reply("Done."), "idle"),
        LiveSession::start(home, build_recent_transcript(2, 125.0).bash("make"), "busy"),
        LiveSession::start(home, build_recent_transcript(3, 5000.0), "busy"),
        LiveSession::start(
            home,
            add_api_error(build_recent_transcript(4, 9000.0), "rate_limit", 429),
            "idle",
        ),
        LiveSession::start(
            home,
            build_recent_transcript(5, 12_000.0).bash("rm -r \x1b[2Jbuild"),
            "permission prompt",
        ),
    ]
}

#[test]
fn status_lists_live_sessions_by_urgency_then_unfinished_ones() {
    let home = Home::with_ingested_log(&[]);
    let _sessions = start_five_live_sessions(&home);
    let killed = [(6, 20_000.0), (7, 100_000.0)].map(|(number, age_seconds)| {
        LiveSession::start(&home, build_recent_transcript(number, age_seconds).bash("make"), "busy")
    });
    home.ingest();
    drop(killed);
    home.assert_snapshot("status_by_urgency", 0, &["status"]);
}

/// Returns the reply of the MCP `status` tool with `limit` 1.
fn fetch_first_status_by_mcp(home: &Home) -> Value {
    let initialize_params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": initialize_params}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "status", "arguments": {"limit": 1}}}),
    ];
    let replies = parse_json_lines(
        &run_with_stdin(&mut home.build_cli_command(&["mcp"]), format_json_lines(&requests)).stdout,
    );
    parse_json_lines(expect_str(&replies[1]["result"]["content"][0]["text"])).remove(0)
}

#[test]
fn live_states_show_in_filters_info_the_report_and_mcp() {
    let home = Home::with_ingested_log(&[]);
    let [done, _tool, stalled, limited, waiting] = &start_five_live_sessions(&home);
    let list_ids = |arguments: &[&str]| get_string_column(&home.run_json_when_fresh(arguments), "id");
    assert_eq!(list_ids(&["query", "last_state=awaiting_permission"]), [&*waiting.id]);
    assert_eq!(list_ids(&["query", "api_error=rate_limit"]), [&*limited.id]);
    assert_eq!(list_ids(&["query", "last_state=idle"]), [&*done.id]);
    assert_eq!(list_ids(&["query", "stalled"]), [&*stalled.id]);
    assert_eq!(list_ids(&["--stalled-after", "1m", "stalled"]).len(), 2);
    assert!(list_ids(&["query", "stalled or unfinished", "--stalled-after=2h"]).is_empty());
    home.assert_snapshot("invalid_stalled_after", 2, &["status", "--stalled-after", "soon"]);

    assert_contains_all(
        &home.run_ok(&["info", &waiting.id]),
        &["Waiting for permission", "you answer", "work:@0.%0"],
    );
    assert_json_includes(home.fetch_info(&limited.id), json!({"retry": "later", "resume_command": null}));
    assert_contains_all(&home.run_ok(&["query"]), &["waiting for permission", "quiet, awaiting a reply"]);
    home.run_ok(&["report", "-o", "report.html"]);
    assert_contains_all(&home.read_file_or_empty("report.html"), &["stopped by a rate limit"]);
    assert_json_includes(
        fetch_first_status_by_mcp(&home),
        json!({"sessions": [{"ending": "waiting for permission"}], "next_offset": 1}),
    );
}

#[test]
fn stale_process_file_is_never_live() {
    let home = Home::with_ingested_log(&[]);
    let session =
        LiveSession::start(&home, build_recent_transcript(1, 30.0).bash("rm x"), "permission prompt");
    assert_json_includes(home.run_json_when_fresh(&["status"]), json!([{"state": "live"}]));
    drop(session);
    assert_json_includes(
        home.run_json_when_fresh(&["status", "--no-refresh"]),
        json!([{"state": "unknown", "last_state": null}]),
    );
    assert_json_includes(
        home.run_json_when_fresh(&["status"]),
        json!([{"state": "transcript_only", "activity": null, "unfinished": true}]),
    );
}

#[test]
fn approval_or_subagent_activity_resets_stall_timer() {
    let home = Home::with_ingested_log(&[]);
    let approved =
        LiveSession::start(&home, build_recent_transcript(1, 9000.0).bash("make"), "permission prompt");
    approved.set_status(&home, "busy", now());
    let parent = LiveSession::start(
        &home,
        build_recent_transcript(2, 9000.0).tool_call("Agent", json!({"description": "Explore"})),
        "busy",
    );
    assert_eq!(get_string_column(&home.run_json_when_fresh(&["query", "stalled"]), "id"), [&*parent.id]);
    let subagent = home.get_sidecar_path(&parent.id, "subagents/agent-a1.jsonl");
    write_file(&subagent, build_recent_transcript(3, 30.0).bash("rm y").to_jsonl());
    assert!(home.run_json_when_fresh(&["query", "stalled"]).is_empty());
    parent.set_status(&home, "permission prompt", now());
    assert_json_includes(
        home.fetch_info(&parent.id),
        json!({"activity": {"waiting_for": "permission", "detail": "rm y"}}),
    );
}

#[test]
fn many_sessions_fit_one_screen_and_include_all_waiting_ones() {
    let home = Home::with_ingested_log(&[]);
    let status = |number| if number % 10 == 0 { "permission prompt" } else { "busy" };
    let _sessions = Vec::from_iter((1..=30).map(|number| {
        LiveSession::start(&home, build_recent_transcript(number, 30.0).bash("make"), status(number))
    }));
    let screen = run_command_ok(home.build_cli_command(&["status"]).env("COLUMNS", "64"));
    assert_eq!((screen.lines().count(), screen.matches("waiting for").count()), (23, 3), "{screen}");
    assert!(screen.lines().all(|line| line.chars().count() <= 64), "{screen}");
    assert_contains_all(&screen, &["and 12 more"]);
}

#[test]
fn broken_recording_and_low_disk_space_get_one_line_each() {
    let home = Home::new();
    home.run_ok(&["setup"]);
    home.ingest();
    home.assert_snapshot("status_without_sessions", 0, &["status"]);
    write_file(&home.claude_dir.join("settings.json"), "{");
    write_file(&home.state_dir.join("disk.short"), "");
    home.assert_snapshot("status_with_warnings", 0, &["status", "--no-refresh"]);
}

#[test]
fn read_only_archive_shows_current_state() {
    let home = Home::with_ingested_log(&[]);
    let session = LiveSession::start(&home, build_recent_transcript(1, 30.0).bash("make"), "busy");
    home.ingest();
    session.set_status(&home, "permission prompt", now());
    let output = home.run_read_only(&["query", "--json", "last_state=awaiting_permission"], "");
    assert_json_includes(parse_json_lines(&output.stdout), json!([{"id": session.id, "unfinished": false}]));
}

#[test]
fn secret_in_pending_command_is_masked_in_report_and_mcp() {
    let home = Home::with_ingested_log(&[]);
    let _session = LiveSession::start(
        &home,
        build_recent_transcript(1, 30.0).bash("DB_PASSWORD=quince9tree7 ./migrate"),
        "permission prompt",
    );
    home.run_ok(&["report", "-o", "report.html"]);
    for output in [fetch_first_status_by_mcp(&home).to_string(), home.read_file_or_empty("report.html")] {
        assert!(output.contains("./migrate") && !output.contains("quince9tree7"));
    }
}

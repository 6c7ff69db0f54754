//! Exit codes, closed pipes and escape sequences.

use std::process::Stdio;

use crate::support::*;

#[test]
fn archived_escape_sequences_are_stripped() {
    let escapes = "x\x1b]0;title\x07\x1b[2J\u{9b}2J\r\u{8}y";
    let home = Home::with_dead_session(
        Some(TUI_START.as_bytes()),
        Some(TranscriptBuilder::new(1).prompt(escapes).bash(escapes).tool_result(escapes, true)),
    );
    let id = format!("e{escapes}");
    home.append_events(&[
        merge_json(build_created_event(SESSION_A, escapes, 0.0), json!({"cwd": escapes})),
        build_created_event(&id, escapes, 1.0),
        build_gone_event(&id, escapes),
        build_gone_event("e2", "abrupt"),
    ]);
    home.ingest();
    let sql = "SELECT * FROM sessions";
    let commands: [&[&str]; 11] = [
        &["query"],
        &["query", "--csv"],
        &["query", "--json"],
        &["query", "--count-by=reason"],
        &["sql", sql],
        &["sql", sql, "--json"],
        &["info", SESSION_A],
        &["info", SESSION_A, "--json"],
        &["info", "ex"],
        &["info", "e"],
        &["query", escapes],
    ];
    check_cases(commands.map(|arguments| (arguments, arguments)), |arguments| {
        let output = home.run(arguments);
        let printed = output.stdout + &output.stderr;
        assert!(
            printed.contains('x') && !printed.contains(|c: char| c.is_control() && c != '\n'),
            "{printed:?}"
        );
    });
}

#[test]
fn closed_pipe_is_not_error() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_idle_transcript()));
    home.ingest();
    let commands: [&[&str]; 7] = [
        &["query"],
        &["query", "--json"],
        &["query", "--csv"],
        &["sql", "SELECT 1"],
        &["info"],
        &["show", SESSION_A, "--pane"],
        &["ingest"],
    ];
    check_cases(commands.map(|arguments| (arguments, arguments)), |arguments| {
        let (_, writer) = std::io::pipe().unwrap();
        let output = run_command(home.build_cli_command(arguments).stdout(Stdio::from(writer)));
        assert_eq!((output.status, &*output.stderr), (Some(0), ""));
    });
}

#[test]
fn exit_codes_distinguish_empty_result_failure_and_usage_error() {
    let home = archive_three_sessions();
    let cases: [(&[&str], i32); 10] = [
        (&["query", "name=nobody"], 0),
        (&["info", "nobody"], 1),
        (&["info", ""], 1),
        (&["label", "nobody", "x"], 1),
        (&["sql", "SELECT * FROM nowhere"], 1),
        (&["quary"], 2),
        (&["query", "--sort=nothing"], 2),
        (&["query", "--limit=-1"], 2),
        (&["query", "--json", "--csv"], 2),
        (&["label", SESSION_A], 2),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(arguments, status)| {
        let output = home.run(arguments);
        assert_eq!((output.status, &*output.stdout, output.stderr.is_empty()), (Some(status), "", false));
    });
}

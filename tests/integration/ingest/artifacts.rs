//! `ingest --once` and `--remove-source`, on the artifacts of CI jobs.

use std::fs;

use crate::support::*;

fn write_artifact(home: &Home, directory: &str, transcript: &TranscriptBuilder) {
    let path = format!("{directory}/projects/-work-demo/{}.jsonl", transcript.id);
    write_file(&home.path().join(path), transcript.to_jsonl());
}

/// Builds the stream-json log of `transcript`, which ends with a `result` record that has the fields of `result`.
fn build_stream_log(transcript: &TranscriptBuilder, result: Option<Value>) -> String {
    let id = &transcript.id;
    let init = json!({"type": "system", "subtype": "init", "cwd": CWD, "claude_code_version": "2.1.361"});
    let mut records = vec![init];
    for entry in &transcript.entries {
        let mut record = json!({"parent_tool_use_id": null});
        for key in ["type", "uuid", "timestamp", "message", "error", "parent_tool_use_id"] {
            if let Some(value) = entry.get(key) {
                record[key] = value.clone();
            }
        }
        records.push(record);
    }
    records.extend(result.map(|fields| merge_json(json!({"type": "result", "total_cost_usd": 0.5}), fields)));
    format_json_lines(&Vec::from_iter(
        records.into_iter().map(|record| merge_json(record, json!({"session_id": id}))),
    ))
}

fn list_hosts(home: &Home) -> Vec<String> {
    sort_strings(get_column(&home.list_sessions(), "host"))
}

#[test]
fn directory_of_artifacts_is_imported_and_not_remembered() {
    let (home, job_home) = (Home::new(), Home::new());
    write_artifact(&home, "jobs/lint", &build_transcript(1, "alder"));
    write_artifact(&home, "jobs/unit tests/.claude", &build_transcript(2, "birch"));
    build_transcript(3, "cedar").save(&job_home);
    copy_tree(job_home.ingest().path(), &home.path().join("jobs/deploy"));
    write_file(
        &home.path().join("jobs/docs/out.log"),
        build_stream_log(&TranscriptBuilder::new(4).reply("damson"), None),
    );
    // The transcript beside this log has the same conversation.
    write_file(
        &home.path().join("jobs/deploy/out.log"),
        build_stream_log(&TranscriptBuilder::new(3).reply("cedar"), None),
    );
    write_file(&home.path().join("jobs/empty/notes.txt"), "notes");
    let import = ["ingest", "--from", "ci=jobs", "--once"];
    home.run_ok(&import);
    assert_contains(&home.run_ok(&import), "; 0 indexed");
    fs::remove_dir_all(home.path().join("jobs")).unwrap();
    assert_eq!(home.run(&["ingest"]).stderr, "");
    assert_eq!(list_hosts(&home), ["ci-deploy", "ci-docs", "ci-lint", "ci-unit_tests"]);
    assert_eq!(home.search_hits(&["damson"]).len(), 1);
    home.run_ok(&["check"]);
    home.assert_index_equals_rebuild();
}

#[test]
fn failed_jobs_are_counted_by_cause() {
    let home = Home::new();
    let start_job = |number| TranscriptBuilder::with_age(number, 3600.0);
    let failure = |subtype| Some(json!({"subtype": subtype, "is_error": true}));
    let cut_off =
        "Exit code 137\n\nThis command was cut off: it was killed while Claude Code was shutting down";
    let jobs = [
        (start_job(1).reply("Done."), Some(json!({"subtype": "success"}))),
        (start_job(2).bash("ls").tool_result("app.py", false), failure("error_max_turns")),
        (start_job(3).bash("ls"), failure("error_max_budget_usd")),
        (start_job(4).api_error("rate_limit", 429, "API Error: 429"), failure("success")),
        (start_job(5).api_error("rate_limit", 429, "API Error: 429"), failure("success")),
        (start_job(6).api_error("billing_error", 400, "Credit balance is too low"), failure("success")),
        (start_job(7).api_error("server_error", 500, "API Error: 500"), failure("success")),
        (start_job(8).bash("sleep 100").tool_result(cut_off, true), None),
        (start_job(9).bash("sleep 100"), None),
        (TranscriptBuilder::with_age(10, 3.0 * DAY).bash("ls"), failure("error_max_turns")),
    ];
    for (transcript, result) in jobs {
        write_file(
            &home.path().join(format!("logs/{}.jsonl", transcript.id)),
            build_stream_log(&transcript, result),
        );
    }
    home.run_ok(&["ingest", "--from", "ci=logs", "--once"]);
    let counts = home.run_ok(&["query", "failed created>1d", "--count-by", "cause", "--csv"]);
    assert_eq!(
        Vec::from_iter(counts.lines().skip(1)),
        ["rate_limit,2", "api_error,1", "billing,1", "budget,1", "signal,1", "turn_limit,1", "unknown,1"]
    );
    assert_eq!(home.run_json(&["query", "cause=rate_limit"]).len(), 2);
    assert_eq!(home.query_rows("SELECT count(*) FROM unrecognized_records"), ["0"]);
}

#[test]
fn log_is_kept_unchanged_and_its_messages_are_linked() {
    let home = Home::new();
    let mut transcript = TranscriptBuilder::new(1).bash("ls").reply("From a subagent.").reply("Done.");
    transcript.entries[1]["parent_tool_use_id"] = "toolu_1".into();
    let first_log =
        format!("npm warn: not JSON\n{}", build_stream_log(&transcript, Some(json!({"subtype": "success"}))));
    // A CI system has added a time to each line, and the job was killed in the middle of one.
    let second_log = build_stream_log(&TranscriptBuilder::new(2).reply("birch"), None);
    let second_log =
        second_log.lines().map(|line| format!("10:00:00 {line}\r\n")).collect::<String>() + "{\"type\":";
    write_file(&home.path().join("out.log"), format!("{first_log}{second_log}"));
    home.run_ok(&["ingest", "--from", "job=out.log", "--once"]);
    assert_eq!(get_column(&home.list_sessions(), "title"), ["out.log", "out.log"]);
    for (id, log) in [(transcript.id, first_log), (TranscriptBuilder::new(2).id, second_log)] {
        home.run_ok(&["restore", &id]);
        assert_eq!(read_file(&home.get_sidecar_path(&id, "stream.log")), log);
    }
    let mut messages = parse_json_lines(&read_file(&home.get_transcript_path(FIRST_ID)));
    messages.retain(|record| record.get("message").is_some());
    assert_eq!(get_column(&messages[1..], "parentUuid"), get_column(&messages[..2], "uuid"));
    assert_contains(
        &read_file(&home.get_sidecar_path(FIRST_ID, "subagents/agent-toolu_1.jsonl")),
        "From a subagent.",
    );
}

#[test]
fn result_record_in_a_transcript_is_read() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1).bash("ls").tool_result("app.py", false);
    let log = build_stream_log(&transcript, Some(json!({"subtype": "error_max_turns"})));
    write_file(&home.get_transcript_path(FIRST_ID), log);
    assert_json_includes(
        home.ingest().fetch_info(FIRST_ID),
        json!({"ended_by": "error", "cause": "turn_limit"}),
    );
}

#[test]
fn wrong_source_fails_and_nothing_is_remembered() {
    let home = Home::new();
    write_artifact(&home, "good", &build_transcript(1, "alder"));
    write_file(&home.path().join("notes/notes.txt"), "notes");
    fs::create_dir(home.path().join("empty")).unwrap();
    home.ingest();
    for path in ["notes", "empty", "missing", "notes/notes.txt", ".claude"] {
        for options in [&[][..], &["--once"]] {
            let wrong = format!("wrong={path}");
            let arguments = [&["ingest", "--from", &wrong, "--from", "good=good"], options].concat();
            assert_contains(&home.run_failing(&arguments), path);
        }
    }
    assert_eq!((home.run(&["ingest"]).stderr, list_hosts(&home)), (String::new(), Vec::new()));
}

#[test]
fn artifacts_with_one_host_name_are_refused() {
    let home = Home::new();
    write_artifact(&home, "jobs/a b", &build_transcript(1, "alder"));
    write_artifact(&home, "jobs/A_b", &build_transcript(2, "birch"));
    assert_contains_all(
        &home.run_failing(&["ingest", "--from", "ci=jobs", "--once"]),
        &["jobs/a b", "jobs/A_b"],
    );
}

#[test]
fn missing_sources_take_one_line_until_they_are_removed() {
    let home = Home::new();
    for (number, name) in (1..).zip(["a", "b", "c"]) {
        write_artifact(&home, name, &build_transcript(number, "alder"));
        home.import_host(name, &home.path().join(name));
        fs::remove_dir_all(home.path().join(name)).unwrap();
    }
    let warning = home.run(&["query"]).stderr;
    assert_eq!(warning.lines().count(), 1);
    assert_contains_all(&warning, &["host `a`", "2 other hosts", "--remove-source"]);
    assert_contains(&home.run_failing(&["ingest", "--remove-source", "a", "typo"]), "`typo`");
    home.run_ok(&["ingest", "--remove-source", "a", "b", "c"]);
    assert_eq!(home.run(&["query"]).stderr, "");
    assert_eq!(list_hosts(&home), ["a", "b", "c"]);
}

#[test]
fn query_notices_hosts_that_are_added_or_deleted_by_hand() {
    let home = Home::new();
    write_artifact(&home, "jobs/1", &build_transcript(1, "alder"));
    home.run_ok(&["ingest", "--from", "ci=jobs", "--once"]);
    let hosts = home.state_dir.join("hosts");
    copy_tree(&hosts.join("ci-1"), &hosts.join("copy"));
    assert_eq!(list_hosts(&home), ["ci-1", "copy"]);
    fs::remove_dir_all(hosts.join("ci-1")).unwrap();
    assert_eq!(list_hosts(&home), ["copy"]);
}

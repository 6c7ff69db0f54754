//! pi's transcripts and its extension.

use std::path::PathBuf;

use super::*;

/// Builds a transcript in which each entry is the child of the one before, one second later.
#[derive(Clone)]
struct Transcript {
    id: &'static str,
    lines: Vec<Value>,
}

impl Transcript {
    fn new(id: &'static str) -> Self {
        let header =
            json!({"type": "session", "version": 3, "id": id, "timestamp": format_timestamp(0), "cwd": "/"});
        Self { id, lines: vec![header] }
    }

    fn entry(mut self, fields: Value) -> Self {
        let index = self.lines.len();
        let parent = (index > 1).then(|| format!("e{}", index - 1));
        let links =
            json!({"id": format!("e{index}"), "parentId": parent, "timestamp": format_timestamp(index)});
        self.lines.push(merge_json(links, fields));
        self
    }

    fn message(self, message: Value) -> Self {
        self.entry(json!({"type": "message", "message": message}))
    }

    fn prompt(self, text: &str) -> Self {
        self.message(json!({"role": "user", "content": text}))
    }

    fn response(self, content: Value, stop_reason: &str) -> Self {
        let usage = json!({"input": 100, "output": 10, "cacheWrite": 20, "cacheRead": 300});
        self.message(json!({"role": "assistant", "content": content, "model": "gpt-5.5", "usage": usage, "stopReason": stop_reason}))
    }

    fn turn(self, prompt: &str, reply: &str) -> Self {
        self.prompt(prompt).response(json!([{"type": "text", "text": reply}]), "stop")
    }

    fn call(self, name: &str, arguments: Value) -> Self {
        self.response(
            json!([{"type": "toolCall", "id": "call", "name": name, "arguments": arguments}]),
            "toolUse",
        )
    }

    fn result(self, name: &str, text: &str, is_error: bool) -> Self {
        let content = json!([{"type": "text", "text": text}]);
        self.message(json!({"role": "toolResult", "toolCallId": "call", "toolName": name, "content": content, "isError": is_error}))
    }
}

impl SavedTranscript for Transcript {
    fn save(&self, home: &Home) -> PathBuf {
        let path =
            home.path().join(format!(".pi/agent/sessions/----/2026-09-21T14-00-00-000Z_{}.jsonl", self.id));
        write_file(&path, format_json_lines(&self.lines));
        path
    }
}

pub fn save_turn(home: &Home, prompt: &str) {
    Transcript::new("pi-one").turn(prompt, "Started").save(home);
}

#[test]
fn exit_code_comes_only_from_the_last_line_of_a_failed_command() {
    let nested = json!({"calls": [
        {"id": "n1", "name": "bash", "arguments": {"command": "make"}, "status": "error", "error": "Command exited with code 2"},
    ]});
    let home = Transcript::new("one")
        .prompt("Build")
        .call("bash", json!({"command": "false"}))
        .result("bash", "no rule\n\nCommand exited with code 3", true)
        .call("bash", json!({"command": "cat log"}))
        .result("bash", "old\n\nCommand exited with code 4", false)
        .call("bash", json!({"command": "sleep 9"}))
        .result("bash", "Command timed out after 1 seconds", true)
        .call("codemode", json!({"code": "run()"}))
        .message(json!({"role": "toolResult", "toolCallId": "call", "toolName": "codemode", "nestedCalls": nested}))
        .archive();
    let expected = ["bash|false|1|3", "bash|cat log|0|0", "bash|sleep 9|1|", "codemode||0|", "bash|make|1|2"];
    assert_eq!(home.query_rows(CALLS_SQL), expected);
}

#[test]
fn fork_and_unrelated_conversation_with_the_same_entry_ids_count_only_their_own_tokens() {
    let parent = Transcript::new("parent").turn("One", "Yes");
    let mut fork =
        Transcript { id: "fork", ..parent.clone() }.entry(json!({"type": "label"})).turn("Two", "No");
    fork.lines[0] = merge_json(
        fork.lines[0].clone(),
        json!({"id": "fork", "timestamp": format_timestamp(3), "parentSession": "/s/2026-09-21T14-00-00-000Z_parent.jsonl"}),
    );
    let mut unrelated = Transcript::new("unrelated").turn("Three", "Maybe");
    unrelated.lines[2]["timestamp"] = format_timestamp(9).into();
    let home = fork.archive();
    parent.turn("Later", "Yes").save(&home);
    unrelated.save(&home);
    let expected =
        ["fork|100|10|20|300|gpt-5.5", "parent|200|20|40|600|gpt-5.5", "unrelated|100|10|20|300|gpt-5.5"];
    assert_eq!(home.ingest().query_rows(TOKENS_SQL), expected);
    assert_eq!(list_steps(&home, "fork")[0], "note: Forked from conversation parent.");
}

#[test]
fn tokens_outside_replies_are_counted() {
    let usage = json!({"input": 1000, "output": 1});
    let home = Transcript::new("one")
        .turn("One", "Yes")
        .entry(json!({"type": "compaction", "summary": "So far", "usage": usage}))
        .entry(json!({"type": "usage", "kind": "cache_warm", "model": "gpt-5.5", "usage": usage}))
        .message(json!({"role": "toolResult", "toolCallId": "call", "usage": usage}))
        .archive();
    assert_eq!(
        home.query_rows("SELECT model, sum(input_tokens) FROM usage GROUP BY 1"),
        ["|1000", "gpt-5.5|2100"]
    );
}

#[test]
fn branch_that_was_left_is_rewound_and_stays_out_of_the_brief() {
    let home = Transcript::new("one")
        .turn("Plan the garden", "Yes")
        .turn("Plant tulips", "Planted")
        .entry(json!({"type": "branch_summary", "parentId": "e2", "summary": "Tried flowers"}))
        .turn("Plant leeks", "Done")
        .archive();
    let expected = [
        "~prompt: Plant tulips",
        "~reply: Planted",
        "note: Tried flowers",
        "prompt: Plant leeks",
        "reply: Done",
    ];
    assert_eq!(list_steps(&home, "one")[2..], expected);
    assert!(!home.run_ok(&["show", "one", "--brief"]).contains("tulips"));
}

#[test]
fn branch_can_replace_the_first_prompt() {
    check_cases([("setting", json!("e1")), ("root", Value::Null)], |branch_point| {
        let home = Transcript::new("one")
            .entry(json!({"type": "thinking_level_change"}))
            .turn("Plant tulips", "Planted")
            .entry(json!({"type": "branch_summary", "parentId": branch_point, "summary": "Tried flowers"}))
            .entry(json!({"type": "label"}))
            .turn("Plant leeks", "Done")
            .archive();
        let expected = [
            "~prompt: Plant tulips",
            "~reply: Planted",
            "note: Tried flowers",
            "prompt: Plant leeks",
            "reply: Done",
        ];
        assert_eq!(list_steps(&home, "one"), expected);
        assert_contains(
            &home.run_ok(&["show", "one", "--brief"]).replace(['\n', '>', ' '], ""),
            "##TaskPlantleeks",
        );
    });
}

#[test]
fn migration_from_format_1_repeats_nothing() {
    let migrated = Transcript::new("one").turn("Plant tulips", "Planted").turn("Plant leeks", "Done");
    let mut original = migrated.clone();
    original.lines[0].as_object_mut().unwrap().remove("version");
    for line in &mut original.lines[1..] {
        line.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "parentId");
    }
    let home = original.archive();
    let continued = migrated.turn("Water them", "Watered");
    let path = continued.save(&home);
    assert_eq!(home.ingest().query_rows(PROMPTS_SQL), ["Plant tulips", "Plant leeks", "Water them"]);
    assert_eq!(home.query_rows(TOKENS_SQL), ["one|300|30|60|900|gpt-5.5"]);
    assert_eq!(list_steps(&home, "one").len(), 6);
    std::fs::remove_file(&path).unwrap();
    home.run_ok(&["restore", "one"]);
    assert_eq!(read_file(&path), format_json_lines(&continued.lines));
}

#[test]
fn transcript_alone_gives_the_last_state_and_no_cause_of_the_ending() {
    let start = || Transcript::new("one").prompt("Go");
    let fail = |text: &str| {
        start().message(json!({"role": "assistant", "stopReason": "error", "errorMessage": text}))
    };
    let running = start().call("bash", json!({"command": "sleep 9"}));
    let aborted = running.clone().result("bash", "Command aborted", true).response(json!([]), "aborted");
    let cases = [
        ("answered", (Transcript::new("one").turn("Go", "Done"), "idle", None)),
        ("no reply", (start(), "replying", None)),
        ("in a tool", (running, "tool_running", None)),
        ("aborted", (aborted, "interrupted", None)),
        ("rate limit", (fail("429: Slow down"), "api_error", Some("rate_limit"))),
        ("quota", (fail(r#"429: {"code":"insufficient_quota"}"#), "api_error", Some("billing"))),
    ];
    check_cases(cases, |(transcript, last_state, api_error)| {
        let expected = json!({"ended_by": "unknown", "last_state": last_state, "api_error": api_error});
        assert_json_includes(&transcript.archive().list_sessions()[0], expected);
    });
}

#[test]
fn unknown_records_and_a_newer_format_are_counted() {
    let mut transcript = Transcript::new("one")
        .entry(json!({"type": "bookmark"}))
        .message(json!({"role": "critic"}))
        .response(json!([{"type": "video"}, {"type": "text", "text": "Still read"}]), "stop");
    transcript.lines[0]["version"] = 4.into();
    let home = transcript.archive();
    let expected = ["pi|block/video|1", "pi|bookmark|1", "pi|format/4|1", "pi|message/critic|1"];
    assert_eq!(home.query_rows(UNRECOGNIZED_SQL), expected);
    assert_eq!(list_steps(&home, "one"), ["reply: Still read"]);
}

#[test]
fn resume_names_the_transcript_by_path_also_before_restoring_it() {
    let transcript = Transcript::new("one").turn("Go", "Done");
    let home = transcript.archive();
    let path = transcript.save(&home);
    let expected = format!("pi --session {}", path.display());
    assert_contains(&home.run_ok(&["resume", "one", "--dry-run"]), &expected);
    std::fs::remove_file(&path).unwrap();
    assert_contains(&home.run_ok(&["resume", "one", "--dry-run"]), &expected);
    let elsewhere = home.run(&["resume", "one", "--dry-run", "--in", "bin"]);
    assert_status_and_stderr(&elsewhere, 0, &["pi returns to /, which still exists"]);
}

#[test]
fn moved_session_directory_is_reported_until_it_is_linked() {
    let home = Home::new();
    let (root, moved) = (home.path().join(".pi/agent"), home.path().join("moved"));
    write_file(&root.join("settings.json"), r#"{"sessionDir": "~/moved"}"#);
    let transcript = Transcript::new("one").turn("Go", "Done");
    write_file(&moved.join("2026-09-21T14-00-00-000Z_one.jsonl"), format_json_lines(&transcript.lines));
    let warning = home.ingest().run(&["check"]).stderr;
    assert_contains(&warning, "moved is not archived");
    run_command_ok(home.build_command("sh").args(["-c", warning.split('`').nth(1).unwrap()]));
    assert_eq!(home.ingest().list_session_ids(), ["one"]);
    assert_eq!(home.run(&["check"]).stderr, "");
}

#[test]
fn setup_updates_and_deletes_only_its_own_extension() {
    let home = Transcript::new("one").turn("Go", "Done").archive();
    let path = home.path().join(".pi/agent/extensions/xa-archive.js");
    home.run_ok(&["setup"]);
    let installed = read_file(&path);
    assert_contains(&home.run_ok(&["setup"]), &format!("The hooks are already in {}", path.display()));
    append_file(&path, "// From an earlier release.\n");
    home.run_ok(&["setup"]);
    assert_eq!(read_file(&path), installed);
    home.run_ok(&["setup", "--remove"]);
    assert!(!path.exists());

    write_file(&path, "export default () => {};");
    assert_contains(&home.run_failing(&["setup", "--remove"]), "`setup` did not write this file");
    assert_eq!(read_file(&path), "export default () => {};");
}

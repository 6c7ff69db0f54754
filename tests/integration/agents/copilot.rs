//! Copilot CLI's events, its locks and its hooks.

use std::path::PathBuf;

use super::*;

/// Builds a transcript in which each event is the child of the one before, one second later.
#[derive(Clone)]
struct Transcript {
    id: &'static str,
    lines: Vec<Value>,
    event_count: usize,
}

impl Transcript {
    fn new(version: &str) -> Self {
        let start = json!({"copilotVersion": version, "selectedModel": "gpt-5.5", "context": {"cwd": "/"}});
        Self { id: "one", lines: Vec::new(), event_count: 0 }.event("session.start", start)
    }

    fn current() -> Self {
        Self::new("1.0.102")
    }

    fn event(mut self, kind: &str, data: Value) -> Self {
        let (index, parent) = (self.event_count, self.lines.last().map(|line| line["id"].clone()));
        let (id, timestamp) = (format!("e{index}"), format_timestamp(index));
        self.lines
            .push(json!({"type": kind, "data": data, "id": id, "parentId": parent, "timestamp": timestamp}));
        self.event_count += 1;
        self
    }

    fn prompt(self, text: &str) -> Self {
        self.event("user.message", json!({"content": text}))
    }

    fn turn(self, prompt: &str, reply: &str) -> Self {
        let usage = json!({"model": "gpt-5.5", "inputTokens": 420, "outputTokens": 10, "cacheWriteTokens": 20, "cacheReadTokens": 300});
        self.prompt(prompt)
            .event("session.usage_record", json!({"usage": usage}))
            .event("assistant.message", json!({"content": reply}))
    }

    fn call(self, id: &str, name: &str, arguments: Value) -> Self {
        self.event(
            "tool.execution_start",
            json!({"toolCallId": format!("{id:x<24}"), "toolName": name, "arguments": arguments}),
        )
    }

    fn result(self, id: &str, text: &str) -> Self {
        self.event(
            "tool.execution_complete",
            json!({"toolCallId": format!("{id:x<24}"), "success": true, "result": {"content": text}}),
        )
    }

    fn shutdown(self, input_tokens: i64, output_tokens: i64) -> Self {
        let usage = json!({"inputTokens": input_tokens, "outputTokens": output_tokens});
        self.event(
            "session.shutdown",
            json!({"shutdownType": "routine", "modelMetrics": {"gpt-5.5": {"usage": usage}}}),
        )
    }
}

impl SavedTranscript for Transcript {
    fn save(&self, home: &Home) -> PathBuf {
        let path = home.path().join(format!(".copilot/session-state/{}/events.jsonl", self.id));
        write_file(&path, format_json_lines(&self.lines));
        path
    }
}

pub fn save_turn(home: &Home, prompt: &str) {
    Transcript::current().turn(prompt, "Started").save(home);
}

#[test]
fn command_gets_its_exit_code_also_from_a_later_poll() {
    let home = Transcript::current()
        .prompt("Build")
        .call("a", "bash", json!({"command": "false"}))
        .result("a", "no rule\n<shellId: 0 completed with exit code 3>")
        .call("b", "bash", json!({"command": "make"}))
        .result("b", "<command with shellId: 1 is still running after 30 seconds. Use read_bash.>")
        .call("c", "read_bash", json!({"shellId": "1"}))
        .result("c", "failed\n<shellId: 1 completed with exit code 2>")
        .call("d", "apply_patch", "*** Begin Patch\n*** Add File: /a.txt\n+text\n*** End Patch".into())
        .result("d", "Added")
        .archive();
    assert_eq!(home.query_rows(CALLS_SQL), ["bash|false|1|3", "bash|make|1|2", "apply_patch|/a.txt|0|"]);
    assert_eq!(home.run_ok(&["file", "/a.txt", "--version", "1"]), "text\n");
}

#[test]
fn records_and_compactions_count_once_across_resumes_and_forks() {
    let compaction = json!({"summaryContent": "So far", "model": "gpt-5.5", "compactionTokensUsed": {"inputTokens": 1000}});
    let parent = Transcript::current()
        .turn("One", "Yes")
        .shutdown(420, 10)
        .event("session.compaction_complete", compaction);
    let mut fork = Transcript { id: "two", event_count: 100, ..parent.clone() }.turn("Fork", "Yes");
    fork.lines[0]["timestamp"] = format_timestamp(99).into();
    let home = fork.archive();
    parent.turn("Two", "Yes").shutdown(840, 20).save(&home);
    assert_eq!(
        home.ingest().query_rows(TOKENS_SQL),
        ["one|1200|20|40|600|gpt-5.5", "two|100|10|20|300|gpt-5.5"]
    );
}

#[test]
fn older_version_counts_shutdown_totals_at_the_price_of_short_requests() {
    let add_turn = |transcript: Transcript| {
        transcript.prompt("Go").event("assistant.message", json!({"content": "Yes", "outputTokens": 7}))
    };
    let first_run = add_turn(Transcript::new("1.0.64")).shutdown(1_000_000, 9);
    let killed_run = add_turn(add_turn(first_run).shutdown(1_000_000, 7));
    let home = killed_run.archive();
    assert_eq!(home.query_rows(TOKENS_SQL), ["one|2000000|23|0|0|gpt-5.5"]);
    assert_eq!(home.query_rows("SELECT max(input_tokens) < 200000 FROM usage"), ["1"]);
    let info = home.run_ok(&["info", "one"]);
    assert_contains(&info, "without the input of 1 request");
    assert!(!info.contains("peak context"), "{info}");
}

#[test]
fn rewound_turns_stay_in_the_archive_and_are_not_restored() {
    let kept = Transcript::current().turn("Plan the garden", "Yes");
    let original = ["tulips", "roses", "lilies"]
        .into_iter()
        .fold(kept.clone(), |transcript, flower| transcript.turn(flower, "Planted"));
    let home = original.archive();
    let rewound = Transcript { event_count: 50, ..kept }
        .event("session.info", json!({"infoType": "rewind", "message": "Rewound"}));
    let path = rewound.save(&home);
    let prompts =
        Vec::from_iter(list_steps(home.ingest(), "one").into_iter().filter(|step| step.contains("prompt")));
    assert_eq!(prompts, ["prompt: Plan the garden", "~prompt: tulips", "~prompt: roses", "~prompt: lilies"]);
    assert_eq!(home.query_rows(TOKENS_SQL), ["one|400|40|80|1200|gpt-5.5"]);
    assert!(!home.run_ok(&["show", "one", "--brief"]).contains("tulips"));
    std::fs::remove_file(&path).unwrap();
    home.run_ok(&["restore", "one"]);
    assert_eq!(read_file(&path), format_json_lines(&rewound.lines));
}

#[test]
fn subagent_and_skill_messages_are_not_prompts() {
    let mut transcript = Transcript::current()
        .prompt("Go")
        .event("user.message", json!({"content": "Skill text", "source": "skill-pdf"}))
        .call("a", "task", json!({"prompt": "Count"}))
        .turn("Count", "Two")
        .event("session.novelty", json!({}));
    transcript.lines[4..].iter_mut().for_each(|line| line["agentId"] = "helper".into());
    let home = transcript.archive();
    assert_eq!(home.query_rows(PROMPTS_SQL), ["Go"]);
    assert_eq!(home.query_rows(TOKENS_SQL), ["one|100|10|20|300|gpt-5.5"]);
    assert_eq!(home.query_rows(UNRECOGNIZED_SQL), ["copilot|session.novelty|1"]);
    assert_eq!(home.list_sessions()[0]["last_state"], "subagent_running");
    assert_contains(&home.run_ok(&["show", "one"]), "[start of a subagent's steps]\n    Count");
}

#[test]
fn results_of_parallel_calls_are_labelled_with_their_calls() {
    let home = Transcript::current()
        .prompt("Go")
        .call("a", "bash", json!({"command": "make slow"}))
        .call("b", "bash", json!({"command": "make fast"}))
        .result("b", "fast output")
        .result("a", "slow output")
        .archive();
    let expected = "> bash make fast\n    fast output\n  < bash make slow\n    slow output";
    assert_contains(&home.run_ok(&["show", "one"]), expected);
}

#[test]
fn ending_without_hooks_claims_only_what_the_events_and_the_lock_show() {
    let start_command =
        |transcript: Transcript| transcript.prompt("Go").call("a", "bash", json!({"command": "sleep 9"}));
    let running = start_command(Transcript::current());
    let asking = running.clone().event("permission.requested", json!({"requestId": "r"}));
    let allowed = asking.clone().event("permission.completed", json!({"requestId": "r"}));
    let error = json!({"errorType": "rate_limit", "statusCode": 429, "message": "Slow down"});
    let cases = [
        ("answered", (Transcript::current().turn("Go", "Done").shutdown(0, 0), "orderly", "idle")),
        ("idle, with no shutdown", (Transcript::current().turn("Go", "Done"), "unknown", "idle")),
        ("aborted", (running.clone().event("abort", json!({})).shutdown(0, 0), "orderly", "interrupted")),
        (
            "rate limit",
            (
                Transcript::current().prompt("Go").event("session.error", error).shutdown(0, 0),
                "orderly",
                "api_error",
            ),
        ),
        ("killed in a tool", (running, "killed", "tool_running")),
        ("killed at a permission request", (asking, "killed", "awaiting_permission")),
        ("killed after one", (allowed, "killed", "tool_running")),
        ("a version with no lock", (start_command(Transcript::new("1.0.64")), "unknown", "tool_running")),
    ];
    check_cases(cases, |(transcript, ended_by, last_state)| {
        let home = Home::new();
        write_file(&transcript.save(&home).with_file_name("inuse.7.hold"), "");
        assert_json_includes(
            &home.ingest().list_sessions()[0],
            json!({"ended_by": ended_by, "last_state": last_state}),
        );
    });
}

#[cfg(target_os = "linux")]
#[test]
fn held_lock_shows_a_live_session_without_hooks() {
    let home = Home::new();
    let transcript =
        Transcript::current().prompt("Go").call("a", "ask_user", json!({"question": "Which?"})).save(&home);
    write_file(&transcript.with_file_name("inuse.7.hold"), "");
    let lock = std::fs::File::create(transcript.with_file_name("inuse.8.hold")).unwrap();
    lock.lock().unwrap();
    let expected = json!({"state": "live", "activity": {"waiting_for": "question"}});
    assert_json_includes(&home.ingest().list_sessions()[0], expected);
    assert_eq!(home.query_rows("SELECT count(*) FROM files"), ["1"]);
}

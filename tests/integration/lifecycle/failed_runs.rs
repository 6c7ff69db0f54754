//! Which runs count as failed, and the retry advice for each API error.

use crate::support::*;

fn build_attachment(fields: Value) -> Value {
    json!({"type": "attachment", "attachment": fields})
}

fn build_run_with_call(number: u32) -> TranscriptBuilder {
    TranscriptBuilder::with_age(number, 100.0).prompt("Deploy").bash("ls").tool_result("app.py", false)
}

fn list_matching_ids(home: &Home, filter: &str) -> Vec<String> {
    sort_strings(get_string_column(&home.run_json(&["query", filter]), "id"))
}

#[test]
fn run_that_no_person_interrupted_is_unfinished_and_listed() {
    let home = Home::new();
    let build_hook_stop =
        |event| build_attachment(json!({"type": "hook_stopped_continuation", "hookEvent": event}));
    let blocked_prompt = json!({"type": "system", "subtype": "informational", "preventContinuation": true});
    let interrupt = "[Request interrupted by user]";
    let save_headless =
        |transcript: TranscriptBuilder| transcript.shutdown_record().headless().save(&home).id;
    let ids = [
        save_headless(build_run_with_call(1).entry(build_attachment(json!({"type": "max_turns_reached"})))),
        save_headless(build_run_with_call(2).entry(build_hook_stop("PostToolUse"))),
        save_headless(build_run_with_call(3).reply("Done.").entry(blocked_prompt)),
        save_headless(build_run_with_call(4).prompt(interrupt)),
    ];
    let finished_id = save_headless(build_run_with_call(5).reply("Done.").entry(build_hook_stop("Stop")));
    let interactive_id = build_run_with_call(6).prompt(interrupt).shutdown_record().save(&home).id;
    home.ingest();
    assert_eq!(list_matching_ids(&home, "unfinished"), ids);
    assert_eq!(list_matching_ids(&home, "failed"), ids);
    assert_eq!(sort_strings(get_string_column(&home.run_json(&["status"]), "id")), ids);
    assert_eq!(
        list_matching_ids(&home, "cause=hook ended_by=error retry=no not user_interrupted"),
        ids[1..3]
    );
    assert_eq!(list_matching_ids(&home, "retry=yes"), ids[..1]);
    assert_eq!(list_matching_ids(&home, "not failed"), [finished_id, interactive_id]);
}

#[test]
fn aborted_codex_exec_is_unfinished() {
    let home = Home::new();
    for (number, reason) in [(1, "interrupted"), (2, "budget_limited")] {
        Rollout::new(number)
            .prompt("Build")
            .event(json!({"type": "turn_aborted", "reason": reason}))
            .save(&home);
    }
    let rows =
        home.ingest().query_rows("SELECT ended_by, cause, unfinished FROM session_list ORDER BY created");
    assert_eq!(rows, ["signal||1", "error|budget|1"]);
}

#[test]
fn only_transient_claude_errors_are_retried() {
    let cases = [
        ("server_error", None, "Something broke", "yes"),
        ("unknown", None, "Request timed out", "yes"),
        ("unknown", None, "Something broke", "unknown"),
        ("code_from_the_future", None, "The connection was refused by policy", "unknown"),
        ("model_not_found", None, "No such model", "no"),
        ("account_on_hold", None, "Contact support", "no"),
        ("cloud_credential_error", None, "Could not load them", "no"),
        ("rate_limit", Some(429), "You've hit your monthly spend limit", "no"),
        (
            "rate_limit",
            Some(429),
            "You've hit your monthly spend limit · your session limit resets 3pm",
            "later",
        ),
        ("server_error", Some(529), "Overloaded", "later"),
    ];
    let home = Home::new();
    let save_case = |(number, (code, status, message, _)): (u32, (&str, Option<u32>, &str, &str))| {
        let mut transcript = TranscriptBuilder::new(number).prompt("Go").api_error(code, 0, message);
        transcript.entries[1]["apiErrorStatus"] = json!(status);
        transcript.save(&home).id
    };
    let ids: Vec<_> = (1..).zip(cases).map(save_case).collect();
    assert_retry_advice(home.ingest(), ids.into_iter().zip(cases.map(|case| case.3)));
}

#[test]
fn only_transient_codex_errors_are_retried() {
    let cases = [
        (json!("internal_server_error"), "It failed.", "yes"),
        (json!({"response_stream_disconnected": {"http_status_code": null}}), "It failed.", "yes"),
        (json!({"http_connection_failed": {"http_status_code": 404}}), "It failed.", "no"),
        (json!("rate_limit_exceeded"), "It failed.", "later"),
        (json!("usage_limit_exceeded"), "You’ve hit your usage limit. Purchase more credits.", "later"),
        (json!("usage_limit_exceeded"), "Quota exceeded. Check your plan and billing details.", "no"),
        (json!("gateway_spend_limit_exceeded"), "It failed.", "no"),
        (json!("cyber_policy"), "It failed.", "no"),
        (json!("model_not_found"), "It failed.", "no"),
        (json!("code_from_the_future"), "It failed.", "unknown"),
    ];
    let home = Home::new();
    let mut expected = Vec::new();
    for (number, (info, message, retry)) in (1..).zip(cases) {
        let error = json!({"message": message, "codex_error_info": info});
        let rollout =
            Rollout::new(number).prompt("Go").event(json!({"type": "task_complete", "error": error}));
        rollout.save(&home);
        expected.push((rollout.id, retry));
    }
    assert_retry_advice(home.ingest(), expected);
}

/// Asserts that `info` and the `retry` filter both give each session id its `expected` advice.
fn assert_retry_advice(home: &Home, expected: impl IntoIterator<Item = (String, &'static str)>) {
    for (id, retry) in expected {
        assert_eq!(home.fetch_info(&id)["retry"], retry, "{id}");
        assert!(list_matching_ids(home, &format!("retry={retry}")).contains(&id), "{id}");
    }
}

#[test]
fn active_filter_matches_only_days_with_activity() {
    let mut transcript = TranscriptBuilder::new(1).prompt("Monday").reply("Done.");
    transcript.ts += 2.0 * DAY;
    let home = archive_transcripts([transcript.prompt("Wednesday").reply("Done.")]);
    let counts = ["=2026-06-01", "=2026-06-02", "=2026-06-03", ">2026-06-02", ">2026-06-03"]
        .map(|comparison| list_matching_ids(&home, &format!("active{comparison}")).len());
    assert_eq!(counts, [1, 0, 1, 1, 0]);
    let days = get_string_column(&home.run_json(&["query", "--count-by", "active"]), "active");
    assert_eq!(days, ["2026-06-01", "2026-06-03"]);
}

#[test]
fn info_names_each_failed_subagent() {
    let home = Home::new();
    let mut transcript = TranscriptBuilder::new(1)
        .prompt("Survey")
        .tool_call("Agent", json!({"description": "In background"}));
    transcript = transcript.tool_result("Launched", false);
    transcript.entries[2]["toolUseResult"] = json!({"status": "async_launched", "agentId": "b1"});
    let transcript = transcript
        .prompt("<task-notification><task-id>b1</task-id><status>failed</status><summary>429</summary></task-notification>")
        .tool_call("Agent", json!({"description": "In foreground"}))
        .tool_result("Overloaded", true)
        .reply("That is all.")
        .shutdown_record()
        .save(&home);
    write_subagent(
        &home,
        &transcript,
        1,
        "Unreported",
        &TranscriptBuilder::new(2).prompt("Go").api_error("unknown", 500, "Down"),
    );
    let info = home.ingest().run_ok(&["info", &transcript.id]);
    assert_contains_all(
        &info,
        &[
            "failed: b1  In background  429",
            "failed: In foreground  Overloaded",
            "failed: a1  Unreported  Down",
        ],
    );
}

#[test]
fn blocked_prompt_leaves_an_interactive_session_idle() {
    let blocked_prompt = json!({"type": "system", "subtype": "informational", "preventContinuation": true});
    let home =
        archive_transcripts([build_run_with_call(1).reply("Done.").entry(blocked_prompt).shutdown_record()]);
    assert_eq!(list_matching_ids(&home, "last_state=idle"), [FIRST_ID]);
}

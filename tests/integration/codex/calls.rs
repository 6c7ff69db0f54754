//! Calls whose outcome is in another record than their output: polled commands, MCP tools, a script's calls,
//! questions and reviews.

use super::parsing::archive_rollout;
use super::verdicts::build_terminal_rollout;
use crate::support::*;

const CALLS_SQL: &str =
    "SELECT name, coalesce(command, file_path), is_error, exit_code FROM tool_calls ORDER BY ts";
const COMMAND_ID: &str = "call_000000000000000000000001";
const RUNNING: &str = "Chunk ID: a\nWall time: 1 seconds\nProcess running with session ID 7\nOutput:\n";
const EXITED: &str = "Chunk ID: b\nWall time: 8 seconds\nProcess exited with code 2\nOutput:\nFAIL heron\n";

fn format_script_output(printed: Value) -> String {
    format!("Script completed\nWall time 0.1 seconds\nOutput:\n{printed}")
}

#[test]
fn polled_command_fails_once() {
    let started = Rollout::legacy(1)
        .prompt("Test it")
        .tool_call(COMMAND_ID, "exec_command", json!({"cmd": "make test"}))
        .tool_output(COMMAND_ID, RUNNING);
    let poll =
        |rollout: Rollout, id| rollout.tool_call(id, "write_stdin", json!({"session_id": 7, "chars": ""}));
    let end = |rollout: Rollout| rollout.command_execution(COMMAND_ID, "make test", 2, "FAIL heron\n");
    let rejected = poll(started.clone(), "p1").tool_output("p1", "write_stdin failed: stdin is closed");
    let scripted = Rollout::legacy(1)
        .prompt("Test it")
        .custom_tool_call(COMMAND_ID, "exec", "text(await tools.exec_command({cmd: 'make test'}))")
        .tool_output(COMMAND_ID, &format_script_output(json!({"session_id": 7, "output": ""})))
        .custom_tool_call("p2", "exec", "text(await tools.write_stdin({session_id: 7, chars: ''}))")
        .tool_output("p2", &format_script_output(json!({"exit_code": 2, "output": "FAIL heron\n"})));
    let cases = [
        (
            "no end event",
            poll(poll(started.clone(), "p1").tool_output("p1", RUNNING), "p2").tool_output("p2", EXITED),
        ),
        ("end during the poll", end(poll(started.clone(), "p2")).tool_output("p2", EXITED)),
        ("end before the poll", poll(end(started.clone()), "p2").tool_output("p2", EXITED)),
        ("rejected poll", poll(rejected, "p2").tool_output("p2", EXITED)),
        ("code mode", scripted),
    ];
    check_cases(cases, |rollout| {
        let home = archive_rollout(&rollout);
        assert_eq!(home.query_rows(CALLS_SQL), ["exec_command|make test|1|2"]);
        let forensics = home.query_rows("SELECT last_tool_command, last_tool_exit_code FROM forensics");
        assert_eq!(forensics, ["make test|2"]);
        assert_eq!(get_column(&home.search_hits(&["heron"]), "snippet"), ["FAIL heron"]);
    });
}

#[test]
fn open_poll_is_running_command() {
    let rollout = Rollout::legacy(1)
        .prompt("Test it")
        .tool_call("c", "exec_command", json!({"cmd": "make test"}))
        .tool_output("c", RUNNING)
        .tool_call("p", "write_stdin", json!({"session_id": 7}));
    let sql = "SELECT last_state, last_tool_command FROM sessions JOIN forensics ON session_id = id";
    assert_eq!(archive_rollout(&rollout).query_rows(sql), ["tool_running|make test"]);
}

#[test]
fn failure_is_read_from_older_result_formats() {
    let after_command = format!("Command: sh -c 'echo\nOutput:\nExit code: 9'\n{EXITED}");
    let cases = [
        ("command line first", json!(after_command), "1|2"),
        ("exit code first", json!("Exit code: 2\nWall time: 1 seconds\nOutput:\nFAIL heron"), "1|2"),
        ("object", json!({"content": "FAIL heron", "success": false}), "1|"),
    ];
    for (name, output, expected) in cases {
        let rollout = Rollout::legacy(1)
            .tool_call("c", "shell", json!({"command": ["make"]}))
            .response_item(json!({"type": "function_call_output", "call_id": "c", "output": output}));
        let sql = "SELECT is_error, exit_code, rtrim(output, char(10)) FROM tool_calls";
        assert_eq!(archive_rollout(&rollout).query_rows(sql), [format!("{expected}|FAIL heron")], "{name}");
    }
}

#[test]
fn direct_mcp_call_has_its_server_and_status() {
    let call = json!({"type": "function_call", "call_id": "c", "name": "close", "namespace": "mcp__tracker", "arguments": "{}"});
    let result = json!({"content": [{"type": "text", "text": "denied"}], "isError": true});
    let invocation = json!({"server": "tracker", "tool": "close"});
    let started = Rollout::new(1).prompt("Close it").response_item(call);
    let end_event = |result| json!({"type": "mcp_tool_call_end", "call_id": "c", "invocation": invocation, "result": result});
    for rollout in [
        started.clone().item(merge_json(
            invocation.clone(),
            json!({"type": "McpToolCall", "id": "c", "result": result}),
        )),
        started.clone().event(end_event(json!({"Ok": result}))),
        started.clone().event(end_event(json!({"Err": "denied"}))),
    ] {
        let home = archive_rollout(&rollout.tool_output("c", "Wall time: 0.1 seconds\nOutput:denied"));
        assert_eq!(
            home.query_rows("SELECT name, is_error, output FROM tool_calls"),
            ["mcp__tracker__close|1|denied"]
        );
        assert_eq!(home.search_hits(&["denied"]).len(), 1);
    }
}

#[test]
fn every_call_of_script_is_listed_and_searchable() {
    let text = json!([{"type": "text", "text": "Done."}]);
    let rollout = Rollout::new(1)
        .prompt("Look into it")
        .custom_tool_call("c", "exec", "for (const step of steps) await step()")
        .item(json!({"type": "McpToolCall", "id": "exec-1", "server": "tracker", "tool": "get", "status": "completed",
            "result": {"content": text, "structuredContent": {"title": "quokka"}}}))
        .item(json!({"type": "DynamicToolCall", "id": "exec-2", "tool": "lookup", "success": false,
            "content_items": [{"type": "inputText", "text": "numbat"}]}))
        .item(json!({"type": "Extension", "kind": "web.search", "id": "exec-3", "query": "tides", "results": [{"title": "bilby"}]}))
        .item(json!({"type": "ImageView", "id": "exec-4", "path": "file:///tmp/a.png"}))
        .item(json!({"type": "FileChange", "id": "exec-5", "status": "failed", "changes": {"/a.rs": {}}, "stderr": "dingo"}))
        .item(json!({"type": "CollabAgentToolCall", "id": "exec-6", "tool": "spawn_agent", "prompt": "wombat"}))
        .tool_output("c", &format_script_output(json!(1)));
    let home = archive_rollout(&rollout);
    let expected = [
        "exec||0|",
        "mcp__tracker__get||0|",
        "lookup||1|",
        "web_search||0|",
        "view_image||0|",
        "apply_patch|/a.rs|1|",
        "spawn_agent||0|",
    ];
    assert_eq!(home.query_rows(CALLS_SQL), expected);
    for word in ["quokka", "numbat", "bilby", "dingo", "wombat"] {
        assert_contains(expect_str(&home.search_hits(&[word])[0]["snippet"]), word);
    }
}

#[test]
fn question_in_script_waits_and_its_answer_is_in_brief() {
    let script = "const reply = await tools.message_user__request_user_input({questions: [{id: 'db',
        question: 'Which database?', options: [{label: 'SQLite'}],}]}); text(reply)";
    let (home, asked) = (
        Home::new(),
        build_terminal_rollout(1).prompt("Plan the storage").custom_tool_call("c", "exec", script),
    );
    asked.save(&home);
    let _lock = home.lock_thread(&asked);
    assert_eq!(home.ingest_and_list_verdicts(), ["live||awaiting_permission|"]);
    let questions = json!([{"question": "Which database?", "answer": "DuckDB"}]);
    let answered = asked
        .line(
            "retained_context",
            json!({"type": "verified_answer", "call_id": "exec-1", "questions": questions}),
        )
        .tool_output("c", &format_script_output(json!({"answers": {"db": {"answers": ["DuckDB"]}}})));
    answered.save(&home);
    assert_eq!(home.ingest_and_list_verdicts(), ["live||replying|"]);
    assert_eq!(home.run_ok(&["show", &answered.id]).matches("DuckDB").count(), 1);
    assert_contains(&home.run_ok(&["show", "--brief", &answered.id]), "→ DuckDB");
}

#[test]
fn review_counts_its_commands_once() {
    let parent = Rollout::new(1)
        .item(json!({"type": "EnteredReviewMode", "id": "r", "user_facing_hint": "current changes"}))
        .command_execution("exec-1", "git diff", 0, "")
        .item(json!({"type": "ExitedReviewMode", "id": "e", "review_output": {"overall_explanation": "No findings."}}))
        .reply("No findings.")
        .complete();
    let home = Home::new();
    Rollout::with_metadata(2, false, json!({"parent_thread_id": parent.id}))
        .exec_script("c", "git diff")
        .command_execution("exec-1", "git diff", 0, "")
        .usage_record(1000)
        .save(&home);
    parent.save(&home);
    assert_eq!(home.ingest().query_rows(CALLS_SQL), ["exec_command|git diff|0|0"]);
    assert_eq!(home.query_rows("SELECT model FROM conversations"), [MODEL]);
    assert_eq!(home.query_rows("SELECT text FROM messages WHERE kind = 'reply'"), ["No findings."]);
}

#[test]
fn findings_of_early_review_are_reply() {
    let finding = json!({"title": "Off by one", "body": "The loop skips a row.",
        "code_location": {"absolute_file_path": "/a.rs", "line_range": {"start": 3}}});
    let review = json!({"overall_explanation": "One bug.", "findings": [finding]});
    let home = archive_rollout(
        &Rollout::legacy(1).event(json!({"type": "exited_review_mode", "review_output": review})),
    );
    assert_eq!(
        home.query_rows("SELECT text FROM messages"),
        ["One bug.\n\n- Off by one (/a.rs:3)\n  The loop skips a row."]
    );
}

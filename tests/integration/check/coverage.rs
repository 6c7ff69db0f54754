//! Whatever a parser does not know is counted, reported by `check`, and lowers a verdict's confidence.

use crate::support::*;

const UNRECOGNIZED_SQL: &str = "SELECT * FROM unrecognized_records ORDER BY 1, 2";

#[test]
fn unknown_types_of_claude_code_are_counted() {
    let home = Home::new();
    let result = json!({"type": "tool_result", "tool_use_id": "t", "content": [{"type": "new_output"}, {"type": "image"}]});
    let transcript = TranscriptBuilder::new(1)
        .prompt("Go")
        .entry(json!({"type": "new-record"}))
        .entry(json!({"type": "permission-mode"}))
        .entry(json!({}))
        .entry(json!({"type": "system", "subtype": "new_notice"}))
        .entry(json!({"type": "attachment", "attachment": {"type": "new_context"}}))
        .entry(json!({"type": "progress", "data": {"type": "new_progress"}}))
        .entry(json!({"type": "queue-operation", "operation": "reorder"}))
        .entry(json!({"type": "user", "message": {"content": [result, 7]}}))
        .block(json!({"type": "new_block"}), "end_turn")
        .api_error("new_code", 400, "No.")
        .save(&home);
    home.ingest();
    transcript.entry(json!({"type": "new-record"})).save(&home);
    let expected = [
        "(no type)|1",
        "attachment/new_context|1",
        "block/(no type)|1",
        "block/new_block|1",
        "block/new_output|1",
        "error/new_code|1",
        "new-record|2",
        "progress/new_progress|1",
        "queue-operation/reorder|1",
        "system/new_notice|1",
    ]
    .map(|row| format!("claude|{row}"));
    assert_eq!(home.ingest().query_rows(UNRECOGNIZED_SQL), expected);
    home.move_project();
    assert_eq!(home.ingest().query_rows(UNRECOGNIZED_SQL), expected, "a moved transcript counts once");
    home.run_ok(&["ingest", "--rebuild"]);
    assert_eq!(home.query_rows(UNRECOGNIZED_SQL), expected);
}

#[test]
fn unknown_types_of_codex_are_counted() {
    let home = Home::new();
    Rollout::new(1)
        .turn("Go", "Done.", 1000)
        .line("new_record", json!({}))
        .line("world_state", json!({}))
        .line("retained_context", json!({"type": "new_context"}))
        .event(json!({"type": "new_event"}))
        .response_item(json!({"type": "new_call"}))
        .item(json!({"type": "NewItem"}))
        .item(json!({"type": "Extension", "kind": "new.tool"}))
        .item(json!({"type": "UserMessage", "content": [{"type": "new_block"}]}))
        .event(json!({"type": "turn_aborted", "reason": "new_reason"}))
        .event(json!({"type": "task_complete", "error": {"codex_error_info": {"new_code": {}}}}))
        .save(&home);
    let expected = [
        "block/new_block",
        "error/new_code",
        "event_msg/new_event",
        "event_msg/turn_aborted/new_reason",
        "item/Extension/new.tool",
        "item/NewItem",
        "new_record",
        "response_item/new_call",
        "retained_context/new_context",
    ];
    assert_eq!(home.ingest().query_rows(UNRECOGNIZED_SQL), expected.map(|name| format!("codex|{name}|1")));
}

#[test]
fn check_summarizes_unknown_types_and_names_empty_transcripts() {
    let home = Home::new();
    let readable = TranscriptBuilder::new(1).prompt("Go").reply("Done.").save(&home);
    assert!(!home.ingest().run_ok(&["check"]).contains("unrecognized"));
    let add_record =
        |transcript: TranscriptBuilder, number| transcript.entry(json!({"type": format!("type-{number}")}));
    let empty = (0..100).fold(TranscriptBuilder::new(2), add_record).save(&home);
    let report = home.ingest().run_ok(&["check"]);
    assert_contains_all(
        &report,
        &[
            "100 unrecognized records",
            "claude (other) (36)",
            "and 55 more",
            "1 transcript yielded no conversation",
            &empty.id,
        ],
    );
    assert!(!report.contains(&readable.id), "{report}");
    let first_row = json!({"agent": "claude", "record_type": "(other)", "record_count": 36});
    assert_eq!(home.run_json(&["check"])[0]["unrecognized_records"][0], first_row);
}

#[test]
fn only_unknown_record_at_end_lowers_confidence() {
    let home = Home::new();
    let unknown = json!({"type": "new_event"});
    Rollout::new(1).prompt("Go").event(unknown.clone()).reply("Done.").complete().save(&home);
    let uncertain = Rollout::new(2).turn("Go", "Done.", 1000).event(unknown);
    uncertain.save(&home);
    let verdicts = home.ingest().query_rows("SELECT ended_by, confidence FROM sessions ORDER BY created");
    assert_eq!(verdicts, ["completed|certain", "completed|likely"]);
    assert_contains(&home.fetch_info(&uncertain.id).to_string(), "does not recognize");
}

#[test]
fn reply_that_side_question_repeats_counts_once() {
    let home = Home::new();
    let mut transcript = TranscriptBuilder::new(1).prompt("Explain the build").reply("It uses make.");
    transcript.entries[1]["requestId"] = "req_1".into();
    let mut side = TranscriptBuilder::new(1)
        .prompt("Explain the build")
        .reply("It uses make.")
        .prompt("Which compiler?")
        .reply("GCC.");
    side.entries[1]["requestId"] = "req_2".into();
    side.entries.iter_mut().for_each(|entry| entry["isSidechain"] = true.into());
    write_file(
        &home.get_sidecar_path(&transcript.id, "subagents/agent-aside_question-1.jsonl"),
        side.to_jsonl(),
    );
    transcript.save(&home);
    assert_eq!(home.ingest().query_rows("SELECT count(*), sum(input_tokens) FROM usage"), ["2|20"]);
    home.assert_index_equals_rebuild();
}

//! The text that `show` prints for a conversation.

use crate::support::*;

#[test]
fn subagents_without_transcript_are_shown_and_supply_brief_summary() {
    let home = Home::new();
    let (emptied, deleted) = (TranscriptBuilder::new(1), TranscriptBuilder::new(2));
    write_file(&home.get_transcript_path(&emptied.id), "");
    write_file(
        &home.get_sidecar_path(&emptied.id, "subagents/agent-a.jsonl"),
        build_subagent_jsonl(&emptied, 9, "endive"),
    );
    let summary = TranscriptBuilder { id: deleted.id.clone(), ..TranscriptBuilder::new(8) }
        .reply("<summary>We sowed fennel</summary>");
    write_file(&home.get_sidecar_path(&deleted.id, "subagents/agent-acompact-1.jsonl"), summary.to_jsonl());
    home.ingest().assert_snapshot("show_with_only_subagent", 0, &["show", &emptied.id]);
    home.assert_snapshot("brief_with_only_compaction", 0, &["show", &deleted.id, "--brief"]);
}

#[test]
fn steps_are_in_order_with_tool_output_folded_and_subagents_listed() {
    let home = Home::new();
    let output = (1..=40).map(|number| format!("line {number}\n")).collect::<String>();
    let transcript = write_full_conversation(&home, 1, "alder")
        .bash("cargo test")
        .tool_result(&output, false)
        .reply("All green.")
        .save(&home);
    // The first pass reads the source, and the second reads the mirror.
    for _ in 0..2 {
        home.ingest().assert_snapshot("show_with_folded_output", 0, &["show", &transcript.id]);
        assert_contains(&home.run_ok(&["show", &transcript.id, "--full"]), "line 40");
        assert_eq!(home.run_ok(&["show", &transcript.id, "--raw"]), transcript.to_jsonl());
        home.assert_snapshot("show_subagent_by_id", 0, &["show", &transcript.id, "--subagent", "a1"]);
        home.assert_snapshot(
            "show_subagent_by_call",
            0,
            &["show", &transcript.id, "--subagent", &transcript.get_call_id(2)],
        );
        assert_eq!(
            home.run_ok(&["show", &transcript.id, "--subagent", "flat1", "--raw"]),
            build_subagent_jsonl(&transcript, 3001, "alder")
        );
        home.assert_snapshot("show_unknown_subagent", 1, &["show", &transcript.id, "--subagent", "nobody"]);
        home.clear_claude_dir();
    }
}

#[test]
fn spilled_output_replaces_its_preview() {
    let home = Home::new();
    let preview = "<persisted-output>\nOutput too large (1MB). Full output saved to: /elsewhere/tool-results/out.txt\n\nPreview:\nalder\n...\n</persisted-output>";
    let transcript =
        TranscriptBuilder::new(1).prompt("Count").bash("seq").tool_result(preview, false).save(&home);
    let spilled = home.get_sidecar_path(&transcript.id, "tool-results/out.txt");
    write_file(&spilled, "alder\nbirch\ncedar\n");
    home.ingest();
    std::fs::remove_file(spilled).unwrap();
    home.assert_snapshot("show_full_spilled_output", 0, &["show", &transcript.id, "--full"]);
    assert_eq!(
        home.run_json(&["info", &transcript.id])[0]["last_command"]["output_tail"],
        "alder\nbirch\ncedar"
    );
}

#[test]
fn entries_dropped_by_rewrite_are_shown_once_in_order() {
    let home = Home::new();
    let start_transcript = || TranscriptBuilder::new(1).prompt("alder").reply("birch");
    start_transcript().prompt("cedar").save(&home);
    let transcript =
        TranscriptBuilder { ts: T0 + 60.0, ..start_transcript() }.prompt("damson").save(home.ingest());
    write_file(&home.ingest().get_transcript_path(&transcript.id), build_stub(&transcript.id));
    home.assert_snapshot("show_after_rewrite", 0, &["show", &transcript.id]);
    let shown = home.run_ok(&["show", &transcript.id]);
    assert_eq!(shown.matches("birch").count(), 1);
}

#[test]
fn archived_escape_sequences_are_stripped() {
    let home = Home::new();
    let escapes = "alder \x1b]0;title\x07\x1b[2J\u{9b}31m\r";
    let transcript = TranscriptBuilder::new(1)
        .prompt(escapes)
        .tool_call(escapes, json!({"command": escapes}))
        .tool_result(escapes, true)
        .reply(escapes)
        .save(&home);
    home.ingest();
    for subcommand in [
        &["show", &transcript.id, "--full"][..],
        &["search", "alder"],
        &["query"],
        &["stats", "--by", "tool"],
    ] {
        let printed = home.run_ok(subcommand);
        assert_contains(&printed, "alder");
        assert!(!printed.contains(['\x1b', '\x07', '\u{9b}', '\r']), "{subcommand:?}: {printed:?}");
    }
}

#[test]
fn ambiguous_prefix_lists_candidates() {
    let home = Home::new();
    for number in [1, 2] {
        build_transcript(number, "alder").save(&home);
    }
    home.ingest();
    for subcommand in [&["show", "0000"][..], &["restore", "0000"], &["forget", "0000", "--yes"]] {
        home.assert_snapshot(&format!("{}_with_ambiguous_prefix", subcommand[0]), 1, subcommand);
    }
}

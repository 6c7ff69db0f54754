//! Parsing transcript lines into the public tables.

use crate::support::*;

#[test]
fn damaged_line_is_reported_at_offset_and_adjacent_lines_are_parsed() {
    let transcript = TranscriptBuilder::new(1).prompt("alder").prompt("birch }{ x").prompt("cedar");
    let [first, second, third] = [0, 1, 2].map(|index| transcript.entries[index].to_string());
    let (second_offset, cut, nuls) = (first.len() + 1, &third[..60], "\0".repeat(300));
    let files = [
        ("a BOM and CRLF", format!("\u{feff}{first}\r\n{second}\r\n{third}\r\n"), None),
        ("no last newline", format!("{first}\n{second}\n{third}"), None),
        ("blank lines", format!("{first}\n\n \n{second}\n{third}\n"), None),
        ("glued", format!("{first}{second}\n{third}\n"), None),
        ("a half-written tail", format!("{first}\n{second}\n{third}\n{cut}"), None),
        ("torn", format!("{first}\n{cut}{second}\n{third}\n"), Some(second_offset)),
        ("NULs", format!("{first}\n{nuls}{second}\n{third}\n"), Some(second_offset)),
        ("not JSON", format!("{first}\nhello\n{second}\n{third}\n"), Some(second_offset)),
        ("not an object", format!("{first}\n[1]\n{second}\n{third}\n"), Some(second_offset)),
        ("deep", format!("{first}\n{}\n{second}\n{third}\n", "[".repeat(100_000)), Some(second_offset)),
    ];
    for (name, text, problem) in files {
        let home = Home::new();
        write_file(&home.get_transcript_path(&transcript.id), &text);
        assert_eq!(home.ingest().query_rows(PROMPTS_SQL), ["alder", "birch }{ x", "cedar"], "{name}");
        let offsets = Vec::from_iter(problem.map(|offset| offset.to_string()));
        assert_eq!(home.query_rows("SELECT offset FROM problems"), offsets, "{name}");
    }
}

#[test]
fn unusual_characters_are_indexed_as_text() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("alder\u{2028}birch\u{85}\0 cedar")
        .prompt("damson SURROGATE")
        .prompt("elder BYTE");
    let text = transcript.to_jsonl().replace("SURROGATE", r"\ud83d");
    let (before, after) = text.split_once("BYTE").unwrap();
    write_file(
        &home.get_transcript_path(&transcript.id),
        [before.as_bytes(), b"\xff", after.as_bytes()].concat(),
    );
    assert_eq!(
        ["birch", "cedar", "damson", "elder"].map(|word| home.ingest().search_conversation_ids(word).len()),
        [1; 4]
    );
    assert!(!home.query_rows("SELECT title FROM conversations")[0].contains(['\u{2028}', '\u{85}']));
}

#[test]
fn incrementally_written_transcript_equals_complete_one() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Größe 日本")
        .bash("make")
        .tool_result("Exit code 2", true)
        .reply("alder");
    let text = transcript.to_jsonl();
    let line_ends = text.match_indices('\n').flat_map(|(index, _)| [index, index + 1]);
    let mut ends: Vec<usize> = line_ends.chain([text.find('日').unwrap() + 1]).collect();
    ends.sort();
    let mut written_bytes = 0;
    for end in ends {
        append_file(&home.get_transcript_path(&transcript.id), &text.as_bytes()[written_bytes..end]);
        written_bytes = end;
        assert_eq!(home.run(&["ingest"]).stderr, "");
    }
    assert_eq!(home.query_rows("SELECT text FROM messages ORDER BY ts"), ["Größe 日本", "alder"]);
    let call = "SELECT name, command, is_error, exit_code, duration, output FROM tool_calls";
    assert_eq!(home.query_rows(call), ["Bash|make|1|2|1.0|Exit code 2"]);
    home.assert_index_equals_rebuild();
}

#[test]
fn incrementally_written_spilled_output_is_searchable() {
    let home = Home::new();
    let path = home.get_sidecar_path(&build_transcript(1, "alder").save(&home).id, "tool-results/out.txt");
    for part in ["first line\nlinker error: undefi", "ned symbol\n"] {
        append_file(&path, part);
        home.ingest();
    }
    assert_eq!(home.search_conversation_ids("undefined").len(), 1);
}

#[test]
fn large_image_is_archived_but_not_indexed() {
    let home = Home::new();
    let data = "QUJDREVG".repeat(13 << 17);
    let image = json!({"type": "image", "source": {"type": "base64", "data": data}});
    let content = json!([{"type": "text", "text": "maple"}, image]);
    TranscriptBuilder::new(1)
        .entry(json!({"type": "user", "message": {"content": content}}))
        .prompt("nettle")
        .save(&home);
    assert_eq!(home.ingest().query_rows(PROMPTS_SQL), ["maple", "nettle"]);
    assert_eq!(home.search_conversation_ids("QUJDREVG*"), EMPTY);
    assert_trees_equal(&read_tree(&home.state_dir.join("mirror")), &read_tree(&home.claude_dir));
}

#[test]
fn only_user_input_is_prompt_and_counts_once() {
    let home = Home::new();
    let build_flagged_entry =
        |flag: &str| json!({"type": "user", flag: true, "message": {"content": "Not typed"}});
    let build_queue_entry =
        |text| json!({"type": "queue-operation", "operation": "enqueue", "content": text});
    let transcript = TranscriptBuilder::new(1)
        .entry(build_flagged_entry("isMeta"))
        .entry(build_flagged_entry("isCompactSummary"))
        .entry(build_flagged_entry("isSidechain"))
        .prompt("<command-name>/model</command-name>")
        .prompt("<local-command-stdout>Set</local-command-stdout>")
        .entry(
            json!({"type": "attachment", "attachment": {"type": "skill_listing", "content": "boilerplate"}}),
        )
        .prompt("alder")
        .prompt("[Request interrupted by user]")
        .entry(build_queue_entry("birch"))
        .entry(json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "birch"}}))
        .entry(build_queue_entry("cedar"))
        .prompt("again")
        .prompt("again")
        .save(&home);
    write_file(
        &home.get_history_path(),
        build_history_line(&transcript.id, "alder") + &build_history_line(&transcript.id, "/model"),
    );
    assert_eq!(home.ingest().query_rows(PROMPTS_SQL), ["alder", "birch", "cedar", "again", "again"]);
    assert_eq!(
        ["alder", "birch", "boilerplate"].map(|word| home.search_conversation_ids(word).len()),
        [1, 1, 0]
    );
    assert_eq!(home.query_rows("SELECT title FROM sessions"), ["alder"]);
}

#[test]
fn title_precedence_is_custom_generated_summary_first_prompt() {
    let home = Home::new();
    let custom = json!({"type": "custom-title", "customTitle": "Custom"});
    let build_generated_title = |title| json!({"type": "ai-title", "aiTitle": title});
    build_transcript(1, "alder").entry(custom).entry(build_generated_title("Model")).save(&home);
    build_transcript(2, "birch")
        .entry(build_generated_title("Early"))
        .entry(build_generated_title("Model"))
        .save(&home);
    let summarized = build_transcript(3, "cedar").save(home.ingest());
    let summary = json!({"type": "summary", "summary": "Summary", "leafUuid": summarized.entries[1]["uuid"]});
    TranscriptBuilder { entries: vec![summary], ..TranscriptBuilder::new(4) }
        .prompt("First\nprompt")
        .save(home.ingest());
    write_file(&home.get_transcript_path("empty"), "");
    write_file(&home.get_transcript_path("stub"), build_stub("stub"));
    assert_eq!(
        home.query_rows("SELECT title FROM sessions ORDER BY id"),
        ["Custom", "Model", "Summary", "First prompt"]
    );
    home.assert_index_equals_rebuild();
}

#[test]
fn result_is_paired_by_id_and_only_failure_has_exit_code() {
    let home = Home::new();
    let mut transcript = TranscriptBuilder::new(1)
        .bash("slow")
        .tool_result("Exit code 3\nlate", true)
        .bash("cat log")
        .tool_result("Exit code 9", false);
    transcript.entries[1..].rotate_left(1);
    transcript.bash("unanswered").save(&home);
    let calls = home.ingest().query_rows("SELECT command, is_error, exit_code FROM tool_calls ORDER BY ts");
    assert_eq!(calls, ["slow|1|3", "cat log|0|", "unanswered||"]);
}

#[test]
fn orphaned_side_files_are_listed_but_not_resumable() {
    let home = Home::new();
    let (first, second) = (TranscriptBuilder::new(1), TranscriptBuilder::new(2));
    write_file(&home.get_history_path(), build_history_line(&first.id, "dill"));
    write_file(
        &home.get_sidecar_path(&second.id, "subagents/agent-a.jsonl"),
        build_subagent_jsonl(&second, 9, "endive"),
    );
    let listed = home.ingest().query_rows("SELECT id, project, resumable FROM session_list ORDER BY id");
    assert_eq!(listed, [&first.id, &second.id].map(|id| format!("{id}|demo|0")));
    assert_contains(&home.run_failing(&["restore", &first.id]), "has no transcript in the archive");
}

/// Runs two ingests concurrently and then ten more, and asserts that nothing is indexed or stored twice.
pub fn assert_ingest_is_idempotent(home: &Home, word: &str, conversations: usize) {
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| home.ingest());
        }
    });
    let get_archive_size = || read_tree(&home.state_dir).values().map(Vec::len).sum::<usize>();
    let before = get_archive_size();
    for _ in 0..10 {
        home.ingest();
    }
    assert!(get_archive_size() <= before, "the archive grew from {before} to {}", get_archive_size());
    assert_eq!(
        (home.run_json(&["query"]).len(), home.search_conversation_ids(word).len()),
        (conversations, conversations)
    );
    let index = home.open_index();
    assert_eq!(index.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
}

#[test]
fn concurrent_and_repeated_ingests_are_idempotent() {
    let home = Home::new();
    for number in 1..=20 {
        build_transcript(number, "lovage").save(&home);
    }
    assert_ingest_is_idempotent(&home, "lovage", 20);
}

#[test]
fn index_from_another_parser_version_is_rebuilt() {
    let home = Home::new();
    build_transcript(1, "alder").save(&home);
    home.ingest().open_index().execute_batch("UPDATE passages SET text = 'stale'").unwrap();
    assert_eq!(home.query_rows(PROMPTS_SQL), ["stale"]);
    home.open_index().execute_batch("UPDATE parser SET version = 'another'").unwrap();
    assert_eq!(home.query_rows(PROMPTS_SQL), ["Tell me of alder"]);
}

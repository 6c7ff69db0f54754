//! Prompts, titles, and the conversion of an entry tree to steps.

use crate::support::*;

const SHAPES_ID: &str = "5ba9e500-0000-4000-8000-000000000001";

/// Archives a conversation with one entry of each shape.
fn archive_shapes_fixture() -> Home {
    let home = Home::new();
    write_file(&home.get_transcript_path(SHAPES_ID), include_str!("../../fixtures/shapes.jsonl"));
    home.ingest();
    home
}

fn search_kinds(home: &Home, word: &str) -> Vec<String> {
    get_column(&home.search_hits(&["--exact", word]), "kind")
}

#[test]
fn only_user_input_is_prompt() {
    let home = archive_shapes_fixture();
    let expected = [
        "Rename the linden module",
        "/fix-issue 483",
        "back it up first",
        "Drop the juniper table",
        "Index it",
    ];
    assert_eq!(home.query_rows(PROMPTS_SQL), expected);
    for word in ["catalpa", "ginkgo", "larch", "rowan", "sorrel"] {
        assert_eq!(search_kinds(&home, word), ["note"], "{word}");
    }
    home.assert_index_equals_rebuild();
}

#[test]
fn text_in_unusual_entry_fields_is_searchable_and_shown() {
    let home = archive_shapes_fixture();
    let shown = home.run_ok(&["show", SHAPES_ID, "--full"]);
    for (word, kind) in [
        ("medlar", "tool_input"),
        ("quince", "tool_output"),
        ("chestnut", "tool_output"),
        ("hickory", "tool_output"),
    ] {
        assert_eq!(search_kinds(&home, word), [kind], "{word}");
        assert_contains(&shown, word);
    }
    assert_eq!(search_kinds(&home, "ciphertext"), EMPTY);
}

#[test]
fn inline_duplicate_is_superseded_by_side_file() {
    let home = archive_shapes_fixture();
    write_file(&home.get_sidecar_path(SHAPES_ID, "tool-results/out.txt"), "step 0\nchestnut\n");
    write_file(
        &home.get_sidecar_path(SHAPES_ID, "subagents/agent-a1.jsonl"),
        TranscriptBuilder::new(2).bash("cat").tool_result("hickory", false).to_jsonl(),
    );
    assert_eq!(["chestnut", "hickory"].map(|word| search_kinds(home.ingest(), word).len()), [1, 1]);
    assert!(!home.run_ok(&["show", SHAPES_ID, "--full"]).contains("hickory"));
    home.assert_index_equals_rebuild();
}

#[test]
fn steps_are_rendered_as_text_and_filtered_by_kind() {
    let home = archive_shapes_fixture();
    let show_kinds = |kinds| {
        let shown = home.run_ok(&["show", SHAPES_ID, "--kind", kinds]);
        let lines = shown.lines().skip(1).map(|line| line.split(" 20").next().unwrap().trim());
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("|")
    };
    assert_eq!(
        show_kinds("plan,question,answer"),
        "Question|Which store?|- Redis: Shared|Your answer|Which store?|→ Redis|Plan|# Cache it|Your answer|Approved."
    );
    assert_eq!(show_kinds("todos"), "Todos|- [x] Read|- [ ] Write (in progress)");
    assert_eq!(show_kinds("compaction"), "Compacted|We cached it.");
    assert_contains(&home.run(&["show", SHAPES_ID, "--kind", "poem"]).stderr, "plan, question");
    let (shown, markdown) =
        (home.run_ok(&["show", SHAPES_ID]), home.run_ok(&["export", "--format", "markdown"]));
    for text in [&shown, &markdown] {
        assert_contains(text, "Message from reviewer: The catalpa branch is ready.");
        assert!(
            !["<task-", "<ide_", "<system-", "<teammate", "Tool loaded"].iter().any(|tag| text.contains(tag)),
            "{text}"
        );
        assert_eq!(
            [text.matches("rewound").count(), text.matches("The index is added").count()],
            [2, 1],
            "{text}"
        );
    }
    home.assert_snapshot("show_every_entry_shape", 0, &["show", SHAPES_ID]);
    assert_contains(&markdown, "- [x] Read\n");
}

#[test]
fn compaction_stored_only_in_subagent_is_exported_in_order() {
    let home = Home::new();
    let mut transcript = build_transcript(1, "alder");
    transcript.ts += 600.0;
    let transcript = transcript.prompt("birch").save(&home);
    let agent = TranscriptBuilder { ts: T0 + 300.0, ..TranscriptBuilder::new(2) }
        .reply("<summary>So far, cedar.</summary>");
    write_file(&home.get_sidecar_path(&transcript.id, "subagents/agent-acompact-1.jsonl"), agent.to_jsonl());
    let markdown = home.ingest().run_ok(&["export", "--format", "markdown"]);
    let offsets = ["Gladly", "> So far, cedar.", "> birch"].map(|part| markdown.find(part).expect(part));
    assert!(offsets.is_sorted() && !markdown.contains("acompact"), "{markdown}");
}

#[test]
fn title_comes_from_first_descriptive_prompt() {
    let model = "<command-name>/model</command-name>";
    let review = "<command-message>review</command-message><command-name>/review</command-name><command-args>184</command-args>";
    let titles: [(&[&str], _); 7] = [
        (&[model, "yes", "8", "Prune the pears"], "Prune the pears"),
        (&[review, "Prune the pears"], "/review 184"),
        (&["Implement the following plan:\n\n# Plan: Cache prices\n\n1. Add a map."], "Cache prices"),
        (&["[Image #1] Why is it red?"], "Why is it red?"),
        (&["commit", "修复"], "修复"),
        (&["Yes, go ahead"], "The pears are pruned."),
        (&[model], ""),
    ];
    let home = Home::new();
    for (number, (prompts, title)) in titles.iter().enumerate() {
        let transcript = prompts
            .iter()
            .fold(TranscriptBuilder::new(number as u32), |transcript, prompt| transcript.prompt(prompt));
        if title.is_empty() {
            transcript.save(&home);
        } else {
            transcript.reply("The pears are pruned.").save(&home);
        }
    }
    assert_eq!(
        home.ingest().query_rows("SELECT title FROM conversations ORDER BY id"),
        titles.map(|(_, title)| title)
    );
}

#[test]
fn copies_and_transcripts_at_any_depth_belong_to_their_conversation() {
    let home = Home::new();
    let id = build_transcript(1, "alder").save(&home).id;
    let names = [".orphaned-1.jsonl", ".jsonl.bak", " (conflicted copy).jsonl"];
    let words = ["birch", "cedar", "damson"];
    for (name, word) in names.iter().zip(words) {
        write_file(
            &home.get_transcript_path(&id).with_file_name(format!("{id}{name}")),
            build_transcript(1, "alder").prompt(word).to_jsonl(),
        );
    }
    let deep = build_transcript(2, "elder");
    write_file(&home.claude_dir.join(format!("projects/old/-work-demo/{}.jsonl", deep.id)), deep.to_jsonl());
    write_file(
        &home.claude_dir.join(format!("projects/old/-work-demo/{}/subagents/agent-a.jsonl", deep.id)),
        build_subagent_jsonl(&deep, 3, "fennel"),
    );
    assert_eq!(home.ingest().query_rows("SELECT id FROM sessions ORDER BY id"), [&*id, &deep.id]);
    assert_eq!(["elder", "fennel"].map(|word| home.search_conversation_ids(word)), [[&*deep.id]; 2]);
    let shown = home.run_ok(&["show", &id]);
    assert_eq!(
        words.map(|word| (home.search_conversation_ids(word).len(), shown.matches(word).count())),
        [(1, 1); 3]
    );
    assert_eq!(shown.matches("Gladly").count(), 1);
}

#[test]
fn entries_rewritten_by_compaction_are_not_last_turn() {
    let home = Home::new();
    let mut transcript =
        TranscriptBuilder::new(1).prompt("alder").bash("make").tool_result("ok", false).reply("Made.");
    transcript = transcript
        .entry(json!({"type": "user", "isCompactSummary": true, "message": {"content": "We made it."}}));
    transcript.entries.extend_from_within(..2);
    transcript.save(&home);
    assert_eq!(home.ingest().query_rows("SELECT last_state FROM sessions"), ["idle"]);
    assert_eq!(home.query_rows(PROMPTS_SQL), ["alder"]);
}

#[test]
fn duplicate_entries_are_detected_in_complete_version_of_truncated_transcript() {
    let home = Home::new();
    let mut transcript =
        TranscriptBuilder::new(1).prompt("alder").bash("make").tool_result("ok", false).reply("Made.");
    transcript.entries.extend_from_within(..2);
    let transcript = transcript.save(&home);
    home.ingest();
    write_file(&home.get_transcript_path(&transcript.id), format_json_lines(&transcript.entries[..2]));
    assert_eq!(home.ingest().query_rows("SELECT last_state FROM sessions"), ["idle"]);
}

#[test]
fn entries_replayed_under_new_ids_are_shown_once() {
    let home = Home::new();
    let mut transcript =
        TranscriptBuilder::new(1).prompt("alder").bash("make").tool_result("birch", false).reply("cedar");
    for mut entry in transcript.entries.clone() {
        entry["uuid"] = format!("again-{}", transcript.entries.len()).into();
        transcript.entries.push(entry);
    }
    // The same text with a later timestamp is a new prompt.
    let transcript = transcript.prompt("alder").save(&home);
    let shown = home.ingest().run_ok(&["show", &transcript.id]);
    let counts = ["\nalder", "make", "birch", "cedar", "rewound"].map(|word| shown.matches(word).count());
    assert_eq!(counts, [2, 1, 1, 1, 0], "{shown}");
}

#[test]
fn plan_is_accepted_once_next_conversation_is_ingested() {
    let home = Home::new();
    let slug = json!({"type": "system", "slug": "calm-heron"});
    let first = TranscriptBuilder::new(1)
        .entry(slug.clone())
        .prompt("Plan it")
        .tool_call("ExitPlanMode", json!({"plan": "# Cache"}));
    let first = first
        .tool_result("The user doesn't want to proceed.", true)
        .prompt("[Request interrupted by user for tool use]")
        .save(&home);
    let query_state = || home.ingest().query_rows("SELECT last_state FROM sessions ORDER BY id").remove(0);
    assert_eq!(query_state(), "interrupted");
    TranscriptBuilder { ts: first.ts, ..TranscriptBuilder::new(2) }
        .prompt("Implement the following plan:\n\n# Cache")
        .entry(slug)
        .save(&home);
    assert_eq!(query_state(), "idle");
    home.assert_index_equals_rebuild();
}

#[test]
fn plan_is_accepted_when_same_transcript_implements_it() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Plan it")
        .tool_call("ExitPlanMode", json!({"plan": "# Cache"}))
        .tool_result("The user doesn't want to proceed.", true)
        .prompt("[Request interrupted by user for tool use]")
        .prompt("Implement the following plan:\n\n# Cache")
        .save(&home);
    let shown = home.ingest().run_ok(&["show", &transcript.id]);
    assert!(
        shown.contains("Approved, and continued with a clear context.") && !shown.contains("interrupted"),
        "{shown}"
    );
}

//! Any typed or pasted text is a valid query, and finds the expected passages.

use super::ranking::rank_conversations;
use crate::support::*;

#[test]
fn filter_among_query_words_is_applied() {
    let home = Home::new();
    TranscriptBuilder::new(1).prompt("Sow the fennel with LOG=debug, id=42 and State<Config>").save(&home);
    let mut on_branch = TranscriptBuilder::new(2).prompt("The fennel failed");
    on_branch.entries[0]["gitBranch"] = json!("herbs");
    on_branch.save(&home);
    home.ingest().assert_snapshot("filter_among_words", 0, &["search", "fennel", "branch=herbs"]);
    let cases: [(&[&str], &[u32]); 9] = [
        (&["branch=herbs fennel"], &[2]),
        (&["failed branch=herbs"], &[2]),
        (&["fennel not branch=herbs"], &[1]),
        (&["fennel branch=herbs", "--where", "branch=main"], &[]),
        (&["fennel agent=codex"], &[]),
        (&["sow id=42"], &[1]),
        (&["id=42"], &[1]),
        (&["fennel \"id=42\""], &[1]),
        (&["--exact", "fennel branch=herbs"], &[]),
    ];
    for (arguments, expected) in cases {
        assert_eq!(rank_conversations(&home, arguments), expected, "{arguments:?}");
    }
    assert_contains(&home.run(&["search", "fennel agent=codx"]).stderr, "not a valid filter");
    for text in ["LOG=debug", "State<Config>", "."] {
        assert_eq!(home.run(&["search", "fennel", text]).stderr, "", "{text}");
    }
}

#[test]
fn list_does_not_repeat_snippet() {
    let home = Home::new();
    let build_repeating = |number| {
        let transcript = TranscriptBuilder::new(number).prompt("Check the lovage");
        (0..4).fold(transcript, |transcript, _| transcript.bash("make").tool_result("lovage wilted", false))
    };
    build_repeating(1).reply("The lovage needs water").save(&home);
    build_repeating(2).save(&home);
    home.ingest().assert_snapshot("repeated_snippets", 0, &["search", "lovage"]);
    for arguments in [&["search", "lovage"][..], &["search", "lovage", "--limit", "9"]] {
        assert_eq!(
            sort_strings(get_column(&home.run_json(arguments), "snippet")),
            ["Check the lovage", "Check the lovage", "The lovage needs water", "lovage wilted"]
        );
    }
    assert_eq!(home.search_hits(&["lovage"]).len(), 11);
}

/// Each text, the queries that must match only it, and similar queries that must match nothing.
const QUERY_CASES: &[(&str, &[&str], &[&str])] = &[
    ("open src/lib.rs and main.rs", &["src/lib.rs", "lib.rs", "main.rs", "src/"], &["src/main.rs"]),
    ("git commit --no-verify -m wip", &["--no-verify", "no-verify", "commit --no-verify"], &["--commit"]),
    ("use std::fs::File;", &["std::fs", "std::fs::File", "fs::"], &["std::io"]),
    ("id INTEGER NOT NULL", &["NOT NULL", "NOT", "null integer"], &["\"NULL OR absent\""]),
    ("this AND that, NEAR(here)", &["AND that", "NEAR(here)", "NEAR("], &[]),
    (
        "error[E0502]: cannot borrow `*self` as mutable (os error 28)",
        &["error[E0502]: cannot borrow `*self` as mutable (os error 28)", "E0502", "`*self`"],
        &["E050"],
    ),
    (
        r#"KeyError: "user_id" at C:\Temp\x.py:12"#,
        &[r#"KeyError: "user_id""#, "user_id", r"C:\Temp\x.py", "\"user_id"],
        &[],
    ),
    (
        "don't port c++ to @scope/pkg v1.2.3",
        &["don't", "don’t", "c++", "@scope/pkg", "v1.2.3"],
        &["v1.2.4", "c#"],
    ),
    (
        "quick brown fox",
        &["fox quick", "\"quick brown\"", "qui*", "\"quick bro\"*"],
        &["\"brown quick\"", "qui", "fox wolf*"],
    ),
    (
        "Crème BRÛLÉE in İzmir, Ελλάδα, ЁЛКА",
        &["creme brulee", "CRÈME", "cre\u{300}me", "brû*", "izmir", "ελλαδα", "ёлка"],
        &[],
    ),
    ("naive resume", &["naïve résumé"], &[]),
    ("请修复数据库连接错误", &["数据", "连接", "数据库", "错误 修复", "库"], &["据数", "数连"]),
    ("設定ファイルをReactで読み込む", &["設定", "ファイル", "react", "読み込む"], &["ファイト"]),
    ("데이터베이스 오류를 수정해", &["오류", "수정", "베이스"], &["류오", "오로"]),
    ("x => y ?? z 🎉", &["=>", "??", "🎉"], &["<=>"]),
    (
        "'; DROP TABLE words; -- 100%",
        &["'; DROP TABLE words; --", "100%"],
        &["words:list", "^absent", "{absent}"],
    ),
];

#[test]
fn any_text_is_valid_query() {
    let home = Home::new();
    let ids: Vec<_> = (1..)
        .zip(QUERY_CASES)
        .map(|(number, (text, ..))| TranscriptBuilder::new(number).prompt(text).save(&home).id)
        .collect();
    home.ingest();
    let mut failed_queries: Vec<&str> = Vec::new();
    for (id, (_, matching, non_matching)) in ids.iter().zip(QUERY_CASES) {
        failed_queries.extend(matching.iter().filter(|query| home.search_conversation_ids(query) != [&**id]));
        failed_queries.extend(
            matching.iter().filter(|query| {
                !home.search_hits(&["--exact", query]).iter().any(|hit| hit["exact"] == true)
            }),
        );
        failed_queries
            .extend(non_matching.iter().filter(|query| !home.search_conversation_ids(query).is_empty()));
    }
    assert!(failed_queries.is_empty(), "{failed_queries:?}");
    for partial_match in ["NULL OR absent", "fox wolf"] {
        assert_eq!(get_column(&home.search_hits(&[partial_match]), "exact"), ["false"]);
        assert_eq!(home.search_hits(&["--exact", partial_match]).len(), 0);
    }
    for bad in [
        &["search", " "][..],
        &["search", "--regex", "("],
        &["search", "a", "--kind", "b"],
        &["search", "a", "--where", "b"],
    ] {
        assert_eq!(home.run(bad).status, Some(2), "{bad:?}");
    }
}

/// Each word, and the kind of the only passage that contains it.
const WORD_KINDS: [(&str, &str); 10] = [
    ("alder", "prompt"),
    ("birch", "reply"),
    ("cedar", "thinking"),
    ("damson", "tool_input"),
    ("elder", "tool_output"),
    ("fennel", "tool_output"),
    ("gorse", "reply"),
    ("hazel", "tool_output"),
    ("iris", "prompt"),
    ("juniper", "reply"),
];

fn archive_every_text_kind() -> (Home, String) {
    let home = Home::new();
    let build_long_output = |word: &str| format!("{}{word}\n", "a line of build output\n".repeat(15_000));
    let start_transcript =
        || TranscriptBuilder::new(1).prompt("Opening words").prompt("alder").reply("birch");
    let transcript = start_transcript().bash("cat").tool_result("hazel", false).save(&home);
    write_file(&home.get_sidecar_path(&transcript.id, "tool-results/out.txt"), build_long_output("fennel"));
    write_file(
        &home.get_sidecar_path(&transcript.id, "subagents/agent-a.jsonl"),
        build_subagent_jsonl(&transcript, 8, "gorse"),
    );
    write_file(&home.get_transcript_path("agent-b"), build_subagent_jsonl(&transcript, 9, "juniper"));
    write_file(&home.get_history_path(), build_history_line(&TranscriptBuilder::new(2).id, "iris"));
    home.ingest();
    let edit = json!({"file_path": "/a.rs", "edits": [{"new_string": build_long_output("damson")}]});
    let rewritten = TranscriptBuilder { ts: T0 + 60.0, ..start_transcript() }
        .block(json!({"type": "thinking", "thinking": "cedar"}), "tool_use");
    rewritten.tool_call("MultiEdit", edit).tool_result(&build_long_output("elder"), false).save(&home);
    home.ingest().clear_claude_dir();
    (home, transcript.id)
}

#[test]
fn every_kind_of_text_is_searched_by_word_and_by_pattern() {
    let (home, id) = archive_every_text_kind();
    for (word, kind) in WORD_KINDS {
        let hits = home.search_hits(&[word]);
        let owner = if word == "iris" { TranscriptBuilder::new(2).id } else { id.clone() };
        let described =
            ["kind", "conversation_id", "session_id"].map(|name| get_column(&hits, name).join(" "));
        assert_eq!(described, [kind, &owner, &owner], "{word}");
        assert_contains(&format_cell(&hits[0]["snippet"]), word);
        assert_eq!(
            get_column(&home.search_hits(&[&format!("{}*", &word[..3])]), "kind"),
            [kind],
            "{word}, by its start"
        );
        assert!(hits[0]["ts"].is_f64() && format_cell(&hits[0]["snippet"]).len() < 300);
    }
    let pattern = WORD_KINDS.map(|(word, _)| format!("{}$", &word[1..])).join("|");
    let list_kinds = |extra: &[&str]| {
        sort_strings(get_column(&home.search_hits(&[&["--regex", &pattern], extra].concat()), "kind"))
    };
    assert_eq!(list_kinds(&[]), sort_strings(WORD_KINDS.map(|(_, kind)| kind.into()).into()));
    assert_eq!(list_kinds(&["--kind", "thinking,tool_input"]), ["thinking", "tool_input"]);
}

#[test]
fn printed_command_opens_hit() {
    let (home, _) = archive_every_text_kind();
    for (word, _) in WORD_KINDS {
        let printed = home.run_ok(&["search", word]);
        let command = shlex::split(printed.trim().lines().last().unwrap()).unwrap();
        let opened = match &command.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["xa-archive", arguments @ ..] => home.run_ok(arguments),
            ["less", file] => read_file(file.as_ref()),
            other => panic!("{other:?}"),
        };
        assert!(opened.contains(word), "{printed}");
        let body = opened.split_once('\n').unwrap().1;
        assert!(!body.contains("Opening words"), "it starts before the hit: {printed}");
    }
}

#[test]
fn hits_are_ranked_grouped_marked_filtered_and_limited() {
    let home = Home::new();
    let noisy = (0..25)
        .fold(TranscriptBuilder::new(1), |transcript, _| transcript.bash("make").tool_result("lovage", false))
        .save(&home);
    let mut prompted = TranscriptBuilder::new(2).prompt("Où est   le Lovage?").bash("grep lovage");
    for entry in &mut prompted.entries {
        entry["gitBranch"] = json!("herbs");
    }
    let prompted = prompted.save(&home);
    home.log_ended_session("aaaaaaaaaaaa", &prompted, "abrupt", "");
    let hits = home.ingest().search_hits(&["lovage"]);
    assert_eq!(get_column(&hits, "conversation_id"), [vec![&*prompted.id; 2], vec![&*noisy.id; 25]].concat());
    assert_eq!(hits[0]["session_id"], "aaaaaaaaaaaa");
    home.assert_snapshot("hits_in_two_conversations", 0, &["search", "lovage"]);
    let [start, end] = ["start", "end"].map(|edge| hits[0]["matches"][0][edge].as_u64().unwrap() as usize);
    assert_eq!(&format_cell(&hits[0]["snippet"])[start..end], "Lovage");
    let counts: [(&[&str], usize); 5] = [
        (&["--limit", "3"], 3),
        (&["--where", "branch=herbs"], 2),
        (&["--where", "branch=main", "--limit", "1"], 1),
        (&["--where", "branch=none"], 0),
        (&["--kind", "tool_input", "--limit", "1"], 1),
    ];
    for (options, count) in counts {
        assert_eq!(home.run_json(&[&["search", "lovage"], options].concat()).len(), count, "{options:?}");
    }
}

#[test]
fn search_refreshes_index_unless_disabled() {
    let home = Home::new();
    build_transcript(1, "alder").save(&home).prompt("birch").save(home.ingest());
    assert_eq!(home.search_hits(&["birch", "--no-refresh"]).len(), 0);
    assert_eq!(home.search_hits(&["birch"]).len(), 1);
}

#[test]
fn words_are_found_in_coloured_and_structured_tool_output() {
    let home = Home::new();
    let mut transcript = TranscriptBuilder::new(1)
        .bash("test")
        .tool_result("\x1b[31mFAILED\x1b[0m", true)
        .tool_call("mcp__db", json!({}))
        .tool_result("", false);
    transcript.entries[3]["message"]["content"][0]["content"] =
        json!([{"type": "text", "text": "alder"}, {"type": "text", "text": "birch"}]);
    transcript.save(&home);
    assert_eq!(
        ["failed", "alder", "birch"].map(|word| home.ingest().search_conversation_ids(word).len()),
        [1; 3]
    );
    assert!(!home.run_ok(&["search", "failed"]).contains('\x1b'));
}

#[test]
fn words_are_found_after_escapes_reminders_and_json_escapes() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("<system-reminder>a</system-reminder>\n<system-reminder>b</system-reminder> why \x1b[31malder\x1b[0m")
        .tool_call("mcp__orchard__prune", json!({"branches": ["cedar", "damson"]}))
        .save(&home);
    write_file(
        &home.get_sidecar_path(&transcript.id, "tool-results/out.json"),
        r#"[{"text":"one\nbirch caf\u00e9 \ud83c a\\nettle"}]"#,
    );
    home.ingest();
    let list_kinds = ["alder", "birch", "café", "nettle", "mcp__orchard__prune", "\"cedar damson\""]
        .map(|word| get_column(&home.search_hits(&[word]), "kind").join(" "));
    assert_eq!(
        list_kinds,
        ["prompt", "tool_output", "tool_output", "tool_output", "tool_input", "tool_input"]
    );
    assert_eq!(home.query_rows("SELECT title FROM conversations"), ["why alder"]);
}

#[test]
fn missing_copy_does_not_abort_search() {
    let home = Home::new();
    let [missing, kept] = [1, 2]
        .map(|number| TranscriptBuilder::new(number).bash("make").tool_result("lovage", false).save(&home));
    home.ingest().clear_claude_dir();
    std::fs::remove_file(home.get_mirror_path(&home.get_transcript_path(&missing.id))).unwrap();
    assert_contains(&home.run(&["search", "lovage", "--json"]).stdout, &kept.id);
}

#[test]
fn archived_text_that_looks_like_a_filter_is_searched_as_text() {
    let home = Home::new();
    TranscriptBuilder::new(1)
        .prompt("git clone branch=herbs")
        .reply("upstream duration=12 timeout")
        .save(&home);
    let mut on_branch = TranscriptBuilder::new(2).prompt("The fennel failed");
    on_branch.entries[0]["gitBranch"] = json!("herbs");
    on_branch.save(&home);
    home.ingest();
    for text in ["git clone branch=herbs", "upstream duration=99 timeout"] {
        assert_eq!(rank_conversations(&home, &[text]), [1], "{text}");
    }
    assert_contains(&home.run(&["search", "fennel branch=hrebs"]).stderr, "which no session matches");
}

#[test]
fn each_conversation_with_a_pasted_message_shows_it_whatever_its_label() {
    const MESSAGE: &str = "File has not been read yet. Read it first before writing to it.";
    let home = Home::new();
    for number in 1..=2 {
        let prompt = format!("Read file {number} first, before writing");
        TranscriptBuilder::new(number).prompt(&prompt).bash("edit").tool_result(MESSAGE, true).save(&home);
    }
    TranscriptBuilder::new(3)
        .prompt("Error: writing the file before the first read, yet no error")
        .save(&home);
    home.ingest();
    for text in [MESSAGE.into(), format!("Error: {MESSAGE}")] {
        let mut hits = home.run_json(&["search", &text]);
        hits.dedup_by_key(|hit| hit["conversation_id"].clone());
        assert_eq!(get_column(&hits[..2], "snippet"), [MESSAGE; 2], "{text}");
    }
}

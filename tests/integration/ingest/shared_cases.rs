//! The cases in `shared/cases`, each with the values of its `expect.md`.

use std::fs;
use std::time::Duration;

use crate::ingest::transcripts::assert_ingest_is_idempotent;
use crate::support::*;

struct Case {
    home: Home,
    name: &'static str,
}

impl Case {
    fn new(name: &'static str) -> Self {
        let case = Self { home: Home::new(), name };
        case.load_step("claude");
        case
    }

    /// Replaces Claude Code's directory by the case's `directory`, and returns its files.
    fn load_step(&self, directory: &str) -> FileTree {
        self.home.clear_claude_dir();
        copy_tree(&get_shared_dir().join("cases").join(self.name).join(directory), &self.home.claude_dir);
        let files = read_tree(&self.home.claude_dir);
        assert!(!files.is_empty(), "{} has no {directory}", self.name);
        files
    }

    fn get_id(&self, session: u32) -> String {
        format!("000000{}-0000-4000-8000-{session:012}", &self.name[..2])
    }

    fn count_records(&self) -> usize {
        self.home.open_archive().for_session(&self.get_id(1)).unwrap().entries().unwrap().count()
    }

    fn count_rows(&self, rows: &str) -> usize {
        self.home.query_rows(&format!("SELECT count(*) FROM {rows}"))[0].parse().unwrap()
    }

    #[track_caller]
    fn assert_finds(&self, word: &str, session: u32) {
        let mut found = self.home.search_conversation_ids(word);
        found.dedup();
        assert_eq!(found, [self.get_id(session)], "{}: {word}", self.name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn unusual_and_damaged_lines_hide_no_records() {
    let get_index_size = |home: &Home| home.state_dir.join("index.db").metadata().unwrap().len();
    let cases: [(_, _, _, &[&str]); 5] = [
        ("01-nul-blocks", Some(6), 1..=4, &["alder", "birch", "cedar"]),
        ("02-glued-and-spliced-records", Some(4), 1..=1, &["damson", "elder", "fennel"]),
        ("05-unicode-line-separator", Some(2), 0..=0, &["kelp", "larch"]),
        ("06-huge-image-line", Some(4), 0..=0, &["maple", "nettle"]),
        ("08-unknown-entry-types", None, 0..=0, &["poplar"]),
    ];
    for (name, records, problems, words) in cases {
        let case = Case::new(name);
        let home = case.home.ingest();
        assert!(
            records.is_none_or(|records| records == case.count_records()),
            "{name}: {}",
            case.count_records()
        );
        assert!(
            problems.contains(&case.count_rows("problems")),
            "{name}: {:?}",
            home.query_rows("SELECT * FROM problems")
        );
        assert_eq!(
            case.count_rows("sessions WHERE title NOT GLOB '*[\n\u{85}\u{2028}\u{2029}]*'"),
            1,
            "{name}"
        );
        assert!(!name.starts_with("02") || case.count_rows("problems WHERE cause LIKE '%skipped'") == 1);
        for word in words {
            case.assert_finds(word, 1);
        }
        assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &read_tree(&home.claude_dir));
        assert!(get_index_size(home) < get_index_size(Home::new().ingest()) + 100_000, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn titles_prompts_and_tokens_match_expected_values() {
    let cases: [(_, _, &[&str]); 5] = [
        (
            "08-unknown-entry-types",
            "SELECT title, datetime(last_activity, 'unixepoch') FROM conversations",
            &["Quince cleanup|2026-06-01 10:00:15"],
        ),
        ("09-prompt-typed-mid-turn", "SELECT count(*) FROM messages WHERE kind = 'prompt'", &["3"]),
        (
            "10-summary-of-another-session",
            "SELECT substr(id, -1), title = 'Tansy migration' FROM conversations ORDER BY 1",
            &["1|1", "2|0"],
        ),
        ("10-summary-of-another-session", "SELECT count(*) FROM sessions", &["2"]),
        (
            "11-usage-repeated-per-block",
            "SELECT count(*), sum(input_tokens), sum(output_tokens) FROM usage",
            &["2|150|100"],
        ),
    ];
    for (name, sql, rows) in cases {
        let case = Case::new(name);
        assert_eq!(case.home.ingest().query_rows(sql), rows, "{name}");
        assert_eq!(case.count_rows("problems"), 0, "{name}");
    }
    let case = Case::new("09-prompt-typed-mid-turn");
    assert_eq!(
        ["rowan", "sorrel"].map(|word| case.home.ingest().search_conversation_ids(word).len()),
        [1, 1]
    );
}

#[test]
#[ignore = "needs ../shared"]
fn incomplete_last_line_is_deferred() {
    let case = Case::new("03-half-written-tail");
    assert_eq!(case.home.ingest().query_rows("SELECT * FROM problems"), EMPTY);
    assert_eq!(case.count_records(), 3);
    case.load_step("claude.step2");
    assert_eq!(
        (case.count_records(), case.home.search_conversation_ids("gorse").len(), case.count_rows("problems")),
        (4, 1, 0)
    );
}

#[test]
#[ignore = "needs ../shared"]
fn deleted_conversation_survives_rebuild() {
    let case = Case::new("14-swept-then-reindexed");
    let mut files = read_tree(&case.home.ingest().claude_dir);
    let remaining = case.load_step("claude.step2");
    files.retain(|path, _| !remaining.contains_key(path));
    assert_eq!(files.len(), 4);
    for ingest in [&["ingest"][..], &["ingest", "--rebuild"]] {
        case.home.run_ok(ingest);
        assert_eq!(case.home.run_json(&["query"]).len(), 2);
        assert!(["willow", "yarrow"].iter().all(|word| !case.home.search_conversation_ids(word).is_empty()));
        assert_trees_equal(&case.home.restore_to_temp_dir(&[&case.get_id(1)]), &files);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn stub_does_not_replace_archived_messages() {
    let case = Case::new("15-rewritten-to-stub");
    let files = read_tree(&case.home.ingest().claude_dir);
    let messages = case.count_rows("messages");
    case.load_step("claude.step2");
    assert_contains(&case.home.run(&["ingest"]).stderr, &format!("{}.jsonl shrank", case.get_id(1)));
    case.home.assert_index_equals_rebuild();
    assert_eq!((messages, case.count_rows("messages")), (4, 4));
    case.assert_finds("zinnia", 1);
    assert_trees_equal(&case.home.restore_to_temp_dir(&[&case.get_id(1)]), &files);
}

#[test]
#[ignore = "needs ../shared"]
fn orphaned_side_files_are_searchable_but_not_resumable() {
    let case = Case::new("17-only-leftovers-survive");
    assert_trees_equal(&case.home.ingest().read_mirror(), &read_tree(&case.home.claude_dir));
    case.assert_finds("dill", 1);
    case.assert_finds("endive", 2);
    assert_eq!(get_column(&case.home.run_json(&["query"]), "resumable"), ["false", "false"]);
}

#[test]
#[ignore = "needs ../shared"]
fn restored_transcript_gets_current_mtime() {
    let case = Case::new("18-restore-gets-swept-again");
    let (home, now) = (&case.home, xa_archive::now());
    let (path, files) = (home.get_transcript_path(&case.get_id(1)), read_tree(&home.claude_dir));
    set_mtime(&path, now - 90.0 * DAY);
    fs::remove_file(home.ingest().get_transcript_path(&case.get_id(1))).unwrap();
    home.run_ok(&["restore", &case.get_id(1)]);
    assert_trees_equal(&read_tree(&home.claude_dir), &files);
    assert!(get_mtime(&path) > now - 1.0);
    assert_eq!(
        home.query_rows("SELECT date(created_at), date(gone_at) FROM session_list"),
        ["2026-06-01|2026-06-01"]
    );
}

#[test]
#[ignore = "needs ../shared"]
fn punctuation_in_query_is_literal() {
    let case = Case::new("29-punctuation-in-query");
    case.home.ingest();
    let queries = read_file(&get_shared_dir().join("cases").join(case.name).join("queries.txt"));
    for query in queries.lines() {
        case.assert_finds(query, 1);
    }
    assert_eq!(queries.lines().count(), 13);
}

#[test]
#[ignore = "needs ../shared"]
fn killed_concurrent_and_repeated_ingests_agree() {
    let case = Case::new("30-indexer-killed-or-concurrent");
    for millis in [5, 15, 30, 50, 80] {
        kill_after(&case.home, &["ingest"], Duration::from_millis(millis));
        case.home.search_conversation_ids("lovage");
    }
    assert_ingest_is_idempotent(&case.home, "lovage", 20);
}

const STATES_SQL: &str = "SELECT last_state, unfinished FROM session_list ORDER BY id";

const PROMPT_ROWS: &str = "messages WHERE kind = 'prompt'";

#[test]
#[ignore = "needs ../shared"]
fn only_user_input_counts_as_prompt() {
    let cases: [(_, _, &[&str], _); 4] = [
        ("31-skill-command-unanswered", 4, &["replying|1", "replying|1", "idle|0"], "/fix-issue 482"),
        ("35-editor-context-before-prompt", 2, &["replying|1"], "Rename the linden module"),
        ("40-messages-from-other-agents", 1, &["idle|0"], "Merge it, please"),
        ("44-words-typed-at-a-refusal", 4, &["idle|0", "replying|1"], "Clean up the build folder"),
    ];
    for (name, prompts, states, title) in cases {
        let case = Case::new(name);
        assert_eq!(case.home.ingest().query_rows(STATES_SQL), states, "{name}");
        assert_eq!(case.count_rows(PROMPT_ROWS), prompts, "{name}");
        assert_eq!(case.home.query_rows("SELECT title FROM sessions ORDER BY id")[0], title);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn plan_accepted_with_cleared_context_links_two_conversations() {
    let case = Case::new("36-plan-accepted-reads-as-refused");
    assert_eq!(case.home.ingest().query_rows(STATES_SQL), ["idle|0", "idle|0", "interrupted|0"]);
    let shown = [1, 2, 3].map(|session| case.home.ingest().run_ok(&["show", &case.get_id(session)]));
    assert_contains(&shown[0], &format!("Approved, and continued in conversation {}", case.get_id(2)));
    assert_contains(
        &shown[1],
        &format!("Cache the price list\n    Continues conversation {}", case.get_id(1)),
    );
    assert_eq!(shown.map(|text| text.contains("[interrupted]")), [false, false, true]);
}

#[test]
#[ignore = "needs ../shared"]
fn rewound_turn_is_marked_and_searchable() {
    let case = Case::new("37-rewound-branch");
    let shown = case.home.ingest().run_ok(&["show", &case.get_id(1)]);
    assert_contains(&shown, "(rewound)\nDrop the juniper table");
    assert_eq!(shown.matches("rewound").count(), 2);
    case.assert_finds("juniper", 1);
}

#[test]
#[ignore = "needs ../shared"]
fn text_stored_only_in_unusual_file_is_searchable_and_shown() {
    let cases: [(_, _, &[(&str, u32)]); 3] = [
        (
            "41-set-aside-and-conflict-copies",
            4,
            &[("wisteria", 1), ("oleander", 2), ("camellia", 3), ("magnolia", 4)],
        ),
        ("42-paste-cache", 2, &[("buckthorn", 1), ("quince", 2)]),
        ("53-only-copy-is-in-the-transcript", 1, &[("chestnut", 1), ("hickory_timeout", 1)]),
    ];
    for (name, sessions, words) in cases {
        let case = Case::new(name);
        case.home.ingest().clear_claude_dir();
        assert_eq!(case.count_rows("sessions"), sessions, "{name}");
        for (word, session) in words {
            case.assert_finds(word, *session);
            assert_contains(&case.home.run_ok(&["show", "--full", &case.get_id(*session)]), word);
        }
    }
}

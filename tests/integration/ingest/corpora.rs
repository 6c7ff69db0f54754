//! Real and generated Claude Code directories, compared with their expected values and with ccusage.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// Ingests each directory of public transcripts into its own home.
fn ingest_real_corpora() -> impl Iterator<Item = (String, Home)> {
    let entries = fs::read_dir(get_shared_dir().join("real")).unwrap().map(|entry| entry.unwrap().path());
    let directories: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!directories.is_empty());
    directories.into_iter().map(|directory| {
        let home = Home::new();
        copy_tree(&directory.join("projects"), &home.claude_dir.join("projects"));
        let output = home.run(&["ingest"]);
        assert_eq!((output.status, &*output.stderr), (Some(0), ""), "{directory:?}");
        (directory.file_name().unwrap().to_str().unwrap().into(), home)
    })
}

#[test]
#[ignore = "needs ../shared"]
fn real_transcripts_are_mirrored_read_and_restored() {
    for (name, home) in ingest_real_corpora() {
        let (files, tables) = (read_tree(&home.claude_dir), home.dump_tables());
        assert_trees_equal(&home.read_mirror(), &files);
        assert_eq!(home.query_rows("SELECT * FROM problems"), EMPTY, "{name}");
        assert_eq!(home.query_rows("SELECT * FROM unrecognized_records"), EMPTY, "{name}");
        home.clear_claude_dir();
        home.delete_index();
        home.run_ok(&["restore", "--all"]);
        assert_trees_equal(&read_tree(&home.claude_dir), &files);
        assert!(home.ingest().dump_tables() == tables, "{name}");
        home.run_ok(&["check"]);
    }
}

#[test]
#[ignore = "needs ../shared and ccusage"]
fn real_token_totals_agree_with_ccusage() {
    for (name, home) in ingest_real_corpora() {
        // One reply there is written twice, once without its `requestId`. ccusage counts it twice.
        let counted_twice = if name == "happy" { [4, 5, 16_114, 0] } else { [0; 4] };
        let report = run_command_ok(home.build_command("ccusage").args(["daily", "--json", "--offline"]));
        let totals = &serde_json::from_str::<Value>(&report).unwrap()["totals"];
        let names = ["inputTokens", "outputTokens", "cacheCreationTokens", "cacheReadTokens"];
        let expected =
            names.iter().zip(counted_twice).map(|(name, extra)| totals[name].as_i64().unwrap() - extra);
        assert_eq!(
            home.query_rows(TOKEN_TOTALS_SQL),
            [expected.map(|count| count.to_string()).collect::<Vec<_>>().join("|")],
            "{name}"
        );
    }
}

/// If `XA_CORPUS` is set, that larger output of the generator is copied instead of generating one.
#[test]
#[ignore = "needs ../shared and python3"]
fn generated_words_and_tokens_survive_loss_of_source_and_index() {
    let home = Home::new();
    match std::env::var_os("XA_CORPUS") {
        Some(corpus) => copy_tree(corpus.as_ref(), &home.claude_dir),
        None => {
            run_command_ok(
                home.build_command("python3")
                    .arg(get_shared_dir().join("make_transcripts.py"))
                    .arg(&home.claude_dir)
                    .args(["10", "3"]),
            );
        }
    }
    let [needles, truth]: [Value; 2] = ["needles.json", "truth.json"]
        .map(|name| serde_json::from_str(&read_file(&home.claude_dir.join(name))).unwrap());
    let needles = needles.as_array().unwrap();
    assert!(needles.len() >= 20, "the corpus must contain at least 20 of the 30 test words");
    let kinds = ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    for stage in ["with the source", "without it"] {
        home.ingest();
        for needle in needles {
            let mut found = home.search_conversation_ids(&format_cell(&needle["word"]));
            found.dedup();
            assert_eq!(found, [format_cell(&needle["session"])], "{stage}: {needle}");
        }
        assert_eq!(
            home.query_rows(TOKEN_TOTALS_SQL),
            [kinds.map(|kind| format_cell(&truth["tokens"][kind])).join("|")],
            "{stage}"
        );
        let days = home.run_json(&["stats"]);
        for kind in kinds {
            assert_eq!(
                days.iter().map(|day| day[kind].as_i64().unwrap()).sum::<i64>(),
                truth["tokens"][kind]
            );
        }
        let counts = [("sessions", "sessions"), ("tool_calls", "tool_calls"), ("usage", "api_responses")];
        for (table, key) in counts {
            assert_eq!(
                home.query_rows(&format!("SELECT count(*) FROM {table}")),
                [format_cell(&truth[key])],
                "{stage}: {table}"
            );
        }
        assert_eq!(home.query_rows("SELECT * FROM problems"), EMPTY);
        home.clear_claude_dir();
        home.delete_index();
    }
}

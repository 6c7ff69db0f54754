//! A damaged or missing file affects no other file, and a damaged index never repeats rows.

use std::fs;

use crate::support::*;

#[test]
fn missing_or_truncated_file_is_reported_and_others_are_read() {
    let version = "versions/projects/-work-demo/ID.jsonl/1.version";
    let (copy, agent) =
        ("mirror/projects/-work-demo/ID.jsonl", "mirror/projects/-work-demo/ID/subagents/agent-a1.jsonl");
    for (file, is_removed) in [(version, false), (copy, false), (copy, true), (agent, false), (agent, true)] {
        let home = Home::new();
        let transcript = write_full_conversation(&home, 1, "alder");
        write_full_conversation(&home, 2, "birch");
        let rewritten = TranscriptBuilder { ts: T0 + 60.0, ..build_transcript(1, "cedar") }
            .bash("ls")
            .tool_result("damson", false);
        rewritten.save(home.ingest());
        home.ingest().clear_claude_dir();
        let path = home.ingest().state_dir.join(file.replace("ID", &transcript.id));
        // Otherwise the compressed copy would replace the missing plain copy.
        let _ = fs::remove_file(path.with_added_extension("zst"));
        let bytes = fs::read(&path).unwrap();
        if is_removed {
            fs::remove_file(&path).unwrap()
        } else {
            write_file(&path, &bytes[..bytes.len() - 30])
        }

        let name = if file == agent { "agent-a1.jsonl".into() } else { format!("{}.jsonl", transcript.id) };
        let mut subcommands = vec![&["report", "-o", "-"][..], &["export", "--format", "markdown"]];
        if file != agent {
            subcommands.push(&["search", "--regex", "b.r.h"]);
        }
        for subcommand in subcommands {
            let output = home.run(subcommand);
            let expected_status = if subcommand[0] == "search" { 0 } else { 1 };
            assert_eq!(output.status, Some(expected_status), "{file}, {subcommand:?}: {}", output.stderr);
            assert_contains(&output.stdout, "birch");
            assert_contains(&output.stderr, &name);
        }
        home.run_ok(&["info", &transcript.id]);
        if file != copy {
            let output = home.run(&["show", &transcript.id]);
            assert_eq!(output.status, Some(i32::from(file == version)), "{file}");
            assert_contains(&output.stdout, "cedar");
        }
    }
}

#[test]
fn damaged_index_returns_each_row_once_or_fails() {
    const PAGE_SIZE: usize = 8192;
    let home = Home::new();
    for number in 1..=150 {
        build_transcript(number, "alder").save(&home);
    }
    let index = home.ingest().state_dir.join("index.db");
    let (intact, query) = (fs::read(&index).unwrap(), ["query", "--limit", "0", "--json"]);
    let expected = home.run_ok(&query);
    let connection = rusqlite::Connection::open(&index).unwrap();
    let leaf_pages_sql = "SELECT pageno - 1 FROM dbstat WHERE name = 'sessions' AND pagetype = 'leaf'";
    let pages: Vec<u32> = connection
        .prepare(leaf_pages_sql)
        .unwrap()
        .query_map([], |row| row.get(0))
        .unwrap()
        .flatten()
        .collect();
    drop(connection);
    assert!(pages.len() > 2);
    for page in [pages[0], pages[pages.len() / 2], pages[pages.len() - 1]] {
        let mut damaged = intact.clone();
        damaged[page as usize * PAGE_SIZE..][..PAGE_SIZE].fill(0);
        home.delete_index();
        write_file(&index, damaged);
        let output = home.run(&query);
        assert_contains(&output.stderr, "index.db was damaged");
        if output.status == Some(0) {
            assert!(output.stdout == expected, "page {page}");
        } else {
            assert!(expected.starts_with(&output.stdout), "page {page}");
            assert_contains(&output.stderr, "incomplete");
        }
        assert!(home.run_ok(&query) == expected, "page {page}");
    }
}

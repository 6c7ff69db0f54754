//! Token counts, `stats`, and filters on the content of conversations.

use crate::support::*;

#[test]
fn repeated_reply_counts_once_with_largest_usage() {
    let home = Home::new();
    let build_reply = |id: &str, model: &str, output: i64| {
        let usage = json!({"input_tokens": 100, "output_tokens": output, "cache_creation_input_tokens": 7, "cache_read_input_tokens": 9});
        json!({"type": "assistant", "message": {"id": id, "model": model, "content": [], "usage": usage}})
    };
    let parent = TranscriptBuilder::new(2).prompt("alder").entry(build_reply("one", "opus", 2)).save(&home);
    let parent =
        parent.entry(build_reply("one", "opus", 80)).entry(build_reply("one", "opus", 3)).save(home.ingest());
    let progress = json!({"type": "progress", "data": {"message": build_reply("two", "haiku", 1)}});
    let parent = parent.entry(progress).entry(build_reply("three", "<synthetic>", 0)).save(home.ingest());
    let subagent = TranscriptBuilder { id: parent.id.clone(), ..TranscriptBuilder::new(0) }
        .entry(build_reply("two", "haiku", 20));
    write_file(&home.get_sidecar_path(&parent.id, "subagents/agent-a.jsonl"), subagent.to_jsonl());
    let fork = TranscriptBuilder { entries: parent.entries.clone(), ..TranscriptBuilder::new(1) }
        .entry(build_reply("four", "opus", 5))
        .save(&home);
    let usage =
        home.query_rows("SELECT message_id, conversation_id, model, output_tokens FROM usage ORDER BY 1");
    let (parent, fork) = (parent.id, fork.id);
    assert_eq!(
        usage,
        [format!("four|{fork}|opus|5"), format!("one|{parent}|opus|80"), format!("two|{parent}|haiku|20")]
    );
    assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["300|105|21|27"]);
    assert_eq!(home.search_conversation_ids("alder"), [fork, parent], "shared uuids merge nothing");
    home.assert_index_equals_rebuild();
}

/// Archives conversations on Monday 1 June, late on the following Sunday, and on the next Monday.
fn archive_three_conversations() -> Home {
    let home = Home::new();
    let start_at = |number, hours: f64| {
        TranscriptBuilder { ts: T0 + hours * 3600.0, ..TranscriptBuilder::new(number) }.prompt("Go")
    };
    start_at(1, 0.0)
        .bash("cargo test --all")
        .tool_result("Exit code 1", true)
        .reply("Oh.")
        .shutdown_record()
        .save(&home);
    start_at(2, 157.0)
        .tool_call("Edit", json!({"file_path": "/work/demo/src/a_b.rs"}))
        .tool_result("ok", false)
        .save(&home);
    let mut other = start_at(3, 168.0)
        .bash("ls")
        .tool_result("", false)
        .bash("pwd")
        .tool_result("", false)
        .reply("Here.");
    for entry in &mut other.entries {
        (entry["cwd"], entry["gitBranch"]) = (json!("/srv/billing"), json!("fix"));
        entry["message"]["model"] = json!("claude-opus-4");
    }
    other.save(&home);
    home.ingest();
    home
}

#[test]
fn stats_total_by_each_grouping() {
    let home = archive_three_conversations();
    let query_table = |zone: &str, by: &str, filter: &str| {
        let printed =
            run_command_ok(home.build_cli_command(&["stats", "--json", "--by", by, filter]).env("TZ", zone));
        let names =
            [by, "sessions", "tool_calls", "tool_failures", "input_tokens", "output_tokens", "recorded_cost"];
        sort_strings(
            parse_json_lines(&printed)
                .iter()
                .map(|row| names.map(|name| format_cell(&row[name])).join("|"))
                .collect(),
        )
    };
    let tables: [(_, _, _, &[&str]); 8] = [
        (
            "UTC",
            "day",
            "",
            &["2026-06-01|1|1|1|20|10|0.25", "2026-06-07|1|1|0|10|5|", "2026-06-08|1|2|0|30|15|"],
        ),
        ("UTC", "week", "", &["2026-06-01|2|2|1|30|15|0.25", "2026-06-08|1|2|0|30|15|"]),
        ("JST-9", "week", "", &["2026-06-01|1|1|1|20|10|0.25", "2026-06-08|2|3|0|40|20|"]),
        ("UTC", "project", "", &["billing|1|2|0|30|15|", "demo|2|2|1|30|15|0.25"]),
        ("UTC", "model", "", &["claude-opus-4|1|2|0|30|15|", "claude-sonnet-4-5|2|2|1|30|15|0.25"]),
        ("UTC", "tool", "", &["Bash|2|3|1|0|0|", "Edit|1|1|0|0|0|"]),
        ("UTC", "project", "tool=Edit", &["demo|1|1|0|10|5|"]),
        ("UTC", "day", "project=none", &[]),
    ];
    for (zone, by, filter, rows) in tables {
        assert_eq!(query_table(zone, by, filter), rows, "{zone} {by} {filter}");
    }
    home.assert_snapshot("stats_by_day", 0, &["stats"]);
    home.assert_snapshot("stats_by_tool", 0, &["stats", "--by", "tool"]);
}

#[test]
fn stats_accept_two_keys_and_time_window_and_exclude_hidden_sessions() {
    let home = archive_three_conversations();
    let resumed =
        TranscriptBuilder { ts: T0 - 5.0 * DAY, ..TranscriptBuilder::new(4) }.prompt("Go").reply("In May.");
    let resumed = TranscriptBuilder { ts: T0 + 3600.0, ..resumed }.prompt("On").reply("In June.").save(&home);
    let query_table = |arguments: &[&str]| {
        let rows = home.run_json(&[&["stats", "--by", "month,project"], arguments].concat());
        let names = ["month", "project", "sessions", "input_tokens", "cost"];
        Vec::from_iter(rows.iter().map(|row| names.map(|name| format_cell(&row[name])).join("|")))
    };
    let billing = "2026-06|billing|1|30|0.001575";
    assert_eq!(query_table(&[]), ["2026-05|demo|1|10|0.000105", "2026-06|demo|2|40|0.00042", billing]);
    let first_of_june = ["--since", "2026-06-01", "--until", "2026-06-01"];
    assert_eq!(query_table(&first_of_june), ["2026-06|demo|2|30|0.000315"]);
    home.run_ok(&["hide", &resumed.id]);
    assert_eq!(query_table(&first_of_june), ["2026-06|demo|1|20|0.00021"]);
    assert_eq!(query_table(&["--all"]).len(), 3);
    assert_eq!(home.run_json(&["query", "--count-by", "project"])[0]["count"], 2);
    for bad in
        [["--by", "day,day"], ["--by", "day,model,tool"], ["--since", "soon"], ["--since=1d", "--until=2d"]]
    {
        assert_eq!(home.run(&["stats", bad[0], bad[1]]).status, Some(2), "{bad:?}");
    }
}

#[test]
fn totals_are_exact_within_a_quarter_hour_and_between_ingests() {
    let home = Home::new();
    // The replies are at seconds 2, 4 and 5. The first is a tool call.
    let transcript = TranscriptBuilder::new(1)
        .prompt("Go")
        .bash("ls")
        .tool_result("", true)
        .reply("One.")
        .reply("Two.")
        .save(&home);
    home.ingest();
    let query_totals = |since: f64, until: f64| {
        let query =
            xa_archive::StatsQuery { since: Some(T0 + since), until: Some(T0 + until), ..Default::default() };
        let rows = home.open_archive().totals(&query).unwrap();
        Vec::from_iter(rows.iter().map(|row| (row.tool_calls, row.tool_failures, row.output_tokens)))
    };
    assert_eq!(
        [query_totals(0.0, 9.0), query_totals(0.0, 5.0), query_totals(3.0, 9.0)],
        [[(1, 1, 15)], [(1, 1, 10)], [(0, 0, 10)]]
    );
    transcript.bash("pwd").save(&home);
    home.run_ok(&["query"]);
    assert_eq!(query_totals(0.0, 9.0), [(2, 1, 20)]);
    home.assert_index_equals_rebuild();
}

#[test]
fn conversation_on_two_hosts_matches_either_and_counts_once() {
    let home = archive_three_conversations();
    let laptop = home.path().join("laptop");
    copy_tree(&home.claude_dir, &laptop);
    let local_totals = home.run_json(&["stats"]);
    home.import_host("laptop", &laptop);
    for filter in ["", "host=local", "host=laptop"] {
        assert_eq!(home.run_json(&["stats", filter]), local_totals, "{filter}");
    }
    assert_eq!(home.query_rows("SELECT sum(tokens) FROM session_list GROUP BY host"), ["90", "90"]);
}

#[test]
fn sessions_are_filtered_by_tool_calls_and_usage() {
    let home = archive_three_conversations();
    let filters = [
        ("tool=Bash", "31"),
        ("not tool=Bash", "2"),
        ("tool=Edit,Write", "2"),
        ("command~'cargo test'", "1"),
        ("command=ls command=pwd", "3"),
        ("command=cargo", ""),
        ("file~src/a_b.rs", "2"),
        ("file~a%rs", ""),
        ("file=/work/demo/src/a_b.rs", "2"),
        ("tokens>15", "31"),
        ("tokens>=15 tokens<45", "21"),
        ("project=billing branch=fix model~opus", "3"),
        ("title=Oh. recorded_cost>0", "1"),
        ("cost>0.001", "3"),
    ];
    for (filter, numbers) in filters {
        let ids = get_column(&home.run_json(&["query", filter]), "id");
        assert_eq!(ids.iter().map(|id| &id[7..8]).collect::<String>(), numbers, "{filter}");
    }
}

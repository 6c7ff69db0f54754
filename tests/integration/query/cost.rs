//! Prices, the user's price file, and replies and calls with repeated ids.

use crate::support::*;

/// Builds one entry of a reply with `input` input tokens.
fn build_reply_entry(id: &str, model: &str, input: i64, block: Value) -> Value {
    let usage = json!({"input_tokens": input, "output_tokens": 1000});
    json!({"type": "assistant", "message": {"id": id, "model": model, "content": [block], "usage": usage}})
}

fn build_text_block() -> Value {
    json!({"type": "text", "text": "Done."})
}

fn build_call_block(id: &str, command: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}})
}

fn build_result_entry(id: &str, is_error: bool) -> Value {
    let block = json!({"type": "tool_result", "tool_use_id": id, "content": "out", "is_error": is_error});
    json!({"type": "user", "message": {"content": [block]}})
}

/// Writes `transcript` one line at a time, with an ingest after each.
fn ingest_line_by_line(home: &Home, transcript: &TranscriptBuilder) {
    for entry in &transcript.entries {
        append_file(&home.get_transcript_path(&transcript.id), format!("{entry}\n"));
        home.ingest();
    }
}

#[test]
fn unknown_model_is_unpriced_until_price_file_lists_it() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1).prompt("Go").entry(build_reply_entry(
        "a",
        "local-coder",
        2000,
        build_text_block(),
    ));
    transcript
        .entry(build_reply_entry("b", "claude-haiku-4-5", 5000, build_text_block()))
        .shutdown_record()
        .save(home.ingest());
    let query_costs = || home.query_rows("SELECT cost, unpriced_tokens, recorded_cost FROM session_list");
    assert_eq!(query_costs(), ["0.01|3000|0.25"]);
    home.assert_snapshot("stats_with_unpriced_model", 0, &["stats", "--by", "model"]);

    let file = home.state_dir.join("prices.csv");
    write_file(
        &file,
        "\u{feff}# Ours\r\nModel, input, output,\r\n\r\n,,,\r\nLocal-Coder, 100, 50,\r\nclaude-haiku-4-5,2,10\r\n",
    );
    assert_eq!(query_costs(), ["0.27|0|0.25"]);
    write_file(
        &file,
        "model,input,output\r\"local-coder\",100,50\r  # \"Mac\" line ends\rclaude-haiku-4-5,2,10",
    );
    assert_eq!(home.run_json(&["stats"])[0]["cost"], 0.27);
    home.assert_index_equals_rebuild();

    for (invalid_csv, cause) in [
        ("model,input,output\nx,$3,1", "line 2: `input` must be a number"),
        ("model,input,output\nx,-1,1", "line 2: `input` must be a number"),
        ("model,input,output\n\nx,1", "line 3: `output` is missing"),
        ("model,input,output\nx,1,2,5", "line 2: there are 4 values"),
        ("model,input,output\nx,1,2\nx,3,4", "line 3: this model already"),
        ("model,input,output,above\nx,1,2,100", "needs a line with no `above`"),
        ("# a,\"b\r\nmodel,input,output\r\rx,1", "line 4: `output` is missing"),
        ("model,inptu", "line 1: `inptu` is no column"),
    ] {
        write_file(&file, invalid_csv);
        let printed_text = home.run_failing(&["stats"]);
        assert!(printed_text.contains("prices.csv") && printed_text.contains(cause), "{printed_text}");
    }
    let ingest = home.run(&["ingest"]);
    assert!(ingest.status == Some(0) && ingest.stderr.contains("the file is ignored"), "{}", ingest.stderr);
    assert_eq!(query_costs(), ["0.01|3000|0.25"]);
}

#[test]
fn replies_and_calls_with_repeated_id_are_counted_separately() {
    let home = Home::new();
    let build_reply = |input, block| build_reply_entry("relay", "local", input, block);
    let build_conversation = |number| {
        (TranscriptBuilder::new(number).prompt("Go").entry(build_reply(0, build_text_block())))
            .entry(build_reply(100, build_call_block("call_0", "make")))
            .entry(build_result_entry("call_0", true))
            .entry(build_reply(100, build_call_block("call_1", "ls")))
            .entry(build_result_entry("call_1", false))
            .entry(build_reply(200, build_call_block("call_0", "make again")))
            .entry(build_result_entry("call_0", false))
            .prompt("Again")
            .entry(build_reply(200, build_text_block()))
    };
    ingest_line_by_line(&home, &build_conversation(1));
    build_conversation(2).save(&home);
    assert_eq!(
        home.query_rows("SELECT count(*), sum(input_tokens) FROM usage GROUP BY conversation_id"),
        ["3|500"; 2]
    );
    let calls = home.query_rows("SELECT command, is_error FROM tool_calls ORDER BY conversation_id, ts");
    assert_eq!(calls, ["make|1", "ls|0", "make again|0"].repeat(2));
    assert_eq!(home.run_json(&["stats"])[0]["tool_calls"], 6);
    home.assert_index_equals_rebuild();
}

#[test]
fn fork_without_parent_reference_excludes_parent_replies() {
    for (parent, fork) in [(1, 2), (2, 1)] {
        let home = Home::new();
        let parent =
            TranscriptBuilder::new(parent).prompt("Go").bash("ls").tool_result("", false).reply("Done.");
        let mut fork = TranscriptBuilder {
            entries: parent.entries.clone(),
            ts: parent.ts + 500.0,
            ..TranscriptBuilder::new(fork)
        };
        for entry in &mut fork.entries {
            entry["sessionId"] = json!(fork.id);
        }
        let fork = fork.prompt("Otherwise").reply("So.").save(&home);
        let parent = parent.prompt("Thanks").save(home.ingest());
        let rows = home.run_json(&["stats", "--by", "session"]);
        let rows = rows.iter().map(|row| {
            ["session", "tool_calls", "input_tokens"].map(|name| format_cell(&row[name])).join("|")
        });
        assert_eq!(Vec::from_iter(rows), [format!("{}|1|20", parent.id), format!("{}|0|10", fork.id)]);
        home.assert_index_equals_rebuild();
    }
}

#[test]
fn advisors_and_subagents_count_under_their_own_models() {
    let home = Home::new();
    let mut advised = build_reply_entry("a", "claude-sonnet-4-5", 100, build_text_block());
    advised["message"]["usage"]["iterations"] = json!([
        {"type": "message", "input_tokens": 100},
        {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 9000},
    ]);
    let transcript =
        TranscriptBuilder::new(1).prompt("Go").entry(advised.clone()).entry(advised).save(home.ingest());
    let subagent = TranscriptBuilder { id: transcript.id.clone(), ..TranscriptBuilder::new(0) }
        .entry(build_reply_entry("b", "claude-haiku-4-5", 7, build_call_block("c", "ls")));
    write_file(&home.get_sidecar_path(&transcript.id, "subagents/agent-a.jsonl"), subagent.to_jsonl());
    let rows = home.run_json(&["stats", "--by", "model"]);
    let rows = rows
        .iter()
        .map(|row| ["model", "tool_calls", "input_tokens"].map(|name| format_cell(&row[name])).join("|"));
    assert_eq!(
        Vec::from_iter(rows),
        ["claude-opus-4-7|0|9000", "claude-sonnet-4-5|0|100", "claude-haiku-4-5|1|7"]
    );
}

#[test]
#[ignore = "needs ../shared and ccusage"]
fn daily_tokens_and_cost_of_real_corpus_match_ccusage() {
    let (home, extracted) = (Home::new(), tempfile::tempdir().unwrap());
    let corpus = get_shared_dir().join("recall/corpus.tar.xz");
    run_command_ok(home.build_command("tar").arg("-xf").arg(corpus).arg("-C").arg(extracted.path()));
    copy_tree(&extracted.path().join("projects"), &home.claude_dir.join("projects"));
    home.ingest();
    let report = run_command_ok(home.build_command("ccusage").args(["daily", "--json", "--offline"]));
    let expected = serde_json::from_str::<Value>(&report).unwrap()["daily"].as_array().unwrap().clone();
    let mut actual = home.run_json(&["stats"]);
    // That day's transcripts have a space after each colon, and ccusage reads no usage in them.
    actual.retain(|day| !day["cost"].is_null() && day["day"] != "2026-01-30");
    assert!(
        expected.len() > 50 && actual.len() == expected.len(),
        "{} days, not {}",
        actual.len(),
        expected.len()
    );
    for (actual, expected) in actual.iter().zip(expected) {
        let actual_keys = [
            "day",
            "input_tokens",
            "output_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
        ];
        let expected_keys =
            ["period", "inputTokens", "outputTokens", "cacheCreationTokens", "cacheReadTokens"];
        assert_eq!(actual_keys.map(|name| &actual[name]), expected_keys.map(|name| &expected[name]));
        let ratio = actual["cost"].as_f64().unwrap() / expected["totalCost"].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.01, "{actual} {expected}");
    }
}

/// Builds one entry of a reply of `model` with `usage`.
fn build_usage_entry(id: &str, model: &str, usage: Value) -> Value {
    json!({"type": "assistant", "message": {"id": id, "model": model, "content": [build_text_block()], "usage": usage}})
}

#[test]
fn sessions_are_sorted_by_cost_unless_sort_is_given() {
    let build_session = |number, model, input| {
        TranscriptBuilder::new(number).prompt(model).entry(build_reply_entry(
            model,
            model,
            input,
            build_text_block(),
        ))
    };
    let home = archive_transcripts([
        build_session(1, "claude-haiku-4-5", 9000),
        build_session(2, "claude-opus-4-5", 5000),
    ]);
    let list_inputs = |options: &[&str]| {
        get_column(&home.run_json(&[&["stats", "--by", "session"], options].concat()), "input_tokens")
    };
    assert_eq!(list_inputs(&[]), ["5000", "9000"]);
    assert_eq!(list_inputs(&["--sort", "-tokens", "--limit", "1"]), ["9000"]);
    assert_eq!(list_inputs(&["--sort", "cost"]), ["9000", "5000"]);
    home.assert_snapshot("stats_by_session_with_limit", 0, &["stats", "--by", "session", "--limit", "1"]);
}

#[test]
fn recorded_cost_is_shown_for_unpriced_model() {
    let reply = build_reply_entry("a", "local-coder", 2000, build_text_block());
    let home = archive_transcripts([TranscriptBuilder::new(1).prompt("Go").entry(reply).shutdown_record()]);
    for arguments in [&["info"][..], &["stats", "--by", "session"], &["query", "--sort", "cost"]] {
        assert_contains(&home.run_ok(arguments), "$0.25 recorded");
    }
}

#[test]
fn only_billed_attempts_before_fallback_count() {
    let build_attempt = |kind, model, output| json!({"type": kind, "model": model, "input_tokens": 100_000, "output_tokens": output});
    let build_entry = |id, declined_output| {
        let iterations = [
            build_attempt("message", "claude-opus-5-5", declined_output),
            build_attempt("fallback_message", "claude-opus-4-8", 0),
        ];
        build_usage_entry(id, "claude-opus-4-8", json!({"input_tokens": 100_000, "iterations": iterations}))
    };
    let home = archive_transcripts([TranscriptBuilder::new(1)
        .prompt("Go")
        .entry(build_entry("a", 1000))
        .entry(build_entry("b", 0))]);
    assert_eq!(
        home.query_rows("SELECT round(sum(cost), 2) FROM usage GROUP BY message_id ORDER BY 1"),
        ["0.5", "0.92"]
    );
}

#[test]
fn codex_service_tier_applies_to_later_replies() {
    let home = Home::new();
    let mut rollout = Rollout::new(1);
    for tier in [json!("priority"), json!("flex"), Value::Null] {
        let settings = json!({"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}});
        rollout = rollout.event(settings).turn("Go", "Done.", 100_060);
    }
    rollout.save(&home);
    assert_eq!(
        home.ingest().query_rows("SELECT round(cost, 4) FROM usage ORDER BY ts"),
        ["1.25", "0.25", "0.5"]
    );
}

#[test]
fn info_explains_cost_by_kind_subagent_and_cache_rewrite() {
    let home = Home::new();
    let build_entry = |id, written, read| {
        let usage = json!({"output_tokens": 1000, "cache_creation_input_tokens": written, "cache_read_input_tokens": read});
        build_usage_entry(id, "claude-opus-4-5", usage)
    };
    let mut transcript = TranscriptBuilder::new(1)
        .prompt("Go")
        .entry(build_entry("a", 100_000, 0))
        .entry(build_entry("b", 50_000, 100_000));
    transcript.ts += 7200.0;
    let transcript =
        transcript.prompt("More").entry(build_entry("c", 160_000, 0)).shutdown_record().save(&home);
    write_subagent(
        &home,
        &transcript,
        1,
        "Survey",
        &TranscriptBuilder::new(2).entry(build_entry("d", 180_000, 0)),
    );
    home.ingest().assert_snapshot("info_with_cost_breakdown", 0, &["info", &transcript.id]);
    let expected = json!({"peak_context_tokens": 160_000, "cache_rewrites": [{"tokens": 160_000, "cost": 1.0}],
        "cache_read": {"tokens": 100_000, "cost": 0.05}, "subagents": [{"id": "a1", "tokens": 181_000}]});
    assert_json_includes(&home.fetch_info(&transcript.id)["cost_breakdown"], expected);
}

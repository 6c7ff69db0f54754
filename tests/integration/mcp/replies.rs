//! The size and content of MCP replies: sorting, totals, diffs and limits.

use strum::VariantNames;
use xa_archive::Field;

#[cfg(target_os = "linux")]
use crate::lifecycle::limits::{add_codex_limits, build_recent_rollout};
use crate::support::*;

/// Lists the names of the fields in `value`, at any depth, whose values are Unix times.
fn list_unix_time_fields(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(list_unix_time_fields).collect(),
        Value::Object(fields) => {
            let times = fields.iter().filter(|(_, value)| value.as_f64() > Some(1e9));
            times
                .map(|(name, _)| name.clone())
                .chain(fields.values().flat_map(list_unix_time_fields))
                .collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn replies_have_no_unix_times_bookkeeping_or_repeated_ids() {
    let transcripts = (1..=20).map(|number| {
        let transcript = TranscriptBuilder::new(number).prompt(&format!("Prune pear tree {number}"));
        transcript.write_call("/work/demo/plan", None, "pear\n").reply("The pear is pruned.")
    });
    let home = archive_transcripts(transcripts);
    let mut client = McpClient::start(&home, &[]);
    let listed = client.call_tool_ok("list_sessions", json!({})).to_string();
    assert!(listed.len() < 7500 && listed.matches(FIRST_ID).count() == 1, "{listed}");
    for (tool, arguments) in [
        ("list_sessions", json!({"sort": "-last_activity"})),
        ("diagnose", json!({"session": FIRST_ID})),
        ("search", json!({"text": "pear"})),
        ("read_conversation", json!({"session": FIRST_ID})),
        ("file_history", json!({"path": "/work/demo/plan"})),
    ] {
        let reply = client.call_tool_ok(tool, arguments);
        assert_eq!(list_unix_time_fields(&reply), [""; 0], "{tool}");
        for text in ["session_id", "pane_log_bytes", "\"local\"", "[]", "call_id", "\"hidden\""] {
            assert!(!reply.to_string().contains(text), "{tool} has {text}: {reply}");
        }
    }
}

#[test]
fn time_of_search_hit_locates_its_step_and_result_names_its_call() {
    let transcript = TranscriptBuilder::new(1).prompt("Look").bash("ls").tool_result("medlar", false);
    let home = archive_transcripts([transcript.reply("Done.")]);
    let mut client = McpClient::start(&home, &[]);
    let hit = client.call_tool_ok("search", json!({"text": "medlar"}))["hits"][0].clone();
    let arguments = json!({"session": hit["conversation_id"], "at": hit["ts"], "limit": 1});
    assert_eq!(
        client.call_tool_ok("read_conversation", arguments)["steps"],
        json!([{"number": 2, "kind": "tool_result", "ts": expect_str(&hit["ts"]), "text": "medlar", "call": 1}])
    );
}

#[test]
fn sorted_sessions_and_totals_match_subcommands() {
    let home = archive_three_hosts();
    let mut client = McpClient::start(&home, &[]);
    for sort in ["-tokens", "created", "duration:desc"] {
        let sessions = client.fetch_all_pages("list_sessions", "sessions", json!({"sort": sort, "limit": 2}));
        assert_eq!(get_column(&sessions, "id"), get_column(&home.run_json(&["query", "--sort", sort]), "id"));
    }
    for by in ["project", "session", "day,model"] {
        let arguments = json!({"by": by, "sort": "-tokens", "filter": "host!=ci", "limit": 2});
        let groups = client.fetch_all_pages("stats", "groups", arguments.clone());
        let expected = home.run_json(&["stats", "host!=ci", "--by", by, "--sort", "-tokens"]);
        for name in by.split(',').chain(["sessions", "tool_calls", "output_tokens"]) {
            assert_eq!(get_column(&groups, name), get_column(&expected, name), "{name} by {by}");
        }
        let total = client.call_tool_ok("stats", arguments)["total"].clone();
        for name in ["sessions", "tokens", "tool_calls"] {
            assert_eq!(total[name], groups.iter().map(|group| group[name].as_i64().unwrap()).sum::<i64>());
        }
        assert_eq!(client.call_tool_ok("stats", json!({"by": "tool", "filter": "host!=ci"}))["total"], total);
    }
}

#[test]
fn diff_is_paged_and_notes_a_change_that_masking_hides() {
    let (old_secret, new_secret) = ("hK7pQ2vX9mB4tR8wZ3nC", "Zq8vLm2Xw9Rt4Kp7aa3B");
    let settings = format!("DB_PASSWORD={old_secret}\n");
    let transcript = TranscriptBuilder::new(1)
        .prompt("Rotate it")
        .edit_call("/work/demo/.env", Some(&settings), old_secret, new_secret)
        .write_call("/work/demo/Makefile", None, &"\tprune\n".repeat(2000));
    let home = archive_transcripts([transcript]);
    let fetch_diff = |options: &[&str]| {
        let mut client = McpClient::start(&home, options);
        let first = client.call_tool_ok("diff", json!({"session": FIRST_ID}));
        let rest = client.call_tool_ok("diff", json!({"session": FIRST_ID, "offset": first["next_offset"]}));
        assert_eq!(rest["next_offset"], Value::Null);
        [&first, &rest].map(|page| expect_str(&page["diff"])).concat()
    };
    assert_eq!(fetch_diff(&["--no-redact"]), home.run_ok(&["show", FIRST_ID, "--diff"]));
    let masked = fetch_diff(&[]);
    assert_contains_all(&masked, &["# .env: only a masked secret changed\n--- /dev/null", "+\tprune"]);
    assert!(!masked.contains(old_secret) && !masked.contains(new_secret));
}

#[cfg(target_os = "linux")]
#[test]
fn status_has_usage_limits() {
    let home = Home::with_ingested_log(&[]);
    add_codex_limits(
        build_recent_rollout(1, 60.0).turn("Task", "Done.", 1000),
        45.0,
        xa_archive::now().round() + 3600.0,
    )
    .save(&home);
    let reply = McpClient::start(&home, &[]).call_tool_ok("status", json!({}));
    assert_eq!(list_unix_time_fields(&reply), [""; 0]);
    assert_json_includes(
        &reply["limits"][0],
        json!({"agent": "codex", "window_minutes": 300, "used_percent": 45.0}),
    );
    assert!(reply["limits"][0]["resets_at"].is_string());
}

#[test]
fn filter_parameter_describes_every_field() {
    let listed = McpClient::start(&Home::new(), &[]).request("tools/list", json!({}));
    let tool =
        listed["result"]["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "list_sessions");
    let description = expect_str(&tool.unwrap()["inputSchema"]["properties"]["filter"]["description"]);
    for name in Field::VARIANTS {
        assert!(description.contains(&format!("\n{name}: ")), "{name}");
    }
    assert!(description.contains("oom_killed"));
}

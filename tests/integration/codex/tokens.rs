//! Token counts, with the same columns and meaning as for Claude Code.

use crate::support::*;

const TOKENS_BY_CONVERSATION_SQL: &str =
    "SELECT sum(input_tokens + cache_read_input_tokens), sum(output_tokens), group_concat(DISTINCT model)
    FROM usage GROUP BY conversation_id ORDER BY conversation_id";

/// Returns input tokens, output tokens and model by conversation. Asserts that they are the same when each
/// line is ingested separately.
fn query_token_totals(rollouts: &[&Rollout]) -> Vec<String> {
    let (batch_home, incremental_home) = (Home::new(), Home::new());
    for rollout in rollouts {
        rollout.save(&batch_home);
        for count in 0..=rollout.lines.len() {
            write_file(
                &incremental_home.get_codex_dir().join(rollout.get_relative_path()),
                format_json_lines(&rollout.lines[..count]),
            );
            let config =
                xa_archive::ArchiveConfig::new(&incremental_home.claude_dir, &incremental_home.state_dir);
            let config = config.with_codex_dir(Some(incremental_home.get_codex_dir())).unwrap();
            xa_archive::Archive::open(config).unwrap().ingest().unwrap();
        }
    }
    assert_eq!(
        incremental_home.query_rows(TOKENS_BY_CONVERSATION_SQL),
        batch_home.ingest().query_rows(TOKENS_BY_CONVERSATION_SQL)
    );
    batch_home.query_rows(TOKENS_BY_CONVERSATION_SQL)
}

#[test]
fn killed_turn_counts_response_missing_from_running_total() {
    let killed = Rollout::new(1)
        .turn("One", "Yes", 1000)
        .prompt("Two")
        .exec_script("call_1", "sleep 9")
        .usage_record(2000);
    let resumed = killed.begin_turn().token_count(2000).reply("Back").usage_record(3000).token_count(3000);
    assert_eq!(query_token_totals(&[&resumed]), ["6000|150|gpt-5.5"]);
}

#[test]
fn legacy_running_total_counts_deltas_alongside_usage_records() {
    let legacy = Rollout::legacy(1).turn("One", "Yes", 1000).token_count(1000).turn("Two", "Yes", 2000);
    let mixed = legacy.prompt("Three").token_count(2000).reply("Yes").usage_record(4000).token_count(4000);
    assert_eq!(query_token_totals(&[&mixed.turn("Four", "Yes", 8000)]), ["15000|200|gpt-5.5"]);
}

#[test]
fn fork_excludes_parent_tokens() {
    let parent = Rollout::legacy(1).turn("One", "Yes", 1000).turn("Two", "Yes", 2000);
    let copy = Rollout::with_metadata(2, true, json!({"forked_from_id": parent.id}))
        .copy_history(&parent)
        .turn("Three", "No", 4000);
    let linked = Rollout::with_metadata(
        3,
        false,
        json!({"forked_from_id": parent.id, "history_base": {"thread_id": parent.id}}),
    )
    .add_to_total(3000)
    .begin_turn()
    .token_count(3000)
    .turn("Four", "No", 8000);
    assert_eq!(
        query_token_totals(&[&parent, &copy, &linked]),
        ["3000|100|gpt-5.5", "4000|50|gpt-5.5", "8000|50|gpt-5.5"]
    );
}

#[test]
fn stats_include_and_price_both_agents() {
    let home = Home::new();
    build_transcript(1, "alder").save(&home);
    Rollout::new(1).turn("One", "Yes", 1000).save(&home);
    let by_agent = home.ingest().run_json(&["stats", "--by", "agent"]);
    assert_eq!(sort_strings(get_column(&by_agent, "agent")), ["claude", "codex"]);
    let codex = by_agent.iter().find(|row| row["agent"] == "codex").unwrap();
    assert_eq!(
        [&codex["sessions"], &codex["input_tokens"], &codex["cache_read_input_tokens"]],
        [1, 600, 400]
    );
    // 600 tokens at $5, 400 at $0.50 and 50 at $30 per million.
    assert_eq!(codex["cost"], 0.0047);
}

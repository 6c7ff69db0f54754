//! Token counts in rollouts of the real Codex, compared with what its mock API served.

use crate::support::*;

/// `XA_CODEX_CAPTURES` is the `--out` directory of `shared/agents-lab/run.py`.
#[test]
#[ignore = "needs captures of the real Codex"]
fn token_counts_match_every_capture() {
    let root = std::env::var_os("XA_CODEX_CAPTURES")
        .map_or_else(|| get_shared_dir().join("agents-lab/captures"), Into::into);
    let mut checked_count = 0;
    for file in walkdir::WalkDir::new(&root).max_depth(3).into_iter().flatten() {
        if file.file_name() != "truth.json" {
            continue;
        }
        let Ok(truth) = serde_json::from_str::<Value>(&read_file(file.path())) else { continue };
        // The terminal scenario lists no runs, so it has no expected tokens.
        if !truth["agent"].as_str().unwrap().starts_with("codex") || truth["runs"] == json!([]) {
            continue;
        }
        let home = Home::new();
        for stage in ["files", "resumed", "migrated"].map(|name| file.path().with_file_name(name)) {
            if stage.is_dir() {
                copy_tree(&stage, &home.get_codex_dir());
                home.ingest();
            }
        }
        // These scenarios have further runs after their files were captured.
        let captured_runs = match truth["scenario"].as_str().unwrap() {
            "fork" | "migrate" => 2,
            "restore" => 3,
            "aged" => 4,
            _ => usize::MAX,
        };
        let runs = truth["runs"].as_array().unwrap().iter().take(captured_runs);
        let served = runs.flat_map(|run| run["served"].as_array().unwrap());
        let billed = served.filter(|reply| reply["status"] == 200 && reply["side"] == false);
        let format_row = |reply: &Value| format!("{}|400|50|1", reply["input"].as_i64().unwrap() - 400);
        let usage_sql =
            "SELECT input_tokens, cache_read_input_tokens, output_tokens, cost > 0 FROM usage ORDER BY 1";
        assert_eq!(home.query_rows(usage_sql), Vec::from_iter(billed.map(format_row)), "{:?}", file.path());
        assert_eq!(home.query_rows("SELECT * FROM unrecognized_records"), EMPTY, "{:?}", file.path());
        home.assert_index_equals_rebuild();
        checked_count += 1;
    }
    assert!(checked_count > 0, "there is no capture of Codex in {root:?}");
}

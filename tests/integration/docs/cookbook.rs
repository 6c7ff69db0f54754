//! Runs each query of `docs/cookbook.md`.

use crate::support::*;

const COOKBOOK: &str = include_str!("../../../docs/cookbook.md");

/// The rows of each query, in the order of the page.
const EXPECTED_ROWS: [&[&str]; 8] = [
    &["run-died|abrupt|Bash|cargo build --release"],
    &["run-died|/work/demo/src/lib.rs|2", "run-starved|/work/demo/load.py|1"],
    &["python load.py|137|1"],
    &["run-died|Speed up the build", "run-starved|Load the data"],
    &["cargo test|2|1|1", "python load.py|1|1|137"],
    &["2026-06-01|claude-sonnet-4-5|10|50|150|0.001"],
    &["00000004-0000-4000-8000-000000000000|Tell me of alder|2026-06-01"],
    &["local|projects/-work-demo/00000004-0000-4000-8000-000000000000.jsonl|1|0"],
];

fn create_cookbook_archive() -> Home {
    let home = Home::new();
    let add_edit = |transcript: TranscriptBuilder, file: &str, is_error| {
        transcript.tool_call("Edit", json!({"file_path": format!("{CWD}/{file}")})).tool_result("", is_error)
    };
    let killed = add_edit(
        add_edit(TranscriptBuilder::new(1).prompt("Hello").prompt("Speed up the build"), "src/lib.rs", false),
        "src/lib.rs",
        false,
    );
    let killed = add_edit(killed, "refused.rs", true).bash("cargo build --release").save(&home);
    home.log_ended_session("died", &killed, "abrupt", "Compiling");
    // An edit by a later session of the same conversation must not be attributed to the ended session.
    add_edit(TranscriptBuilder { ts: T0 + 7200.0, ..killed }.prompt("Carry on"), "later.rs", false)
        .save(&home);
    let out_of_memory = add_edit(TranscriptBuilder::new(2).prompt("Load the data"), "load.py", false);
    let out_of_memory =
        out_of_memory.bash("python load.py").tool_result("Exit code 137\nKilled", true).save(&home);
    home.log_ended_session("starved", &out_of_memory, "oom_killed", "Exit code 137\nKilled");
    let finished =
        TranscriptBuilder::new(3).prompt("Test it").bash("cargo test").tool_result("Exit code 1", true);
    let finished = add_edit(finished, "fine.rs", false)
        .bash("cargo test")
        .tool_result("ok", false)
        .shutdown_record()
        .save(&home);
    home.log_ended_session(
        "fine",
        &finished,
        "clean_exit",
        &format!("Resume this session with:\r\nclaude --resume {}\r\n", finished.id),
    );
    let deleted = TranscriptBuilder::new(4).prompt("Tell me of alder");
    write_file(&home.get_transcript_path(&deleted.id), format!("torn\n{}", deleted.to_jsonl()));
    std::fs::remove_file(home.ingest().get_transcript_path(&deleted.id)).unwrap();
    home.ingest();
    home
}

fn assert_rows(run: impl Fn(&Home, &str) -> Vec<String>) {
    let home = create_cookbook_archive();
    let queries: Vec<&str> =
        COOKBOOK.split("```sql\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert_eq!(queries.len(), EXPECTED_ROWS.len());
    for (query, rows) in queries.into_iter().zip(EXPECTED_ROWS) {
        assert_eq!(run(&home, query), rows, "{query}");
    }
}

#[test]
fn each_query_returns_expected_rows() {
    assert_rows(Home::query_rows);
}

#[test]
#[ignore = "needs sqlite3"]
fn each_query_returns_expected_rows_in_stock_sqlite3() {
    assert_rows(|home, query| {
        let printed = run_command_ok(
            home.build_command("sqlite3").arg("-readonly").arg(home.state_dir.join("index.db")).arg(query),
        );
        printed.lines().map(Into::into).collect()
    });
}

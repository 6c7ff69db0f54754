//! A seeded property: a value that one conversation reveals as a secret appears in no output, wherever else it
//! occurs.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::accuracy::{contains_part, generate_value, load_cases};
use crate::support::*;

const QUOTING_NUMBER: u32 = 900;
const WRITTEN_PATH: &str = "/work/demo/summary";
const POSITION_COUNT: usize = 9;

/// Adds a turn to `transcript` that has `value` with nothing to identify it, at the `position` of that index.
fn add_bare_value(transcript: TranscriptBuilder, position: usize, value: &str) -> TranscriptBuilder {
    let text = format!("needle took {value} badly");
    match position {
        0 => transcript.prompt(&text),
        1 => transcript.reply(&text),
        2 => transcript.block(json!({"type": "thinking", "thinking": text}), "tool_use"),
        3 => transcript.bash(&format!("./open {value}")).tool_result("ok", false),
        4 => transcript.bash("./inspect").tool_result(&text, true),
        5 => transcript
            .tool_call("mcp__notes__add", json!({"notes": [{"body": text}]}))
            .tool_result("ok", false),
        6 => transcript
            .tool_call("Write", json!({"file_path": "/work/demo/notes", "content": text}))
            .tool_result("Written", false),
        7 => transcript
            .bash("./inspect")
            .tool_result(&format!("needle {}\n{} badly", &value[..7], &value[7..]), false),
        _ => transcript.reply(&format!("needle {}", json!(json!({"body": text}).to_string()))),
    }
}

/// Returns every output that shows the session `id`, and only that session.
fn collect_outputs(home: &Home, id: &str, options: &[&str]) -> Vec<(&'static str, String)> {
    let run = |arguments: &[&str]| home.run_ok(&[arguments, options].concat());
    let filter = format!("id={id}");
    run(&["export", &filter, "--format", "parquet", "-o", "tables"]);
    let mut client = McpClient::start(home, options);
    let requests = [
        ("list_sessions", json!({"filter": filter})),
        ("diagnose", json!({"session": id})),
        ("brief", json!({"session": id})),
        ("search", json!({"text": "needle", "filter": filter, "exact": true})),
        ("read_conversation", json!({"session": id, "limit": 100})),
        ("status", json!({})),
        ("stats", json!({"filter": filter, "by": "session"})),
        ("diff", json!({"session": id})),
        ("file_history", json!({"path": WRITTEN_PATH})),
        ("file_history", json!({"path": WRITTEN_PATH, "version": 1})),
        ("file_history", json!({"path": WRITTEN_PATH, "line": 2})),
    ];
    let mut outputs =
        Vec::from(requests.map(|(tool, request)| (tool, client.call_tool_ok(tool, request).to_string())));
    outputs.extend([
        ("report", run(&["report", "--session", id, "-o", "-"])),
        ("markdown", run(&["export", &filter, "--format", "markdown"])),
        ("jsonl", run(&["export", &filter, "--format", "jsonl"])),
        ("parquet", format!("{:?}", read_parquet_rows(&home.path().join("tables")))),
    ]);
    outputs
}

#[test]
fn masked_value_appears_in_no_output() {
    // A six-digit code is masked only where it is found.
    let cases = Vec::from_iter(load_cases("secrets").into_iter().filter(|case| case.value != "digits"));
    let plants = prop::collection::vec((0..cases.len(), any::<u32>(), 0..POSITION_COUNT), 12..24);
    let config = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&plants, |plants| {
        let home = Home::new();
        let values = Vec::from_iter(
            plants.iter().map(|(index, seed, _)| generate_value(&cases[*index].value, &seed.to_string())),
        );
        // The title is cut inside the first value.
        let mut quoting = TranscriptBuilder::with_age(QUOTING_NUMBER, 3600.0).prompt(&format!(
            "{} {} badly",
            "n".repeat(60),
            values[0]
        ));
        quoting = quoting.write_call(WRITTEN_PATH, None, &format!("needle\n{}\n", values.join(" badly\n")));
        for (number, ((index, _, position), value)) in (1..).zip(plants.iter().zip(&values)) {
            cases[*index].build_transcript(number, value).save(&home);
            quoting = add_bare_value(quoting, *position, value);
        }
        // `status` lists it because it is recent and unfinished.
        let id = quoting.api_error("rate_limit", 429, "Limit reached").save(&home).id;
        home.ingest().run_ok(&["label", &id, &values[1]]);
        for (name, output) in collect_outputs(&home, &id, &["--no-redact"]) {
            prop_assert!(values.iter().any(|value| contains_part(&output, value)), "{name} shows no value");
        }
        for (name, output) in collect_outputs(&home, &id, &[]) {
            for ((index, _, position), value) in plants.iter().zip(&values) {
                prop_assert!(
                    !contains_part(&output, value),
                    "{name} shows {value} of {} at {position}",
                    cases[*index].name
                );
            }
        }
        Ok(())
    });
    if let Err(error) = result {
        panic!("{error}");
    }
}

//! DuckDB and ClickHouse read exported tables, and agree with `sqlite3` on the index and with `stats`.

use super::TABLES;

use crate::support::*;

/// Builds queries for the row count of every table and host, and for the tokens and first timestamp of each
/// month.
fn build_queries(source: fn(&str) -> String, month: &str, seconds: &str) -> Vec<String> {
    let build_count_query = |table: &&str| {
        format!("SELECT '{table}', host, count(*) FROM {} GROUP BY 2 ORDER BY 2", source(table))
    };
    let tokens = format!(
        "SELECT {month}, sum(input_tokens), sum(output_tokens), CAST(min({seconds}) AS INTEGER) FROM {} GROUP BY 1 ORDER BY 1",
        source("usage")
    );
    TABLES.iter().map(build_count_query).chain([tokens]).collect()
}

/// Exports three hosts to `out`. Returns the home and the output of `sqlite3` for the same queries.
fn export_three_hosts() -> (Home, String) {
    let home = archive_three_hosts();
    home.run_ok(&["export", "--format", "parquet", "-o", "out"]);
    let queries = build_queries(str::to_owned, "strftime('%Y-%m', ts, 'unixepoch')", "ts");
    let expected = run_command_ok(home.build_command("sqlite3").arg(".xa/index.db").args(queries));
    assert!(expected.contains("sessions|ci|2\nsessions|laptop|2\nsessions|local|2\n"), "{expected}");
    (home, expected)
}

fn run_duckdb(home: &Home, queries: &[String]) -> String {
    let settings = "SET autoinstall_known_extensions = false";
    run_command_ok(home.build_command("duckdb").args([
        "-list",
        "-noheader",
        "-c",
        settings,
        "-c",
        &queries.join(";"),
    ]))
}

fn run_clickhouse(home: &Home, queries: &[String]) -> String {
    let script = get_repository_path("tests/outputs/clickhouse_sql.py");
    run_command_ok(home.build_command("python3").arg(script).args(queries))
}

#[test]
#[ignore = "needs sqlite3 and duckdb on PATH"]
fn duckdb_agrees_with_sqlite() {
    let (home, expected) = export_three_hosts();
    let queries = build_queries(|table| format!("'out/{table}/*/*/*.parquet'"), "month", "epoch(ts)");
    assert_eq!(run_duckdb(&home, &queries), expected);
}

#[test]
#[ignore = "needs sqlite3, and a python3 on PATH that has chdb"]
fn clickhouse_agrees_with_sqlite() {
    let (home, expected) = export_three_hosts();
    let queries =
        build_queries(|table| format!("file('out/{table}/*/*/*.parquet')"), "month", "toUnixTimestamp(ts)");
    assert_eq!(run_clickhouse(&home, &queries), expected);
}

/// Creates two ingested homes that share a conversation, which the second has continued. A gateway has given two
/// of its replies one id.
fn create_overlapping_homes() -> [Home; 2] {
    let build_shared = || TranscriptBuilder::new(1).prompt("Prune the pears").reply("Done.");
    let mut continued = build_shared().prompt("And the plums").reply("Done.").prompt("Thanks").reply("Yes.");
    for index in [3, 5] {
        continued.entries[index]["message"]["id"] = "msg_1".into();
        continued.entries[index]["message"]["model"] = "claude-haiku-4-5".into();
    }
    [archive_transcripts([build_shared(), build_transcript(2, "alder")]), archive_transcripts([continued])]
}

/// Asserts that the manual's queries, with `glob` as the path of `usage`, give the totals of `stats` in `home`.
fn assert_manual_queries_equal_stats(home: &Home, glob: &str) {
    let parse_row = |line: &str| {
        let (model, numbers) = line.split_once('|').unwrap();
        (model.to_owned(), Vec::from_iter(numbers.split('|').map(|number| number.parse::<f64>().unwrap())))
    };
    let columns =
        ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "cost"];
    let mut expected = Vec::new();
    for row in home.run_json(&["stats", "--by", "model", "--sort", "name"]) {
        let numbers = columns.map(|column| (row[column].as_f64().unwrap() * 1e6).round() / 1e6);
        expected.push((format_cell(&row["model"]), numbers.to_vec()));
    }
    assert_eq!((expected.len(), expected[0].1[0]), (2, 20.0));
    let page =
        read_file(&get_repository_path("docs/export.md")).replace("warehouse/usage/*/*/*.parquet", glob);
    let find_query = |engine| [page.split_once(engine).unwrap().1.split_once("```").unwrap().0.to_owned()];
    for output in
        [run_duckdb(home, &find_query("-- DuckDB")), run_clickhouse(home, &find_query("-- ClickHouse"))]
    {
        assert_eq!(Vec::from_iter(output.lines().map(parse_row)), expected);
    }
}

#[test]
#[ignore = "needs duckdb, and a python3 on PATH that has chdb"]
fn manual_queries_count_each_reply_of_two_exports_once() {
    let homes = create_overlapping_homes();
    for (home, name) in homes.iter().zip(["desk", "laptop"]) {
        home.run_ok(&["export", "--format", "parquet", "--as-host", name, "-o", name]);
    }
    copy_tree(&homes[1].path().join("laptop"), &homes[0].path().join("laptop"));
    homes[0].import_host("laptop", &homes[1].state_dir);
    assert_manual_queries_equal_stats(&homes[0], "*/usage/*/*/*.parquet");
}

#[test]
#[ignore = "needs duckdb, and a python3 on PATH that has chdb"]
fn manual_queries_on_synced_tables_equal_stats() {
    let homes = create_overlapping_homes();
    let store = homes[0].path().join("store");
    for (home, name) in [(&homes[1], "laptop"), (&homes[0], "desk")] {
        home.run_ok(&["sync", store.to_str().unwrap(), "--host", name, "--no-encrypt", "--tables"]);
    }
    let glob = "tables/*/usage/*.parquet";
    assert_contains(&read_file(&get_repository_path("docs/fleets.md")), glob);
    assert_manual_queries_equal_stats(&homes[0], &format!("store/{glob}"));
}

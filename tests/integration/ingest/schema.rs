//! The index has one schema, and an index with an earlier schema is rebuilt.

use std::assert_matches;

use crate::support::*;

fn read_schema(home: &Home) -> Vec<String> {
    let connection = home.open_index();
    let mut listed =
        connection.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name").unwrap();
    listed.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn no_subcommand_changes_schema() {
    let empty =
        Home::with_ingested_log(&[build_created_event("a", "pear", 0.0), build_gone_event("a", "abrupt")]);
    empty.ingest();
    // Long enough for the indexes to be built after the rows.
    let build_events = |number| {
        [
            build_created_event(&format!("s{number}"), "quince", 0.0),
            build_gone_event(&format!("s{number}"), "abrupt"),
        ]
    };
    let home = Home::with_ingested_log(&(0..8000).flat_map(build_events).collect::<Vec<_>>());
    let transcript = build_idle_transcript().save(&home);
    let subcommands: [&[&str]; 8] = [
        &["ingest"],
        &["query", "--sort", "gone"],
        &["info", "s7"],
        &["show", &transcript.id],
        &["search", "hello"],
        &["stats"],
        &["report", "id=s7", "-o", "report.html"],
        &["check"],
    ];
    for subcommand in subcommands {
        assert_matches!(home.run(subcommand).status, Some(0 | 1), "{subcommand:?}");
        assert_eq!(read_schema(&home), read_schema(&empty), "{subcommand:?}");
    }
}

#[test]
fn index_of_first_release_is_rebuilt() {
    let home =
        Home::with_ingested_log(&[build_created_event("a", "pear", 0.0), build_gone_event("a", "abrupt")]);
    let current = read_schema(&home);
    let first = "DELETE FROM refinery_schema_history WHERE version > 1; PRAGMA user_version = 1; DROP TABLE directories";
    home.open_index().execute_batch(first).unwrap();
    assert_eq!(home.list_session_ids(), ["a"]);
    assert_eq!(read_schema(&home), current);
}

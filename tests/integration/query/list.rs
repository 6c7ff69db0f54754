//! The output of `query` and `sql`.

use crate::support::*;

#[test]
fn abbreviated_id_from_table_works_in_filter() {
    let home = create_sample_home();
    let table = home.run_ok(&["query", "host=local"]);
    for id in table.lines().skip(1).filter_map(|row| row.split(' ').next()) {
        assert_eq!(home.run_json(&["query", &format!("id={id}")]).len(), 1, "{id}");
    }
    assert_eq!(table.lines().count(), 9);
}

/// Runs `command` in a terminal of `columns` columns, and returns the screen.
fn run_on_terminal(home: &Home, columns: u32, command: &str) -> String {
    home.start_tmux();
    let _ = std::fs::remove_file(home.path().join("done"));
    let command = format!("{command}; echo END; echo > done; exec sleep 600");
    let target = home.run_tmux(&["new-session", "-dP", "-x", &columns.to_string(), "-y", "50", &command]);
    let capture_screen = || home.run_tmux(&["capture-pane", "-peJ", "-t", &target]);
    wait_until("the output", || capture_screen().contains("END"));
    capture_screen()
}

#[test]
fn table_fits_terminal_width_and_uses_colour() {
    let long = merge_json(
        build_created_event(SESSION_A, &"long name ".repeat(30), 0.0),
        json!({"cwd": format!("/{}", "p".repeat(90))}),
    );
    let home = Home::with_ingested_log(&[long, build_gone_event(SESSION_A, "oom_killed")]);
    for columns in [40, 80, 120] {
        let screen = run_on_terminal(&home, columns, r#"NO_COLOR=1 "$XA""#);
        assert!(screen.lines().all(|line| line.trim_end().chars().count() <= columns as usize), "{screen}");
        assert!(screen.contains(SESSION_A) && !screen.contains("\x1b[3"), "{screen}");
    }
    assert_contains_all(&run_on_terminal(&home, 120, r#""$XA""#), &["memory", "\x1b[3"]);
}

#[test]
fn table_shows_titles_sort_column_and_empty_session_count() {
    let home = Home::new();
    let title = "Make the importer of invoices accept dates with no year in them";
    TranscriptBuilder::with_age(1, 9000.0).prompt(title).reply("Done.").save(&home);
    TranscriptBuilder::with_age(2, 8000.0).prompt("Warmup").save(&home);
    home.ingest();
    let assert_narrow_snapshot = |name: &str, arguments: &[&str]| {
        home.assert_command_snapshot(name, 0, home.build_cli_command(arguments).env("COLUMNS", "80"));
    };
    assert_narrow_snapshot("query_with_long_title", &["query"]);
    assert_narrow_snapshot("query_all", &["query", "--all"]);
    assert_eq!(home.list_sessions().len(), 2);
    assert_narrow_snapshot("query_sorted_by_cost", &["query", "--sort", "-cost"]);
    assert_narrow_snapshot("query_sorted_by_version", &["query", "--sort", "version"]);
    assert_narrow_snapshot("export_without_match", &["export", "--format", "jsonl", "title=none"]);
}

#[test]
fn sql_has_math_functions() {
    let select =
        "SELECT sqrt(16) a, floor(2.5) b, ceil(2) c, log(2, 8) d, log(100) e, ln(0) f, pow(2, NULL) g";
    let row = json!({"a": 4.0, "b": 2.0, "c": 2, "d": 3.0, "e": 2.0, "f": null, "g": null});
    assert_eq!(archive_three_sessions().run_json(&["sql", select]), [row]);
}

#[test]
fn json_rows_have_python_xa_keys_and_archive_keys() {
    let forensics = json!({"last_tool_name": "Bash", "extra": [1]});
    let home = Home::new();
    home.append_events(&[
        build_created_event(SESSION_A, "pear", 0.0),
        merge_json(build_gone_event(SESSION_A, "tool_crash"), json!({"forensics": forensics})),
    ]);
    home.write_pane(SESSION_A, "12345");
    assert_json_includes(
        home.list_sessions(),
        json!([{
            "id": SESSION_A, "name": "pear", "cwd": CWD, "created": T0 + 0.25, "url": null, "gone": DEATH_TS, "gone_detected": T0 + 900.0,
            "gone_reason": "tool_crash", "pane_log_bytes": 5, "claude_session_id": null, "forensics": forensics, "label": null,
            "hidden": false, "host": "local", "source": "tmux", "state": "archived", "reason": "tool_crash", "title": null,
            "ended_by": null, "last_state": null, "api_error": null, "confidence": null, "exit_status": null,
        }]),
    );
}

#[test]
fn csv_preserves_text_and_escapes_formulas() {
    let names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "a,\"b\"\nc"];
    let events: Vec<Value> = (0..)
        .zip(names)
        .flat_map(|(number, name)| {
            build_ended_session(&format!("s{number}"), name, -f64::from(number), "abrupt")
        })
        .collect();
    let home = Home::with_ingested_log(&events);
    for subcommand in [&["query"][..], &["query", "--count-by=name"], &["sql", "SELECT name FROM sessions"]] {
        let printed = home.run_ok(&[subcommand, &["--csv"]].concat());
        let rows = csv::Reader::from_reader(printed.as_bytes())
            .into_deserialize::<std::collections::HashMap<String, String>>();
        let parsed_names: Vec<String> = rows.map(|row| row.unwrap()["name"].clone()).collect();
        assert!(
            parsed_names.len() == names.len() && parsed_names.contains(&names[5].into()),
            "{parsed_names:?}"
        );
        assert!(
            !parsed_names.iter().any(|name| name.starts_with(['=', '+', '-', '@', '\t'])),
            "{parsed_names:?}"
        );
    }
}

#[test]
fn csv_has_its_header_when_nothing_matches() {
    let home = archive_three_sessions();
    assert_eq!(
        home.run_ok(&["query", "--csv", "id=x"]).lines().next(),
        home.run_ok(&["query", "--csv"]).lines().next()
    );
}

#[test]
fn rows_are_sorted_limited_and_counted() {
    let home = archive_three_sessions();
    let cases = [
        (&[][..], "quince apple pear"),
        (&["--limit", "2"], "quince apple"),
        (&["--sort", "name"], "apple pear quince"),
        (&["--sort", "-name", "--limit=1"], "quince"),
        (&["--sort", "created"], "pear apple quince"),
        (&["reason=abrupt", "name~pp"], "apple"),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(arguments, names)| {
        assert_eq!(get_string_column(&home.run_json(arguments), "name").join(" "), names);
    });
    let counts = json!([{"reason": "abrupt", "count": 2}, {"reason": "oom_killed", "count": 1}]);
    assert_json_includes(home.run_json(&["query", "--count-by", "reason"]), counts);
    home.append_events(
        &(0..40).map(|number| build_gone_event(&format!("s{number}"), "missing")).collect::<Vec<_>>(),
    );
    assert_eq!((home.run_json(&["query"]).len(), home.list_sessions().len()), (30, 43));
    assert_contains_all(&home.run(&["query", "--csv"]).stderr, &["the first 30"]);
}

#[test]
fn sql_rejects_writes() {
    let home = archive_three_sessions();
    let statements = [
        "DELETE FROM sessions",
        "WITH x AS (SELECT 1) DELETE FROM sessions RETURNING id",
        "SELECT 1; DELETE FROM sessions",
        "DROP VIEW session_list",
        "PRAGMA user_version = 99",
        "PRAGMA journal_mode = DELETE",
        "ATTACH 'copy.db' AS copy",
        "VACUUM INTO 'copy.db'",
    ];
    check_cases(statements.map(|sql| (sql, sql)), |sql| assert_ne!(home.run(&["sql", sql]).status, Some(0)));
    assert!(!home.path().join("copy.db").exists());
    let row =
        home.run_json(&["sql", "SELECT count(*) n, 1.5 x, NULL y, min(created_at) at FROM session_list;"]);
    assert_eq!(row, [json!({"n": 3, "x": 1.5, "y": null, "at": "2026-06-01 10:00:00"})]);
}

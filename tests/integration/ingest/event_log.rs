//! Reading the event log from a saved offset, after any change to the log or the index.

use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::process::Stdio;

use crate::support::*;

/// Builds a log of `count` ended sessions, for which reconcile appends nothing.
fn build_ended_sessions_log(prefix: &str, count: usize) -> String {
    let build_events = |number| {
        [
            build_created_event(&format!("{prefix}{number}"), "pear", number as f64),
            build_gone_event(&format!("{prefix}{number}"), "abrupt"),
        ]
    };
    format_json_lines(&(0..count).flat_map(build_events).collect::<Vec<_>>())
}

fn ingest_log(log: &str) -> Home {
    let home = Home::new();
    write_file(&home.get_log_path(), log);
    home.ingest();
    home
}

fn list_problem_offsets(home: &Home) -> Vec<Value> {
    home.run_json(&["sql", "SELECT DISTINCT offset FROM problems"])
        .iter()
        .map(|row| row["offset"].clone())
        .collect()
}

#[test]
fn only_new_lines_are_read() {
    let home = ingest_log(&build_ended_sessions_log("a", 3));
    append_file(&home.get_log_path(), build_ended_sessions_log("b", 1));
    assert_json_includes(home.run_json(&["ingest"]), json!([{"events": 2}]));
    assert_json_includes(home.run_json(&["ingest"]), json!([{"events": 0}]));
    assert_json_includes(home.run_json(&["ingest", "--rebuild"]), json!([{"events": 8}]));
    assert_eq!(home.run_ok(&["ingest"]).lines().count(), 1);
}

#[test]
fn changed_log_is_reindexed_with_warning() {
    let old = build_ended_sessions_log("a", 2);
    let cases = [
        ("emptied", (Some(String::new()), vec![])),
        ("rotated away", (None, vec![])),
        ("truncated", (Some(build_ended_sessions_log("a", 1)), vec!["a0"])),
        ("replaced, same size", (Some(build_ended_sessions_log("b", 2)), vec!["b1", "b0"])),
        ("replaced, longer", (Some(build_ended_sessions_log("b", 3)), vec!["b2", "b1", "b0"])),
        ("edited", (Some(old.replace("a1", "c1")), vec!["c1", "a0"])),
    ];
    check_cases(cases, |(log, ids)| {
        let home = ingest_log(&old);
        set_mtime(&home.get_log_path(), T0);
        match log {
            Some(log) => write_file(&home.get_log_path(), log),
            None => fs::remove_file(home.get_log_path()).unwrap(),
        }
        assert_status_and_stderr(&home.run(&["ingest"]), 0, &["events.jsonl", "rebuilt"]);
        assert_eq!(home.list_session_ids(), ids);
    });
}

#[test]
fn check_detects_edit_in_middle_of_grown_log() {
    let padding = format_json_lines(&[json!({"event": "noted", "text": "x".repeat(3 << 20)})]);
    let log = format!("{padding}{}{padding}", build_ended_sessions_log("a", 1));
    let home = ingest_log(&log);
    write_file(&home.get_log_path(), log.replace("a0", "c0") + &build_ended_sessions_log("b", 1));
    let check = home.run(&["check"]);
    assert_contains_all(&(check.stdout + &check.stderr), &["events.jsonl"]);
    home.run_ok(&["check", "--repair"]);
    assert_eq!(home.list_session_ids(), ["c0", "b0"]);
}

#[test]
fn incomplete_line_is_deferred_silently_and_counted_once() {
    let home = ingest_log(&build_ended_sessions_log("a", 1));
    let line = build_gone_event(SESSION_B, "abrupt").to_string();
    for (part, events) in [(&line[..30], 0), (&line[30..], 1), ("\n", 0)] {
        append_file(&home.get_log_path(), part);
        let output = home.run(&["ingest", "--json"]);
        assert_json_includes(parse_json_lines(&output.stdout), json!([{"events": events, "problems": 0}]));
        assert_eq!(output.stderr, "");
    }
    assert_eq!(home.list_session_ids(), ["a0", SESSION_B]);
}

#[test]
fn damaged_line_is_reported_once_at_offset_and_others_load() {
    let deep = format!("{}\n", r#"{"a":"#.repeat(100_000));
    let cases: [(&str, &[u8]); 8] = [
        ("torn and joined", br#"{"ts":1780000000.1,"event":"lab"#),
        ("torn after a brace", br#"{"ts":1,"event":"gone","id":"x","forensics":{"a":1}"#),
        ("torn and NULs", b"{\"ts\":17\0\0\0\0"),
        ("not JSON", b"oops\n"),
        ("not an object", b"[1]\n"),
        ("binary", b"\xff\xfe\x01\n"),
        ("id of the wrong type", b"{\"event\":\"created\",\"id\":7}\n"),
        ("deep", deep.as_bytes()),
    ];
    check_cases(cases, |damage| {
        let (home, start) = (Home::new(), build_ended_sessions_log("a", 1));
        write_file(
            &home.get_log_path(),
            [start.as_bytes(), damage, build_ended_sessions_log("b", 1).as_bytes()].concat(),
        );
        assert_status_and_stderr(&home.run(&["ingest"]), 0, &["1 damaged line"]);
        assert_eq!(home.run(&["ingest"]).stderr, "");
        assert_json_includes(home.list_sessions(), json!([{"id": "a0"}, {"id": "b0", "name": "pear"}]));
        assert_eq!(list_problem_offsets(&home), [start.len()]);
    });
}

#[test]
fn bom_or_nul_run_hides_no_event() {
    let home = ingest_log(&format!(
        "\u{feff}{}{}{}",
        build_ended_sessions_log("a", 1),
        "\0".repeat(4096),
        build_ended_sessions_log("b", 1)
    ));
    assert_json_includes(
        home.list_sessions(),
        json!([{"id": "a0", "name": "pear"}, {"id": "b0", "name": "pear"}]),
    );
}

#[test]
fn append_terminates_torn_line_first() {
    let home = ingest_log(&(build_ended_sessions_log("a", 1) + r#"{"ts":1,"eve"#));
    home.run_ok(&["label", "a0", "keeper"]);
    assert_json_includes(home.read_events("labeled"), json!([{"id": "a0", "label": "keeper"}]));
}

#[test]
fn oversized_line_is_skipped_in_bounded_memory() {
    const LINE_BYTES: u64 = 200 << 20;
    let (home, start) = (Home::new(), build_ended_sessions_log("a", 1));
    write_file(&home.get_log_path(), format!(r#"{start}{{"text":""#));
    let log = fs::File::options().write(true).open(home.get_log_path()).unwrap();
    log.write_all_at(format!("\"}}\n{}", build_ended_sessions_log("b", 1)).as_bytes(), LINE_BYTES).unwrap();
    let measuring_home = Home::new();
    measuring_home.run_ok(&["run", "--", BINARY, "ingest", "--state-dir", home.state_dir.to_str().unwrap()]);
    assert!(
        measuring_home.read_events("exited")[0]["exit"]["peak_memory"].as_u64().unwrap() < LINE_BYTES * 3 / 4
    );
    assert_eq!(home.list_session_ids(), ["a0", "b0"]);
    assert_eq!(list_problem_offsets(&home), [start.len()]);
}

fn create_home_with_open_sessions(count: usize) -> Home {
    let home = Home::new();
    home.append_events(
        &(0..count)
            .map(|number| build_created_event(&format!("s{number}"), "pear", number as f64))
            .collect::<Vec<_>>(),
    );
    home
}

fn assert_each_session_ended_once(home: &Home, count: usize) {
    home.ingest();
    assert_eq!(home.read_events("gone").len(), count);
    assert_eq!(home.run_json(&["query", "--limit=0", "reason=missing ended_by!=null"]).len(), count);
}

#[test]
fn killed_ingest_is_completed_by_next() {
    let home = create_home_with_open_sessions(600);
    for millis in (0..300).step_by(30) {
        let _ingest = ChildGuard(home.build_cli_command(&["ingest"]).stdout(Stdio::null()).spawn().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(millis));
    }
    assert_each_session_ended_once(&home, 600);
}

#[test]
fn ingest_out_of_disk_space_is_completed_by_next() {
    check_cases([1, 300, 500].map(|blocks| (blocks, blocks)), |blocks| {
        let home = create_home_with_open_sessions(400);
        let output = run_command(&mut home.build_command_with_fakes(
            "sh",
            &["-c", &format!(r#"trap '' XFSZ; ulimit -f {blocks}; "$XA" ingest"#)],
        ));
        assert_status_and_stderr(&output, 1, &["xa-archive: "]);
        assert_each_session_ended_once(&home, 400);
    });
}

#[test]
fn concurrent_ingests_end_each_session_once() {
    let home = create_home_with_open_sessions(100);
    std::thread::scope(|scope| {
        for subcommand in ["ingest", "reconcile", "query"].repeat(2) {
            let home = &home;
            scope.spawn(move || home.run_ok(&[subcommand]));
        }
    });
    assert_each_session_ended_once(&home, 100);
}

#[test]
fn second_gone_event_overrides_first_without_new_row() {
    let home = Home::with_ingested_log(&[
        build_created_event(SESSION_A, "pear", 0.0),
        build_gone_event(SESSION_A, "abrupt"),
        build_gone_event(SESSION_A, "clean_exit"),
    ]);
    assert_json_includes(
        home.list_sessions(),
        json!([{"gone_reason": "clean_exit", "reason": "clean_exit"}]),
    );
}

#[test]
fn missing_or_damaged_index_is_rebuilt() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let cases: [(&str, Damage); 5] = [
        ("deleted", |_| None),
        ("emptied", |_| Some(Vec::new())),
        ("not a database", |_| Some(vec![b'x'; 9000])),
        ("cut", |bytes| Some(bytes[..bytes.len() / 2].to_vec())),
        ("overwritten", |bytes| Some([&bytes[..8192], &vec![0xff; bytes.len() - 8192]].concat())),
    ];
    check_cases(cases, |damage| {
        for subcommand in ["ingest", "query"] {
            let home = ingest_log(&build_ended_sessions_log("a", 2));
            let (index, rows) = (home.state_dir.join("index.db"), home.list_sessions());
            match damage(fs::read(&index).unwrap()) {
                Some(bytes) => write_file(&index, bytes),
                None => fs::remove_file(&index).unwrap(),
            }
            home.run_ok(&[subcommand]);
            assert_eq!(home.list_sessions(), rows);
        }
    });
}

#[test]
fn index_from_newer_release_is_not_modified() {
    let home = ingest_log(&build_ended_sessions_log("a", 1));
    let index = home.state_dir.join("index.db");
    let newer = "INSERT INTO refinery_schema_history SELECT 999, 'later', applied_on, '1'
        FROM refinery_schema_history LIMIT 1; PRAGMA user_version = 999";
    rusqlite::Connection::open(&index).unwrap().execute_batch(newer).unwrap();
    let before = fs::read(&index).unwrap();
    for subcommand in ["ingest", "query"] {
        assert_status_and_stderr(&home.run(&[subcommand]), 1, &["newer"]);
    }
    assert!(fs::read(&index).unwrap() == before);
}

#[test]
fn moved_state_directory_gives_same_output() {
    let home = Home::with_dead_session(
        Some(build_clean_exit_pane().as_bytes()),
        Some(build_idle_transcript().shutdown_record()),
    );
    home.ingest();
    let collect_outputs = |state: &str| {
        [&["query", "--json"][..], &["info"], &["show", SESSION_A], &["show", SESSION_A, "--pane"]]
            .map(|subcommand| home.run_ok(&[subcommand, &["--state-dir", state]].concat()))
    };
    let before = collect_outputs(".xa");
    fs::rename(&home.state_dir, home.path().join("moved")).unwrap();
    assert_eq!(collect_outputs("moved"), before);
    assert!(!home.state_dir.exists());
}

#[test]
fn symlinked_log_is_followed() {
    let home = Home::new();
    write_file(
        &home.path().join("elsewhere"),
        format_json_lines(&[build_created_event(SESSION_A, "pear", 0.0)]),
    );
    fs::create_dir(&home.state_dir).unwrap();
    symlink("../elsewhere", home.get_log_path()).unwrap();
    home.ingest();
    assert_contains_all(&home.read_file_or_empty("elsewhere"), &[r#""event":"gone""#]);
    assert!(home.get_log_path().is_symlink());
}

#[test]
fn log_that_is_not_regular_file_is_rejected() {
    check_cases(
        ["mkfifo", "mkdir", "ln -s /dev/zero"].map(|create_command| (create_command, create_command)),
        |create_command| {
            let home = Home::new();
            run_command_ok(&mut home.build_command_with_fakes(
                "sh",
                &["-c", &format!("mkdir .xa && {create_command} .xa/events.jsonl")],
            ));
            for subcommand in ["ingest", "query", "reconcile"] {
                assert_status_and_stderr(&home.run(&[subcommand]), 1, &["events.jsonl"]);
            }
        },
    );
}

#[test]
fn extreme_values_in_log_break_no_subcommand() {
    let long = "i".repeat(300);
    let extreme_values =
        [("a", 1e308, i64::MAX), ("b", -1e308, i64::MIN), ("../c", -1.0, -1), (&long, 1e15, 0)];
    let home = Home::new();
    home.spawn_tmux_session(SESSION_A, "pear", "exec sleep 600");
    for (id, ts, number) in extreme_values {
        let exit =
            json!({"signal": number as i32, "size": {"columns": number as u16, "rows": number as u16}});
        home.append_events(&[
            merge_json(build_created_event(id, "pear", 0.0), json!({"ts": ts, "tmux_created_ts": number})),
            merge_json(build_url_acquired_event(id, id), json!({"claude_pid": number})),
            json!({"ts": -ts, "event": "exited", "session": id, "exit": exit}),
        ]);
    }
    for id in ["a", "b"] {
        home.write_pane(id, TUI_START);
    }
    home.ingest();
    assert_eq!(home.read_events("gone").len(), extreme_values.len());
    for subcommand in
        [&["query", "--sort=duration"][..], &["query", "--csv"], &["stats"], &["show", "a", "--screen"]]
    {
        home.run_ok(subcommand);
    }
    for (id, ..) in &extreme_values {
        home.run_ok(&["info", id]);
    }
}

//! Sharing one event log with Python xa.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use xa_archive::{Created, EventLog, Gone, UrlAcquired};

use crate::support::*;

const PRELUDE: &str =
    "from xa import archive, store\nimport pathlib\nlog = store.default_events_store(pathlib.Path('.xa'))\n";

const SPECIAL_CHARACTERS: &str = "n\u{e8}fle \u{1f350} \"\\/\n\t\u{8}\u{c}\u{1}\u{7f}\u{2028}";

fn run_python(home: &Home, code: &str) {
    run_command_ok(
        home.build_command("python3")
            .args(["-c", &format!("{PRELUDE}{code}")])
            .env("ODD", SPECIAL_CHARACTERS),
    );
}

fn list_with_python_xa(home: &Home) -> Vec<Value> {
    run_command_ok(
        home.build_command("xa")
            .args(["archive", "list"])
            .env("LC_ALL", "C")
            .env("PYTHONIOENCODING", "utf-8"),
    );
    parse_json_lines(&run_command_ok(
        home.build_command("xa").args(["archive", "list", "--json", "--limit", "0"]),
    ))
}

/// Appends one event of every kind, and returns the log's lines without timestamps.
fn append_every_event_kind() -> Vec<String> {
    let home = Home::new();
    let (log, to_some_string) = (EventLog::new(home.get_log_path()), |text: &str| Some(text.to_owned()));
    let created = Created {
        id: SESSION_A.into(),
        name: to_some_string(SPECIAL_CHARACTERS),
        cwd: to_some_string("."),
        claude_bin: "claude".into(),
        ..Created::default()
    };
    let link = UrlAcquired { id: SESSION_A.into(), name: to_some_string("pear"), ..UrlAcquired::default() };
    let gone = Gone {
        id: SESSION_A.into(),
        name: to_some_string("pear"),
        reason: to_some_string("abrupt"),
        ..Gone::default()
    };
    let forensics = serde_json::value::to_raw_value(&json!({"last_tool_name": "\u{e8}", "code": null})).ok();
    let appended = [
        log.append_created(created.clone()),
        log.append_created(Created {
            name: to_some_string("pear"),
            tmux_created_ts: Some(7),
            pane_log: to_some_string("/p"),
            resumed_from: to_some_string(SESSION_B),
            resumed_claude_session_id: to_some_string("u"),
            ..created
        }),
        log.append_url_acquired(link.clone()),
        log.append_url_acquired(UrlAcquired {
            url: to_some_string("a/b"),
            claude_session_id: to_some_string("u"),
            claude_pid: Some(8),
            ..link
        }),
        log.append_gone(gone.clone()),
        log.append_gone(Gone { death_ts: Some(T0), forensics, ..gone }),
        log.append_label(SESSION_A, Some("keeper")),
        log.append_label(SESSION_A, None),
        log.append_hidden(SESSION_A, true),
    ];
    assert!(appended.iter().all(Result::is_ok));
    read_log_without_timestamps(&home)
}

fn read_log_without_timestamps(home: &Home) -> Vec<String> {
    let strip_timestamp = |line: &str| {
        let (ts, strip_timestamp) = line.strip_prefix(r#"{"ts":"#).unwrap().split_once(',').unwrap();
        assert!(ts.contains('.') && ts.parse::<f64>().unwrap() > 1e9);
        strip_timestamp.to_owned()
    };
    home.read_log().split_inclusive('\n').map(strip_timestamp).collect()
}

#[test]
fn appended_events_are_compact_ascii_in_python_xa_key_order() {
    let name = r#"n\u00e8fle \ud83c\udf50 \"\\/\n\t\b\f\u0001\u007f\u2028"#;
    let lines = append_every_event_kind();
    assert_eq!(
        lines[0],
        format!(r#""event":"created","id":"{SESSION_A}","name":"{name}","cwd":".","claude_bin":"claude"}}"#)
            + "\n"
    );
    assert_contains_all(
        &lines[5],
        &[r#""reason":"abrupt","death_ts":1780308000.0,"forensics":{"last_tool_name":"\u00e8","#],
    );
    assert_contains_all(&lines[7], &[r#""label":""}"#]);
}

#[test]
#[ignore = "needs Python xa"]
fn appended_events_match_python_xa_byte_for_byte() {
    let home = Home::new();
    run_python(&home, &format!("
import os
pear = dict(id='{SESSION_A}', name='pear')
archive.append_created(log, id='{SESSION_A}', name=os.environ['ODD'], cwd='.', claude_bin='claude')
archive.append_created(log, **pear, cwd='.', claude_bin='claude', tmux_created_ts=7, pane_log='/p',
    resumed_from='{SESSION_B}', resumed_claude_session_id='u')
archive.append_url_acquired(log, **pear)
archive.append_url_acquired(log, **pear, url='a/b', claude_session_id='u', claude_pid=8)
archive.append_gone(log, **pear, reason='abrupt')
archive.append_gone(log, **pear, reason='abrupt', death_ts={T0:?}, forensics=dict(last_tool_name='\\xe8', code=None))
archive.append_label(log, id='{SESSION_A}', label='keeper')
archive.append_label(log, id='{SESSION_A}', label=None)
archive.append_hidden(log, id='{SESSION_A}', hidden=True)"));
    assert_eq!(append_every_event_kind(), read_log_without_timestamps(&home));
}

#[test]
#[ignore = "needs Python xa"]
fn python_xa_and_archive_read_each_others_events() {
    let home = Home::with_dead_session(
        Some(build_clean_exit_pane().as_bytes()),
        Some(build_idle_transcript().shutdown_record()),
    );
    home.start_tmux();
    home.append_events(&[build_created_event(SESSION_B, "quince", 5000.0)]);
    let [hooked, unhooked, dead] =
        [2, 3, 4].map(|number| TranscriptBuilder::new(number).prompt("Hello").reply("Hi").save(&home).id);
    let mut cli = FakeCli::start(&home);
    cli.fire_hook("SessionStart", &hooked, "");
    FakeCli::start(&home).fire_hook("SessionStart", &dead, "").fire_hook(
        "SessionEnd",
        &dead,
        r#""reason":"other""#,
    );
    let running = home.run_ok(&["run", "--detach", "--name", "sloe", "--", "sleep", "600"]).trim().to_owned();
    home.run_ok(&["run", "--name", "brief", "--", "true"]);
    let short_session = home.wait_for_ending("brief")["id"].clone();
    home.ingest();
    for session in [SESSION_A, &hooked, &unhooked, &dead] {
        home.run_ok(&["label", session, SPECIAL_CHARACTERS]);
        home.run_ok(&["hide", session]);
    }
    home.run_ok(&["forget", "--yes", SESSION_B]);
    home.wait_until_no_process("background-ingest");

    let before = home.read_log();
    let rows = json!([{"id": short_session}, {"id": running, "gone": null}, {"id": SESSION_A, "gone_reason": "clean_exit"}]);
    assert_json_includes(list_with_python_xa(&home), rows);
    assert_eq!(home.read_log(), before, "Python xa appended an event");
    assert_json_includes(home.fetch_info(&hooked), json!({"state": "live", "label": SPECIAL_CHARACTERS}));

    run_python(
        &home,
        "
archive.append_created(log, id='c9', name='p\\xeache', cwd='/srv', claude_bin='claude', tmux_created_ts=7)
archive.append_label(log, id='c9', label='by xa')",
    );
    let python_row = list_with_python_xa(&home).remove(0);
    assert_json_includes(&python_row, json!({"id": "c9", "gone_reason": "missing"}));
    assert_json_includes(home.fetch_info("by xa"), python_row);
}

#[test]
#[ignore = "needs Python xa and sqlite3"]
fn concurrent_writers_lose_and_duplicate_no_event() {
    const WRITER_COUNT: usize = 32;
    const EVENTS_PER_WRITER: usize = 40;
    const PYTHON_EVENT_COUNT: usize = 300;
    let home = Home::with_ingested_log(&[build_created_event(SESSION_A, "pear", 0.0)]);
    let mut reader = home.build_command("sqlite3");
    reader.args(["-bail", ".xa/index.db"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut reader = ChildGuard(reader.spawn().unwrap());
    let mut replies = BufReader::new(reader.0.stdout.take().unwrap()).lines();
    let mut count_after = |sql: &str| {
        writeln!(reader.0.stdin.as_ref().unwrap(), "{sql} SELECT count(*) FROM sessions;").unwrap();
        replies.next().expect("sqlite3 was refused").unwrap().parse::<usize>().unwrap()
    };
    assert_eq!(count_after("BEGIN;"), 1);

    let write_sessions = |writer: usize| {
        for id in (0..EVENTS_PER_WRITER).map(|number| format!("{writer:06}{number:06}")) {
            let session = Created { name: Some(id.clone()), cwd: Some(CWD.into()), id, ..Created::default() };
            EventLog::new(home.get_log_path()).append_created(session).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    };
    let python_script = format!(
        "
import time
for n in range({PYTHON_EVENT_COUNT}):
    archive.append_created(log, id=f'xa{{n}}', name='x', cwd='.', claude_bin='claude')
    time.sleep(0.005)"
    );
    let is_writing = AtomicBool::new(true);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while is_writing.load(Ordering::Relaxed) {
                    let output = home.run(&["ingest"]);
                    assert_eq!((output.status, &*output.stderr), (Some(0), ""));
                }
            });
        }
        let mut writers: Vec<_> =
            (0..WRITER_COUNT).map(|number| scope.spawn(move || write_sessions(number))).collect();
        writers.push(scope.spawn(|| run_python(&home, &python_script)));
        let outcomes: Vec<_> = writers.into_iter().map(|writer| writer.join()).collect();
        is_writing.store(false, Ordering::Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    home.ingest();

    let total = 1 + WRITER_COUNT * EVENTS_PER_WRITER + PYTHON_EVENT_COUNT;
    assert_eq!((count_after(""), count_after("COMMIT;")), (1, total));
    assert_eq!(["created", "gone", "verdict"].map(|kind| home.read_events(kind).len()), [total; 3]);
    assert_eq!(home.run_json(&["query", "--limit=0", "reason=missing"]).len(), total);
    assert_eq!(list_with_python_xa(&home).len(), total);
    assert_eq!(home.run_ok(&["sql", "--json", "SELECT * FROM problems"]), "");
}

//! Verdicts on the files that real runs of Claude Code wrote.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn list_captures() -> Vec<(String, PathBuf)> {
    list_subdirectories(&get_shared_dir().join("endings/captures"))
}

/// Copies `capture` into a new home with only the events that `keep` accepts. Returns the home and
/// `truth.json`.
fn install_capture(capture: &Path, keep: impl Fn(&Value) -> bool) -> (Home, Value) {
    let (home, truth) = (Home::new(), read_json(&capture.join("truth.json")));
    copy_tree(&capture.join("state"), &home.state_dir);
    copy_tree(&capture.join("claude"), &home.claude_dir);
    for (id, mtime) in truth["pane_mtimes"].as_object().unwrap() {
        set_mtime(&home.get_pane_path(id), mtime.as_f64().unwrap());
    }
    for name in read_tree(&home.claude_dir.join("sessions")).keys() {
        let path = home.claude_dir.join("sessions").join(name);
        write_file(&path, merge_json(read_json(&path), json!({"pidDomain": get_pid_domain()})).to_string());
    }
    let events: Vec<Value> = parse_json_lines(&home.read_log()).into_iter().filter(keep).collect();
    write_file(&home.get_log_path(), format_json_lines(&events));
    let listed = truth["live_tmux"].as_array().unwrap().iter();
    let listed: String =
        listed.map(|live| format!("{}|0|||{}\n", live["created"], expect_str(&live["name"]))).collect();
    home.write_script("tmux", &format!("printf '{listed}'"));
    (home, truth)
}

fn ingest_and_list_sessions(home: &Home) -> Vec<Value> {
    run_command_ok(&mut home.build_command_with_fakes(BINARY, &["ingest"]));
    home.run_json(&["query", "--no-refresh"])
}

#[track_caller]
fn assert_accepted(rows: &[Value], truth: &Value) {
    let row = rows.iter().find(|row| row["id"] == truth["archive_id"]).unwrap();
    for (key, accepted) in truth["accept"].as_object().unwrap() {
        assert!(
            accepted.as_array().unwrap().contains(&row[key]),
            "{key} is {}, not one of {accepted}",
            row[key]
        );
    }
}

#[test]
#[ignore = "needs ../shared and sqlite3"]
fn every_capture_has_correct_stable_verdict_and_opens_in_stock_sqlite3() {
    const ALL_TABLES_SQL: &str =
        "SELECT * FROM session_list; SELECT * FROM overlays; SELECT * FROM forensics;
        SELECT * FROM conversations; SELECT * FROM session_conversations; SELECT * FROM messages;
        SELECT * FROM tool_calls; SELECT * FROM usage; SELECT * FROM problems;";
    check_cases(list_captures(), |capture| {
        let (home, truth) = install_capture(&capture, |_| true);
        let (rows, log) = (ingest_and_list_sessions(&home), home.read_log());
        assert_accepted(&rows, &truth);
        let run_sqlite3 =
            |sql: &str| run_command_ok(home.build_command("sqlite3").args(["-json", ".xa/index.db", sql]));
        run_sqlite3(ALL_TABLES_SQL);
        let stock: Vec<Value> = serde_json::from_str(&run_sqlite3("SELECT * FROM sessions")).unwrap();
        assert_accepted(&stock, &truth);
        let oom = home.run_json(&["query", "--no-refresh", "reason=oom_killed"]);
        assert_eq!(oom.len(), stock.iter().filter(|row| row["reason"] == "oom_killed").count());

        run_command_ok(&mut home.build_command_with_fakes(BINARY, &["ingest", "--rebuild"]));
        assert_eq!((ingest_and_list_sessions(&home), home.read_log()), (rows, log));
    });
}

#[test]
#[ignore = "needs ../shared"]
fn pane_is_linked_to_conversation_without_logged_id() {
    let with_pane = list_captures().into_iter().filter(|(name, _)| !name.starts_with("pane_log_removed"));
    check_cases(with_pane, |capture| {
        let (home, truth) = install_capture(&capture, |event| event["event"] != "url_acquired");
        assert_accepted(&ingest_and_list_sessions(&home), &truth);
    });
}

#[test]
#[ignore = "needs ../shared"]
fn last_state_is_correct_without_pane_and_log() {
    let is_single_session = |(name, capture): &(String, PathBuf)| {
        let files = read_tree(&capture.join("claude/projects"));
        let transcripts = files.keys().filter(|path| path.components().count() == 2).count();
        let resumed = ["resume", "continue"].iter().any(|word| name.starts_with(word));
        transcripts == 1
            && !resumed
            && read_json(&capture.join("truth.json"))["accept"]["last_state"].is_array()
    };
    check_cases(list_captures().into_iter().filter(is_single_session), |capture| {
        let (home, truth) = install_capture(&capture, |_| false);
        fs::remove_dir_all(&home.state_dir).unwrap();
        let rows = ingest_and_list_sessions(&home);
        let (row, accepted) =
            (rows.iter().find(|row| row["resumable"] == true).unwrap(), &truth["accept"]["last_state"]);
        assert!(
            accepted.as_array().unwrap().contains(&row["last_state"]),
            "{} not in {accepted}",
            row["last_state"]
        );
    });
}

#[test]
#[ignore = "needs ../shared"]
fn no_public_transcript_is_classified_as_killed() {
    check_cases(list_subdirectories(&get_shared_dir().join("real")), |source| {
        let home = Home::new();
        copy_tree(&source.join("projects"), &home.claude_dir.join("projects"));
        home.ingest();
        assert!(!home.run_json(&["query", "state=transcript_only"]).is_empty());
        let killed_filter =
            "ended_by=killed,oom,crash,reboot or reason=abrupt,oom_killed,missing or state=live";
        assert_eq!(get_string_column(&home.run_json(&["query", killed_filter]), "id"), [""; 0]);
    });
}

fn ingest_shared_case(name: &str) -> Home {
    let (home, case) = (Home::new(), get_shared_dir().join("cases").join(name));
    copy_tree(&case.join("state"), &home.state_dir);
    copy_tree(&case.join("claude"), &home.claude_dir);
    for pane in read_tree(&home.state_dir.join("panes")).keys() {
        set_mtime(&home.state_dir.join("panes").join(pane), DEATH_TS);
    }
    home.ingest();
    home
}

#[test]
#[ignore = "needs ../shared"]
fn resume_advice_reports_missing_working_directory() {
    let home = ingest_shared_case("21-resume-dir-gone");
    let info = home.fetch_info("00000021");
    assert!(shlex::split(expect_str(&info["resume_command"])).unwrap().contains(&"/work/it's gone".into()));
    assert_json_includes(info, json!({"cwd_missing": true}));
    assert_contains_all(&home.run_ok(&["info"]), &["missing"]);
}

#[test]
#[ignore = "needs ../shared"]
fn heap_exhaustion_is_out_of_memory() {
    let info = ingest_shared_case("22-heap-exhaustion").fetch_info("demo1");
    assert_contains_all(&info["evidence"].to_string(), &["JavaScript heap out of memory"]);
    let call = json!({"command": "make index", "answered": false});
    assert_json_includes(info, json!({"reason": "oom_killed", "ended_by": "oom", "last_command": call}));
}

#[test]
#[ignore = "needs ../shared"]
fn out_of_memory_is_not_reported_without_evidence() {
    let info = ingest_shared_case("24-oom-leaves-no-trace").fetch_info("000024");
    assert_contains_all(expect_str(&info["diagnosis"]), &["./load-all"]);
    assert_ne!(info["ended_by"], "oom");
    assert_json_includes(info, json!({"reason": "abrupt", "last_command": {"answered": false}}));
}

#[test]
#[ignore = "needs ../shared"]
fn hangup_ends_several_sessions_together() {
    let home = ingest_shared_case("25-hangup-kills-several");
    for number in 1..=3 {
        let info = home.fetch_info(&format!("00002500000{number}"));
        assert_contains_all(
            expect_str(&info["resume_command"]),
            &[&format!("00000025-0000-4000-8000-00000000000{number}")],
        );
        assert_eq!(info["died_together"].as_array().unwrap().len(), 2);
        assert_json_includes(info, json!({"reason": "abrupt", "gone": DEATH_TS, "unfinished": number > 1}));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn usage_limit_is_reported_as_api_error() {
    let info = ingest_shared_case("26-usage-limit-looks-finished").fetch_info("000026");
    assert_contains_all(expect_str(&info["diagnosis"]), &["rate limit", "429"]);
    assert_json_includes(
        info,
        json!({"api_error": "rate_limit", "model": "claude-sonnet-4-5", "tokens": 15}),
    );
}

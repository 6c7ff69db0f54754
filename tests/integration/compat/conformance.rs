//! Cases recorded from Python xa, and cases in which xa-archive differs on purpose.

use std::path::Path;

use xa_archive::{Forensics, TmuxSession, classify_death, synthesize_diagnosis};

use crate::support::*;

fn read_cases(name: &str) -> Vec<(String, Value)> {
    let rows = read_json(&get_shared_dir().join("conformance").join(name));
    rows.as_array().unwrap().iter().map(|row| (row.to_string(), row.clone())).collect()
}

fn parse_evidence(row: &Value) -> (Option<Forensics>, Vec<String>) {
    let forensics = row["forensics"].as_object().map(|found| Forensics {
        last_tool_name: Some("Bash".into()),
        last_tool_command: Some("./press --all".into()),
        last_tool_exit_code: found["last_tool_exit_code"].as_i64(),
        user_interrupted: found["user_interrupted"] == true,
        oom_signals: Vec::new(),
    });
    (forensics, serde_json::from_value(row["oom_markers"].clone()).unwrap())
}

#[test]
#[ignore = "needs ../shared"]
fn classification_matches_python_xa() {
    check_cases(read_cases("classify.json"), |row| {
        let (forensics, markers) = parse_evidence(&row);
        let pane = expect_str(&row["pane_kind"]).parse().unwrap();
        let reason = classify_death(pane, row["replaced"] == true, forensics.as_ref(), &markers);
        assert_eq!(reason.as_str(), row["reason"]);
    });
}

/// For each explanation and fact of Python xa, a phrase that identifies it in the diagnosis of xa-archive.
const DIAGNOSIS_PHRASES: [(&str, &str); 16] = [
    ("live", "still running"),
    ("oom", "memory ran out"),
    ("interrupted", "was interrupted"),
    ("tool_crash", "shut down in order"),
    ("clean_exit", "safe to resume"),
    ("abrupt", "without shutting down"),
    ("replaced", "has its name"),
    ("missing", "pane log is gone"),
    ("unclassified", "Nothing on record"),
    ("tool", "Bash"),
    ("command", "./press --all"),
    ("pane_markers", "'Killed'"),
    ("add_swap", "swap"),
    ("check_kernel_log", "kernel log"),
    ("interrupt_is_ambiguous", "bridge reset"),
    ("interrupt_also_seen", "interrupt too"),
];

#[test]
#[ignore = "needs ../shared"]
fn diagnosis_mentions_expected_facts() {
    check_cases(read_cases("diagnosis.json"), |row| {
        let (forensics, markers) = parse_evidence(&row);
        let reason = row["reason"].as_str().map(|reason| reason.parse().unwrap());
        let state = expect_str(&row["state"]).parse().unwrap();
        let paragraph = synthesize_diagnosis(state, reason, forensics.as_ref(), &markers);
        for fact in row["mentions"].as_array().unwrap().iter().chain([&row["explanation"]]) {
            assert_contains_all(
                &paragraph,
                &[DIAGNOSIS_PHRASES.iter().find(|(name, _)| fact == name).unwrap().1],
            );
        }
    });
}

fn check_case(case: &Path) {
    let (home, expected) = (Home::new(), read_json(&case.join("expected.json")));
    copy_tree(&case.join("panes"), &home.state_dir.join("panes"));
    copy_tree(&case.join("claude"), &home.claude_dir);
    write_file(&home.get_log_path(), std::fs::read(case.join("events.jsonl")).unwrap());
    let mut archive = home.open_archive();
    let report = archive.update_index().unwrap();
    if !case.join("live.json").exists() {
        assert_json_includes(archive.records().unwrap(), expected["records"].clone());
        if let Some(overlays) = expected.get("overlays") {
            assert_eq!(json!(archive.overlays().unwrap()), *overlays);
        }
        let rationale = std::fs::read_to_string(case.join("why.md")).unwrap_or_default();
        let must_warn = ["and warn", "report it"].iter().any(|phrase| rationale.contains(phrase));
        assert!(report.problems > 0 || !must_warn, "no warning");
        return;
    }
    for (id, mtime) in read_json(&case.join("pane_mtimes.json")).as_object().unwrap() {
        set_mtime(&home.state_dir.join(format!("panes/{id}.log")), mtime.as_f64().unwrap());
    }
    let live: Option<Vec<TmuxSession>> = serde_json::from_value(read_json(&case.join("live.json"))).unwrap();
    for pass in ["emitted", "second_pass"] {
        let before = std::fs::read(home.get_log_path()).unwrap().len();
        let returned = json!(archive.reconcile(live.as_deref()).unwrap());
        let mut appended = parse_json_lines(&std::fs::read_to_string(home.get_log_path()).unwrap()[before..]);
        assert_eq!(returned, json!(appended));
        appended.retain(|event| pass == "second_pass" || event["event"] == "gone");
        for event in &mut appended {
            event.as_object_mut().unwrap().remove("ts");
        }
        assert_eq!(json!(appended), expected[pass]);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn event_logs_fold_as_in_python_xa() {
    check_cases(list_subdirectories(&get_shared_dir().join("conformance/logs")), |case| check_case(&case));
}

#[test]
#[ignore = "needs ../shared"]
fn reconcile_matches_python_xa() {
    check_cases(list_subdirectories(&get_shared_dir().join("conformance/reconcile")), |case| {
        check_case(&case)
    });
}

#[test]
#[ignore = "needs ../shared"]
fn intentional_differences_from_python_xa_hold() {
    check_cases(list_subdirectories(&get_shared_dir().join("conformance/differs")), |case| check_case(&case));
}

#[test]
#[ignore = "needs ../shared and Python xa"]
fn random_event_logs_fold_as_in_python_xa() {
    let home = Home::new();
    let generator = get_shared_dir().join("conformance/make_conformance.py");
    run_command_ok(
        home.build_command("python3").arg(generator).args(["--random", "1000", "sessions", "cases"]),
    );
    check_cases(list_subdirectories(&home.path().join("cases")), |case| check_case(&case));
}

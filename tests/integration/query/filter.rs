//! The filter language.

use xa_archive::{Field, Filter, Query};

use crate::support::*;

/// Archives sessions `a` to `d`, which start one day apart from 1 June 2026.
fn archive_four_sessions() -> Home {
    let home = Home::new();
    let build_start_event = |id, name: &str, day: f64, cwd: &str| {
        merge_json(build_created_event(id, name, day * DAY), json!({"cwd": cwd}))
    };
    let forensics =
        json!({"last_tool_name": "Bash", "last_tool_command": "make all", "last_tool_exit_code": 137});
    let transcript =
        TranscriptBuilder::new(1).prompt("Press").tool_call("Edit", json!({"file_path": "/srv/src/main.rs"}));
    let transcript = transcript.tool_result("Done", false).bash("cargo test").save(&home);
    let build_end_event = |id, reason, ts: f64| {
        merge_json(build_gone_event(id, reason), json!({"ts": ts + 60.0, "death_ts": ts}))
    };
    home.write_pane("a", TUI_START);
    home.append_events(&[
        build_start_event("a", "pear", 0.0, "/srv/billing"),
        build_url_acquired_event("a", &transcript.id),
        build_start_event("b", "it's 100%", 1.0, "/srv/Billing_v2"),
        merge_json(build_end_event("b", "oom_killed", T0 + DAY + 7200.0), json!({"forensics": forensics})),
        build_start_event("c", "N\u{c8}FLE or", 2.0, "/home/x"),
        build_end_event("c", "clean_exit", T0 + 2.0 * DAY + 30.0),
        json!({"event": "labeled", "id": "c", "label": "null"}),
        merge_json(build_start_event("d", "", 3.0, ""), json!({"name": null, "cwd": null})),
        merge_json(build_end_event("d", "", T0 + 3.0 * DAY + 1.0), json!({"reason": null})),
    ]);
    home.ingest();
    home
}

#[test]
fn filters_select_expected_sessions() {
    let cases = [
        ("", "abcd"),
        ("reason=oom_killed", "b"),
        ("reason=oom_killed,abrupt", "ab"),
        (" Reason = OOM-killed , abrupt ", "ab"),
        ("reason!=abrupt", "bcd"),
        ("reason!=abrupt,oom_killed", "cd"),
        ("reason~oom", "b"),
        ("reason=null", "d"),
        ("reason!=null", "abc"),
        ("reason=null,abrupt", "ad"),
        ("label=null", "abd"),
        ("label='null'", "c"),
        ("cwd~billing", "ab"),
        ("cwd~g_", "b"),
        ("cwd~_", "b"),
        ("name~%", "b"),
        ("not cwd~billing", "cd"),
        ("project=billing", "a"),
        ("project=/srv/billing", "a"),
        ("name~n\u{e8}fle", "c"),
        ("name=\"it's 100%\"", "b"),
        (r"name='it\'s 100%'", "b"),
        ("name=\"x' OR 1=1 --\"", ""),
        ("name~' or'", "c"),
        ("id=a or id=b reason=oom_killed", "ab"),
        ("(id=a or id=b) and reason=oom_killed", "b"),
        ("not id=a or id=a", "abcd"),
        ("NOT (id=a OR id=b)", "cd"),
        ("not not id=a", "a"),
        ("id>b", "cd"),
        ("created>2d", "cd"),
        ("created<'2 days ago'", "ab"),
        ("created>=1780480800", "cd"),
        ("created<2026-06-02T12:00:00+01:00", "ab"),
        ("duration>1h", "b"),
        ("duration<=30s", "cd"),
        ("last_tool_exit_code=137", "b"),
        ("last_tool_exit_code<137", ""),
        ("last_tool_command~make", "b"),
        ("unfinished", "a"),
        ("not unfinished", "bcd"),
        ("unfinished=false", "bcd"),
        ("user_interrupted=no at_vendor", "a"),
        ("ended_by=killed last_state=tool_running confidence=likely", "a"),
        ("tool=edit command~'cargo test' file=main.rs", "a"),
        ("file=ain.rs", ""),
        ("tool!=Edit", "bcd"),
        ("tokens>=30 tokens<1k model~sonnet branch=main version=2.1.358", "a"),
        ("conversation~00000001 title~press", "a"),
        ("state=archived source=tmux host=local", "abcd"),
    ];
    let home = archive_four_sessions();
    let archive = home.open_archive();
    check_cases(cases.map(|case| (case.0, case)), |(filter_text, ids)| {
        let filter = Filter::parse(filter_text, T0 + 3.5 * DAY).unwrap();
        let rows = archive.query(&Query { filter, ..Query::default() }).unwrap();
        assert_eq!(rows.iter().rev().map(|row| &*row.record.id).collect::<String>(), ids);
    });
}

#[test]
fn dates_are_whole_days_in_local_time() {
    let cases = [
        ("UTC", "created=2026-06-02", "b"),
        ("UTC", "created>2026-06-02", "dc"),
        ("UTC", "created>=2026/06/02 created<='3 June 2026'", "cb"),
        ("UTC", "created!='June 2, 2026'", "dca"),
        ("UTC", "created=2026-06", "dcba"),
        ("UTC", "created='June 2026' created<'dec 2026'", "dcba"),
        ("UTC", "created>'Dec 2026'", ""),
        ("UTC", "created='2026-06-02 10:00'", "b"),
        ("UTC", "created=today,yesterday created<2026-06-01", ""),
        ("HST11", "created=2026-06-02", "c"),
        ("CET-1CEST,M3.5.0,M10.5.0/3", "created=2026-06-02T12:00", "b"),
    ];
    let home = archive_four_sessions();
    check_cases(cases.map(|case| (case, case)), |(zone, filter, ids)| {
        let rows = parse_json_lines(&run_command_ok(
            home.build_cli_command(&["query", "--json", filter]).env("TZ", zone),
        ));
        assert_eq!(get_string_column(&rows, "id").concat(), ids);
    });
}

#[test]
fn syntax_error_reports_span_and_message() {
    let cases = [
        ("id=a reasn=abrupt", "reasn", "did you mean `reason`"),
        ("reason=abrupt,oom_kiled", "oom_kiled", "did you mean `oom_killed`"),
        ("reason=oom", "oom", "oom_killed"),
        ("name=\u{e8} zzz=1", "zzz", "ended_by"),
        ("cwd", "cwd", "needs"),
        ("cwd=", "", "needs a value"),
        ("reason=abrupt,", "", "needs a value"),
        ("id=a or", "", "expected"),
        ("(id=a", "(", "never closed"),
        ("id=a)", ")", "has no matching `(`"),
        ("name='pear", "'", "never closed"),
        ("created>soon", "soon", "7d"),
        ("created>01/02/2026", "01/02/2026", "either way round"),
        ("created>'26-06-01 10:00'", "'26-06-01 10:00'", "not a time"),
        ("created=2026-02-30", "2026-02-30", "not a time"),
        ("tokens>many", "many", "not a number"),
        ("tokens>1,000", "000", "not a number"),
        ("reason>abrupt", ">", "does not apply"),
        ("hidden=maybe", "maybe", "true or false"),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(filter_text, span, message)| {
        let error = Filter::parse(filter_text, T0).unwrap_err();
        assert_eq!(&filter_text[error.span], span);
        assert_contains_all(&error.message, &[message]);
    });
    Home::new().assert_snapshot("unknown_filter_field", 2, &["query", "name=\u{e8} reasn=x"]);
}

#[test]
fn filters_within_limits_run_and_larger_ones_are_rejected() {
    let home = archive_four_sessions();
    let build_nested_filter = |depth| format!("{}tool=Bash{}", "(id=x or ".repeat(depth), ")".repeat(depth));
    for filter in [
        build_nested_filter(32),
        "id=a ".repeat(3000),
        format!("id={}a", "x,".repeat(8000)),
        format!("tool={}Bash", "x,".repeat(500)),
    ] {
        assert_eq!(get_string_column(&home.run_json(&["query", &filter]), "id"), ["a"]);
    }
    for filter in [build_nested_filter(33), "(".repeat(16_000), "not ".repeat(4000), "id=a ".repeat(4000)] {
        let output = home.run(&["query", &filter]);
        assert_status_and_stderr(&output, 2, &["limit"]);
        assert!(output.stderr.len() < 400);
    }
}

#[test]
fn every_field_can_be_filtered_sorted_and_counted() {
    let home = archive_four_sessions();
    let earlier = TranscriptBuilder {
        entries: parse_json_lines(&read_file(&home.get_transcript_path(FIRST_ID))),
        ts: T0 + 9.0,
        ..TranscriptBuilder::new(1)
    };
    earlier.bash("git commit -m Fix").tool_result("[main 47f9cb5] Fix", false).save(&home);
    let archive = home.ingest().open_archive();
    check_cases(<Field as strum::VariantNames>::VARIANTS.iter().map(|name| (name, name)), |name| {
        let field = Field::named(name).unwrap();
        let has_several_values =
            ["conversation", "tool", "command", "file", "active", "commit"].contains(name);
        let sort = if has_several_values { None } else { Some(xa_archive::Sort { field, descending: true }) };
        let count_matches = |filter_text: String| {
            let filter = Filter::parse(&filter_text, T0).unwrap();
            archive.query(&Query { filter, sort, ..Query::default() }).unwrap().len()
        };
        assert_eq!(count_matches(format!("{name}=null")) + count_matches(format!("{name}!=null")), 4);
        assert!(!archive.count_by(&Query::default(), field).unwrap().is_empty());
    });
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 500, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn parser_and_error_message_never_panic(
        filter_text in "(created|duration|name|tokens|not|or|[=<>~!(),'\"\\\\ ]|[“”è🍐]|[0-9]{1,20}|[dyT:/.-]){0,12}",
    ) {
        if let Err(error) = Filter::parse(&filter_text, T0) {
            assert!(error.to_string().ends_with('^'));
        }
    }
}

#[test]
fn ambiguous_daylight_saving_time_means_first_occurrence() {
    // 2026-11-01 01:30 in New York, before and after the clocks go back.
    let [first, second] = [1_793_511_000.0 - T0, 1_793_514_600.0 - T0];
    let home = Home::with_ingested_log(&[
        build_created_event("a", "pear", first),
        build_created_event("b", "plum", second),
    ]);
    let mut query = home.build_cli_command(&["query", "--json", "created='2026-11-01 01:30'"]);
    assert_eq!(
        get_string_column(
            &parse_json_lines(&run_command_ok(query.env("TZ", "EST5EDT,M3.2.0,M11.1.0"))),
            "id"
        ),
        ["a"]
    );
}

#[test]
fn versions_compare_numerically() {
    let home = Home::new();
    for (number, version) in (1..).zip(["2.1.100", "2.1.9", "2.1.17", "10.0.0"]) {
        TranscriptBuilder { version, ..TranscriptBuilder::new(number) }
            .prompt(&format!("Upgrade to {version}"))
            .save(&home);
    }
    home.ingest();
    let listed = home.run_json_when_fresh(&["query", "version>2.1.9", "--sort", "version"]);
    assert_eq!(
        get_string_column(&listed, "title"),
        ["Upgrade to 2.1.17", "Upgrade to 2.1.100", "Upgrade to 10.0.0"]
    );
}

//! Verdicts from process files, exit records and process identity.

use crate::lifecycle::verdicts::get_stable_verdict;
use crate::lifecycle::verdicts::parse_verdict;
use crate::support::*;

#[test]
#[cfg(target_os = "linux")]
fn process_file_shows_live_then_killed_even_after_deletion() {
    let home = Home::new();
    let (id, cli) = (build_mid_tool_transcript().save(&home).id, FakeCli::start(&home));
    let file = merge_json(
        cli.build_process_file(&id),
        json!({"status": "waiting", "waitingFor": "permission prompt"}),
    );
    write_file(&home.claude_dir.join("sessions/7.json"), file.to_string());
    assert_json_includes(get_stable_verdict(&home), json!({"state": "live", "reason": null}));
    drop(cli);
    assert_json_includes(get_stable_verdict(&home), parse_verdict("abrupt killed awaiting_permission"));
    std::fs::remove_dir_all(home.claude_dir.join("sessions")).unwrap();
    assert_json_includes(get_stable_verdict(&home), parse_verdict("abrupt killed awaiting_permission"));
}

#[test]
fn recorded_exit_and_oom_counters_determine_verdict() {
    let build_exit = |signal, cgroup: Value, system: [u64; 2]| {
        json!({"signal": signal, "oom_before": {"cgroup": cgroup[0], "system": system[0]},
            "oom_after": {"cgroup": cgroup[1], "system": system[1]}})
    };
    let cases = [
        ("oom_killed oom", build_exit(9, json!([0, 1]), [4, 5])),
        ("oom_killed oom", build_exit(9, Value::Null, [4, 5])),
        ("abrupt killed", build_exit(9, json!([1, 1]), [5, 5])),
        ("abrupt killed", build_exit(9, json!([0, 0]), [4, 5])),
        ("abrupt signal", build_exit(15, json!([0, 1]), [4, 5])),
        ("abrupt signal", json!({"status": 143})),
        ("abrupt crash", json!({"signal": 11})),
        ("abrupt terminal_lost", json!({"status": 0, "terminal_lost": true})),
    ];
    check_cases(cases.map(|case| (case.1.to_string(), case)), |(verdict, exit)| {
        let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
        home.append_events(&[
            json!({"ts": DEATH_TS + 30.0, "event": "exited", "session": SESSION_A, "exit": exit}),
        ]);
        assert_json_includes(
            get_stable_verdict(&home),
            merge_json(parse_verdict(verdict), json!({"gone": DEATH_TS + 30.0})),
        );
    });
}

#[test]
fn wrapper_script_status_is_not_cli_status() {
    let cases = [
        ("killed inside a script", (0, build_mid_tool_transcript(), "abrupt killed tool_running")),
        ("killed while idle", (0, build_idle_transcript(), "abrupt killed idle")),
        (
            "finished inside a script",
            (0, build_idle_transcript().shutdown_record(), "clean_exit completed idle"),
        ),
        (
            "stopped by timeout",
            (124, build_mid_tool_transcript().shutdown_record(), "abrupt signal tool_running"),
        ),
    ];
    check_cases(cases, |(status, transcript, verdict)| {
        let transcript = transcript.headless();
        let started = json!({"ts": T0, "event": "started", "session": SESSION_A, "conversation": transcript.id, "has_terminal": true});
        let home = Home::with_dead_session(Some(b"claude has exited\r\n"), Some(transcript));
        home.append_events(&[
            started,
            json!({"ts": DEATH_TS, "event": "exited", "session": SESSION_A, "exit": {"status": status}}),
        ]);
        assert_json_includes(get_stable_verdict(&home), parse_verdict(verdict));
    });
}

#[test]
fn wrapper_shell_exit_does_not_determine_verdict() {
    let started = json!({"ts": T0, "event": "started", "session": SESSION_A, "conversation": build_idle_transcript().id, "wrapped": true});
    let ended = merge_json(started.clone(), json!({"ts": T0 + 3.0, "event": "ended", "reason": "other"}));
    let build_exited_event =
        |exit| json!({"ts": DEATH_TS + 30.0, "event": "exited", "session": SESSION_A, "exit": exit});

    let home = Home::with_dead_session(
        Some(format!("{TUI_START}{TUI_RESET}").as_bytes()),
        Some(build_mid_tool_transcript()),
    );
    home.append_events(&[started.clone(), build_exited_event(json!({"status": 0}))]);
    assert_json_includes(get_stable_verdict(&home), parse_verdict("abrupt killed tool_running"));

    let transcript = build_idle_transcript().shutdown_record().headless();
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(transcript));
    home.append_events(&[started, ended, build_exited_event(json!({"signal": 1, "terminal_lost": true}))]);
    assert_json_includes(
        get_stable_verdict(&home),
        merge_json(parse_verdict("clean_exit completed idle"), json!({"gone": T0 + 3.0})),
    );
}

#[test]
fn busy_status_after_last_entry_means_replying() {
    for (updated, state) in [(T0 + 1.0, "idle"), (T0 + 9.0, "replying")] {
        let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_idle_transcript()));
        home.append_events(&[json!({"ts": DEATH_TS, "event": "sighted", "conversation": build_idle_transcript().id, "pid": 7, "started": T0, "life": "dead",
            "left_behind": true, "rebooted": false, "prompted": true, "status": "busy", "updated": updated, "noticed": DEATH_TS})]);
        assert_json_includes(get_stable_verdict(&home), parse_verdict(&format!("abrupt killed {state}")));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn recorded_process_is_distinguished_from_pid_reuse() {
    let elsewhere = get_pid_domain().replace("pid:[", "pid:[1");
    let cases = [
        ("still running", (json!({}), json!({"state": "live"}))),
        ("reused pid", (json!({"start": "1"}), parse_verdict("abrupt killed tool_running"))),
        (
            "earlier boot",
            (
                json!({"boot": "earlier"}),
                merge_json(parse_verdict("abrupt reboot"), json!({"unfinished": true})),
            ),
        ),
        (
            "other namespace",
            (json!({"start": "1", "domain": elsewhere}), json!({"state": "unknown", "reason": null})),
        ),
        (
            "other namespace, earlier boot",
            (json!({"boot": "earlier", "domain": elsewhere}), parse_verdict("abrupt reboot")),
        ),
        (
            "other machine",
            (
                json!({"boot": "other", "domain": "linux:f00d:pid:[1]"}),
                json!({"state": "unknown", "reason": null}),
            ),
        ),
    ];
    let source = Home::new();
    let mut cli = FakeCli::start(&source);
    cli.fire_hook("SessionStart", &TranscriptBuilder::new(1).id, "");
    check_cases(cases, |(change, expected)| {
        let (home, start) = (Home::new(), source.read_events("started").remove(0));
        let process = merge_json(start["process"].clone(), change);
        home.append_events(&[merge_json(start, json!({"ts": T0, "process": process}))]);
        build_mid_tool_transcript().save(&home);
        assert_json_includes(get_stable_verdict(&home), expected);
    });
}

#[test]
fn remaining_dead_pane_does_not_override_supervisor_record() {
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(build_mid_tool_transcript()));
    let exit = json!({"signal": 9, "oom_before": {"cgroup": 0}, "oom_after": {"cgroup": 1}});
    home.append_events(&[json!({"ts": DEATH_TS, "event": "exited", "session": SESSION_A, "exit": exit})]);
    home.write_script("tmux", &format!("echo '{T0}|1||9|pear'"));
    run_command_ok(&mut home.build_command_with_fakes(BINARY, &["ingest"]));
    assert_json_includes(home.fetch_info(SESSION_A), parse_verdict("oom_killed oom"));
}

#[test]
#[cfg(target_os = "linux")]
fn process_file_from_earlier_boot_is_reboot_and_from_other_namespace_is_unknown() {
    let cases = [
        ("reboot", parse_verdict("abrupt reboot tool_running")),
        ("namespace", json!({"state": "unknown", "reason": null, "gone": null})),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(case_name, verdict)| {
        let home = Home::new();
        let (id, cli) = (build_mid_tool_transcript().save(&home).id, FakeCli::start(&home));
        let mut file =
            merge_json(cli.build_process_file(&id), json!({"startedAt": xa_archive::now() * 1000.0}));
        if case_name == "namespace" {
            file["pidDomain"] = get_pid_domain().replace("pid:[", "pid:[1").into();
        }
        write_file(&home.claude_dir.join("sessions/7.json"), file.to_string());
        home.ingest();
        drop(cli);
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
        write_file(&home.get_log_path(), home.read_log().replace(boot.trim(), "earlier"));
        assert_json_includes(get_stable_verdict(&home), verdict);
    });
}

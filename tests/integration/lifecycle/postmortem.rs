//! `info`, `show --screen` and `show --pane`.

use std::os::unix::fs::FileExt;

use crate::support::*;

fn create_home_with_pane(bytes: impl AsRef<[u8]>) -> Home {
    Home::with_dead_session(Some(bytes.as_ref()), None)
}

#[test]
fn info_summarizes_session_on_one_screen() {
    let output = format!("Exit code 137\n{}Killed", "pressing\n".repeat(500));
    let transcript =
        (0..20).fold(TranscriptBuilder::new(1), |transcript, _| transcript.prompt("Wait").reply("Waiting."));
    let home = Home::with_dead_session(
        Some(TUI_START.as_bytes()),
        Some(transcript.prompt("Press the pears").bash("./press --all").tool_result(&output, true)),
    );
    home.append_events(&[
        build_created_event(SESSION_B, "quince", 1.0),
        build_created_event("c", "sloe", 700.0),
    ]);
    home.write_pane(SESSION_B, TUI_START);
    home.write_pane("c", TUI_START);
    set_mtime(&home.get_pane_path("c"), DEATH_TS + 3600.0);
    home.ingest();

    let page = home.run_ok(&["info", "pear"]);
    home.assert_snapshot("info_of_out_of_memory", 0, &["info", "pear"]);
    assert!(page.lines().count() <= 40, "{page}");
    let command = json!({"tool": "Bash", "exit_code": 137});
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"last_command": command, "retry_likely_to_help": false, "died_together": [SESSION_B]}),
    );
    assert_json_includes(home.run_json(&["info"]), json!([{"id": "c", "resume_command": null}]));
}

#[test]
fn info_lists_unfinished_subagent() {
    let transcript = TranscriptBuilder::new(1)
        .prompt("Explore")
        .tool_call("Agent", json!({"description": "Count the trees"}));
    let mut transcript = transcript.tool_result("Launched", false).reply("It is counting.");
    transcript.entries[2]["toolUseResult"] = json!({"status": "async_launched", "agentId": "a1"});
    let (agent, meta) = (
        TranscriptBuilder { ts: T0 + 2.0, ..TranscriptBuilder::new(1) }.prompt("Count"),
        json!({"description": "Count the trees", "toolUseId": transcript.get_call_id(1)}),
    );
    let home = Home::with_dead_session(Some(TUI_START.as_bytes()), Some(transcript));
    let directory = home.get_sidecar_path(&agent.id, "subagents");
    write_file(&directory.join("agent-a1.jsonl"), agent.to_jsonl());
    write_file(&directory.join("agent-a1.meta.json"), meta.to_string());
    home.ingest();
    assert_json_includes(
        home.fetch_info(SESSION_A),
        json!({"last_state": "subagent_running", "unfinished": true, "retry_likely_to_help": true}),
    );
    home.assert_snapshot("info_with_unfinished_subagent", 0, &["info"]);
}

#[test]
fn resume_command_runs_in_shell() {
    let home = Home::new();
    let directory = home.path().join("it's  $(gone); \"#1\"");
    let id = TranscriptBuilder::new(1)
        .entry(json!({"type": "user", "cwd": directory, "message": {"content": "Hello"}}))
        .save(&home)
        .id;
    home.write_script("claude", r#"echo "$PWD $*""#);
    home.ingest();
    let info = home.fetch_info(&id);
    assert_contains_all(
        &home.run_ok(&["info"]),
        &[expect_str(&info["resume_command"]), "missing", "--in DIR"],
    );
    assert_eq!(
        run_command(&mut home.build_command_with_fakes("sh", &["-c", expect_str(&info["resume_command"])]))
            .stdout,
        ""
    );
    std::fs::create_dir(&directory).unwrap();
    let printed_text = run_command_ok(
        &mut home.build_command_with_fakes("sh", &["-c", expect_str(&info["resume_command"])]),
    );
    assert_eq!(
        (printed_text, &info["cwd_missing"]),
        (format!("{} --resume {id}\n", directory.display()), &json!(true))
    );
}

#[test]
fn screen_shows_last_terminal_contents() {
    let (rule, wide_line) = ("─".repeat(160), format!("{}end", "w".repeat(150)));
    let cases = [
        (
            "cursor moves",
            (format!("{TUI_START}stale\x1b[2;1H\x1b[Kfresh\x1b[8Gpears"), "fresh  pears", "stale"),
        ),
        (
            "alternate screen left",
            (format!("{TUI_START}last frame{TUI_RESET}goodbye\r\n"), "last frame", "\x1b"),
        ),
        ("after it was left", (format!("{TUI_START}old\x1b[2J{TUI_RESET}goodbye\r\n"), "goodbye", "old")),
        (
            "size not recorded",
            (format!("{TUI_START}{rule}\x1b[50;1H{}\x1b[151Gend", &wide_line[..150]), &wide_line, "\x1b"),
        ),
        (
            "title and clipboard",
            (format!("{TUI_START}\x1b]0;title\x07\x1b]52;c;c2VjcmV0\x07text"), "text", "title"),
        ),
        ("absurd cursor", (format!("{TUI_START}\x1b[65535;65535H\x1b[65535@\x1b[1;1Hhere"), "here", "\x1b")),
    ];
    check_cases(cases, |(pane, shown, absent)| {
        let screen = create_home_with_pane(pane).run_ok(&["show", SESSION_A, "--screen"]);
        assert!(screen.contains(shown) && !screen.contains(absent), "{screen}");
    });
}

#[test]
fn five_gigabyte_pane_is_read_from_end() {
    let home = create_home_with_pane(TUI_START);
    let pane = std::fs::File::options().write(true).open(home.get_pane_path(SESSION_A)).unwrap();
    pane.write_all_at(build_clean_exit_pane().as_bytes(), 5 << 30).unwrap();
    let script = r#"ulimit -t 10; "$XA" ingest && "$XA" info --json && "$XA" show pear --screen"#;
    assert_contains_all(
        &run_command_ok(&mut home.build_command_with_fakes("sh", &["-c", script])),
        &["clean_exit", "Working", "Resume this session"],
    );
}

#[test]
fn piped_pane_is_unmodified() {
    let bytes = b"\x1b[2J\xff\0raw\r\n";
    assert_eq!(
        create_home_with_pane(bytes)
            .build_cli_command(&["show", SESSION_A, "--pane"])
            .output()
            .unwrap()
            .stdout,
        bytes
    );
    for form in ["--pane", "--screen"] {
        assert_status_and_stderr(
            &Home::with_dead_session(None, None).run(&["show", SESSION_A, form]),
            1,
            &["no pane"],
        );
    }
}

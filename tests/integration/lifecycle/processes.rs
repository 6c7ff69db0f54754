//! Sessions without a transcript, inside a script, or sharing a conversation.

use crate::support::*;

#[test]
fn headless_run_without_transcript_is_classified_by_hooks() {
    let cases = [(true, ["completed", "idle", "likely"]), (false, ["error", "unknown", "guess"])];
    check_cases(cases.map(|case| (case.0, case)), |(is_answered, [ended_by, last_state, confidence])| {
        let home = Home::with_ingested_log(&[]);
        let mut cli = FakeCli::start(&home);
        cli.run("export CLAUDE_CODE_ENTRYPOINT=sdk-cli").fire_hook("SessionStart", "u", "");
        if is_answered {
            cli.fire_hook("Stop", "u", r#""transcript_path":"never-written.jsonl""#);
        }
        cli.fire_hook("SessionEnd", "u", r#""reason":"other""#);
        drop(cli);
        let expected = json!({"ended_by": ended_by, "last_state": last_state, "confidence": confidence});
        assert_json_includes(home.wait_for_ending("u"), expected);
    });
}

#[test]
fn cli_ends_while_its_script_keeps_running() {
    let home = Home::with_ingested_log(&[]);
    home.start_tmux();
    let end = r#"hook SessionEnd $1 '"reason":"prompt_input_exit"'"#;
    home.write_script(
        "claude",
        &format!("{HOOK_SHELL_FUNCTION}\nhook SessionStart $1\necho > $1.began\nwait-for $1.go\n{end}"),
    );
    home.write_script("wait-for", "until [ -e $1 ]; do sleep 0.05; done");
    let script = "claude one; wait-for next; claude two; wait-for last; exit 3";
    let id =
        run_command_ok(&mut home.build_command_with_fakes(BINARY, &["run", "-d", "--", "sh", "-c", script]));
    let create_file = |name: &str| write_file(&home.path().join(name), "");

    home.wait_for_file("one.began");
    create_file("one.go");
    assert_json_includes(
        home.wait_for_ending(id.trim()),
        json!({"claude_session_id": "one", "ended_by": "user"}),
    );
    create_file("next");
    home.wait_for_file("two.began");
    assert_json_includes(
        home.fetch_info(id.trim()),
        json!({"claude_session_id": "two", "state": "live", "ended_by": null}),
    );
    assert_json_includes(home.wait_for_ending("one"), json!({"ended_by": "user"}));
    create_file("two.go");
    assert_json_includes(
        home.wait_for_ending(id.trim()),
        json!({"claude_session_id": "two", "ended_by": "user"}),
    );
}

#[cfg(target_os = "linux")]
#[test]
fn two_processes_on_one_conversation_keep_their_own_commands() {
    let (home, id) = (Home::with_ingested_log(&[]), TranscriptBuilder::new(1).id);
    let mut clis = [FakeCli::start(&home), FakeCli::start(&home)];
    let write_process_file = |cli: &FakeCli, prompted: Option<f64>| {
        let fields = json!({"promptedAt": prompted.map(|ts| ts * 1000.0), "status": "busy"});
        let path = home.claude_dir.join(format!("sessions/{}.json", cli.pid()));
        write_file(&path, merge_json(cli.build_process_file(&id), fields).to_string());
    };
    for cli in &mut clis {
        write_process_file(cli, None);
        cli.fire_hook("SessionStart", &id, "");
    }
    let mut transcript = TranscriptBuilder { ts: xa_archive::now(), ..TranscriptBuilder::new(1) };
    for (cli, command) in clis.iter().zip(["./press", "./bottle"]) {
        transcript.ts += 10.0;
        transcript = transcript.prompt("Go on");
        transcript.entries.last_mut().unwrap()["parentUuid"] = Value::Null;
        write_process_file(cli, Some(transcript.ts));
        let prompt = transcript.entries.last().unwrap()["uuid"].clone();
        transcript = transcript.bash(command);
        transcript.entries.last_mut().unwrap()["parentUuid"] = prompt;
    }
    transcript.save(&home);
    let sessions = get_string_column(&home.read_events("started"), "session");
    assert_json_includes(home.fetch_info(&sessions[0]), json!({"last_command": {"command": "./press"}}));
    assert_json_includes(home.fetch_info(&sessions[1]), json!({"last_command": {"command": "./bottle"}}));

    let [first, second] = clis;
    drop(first);
    let expected = json!({"forensics": {"last_tool_command": "./press"}, "in_use_by": [second.pid()],
        "retry": "no", "resume_command": null});
    assert_json_includes(home.wait_for_ending(&sessions[0]), expected);
}

#[test]
fn interrupt_in_headless_run_means_signal_only_for_cli_entrypoint() {
    check_cases(
        [("sdk-cli", "signal"), ("sdk-py", "orderly")].map(|case| (case.0, case)),
        |(entrypoint, ended_by)| {
            let (home, transcript) = (
                Home::new(),
                build_mid_tool_transcript().prompt("[Request interrupted by user]").shutdown_record(),
            );
            let conversation = transcript.id.clone();
            transcript.save(&home);
            let start = json!({"ts": T0, "event": "started", "session": SESSION_A, "conversation": conversation,
            "source": "startup", "entrypoint": entrypoint});
            home.append_events(&[start, json!({"ts": DEATH_TS, "event": "ended", "session": SESSION_A, "conversation": conversation, "reason": "other"})]);
            home.ingest();
            assert_json_includes(
                home.fetch_info(SESSION_A),
                json!({"ended_by": ended_by, "last_state": "interrupted"}),
            );
        },
    );
}

#[test]
fn supervised_run_is_not_linked_to_the_conversation_that_ended_just_before_it() {
    let home = Home::new();
    let previous = TranscriptBuilder::new(1).prompt("First job").reply("Done.").headless().save(&home);
    let created = previous.ts + 0.1;
    let own = TranscriptBuilder { ts: created, ..TranscriptBuilder::new(2) };
    let own = own.prompt("Second job").reply("Done.").headless().save(&home);
    let supervisor = json!({"pid": 1, "start": "1", "domain": "other", "boot": "other"});
    home.append_events(&[
        merge_json(build_created_event("a1", "job", 0.0), json!({"ts": created})),
        json!({"ts": created, "event": "supervised", "session": "a1", "process": supervisor}),
        json!({"ts": own.ts + 0.1, "event": "exited", "session": "a1", "exit": {"status": 0}}),
    ]);
    home.write_pane("a1", "Done.\r\n");
    set_mtime(&home.get_pane_path("a1"), own.ts);
    assert_json_includes(home.ingest().fetch_info("a1"), json!({"claude_session_id": own.id}));
}

#[test]
fn synthetic_reply_with_an_error_field_is_an_api_error_unless_its_flag_is_false() {
    check_cases(
        [("absent", (Value::Null, json!("rate_limit"))), ("false", (json!(false), Value::Null))],
        |(flag, expected)| {
            let message = json!({"role": "assistant", "model": "<synthetic>", "content": [{"type": "text", "text": "Wait"}]});
            let reply = json!({"type": "assistant", "message": message, "error": "rate_limit", "isApiErrorMessage": flag});
            let home = archive_transcripts([TranscriptBuilder::new(1).prompt("Go").entry(reply)]);
            assert_eq!(home.list_sessions()[0]["api_error"], expected);
        },
    );
}

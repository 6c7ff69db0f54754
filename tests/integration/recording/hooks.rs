//! The hook is silent, loses no event, and archives the transcript.

use crate::support::*;

pub const SESSION_START_PAYLOAD: &str = r#"{"hook_event_name":"SessionStart","session_id":"u"}"#;

#[test]
fn invalid_input_is_silent_and_reported_by_check() {
    let huge = vec![b'x'; 70 << 20];
    type Call<'a> = (&'a [&'a str], &'a [u8]);
    let cases: [(&str, Call); 8] = [
        ("empty", (&["hook"], b"")),
        ("binary", (&["hook"], b"\xff\0\x1b")),
        ("not an object", (&["hook"], b"[1]")),
        ("wrong types", (&["hook"], br#"{"hook_event_name":7,"session_id":[]}"#)),
        ("huge", (&["hook"], &huge)),
        ("unknown option", (&["hook", "--nope"], SESSION_START_PAYLOAD.as_bytes())),
        ("missing value", (&["hook", "--claude-dir"], SESSION_START_PAYLOAD.as_bytes())),
        ("extra argument", (&["--no-refresh", "hook", "extra"], SESSION_START_PAYLOAD.as_bytes())),
    ];
    check_cases(cases, |(arguments, input)| {
        let home = Home::new();
        assert_silent_success(run_hook(&home, arguments, input));
        assert_contains_all(&home.run(&["check"]).stdout, &["Hook error"]);
        assert_eq!(home.read_log(), "");
    });
}

#[test]
fn hook_is_silent_when_archive_is_unwritable() {
    let home = Home::with_ingested_log(&[]);
    assert_silent_success(home.run_read_only(&["hook"], SESSION_START_PAYLOAD));
    assert_silent_success(run_hook(&home, &["hook", "--state-dir", "/dev/null/xa"], SESSION_START_PAYLOAD));
    assert_silent_success(run_with_stdin(
        &mut home.build_command_with_fakes("sh", &["-c", r#"trap '' XFSZ; ulimit -f 0; "$XA" hook"#]),
        SESSION_START_PAYLOAD,
    ));
    assert_eq!(home.read_log(), "");
    run_command_ok(
        &mut home.build_command_with_fakes("sh", &["-c", "rm .xa/events.jsonl && mkfifo .xa/events.jsonl"]),
    );
    assert_silent_success(run_hook(&home, &["hook"], SESSION_START_PAYLOAD));
}

#[test]
fn calls_from_unsupported_agents_are_ignored() {
    let home = Home::new();
    home.run_ok(&["setup"]);
    let build_start_payload = |path: &str| json!({"hook_event_name": "SessionStart", "session_id": "u", "transcript_path": home.path().join(path)});
    let cursor = json!({"conversation_id": "u", "cursor_version": "3.13.25", "transcript_path": null});
    let cases = [
        (
            "Grok",
            merge_json(
                build_start_payload(".grok/sessions/w/u/updates.jsonl"),
                json!({"hookEventName": "session_start"}),
            ),
        ),
        ("Grok in camel case", json!({"hookEventName": "stop", "sessionId": "u", "transcriptPath": "/g/u"})),
        (
            "Grok, no transcript",
            json!({"hook_event_name": "Stop", "hookEventName": "stop", "session_id": "u"}),
        ),
        (
            "Cursor start",
            merge_json(cursor.clone(), json!({"hook_event_name": "sessionStart", "session_id": "u"})),
        ),
        ("Cursor, no session_id", merge_json(cursor.clone(), json!({"hook_event_name": "stop"}))),
        (
            "Cursor, Claude's event",
            merge_json(cursor, json!({"hook_event_name": "SessionEnd", "session_id": "u"})),
        ),
        ("Cursor's transcript", build_start_payload(".cursor/projects/w/agent-transcripts/u/u.jsonl")),
        ("same prefix", build_start_payload(".claude-fork/projects/w/u.jsonl")),
        ("parent components", build_start_payload(".claude/projects/../../.grok/u.jsonl")),
        ("tilde", merge_json(build_start_payload(""), json!({"transcript_path": "~/.grok/u.jsonl"}))),
    ];
    let files = read_tree(&home.state_dir);
    check_cases(cases, |payload| {
        for arguments in [&["hook"][..], &["hook", "--agent", "claude"]] {
            assert_silent_success(run_hook(&home, arguments, payload.to_string()));
            assert!(read_tree(&home.state_dir) == files, "the archive changed");
        }
    });
}

#[test]
fn transcript_path_is_matched_through_symlinks_and_tilde() {
    // The symlink and its target, then the payload's `transcript_path`.
    let cases = [
        (None, "~/.claude/projects/-w/u.jsonl"),
        (Some((".claude", "target")), "HOME/.claude/projects/-w/u.jsonl"),
        (Some((".claude", "target")), "HOME/target/projects/-w/u.jsonl"),
        (Some(("alias", ".claude")), "~/alias/projects/-w/u.jsonl"),
        (Some((".claude/projects", "target")), "HOME/.claude/projects/-w/u.jsonl"),
        (Some((".claude/projects", "target")), "HOME/target/-w/u.jsonl"),
        (Some((".claude/projects/-w", "target")), "HOME/.claude/projects/-w/u.jsonl"),
        (Some((".claude/projects/-w", "target")), "HOME/target/u.jsonl"),
    ];
    check_cases(cases.map(|case| (case, case)), |(symlink, transcript_path)| {
        let home = Home::new();
        if let Some((link, target)) = symlink {
            let (link, target) = (home.path().join(link), home.path().join(target));
            std::fs::create_dir_all(&link).unwrap();
            std::fs::remove_dir(&link).unwrap();
            std::fs::create_dir_all(&target).unwrap();
            std::os::unix::fs::symlink(target, link).unwrap();
        }
        home.ingest();
        let transcript_path = transcript_path.replace("HOME", home.path().to_str().unwrap());
        let payload =
            json!({"hook_event_name": "SessionStart", "session_id": "u", "transcript_path": transcript_path});
        assert_silent_success(run_hook(&home, &["hook"], payload.to_string()));
        assert_json_includes(home.read_events("started"), json!([{"conversation": "u", "agent": "claude"}]));
    });
}

#[test]
fn locked_archive_loses_no_event() {
    let home = Home::with_ingested_log(&[]);
    let locks = [home.get_log_path(), home.state_dir.join("ingest.lock")]
        .map(|path| std::fs::File::open(path).unwrap());
    for file in &locks {
        file.lock().unwrap();
    }
    assert_silent_success(run_hook(&home, &["hook"], SESSION_START_PAYLOAD));
    assert_silent_success(run_hook(
        &home,
        &["hook"],
        SESSION_START_PAYLOAD.replace("SessionStart", "SomethingNew"),
    ));
    assert_eq!(home.read_log().lines().count(), 1);
    for file in &locks {
        file.unlock().unwrap();
    }
}

#[test]
fn turn_is_mirrored_without_manual_ingest() {
    check_cases(["Stop", "PreCompact", "SessionEnd"].map(|event| (event, event)), |event| {
        let home = Home::new();
        let transcript = build_idle_transcript().save(&home);
        FakeCli::start(&home).fire_hook(event, &transcript.id, "");
        let copy = format!(".xa/mirror/projects/-work-demo/{}.jsonl", transcript.id);
        wait_until("the mirror", || home.read_file_or_empty(&copy) == transcript.to_jsonl());
    });
}

#[test]
fn transcript_is_saved_before_session_end_hook_returns() {
    check_cases([("idle", false), ("busy", true)], |is_locked| {
        let home = Home::with_ingested_log(&[]);
        // Holding `queue.lock` prevents a background ingest after the hook.
        let locks = ["queue.lock", if is_locked { "ingest.lock" } else { "other.lock" }]
            .map(|name| std::fs::File::create(home.state_dir.join(name)).unwrap());
        for file in &locks {
            file.lock().unwrap();
        }
        let transcript = build_idle_transcript().save(&home);
        let end = json!({"hook_event_name": "SessionEnd", "session_id": transcript.id});
        assert_silent_success(run_hook(&home, &["hook"], end.to_string()));
        std::fs::remove_dir_all(home.claude_dir.join("projects")).unwrap();
        for file in &locks {
            file.unlock().unwrap();
        }
        home.ingest();
        assert_eq!(home.run_ok(&["show", &transcript.id, "--raw"]), transcript.to_jsonl());
        assert!(read_tree(&home.state_dir.join("inbox")).is_empty());
        home.run_ok(&["check"]);
    });
}

#[test]
fn inbox_neither_restores_forgotten_nor_truncates_archived_transcript() {
    let home = Home::new();
    let (kept, forgotten) =
        (build_idle_transcript().save(&home), TranscriptBuilder::new(2).prompt("Quince").save(&home));
    home.ingest();
    home.run_ok(&["forget", &forgotten.id, "--yes"]);
    std::fs::remove_dir_all(home.claude_dir.join("projects")).unwrap();
    let get_inbox_path = |transcript: &TranscriptBuilder| {
        home.state_dir.join(format!("inbox/projects/-work-demo/{}.jsonl", transcript.id))
    };
    write_file(&get_inbox_path(&kept), format_json_lines(&kept.entries[..1]));
    write_file(&get_inbox_path(&forgotten), forgotten.to_jsonl());
    let abandoned = home.state_dir.join("inbox/.xa-archive-cut");
    write_file(&abandoned, forgotten.to_jsonl());
    set_mtime(&abandoned, T0);
    home.ingest();
    assert_eq!(home.run_ok(&["show", &kept.id, "--raw"]), kept.to_jsonl());
    assert!(
        read_tree(&home.state_dir).values().all(|bytes| !String::from_utf8_lossy(bytes).contains("Quince"))
    );
}

#[test]
fn fifty_concurrent_sessions_lose_no_event() {
    let home = Home::with_ingested_log(&[]);
    let clis: Vec<FakeCli> = (0..50).map(|_| FakeCli::start(&home)).collect();
    std::thread::scope(|scope| {
        for (number, mut cli) in clis.into_iter().enumerate() {
            let id = format!("c{number}");
            scope.spawn(move || {
                cli.fire_hook("SessionStart", &id, "").fire_hook("Stop", &id, "").fire_hook(
                    "SessionEnd",
                    &id,
                    r#""reason":"logout""#,
                );
            });
        }
    });
    home.ingest();
    assert_json_includes(
        home.run_json(&["query", "--count-by=ended_by"]),
        json!([{"ended_by": "user", "count": 50}]),
    );
    assert_eq!(["started", "ended"].map(|kind| home.read_events(kind).len()), [50, 50]);
    assert_json_includes(
        home.run_json(&["check"]),
        json!([{"recording": {"failures": []}, "damaged_lines": 0}]),
    );
}

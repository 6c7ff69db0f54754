//! File versions, the origin of a line, and the changes of a session.

use std::fs;

use crate::support::*;

const APP_PATH: &str = "/work/demo/app.py";

/// Lists each version of `path` as its `how` and `proof` fields.
fn list_versions(home: &Home, path: &str) -> Vec<String> {
    let get_field = |version: &Value, name: &str| version[name].as_str().unwrap().to_owned();
    home.run_json(&["file", path])
        .iter()
        .map(|version| get_field(version, "how") + " " + &get_field(version, "proof"))
        .collect()
}

fn read_version(home: &Home, number: usize) -> Vec<u8> {
    let output =
        home.build_cli_command(&["file", APP_PATH, "--version", &number.to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn every_version_is_byte_exact_and_removed_by_forget() {
    let home = Home::new();
    home.ingest();
    let transcript = TranscriptBuilder::new(1).prompt("Fix the quokka").read_call(APP_PATH, "one\ntwo\n", 3);
    let transcript = transcript.file_backup(&home, Some(b"\xef\xbb\xbfone\r\ntwo\r\n"));
    let transcript = transcript
        .edit_call(APP_PATH, Some("\u{feff}one\ntwo\n"), "two", "$& 2")
        .edit_call(APP_PATH, None, "one", "");
    let transcript = transcript
        .prompt("Start over")
        .write_call(APP_PATH, Some("$& 2\n"), "wombat\r\nmixed\nend")
        .successful_bash("rm app.py");
    let transcript = transcript.file_backup(&home, None).save(&home);
    home.ingest().clear_claude_dir();

    assert_eq!(
        list_versions(&home, APP_PATH),
        ["read exact", "edited exact", "edited exact", "written exact"]
    );
    let expected =
        ["\u{feff}one\r\ntwo\r\n", "\u{feff}one\r\n$& 2\r\n", "\u{feff}$& 2\r\n", "wombat\r\nmixed\nend"];
    assert_eq!([1, 2, 3, 4].map(|number| String::from_utf8(read_version(&home, number)).unwrap()), expected);
    home.assert_snapshot("file_versions", 0, &["file", APP_PATH]);
    let versions = home.run_json(&["file", APP_PATH]);
    assert_eq!(
        get_column(&versions, "prompt"),
        ["Fix the quokka", "Fix the quokka", "Fix the quokka", "Start over"]
    );
    assert!(versions[3]["deleted"].is_number() && versions[3]["session_id"] == transcript.id);
    let events = "SELECT kind, lines, prompt FROM file_events WHERE tool_use_id IS NOT NULL ORDER BY ts";
    assert_eq!(
        home.query_rows(events),
        ["edit|2|Fix the quokka", "edit||Fix the quokka", "write|3|Start over", "shell||Start over"]
    );

    home.run_ok(&["forget", &transcript.id, "--yes"]);
    assert!(home.run_failing(&["file", APP_PATH]).contains("no session edited"));
    for removed_text in ["app.py", "wombat", "one\r\ntwo"] {
        assert_eq!(home.list_files_containing(removed_text), EMPTY);
    }
}

#[test]
fn unproved_version_requires_inexact_flag() {
    let home = Home::new();
    home.ingest();
    let cut = format!("{}\n", "x".repeat(2000));
    let transcript = TranscriptBuilder::new(1)
        .prompt("Look")
        .read_call(APP_PATH, "one\ntwo", 3)
        .read_call(APP_PATH, &cut, 2)
        .read_call(APP_PATH, "one\ntwo\n", 3);
    let failed = json!({"file_path": APP_PATH, "content": "refused"});
    let transcript =
        transcript.tool_call("Write", failed.clone()).tool_result("No.", true).successful_bash("make format");
    transcript
        .edit_call(APP_PATH, None, "two", "2")
        .edit_call(APP_PATH, None, "absent", "3")
        .tool_call("Write", failed)
        .save(&home);

    assert_eq!(list_versions(&home, APP_PATH), ["read text", "edited inferred"]);
    assert_needs_inexact(&home, APP_PATH, "2", "replayed", "one\n2\n");
    home.assert_snapshot("file_with_inexact_versions", 0, &["file", APP_PATH]);
}

fn assert_needs_inexact(home: &Home, path: &str, number: &str, message: &str, text: &str) {
    let output = home.run(&["file", path, "--version", number]);
    assert!(
        output.status == Some(1) && output.stdout.is_empty() && output.stderr.contains(message),
        "{}",
        output.stderr
    );
    assert_eq!(home.run_ok(&["file", path, "--version", number, "--inexact"]), text);
}

#[test]
fn complete_read_is_printed_unless_line_endings_are_known_to_differ() {
    let home = Home::new();
    let file = home.path().canonicalize().unwrap().join("notes.txt");
    let path = file.to_str().unwrap();
    TranscriptBuilder::new(1).prompt("Look").read_call(path, "one\ntwo\n", 3).save(&home);
    let output = home.ingest().run(&["file", path, "--version", "1"]);
    assert!(output.stdout == "one\ntwo\n" && output.stderr.contains("UTF-8 with LF"), "{}", output.stderr);
    std::fs::write(&file, "one\r\n").unwrap();
    assert_needs_inexact(&home, path, "1", "LF or CRLF", "one\ntwo\n");
}

#[test]
fn line_endings_are_unproved_after_command_that_may_change_them() {
    let home = Home::new();
    home.ingest();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Go")
        .write_call(APP_PATH, None, "a\n")
        .successful_bash("cargo test")
        .edit_call(APP_PATH, Some("a\n"), "a", "b");
    transcript
        .successful_bash("unix2dos app.py")
        .edit_call(APP_PATH, Some("b\n"), "b", "c")
        .write_call(APP_PATH, Some("c\n"), "d\n")
        .save(&home);
    let later = TranscriptBuilder { ts: T0 + 100.0, version: "2.1.63", ..TranscriptBuilder::new(2) };
    later
        .prompt("On")
        .edit_call(APP_PATH, Some("d\n"), "d", "e")
        .write_call(APP_PATH, Some("e\n"), "f\n")
        .save(&home);
    let expected =
        ["created exact", "edited exact", "edited text", "written exact", "edited text", "written text"];
    assert_eq!(list_versions(&home, APP_PATH), expected);
}

#[test]
fn replayed_edits_are_proved_by_next_backup_unless_it_is_damaged() {
    let home = Home::new();
    home.ingest();
    let mut transcript =
        TranscriptBuilder::new(1).prompt("Count").file_backup(&home, Some(b"n=0;\n")).successful_bash("ls");
    for number in 0..70 {
        transcript =
            transcript.edit_call(APP_PATH, None, &format!("={number};"), &format!("={};", number + 1));
    }
    let transcript = transcript.save(&home);
    assert_eq!(list_versions(&home, APP_PATH)[1..], ["edited inferred"; 70]);
    let transcript = transcript.file_backup(&home, Some(b"n=70;\n")).save(&home);
    assert_eq!(list_versions(&home, APP_PATH)[1..], ["edited exact"; 70]);
    assert_eq!(read_version(&home, 60), b"n=59;\n");

    home.clear_claude_dir();
    fs::write(home.state_dir.join(format!("mirror/file-history/{}/{:016x}@v1", transcript.id, 1)), "n=9;\n")
        .unwrap();
    let (listing, content) =
        (home.run(&["file", APP_PATH, "--json"]), home.run(&["file", APP_PATH, "--version", "1"]));
    assert_eq!((parse_json_lines(&listing.stdout).len(), content.stdout.as_str()), (1, "n=70;\n"));
    assert_eq!((listing.status, content.status), (Some(1), Some(1)));
    assert_contains(&content.stderr, "its content does not match its hash");
}

#[test]
fn line_is_traced_to_prompt_across_worktrees_and_forks() {
    let home = Home::new();
    home.ingest();
    let repository = home.path().canonicalize().unwrap().join("shop");
    let (main, worktree) = (repository.join("src/a.py"), repository.join(".claude/worktrees/gone/src/a.py"));
    write_file(&repository.join(".git/HEAD"), "");
    write_file(&main, "by hand\nold\nnew\nnewer\n");
    let (main, worktree) = (main.to_str().unwrap(), worktree.to_str().unwrap());
    let first = TranscriptBuilder::new(1)
        .prompt("Add new")
        .edit_call(worktree, Some("old\n"), "old", "old\nnew")
        .save(&home);
    let fork = TranscriptBuilder {
        id: TranscriptBuilder::new(2).id,
        entries: first.entries.clone(),
        ts: T0 + 50.0,
        ..TranscriptBuilder::new(2)
    };
    let fork = fork.prompt("Add newer").edit_call(main, Some("old\nnew\n"), "new", "new\nnewer").save(&home);
    assert_eq!(list_versions(&home, main), ["found text", "edited text", "edited text"]);

    let trace_line = |line: &str| {
        let argument = format!("../src/a.py:{line}");
        let printed = run_command_ok(
            home.build_cli_command(&["file", &argument, "--json"]).current_dir(repository.join("src")),
        );
        let trace_line = parse_json_lines(&printed).remove(0);
        json!([trace_line["written"], trace_line["prompt"], trace_line["session_id"]])
    };
    assert_eq!(trace_line("1"), json!([false, null, null]));
    assert_eq!(trace_line("2"), json!([false, "Add new", first.id]));
    assert_eq!(trace_line("3"), json!([true, "Add new", first.id]));
    assert_eq!(trace_line("4"), json!([true, "Add newer", fork.id]));
    assert!(home.run_failing(&["file", &format!("{main}:5")]).contains("no line 5; it has 4 lines"));
}

#[test]
fn worktrees_with_nested_names_share_one_history() {
    let home = Home::new();
    let worktrees = [
        ("", "main"),
        ("/.worktrees/ann/fix", "ann/fix"),
        ("/.worktrees/ann/other", "renamed"),
        ("/.claude/worktrees/a/b/c", "worktree-a/b/c"),
        ("/.worktrees/one/.claude/worktrees/agent-1", "agent-1"),
        // This is a subdirectory of the worktree `docs`, so it has another file.
        ("/.worktrees/docs/src", "docs/typo"),
    ];
    for (number, (worktree, branch)) in (1..).zip(worktrees) {
        let transcript =
            TranscriptBuilder { ts: T0 + 10.0 * f64::from(number), ..TranscriptBuilder::new(number) };
        let transcript = transcript.prompt("Go").write_call(APP_PATH, None, &format!("{number}\n"));
        let jsonl = transcript
            .to_jsonl()
            .replace(CWD, &format!("{CWD}{worktree}"))
            .replace("\"main\"", &format!("{branch:?}"));
        write_file(&home.get_transcript_path(&transcript.id), jsonl);
    }
    assert_eq!(list_versions(home.ingest(), APP_PATH).len(), 5);
}

#[test]
fn edits_after_a_gap_are_inferred_versions() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1).prompt("Go").write_call(APP_PATH, None, "a\nb\n");
    let transcript = transcript.successful_bash("make format").edit_call(APP_PATH, None, "formatted", "x");
    let transcript =
        transcript.edit_call(APP_PATH, None, "a", "1").edit_call(APP_PATH, None, "b", "2").save(&home);
    assert_eq!(
        list_versions(home.ingest(), APP_PATH),
        ["created exact", "edited inferred", "edited inferred"]
    );
    assert_needs_inexact(&home, APP_PATH, "3", "replayed", "1\n2\n");
    assert_contains(&home.run_ok(&["show", &transcript.id, "--diff"]), "-formatted\n+x\n");
}

#[test]
fn script_that_fails_after_an_edit_lists_the_file() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Go")
        .bash("sed -i s/a/b/ edited.py && pytest")
        .tool_result("Exit code 1\n1 failed", true)
        .bash("sed -i s/a/b/ missing.py")
        .tool_result("Exit code 2\nsed: can't read missing.py", true)
        .bash("sed -i s/a/b/ denied.py && pytest")
        .tool_result("The user doesn't want to proceed with this tool use.", true)
        .save(&home);
    let info = home.ingest().fetch_info(&transcript.id);
    assert_eq!(get_column(info["files_changed"].as_array().unwrap(), "path"), ["/work/demo/edited.py"]);
    assert_eq!(home.run_json(&["query", "file=edited.py"]).len(), 1);
    assert_eq!(home.run_json(&["query", "file=denied.py"]).len(), 0);
}

#[test]
fn unknown_path_or_version_lists_candidates() {
    let home = Home::new();
    home.ingest();
    TranscriptBuilder::new(1)
        .prompt("Go")
        .write_call(APP_PATH, None, "a\n")
        .write_call("/work/other/app.py", None, "b\n")
        .save(&home);
    home.assert_snapshot("file_with_misspelled_path", 1, &["file", "/work/demo/apq.py"]);
    home.assert_snapshot("file_with_ambiguous_path", 1, &["file", "app.py"]);
    assert_eq!(home.run_ok(&["file", "demo/app.py", "--version", "1"]), "a\n");
    for number in ["0", "2"] {
        assert!(home.run_failing(&["file", APP_PATH, "--version", number]).contains("it has 1 version"));
    }
}

#[test]
fn session_shows_net_diff_and_commits() {
    let home = Home::new();
    home.ingest();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Go")
        .edit_call(APP_PATH, Some("a\nb\n"), "b", "c")
        .edit_call(APP_PATH, Some("A\nc\n"), "c", "\td\x1b");
    let transcript = transcript.write_call("/work/demo/new.txt", None, "x").edit_call(
        "/work/demo/long.txt",
        None,
        "p",
        "q",
    );
    let transcript = transcript
        .bash("git commit -am Tidy")
        .tool_result("hooks passed\n[main 1a2b3c4] Tidy\n 2 files changed", false);
    let transcript = transcript
        .bash("cat notes")
        .tool_result("[main 9999999] Only quoted", false)
        .shutdown_record()
        .save(&home);
    home.assert_snapshot("show_diff", 0, &["show", &transcript.id, "--diff"]);
    home.assert_snapshot("info_with_changes_and_commits", 0, &["info", &transcript.id]);
    assert_eq!(home.query_rows("SELECT sha, branch, subject FROM commits"), ["1a2b3c4|main|Tidy"]);
}

#[test]
fn result_without_details_proves_only_what_its_text_states() {
    let home = Home::new();
    let add_write = |transcript: TranscriptBuilder, text: &str, result_text: &str| {
        transcript
            .tool_call("Write", json!({"file_path": APP_PATH, "content": text}))
            .tool_result(result_text, false)
    };
    let transcript = add_write(
        TranscriptBuilder::new(1).prompt("Go"),
        "a\n",
        "The file app.py has been updated successfully.",
    );
    let transcript = add_write(transcript, "b\r\n", "File created successfully at: app.py");
    add_write(
        transcript,
        "c\n",
        "The file app.py has been updated successfully. The user modified your proposed content.",
    )
    .save(&home);
    assert_eq!(list_versions(home.ingest(), APP_PATH), ["written text", "created exact"]);
    assert_eq!(read_version(&home, 2), b"b\r\n");
}

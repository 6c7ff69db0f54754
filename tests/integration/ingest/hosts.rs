//! `ingest --from`: importing another machine's archive or Claude Code directory.

use std::fs;
use std::path::Path;

use crate::support::*;

#[test]
fn source_directory_or_archive_is_imported_remembered_and_unmodified() {
    for is_archive in [false, true] {
        let (home, laptop) = (Home::new(), Home::new());
        build_transcript(1, "alder").save(&home);
        let transcript = write_full_conversation(&laptop, 2, "birch");
        let remote = read_tree(&laptop.claude_dir);
        write_file(&laptop.claude_dir.join(".credentials.json"), "token-of-the-laptop");
        let directory = if is_archive { &laptop.ingest().state_dir } else { &laptop.claude_dir };
        let before = read_tree(directory);
        home.import_host("laptop", directory);
        assert_trees_equal(&read_tree(directory), &before);
        assert_trees_equal(&read_tree(&home.state_dir.join("hosts/laptop/mirror")), &remote);
        assert_eq!(home.list_files_containing("token-of-the-laptop"), EMPTY);
        assert_eq!(get_column(&home.run_json(&["query", "host=laptop"]), "id"), [&*transcript.id]);
        assert_eq!(home.search_hits(&["birch", "--where", "host=local"]).len(), 0);
        assert_eq!(home.run_json(&["ingest"])[0]["mirror"]["changed"], json!([]));

        let transcript = transcript.prompt("cedar").save(&laptop);
        laptop.ingest();
        assert_eq!(get_column(&home.search_hits(&["cedar"]), "host"), ["laptop"]);
        drop(laptop);
        home.ingest().assert_index_equals_rebuild();
        assert_contains(&home.run_ok(&["show", &transcript.id]), "cedar");
        home.run_ok(&["restore", &transcript.id]);
        assert_eq!(read_file(&home.get_transcript_path(&transcript.id)), transcript.to_jsonl());
        home.run_ok(&["check"]);
    }
}

#[test]
fn equal_ids_on_two_hosts_stay_separate_and_tokens_count_once() {
    let (home, laptop) = (Home::new(), Home::new());
    let local = build_transcript(1, "alder").save(&home);
    let remote = build_transcript(1, "alder").prompt("birch").reply("Indeed.").save(&laptop);
    home.log_ended_session("aaaaaaaaaaaa", &local, "abrupt", "our pane");
    laptop.log_ended_session("aaaaaaaaaaaa", &remote, "clean_exit", "their pane");
    home.import_host("laptop", &laptop.ingest().state_dir);
    home.run_ok(&["label", "laptop:aaaaaaaaaaaa", "theirs"]);
    let sessions = "SELECT host, gone_reason, label FROM session_list ORDER BY 1";
    assert_eq!(home.query_rows(sessions), ["laptop|clean_exit|theirs", "local|abrupt|"]);
    assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["20|10|0|0"]);
    assert_contains(&home.run_failing(&["show", "aaaaaaaaaaaa"]), "laptop:aaaaaaaaaaaa");
    for (host, transcript, pane) in [("local", &local, "our pane"), ("laptop", &remote, "their pane")] {
        assert_eq!(
            home.run_ok(&["show", &format!("{host}:{}", transcript.id), "--raw"]),
            transcript.to_jsonl()
        );
        assert_eq!(home.run_ok(&["show", &format!("{host}:aaaaaaaaaaaa"), "--pane"]), pane);
    }
    home.assert_index_equals_rebuild();
}

#[test]
fn cost_of_conversation_on_two_hosts_counts_once() {
    let (home, laptop) = (Home::new(), Home::new());
    for machine in [&home, &laptop] {
        build_transcript(1, "alder").shutdown_record().save(machine);
    }
    home.import_host("laptop", &laptop.claude_dir);
    let totals = home.run_json(&["stats", "--by", "project"]);
    assert_eq!([get_column(&totals, "recorded_cost"), get_column(&totals, "cost")], [["0.25"], ["0.000105"]]);
}

#[test]
fn damage_in_imported_archive_does_not_replace_intact_copy() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    home.import_host("laptop", &laptop.ingest().state_dir);
    write_file(
        &laptop.get_mirror_path(&laptop.get_transcript_path(&transcript.id)),
        transcript.to_jsonl().replace("alder", "elder"),
    );
    assert_contains(&home.run_failing(&["ingest"]), "its own archive's hash");
    assert_eq!(home.run_ok(&["show", &transcript.id, "--raw"]), transcript.to_jsonl());
}

#[test]
fn version_that_is_prefix_of_later_state_is_imported_once() {
    let (home, laptop) = (Home::new(), Home::new());
    for state in ["a\nb\n", "a\n", "a\nb\nc\n"] {
        write_file(&laptop.claude_dir.join("plans/p.md"), state);
        laptop.ingest();
    }
    home.import_host("laptop", &laptop.state_dir);
    let files_after_import = read_tree(&home.state_dir.join("hosts"));
    assert_trees_equal(&read_tree(&home.ingest().state_dir.join("hosts")), &files_after_import);
}

#[test]
fn empty_mount_point_does_not_mark_files_deleted() {
    let (home, laptop) = (Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    home.import_host("laptop", &laptop.claude_dir);
    fs::remove_dir_all(laptop.claude_dir.join("projects")).unwrap();
    assert_contains(&home.run(&["ingest"]).stderr, "was not updated");
    assert_eq!(home.query_rows("SELECT at_vendor FROM conversations"), ["1"]);
}

#[test]
fn imported_sessions_ignore_local_tmux_and_pids() {
    let (home, laptop, desktop) = (Home::new(), Home::new(), Home::new());
    let created = json!({"ts": T0, "event": "created", "id": "aaaaaaaaaaaa", "name": "busy", "cwd": CWD});
    write_file(&laptop.get_log_path(), format_json_lines(&[created]));
    let transcript = TranscriptBuilder::new(1).prompt("Build it").bash("make").save(&desktop);
    let _running = FakeClaudeProcess::start(&desktop, &transcript.id);
    home.import_host("laptop", &laptop.state_dir);
    home.import_host("desktop", &desktop.claude_dir);
    let states = home.query_rows("SELECT host, state, gone_reason FROM sessions ORDER BY 1");
    assert_eq!(states, ["desktop|transcript_only|", "laptop|unknown|"]);
    assert_eq!(
        read_file(&home.state_dir.join("hosts/laptop/events.jsonl")),
        read_file(&laptop.get_log_path())
    );
    assert_eq!(fs::read_to_string(home.get_log_path()).unwrap_or_default(), "");
}

#[test]
fn partially_copied_archive_is_completed_by_next_ingest() {
    let laptop = Home::new();
    let transcript = write_full_conversation(&laptop, 1, "alder");
    laptop.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", "pane");
    let rewritten = build_transcript(1, "birch").save(laptop.ingest());
    let complete = read_tree(&laptop.ingest().state_dir);
    type Truncation = fn(&Path, &[u8]) -> Option<usize>;
    let truncations: [(&str, Truncation); 3] = [
        ("half of each file", |_, bytes| Some(bytes.len() / 2)),
        ("no mirror yet", |path, bytes| if path.starts_with("mirror") { None } else { Some(bytes.len()) }),
        (
            "no versions yet",
            |path, bytes| if path.starts_with("versions") { None } else { Some(bytes.len()) },
        ),
    ];
    for (name, get_kept_length) in truncations {
        let home = Home::new();
        let copy = home.path().join("copy");
        for (path, bytes) in &complete {
            if let Some(length) = get_kept_length(path, bytes) {
                write_file(&copy.join(path), &bytes[..length]);
            }
        }
        write_file(&copy.join("mirror/projects/-work-demo/.x.jsonl.Ab3dEf"), "rsync's temporary file");
        home.import_host("laptop", &copy);
        // Like rsync, skip the files that are already complete.
        let copied_files = read_tree(&copy);
        for (path, bytes) in complete.iter().filter(|(path, bytes)| copied_files.get(*path) != Some(bytes)) {
            write_file(&copy.join(path), bytes);
        }
        home.ingest().run_ok(&["check"]);
        assert_trees_equal(
            &read_tree(&home.state_dir.join("hosts/laptop/mirror")),
            &read_tree(&laptop.claude_dir),
        );
        assert_eq!(
            home.query_rows("SELECT id, gone_reason FROM sessions"),
            ["aaaaaaaaaaaa|abrupt"],
            "{name}"
        );
        assert_eq!(home.query_rows("SELECT * FROM problems"), EMPTY, "{name}");
        let versions = home.read_versions(&transcript.id);
        assert!(versions.contains(&transcript.to_jsonl().into()), "{name}: the first version is lost");
        assert_eq!(home.run_ok(&["show", &transcript.id, "--raw"]), rewritten.to_jsonl(), "{name}");
    }
}

#[test]
fn versions_are_imported_once() {
    let (home, laptop) = (Home::new(), Home::new());
    let mut expected = Vec::new();
    for (word, is_imported) in [("alder", false), ("birch", true), ("cedar", false), ("damson", true)] {
        expected.push(build_transcript(1, word).save(&laptop).to_jsonl().into_bytes());
        laptop.ingest();
        if is_imported {
            home.import_host("laptop", &laptop.state_dir);
        }
    }
    let id = TranscriptBuilder::new(1).id;
    assert_eq!(home.ingest().read_versions(&id), expected);
    assert_eq!(home.search_conversation_ids("alder"), [id]);
}

#[test]
fn transcript_truncated_on_other_host_is_imported_in_both_versions() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    laptop.ingest();
    let cut = format_json_lines(&transcript.entries[..1]);
    write_file(&laptop.get_transcript_path(&transcript.id), &cut);
    home.import_host("laptop", &laptop.ingest().state_dir);
    assert_eq!(home.read_versions(&transcript.id), [transcript.to_jsonl().into_bytes(), cut.into_bytes()]);
    assert_eq!(home.run_json(&["check"])[0]["not_yet_archived"], 0);
}

#[test]
fn imported_sessions_stay_listed_after_source_log_changes() {
    type LogChange = fn(&Home, &TranscriptBuilder);
    let log_changes: [(&str, LogChange); 3] = [
        ("replaced", |laptop, _| fs::remove_file(laptop.get_log_path()).unwrap()),
        ("rolled back", |laptop, _| {
            write_file(
                &laptop.get_log_path(),
                read_file(&laptop.get_log_path()).split_inclusive('\n').next().unwrap(),
            )
        }),
        ("forgotten there", |laptop, transcript| drop(laptop.run_ok(&["forget", &transcript.id, "--yes"]))),
    ];
    for (name, change_log) in log_changes {
        let (home, laptop) = (Home::new(), Home::new());
        let first = build_transcript(1, "alder").save(&laptop);
        laptop.log_ended_session("aaaaaaaaaaaa", &first, "abrupt", "pane");
        laptop.ingest().run_ok(&["label", "aaaaaaaaaaaa", "keeper"]);
        home.import_host("laptop", &laptop.state_dir);
        let sessions = "SELECT id, gone_reason, label FROM session_list WHERE source = 'tmux' ORDER BY 1";
        let mut expected = vec!["aaaaaaaaaaaa|abrupt|keeper".to_owned()];
        change_log(&laptop, &first);
        for (number, id) in [(2, "bbbbbbbbbbbb"), (3, "cccccccccccc")] {
            laptop.log_ended_session(id, &build_transcript(number, "birch"), "clean_exit", "pane");
            expected.push(format!("{id}|clean_exit|"));
            assert_eq!(home.ingest().query_rows(sessions), expected, "{name}");
        }
        home.assert_index_equals_rebuild();
        home.run_ok(&["forget", "laptop:aaaaaaaaaaaa", "--yes"]);
        assert_eq!(home.ingest().query_rows(sessions), expected[1..], "{name}");
        assert_eq!(home.list_files_containing("keeper"), EMPTY, "{name}");
        home.run_ok(&["check"]);
    }
}

#[test]
fn truncated_copy_in_imported_archive_is_reported() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    write_file(
        &laptop.ingest().get_mirror_path(&laptop.get_transcript_path(&transcript.id)),
        format_json_lines(&transcript.entries[..1]),
    );
    let output = home.try_import_host("laptop", &laptop.state_dir);
    assert_contains(
        &output.stderr,
        &format!("{}.jsonl is shorter than its own archive recorded", transcript.id),
    );
}

#[test]
fn invalid_host_name_or_directory_is_rejected() {
    let (home, laptop) = (Home::new(), Home::new());
    home.ingest();
    build_transcript(1, "alder").save(&laptop);
    let (missing, too_deep, too_high) =
        (home.path().join("missing"), laptop.claude_dir.join("projects"), laptop.path().into());
    let pairs = [
        ("local", &laptop.claude_dir),
        ("../up", &laptop.claude_dir),
        ("", &laptop.claude_dir),
        ("a", &missing),
        ("a", &too_deep),
        ("a", &too_high),
        ("a", &home.state_dir),
        ("a", &home.claude_dir),
    ];
    for (name, directory) in pairs {
        home.run_failing(&["ingest", "--from", &format!("{name}={}", directory.display())]);
    }
    assert!(!home.ingest().state_dir.join("hosts").exists());
    assert_eq!(home.run(&["ingest", "--from", "laptop"]).status, Some(2));
}

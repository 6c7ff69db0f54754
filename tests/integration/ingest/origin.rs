//! The machine and directories that an archive is bound to, and who may write to it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

fn read_source_of_truth(home: &Home) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let is_cache = |path: &Path| {
        path.to_string_lossy().starts_with("index.db") || path.extension() == Some("lock".as_ref())
    };
    read_tree(&home.state_dir).into_iter().filter(|(path, _)| !is_cache(path)).collect()
}

/// Asserts that `query` writes nothing, although a session has ended and a transcript is not mirrored.
fn assert_query_writes_nothing(home: &Home, options: &[&str]) {
    let before = read_source_of_truth(home);
    let output = home.run(&[&["query", "--json"], options].concat());
    assert_status_and_stderr(&output, 0, &["mirrored or reconciled"]);
    assert_json_includes(parse_json_lines(&output.stdout), json!([{"id": SESSION_A, "gone": null}]));
    assert_eq!(read_source_of_truth(home), before);
}

fn create_home_with_pending_changes() -> Home {
    let home = Home::with_ingested_log(&[]);
    home.append_events(&[build_created_event(SESSION_A, "pear", 0.0)]);
    TranscriptBuilder::new(2).prompt("Hello").save(&home);
    home
}

#[test]
fn query_before_first_ingest_only_builds_index() {
    assert_query_writes_nothing(&Home::with_dead_session(None, Some(build_idle_transcript())), &[]);
    let empty = Home::new();
    assert_status_and_stderr(&empty.run(&["query"]), 0, &["xa-archive ingest"]);
    assert!(!empty.state_dir.exists());
}

#[test]
fn query_refreshes_index_unless_disabled() {
    let home = create_home_with_pending_changes();
    assert!(home.run_json(&["query", "--no-refresh"]).is_empty());
    assert_json_includes(
        home.run_json(&["query"]),
        json!([{"state": "transcript_only"}, {"reason": "missing"}]),
    );
}

#[test]
fn reader_does_not_wait_for_running_ingest() {
    let home = create_home_with_pending_changes();
    let lock = std::fs::File::open(home.state_dir.join("ingest.lock")).unwrap();
    lock.lock().unwrap();
    assert!(home.run_json(&["query"]).is_empty());
}

#[test]
fn archive_of_another_machine_is_read_only_until_adopted() {
    let home = create_home_with_pending_changes();
    let origin = home.state_dir.join("origin.json");
    write_file(&origin, merge_json(read_json(&origin), json!({"machine": "another"})).to_string());
    assert_query_writes_nothing(&home, &[]);
    for subcommand in ["ingest", "mirror", "reconcile", "setup"] {
        assert_status_and_stderr(&home.run(&[subcommand]), 1, &["--adopt"]);
    }
    assert!(home.read_events("gone").is_empty() && !home.claude_dir.join("settings.json").exists());
    home.run_ok(&["ingest", "--adopt"]);
    assert_json_includes(home.list_sessions(), json!([{"state": "transcript_only"}, {"reason": "missing"}]));
}

#[test]
fn hooks_from_setup_keep_recording_after_machine_id_change() {
    check_cases([("set up", true), ("not set up", false)], |is_set_up| {
        let home = create_home_with_pending_changes();
        if is_set_up {
            home.run_ok(&["setup"]);
        }
        let origin = home.state_dir.join("origin.json");
        write_file(
            &origin,
            merge_json(read_json(&origin), json!({"machine": "before the rebuild"})).to_string(),
        );
        let transcript = build_idle_transcript().save(&home);
        let before = read_source_of_truth(&home);
        assert_status_and_stderr(&home.run(&["query"]), 0, &["only read"]);
        assert_eq!(read_source_of_truth(&home), before);

        FakeCli::start(&home).fire_hook("Stop", &transcript.id, "");
        home.wait_until_no_process("background-ingest");
        let copy =
            home.read_file_or_empty(&format!(".xa/mirror/projects/-work-demo/{}.jsonl", transcript.id));
        assert_eq!(copy == transcript.to_jsonl(), is_set_up);
        assert_eq!(home.run(&["ingest"]).status == Some(0), is_set_up);
    });
}

#[test]
fn import_of_directory_without_transcripts_is_reported() {
    let home = Home::with_ingested_log(&[]);
    write_file(&home.path().join("photos/pear.jpg"), "");
    std::fs::create_dir_all(home.path().join("unused/projects/-x")).unwrap();
    std::fs::create_dir(home.path().join("void")).unwrap();
    // An agent's directory with no transcript yet is accepted.
    for (directory, status) in [("photos", 1), ("unused", 0), ("void", 1)] {
        assert_status_and_stderr(
            &home.run(&["ingest", &format!("--from=box={directory}")]),
            status,
            &["nothing to import", directory],
        );
    }
    write_file(&home.path().join("unused/projects/-x/7.jsonl"), build_idle_transcript().to_jsonl());
    assert!(!home.run(&["ingest", "--from=box=unused"]).stderr.contains("nothing to import"));
}

#[test]
fn second_claude_directory_is_not_merged() {
    let home = create_home_with_pending_changes();
    write_file(&home.path().join("other/projects/-x/7.jsonl"), build_idle_transcript().to_jsonl());
    assert_query_writes_nothing(&home, &["--claude-dir", "other"]);
    home.assert_snapshot("ingest_of_second_claude_directory", 1, &["ingest", "--claude-dir", "other"]);
    std::os::unix::fs::symlink(&home.claude_dir, home.path().join("same")).unwrap();
    home.run_ok(&["ingest", "--claude-dir", "same/"]);
}

#[test]
fn nonexistent_claude_directory_is_not_bound() {
    for subcommand in ["ingest", "setup"] {
        let home = Home::new();
        build_idle_transcript().save(&home);
        home.assert_snapshot("ingest_of_nonexistent_directory", 0, &["ingest", "--claude-dir", "mistyped"]);
        home.run_ok(&[subcommand]);
        assert_json_includes(
            home.list_sessions(),
            json!([{"id": build_idle_transcript().id, "host": "local"}]),
        );
    }
}

#[test]
fn read_only_archive_is_readable_with_or_without_index() {
    for has_index in [true, false] {
        let home = Home::with_dead_session(
            Some(build_clean_exit_pane().as_bytes()),
            Some(build_idle_transcript().shutdown_record()),
        );
        home.ingest();
        if !has_index {
            std::fs::remove_file(home.state_dir.join("index.db")).unwrap();
        }
        let output = home.run_read_only(&["info", "--json"], "");
        assert_status_and_stderr(&output, 0, &[]);
        assert_json_includes(
            parse_json_lines(&output.stdout),
            json!([{"reason": "clean_exit", "last_prompt": "Prune the pears"}]),
        );
        assert_status_and_stderr(&home.run_read_only(&["ingest"], ""), 1, &[".xa"]);
    }
}

#[test]
fn created_files_and_directories_are_private() {
    fn assert_private(path: &Path) {
        let Ok(metadata) = path.metadata() else { return };
        assert_eq!(
            metadata.permissions().mode() & 0o777,
            if metadata.is_dir() { 0o700 } else { 0o600 },
            "{path:?}"
        );
        for entry in std::fs::read_dir(path).into_iter().flatten() {
            assert_private(&entry.unwrap().path());
        }
    }
    let home = Home::new();
    build_idle_transcript().save(&home);
    home.start_tmux();
    run_command_ok(&mut home.build_command_with_fakes(
        "sh",
        &["-ec", r#"umask 0; "$XA" hook; "$XA" setup; "$XA" run -- echo hello; "$XA" ingest"#],
    ));
    assert!(home.state_dir.join("panes").is_dir() && home.state_dir.join("mirror").is_dir());
    assert_private(&home.state_dir);
    assert_private(&home.claude_dir.join("settings.json"));
}

#[test]
fn host_names_that_differ_only_in_case_are_never_created() {
    let home = Home::new();
    for directory in ["first", "second", "Laptop", "LOCAL"] {
        write_file(
            &home.path().join(directory).join("projects/-x/7.jsonl"),
            build_idle_transcript().to_jsonl(),
        );
    }
    home.run_ok(&["ingest", "--from=laptop=first"]);
    for (option, existing) in [("--from=Laptop=second", "`laptop`"), ("--from=Local=second", "`local`")] {
        assert_status_and_stderr(&home.run(&["ingest", option]), 1, &[existing, "only in case"]);
    }
    home.run_ok(&["ingest", "--from=laptop=second"]);
    home.run_ok(&["setup", "--claude-dir=Laptop"]);
    home.run_ok(&["setup", "--claude-dir=LOCAL"]);
    let names: Vec<String> =
        list_subdirectories(&home.state_dir.join("hosts")).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["LOCAL-2", "Laptop-2", "laptop"]);
}

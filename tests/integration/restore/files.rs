//! `restore` writes a conversation where `claude --resume` finds it, and loses no existing data.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

#[test]
fn attachments_are_restored_only_with_their_conversation() {
    let home = Home::new();
    let transcript = write_conversation_with_attachments(&home, 1, "alder");
    let mut own_files = read_tree(&home.claude_dir);
    own_files.remove(std::path::Path::new("history.jsonl"));
    let other = write_conversation_with_attachments(&home, 10, "birch");
    let all_files = read_tree(&home.claude_dir);
    home.ingest().clear_claude_dir();

    assert_trees_equal(&home.ingest().restore_to_temp_dir(&["--all"]), &all_files);
    assert_trees_equal(&home.restore_to_temp_dir(&[&transcript.id]), &own_files);
    assert_eq!(home.query_rows("SELECT id FROM all_conversations ORDER BY 1"), [transcript.id, other.id]);
}

#[test]
fn conversation_is_restored_completely_with_current_mtime() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, "alder");
    let mut expected = read_tree(&home.claude_dir);
    expected.remove(Path::new("history.jsonl"));
    write_full_conversation(&home, 2, "birch");
    let path = home.get_transcript_path(&transcript.id);
    set_mtime(&path, T0 - 90.0 * DAY);
    home.ingest().clear_claude_dir();

    home.assert_snapshot("restore_dry_run", 0, &["restore", &transcript.id, "--dry-run"]);
    assert_trees_equal(&home.restore_to_temp_dir(&[&transcript.id[..8]]), &expected);
    assert_eq!(fs::read_dir(&home.claude_dir).unwrap().count(), 0, "--dry-run and --to write nothing here");
    let before = get_mtime(&home.state_dir.join("manifest.jsonl"));
    home.run_ok(&["restore", &transcript.id]);
    assert_trees_equal(&read_tree(&home.claude_dir), &expected);
    assert!(get_mtime(&path) >= before);
    let dates_sql =
        format!("SELECT created - {T0}, at_vendor FROM session_list WHERE id = '{}'", transcript.id);
    assert_eq!(home.query_rows(&dates_sql), ["1.0|1"]);
}

#[test]
fn restore_all_writes_missing_files_and_replaces_none() {
    let home = Home::new();
    let (kept, orphaned) =
        (write_full_conversation(&home, 1, "alder"), write_full_conversation(&home, 2, "birch"));
    fs::remove_file(home.get_transcript_path(&orphaned.id)).unwrap();
    write_file(&home.claude_dir.join("projects/-work-demo/memory/MEMORY.md"), "Notes");
    write_file(&home.get_transcript_path("empty"), "");
    home.ingest();
    let newer = kept.prompt("Not archived yet").save(&home);
    let expected = read_tree(&home.claude_dir);
    home.clear_claude_dir();
    home.delete_index();
    newer.save(&home);
    home.run_ok(&["restore", "--all"]);
    assert_trees_equal(&read_tree(&home.claude_dir), &expected);
}

#[test]
fn different_content_needs_force_and_is_archived_first() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, "alder");
    let path = home.ingest().get_transcript_path(&transcript.id);
    let unarchived = build_transcript(1, "birch").save(&home);
    fs::remove_file(home.get_sidecar_path(&transcript.id, "tool-results/out.txt")).unwrap();
    let before = read_tree(&home.claude_dir);
    home.assert_snapshot("restore_without_force", 1, &["restore", &transcript.id]);
    home.run_ok(&["restore", &transcript.id, "--force", "--dry-run"]);
    assert_trees_equal(&read_tree(&home.claude_dir), &before);
    home.run_ok(&["restore", &transcript.id, "--force"]);
    assert_eq!(read_file(&path), transcript.to_jsonl());
    assert!(home.ingest().read_versions(&transcript.id).contains(&unarchived.to_jsonl().into()));
    assert_eq!(home.search_conversation_ids("birch"), [transcript.id]);
    home.run_ok(&["check"]);
    home.assert_index_equals_rebuild();
}

#[test]
fn force_keeps_turns_added_since_last_ingest() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let longer = transcript.prompt("birch").save(home.ingest());
    home.run_ok(&["restore", &longer.id, "--force"]);
    assert!(home.ingest().read_versions(&longer.id).contains(&longer.to_jsonl().into()));
}

#[test]
fn version_is_selectable_and_stub_is_skipped() {
    let home = Home::new();
    let id = TranscriptBuilder::new(1).id;
    let states =
        [build_transcript(1, "alder").to_jsonl(), build_transcript(1, "birch").to_jsonl(), build_stub(&id)];
    for state in &states {
        write_file(&home.get_transcript_path(&id), state);
        home.ingest();
    }
    let selections: [(&[&str], usize); 4] =
        [(&[&id], 1), (&["--all"], 1), (&[&id, "--version", "1"], 0), (&[&id, "--version", "3"], 2)];
    for (arguments, state) in selections {
        assert!(home.restore_to_temp_dir(arguments).values().eq([states[state].as_bytes()]), "{arguments:?}");
    }
    for number in ["0", "4"] {
        assert_contains(&home.run_failing(&["restore", &id, "--version", number]), "1 to 3");
    }
    home.run_ok(&["restore", &id, "--force"]);
    assert_eq!(read_file(&home.get_transcript_path(&id)), states[1]);
}

#[test]
fn moved_conversation_is_restored_only_to_last_directory() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, "alder");
    let moved = home.ingest().move_project();
    write_file(
        &moved.join(format!("{}.jsonl", transcript.id)),
        build_transcript(1, "alder").prompt("birch").to_jsonl(),
    );
    let expected = read_tree(&home.ingest().claude_dir.join("projects"));
    home.run_ok(&["restore", &transcript.id]);
    assert_trees_equal(&read_tree(&home.claude_dir.join("projects")), &expected);
    for selector in [&*transcript.id, "--all"] {
        home.clear_claude_dir();
        home.ingest().run_ok(&["restore", selector]);
        assert_trees_equal(&read_tree(&home.claude_dir.join("projects")), &expected);
    }
}

#[test]
fn stub_left_by_move_is_skipped() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    write_file(
        &home.ingest().move_project().join(format!("{}.jsonl", transcript.id)),
        build_stub(&transcript.id),
    );
    home.ingest();
    for selector in [&*transcript.id, "--all"] {
        let restored: Vec<_> =
            home.restore_to_temp_dir(&[selector]).into_values().flat_map(String::from_utf8).collect();
        assert_eq!(restored, [transcript.to_jsonl()], "{selector}");
    }
}

#[test]
fn live_conversation_is_refused() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let current = build_transcript(1, "birch").save(home.ingest());
    let running = FakeClaudeProcess::start(&home, &transcript.id);
    home.assert_snapshot("restore_of_live_conversation", 1, &["restore", &transcript.id, "--force"]);
    assert_eq!(read_file(&home.get_transcript_path(&transcript.id)), current.to_jsonl());
    assert_eq!(
        home.restore_to_temp_dir(&[&transcript.id]).len(),
        1,
        "--to is allowed for a live conversation"
    );
    drop(running);
    home.run_ok(&["restore", &transcript.id, "--force"]);
}

#[test]
fn damaged_copy_is_reported_and_not_restored() {
    let home = Home::new();
    let (damaged, intact) =
        (build_transcript(1, "alder").save(&home), build_transcript(2, "birch").save(&home));
    home.ingest().clear_claude_dir();
    write_file(
        &home.get_mirror_path(&home.get_transcript_path(&damaged.id)),
        build_transcript(1, "aldor").to_jsonl(),
    );
    assert_contains(&home.run_failing(&["restore", "--all"]), &damaged.id);
    assert!(read_tree(&home.claude_dir).values().eq([intact.to_jsonl().as_bytes()]));
}

#[test]
fn resume_reports_damaged_side_file_and_continues() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .entry(json!({"type": "user", "cwd": "/", "message": {"content": "Go"}}))
        .save(&home);
    let [damaged, intact] =
        ["a", "b"].map(|name| home.get_sidecar_path(&transcript.id, &format!("tool-results/{name}.txt")));
    for path in [&damaged, &intact] {
        write_file(path, "alder");
    }
    write_file(&home.ingest().get_mirror_path(&damaged), "elder");
    fs::remove_dir_all(damaged.parent().unwrap()).unwrap();
    let output = run_with_fake_cli(&home, home.build_cli_command(&["resume", &transcript.id, "--detach"]));
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    assert_contains(&output.stderr, "a.txt: its archived copy is damaged");
    assert!(intact.exists() && !damaged.exists());
}

/// Runs a command with a `claude` that writes its arguments to `started`, in Claude Code's directory.
fn run_with_fake_cli(home: &Home, mut command: Command) -> CommandOutput {
    home.write_script("claude", r#"echo "$@" > "$CLAUDE_CONFIG_DIR/started""#);
    run_command_ok(home.build_command("chmod").args(["-R", "a+rx", "bin"]));
    let path = format!("{}/bin:{}", home.path().display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).output().unwrap().into()
}

#[test]
fn restore_and_resume_work_from_a_read_only_archive() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .entry(json!({"type": "user", "cwd": "/", "message": {"content": "Go"}}))
        .save(&home);
    let (id, path, index) = (
        transcript.id.clone(),
        home.get_transcript_path(&transcript.id),
        home.ingest().state_dir.join("index.db"),
    );
    let manifest = home.state_dir.join("manifest.jsonl");
    let [stale_index, stale_manifest] = [&index, &manifest].map(|file| fs::read(file).unwrap());
    let text = transcript.reply("Gone.").save(&home).to_jsonl();
    home.ingest();
    run_command_ok(home.build_command("cp").args([BINARY, "xa-archive"]));
    let run = |arguments: &[&str]| {
        run_command_ok(
            home.build_command("sh")
                .args(["-c", "chmod a+rwx . && chmod -R a+rwX .claude && chmod -R a+rX,a-w .xa"]),
        );
        let mut command = home.build_command(home.path().join("xa-archive"));
        drop_root_privileges(&mut command);
        command.args(arguments);
        let output = run_with_fake_cli(&home, command);
        run_command_ok(home.build_command("chmod").args(["-R", "u+w", ".xa"]));
        assert_eq!(output.status, Some(0), "{arguments:?}: {}", output.stderr);
        assert_eq!(read_file(&path), text, "{arguments:?}");
    };
    for stale in [None, Some((&index, stale_index)), Some((&manifest, stale_manifest))] {
        if let Some((file, bytes)) = stale {
            write_file(file, bytes);
        }
        for arguments in [&["restore", &id][..], &["restore", "--all"], &["resume", &id]] {
            home.clear_claude_dir();
            run(arguments);
        }
    }
    home.clear_claude_dir();
    write_file(&path, build_stub(&id));
    run(&["resume", &id, "--detach"]);
    let started = home.claude_dir.join("started");
    wait_until("the CLI", || fs::read_to_string(&started).is_ok_and(|content| content.contains(&id)));
    assert!(
        read_tree(&home.claude_dir).values().any(|bytes| *bytes == build_stub(&id).as_bytes()),
        "what was replaced is kept"
    );
}

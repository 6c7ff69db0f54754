//! No command prints bytes that fail their hash without a warning and exit status 1.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::support::*;

const APP_PATH: &str = "/work/demo/app.py";

fn change_one_word(path: &Path) {
    write_file(path, read_file(path).replace("alder", "elder"));
}

fn fill_end_with_nul(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let start = bytes.len() - 40;
    bytes[start..].fill(0);
    write_file(path, bytes);
}

fn remove_last_line(path: &Path) {
    let text = read_file(path);
    write_file(path, &text[..=text.trim_end().rfind('\n').unwrap()]);
}

fn flip_middle_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    write_file(path, bytes);
}

/// Leaves a compressed file that matches its own checksum.
fn replace_with_other_compressed_copy(path: &Path) {
    let home = Home::new();
    build_transcript(1, "elder").save(&home);
    fs::copy(archive_and_delete(&home, &home.get_transcript_path(FIRST_ID), true), path).unwrap();
}

fn build_transcript_with_tools() -> TranscriptBuilder {
    build_transcript(1, "alder")
        .write_call(APP_PATH, None, "alder\n")
        .bash("ls")
        .tool_result("alder output", true)
}

/// Archives `source`, deletes it, and returns the path of its only copy.
fn archive_and_delete(home: &Home, source: &Path, is_compressed: bool) -> PathBuf {
    let copy = home.get_mirror_path(source);
    if is_compressed {
        home.backdate_sources();
    }
    home.ingest().clear_claude_dir();
    home.ingest();
    if is_compressed {
        return get_compressed_path(&copy);
    }
    fs::remove_file(get_compressed_path(&copy)).unwrap();
    copy
}

/// Runs a command that must warn about `file_name` and exit with 1, and returns its stdout.
#[track_caller]
fn assert_reports_damage(home: &Home, arguments: &[&str], file_name: &str) -> String {
    let output = home.run(arguments);
    assert_eq!(output.status, Some(1), "{arguments:?}: {}", output.stderr);
    assert!(output.stderr.contains(file_name), "{arguments:?}: {}", output.stderr);
    output.stdout
}

const EXPORT_COMMANDS: [&[&str]; 5] = [
    &["export", "--format", "markdown"],
    &["export", "--format", "jsonl", "--no-redact"],
    &["export", "--format", "parquet", "-o", "tables"],
    &["report", "-o", "report.html"],
    &["report", "--session", FIRST_ID, "-o", "-"],
];

#[test]
fn damaged_transcript_fails_every_command_that_prints_it() {
    let damage_kinds: [(DamageFunction, bool); 5] = [
        (change_one_word, false),
        (fill_end_with_nul, false),
        (remove_last_line, false),
        (flip_middle_bit, true),
        (replace_with_other_compressed_copy, true),
    ];
    for (damage, is_compressed) in damage_kinds {
        let home = Home::new();
        build_transcript_with_tools().save(&home);
        let intact = build_transcript(2, "birch").save(&home);
        damage(&archive_and_delete(&home, &home.get_transcript_path(FIRST_ID), is_compressed));
        let commands: [&[&str]; 7] = [
            &["show", FIRST_ID],
            &["show", FIRST_ID, "--json"],
            &["show", FIRST_ID, "--raw"],
            &["show", FIRST_ID, "--raw", "--version", "1"],
            &["show", FIRST_ID, "--brief"],
            &["show", FIRST_ID, "--diff"],
            &["restore", FIRST_ID, "--damaged", "--to", "restored"],
        ];
        for arguments in commands.into_iter().chain(EXPORT_COMMANDS) {
            assert_reports_damage(&home, arguments, FIRST_ID);
        }
        assert_reports_damage(&home, &["file", APP_PATH, "--version", "1"], FIRST_ID);
        home.run_ok(&["show", &intact.id, "--raw"]);
        home.run_ok(&["export", "--format", "jsonl", &format!("id={}", intact.id)]);
        for arguments in [&["query"][..], &["stats"], &["search", "birch"]] {
            assert_eq!(home.run(arguments).stderr, "", "{arguments:?}");
        }
    }
}

#[test]
fn index_built_from_a_damaged_copy_does_not_hide_the_damage() {
    let home = Home::new();
    build_transcript_with_tools().save(&home);
    change_one_word(&archive_and_delete(&home, &home.get_transcript_path(FIRST_ID), false));
    home.delete_index();
    assert_eq!(assert_reports_damage(&home, &["file", APP_PATH, "--version", "1"], FIRST_ID), "elder\n");
    assert_contains(&assert_reports_damage(&home, &["export", "--format", "jsonl"], FIRST_ID), "elder");
}

#[test]
fn search_and_info_replace_damaged_tool_output_by_a_note() {
    let home = Home::new();
    build_transcript_with_tools().save(&home);
    change_one_word(&archive_and_delete(&home, &home.get_transcript_path(FIRST_ID), false));
    for arguments in [&["info", FIRST_ID][..], &["search", "output"]] {
        let output = home.run(arguments);
        assert!(!output.stdout.contains("elder"), "{}", output.stdout);
        assert_contains(&output.stderr, "does not match its hash");
    }
}

#[test]
fn damaged_earlier_version_fails_only_the_commands_that_read_it() {
    let home = Home::new();
    build_transcript_with_tools().save(&home);
    let latest = TranscriptBuilder { ts: T0 + 60.0, ..build_transcript(1, "birch") }.save(home.ingest());
    let version =
        home.ingest().state_dir.join(format!("versions/projects/-work-demo/{FIRST_ID}.jsonl/1.version"));
    flip_middle_bit(&version);
    for arguments in [&["show", FIRST_ID][..], &["show", FIRST_ID, "--raw", "--version", "1"]]
        .into_iter()
        .chain(EXPORT_COMMANDS)
    {
        assert_reports_damage(&home, arguments, FIRST_ID);
    }
    assert_eq!(home.run_ok(&["show", FIRST_ID, "--raw"]), latest.to_jsonl());
}

#[test]
fn damaged_subagent_and_spilled_output_are_reported() {
    let preview = "<persisted-output>\nSaved to: /tool-results/out.txt\n</persisted-output>";
    let cases: [(&str, &[&str]); 3] = [
        ("subagents/agent-a1.jsonl", &["show", FIRST_ID, "--subagent", "a1"]),
        ("subagents/agent-a1.jsonl", &["show", FIRST_ID, "--subagent", "a1", "--raw"]),
        ("tool-results/out.txt", &["show", FIRST_ID, "--full"]),
    ];
    for (name, arguments) in cases {
        let home = Home::new();
        write_full_conversation(&home, 1, "alder").bash("ls").tool_result(preview, false).save(&home);
        change_one_word(&archive_and_delete(&home, &home.get_sidecar_path(FIRST_ID, name), false));
        assert_contains(&assert_reports_damage(&home, arguments, name), "elder");
        assert_reports_damage(&home, &["export", "--format", "jsonl"], name);
    }
}

#[test]
fn damaged_history_is_reported_with_the_prompts_that_only_it_has() {
    let home = Home::new();
    write_file(&home.get_history_path(), build_history_line(FIRST_ID, "alder"));
    change_one_word(&archive_and_delete(&home, &home.get_history_path(), false));
    home.delete_index();
    assert_contains(&assert_reports_damage(&home, &["show", FIRST_ID], "history.jsonl"), "elder");
    assert_reports_damage(&home, &["export", "--format", "jsonl"], "history.jsonl");
}

#[test]
fn closed_pipe_does_not_hide_the_damage() {
    let home = Home::new();
    write_file(
        &home.get_transcript_path(FIRST_ID),
        build_transcript_with_tools().to_jsonl() + &build_filler(1, 300),
    );
    change_one_word(&archive_and_delete(&home, &home.get_transcript_path(FIRST_ID), false));
    let mut command = home.build_cli_command(&["show", FIRST_ID, "--raw"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = CommandOutput::from(child.wait_with_output().unwrap());
    assert_eq!(output.status, Some(1));
    assert_contains(&output.stderr, "does not match its hash");
}

#[test]
fn intact_source_and_outdated_index_are_not_reported() {
    let home = Home::new();
    let transcript = build_transcript_with_tools().save(&home);
    change_one_word(&home.ingest().get_mirror_path(&home.get_transcript_path(FIRST_ID)));
    assert_eq!(home.run_ok(&["show", FIRST_ID, "--raw"]), transcript.to_jsonl());

    let home = Home::new();
    build_transcript_with_tools().save(&home);
    let rewritten = build_transcript(1, "birch").save(home.ingest());
    let index = fs::read(home.state_dir.join("index.db")).unwrap();
    home.ingest().clear_claude_dir();
    home.delete_index();
    write_file(&home.state_dir.join("index.db"), index);
    assert_eq!(home.run_ok(&["show", FIRST_ID, "--raw", "--no-refresh"]), rewritten.to_jsonl());
}

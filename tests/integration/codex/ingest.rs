//! Which files of Codex's directory are archived, and in which formats.

use std::fs;

use crate::support::*;

const MESSAGES_SQL: &str = "SELECT kind, text FROM messages ORDER BY ts";

fn build_one_turn_rollout() -> Rollout {
    Rollout::new(1).turn("When is high tide?", "At six.", 1000)
}

/// Migrates `legacy`, which has the turn of [`build_one_turn_rollout`]. A migration keeps the timestamps, and
/// adds no usage records.
fn build_migrated_rollout(legacy: &Rollout) -> Rollout {
    let mut migrated = build_one_turn_rollout();
    migrated.lines.retain(|line| line["type"] != "token_usage_record");
    for (new, old) in migrated.lines.iter_mut().zip(&legacy.lines) {
        new["timestamp"] = old["timestamp"].clone();
    }
    migrated
}

#[test]
fn only_rollouts_and_history_are_archived_without_claude_directory() {
    let (home, rollout) = (Home::new(), build_one_turn_rollout());
    fs::remove_dir(&home.claude_dir).unwrap();
    let history = format_json_lines(&[
        json!({"session_id": rollout.id, "ts": rollout.ts, "text": "When is high tide?"}),
    ]);
    write_file(&home.get_codex_dir().join("history.jsonl"), &history);
    let source = rollout.save(&home);
    for name in ["auth.json", "config.toml", "state_5.sqlite", "sessions/2026/auth.json"] {
        write_file(&home.get_codex_dir().join(name), "sesame");
    }
    assert_eq!(home.run(&["ingest"]).stderr, "");
    assert_eq!(home.list_files_containing("sesame"), EMPTY);
    assert_eq!(home.run_ok(&["show", &rollout.id, "--raw"]), read_file(&source));
    assert_eq!(read_file(&home.state_dir.join("mirror/codex/history.jsonl")), history);
    assert_eq!(home.query_rows(MESSAGES_SQL), ["prompt|When is high tide?", "reply|At six."]);
    fs::remove_dir_all(home.get_codex_dir()).unwrap();
    assert_eq!(home.search_conversation_ids("tide"), [rollout.id]);
    home.assert_index_equals_rebuild();
    home.run_ok(&["check"]);
}

#[test]
fn explicit_claude_directory_excludes_default_codex_directory() {
    let home = Home::new();
    build_one_turn_rollout().save(&home);
    let config = xa_archive::ArchiveConfig::new(&home.claude_dir, &home.state_dir);
    xa_archive::Archive::open(config).unwrap().ingest().unwrap();
    let count_conversations = |arguments: &[&str]| {
        let sql = ["sql", "SELECT count(*) AS n FROM conversations WHERE at_vendor", "--json"];
        let output = CommandOutput::from(
            home.build_cli_command(&[arguments, &sql].concat()).env_remove("CODEX_HOME").output().unwrap(),
        );
        parse_json_lines(&output.stdout)[0]["n"].clone()
    };
    let claude_dir_option = ["--claude-dir", home.claude_dir.to_str().unwrap()];
    assert_eq!(count_conversations(&claude_dir_option), 0);
    assert!(!home.state_dir.join("mirror/codex").exists());
    assert_eq!(count_conversations(&[]), 1);
    // Once bound, the Codex directory is read even if only `--claude-dir` is given, as in a hook's ingest.
    Rollout::new(2).turn("And low tide?", "At noon.", 1000).save(&home);
    assert_eq!(count_conversations(&claude_dir_option), 2);
}

#[test]
fn foreign_archive_receives_no_rollouts() {
    let (home, other_home) = (Home::new(), Home::new());
    other_home.ingest();
    build_one_turn_rollout().save(&home);
    home.run_ok(&["query", "--state-dir", other_home.state_dir.to_str().unwrap()]);
    assert_eq!(other_home.list_files_containing("tide"), EMPTY);
}

#[test]
fn imported_codex_directory_or_archive_becomes_host() {
    let (home, laptop, rollout) = (Home::new(), Home::new(), build_one_turn_rollout());
    rollout.save(&laptop);
    write_file(
        &laptop.get_codex_dir().join("history.jsonl"),
        format_json_lines(&[json!({"session_id": "lost", "ts": T0, "text": "Neap"})]),
    );
    laptop.ingest();
    for (name, directory) in [("directory", laptop.get_codex_dir()), ("archive", laptop.state_dir.clone())] {
        assert_eq!(home.run(&["ingest", "--from", &format!("{name}={}", directory.display())]).stderr, "");
        let agents = format!("SELECT id, agent FROM conversations WHERE host = '{name}' ORDER BY id");
        assert_eq!(home.query_rows(&agents), [format!("{}|codex", rollout.id), "lost|codex".into()]);
    }
    assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["600|50|0|400"]);
}

#[test]
fn moved_migrated_or_compressed_rollout_is_one_conversation() {
    let home = Home::new();
    let legacy = Rollout::legacy(1).turn("When is high tide?", "At six.", 1000);
    let path = legacy.save(&home);
    let shown = home.ingest().run_ok(&["show", &legacy.id]);
    let assert_unchanged = || {
        assert_eq!(home.ingest().query_rows("SELECT count(*), sum(at_vendor) FROM conversations"), ["1|1"]);
        assert_eq!(home.query_rows(MESSAGES_SQL), ["prompt|When is high tide?", "reply|At six."]);
        assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["600|50|0|400"]);
        assert_eq!(home.run_ok(&["show", &legacy.id]), shown);
        assert_eq!(home.run_json(&["check"])[0]["not_yet_archived"], 0);
        home.assert_index_equals_rebuild();
    };
    let migrated = build_migrated_rollout(&legacy);
    migrated.save(&home);
    assert_unchanged();

    let moved = home.get_codex_dir().join("archived_sessions").join(path.file_name().unwrap());
    write_file(&moved, read_file(&path));
    fs::remove_file(&path).unwrap();
    assert_unchanged();

    write_file(
        &moved.with_added_extension("zst"),
        zstd::encode_all(read_file(&moved).as_bytes(), 3).unwrap(),
    );
    assert_unchanged();
    fs::remove_file(&moved).unwrap();
    assert_unchanged();
    fs::remove_dir_all(&home.state_dir).unwrap();
    assert_unchanged();
}

#[test]
fn truncated_compressed_rollout_is_reported_and_copy_is_kept() {
    let (home, rollout) = (Home::new(), build_one_turn_rollout());
    let path = rollout.save(&home);
    home.ingest();
    write_file(
        &path.with_added_extension("zst"),
        &zstd::encode_all(read_file(&path).as_bytes(), 3).unwrap()[..60],
    );
    fs::remove_file(&path).unwrap();
    assert!(home.run_failing(&["ingest"]).contains("its .zst file cannot be decompressed"));
    assert_eq!(home.run_ok(&["show", &rollout.id, "--raw"]), rollout.to_jsonl());
}

#[test]
fn unknown_and_damaged_records_do_not_affect_other_records() {
    let home = Home::new();
    let rollout = Rollout::new(1)
        .line("novelty", json!({"type": "unrecognized", "message": "Not a message"}))
        .event(json!({"type": "token_count", "info": null}))
        .item(json!({"type": "UserMessage", "content": 7}))
        .line("token_usage_record", json!({"usage": {"input_tokens": "many", "cached_input_tokens": -1}}))
        .turn("When is high tide?", "At six.", 1000);
    let text = rollout.to_jsonl().replacen('\n', "\n{\"timestamp\":\"torn\n", 1);
    write_file(&rollout.save(&home), &text);
    assert_eq!(home.ingest().query_rows(MESSAGES_SQL), ["prompt|When is high tide?", "reply|At six."]);
    assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["600|50|0|400"]);
    assert_eq!(home.query_rows("SELECT count(*) FROM problems"), ["1"]);
    assert_eq!(home.run_ok(&["show", &rollout.id, "--raw"]), text);
}

#[test]
fn numbers_encoded_as_strings_are_parsed() {
    let (home, rollout) = (Home::new(), build_one_turn_rollout().command_execution("exec-1", "false", 3, ""));
    let quoted =
        regex::Regex::new(r#"":(\d+)"#).unwrap().replace_all(&rollout.to_jsonl(), r#"":"$1""#).into_owned();
    write_file(&rollout.save(&home), quoted);
    assert_eq!(home.ingest().query_rows(TOKEN_TOTALS_SQL), ["600|50|0|400"]);
    assert_eq!(home.query_rows("SELECT exit_code FROM tool_calls"), ["3"]);
}

#[test]
fn rollout_saved_as_json_array_is_reported() {
    let (rollout, as_array) = (build_one_turn_rollout(), json!(build_one_turn_rollout().lines));
    for text in [format!("{as_array:#}"), format!("{as_array}\n"), format!("{as_array}")] {
        let home = Home::new();
        write_file(&rollout.save(&home), &text);
        assert_contains(&home.run(&["ingest"]).stderr, "damaged line");
        assert_eq!(home.run_ok(&["show", &rollout.id, "--raw"]), text);
    }
}

#[test]
fn migrated_rollout_is_exported_and_restored_in_new_format() {
    let (home, legacy) = (Home::new(), Rollout::legacy(1).turn("When is high tide?", "At six.", 1000));
    legacy.save(&home);
    home.ingest();
    let migrated = build_migrated_rollout(&legacy);
    let path = migrated.save(&home);
    let exported = home.ingest().run_ok(&["export", "--format", "markdown", "agent=codex"]);
    assert_eq!(exported.matches("At six.").count(), 1, "{exported}");
    fs::remove_file(&path).unwrap();
    home.run_ok(&["restore", &legacy.id]);
    assert_eq!(read_file(&path), migrated.to_jsonl());
}

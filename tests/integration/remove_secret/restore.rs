//! `restore` and `resume` beside an agent's file that still has the value.

use super::*;

#[test]
fn source_with_value_is_neither_different_nor_replaced() {
    let home = Home::new();
    write_full_conversation(&home, 1, SECRET);
    remove_value(home.ingest(), SECRET);
    // A new mtime makes `restore` compare each file.
    let sources = read_tree(&home.backdate_sources().claude_dir);
    home.run_ok(&["restore", FIRST_ID]);
    home.run_ok(&["restore", FIRST_ID, "--force"]);
    assert_trees_equal(&read_tree(&home.claude_dir), &sources);
}

#[test]
fn resume_keeps_source_that_has_grown() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    remove_value(home.ingest(), SECRET);
    let transcript = transcript.prompt(&format!("Again {SECRET}")).save(&home);
    home.run_ok(&["restore", "--all", "--force"]);
    let options = xa_archive::ResumeOptions { dry_run: false, directory: Some(home.path().into()) };
    assert_eq!(home.open_archive().prepare_resume_with(FIRST_ID, &options).unwrap().report.notes, EMPTY);
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), transcript.to_jsonl());
    assert_removed(home.ingest(), SECRET);
}

#[test]
fn lost_lines_are_restored_once_and_without_value() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).prompt("Go on").reply("Going.").save(&home);
    remove_value(home.ingest(), SECRET);
    let path = home.get_transcript_path(FIRST_ID);
    write_file(&path, build_transcript(1, SECRET).to_jsonl());
    home.run_ok(&["restore", FIRST_ID, "--force"]);
    assert_eq!(read_file(&path), transcript.to_jsonl().replace(SECRET, BLANK));
    assert_removed(home.ingest(), SECRET);
}

#[test]
fn rollout_that_codex_has_compressed_is_unchanged() {
    let home = Home::new();
    let path = home
        .get_codex_dir()
        .join(format!("sessions/2026/06/01/rollout-2026-06-01T10-00-00-{FIRST_ID}.jsonl"));
    let build_line =
        |kind: &str, payload| json!({"timestamp": "2026-06-01T10:00:00Z", "type": kind, "payload": payload});
    let rollout = format_json_lines(&[
        build_line("session_meta", json!({"id": FIRST_ID, "cwd": CWD})),
        build_line("event_msg", json!({"type": "user_message", "message": SECRET})),
    ]);
    write_file(&path, &rollout);
    remove_value(home.ingest(), SECRET);
    write_file(&get_compressed_path(&path), zstd::encode_all(rollout.as_bytes(), 3).unwrap());
    std::fs::remove_file(&path).unwrap();
    home.run_ok(&["restore", FIRST_ID]);
    assert!(!path.exists());
    assert_removed(home.ingest(), SECRET);
    assert_eq!(home.read_versions(FIRST_ID).len(), 1);
}

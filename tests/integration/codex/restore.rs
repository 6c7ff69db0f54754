//! `restore`, `resume` and `forget` on forks, which depend on their parents.

use std::fs;

use crate::support::*;

fn build_fork(number: u32, parent: &Rollout, home: &Home) -> Rollout {
    let fields =
        json!({"cwd": home.path(), "forked_from_id": parent.id, "history_base": {"thread_id": parent.id}});
    Rollout::with_metadata(number, false, fields).turn("And the otters?", "One.", 1000)
}

/// Archives a thread, its fork, and a fork of that fork.
fn archive_fork_chain(home: &Home) -> [Rollout; 3] {
    let first = Rollout::new(1).turn("Count the walruses", "Two.", 1000);
    let second = build_fork(2, &first, home);
    let all = [first, second.clone(), build_fork(3, &second, home)];
    for rollout in &all {
        rollout.save(home);
    }
    home.ingest();
    all
}

#[test]
fn restoring_fork_restores_its_ancestors() {
    let home = Home::new();
    let [.., last] = archive_fork_chain(&home);
    assert_contains(&home.run_ok(&["info", &last.id]), "xa-archive resume");
    let before = read_tree(&home.get_codex_dir());
    fs::remove_dir_all(home.get_codex_dir().join("sessions")).unwrap();
    home.assert_snapshot("resume_fork_dry_run", 0, &["resume", "--dry-run", &last.id]);
    assert!(read_tree(&home.get_codex_dir()).is_empty());
    for arguments in [["restore", &last.id], ["restore", "--all"]] {
        assert_contains(&home.run_ok(&arguments), "3 files restored");
        assert_eq!(read_tree(&home.get_codex_dir()), before);
        fs::remove_dir_all(home.get_codex_dir().join("sessions")).unwrap();
    }
    assert!(read_tree(&home.claude_dir).is_empty());
}

#[test]
fn moved_or_compressed_rollout_is_not_restored_as_duplicate() {
    let home = Home::new();
    let [first, second, _] = archive_fork_chain(&home);
    let (compressed, moved) = (first.save(&home), second.save(&home));
    write_file(
        &compressed.with_added_extension("zst"),
        zstd::encode_all(read_file(&compressed).as_bytes(), 1).unwrap(),
    );
    let archived_path = home.get_codex_dir().join("archived_sessions").join(moved.file_name().unwrap());
    write_file(&archived_path, read_file(&moved));
    fs::remove_file(&compressed).unwrap();
    fs::remove_file(&moved).unwrap();
    assert_contains(&home.ingest().run_ok(&["restore", &second.id]), "0 files restored");
    home.assert_snapshot("resume_of_thread_archived_by_codex", 1, &["resume", "--dry-run", &second.id]);
    fs::remove_file(archived_path).unwrap();
    assert_contains(&home.run_ok(&["restore", &second.id]), "1 file restored");
    assert_eq!(read_file(&moved), second.to_jsonl());
}

#[test]
fn restore_keeps_migration_and_reverts_truncation() {
    let home = Home::new();
    Rollout::legacy(1).turn("Count the walruses", "Two.", 1000).save(&home);
    home.ingest();
    let migrated = Rollout::new(1).turn("Count the walruses", "Two.", 1000);
    let path = migrated.save(&home);
    home.ingest();
    write_file(&path, format_json_lines(&migrated.lines[..3]));
    home.ingest().run_ok(&["restore", "--force", &migrated.id]);
    assert_eq!(read_file(&path), migrated.to_jsonl());
}

#[test]
fn forget_requires_with_forks_and_removes_all_text() {
    let home = Home::new();
    let [first, ..] = archive_fork_chain(&home);
    let subagent = Rollout::with_metadata(4, false, json!({"parent_thread_id": first.id}));
    subagent.turn("Look for walruses", "Found walruses.", 1000).save(&home);
    let history_entry = json!({"session_id": first.id, "ts": first.ts, "text": "Count the walruses"});
    write_file(&home.get_codex_dir().join("history.jsonl"), format_json_lines(&[history_entry]));
    let name_entry =
        json!({"id": first.id, "thread_name": "The walruses", "updated_at": "2026-06-01T11:00:05Z"});
    write_file(&home.get_codex_dir().join("session_index.jsonl"), format_json_lines(&[name_entry]));
    let other = Rollout::new(5).turn("When is high tide?", "At six.", 1000);
    other.save(&home);
    home.ingest().assert_snapshot("forget_of_forked_thread", 1, &["forget", "--yes", &first.id]);
    home.run_ok(&["forget", "--yes", "--with-forks", &first.id]);
    assert_eq!(home.ingest().query_rows("SELECT id FROM sessions"), [other.id]);
    assert_eq!(
        [home.list_files_containing("walruses"), home.list_files_containing("otters")].concat(),
        EMPTY
    );
    home.run_ok(&["check"]);
}

//! A first ingest that is interrupted, or too large for its disk.

use crate::support::*;

/// Builds a rollout in which each turn has a compaction that repeats `megabytes` of history.
fn build_rollout_with_compactions(turns: usize, megabytes: usize) -> Rollout {
    let compacted = json!({"message": "So far", "replacement_history": "x".repeat(megabytes << 20)});
    let add_turn = |rollout: Rollout, turn| {
        rollout.turn(&format!("Tide {turn}"), "At six.", 1000).line("compacted", compacted.clone())
    };
    (0..turns).fold(Rollout::new(1), add_turn)
}

#[test]
#[ignore = "writes a gigabyte"]
fn killed_first_ingest_resumes_from_last_commit() {
    let home = Home::new();
    build_rollout_with_compactions(128, 4).save(&home);
    let (draft, draft_link) = (home.state_dir.join("index.db.draft"), home.path().join("draft-link"));
    let mut ingest = home.build_cli_command(&["ingest"]).spawn().unwrap();
    wait_until("a commit", || draft.with_extension("draft-journal").exists());
    ingest.kill().and_then(|()| ingest.wait()).unwrap();
    std::fs::hard_link(&draft, &draft_link).unwrap();
    assert_eq!(home.ingest().query_rows("SELECT count(*) FROM messages WHERE kind = 'prompt'"), ["128"]);
    assert_eq!(std::fs::read(draft_link).unwrap(), std::fs::read(home.state_dir.join("index.db")).unwrap());
    home.assert_index_equals_rebuild();
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn compressed_rollout_is_not_decompressed_into_disk_reserve() {
    let (home, rollout) = (Home::new(), build_rollout_with_compactions(8, 4));
    let compressed = zstd::encode_all(rollout.to_jsonl().as_bytes(), 1).unwrap();
    write_file(&home.get_codex_dir().join(rollout.get_relative_path() + ".zst"), compressed);
    std::fs::create_dir(&home.state_dir).unwrap();
    let script = r#"mount -t tmpfs -o size=24m tmpfs "$1"; "$0" ingest 2>&1
        mount -o remount,size=128m "$1"; "$0" ingest"#;
    let output = run_command_ok(
        home.build_command("unshare").args(["--mount", "sh", "-c", script, BINARY]).arg(&home.state_dir),
    );
    assert!(output.contains("for lack of disk space") && !output.contains("No space"), "{output}");
    assert_contains(&output, "1 file copied; 1 indexed");
}

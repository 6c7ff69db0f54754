//! A `.zst` file in Claude Code's directory does not count as its uncompressed counterpart.

use std::fs;

use crate::restore::recovery::build_first_turns;
use crate::support::*;

/// Returns an archive that has only compressed copies, and the files that it archived.
fn archive_compressed() -> (Home, FileTree) {
    let home = Home::new();
    write_full_conversation(&home, 1, "alder");
    write_file(&home.get_transcript_path(FIRST_ID), build_first_turns(10));
    let files = read_tree(&home.backdate_sources().ingest().claude_dir);
    home.clear_claude_dir();
    home.ingest();
    assert!(get_compressed_path(&home.get_mirror_path(&home.get_transcript_path(FIRST_ID))).exists());
    (home, files)
}

#[test]
fn copied_or_empty_zst_does_not_block_restore() {
    for (is_emptied, is_ingested) in [(false, false), (false, true), (true, false), (true, true)] {
        let (home, expected) = archive_compressed();
        for command in ["restore", "restore --all", "resume"] {
            home.clear_claude_dir();
            for (path, bytes) in read_tree(&home.state_dir.join("mirror")) {
                if path.extension().is_some_and(|extension| extension == "zst") {
                    write_file(&home.claude_dir.join(path), if is_emptied { Vec::new() } else { bytes });
                }
            }
            if is_ingested {
                home.ingest();
            }
            match command {
                "restore" => {
                    home.run_ok(&["restore", FIRST_ID]);
                }
                "restore --all" => {
                    home.run_ok(&["restore", "--all"]);
                }
                _ => {
                    home.open_archive().prepare_resume(FIRST_ID, false).unwrap();
                }
            }
            for path in [
                home.get_transcript_path(FIRST_ID),
                home.get_sidecar_path(FIRST_ID, "subagents/agent-a1.jsonl"),
            ] {
                let relative_path = path.strip_prefix(&home.claude_dir).unwrap();
                assert!(fs::read(&path).unwrap() == expected[relative_path], "{command}: {path:?}");
            }
        }
        home.clear_claude_dir();
        home.ingest().run_ok(&["check"]);
        if !is_emptied {
            assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &expected);
        }
    }
}

#[test]
fn outdated_zst_does_not_hide_later_turns() {
    let (home, _) = archive_compressed();
    let outdated =
        fs::read(get_compressed_path(&home.get_mirror_path(&home.get_transcript_path(FIRST_ID)))).unwrap();
    write_file(&home.get_transcript_path(FIRST_ID), build_first_turns(11));
    home.backdate_sources().ingest().clear_claude_dir();
    write_file(&get_compressed_path(&home.get_transcript_path(FIRST_ID)), outdated);
    assert_eq!(home.ingest().run_ok(&["show", FIRST_ID, "--raw"]), build_first_turns(11));
    home.run_ok(&["restore", FIRST_ID]);
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), build_first_turns(11));
}

#[test]
fn outdated_subagent_zst_is_not_shown() {
    let (home, _) = archive_compressed();
    let path = home.get_sidecar_path(FIRST_ID, "subagents/agent-a1.jsonl");
    let outdated = fs::read(get_compressed_path(&home.get_mirror_path(&path))).unwrap();
    home.run_ok(&["restore", FIRST_ID]);
    append_file(&path, build_stub(FIRST_ID));
    let expected = read_file(&path);
    home.ingest();
    fs::remove_file(&path).unwrap();
    write_file(&get_compressed_path(&path), outdated);
    assert_eq!(home.run_ok(&["show", FIRST_ID, "--subagent", "a1", "--raw"]), expected);
}

#[test]
fn bare_mirror_is_imported_under_plain_names() {
    let ((laptop, expected), home) = (archive_compressed(), Home::new());
    home.import_host("laptop", &laptop.state_dir.join("mirror"));
    home.run_ok(&["restore", FIRST_ID]);
    let transcript = home.get_transcript_path(FIRST_ID);
    assert_eq!(fs::read(&transcript).unwrap(), expected[transcript.strip_prefix(&home.claude_dir).unwrap()]);
    home.run_ok(&["check"]);
}

//! One conversation on two hosts: the longer copy is resumed, and diverged copies are never joined.

use std::fs;

use crate::restore::recovery::archive_states;
use crate::restore::recovery::build_first_turns;
use crate::restore::recovery::build_linked_turns;
use crate::restore::recovery::list_chain_turns;
use crate::support::*;

const SUBAGENT_PATH: &str = "subagents/agent-a1.jsonl";

/// Returns `text` with a prefix added to every uuid.
fn build_subagent_text(text: &str) -> String {
    text.replace("uuid\":\"", "uuid\":\"s").replace("Uuid\":\"", "Uuid\":\"s")
}

/// Returns an archive with `local_text`, and with `laptop_text` on host `laptop`, as transcript and subagent.
fn archive_two_hosts(local_text: &str, laptop_text: &str) -> (Home, Home) {
    let (home, laptop) = (Home::new(), Home::new());
    for (host, text) in [(&home, local_text), (&laptop, laptop_text)] {
        write_file(&host.get_transcript_path(FIRST_ID), text);
        write_file(&host.get_sidecar_path(FIRST_ID, SUBAGENT_PATH), build_subagent_text(text));
    }
    home.import_host("laptop", &laptop.claude_dir);
    (home, laptop)
}

/// Prepares `resume HOST:ID`, and returns its notes.
fn resume_from(home: &Home, host: &str) -> String {
    home.prepare_resume(&format!("{host}:{FIRST_ID}"))
}

#[track_caller]
fn assert_files_equal(home: &Home, expected: &str) {
    let transcript = read_file(&home.get_transcript_path(FIRST_ID));
    assert_eq!(list_chain_turns(&transcript), list_chain_turns(expected));
    assert!(transcript == expected);
    assert!(read_file(&home.get_sidecar_path(FIRST_ID, SUBAGENT_PATH)) == build_subagent_text(expected));
}

#[test]
fn newer_copy_is_resumed_whichever_host_is_named() {
    for (local_count, laptop_count) in [(30, 31), (31, 30), (2, 33), (33, 2)] {
        for (host, is_deleted) in [("laptop", false), ("laptop", true), ("local", false), ("local", true)] {
            // Each copy ends with its own title entry, so neither is a prefix of the other.
            let (home, _laptop) = archive_two_hosts(
                &(build_first_turns(local_count) + &build_stub(FIRST_ID)),
                &(build_first_turns(laptop_count) + &build_stub(FIRST_ID)),
            );
            let expected = build_first_turns(local_count.max(laptop_count)) + &build_stub(FIRST_ID);
            if is_deleted {
                home.clear_claude_dir();
            }
            assert!(!resume_from(&home, host).contains("diverged"));
            assert_files_equal(&home, &expected);
            home.clear_claude_dir();
            home.ingest().run_ok(&["restore", "--all"]);
            assert_files_equal(&home, &expected);
        }
    }
}

#[test]
fn restore_keeps_newer_local_turns_that_are_not_ingested() {
    let (home, _laptop) = archive_two_hosts(&build_first_turns(30), &build_first_turns(30));
    write_file(&home.get_transcript_path(FIRST_ID), build_first_turns(31));
    assert_contains(&home.run_ok(&["restore", &format!("laptop:{FIRST_ID}"), "--force"]), "0 files restored");
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), build_first_turns(31));
}

#[test]
fn newer_copy_restores_its_side_files() {
    let (home, laptop) = archive_two_hosts(&build_first_turns(30), &build_first_turns(33));
    write_file(&laptop.get_sidecar_path(FIRST_ID, "tool-results/out.txt"), "alder");
    assert_contains(&home.ingest().run_ok(&["info", &format!("local:{FIRST_ID}")]), "xa-archive resume");
    resume_from(&home, "local");
    assert_trees_equal(&read_tree(&home.claude_dir), &read_tree(&laptop.claude_dir));
}

#[test]
fn older_copy_on_another_host_does_not_undo_an_edit() {
    let (home, _laptop) = archive_two_hosts(&build_first_turns(30), &build_first_turns(30));
    let edited =
        build_first_turns(30).replace("prompt7.", "[removed]") + &build_linked_turns(31..=31, Some(30));
    write_file(&home.get_transcript_path(FIRST_ID), &edited);
    for host in ["local", "laptop"] {
        assert!(!resume_from(home.ingest(), host).contains("diverged"));
        assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), edited);
    }
}

#[test]
fn diverged_copies_are_never_joined_and_the_named_one_is_resumed() {
    let same_ids = build_linked_turns(31..=32, Some(30)).replace("prompt", "other");
    for (local_end, laptop_end) in [
        (35, build_linked_turns(41..=43, Some(30))),
        (31, build_linked_turns(41..=41, Some(30))),
        (35, same_ids),
    ] {
        let (local_text, laptop_text) = (build_first_turns(local_end), build_first_turns(30) + &laptop_end);
        let (home, _laptop) = archive_two_hosts(&build_first_turns(30), &laptop_text);
        // The local turns are not ingested.
        write_file(&home.get_transcript_path(FIRST_ID), &local_text);
        write_file(&home.get_sidecar_path(FIRST_ID, SUBAGENT_PATH), build_subagent_text(&local_text));
        let (local_id, laptop_id) = (format!("local:{FIRST_ID}"), format!("laptop:{FIRST_ID}"));

        assert_contains(&home.run_failing(&["restore", &laptop_id]), "diverged");
        assert_contains(&resume_from(&home, "local"), "diverged");
        assert_files_equal(&home, &local_text);
        assert_contains(&resume_from(&home, "laptop"), "diverged");
        assert_files_equal(&home, &laptop_text);
        assert_eq!(home.ingest().read_versions(&local_id), [local_text.as_bytes(), laptop_text.as_bytes()]);
        assert_eq!(home.read_versions(&laptop_id), [laptop_text.as_bytes()]);

        // The replaced history is now an earlier version, and must not be treated as lost turns.
        for host in ["local", "laptop"] {
            assert_contains(&resume_from(&home, host), "diverged from version 1");
            assert_files_equal(&home, &laptop_text);
        }
        home.clear_claude_dir();
        home.ingest().run_ok(&["restore", "--all"]);
        assert_files_equal(&home, &laptop_text);

        home.run_ok(&["restore", &local_id, "--version", "1", "--force"]);
        resume_from(home.ingest(), "local");
        assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), local_text);
        home.run_ok(&["check"]);
        home.assert_index_equals_rebuild();
    }
}

#[test]
fn file_replaced_by_a_concurrent_continuation_is_not_joined() {
    let replacement = build_first_turns(30) + &build_linked_turns(31..=33, Some(30));
    let home = archive_states(&[
        build_first_turns(30) + &build_linked_turns(41..=45, Some(30)),
        replacement.clone(),
    ]);
    assert_contains(&resume_from(&home, "local"), "diverged from version 1");
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), replacement);
}

#[test]
fn file_that_diverged_from_another_machines_archive_is_kept_beside_it() {
    let laptop = archive_states(&[build_first_turns(35)]);
    let (home, local_text) = (Home::new(), build_first_turns(30) + &build_linked_turns(41..=43, Some(30)));
    write_file(&home.get_transcript_path(FIRST_ID), &local_text);
    let state_dir = laptop.state_dir.to_str().unwrap();
    assert_contains(&home.run(&["restore", "--all", "--force", "--state-dir", state_dir]).stderr, "diverged");
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), local_text);
    home.run_ok(&["restore", FIRST_ID, "--force", "--state-dir", state_dir]);
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), build_first_turns(35));
    fs::remove_file(home.get_transcript_path(FIRST_ID)).unwrap();
    assert!(read_tree(&home.claude_dir).values().eq([local_text.as_bytes()]));
}

//! `forget` removes exactly the selected conversation or fails, and the conversation is not imported again.

use std::fs;

use crate::forget::removal::SECRET;
use crate::forget::removal::SECRET_SUFFIX;
use crate::forget::removal::assert_secret_stays_removed;
use crate::forget::removal::forget_secret;
use crate::support::*;

const SESSION_ID: &str = "cccccccccccc";

/// Logs a session that ran `first` and, after `/clear`, `second`.
fn log_session_with_two_conversations(home: &Home, first: &TranscriptBuilder, second: &TranscriptBuilder) {
    home.log_ended_session(SESSION_ID, first, "abrupt", SECRET);
    let linked = json!({"event": "linked", "session": SESSION_ID, "conversations": [first.id, second.id]});
    append_file(&home.get_log_path(), format_json_lines(&[linked]));
}

fn list_conversation_ids(home: &Home) -> Vec<String> {
    home.query_rows("SELECT id FROM conversations ORDER BY 1")
}

#[test]
fn every_selector_form_removes_only_that_conversation() {
    for selector in ["local:ID", " ID ", "local:ab000001", "ab000001"] {
        let home = Home::new();
        let (first, second) = (
            write_conversation_with_attachments(&home, 1, SECRET),
            write_conversation_with_attachments(&home, 2, "alder"),
        );
        log_session_with_two_conversations(&home, &first, &second);
        forget_secret(home.ingest(), &selector.replace("ID", &first.id));
        assert_eq!(home.list_files_containing(SECRET_SUFFIX), EMPTY, "{selector}");
        assert_eq!(list_conversation_ids(&home), [&*second.id], "{selector}");
        assert_eq!(home.restore_to_temp_dir(&[&second.id]).len(), 9, "{selector}");
    }
}

#[test]
fn ambiguous_prefix_deletes_nothing() {
    let (home, laptop) = (Home::new(), Home::new());
    // There are more local matches than the candidate list shows, and all of them sort first.
    for number in 1..14 {
        build_transcript(number, "alder").save(&home);
    }
    let [first, second] = [20, 21].map(|number| build_transcript(number, "birch").save(&laptop));
    log_session_with_two_conversations(&laptop, &first, &second);
    home.ingest().import_host("box", &laptop.ingest().state_dir);
    for subcommand in [&["forget", "box:0000", "--yes"][..], &["show", "box:0000"]] {
        let error_output = home.run_failing(subcommand);
        for transcript in [&first, &second] {
            assert_contains(&error_output, &format!("box:{}", transcript.id));
        }
    }
    assert_eq!(list_conversation_ids(&home).len(), 15);
}

#[test]
fn name_matching_two_hosts_or_label_deletes_nothing() {
    let (home, laptop) = (Home::new(), Home::new());
    let [transcript, labelled] = [1, 2].map(|number| build_transcript(number, "alder").save(&home));
    home.log_ended_session(SESSION_ID, &transcript, "abrupt", "");
    home.ingest().run_ok(&["label", &labelled.id, &format!("run-{SESSION_ID}")]);
    home.assert_snapshot("name_that_is_also_label", 1, &["forget", &format!("run-{SESSION_ID}"), "--yes"]);
    laptop.log_ended_session("dddddddddddd", &build_transcript(1, "alder").save(&laptop), "abrupt", "");
    home.import_host("box", &laptop.ingest().state_dir);
    home.assert_snapshot("id_on_two_hosts", 1, &["forget", &transcript.id, "--yes"]);
    assert_eq!(list_conversation_ids(&home).len(), 3);
}

#[test]
fn prompts_without_session_id_are_not_conversation() {
    let home = Home::new();
    write_file(
        &home.get_history_path(),
        format_json_lines(&[json!({"display": SECRET, "timestamp": T0 * 1000.0})]),
    );
    for selector in ["history", "hist", "local:history"] {
        assert_contains(&home.ingest().run_failing(&["forget", selector, "--yes"]), "is not a conversation");
    }
}

#[test]
fn archive_of_another_directory_refuses_forget() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    let mut command = home.ingest().build_cli_command(&["forget", &transcript.id, "--yes"]);
    let output =
        CommandOutput::from(command.env("CLAUDE_CONFIG_DIR", home.path().join("other")).output().unwrap());
    assert_eq!(output.status, Some(1), "{}", output.stdout);
    assert_contains(&output.stderr, "--adopt");
    assert_eq!(list_conversation_ids(&home), [transcript.id]);
}

#[test]
fn unlistable_directory_aborts_before_any_deletion() {
    for top_directory in ["mirror", "versions"] {
        let home = Home::new();
        let transcript = build_transcript(1, SECRET).save(&home);
        // Even root cannot list a symlink loop.
        fs::create_dir_all(home.ingest().state_dir.join(top_directory)).unwrap();
        let directory = home.state_dir.join(top_directory).join("tasks");
        std::os::unix::fs::symlink("tasks", &directory).unwrap();
        assert_contains(&home.run_failing(&["forget", &transcript.id, "--yes"]), directory.to_str().unwrap());
        assert_eq!(list_conversation_ids(&home), [&*transcript.id]);
        fs::remove_file(directory).unwrap();
        forget_secret(&home, &transcript.id);
        assert_secret_stays_removed(&home);
    }
}

#[test]
fn attachments_are_removed_unless_shared() {
    let home = Home::new();
    let (transcript, other) = (
        write_conversation_with_attachments(&home, 1, SECRET),
        write_conversation_with_attachments(&home, 10, "alder"),
    );
    for transcript in [&transcript, &other] {
        write_paste(&home, &transcript.id, "both", "birch");
    }
    // Only an earlier version of the history now links the pastes to their conversations.
    write_file(&home.ingest().get_history_path(), "");

    let printed_text = forget_secret(home.ingest(), &transcript.id);

    assert_contains(&printed_text, "Still in the archive: paste-cache/both.txt");
    write_file(&home.claude_dir.join("plans/plan-1-agent-later.md"), SECRET);
    write_file(&home.claude_dir.join("tasks/session-ab000001/2.json"), SECRET);
    write_paste(&home, &transcript.id, "later", SECRET);
    assert_secret_stays_removed(&home);
    assert_eq!(home.restore_to_temp_dir(&[&other.id]).len(), 10);
    home.run_ok(&["forget", &other.id, "--yes"]);
    assert_eq!(home.list_files_containing("birch"), EMPTY);
}

#[test]
fn shared_plan_is_removed_with_last_user_and_subagent_plan_with_parent() {
    for selector in [SESSION_ID, &TranscriptBuilder::new(1).id] {
        let home = Home::new();
        let first = write_full_conversation(&home, 1, "alder");
        let second =
            build_transcript(2, "alder").entry(json!({"type": "system", "slug": "plan-1"})).save(&home);
        write_file(&home.claude_dir.join("plans/plan-1.md"), "birch");
        write_file(&home.claude_dir.join("plans/plan-1-agent-a1.md"), SECRET);
        log_session_with_two_conversations(&home, &first, &second);
        forget_secret(home.ingest(), selector);
        assert_secret_stays_removed(&home);
        assert_eq!(home.list_files_containing("birch").is_empty(), selector == SESSION_ID);
    }
}

#[test]
fn damaged_history_is_repaired_or_stays_reported() {
    for has_source in [true, false] {
        let home = Home::new();
        let (transcript, _) =
            (write_full_conversation(&home, 1, SECRET), write_full_conversation(&home, 2, "alder"));
        let copy = home.ingest().get_mirror_path(&home.get_history_path());
        write_file(&copy, read_file(&copy).replace("alder", "aXXer"));
        if !has_source {
            fs::remove_file(home.get_history_path()).unwrap();
        }
        forget_secret(&home, &transcript.id);
        assert_eq!(home.list_files_containing(SECRET_SUFFIX), EMPTY);
        assert_eq!(read_file(&copy).contains("alder"), has_source);
        assert_eq!(home.run(&["check", "--repair"]).status, Some((!has_source).into()));
    }
}

#[test]
fn new_host_does_not_reimport_forgotten_conversation() {
    for (is_archive, has_tombstones) in [(false, true), (true, true), (true, false)] {
        let (home, laptop) = (Home::new(), Home::new());
        let transcript = write_conversation_with_attachments(&home, 1, SECRET);
        forget_secret(home.ingest(), &transcript.id);
        if !has_tombstones {
            fs::remove_file(home.state_dir.join("forgotten.jsonl")).unwrap();
        }
        write_conversation_with_attachments(&laptop, 1, SECRET);
        write_paste(&laptop, &transcript.id, "only-there", SECRET);
        laptop.log_ended_session(SESSION_ID, &transcript, "abrupt", SECRET);
        let kept = write_conversation_with_attachments(&laptop, 2, "alder");
        let directory = if is_archive { &laptop.ingest().state_dir } else { &laptop.claude_dir };

        let output = home.try_import_host("old", directory);

        assert_eq!(output.status, Some(0), "{}", output.stderr);
        assert_contains(&output.stderr, &format!("old:{} was forgotten", transcript.id));
        assert_secret_stays_removed(&home);
        assert_eq!(home.query_rows("SELECT id FROM sessions"), [kept.id]);
        assert!(!home.run(&["ingest"]).stderr.contains("forgotten"), "it is removed once");
    }
}

#[test]
fn old_event_log_does_not_restore_forgotten_session() {
    type PutBack = fn(&Home, &str);
    let restore_methods: [PutBack; 2] = [
        |home, old| write_file(&home.get_log_path(), old),
        |home, old| append_file(&home.get_log_path(), old),
    ];
    for (restore_log, subcommand) in
        [(restore_methods[0], "ingest"), (restore_methods[1], "ingest"), (restore_methods[0], "mirror")]
    {
        let home = Home::new();
        let transcript = write_full_conversation(&home, 1, SECRET);
        home.log_ended_session(SESSION_ID, &transcript, "abrupt", SECRET);
        home.ingest().run_ok(&["label", SESSION_ID, SECRET]);
        let old = read_file(&home.get_log_path());
        forget_secret(&home, SESSION_ID);
        restore_log(&home, &old);
        home.run_ok(&[subcommand]);
        assert_secret_stays_removed(&home);
        assert_eq!(home.query_rows("SELECT id FROM sessions"), EMPTY);
    }
}

//! `forget` removes every byte of a conversation from the archive, and nothing else.

use std::fs;
use std::process::Stdio;

use crate::support::*;

/// The word index is prefix-compressed, so files are searched for [`SECRET_SUFFIX`] only.
pub const SECRET: &str = "zqkumquat7731";

pub const SECRET_SUFFIX: &str = "umquat7731";

pub fn forget_secret(home: &Home, selector: &str) -> String {
    assert_ne!(home.list_files_containing(SECRET_SUFFIX), EMPTY);
    home.forget(selector)
}

#[track_caller]
pub fn assert_secret_stays_removed(home: &Home) {
    assert_eq!(home.list_files_containing(SECRET_SUFFIX), EMPTY);
    home.ingest();
    assert_eq!(home.list_files_containing(SECRET_SUFFIX), EMPTY, "after an ingest");
    home.delete_index();
    home.ingest().run_ok(&["check"]);
    assert_eq!(home.list_files_containing(SECRET_SUFFIX), EMPTY, "after a rebuild");
}

#[test]
fn removes_all_files_versions_panes_and_rows_of_only_that_conversation() {
    let home = Home::new();
    let kept = write_full_conversation(&home, 1, "alder");
    let mut kept_files = read_tree(&home.claude_dir);
    let transcript = write_full_conversation(&home, 2, SECRET).bash(&format!("login {SECRET}")).save(&home);
    home.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", SECRET);
    home.log_ended_session("bbbbbbbbbbbb", &kept, "abrupt", "alder");
    home.ingest().run_ok(&["label", "aaaaaaaaaaaa", SECRET]);
    write_file(&home.get_transcript_path(&transcript.id), build_stub(&transcript.id));
    write_file(&home.claude_dir.join("plans/plan-2.md"), "Rewritten");
    write_file(&home.get_history_path(), build_history_line(&kept.id, "birch"));
    home.ingest();
    assert!(
        home.list_files_containing(SECRET_SUFFIX)
            .iter()
            .any(|path| path.starts_with("versions/history.jsonl"))
    );
    let source_files = read_tree(&home.claude_dir);

    let printed_text = forget_secret(&home, "aaaaaaaaaaaa");

    assert_secret_stays_removed(&home);
    assert_contains(&printed_text, home.get_transcript_path(&transcript.id).to_str().unwrap());
    assert_trees_equal(&read_tree(&home.claude_dir), &source_files);
    assert_eq!(
        home.query_rows("SELECT id, claude_session_id FROM sessions"),
        [format!("bbbbbbbbbbbb|{}", kept.id)]
    );
    assert_eq!(read_file(&home.state_dir.join("panes/bbbbbbbbbbbb.log")), "alder");
    // The line that the rewrite dropped is restored too.
    let history = build_history_line(&kept.id, "Tell me of alder") + &build_history_line(&kept.id, "birch");
    kept_files.insert("history.jsonl".into(), history.into());
    assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &kept_files);
    home.run_failing(&["show", &transcript.id]);
    home.run_failing(&["restore", &transcript.id]);
}

#[test]
fn later_source_changes_are_not_archived() {
    type Change = fn(&Home, &TranscriptBuilder);
    let changes: [(&str, Change); 5] = [
        ("grows", |home, transcript| {
            append_file(&home.get_transcript_path(&transcript.id), build_transcript(1, SECRET).to_jsonl());
            append_file(&home.get_history_path(), build_history_line(&transcript.id, SECRET));
        }),
        ("history is trimmed", |home, transcript| {
            write_file(&home.get_history_path(), build_history_line(&transcript.id, SECRET))
        }),
        ("a new spill", |home, transcript| {
            write_file(&home.get_sidecar_path(&transcript.id, "tool-results/new.txt"), SECRET)
        }),
        ("a new flat subagent", |home, transcript| {
            write_file(&home.get_transcript_path("agent-new"), build_subagent_jsonl(transcript, 9, SECRET))
        }),
        ("the project moves", |home, _| drop(home.move_project())),
    ];
    for (name, change) in changes {
        let home = Home::new();
        let transcript = write_full_conversation(&home, 1, SECRET);
        forget_secret(home.ingest(), &transcript.id);
        change(&home, &transcript);
        assert_eq!(home.ingest().list_files_containing(SECRET_SUFFIX), EMPTY, "{name}");
    }
}

#[test]
fn removes_both_copies_of_moved_conversation() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, SECRET);
    home.ingest().move_project();
    forget_secret(home.ingest(), &transcript.id);
    assert_secret_stays_removed(&home);
}

#[test]
fn history_keeps_other_lines_and_creates_no_version() {
    let home = Home::new();
    let (transcript, other) = (build_transcript(1, SECRET).save(&home), TranscriptBuilder::new(2).id);
    let joined_lines = build_history_line(&transcript.id, SECRET).trim_end().to_owned()
        + &build_history_line(&other, "birch");
    write_file(&home.get_history_path(), build_history_line(&other, "alder") + &joined_lines);
    forget_secret(home.ingest(), &transcript.id);
    append_file(&home.get_history_path(), build_history_line(&other, "cedar"));
    assert_secret_stays_removed(&home);
    assert_eq!(home.query_rows("SELECT text FROM messages ORDER BY 1"), ["alder", "birch", "cedar"]);
    assert_eq!(home.run_json(&["check"])[0]["versions"], 0);
}

#[test]
fn removes_prompt_stored_only_in_history() {
    let home = Home::new();
    let id = TranscriptBuilder::new(1).id;
    write_file(&home.get_history_path(), build_history_line(&id, SECRET));
    forget_secret(home.ingest(), &id);
    assert_secret_stays_removed(&home);
}

#[test]
fn removes_legacy_history_line_without_session_id() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    let build_line = |text: &str, ts: f64| json!({"display": text, "timestamp": ts * 1000.0, "project": CWD});
    write_file(
        &home.get_history_path(),
        format_json_lines(&[
            build_line(&format!("Tell me of {SECRET}"), T0 + 1.0),
            build_line("alder", T0 + 2.0),
        ]),
    );
    forget_secret(home.ingest(), &transcript.id);
    assert_secret_stays_removed(&home);
    assert_eq!(home.search_conversation_ids("alder").len(), 1);
}

#[test]
fn removes_partial_files_of_killed_ingest() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET);
    write_file(&home.get_transcript_path(&transcript.id), transcript.to_jsonl() + &build_filler(1, 1024));
    home.ingest();
    write_file(&home.get_transcript_path(&transcript.id), build_stub(&transcript.id));
    assert_eq!(
        home.run_with_file_size_limit(256, true, &["ingest"]).status,
        None,
        "killed while it kept the version"
    );
    fs::remove_file(home.get_transcript_path(&transcript.id)).unwrap();
    forget_secret(&home, &transcript.id);
    assert_secret_stays_removed(&home);
}

#[test]
fn open_index_reader_leaves_no_data_in_state_directory() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    let reader = home.ingest().open_index();
    reader.execute_batch("BEGIN; SELECT count(*) FROM sessions").unwrap();
    forget_secret(&home, &transcript.id);
    drop(reader);
    assert_secret_stays_removed(&home);
}

#[test]
fn fork_is_reported_and_kept_with_shared_plan() {
    let home = Home::new();
    let parent = write_full_conversation(&home, 1, SECRET);
    let fork = TranscriptBuilder { entries: parent.entries.clone(), ..TranscriptBuilder::new(2) }
        .prompt("Go on")
        .save(&home);
    build_transcript(3, "alder").save(&home);
    assert_ne!(home.ingest().list_files_containing(SECRET_SUFFIX), EMPTY);
    home.assert_snapshot("parent_of_fork", 0, &["forget", &parent.id, "--yes"]);
    assert_eq!(home.restore_to_temp_dir(&[&fork.id]).len(), 2, "its transcript and the plan");
    forget_secret(&home, &fork.id);
    assert_secret_stays_removed(&home);
}

#[test]
fn transcript_containing_summary_is_reported() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    let summary = json!({"type": "summary", "summary": SECRET, "leafUuid": transcript.entries[1]["uuid"]});
    let other = TranscriptBuilder { entries: vec![summary], ..TranscriptBuilder::new(2) }
        .prompt("Something else")
        .save(&home);
    assert_contains(&forget_secret(home.ingest(), &transcript.id), &other.id);
}

#[test]
fn copy_on_another_host_is_reported_and_can_be_forgotten() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = write_full_conversation(&home, 1, SECRET);
    write_full_conversation(&laptop, 1, SECRET);
    laptop.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", SECRET);
    home.import_host("laptop", &laptop.ingest().state_dir);
    home.run_ok(&["label", "laptop:aaaaaaaaaaaa", SECRET]);
    assert_contains(
        &forget_secret(&home, &format!("local:{}", transcript.id)),
        &format!("laptop:{}", transcript.id),
    );
    assert_eq!(home.query_rows("SELECT host FROM conversations"), ["laptop"]);
    forget_secret(&home, &format!("laptop:{}", transcript.id));
    laptop.run_ok(&["label", "aaaaaaaaaaaa", &format!("{SECRET} again")]);
    assert_secret_stays_removed(&home);
}

#[test]
fn conversation_forgotten_on_another_host_is_kept_until_forgotten_locally() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = write_full_conversation(&laptop, 1, SECRET).bash(SECRET).save(&laptop);
    let kept = write_full_conversation(&laptop, 2, "alder");
    laptop.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", SECRET);
    home.import_host("laptop", &laptop.ingest().state_dir);
    forget_secret(&laptop, &transcript.id);
    assert_eq!(home.ingest().run_ok(&["show", &transcript.id, "--raw"]), transcript.to_jsonl());
    forget_secret(&home, &transcript.id);
    assert_secret_stays_removed(&home);
    assert_eq!(home.query_rows("SELECT id FROM conversations"), [kept.id]);
}

#[test]
fn requires_confirmation_and_refuses_live_conversation() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    home.ingest();
    let forget_with_answer = |answer: &str| {
        let path = home.path().join("answer");
        write_file(&path, answer);
        let mut command = home.build_cli_command(&["forget", &transcript.id]);
        command.stdin(Stdio::from(fs::File::open(path).unwrap())).output().unwrap().status.code()
    };
    assert_eq!(["", "\n", "no\n"].map(forget_with_answer), [Some(1); 3]);
    let running = FakeClaudeProcess::start(&home, &transcript.id);
    assert_contains(&home.run_failing(&["forget", &transcript.id, "--yes"]), "still running");
    drop(running);
    home.run_failing(&["forget", "", "--yes"]);
    assert_eq!(home.search_conversation_ids(SECRET), [&*transcript.id]);
    assert_eq!(forget_with_answer("y\n"), Some(0));
    assert_secret_stays_removed(&home);
    assert_eq!(home.query_rows("SELECT id FROM sessions"), EMPTY);
}

#[test]
fn removes_backup_file_and_sessions_index_entry() {
    let home = Home::new();
    let [kept, transcript] =
        [(1, "alder"), (2, SECRET)].map(|(number, word)| build_transcript(number, word).save(&home));
    write_file(&home.get_transcript_path(&transcript.id).with_extension("jsonl.bak"), transcript.to_jsonl());
    let list = home.get_transcript_path(&transcript.id).with_file_name("sessions-index.json");
    let entries = [
        json!({"sessionId": transcript.id, "firstPrompt": SECRET}),
        json!({"sessionId": kept.id, "firstPrompt": "alder"}),
    ];
    for count in [1, 2] {
        write_file(&list, format!("{:#}", json!({"version": 1, "entries": entries[..count]})));
        home.ingest();
    }
    forget_secret(&home, &transcript.id);
    write_file(&list, json!({"version": 2, "entries": entries}).to_string());
    assert_secret_stays_removed(&home);
    let remaining: Value = serde_json::from_str(&read_file(&home.get_mirror_path(&list))).unwrap();
    assert_eq!(remaining, json!({"version": 2, "entries": [entries[1]]}));
}

#[test]
fn ambiguous_label_deletes_nothing() {
    let home = Home::new();
    let ids = [1, 2].map(|number| build_transcript(number, "alder").save(&home).id);
    home.ingest();
    for id in &ids {
        home.run_ok(&["label", id, "twin"]);
    }
    home.assert_snapshot("ambiguous_label", 1, &["forget", "twin", "--yes"]);
    home.run_ok(&["forget", &ids[0], "--yes"]);
    assert_contains(&home.run_ok(&["forget", "twin", "--yes"]), &ids[1]);
}

#[test]
fn removes_every_session_of_conversation_and_every_conversation_of_session() {
    for forgets_the_session in [true, false] {
        let home = Home::new();
        let first = build_transcript(1, SECRET).save(&home);
        let second = build_transcript(2, if forgets_the_session { SECRET } else { "alder" }).save(&home);
        home.log_ended_session("aaaaaaaaaaaa", &first, "abrupt", SECRET);
        home.log_ended_session("bbbbbbbbbbbb", &first, "abrupt", SECRET);
        let cleared = json!({"ts": T0 + 1.0, "event": "url_acquired", "id": "bbbbbbbbbbbb", "claude_session_id": second.id});
        let mut events = parse_json_lines(&read_file(&home.get_log_path()));
        events.insert(events.len() - 1, cleared);
        write_file(&home.get_log_path(), format_json_lines(&events));
        forget_secret(home.ingest(), if forgets_the_session { "bbbbbbbbbbbb" } else { &first.id });
        assert_secret_stays_removed(&home);
        let remaining = if forgets_the_session { vec![] } else { vec![second.id] };
        assert_eq!(home.query_rows("SELECT id FROM conversations"), remaining);
    }
}

#[test]
fn damaged_history_version_leaves_archive_usable() {
    let home = Home::new();
    let (transcript, kept) =
        (write_full_conversation(&home, 1, SECRET), write_full_conversation(&home, 2, "alder"));
    write_file(&home.ingest().get_history_path(), build_history_line(&kept.id, "birch"));
    write_file(&home.ingest().state_dir.join("versions/history.jsonl/1.version"), "damaged");
    home.run(&["forget", &transcript.id, "--yes"]);
    assert_contains(&home.run(&["query", "--json"]).stdout, &kept.id);
    assert!(!home.restore_to_temp_dir(&[&kept.id]).is_empty());
}

#[test]
fn removes_partial_index_of_killed_rebuild() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1).prompt(&format!("{SECRET} ").repeat(100_000)).save(&home);
    assert_eq!(home.ingest().run_with_file_size_limit(1024, true, &["ingest", "--rebuild"]).status, None);
    forget_secret(&home, &transcript.id);
    assert_secret_stays_removed(&home);
}

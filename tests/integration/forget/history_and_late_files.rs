//! `forget` removes torn history lines, subagents' lines, damaged files and files written later.

use std::fs;

use crate::support::*;

const SECRET: &str = "zebrasecret";

/// Returns a history line for `build_transcript(1, SECRET)`, split before the conversation's id.
fn split_history_line() -> (String, String) {
    let line = build_history_line(&TranscriptBuilder::new(1).id, &format!("Tell me of {SECRET}"));
    let (start, end) = line.split_at(line.find("sessionId").unwrap());
    (start.into(), end.into())
}

#[test]
fn torn_history_line_is_removed_and_stays_out() {
    let other_line = build_history_line(&TranscriptBuilder::new(2).id, "birch");
    let (start, _) = split_history_line();
    let cut_in_text = &start[..start.find(SECRET).unwrap() + SECRET.len()];
    for history in [
        format!("{start}\n{other_line}"),
        format!("{start}{other_line}"),
        format!("{other_line}{cut_in_text}"),
    ] {
        println!("{history}");
        let home = Home::new();
        let transcript = build_transcript(1, SECRET).save(&home);
        write_file(&home.get_history_path(), history);
        assert!(!home.ingest().forget(&transcript.id).contains("Still in the archive"));
        assert_eq!(home.list_files_containing(SECRET), EMPTY);

        append_file(&home.get_history_path(), &other_line);
        assert_eq!(home.ingest().list_files_containing(SECRET), EMPTY);
        assert_eq!(home.search_conversation_ids("birch"), [TranscriptBuilder::new(2).id]);
        home.run_ok(&["check"]);
    }
}

#[test]
fn partial_history_line_stays_out_before_and_after_forget() {
    let home = Home::new();
    // The transcript does not have that prompt yet.
    let transcript = build_transcript(1, "alder").save(&home);
    let (start, end) = split_history_line();
    append_file(&home.get_history_path(), &start);
    home.ingest().forget(&transcript.id);
    for text in [&end, &start, &end] {
        append_file(&home.get_history_path(), text);
        assert_eq!(home.ingest().list_files_containing(SECRET), EMPTY);
    }
    home.run_ok(&["check"]);
}

#[test]
fn torn_history_line_of_another_conversation_is_kept_and_reported() {
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    write_file(&home.get_history_path(), "{\"display\":\"Tell me of birch\",\"timest\n");
    assert_contains(
        &home.ingest().forget(&transcript.id),
        "Still in the archive: 1 incomplete line of history.jsonl",
    );
    assert_eq!(home.list_files_containing("Tell me of birch"), ["mirror/history.jsonl"]);
}

#[test]
fn plan_written_after_forget_stays_out() {
    let slug_entry = json!({"type": "system", "slug": "red-quick-fox"});
    for is_slug_archived in [true, false] {
        let home = Home::new();
        let save_with_slug = || build_transcript(1, "alder").entry(slug_entry.clone()).save(&home);
        let transcript =
            if is_slug_archived { save_with_slug() } else { build_transcript(1, "alder").save(&home) };
        home.ingest().forget(&transcript.id);
        save_with_slug();
        for name in ["red-quick-fox.md", "red-quick-fox-agent-a1.md"] {
            write_file(&home.claude_dir.join("plans").join(name), SECRET);
        }
        write_file(&home.claude_dir.join("plans/other.md"), "birch");

        home.run_ok(&["query"]);
        assert_eq!(home.list_files_containing(SECRET), EMPTY);
        fs::remove_file(home.get_transcript_path(&transcript.id)).unwrap();
        assert_eq!(home.ingest().list_files_containing(SECRET), EMPTY);
        assert_eq!(home.list_files_containing("birch"), ["mirror/plans/other.md"]);
        home.run_ok(&["check"]);
    }
}

#[test]
fn paste_that_precedes_its_history_line_is_removed_when_that_arrives() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    home.ingest().forget(&transcript.id);
    write_file(&home.claude_dir.join("paste-cache/abcd1234.txt"), SECRET);
    let line = json!({"display": "[Pasted text #1]", "timestamp": T0 * 1000.0, "project": CWD,
        "sessionId": transcript.id, "pastedContents": {"1": {"id": 1, "type": "text", "contentHash": "abcd1234"}}});
    append_file(&home.ingest().get_history_path(), format_json_lines(&[line]));
    assert_eq!(home.ingest().list_files_containing(SECRET), EMPTY);
}

#[test]
fn lines_of_codex_subagents_are_removed_also_when_they_come_later() {
    let home = Home::new();
    let parent = Rollout::new(1).turn("Delegate", "Done", 1000);
    parent.save(&home);
    let spawn_subagent = |number| {
        let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": parent.id, "depth": 1}}});
        let fields = json!({"source": source, "parent_thread_id": parent.id, "session_id": parent.id});
        let subagent = Rollout::with_metadata(number, false, fields).turn("Look", "Seen", 1000);
        subagent.save(&home);
        append_file(
            &home.get_codex_dir().join("history.jsonl"),
            format_json_lines(&[json!({"session_id": subagent.id, "ts": T0, "text": SECRET})]),
        );
        append_file(
            &home.get_codex_dir().join("session_index.jsonl"),
            format_json_lines(&[json!({"id": subagent.id, "thread_name": SECRET})]),
        );
    };
    spawn_subagent(2);
    home.ingest().forget(&parent.id);
    assert_eq!(home.list_files_containing(SECRET), EMPTY);
    spawn_subagent(3);
    assert_eq!(home.ingest().list_files_containing(SECRET), EMPTY);
    home.run_ok(&["check"]);
}

#[test]
fn compressed_files_with_damaged_headers_are_purged() {
    for is_seek_table_damaged in [false, true] {
        let home = Home::new();
        let rollout = Rollout::new(1).turn(SECRET, "Done", 1000);
        let history = home.get_codex_dir().join("history.jsonl");
        write_file(
            &history,
            format_json_lines(&[json!({"session_id": rollout.id, "ts": T0, "text": SECRET})]),
        );
        for path in [rollout.save(&home), history] {
            set_mtime(&path, T0);
        }
        home.ingest();
        fs::remove_dir_all(home.get_codex_dir()).unwrap();
        let mirror = home.state_dir.join("mirror");
        for (path, mut bytes) in read_tree(&mirror) {
            assert!(is_compressed_path(&path));
            bytes[..74].fill(0);
            bytes.truncate(bytes.len() - usize::from(is_seek_table_damaged));
            write_file(&mirror.join(path), bytes);
        }
        home.forget(&rollout.id);
        assert_eq!(home.list_files_containing(SECRET), EMPTY);
    }
}

#[test]
fn unreadable_history_version_keeps_lines_of_other_conversations() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    write_file(
        &home.get_history_path(),
        build_history_line(&transcript.id, SECRET)
            + &build_history_line(&TranscriptBuilder::new(2).id, "birch"),
    );
    write_file(&home.ingest().get_history_path(), "");
    let version = home.ingest().state_dir.join("versions/history.jsonl/1.version");
    write_file(&version, [b"X", &fs::read(&version).unwrap()[1..]].concat());
    home.forget(&transcript.id);
    assert_eq!(home.list_files_containing(SECRET), EMPTY);
    assert!(home.list_files_containing("birch").contains(&"versions/history.jsonl/1.version".into()));
}

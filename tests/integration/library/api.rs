//! Conversations and the mirror through the Rust API. No test logs an open session, so tmux is never queried.

use std::assert_matches;
use std::fs;

use xa_archive::{Action, ArchiveError, ArchivePaths, Entries, LogEntry, Part, Step};

use crate::support::*;

fn collect_replies(entries: Entries) -> Vec<String> {
    let parts = entries.flat_map(|logged| logged.unwrap().entry.parts);
    parts.filter_map(|part| if let Part::Reply { text, .. } = part { Some(text) } else { None }).collect()
}

#[test]
fn resolved_target_is_not_resolved_again() {
    let home = Home::new();
    let [transcript, other] = [1, 2].map(|number| build_transcript(number, "alder").save(&home));
    // As a selector, the first conversation's id now matches a session that ran the other conversation.
    home.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", "");
    home.log_ended_session(&transcript.id, &other, "abrupt", "");
    let archive = home.ingest().open_archive();
    let target = xa_archive::Target::conversation("local", &transcript.id);
    assert_eq!(archive.for_session(&transcript.id).unwrap().id, other.id);
    assert_eq!(archive.for_session(&target).unwrap().id, transcript.id);
    assert_eq!(archive.session(&target).unwrap().record.id, "aaaaaaaaaaaa");
}

#[test]
fn cwd_is_encoded_as_claude_code_does() {
    let build_slug = |count| format!("-{}", "a".repeat(count));
    let slugs: [(String, String); 7] = [
        ("/srv/my_app.v2".into(), "-srv-my-app-v2".into()),
        (r"C:\Users\Zoë x".into(), "C--Users-Zo--x".into()),
        ("/日本/🙂".into(), "------".into()),
        (format!("/{}", "a".repeat(199)), build_slug(199)),
        (format!("/{}", "a".repeat(200)), build_slug(199) + "-b6ymvl"),
        (format!("/{}", "a".repeat(201)), build_slug(199) + "-85qkr6"),
        (format!("/{}🙂", "a".repeat(250)), build_slug(199) + "-w590cs"),
    ];
    for (cwd, slug) in slugs {
        assert_eq!(ArchivePaths::encode_cwd(&cwd), slug, "{cwd}");
    }
    for id in ["", "..", "../a", "a/b", "/a", "a\0"] {
        assert_eq!(ArchivePaths::new("/claude").transcript(CWD, id), None, "{id:?}");
    }
}

#[test]
fn conversation_is_located_at_moved_source_then_in_mirror() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, "alder");
    let locate_transcript = || {
        let conversation = home.open_archive().for_session(&transcript.id).unwrap();
        let agents: Vec<_> = conversation.subagents.iter().map(|agent| agent.id.clone()).collect();
        assert_eq!(agents, ["a1", "a2", "flat1"]);
        conversation.transcript.unwrap()
    };
    assert_eq!(locate_transcript(), home.get_transcript_path(&transcript.id), "before any ingest");
    let moved = home.move_project().join(format!("{}.jsonl", transcript.id));
    assert_eq!(locate_transcript(), moved);
    home.open_archive().mirror(None).unwrap();
    home.clear_claude_dir();
    assert_eq!(locate_transcript(), home.get_mirror_path(&moved));
    home.delete_index();
    assert_eq!(locate_transcript(), home.get_mirror_path(&moved), "without an index");
    assert_matches!(home.open_archive().for_session("unknown"), Err(ArchiveError::NotFound(_)));
}

#[test]
fn known_entries_are_typed_and_unknown_entries_stay_raw() {
    let home = Home::new();
    let transcript =
        TranscriptBuilder::new(1).prompt("alder").bash("make").tool_result("Exit code 2\nno rule", true);
    let transcript = transcript.entry(json!({"type": "hologram", "depth": [1, {"a": null}]}));
    let transcript = transcript.entry(json!({"type": "user", "message": 7, "cwd": []})).save(&home);
    let conversation = home.open_archive().for_session(&transcript.id).unwrap();
    let entries: Vec<LogEntry> = conversation.entries().unwrap().map(Result::unwrap).collect();
    assert_eq!(entries.iter().map(|logged| logged.raw.json()).collect::<Vec<_>>(), transcript.entries);
    assert_eq!((entries[0].entry.ts, entries[0].entry.cwd.as_deref()), (Some(T0 + 1.0), Some(CWD)));
    let parts: Vec<Part> = entries.into_iter().flat_map(|logged| logged.entry.parts).collect();
    let [Part::Prompt(prompt), Part::ToolCall(call), Part::ToolResult(result)] = &parts[..] else {
        panic!("{parts:?}")
    };
    assert_eq!((&**prompt, call.get_command_or_file()), ("alder", Some("make")));
    assert_eq!((&result.call_id, result.exit_code()), (&call.id, Some(2)));
}

#[test]
fn call_is_joined_to_subagent_in_every_layout() {
    let home = Home::new();
    let mut transcript = TranscriptBuilder::new(1).prompt("Delegate");
    let agents = ["new", "old", "flat"];
    for agent in agents {
        transcript = transcript.tool_call("Task", json!({"description": agent})).tool_result("Done", false);
        if agent != "new" {
            transcript.entries.last_mut().unwrap()["toolUseResult"] = json!({"agentId": agent});
        }
    }
    let transcript = transcript.save(&home);
    let get_subagent_path = |name| home.get_sidecar_path(&transcript.id, &format!("subagents/agent-{name}"));
    write_file(&get_subagent_path("new.jsonl"), build_subagent_jsonl(&transcript, 11, "new"));
    write_file(
        &get_subagent_path("new.meta.json"),
        json!({"toolUseId": transcript.get_call_id(1)}).to_string(),
    );
    write_file(&get_subagent_path("old.jsonl"), build_subagent_jsonl(&transcript, 12, "old"));
    write_file(&get_subagent_path("old.meta.json"), r#"{"agentType": "Explore"}"#);
    write_file(&home.get_transcript_path("agent-flat"), build_subagent_jsonl(&transcript, 13, "flat"));
    for location in ["at the source", "in the mirror"] {
        let conversation = home.open_archive().for_session(&transcript.id).unwrap();
        for (entry, agent) in [1, 3, 5].into_iter().zip(agents) {
            assert_eq!(
                collect_replies(conversation.subagent_entries(&transcript.get_call_id(entry)).unwrap()),
                [agent],
                "{location}"
            );
        }
        assert!(conversation.subagent_entries("toolu_unknown").is_err());
        home.open_archive().ingest().unwrap();
        home.clear_claude_dir();
    }
}

#[test]
fn mirror_plan_matches_mirror_report() {
    let home = Home::new();
    let save = |files: &[(&str, &str)]| {
        for (id, text) in files {
            write_file(&home.get_transcript_path(id), text);
        }
    };
    save(&[("extend", "{}\n"), ("pruned", "{}\n"), ("recopy", "{}\n"), ("skip", "{}\n")]);
    let mut archive = home.open_archive();
    assert_eq!(archive.mirror(None).unwrap().count(Action::Copy), 4);
    save(&[("copy", "{}\n"), ("extend", "{}\n{}\n"), ("recopy", "{ }\n")]);
    fs::remove_file(home.get_transcript_path("pruned")).unwrap();
    let steps = [Action::Copy, Action::Extend, Action::Recopy, Action::Skip]
        .map(|action| Step { path: (&*format!("projects/-work-demo/{action}.jsonl")).into(), action });
    assert_eq!(archive.plan_mirror(None).unwrap(), steps);
    let mut report = archive.mirror(None).unwrap();
    report.changed.sort_by(|a, b| a.path.cmp(&b.path));
    assert_eq!((&report.changed[..], report.unchanged, report.vanished), (&steps[..3], 1, 1));
    assert_eq!(archive.mirror(None).unwrap().changed, []);
}

#[test]
fn mirroring_one_conversation_copies_only_its_files() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, "alder");
    let mut expected = read_tree(&home.claude_dir);
    expected.retain(|path, _| !path.starts_with("history.jsonl") && !path.starts_with("plans"));
    write_full_conversation(&home, 2, "birch");
    home.open_archive().mirror(Some(&transcript.id)).unwrap();
    let mut mirrored = read_tree(&home.state_dir.join("mirror"));
    mirrored.retain(|path, _| !path.ends_with("plan-1.md"));
    assert_trees_equal(&mirrored, &expected);
    assert_matches!(home.open_archive().mirror(Some("unknown")), Err(ArchiveError::NotFound(_)));
}

#[test]
fn failed_file_is_reported_and_other_files_are_mirrored() {
    let home = Home::new();
    let (blocked, other) =
        (build_transcript(1, "alder").save(&home), build_transcript(2, "birch").save(&home));
    let obstacle = home.get_mirror_path(&home.get_transcript_path(&blocked.id));
    fs::create_dir_all(&obstacle).unwrap();
    fs::create_dir_all(obstacle.with_added_extension("zst")).unwrap();
    let report = home.open_archive().mirror(None).unwrap();
    assert_matches!(&report.failed[..], [failure] if failure.path.as_str().contains(&blocked.id),
        "{report:?}"
    );
    assert_eq!(read_file(&home.get_mirror_path(&home.get_transcript_path(&other.id))), other.to_jsonl());
    fs::remove_dir(obstacle).unwrap();
    assert_eq!(home.open_archive().mirror(None).unwrap().count(Action::Copy), 1);
}

#[test]
fn index_stays_readable_during_rebuild() {
    let home = Home::new();
    TranscriptBuilder::new(1).prompt("Prune the pears").save(&home);
    home.ingest();
    std::thread::scope(|scope| {
        let rebuilds = scope.spawn(|| {
            for _ in 0..60 {
                home.open_archive().rebuild().unwrap();
            }
        });
        while !rebuilds.is_finished() {
            assert_eq!(home.open_archive().query(&Default::default()).unwrap().len(), 1);
        }
    });
}

//! Two machines that share a state directory through a sync tool lose no data, and get a warning.

use std::fs;

use crate::support::*;

const CONFLICT_INFIXES: [&str; 3] =
    [".sync-conflict-20270101-120000-ABCDEFG", " (laptop's conflicted copy)", " 2"];

/// Returns an archive into which a sync tool has brought another machine's changes to the same files.
/// That machine has rewritten its history, so its first line exists only in a version.
fn create_conflict(infix: &str) -> Home {
    let (home, other) = (Home::new(), Home::new());
    for (machine, number, words) in [(&home, 1, ["alder", "birch"]), (&other, 2, ["cedar", "damson"])] {
        let transcript = TranscriptBuilder::new(number).prompt("Hello").reply("Hello.").save(machine);
        machine.log_ended_session(&format!("session{number}"), &transcript, "clean_exit", "");
        for word in words {
            write_file(
                &machine.get_history_path(),
                build_history_line(&transcript.id, word)
                    + &build_history_line(&transcript.id, &"shared ".repeat(60)),
            );
            machine.ingest();
        }
    }
    for (path, bytes) in read_tree(&other.state_dir) {
        let mut target = home.state_dir.join(&path);
        if target.exists() {
            let extension = path.extension().map_or(String::new(), |suffix| format!(".{}", suffix.display()));
            target.set_file_name(format!("{}{infix}{extension}", path.file_stem().unwrap().display()));
        }
        if !path.starts_with("recent") && !path.to_str().unwrap().starts_with("index.db")
            || infix.contains("conflict")
        {
            write_file(&target, bytes);
        }
    }
    home
}

#[test]
fn conflict_copies_are_merged_and_reported_until_repaired() {
    for infix in CONFLICT_INFIXES {
        println!("{infix}");
        let home = create_conflict(infix);
        assert_contains(&home.run(&["ingest"]).stderr, "two machines write to this state directory");
        assert_contains(
            &home.run_failing(&["check"]),
            &format!("mirror/history{infix}.jsonl: is a conflict copy"),
        );
        let file_count = read_tree(&home.state_dir.join("versions")).len();
        assert_eq!(read_tree(&home.ingest().state_dir.join("versions")).len(), file_count, "merged twice");

        home.run_ok(&["check", "--repair"]);
        assert!(!fs::exists(home.state_dir.join(format!("mirror/history{infix}.jsonl"))).unwrap());
        for word in ["alder", "birch", "cedar", "damson"] {
            assert_eq!(home.search_conversation_ids(word).len(), 1, "{word}");
        }
        assert_eq!(sort_strings(get_column(&home.run_json(&["query"]), "id")), ["session1", "session2"]);
        home.assert_index_equals_rebuild();
    }
}

#[test]
fn forget_removes_text_from_conflict_copies() {
    let home = create_conflict(CONFLICT_INFIXES[0]);
    home.ingest().run_ok(&["forget", &TranscriptBuilder::new(2).id, "--yes"]);
    home.ingest();
    for word in ["cedar", "damson", "run-session2"] {
        assert_eq!(home.list_files_containing(word), EMPTY, "{word}");
    }
    assert_eq!(home.search_conversation_ids("alder").len(), 1);
    home.run_ok(&["check", "--repair"]);
}

//! Entries lost by truncation are restored as one chain. Entries removed by an edit are not.

use std::fs;
use std::ops::RangeInclusive;

use crate::support::*;

/// Builds a prompt and a reply for each of `numbers`. The parent of the first is the reply of turn `after`.
pub fn build_linked_turns(numbers: RangeInclusive<u32>, after: Option<u32>) -> String {
    let mut parent = after.map(|number| format!("a{number}"));
    let mut entries = Vec::new();
    for number in numbers {
        let transcript = TranscriptBuilder { ts: T0 + 2.0 * f64::from(number), ..TranscriptBuilder::new(1) };
        for (mut entry, kind) in
            transcript.prompt(&format!("prompt{number}.")).reply("Yes.").entries.into_iter().zip(["u", "a"])
        {
            let uuid = format!("{kind}{number}");
            (entry["uuid"], entry["cwd"]) = (json!(uuid), json!("/"));
            entry["parentUuid"] = json!(parent.replace(uuid));
            entries.push(entry);
        }
    }
    format_json_lines(&entries)
}

pub fn build_first_turns(count: u32) -> String {
    build_linked_turns(1..=count, None)
}

/// Lists the turns that Claude Code would send: the `parentUuid` chain from the root to the last entry.
pub fn list_chain_turns(text: &str) -> Vec<u32> {
    let entries = parse_json_lines(text);
    let find_parent = |entry: &&Value| {
        entries.iter().find(|other| other["uuid"].is_string() && other["uuid"] == entry["parentUuid"])
    };
    let path = std::iter::successors(entries.iter().rfind(|entry| entry["uuid"].is_string()), find_parent);
    let mut numbers: Vec<u32> =
        path.take(1000).filter_map(|entry| entry["uuid"].as_str()?.strip_prefix('u')?.parse().ok()).collect();
    numbers.reverse();
    numbers
}

pub fn archive_states(states: &[String]) -> Home {
    let home = Home::new();
    for state in states {
        write_file(&home.get_transcript_path(FIRST_ID), state);
        home.ingest();
    }
    home
}

pub fn restore_transcript(home: &Home, arguments: &[&str]) -> String {
    String::from_utf8(home.restore_to_temp_dir(arguments).into_values().next().unwrap()).unwrap()
}

#[test]
fn truncated_transcript_is_restored_byte_for_byte() {
    let complete = build_first_turns(20)
        + &build_stub(FIRST_ID)
        + &build_linked_turns(21..=50, Some(20))
        + &build_stub(FIRST_ID);
    let truncations = [
        complete[..4096].into(),
        complete[..complete.len() - 200].into(),
        build_first_turns(20) + &build_stub(FIRST_ID),
        build_linked_turns(40..=50, Some(39)) + &build_stub(FIRST_ID),
        fill_with_nul(&complete, 4096..complete.len()),
        fill_with_nul(&complete, 4096..8192),
        fill_with_nul(&complete, 0..complete.len()),
        String::new(),
        build_first_turns(20) + &build_stub(FIRST_ID) + &build_linked_turns(21..=47, Some(20)),
        build_linked_turns(4..=20, Some(3))
            + &build_stub(FIRST_ID)
            + &build_linked_turns(21..=50, Some(20))
            + &build_stub(FIRST_ID),
    ];
    for (number, truncated) in truncations.into_iter().enumerate() {
        let home = archive_states(&[complete.clone(), truncated.clone()]);
        let restored = restore_transcript(&home, &[FIRST_ID]);
        assert_eq!(list_chain_turns(&restored), Vec::from_iter(1..=50), "truncation {number}");
        assert!(restored == complete || number == 3, "truncation {number}");
        assert_eq!(restore_transcript(&home, &["--all"]), restored, "truncation {number}");
        assert_eq!(
            restore_transcript(&home, &[FIRST_ID, "--version", "2"]),
            truncated,
            "truncation {number}"
        );
    }
}

#[test]
fn turns_after_data_loss_are_linked_to_recovered_turns() {
    let complete = build_first_turns(50);
    let histories = [
        vec![build_stub(FIRST_ID), build_stub(FIRST_ID) + &build_linked_turns(51..=52, None)],
        vec![build_linked_turns(51..=52, Some(50))],
        vec![build_linked_turns(51..=52, Some(999))],
        vec![build_first_turns(47) + &build_linked_turns(51..=52, Some(47))],
        vec![build_first_turns(20) + &build_linked_turns(51..=52, Some(20))],
        vec![
            fill_with_nul(&complete, build_first_turns(3).len() + 9..complete.len())
                + &build_linked_turns(51..=52, Some(3)),
        ],
        vec![build_linked_turns(51..=51, None), build_linked_turns(52..=52, None)],
        vec![
            build_linked_turns(51..=51, None),
            build_stub(FIRST_ID)
                + &build_linked_turns(51..=51, None)
                + &build_linked_turns(52..=52, Some(51)),
        ],
    ];
    for (number, history) in histories.into_iter().enumerate() {
        let home = archive_states(&[vec![complete.clone()], history].concat());
        let restored = restore_transcript(&home, &[FIRST_ID]);
        assert_eq!(list_chain_turns(&restored), Vec::from_iter(1..=52), "history {number}");
        assert_eq!(restored.replace(&build_stub(FIRST_ID), ""), build_first_turns(52), "history {number}");
    }
}

#[test]
fn edit_is_kept_after_later_data_loss() {
    let edits = [
        build_first_turns(49),
        build_first_turns(48),
        build_linked_turns(3..=50, Some(2)),
        build_first_turns(9) + &build_linked_turns(11..=50, Some(9)),
        build_first_turns(9) + &build_linked_turns(25..=50, Some(9)),
        build_first_turns(50).replace("prompt7.", "[removed]"),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        let home = archive_states(&[build_first_turns(50), edit.clone()]);
        home.run_ok(&["resume", FIRST_ID, "--dry-run"]);
        assert_eq!(restore_transcript(&home, &[FIRST_ID]), edit, "edit {number}");
        write_file(&home.get_transcript_path(FIRST_ID), build_linked_turns(51..=51, None));
        let restored = restore_transcript(home.ingest(), &[FIRST_ID]);
        assert!(restored.starts_with(&edit), "edit {number}");
        assert_eq!(
            list_chain_turns(&restored),
            [list_chain_turns(&edit), vec![51]].concat(),
            "edit {number}"
        );
    }
}

#[test]
fn truncation_of_five_entries_is_reverted_in_every_file_kind() {
    let history: String =
        (1..=400).map(|number| build_history_line(FIRST_ID, &format!("prompt{number}"))).collect();
    let subagent_path = format!("projects/-work-demo/{FIRST_ID}/subagents/agent-a1.jsonl");
    let transcript_path = format!("projects/-work-demo/{FIRST_ID}.jsonl");
    let files = [
        (&*transcript_path, build_first_turns(200)),
        (&subagent_path, build_first_turns(200)),
        ("history.jsonl", history),
    ];
    for (kept_lines, is_ingested) in [(0..395, true), (0..395, false), (5..400, true), (5..400, false)] {
        let home = Home::new();
        for (path, text) in &files {
            write_file(&home.claude_dir.join(path), text);
        }
        let expected = read_tree(&home.ingest().claude_dir);
        for (path, text) in &files {
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            write_file(&home.claude_dir.join(path), lines[kept_lines.clone()].concat());
        }
        if is_ingested {
            assert_trees_equal(&home.ingest().restore_to_temp_dir(&["--all"]), &expected);
        }
        assert_eq!(home.open_archive().prepare_resume(FIRST_ID, false).unwrap().report.restored.len(), 2);
        home.run_ok(&["restore", "--all", "--force"]);
        assert_trees_equal(&read_tree(&home.claude_dir), &expected);
    }
}

#[test]
fn truncation_of_four_entries_is_edit_and_longer_version_is_reported() {
    for edited in [
        build_first_turns(48),
        build_linked_turns(3..=50, Some(2)),
        build_first_turns(48) + &build_linked_turns(51..=51, Some(48)),
    ] {
        let home = archive_states(&[build_first_turns(50)]);
        write_file(&home.get_transcript_path(FIRST_ID), &edited);
        let expected = "version 1 of host `local` has 4 more entries";
        assert_contains(&home.run(&["resume", FIRST_ID, "--dry-run"]).stderr, expected);
        home.clear_claude_dir();
        assert_contains(&home.run(&["restore", "--all"]).stderr, expected);
        assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), edited);
        home.run_ok(&["restore", FIRST_ID, "--version", "1", "--force"]);
        assert!(!home.run(&["resume", FIRST_ID, "--dry-run"]).stderr.contains("more entries"));
    }
}

#[test]
fn resume_repairs_transcript_once_and_keeps_selected_version() {
    let home = archive_states(&[build_first_turns(50)]);
    let resume = || home.open_archive().prepare_resume(FIRST_ID, false).unwrap().restored;
    let continued = build_linked_turns(51..=51, None);
    write_file(&home.get_transcript_path(FIRST_ID), &continued);
    assert_contains(&home.run_failing(&["restore", FIRST_ID]), "--force");
    assert!(resume());
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), build_first_turns(51));
    assert!(!resume());
    assert!(home.ingest().read_versions(FIRST_ID).contains(&continued.into_bytes()));
    home.run_ok(&["check"]);
    home.assert_index_equals_rebuild();

    let home = archive_states(&[build_first_turns(50), build_linked_turns(51..=60, None)]);
    home.run_ok(&["restore", FIRST_ID, "--version", "1", "--force"]);
    assert!(!home.open_archive().prepare_resume(FIRST_ID, false).unwrap().restored);
    assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), build_first_turns(50));
}

#[test]
fn emptied_subagents_and_history_are_shown_and_restored() {
    let home = Home::new();
    let transcript = write_full_conversation(&home, 1, "alder");
    let expected = read_tree(&home.ingest().claude_dir);
    let agents = [
        ("a1", home.get_sidecar_path(FIRST_ID, "subagents/agent-a1.jsonl")),
        ("flat1", home.get_transcript_path("agent-flat1")),
    ];
    for path in [
        &agents[0].1,
        &agents[1].1,
        &home.get_history_path(),
        &home.get_sidecar_path(FIRST_ID, "tool-results/out.txt"),
    ] {
        write_file(path, "");
    }
    home.ingest().delete_index();
    for (agent, path) in &agents {
        assert_contains(&home.run_ok(&["show", &transcript.id, "--subagent", agent]), "Look around");
        let raw = home.run_ok(&["show", &transcript.id, "--subagent", agent, "--raw", "--version", "1"]);
        assert_eq!(raw.as_bytes(), expected[path.strip_prefix(&home.claude_dir).unwrap()]);
    }
    assert_eq!(home.run_ok(&["export", "--format", "markdown"]).matches("Look around").count(), 3);
    assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &expected);
    home.run_ok(&["restore", "--all"]);
    assert_trees_equal(&read_tree(&home.claude_dir), &expected);
}

#[test]
fn history_appended_after_truncation_is_repaired_with_force() {
    let home = archive_states(&[build_first_turns(1)]);
    let (old, new) = (build_history_line(FIRST_ID, "alder"), build_history_line(FIRST_ID, "birch"));
    write_file(&home.get_history_path(), &old);
    write_file(&home.ingest().get_history_path(), &new);
    assert_contains(&home.run(&["restore", "--all"]).stderr, "history.jsonl has lost lines");
    assert_eq!(read_file(&home.get_history_path()), new);
    home.run_ok(&["restore", "--all", "--force"]);
    assert_eq!(read_file(&home.get_history_path()), old + &new);
}

#[test]
fn damaged_version_is_always_reported() {
    let damage_kinds: [fn(&std::path::Path); 4] = [
        |path| write_file(path, "damaged"),
        |path| write_file(path, fs::read(path).map(|bytes| bytes[..bytes.len() - 30].to_vec()).unwrap()),
        |path| write_file(path, ""),
        |path| fs::remove_file(path).unwrap(),
    ];
    for (number, damage) in damage_kinds.into_iter().enumerate() {
        for later in [build_stub(FIRST_ID), build_linked_turns(51..=51, None)] {
            let home = archive_states(&[build_first_turns(50), later.clone()]);
            damage(&home.state_dir.join(format!("versions/projects/-work-demo/{FIRST_ID}.jsonl/1.version")));
            home.clear_claude_dir();
            if later == build_stub(FIRST_ID) {
                for subcommand in
                    [&["restore", FIRST_ID][..], &["restore", "--all"], &["resume", FIRST_ID, "--dry-run"]]
                {
                    assert_contains(&home.run_failing(subcommand), "damaged");
                }
                assert!(read_tree(&home.claude_dir).is_empty(), "damage {number}");
            } else {
                let output = home.run(&["restore", FIRST_ID]);
                assert_contains(&output.stderr, "version 1 is damaged");
                assert!(number != 1 || output.status == Some(1));
                assert_eq!(read_file(&home.get_transcript_path(FIRST_ID)), later);
            }
        }
    }
}

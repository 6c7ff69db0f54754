//! A damaged rollout is restored with every turn, at the offsets and with the ordinals that Codex needs.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::codex::lineage::write_fork;
use crate::support::*;

/// Appends turns, which start `number` minutes after the thread.
fn add_turns(mut rollout: Rollout, numbers: RangeInclusive<u32>) -> Rollout {
    for number in numbers {
        rollout.ts = T0 + 3600.0 + 60.0 * f64::from(number);
        rollout = rollout.turn(&format!("prompt{number}{}", ".".repeat(number as usize)), "Yes.", 1000);
    }
    rollout
}

fn build_rollout(turn_count: u32) -> Rollout {
    add_turns(Rollout::with_metadata(1, false, json!({"cwd": "/"})), 1..=turn_count)
}

/// Returns the lines that Codex appends to `base` for turn `number`.
fn get_appended_turn(base: &Rollout, number: u32) -> String {
    format_json_lines(&add_turns(base.clone(), number..=number).lines[base.lines.len()..])
}

/// Asserts that `text` is `original` followed by turn `number`, with consecutive ordinals.
#[track_caller]
fn assert_continues(text: &str, original: &Rollout, number: u32) {
    assert!(text.starts_with(&original.to_jsonl()));
    assert_contains(&text[original.to_jsonl().len()..], &format!("prompt{number}"));
    let line_count = add_turns(original.clone(), number..=number).lines.len();
    let ordinals: Vec<_> =
        parse_json_lines(text).iter().map(|line| line["ordinal"].as_u64().unwrap()).collect();
    assert_eq!(ordinals, Vec::from_iter(0..line_count as u64));
}

/// Archives `original` and replaces it by `damaged`. Asserts that every restore command writes the same text,
/// and returns it.
#[track_caller]
fn recover_rollout(original: &Rollout, damaged: &str) -> String {
    let mut results = Vec::new();
    for (is_ingested, is_deleted) in [(false, false), (true, false), (true, true)] {
        for arguments in
            [None, Some(["restore", &original.id, "--force"]), Some(["restore", "--all", "--force"])]
        {
            let home = Home::new();
            let path = original.save(&home);
            home.ingest();
            write_file(&path, damaged);
            if is_ingested {
                home.ingest();
            }
            if is_deleted {
                fs::remove_file(&path).unwrap();
            }
            match arguments {
                Some(arguments) => {
                    home.run_ok(&arguments);
                }
                None => {
                    home.prepare_resume(&original.id);
                }
            }
            results.push(read_file(&path));
            let versions = home.ingest().read_versions(&original.id);
            assert!(versions.iter().any(|version| version.starts_with(damaged.as_bytes())));
            assert!(!home.open_archive().prepare_resume(&original.id, false).unwrap().restored);
        }
    }
    results.dedup();
    assert_eq!(results.len(), 1);
    results.remove(0)
}

#[test]
fn truncated_or_zeroed_rollout_is_restored_byte_for_byte() {
    let original = build_rollout(20);
    let text = original.to_jsonl();
    let damaged_texts = [
        fill_with_nul(&text, 4096..),
        fill_with_nul(&text, text.len() - 10..),
        fill_with_nul(&text[..8192], 0..) + &text[8192..],
        format_json_lines(&original.lines[..original.lines.len() - 5]),
        format_json_lines(&original.lines[2..]),
    ];
    for (index, damaged) in damaged_texts.iter().enumerate() {
        assert!(recover_rollout(&original, damaged) == text, "case {index}");
    }
}

#[test]
fn turns_after_data_loss_are_appended_and_renumbered() {
    let (original, start) = (build_rollout(20), build_rollout(5));
    let damaged_texts = [
        start.to_jsonl() + &get_appended_turn(&start, 21),
        fill_with_nul(&original.to_jsonl(), start.to_jsonl().len() + 9..) + &get_appended_turn(&start, 21),
        get_appended_turn(&original, 21),
    ];
    for damaged in damaged_texts {
        assert_continues(&recover_rollout(&original, &damaged), &original, 21);
    }
}

#[test]
fn legacy_rollout_is_joined_without_ordinals() {
    let start = add_turns(Rollout::legacy(1), 1..=2);
    let (original, appended) = (add_turns(start.clone(), 3..=6), get_appended_turn(&start, 7));
    let home = Home::new();
    let path = original.save(&home);
    home.ingest();
    write_file(&path, start.to_jsonl() + &appended);
    home.run_ok(&["restore", "--all", "--force"]);
    assert_eq!(read_file(&path), original.to_jsonl() + &appended);
}

#[test]
fn nul_run_without_intact_version_is_replaced_in_place() {
    let (home, original) = (Home::new(), build_rollout(3));
    let (path, appended) = (original.save(&home), get_appended_turn(&original, 4));
    append_file(&path, "\0".repeat(100) + &appended + &"\0".repeat(100));
    home.ingest();
    fs::remove_file(&path).unwrap();
    home.run_ok(&["restore", "--all"]);
    assert_eq!(read_file(&path), original.to_jsonl() + &"\n".repeat(100) + &appended);
}

#[test]
fn edits_and_selected_versions_are_kept() {
    let (home, original) = (Home::new(), build_rollout(6));
    let path = original.save(&home);
    let edited = original.to_jsonl().replace("prompt6", "[removed]").replace("prompt1", "[removed]");
    home.ingest();
    write_file(&path, &edited);
    home.prepare_resume(&original.id);
    assert_eq!(read_file(&path), edited);

    home.ingest();
    write_file(&path, get_appended_turn(&original, 7));
    home.prepare_resume(&original.id);
    assert_eq!(read_file(&path), edited + &get_appended_turn(&original, 7));

    home.run_ok(&["restore", &original.id, "--version", "1", "--force"]);
    home.prepare_resume(&original.id);
    assert_eq!(read_file(&path), original.to_jsonl());
}

#[test]
fn truncation_of_four_lines_is_edit_unless_fork_needs_them() {
    for has_fork in [false, true] {
        let (home, original) = (Home::new(), build_rollout(6));
        let (path, cut) =
            (original.save(&home), format_json_lines(&original.lines[..original.lines.len() - 4]));
        if has_fork {
            write_fork(&home, 2, &original, &original);
        }
        home.ingest();
        write_file(&path, &cut);
        let notes = home.prepare_resume(&original.id);
        assert_eq!(notes.contains("version 1 of host `local` has 4 more entries"), !has_fork, "{notes}");
        assert_eq!(read_file(&path), if has_fork { original.to_jsonl() } else { cut });
    }
}

#[test]
fn fork_created_after_data_loss_keeps_its_history() {
    let (home, original) = (Home::new(), build_rollout(6));
    original.save(&home);
    let continued = add_turns(build_rollout(2), 21..=21);
    let path = continued.save(home.ingest());
    let fork = write_fork(&home, 2, &continued, &continued);
    home.ingest();
    fs::remove_file(&path).unwrap();
    assert_contains(&home.prepare_resume(&fork.id), "continues version 2");
    assert_eq!(read_file(&path), continued.to_jsonl());
    assert_contains(
        &home.prepare_resume(&original.id),
        &format!("conversation {} continues another version", fork.id),
    );
    assert_continues(&read_file(&path), &original, 21);
}

#[test]
fn subagent_rollout_and_history_are_recovered() {
    let (home, parent) = (Home::new(), build_rollout(1));
    let subagent =
        add_turns(Rollout::with_metadata(2, false, json!({"parent_thread_id": parent.id})), 61..=65);
    let history: Vec<_> =
        (0..20).map(|number| json!({"session_id": parent.id, "ts": number, "text": "Count them"})).collect();
    let history_path = home.get_codex_dir().join("history.jsonl");
    parent.save(&home);
    let path = subagent.save(&home);
    write_file(&history_path, format_json_lines(&history[..19]));
    home.ingest();
    write_file(&path, fill_with_nul(&subagent.to_jsonl(), 0..));
    write_file(
        &history_path,
        fill_with_nul(&format_json_lines(&history[..19]), 200..) + &format_json_lines(&history[19..]),
    );
    home.ingest().prepare_resume(&parent.id);
    assert_eq!(read_file(&path), subagent.to_jsonl());
    home.run_ok(&["restore", "--all", "--force"]);
    assert_eq!(read_file(&history_path), format_json_lines(&history));
}

#[test]
fn unusable_zst_does_not_count_as_the_rollout() {
    let original = build_rollout(20);
    let compress = |text: String| zstd::encode_all(text.as_bytes(), 3).unwrap();
    let complete = compress(original.to_jsonl());
    let home = Home::new();
    set_mtime(&original.save(&home), T0 - 90.0 * DAY);
    let mirrored = home.ingest().state_dir.join("mirror/codex").join(original.get_relative_path() + ".zst");
    let unusable_forms = [
        Vec::new(),
        complete[..complete.len() / 2].to_vec(),
        complete[..complete.len() - 1].to_vec(),
        compress(build_rollout(5).to_jsonl()),
        fs::read(mirrored).unwrap(),
    ];
    for (index, bytes) in unusable_forms.iter().enumerate() {
        for is_ingested in [false, true] {
            let home = Home::new();
            let path = original.save(&home);
            home.ingest();
            write_file(&path.with_added_extension("zst"), bytes);
            for arguments in [Some(["restore", &original.id]), Some(["restore", "--all"]), None] {
                fs::remove_file(&path).unwrap();
                if is_ingested {
                    home.run(&["ingest"]);
                }
                match arguments {
                    Some(arguments) => assert_contains(&home.run_ok(&arguments), "1 file restored"),
                    None => {
                        home.prepare_resume(&original.id);
                    }
                }
                assert!(read_file(&path) == original.to_jsonl(), "case {index}: {arguments:?}");
            }
        }
    }
}

/// Archives `local`, and `remote` on host `laptop`. Returns the path of the local rollout.
fn archive_two_hosts(home: &Home, laptop: &Home, local: &Rollout, remote: &Rollout) -> PathBuf {
    let path = local.save(home);
    remote.save(laptop);
    home.import_host("laptop", &laptop.get_codex_dir());
    path
}

#[test]
fn newer_rollout_is_resumed_whichever_host_is_named() {
    for (local_count, laptop_count, host) in [(5, 6, "laptop"), (6, 5, "laptop"), (5, 6, "local")] {
        let (home, laptop, local) = (Home::new(), Home::new(), build_rollout(local_count));
        let path = archive_two_hosts(&home, &laptop, &local, &build_rollout(laptop_count));
        assert!(!home.prepare_resume(&format!("{host}:{}", local.id)).contains("diverged"));
        assert_eq!(read_file(&path), build_rollout(6).to_jsonl());
    }
}

#[test]
fn diverged_rollouts_are_never_joined() {
    let (home, laptop) = (Home::new(), Home::new());
    let (local, remote) = (build_rollout(8), add_turns(build_rollout(5), 21..=22));
    let path = archive_two_hosts(&home, &laptop, &local, &remote);
    for host in ["laptop", "local", "laptop"] {
        assert_contains(&home.ingest().prepare_resume(&format!("{host}:{}", local.id)), "diverged");
        assert_eq!(read_file(&path), remote.to_jsonl());
    }
    assert_eq!(home.read_versions(&format!("local:{}", local.id))[0], local.to_jsonl().as_bytes());
}

#[test]
fn diverged_parent_is_replaced_only_if_the_fork_needs_the_other_history() {
    let (local, remote) = (build_rollout(8), add_turns(build_rollout(5), 21..=22));
    for (fork_base, expected) in [(&build_rollout(5), &local), (&remote, &remote)] {
        let (home, laptop) = (Home::new(), Home::new());
        let fork = write_fork(&laptop, 2, fork_base, fork_base);
        let path = archive_two_hosts(&home, &laptop, &local, &remote);
        home.prepare_resume(&fork.id);
        assert_eq!(read_file(&path), expected.to_jsonl());
    }
}

#[test]
fn damaged_archived_rollout_is_not_printed_or_restored_silently() {
    let (home, original) = (Home::new(), build_rollout(3));
    let path = original.save(&home);
    let copy = home.ingest().state_dir.join("mirror/codex").join(original.get_relative_path());
    fs::remove_file(&path).unwrap();
    write_file(&copy, fill_with_nul(&original.to_jsonl(), build_rollout(2).to_jsonl().len()..));
    for arguments in
        [&["show", &original.id][..], &["show", &original.id, "--raw"], &["restore", &original.id]]
    {
        assert_contains(&home.run_failing(arguments), "damaged");
    }
    assert!(!path.exists());
    assert_contains(&home.run_failing(&["restore", &original.id, "--damaged"]), "comes from a damaged copy");
    assert_eq!(read_file(&path), build_rollout(2).to_jsonl());
}

//! Missing or damaged data fails `check` until it is repaired or accepted.

use std::fs;

use crate::support::*;

/// Reads the state directory without the index, as the backup command in the manual does.
fn take_backup(home: &Home) -> FileTree {
    let mut files = read_tree(&home.state_dir);
    files.retain(|path, _| !path.to_str().unwrap().starts_with("index.db"));
    files
}

/// Deletes the sources, and leaves each copy with only its compressed form.
fn compress_everything(home: &Home) {
    home.clear_claude_dir();
    home.ingest().expire_grace_period().ingest();
    assert_eq!(home.count_plain_and_compressed().0, 0);
}

#[test]
fn older_backup_over_archive_keeps_later_compressed_copy() {
    let later_states = [
        ("grown", build_turns(20)),
        ("rewritten", build_transcript(1, "unrelated")),
        ("cut", build_turns(3)),
    ];
    for (name, later_state) in later_states {
        for has_index in [true, false] {
            println!("{name}, has_index: {has_index}");
            let home = Home::new();
            let first_state = build_turns(10).save(&home);
            let backup = take_backup(home.ingest());
            write_file(&home.get_transcript_path(&first_state.id), later_state.to_jsonl());
            compress_everything(home.ingest());
            write_files(&backup, &home.state_dir);
            if !has_index {
                home.delete_index();
            }

            home.ingest().expire_grace_period().ingest().expire_grace_period().ingest();
            let versions = home.read_versions(&first_state.id);
            for state in [&first_state, &later_state] {
                assert!(versions.iter().any(|version| version.starts_with(state.to_jsonl().as_bytes())));
            }
            home.run_ok(&["check"]);
            home.assert_index_equals_rebuild();
        }
    }
}

#[test]
fn unrelated_compressed_copy_becomes_version_before_it_is_replaced() {
    let (home, other) = (Home::new(), Home::new());
    let compressed_content = build_transcript(1, "birch").save(&other);
    compress_everything(other.ingest());
    let plain_content = build_turns(10).save(&home);
    let copy = home.ingest().get_mirror_path(&home.get_transcript_path(&plain_content.id));
    fs::copy(
        get_compressed_path(&other.get_mirror_path(&other.get_transcript_path(&compressed_content.id))),
        get_compressed_path(&copy),
    )
    .unwrap();

    home.expire_grace_period().ingest();
    assert_eq!(home.count_plain_and_compressed(), (1, 0));
    assert_eq!(
        home.read_versions(&plain_content.id),
        [compressed_content.to_jsonl().into_bytes(), plain_content.to_jsonl().into_bytes()]
    );
    assert_eq!(home.search_conversation_ids("birch"), [compressed_content.id]);
    home.run_ok(&["check"]);
}

#[test]
fn older_backup_that_overwrites_copy_fails_check_until_source_repairs_it() {
    let home = Home::new();
    let id = build_turns(10).save(&home).id;
    let backup = take_backup(home.ingest());
    let later_state = build_turns(20).save(&home);
    home.ingest().clear_claude_dir();
    write_files(&backup, &home.state_dir);

    home.run(&["ingest", "--rebuild"]);
    assert_contains(
        &home.run_failing(&["check", "--repair"]),
        &format!("{id}.jsonl: its archived copy does not match its hash"),
    );
    let later_state = later_state.save(&home);
    home.ingest().run_ok(&["check"]);
    assert_eq!(home.read_versions(&id), [later_state.to_jsonl().into_bytes()]);
}

#[test]
fn backup_keeps_version_of_transcript_truncated_during_backup() {
    let (home, copy) = (Home::new(), Home::new());
    build_turns(10).save(&home);
    home.ingest();
    let full_state = build_turns(20).save(&home);
    let manifest = read_file(&home.ingest().state_dir.join("manifest.jsonl"));
    build_turns(12).save(&home);
    write_files(&take_backup(home.ingest()), &copy.state_dir);
    write_file(&copy.state_dir.join("manifest.jsonl"), manifest);

    copy.run_ok(&["ingest", "--adopt"]);
    assert_eq!(
        copy.read_versions(&full_state.id),
        [full_state.to_jsonl().into_bytes(), build_turns(12).to_jsonl().into_bytes()]
    );
    copy.run_ok(&["check"]);
}

/// Creates an archive of five conversations in which the copies of the last four are missing.
fn create_incomplete_copy() -> Home {
    let (home, copy) = (Home::new(), Home::new());
    for number in 1..=5 {
        build_transcript(number, "alder").save(&home);
    }
    write_files(&take_backup(home.ingest()), &copy.state_dir);
    for number in 2..=5 {
        fs::remove_file(copy.get_mirror_path(&copy.get_transcript_path(&TranscriptBuilder::new(number).id)))
            .unwrap();
    }
    copy.run(&["ingest", "--adopt"]);
    copy
}

#[test]
fn incomplete_copy_fails_check_until_sources_repair_it() {
    let copy = create_incomplete_copy();
    for _ in 0..2 {
        assert_eq!(
            copy.run_failing(&["check", "--repair"]).matches("its archived copy is missing").count(),
            4
        );
        fs::remove_file(copy.state_dir.join("ingest.lock")).unwrap();
    }
    for number in 2..=5 {
        build_transcript(number, "alder").save(&copy);
    }
    copy.ingest().run_ok(&["check"]);
    assert_eq!(copy.search_conversation_ids("alder").len(), 5);
}

#[test]
fn copy_without_manifest_fails_check_until_accepted() {
    let (home, copy) = (Home::new(), Home::new());
    build_transcript(1, "alder").save(&home);
    write_files(&take_backup(home.ingest()), &copy.state_dir);
    fs::remove_file(copy.state_dir.join("manifest.jsonl")).unwrap();
    copy.assert_snapshot("check_without_manifest", 1, &["check"]);
    copy.run_ok(&["ingest", "--adopt"]);
    copy.assert_snapshot("check_repair_without_manifest", 1, &["check", "--repair"]);
    copy.run_ok(&["check", "--accept-loss"]);
}

#[test]
fn accepted_loss_passes_check_and_new_damage_fails_it() {
    let copy = create_incomplete_copy();
    let manifest = read_file(&copy.state_dir.join("manifest.jsonl"));
    copy.run_ok(&["check", "--accept-loss"]);
    assert!(read_file(&copy.state_dir.join("manifest.jsonl")).starts_with(&manifest));
    let report = &copy.ingest().run_json(&["check"])[0];
    assert_eq!((report["accepted"].as_array().unwrap().len(), &report["conversations"]), (4, &json!(1)));
    assert_eq!(copy.restore_to_temp_dir(&["--all"]).len(), 1);
    copy.assert_index_equals_rebuild();

    let returned = build_transcript(2, "alder").save(&copy);
    copy.ingest().clear_claude_dir();
    fs::remove_file(copy.get_mirror_path(&copy.get_transcript_path(&returned.id))).unwrap();
    copy.delete_index();
    assert_contains(
        &copy.run_failing(&["check"]),
        &format!("Damaged     projects/-work-demo/{}", returned.id),
    );
}

#[test]
fn accepted_mismatch_stays_damaged_for_restore() {
    let home = Home::new();
    let transcript = build_turns(3).save(&home);
    let copy = home.ingest().get_mirror_path(&home.get_transcript_path(&transcript.id));
    home.clear_claude_dir();
    write_file(&copy, transcript.to_jsonl().replace("prompt2", "promptX"));
    home.assert_snapshot("check_accept_loss", 0, &["check", "--accept-loss"]);
    home.assert_snapshot("restore_of_accepted_loss", 1, &["restore", &transcript.id]);
    write_file(&copy, transcript.to_jsonl().replace("prompt2", "promptY"));
    home.run_failing(&["check"]);
}

#[test]
fn accepting_missing_copy_keeps_its_intact_version() {
    let home = Home::new();
    let first_state = build_transcript(1, "alder").save(&home);
    write_file(&home.ingest().get_transcript_path(&first_state.id), build_stub(&first_state.id));
    home.ingest().clear_claude_dir();
    fs::remove_file(home.get_mirror_path(&home.get_transcript_path(&first_state.id))).unwrap();
    home.run_ok(&["check", "--accept-loss"]);
    home.ingest().run_ok(&["restore", &first_state.id]);
    assert_eq!(read_file(&home.get_transcript_path(&first_state.id)), first_state.to_jsonl());
}

#[test]
fn compressed_copy_with_damaged_header_is_read_and_repaired() {
    // The ranges are the frame's magic number, the program name, the content length, the content hash, and
    // the entire header.
    for damaged_range in [0..1, 10..11, 18..19, 40..41, 0..74] {
        println!("{damaged_range:?}");
        let home = Home::new();
        let transcript = build_turns(20).save(&home);
        compress_everything(home.ingest());
        let file = get_compressed_path(&home.get_mirror_path(&home.get_transcript_path(&transcript.id)));
        let mut bytes = fs::read(&file).unwrap();
        for byte in bytes[damaged_range].iter_mut() {
            *byte ^= 0x55;
        }
        write_file(&file, bytes);

        assert_contains(&home.run_failing(&["check"]), "its compressed file is damaged");
        assert_eq!(
            Vec::from_iter(home.restore_to_temp_dir(&[&transcript.id]).into_values()),
            [transcript.to_jsonl().into_bytes()]
        );
        home.run_ok(&["check", "--repair"]);
        assert_eq!(Vec::from_iter(home.read_mirror().into_values()), [transcript.to_jsonl().into_bytes()]);
    }
}

#[test]
fn damaged_plain_copy_is_restored_and_repaired_from_compressed_copy() {
    let home = Home::new();
    let transcript = build_turns(3).save(&home);
    home.ingest().clear_claude_dir();
    assert_eq!(home.ingest().count_plain_and_compressed(), (1, 1));
    write_file(
        &home.get_mirror_path(&home.get_transcript_path(&transcript.id)),
        transcript.to_jsonl().replace("prompt2", "promptX"),
    );

    home.run_failing(&["check"]);
    assert_eq!(
        Vec::from_iter(home.restore_to_temp_dir(&[&transcript.id]).into_values()),
        [transcript.to_jsonl().into_bytes()]
    );
    home.run_ok(&["check", "--repair"]);
    assert_eq!(home.read_versions(&transcript.id), [transcript.to_jsonl().into_bytes()]);
    assert_eq!(home.list_files_containing("promptX").len(), 1);
}

#[test]
fn version_with_damaged_header_is_repaired_from_recent_versions() {
    for has_recent_copy in [true, false] {
        let home = Home::new();
        let first_state = build_transcript(1, "alder").save(&home);
        write_file(&home.ingest().get_transcript_path(&first_state.id), build_stub(&first_state.id));
        home.ingest().clear_claude_dir();
        let file =
            home.state_dir.join(format!("versions/projects/-work-demo/{}.jsonl/1.version", first_state.id));
        write_file(&file, [b"X", &fs::read(&file).unwrap()[1..]].concat());
        if has_recent_copy {
            home.run_ok(&["check", "--repair"]);
            home.run_ok(&["restore", &first_state.id]);
        } else {
            write_file(&home.state_dir.join("recent/versions"), "");
            home.run_failing(&["check", "--repair"]);
            home.run(&["restore", &first_state.id, "--damaged"]);
        }
        assert!(read_file(&home.get_transcript_path(&first_state.id)).starts_with(&first_state.to_jsonl()));
    }
}

//! `check` reports damage, and `--repair` repairs it where a source exists.

use std::fs;
use std::path::Path;

use crate::support::*;

fn flip_bit_keeping_mtime(path: &Path) {
    let (mut bytes, modified) = (fs::read(path).unwrap(), get_mtime(path));
    let index = bytes.len() - 12;
    bytes[index] ^= 1;
    write_file(path, bytes);
    set_mtime(path, modified);
}

const DAMAGE_KINDS: [(&str, DamageFunction); 4] = [
    ("a flipped bit", flip_bit_keeping_mtime),
    ("cut", |path| write_file(path, &fs::read(path).unwrap()[..40])),
    ("extended", |path| append_file(path, "junk\n")),
    ("deleted", |path| fs::remove_file(path).unwrap()),
];

/// Archives two versions of one conversation that share a prefix. Returns the home, the id and both versions.
fn archive_two_versions() -> (Home, String, Vec<Vec<u8>>) {
    let home = Home::new();
    let states = ["birch", "cedar"].map(|word| {
        let text = build_transcript(1, "alder").prompt(word).save(&home).to_jsonl();
        home.ingest();
        text.into_bytes()
    });
    (home, TranscriptBuilder::new(1).id, states.into())
}

#[test]
fn damaged_copy_is_detected_without_index_and_repaired_from_source() {
    for (name, damage) in DAMAGE_KINDS {
        println!("{name}");
        let (home, id, states) = archive_two_versions();
        damage(&home.get_mirror_path(&home.get_transcript_path(&id)));
        home.delete_index();
        assert_contains(&home.run_failing(&["check"]), &format!("{id}.jsonl"));
        home.run_ok(&["check", "--repair"]);
        home.run_ok(&["check"]);
        assert_eq!(home.read_versions(&id), states);
        assert_eq!(home.search_conversation_ids("cedar"), [id]);
    }
}

#[test]
fn damage_without_source_stays_reported() {
    for (name, damage) in DAMAGE_KINDS {
        for in_version in [false, true] {
            println!("{name}, in a version: {in_version}");
            let (home, id, _) = archive_two_versions();
            let directory = home.state_dir.join(if in_version { "versions" } else { "mirror" });
            let file = directory.join(read_tree(&directory).keys().next().unwrap());
            if in_version && name == "extended" {
                continue;
            }
            damage(&file);
            // `recent/versions` holds a second copy of the version for one day.
            write_file(&home.state_dir.join("recent/versions"), "");
            home.clear_claude_dir();
            assert_contains(&home.run_failing(&["check", "--repair"]), &id);
            home.run(&["ingest"]);
            assert_contains(&home.run_failing(&["check"]), &id);
        }
    }
}

#[test]
fn damaged_copy_is_repaired_when_source_grows() {
    for (name, damage) in DAMAGE_KINDS {
        let (home, id, mut states) = archive_two_versions();
        damage(&home.get_mirror_path(&home.get_transcript_path(&id)));
        append_file(&home.get_transcript_path(&id), build_stub(&id));
        states[1].extend(build_stub(&id).bytes());
        assert_eq!(home.ingest().read_versions(&id), states, "{name}");
        home.run_ok(&["check"]);
    }
}

#[test]
fn missing_or_truncated_copy_is_recopied_from_unchanged_source() {
    for (subcommand, (name, damage)) in ["ingest", "mirror"]
        .into_iter()
        .flat_map(|subcommand| [(subcommand, DAMAGE_KINDS[1]), (subcommand, DAMAGE_KINDS[3])])
    {
        let (home, id, states) = archive_two_versions();
        damage(&home.get_mirror_path(&home.get_transcript_path(&id)));
        assert_contains(&home.run_ok(&["mirror", "--dry-run"]), &id);
        home.run_ok(&[subcommand]);
        home.clear_claude_dir();
        assert_eq!(home.read_versions(&id), states, "{subcommand}, {name}");
        home.run_ok(&["check"]);
    }
}

#[test]
fn damage_persists_across_rewrite_and_restore_needs_damaged_flag() {
    let home = Home::new();
    let id = build_transcript(1, "alder").save(&home).id;
    let copy = home.ingest().get_mirror_path(&home.get_transcript_path(&id));
    let damaged = fs::read_to_string(&copy).unwrap().replace("alder", "elder");
    write_file(&copy, &damaged);
    write_file(&home.get_transcript_path(&id), build_stub(&id));
    home.ingest().clear_claude_dir();
    home.assert_snapshot("check_with_damaged_version", 1, &["check"]);
    home.assert_snapshot("restore_of_damaged_version", 1, &["restore", &id]);
    home.assert_snapshot("restore_with_damaged_flag", 1, &["restore", &id, "--damaged"]);
    assert!(read_tree(&home.claude_dir).values().eq([damaged.as_bytes()]));
}

#[test]
fn damaged_index_or_manifest_loses_no_data() {
    let overwrite_pages: DamageFunction = |path| {
        let mut bytes = fs::read(path).unwrap();
        bytes[8192..].fill(0x55);
        write_file(path, bytes);
    };
    let damage_kinds = [
        ("index.db", overwrite_pages),
        ("index.db", DAMAGE_KINDS[1].1),
        ("manifest.jsonl", DAMAGE_KINDS[1].1),
        ("manifest.jsonl", DAMAGE_KINDS[3].1),
    ];
    for (number, (file, damage)) in damage_kinds.into_iter().enumerate() {
        println!("{number}: {file}");
        let (home, id, states) = archive_two_versions();
        home.clear_claude_dir();
        damage(&home.state_dir.join(file));
        home.run_ok(&["check", "--repair"]);
        assert_eq!(home.read_versions(&id), states);
        assert_eq!(home.search_conversation_ids("birch"), [id]);
    }
}

const MANIFEST_ROLLBACKS: [(&str, DamageFunction); 3] = [
    ("behind", |path| write_file(path, read_file(path).split_inclusive('\n').next().unwrap())),
    ("cut", |path| write_file(path, &read_file(path)[..read_file(path).len() - 30])),
    ("empty", |path| write_file(path, "")),
];

#[test]
fn copy_newer_than_manifest_survives_source_truncation() {
    for (name, roll_back) in MANIFEST_ROLLBACKS {
        let home = Home::new();
        let texts = [2, 9].map(|count| {
            let text = build_turns(count).save(&home).to_jsonl();
            home.ingest();
            text
        });
        roll_back(&home.state_dir.join("manifest.jsonl"));
        let cut = build_turns(3).save(&home);
        assert_eq!(
            home.ingest().read_versions(&cut.id),
            [texts[1].as_bytes(), cut.to_jsonl().as_bytes()],
            "{name}"
        );
        home.run_ok(&["check"]);
    }
}

#[test]
fn files_missing_from_backup_manifest_are_added_by_any_subcommand() {
    for subcommand in ["query", "ingest", "check", "restore"] {
        let home = Home::new();
        build_turns(2).save(&home);
        let mut early_state = read_tree(&home.ingest().state_dir);
        early_state.retain(|path, _| !path.starts_with("mirror"));
        build_turns(3).save(&home);
        build_transcript(2, "birch").save(&home);
        let expected = read_tree(&home.claude_dir);
        home.ingest().clear_claude_dir();
        for (path, bytes) in &early_state {
            write_file(&home.state_dir.join(path), bytes);
        }
        match subcommand {
            "restore" => assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &expected),
            _ => {
                home.run_ok(&[subcommand]);
            }
        }
        for word in ["prompt3", "birch"] {
            assert_eq!(home.search_hits(&[word, "--no-refresh"]).len(), 1, "{subcommand}: {word}");
        }
        assert_contains(&read_file(&home.state_dir.join("manifest.jsonl")), &TranscriptBuilder::new(2).id);
        home.run_ok(&["check"]);
    }
}

#[test]
fn truncated_or_missing_copy_is_not_treated_as_growth() {
    for (copy_turn_count, source_turn_count) in [(Some(2), 2), (Some(2), 4), (None, 4)] {
        let home = Home::new();
        let id = build_turns(9).save(&home).id;
        let copy = home.ingest().get_mirror_path(&home.get_transcript_path(&id));
        match copy_turn_count {
            Some(copy_turn_count) => write_file(&copy, build_turns(copy_turn_count).to_jsonl()),
            None => fs::remove_file(&copy).unwrap(),
        }
        let source = build_turns(source_turn_count).save(&home);
        assert_eq!(
            read_file(&home.ingest().get_mirror_path(&home.get_transcript_path(&id))),
            source.to_jsonl()
        );
        assert_contains(&home.run_failing(&["check", "--repair"]), "version 1 does not match its hash");
    }
}

#[test]
fn missing_version_is_still_reported_after_next_rewrite() {
    let (home, id, _) = archive_two_versions();
    fs::remove_dir_all(home.state_dir.join("versions")).unwrap();
    write_file(&home.get_transcript_path(&id), build_stub(&id));
    assert_contains(&home.ingest().run_failing(&["check"]), "version 1");
}

#[test]
fn repaired_copy_is_reindexed_and_damaged_bytes_are_kept_until_forget() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    write_file(
        &home.ingest().get_mirror_path(&home.get_transcript_path(&transcript.id)),
        transcript.to_jsonl().replace("alder", "elder"),
    );
    home.delete_index();
    assert_eq!(home.search_conversation_ids("elder"), [&*transcript.id]);
    let transcript = transcript.prompt("birch").save(&home);
    assert_eq!(home.ingest().search_conversation_ids("alder"), [&*transcript.id]);
    let kept = home.list_files_containing("elder");
    assert_contains(&home.run(&["check"]).stderr, &kept[0]);
    home.run_ok(&["forget", &transcript.id, "--yes"]);
    assert_eq!(home.list_files_containing("elder"), EMPTY);
}

#[test]
fn unreadable_version_is_error_and_is_not_overwritten() {
    let home = Home::new();
    let (kept, forgotten) =
        (build_transcript(1, "alder").save(&home), build_transcript(2, "birch").save(&home));
    for word in ["cedar", "damson"] {
        write_file(&home.get_history_path(), build_history_line(&kept.id, word));
        home.ingest();
    }
    // A symlink loop causes an I/O error even for root, and does not imply that the content is damaged.
    let (version, saved_version) =
        (home.state_dir.join("versions/history.jsonl/1.version"), home.path().join("safe"));
    fs::rename(&version, &saved_version).unwrap();
    std::os::unix::fs::symlink(&version, &version).unwrap();
    assert_contains(&home.run_failing(&["check"]), "cannot be read");
    assert_contains(&home.run_failing(&["forget", &forgotten.id, "--yes"]), "history.jsonl");
    assert!(version.is_symlink());
    fs::rename(&saved_version, &version).unwrap();
    assert_eq!(home.ingest().search_conversation_ids("cedar"), [kept.id]);
    assert_eq!(
        home.search_conversation_ids("birch"),
        [&*forgotten.id],
        "a `forget` that was refused removes nothing"
    );
    home.run_ok(&["forget", &forgotten.id, "--yes"]);
    assert_eq!(home.list_files_containing("birch"), EMPTY);
    home.run_ok(&["check"]);
}

#[test]
fn file_manager_metadata_is_not_damage() {
    let (home, id, states) = archive_two_versions();
    let project = Path::new("projects/-work-demo");
    let directories = [
        home.claude_dir.join(project),
        home.state_dir.join("mirror").join(project),
        home.state_dir.join("versions").join(project),
        home.state_dir.join("versions").join(project).join(format!("{id}.jsonl")),
        home.state_dir.join("hosts"),
    ];
    for directory in directories {
        write_file(&directory.join(".DS_Store"), directory.to_str().unwrap());
        write_file(&directory.join(format!("._{id}.jsonl")), "a resource fork");
        home.run_ok(&["check"]);
        assert_eq!(home.ingest().run_json(&["check"])[0]["files"], 1);
    }
    assert_eq!(home.read_versions(&id), states);
}

#[test]
fn report_counts_conversations_and_predicts_next_cleanup() {
    let home = Home::new();
    let paths =
        [1, 2, 3].map(|number| home.get_transcript_path(&build_transcript(number, "alder").save(&home).id));
    let bytes: usize = read_tree(&home.claude_dir).values().map(Vec::len).sum();
    set_mtime(&paths[0], T0 - 1000.0);
    set_mtime(&paths[1], T0);
    home.ingest();
    fs::remove_file(&paths[0]).unwrap();
    build_transcript(4, "birch").save(&home);
    for (settings, days) in [("{}", 30.0), (r#"{"cleanupPeriodDays": 7}"#, 7.0)] {
        write_file(&home.claude_dir.join("settings.json"), settings);
        let report = &home.run_json(&["check"])[0];
        let counts = ["conversations", "bytes", "deleted_at_vendor", "not_yet_archived"];
        assert_eq!(counts.map(|name| &report[name]), [3, bytes, 1, 1].map(Value::from).each_ref());
        assert_eq!(report["next_sweep"].as_f64().unwrap().round(), T0 + days * DAY);
    }
}

#[test]
fn damaged_version_does_not_affect_intact_copy() {
    let (home, id, states) = archive_two_versions();
    write_file(&home.state_dir.join(format!("versions/projects/-work-demo/{id}.jsonl/1.version")), "damaged");
    home.clear_claude_dir();
    home.delete_index();
    assert_contains(&home.run(&["search", "cedar", "--json"]).stdout, &id);
    assert!(home.restore_to_temp_dir(&[&id]).values().eq([&states[1]]));
    assert_contains(&home.run_failing(&["check"]), &id);
}

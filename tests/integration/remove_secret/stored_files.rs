//! Every file that can hold a value, or a hash of it.

use std::fs;

use super::*;

fn blank_tree(files: &FileTree) -> FileTree {
    let blank = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).replace(SECRET, BLANK).into_bytes();
    files.iter().map(|(path, bytes)| (path.clone(), blank(bytes))).collect()
}

#[test]
fn only_value_changes_in_plain_and_compressed_files() {
    for compression_steps in 0..3 {
        let home = Home::new();
        archive_value_everywhere(&home, SECRET);
        if compression_steps > 0 {
            home.backdate_sources().ingest();
        }
        if compression_steps > 1 {
            home.expire_grace_period().ingest();
        }
        let (sources, versions) = (read_tree(&home.claude_dir), home.read_versions(FIRST_ID));
        let (log, forms) = (read_file(&home.get_log_path()), home.count_plain_and_compressed());
        let hit_count = home.run_json(&["search", "alder"]).len();
        assert!(log.contains(SECRET) && versions.len() == 2 && hit_count > 0);

        let plan = remove_value(&home, SECRET);
        assert_removed(&home, SECRET);
        assert_trees_equal(&read_tree(&home.claude_dir), &sources);
        assert_trees_equal(&home.read_mirror(), &blank_tree(&sources));
        assert_eq!(home.count_plain_and_compressed(), forms);
        assert_eq!(read_file(&home.get_log_path()), log.replace(SECRET, BLANK));
        let blank = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).replace(SECRET, BLANK).into_bytes();
        assert!(home.read_versions(FIRST_ID) == versions.iter().map(blank).collect::<Vec<_>>());
        let holders = sources.iter().filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(SECRET));
        let holders: Vec<_> =
            holders.map(|(path, _)| home.claude_dir.canonicalize().unwrap().join(path)).collect();
        assert_eq!(plan.source_files, holders);
        assert_eq!(home.run_json(&["search", "alder"]).len(), hit_count);
        assert_stable(&home);
    }
}

/// If two archives that differed only in the value have the same hashes, no hash can test a guess.
#[test]
fn stored_hashes_do_not_depend_on_removed_values() {
    let list_hashes = |first: &str, second: &str| {
        let home = Home::new();
        let transcript = archive_value_everywhere(&home, &format!("{first} {second}"));
        // A quarantine file is named after its hash.
        append_file(&home.get_mirror_path(&home.get_transcript_path(&transcript.id)), "garbage");
        home.run_ok(&["check", "--repair"]);
        remove_value(&home, first);
        remove_value(&home, second);
        assert_removed(&home, first);
        assert_stable(&home);
        let names: Vec<_> = read_tree(&home.state_dir.join("versions")).into_keys().collect();
        assert_eq!(names.len(), 2);
        (list_stored_hashes(&home), names)
    };
    assert_eq!(list_hashes("hunter22", "letmein99"), list_hashes("dragon11", "sunshine1"));
}

#[test]
fn other_hosts_and_working_files_are_covered() {
    let (home, laptop) = (Home::new(), Home::new());
    archive_value_everywhere(&laptop, SECRET);
    let transcript = archive_value_everywhere(&home, SECRET);
    home.import_host("laptop", &laptop.state_dir);
    let state = &home.state_dir;
    let version = state.join(format!("versions/projects/-work-demo/{FIRST_ID}.jsonl/1.version"));
    for file in [version, state.join("mirror/history.jsonl"), home.get_log_path(), state.join("index.db")] {
        let extension = file.extension().unwrap().to_str().unwrap();
        fs::copy(&file, file.with_extension(format!("sync-conflict-20260601-100000-ABCDEFG.{extension}")))
            .unwrap();
    }
    write_file(&state.join(format!("inbox/projects/-work-demo/{FIRST_ID}.jsonl")), transcript.to_jsonl());
    for name in ["briefs/1.md", "hook-errors.log", "staging/.tmp1", "mirror/plans/.xa-archive-1"] {
        write_file(&state.join(name), SECRET);
    }
    let plan = remove_value(&home, SECRET);
    assert_eq!(home.list_files_containing(SECRET), EMPTY);
    assert!(plan.source_files.contains(&laptop.get_log_path().canonicalize().unwrap()));
    home.run_ok(&["check", "--repair"]);
    assert_removed(home.ingest(), SECRET);
    assert_eq!(home.read_versions(&format!("laptop:{FIRST_ID}")).len(), 2);
    assert_stable(&home);
}

#[test]
fn damage_is_neither_hidden_nor_reported_again() {
    let home = archive_transcripts([build_transcript(1, SECRET), build_transcript(2, SECRET)]);
    let damage_copy = |id: &str| {
        let copy = home.get_mirror_path(&home.get_transcript_path(id));
        write_file(&copy, read_file(&copy).replace("Gladly", "Sadly!"));
    };
    home.clear_claude_dir();
    damage_copy(FIRST_ID);
    home.run_ok(&["check", "--accept-loss"]);
    damage_copy(&TranscriptBuilder::new(2).id);
    remove_value(&home, SECRET);
    assert_eq!(home.list_files_containing(SECRET), EMPTY);
    let report = parse_json_lines(&home.run(&["check", "--json"]).stdout).remove(0);
    assert_eq!(report["faults"].as_array().unwrap().len(), 1, "{report}");
    assert_contains(report["faults"][0]["path"].as_str().unwrap(), "00000002");
}

#[test]
fn forget_deletes_positions_of_its_conversation() {
    let home = archive_transcripts([build_transcript(1, SECRET), build_transcript(2, SECRET)]);
    remove_value(&home, SECRET);
    home.forget(FIRST_ID);
    assert!(home.list_files_containing(FIRST_ID).iter().all(|name| !name.starts_with("removals")));
    assert_removed(home.ingest(), SECRET);
}

#[test]
fn only_removal_raises_format() {
    let home = archive_transcripts([build_transcript(1, SECRET)]);
    let read_origin = || read_file(&home.state_dir.join("origin.json"));
    assert_contains(&read_origin(), r#""format": 2"#);
    remove_value(&home, SECRET);
    assert_contains(&read_origin(), r#""format": 3"#);
    home.run_ok(&["ingest", "--adopt"]);
    assert_contains(&read_origin(), r#""format": 3"#);
}

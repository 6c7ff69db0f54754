//! Sources, other hosts and backups that still have a removed value.

use std::fs;

use super::*;

#[test]
fn growing_and_rewritten_source_adds_only_its_own_versions() {
    let home = Home::new();
    let path = home.get_transcript_path(FIRST_ID);
    // It is large enough for a fast append.
    write_file(&path, build_transcript(1, SECRET).to_jsonl() + &build_filler(1, 400));
    remove_value(home.ingest(), SECRET);
    for command in ["query", "ingest"] {
        append_file(&path, build_transcript(1, &format!("{command} {SECRET}")).to_jsonl());
        home.run_ok(&[command]);
        assert_removed(&home, SECRET);
        assert!(home.read_versions(FIRST_ID) == [read_file(&path).replace(SECRET, BLANK).into_bytes()]);
    }
    // Only the last lines remain, at another offset.
    write_file(&path, build_stub(FIRST_ID) + &build_transcript(1, &format!("ingest {SECRET}")).to_jsonl());
    home.move_project();
    assert_removed(home.ingest(), SECRET);
    assert_stable(&home);
}

#[test]
fn new_text_is_cleaned_only_while_some_source_has_removed_text() {
    let home = archive_transcripts([build_transcript(1, SECRET)]);
    remove_value(&home, SECRET);
    let second = build_transcript(2, SECRET).save(&home);
    write_file(&home.state_dir.join("panes/aaaaaaaaaaaa.log"), SECRET);
    assert_removed(home.ingest(), SECRET);
    fs::remove_file(home.get_transcript_path(FIRST_ID)).unwrap();
    second.prompt(&format!("Again {SECRET}")).save(&home);
    assert_removed(home.ingest(), SECRET);

    home.clear_claude_dir();
    let third = build_transcript(3, SECRET).save(&home);
    assert_contains(&home.ingest().run_ok(&["show", &third.id, "--raw"]), SECRET);
}

#[test]
fn rotated_value_of_equal_length_is_kept() {
    const ROTATED: &str = "medlar5519xyz";
    let home = Home::new();
    let transcript = build_transcript(1, SECRET).save(&home);
    let note = home.claude_dir.join("projects/-work-demo/memory/MEMORY.md");
    let list = home.get_sidecar_path(FIRST_ID, "tool-results/out.txt");
    write_file(&note, format!("The database password is {SECRET}\n"));
    write_file(
        &list,
        [SECRET, ROTATED].map(|value| format!("SERVICE_ACCOUNT_TOKEN={value}\n{value}\n")).concat(),
    );
    remove_value(home.ingest(), SECRET);
    write_file(&note, format!("The database password is {ROTATED}\n"));
    transcript.prompt(&format!("Tell me of {ROTATED}")).save(&home);
    assert_removed(home.ingest(), SECRET);
    for source in [&note, &list, &home.get_transcript_path(FIRST_ID)] {
        assert_eq!(read_file(&home.get_mirror_path(source)), read_file(source).replace(SECRET, BLANK));
    }
}

#[test]
fn edited_note_stays_clean_without_any_transcript() {
    let home = Home::new();
    let note = home.claude_dir.join("projects/-work-demo/memory/MEMORY.md");
    write_file(&note, format!("The database password is {SECRET}\n"));
    remove_value(home.ingest(), SECRET);
    write_file(&note, format!("# Notes\nThe database password is {SECRET}\nIt is weak.\n"));
    assert_removed(home.ingest(), SECRET);
    assert_stable(&home);
}

#[test]
fn import_of_earlier_copy_is_cleaned_after_sources_are_gone() {
    let (home, other) = (Home::new(), Home::new());
    archive_value_everywhere(&home, SECRET);
    copy_tree(&home.claude_dir, &other.claude_dir);
    copy_tree(&home.state_dir, &other.state_dir);
    // This conversation has no recorded position.
    build_transcript(0, SECRET).save(&other);
    remove_value(&home, SECRET);
    home.clear_claude_dir();
    home.import_host("directory", &other.claude_dir);
    assert_removed(&home, SECRET);
    home.import_host("archive", &other.state_dir);
    assert_removed(&home, SECRET);
    let [imported, local] =
        ["archive", "local"].map(|host| home.read_versions(&format!("{host}:{FIRST_ID}")));
    assert!(imported == local && local.len() == 2);
    assert_stable(&home);
}

#[test]
fn backup_laid_over_archive_is_cleaned() {
    type Selector = fn(&str) -> bool;
    let selectors: [Selector; 3] =
        [|_| true, |name| !name.starts_with("index.db"), |name| name.starts_with("mirror/")];
    for (is_restored, has_sources) in
        selectors.into_iter().flat_map(|selector| [(selector, true), (selector, false)])
    {
        let home = Home::new();
        archive_value_everywhere(&home, SECRET);
        let mut backup = read_tree(&home.state_dir);
        backup.retain(|path, _| is_restored(path.to_str().unwrap()));
        let old_hashes = list_stored_hashes(&home);
        if !has_sources {
            home.clear_claude_dir();
            home.ingest().expire_grace_period().ingest();
        }
        remove_value(&home, SECRET);
        let (versions, hashes) = (home.read_versions(FIRST_ID), list_stored_hashes(&home));

        write_files(&backup, &home.state_dir);
        assert_removed(home.ingest(), SECRET);
        assert!(home.read_versions(FIRST_ID) == versions);
        assert!(list_stored_hashes(&home).intersection(&old_hashes).all(|hash| hashes.contains(hash)));
        assert_contains(&read_file(&home.state_dir.join("origin.json")), r#""format": 3"#);
    }
}

#[test]
fn any_read_cleans_backup_from_between_two_removals() {
    let home = archive_transcripts([build_transcript(1, &format!("{SECRET} and hunter22"))]);
    remove_value(&home, SECRET);
    let (backup, old_hashes) = (read_tree(&home.state_dir), list_stored_hashes(&home));
    remove_value(&home, "hunter22");
    home.clear_claude_dir();
    write_files(&backup, &home.state_dir);
    assert_contains(&home.run_ok(&["show", FIRST_ID]), "Tell me of");
    assert_eq!(home.list_files_containing("hunter22"), EMPTY);
    assert!(list_stored_hashes(&home).is_disjoint(&old_hashes));
}

#[test]
fn repair_from_source_is_cleaned() {
    let home = archive_transcripts([build_transcript(1, SECRET)]);
    remove_value(&home, SECRET);
    let source = home.get_transcript_path(FIRST_ID);
    append_file(&source, build_transcript(1, "pears").to_jsonl());
    fs::remove_file(home.get_mirror_path(&source)).unwrap();
    home.run_ok(&["check", "--repair"]);
    assert_removed(&home, SECRET);
    assert!(home.read_versions(FIRST_ID) == [read_file(&source).replace(SECRET, BLANK).into_bytes()]);
}

#[test]
fn conversation_is_not_read_from_source_that_has_value() {
    let home = Home::new();
    write_full_conversation(&home, 1, SECRET);
    remove_value(home.ingest(), SECRET);
    let commands: [&[&str]; 4] = [
        &["show", FIRST_ID],
        &["show", FIRST_ID, "--raw"],
        &["show", FIRST_ID, "--brief"],
        &["info", FIRST_ID],
    ];
    for command in commands {
        let output = home.run_ok(command);
        assert!(output.contains(BLANK) && !output.contains(SECRET), "{output}");
    }
}

//! Archives of every released format stay readable.

use crate::support::*;

/// Never regenerate the fixture: it represents the data that users of format 1 have stored.
#[test]
fn format_1_archive_is_fully_readable() {
    let home = create_sample_home();
    let read_stored_files = |home: &Home| {
        read_tree(&home.state_dir)
            .into_iter()
            .filter(|(path, _)| !path.to_str().unwrap().starts_with("index.db"))
            .collect::<Vec<_>>()
    };
    let before = read_stored_files(&home);
    let endings = home.run_ok(&[
        "sql",
        "--csv",
        "SELECT host, source, reason, ended_by, last_state, label FROM session_list ORDER BY created",
    ]);
    assert_eq!(
        endings.lines().skip(1).collect::<Vec<_>>(),
        [
            "local,transcript,clean_exit,orderly,idle,",
            "local,transcript,clean_exit,orderly,idle,",
            "local,hook,clean_exit,user,idle,",
            "laptop,transcript,clean_exit,orderly,idle,",
            "local,hook,clean_exit,completed,idle,",
            "local,tmux,tool_crash,orderly,tool_failed,",
            "local,tmux,abrupt,killed,tool_running,finish this",
            "local,tmux,clean_exit,orderly,api_error,",
            "local,tmux,oom_killed,oom,tool_failed,",
        ]
    );
    let check = home.run_json(&["check"]).remove(0);
    let counts =
        ["files", "versions", "deleted_at_vendor", "damaged_lines"].map(|key| check[key].as_i64().unwrap());
    assert_eq!(counts, [10, 1, 1, 0]);

    // This reply is only in a superseded version.
    let hit = home.run_json(&["search", "\"roll back\""]).remove(0);
    let id = hit["conversation_id"].as_str().unwrap();
    home.run_ok(&["restore", id]);
    let restored =
        std::fs::read_to_string(home.claude_dir.join(format!("projects/-srv-docs/{id}.jsonl"))).unwrap();
    assert!(restored.contains("how to roll back"));
    assert!(read_stored_files(&home) == before, "reading changed the archive");
}

/// Returns every restorable file, and every version of every transcript.
fn read_archive_contents(home: &Home) -> (FileTree, Vec<Vec<Vec<u8>>>) {
    assert_contains(&home.run_ok(&["check"]), "are intact");
    let ids = home.query_rows("SELECT id FROM conversations WHERE path IS NOT NULL ORDER BY id");
    (home.restore_to_temp_dir(&["--all"]), ids.iter().map(|id| home.read_versions(id)).collect())
}

#[test]
fn format_1_is_unchanged_until_adopted_and_then_migrates() {
    let home = create_home_from_fixture("archive-v1");
    let (plain, before) = (home.read_mirror(), read_archive_contents(&home));
    assert_contains(&read_file(&home.state_dir.join("origin.json")), r#""format": 1"#);
    assert_eq!(home.count_plain_and_compressed(), (plain.len(), 0));

    home.run_ok(&["ingest", "--adopt"]);
    assert_contains(&read_file(&home.state_dir.join("origin.json")), r#""format": 2"#);
    assert_eq!(home.expire_grace_period().ingest().count_plain_and_compressed(), (0, plain.len()));
    assert_trees_equal(&home.read_mirror(), &plain);
    assert!(read_archive_contents(&home) == before);
}

#[test]
fn format_2_has_format_1_contents_and_one_more_version() {
    let (first, second) = (create_home_from_fixture("archive-v1"), create_home_from_fixture("archive-v2"));
    let ((files, versions), (later_files, later_versions)) =
        (read_archive_contents(&first), read_archive_contents(&second));
    assert!(files.keys().eq(later_files.keys()));
    assert_eq!(files.iter().filter(|(path, bytes)| later_files[*path] != **bytes).count(), 1);
    assert_eq!(later_versions.concat().len(), versions.concat().len() + 1);
    assert!(versions.iter().zip(&later_versions).all(|(earlier, later)| later.starts_with(earlier)));
}

#[test]
fn format_3_has_format_2_contents_and_keeps_its_removed_secret_out() {
    const VALUE: &str = "cent off";
    let (second, third) = (create_home_from_fixture("archive-v2"), create_home_from_fixture("archive-v3"));
    let ((mut files, mut versions), contents) =
        (read_archive_contents(&second), read_archive_contents(&third));
    write_files(&files, &third.path().join("incoming"));
    assert!((files.clone(), versions.clone()) != contents);
    for bytes in files.values_mut().chain(versions.iter_mut().flatten()) {
        *bytes = String::from_utf8_lossy(bytes).replace(VALUE, "********").into_bytes();
    }
    assert!((files, versions) == contents);

    third.run_ok(&["ingest", "--adopt"]);
    third.import_host("incoming", &third.path().join("incoming"));
    assert_eq!(third.list_files_containing(VALUE), EMPTY);
    assert_contains(&read_file(&third.state_dir.join("origin.json")), r#""format": 3"#);
}

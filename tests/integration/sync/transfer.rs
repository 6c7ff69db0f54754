//! What is pushed and pulled when nothing goes wrong.

use super::*;

#[test]
fn two_homes_exchange_every_file_and_ending() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let transcript = write_full_conversation(&laptop, 1, "alder");
    laptop.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", "the last screen");
    write_file(&laptop.get_sidecar_path(&transcript.id, "tool-results/50% é\n.txt"), "");
    write_full_conversation(&desk, 2, "birch");
    desk.backdate_sources();
    store.sync(&laptop, "laptop");
    assert_contains_all(&store.sync(&desk, "desk"), &["Pushed 1 object", "Pulled 1 object", "from laptop"]);
    laptop.run_ok(&["sync"]);

    assert_pulled(&desk, "laptop", &laptop);
    assert_pulled(&laptop, "desk", &desk);
    assert_eq!(find_conversations(&desk, "alder"), [transcript.id.as_str()]);
    assert_contains(&desk.run_ok(&["show", "laptop:aaaaaaaaaaaa", "--pane"]), "the last screen");
    assert_eq!(desk.fetch_info("laptop:aaaaaaaaaaaa")["reason"], laptop.fetch_info("aaaaaaaaaaaa")["reason"]);
    desk.assert_index_equals_rebuild();
    for (name, bytes) in read_tree(&store.path()) {
        let text = format!("{} {}", name.display(), String::from_utf8_lossy(&bytes));
        for private in ["alder", "work-demo", &transcript.id, "AGE-SECRET-KEY"] {
            assert!(!text.contains(private), "{name:?} reveals {private}");
        }
    }
}

#[test]
fn sync_with_nothing_new_changes_no_file() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let transcript = write_full_conversation(&laptop, 1, "alder");
    laptop.ingest();
    write_file(&laptop.get_transcript_path(&transcript.id), build_stub(&transcript.id));
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    let read_files = || (read_tree(&store.path()), read_tree(&desk.state_dir.join("hosts")));
    let before = read_files();
    for home in [&laptop, &desk] {
        let output = home.run(&["sync"]);
        assert_contains_all(&output.stdout, &["Pushed nothing new", "Pulled nothing new."]);
        assert_eq!(output.stderr, "");
    }
    assert!(read_files() == before);
}

#[test]
fn append_or_late_rewrite_pushes_only_new_bytes() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let transcript = build_transcript(1, "alder");
    let path = laptop.get_transcript_path(&transcript.id);
    let start = transcript.to_jsonl() + &build_filler(1, 1024).repeat(9);
    write_file(&path, &start);
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    let first_objects = read_tree(&store.path());
    assert_eq!(store.list_objects("laptop").len(), 2);

    for ending in [build_filler(2, 2), build_filler(3, 1)] {
        write_file(&path, start.clone() + &ending);
        let report = &laptop.run_json(&["sync"])[0];
        assert_eq!(report["pushed"]["object_count"], 1);
        assert!(report["pushed"]["bytes"].as_u64().unwrap() < 4096, "{report}");
        assert_eq!(desk.run_json(&["sync"])[0]["pulled"], report["pushed"]);
        assert_pulled(&desk, "laptop", &laptop);
    }
    let objects = read_tree(&store.path());
    assert!(first_objects.iter().all(|(name, bytes)| objects[name] == *bytes));
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn versions_survive_rewrites_compression_and_deletion_of_source() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = build_transcript(1, "alder").id;
    let [alder, birch, cedar] = ["alder", "birch", "cedar"].map(|word| build_transcript(1, word).to_jsonl());
    let truncated = alder.split_inclusive('\n').next().unwrap().to_owned();
    for (index, content) in [&alder, &birch, &cedar, &alder, &truncated].into_iter().enumerate() {
        write_file(&laptop.get_transcript_path(&id), content);
        laptop.ingest();
        if index != 1 {
            store.sync(&laptop, "laptop");
            store.sync(&desk, "desk");
            assert_pulled(&desk, "laptop", &laptop);
        }
    }
    laptop.clear_claude_dir();
    laptop.ingest().expire_grace_period();
    assert_contains(&store.sync(&laptop, "laptop"), "Pushed nothing new");
    assert_eq!(laptop.count_plain_and_compressed(), (0, 1));
    for home in [&desk, &store.pull_to_new_home()] {
        assert_eq!(home.read_versions(&id), laptop.read_versions(&id));
    }
}

#[test]
fn conversation_continued_on_two_machines_keeps_both_histories() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = build_transcript(1, "alder").save(&laptop).id;
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    desk.run_ok(&["restore", &id]);
    let on_laptop = build_transcript(1, "alder").prompt("Now birch").save(&laptop).to_jsonl();
    let on_desk = build_transcript(1, "alder").prompt("Now cedar").save(&desk).to_jsonl();
    for home in [&laptop, &desk, &laptop] {
        home.run_ok(&["sync"]);
    }
    let show = |home: &Home, host: &str| home.run_ok(&["show", &format!("{host}:{id}"), "--raw"]);
    assert_eq!([show(&laptop, "local"), show(&laptop, "desk")], [on_laptop.clone(), on_desk.clone()]);
    assert_eq!([show(&desk, "laptop"), show(&desk, "local")], [on_laptop, on_desk]);
}

#[test]
fn second_agent_directory_is_pushed_and_imported_host_is_not() {
    let (store, laptop, other) = (TestStore::new(), Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    build_transcript(2, "birch").save(&other);
    laptop.ingest().import_host("imported", &other.claude_dir);
    let second = laptop.path().join("second");
    let transcript = build_transcript(3, "cedar");
    write_file(&second.join(format!("projects/-work-demo/{}.jsonl", transcript.id)), transcript.to_jsonl());
    let mut command = laptop.build_cli_command(&["ingest", "--from", &format!("work={}", second.display())]);
    run_command_ok(command.env("CLAUDE_CONFIG_DIR", &second));
    store.sync(&laptop, "laptop");
    let hosts = sort_strings(get_string_column(&store.pull_to_new_home().list_sessions(), "host"));
    assert_eq!(hosts, ["laptop", "laptop.work"]);
}

#[test]
fn store_that_is_behind_does_not_roll_back_files() {
    let (first, second, laptop, desk) = (TestStore::new(), TestStore::new(), Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    set_mtime(&laptop.get_transcript_path(&transcript.id), xa_archive::now() - 60.0);
    first.sync(&laptop, "laptop");
    let id = transcript.prompt("More").save(&laptop).id;
    second.sync(&laptop, "laptop");
    for store in [&second, &first, &second, &first] {
        store.sync(&desk, "desk");
        assert_pulled(&desk, "laptop", &laptop);
    }
    assert_eq!(desk.read_versions(&id), laptop.read_versions(&id));
}

#[test]
fn unusable_url_fails_and_is_not_remembered() {
    let home = Home::new();
    assert_contains(&home.run_failing(&["sync"]), "no store is set");
    assert_contains(&home.run_failing(&["sync", "missing/store"]), "missing is not a directory");
    assert_contains(&home.run_failing(&["sync", ".claude/store"]), "must not be inside");
    assert_contains(&home.run_failing(&["sync", "ftp://127.0.0.1/store"]), "use a directory, or an s3://");
    assert_contains(&home.run_failing(&["sync", "./store", "--host", "../x"]), "not a valid host name");
    assert_contains(&home.run_failing(&["sync"]), "no store is set");
    assert!(!home.path().join("missing").exists() && !home.path().join("store").exists());
}

#[test]
fn many_versions_of_large_file_are_pulled_in_order() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let id = build_transcript(1, "alder").save(&laptop).id;
    let path = laptop.claude_dir.join(format!("file-history/{id}/large@v1"));
    let contents =
        ["a", "b", "c", "d", "e", "a"].map(|ending| format!("{}\n{ending}\n", "x".repeat(12 << 20)));
    for content in &contents {
        write_file(&path, content);
        laptop.ingest();
    }
    store.sync(&laptop, "laptop");
    let desk = store.pull_to_new_home();
    assert_pulled(&desk, "laptop", &laptop);
    let list_hashes = |root: &Path| {
        let versions = read_tree(&root.join("versions")).into_values();
        let parse_header =
            |bytes: Vec<u8>| serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>().next();
        Vec::from_iter(versions.map(|bytes| parse_header(bytes).unwrap().unwrap()["hash"].clone()))
    };
    assert_eq!(list_hashes(&laptop.state_dir).len(), 5);
    assert_eq!(list_hashes(&desk.state_dir.join("hosts/laptop")), list_hashes(&laptop.state_dir));
}

#[test]
fn archives_of_earlier_releases_are_pushed_whole() {
    for fixture in ["archive-v2", "archive-v3"] {
        let (store, laptop) = (TestStore::new(), create_home_from_fixture(fixture));
        laptop.run_ok(&["ingest", "--adopt"]);
        store.sync(&laptop, "laptop");
        assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
    }
}

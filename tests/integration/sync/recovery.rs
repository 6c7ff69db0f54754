//! Lost and damaged objects, lost local state, and concurrent runs.

use super::*;

/// Pushes three objects. The first conversation has a chunk in each, and the second only in the last.
fn push_three_objects(store: &TestStore, laptop: &Home) {
    let mut transcript = build_transcript(1, "alder");
    for turn in 0..3 {
        transcript = transcript.prompt("Go on").save(laptop);
        if turn == 2 {
            build_transcript(2, "birch").save(laptop);
        }
        store.sync(laptop, "laptop");
    }
}

#[test]
fn damaged_object_is_skipped_and_its_writer_replaces_it() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    push_three_objects(&store, &laptop);
    flip_byte(&store.list_objects("laptop")[1]);
    let output = store.try_sync(&desk, "desk");
    assert_status_and_stderr(
        &output,
        1,
        &["does not match the hash in its name", "the latest bytes of 1 file"],
    );
    assert_eq!(["alder", "birch"].map(|word| find_conversations(&desk, word).len()), [1, 1]);

    assert_contains(&store.sync(&laptop, "laptop"), "lost or damaged 1 object");
    store.sync(&desk, "desk");
    assert_pulled(&desk, "laptop", &laptop);
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn object_that_arrives_late_is_applied_in_order() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = build_transcript(1, "alder").id;
    for word in ["alder", "birch"] {
        build_transcript(1, word).save(&laptop);
        store.sync(&laptop, "laptop");
    }
    let (first, hidden) = (&store.list_objects("laptop")[0], laptop.path().join("hidden"));
    std::fs::rename(first, &hidden).unwrap();
    store.sync(&desk, "desk");
    std::fs::rename(&hidden, first).unwrap();
    store.sync(&desk, "desk");
    assert_pulled(&desk, "laptop", &laptop);
    assert!(desk.read_versions(&id).contains(&build_transcript(1, "alder").to_jsonl().into_bytes()));
}

#[test]
fn lost_version_is_pushed_again() {
    let (store, laptop) = (TestStore::new(), Home::new());
    for word in ["alder", "birch"] {
        build_transcript(1, word).save(&laptop);
        store.sync(&laptop, "laptop");
    }
    std::fs::remove_file(&store.list_objects("laptop")[0]).unwrap();
    store.sync(&laptop, "laptop");
    assert_eq!(store.count_objects_containing("alder"), 1);
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn emptied_store_is_refilled_and_deletes_nothing() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    push_three_objects(&store, &laptop);
    store.sync(&desk, "desk");
    std::fs::remove_dir_all(store.path()).unwrap();
    desk.run_ok(&["sync", &store.url()]);
    assert_pulled(&desk, "laptop", &laptop);
    assert_contains(&laptop.run(&["sync"]).stderr, "lost or damaged 3 objects");
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn deleted_host_directory_or_catalog_is_pulled_again() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    push_three_objects(&store, &laptop);
    store.sync(&desk, "desk");
    std::fs::remove_dir_all(desk.state_dir.join("hosts")).unwrap();
    store.sync(&desk, "desk");
    assert_pulled(&desk, "laptop", &laptop);

    for (home, host) in [(&laptop, "laptop"), (&desk, "desk")] {
        let directory = home.state_dir.join("sync");
        for name in
            read_tree(&directory).keys().filter(|name| name.extension().is_some_and(|it| it == "jsonl"))
        {
            std::fs::remove_file(directory.join(name)).unwrap();
        }
        store.sync(home, host);
        assert_eq!(home.list_sessions().len(), 2);
    }
    assert_pulled(&desk, "laptop", &laptop);
    assert!(!desk.state_dir.join("hosts/laptop/versions").exists());
}

#[test]
fn restored_backup_gets_back_what_was_pushed_since() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    store.sync(&laptop, "laptop");
    let backup = [&laptop.state_dir, &laptop.claude_dir].map(|directory| (directory, read_tree(directory)));
    let id = transcript.prompt("Now birch").save(&laptop).id;
    store.sync(&laptop, "laptop");
    for (directory, files) in &backup {
        std::fs::remove_dir_all(directory).unwrap();
        write_files(files, directory);
    }
    build_transcript(1, "alder").prompt("Now cedar").save(&laptop);
    store.sync(&laptop, "laptop");
    assert_contains(&laptop.run_ok(&["show", &format!("laptop:{id}")]), "Now birch");
    let desk = store.pull_to_new_home();
    assert_pulled(&desk, "laptop", &laptop);
    assert_contains(&String::from_utf8_lossy(&desk.read_versions(&id)[0]), "Now birch");
}

#[test]
fn concurrent_runs_on_one_machine_push_once() {
    let (store, laptop) = (TestStore::new(), Home::new());
    write_full_conversation(&laptop, 1, "alder");
    laptop.ingest();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| store.sync(&laptop, "laptop"));
        }
    });
    assert_eq!(store.count_objects_containing("alder"), 1);
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn damaged_copy_is_not_pushed() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let source = laptop.get_transcript_path(&build_transcript(1, "alder").save(&laptop).id);
    build_transcript(2, "birch").save(&laptop);
    laptop.ingest();
    flip_byte(&laptop.get_mirror_path(&source));
    std::fs::remove_file(source).unwrap();
    assert_status_and_stderr(
        &store.try_sync(&laptop, "laptop"),
        1,
        &["could not push", "run `xa-archive check`"],
    );
    assert_eq!(["alder", "birch"].map(|word| store.count_objects_containing(word)), [0, 1]);
}

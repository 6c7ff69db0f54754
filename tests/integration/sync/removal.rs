//! `forget` and `secrets --remove`, carried to the store.

use super::*;

const SECRET: &str = "kumquat7731zq";

/// Pushes two objects, each with part of the prompt history. The first conversation has `word` in every file.
fn push_two_conversations(store: &TestStore, laptop: &Home, word: &str) -> TranscriptBuilder {
    let transcript = write_full_conversation(laptop, 1, word);
    laptop.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", word);
    store.sync(laptop, "laptop");
    write_full_conversation(laptop, 2, "birch");
    let transcript = transcript.prompt(&format!("Again {word}")).save(laptop);
    store.sync(laptop, "laptop");
    transcript
}

fn remove_secret(home: &Home) {
    let mut archive = home.open_archive();
    let plan = archive.plan_secret_removal(SECRET).unwrap();
    archive.remove_secret(&plan).unwrap();
}

/// Asserts that syncing each of `homes` twice leaves the store as it is.
#[track_caller]
fn assert_store_is_stable(store: &TestStore, homes: &[&Home]) {
    let before = read_tree(&store.path());
    for home in homes.iter().chain(homes) {
        home.run_ok(&["sync"]);
    }
    assert_eq!(Vec::from_iter(read_tree(&store.path()).keys()), Vec::from_iter(before.keys()));
}

#[test]
fn forgotten_conversation_leaves_store_and_is_only_reported_elsewhere() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = push_two_conversations(&store, &laptop, "alder").id;
    store.sync(&desk, "desk");
    let pulled = read_pulled_mirror(&desk, "laptop");
    assert_contains(&laptop.forget(&id), "until `xa-archive sync` runs");
    assert_contains_all(
        &store.sync(&laptop, "laptop"),
        &["Replaced 2 objects", "may still have a copy: desk."],
    );
    assert_eq!(store.count_objects_containing("alder"), 0);

    let output = store.sync(&desk, "desk");
    assert_contains(&output, &format!("host `laptop` removed conversation {id} from the store"));
    assert_trees_equal(&read_pulled_mirror(&desk, "laptop"), &pulled);
    assert_store_is_stable(&store, &[&laptop, &desk]);
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn forget_replaces_objects_of_another_host_which_keeps_pushing() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let transcript = push_two_conversations(&store, &laptop, "alder");
    store.sync(&desk, "desk");
    desk.forget(&transcript.id);
    assert_contains(&store.sync(&desk, "desk"), "may still have a copy: laptop.");
    assert_eq!(store.count_objects_containing("alder"), 0);

    write_full_conversation(&laptop, 3, "cedar");
    laptop.run_ok(&["sync", "--push-only"]);
    assert_contains(&store.sync(&laptop, "laptop"), &format!("xa-archive forget local:{}", transcript.id));
    assert_eq!(store.count_objects_containing("alder"), 0);
    assert_eq!(find_conversations(&laptop, "alder"), [transcript.id.as_str()]);

    append_file(&laptop.get_history_path(), build_history_line(&transcript.id, "More alder"));
    transcript.prompt("More alder").save(&laptop);
    store.sync(&laptop, "laptop");
    assert_contains(&store.sync(&desk, "desk"), "Replaced 1 object");
    assert_eq!((store.count_objects_containing("alder"), desk.list_files_containing("alder")), (0, vec![]));
    assert_store_is_stable(&store, &[&laptop, &desk]);
    let pulled = read_pulled_mirror(&store.pull_to_new_home(), "laptop");
    assert_trees_equal(&pulled, &read_pulled_mirror(&desk, "laptop"));
    assert_contains_all(&String::from_utf8_lossy(&pulled[Path::new("history.jsonl")]), &["birch", "cedar"]);
}

#[test]
fn forgotten_conversation_that_a_new_host_pushes_is_removed() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = write_full_conversation(&desk, 1, "alder").id;
    desk.ingest().forget(&id);
    push_two_conversations(&store, &laptop, "alder");
    store.sync(&desk, "desk");
    assert_eq!((store.count_objects_containing("alder"), desk.list_files_containing("alder")), (0, vec![]));
    assert_eq!(find_conversations(&desk, "birch").len(), 1);
}

#[test]
fn removed_secret_leaves_store_whichever_host_removes_it() {
    check_cases([("the writer", true), ("a reader", false)], |is_writer| {
        let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
        let transcript = push_two_conversations(&store, &laptop, SECRET);
        let old_hash = blake3::hash(transcript.to_jsonl().as_bytes()).to_string();
        let transcript = build_transcript(1, &format!("rewritten {SECRET}")).save(&laptop);
        store.sync(&laptop, "laptop");
        store.sync(&desk, "desk");
        let (remover, other) = if is_writer { (&laptop, &desk) } else { (&desk, &laptop) };
        assert_ne!(remover.list_files_containing(&old_hash), EMPTY);
        remove_secret(remover);
        assert_eq!(remover.list_files_containing(&old_hash), EMPTY);
        assert_contains(&remover.run_ok(&["sync"]), "Replaced 3 objects");
        assert_eq!(store.count_objects_containing("rewritten"), 1);
        assert_contains(&other.run(&["sync"]).stderr, "removed a secret");
        assert_ne!(other.list_files_containing(SECRET), EMPTY);

        let transcript = transcript.prompt("Now cedar").save(&laptop);
        laptop.run_ok(&["sync"]);
        desk.run_ok(&["sync"]);
        assert_store_is_stable(&store, &[&laptop, &desk]);
        assert_eq!(store.count_objects_containing(SECRET), 0);
        for text in [SECRET, &old_hash] {
            assert_eq!(remover.list_files_containing(text), EMPTY);
        }
        let versions = store.pull_to_new_home().read_versions(&transcript.id);
        assert_eq!(versions, remover.read_versions(&transcript.id));
        assert_eq!(versions[1], transcript.to_jsonl().replace(SECRET, &"*".repeat(SECRET.len())).as_bytes());
    });
}

#[test]
fn machine_with_only_public_key_replaces_its_own_objects() {
    let (store, job) = (TestStore::new(), Home::new());
    let id = write_full_conversation(&job, 1, "alder").id;
    write_full_conversation(&job, 2, SECRET);
    job.run_ok(&["sync", &store.url(), "--host", "job", "--recipient", &store.get_recipient()]);
    job.forget(&id);
    remove_secret(&job);
    assert_contains(&job.run_ok(&["sync"]), "Replaced 1 object");
    assert_eq!(["alder", SECRET].map(|text| store.count_objects_containing(text)), [0, 0]);
    assert_store_is_stable(&store, &[&job]);
    assert_pulled(&store.pull_to_new_home(), "job", &job);
}

#[test]
fn original_that_reappears_is_removed_again() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let id = push_two_conversations(&store, &laptop, "alder").id;
    let originals = read_tree(&store.path());
    laptop.forget(&id);
    store.sync(&laptop, "laptop");
    write_files(&originals, &store.path());
    store.sync(&laptop, "laptop");
    assert_eq!((store.count_objects_containing("alder"), laptop.list_files_containing("alder")), (0, vec![]));
    assert_eq!(laptop.list_sessions().len(), 1);
    assert_pulled(&store.pull_to_new_home(), "laptop", &laptop);
}

#[test]
fn label_of_forgotten_session_of_another_host_leaves_store() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = build_transcript(1, "alder").save(&laptop).id;
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    desk.run_ok(&["label", &id, "private label"]);
    store.sync(&desk, "desk");
    assert_eq!(store.count_objects_containing("private label"), 1);
    desk.forget(&id);
    store.sync(&desk, "desk");
    assert_eq!(store.count_objects_containing("private label"), 0);
}

#[test]
fn removal_by_automatic_push_is_reported_by_next_sync() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let id = build_transcript(1, "alder").save(&desk).id;
    store.sync(&desk, "desk");
    store.sync(&laptop, "laptop");
    laptop.run_ok(&["setup", "--sync"]);
    laptop.forget(&id);
    laptop.fire_hook("SessionEnd", &build_transcript(2, "birch").save(&laptop).id);
    assert_eq!(store.count_objects_containing("alder"), 0);
    assert_contains(&store.sync(&laptop, "laptop"), "may still have a copy: desk.");
    assert_eq!(laptop.run(&["sync"]).stderr, "");
}

#[test]
fn two_machines_remove_different_conversations_from_one_object() {
    let (store, laptop, desk, tower) = (TestStore::new(), Home::new(), Home::new(), Home::new());
    let ids = [(1, "alder"), (2, "birch"), (3, "cedar")]
        .map(|(number, word)| write_full_conversation(&laptop, number, word).id);
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    store.sync(&tower, "tower");
    // Each replaces the original without seeing the other's replacement.
    let original = read_tree(&store.path());
    desk.forget(&ids[0]);
    desk.run_ok(&["sync"]);
    let replaced_by_desk = read_tree(&store.path());
    std::fs::remove_dir_all(store.path()).unwrap();
    write_files(&original, &store.path());
    tower.forget(&ids[1]);
    tower.run_ok(&["sync"]);
    write_files(&replaced_by_desk, &store.path());

    for home in [&desk, &tower, &laptop, &desk] {
        home.run_ok(&["sync"]);
    }
    assert_eq!(["alder", "birch"].map(|word| store.count_objects_containing(word)), [0, 0]);
    assert_store_is_stable(&store, &[&laptop, &desk, &tower]);
    assert_eq!(store.pull_to_new_home().list_session_ids(), [ids[2].as_str()]);
    assert_eq!([&laptop, &desk, &tower].map(|home| home.list_sessions().len()), [3, 2, 2]);
}

#[test]
fn replacement_that_another_key_could_not_read_is_refused() {
    check_cases([("a reader", false), ("the writer, without a secret key", true)], |is_writer| {
        let (store, other_key, job, bob) = (TestStore::new(), TestStore::new(), Home::new(), Home::new());
        let id = write_full_conversation(&job, 1, "alder").id;
        write_full_conversation(&job, 2, "birch");
        let both_keys = format!("{},{}", store.get_recipient(), other_key.get_recipient());
        job.run_ok(&["sync", &store.url(), "--host", "job", "--recipient", &both_keys]);
        let objects = store.list_objects("job");
        let remover = if is_writer {
            job.run_ok(&["sync", "--recipient", &other_key.get_recipient()]);
            &job
        } else {
            bob.run_ok(&[
                "sync",
                &store.url(),
                "--host",
                "bob",
                "--identity",
                &other_key.get_identity_path(),
            ]);
            &bob
        };
        remover.forget(&id);
        for _ in 0..2 {
            assert_contains(&remover.run_failing(&["sync"]), &format!("--recipient {both_keys}"));
            assert!(objects[0].exists());
        }

        assert_contains(&remover.run_ok(&["sync", "--recipient", &both_keys]), "Replaced 1 object");
        let replacement = std::fs::read(store.list_objects("job").last().unwrap()).unwrap();
        assert!(!objects[0].exists() && age::decrypt(&store.identity, &replacement).is_ok());
        let alice = Home::new();
        store.try_sync(&alice, "alice");
        assert_eq!(["alder", "birch"].map(|word| find_conversations(&alice, word).len()), [0, 1]);
    });
}

#[test]
fn object_that_cannot_be_decrypted_is_not_deleted_or_advised_for_deletion() {
    let (store, other_key, laptop, desk) = (TestStore::new(), TestStore::new(), Home::new(), Home::new());
    let id = push_two_conversations(&store, &laptop, "alder").id;
    store.sync(&desk, "desk");
    let objects = store.list_objects("laptop");
    laptop.run_ok(&["sync", "--recipient", &other_key.get_recipient()]);
    let other_identity = other_key.get_identity_path();
    let message =
        Home::new().run_failing(&["sync", &store.url(), "--host", "new", "--identity", &other_identity]);
    assert!(message.contains("cannot be decrypted") && !message.contains("delete"), "{message}");

    desk.forget(&id);
    let message = desk.run_failing(&["sync", "--identity", &other_identity]);
    assert_contains(&message, "was not replaced: it cannot be decrypted");
    assert_eq!(store.list_objects("laptop"), objects);
    assert_contains(&store.sync(&desk, "desk"), "Replaced 2 objects");
}

#[test]
fn damaged_replacement_is_repaired_by_one_sync() {
    check_cases([("forget", true), ("secret", false)], |is_forgotten| {
        let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
        let id = build_transcript(1, SECRET).save(&laptop).id;
        build_transcript(2, "birch").save(&laptop);
        store.sync(&laptop, "laptop");
        store.sync(&desk, "desk");
        if is_forgotten {
            desk.forget(&id);
        } else {
            remove_secret(&desk);
        }
        desk.run_ok(&["sync"]);
        laptop.run_ok(&["sync"]);
        flip_byte(&store.list_objects("laptop")[0]);
        assert_contains_all(
            &store.sync(&laptop, "laptop"),
            &["lost or damaged 1 object ", "Pushed 1 object"],
        );
        assert_eq!(find_conversations(&store.pull_to_new_home(), "birch").len(), 1);
        // Only the machine that removed a secret knows where it is.
        if !is_forgotten {
            desk.run_ok(&["sync"]);
        }
        assert_eq!(store.count_objects_containing(SECRET), 0);
        assert_store_is_stable(&store, &[&laptop, &desk]);
    });
}

#[test]
fn conflict_copy_of_replaced_object_fails_sync() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let id = build_transcript(1, "alder").save(&laptop).id;
    build_transcript(2, "birch").save(&laptop);
    store.sync(&laptop, "laptop");
    let create_conflict_copy = || {
        let object = store.list_objects("laptop").remove(0);
        let copy = object.with_extension("sync-conflict-20270109-1-ABC.age");
        std::fs::copy(object, &copy).unwrap();
        copy
    };
    let copy = create_conflict_copy();
    laptop.run_ok(&["sync"]);
    laptop.forget(&id);
    for _ in 0..2 {
        let name = copy.file_name().unwrap().to_str().unwrap();
        assert_contains(
            &laptop.run_failing(&["sync"]),
            &format!("{name} in the store may still have removed"),
        );
    }
    std::fs::remove_file(copy).unwrap();
    create_conflict_copy();
    laptop.run_ok(&["sync"]);
}

#[test]
fn notice_of_removed_secret_has_command_that_lists_it() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let ids = [(1, SECRET), (2, SECRET), (3, "medlar4410xy")].map(|(number, value)| {
        TranscriptBuilder::new(number).prompt(&format!("export DB_PASSWORD={value}")).save(&laptop).id
    });
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    remove_secret(&desk);
    desk.run_ok(&["sync"]);
    let filter = format!("conversation={},{}", ids[0], ids[1]);
    assert_contains(&store.sync(&laptop, "laptop"), &format!("`xa-archive secrets {filter}`"));
    assert_eq!((laptop.run_json(&["secrets", &filter]).len(), laptop.run_json(&["secrets"]).len()), (1, 2));
}

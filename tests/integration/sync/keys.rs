//! Keys and host names.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn first_run_creates_key_and_machine_without_it_is_refused() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    let output = laptop.run(&["sync", &store.url(), "--host", "laptop"]);
    let key = laptop.state_dir.join("sync/identity.key");
    assert_status_and_stderr(
        &output,
        0,
        &["sync/identity.key", "cannot be read without", "--recipient age1"],
    );
    assert!(!(output.stdout + &output.stderr).contains("AGE-SECRET-KEY"));
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(laptop.run(&["sync"]).stderr, "");

    let before = read_tree(&store.path());
    let (url, other_key, other_recipient) = (store.url(), store.get_identity_path(), store.get_recipient());
    for options in [&[][..], &["--identity", &other_key], &["--recipient", &other_recipient]] {
        let message = desk.run_failing(&[&["sync", &url, "--host", "desk"], options].concat());
        assert_contains(&message, "this machine lacks that key");
    }
    assert_contains(&desk.run_failing(&["sync", &url, "--no-encrypt"]), "the store is encrypted");
    assert!(read_tree(&store.path()) == before && !desk.state_dir.join("sync/identity.key").exists());
    desk.run_ok(&["sync", &url, "--host", "desk", "--identity", key.to_str().unwrap()]);
    assert_pulled(&desk, "laptop", &laptop);

    std::fs::remove_file(&key).unwrap();
    assert_contains(&laptop.run_failing(&["sync"]), "this machine lacks that key");
    assert!(!key.exists());
}

#[test]
fn public_key_from_environment_pushes_and_cannot_read() {
    let (store, laptop, job) = (TestStore::new(), Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    build_transcript(2, "birch").save(&job);
    store.sync(&laptop, "laptop");
    let variables = [
        ("XA_SYNC_URL", store.url()),
        ("XA_SYNC_HOST", "job-1".into()),
        ("XA_SYNC_RECIPIENT", store.get_recipient()),
    ];
    assert!(!run_command_ok(job.build_cli_command(&["sync"]).envs(variables)).contains("Pulled"));
    assert_eq!(job.list_files_containing("alder"), EMPTY);
    assert_eq!(job.list_files_containing("AGE-SECRET-KEY"), EMPTY);
    assert!(!laptop.run_ok(&["sync", "--push-only"]).contains("Pulled"));
    assert_eq!(laptop.list_files_containing("birch"), EMPTY);
    laptop.run_ok(&["sync"]);
    assert_pulled(&laptop, "job-1", &job);
}

#[test]
fn remembered_identity_file_is_named_once_it_is_missing() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let identity = laptop.path().join("moved.key");
    write_file(&identity, age::secrecy::ExposeSecret::expose_secret(&store.identity.to_string()));
    laptop.run_ok(&["sync", store.path().to_str().unwrap(), "--identity", identity.to_str().unwrap()]);
    std::fs::remove_file(&identity).unwrap();
    assert_contains(&laptop.run_failing(&["sync"]), "moved.key, which no longer exists");
}

#[test]
fn planted_key_or_marker_does_not_change_encryption() {
    let (store, planted, laptop) = (TestStore::new(), TestStore::new(), Home::new());
    store.sync(&laptop, "laptop");
    std::fs::remove_dir_all(store.path().join("keys")).unwrap();
    for key in [planted.get_recipient(), "none".into()] {
        write_file(&store.path().join(format!("keys/{key}/0")), "");
    }
    build_transcript(1, "alder").save(&laptop);
    assert_contains(&laptop.run_failing(&["sync"]), "lacks that key");
    write_file(&store.path().join(format!("keys/{}/0", store.get_recipient())), "");
    laptop.run_ok(&["sync"]);
    assert_eq!(store.count_objects_containing("alder"), 1);
    for object in store.list_objects("laptop") {
        assert!(age::decrypt(&planted.identity, &std::fs::read(object).unwrap()).is_err());
    }
}

#[test]
fn secret_key_in_place_of_option_is_not_printed() {
    let (store, home) = (TestStore::new(), Home::new());
    let secret = read_file(store.get_identity_path().as_ref());
    for option in ["--identity", "--recipient", "--host"] {
        let output = home.run(&["sync", &store.url(), option, &secret]);
        assert_ne!(output.status, Some(0), "{option}");
        assert!(!output.stderr.contains(&secret[20..]), "{}", output.stderr);
    }
    assert_eq!(read_tree(&store.path()).len(), 0);
}

#[test]
fn unencrypted_store_needs_option_on_each_machine() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    laptop.run_ok(&["sync", &store.url(), "--host", "laptop", "--no-encrypt"]);
    laptop.run_ok(&["sync"]);
    assert_contains(&desk.run_failing(&["sync", &store.url()]), "the store is not encrypted");
    desk.run_ok(&["sync", &store.url(), "--host", "desk", "--no-encrypt"]);
    assert_pulled(&desk, "laptop", &laptop);
    let tar = zstd::decode_all(&std::fs::read(&store.list_objects("laptop")[0]).unwrap()[..]).unwrap();
    assert_contains(&String::from_utf8_lossy(&tar), "alder");
}

#[test]
fn host_name_is_refused_until_key_holder_reclaims_it() {
    let (store, old, new, desk) = (TestStore::new(), Home::new(), Home::new(), Home::new());
    write_full_conversation(&old, 1, "alder");
    write_full_conversation(&new, 2, "birch");
    store.sync(&old, "laptop");
    store.sync(&desk, "desk");
    for name in ["laptop", "Laptop"] {
        assert_status_and_stderr(&store.try_sync(&new, name), 1, &["has claimed the host name", "--reclaim"]);
    }
    let reclaim = ["sync", &store.url(), "--host", "laptop", "--reclaim"];
    let message = new.run_failing(&[&reclaim[..], &["--recipient", &store.get_recipient()]].concat());
    assert_contains(&message, "needs the store's secret key");
    new.run_ok(&[&reclaim[..], &["--identity", &store.get_identity_path()]].concat());
    assert_pulled(&new, "laptop", &old);
    assert_contains_all(&new.run_ok(&["sync"]), &["Pushed nothing new", "Pulled nothing new"]);
    assert_contains(&old.run_failing(&["sync"]), "has claimed the host name");
    desk.run_ok(&["sync"]);
    assert_eq!(["alder", "birch"].map(|word| find_conversations(&desk, word).len()), [1, 1]);
}

#[test]
fn adopted_copy_of_archive_is_another_machine() {
    let (store, laptop, clone) = (TestStore::new(), Home::new(), Home::new());
    store.sync(&laptop, "laptop");
    copy_tree(&laptop.state_dir, &clone.state_dir);
    clone.run_ok(&["ingest", "--adopt"]);
    assert_contains(&clone.run_failing(&["sync"]), "has claimed the host name");
}

#[test]
fn simultaneous_first_runs_leave_one_key_and_one_holder() {
    let store = TestStore::new();
    let homes = [(); 4].map(|()| Home::new());
    let run = |home: &Home| home.run(&["sync", &store.url(), "--host", "same"]).status == Some(0);
    let mut success_count = std::thread::scope(|scope| {
        let threads = homes.each_ref().map(|home| scope.spawn(|| run(home)));
        threads.map(|thread| usize::from(thread.join().unwrap())).iter().sum::<usize>()
    });
    assert!(success_count <= 1);
    // All may have withdrawn.
    success_count = homes.iter().filter(|home| run(home)).count();
    assert_eq!((success_count, read_tree(&store.path().join("keys")).len()), (1, 1));
}

//! Choosing, creating and remembering a store.

use super::*;

#[test]
fn missing_or_empty_store_is_recreated_only_by_argument() {
    check_cases([("missing", false), ("empty", true)], |has_mount_point| {
        let (store, laptop) = (TestStore::new(), Home::new());
        let id = build_transcript(1, "alder").save(&laptop).id;
        store.sync(&laptop, "laptop");
        std::fs::rename(store.path(), store.root.path().join("unmounted")).unwrap();
        if has_mount_point {
            std::fs::create_dir(store.path()).unwrap();
        }
        assert_contains_all(&laptop.run_failing(&["sync"]), &["is missing or empty", &store.url()]);
        assert_contains(&laptop.run_ok(&["status"]), "is missing or empty");
        for arguments in [&["sync"][..], &["setup", "--sync"]] {
            let output = run_command(laptop.build_cli_command(arguments).env("XA_SYNC_URL", store.url()));
            assert_status_and_stderr(&output, 1, &["is missing or empty"]);
        }
        assert_eq!((store.path().exists(), read_tree(&store.path()).len()), (has_mount_point, 0));

        let mut command = laptop.build_cli_command(&["sync", &store.url()]);
        let output = run_command(command.env("XA_SYNC_URL", store.url()));
        assert_status_and_stderr(&output, 0, &["created a new store"]);
        assert_eq!(store.count_objects_containing("alder"), 1);
        assert!(!laptop.run_ok(&["status"]).contains("sync is failing"));

        laptop.run_ok(&["setup", "--sync"]);
        std::fs::remove_dir_all(store.path()).unwrap();
        if has_mount_point {
            std::fs::create_dir(store.path()).unwrap();
        }
        laptop.fire_hook("SessionEnd", &id);
        assert_contains(&laptop.run_ok(&["status"]), "is missing or empty");
        assert_eq!((store.path().exists(), read_tree(&store.path()).len()), (has_mount_point, 0));
    });
}

#[test]
fn mistyped_url_is_refused_and_changed_store_is_announced() {
    let (store, laptop) = (TestStore::new(), Home::new());
    assert_contains(&store.sync(&laptop, "laptop"), &format!("created a new store at {}", store.url()));
    for url in ["push", "status", "me@nas:backup", "nas:/srv/backup"] {
        assert_contains(&laptop.run_failing(&["sync", url]), &format!("./{url}"));
        assert!(!laptop.path().join(url).exists());
    }
    let output = laptop.run(&["sync"]);
    assert_contains(&output.stdout, &store.url());
    assert_eq!(output.stderr, "");

    let previous = format!("the previous store was {}", store.url());
    assert_status_and_stderr(&laptop.run(&["sync", "./push"]), 0, &["created a new store", &previous]);
    let output = laptop.run(&["sync", "push"]);
    assert_eq!((output.status, output.stderr.as_str()), (Some(0), ""));
    assert!(!store.sync(&Home::new(), "desk").contains("created"));
}

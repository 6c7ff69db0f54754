//! Forged objects.

use super::*;

/// Builds the tar archive of an object of `host` that has each of `files` whole.
fn build_archive(host: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let describe = |(path, content): &(&str, &[u8])| json!({"path": path, "offset": 0, "len": content.len(), "mtime_ns": 0, "id": "forged", "parent": null});
    let index =
        json!({"format": 1, "host": host, "chunks": Vec::from_iter(files.iter().map(describe))}).to_string();
    let mut archive = tar::Builder::new(Vec::new());
    for content in [index.as_bytes()].into_iter().chain(files.iter().map(|(_, content)| *content)) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, "member", content).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn forged_objects_are_reported_and_write_nothing() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    store.sync(&laptop, "laptop");
    let absolute = desk.path().join("escaped").display().to_string();
    let paths = [
        "../../escaped",
        "projects/../../../escaped",
        "projects/%2E%2E/escaped",
        "projects/a%2Fb",
        &absolute,
        "hosts/laptop/mirror/history.jsonl",
        "manifest.jsonl",
        "panes/a/b.log",
        "sync/identity.key",
    ];
    let mut archives = Vec::from(paths.map(|path| build_archive("intruder", &[(path, b"payload")])));
    archives.push(build_archive("laptop", &[("history.jsonl", b"payload")]));
    archives.push(build_archive("intruder", &[("history.jsonl", &b"payload ".repeat(1_100_000))]));
    archives.push(b"not a tar archive".to_vec());
    let mut objects = Vec::new();
    for (sequence, archive) in archives.iter().enumerate() {
        objects.push(store.forge_object("intruder", sequence as u64, &archive[..]));
    }
    // The name of a member is endless.
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(1 << 40);
    header.set_cksum();
    objects.push(store.forge_object(
        "intruder",
        99,
        header.as_bytes().chain(std::io::repeat(b'a').take(64 << 20)),
    ));
    store.forge_object("local", 1, &build_archive("local", &[("history.jsonl", b"payload")])[..]);

    let arguments =
        ["sync", &store.url(), "--host", "desk", "--identity", &store.get_identity_path(), "--json"];
    let output = desk.run(&arguments);
    assert_status_and_stderr(&output, 1, &["unrecognized name, such as hosts/local/"]);
    for object in &objects {
        assert_contains(&output.stdout, object.file_name().unwrap().to_str().unwrap());
    }
    assert!(read_tree(desk.path()).values().all(|bytes| !String::from_utf8_lossy(bytes).contains("payload")));
    assert_pulled(&desk, "laptop", &laptop);
}

#[test]
fn forged_object_deletes_no_local_data() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let theirs = build_transcript(1, "alder").save(&laptop);
    let own = build_transcript(2, "birch").save(&desk);
    laptop.backdate_sources();
    store.sync(&laptop, "laptop");
    store.sync(&desk, "desk");
    let own_files = desk.read_mirror();
    let log = format_json_lines(&["local", "laptop"].map(|host| {
        json!({"ts": T0, "event": "forgotten", "host": host, "sessions": [], "conversations": [theirs.id, own.id], "files": []})
    }));
    let [theirs_path, own_path] = [&theirs, &own].map(|it| format!("projects/-work-demo/{}.jsonl", it.id));
    let compressed =
        std::fs::read(get_compressed_path(&desk.state_dir.join("hosts/laptop/mirror").join(&theirs_path)))
            .unwrap();
    for host in ["laptop", "desk"] {
        let files: [(&str, &[u8]); 4] = [
            ("events.jsonl", log.as_bytes()),
            (&theirs_path, b"{}\n"),
            (&own_path, b"{}\n"),
            (&format!("{theirs_path}.zst"), &compressed),
        ];
        store.forge_object(host, u64::MAX, &build_archive(host, &files)[..]);
    }
    store.sync(&desk, "desk");
    assert_trees_equal(&desk.read_mirror(), &own_files);
    assert_eq!(desk.read_versions(&format!("laptop:{}", theirs.id))[0], theirs.to_jsonl().as_bytes());
    assert_contains(&desk.run_ok(&["check"]), "intact");
    own.prompt("Now cedar").save(&desk);
    store.sync(&desk, "desk");
    assert_eq!(store.count_objects_containing("cedar"), 1);
}

#[test]
fn host_that_is_read_from_directory_is_not_pulled() {
    let (store, laptop, desk, other) = (TestStore::new(), Home::new(), Home::new(), Home::new());
    build_transcript(1, "alder").save(&laptop);
    build_transcript(2, "birch").save(&other);
    store.sync(&laptop, "laptop");
    desk.import_host("laptop", &other.claude_dir);
    assert_status_and_stderr(&store.try_sync(&desk, "desk"), 1, &["host `laptop` was not pulled"]);
    assert_eq!(desk.list_files_containing("alder"), EMPTY);
}

#[test]
fn forged_path_that_cannot_be_written_affects_nothing_else() {
    let (store, laptop, desk) = (TestStore::new(), Home::new(), Home::new());
    let [forgotten, kept] =
        [(1, "alder"), (2, "birch")].map(|(number, word)| build_transcript(number, word).save(&laptop));
    store.sync(&laptop, "laptop");
    let long_name = format!("projects/-work-demo/{}.jsonl", "x".repeat(300));
    let below_transcript = format!("projects/-work-demo/{}.jsonl/x", kept.id);
    let paths =
        [&long_name, &below_transcript, "history.jsonl/x", "projects", "events.jsonl/x", "plans/a.key"];
    store.forge_object(
        "laptop",
        u64::MAX,
        &build_archive("laptop", &paths.map(|path| (path, &b"{}\n"[..])))[..],
    );
    assert_status_and_stderr(&store.try_sync(&desk, "desk"), 1, &["does not archive"]);
    assert_contains(&desk.run_ok(&["check"]), "intact");
    desk.forget(&forgotten.id);
    store.sync(&desk, "desk");
    assert_eq!(store.count_objects_containing("alder"), 0);
    assert_eq!(desk.run_ok(&["show", &kept.id, "--raw"]), kept.to_jsonl());
    assert_contains(&desk.run_ok(&["check"]), "intact");
}

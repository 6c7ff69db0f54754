//! `sync --tables`. `export/engines.rs` reads the tables with ClickHouse and DuckDB.

use std::collections::BTreeSet;

use super::*;

const SECRET: &str = "kumquat7731zq";

impl TestStore {
    /// Runs `sync --tables` in `home` as `host`, with only the public key, and returns the report's `tables`.
    fn push_tables(&self, home: &Home, host: &str) -> Value {
        let arguments =
            ["sync", &self.url(), "--host", host, "--recipient", &self.get_recipient(), "--tables"];
        home.run_json(&arguments).remove(0)["tables"].take()
    }

    fn list_table_files(&self) -> BTreeSet<PathBuf> {
        read_tree(&self.path().join("tables")).into_keys().collect()
    }

    /// Counts the rows of all tables that have `text`.
    fn count_rows_containing(&self, text: &str) -> usize {
        let (mut files, copy) = (read_tree(&self.path().join("tables")), tempfile::tempdir().unwrap());
        files.retain(|path, _| path.extension().is_some_and(|extension| extension == "parquet"));
        write_files(&files, copy.path());
        read_parquet_rows(copy.path()).iter().filter(|row| row.to_string().contains(text)).count()
    }
}

/// Pushes two conversations with their tables as host `job`. The first has `word` in every table that has text.
fn push_job(store: &TestStore, word: &str) -> (Home, TranscriptBuilder) {
    let job = Home::new();
    let transcript =
        TranscriptBuilder::new(1).prompt(&format!("Use {word}")).bash(&format!("echo {word}")).save(&job);
    job.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", word);
    build_transcript(2, "birch").save(&job);
    store.push_tables(&job, "job");
    assert!(store.count_rows_containing(word) >= 4);
    (job, transcript)
}

fn remove_secret(home: &Home, value: &str) {
    let mut archive = home.open_archive();
    let plan = archive.plan_secret_removal(value).unwrap();
    archive.remove_secret(&plan).unwrap();
}

#[test]
fn only_changed_conversations_are_written_and_no_file_is_modified() {
    let (store, home) = (TestStore::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&home);
    build_transcript(2, "birch").save(&home);
    store.push_tables(&home, "job");
    let before = read_tree(&store.path().join("tables"));
    home.run_ok(&["ingest", "--rebuild"]);
    assert_eq!(store.push_tables(&home, "job"), json!({"written_count": 0, "deleted_count": 0}));

    transcript.prompt("Now cedar").reply("Done.").save(&home);
    home.run_ok(&["sync"]);
    let after = read_tree(&store.path().join("tables"));
    assert!(after.iter().all(|(path, bytes)| before.get(path).is_none_or(|earlier| earlier == bytes)));
    let get_owner = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap()[..16].to_owned();
    let changed_owners =
        BTreeSet::from_iter(after.keys().filter(|path| !before.contains_key(*path)).map(get_owner));
    assert_eq!((changed_owners.len(), after.len()), (1, before.len()));
    assert_eq!(
        read_parquet_rows(&store.path().join("tables/host=job/messages")).len(),
        home.query_rows("SELECT 1 FROM messages").len()
    );
}

#[test]
fn tables_are_written_only_on_request() {
    let (store, home) = (TestStore::new(), Home::new());
    build_transcript(1, "alder").save(&home);
    store.sync(&home, "job");
    assert!(!store.path().join("tables").exists());
    store.push_tables(&home, "job");
    build_transcript(2, "birch").save(&home);
    home.run_ok(&["sync", "--tables=false"]);
    home.run_ok(&["sync"]);
    assert_eq!((store.count_rows_containing("alder") > 0, store.count_rows_containing("birch")), (true, 0));
}

#[test]
fn secret_is_masked_once_any_conversation_reveals_it() {
    let store = TestStore::new();
    let (job, _) = push_job(&store, SECRET);
    TranscriptBuilder::new(3).prompt(&format!("export DB_PASSWORD={SECRET}")).save(&job);
    store.push_tables(&job, "job");
    assert_eq!(store.count_rows_containing(SECRET), 0);
}

#[test]
fn hidden_session_leaves_the_tables() {
    let store = TestStore::new();
    let (job, _) = push_job(&store, "alder");
    job.run_ok(&["hide", "aaaaaaaaaaaa"]);
    store.push_tables(&job, "job");
    assert_eq!(store.count_rows_containing("alder"), 0);
}

#[test]
fn removals_reach_the_tables_whichever_host_wrote_them() {
    let cases = [("forget", true), ("forget", false), ("secret", true), ("secret", false)];
    check_cases(cases.map(|case| (case, case)), |(kind, is_own)| {
        let (store, laptop) = (TestStore::new(), Home::new());
        let (job, transcript) = push_job(&store, SECRET);
        let unrelated_count = store.count_rows_containing("birch");
        store.sync(&laptop, "laptop");
        let remover = if is_own { &job } else { &laptop };
        if kind == "forget" {
            remover.forget(&transcript.id);
        } else {
            remover.run_ok(&["hide", "aaaaaaaaaaaa"]);
            remove_secret(remover, SECRET);
        }
        remover.run_ok(&["sync", "--tables=false"]);
        assert_eq!(store.count_rows_containing(SECRET), 0);
        assert_eq!(store.count_rows_containing("echo ****") > 0, kind == "secret");
        assert_eq!(store.count_rows_containing("birch"), unrelated_count);

        // The job's own copy does not bring it back.
        store.push_tables(&job, "job");
        let files = store.list_table_files();
        remover.run_ok(&["sync"]);
        assert_eq!((store.count_rows_containing(SECRET), store.list_table_files()), (0, files));
    });
}

#[test]
fn second_removal_does_not_restore_the_first() {
    let (store, laptop) = (TestStore::new(), Home::new());
    let (job, _) = push_job(&store, &format!("{SECRET} medlar4410xy"));
    store.sync(&laptop, "laptop");
    for (home, value) in [(&laptop, SECRET), (&job, "medlar4410xy")] {
        remove_secret(home, value);
        home.run_ok(&["sync"]);
    }
    laptop.run_ok(&["sync"]);
    assert_eq!([SECRET, "medlar4410xy"].map(|value| store.count_rows_containing(value)), [0, 0]);
}

#[test]
fn reclaimed_host_keeps_the_tables_of_the_earlier_machine() {
    let (store, successor) = (TestStore::new(), Home::new());
    push_job(&store, "alder");
    let files = store.list_table_files();
    build_transcript(3, "cedar").save(&successor);
    let identity = store.get_identity_path();
    successor.run_ok(&[
        "sync",
        &store.url(),
        "--host",
        "job",
        "--identity",
        &identity,
        "--reclaim",
        "--tables",
    ]);
    assert!(store.list_table_files().is_superset(&files) && store.count_rows_containing("cedar") > 0);
}

#[test]
fn restored_backup_does_not_write_removed_data() {
    // Without the key only the markers apply, and without earlier tables only the objects' notices do.
    let cases = [("forget", true), ("forget", false), ("secret", true), ("secret", false)];
    check_cases(cases.map(|case| (case, case)), |(kind, has_earlier_tables)| {
        let (store, job) = (TestStore::new(), Home::new());
        let transcript = TranscriptBuilder::new(1).prompt(&format!("Use {SECRET}")).reply("Done.").save(&job);
        job.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", SECRET);
        build_transcript(2, "birch").save(&job);
        if has_earlier_tables {
            store.push_tables(&job, "job");
        } else {
            store.sync(&job, "job");
        }
        let backup = read_tree(&job.state_dir);
        if kind == "forget" {
            job.forget(&transcript.id);
        } else {
            remove_secret(&job, SECRET);
        }
        job.run_ok(&["sync"]);
        std::fs::remove_dir_all(&job.state_dir).unwrap();
        write_files(&backup, &job.state_dir);
        for _ in 0..2 {
            job.run_ok(&["sync", "--tables"]);
            assert_eq!(
                (store.count_rows_containing(SECRET), store.count_rows_containing("birch") > 0),
                (0, true)
            );
        }
    });
}

#[test]
fn host_that_removed_secret_keeps_updating_its_tables() {
    let store = TestStore::new();
    let (job, transcript) = push_job(&store, SECRET);
    remove_secret(&job, SECRET);
    job.run_ok(&["sync"]);
    transcript.prompt("Now cedar").save(&job);
    job.run_ok(&["sync"]);
    assert_eq!((store.count_rows_containing(SECRET), store.count_rows_containing("cedar") > 0), (0, true));
}

#[test]
fn conflict_copy_of_removed_table_file_fails_sync() {
    let store = TestStore::new();
    let (job, transcript) = push_job(&store, "alder");
    for (path, bytes) in read_tree(&store.path().join("tables/host=job/messages")) {
        let copy = path.with_extension("sync-conflict-20270109-1-ABC.parquet");
        write_file(&store.path().join("tables/host=job/messages").join(copy), bytes);
    }
    job.forget(&transcript.id);
    let message = job.run_failing(&["sync"]);
    assert_eq!(message.matches("ABC.parquet in the store may still have").count(), 1, "{message}");
}

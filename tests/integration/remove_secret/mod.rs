//! `secrets --remove`.

mod command;
mod forms;
mod reappearance;
mod restore;
mod stored_files;

use std::collections::BTreeSet;

use crate::support::*;

const SECRET: &str = "kumquat7731zq";
const BLANK: &str = "*************";

/// Removes `value` through the library, which also takes values that `secrets` would not list.
fn remove_value(home: &Home, value: &str) -> xa_archive::SecretRemovalPlan {
    let mut archive = home.open_archive();
    let plan = archive.plan_secret_removal(value).unwrap();
    archive.remove_secret(&plan).unwrap();
    plan
}

/// Asserts that no file of the archive has `value`, and that `check` passes.
#[track_caller]
fn assert_removed(home: &Home, value: &str) {
    assert_eq!(home.list_files_containing(value), EMPTY);
    assert_contains(&home.run_ok(&["check"]), "are intact");
    assert_eq!(home.list_files_containing(value), EMPTY);
}

/// Asserts that further ingests change no copy, version or position.
#[track_caller]
fn assert_stable(home: &Home) {
    let read_stored_files = || {
        let mut files = read_tree(&home.state_dir);
        let is_stored =
            |name: &str| ["mirror/", "versions/", "removals/"].iter().any(|part| name.contains(part));
        files.retain(|path, _| is_stored(path.to_str().unwrap()) && !path.ends_with("verified"));
        files
    };
    let before = read_stored_files();
    home.ingest().run_ok(&["ingest", "--rebuild"]);
    home.run_ok(&["check", "--repair"]);
    assert_trees_equal(&read_stored_files(), &before);
}

/// Returns every BLAKE3 hash in the archive's files, other than the index, which is built from them.
fn list_stored_hashes(home: &Home) -> BTreeSet<String> {
    let pattern = regex::bytes::Regex::new("[0-9a-f]{64}").unwrap();
    let mut files = read_tree(&home.state_dir);
    files.retain(|path, _| !path.to_str().unwrap().starts_with("index.db"));
    let hashes = files.values().flat_map(|bytes| pattern.find_iter(bytes));
    hashes.map(|found| String::from_utf8_lossy(found.as_bytes()).into()).collect()
}

/// Builds an archive that has `value` in every kind of file, and returns its conversation. The transcript has
/// an earlier version, and an earlier manifest line.
fn archive_value_everywhere(home: &Home, value: &str) -> TranscriptBuilder {
    write_full_conversation(home, 2, "alder");
    let transcript = write_full_conversation(home, 1, value);
    write_paste(home, &transcript.id, "0123", &format!("A long paste\nwith {value} in it\n"));
    let path = home.get_transcript_path(&transcript.id);
    write_file(&path, transcript.to_jsonl() + &build_transcript(1, &format!("old {value}")).to_jsonl());
    home.log_ended_session("aaaaaaaaaaaa", &transcript, "abrupt", value);
    home.append_events(&[json!({"ts": T0, "event": "labeled", "id": "aaaaaaaaaaaa", "label": value})]);
    home.ingest();
    let transcript = transcript.save(home);
    home.ingest();
    let transcript = transcript.prompt("Go on").reply("Going.").save(home);
    home.ingest();
    transcript
}

//! The I/O of a turn is proportional to its size. Bytes are counted over all processes involved.

use std::fs;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

/// Shell commands that wait until every child is reaped, and then print I/O counters that include the
/// children.
const PRINT_IO_COUNTERS: &str = r#"while read -r children </proc/$$/task/$$/children; [ "$children" ]; do sleep 0.05; done
    read -r -d '' counts </proc/$$/io; echo "$counts""#;

const TURN_LIMIT_BYTES: u64 = 2 << 20;

/// Reading a file of this size once would exceed [`TURN_LIMIT_BYTES`].
const LARGE_FILE_KIBIBYTES: usize = 3 << 10;

/// More files than an ingest scans after each turn.
const MANY_FILES_COUNT: usize = 1100;

#[derive(Debug)]
struct IoCost {
    read: u64,
    written: u64,
}

impl IoCost {
    fn measure(mut shell: Command) -> Self {
        // SAFETY: the closure makes one system call, which makes the shell the parent of the processes that a
        // hook detaches.
        unsafe {
            shell.pre_exec(|| Ok(rustix::process::set_child_subreaper(Some(rustix::process::Pid::INIT))?))
        };
        let counts = run_command_ok(&mut shell);
        let parse_counter =
            |name| counts.lines().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap();
        Self { read: parse_counter("rchar: "), written: parse_counter("wchar: ") }
    }

    fn measure_turn(home: &Home, id: &str) -> Self {
        Self::measure(home.build_hook_command("Stop", id, PRINT_IO_COUNTERS))
    }

    fn measure_subcommand(home: &Home, arguments: &[&str]) -> Self {
        let mut shell = home.build_command("/bin/bash");
        shell
            .args(["-c", &format!("\"$0\" \"$@\" >/dev/null || exit; {PRINT_IO_COUNTERS}"), BINARY])
            .args(arguments);
        Self::measure(shell)
    }

    /// The lower bound shows that the ingest itself was counted.
    #[track_caller]
    fn assert_within_turn_limit(&self) {
        assert!(self.written > 8 << 10 && self.read + self.written < TURN_LIMIT_BYTES, "{self:?}");
    }
}

fn write_large_transcript(home: &Home) -> TranscriptBuilder {
    let transcript = build_transcript(1, "alder").save(home);
    append_file(&home.get_transcript_path(&transcript.id), build_filler(1, LARGE_FILE_KIBIBYTES));
    transcript
}

fn append_turn(home: &Home, transcript: TranscriptBuilder, word: &str) -> TranscriptBuilder {
    let done = transcript.entries.len();
    let transcript = transcript.prompt(word).reply("Done.");
    append_file(&home.get_transcript_path(&transcript.id), format_json_lines(&transcript.entries[done..]));
    append_file(&home.get_history_path(), build_history_line(&transcript.id, word));
    transcript
}

fn build_numbered_history(id: &str, numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| build_history_line(id, &format!("prompt{number} {:900}.", ""))).collect()
}

fn add_many_files(home: &Home) {
    for number in 0..MANY_FILES_COUNT {
        write_file(&home.claude_dir.join(format!("file-history/other/{number}")), "text");
    }
}

#[track_caller]
fn assert_mirrored(home: &Home, source: &std::path::Path) {
    assert!(fs::read(home.get_mirror_path(source)).ok() == Some(fs::read(source).unwrap()), "{source:?}");
}

#[test]
fn turn_on_large_transcript_reads_only_appended_bytes() {
    let home = Home::new();
    let mut transcript = write_large_transcript(&home);
    home.ingest();
    for word in ["birch", "cedar"] {
        transcript = append_turn(&home, transcript, word);
        IoCost::measure_turn(&home, &transcript.id).assert_within_turn_limit();
        assert_eq!(home.search_hits(&[word, "--no-refresh"]).len(), 1);
    }
    transcript = append_turn(&home, transcript, "damson");
    IoCost::measure_subcommand(&home, &["query"]).assert_within_turn_limit();
    assert_mirrored(&home, &home.get_transcript_path(&transcript.id));
    let check = &home.run_json(&["check"])[0];
    assert_eq!((&check["faults"], &check["not_yet_archived"]), (&json!([]), &json!(0)));
    home.assert_index_equals_rebuild();
    assert_eq!(home.read_versions(&transcript.id).len(), 1);
}

#[test]
fn mid_file_edit_is_detected_by_session_end_and_by_ingest() {
    for ends_session in [true, false] {
        let home = Home::new();
        let transcript = write_large_transcript(&home);
        let path = home.get_transcript_path(&transcript.id);
        let before = fs::read(&path).unwrap();
        home.ingest();
        fs::File::options().write(true).open(&path).unwrap().write_all_at(b"z", 1 << 20).unwrap();
        let transcript = append_turn(&home, transcript, "birch");
        home.fire_hook("Stop", &transcript.id);
        let edited = fs::read(&path).unwrap();
        let extended = [&before, &edited[before.len()..]].concat();
        assert!(fs::read(home.get_mirror_path(&path)).unwrap() == extended);
        home.run_ok(&["check"]);
        // The pending full comparison must survive both a refresh and the loss of the index.
        home.delete_index();
        home.run_ok(&["query"]);
        assert_contains(&home.run_ok(&["mirror", "--dry-run"]), "recopy");
        if ends_session {
            home.fire_hook("SessionEnd", &transcript.id);
        } else {
            home.ingest();
        }
        assert!(home.read_versions(&transcript.id) == [extended, edited]);
        home.run_ok(&["check"]);
    }
}

#[test]
fn rewrite_that_shifts_bytes_is_detected_by_next_turn() {
    let home = Home::new();
    let transcript = write_large_transcript(&home);
    let path = home.get_transcript_path(&transcript.id);
    let before = fs::read(&path).unwrap();
    home.ingest();
    let rewritten = [&before[..1 << 20], b"z", &before[1 << 20..]].concat();
    write_file(&path, &rewritten);
    home.fire_hook("Stop", &transcript.id);
    assert!(home.read_versions(&transcript.id) == [before, rewritten]);
}

#[test]
fn turn_copies_only_its_files_and_session_start_copies_all() {
    let home = Home::new();
    add_many_files(&home);
    home.ingest();
    let transcript = write_full_conversation(&home, 1, "alder");
    fs::remove_file(home.get_transcript_path("agent-flat1")).unwrap();
    let own: Vec<_> =
        read_tree(&home.claude_dir).into_keys().map(|path| home.claude_dir.join(path)).collect();
    let linked = home.claude_dir.join("uploads").join(&transcript.id);
    write_file(&home.path().join("private/notes"), "private");
    fs::create_dir(home.claude_dir.join("uploads")).unwrap();
    std::os::unix::fs::symlink(home.path().join("private"), &linked).unwrap();
    let unhooked = home.get_transcript_path(&build_transcript(2, "birch").save(&home).id);

    IoCost::measure_turn(&home, &transcript.id).assert_within_turn_limit();
    for path in &own {
        assert_mirrored(&home, path);
    }
    assert!(!home.get_mirror_path(&unhooked).exists() && !home.get_mirror_path(&linked).exists());
    home.fire_hook("SessionStart", &TranscriptBuilder::new(3).id);
    assert_mirrored(&home, &unhooked);
}

#[test]
fn periodic_directory_scan_archives_conversation_without_hooks() {
    let home = Home::new();
    add_many_files(&home);
    let transcript = build_transcript(1, "alder").save(&home);
    home.fire_hook("Stop", &transcript.id);
    assert_mirrored(&home, &home.claude_dir.join("file-history/other/0"));
    let unhooked = home.get_transcript_path(&build_transcript(2, "birch").save(&home).id);
    set_mtime(&unhooked, T0);
    let backdate_scan_sql =
        "UPDATE cursors SET cursor = json_set(cursor, '$.listed_at', json_extract(cursor, '$.listed_at') - 3600)
        WHERE file = 'scan'";
    home.open_index().execute(backdate_scan_sql, []).unwrap();
    IoCost::measure_turn(&home, &transcript.id).assert_within_turn_limit();
    assert_eq!(
        home.read_mirror()[unhooked.strip_prefix(&home.claude_dir).unwrap()],
        fs::read(&unhooked).unwrap()
    );
}

#[test]
fn forget_does_not_increase_cost_of_later_turns() {
    let home = Home::new();
    let (transcript, forgotten) =
        (build_transcript(1, "alder").save(&home), build_transcript(2, "kumquat").save(&home));
    let secret = build_history_line(&forgotten.id, "kumquat");
    write_file(
        &home.get_history_path(),
        [&secret, &build_numbered_history(&TranscriptBuilder::new(3).id, 0..LARGE_FILE_KIBIBYTES), &*secret]
            .concat(),
    );
    home.ingest().run_ok(&["forget", &forgotten.id, "--yes"]);
    append_file(&home.get_history_path(), &secret);
    let transcript = append_turn(&home, transcript, "birch");
    IoCost::measure_turn(&home, &transcript.id).assert_within_turn_limit();
    home.ingest().run_ok(&["check"]);
    assert_eq!(home.list_files_containing("kumquat"), EMPTY);
    assert!(!home.state_dir.join("versions").exists());
}

#[test]
fn rebuild_reads_repeatedly_trimmed_history_once() {
    let (home, id) = (Home::new(), TranscriptBuilder::new(1).id);
    for trim in 0..8 {
        // Every other state ends in a line that is still being written.
        let history = build_numbered_history(&id, trim * 10..trim * 10 + 1000);
        write_file(&home.get_history_path(), &history[..history.len() - 100 * (1 - trim % 2)]);
        home.ingest();
    }
    assert_eq!(home.query_rows("SELECT count(*) FROM messages"), ["1070"]);
    home.assert_index_equals_rebuild();
    let (distinct, cost) = (
        build_numbered_history(&id, 0..1070).len(),
        IoCost::measure_subcommand(&home, &["ingest", "--rebuild"]),
    );
    assert!(cost.read < 3 * distinct as u64, "{cost:?} for {distinct} bytes");
}

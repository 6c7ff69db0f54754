//! A kill or a full disk during `ingest`, `forget` and `restore`.
//!
//! `XA_KILLS` sets how many times each operation is killed.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use crate::support::*;

const SECRET: &str = "kumquat7731";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Ingest,
    /// An ingest that migrates from format 1, compresses, decompresses and deletes redundant copies.
    Compress,
    Forget,
    ForgetCompressed,
    Restore,
    ForcedRestore,
}

/// An archive that is prepared for one operation.
struct Scenario<'a> {
    home: &'a Home,
    operation: Operation,
    /// The conversation that is rewritten, forgotten or replaced, and its content at two times.
    id: String,
    first: String,
    second: String,
    /// The expected result of `restore --all` after the operation.
    expected: FileTree,
}

impl<'a> Scenario<'a> {
    fn new(home: &'a Home, operation: Operation) -> Self {
        let (kept, target) =
            (write_full_conversation(home, 1, "alder"), write_full_conversation(home, 2, SECRET));
        let (id, path) = (target.id.clone(), home.get_transcript_path(&target.id));
        let first = target.to_jsonl() + &build_filler(1, 96);
        let mut second = build_transcript(2, "birch").to_jsonl() + &build_filler(2, 96);
        write_file(&path, &first);
        home.ingest();
        let mut expected = read_tree(&home.claude_dir);
        write_file(&path, &second);
        match operation {
            Operation::Ingest => {
                append_file(&home.get_transcript_path(&kept.id), build_filler(3, 96));
                append_file(
                    &home.get_transcript_path(&write_full_conversation(home, 3, "cedar").id),
                    build_filler(4, 96),
                );
                write_file(&home.get_history_path(), build_history_line(&kept.id, "damson"));
                expected = read_tree(&home.claude_dir);
            }
            Operation::Compress => {
                home.backdate_sources().ingest().expire_grace_period().ingest();
                append_file(&home.get_transcript_path(&kept.id), build_filler(3, 96));
                append_file(
                    &home.get_transcript_path(&write_full_conversation(home, 3, "cedar").id),
                    build_filler(4, 96),
                );
                home.ingest().backdate_sources().ingest().expire_grace_period();
                let recent = build_transcript(4, "elder").save(home);
                home.ingest().downgrade_to_format_1();
                append_file(&path, build_filler(5, 96));
                second += &build_filler(5, 96);
                set_mtime(&home.get_transcript_path(&build_transcript(5, "fir").save(home).id), T0);
                expected = read_tree(&home.claude_dir);
                fs::remove_file(home.get_transcript_path(&recent.id)).unwrap();
            }
            Operation::Forget | Operation::ForgetCompressed => {
                write_file(
                    &home.get_history_path(),
                    build_history_line(&kept.id, "damson") + &build_history_line(&id, SECRET),
                );
                home.log_ended_session("aaaaaaaaaaaa", &target, "abrupt", SECRET);
                home.ingest();
                if operation == Operation::ForgetCompressed {
                    home.backdate_sources().ingest().expire_grace_period().ingest();
                }
                expected.retain(|_, bytes| !String::from_utf8_lossy(bytes).contains(SECRET));
            }
            Operation::Restore => home.clear_claude_dir(),
            Operation::ForcedRestore => {}
        }
        Self { home, operation, id, first, second, expected }
    }

    fn get_arguments(&self) -> Vec<&str> {
        match self.operation {
            Operation::Ingest | Operation::Compress => vec!["ingest"],
            Operation::Forget | Operation::ForgetCompressed => vec!["forget", &self.id, "--yes"],
            Operation::Restore => vec!["restore", "--all"],
            Operation::ForcedRestore => vec!["restore", &self.id, "--force", "--version", "1"],
        }
    }

    /// Runs the failed or killed operation again, and asserts that it completes with no data loss.
    fn verify(mut self) {
        let home = self.home;
        if self.operation == Operation::Restore {
            let is_truncated =
                |(path, bytes): &(_, _)| self.expected.get(path).is_some_and(|complete| complete != bytes);
            assert_eq!(
                read_tree(&home.claude_dir).into_iter().find(is_truncated).map(|(path, _)| path),
                None
            );
        }
        let retry = home.run(&self.get_arguments());
        let was_done =
            self.get_arguments()[0] == "forget" && retry.stderr.contains("nothing in the archive matches");
        assert!(retry.status == Some(0) || was_done, "{}", retry.stderr);
        let both = [self.first.into_bytes(), self.second.into_bytes()];
        match self.operation {
            Operation::Ingest => {
                assert!(home.read_versions(&self.id) == both);
                assert_trees_equal(&read_tree(&home.state_dir.join("mirror")), &self.expected);
                let printed_text = "SELECT text FROM messages WHERE kind = 'prompt' ORDER BY 1";
                let prompts = ["alder", "birch", "cedar", SECRET].map(|word| format!("Tell me of {word}"));
                assert_eq!(home.query_rows(printed_text), [&prompts[..], &["damson".into()]].concat());
            }
            Operation::Compress => {
                assert!(home.read_versions(&self.id) == both);
                assert_trees_equal(&home.read_mirror(), &self.expected);
                assert_eq!(
                    home.expire_grace_period().ingest().count_plain_and_compressed(),
                    (1, self.expected.len() - 1)
                );
                assert_trees_equal(&home.read_mirror(), &self.expected);
            }
            Operation::Forget | Operation::ForgetCompressed => {
                assert_eq!(home.list_files_containing(SECRET), EMPTY);
                let mut restored = home.restore_to_temp_dir(&["--all"]);
                let history = String::from_utf8(restored.remove(Path::new("history.jsonl")).unwrap());
                assert_contains(&history.unwrap(), "damson");
                self.expected.remove(Path::new("history.jsonl"));
                assert_trees_equal(&restored, &self.expected);
            }
            Operation::Restore => assert_trees_equal(&read_tree(&home.claude_dir), &self.expected),
            Operation::ForcedRestore => {
                assert_trees_equal(&read_tree(&home.claude_dir), &self.expected);
                let versions = home.read_versions(&self.id);
                assert!(both.iter().all(|content| versions.contains(content)));
            }
        }
        let output = home.run(&["check"]);
        assert_eq!(output.status, Some(0), "{}{}", output.stdout, output.stderr);
    }
}

fn assert_survives_kills(operation: Operation) {
    let kill_count = std::env::var("XA_KILLS").map_or(3, |count| count.parse().unwrap());
    let home = Home::new();
    let scenario = Scenario::new(&home, operation);
    let start = Instant::now();
    home.run_ok(&scenario.get_arguments());
    let mut duration = start.elapsed();
    scenario.verify();
    let (mut killed_count, mut fraction) = (0, 0.0_f64);
    while killed_count < kill_count {
        // Steps of the golden ratio spread any number of points evenly.
        fraction = (fraction + 0.618_033_988_75).fract();
        let home = Home::new();
        let scenario = Scenario::new(&home, operation);
        println!("{operation:?}: kill {killed_count} after {:?}", duration.mul_f64(fraction));
        // `duration` adapts to the machine's load, so that kills cover the end of a run and few come after
        // it.
        if kill_after(&home, &scenario.get_arguments(), duration.mul_f64(fraction)) {
            (killed_count, duration) = (killed_count + 1, duration.mul_f64(1.02));
            scenario.verify();
        } else {
            duration = duration.mul_f64(0.85);
        }
    }
}

#[test]
fn ingest_survives_kills() {
    assert_survives_kills(Operation::Ingest);
}

#[test]
fn forget_survives_kills() {
    assert_survives_kills(Operation::Forget);
}

#[test]
fn compression_and_migration_survive_kills() {
    assert_survives_kills(Operation::Compress);
}

#[test]
fn forget_of_compressed_copies_survives_kills() {
    assert_survives_kills(Operation::ForgetCompressed);
}

#[test]
fn restore_survives_kills() {
    assert_survives_kills(Operation::Restore);
}

#[test]
fn forced_restore_survives_kills() {
    assert_survives_kills(Operation::ForcedRestore);
}

const OPERATIONS: [Operation; 4] =
    [Operation::Ingest, Operation::Forget, Operation::Restore, Operation::ForcedRestore];

#[track_caller]
fn assert_error_names_file(output: &CommandOutput) {
    assert_eq!(output.status, Some(1), "{}", output.stderr);
    let names = [".json", ".txt", ".md", ".log", "@v1", "index.db"];
    assert!(names.iter().any(|name| output.stderr.contains(name)), "no file is named: {}", output.stderr);
}

#[test]
fn failed_or_killed_write_loses_no_data() {
    for (operation, is_fatal) in
        OPERATIONS.into_iter().flat_map(|operation| [(operation, false), (operation, true)])
    {
        println!("{operation:?}, fatal: {is_fatal}");
        let home = Home::new();
        let scenario = Scenario::new(&home, operation);
        let output = home.run_with_file_size_limit(64, is_fatal, &scenario.get_arguments());
        if is_fatal {
            assert_eq!(output.status, None, "{}", output.stderr)
        } else {
            assert_error_names_file(&output)
        }
        scenario.verify();
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn full_disk_loses_no_data() {
    if rerun_in_mount_namespace("storage::faults::full_disk_loses_no_data") {
        return;
    }
    for operation in OPERATIONS {
        let mut failure_count = 0;
        for free_kibibytes in [0, 16, 40, 64, 100, 160, 260, 400] {
            println!("{operation:?} with {free_kibibytes} KiB free");
            let home = Home::new();
            run_command_ok(
                home.build_command("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(home.path()),
            );
            let scenario = Scenario::new(&home, operation);
            let filler_path = home.path().join("filler");
            let mut file = fs::File::create(&filler_path).unwrap();
            file.write_all(&vec![1; 4 << 20]).unwrap_err();
            file.set_len(file.metadata().unwrap().len() - (free_kibibytes << 10)).unwrap();
            let output = home.run(&scenario.get_arguments());
            file.set_len(0).unwrap();
            if output.status != Some(0) {
                assert_error_names_file(&output);
                failure_count += 1;
            } else if operation == Operation::Forget {
                assert_eq!(home.list_files_containing(SECRET), EMPTY);
            } else if operation == Operation::Ingest {
                assert_trees_equal(&read_tree(&home.state_dir.join("mirror")), &scenario.expected);
            } else {
                assert_trees_equal(&read_tree(&home.claude_dir), &scenario.expected);
            }
            scenario.verify();
            run_command_ok(home.build_command("umount").arg("--lazy").arg(home.path()));
        }
        assert!(failure_count > 0, "{operation:?} never ran out of disk space");
    }
}

//! Work is proportional to what changed. System calls are counted with strace, over all processes involved.

use std::fs;
use std::process::Command;

use crate::support::*;

/// More files than an ingest scans after each turn.
const FILE_COUNT: u32 = 1200;

/// Runs `command` under strace, and returns a line for each of its `system_calls`.
fn trace_calls(home: &Home, system_calls: &str, command: &Command) -> Vec<String> {
    let trace_path = home.path().join("trace");
    let mut strace = home.build_command("strace");
    strace.args(["-f", "-qq", "-y", "-e", "signal=none", "-e", &format!("trace={system_calls}"), "-o"]);
    strace.arg(&trace_path).arg(command.get_program()).args(command.get_args());
    strace.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    run_command_ok(&mut strace);
    read_file(&trace_path).lines().filter(|line| !line.contains(" resumed>")).map(Into::into).collect()
}

fn trace_subcommand(home: &Home, system_calls: &str, arguments: &[&str]) -> Vec<String> {
    trace_calls(home, system_calls, &home.build_cli_command(arguments))
}

fn count_containing(lines: &[String], text: &str) -> usize {
    lines.iter().filter(|line| line.contains(text)).count()
}

fn write_transcripts(home: &Home, count: u32) -> Vec<String> {
    (1..=count).map(|number| build_transcript(number, "alder").save(home).id).collect()
}

fn add_unrelated_files(home: &Home) {
    for number in 0..FILE_COUNT {
        write_file(&home.claude_dir.join(format!("file-history/other/unrelated{number}")), "text");
    }
}

#[test]
fn codex_turn_stats_only_its_own_and_new_rollouts() {
    let home = Home::new();
    add_unrelated_files(&home);
    let other = Rollout::new(1).turn("alder", "Done.", 10);
    let rollout = Rollout::new(2).turn("birch", "Done.", 10);
    other.save(&home);
    rollout.save(&home);
    home.ingest();
    let rollout = rollout.turn("cedar", "Done.", 10);
    rollout.save(&home);
    Rollout::new(3).turn("damson", "Done.", 10).save(&home);
    let calls = trace_calls(&home, "%%stat", &home.build_hook_command("Stop", &rollout.id, ""));
    assert_eq!((count_containing(&calls, "unrelated"), count_containing(&calls, &other.id)), (0, 0));
    for word in ["cedar", "damson"] {
        assert_eq!(home.search_hits(&[word, "--no-refresh"]).len(), 1, "{word}");
    }
}

#[test]
fn session_end_stats_each_source_and_copy_once() {
    let home = Home::new();
    add_unrelated_files(&home);
    home.ingest();
    let transcript = build_transcript(1, "alder").save(&home);
    let calls = trace_calls(&home, "%%stat", &home.build_hook_command("SessionEnd", &transcript.id, ""));
    assert_eq!(count_containing(&calls, "unrelated"), 2 * FILE_COUNT as usize);
    assert_eq!(home.search_hits(&["alder", "--no-refresh"]).len(), 1);
}

#[test]
fn ingest_of_new_file_stats_each_other_source_and_copy_once() {
    let home = Home::new();
    let ids = write_transcripts(&home, 2);
    home.ingest();
    build_transcript(3, "birch").save(&home);
    assert_eq!(count_containing(&trace_subcommand(&home, "%%stat", &["ingest"]), &ids[0]), 2);
}

#[test]
fn unchanged_mirror_opens_no_compressed_copy_until_one_changes() {
    let home = Home::new();
    let ids = write_transcripts(&home, 3);
    home.backdate_sources().ingest().ingest();
    assert_eq!(count_containing(&trace_subcommand(&home, "openat", &["mirror"]), ".jsonl.zst"), 0);
    let source = home.get_transcript_path(&ids[0]);
    let copy = get_compressed_path(&home.get_mirror_path(&source));
    fs::File::options().write(true).open(copy).unwrap().set_len(100).unwrap();
    home.run_ok(&["mirror"]);
    assert_eq!(home.read_mirror()[source.strip_prefix(&home.claude_dir).unwrap()], fs::read(source).unwrap());
}

#[test]
fn watcher_reads_only_appended_bytes() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let path = home.get_transcript_path(&transcript.id);
    append_file(&path, build_filler(1, 4 << 10));
    let mut command = home.build_cli_command(&["ingest", "--watch", "--exec", "true"]);
    let watcher = ChildGuard(command.stdout(std::process::Stdio::null()).spawn().unwrap());
    home.wait_for_file(".xa/announced.jsonl");
    let count_read_bytes = || -> u64 {
        let counters = read_file(format!("/proc/{}/io", watcher.0.id()).as_ref());
        counters.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse().ok()).unwrap()
    };
    let before = count_read_bytes();
    append_file(&path, format_json_lines(&transcript.prompt("birch").entries.last_chunk::<1>().unwrap()[..]));
    wait_until("the line to be indexed", || {
        home.query_rows("SELECT count(*) FROM messages WHERE text = 'birch'") == ["1"]
    });
    let byte_count = count_read_bytes() - before;
    assert!(byte_count < 3 << 20, "{byte_count}");
}

#[test]
fn first_ingest_reads_each_host_a_constant_number_of_times() {
    let count_opens = |host_count: u32| {
        let home = Home::new();
        let mut command = home.build_cli_command(&["ingest"]);
        for number in 1..=host_count {
            let (transcript, directory) = (build_transcript(number, "alder"), format!("host{number}"));
            let path =
                home.path().join(&directory).join(format!("projects/-work-demo/{}.jsonl", transcript.id));
            write_file(&path, format_json_lines(&transcript.entries));
            command.args(["--from", &format!("{directory}={}", home.path().join(&directory).display())]);
        }
        count_containing(&trace_calls(&home, "openat", &command), "hosts/host1/manifest.jsonl")
    };
    assert_eq!(count_opens(8), count_opens(2));
}

#[test]
fn rewritten_files_do_not_read_each_others_versions() {
    let home = Home::new();
    let write_tasks = |status: &str| {
        for number in 0..20 {
            write_file(
                &home.claude_dir.join(format!("tasks/list/{number}.json")),
                format!("{status} {number}\n"),
            );
        }
    };
    write_tasks("pending");
    home.ingest();
    write_tasks("done");
    // Expiry reads each of the 20 records once.
    assert!(count_containing(&trace_subcommand(&home, "pread64", &["ingest"]), "recent/versions") <= 25);
    assert_eq!(read_tree(&home.state_dir.join("versions")).len(), 20);
}

#[test]
fn export_lists_projects_a_constant_number_of_times_for_deleted_transcripts() {
    let count_listings = |conversation_count: u32| {
        let home = Home::new();
        write_transcripts(&home, conversation_count);
        home.ingest().clear_claude_dir();
        build_transcript(99, "birch").save(&home);
        home.ingest();
        let calls =
            trace_subcommand(&home, "getdents64", &["export", "--format", "markdown", "--no-refresh"]);
        count_containing(&calls, ".claude/projects")
    };
    assert_eq!(count_listings(24), count_listings(8));
}

#[test]
fn resume_all_lists_mirror_once() {
    let count_listings = |conversation_count: u32| {
        let home = Home::new();
        for id in write_transcripts(&home, conversation_count) {
            let path = home.get_transcript_path(&id);
            write_file(&path, read_file(&path).replace(CWD, home.path().to_str().unwrap()));
        }
        let arguments = ["resume", "--all", "agent=claude", "--dry-run"];
        assert_eq!(home.ingest().run_ok(&arguments).lines().count(), conversation_count as usize);
        count_containing(&trace_subcommand(&home, "getdents64", &arguments), "projects/-work-demo>")
    };
    assert_eq!(count_listings(6), count_listings(2));
}

#[test]
fn small_files_do_not_each_measure_the_disk() {
    let home = Home::new();
    add_unrelated_files(&home);
    let call_count = trace_subcommand(&home, "statfs", &["ingest"]).len();
    assert!((2..FILE_COUNT as usize / 20).contains(&call_count), "{call_count}");
}

/// Imports `host_count` hosts of one job each, and returns the home and the number of file system calls.
fn import_jobs(host_count: u32) -> (Home, usize) {
    let home = Home::new();
    for number in 1..=host_count {
        let transcript = build_transcript(number, "alder");
        let path = format!("jobs/{number}/projects/-work-demo/{}.jsonl", transcript.id);
        write_file(&home.path().join(path), transcript.to_jsonl());
    }
    let calls = trace_subcommand(&home, "%file,getdents64", &["ingest", "--from", "ci=jobs", "--once"]);
    (home, calls.len())
}

#[test]
fn import_is_linear_in_hosts_and_later_commands_skip_them() {
    let ((_, small_count), (home, large_count)) = (import_jobs(10), import_jobs(40));
    assert!(large_count < 4 * small_count, "{small_count} and {large_count}");
    let transcript = build_transcript(100, "birch").save(&home);
    let commands =
        [&["query"][..], &["status"], &["search", "birch"]].map(|words| home.build_cli_command(words));
    for command in [home.build_hook_command("Stop", &transcript.id, "")].iter().chain(&commands) {
        let calls = trace_calls(&home, "%file", command);
        assert_eq!(count_containing(&calls, "hosts/ci-"), 0, "{command:?}");
    }
    assert_eq!(home.list_sessions().len(), 41);
}

#[test]
fn ownership_is_not_checked_for_each_listed_session() {
    let count_calls = |session_count| {
        let home = Home::new();
        write_transcripts(&home, session_count);
        let calls = trace_subcommand(home.ingest(), "%file", &["query"]);
        count_containing(&calls, ".codex")
    };
    let counts = [1, 20].map(count_calls);
    assert!(counts[0] == counts[1] && counts[0] > 0, "{counts:?}");
}

#[test]
fn query_after_sync_skips_pulled_hosts() {
    let (job, home) = (Home::new(), Home::new());
    build_transcript(1, "alder").save(&job);
    let store = home.path().join("store");
    // The last sync pulls nothing new.
    for (home, name) in [(&job, "job"), (&home, "laptop"), (&home, "laptop")] {
        home.run_ok(&["sync", store.to_str().unwrap(), "--host", name, "--no-encrypt"]);
    }
    assert_eq!(count_containing(&trace_subcommand(&home, "%file", &["query"]), "hosts/job"), 0);
    assert_eq!(home.list_sessions().len(), 1);
}

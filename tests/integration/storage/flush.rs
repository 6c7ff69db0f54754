//! Flushes that fail, with the error injected by strace.

use crate::support::*;

/// Runs the binary with every call in `system_calls` failing with `errno`. Returns its result and the trace.
fn run_with_failing_calls(
    home: &Home,
    system_calls: &str,
    errno: &str,
    arguments: &[&str],
) -> (CommandOutput, String) {
    let trace_path = home.path().join("trace");
    let mut strace = home.build_command("strace");
    strace.args(["-f", "-y", "-e", "trace=fsync,fdatasync,syncfs", "-o"]).arg(&trace_path);
    strace.arg(format!("--inject={system_calls}:error={errno}")).arg(BINARY).args(arguments);
    (strace.output().expect("this test needs strace").into(), read_file(&trace_path))
}

/// Saves enough conversations for a batch to be flushed with `syncfs`.
fn save_conversations(home: &Home) -> Vec<TranscriptBuilder> {
    (1..=40).map(|number| build_transcript(number, "pears").save(home)).collect()
}

#[test]
fn ingest_succeeds_where_no_flush_is_supported() {
    for errno in ["EOPNOTSUPP", "EINVAL"] {
        let home = Home::new();
        let conversations = save_conversations(&home);
        let (output, trace) = run_with_failing_calls(&home, "fsync,fdatasync,syncfs", errno, &["ingest"]);
        assert_eq!((output.status, output.stderr.as_str()), (Some(0), ""), "{errno}");
        assert_contains(&trace, "(INJECTED)");
        home.clear_claude_dir();
        assert_eq!(home.run_ok(&["show", &conversations[39].id, "--raw"]), conversations[39].to_jsonl());
        home.run_ok(&["check"]);
    }
}

#[test]
fn unsupported_flush_falls_back_to_fsync() {
    let home = Home::new();
    save_conversations(&home);
    let (output, trace) = run_with_failing_calls(&home, "fdatasync,syncfs", "EOPNOTSUPP", &["ingest"]);
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    for path in ["manifest.jsonl", "mirror/projects/-work-demo"] {
        let is_fsync_of_path = |line: &str| line.contains(" fsync(") && line.contains(&format!("/{path}>"));
        assert!(trace.lines().any(is_fsync_of_path), "no fsync of {path} in:\n{trace}");
    }
}

#[test]
fn io_error_in_a_flush_fails_the_ingest() {
    for system_call in ["fsync", "fdatasync", "syncfs"] {
        let home = Home::new();
        save_conversations(&home);
        let (output, _) = run_with_failing_calls(&home, system_call, "EIO", &["ingest"]);
        assert_eq!(output.status, Some(1), "{system_call}");
        assert_contains(&output.stderr, "Input/output error");
    }
}

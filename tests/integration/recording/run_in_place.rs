//! `run --no-tmux`, with shell scripts instead of Claude Code.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use crate::support::*;

const WAIT_SCRIPT: &str = "echo $PPID > pid; while :; do sleep 0.05; done";

fn create_home_with_fake_cli(script: &str) -> Home {
    let home = Home::new();
    home.write_script("claude", &format!("ulimit -c 0\n{script}"));
    home
}

fn build_run_command(home: &Home) -> Command {
    home.build_command_with_fakes(BINARY, &["run", "--no-tmux", "--name", "pear"])
}

/// Returns the session as the ingest of `run` itself has left it.
fn load_session(home: &Home) -> Value {
    home.run_json(&["info", "pear", "--no-refresh"]).remove(0)
}

#[test]
fn ending_is_passed_on_and_recorded() {
    let cases = [
        ("exit 0", (Some(0), None), "orderly"),
        ("echo 'unknown option' >&2; exit 3", (Some(3), None), "startup_failure"),
        ("kill -TERM $$", (None, Some(libc::SIGTERM)), "signal"),
        ("kill -KILL $$", (None, Some(libc::SIGKILL)), "killed"),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(script, expected_status, ended_by)| {
        let home = create_home_with_fake_cli(script);
        let status = build_run_command(&home).output().unwrap().status;
        assert_eq!((status.code(), status.signal()), expected_status);
        assert_json_includes(load_session(&home), json!({"ended_by": ended_by}));
    });
}

#[test]
fn pipes_are_passed_on_byte_for_byte() {
    let home =
        create_home_with_fake_cli("[ -p /dev/stdout ] && [ -p /dev/stdin ] && cat; printf 'a\\nb' >&2");
    let input: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let mut child = build_run_command(&home)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, sent) = (child.stdin.take().unwrap(), input.clone());
    std::thread::spawn(move || stdin.write_all(&sent));
    let output = child.wait_with_output().unwrap();
    assert!(output.stdout == input);
    assert_eq!(output.stderr, b"a\nb");
}

#[test]
fn merged_streams_keep_their_order_and_are_recorded_where_tmux_is_missing() {
    let home = create_home_with_fake_cli("echo one; echo two >&2; echo three");
    let script = r#"PATH=$PWD/bin exec "$XA" run --name pear 2>&1"#;
    assert_eq!(
        run_command_ok(&mut home.build_command_with_fakes("sh", &["-c", script])),
        "one\ntwo\nthree\n"
    );
    assert_contains(&home.run_ok(&["show", "pear", "--screen"]), "one\ntwo\nthree");
}

#[test]
fn closed_reader_reaches_the_command() {
    let home = create_home_with_fake_cli("exec yes");
    let mut child = build_run_command(&home).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), output.stderr), (Some(libc::SIGPIPE), Vec::new()));
}

#[cfg(target_os = "linux")]
#[test]
fn write_error_is_reported_and_fails_the_run() {
    let cases = [("echo hi", 1), ("exec seq 100000", 1), ("echo hi; exit 3", 3)];
    check_cases(cases.map(|case| (case.0, case)), |(script, expected_status)| {
        let home = create_home_with_fake_cli(script);
        let full_device = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = run_command(build_run_command(&home).stdout(full_device));
        assert_status_and_stderr(&output, expected_status, &["could not write", "No space left on device"]);
    });
}

#[test]
fn background_process_that_keeps_stdout_does_not_block_the_exit() {
    let home = create_home_with_fake_cli("(while [ -d bin ]; do sleep 0.1; done) & echo done");
    assert_eq!(run_command_ok(&mut build_run_command(&home)), "done\n");
}

#[test]
fn signal_from_the_parent_is_forwarded_unless_it_is_ignored() {
    let home = create_home_with_fake_cli(&format!("trap 'exit 7' USR1; {WAIT_SCRIPT}"));
    let mut command = home.build_command_with_fakes("nohup", &[BINARY, "run", "--no-tmux", "--name", "pear"]);
    let mut child = ChildGuard(command.stdout(Stdio::null()).spawn().unwrap());
    let pid = home.wait_for_file("pid");
    let session = home.fetch_info("pear");
    assert_eq!((&session["state"], session.to_string().contains("tmux attach")), (&json!("live"), false));
    send_signal(&pid, Signal::HUP);
    send_signal(&pid, Signal::USR1);
    assert_eq!(child.0.wait().unwrap().code(), Some(7));
}

#[test]
fn killed_run_is_not_mistaken_for_a_tmux_session_of_its_name() {
    let home = create_home_with_fake_cli("kill -KILL $PPID");
    home.run_tmux(&["new-session", "-d", "-s", "pear", "sleep 600"]);
    home.ingest();
    build_run_command(&home).output().unwrap();
    assert_eq!(home.fetch_info("pear")["state"], "archived");
}

/// Starts `script` under `run --no-tmux` from an interactive shell, in a tmux pane that serves as its terminal.
fn start_in_terminal(script: &str) -> Home {
    let home = create_home_with_fake_cli(script);
    let shell = "bash --norc --noprofile";
    home.run_tmux(&["new-session", "-d", "-x", "90", "-y", "30", "-s", "terminal", shell]);
    let line = r#"stty -g > modes; "$XA" run --no-tmux --name pear; echo $? > status; stty -g > later-modes"#;
    home.run_tmux(&["send-keys", line, "Enter"]);
    home
}

#[test]
fn terminal_passes_on_keys_and_its_size_and_is_restored() {
    let script = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] || exit 1
        trap 'exit 9' INT; stty size > size; read -r line; echo \"got $line\"
        trap 'stty size > later-size' WINCH";
    let home = start_in_terminal(&format!("{script}\n{WAIT_SCRIPT}"));
    assert_contains(&home.wait_for_file("size"), " 90");
    home.run_tmux(&["send-keys", "quince", "Enter"]);
    home.wait_for_file("pid");
    home.run_tmux(&["resize-window", "-x", "70"]);
    assert_contains(&home.wait_for_file("later-size"), " 70");
    home.run_tmux(&["send-keys", "C-c"]);
    assert_eq!(home.wait_for_file("status"), "9");
    assert_eq!(home.wait_for_file("later-modes"), home.wait_for_file("modes"));
    assert_contains(&home.run_tmux(&["capture-pane", "-p", "-S", "-"]), "\ngot quince");
    assert_contains(&home.run_ok(&["show", "pear", "--screen"]), "got quince");
}

#[test]
fn stopped_command_returns_to_the_shell_and_continues() {
    let home = start_in_terminal("kill -STOP $$; echo > continued");
    assert_eq!(home.wait_for_file("status"), (128 + libc::SIGSTOP).to_string());
    home.run_tmux(&["send-keys", "fg; echo $? > final-status", "Enter"]);
    assert_eq!(home.wait_for_file("final-status"), "0");
    assert!(home.path().join("continued").exists());
}

#[test]
fn lost_terminal_is_recorded() {
    let home = start_in_terminal(WAIT_SCRIPT);
    home.wait_for_file("pid");
    home.run_tmux(&["kill-server"]);
    assert_json_includes(home.wait_for_ending("pear"), json!({"ended_by": "terminal_lost"}));
    home.wait_until_no_process("--no-tmux");
}

//! `run`, with shell scripts instead of Claude Code.

use std::fs;

use crate::support::*;

const WAIT_SCRIPT: &str = "echo $$ > pid; while :; do sleep 0.05; done";

fn create_home_with_fake_cli(script: &str) -> Home {
    let home = Home::with_ingested_log(&[]);
    home.write_script("claude", &format!("ulimit -c 0\n{script}"));
    home.start_tmux();
    home
}

/// Starts `script` as the detached session `pear`. Returns the home and the script's pid.
fn start_detached(script: &str) -> (Home, String) {
    let home = create_home_with_fake_cli(script);
    run_command_ok(&mut home.build_command_with_fakes(BINARY, &["run", "--detach", "--name", "pear"]));
    let pid = home.wait_for_file("pid");
    (home, pid)
}

#[test]
fn run_retries_when_tmux_server_is_exiting() {
    let home = create_home_with_fake_cli("exit 0");
    let fail_once = "[ -e left ] || { touch left; echo 'server exited unexpectedly' >&2; exit 1; }";
    home.write_script("tmux", &format!("{fail_once}\nPATH=${{PATH#*:}} exec tmux \"$@\""));
    run_command_ok(&mut home.build_command_with_fakes(BINARY, &["run"]));
    assert!(home.path().join("left").exists() && home.read_events("exited").len() == 1);
}

#[test]
fn run_exits_with_command_status() {
    let cases = [
        ("exit 0", 0, "orderly"),
        ("echo 'unknown option'; exit 3", 3, "startup_failure"),
        ("exec no-such-program", 127, "startup_failure"),
        ("kill -TERM $$", 143, "signal"),
        ("kill -KILL $$", 137, "killed"),
        ("kill -SEGV $$", 139, "crash"),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(script, status, ended_by)| {
        let home = create_home_with_fake_cli(script);
        assert_eq!(
            run_command(&mut home.build_command_with_fakes(BINARY, &["run", "--name", "pear"])).status,
            Some(status)
        );
        assert_json_includes(
            home.wait_for_ending("pear"),
            json!({"exit_status": status, "ended_by": ended_by}),
        );
        assert_eq!((home.read_events("gone").len(), home.list_sessions().len()), (1, 1));
    });
}

#[test]
fn missing_command_is_reported() {
    let output = create_home_with_fake_cli("").run(&["run", "--", "no-such-program"]);
    assert_eq!(output.status, Some(127));
    assert_contains_all(&(output.stdout + &output.stderr), &["no-such-program"]);
}

#[test]
fn pane_has_all_output_and_exit_event_has_measurements() {
    let home = create_home_with_fake_cli("printf first; seq 20000; printf last");
    assert_contains_all(
        &run_command_ok(&mut home.build_command_with_fakes(BINARY, &["run", "--name", "pear"])),
        &["last"],
    );
    let numbers: String = (1..=20_000).map(|number| format!("{number}\r\n")).collect();
    home.wait_for_ending("pear");
    wait_until("the last byte", || home.run_ok(&["show", "pear", "--pane"]).ends_with("last"));
    assert!(home.run_ok(&["show", "pear", "--pane"]) == format!("first{numbers}last"));
    let exit = &home.read_events("exited")[0]["exit"];
    assert!(exit["peak_memory"].as_u64() > Some(100_000) && exit["size"]["columns"] == 80, "{exit}");
}

#[test]
fn signals_sent_to_the_pane_reach_the_command() {
    check_cases(
        [(Signal::TERM, 143), (Signal::HUP, 129), (Signal::INT, 130)].map(|case| (case.1, case)),
        |(signal, status)| {
            let (home, _) = start_detached(WAIT_SCRIPT);
            send_signal(&home.run_tmux(&["list-panes", "-aF", "#{pane_pid}"]), signal);
            assert_json_includes(
                home.wait_for_ending("pear"),
                json!({"exit_status": status, "ended_by": "signal"}),
            );
        },
    );
}

#[test]
fn killing_tmux_ends_session_as_terminal_lost() {
    check_cases(["kill-session", "kill-server"].map(|subcommand| (subcommand, subcommand)), |subcommand| {
        let (home, _) = start_detached(&format!("trap 'exit 0' HUP; {WAIT_SCRIPT}"));
        home.run_tmux(&[subcommand]);
        assert_json_includes(
            home.wait_for_ending("pear"),
            json!({"ended_by": "terminal_lost", "reason": "abrupt"}),
        );
    });
}

#[test]
fn ctrl_c_arrives_once_and_ctrl_z_does_not_hang() {
    let (home, pid) = start_detached(&format!(
        "trap 'echo >> int' INT; trap 'echo > cont' CONT; trap 'exit 7' USR1; {WAIT_SCRIPT}"
    ));
    home.run_tmux(&["send-keys", "C-c"]);
    home.wait_for_file("int");
    home.run_tmux(&["send-keys", "C-z"]);
    send_signal(&pid, Signal::STOP);
    home.wait_for_file("cont");
    assert_json_includes(home.fetch_info("pear"), json!({"state": "live"}));
    send_signal(&pid, Signal::USR1);
    assert_json_includes(home.wait_for_ending("pear"), json!({"exit_status": 7}));
    assert_eq!(home.read_file_or_empty("int"), "\n");
}

#[test]
fn killed_supervisor_still_yields_verdict() {
    let (home, _) = start_detached(WAIT_SCRIPT);
    send_signal(&home.run_tmux(&["list-panes", "-aF", "#{pane_pid}"]), Signal::KILL);
    assert_json_includes(home.wait_for_ending("pear"), json!({"reason": "abrupt", "exit_status": null}));
}

#[test]
fn names_directories_and_arguments_are_not_interpreted() {
    let texts = [
        "a b",
        "it's \"x\"",
        "end;",
        "#{pid} #(touch${IFS}x) #S",
        "$(touch x)`touch x`",
        "100%d",
        "n\u{e8}fle\\",
        "-t",
        "~",
    ];
    let home = create_home_with_fake_cli(r#"printf '%s\n' "$(pwd -P)" "$@" > "$HOME/arguments"; echo shown"#);
    check_cases(texts.map(|text| (text, text)), |text| {
        let directory = home.path().canonicalize().unwrap().join(text);
        fs::create_dir(&directory).unwrap();
        let state = format!("--state-dir={}/state", directory.display());
        let mut run = home.build_command_with_fakes(
            BINARY,
            &["run", &state, &format!("--name={text}"), "--", "claude", text, "", ";"],
        );
        run_command_ok(run.current_dir(&directory).env("TMPDIR", &directory));
        assert_eq!(home.read_file_or_empty("arguments"), format!("{}\n{text}\n\n;\n", directory.display()));
        let row = home.run_json_when_fresh(&["query", &state]).remove(0);
        wait_until("the pane", || {
            home.run_ok(&["show", &state, expect_str(&row["id"]), "--pane"]).contains("shown")
        });
        // tmux itself puts a backslash before some characters of a name.
        assert_eq!(expect_str(&row["name"]).replace('\\', ""), text.replace('\\', ""));
        assert_json_includes(row, json!({"cwd": directory}));
        assert!(!directory.join("x").exists() && !home.path().join("x").exists());
    });
}

#[test]
fn caller_environment_reaches_command_but_not_log() {
    let home = create_home_with_fake_cli("env > env");
    home.run_tmux(&["set-environment", "-g", "STALE", "from the server"]);
    run_command_ok(
        home.build_command_with_fakes(BINARY, &["run"]).env("TOKEN", "hunter2").env("TERM", "outer"),
    );
    let environment = home.read_file_or_empty("env");
    assert_contains_all(&environment, &["TOKEN=hunter2", "TMUX_PANE=%"]);
    assert!(!environment.contains("STALE") && !environment.contains("TERM=outer"));
    assert!(!home.read_log().contains("hunter2"));
}

/// Starts `command` on a terminal outside this home's tmux. The terminal is a pane of the returned home's
/// server.
fn start_on_terminal(home: &Home, command: &str) -> Home {
    let terminal = Home::new();
    home.write_script("typed", &format!("unset TMUX TMUX_PANE; export TMUX_TMPDIR=$HOME; {command}"));
    terminal.start_tmux();
    let variables = home.build_command_with_fakes("typed", &[]);
    let variables =
        variables.get_envs().map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()));
    let variables: Vec<String> = variables.collect();
    let mut arguments = vec!["new-session", "-d", "-x", "132", "-c", home.path().to_str().unwrap(), "env"];
    arguments.extend(variables.iter().map(String::as_str).chain(["typed"]));
    terminal.run_tmux(&arguments);
    terminal
}

fn wait_until_attached(home: &Home, name: &str) {
    let list_attached = || home.run_tmux(&["list-sessions", "-F", "#{?session_attached,#{session_name},}"]);
    wait_until("the client", || list_attached().trim() == name);
}

#[test]
fn run_on_terminal_attaches_and_forwards_keys_and_status() {
    let home = create_home_with_fake_cli(r#"read line; exit "$line""#);
    let terminal = start_on_terminal(&home, r#""$XA" run --name pear; echo $? > status"#);
    wait_until_attached(&home, "pear");
    terminal.run_tmux(&["send-keys", "42", "Enter"]);
    assert_eq!(home.wait_for_file("status"), "42");
    assert_json_includes(home.read_events("exited"), json!([{"exit": {"size": {"columns": 132}}}]));
}

#[test]
fn run_inside_tmux_switches_client_and_returns() {
    let home = create_home_with_fake_cli("read line");
    home.run_tmux(&["new-session", "-d", "-s", "outer", r#"read line; "$XA" run --name pear; read line"#]);
    let terminal = start_on_terminal(&home, "tmux attach -t outer");
    for session in ["outer", "pear"] {
        wait_until_attached(&home, session);
        terminal.run_tmux(&["send-keys", "Enter"]);
    }
    wait_until_attached(&home, "outer");
    assert_json_includes(home.wait_for_ending("pear"), json!({"exit_status": 0}));
}

#[test]
fn failed_start_logs_nothing() {
    let (home, _) = start_detached(WAIT_SCRIPT);
    assert_status_and_stderr(&home.run(&["run", "--name", "pear", "--", "true"]), 1, &["pear"]);
    assert_status_and_stderr(
        &run_command(home.build_cli_command(&["run", "--detach"]).env("PATH", home.path().join("bin"))),
        1,
        &["tmux", "not installed"],
    );
    assert_json_includes(home.list_sessions(), json!([{"name": "pear", "state": "live"}]));
}

#[test]
fn running_session_marked_gone_by_xa_is_live_from_any_socket() {
    let ((home, _), elsewhere) = (start_detached(WAIT_SCRIPT), Home::new());
    home.append_events(&[merge_json(
        build_gone_event(&home.list_session_ids()[0], "abrupt"),
        json!({"ts": xa_archive::now()}),
    )]);
    run_command_ok(home.build_cli_command(&["ingest"]).env("TMUX_TMPDIR", elsewhere.path()));
    assert_json_includes(home.run_json(&["query", "--no-refresh"]), json!([{"state": "live"}]));
}

#[test]
fn run_starts_tmux_server_if_needed() {
    let home = Home::new();
    for status in 0..8 {
        assert_status_and_stderr(
            &home.run(&["run", "--name", "pear", "--", "sh", "-c", &format!("exit {status}")]),
            status,
            &[],
        );
    }
}

#[test]
fn parent_agent_environment_reaches_neither_command_nor_new_server() {
    let home = Home::new();
    home.write_script("claude", &format!("env > env; {WAIT_SCRIPT}"));
    let agent_variables =
        ["CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_PID"];
    let mut run = home.build_command_with_fakes(BINARY, &["run", "--detach"]);
    run_command_ok(run.envs(agent_variables.map(|name| (name, "1"))).env("CLAUDE_CODE_USE_BEDROCK", "1"));
    home.wait_for_file("pid");
    for environment in [home.read_file_or_empty("env"), home.run_tmux(&["show-environment", "-g"])] {
        assert_contains_all(&environment, &["CLAUDE_CODE_USE_BEDROCK=1"]);
        assert!(!agent_variables.iter().any(|name| environment.contains(name)), "{environment}");
    }
}

#[test]
fn detached_session_survives_destroy_unattached_options() {
    let options = ["set -g destroy-unattached on", "set -s exit-unattached on"];
    check_cases(options.map(|option| (option, option)), |option| {
        let home = Home::with_ingested_log(&[]);
        write_file(&home.path().join(".tmux.conf"), format!("{option}\n"));
        home.write_script("claude", &format!("trap 'exit 7' USR1; {WAIT_SCRIPT}"));
        run_command_ok(&mut home.build_command_with_fakes(BINARY, &["run", "--detach", "--name", "pear"]));
        let pid = home.wait_for_file("pid");
        assert_json_includes(home.fetch_info("pear"), json!({"state": "live"}));
        send_signal(&pid, Signal::USR1);
        assert_json_includes(home.wait_for_ending("pear"), json!({"exit_status": 7}));
    });
}

#[test]
fn run_attaches_nested_when_switching_would_destroy_outer_session() {
    let home = create_home_with_fake_cli(r#"read line; exit "$line""#);
    let shell = r#"read line; "$XA" run --name pear; echo $? > status; read line"#;
    home.run_tmux(&["new-session", "-d", "-s", "outer", shell]);
    let terminal = start_on_terminal(&home, "tmux attach -t outer");
    wait_until_attached(&home, "outer");
    home.run_tmux(&["set-option", "-g", "destroy-unattached", "on"]);
    terminal.run_tmux(&["send-keys", "Enter"]);
    wait_until_attached(&home, "outer\npear");
    terminal.run_tmux(&["send-keys", "42", "Enter"]);
    assert_eq!(home.wait_for_file("status"), "42");
    wait_until_attached(&home, "outer");
}

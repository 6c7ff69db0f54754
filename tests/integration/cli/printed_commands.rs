//! No id, host name or directory becomes an option or shell syntax in a printed command.

use crate::support::*;

const OPTION_ID: &str = "--dangerously-skip-permissions";

/// Writes conversation `id` in `cwd`, with a subagent whose id is `--raw`.
fn write_conversation(home: &Home, id: &str, cwd: &str) {
    let mut transcript = build_transcript(1, "alder");
    transcript.id = id.into();
    for entry in &mut transcript.entries {
        (entry["sessionId"], entry["cwd"]) = (json!(id), json!(cwd));
    }
    write_file(
        &home.get_sidecar_path(id, "subagents/agent---raw.jsonl"),
        build_subagent_jsonl(&transcript, 2, "birch"),
    );
    transcript.save(home);
}

/// Returns the first `xa-archive SUBCOMMAND` in `output`, up to a backtick or the end of its line.
#[track_caller]
fn find_command<'a>(output: &'a str, subcommand: &str) -> &'a str {
    let start = output.find(&format!("xa-archive {subcommand} ")).expect(output);
    output[start..].split(['`', '\n']).next().unwrap()
}

/// Runs `command` in a shell, and returns its stdout.
#[track_caller]
fn run_in_shell(home: &Home, command: &str) -> String {
    let command = command.replacen("xa-archive", "\"$0\"", 1);
    run_command_ok(home.build_command("/bin/sh").args(["-c", &command, BINARY]))
}

#[test]
fn printed_show_commands_open_the_conversation() {
    for (host, id) in [("local", OPTION_ID), ("local", "two words; false"), ("-laptop", OPTION_ID)] {
        let (home, laptop) = (Home::new(), Home::new());
        if host == "local" {
            write_conversation(&home, id, "/");
            home.ingest();
        } else {
            write_conversation(&laptop, id, "/");
            home.run_ok(&["ingest", &format!("--from={host}={}", laptop.claude_dir.display())]);
        }
        let brief = home.run_ok(&["show", "--brief", "--", id]);
        let outputs =
            [(home.run_ok(&["search", "alder"]), "alder"), (home.run_ok(&["search", "birch"]), "birch")];
        for (output, expected) in outputs.into_iter().chain([(brief, "alder")]) {
            assert_contains(&run_in_shell(&home, find_command(&output, "show")), expected);
        }
        let info = home.run_ok(&["info", "--", id]);
        if id == OPTION_ID {
            let dry_run = run_in_shell(&home, &format!("{} --dry-run --in /", find_command(&info, "resume")));
            assert_contains(&dry_run, "claude 'Take over the work of conversation");
        }
    }
}

#[test]
fn subagent_hint_opens_the_subagent() {
    let home = Home::new();
    write_conversation(&home, OPTION_ID, "/");
    write_file(&home.get_transcript_path(OPTION_ID), "");
    let output = home.ingest().run_ok(&["show", "--", OPTION_ID]);
    assert_contains(&run_in_shell(&home, find_command(&output, "show")), "birch");
}

#[test]
fn option_like_id_is_never_passed_to_the_agent() {
    let home = Home::new();
    write_conversation(&home, OPTION_ID, "/");
    home.ingest();
    let expected = format!("cd / && xa-archive resume local:{OPTION_ID} --fresh");
    let selector = format!("local:{OPTION_ID}");
    let commands: [&[&str]; 4] = [
        &["info", &selector],
        &["info", &selector, "--json"],
        &["export", "--format", "markdown"],
        &["report", "-o", "-"],
    ];
    for arguments in commands {
        assert_contains(&home.run_ok(arguments).replace("\\u0026", "&"), &expected);
    }
    assert_contains(&home.run_failing(&["resume", &selector, "--dry-run"]), "not a valid conversation id");
}

#[test]
fn option_like_directory_is_printed_as_a_path() {
    let (home, id) = (Home::new(), TranscriptBuilder::new(1).id);
    write_conversation(&home, &id, "-P");
    assert_contains(&home.ingest().run_ok(&["info", &id]), "cd ./-P && ");
}

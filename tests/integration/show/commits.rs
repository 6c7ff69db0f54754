//! Commits and the files that shell commands change.

use crate::support::*;

const BACKGROUND_OUTPUT: &str =
    "Command running in background with ID: b7k2. Output is being written to: /tmp/b7k2.output";

fn list_commits(home: &Home) -> Vec<String> {
    home.query_rows("SELECT coalesce(sha, '-'), subject FROM commits ORDER BY ts, sha")
}

#[test]
fn commit_is_recorded_only_from_a_successful_command() {
    type Calls<'a> = &'a [(&'a str, &'a str, bool)];
    let quiet = "git commit -q -m 'Fix it'";
    let cases: [(Calls, &[&str]); 16] = [
        (&[("git merge --no-ff f -m 'Merge f'", "Merge made by the 'ort' strategy.", false)], &["-|Merge f"]),
        (
            &[("git commit -q -m 'Fix it' && git log --oneline -2", "47f9cb5 Fix it\n1111111 Older", false)],
            &["47f9cb5|Fix it"],
        ),
        (
            &[(
                "cd a && timeout 9 git -C b commit -qam \"$(cat <<'EOF'\nFix it\n\nBody\nEOF\n)\"",
                "",
                false,
            )],
            &["-|Fix it"],
        ),
        (&[("git commit -q -F - <<'EOF' 2>&1 | tail -1\nFix it\nEOF", "", false)], &["-|Fix it"]),
        (
            &[
                (quiet, "", false),
                ("git log --oneline", "2222222 Revert \"Fix it\"\n47f9cb5 (HEAD -> main) Fix it", false),
            ],
            &["47f9cb5|Fix it"],
        ),
        (
            &[
                (quiet, "", false),
                ("git log -1", "commit 47f9cb5a0\nAuthor: A\nDate: B\n\n    Fix it\n", false),
            ],
            &["47f9cb5a0|Fix it"],
        ),
        (
            &[("git commit -q --amend --no-edit; git log --oneline -1", "47f9cb5 Fix it", false)],
            &["47f9cb5|Fix it"],
        ),
        (&[("tool commit 'Fix it'; git log --oneline -1", "47f9cb5 Fix it", false)], &["47f9cb5|Fix it"]),
        (
            &[(quiet, BACKGROUND_OUTPUT, false), ("cat /tmp/b7k2.output", "[main 47f9cb5] Fix it", false)],
            &["47f9cb5|Fix it"],
        ),
        (
            &[(quiet, "Exit code 1", true), ("git commit -m 'Fix it'", "[main 47f9cb5] Fix it", false)],
            &["47f9cb5|Fix it"],
        ),
        (&[(quiet, BACKGROUND_OUTPUT, false)], &[]),
        (&[(quiet, "Exit code 1\nhusky - pre-commit script failed", true)], &[]),
        (&[("git commit -m 'Fix it' | tail -1", "nothing to commit, working tree clean", false)], &[]),
        (&[("git commit -q -m 'Fix it'; git log --oneline -1", "1111111 Older", false)], &[]),
        (
            &[(
                "echo \"git commit -m 'Fix it'\"; cat <<EOF\ngit commit -m Two\nEOF",
                "[main 47f9cb5] Fix it",
                false,
            )],
            &[],
        ),
        (&[("git commit --dry-run -m 'Fix it'; tool commit 'Fix it'", "", false)], &[]),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(calls, expected)| {
        let home = Home::new();
        let mut transcript = TranscriptBuilder::new(1).prompt("Commit it");
        // Each line is ingested by itself, so the state must survive in the checkpoint.
        for (command, output, is_error) in calls {
            transcript = transcript.bash(command).save(&home);
            home.ingest();
            transcript = transcript.tool_result(output, *is_error).save(&home);
        }
        assert_eq!(list_commits(home.ingest()), expected);
    });
}

#[test]
fn polled_commit_is_recorded_when_it_succeeds() {
    for (exit_code, expected) in [(0, &["-|Fix it"][..]), (1, &[])] {
        let home = Home::new();
        Rollout::new(1)
            .begin_turn()
            .prompt("Commit it")
            .tool_call("call_1", "exec_command", json!({"cmd": "git commit -q -m 'Fix it'"}))
            .tool_output("call_1", "Chunk ID: a\nProcess running with session ID 7\nOutput:\n")
            .tool_call("call_2", "write_stdin", json!({"session_id": 7, "chars": ""}))
            .tool_output("call_2", &format!("Chunk ID: b\nProcess exited with code {exit_code}\nOutput:\n"))
            .save(&home);
        assert_eq!(list_commits(home.ingest()), expected);
    }
}

#[test]
fn hash_of_any_length_names_its_session() {
    let committing = TranscriptBuilder::new(1)
        .prompt("Go")
        .bash("git commit -m Fix")
        .tool_result("[main 47f9cb5] Fix", false);
    let home = archive_transcripts([committing, TranscriptBuilder::new(2).prompt("Other")]);
    for sha in ["47f9", "47F9CB5", "47f9cb5a0a9004c81a45de88f68cc7ef62744c63"] {
        assert_eq!(home.fetch_info(sha)["id"], FIRST_ID);
        assert_eq!(get_string_column(&home.run_json(&["query", &format!("commit={sha}")]), "id"), [FIRST_ID]);
    }
    assert_eq!(
        home.run_json(&["search", "47f9cb5a0a9004c81a45de88f68cc7ef62744c63"])[0]["conversation_id"],
        FIRST_ID
    );
    assert_eq!(home.run_json(&["query", "commit=47f9cb6"]).len(), 0);
    home.run_failing(&["info", "47f9cb6a"]);
}

#[test]
fn repository_links_a_quiet_commit_without_running_its_programs() {
    let home = Home::new();
    let repository = home.path().join("shop");
    write_file(&repository.join("a.txt"), "one\ntwo\n");
    let git = |arguments: &str| {
        let mut command = home.build_command("git");
        command.current_dir(&repository).env("GIT_AUTHOR_DATE", format!("{T0} +0000"));
        run_command_ok(
            command
                .args(["-c", "user.name=A", "-c", "user.email=a@example.com"])
                .args(shlex::split(arguments).unwrap()),
        )
    };
    for arguments in ["init -q", "add a.txt", "commit -q -m 'Add two'"] {
        git(arguments);
    }
    let sha = git("rev-parse HEAD").trim().to_owned();
    for key in ["core.fsmonitor", "filter.x.clean", "diff.x.textconv", "gpg.program"] {
        git(&format!("config {key} 'touch ran; cat'"));
    }
    write_file(&repository.join(".git/info/attributes"), "* filter=x diff=x\n");
    write_file(&repository.join("a.txt"), "zero\none\ntwo\n");
    let mut transcript =
        TranscriptBuilder::new(1).prompt("Go").bash("git commit -q -m 'Add two'").tool_result("", false);
    for entry in &mut transcript.entries {
        entry["cwd"] = json!(repository);
    }
    transcript.save(&home);
    home.ingest();
    let before = read_tree(&repository);
    let run = |arguments: &[&str]| run_command(home.build_cli_command(arguments).current_dir(&repository));
    assert_contains_all(&run(&["info", &sha]).stdout, &[FIRST_ID, &format!("{} Add two", &sha[..12])]);
    assert_contains(&run(&["file", "a.txt:3"]).stdout, "Committed by session 00000001");
    assert_eq!(run(&["file", "a.txt:1"]).stdout, "", "an uncommitted line has no commit");
    assert_trees_equal(&read_tree(&repository), &before);
}

#[test]
fn files_that_shell_commands_change_are_listed_as_inferred() {
    let transcript = TranscriptBuilder::new(1).prompt("Go").bash("sed -i s/a/b/ b.py").tool_result("", false);
    let home =
        archive_transcripts([transcript.bash("rm c.py").tool_result("Exit code 1", true).reply("Done.")]);
    assert_contains(
        &home.run_ok(&["info", FIRST_ID]),
        "1 file: b.py (inferred); shell commands may have changed more",
    );
    assert_contains(
        &home.run_ok(&["show", FIRST_ID, "--diff"]),
        "# b.py: a shell command probably changed it",
    );
    assert_contains_all(
        &home.run_ok(&["show", FIRST_ID, "--brief"]),
        &["- b.py", "shell commands may have changed more"],
    );
}

#[test]
fn patch_that_is_sent_through_the_shell_is_read() {
    let home = Home::new();
    let script = "cd lib && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a.py\n+LIMIT = 5\n*** End Patch\nEOF\n";
    Rollout::new(1)
        .begin_turn()
        .prompt("Go")
        .tool_call("call_1", "shell", json!({"command": ["bash", "-lc", script], "workdir": "/work/shop"}))
        .tool_output("call_1", "Exit code: 0\nOutput:\nSuccess.")
        .save(&home);
    assert_eq!(
        home.ingest().run_ok(&["file", "/work/shop/lib/a.py", "--version", "1", "--inexact"]),
        "LIMIT = 5\n"
    );
}

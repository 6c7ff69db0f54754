//! `resume`, with a shell script instead of Claude Code.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

fn create_home_with_fake_cli() -> Home {
    let home = Home::new();
    home.write_script("claude", r#"printf '%s\n' "$*" > arguments; read line"#);
    home.start_tmux();
    home
}

/// Archives the killed session `s{number}`. Returns its transcript and its initial working directory.
fn archive_ended_session(home: &Home, number: u32, is_finished: bool) -> (TranscriptBuilder, PathBuf) {
    let directory = home.path().join(format!("it's #{number}"));
    fs::create_dir(&directory).unwrap();
    let builder = TranscriptBuilder::new(number)
        .entry(json!({"type": "user", "cwd": directory, "message": {"content": "Prune"}}));
    let builder = if is_finished { builder.reply("Pruned.") } else { builder.bash("./prune") };
    let transcript =
        xa_archive::ArchivePaths::new(&home.claude_dir).transcript(directory.to_str().unwrap(), &builder.id);
    write_file(&transcript.unwrap(), builder.to_jsonl());
    let id = format!("s{number}");
    home.append_events(&[build_created_event(&id, "pear", 0.0), build_url_acquired_event(&id, &builder.id)]);
    home.write_pane(&id, TUI_START);
    home.ingest();
    (builder, directory)
}

fn run_resume(home: &Home, arguments: &[&str]) -> CommandOutput {
    run_command(home.build_command_with_fakes(BINARY, &["resume"]).args(arguments))
}

#[test]
fn resume_restores_files_starts_in_first_directory_and_links_sessions() {
    let home = create_home_with_fake_cli();
    let (transcript, _) = archive_ended_session(&home, 1, false);
    let source_files = read_tree(&home.claude_dir);
    fs::remove_dir_all(home.claude_dir.join("projects")).unwrap();
    home.assert_snapshot("resume_dry_run", 0, &["resume", "s1", "--dry-run"]);
    assert!(read_tree(&home.claude_dir).is_empty() && home.read_events("created").len() == 1);

    let new = run_resume(&home, &["s1", "--detach", "--", "--model", "opus"]).stdout;
    assert_eq!(home.wait_for_file("it's #1/arguments"), format!("--resume {} --model opus", transcript.id));
    assert_eq!(read_tree(&home.claude_dir), source_files);
    assert_json_includes(
        home.fetch_info(new.trim()),
        json!({"state": "live", "continues": "s1", "claude_session_id": transcript.id}),
    );
    assert_json_includes(home.fetch_info("s1"), json!({"state": "archived", "ended_by": "killed"}));
    assert_status_and_stderr(&run_resume(&home, &["s1", "--detach"]), 1, &["running"]);
}

#[test]
fn resume_all_starts_each_match_once() {
    let home = create_home_with_fake_cli();
    let sessions = [1, 2, 3].map(|number| archive_ended_session(&home, number, number == 3));
    assert_eq!(run_resume(&home, &["--all", "unfinished", "--dry-run"]).stdout.lines().count(), 2);
    assert_eq!(home.run_tmux(&["list-sessions"]), "");
    for _ in 0..2 {
        assert_status_and_stderr(&run_resume(&home, &["--all", "unfinished"]), 0, &[]);
        assert_eq!(home.run_tmux(&["list-sessions"]).lines().count(), 2);
    }
    for (number, (transcript, _)) in (1..=2).zip(&sessions) {
        assert_contains_all(&home.wait_for_file(&format!("it's #{number}/arguments")), &[&transcript.id]);
    }
}

#[test]
fn resume_all_skips_conversation_continued_by_later_session() {
    let home = create_home_with_fake_cli();
    let (transcript, _) = archive_ended_session(&home, 1, false);
    assert_eq!(run_resume(&home, &["--all", "id=s1", "--dry-run"]).stdout.lines().count(), 1);
    home.append_events(&[
        build_created_event("later", "plum", 500.0),
        build_url_acquired_event("later", &transcript.id),
    ]);
    assert_eq!(run_resume(&home, &["--all", "id=s1", "--dry-run"]).stdout, "");
    assert_json_includes(home.fetch_info("s1"), json!({"continued_by": "later"}));
}

#[test]
fn resume_without_prompt_keeps_session_unfinished() {
    let home = create_home_with_fake_cli();
    let (transcript, _) = archive_ended_session(&home, 1, false);
    let killed = json!({"ts": T0 + 510.0, "event": "exited", "session": "later", "exit": {"signal": 9}});
    home.append_events(&[
        build_created_event("later", "plum", 500.0),
        build_url_acquired_event("later", &transcript.id),
        killed,
    ]);
    home.assert_snapshot("resume_all_dry_run", 0, &["resume", "--all", "unfinished", "--dry-run"]);
}

#[test]
fn deleted_side_files_are_restored_beside_existing_transcript() {
    let home = create_home_with_fake_cli();
    let (builder, directory) = archive_ended_session(&home, 1, false);
    let transcript =
        xa_archive::ArchivePaths::new(&home.claude_dir).transcript(directory.to_str().unwrap(), &builder.id);
    let spilled = transcript.unwrap().with_extension("").join("tool-results/out.txt");
    write_file(&spilled, "pears");
    home.ingest();
    fs::remove_file(&spilled).unwrap();
    assert_status_and_stderr(&run_resume(&home, &["s1", "--detach"]), 0, &[]);
    assert_eq!(fs::read_to_string(spilled).unwrap(), "pears");
}

#[test]
fn missing_directory_does_not_abort_other_sessions() {
    let home = create_home_with_fake_cli();
    fs::remove_dir(archive_ended_session(&home, 1, false).1).unwrap();
    archive_ended_session(&home, 2, false);
    assert_status_and_stderr(&run_resume(&home, &["--all", "unfinished"]), 1, &["s1", "missing"]);
    home.wait_for_file("it's #2/arguments");
}

#[test]
fn resume_without_tmux_runs_in_foreground() {
    let home = create_home_with_fake_cli();
    let (transcript, _) = archive_ended_session(&home, 1, true);
    run_command(home.build_cli_command(&["resume", "s1"]).env("PATH", home.path().join("bin")));
    assert_contains_all(&home.read_file_or_empty("it's #1/arguments"), &[&transcript.id]);
}

#[test]
fn foreground_resume_clears_parent_agent_environment() {
    let home = create_home_with_fake_cli();
    archive_ended_session(&home, 1, true);
    home.write_script("claude", r#"echo "[$CLAUDE_CODE_CHILD_SESSION]""#);
    let mut resume = home.build_cli_command(&["resume", "s1"]);
    resume.env("PATH", home.path().join("bin")).env("CLAUDE_CODE_CHILD_SESSION", "1");
    assert_eq!(run_command_ok(&mut resume), "[]\n");
}

#[test]
fn fresh_resume_passes_brief_in_private_file_and_links_sessions() {
    let home = create_home_with_fake_cli();
    let (transcript, _) = archive_ended_session(&home, 1, false);
    let briefs = home.state_dir.join("briefs");
    assert_status_and_stderr(&run_resume(&home, &["s1", "--fresh", "--dry-run"]), 0, &[]);
    assert!(!briefs.exists());

    let new = run_resume(&home, &["s1", "--fresh", "--detach", "--", "--model", "opus"]).stdout;
    let arguments = home.wait_for_file("it's #1/arguments");
    assert!(
        arguments.ends_with("--model opus")
            && !arguments.contains("Prune")
            && !arguments.contains("--resume")
    );
    let file = arguments.split('"').nth(1).unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), home.run_ok(&["show", "s1", "--brief"]));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(file).unwrap()) & 0o077, 0);
    assert_json_includes(home.fetch_info(new.trim()), json!({"continues": "s1", "claude_session_id": null}));
    assert_json_includes(home.fetch_info("s1"), json!({"continued_by": new.trim()}));
    assert_eq!(run_resume(&home, &["--all", "id=s1", "--dry-run"]).stdout, "");

    let next = TranscriptBuilder::new(2).prompt(&arguments).reply("On it.").save(&home);
    assert_contains_all(&home.run_ok(&["show", &next.id, "--brief"]), &["## Task\n\n> Prune\n"]);
    home.run_ok(&["forget", &transcript.id, "--yes"]);
    assert!(!briefs.exists());
}

#[test]
fn brief_is_masked_only_for_different_agent() {
    let (home, secret) = (create_home_with_fake_cli(), "Zq8vLm2Xw9Rt4Kp7");
    let transcript = TranscriptBuilder::new(1)
        .prompt("Prune")
        .bash("cat .env")
        .tool_result(&format!("DB_PASSWORD={secret}"), false);
    let id = transcript.reply(&format!("I got in with {secret} today.")).save(&home).id;
    home.ingest();
    for (agent, shown) in [("codex", "[redacted:secret]"), ("claude", secret)] {
        home.write_script(agent, &format!(r#"printf '%s\n' "$*" > {agent}.arguments"#));
        assert_status_and_stderr(
            &run_resume(&home, &[&id, "--fresh", "--agent", agent, "--in", ".", "--detach"]),
            0,
            &[],
        );
        let arguments = home.wait_for_file(&format!("{agent}.arguments"));
        let brief = fs::read_to_string(arguments.split('"').nth(1).unwrap()).unwrap();
        assert_contains_all(&brief, &[&format!("I got in with {shown} today.")]);
        assert_eq!(brief.contains(secret), agent == "claude");
        assert!(!arguments.contains("Prune"));
    }
    assert_status_and_stderr(&run_resume(&home, &[&id, "--agent", "codex"]), 2, &["--fresh"]);
    assert_status_and_stderr(
        &run_resume(&home, &[&id, "--fresh", "--agent", "pear"]),
        2,
        &["claude, codex, pi"],
    );
}

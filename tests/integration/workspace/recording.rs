//! How `setup` and `run` turn snapshots on.

use super::*;

#[test]
fn no_snapshots_removes_the_hook_and_records_nothing() {
    let project = Project::new();
    let has_hook =
        || read_hooks(&project.home.claude_dir.join("settings.json")).get("UserPromptSubmit").is_some();
    project.run_ok(&["setup"]);
    assert!(has_hook());
    project.run_ok(&["setup", "--no-snapshots"]);
    project.run_ok(&["setup", "--status-line"]);
    assert!(!has_hook() && !project.run_ok(&["check"]).contains("Snapshots"));
    // A CLI that started earlier still has the hook.
    let id = project.run_session(1, &["echo more >> README"]);
    assert_contains(&project.run_failing(&["undo", &id, "--yes"]), "has no snapshots");
    project.run_ok(&["setup"]);
    assert!(has_hook());
}

#[test]
fn hooks_of_an_earlier_release_pass_check_which_suggests_setup() {
    let project = Project::new();
    project.run_ok(&["setup"]);
    let path = project.home.claude_dir.join("settings.json");
    let mut settings = read_json(&path);
    settings["hooks"].as_object_mut().unwrap().remove("UserPromptSubmit");
    write_file(&path, settings.to_string());
    assert_contains(&project.run_ok(&["check"]), "run `xa-archive setup` to add their hook");
}

#[test]
fn turn_of_an_invisible_process_stays_open_during_an_ingest() {
    let project = Project::new();
    let transcript = TranscriptBuilder::with_age(1, 10.0).prompt("Go").save(&project.home);
    for (event, script) in [("UserPromptSubmit", "rm README"), ("Stop", "true")] {
        let payload = json!({"hook_event_name": event, "session_id": transcript.id, "cwd": project.root});
        assert_silent_success(run_hook(&project.home, &["hook"], payload.to_string()));
        project.home.wait_until_no_process("take-snapshot");
        project.run_ok(&["ingest"]);
        project.run_shell(script);
    }
    assert_eq!(project.list_changed_files(&transcript.id), ["README"]);
}

#[test]
fn run_records_a_command_with_or_without_hooks() {
    let hook_call =
        format!("{HOOK_SHELL_FUNCTION}\nhook SessionStart {FIRST_ID}; hook UserPromptSubmit {FIRST_ID}");
    for (prologue, epilogue) in [("", ""), ("", "kill -KILL $$"), (hook_call.as_str(), "kill -KILL $$")] {
        let project = Project::new();
        let before = project.read_tree();
        let wait_for_snapshot = "while pgrep -f \"take-snapsho[t].*$HOME\" >/dev/null; do sleep 0.05; done";
        let script =
            format!("{prologue}\n{wait_for_snapshot}\necho more >> README; rm src/lib.py\n{epilogue}");
        project.home.write_script("claude", &script);
        project.home.start_tmux();
        run_command(
            project
                .home
                .build_command_with_fakes(BINARY, &["run", "--name", "pear"])
                .current_dir(&project.root),
        );
        project.home.wait_for_ending("pear");
        assert_eq!(project.list_changed_files("pear"), ["README", "src/lib.py"], "{script}");
        assert_eq!(project.home.fetch_info("pear")["snapshot_count"], 1);
        project.run_ok(&["undo", "pear", "--yes"]);
        assert_eq!(project.read_tree(), before);
        project.run_ok(&["forget", "pear", "--yes"]);
        assert_eq!(project.home.list_files_containing("library"), EMPTY);
    }
}

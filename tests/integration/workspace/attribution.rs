//! Changes that may not be the session's.

use std::time::Duration;

use super::*;

#[test]
fn overlapping_sessions_get_only_the_changes_that_their_calls_explain() {
    let project = Project::new();
    let (mut first, mut second) = (project.start_session(1), project.start_session(2));
    first.start_turn();
    second.start_turn();
    first.run_tool("echo first >> src/app.py; echo first >> tool.sh");
    second.run_tool("echo second >> src/lib.py; echo second >> tool.sh; eval 'echo second >> README'");
    first.end_turn();
    second.end_turn();
    let (first, second) = (first.kill(), second.kill());
    assert_eq!(project.list_changed_files(&first), ["README overlap", "src/app.py", "tool.sh overlap"]);
    assert_eq!(project.list_changed_files(&second), ["README overlap", "src/lib.py", "tool.sh overlap"]);
    assert_eq!(project.home.run_json(&["query", "file=README"]).len(), 0);

    assert_contains(&project.run_failing(&["undo", &first, "--yes"]), "README: uncertain (another session");
    assert_eq!(project.run_shell("git diff --name-only"), "README\nsrc/lib.py\ntool.sh\n");
    project.run_ok(&["undo", &first, "README", "--yes"]);
    assert_eq!(project.read_file("README"), "readme\n");
}

#[test]
fn change_after_the_last_call_of_a_killed_turn_is_uncertain() {
    let project = Project::new();
    let mut session = project.start_session(1);
    session.start_turn();
    session.run_tool("eval 'echo agent >> README; rm src/lib.py'");
    let id = session.kill();
    // A file's change time can lag the clock by one tick.
    std::thread::sleep(Duration::from_millis(50));
    project.run_shell("echo user >> tool.sh");
    assert_eq!(project.list_changed_files(&id), ["README", "src/lib.py", "tool.sh late"]);
    assert_contains_all(
        &project.run_ok(&["info", &id]),
        &["tool.sh (uncertain)", "taken later than its turn"],
    );
    project.run_ok(&["report", "-o", "../report.html"]);
    let report = project.home.read_file_or_empty("report.html");
    assert_contains_all(&report, &["src/lib.py", "\"uncertain\":\"late\"", "taken later than its turn"]);
    project.run_failing(&["undo", &id, "--yes"]);
    assert_eq!(project.run_shell("git status --short"), " M tool.sh\n");
}

#[test]
fn background_subagent_keeps_its_turn_open() {
    let project = Project::new();
    let mut session = project.start_session(1);
    session.start_turn();
    session.cli.fire_hook("Stop", &session.id, r#""background_tasks":[{"type":"subagent"}]"#);
    session.run_tool("eval 'rm README'");
    session.run_turn("true");
    assert_eq!(project.list_changed_files(&session.kill()), ["README"]);
}

#[test]
fn files_that_a_rebase_brings_in_are_uncertain() {
    let project = Project::new();
    project.run_shell(
        "git checkout -qb upstream; echo theirs > src/lib.py; git commit -qam Theirs; git checkout -q main",
    );
    let id = project.run_session(1, &["echo ours > README; git commit -qam Ours; git rebase -q upstream"]);
    assert_eq!(project.list_changed_files(&id), ["README", "src/lib.py checkout"]);
}

#[test]
fn slow_snapshot_releases_the_turn_and_says_that_it_may_have_raced() {
    let project = Project::new();
    let wait_for_release = "while [ ! -e \"$HOME/release\" ]; do sleep 0.02; done";
    project.home.write_script("git", &format!("{wait_for_release}\nPATH=${{PATH#*:}} exec git \"$@\""));
    let mut session = project.start_session(1);
    session.cli.fire_hook("UserPromptSubmit", &session.id, "");
    session.record(|transcript| transcript.prompt("Tidy the shop"));
    session.run_tool("echo first >> README; touch ~/release");
    project.home.wait_until_no_process("take-snapshot");
    session.run_tool("echo second >> README");
    session.end_turn();
    let id = session.kill();
    assert_eq!(project.list_changed_files(&id), ["README raced"]);
    assert_eq!(project.home.fetch_info(&id)["files_may_be_incomplete"], true);
    assert_contains(&project.run_ok(&["info", &id]), "may have raced");
}

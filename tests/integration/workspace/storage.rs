//! Snapshots as files of the archive.

use super::*;

const SECRET: &str = "kumquat7731zq";

fn list_blobs(project: &Project, id: &str) -> Vec<PathBuf> {
    let directory = project.home.state_dir.join("mirror/workspace").join(id);
    let paths = read_tree(&directory).into_keys().map(|name| directory.join(name));
    paths.filter(|path| !path.to_str().unwrap().contains(".json")).collect()
}

#[test]
fn content_is_compressed_stored_once_checked_and_forgotten() {
    let project = Project::new();
    project.run_shell("yes persimmon | head -100000 > data.txt");
    let id = project
        .run_session(1, &["eval 'cp data.txt copy.txt; echo a >> data.txt'", "eval 'cp copy.txt data.txt'"]);
    project.run_ok(&["ingest"]);
    let blobs = list_blobs(&project, &id);
    assert_eq!(blobs.len(), 2);
    assert!(blobs.iter().all(|path| path.metadata().unwrap().len() < 10_000));
    assert_eq!(read_tree(&project.home.state_dir.join("snapshots")).len(), 0);

    project.home.clear_claude_dir();
    project.run_ok(&["restore", &id]);
    project.run_ok(&["restore", "--all"]);
    assert!(!project.home.claude_dir.join("workspace").exists());

    project.run_ok(&["check"]);
    blobs.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_contains(&project.run_failing(&["check"]), "workspace/");
    assert_contains(&project.run_failing(&["undo", &id, "--yes"]), "refuse    copy.txt");

    project.run_ok(&["forget", &id, "--yes"]);
    assert_eq!(project.home.list_files_containing("copy.txt"), EMPTY);
    project.run_ok(&["check"]);
}

#[test]
fn removed_secret_leaves_open_and_archived_turns_and_undo_refuses_those_files() {
    let project = Project::new();
    project.run_shell(&format!("echo 'a {SECRET}' > first.txt; echo 'b {SECRET}' > second.txt"));
    let mut session = project.start_session(1);
    session.run_turn("rm first.txt");
    session.start_turn();
    project.run_ok(&["ingest"]);
    let mut archive = project.home.open_archive();
    archive.remove_secret(&archive.plan_secret_removal(SECRET).unwrap()).unwrap();
    assert_eq!(project.home.list_files_containing(SECRET), EMPTY);
    session.run_tool("rm second.txt README");
    session.end_turn();
    let id = session.kill();
    let output = project.run_failing(&["undo", &id, "--yes"]);
    assert_contains_all(&output, &["first.txt: a secret was removed", "second.txt: a secret was removed"]);
    assert_eq!(project.run_shell("git status --short"), "");
    project.run_ok(&["check"]);
}

#[test]
fn backup_of_an_open_turn_does_not_replace_its_record() {
    let project = Project::new();
    let (pending, backup) = (project.home.state_dir.join("snapshots"), project.home.path().join("backup"));
    let mut session = project.start_session(1);
    session.start_turn();
    copy_tree(&pending, &backup);
    session.run_tool("eval 'rm README'");
    session.end_turn();
    let id = session.kill();
    project.run_ok(&["ingest"]);
    project.run_shell("echo user > tool.sh");
    copy_tree(&backup, &pending);
    assert_eq!(project.list_changed_files(&id), ["README"]);
    assert_eq!(read_tree(&pending).len(), 0);
}

#[test]
fn secret_in_a_snapshot_is_listed_and_masked() {
    let project = Project::new();
    let token = format!("ghp_{}", "aB3dE5fG7hJ9".repeat(3));
    project.run_shell(&format!("echo 'token = {token}' > settings.ini"));
    project.run_session(1, &["rm settings.ini"]);
    assert_contains(&project.run_ok(&["secrets"]), "ghp_");
    let arguments = json!({"path": project.root.join("settings.ini"), "version": 1});
    let reply = McpClient::start(&project.home, &[]).call_tool_ok("file_history", arguments).to_string();
    assert!(reply.contains("token = ") && !reply.contains(&token), "{reply}");
}

#[test]
fn another_archive_imports_the_snapshots_but_refuses_to_undo() {
    let project = Project::new();
    let id = project.run_session(1, &["eval 'echo more >> README'"]);
    project.run_ok(&["ingest"]);
    let other_home = Home::new();
    other_home.import_host("laptop", &project.home.state_dir);
    assert_contains(&other_home.run_ok(&["show", &id, "--diff"]), " readme\n+more\n");
    assert_contains(&other_home.run_failing(&["undo", &id, "--yes"]), "ran on host `laptop`");
    other_home.run_ok(&["check"]);
    assert_eq!(project.read_file("README"), "readme\nmore\n");
}

//! What `info`, `show`, `file`, filters, SQL, MCP and the report show of snapshots.

use super::*;

/// No command names a file that it changes.
const OPAQUE_SCRIPT: &str = r#"for name in src/*.py; do sed -i.bak 's/two/2/' "$name"; rm "$name.bak"; done
    eval "rm notes.txt; printf '\0\3' > logo.bin; chmod +x tool.sh; printf 'a\r\nb' > 'src/new file.txt'"
    eval "touch README; echo noise > build.log; ln -s README link""#;
const EXPECTED_FILES: [&str; 6] =
    ["link", "logo.bin", "notes.txt", "src/app.py", "src/new file.txt", "tool.sh"];

#[test]
fn diff_equals_that_of_git() {
    let project = Project::new();
    project.run_shell("echo draft > notes.txt; echo six >> src/app.py");
    let write_tree = "export GIT_INDEX_FILE=~/index; rm -f ~/index; git add -A; git write-tree";
    let before = project.run_shell(write_tree);
    let id = project.run_session(1, &[OPAQUE_SCRIPT, "eval 'echo seven >> src/app.py'"]);
    let after = project.run_shell(write_tree);
    let git_diff = project.run_shell(&format!("git diff --no-renames {} {}", before.trim(), after.trim()));
    let select_lines = |diff: &str| {
        let lines =
            diff.split_inclusive('\n').filter(|line| !line.starts_with('#') && !line.starts_with("index "));
        lines.collect::<String>()
    };
    assert_eq!(select_lines(&project.run_ok(&["show", &id, "--diff"])), select_lines(&git_diff));
}

#[test]
fn every_view_has_the_changes_after_the_repository_is_deleted() {
    let project = Project::new();
    project.run_shell("echo draft > notes.txt");
    let id = project.run_session(1, &[OPAQUE_SCRIPT]);
    project.run_shell("rm -rf .git ./*");
    assert_eq!(project.list_changed_files(&id), EXPECTED_FILES);
    assert_json_includes(project.home.fetch_info(&id), json!({"snapshot_count": 1, "not_recorded": []}));
    assert_contains(&project.run_ok(&["info", &id]), "notes.txt (deleted)");
    assert_contains_all(&project.run_ok(&["show", &id, "--brief"]), &["- src/app.py\n", "- logo.bin\n"]);
    assert_eq!(project.run_ok(&["file", "notes.txt", "--version=1"]), "draft\n");
    assert_eq!(project.run_ok(&["file", "logo.bin", "--version=2"]), "\0\u{3}");
    assert_contains_all(&project.run_ok(&["file", "src/app.py:2"]), &["Written by session", "Tidy the shop"]);
    for (name, expected_count) in [("src/app.py", 1), ("README", 0), ("build.log", 0)] {
        assert_eq!(
            project.home.run_json(&["query", &format!("file={name}")]).len(),
            expected_count,
            "{name}"
        );
    }
    let kinds = "SELECT kind, count(*) FROM snapshot_changes WHERE uncertainty IS NULL GROUP BY kind";
    assert_eq!(project.home.query_rows(kinds), ["created|2", "deleted|1", "modified|3"]);
    assert_eq!(project.home.query_rows("SELECT count(*) FROM file_events WHERE kind = 'snapshot'"), ["6"]);
    let arguments = json!({"path": project.root.join("notes.txt"), "version": 1});
    assert_eq!(
        McpClient::start(&project.home, &[]).call_tool_ok("file_history", arguments)["text"],
        "draft\n"
    );
    let diff = McpClient::start(&project.home, &[]).call_tool_ok("diff", json!({"session": id})).to_string();
    assert_contains_all(&diff, &["-draft", "new mode 100755"]);
    project.home.assert_index_equals_rebuild();
}

#[test]
fn change_between_turns_is_not_in_the_diff() {
    let project = Project::new();
    let mut session = project.start_session(1);
    session.run_turn("sed -i.log s/one/1/ src/app.py");
    project.run_shell("sed -i.log s/three/by-the-user/ src/app.py; echo mine > user.txt");
    session.run_turn("sed -i.log s/five/5/ src/app.py; sed -i.log s/absent/x/ README");
    let id = session.kill();
    assert_eq!(project.list_changed_files(&id), ["src/app.py"]);
    let diff = project.run_ok(&["show", &id, "--diff"]);
    assert_contains_all(&diff, &["\n+1\n", "\n+5\n", "between the turns is left out"]);
    assert!(!diff.contains("+by-the-user"), "{diff}");
}

#[test]
fn edit_and_snapshot_of_the_same_content_are_one_version() {
    let project = Project::new();
    let mut session = project.start_session(1);
    session.start_turn();
    project.run_shell("echo manual > README");
    let path = project.root.join("README");
    session.record(|transcript| {
        transcript.tool_call("Write", json!({"file_path": path, "content": "manual\n"}))
    });
    session.record(|transcript| transcript.tool_result("Done.", false));
    session.end_turn();
    let id = session.kill();
    let versions = parse_json_lines(&project.run_ok(&["file", "README", "--json"]));
    assert_eq!(get_column(&versions, "how"), ["found", "written"]);
    assert_eq!(get_column(&versions, "proof"), ["exact", "exact"]);
    assert_eq!(project.run_ok(&["show", &id, "--diff"]).matches("+manual").count(), 1);
}

#[test]
fn hash_of_a_quiet_or_scripted_commit_names_its_session_without_the_repository() {
    let project = Project::new();
    project.run_shell("echo 'echo b >> README; git commit -qam Scripted' > ~/release.sh");
    let id = project.run_session(1, &["echo a >> README; git commit -qam Quiet", "sh ~/release.sh"]);
    let hashes = project.run_shell("git log -2 --reverse --format='%H|%s'; rm -rf .git");
    assert_eq!(project.list_changed_files(&id), ["README"]);
    assert_eq!(
        project.home.query_rows("SELECT sha, subject FROM commits ORDER BY ts"),
        Vec::from_iter(hashes.lines())
    );
    for line in hashes.lines() {
        assert_contains(&project.run_ok(&["info", &line[..40]]), &id);
        assert_eq!(project.home.run_json(&["query", &format!("commit={}", &line[..9])]).len(), 1);
    }
}

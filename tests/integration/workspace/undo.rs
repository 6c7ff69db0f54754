//! `undo`.

use super::*;

#[test]
fn undo_restores_the_tree_and_can_be_undone() {
    let project = Project::new();
    project.run_shell(
        r"echo draft > notes.txt; chmod 600 notes.txt; echo six >> src/app.py; echo staged > README; git add README
        mkdir empty docs; echo page > docs/page; ln -s README link; echo odd > $'odd\n%41\\name'",
    );
    let before = project.read_tree();
    let id = project.run_session(
        1,
        &[
            "git reset -q --hard; git clean -qf; git gc -q --prune=now; chmod +x tool.sh; echo new > empty/new",
            r"mv src lib; mkdir -p a/b; echo c > a/b/c; rm -r docs; echo file > docs; rm logo.bin; mkdir logo.bin
            echo inner > logo.bin/inner; ln -s tool.sh link; git add -A; git commit -qm Wreck",
        ],
    );
    let (after, change_times) = (project.read_tree(), project.read_git_change_times());
    assert_contains_all(
        &project.run_ok(&["undo", &id, "--dry-run"]),
        &["recreate  notes.txt\n", "delete    a/b/c\n"],
    );
    assert_contains(&project.run_failing(&["undo", &id]), "no file was changed");
    assert_eq!(project.read_tree(), after);

    let output = project.run_ok(&["undo", &id, "--yes"]);
    assert_eq!(project.read_tree(), before);
    assert_contains(&project.run_ok(&["undo", &id, "--yes"]), "No file to put back");
    project.run_ok(&["undo", find_undo_id(&output).unwrap(), "--yes"]);
    assert_eq!(project.read_tree(), after);
    assert_eq!(project.read_git_change_times(), change_times);
    project.run_ok(&["check"]);
}

#[test]
fn later_changes_are_merged_or_prevent_the_undo() {
    let project = Project::new();
    let id = project.run_session(1, &["sed -i.log s/one/1/ src/app.py; echo agent > README"]);
    project.run_shell("sed -i.log s/five/5/ src/app.py; echo user > README; echo user > src/lib.py");
    let edited = project.read_tree();
    assert_contains(
        &project.run_failing(&["undo", &id, "--yes"]),
        "conflict  README: the same lines have changed",
    );
    assert_eq!(project.read_tree(), edited);
    assert_contains(&project.run_ok(&["undo", &id, "src", "--yes"]), "merge     src/app.py");
    assert_eq!(project.run_shell("cat README src/*.py"), "user\none\ntwo\nthree\nfour\n5\nuser\n");
}

#[test]
fn turn_and_path_select_changes() {
    let project = Project::new();
    let id = project
        .run_session(1, &["sed -i.log s/one/1/ src/app.py", "sed -i.log s/five/5/ src/app.py; rm README"]);
    assert_contains(&project.run_failing(&["undo", &id, "--turn=3"]), "snapshots of 2 turns");
    assert_contains(&project.run_failing(&["undo", &id, "README", "--turn=1"]), "shows a change to");
    project.run_ok(&["undo", &id, "--turn=1", "--yes"]);
    assert_eq!(project.read_file("src/app.py"), "one\ntwo\nthree\nfour\n5\n");
    project.run_ok(&["undo", &id, "README", "--yes"]);
    assert_eq!(project.run_shell("git diff --name-only"), "src/app.py\n");
}

#[test]
fn change_outside_the_snapshots_is_named() {
    let project = Project::new();
    let mut session = project.start_session(1);
    session.run_tool("echo early > tool.sh");
    session.run_turn("rm README");
    let output = project.run(&["undo", &session.kill(), "--yes"]);
    assert_contains_all(&output.stdout, &["recreate  README", "skip      tool.sh: only the transcript"]);
    assert_contains(&output.stderr, "may have changed more");
}

#[test]
fn running_session_is_refused() {
    let project = Project::new();
    let mut session = project.start_session(1);
    session.run_turn("rm README");
    assert_contains(&project.run_failing(&["undo", &session.id, "--yes"]), "still running");
    assert!(!project.root.join("README").exists());
}

#[test]
fn symlink_out_of_the_worktree_is_not_followed() {
    let project = Project::new();
    let id = project.run_session(1, &["rm src/lib.py; echo agent > README"]);
    project.run_shell("mv src README ~; ln -s ~/src src; ln -s ~/README README");
    let output = project.run_failing(&["undo", &id, "--yes"]);
    assert_contains_all(&output, &["conflict  README", "conflict  src/lib.py"]);
    assert_eq!(project.run_shell("ls ~/src; cat ~/README"), "app.py\nagent\n");
}

#[test]
fn uncommitted_work_is_restored_after_the_whole_worktree_was_deleted() {
    let project = Project::new();
    project.run_shell("echo draft > notes.txt");
    let id = project.run_session(1, &["rm -rf \"$PWD\""]);
    assert_contains(
        &project.home.run_failing(&["undo", &id, "--yes"]),
        "README: its exact bytes are not recorded",
    );
    assert_eq!(project.read_file("notes.txt"), "draft\n");
}

#[test]
fn only_copy_of_an_unrecorded_file_is_neither_read_nor_deleted() {
    let project = Project::new();
    project.run_shell("echo quince > .env; echo quince > run.log; seq 2000000 > big.csv; sleep 0.1");
    let script = "mv .env env.bak; mv run.log README; head -1 big.csv > big.csv.part; rm big.csv; mv tool.sh renamed.sh";
    let id = project.run_session(1, &[script]);
    assert_contains_all(
        &project.run_failing(&["undo", &id, "--yes"]),
        &[
            "env.bak: its exact bytes are not recorded (it was moved here",
            "big.csv.part: it may have been made from big.csv",
        ],
    );
    assert_eq!(project.run_shell("cat env.bak README big.csv.part; ls *.sh"), "quince\nquince\n1\ntool.sh\n");
    assert!(!project.run_ok(&["show", &id, "--diff"]).contains("quince"));
}

#[test]
fn private_directory_is_recreated_private() {
    let project = Project::new();
    project.run_shell(
        "mkdir -p notes/private/2026; chmod 700 notes/private; echo diary > notes/private/2026/diary",
    );
    let before = project.read_tree();
    project.run_ok(&["undo", &project.run_session(1, &["rm -r notes"]), "--yes"]);
    assert_eq!(project.read_tree(), before);
}

#[test]
fn uncommitted_work_that_a_reset_discarded_is_put_back() {
    let project = Project::new();
    project.run_shell("echo six >> src/app.py; git commit -qam Six; echo draft >> src/app.py");
    let before = project.read_tree();
    project.run_ok(&["undo", &project.run_session(1, &["git reset -q --hard HEAD~1"]), "--yes"]);
    assert_eq!(project.read_tree(), before);
}

#[test]
fn worktree_that_has_been_moved_is_not_recreated() {
    let project = Project::new();
    let id = project.run_session(1, &["rm README"]);
    project.home.ingest();
    std::fs::rename(&project.root, project.root.with_file_name("moved")).unwrap();
    assert_contains(&project.home.run(&["undo", &id, "--yes"]).stdout, "has been moved or deleted since");
    assert!(!project.root.exists());
}

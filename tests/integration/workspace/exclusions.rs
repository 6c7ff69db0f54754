//! What snapshots do not read, write or run.

use super::*;

#[test]
fn excluded_and_unchanged_files_are_not_stored() {
    let project = Project::new();
    project.run_shell(
        "echo apricot > .env; echo banana > debug.log; echo cherry > unchanged.txt
        head -c 10000001 /dev/zero > large.dat; git init -q nested; echo damson > nested/file
        mkdir ~/outside; echo elderberry > ~/outside/app.py",
    );
    let script = "for name in .env debug.log large.dat nested/file; do echo more >> $name; done
        eval 'rm -r src; ln -s ~/outside src'";
    let id = project.run_session(1, &[script]);
    let info = project.home.fetch_info(&id);
    assert_eq!(
        get_column(info["not_recorded"].as_array().unwrap(), "reason"),
        ["submodule", "credential", "too_large"]
    );
    assert_eq!(info["files_may_be_incomplete"], true);
    assert_contains(&project.run_ok(&["info", &id]), "not recorded: large.dat (over 10 MB)");
    for word in ["apricot", "banana", "cherry", "damson", "elderberry"] {
        assert_eq!(project.home.list_files_containing(word), EMPTY, "{word}");
    }
    assert_contains(&project.run_failing(&["undo", &id, "--yes"]), ".env: its exact bytes are not recorded");
    assert_eq!(project.read_file("src/lib.py"), "library\n");
    assert_eq!(project.home.read_file_or_empty("outside/app.py"), "elderberry\n");
}

#[test]
fn directory_that_is_not_recorded_is_named() {
    for (script, expected) in
        [("rm -rf .git", "not in a git repository"), ("mv .git ~", "above the home directory")]
    {
        let project = Project::new();
        project.run_shell(script);
        let id = project.run_session(1, &["eval 'echo more >> README'"]);
        assert_contains(
            &project.run_ok(&["info", &id]).split_whitespace().collect::<Vec<_>>().join(" "),
            expected,
        );
        assert_contains(&project.run_failing(&["undo", &id, "--yes"]), expected);
    }
}

#[test]
fn archive_and_agent_directory_inside_the_worktree_are_not_read() {
    let mut project = Project::new();
    (project.home.state_dir, project.home.claude_dir) =
        (project.root.join("archive"), project.root.join("agent"));
    project.run_shell("mkdir agent");
    project.home.ingest();
    let id = project.run_session(1, &["eval 'echo a > agent/note; echo more >> README'"]);
    assert_eq!(project.list_changed_files(&id), ["README"]);
}

#[test]
fn file_that_stops_being_ignored_is_not_taken_for_a_new_one() {
    let project = Project::new();
    project.run_shell("mkdir logs; echo a > old.log; echo b > logs/edited.log; echo c > logs/kept.log");
    let id = project.run_session(
        1,
        &["eval 'echo new > logs/new.txt'", "eval 'rm .gitignore; echo B > logs/edited.log'"],
    );
    assert_eq!(project.list_changed_files(&id), [".gitignore", "logs/edited.log", "logs/new.txt"]);
    project.run_failing(&["undo", &id, "--yes"]);
    assert_eq!(project.run_shell("git status --short; cat old.log logs/*"), "a\nB\nc\n");
}

#[test]
fn repository_is_not_written_and_its_commands_are_not_run() {
    let project = Project::new();
    project.home.write_script("configured", "echo \"$@\" >> ~/calls; exec cat");
    project.run_shell(
        "git config filter.upper.clean 'tr a-z A-Z'; git config filter.upper.smudge 'tr A-Z a-z'
        printf '*.txt filter=upper diff=text\n*.bat text eol=crlf\n' > .gitattributes
        echo quiet > filtered.txt; echo same > touched.txt; printf 'a\r\nb\r\n' > run.bat; sleep 0.05
        git add -A 2>/dev/null; git commit -qm Filters; touch touched.txt; echo staged > README; git add README
        for key in filter.upper.clean filter.upper.smudge filter.upper.process diff.text.textconv diff.external \
            core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand gpg.program pager.log pager.ls-files
        do git config $key ~/bin/configured; done
        git config log.showSignature true; git config core.untrackedCache true
        for name in post-index-change reference-transaction; do ln -s ~/bin/configured .git/hooks/$name; done",
    );
    let change_times = project.read_git_change_times();
    let id =
        project.run_session(1, &["for name in filtered.txt run.bat README; do echo changed > $name; done"]);
    let output = project.run_failing(&["undo", &id, "--yes"]);
    assert_contains(
        &output,
        "filtered.txt: its exact bytes are not recorded (git stores it through a filter",
    );
    assert_eq!(
        ["filtered.txt", "run.bat", "README"].map(|name| project.read_file(name)),
        ["changed\n", "a\r\nb\r\n", "staged\n"]
    );
    assert_eq!(project.home.read_file_or_empty("calls"), "");
    assert_eq!(project.read_git_change_times(), change_times);
}

//! Chains of forks and reverts, in which each rollout refers to another by its rollout id.

use std::fs;

use crate::support::*;

/// Writes rollout `number` of `thread`, which continues `base`. Its `id` is the rollout's id.
fn write_revert(home: &Home, number: u32, thread: &Rollout, base: &Rollout) -> Rollout {
    let fields = json!({"id": thread.id, "cwd": "/", "history_base": base.get_end_position()});
    let rollout =
        Rollout::with_metadata(number, false, fields).turn(&format!("revert{number}"), "Yes.", 1000);
    let name = thread.get_relative_path().replace(".jsonl", &format!("_{}.jsonl", rollout.id));
    write_file(&home.get_codex_dir().join(name), rollout.to_jsonl());
    rollout
}

/// Writes rollout `number` as a fork of `thread` that continues `base`.
pub fn write_fork(home: &Home, number: u32, thread: &Rollout, base: &Rollout) -> Rollout {
    let fields = json!({"cwd": "/", "forked_from_id": thread.id, "history_base": base.get_end_position()});
    let rollout = Rollout::with_metadata(number, false, fields).turn(&format!("fork{number}"), "Yes.", 1000);
    rollout.save(home);
    rollout
}

/// Writes a thread that is reverted twice, a fork of it that is reverted, and a fork of that.
fn write_chain(home: &Home) -> [Rollout; 3] {
    let root = Rollout::new(1).turn("Count the walruses", "Two.", 1000);
    root.save(home);
    let first_revert = write_revert(home, 2, &root, &root);
    let second_revert = write_revert(home, 3, &root, &first_revert);
    let middle = write_fork(home, 4, &root, &second_revert);
    let third_revert = write_revert(home, 5, &middle, &middle);
    let leaf = write_fork(home, 6, &middle, &third_revert);
    [root, middle, leaf]
}

#[test]
fn fork_of_reverted_thread_restores_every_rollout() {
    let home = Home::new();
    let [.., leaf] = write_chain(&home);
    let expected = read_tree(&home.ingest().get_codex_dir());
    assert_eq!(expected.len(), 6);
    assert_contains(&home.run_ok(&["show", &leaf.id, "--brief"]), "revert5");
    home.assert_index_equals_rebuild();

    fs::remove_dir_all(home.get_codex_dir().join("sessions")).unwrap();
    let output = home.run(&["restore", &leaf.id]);
    assert!(output.status == Some(0) && !output.stderr.contains("lacks"), "{}", output.stderr);
    assert_trees_equal(&read_tree(&home.get_codex_dir()), &expected);

    fs::remove_dir_all(home.get_codex_dir().join("sessions")).unwrap();
    home.open_archive().prepare_resume(&leaf.id, false).unwrap();
    assert_trees_equal(&read_tree(&home.get_codex_dir()), &expected);
}

#[test]
fn forget_refuses_to_orphan_fork_of_reverted_thread() {
    let home = Home::new();
    let [root, middle, leaf] = write_chain(&home);
    let error_output = home.ingest().run_failing(&["forget", "--yes", &root.id]);
    assert_contains(&error_output, &middle.id);
    assert_contains(&error_output, &leaf.id);
    assert_contains(&home.run_failing(&["forget", "--yes", &middle.id]), &leaf.id);
    home.run_ok(&["forget", "--yes", "--with-forks", &middle.id]);
    assert_eq!(home.query_rows("SELECT id FROM conversations"), [&*root.id]);
    home.run_ok(&["forget", "--yes", &root.id]);
}

#[test]
fn fork_of_subagent_needs_the_subagents_conversation() {
    let home = Home::new();
    let root = Rollout::new(1).turn("Count the walruses", "Two.", 1000);
    let subagent =
        Rollout::with_metadata(2, false, json!({"parent_thread_id": root.id})).turn("Look", "Two.", 1000);
    root.save(&home);
    subagent.save(&home);
    let fork = write_fork(&home, 3, &subagent, &subagent);
    assert_trees_equal(&home.ingest().restore_to_temp_dir(&[&fork.id]), &read_tree(&home.get_codex_dir()));
    assert_contains(&home.run_failing(&["forget", "--yes", &root.id]), &fork.id);
}

#[test]
fn base_rollout_is_taken_from_another_host_or_reported_missing() {
    let (home, laptop) = (Home::new(), Home::new());
    let root = Rollout::new(1).turn("Count the walruses", "Two.", 1000);
    root.save(&laptop);
    let fork = write_fork(&home, 2, &root, &root);
    assert_contains(
        &home.ingest().run(&["restore", &fork.id]).stderr,
        &format!("{}, which the archive lacks", root.id),
    );
    home.import_host("laptop", &laptop.get_codex_dir());
    assert_eq!(home.restore_to_temp_dir(&[&fork.id]).len(), 2);
}

#[test]
fn revert_on_only_one_host_is_reported() {
    for is_reverted_here in [false, true] {
        let (home, laptop) = (Home::new(), Home::new());
        let thread =
            Rollout::with_metadata(1, false, json!({"cwd": "/"})).turn("Count the walruses", "Two.", 1000);
        thread.save(&home);
        thread.save(&laptop);
        write_revert(if is_reverted_here { &home } else { &laptop }, 2, &thread, &thread);
        home.import_host("laptop", &laptop.get_codex_dir());
        let resume = ["resume", &format!("laptop:{}", thread.id), "--dry-run", "--in", "/"];
        assert_contains(&home.run(&resume).stderr, "delete the conversation in Codex");
        fs::remove_dir_all(home.get_codex_dir().join("sessions")).unwrap();
        assert!(!home.run(&resume).stderr.contains("diverged"));
    }
}

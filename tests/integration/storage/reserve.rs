//! Archiving stops before the disk is full.

use crate::support::*;

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn oldest_files_are_archived_first_and_reserve_stays_free() {
    if rerun_in_mount_namespace("storage::reserve::oldest_files_are_archived_first_and_reserve_stays_free") {
        return;
    }
    let home = Home::new();
    std::fs::create_dir(&home.state_dir).unwrap();
    let mount = |options| {
        run_command_ok(
            home.build_command("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&home.state_dir),
        )
    };
    mount("size=8m");
    // A higher number gets an older mtime, so Claude Code would delete it sooner.
    let transcripts: Vec<_> = (1..=20)
        .map(|number| home.get_transcript_path(&build_transcript(number, "alder").save(&home).id))
        .collect();
    for (age, path) in transcripts.iter().enumerate() {
        append_file(path, build_filler(age as u64, 500));
        set_mtime(path, xa_archive::now() - age as f64 * DAY);
    }
    for _ in 0..3 {
        assert_contains(&home.run_failing(&["ingest"]), "a reserve of 838.86 kB");
        let kept: Vec<bool> = transcripts.iter().map(|path| home.get_mirror_path(path).exists()).collect();
        assert!(kept.is_sorted() && kept[15] && !kept[0], "{kept:?}");
        let disk = xa_archive::Disk::from_config(home.open_archive().config());
        assert!(disk.is_low_on_space && disk.free >= disk.reserve, "{disk:?}");
    }
    assert_contains(&home.run_failing(&["check"]), "archiving is paused");

    mount("remount,size=32m");
    assert_trees_equal(&home.ingest().read_mirror(), &read_tree(&home.claude_dir));
    assert!(!home.run_ok(&["check"]).contains("archiving is paused"));
    run_command_ok(home.build_command("umount").arg("--lazy").arg(&home.state_dir));
}

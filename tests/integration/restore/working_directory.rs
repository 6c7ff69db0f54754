//! The directory that `resume` starts in, and the project directory that `restore` writes to.

use std::fs;
use std::path::{Path, PathBuf};

use xa_archive::ArchivePaths;

use crate::support::*;

fn create_directory(home: &Home, name: &str) -> PathBuf {
    fs::create_dir_all(home.path().join(name)).unwrap();
    home.path().join(name).canonicalize().unwrap()
}

fn add_prompt_in(transcript: TranscriptBuilder, cwd: &Path) -> TranscriptBuilder {
    transcript.entry(json!({"type": "user", "cwd": cwd, "message": {"content": "Prune"}}))
}

fn get_transcript_path_for_cwd(claude: &Path, cwd: &Path, id: &str) -> PathBuf {
    ArchivePaths::new(claude).transcript(cwd.to_str().unwrap(), id).unwrap()
}

/// Archives `transcript` in the project directory of `cwd`, and returns its id.
fn archive_transcript(home: &Home, transcript: TranscriptBuilder, cwd: &Path) -> String {
    write_file(&get_transcript_path_for_cwd(&home.claude_dir, cwd, &transcript.id), transcript.to_jsonl());
    home.ingest();
    transcript.id
}

fn assert_starts_in(home: &Home, id: &str, directory: &Path, explanation: &str) {
    let (output, cd) = (home.run(&["resume", id, "--dry-run"]), format!("cd {} && ", directory.display()));
    assert_status_and_stderr(&output, 0, &[explanation]);
    assert_contains_all(&output.stdout, &[&cd]);
    assert_contains_all(expect_str(&home.fetch_info(id)["resume_command"]), &[&cd]);
}

#[test]
fn relocation_changes_directory_and_shell_cd_does_not() {
    let home = Home::new();
    let [old, new, web, other] = ["old", "new", "new/web", "other"].map(|name| create_directory(&home, name));
    let changed_by_shell =
        add_prompt_in(add_prompt_in(add_prompt_in(TranscriptBuilder::new(1), &new), &web), &other);
    assert_starts_in(&home, &archive_transcript(&home, changed_by_shell, &new), &new, "started in");
    let moved_manually = add_prompt_in(add_prompt_in(TranscriptBuilder::new(2), &old), &web);
    assert_starts_in(&home, &archive_transcript(&home, moved_manually, &new), &new, "moved to");
    let relocated = add_prompt_in(TranscriptBuilder::new(3), &old)
        .entry(json!({"type": "relocated", "relocatedCwd": new}));
    assert_starts_in(&home, &archive_transcript(&home, relocated, &new), &new, "moved to");
}

#[test]
fn repository_replaces_deleted_worktree_but_not_deleted_subdirectory() {
    let home = Home::new();
    let [shop, _, nested_worktree, sibling_worktree, web] =
        ["shop", "shop/.git", "shop/.claude/worktrees/fix", "fix", "shop/web"]
            .map(|name| create_directory(&home, name));
    let started = archive_transcript(
        &home,
        add_prompt_in(TranscriptBuilder::new(1), &nested_worktree),
        &nested_worktree,
    );
    let state = json!({"type": "worktree-state", "worktreeSession": {"originalCwd": shop, "worktreePath": sibling_worktree}});
    let entered = archive_transcript(
        &home,
        add_prompt_in(add_prompt_in(TranscriptBuilder::new(2), &shop).entry(state), &sibling_worktree),
        &shop,
    );
    let in_subdirectory = archive_transcript(&home, add_prompt_in(TranscriptBuilder::new(3), &web), &web);
    for (id, worktree) in [(started, nested_worktree), (entered, sibling_worktree)] {
        assert_starts_in(&home, &id, &worktree, "the directory that it");
        fs::remove_dir(&worktree).unwrap();
        assert_starts_in(&home, &id, &shop, &format!("its worktree {} no longer exists", worktree.display()));
        assert_contains_all(&home.run_ok(&["info", &id]), &["no longer exists"]);
    }
    fs::remove_dir(web).unwrap();
    home.assert_snapshot("resume_in_deleted_subdirectory", 1, &["resume", &in_subdirectory, "--dry-run"]);
}

#[test]
fn renamed_directory_lists_candidates_and_choice_is_remembered() {
    let home = Home::new();
    let new = create_directory(&home, "orchard-2");
    let old = new.with_file_name("orchard");
    let transcript = add_prompt_in(TranscriptBuilder::new(1), &old);
    let id = archive_transcript(&home, add_prompt_in(TranscriptBuilder::new(1), &old), &old);
    home.assert_snapshot("resume_after_rename", 1, &["resume", &id]);
    assert!(!(home.run(&["resume", &id]).stderr + &home.run_ok(&["info", &id])).contains("mkdir"));
    home.assert_snapshot("resume_in_mistyped_directory", 1, &["resume", &id, "--in", "orchrd-2"]);
    home.assert_snapshot("resume_in_chosen_directory", 0, &["resume", &id, "--in", "orchard-2", "--dry-run"]);
    archive_transcript(&home, add_prompt_in(add_prompt_in(transcript, &new), &new.join("web")), &old);
    assert_starts_in(&home, &id, &new, "moved to");
}

#[test]
fn paths_under_another_home_map_to_this_home() {
    for old_directory in ["/Users/nobody-here/code/shop", r"C:\Users\nobody-here\code\shop"].map(Path::new) {
        let home = Home::new();
        let id =
            archive_transcript(&home, add_prompt_in(TranscriptBuilder::new(1), old_directory), old_directory);
        write_file(
            &get_transcript_path_for_cwd(&home.claude_dir, old_directory, &id)
                .with_file_name("memory/notes.md"),
            "pears",
        );
        home.ingest();
        fs::remove_dir_all(home.claude_dir.join("projects")).unwrap();
        let new_directory = create_directory(&home, "code/shop");
        assert_starts_in(&home, &id, &new_directory, "under this home");
        home.run_ok(&["restore", "--all"]);
        let restored = get_transcript_path_for_cwd(&home.claude_dir, &new_directory, &id);
        assert!(restored.is_file() && restored.with_file_name("memory/notes.md").is_file());
        assert_eq!(read_tree(&home.claude_dir).len(), 2);
        assert_starts_in(&home, &id, &new_directory, "under this home");
        assert_contains_all(&home.run_ok(&["restore", "--all"]), &["0 files restored"]);
    }
}

#[test]
fn copied_archive_maps_former_home_before_project_exists() {
    let (old, new) = (Home::new(), Home::new());
    let old_directory = create_directory(&old, "code/shop");
    let id =
        archive_transcript(&old, add_prompt_in(TranscriptBuilder::new(1), &old_directory), &old_directory);
    copy_tree(&old.state_dir, &new.state_dir);
    fs::remove_dir(old_directory).unwrap();
    new.run_ok(&["restore", "--all"]);
    let new_directory = create_directory(&new, "code/shop");
    assert!(get_transcript_path_for_cwd(&new.claude_dir, &new_directory, &id).is_file());
    assert_starts_in(&new, &id, &new_directory, "under this home");
}

#[test]
fn truncated_transcript_gets_resume_command_that_repairs_it() {
    let home = Home::new();
    let shop = create_directory(&home, "shop");
    let id =
        archive_transcript(&home, add_prompt_in(TranscriptBuilder::new(1), &shop).reply("Pruned."), &shop);
    assert_contains_all(expect_str(&home.fetch_info(&id)["resume_command"]), &["claude --resume"]);
    for cut in [add_prompt_in(TranscriptBuilder::new(1), &shop), TranscriptBuilder::new(1)] {
        archive_transcript(&home, cut, &shop);
        assert_contains_all(expect_str(&home.fetch_info(&id)["resume_command"]), &["xa-archive resume"]);
    }
}

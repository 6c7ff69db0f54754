//! `setup` from the locations that package managers use, and in a home with several agent directories.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::support::*;

const COPY_PATH: &str = ".local/share/xa-archive/xa-archive";

/// Copies the binary with `cp`: running a file that this process had opened for writing could fail with
/// `ETXTBSY`.
fn install_binary(home: &Home, directory: &str) -> PathBuf {
    let directory = home.path().join(directory);
    fs::create_dir_all(&directory).unwrap();
    assert!(home.build_command("cp").arg(BINARY).arg(&directory).status().unwrap().success());
    directory.join("xa-archive")
}

fn run_installed(home: &Home, program: &Path, arguments: &[&str]) -> String {
    let path = format!("{}:/usr/bin:/bin", home.path().join("bin").display());
    let output = run_command(home.build_command(program).args(arguments).env("PATH", path));
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    output.stdout
}

#[test]
fn setup_from_cache_installs_copy_that_later_release_replaces() {
    let home = Home::new();
    let (cached, copy) = (install_binary(&home, ".cache/uv/archive-v0/Xk2/bin"), home.path().join(COPY_PATH));
    assert_contains_all(&run_installed(&home, &cached, &["setup", "--dry-run"]), &[COPY_PATH]);
    assert!(!copy.exists());
    run_installed(&home, &cached, &["setup"]);
    fs::remove_dir_all(home.path().join(".cache")).unwrap();
    assert_contains_all(&home.read_file_or_empty(".claude/settings.json"), &[COPY_PATH]);
    run_installed(&home, &copy, &["check"]);

    for (release, is_replaced) in [("999.0.0", false), ("0.0.9", true)] {
        fs::remove_file(&copy).unwrap();
        write_file(&copy, "another release");
        write_file(&copy.with_file_name("version"), release);
        home.run_ok(&["query"]);
        assert_eq!(fs::read(&copy).unwrap() != b"another release", is_replaced, "{release}");
    }
    run_installed(&home, &copy, &["check"]);
}

#[test]
fn hooks_use_symlink_that_upgrade_retargets() {
    let home = Home::new();
    let link = home.path().join("bin/xa-archive");
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(install_binary(&home, "Cellar/xa-archive/0.1.0/bin"), &link).unwrap();
    run_installed(&home, &link, &["setup"]);
    assert_contains_all(
        &home.read_file_or_empty(".claude/settings.json"),
        &[&format!("{} hook", link.display())],
    );
    assert!(!home.path().join(COPY_PATH).exists());
}

#[test]
fn hooks_use_cargo_build_directly() {
    check_cases(
        [".cargo-lock", ".cargo-artifact-lock", "deps/libc.rlib"].map(|name| (name, name)),
        |marker| {
            let home = Home::new();
            let build = install_binary(&home, "xa-archive-0.1.0/target/release");
            write_file(&build.with_file_name(marker), "");
            run_installed(&home, &build, &["setup"]);
            assert_contains_all(
                &home.read_file_or_empty(".claude/settings.json"),
                &["target/release/xa-archive hook"],
            );
            assert!(!home.path().join(COPY_PATH).exists());
        },
    );
}

#[test]
fn other_directories_are_reported_until_archived() {
    let home = Home::new();
    let xcode = "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig";
    let task = "Library/Application Support/Claude/local-agent-mode-sessions/account/org/local_1/.claude";
    let line = r#"{"type":"user","cwd":"/srv/orchard","message":{"content":"Prune the pears"}}"#;
    for directory in [".claude", ".claude-work", xcode, task] {
        write_file(
            &home.path().join(directory).join("projects/-srv-orchard/5f0c7a52.jsonl"),
            format!("{line}\n"),
        );
    }
    write_file(&home.path().join("claude-notes/projects/plan.md"), "no transcript");
    for subcommand in ["setup", "check"] {
        let printed_text = home.run(&[subcommand]).stderr;
        assert_contains_all(
            &printed_text,
            &[".claude-work is not archived", xcode, "1 Cowork task in", task],
        );
        assert_eq!(printed_text.matches("not archived").count(), 3, "{printed_text}");
    }
    home.run_ok(&["setup", "--claude-dir", ".claude-work"]);
    home.run_ok(&["setup", "--claude-dir", xcode]);
    home.run_ok(&["ingest", "--from", &format!("task={task}")]);
    assert!(!home.run(&["check"]).stderr.contains("not archived"));
    assert_eq!(home.run_json(&["query"]).len(), 4);
}

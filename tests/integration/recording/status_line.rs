//! `setup --status-line`.

use crate::support::*;

/// Runs the installed status line as Claude Code does, and returns its output.
fn run_status_line(home: &Home) -> String {
    let settings = read_json(&home.claude_dir.join("settings.json"));
    let window = json!({"used_percentage": 42, "resets_at": xa_archive::now() + 3600.0});
    let input = json!({"model": {"id": "opus"}, "rate_limits": {"five_hour": window}});
    let mut shell = home.build_command("sh");
    run_with_stdin(shell.args(["-c", expect_str(&settings["statusLine"]["command"])]), input.to_string())
        .stdout
}

#[test]
fn existing_status_line_keeps_its_output_and_is_restored() {
    let home = Home::new();
    let path = home.claude_dir.join("settings.json");
    let command = "printf \"it's %s\" \"$(grep -o opus)\"\nexit 3 # a comment";
    let original = json!({"statusLine": {"type": "command", "command": command, "padding": 2}}).to_string();
    write_file(&path, &original);
    for arguments in [&["setup", "--status-line"][..], &["setup", "--status-line"], &["setup"]] {
        home.run_ok(arguments);
        assert_eq!(run_status_line(&home), "it's opus\nclaude 5h 42% | 0 need you\n");
    }
    home.run_ok(&["setup", "--remove"]);
    assert_eq!(read_json(&path).to_string(), original);
}

#[test]
fn status_line_can_be_removed_while_hooks_stay() {
    let home = Home::new();
    let path = home.claude_dir.join("settings.json");
    home.run_ok(&["setup"]);
    let with_hooks = read_file(&path);
    assert_contains(&home.run_ok(&["setup", "--status-line", "--dry-run"]), "status --line");
    assert_eq!(read_file(&path), with_hooks);
    home.run_ok(&["setup", "--status-line"]);
    assert_eq!(run_status_line(&home), "claude 5h 42% | 0 need you\n");
    home.run_ok(&["setup", "--status-line", "--remove"]);
    assert_eq!(read_file(&path), with_hooks);
}

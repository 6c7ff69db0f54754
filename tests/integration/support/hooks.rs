//! Calling the hook, and reading the hooks that `setup` installed.

use std::path::Path;
use std::process::Command;

use super::*;

impl Home {
    /// Runs the hook for `event` of conversation `id`, and waits for every process that it starts.
    pub fn fire_hook(&self, event: &str, id: &str) {
        run_command_ok(&mut self.build_hook_command(event, id, ""));
    }

    /// Builds a shell that runs the hook and then `script`. The shell waits for the hook's children, which
    /// inherit descriptor 9.
    pub fn build_hook_command(&self, event: &str, id: &str, script: &str) -> Command {
        let payload = json!({"hook_event_name": event, "session_id": id, "cwd": CWD}).to_string();
        let mut shell = self.build_command("/bin/bash");
        shell.args(["-c", &format!("output=$(\"$0\" hook 9>&1 <<<\"$1\"); {script}"), BINARY, &payload]);
        // This prevents the hook from treating an ancestor of the test process as its CLI.
        shell.env("CLAUDE_PID", i32::MAX.to_string());
        shell
    }

    /// Calls the hook for each of `events`, from one process whose command line resembles `codex ARGUMENT`.
    pub fn fire_codex_hooks(&self, argument: &str, rollout: &Rollout, events: &[&str]) {
        let path = self.get_codex_dir().join(rollout.get_relative_path());
        let build_payload = |event: &&str| {
            json!({"hook_event_name": event, "session_id": rollout.id, "transcript_path": path, "cwd": CWD})
                .to_string()
        };
        let codex = self.path().join("codex");
        write_file(&codex, format!("shift; for payload; do '{BINARY}' hook <<<\"$payload\"; done"));
        // The hook must ignore this variable, which Codex inherits when Claude Code starts it.
        let mut command = self.build_command("bash");
        command.env("CLAUDE_CODE_ENTRYPOINT", "cli").arg(codex).arg(argument);
        run_command_ok(command.args(events.iter().map(build_payload)));
    }
}

pub fn read_hooks(path: &Path) -> Value {
    read_json(path)["hooks"].clone()
}

/// Returns the command of the first `SessionStart` hook in the file at `path`.
pub fn read_session_start_command(path: &Path) -> String {
    read_hooks(path)["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap().into()
}

/// Runs an installed hook with no agent directory in its environment, as an IDE does. Waits for its children,
/// which inherit descriptor 9.
pub fn run_hook_command(home: &Home, command: &str, payload: &Value) {
    let mut shell = home.build_command("/bin/bash");
    shell.args(["-c", r#"output=$(sh -c "$0" 9>&1 <<<"$1")"#, command, &payload.to_string()]);
    for variable in ["XA_STATE_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME"] {
        shell.env_remove(variable);
    }
    run_command_ok(shell.env("CLAUDE_PID", i32::MAX.to_string()));
}

/// Runs the hook with `CLAUDE_PID=0`, so that it does not treat an ancestor of the test process as its CLI.
pub fn run_hook(home: &Home, arguments: &[&str], input: impl AsRef<[u8]>) -> CommandOutput {
    run_with_stdin(home.build_cli_command(arguments).env("CLAUDE_PID", "0"), input)
}

//! Shell scripts and processes that replace an agent's CLI.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::*;

/// A process named `claude` with a process file for one conversation. It exits when dropped.
pub struct FakeClaudeProcess(Child);

impl FakeClaudeProcess {
    pub fn start(home: &Home, id: &str) -> Self {
        let mut shell = home.build_command("/bin/bash");
        let child = shell.arg0("claude").args(["-c", "read line"]).stdin(Stdio::piped()).spawn().unwrap();
        let started = (xa_archive::now() * 1000.0) as i64;
        let file = json!({"pid": child.id(), "sessionId": id, "startedAt": started, "status": "idle"});
        write_file(&home.claude_dir.join(format!("sessions/{}.json", child.id())), file.to_string());
        Self(child)
    }
}

impl Drop for FakeClaudeProcess {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

impl Home {
    /// Writes the executable shell script `bin/{name}`. A child process writes it: a descriptor of this
    /// process could leak into another test's fork, and running the script would fail with `ETXTBSY`.
    pub fn write_script(&self, name: &str, body: &str) {
        let mut writer = self.build_command("sh");
        writer.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "bin/$0" && chmod +x "bin/$0""#, name, body]);
        assert!(writer.status().unwrap().success());
    }

    /// Builds a command with `bin/` first on its `PATH`, and the `xa-archive` binary in `$XA`.
    pub fn build_command_with_fakes(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
        let mut command = self.build_command(program);
        let path = format!("{}/bin:{}", self.path().display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("XA", BINARY).env("SHELL", "/bin/sh").args(arguments);
        command
    }
}

/// Returns this machine and pid namespace in the format of Claude Code's `pidDomain`.
pub fn get_pid_domain() -> String {
    let machine = fs::read_to_string("/etc/machine-id").unwrap_or_default();
    format!("linux:{}:{}", machine.trim(), fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

/// Defines the shell function `hook EVENT CONVERSATION [EXTRA_JSON]`, which calls the hook as Claude Code does.
pub const HOOK_SHELL_FUNCTION: &str = r#"hook() {
    printf '{"hook_event_name":"%s","session_id":"%s","cwd":"%s"%s}' "$1" "$2" "$PWD" "${3:+,$3}" |
        CLAUDE_PID=$$ "$XA" hook
}"#;

/// A process named `claude`, outside tmux, that evaluates the shell commands sent to it.
pub struct FakeCli(pub ChildGuard);

impl FakeCli {
    pub fn start(home: &Home) -> Self {
        if !home.path().join("bin/claude").exists() {
            home.write_script(
                "claude",
                &format!("{HOOK_SHELL_FUNCTION}\nwhile read -r line; do eval \"$line\"; echo; done"),
            );
        }
        let mut command = home.build_command_with_fakes(home.path().join("bin/claude"), &[]);
        // SAFETY: the closure makes one system call, which detaches the child from the controlling terminal.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        Self(ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()))
    }

    /// Evaluates the shell command `line`, and asserts that it prints nothing.
    pub fn run(&mut self, line: &str) -> &mut Self {
        let (child, mut answer) = (&mut self.0.0, [0]);
        writeln!(child.stdin.as_ref().unwrap(), "{line}").unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"\n", "{line} printed something");
        self
    }

    pub fn fire_hook(&mut self, event: &str, conversation: &str, extra: &str) -> &mut Self {
        self.run(&format!("hook {event} {conversation} '{extra}'"))
    }

    /// Builds the content of `sessions/<pid>.json` for this process.
    #[cfg(target_os = "linux")]
    pub fn build_process_file(&self, conversation: &str) -> Value {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid())).unwrap();
        json!({"pid": self.pid(), "sessionId": conversation, "procStart": stat.split(' ').nth(21),
            "pidDomain": get_pid_domain(), "startedAt": T0 * 1000.0})
    }

    pub fn pid(&self) -> u32 {
        self.0.0.id()
    }
}

//! Running, polling and signalling child processes.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use super::*;

/// The result of a command. `status` is `None` if a signal killed it.
pub struct CommandOutput {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: decode(&output.stdout), stderr: decode(&output.stderr) }
    }
}

/// Polls `condition` until it is true. Panics with `description` after 60 seconds.
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting for {description}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Runs `command`, asserts exit status 0, and returns stdout.
#[track_caller]
pub fn run_command_ok(command: &mut Command) -> String {
    let output = run_command(command);
    assert_eq!(output.status, Some(0), "{command:?}: {}{}", output.stdout, output.stderr);
    output.stdout
}

/// A child process that is killed when dropped.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn run_command(command: &mut Command) -> CommandOutput {
    command.output().unwrap().into()
}

/// Runs `command` with `input` on stdin. The command may exit without reading it.
pub fn run_with_stdin(command: &mut Command, input: impl AsRef<[u8]>) -> CommandOutput {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap().into()
}

pub fn send_signal(pid: &str, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap(), signal)
        .unwrap();
}

/// Runs a command, and kills it after `delay`. Returns whether it was still running.
pub fn kill_after(home: &Home, arguments: &[&str], delay: Duration) -> bool {
    let mut child =
        home.build_cli_command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(delay);
    child.kill().unwrap();
    child.wait().unwrap().signal() == Some(libc::SIGKILL)
}

/// Makes `command` run as the user `nobody` if the tests run as root, so that file permissions apply.
pub fn drop_root_privileges(command: &mut Command) {
    const NOBODY_ID: u32 = 65534;
    if rustix::process::getuid().is_root() {
        command.uid(NOBODY_ID).gid(NOBODY_ID);
    }
}

/// Runs the ignored test `test_name` again in a private mount namespace, and asserts that it passes.
/// Returns `false` without doing so if this process is that second run.
pub fn rerun_in_mount_namespace(test_name: &str) -> bool {
    const MARKER_VARIABLE: &str = "XA_TEST_IN_MOUNT_NAMESPACE";
    if std::env::var_os(MARKER_VARIABLE).is_some() {
        return false;
    }
    let home = Home::new();
    let mut command = home.build_command("unshare");
    command.args(["--mount", "--propagation", "private"]).arg(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", test_name]).env(MARKER_VARIABLE, "1");
    assert_contains(&run_command_ok(&mut command), "1 passed");
    true
}

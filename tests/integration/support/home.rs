//! The scratch home directory of a test, and running `xa-archive` in it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use xa_archive::{Archive, ArchiveConfig};

use super::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_xa-archive");

/// A temporary home directory with its own agent directories, archive and tmux socket.
pub struct Home {
    root: tempfile::TempDir,
    pub state_dir: PathBuf,
    pub claude_dir: PathBuf,
}

impl Home {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let (state_dir, claude_dir) = (root.path().join(".xa"), root.path().join(".claude"));
        fs::create_dir(&claude_dir).unwrap();
        fs::create_dir(root.path().join("bin")).unwrap();
        Self { root, state_dir, claude_dir }
    }

    pub fn path(&self) -> &Path {
        self.root.path()
    }

    /// Builds a command for `program` whose environment refers only to this home.
    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("TZ", "UTC")
            .env("LANG", "C.UTF-8");
        command.env("HOME", self.path()).env("TMUX_TMPDIR", self.path());
        command.env("XA_STATE_DIR", &self.state_dir).env("CLAUDE_CONFIG_DIR", &self.claude_dir);
        command.env("CODEX_HOME", self.get_codex_dir());
        command.current_dir(self.path()).stdin(Stdio::null());
        command
    }

    /// Builds an `xa-archive` command.
    pub fn build_cli_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_command(BINARY);
        command.args(arguments);
        command
    }

    /// Runs `xa-archive`.
    pub fn run(&self, arguments: &[&str]) -> CommandOutput {
        self.build_cli_command(arguments).output().unwrap().into()
    }

    /// Runs `xa-archive`, asserts exit status 0, and returns stdout.
    pub fn run_ok(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, Some(0), "{arguments:?}: {}", output.stderr);
        output.stdout
    }

    /// Runs `xa-archive` with `--json`, asserts exit status 0, and parses each line of stdout.
    pub fn run_json(&self, arguments: &[&str]) -> Vec<Value> {
        parse_json_lines(&self.run_ok(&[arguments, &["--json"]].concat()))
    }

    /// Opens the library on this home. The library would query the tmux server of the test process, so
    /// tests must either log no open tmux session or pass the list of live sessions explicitly.
    pub fn open_archive(&self) -> Archive {
        let config =
            ArchiveConfig::new(&self.claude_dir, &self.state_dir).with_codex_dir(Some(self.get_codex_dir()));
        Archive::open(config.unwrap()).unwrap()
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.state_dir.join("events.jsonl")
    }

    pub fn get_transcript_path(&self, id: &str) -> PathBuf {
        self.claude_dir.join(format!("projects/-work-demo/{id}.jsonl"))
    }

    pub fn ingest(&self) -> &Self {
        self.run_ok(&["ingest"]);
        self
    }

    /// Runs `xa-archive`, asserts exit status 1, and returns stdout followed by stderr.
    #[track_caller]
    pub fn run_failing(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, Some(1), "{arguments:?}: {}{}", output.stdout, output.stderr);
        output.stdout + &output.stderr
    }

    /// Returns the path of `name` in the side file directory of conversation `id`.
    pub fn get_sidecar_path(&self, id: &str, name: &str) -> PathBuf {
        self.get_transcript_path(id).with_extension("").join(name)
    }

    pub fn get_history_path(&self) -> PathBuf {
        self.claude_dir.join("history.jsonl")
    }

    /// Deletes everything in Claude Code's directory.
    pub fn clear_claude_dir(&self) {
        fs::remove_dir_all(&self.claude_dir).unwrap();
        fs::create_dir(&self.claude_dir).unwrap();
    }

    /// Renames the project directory, as moving to a worktree does, and returns the new path.
    pub fn move_project(&self) -> PathBuf {
        let moved = self.claude_dir.join("projects/-work-moved");
        fs::rename(self.claude_dir.join("projects/-work-demo"), &moved).unwrap();
        moved
    }

    /// Runs `xa-archive` with a file size limit of `kibibytes`. A write past the limit kills the process if
    /// `is_fatal`, and otherwise returns an error.
    pub fn run_with_file_size_limit(
        &self,
        kibibytes: u32,
        is_fatal: bool,
        arguments: &[&str],
    ) -> CommandOutput {
        let ignore = if is_fatal { "" } else { "trap '' XFSZ;" };
        let script = format!("{ignore} ulimit -c 0; ulimit -f {}; exec \"$@\"", kibibytes * 2);
        run_command(self.build_command("/bin/sh").args(["-c", &script, "sh", BINARY]).args(arguments))
    }

    /// Reads the file `name` in this home. Returns an empty string if it does not exist.
    pub fn read_file_or_empty(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap_or_default()
    }

    /// Waits until the file `name` in this home ends with a newline, and returns its trimmed content.
    pub fn wait_for_file(&self, name: &str) -> String {
        wait_until(name, || self.read_file_or_empty(name).ends_with('\n'));
        self.read_file_or_empty(name).trim_end().into()
    }

    /// Runs `xa-archive` with `input` on stdin, as a user who can read this home but not write to it.
    pub fn run_read_only(&self, arguments: &[&str], input: &str) -> CommandOutput {
        run_command_ok(self.build_command("cp").args([BINARY, "bin/xa-archive"]));
        run_command_ok(self.build_command("chmod").args(["-R", "a+rX,a-w", "."]));
        let mut command = self.build_command(self.path().join("bin/xa-archive"));
        drop_root_privileges(&mut command);
        let output = run_with_stdin(command.args(arguments), input);
        run_command_ok(self.build_command("chmod").args(["-R", "u+w", "."]));
        output
    }

    /// Waits until no process of this home runs the hidden `subcommand`. Returns at once without `/proc`.
    pub fn wait_until_no_process(&self, subcommand: &str) {
        let is_match = |process: fs::DirEntry| {
            let file_contains = |file, text| {
                fs::read_to_string(process.path().join(file)).is_ok_and(|content| content.contains(text))
            };
            file_contains("cmdline", subcommand) && file_contains("environ", self.path().to_str().unwrap())
        };
        wait_until(subcommand, || !fs::read_dir("/proc").into_iter().flatten().flatten().any(is_match));
    }

    pub fn get_codex_dir(&self) -> PathBuf {
        self.path().join(".codex")
    }

    /// Runs `ingest --from` for `directory` under the name `host`.
    pub fn import_host(&self, host: &str, directory: &Path) {
        self.run_ok(&["ingest", "--from", &format!("{host}={}", directory.display())]);
    }

    /// Runs `forget --yes`, asserts exit status 0, and returns stdout.
    pub fn forget(&self, selector: &str) -> String {
        self.run_ok(&["forget", selector, "--yes"])
    }

    /// Like [`import_host`](Self::import_host), but accepts any exit status.
    pub fn try_import_host(&self, host: &str, directory: &Path) -> CommandOutput {
        self.run(&["ingest", "--from", &format!("{host}={}", directory.display())])
    }
}

impl Drop for Home {
    /// Waits for supervisors and background ingests, which would recreate the directory after its removal.
    fn drop(&mut self) {
        if self.get_tmux_socket_dir().exists() {
            let _ = self.build_command("tmux").arg("kill-server").output();
        }
        if !std::thread::panicking() {
            self.wait_until_no_process("supervise");
            self.wait_until_no_process("take-snapshot");
            self.wait_until_no_process("background-ingest");
        }
    }
}

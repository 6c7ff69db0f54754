//! Snapshots of git worktrees, and `undo`.

mod attribution;
mod changes;
mod exclusions;
mod property;
mod recording;
mod storage;
mod undo;

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The mode of each file, symlink and directory, with its content or target.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

const INITIAL_COMMIT: &str = r"
    git config --global user.name A; git config --global user.email a@example.com; git init -q -b main
    mkdir src; printf 'one\ntwo\nthree\nfour\nfive\n' > src/app.py; echo library > src/lib.py; echo readme > README
    printf '\0\1\2' > logo.bin; echo 'echo hi' > tool.sh; echo '*.log' > .gitignore
    git add -A; git commit -qm Start";

/// A home with a repository in `shop/`.
struct Project {
    home: Home,
    root: PathBuf,
}

/// A running CLI, whose tool calls are executed and written to its transcript.
struct Session<'a> {
    project: &'a Project,
    cli: FakeCli,
    id: String,
    transcript: TranscriptBuilder,
}

impl Project {
    fn new() -> Self {
        let home = Home::new();
        home.ingest();
        let root = home.path().canonicalize().unwrap().join("shop");
        std::fs::create_dir(&root).unwrap();
        let project = Self { home, root };
        project.run_shell(INITIAL_COMMIT);
        project
    }

    /// Runs `script` in the repository, as its user does, and returns its output.
    fn run_shell(&self, script: &str) -> String {
        run_command_ok(self.home.build_command("bash").args(["-ec", script]).current_dir(&self.root))
    }

    /// Runs `xa-archive` in the repository, once no background ingest can hold the lock.
    fn run(&self, arguments: &[&str]) -> CommandOutput {
        self.home.wait_until_no_process("background-ingest");
        run_command(self.home.build_cli_command(arguments).current_dir(&self.root))
    }

    #[track_caller]
    fn run_ok(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, Some(0), "{arguments:?}: {}{}", output.stdout, output.stderr);
        output.stdout
    }

    /// Asserts exit status 1, and returns stdout followed by stderr.
    #[track_caller]
    fn run_failing(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, Some(1), "{arguments:?}: {}{}", output.stdout, output.stderr);
        output.stdout + &output.stderr
    }

    fn start_session(&self, number: u32) -> Session<'_> {
        let transcript = TranscriptBuilder::new(number);
        let mut session =
            Session { project: self, cli: FakeCli::start(&self.home), id: transcript.id.clone(), transcript };
        session.cli.run(&format!("cd '{}'", self.root.display()));
        session.fire_hook("SessionStart");
        session
    }

    /// Runs session `number`, with one turn for each of `scripts`, and returns its conversation id.
    fn run_session(&self, number: u32, scripts: &[&str]) -> String {
        let mut session = self.start_session(number);
        for script in scripts {
            session.run_turn(script);
        }
        session.kill()
    }

    /// Lists the files that `info` shows as changed, each with its uncertainty.
    fn list_changed_files(&self, id: &str) -> Vec<String> {
        let format_file = |file: &Value| {
            let path = Path::new(expect_str(&file["path"])).strip_prefix(&self.root).unwrap().display();
            file["uncertain"].as_str().map_or(path.to_string(), |reason| format!("{path} {reason}"))
        };
        sort_strings(
            self.home.fetch_info(id)["files_changed"].as_array().unwrap().iter().map(format_file).collect(),
        )
    }

    fn read_file(&self, name: &str) -> String {
        read_file(&self.root.join(name))
    }

    /// Reads the worktree, without `.git`.
    fn read_tree(&self) -> Tree {
        let entries = walkdir::WalkDir::new(&self.root).min_depth(1).into_iter();
        let read_entry = |entry: walkdir::DirEntry| {
            let bytes = match std::fs::read_link(entry.path()) {
                Ok(target) => target.into_os_string().into_vec(),
                Err(_) => std::fs::read(entry.path()).unwrap_or_default(),
            };
            (
                entry.path().strip_prefix(&self.root).unwrap().into(),
                (entry.path().symlink_metadata().unwrap().mode(), bytes),
            )
        };
        entries.filter_entry(|entry| entry.file_name() != ".git").flatten().map(read_entry).collect()
    }

    /// Lists every entry of `.git` with its change time, which any write or lock file alters.
    fn read_git_change_times(&self) -> Vec<(PathBuf, i64, i64)> {
        let entries = walkdir::WalkDir::new(self.root.join(".git")).sort_by_file_name().into_iter();
        let read_entry = |entry: walkdir::DirEntry| {
            let metadata = entry.path().symlink_metadata().unwrap();
            (entry.into_path(), metadata.ctime(), metadata.ctime_nsec())
        };
        entries.flatten().map(read_entry).collect()
    }
}

impl Session<'_> {
    fn fire_hook(&mut self, event: &str) {
        self.cli.fire_hook(event, &self.id, "");
        self.project.home.wait_until_no_process("take-snapshot");
    }

    /// Saves the transcript with the entry that `add_entry` adds, at the current time.
    fn record(&mut self, add_entry: impl FnOnce(TranscriptBuilder) -> TranscriptBuilder) {
        let transcript = std::mem::replace(&mut self.transcript, TranscriptBuilder::new(0));
        self.transcript = add_entry(TranscriptBuilder { ts: xa_archive::now() - 1.0, ..transcript });
        let entry = self.transcript.entries.last().unwrap().to_string();
        let path = self.project.home.get_transcript_path(&self.id);
        append_file(&path, entry.replace(CWD, self.project.root.to_str().unwrap()) + "\n");
    }

    fn start_turn(&mut self) {
        self.fire_hook("UserPromptSubmit");
        self.record(|transcript| transcript.prompt("Tidy the shop"));
    }

    fn run_tool(&mut self, script: &str) {
        self.record(|transcript| transcript.bash(script));
        let output = self.project.run_shell(script);
        self.record(|transcript| transcript.tool_result(&output, false));
    }

    fn end_turn(&mut self) {
        self.record(|transcript| transcript.reply("Done."));
        self.fire_hook("Stop");
    }

    fn run_turn(&mut self, script: &str) {
        self.start_turn();
        self.run_tool(script);
        self.end_turn();
    }

    /// Kills the CLI, and returns its conversation id. No ingest is running that could notice the death.
    fn kill(self) -> String {
        self.project.home.wait_until_no_process("background-ingest");
        self.id
    }
}

/// Returns the id in the command that `undo` prints for getting back what it overwrote.
fn find_undo_id(output: &str) -> Option<&str> {
    output.lines().find_map(|line| Some(line.split_once("To get it back: xa-archive undo ")?.1))
}

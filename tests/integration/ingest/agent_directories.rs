//! A second directory of an agent, which is handled the same way for every agent.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

const HOSTS_AND_IDS_SQL: &str = "SELECT host, id FROM conversations ORDER BY host, id";

#[derive(Clone, Copy, Debug)]
enum TestAgent {
    Claude,
    Codex,
}

const AGENTS: [TestAgent; 2] = [TestAgent::Claude, TestAgent::Codex];

/// A conversation's file in an agent's directory.
struct Transcript {
    id: String,
    path: PathBuf,
}

impl Transcript {
    fn make_payload(&self, event: &str) -> Value {
        json!({"hook_event_name": event, "session_id": self.id, "transcript_path": self.path, "cwd": CWD})
    }
}

impl TestAgent {
    fn get_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CONFIG_DIR",
            Self::Codex => "CODEX_HOME",
        }
    }

    fn get_default_directory(self, home: &Home) -> PathBuf {
        match self {
            Self::Claude => home.claude_dir.clone(),
            Self::Codex => home.get_codex_dir(),
        }
    }

    /// Returns the label of this agent's line in `check`.
    fn get_label(self) -> &'static str {
        match self {
            Self::Claude => "Recording   ",
            Self::Codex => "Codex       ",
        }
    }

    fn read_hook_command(self, directory: &Path) -> String {
        read_session_start_command(&directory.join(match self {
            Self::Claude => "settings.json",
            Self::Codex => "hooks.json",
        }))
    }

    fn save_transcript(self, directory: &Path, number: u32, prompt: &str) -> Transcript {
        let (id, name, text) = match self {
            Self::Claude => {
                let transcript = build_transcript(number, prompt);
                (
                    transcript.id.clone(),
                    format!("projects/-work-demo/{}.jsonl", transcript.id),
                    transcript.to_jsonl(),
                )
            }
            Self::Codex => {
                let rollout = Rollout::new(number).turn(prompt, "Gladly.", 1000);
                (rollout.id.clone(), rollout.get_relative_path(), rollout.to_jsonl())
            }
        };
        write_file(&directory.join(&name), text);
        Transcript { id, path: directory.join(name) }
    }
}

/// A home after `setup`, with a second directory `work` that the archive does not serve.
struct Fixture {
    home: Home,
    agent: TestAgent,
    primary: PathBuf,
    second: PathBuf,
    primary_transcript: Transcript,
    second_transcript: Transcript,
}

impl Fixture {
    fn new(agent: TestAgent) -> Self {
        let home = Home::new();
        fs::create_dir(home.get_codex_dir()).unwrap();
        let (primary, second) = (agent.get_default_directory(&home), home.path().join("work"));
        let primary_transcript = agent.save_transcript(&primary, 1, "apples");
        let second_transcript = agent.save_transcript(&second, 2, "quinces");
        home.run_ok(&["setup"]);
        Self { home, agent, primary, second, primary_transcript, second_transcript }
    }

    fn make_second_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.home.build_cli_command(arguments);
        command.env(self.agent.get_variable(), &self.second);
        command
    }

    fn run_in_second(&self, arguments: &[&str]) -> CommandOutput {
        self.make_second_command(arguments).output().unwrap().into()
    }

    fn list_rows_of_both(&self) -> [String; 2] {
        [format!("local|{}", self.primary_transcript.id), format!("work|{}", self.second_transcript.id)]
    }

    fn read_origin(&self) -> String {
        read_file(&self.home.state_dir.join("origin.json"))
    }

    /// Whether a copy under `mirror`, which is relative to the archive, contains `text`.
    fn is_mirrored(&self, mirror: &str, text: &str) -> bool {
        self.home.list_files_containing(text).iter().any(|path| path.starts_with(mirror))
    }
}

#[test]
fn second_directory_never_rebinds_the_archive() {
    for agent in AGENTS {
        let fixture = Fixture::new(agent);
        let origin = fixture.read_origin();
        for subcommand in ["query", "status"] {
            let output = fixture.run_in_second(&[subcommand]);
            assert_eq!(output.status, Some(0), "{agent:?}");
            assert_contains(&output.stderr, "so it is only read");
        }
        for subcommand in ["ingest", "mirror", "reconcile"] {
            let output = fixture.run_in_second(&[subcommand]);
            assert_eq!(output.status, Some(1), "{agent:?} {subcommand}");
            assert_contains(&output.stderr, "--adopt");
        }
        let check = fixture.run_in_second(&["check"]);
        assert_contains(&check.stdout, &format!("{}off", agent.get_label()));
        assert_contains(&check.stderr, "work is not archived; run `xa-archive setup --");
        assert_eq!(fixture.read_origin(), origin);
        assert_eq!(fixture.home.list_files_containing("quinces"), EMPTY);

        let transcript = agent.save_transcript(&fixture.primary, 3, "medlars");
        let command = agent.read_hook_command(&fixture.primary);
        run_hook_command(&fixture.home, &command, &transcript.make_payload("Stop"));
        assert!(fixture.is_mirrored("mirror", "medlars"), "{agent:?}");
    }
}

#[test]
fn hooks_ignore_directories_in_their_environment() {
    for agent in AGENTS {
        let fixture = Fixture::new(agent);
        let (origin, second) = (fixture.read_origin(), fixture.second.display());
        let installed = agent.read_hook_command(&fixture.primary);
        let command = format!("export CODEX_HOME={second} CLAUDE_CONFIG_DIR={second}; {installed}");
        let transcript = agent.save_transcript(&fixture.primary, 3, "medlars");
        run_hook_command(&fixture.home, &command, &transcript.make_payload("Stop"));
        assert!(fixture.is_mirrored("mirror", "medlars"), "{agent:?}");
        run_hook_command(&fixture.home, &command, &fixture.second_transcript.make_payload("SessionEnd"));
        assert_eq!(fixture.home.list_files_containing(&fixture.second_transcript.id), EMPTY);
        assert_eq!(fixture.read_origin(), origin);
        assert!(!fixture.home.state_dir.join("hook-errors.log").exists());
    }
}

#[test]
fn setup_makes_a_second_directory_a_host_that_its_hooks_record_into() {
    for agent in AGENTS {
        let fixture = Fixture::new(agent);
        let home = &fixture.home;
        let list_hook_commands =
            || AGENTS.map(|each_agent| each_agent.read_hook_command(&each_agent.get_default_directory(home)));
        let commands = list_hook_commands();
        run_command_ok(&mut fixture.make_second_command(&["setup"]));
        assert_eq!(list_hook_commands(), commands, "a changed command loses its trust");
        assert_eq!(home.query_rows(HOSTS_AND_IDS_SQL), fixture.list_rows_of_both());

        let transcript = agent.save_transcript(&fixture.second, 3, "medlars");
        run_hook_command(home, &agent.read_hook_command(&fixture.second), &transcript.make_payload("Stop"));
        assert!(fixture.is_mirrored("hosts/work/mirror", "medlars"), "{agent:?}");
        assert!(!fixture.is_mirrored("mirror", "medlars"));
        assert_contains(&fixture.run_in_second(&["check"]).stdout, &format!("{}on;", agent.get_label()));
        assert_contains(&home.run_ok(&["check"]), &format!("{}set up, but no hook", agent.get_label()));
        assert_eq!(home.query_rows("SELECT count(*) FROM conversations WHERE at_vendor"), ["3"]);
        home.assert_index_equals_rebuild();
    }
}

#[test]
fn restore_and_resume_keep_each_host_to_its_own_directory() {
    for agent in AGENTS {
        let fixture = Fixture::new(agent);
        run_command_ok(&mut fixture.make_second_command(&["ingest", "--from", "work=work"]));
        let (primary, second) = (&fixture.primary_transcript, &fixture.second_transcript);
        let error_output = fixture.home.run_failing(&["resume", "--dry-run", &second.id]);
        assert_contains(&error_output, &format!("set {}=", agent.get_variable()));
        run_command_ok(&mut fixture.make_second_command(&["resume", "--dry-run", "--in", ".", &second.id]));

        let expected = read_tree(&fixture.second);
        fs::remove_file(&second.path).unwrap();
        fs::remove_file(&primary.path).unwrap();
        run_command_ok(&mut fixture.make_second_command(&["restore", "--all"]));
        assert_trees_equal(&read_tree(&fixture.second), &expected);
        assert!(!primary.path.exists());
    }
}

#[test]
fn adopt_rebinds_and_a_symlink_is_the_same_directory() {
    for agent in AGENTS {
        let fixture = Fixture::new(agent);
        let link = fixture.home.path().join("link");
        std::os::unix::fs::symlink(&fixture.primary, &link).unwrap();
        run_command_ok(fixture.home.build_cli_command(&["ingest"]).env(agent.get_variable(), &link));
        assert_contains(&fixture.home.run_failing(&["ingest", "--from", "again=link"]), "already archived");
        run_command_ok(&mut fixture.make_second_command(&["ingest", "--adopt"]));
        assert!(fixture.is_mirrored("mirror", "quinces"), "{agent:?}");
        assert_contains(&fixture.home.run_failing(&["ingest"]), "this archive serves");
    }
}

#[test]
fn only_an_ingest_binds_an_agent_to_a_directory_that_is_not_its_default() {
    for arguments in [&["ingest"][..], &["ingest", "--claude-dir", ".claude"]] {
        let home = Home::new();
        run_command_ok(home.build_cli_command(arguments).env_remove("CODEX_HOME"));
        TestAgent::Codex.save_transcript(&home.path().join("work"), 1, "quinces");
        assert_contains(
            &home.run(&["query", "--codex-dir", "work"]).stderr,
            "until `xa-archive ingest` runs",
        );
        assert_eq!(home.list_files_containing("quinces"), EMPTY);
        home.run_ok(&["ingest", "--codex-dir", "work"]);
        assert_eq!(home.query_rows("SELECT host FROM conversations"), ["local"]);
    }
}

#[test]
fn hooks_that_name_no_codex_directory_keep_recording() {
    for format in [1, 2] {
        let fixture = Fixture::new(TestAgent::Codex);
        let home = &fixture.home;
        let (state, claude) = (home.state_dir.display(), home.claude_dir.display());
        let command = format!(
            "{BINARY} hook --state-dir {state} --claude-dir {claude} >/dev/null 2>&1 || true # xa-archive"
        );
        let installed = json!(read_session_start_command(&fixture.primary.join("hooks.json"))).to_string();
        let text =
            read_file(&fixture.primary.join("hooks.json")).replace(&installed, &json!(command).to_string());
        let origin = fixture.read_origin().replace(r#""format": 2"#, &format!(r#""format": {format}"#));
        write_file(&home.state_dir.join("origin.json"), origin);
        for (number, directory, mirror) in
            [(3, &fixture.primary, "mirror"), (4, &fixture.second, "hosts/work/mirror")]
        {
            write_file(&directory.join("hooks.json"), &text);
            let prompt = format!("medlars{number}");
            let transcript = TestAgent::Codex.save_transcript(directory, number, &prompt);
            run_hook_command(home, &command, &transcript.make_payload("Stop"));
            assert!(fixture.is_mirrored(mirror, &prompt), "format {format}: {mirror}");
        }
        assert_contains(&home.run_ok(&["check"]), "Codex       on;");
        assert_contains(&run_command_ok(&mut fixture.make_second_command(&["check"])), "Codex       on;");
    }
}

#[test]
fn check_reports_hooks_that_were_copied_from_another_directory() {
    let fixture = Fixture::new(TestAgent::Codex);
    fs::copy(fixture.primary.join("hooks.json"), fixture.second.join("hooks.json")).unwrap();
    let command = TestAgent::Codex.read_hook_command(&fixture.second);
    run_hook_command(&fixture.home, &command, &fixture.second_transcript.make_payload("Stop"));
    assert_eq!(fixture.home.list_files_containing("quinces"), EMPTY);
    let check = fixture.run_in_second(&["check"]);
    assert_eq!(check.status, Some(1));
    assert_contains(&check.stdout, "Codex       broken: the hooks mirror");
}

#[test]
fn check_names_a_codex_directory_in_the_home_until_it_is_archived() {
    let home = Fixture::new(TestAgent::Codex).home;
    TestAgent::Codex.save_transcript(&home.path().join(".codex-team"), 3, "medlars");
    write_file(&home.path().join("codex-source/README.md"), "");
    let stderr = home.run(&["check"]).stderr;
    assert_contains(&stderr, ".codex-team is not archived; run `xa-archive setup --codex-dir ");
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    home.run_ok(&["setup", "--codex-dir", ".codex-team"]);
    assert_eq!(home.run(&["check"]).stderr, "");
}

#[test]
fn locks_in_a_second_directory_show_liveness() {
    let fixture = Fixture::new(TestAgent::Codex);
    let lock_path = fixture.second.join(format!("thread-writer-locks/{}.lock", fixture.second_transcript.id));
    write_file(&lock_path, "");
    let lock = fs::File::open(lock_path).unwrap();
    lock.lock().unwrap();
    run_command_ok(&mut fixture.make_second_command(&["setup"]));
    assert_eq!(fixture.home.query_rows("SELECT state FROM sessions WHERE host = 'work'"), ["live"]);
}

#[test]
fn session_end_copies_transcript_to_inbox_of_locked_archive() {
    for agent in AGENTS {
        let fixture = Fixture::new(agent);
        let home = &fixture.home;
        run_command_ok(&mut fixture.make_second_command(&["setup"]));
        for (number, directory, host) in [(3, &fixture.primary, ""), (4, &fixture.second, "hosts/work/")] {
            let locks = ["queue.lock", "ingest.lock"].map(|name| {
                let file =
                    fs::File::options().create(true).append(true).open(home.state_dir.join(name)).unwrap();
                file.lock().unwrap();
                file
            });
            let transcript = agent.save_transcript(directory, number, &format!("medlars{number}"));
            let expected = read_file(&transcript.path);
            // Closing descriptor 9 keeps this from waiting for the child, which waits for the lock.
            let command = format!("exec 9>&-; {}", agent.read_hook_command(directory));
            run_hook_command(home, &command, &transcript.make_payload("SessionEnd"));
            fs::remove_file(&transcript.path).unwrap();
            let inbox = home.state_dir.join(format!("{host}inbox"));
            assert_eq!(Vec::from_iter(read_tree(&inbox).into_values()), [expected.as_bytes()], "{agent:?}");
            for file in &locks {
                file.unlock().unwrap();
            }
            assert_eq!(home.ingest().run_ok(&["show", &transcript.id, "--raw"]), expected);
            assert!(fixture.is_mirrored(&format!("{host}mirror"), &format!("medlars{number}")));
            assert!(read_tree(&inbox).is_empty());
        }
        home.run_ok(&["check"]);
    }
}

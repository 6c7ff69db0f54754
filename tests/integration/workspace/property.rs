//! A property test: `undo` loses no byte that existed before it ran, whatever the agent and the user have edited,
//! and whenever either program is killed. `XA_UNDO_CASES` sets the number of cases.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

const DEFAULT_CASE_COUNT: u32 = 8;
const PATHS: [&str; 7] = ["README", "src/app.py", "src/lib.py", "logo.bin", "new", "deep/er/new", "src"];
/// Each is applied to `$f`, and `$v` is text that no other edit writes.
const EDITS: [&str; 9] = [
    "echo $v >> $f",
    "sed -i.log \"1s/^/$v/\" $f",
    "printf '\\0%s' $v > $f",
    "seq -f \"$v %g\" 5 > $f",
    "rm -rf $f",
    "chmod +x $f",
    "rm -rf $f; ln -s $v $f",
    "mv $f moved-$v",
    "git add -A; git commit -qm $v",
];

/// The indexes in `EDITS` and `PATHS` of each edit.
type Edits = Vec<(usize, usize)>;

#[derive(Debug)]
struct Case {
    initial_edits: Edits,
    /// The agent's edits in each turn, the user's during it, and the user's after it.
    turns: Vec<(Edits, Edits, Edits)>,
    is_killed_mid_turn: bool,
    /// How long after saving the first `undo` is killed.
    kill_delay_micros: u64,
    /// The index in `PATHS` of the file to which the user appends while the second `undo` runs.
    concurrent_path_index: Option<usize>,
}

fn generate_case() -> impl Strategy<Value = Case> {
    let edits = |count| prop::collection::vec((0..EDITS.len(), 0..PATHS.len()), count);
    let turns = prop::collection::vec((edits(2..7), edits(0..2), edits(0..2)), 1..3);
    (edits(0..4), turns, any::<bool>(), 0..4000u64, prop::option::of(0..3usize)).prop_map(
        |(initial_edits, turns, is_killed_mid_turn, kill_delay_micros, concurrent_path_index)| Case {
            initial_edits,
            turns,
            is_killed_mid_turn,
            kill_delay_micros,
            concurrent_path_index,
        },
    )
}

/// Runs the edits of `case`, and returns the conversation id.
fn run_edits(project: &Project, case: &Case) -> String {
    let mut edit_count = 0;
    let mut build_script = |edits: &Edits| {
        let mut script = "set +e; exec >/dev/null 2>&1\n".to_owned();
        for &(edit_index, path_index) in edits {
            edit_count += 1;
            let (path, edit) = (PATHS[path_index], EDITS[edit_index]);
            script += &format!("f={path} v=text{edit_count}; mkdir -p $(dirname $f); {edit}\n");
        }
        script + "true"
    };
    project.run_shell(&build_script(&case.initial_edits));
    let mut session = project.start_session(1);
    for (index, (agent_edits, concurrent_edits, later_edits)) in case.turns.iter().enumerate() {
        session.start_turn();
        session.run_tool(&build_script(agent_edits));
        project.run_shell(&build_script(concurrent_edits));
        if !case.is_killed_mid_turn || index + 1 < case.turns.len() {
            session.end_turn();
        }
        project.run_shell(&build_script(later_edits));
    }
    session.kill()
}

/// Runs `undo` on the files that it can put back. Once it has saved them, calls `interfere` with its process.
fn run_undo(project: &Project, id: &str, interfere: impl FnOnce(&mut std::process::Child)) -> String {
    let plan = project.run(&["undo", id, "--dry-run"]).stdout;
    let is_undoable = |line: &&str| {
        ["restore ", "recreate ", "delete ", "merge ", "skip "].iter().any(|action| line.starts_with(action))
    };
    let paths = plan.lines().filter(is_undoable).filter_map(|line| line[10..].split(':').next());
    let mut command = project.home.build_cli_command(&["undo", id, "--yes"]);
    command.args(paths).current_dir(&project.root).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let (mut stdout, mut output) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while find_undo_id(&output).is_none() && stdout.read_line(&mut output).unwrap() > 0 {}
    interfere(&mut child);
    stdout.read_to_string(&mut output).unwrap();
    child.wait().unwrap();
    output
}

/// Reads the files and symlinks of the worktree, without the temporary files of `undo`.
fn read_files(project: &Project) -> Tree {
    let mut tree = project.read_tree();
    tree.retain(|path, (mode, _)| {
        *mode & 0o170_000 != 0o040_000 && !path.to_str().unwrap().contains(".xa-archive-")
    });
    tree
}

/// Returns whether `undo` changed a file.
fn check_case(case: &Case) -> bool {
    let project = Project::new();
    let id = run_edits(&project, case);
    let original = read_files(&project);

    // The printed command brings back every byte, also after a kill.
    let output = run_undo(&project, &id, |child| {
        std::thread::sleep(Duration::from_micros(case.kill_delay_micros));
        child.kill().unwrap();
    });
    if let Some(undo_id) = find_undo_id(&output) {
        project.run_ok(&["undo", undo_id, "--yes"]);
    }
    assert_eq!(read_files(&project), original, "{output}");

    // A concurrent write ends up in the worktree, and every other file can be brought back.
    let concurrent_path = case.concurrent_path_index.map(|index| PathBuf::from(PATHS[index]));
    let mut is_written = false;
    let output = run_undo(&project, &id, |_| {
        if let Some(path) = &concurrent_path {
            let file = std::fs::File::options().append(true).open(project.root.join(path));
            is_written =
                file.and_then(|mut file| std::io::Write::write_all(&mut file, b"concurrent\n")).is_ok();
        }
    });
    let is_changed = read_files(&project).len() != original.len() || output.contains("Put back");
    let has_written_text = |(_, bytes): &(u32, Vec<u8>)| bytes.ends_with(b"concurrent\n");
    assert_eq!(project.read_tree().values().any(has_written_text), is_written, "{output}");
    for (path, (_, bytes)) in &original {
        if read_files(&project).get(path).is_some_and(|(_, current)| current.starts_with(bytes)) {
            continue;
        }
        let path = path.to_str().unwrap();
        let version_count = project.run_ok(&["file", path, "--json"]).lines().count();
        let has_bytes =
            |number| project.run_ok(&["file", path, &format!("--version={number}")]).as_bytes() == bytes;
        assert!((1..=version_count).rev().any(has_bytes), "{path} is lost: {output}");
    }
    project.run_ok(&["check"]);
    is_changed
}

#[test]
fn undo_loses_no_byte() {
    let cases = std::env::var("XA_UNDO_CASES").map_or(DEFAULT_CASE_COUNT, |count| count.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let effective_count = std::cell::Cell::new(0);
    let result = TestRunner::new(config).run(&generate_case(), |case| {
        effective_count.set(effective_count.get() + u32::from(check_case(&case)));
        Ok(())
    });
    if let Err(error) = result {
        panic!("{error}");
    }
    assert!(effective_count.get() * 2 >= cases, "`undo` changed a file in only {effective_count:?} cases");
}

//! Commands, links and field lists in the README and the manual.

use crate::support::*;

const README: &str = include_str!("../../../README.md");

const SAMPLE_ARCHIVE: &str = "tests/fixtures/archive-v1";

fn run_command_line(home: &Home, command: &str) -> String {
    let words = shlex::split(command).unwrap();
    home.run_ok(&words[1..].iter().map(String::as_str).collect::<Vec<_>>())
}

fn find_code_blocks<'a>(page: &'a str, fence: &'a str) -> impl Iterator<Item = &'a str> {
    page.split(fence).skip(1).map(|rest| rest.split("```").next().unwrap())
}

/// Splits `text` into words and masks relative times, since both the times and their column width change.
fn split_ignoring_ages(text: &str) -> Vec<String> {
    let age = regex::Regex::new(r"\d+[smhd] ago").unwrap();
    age.replace_all(text, "AGE").split_whitespace().map(Into::into).collect()
}

#[test]
fn readme_examples_match_actual_output() {
    let home = create_sample_home();
    let examples: Vec<_> = find_code_blocks(README, "```console")
        .flat_map(|session| session.split("\n$ ").skip(1))
        .map(|example| example.split_once('\n').unwrap())
        .collect();
    assert!(examples.len() >= 4);
    for (command, shown) in examples {
        assert_eq!(
            split_ignoring_ages(&run_command_line(&home, command)),
            split_ignoring_ages(shown),
            "{command}"
        );
    }
}

#[test]
fn readme_table_commands_succeed() {
    let home = create_sample_home();
    let in_table = README
        .lines()
        .filter(|line| line.starts_with('|'))
        .flat_map(|line| line.split('`').skip(1).step_by(2));
    let needs_arguments =
        |code: &str| ["SESSION", "PATH", "COMMAND", " run"].iter().any(|word| code.contains(word));
    let commands: Vec<_> =
        in_table.filter(|code| code.starts_with("xa-archive ") && !needs_arguments(code)).collect();
    assert!(commands.len() >= 6);
    for command in &commands {
        run_command_line(&home, command);
    }
    assert!(home.path().join("report.html").exists() && home.path().join("tables/usage").exists());

    let first = README.lines().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap();
    let printed = run_command_line(
        &home,
        &format!("xa-archive {}", first.replace(SAMPLE_ARCHIVE, home.state_dir.to_str().unwrap())),
    );
    assert!(printed.starts_with("Ran out of memory"), "{printed}");
}

/// Adopts the sample archive, and adds a directory to import and a session that wrote a file twice.
fn create_home_for_manual() -> (Home, String) {
    let home = create_sample_home();
    let path = home.path().canonicalize().unwrap().join("src/app.py");
    let mut transcript =
        TranscriptBuilder::new(1).prompt("Why did the release build time out? E0308 in std::fs --no-verify");
    for text in ["pass\n".repeat(40), "print()\n".repeat(40)] {
        transcript = transcript.tool_call("Write", json!({"file_path": path, "content": text}));
        let result = json!({"type": "tool_result", "tool_use_id": transcript.get_call_id(transcript.entries.len() - 1), "content": "ok"});
        transcript = transcript.entry(json!({
            "type": "user",
            "message": {"role": "user", "content": [result]},
            "toolUseResult": {"type": "create", "filePath": path, "content": text},
        }));
        write_file(&path, text);
    }
    let id = transcript.id.clone();
    write_file(
        &home.get_transcript_path(&id),
        transcript.shutdown_record().to_jsonl().replace("/work/demo", home.path().to_str().unwrap()),
    );
    copy_tree(&get_repository_path(SAMPLE_ARCHIVE), &home.path().join("incoming"));
    home.run_ok(&["ingest", "--adopt"]);
    (home, id)
}

/// The watcher recipes run in `lifecycle/watch.rs` and the backup recipes in `tests/lab/backups.py`. Only the
/// lab starts an agent.
#[test]
fn manual_commands_succeed() {
    let (home, id) = create_home_for_manual();
    let pages = read_tree(&get_repository_path("docs"));
    let pages = pages.iter().filter(|(name, _)| name.extension().unwrap() == "md" && *name != "backup.md");
    let lines = pages
        .flat_map(|(_, text)| find_code_blocks(str::from_utf8(text).unwrap(), "```sh").flat_map(str::lines));
    let mut command_count = 0;
    for line in lines.filter(|line| line.starts_with("xa-archive ") && !line.contains("--watch")) {
        let line = ["SESSION", "5f0c7a52", "3f2a"]
            .iter()
            .fold(line.to_owned(), |line, name| line.replace(name, &id));
        let line = line
            .replace("/srv/incoming/laptop", "incoming")
            .replace("~/code/shop", "src")
            .replace("$(hostname)", "desk");
        let mut words = shlex::split(&line.replace("created>", "created>1000")).unwrap();
        words.truncate(words.iter().position(|word| word == "|" || word == ">").unwrap_or(words.len()));
        match words[1].as_str() {
            "run" | "browse" => continue,
            "resume" if !line.contains("--dry-run") => words.insert(2, "--dry-run".into()),
            _ => {}
        }
        home.run_ok(&words[1..].iter().map(String::as_str).collect::<Vec<_>>());
        command_count += 1;
    }
    assert!(command_count >= 20, "{command_count}");
}

#[test]
fn every_manual_link_resolves() {
    let link = regex::Regex::new(r"\]\(([^)#:]+)[)#]").unwrap();
    let docs = read_tree(&get_repository_path("docs"))
        .into_iter()
        .map(|(name, text)| (get_repository_path("docs").join(name), text));
    for (page, text) in docs
        .chain([(get_repository_path("README.md"), README.into())])
        .filter(|(page, _)| page.extension().unwrap() == "md")
    {
        for target in link.captures_iter(&String::from_utf8(text).unwrap()) {
            assert!(page.with_file_name(&target[1]).exists(), "{} links to {}", page.display(), &target[1]);
        }
    }
}

#[test]
fn every_filter_field_is_documented() {
    let page = std::fs::read_to_string(get_repository_path("docs/filters.md")).unwrap();
    for field in <xa_archive::Field as strum::VariantNames>::VARIANTS {
        assert!(page.contains(&format!("`{field}`")), "{field}");
    }
}

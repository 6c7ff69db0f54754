//! A project is a repository with its subdirectories and worktrees.

use std::fs;
use std::path::Path;

use crate::support::*;

fn write_transcript_in(home: &Home, number: u32, cwd: impl AsRef<Path>, branch: &str) -> TranscriptBuilder {
    let cwd = cwd.as_ref().to_str().unwrap();
    let mut transcript = TranscriptBuilder::new(number)
        .prompt("Go")
        .tool_call("Edit", json!({"file_path": format!(r"{cwd}\src\Main.rs")}));
    for entry in &mut transcript.entries {
        (entry["cwd"], entry["gitBranch"]) = (json!(cwd), json!(branch));
    }
    transcript.save(home)
}

fn parse_conversation_numbers(printed: &str) -> String {
    sort_strings(get_column(&parse_json_lines(printed), "id")).iter().map(|id| &id[7..8]).collect()
}

fn list_projects(home: &Home) -> Vec<String> {
    home.query_rows("SELECT project FROM session_list ORDER BY id")
}

#[test]
fn worktrees_and_subdirectories_keep_project_after_deletion() {
    let home = Home::new();
    let code = home.path().canonicalize().unwrap().join("code");
    let [shop, worktree, nested, same_name] =
        ["shop", "fix-ci", "shop/vendor/lib", "other/shop"].map(|name| code.join(name));
    for directory in
        [shop.join(".git/worktrees/fix-ci"), shop.join("web"), nested.join(".git"), same_name.join(".git")]
    {
        fs::create_dir_all(directory).unwrap();
    }
    write_file(&worktree.join(".git"), "gitdir: ../shop/.git/worktrees/fix-ci\n");
    let cwds = [&shop, &shop.join("web"), &worktree, &shop.join("deleted"), &nested, &same_name];
    let transcripts =
        Vec::from_iter((1..).zip(cwds).map(|(number, cwd)| write_transcript_in(&home, number, cwd, "main")));
    assert_eq!(list_projects(home.ingest()), ["shop", "shop", "shop", "shop", "lib", "shop"]);
    let query_from = |cwd: &Path, filter| {
        parse_conversation_numbers(&run_command_ok(
            home.build_cli_command(&["query", "--json", filter]).current_dir(cwd),
        ))
    };
    assert_eq!(
        [
            query_from(&worktree, "."),
            query_from(&shop.join("web"), "not (.)"),
            query_from(&same_name, "project=.")
        ],
        ["1234", "56", "6"]
    );

    fs::remove_dir_all(&code).unwrap();
    home.delete_index();
    assert_eq!(list_projects(&home), ["shop", "shop", "shop", "shop", "lib", "shop"]);
    home.run_ok(&["forget", "--yes", &transcripts[2].id]);
    assert_eq!(home.list_files_containing("fix-ci"), EMPTY);
}

#[test]
fn project_of_missing_directory_is_inferred_from_path_and_branch() {
    let cwds = [
        ("/gone/shop/e2e", "main", "shop"),
        ("/gone/shop", "main", "shop"),
        ("/gone/shop/.worktrees/1", "fix", "shop"),
        ("/gone", "HEAD", "gone"),
        ("/home/nobody", "main", "nobody"),
        ("/home/nobody/notes", "", "notes"),
        (r"C:\Users\ann\blog", "main", "blog"),
        (r"C:\Users\ann\blog\.claude\worktrees\fix", "fix", "blog"),
    ];
    let home = Home::new();
    for (number, (cwd, branch, _)) in (1..).zip(cwds) {
        write_transcript_in(home.ingest(), number, cwd, branch);
    }
    for _ in ["one at a time", "all at once"] {
        assert_eq!(list_projects(&home), cwds.map(|(.., project)| project));
        home.delete_index();
    }
    for (filter, expected) in [
        ("project=/gone/shop/", "123"),
        (r"project=c:\users\ann\blog", "78"),
        ("project=C:/Users/ann/blog", "78"),
        ("project=blog file=src/main.rs", "78"),
        (r"file=C:\Users\ann\blog\src\Main.rs", "7"),
        ("file~fix/src", "8"),
    ] {
        assert_eq!(
            parse_conversation_numbers(&home.run_ok(&["query", "--json", filter])),
            expected,
            "{filter}"
        );
    }
}

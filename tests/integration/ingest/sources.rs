//! Which files of a source directory are archived.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::*;

#[test]
fn dev_mods_are_archived_restored_and_forgotten_with_their_conversation() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let module = home.claude_dir.join(format!("dev-mods/{}/clock/index.ts", transcript.id));
    write_file(&module, "export const zebra = 1");
    home.ingest().clear_claude_dir();
    home.run_ok(&["restore", &transcript.id]);
    assert_eq!(read_file(&module), "export const zebra = 1");
    home.run_ok(&["forget", &transcript.id, "--yes"]);
    assert_eq!(home.ingest().list_files_containing("zebra"), EMPTY);
}

#[test]
fn file_and_directory_can_replace_each_other() {
    let home = Home::new();
    let path = home.claude_dir.join("projects/-work-demo/memory/notes");
    let contents = ["first-file", "first-nested", "second-file", "second-nested"];
    for (index, content) in contents.into_iter().enumerate() {
        home.clear_claude_dir();
        write_file(&if index % 2 == 0 { path.clone() } else { path.join("inner.md") }, content);
        home.ingest().expire_grace_period().ingest().run_ok(&["check"]);
        assert_eq!(Vec::from_iter(home.restore_to_temp_dir(&["--all"]).into_values()), [content.as_bytes()]);
        for earlier in &contents[..=index] {
            assert_ne!(home.list_files_containing(earlier), EMPTY, "{earlier}");
        }
    }
}

#[test]
fn import_keeps_dotfiles_that_resemble_rsync_temporary_names() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    let names = [".env.sample", ".env.backup", ".eslintrc.json.backup"];
    for name in names {
        write_file(&laptop.claude_dir.join("projects/-work-demo/memory").join(name), name);
    }
    write_file(
        &laptop.claude_dir.join(format!("projects/-work-demo/.{}.jsonl.Xa91bQ", transcript.id)),
        "partial",
    );
    assert_eq!(home.try_import_host("laptop", &laptop.claude_dir).status, Some(0));

    let copies = read_tree(&home.state_dir.join("hosts/laptop/mirror"));
    assert_eq!(copies.len(), names.len() + 1);
    assert!(
        names.iter().all(|name| copies.contains_key(&Path::new("projects/-work-demo/memory").join(name)))
    );
}

#[test]
fn import_follows_no_symlink_out_of_its_directory() {
    let is_archive_by_link = [
        ("plans", false),
        ("projects/-old", false),
        ("history.jsonl", false),
        ("mirror/plans", true),
        ("mirror/codex", true),
        ("mirror/history.jsonl", true),
        ("panes", true),
        ("events.jsonl", true),
    ];
    for (link, is_archive) in is_archive_by_link {
        println!("{link}");
        let (home, laptop) = (Home::new(), Home::new());
        let transcript = build_transcript(1, "alder").save(&laptop);
        let source = if is_archive { &laptop.ingest().state_dir } else { &laptop.claude_dir };
        let private_file = home.path().join("private/history.jsonl");
        write_file(&private_file, "zebrasecret");
        let _ = fs::remove_file(source.join(link));
        let target = if link.ends_with(".jsonl") { &private_file } else { private_file.parent().unwrap() };
        symlink(target, source.join(link)).unwrap();

        assert_contains(&home.try_import_host("laptop", source).stderr, "a symlink leads outside");
        assert_eq!(home.list_files_containing("zebrasecret"), EMPTY);
        assert_eq!(home.search_conversation_ids("alder"), [transcript.id]);
    }
}

#[test]
fn import_follows_symlink_inside_its_directory() {
    let (home, laptop) = (Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&laptop);
    fs::rename(laptop.claude_dir.join("projects"), laptop.claude_dir.join("data")).unwrap();
    symlink("data", laptop.claude_dir.join("projects")).unwrap();
    assert_eq!(home.try_import_host("laptop", &laptop.claude_dir).status, Some(0));
    assert_eq!(home.search_conversation_ids("alder"), [transcript.id]);
}

#[test]
fn paste_that_arrives_or_grows_after_its_history_line_is_indexed() {
    let home = Home::new();
    let id = TranscriptBuilder::new(1).id;
    let line = json!({"display": "see [Pasted text #1 +9 lines]", "timestamp": T0 * 1000.0, "project": CWD,
        "sessionId": id, "pastedContents": {"1": {"id": 1, "type": "text", "contentHash": "abcd1234"}}});
    write_file(&home.get_history_path(), format_json_lines(&[line]));
    home.ingest();
    for word in ["zebrafruit", "yakberry"] {
        append_file(&home.claude_dir.join("paste-cache/abcd1234.txt"), format!("{word}\n"));
        assert_eq!(home.search_conversation_ids(word), [id.as_str()]);
        home.assert_index_equals_rebuild();
    }
}

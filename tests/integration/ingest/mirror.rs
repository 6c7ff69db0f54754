//! The mirror has the same paths and bytes as its source, after any change to the source.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn assert_mirrored(home: &Home) {
    assert_trees_equal(&home.read_mirror(), &read_tree(&home.claude_dir));
}

#[test]
fn only_allowlisted_files_are_copied_with_private_permissions() {
    let home = Home::new();
    write_full_conversation(&home, 1, "alder");
    write_file(&home.claude_dir.join("projects/-work-demo/memory/MEMORY.md"), "Notes");
    let allowed = read_tree(&home.claude_dir);
    for path in
        [".credentials.json", "sessions/1.abc.key", "projects/-work-demo/a.key", "shell-snapshots/a.sh"]
    {
        write_file(&home.claude_dir.join(path), "private-token");
    }
    write_file(&home.claude_dir.join("settings.json"), r#"{"env": {"KEY": "private-token"}}"#);
    assert_trees_equal(&read_tree(&home.ingest().state_dir.join("mirror")), &allowed);
    build_transcript(1, "birch").save(&home);
    assert_eq!(home.ingest().list_files_containing("private-token"), EMPTY);
    for path in read_tree(&home.state_dir).keys().flat_map(|file| file.ancestors()) {
        assert_eq!(home.state_dir.join(path).metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn append_extends_copy_and_other_changes_keep_old_version() {
    let (transcript, edited) = (build_transcript(1, "alder"), build_transcript(1, "birch"));
    let (old, extra) = (transcript.to_jsonl(), build_filler(1, 1));
    let changes = [
        ("untouched", old.clone(), None),
        ("grown", old.clone() + &extra, Some("extend")),
        ("grown and edited", edited.to_jsonl() + &extra, Some("recopy")),
        ("edited at the same size", edited.to_jsonl(), Some("recopy")),
        ("cut", old[..old.len() / 2].into(), Some("recopy")),
        ("emptied", String::new(), Some("recopy")),
    ];
    let an_hour_ago = xa_archive::now() - 3600.0;
    for (name, new, action) in changes {
        let home = Home::new();
        let path = home.get_transcript_path(&transcript.id);
        let save = |content: &str| {
            write_file(&path, content);
            set_mtime(&path, an_hour_ago);
        };
        save(&old);
        home.ingest();
        save(&new);
        assert_eq!(
            get_column(&home.run_json(&["mirror", "--dry-run"]), "action"),
            action.as_slice(),
            "{name}"
        );
        assert_eq!(read_file(&home.get_mirror_path(&path)), old, "{name}: a dry run");
        let changed = &home.run_json(&["mirror"])[0]["changed"];
        assert_eq!(get_column(changed.as_array().unwrap(), "action"), action.as_slice(), "{name}");
        assert_mirrored(&home);
        let expected = if action == Some("recopy") {
            vec![old.as_bytes(), new.as_bytes()]
        } else {
            vec![new.as_bytes()]
        };
        assert_eq!(home.ingest().read_versions(&transcript.id), expected, "{name}");
    }
}

#[test]
fn moved_conversation_is_not_duplicated_and_deleted_one_is_kept() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let moved = home.ingest().move_project().join(format!("{}.jsonl", transcript.id));
    write_file(&moved, transcript.prompt("birch").reply("Indeed.").to_jsonl());
    let counts = "SELECT at_vendor, (SELECT count(*) FROM sessions), (SELECT count(*) FROM messages) FROM conversations";
    assert_eq!(home.query_rows(counts), ["1|1|4"]);
    home.clear_claude_dir();
    assert_eq!(home.query_rows(counts), ["0|1|4"]);
    assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["20|10|0|0"]);
    assert_eq!(read_tree(&home.state_dir.join("mirror")).len(), 2);
}

#[test]
fn copy_of_growing_source_is_always_prefix() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let (path, done) = (home.get_transcript_path(&transcript.id), AtomicBool::new(false));
    let copies = std::thread::scope(|scope| {
        scope.spawn(|| {
            for seed in (0..4000).take_while(|_| !done.load(Ordering::Relaxed)) {
                for part in build_filler(seed, 1).as_bytes().chunks(400) {
                    append_file(&path, part);
                }
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        });
        let copies = [(); 5].map(|()| (home.run(&["ingest"]), fs::read(home.get_mirror_path(&path))));
        done.store(true, Ordering::Relaxed);
        copies
    });
    for (output, copy) in copies {
        assert_eq!((output.status, &*output.stderr), (Some(0), ""));
        assert!(fs::read(&path).unwrap().starts_with(&copy.unwrap()));
    }
    assert_mirrored(home.ingest());
    assert_eq!(home.run_json(&["check"])[0]["versions"], 0);
}

#[test]
fn failed_copy_is_absent_and_failed_extension_is_prefix() {
    let home = Home::new();
    let grown = home.get_transcript_path(&build_transcript(1, "alder").save(&home).id);
    home.ingest();
    let (new, small) = (
        home.get_transcript_path("large"),
        home.get_transcript_path(&build_transcript(3, "cedar").save(&home).id),
    );
    append_file(&grown, build_filler(1, 600));
    write_file(&new, build_filler(2, 600));
    let output = home.run_with_file_size_limit(512, false, &["mirror"]);
    assert_eq!(output.status, Some(1));
    assert_contains(&output.stderr, "large.jsonl");
    assert_contains(&output.stderr, grown.file_name().unwrap().to_str().unwrap());
    assert!(!home.get_mirror_path(&new).exists());
    assert!(read_file(&grown).starts_with(&read_file(&home.get_mirror_path(&grown))));
    assert_eq!(read_file(&home.get_mirror_path(&small)), read_file(&small));
    assert_mirrored(home.ingest());
    assert_eq!(home.run_json(&["check"])[0]["versions"], 0);
}

#[test]
fn unreadable_file_or_directory_is_reported_and_others_are_copied() {
    let home = Home::new();
    let (locked, readable) =
        (write_full_conversation(&home, 1, "alder"), build_transcript(2, "birch").save(&home));
    let paths = [home.get_transcript_path(&locked.id), home.get_sidecar_path(&locked.id, "tool-results")];
    let set_mode = |mode| {
        for path in &paths {
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    set_mode(0o000);
    let mut ingest = home.build_cli_command(&["ingest"]);
    if rustix::process::geteuid().is_root() {
        ingest = home.build_command("setpriv");
        ingest.args(["--bounding-set=-dac_override,-dac_read_search", BINARY, "ingest"]);
    }
    let output = CommandOutput::from(ingest.output().unwrap());
    set_mode(0o700);
    assert_eq!(output.status, Some(1), "{}", output.stderr);
    assert_contains(&output.stderr, &format!("{}.jsonl", locked.id));
    assert_contains(&output.stderr, "tool-results");
    assert_eq!(get_column(&home.search_hits(&["birch", "--no-refresh"]), "conversation_id"), [readable.id]);
    assert_mirrored(home.ingest());
}

#[test]
fn links_fifos_and_sockets_are_skipped_and_reported() {
    let home = Home::new();
    build_transcript(1, "alder").save(&home);
    let outside = home.path().join("outside");
    write_file(&outside.join("private"), "private-token");
    symlink(outside.join("private"), home.get_transcript_path("link")).unwrap();
    symlink(&outside, home.claude_dir.join("projects/-work-demo/directory-link")).unwrap();
    run_command_ok(home.build_command("mkfifo").arg(home.get_transcript_path("fifo")));
    let _socket = std::os::unix::net::UnixListener::bind(home.get_transcript_path("socket")).unwrap();
    let output = home.run(&["ingest"]);
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    for name in ["link.jsonl", "directory-link", "fifo.jsonl", "socket.jsonl"] {
        assert_contains(&output.stderr, name);
    }
    assert_mirrored(&home);
}

#[test]
fn symlinked_root_or_project_directory_is_followed() {
    for linked in [".claude", ".claude/projects", ".claude/projects/-work-demo"] {
        let home = Home::new();
        write_full_conversation(&home, 1, "alder");
        let (files, link, real) =
            (read_tree(&home.claude_dir), home.path().join(linked), home.path().join("real"));
        fs::rename(&link, &real).unwrap();
        symlink(&real, &link).unwrap();
        assert_trees_equal(&read_tree(&home.ingest().state_dir.join("mirror")), &files);
    }
}

#[test]
fn archive_inside_source_and_path_traversal_id_are_rejected() {
    let home = Home::new();
    build_transcript(1, "alder").save(&home);
    write_file(&home.claude_dir.join("outside.jsonl"), build_transcript(2, "birch").to_jsonl());
    let before = read_tree(&home.claude_dir);
    symlink(home.claude_dir.join("projects"), home.path().join("link")).unwrap();
    for inside in [".claude/projects/xa", "link/xa"] {
        assert_contains(&home.run_failing(&["ingest", "--state-dir", inside]), "inside");
    }
    for subcommand in ["mirror", "show", "restore"] {
        home.ingest().run_failing(&[subcommand, "../../outside"]);
    }
    assert_trees_equal(&read_tree(&home.claude_dir), &before);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs a file system that takes any bytes in a name")]
fn file_names_are_kept_byte_for_byte() {
    let home = Home::new();
    let directory = home.claude_dir.join("projects").join(OsStr::from_bytes(b"caf\xe9"));
    let names: [&[u8]; 5] = [b"\xff.jsonl", b"%FF.jsonl", b"100%", b"a b\n\"c\".txt", &[b'n'; 255]];
    for word in ["alder", "birch"] {
        for (number, name) in (1..).zip(names) {
            write_file(&directory.join(OsStr::from_bytes(name)), build_transcript(number, word).to_jsonl());
        }
        assert_mirrored(home.ingest());
    }
    home.delete_index();
    assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &read_tree(&home.claude_dir));
    assert_eq!(home.search_conversation_ids("alder").len(), 2);
}

#[test]
fn moved_archive_is_searchable_and_restorable() {
    let (home, elsewhere) = (Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").bash("make").tool_result("birch", false).save(&home);
    write_file(&home.ingest().get_transcript_path(&transcript.id), build_stub(&transcript.id));
    fs::rename(&home.ingest().state_dir, &elsewhere.state_dir).unwrap();
    drop(home);
    assert_eq!(elsewhere.search_conversation_ids("birch"), [&*transcript.id]);
    assert_contains(&elsewhere.run_failing(&["ingest"]), "--adopt");
    elsewhere.run_ok(&["ingest", "--adopt"]);
    elsewhere.run_ok(&["restore", &transcript.id]);
    assert_eq!(read_file(&elsewhere.get_transcript_path(&transcript.id)), transcript.to_jsonl());
}

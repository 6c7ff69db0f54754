//! Old copies are compressed, with no visible effect on any subcommand.

use std::fs;

use crate::support::*;

const SECRET: &str = "kumquat7731";

#[test]
fn old_files_become_seekable_zstd_and_recent_files_stay_plain() {
    let home = Home::new();
    let old = write_full_conversation(&home, 1, "alder");
    append_file(&home.get_transcript_path(&old.id), build_filler(1, 1300));
    write_file(&home.get_sidecar_path(&old.id, "tool-results/empty.txt"), "");
    let old_file_count = read_tree(&home.backdate_sources().claude_dir).len();
    build_transcript(2, "birch").save(&home);
    assert_eq!(home.ingest().count_plain_and_compressed(), (1, old_file_count));
    assert_trees_equal(&home.read_mirror(), &read_tree(&home.claude_dir));

    let file = get_compressed_path(&home.get_mirror_path(&home.get_transcript_path(&old.id)));
    assert_eq!(get_mtime(&file), T0);
    let bytes = fs::read(&file).unwrap();
    let read_u32 = |offset: usize| u32::from_le_bytes(bytes[offset..offset + 4].try_into().unwrap()) as usize;
    let (frames, mut start, mut content) = (read_u32(bytes.len() - 9), 0, Vec::new());
    let table = bytes.len() - 9 - 8 * frames;
    assert_eq!([read_u32(bytes.len() - 4), read_u32(table - 8), frames], [0x8f92_eab1, 0x184d_2a5e, 4]);
    for entry in (table..).step_by(8).take(frames) {
        let frame = zstd::decode_all(&bytes[start..start + read_u32(entry)]).unwrap();
        assert_eq!(frame.len(), read_u32(entry + 4));
        content.extend(frame);
        start += read_u32(entry);
    }
    assert!(content == fs::read(home.get_transcript_path(&old.id)).unwrap());
}

#[test]
fn subcommand_output_is_unchanged_after_plain_copies_are_deleted() {
    let home = Home::new();
    let first = write_full_conversation(&home, 1, "alder");
    let transcript =
        build_transcript(1, "birch").bash("make").tool_result("linker error 4711", true).save(home.ingest());
    append_file(&home.get_transcript_path(&transcript.id), build_filler(1, 700));
    let (id, files) = (transcript.id.as_str(), read_tree(&home.ingest().claude_dir));
    home.clear_claude_dir();
    let collect_outputs = || {
        let subcommands = [
            &["show", id][..],
            &["show", id, "--raw"],
            &["show", id, "--raw", "--version", "1"],
            &["show", id, "--subagent", &first.get_call_id(2)],
            &["show", id, "--subagent", "a2"],
            &["search", "linker error"],
            &["search", "--regex", "47.1"],
            &["info", id, "--json"],
            &["export", "--format", "markdown"],
            &["export", "--format", "jsonl"],
            &["check"],
        ];
        subcommands.map(|subcommand| home.run_ok(subcommand))
    };
    assert_eq!(
        home.ingest().count_plain_and_compressed(),
        (files.len(), files.len()),
        "plain copies are kept during the grace period"
    );
    let (before, restored) = (collect_outputs(), home.restore_to_temp_dir(&["--all"]));
    assert_eq!(home.ingest().count_plain_and_compressed(), (files.len(), files.len()));
    assert_eq!(home.expire_grace_period().ingest().count_plain_and_compressed(), (0, files.len()));
    assert_eq!(collect_outputs(), before);
    assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &restored);
    home.assert_index_equals_rebuild();
    fs::remove_file(home.state_dir.join("manifest.jsonl")).unwrap();
    assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &restored);
}

#[test]
fn resumed_conversation_grows_and_is_compressed_again() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    home.backdate_sources().ingest().clear_claude_dir();
    home.ingest().run_ok(&["restore", &transcript.id]);
    assert_eq!(home.ingest().count_plain_and_compressed(), (0, 1));
    let transcript = transcript.prompt("birch").save(&home);
    assert_eq!(
        home.ingest().ingest().count_plain_and_compressed(),
        (1, 1),
        "the compressed copy is kept during the grace period"
    );
    assert_eq!(home.expire_grace_period().ingest().count_plain_and_compressed(), (1, 0));
    assert_eq!(
        home.backdate_sources().ingest().expire_grace_period().ingest().count_plain_and_compressed(),
        (0, 1)
    );
    assert_eq!(home.read_versions(&transcript.id), [transcript.to_jsonl().into_bytes()]);
    assert_eq!(home.search_conversation_ids("birch"), [transcript.id]);
}

#[test]
fn neither_form_is_deleted_while_other_is_damaged() {
    for damages_compressed in [true, false] {
        let home = Home::new();
        let transcript = build_transcript(1, "alder").save(&home);
        let plain = home.get_mirror_path(&home.get_transcript_path(&transcript.id));
        home.ingest().clear_claude_dir();
        home.ingest();
        let file = if damages_compressed { get_compressed_path(&plain) } else { plain };
        let mut bytes = fs::read(&file).unwrap();
        bytes[150] ^= 1;
        write_file(&file, bytes);
        assert_eq!(
            home.expire_grace_period().ingest().expire_grace_period().ingest().count_plain_and_compressed(),
            (0, 1)
        );
        assert_eq!(home.read_versions(&transcript.id), [transcript.to_jsonl().into_bytes()]);
        home.run_ok(&["check"]);
    }
}

#[test]
fn damage_anywhere_in_compressed_copy_is_detected_and_repaired() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let file = get_compressed_path(
        &home.backdate_sources().ingest().get_mirror_path(&home.get_transcript_path(&transcript.id)),
    );
    let intact = fs::read(&file).unwrap();
    let flip_bit_at =
        |offset: usize| [&intact[..offset], &[intact[offset] ^ 1], &intact[offset + 1..]].concat();
    let end = intact.len();
    for damaged in [
        flip_bit_at(20),
        flip_bit_at(150),
        flip_bit_at(end - 12),
        flip_bit_at(end - 1),
        intact[..end / 2].into(),
    ] {
        write_file(&file, damaged);
        assert_contains(&home.run_failing(&["check"]), &transcript.id);
        home.run_ok(&["check", "--repair"]);
        assert_trees_equal(&home.read_mirror(), &read_tree(&home.claude_dir));
        assert_eq!(home.read_versions(&transcript.id), [transcript.to_jsonl().into_bytes()]);
    }
}

#[test]
fn damaged_only_copy_is_kept_when_source_reappears() {
    let home = Home::new();
    let transcript = build_transcript(1, "alder").save(&home);
    let file = get_compressed_path(
        &home.backdate_sources().ingest().get_mirror_path(&home.get_transcript_path(&transcript.id)),
    );
    let mut damaged = fs::read(&file).unwrap();
    damaged[150] ^= 1;
    write_file(&file, &damaged);
    write_file(&home.get_transcript_path(&transcript.id), "{}\n");
    home.ingest().expire_grace_period().ingest();
    assert!(read_tree(&home.state_dir).values().any(|bytes| *bytes == damaged));
}

#[test]
fn restoring_damaged_copy_warns_of_nul_bytes() {
    let home = Home::new();
    let (transcript, intact) =
        (build_transcript(1, "alder").save(&home), build_transcript(2, "birch").save(&home));
    let file = get_compressed_path(
        &home.backdate_sources().ingest().get_mirror_path(&home.get_transcript_path(&transcript.id)),
    );
    let mut damaged = fs::read(&file).unwrap();
    damaged[150] ^= 1;
    write_file(&file, &damaged);
    home.clear_claude_dir();
    assert_contains(&home.run(&["restore", &transcript.id, "--damaged"]).stderr, "NUL bytes");
    assert!(fs::read(home.get_transcript_path(&transcript.id)).unwrap().contains(&0));
    assert_eq!(home.run(&["restore", &intact.id, "--damaged"]).stderr, "");
}

#[test]
fn source_file_named_zst_is_stored_separately() {
    for arrives_later in [false, true] {
        let home = Home::new();
        let transcript = build_transcript(1, "alder").save(&home);
        let upload = home.claude_dir.join(format!("uploads/{}/data.tar", transcript.id));
        write_file(&upload, "plain");
        write_file(&upload.with_file_name("x".repeat(255)), "a name too long for a suffix");
        if arrives_later {
            home.backdate_sources().ingest();
        }
        write_file(&get_compressed_path(&upload), zstd::encode_all(&b"theirs"[..], 1).unwrap());
        write_file(
            &get_compressed_path(&home.get_transcript_path(&transcript.id)).join("notes.txt"),
            "in a directory of that name",
        );
        let files = read_tree(&home.backdate_sources().ingest().claude_dir);
        home.clear_claude_dir();
        home.ingest().expire_grace_period().ingest().run_ok(&["check"]);
        assert_trees_equal(&home.restore_to_temp_dir(&["--all"]), &files);
    }
}

#[test]
fn forget_removes_compressed_and_superseded_copies() {
    for is_in_grace_period in [true, false] {
        let home = Home::new();
        let (kept, forgotten) =
            (write_full_conversation(&home, 1, "alder"), write_full_conversation(&home, 2, SECRET));
        build_transcript(2, "birch").save(home.ingest());
        write_file(
            &home.get_history_path(),
            build_history_line(&kept.id, "damson") + &build_history_line(&forgotten.id, SECRET),
        );
        home.ingest().clear_claude_dir();
        assert!(home.ingest().list_files_containing(SECRET).contains(&"recent/versions".into()));
        if !is_in_grace_period {
            home.expire_grace_period().ingest();
        }
        assert!(home.list_files_containing(SECRET).contains(&"mirror/history.jsonl.zst".into()));
        home.run_ok(&["forget", &forgotten.id, "--yes"]);
        assert_eq!(home.list_files_containing(SECRET), EMPTY);
        home.run_ok(&["check"]);
        assert_eq!(home.expire_grace_period().ingest().count_plain_and_compressed().0, 0);
        assert_eq!(home.search_conversation_ids("damson"), [kept.id]);
    }
}

#[test]
fn compressed_archive_of_another_host_is_fully_imported() {
    let (laptop, home) = (Home::new(), Home::new());
    let transcript = write_full_conversation(&laptop, 1, "alder");
    build_transcript(1, "birch").save(laptop.backdate_sources().ingest());
    laptop.backdate_sources().ingest();
    home.import_host("laptop", &laptop.state_dir);
    assert_eq!(home.read_versions(&transcript.id), laptop.read_versions(&transcript.id));
    assert_trees_equal(
        &home.restore_to_temp_dir(&[&transcript.id]),
        &laptop.restore_to_temp_dir(&[&transcript.id]),
    );
    assert_eq!(home.run_json(&["ingest"])[0]["mirror"]["changed"], json!([]));
    home.run_ok(&["check"]);
}

#[test]
#[ignore = "needs the shared data, zstd and rg"]
fn real_transcripts_compress_to_one_sixth_and_open_in_other_programs() {
    let home = Home::new();
    let extracted = home.path().join("corpus");
    fs::create_dir(&extracted).unwrap();
    run_command_ok(
        home.build_command("tar")
            .arg("-xf")
            .arg(get_shared_dir().join("recall/corpus.tar.xz"))
            .arg("-C")
            .arg(&extracted),
    );
    let mut directories = walkdir::WalkDir::new(&extracted).into_iter().flatten();
    let projects = directories.find(|entry| entry.file_name() == "projects").unwrap();
    fs::rename(projects.path(), home.claude_dir.join("projects")).unwrap();
    let files = read_tree(&home.backdate_sources().claude_dir);
    home.ingest().clear_claude_dir();
    let mut archive = read_tree(&home.ingest().state_dir);
    archive.retain(|path, _| !path.to_str().unwrap().starts_with("index.db"));
    let get_total_size = |files: &FileTree| files.values().map(Vec::len).sum::<usize>();
    assert!(
        get_total_size(&archive) * 6 <= get_total_size(&files),
        "{} of {}",
        get_total_size(&archive),
        get_total_size(&files)
    );

    let (path, bytes) = files.first_key_value().unwrap();
    let file = get_compressed_path(&home.state_dir.join("mirror").join(path));
    assert!(run_command_ok(home.build_command("zstdcat").arg(&file)).as_bytes() == bytes);
    assert_contains(
        &run_command_ok(home.build_command("rg").args(["-zl", "sessionId"]).arg(&file)),
        ".jsonl.zst",
    );
}

//! A backup of the state directory that is taken during writes is readable.

use std::fs;
use std::path::Path;

use crate::support::*;

/// An archive in use, and the transcript versions that it held when a backup began.
struct ActiveArchive {
    home: Home,
    transcripts: Vec<TranscriptBuilder>,
    expected_versions: Vec<Vec<Vec<u8>>>,
}

impl ActiveArchive {
    const COMPRESSED: usize = 0;
    const GROWING: usize = 1;
    const DELETED: usize = 2;
    const EDITED: usize = 3;

    fn new() -> Self {
        let home = Home::new();
        let mut transcripts = vec![build_transcript(1, "alder").save(&home)];
        home.backdate_sources();
        transcripts.extend((2..=4).map(|number| build_transcript(number, "birch").save(&home)));
        home.ingest();
        let mut archive = Self { home, transcripts, expected_versions: Vec::new() };
        archive.rewrite(0);
        archive.expected_versions =
            archive.transcripts.iter().map(|transcript| archive.home.read_versions(&transcript.id)).collect();
        archive
    }

    fn simulate_activity(&self, round: u32) {
        let get_path = |index: usize| self.home.get_transcript_path(&self.transcripts[index].id);
        for index in [Self::COMPRESSED, Self::GROWING, Self::EDITED] {
            append_file(&get_path(index), build_filler(round.into(), 1));
        }
        let _ = fs::remove_file(get_path(Self::DELETED));
        build_transcript(10 + round, "cedar").save(&self.home);
        self.home.ingest();
    }

    fn rewrite(&self, round: u32) {
        let id = &self.transcripts[Self::EDITED].id;
        write_file(
            &self.home.get_transcript_path(id),
            build_transcript(4, &"damson".repeat(round as usize)).to_jsonl() + &build_filler(99, 4),
        );
        self.home.ingest();
    }

    /// Copies the archive in the order of `sort_key`, listing the files first as backup tools do. Calls
    /// `before_copy` with the index of each file.
    fn back_up(&self, sort_key: impl Fn(&Path) -> Vec<u8>, before_copy: impl Fn(usize)) -> Home {
        let (copy, mut names) = (Home::new(), Vec::from_iter(read_tree(&self.home.state_dir).into_keys()));
        names.sort_by_key(|name| sort_key(name));
        for (number, name) in names.iter().enumerate() {
            before_copy(number);
            if let Ok(bytes) = fs::read(self.home.state_dir.join(name)) {
                write_file(&copy.state_dir.join(name), bytes);
            }
        }
        copy
    }

    #[track_caller]
    fn assert_complete(&self, copy: &Home) {
        let check = copy.run(&["check"]);
        assert_eq!(check.status, Some(0), "{}{}", check.stdout, check.stderr);
        self.assert_earlier_states_readable(copy);
        copy.restore_to_temp_dir(&["--all"]);
    }

    #[track_caller]
    fn assert_earlier_states_readable(&self, copy: &Home) {
        for (transcript, expected_versions) in self.transcripts.iter().zip(&self.expected_versions) {
            // A copy that is behind its manifest fails the restore, which still writes what can be verified.
            let mut versions = Vec::new();
            for number in 0..=expected_versions.len() + 4 {
                let (directory, version) = (tempfile::tempdir().unwrap(), number.to_string());
                let arguments = [
                    "restore",
                    &transcript.id,
                    "--to",
                    directory.path().to_str().unwrap(),
                    "--version",
                    &version,
                ];
                copy.run(&arguments[..if number == 0 { 4 } else { 6 }]);
                versions.extend(read_tree(directory.path()).into_values());
            }
            assert!(
                expected_versions.iter().all(|state| versions.iter().any(|kept| kept.starts_with(state))),
                "{}",
                transcript.id
            );
        }
        assert_eq!(copy.search_conversation_ids("alder"), [self.transcripts[0].id.as_str()]);
    }
}

fn get_name_key(path: &Path) -> Vec<u8> {
    path.to_str().unwrap().into()
}

#[test]
fn backup_in_any_order_during_writes_keeps_earlier_states() {
    for seed in 0..6 {
        println!("seed {seed}");
        let archive = ActiveArchive::new();
        let get_shuffle_key =
            |path: &Path| blake3::hash(format!("{seed} {path:?}").as_bytes()).as_bytes().to_vec();
        let copy = archive.back_up(get_shuffle_key, |number| {
            if number % 3 == seed % 3 {
                archive.simulate_activity(number as u32)
            }
        });
        archive.assert_earlier_states_readable(&copy);
        // A manifest that was copied late lists files that are not in the backup.
        let listed_paths =
            get_column(&parse_json_lines(&read_file(&copy.state_dir.join("manifest.jsonl"))), "path");
        let copies = copy.read_mirror();
        if listed_paths.iter().any(|path| !copies.contains_key(Path::new(path))) {
            assert_contains(&copy.run_failing(&["check"]), "its archived copy is missing");
        }
        copy.run(&["ingest", "--adopt"]);
        archive.assert_earlier_states_readable(&copy);
        copy.run_ok(&["check", "--accept-loss"]);
        archive.assert_earlier_states_readable(&copy);
        copy.run_ok(&["check"]);
        copy.assert_index_equals_rebuild();
    }
}

#[test]
fn backup_in_name_order_survives_rewrite_at_any_point() {
    let files = read_tree(&ActiveArchive::new().home.state_dir).len();
    for index in 0..files {
        println!("before file {index}");
        let archive = ActiveArchive::new();
        let copy = archive.back_up(get_name_key, |number| {
            if number == index {
                archive.rewrite(1);
                archive.rewrite(2);
            }
        });
        copy.run_ok(&["ingest", "--adopt"]);
        archive.assert_complete(&copy);
    }
}

#[test]
fn backup_with_mirror_older_than_manifest_keeps_earlier_states() {
    let (archive, copy) = (ActiveArchive::new(), Home::new());
    copy_tree(&archive.home.state_dir.join("mirror"), &copy.state_dir.join("mirror"));
    for round in 1..3 {
        archive.simulate_activity(round);
        archive.rewrite(round);
    }
    for (name, bytes) in
        read_tree(&archive.home.state_dir).iter().filter(|(name, _)| !name.starts_with("mirror"))
    {
        write_file(&copy.state_dir.join(name), bytes);
    }
    copy.run(&["ingest", "--adopt"]);
    assert_contains(&copy.run_failing(&["check"]), "its archived copy is missing");
    archive.assert_earlier_states_readable(&copy);
}

#[test]
fn plain_copy_from_earlier_backup_does_not_hide_compressed_copy() {
    let (home, copy, server) = (Home::new(), Home::new(), Home::new());
    let transcript = build_transcript(1, "alder").save(&home);
    copy_tree(&home.ingest().state_dir, &copy.state_dir);
    let transcript = transcript.prompt("birch").save(&home);
    home.ingest().clear_claude_dir();
    copy_tree(&home.ingest().expire_grace_period().ingest().state_dir, &copy.state_dir);
    assert_eq!(copy.count_plain_and_compressed(), (1, 1));

    server.import_host("laptop", &copy.state_dir);
    copy.run_ok(&["ingest", "--adopt"]);
    for home in [server, copy] {
        assert_eq!(home.read_versions(&transcript.id), [transcript.to_jsonl().into_bytes()]);
        home.run_ok(&["check"]);
    }
}

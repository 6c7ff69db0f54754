//! Applies steps to an archive, and tracks what the archive must still contain.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::source::{PASTE_HASH, SUBAGENT_ID, Source, SourceKind};
use super::steps::{Component, Damage, FollowUp, SOURCE_COUNT, Step, scale_position};
use crate::support::*;

/// A word that occurs only in the conversation that [`Step::Forget`] removes.
pub const SECRET: &str = "kumquat7731";

pub fn is_history_path(path: &str) -> bool {
    path.contains("history.jsonl")
}

/// A backup that is being copied.
pub struct RunningBackup {
    pub target: Home,
    pending_paths: Vec<PathBuf>,
    /// For each source, the states that were archived before the backup began.
    pub expected_states: Vec<Vec<Vec<u8>>>,
}

impl RunningBackup {
    pub fn copy_files(&mut self, home: &Home, file_count: usize) {
        for path in self.pending_paths.split_off(self.pending_paths.len().saturating_sub(file_count)) {
            if let Ok(bytes) = fs::read(home.state_dir.join(&path)) {
                write_file(&self.target.state_dir.join(path), bytes);
            }
        }
    }
}

/// A home, and the states that its archive must be able to return.
pub struct Model {
    pub home: Home,
    pub sources: Vec<Source>,
    /// The state directory after each step.
    backups: Vec<FileTree>,
    pub damaged_components: Vec<Component>,
    pub has_forgotten: bool,
    /// A line of prompt history may have lost the id that `forget` matches.
    pub has_corrupt_history: bool,
    pub has_corrupt_index: bool,
    has_restored_older_backup: bool,
    /// A backup was restored, and neither the index nor the manifest records what was archived after it.
    pub has_lost_all_records: bool,
    pub backup: Option<RunningBackup>,
    /// The archive that imports this one.
    pub importer: Home,
}

impl Model {
    pub fn new() -> Self {
        let home = Home::new();
        let [first, second] = [(1, "alder"), (2, SECRET)].map(|(number, word)| {
            let transcript = build_transcript(number, word).save(&home);
            append_file(&home.get_history_path(), build_history_line(&transcript.id, word));
            // Only a large file is extended after comparing just its first and last bytes.
            append_file(
                &home.get_transcript_path(&transcript.id),
                build_filler(0, if number == 1 { 400 } else { 0 }),
            );
            let (id, path) = (transcript.id.clone(), home.get_transcript_path(&transcript.id));
            Source::new(SourceKind::Transcript, &id, transcript, word, path)
        });
        let parent_id = &first.conversation_id.clone();
        let rollout = Rollout::new(1).turn("birch", "Done.", 1000);
        let subagent_path = home.get_sidecar_path(parent_id, &format!("subagents/agent-{SUBAGENT_ID}.jsonl"));
        write_file(&subagent_path, build_subagent_jsonl(&first.transcript, 1001, "cedar"));
        let paste_path = home.claude_dir.join(format!("paste-cache/{PASTE_HASH}.txt"));
        write_file(&paste_path, "damson\n");
        let pasted_line = json!({"display": "[Pasted text #1]", "timestamp": T0 * 1000.0 + 1.0, "project": CWD,
            "sessionId": parent_id, "pastedContents": {"1": {"id": 1, "type": "text", "contentHash": PASTE_HASH}}});
        append_file(&home.get_history_path(), format_json_lines(&[pasted_line]));
        let sources: [Source; SOURCE_COUNT] = [
            first,
            second,
            Source::new(
                SourceKind::Rollout,
                &rollout.id,
                TranscriptBuilder::new(3),
                "birch",
                rollout.save(&home),
            ),
            Source::new(SourceKind::Subagent, parent_id, TranscriptBuilder::new(4), "cedar", subagent_path),
            Source::new(SourceKind::Paste, parent_id, TranscriptBuilder::new(5), "damson", paste_path),
        ];
        let mut model = Self {
            home,
            sources: sources.into(),
            backups: Vec::new(),
            damaged_components: Vec::new(),
            has_forgotten: false,
            has_corrupt_history: false,
            has_corrupt_index: false,
            has_restored_older_backup: false,
            has_lost_all_records: false,
            backup: None,
            importer: Home::new(),
        };
        model.run_follow_up(&FollowUp::Mirror);
        model.home.downgrade_to_format_1();
        model
    }

    pub fn has_damaged_content(&self) -> bool {
        self.has_restored_older_backup
            || self
                .damaged_components
                .iter()
                .any(|component| matches!(component, Component::Mirror | Component::Versions))
    }

    pub fn apply_step(&mut self, step: &Step) {
        match step {
            Step::Change(source_index, change) => self.sources[*source_index].apply(change, &self.home),
            Step::Damage(component, file, damage) => self.apply_damage(*component, file, damage),
            Step::ExpireGracePeriod => {
                self.run_follow_up(&FollowUp::Mirror);
                self.home.expire_grace_period();
                self.run_follow_up(&FollowUp::Mirror);
            }
            Step::StartBackup(_) if self.backup.is_some() => {}
            Step::StartBackup(seed) => {
                let mut pending_paths = Vec::from_iter(read_tree(&self.home.state_dir).into_keys());
                pending_paths
                    .sort_by_key(|path| *blake3::hash(format!("{seed} {path:?}").as_bytes()).as_bytes());
                let expected_states =
                    self.sources.iter().map(|source| source.archived_states.clone()).collect();
                self.backup = Some(RunningBackup { target: Home::new(), pending_paths, expected_states });
            }
            // The manual says to forget again after restoring a backup from before a `forget`.
            Step::RestoreOlderBackup(_) if self.has_forgotten => {}
            Step::RestoreOlderBackup(backup_position) => {
                // This brings the index up to date after a killed ingest.
                self.home.run(&["check"]);
                self.has_lost_all_records |= self.damaged_components.contains(&Component::Index)
                    || self.damaged_components.contains(&Component::Manifest);
                for (path, bytes) in &self.backups[scale_position(self.backups.len(), backup_position)] {
                    if !Component::Index.contains_path(path) {
                        write_file(&self.home.state_dir.join(path), bytes);
                    }
                }
                self.has_restored_older_backup = true;
            }
            Step::Import => {
                self.import();
            }
            Step::Forget if self.has_forgotten => {}
            Step::Forget => {
                self.run_follow_up(&FollowUp::Mirror);
                let output = self.home.run(&["forget", &self.sources[1].transcript.id, "--yes"]);
                assert!(output.status == Some(0) || self.has_damaged_content(), "{}", output.stderr);
                self.has_forgotten = output.status == Some(0);
            }
        }
    }

    pub fn import(&self) -> CommandOutput {
        self.importer.run(&["ingest", "--from", &format!("laptop={}", self.home.state_dir.display())])
    }

    fn apply_damage(&mut self, component: Component, file: &u8, damage: &Damage) {
        // Let the archive detect a restored backup while its index is intact.
        if self.has_restored_older_backup {
            self.home.run(&["check"]);
        }
        let filter_component = |mut files: FileTree| {
            files.retain(|path, _| component.contains_path(path));
            files
        };
        let before = filter_component(read_tree(&self.home.state_dir));
        let mut after = before.clone();
        let selected = before
            .iter()
            .nth(scale_position(before.len(), file))
            .map(|(path, bytes)| (path.clone(), bytes.clone()));
        self.has_corrupt_history |= matches!(damage, Damage::FillWithNul(_) | Damage::Truncate(_))
            && selected.as_ref().is_some_and(|(path, _)| is_history_path(path.to_str().unwrap()));
        self.has_corrupt_index |= component == Component::Index && matches!(damage, Damage::FillWithNul(_));
        match (damage, selected) {
            (Damage::RollBack(backup_position), _) => {
                after = filter_component(
                    self.backups[scale_position(self.backups.len(), backup_position)].clone(),
                )
            }
            (_, None) => {}
            (Damage::Delete, Some((path, _))) => {
                after.remove(&path);
            }
            (Damage::Truncate(position), Some((path, bytes))) => {
                after.insert(path, bytes[..scale_position(bytes.len(), position)].into());
            }
            (Damage::FillWithNul(position), Some((path, mut bytes))) => {
                let start = scale_position(bytes.len(), position);
                for byte in bytes[start..].iter_mut().take(512) {
                    *byte = 0;
                }
                after.insert(path, bytes);
            }
        }
        for path in before.keys() {
            fs::remove_file(self.home.state_dir.join(path)).unwrap();
        }
        for (path, bytes) in &after {
            write_file(&self.home.state_dir.join(path), bytes);
        }
        if before != after {
            self.damaged_components.push(component);
        }
    }

    /// Never calls the library's `ingest`, which would query the tmux server of the test process.
    pub fn run_follow_up(&mut self, follow_up: &FollowUp) {
        let home = &self.home;
        let mut has_mirrored = false;
        match follow_up {
            FollowUp::Nothing => {}
            FollowUp::KillAfterMillis(millis) => {
                kill_after(home, &["ingest"], Duration::from_millis(*millis));
            }
            FollowUp::Repair => {
                home.run(&["check", "--repair"]);
            }
            FollowUp::Turn(source_index) => {
                home.fire_hook("Stop", &self.sources[*source_index].transcript.id);
                has_mirrored = true;
            }
            FollowUp::Refresh | FollowUp::Mirror => {
                let failed = match follow_up {
                    FollowUp::Mirror => home.open_archive().mirror(None).unwrap().failed,
                    _ => home.open_archive().refresh().unwrap().mirror.failed,
                };
                assert!(failed.is_empty() || self.has_damaged_content(), "{failed:?}");
                has_mirrored = true;
            }
        }
        if has_mirrored {
            self.record_mirrored_states(follow_up);
        }
        self.backups.push(read_tree(&self.home.state_dir));
        if let Some(backup) = &mut self.backup {
            backup.copy_files(&self.home, 4);
        }
    }

    /// Records the current content of each source as a state that the archive must keep.
    fn record_mirrored_states(&mut self, follow_up: &FollowUp) {
        let home = &self.home;
        for source in &mut self.sources {
            let Ok(state) = fs::read(&source.path) else { continue };
            // Without a full comparison, the copy may keep a letter that `Change::EditAndAppend` changed.
            let is_extended = |copy: &Vec<u8>| {
                copy.len() == state.len()
                    && copy.iter().zip(&state).all(|pair| pair.0 == pair.1 || pair == (&b'p', &b'q'))
            };
            let copy = fs::read(home.state_dir.join("mirror").join(source.get_mirror_path(home))).ok();
            source.archived_states.push(
                copy.filter(|copy| !matches!(follow_up, FollowUp::Mirror) && is_extended(copy))
                    .unwrap_or(state),
            );
        }
    }
}

//! The source files of a history, and the states of each that were archived.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::steps::{Change, scale_position};
use super::versions::{decode_each_version, restore_each_version, show_each_subagent_version};
use crate::support::*;

pub const SUBAGENT_ID: &str = "a1";

pub const PASTE_HASH: &str = "abcd1234";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceKind {
    Transcript,
    Rollout,
    Subagent,
    Paste,
}

/// A file of an agent that the history changes.
pub struct Source {
    pub kind: SourceKind,
    pub conversation_id: String,
    pub transcript: TranscriptBuilder,
    word: &'static str,
    pub path: PathBuf,
    unwritten: Vec<u8>,
    /// Each state that has been archived.
    pub archived_states: Vec<Vec<u8>>,
}

impl Source {
    pub fn new(
        kind: SourceKind,
        conversation_id: &str,
        transcript: TranscriptBuilder,
        word: &'static str,
        path: PathBuf,
    ) -> Self {
        Self {
            kind,
            conversation_id: conversation_id.into(),
            transcript,
            word,
            path,
            unwritten: Vec::new(),
            archived_states: Vec::new(),
        }
    }

    /// Builds a new turn that is long enough for versions to share a suffix.
    fn build_turn(&mut self) -> Vec<u8> {
        let entry_count = self.transcript.entries.len();
        let prompt = format!("turn {entry_count} of {}", self.word);
        let transcript = std::mem::replace(&mut self.transcript, TranscriptBuilder::new(0));
        self.transcript = transcript.prompt(&prompt).bash("make").tool_result("made", false).reply("Done.");
        let text = match self.kind {
            SourceKind::Transcript | SourceKind::Subagent => {
                format_json_lines(&self.transcript.entries[entry_count..])
            }
            SourceKind::Rollout => format_json_lines(
                &Rollout::new(10 + entry_count as u32).turn(&prompt, "Done.", 1000).lines[1..],
            ),
            SourceKind::Paste => prompt + "\n",
        };
        (text + &build_filler(entry_count as u64, 4)).into()
    }

    /// Returns the path of this source's copy, relative to the mirror of `home`.
    pub fn get_mirror_path(&self, home: &Home) -> PathBuf {
        match self.path.strip_prefix(home.get_codex_dir()) {
            Ok(path) => Path::new("codex").join(path),
            Err(_) => self.path.strip_prefix(&home.claude_dir).unwrap().into(),
        }
    }

    /// Returns every readable version in `archive`, and the number of damaged ones. `host` names an imported
    /// archive.
    fn read_versions(&self, archive: &Home, host: Option<&str>) -> (Vec<Vec<u8>>, usize) {
        let id = host.map_or(self.conversation_id.clone(), |host| format!("{host}:{}", self.conversation_id));
        match self.kind {
            SourceKind::Transcript | SourceKind::Rollout => restore_each_version(archive, &id),
            SourceKind::Subagent => show_each_subagent_version(archive, &id),
            SourceKind::Paste => {
                let root =
                    host.map_or(archive.state_dir.clone(), |host| archive.state_dir.join("hosts").join(host));
                (decode_each_version(&root, &format!("paste-cache/{PASTE_HASH}.txt")), 0)
            }
        }
    }

    /// Asserts that `archive` has each of `states`, unless its `check` has failed.
    pub fn assert_no_silent_loss(
        &self,
        archive: &Home,
        host: Option<&str>,
        states: &[Vec<u8>],
        is_intact: bool,
    ) -> Result<(), TestCaseError> {
        let (versions, damaged_count) = self.read_versions(archive, host);
        let kind = self.kind;
        prop_assert!(
            damaged_count == 0 || !is_intact,
            "`check` does not report an unreadable version of {kind:?}"
        );
        // An append creates no version, so a state may be a prefix of a kept version.
        let is_lost =
            |state: &Vec<u8>| !state.is_empty() && !versions.iter().any(|kept| kept.starts_with(state));
        let lost = states.iter().position(is_lost);
        prop_assert!(lost.is_none() || !is_intact, "state {lost:?} of {kind:?} is lost, and `check` passes");
        Ok(())
    }

    pub fn apply(&mut self, change: &Change, home: &Home) {
        let old = fs::read(&self.path).unwrap_or_default();
        let mut lines: Vec<Vec<u8>> = old.split_inclusive(|byte| *byte == b'\n').map(Into::into).collect();
        let unwritten = std::mem::take(&mut self.unwritten);
        let new = match change {
            Change::Append => [old, unwritten, self.build_turn()].concat(),
            Change::AppendPart(position) => {
                let mut turn = self.build_turn();
                self.unwritten = turn.split_off(scale_position(turn.len(), position));
                [old, unwritten, turn].concat()
            }
            Change::EditLine(position) => {
                let index = scale_position(lines.len(), position);
                lines.splice(index..lines.len().min(index + 1), [self.build_turn()]);
                lines.concat()
            }
            Change::EditAndAppend(position) => {
                let (start, mut edited) = (scale_position(old.len(), position), old);
                for byte in edited[start..].iter_mut().filter(|byte| **byte == b'p').take(1) {
                    *byte = b'q';
                }
                [edited, unwritten, self.build_turn()].concat()
            }
            Change::Truncate(position) => old[..scale_position(old.len(), position)].into(),
            Change::DropHead(position) => lines[scale_position(lines.len(), position)..].concat(),
            Change::ReplaceWithStub => build_stub(&self.transcript.id).into(),
            Change::Delete => {
                let _ = fs::remove_file(&self.path);
                return;
            }
            Change::Backdate => {
                if self.path.exists() {
                    set_mtime(&self.path, T0);
                }
                return;
            }
            Change::Move if self.kind != SourceKind::Transcript => return,
            Change::Move => {
                let _ = fs::remove_file(&self.path);
                let first = home.get_transcript_path(&self.transcript.id);
                let other = home.claude_dir.join("projects/-work-moved").join(first.file_name().unwrap());
                self.path = if self.path == first { other } else { first };
                old
            }
        };
        write_file(&self.path, new);
    }
}

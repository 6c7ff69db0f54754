//! Reads a transcript backwards, since only its end shows how a session ended.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::IgnoredAny;

use super::last_turn::LastTurn;
use super::run_attribution::find_run_entry_ids;
use super::unfinished_work::UnfinishedWork;
use crate::agents::registry::Agent;
use crate::agents::sequence::complete_entries;
use crate::error::{IoResultExt, Result};
use crate::index::conversations::ConversationRow;
use crate::model::entry::Part;
use crate::model::forensics::Forensics;
use crate::model::markers::MarkedEntry;
use crate::model::verdict::LastState;
use crate::model::window::{RunOverlap, RunWindow};
use crate::platform::jsonl::iter_records_reversed_with;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::HostDir;
use crate::storage::versions::Generations;

/// How many bytes from the end of a transcript are searched for its last turn.
const TURN_SCAN_BYTES: u64 = 256 << 20;

const FORENSICS_SCAN_BYTES: u64 = 32 << 20;

/// A longer last line counts as complete if it ends with `}`.
const LAST_LINE_BYTES: u64 = 16 << 10;

/// A transcript that can be read from its end.
pub struct TranscriptFile {
    pub agent: Agent,
    pub path: PathBuf,
    file: RandomAccessReader,
    /// A cache of its last few entries, newest first, which every read starts with.
    recent_entries: OnceCell<Vec<MarkedEntry>>,
}

impl TranscriptFile {
    /// Opens the transcript at `path`. Returns `None` if it cannot be opened.
    pub fn open(agent: Agent, path: PathBuf) -> Option<Self> {
        Some(Self::new(agent, RandomAccessReader::open(&path).ok()?, path))
    }

    fn new(agent: Agent, file: RandomAccessReader, path: PathBuf) -> Self {
        Self { agent, file, path, recent_entries: OnceCell::new() }
    }

    /// Returns the entries back to the last tool call, newest first and at most 16.
    fn recent_entries(&self) -> &[MarkedEntry] {
        self.recent_entries.get_or_init(|| {
            let mut recent_entries = Vec::new();
            for marked in iter_marked_entries(self.agent, &self.file, TURN_SCAN_BYTES).take(16) {
                let is_call = marked.entry.parts.iter().any(|part| matches!(part, Part::ToolCall(_)));
                recent_entries.push(marked);
                if is_call {
                    break;
                }
            }
            recent_entries
        })
    }

    /// Iterates over the entries in the last `max_bytes`, newest first.
    pub fn iter_newest_first(&self, max_bytes: u64) -> impl Iterator<Item = MarkedEntry> {
        let earlier = std::iter::once_with(move || {
            iter_marked_entries(self.agent, &self.file, max_bytes).skip(self.recent_entries().len())
        });
        self.recent_entries().iter().cloned().chain(earlier.flatten())
    }

    /// Whether this file is shorter than `original`, and its last 4096 bytes match those at the same offset
    /// there.
    pub fn is_truncated_copy_of(&self, original: &Self) -> bool {
        let end = self.file.len.saturating_sub(4096)..self.file.len;
        self.file.len < original.file.len
            && self.file.read_range(end.clone()).ok() == original.file.read_range(end).ok()
    }

    /// Opens the mirror's copy of `conversation`, or its last version with messages if it was truncated.
    pub fn open_archived(host_dir: &HostDir, conversation: &ConversationRow) -> Option<Self> {
        let path = conversation.path.as_ref()?;
        let generations = Generations::load(host_dir, path).ok()?;
        let generation = if generations.versions.is_empty() {
            0
        } else {
            generations.find_last_with_messages(conversation.agent)?
        };
        Some(Self::new(conversation.agent, generations.open(generation).ok()?, host_dir.get_copy_path(path)))
    }

    /// Parses the last turn in `window`. If another run wrote concurrently, only this run's entries count.
    pub fn read_last_turn(&self, window: RunWindow, is_subagent: bool) -> LastTurn {
        let Some(shared) = window.overlap.filter(|_| !is_subagent) else {
            let entries = self.iter_newest_first(TURN_SCAN_BYTES);
            let turn = LastTurn::from_entries(
                self.agent,
                entries,
                window,
                is_subagent,
                self.is_last_line_truncated(),
            );
            return turn.apply_last_boundary(&self.file, window, TURN_SCAN_BYTES);
        };
        let Some(entry_ids) = self.find_own_entry_ids(window, shared) else {
            return LastTurn { agent: self.agent, unattributed: true, ..LastTurn::default() };
        };
        let own_entries =
            self.iter_newest_first(TURN_SCAN_BYTES).filter(|marked| has_id_in(&entry_ids, marked));
        LastTurn::from_entries(self.agent, own_entries.take(entry_ids.len()), window, false, false)
    }

    /// Finds the background tasks and denied calls that the run in `window` left unfinished.
    pub fn find_unfinished_work(&self, window: RunWindow) -> UnfinishedWork {
        let entry_ids =
            window.overlap.map(|shared| self.find_own_entry_ids(window, shared).unwrap_or_default());
        UnfinishedWork::from_entries(self.iter_entries_in_window(window).map(|marked| {
            let is_own =
                !marked.entry.sidechain && entry_ids.as_ref().is_none_or(|ids| has_id_in(ids, &marked));
            (marked, is_own)
        }))
    }

    /// Calls [`find_run_entry_ids`] for the run in `window`, which shared the transcript with another.
    fn find_own_entry_ids(&self, window: RunWindow, shared: RunOverlap) -> Option<HashSet<String>> {
        let entries: Vec<_> =
            self.iter_entries_in_window(RunWindow { from: window.from, ..RunWindow::ALL }).collect();
        find_run_entry_ids(&entries, shared, window.get_interactive_end())
    }

    fn iter_entries_in_window(&self, window: RunWindow) -> impl Iterator<Item = MarkedEntry> {
        self.iter_newest_first(FORENSICS_SCAN_BYTES)
            .filter(move |marked| marked.entry.ts.is_none_or(|ts| ts < window.get_interactive_end()))
            .take_while(move |marked| {
                marked.entry.parts.is_empty() || marked.entry.ts.is_none_or(|ts| ts >= window.from)
            })
    }

    /// Whether the last line is incomplete, as after a full disk or a loss of power.
    fn is_last_line_truncated(&self) -> bool {
        let len = self.file.len;
        let tail = self.file.read_range(len.saturating_sub(LAST_LINE_BYTES)..len).unwrap_or_default();
        let tail = tail.trim_ascii_end();
        match memchr::memrchr(b'\n', tail) {
            // An indented document ends like this.
            Some(offset) if tail[offset..] == *b"\n}" => false,
            Some(offset) => serde_json::from_slice::<IgnoredAny>(&tail[offset..]).is_err(),
            None => tail.last().is_some_and(|byte| *byte != b'}'),
        }
    }

    /// Reads the last tool call and its result.
    pub fn read_forensics(&self) -> Forensics {
        Forensics::from_newest(self.iter_newest_first(FORENSICS_SCAN_BYTES).map(|marked| marked.entry))
    }

    /// Lists the timestamps of its last few entries.
    pub fn list_recent_entry_times(&self) -> Vec<f64> {
        self.recent_entries().iter().filter_map(|marked| marked.entry.ts).collect()
    }

    /// Whether the transcript has any message.
    pub fn has_messages(&self) -> bool {
        self.iter_newest_first(TURN_SCAN_BYTES).any(|marked| marked.entry.has_message())
    }
}

fn has_id_in(entry_ids: &HashSet<String>, marked: &MarkedEntry) -> bool {
    marked.entry.uuid.as_ref().is_some_and(|id| entry_ids.contains(id))
}

/// Iterates over the entries in the last `max_bytes` of the transcript `file`, newest first.
pub fn iter_marked_entries(
    agent: Agent,
    file: &RandomAccessReader,
    max_bytes: u64,
) -> impl Iterator<Item = MarkedEntry> {
    complete_entries(agent, iter_records_reversed_with(agent.create_line_parser(), file, max_bytes))
}

/// Reads the last tool call from the end of a transcript, never from its start.
pub fn transcript_forensics(path: &Path) -> Result<Forensics> {
    let agent = Agent::from_transcript_name(path);
    let file = RandomAccessReader::open(path).with_path(path)?;
    Ok(TranscriptFile::new(agent, file, path.into()).read_forensics())
}

/// A subagent that was still working when its session ended.
#[derive(Clone, Debug, Serialize)]
pub struct UnfinishedSubagent {
    pub id: String,
    pub description: Option<String>,
    pub command: Option<String>,
    /// Its last call has no result, not even one written at shutdown.
    #[serde(skip)]
    pub(crate) has_open_call: bool,
}

/// Lists the subagents that were still working at the end of `window`. `files` has each one's id and transcript.
pub fn list_unfinished_subagents(
    agent: Agent,
    files: Vec<(String, PathBuf)>,
    window: RunWindow,
) -> Vec<UnfinishedSubagent> {
    let mut unfinished = Vec::new();
    for (id, path) in files {
        let metadata = agent.storage().read_subagent_metadata(&path);
        if metadata.is_finished {
            continue;
        }
        let Some(file) = TranscriptFile::open(agent, path) else { continue };
        let turn = file.read_last_turn(window, true);
        if turn.state.is_some_and(LastState::is_working) {
            unfinished.push(UnfinishedSubagent {
                id,
                description: metadata.description,
                command: turn.call.as_ref().and_then(|call| call.get_command_or_file()).map(Into::into),
                has_open_call: turn.state == Some(LastState::ToolRunning) && !turn.has_aborted_tool,
            });
        }
    }
    unfinished
}

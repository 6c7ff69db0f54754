//! Completes Gemini's entries from the earlier ones of their transcript.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::gemini::projects::hash_directory;
use crate::agents::sequence::Sequencer;
use crate::model::entry::{Entry, Part};
use crate::model::file_event::FileEvent;
use crate::model::progress::Rewind;
use crate::util::foreign_path::is_absolute;
use crate::util::project::iter_ancestors;
use crate::util::text::hash_trimmed_text;
use crate::util::time::max_time;

/// A rewind over more prompts than this is not marked.
const MAX_REWOUND_PROMPTS: usize = 256;

/// What a record is, and what it says that matters to later ones.
pub enum Hint {
    Header {
        project_hash: String,
        is_subagent: bool,
    },
    Update,
    /// Removes the message with this id, and all later ones.
    Rewind(String),
    /// A message of the model, with the changes that its calls made to files.
    Reply(Vec<FileEvent>),
    Message,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChatSequencer {
    /// The hash of the working directory, until that is found.
    project_hash: Option<String>,
    is_subagent: bool,
    latest_ts: Option<f64>,
    /// The hashed ids of the latest prompts that have not been rewound.
    prompt_keys: Vec<u32>,
    /// The id of the last reply, and the hashes of its parts.
    last_reply: (Option<String>, Vec<i64>),
    /// Whether the messages are those that a compaction kept, which it writes again with new ids.
    is_in_compaction: bool,
    summary_key: i64,
}

impl Sequencer for ChatSequencer {
    fn complete_entry(&mut self, entry: &mut Entry) -> bool {
        let hint = entry.parser_hint.clone();
        match hint.downcast_ref() {
            Some(Hint::Header { project_hash, is_subagent }) => {
                (self.project_hash, self.is_subagent) = (Some(project_hash.clone()), *is_subagent);
            }
            Some(Hint::Update) => self.is_in_compaction = false,
            Some(Hint::Rewind(id)) => entry.rewind = self.remove_prompts_from(id),
            Some(Hint::Reply(_) | Hint::Message) if self.is_in_compaction && entry.usage.is_none() => {
                entry.parts.clear();
                return false;
            }
            Some(Hint::Reply(events)) => {
                self.find_working_directory(entry, events);
                self.compare_with_earlier_reply(entry);
            }
            Some(Hint::Message) => self.track_message(entry),
            None => {}
        }
        if entry.cwd.is_some() {
            self.project_hash = None;
        }
        self.remove_repeated_summary(entry);
        entry.sidechain = self.is_subagent;
        self.latest_ts = max_time(self.latest_ts, entry.ts);
        true
    }

    fn save_checkpoint(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl ChatSequencer {
    fn track_message(&mut self, entry: &Entry) {
        match (entry.parts.first(), &entry.uuid) {
            (Some(Part::Compaction(_)), _) => self.is_in_compaction = true,
            (Some(Part::Prompt(_)), Some(id)) if !self.prompt_keys.contains(&hash_id(id)) => {
                self.prompt_keys.drain(..(self.prompt_keys.len() + 1).saturating_sub(MAX_REWOUND_PROMPTS));
                self.prompt_keys.push(hash_id(id));
            }
            _ => {}
        }
    }

    /// Returns `None` unless `message_id` is a prompt's.
    fn remove_prompts_from(&mut self, message_id: &str) -> Option<Rewind> {
        let index = self.prompt_keys.iter().rposition(|key| *key == hash_id(message_id))?;
        Some(Rewind::Prompts(self.prompt_keys.drain(index..).len()))
    }

    /// A reply is written again when its calls start and end. Marks the parts that it had before as repeated,
    /// or marks `entry` as a replacement if they have changed.
    fn compare_with_earlier_reply(&mut self, entry: &mut Entry) {
        self.is_in_compaction = false;
        let hashes = Vec::from_iter(entry.parts.iter().map(hash_part));
        let (last_id, last_hashes) = &self.last_reply;
        if *last_id == entry.uuid && hashes.starts_with(last_hashes) {
            entry.parts[..last_hashes.len()].fill(Part::Repeat);
        } else if *last_id == entry.uuid || entry.ts < self.latest_ts {
            entry.is_replacement = !entry.parts.is_empty();
        }
        self.last_reply = (entry.uuid.clone(), hashes);
    }

    /// Each later copy of the model's history has the summary of the last compaction too.
    fn remove_repeated_summary(&mut self, entry: &mut Entry) {
        for part in &mut entry.parts {
            if let Part::Compaction(summary) = part {
                let key = hash_trimmed_text(summary);
                if std::mem::replace(&mut self.summary_key, key) == key && entry.uuid.is_none() {
                    *part = Part::Repeat;
                }
            }
        }
    }

    /// Older versions record only the working directory's hash, which an ancestor of a file's path can match.
    fn find_working_directory(&self, entry: &mut Entry, events: &[FileEvent]) {
        let Some(project_hash) = &self.project_hash else { return };
        let files = entry.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => call.file.as_deref(),
            _ => None,
        });
        let paths =
            files.chain(events.iter().map(|event| event.path.as_str())).filter(|path| is_absolute(path));
        let mut directories = paths.flat_map(|path| iter_ancestors(path).take(64));
        entry.cwd = directories.find(|directory| hash_directory(directory) == *project_hash).map(Into::into);
    }
}

fn hash_id(message_id: &str) -> u32 {
    hash_trimmed_text(message_id) as u32
}

fn hash_part(part: &Part) -> i64 {
    hash_trimmed_text(match part {
        Part::ToolCall(call) => &call.id,
        Part::ToolResult(result) => &result.text,
        _ => part.get_text().unwrap_or(""),
    })
}

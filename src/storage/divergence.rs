//! Detects histories of one conversation that were continued differently, which must never be joined.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use crate::agents::registry::Agent;
use crate::model::entry::{Entry, Part};
use crate::platform::jsonl::iter_records_with;
use crate::util::json::to_compact_json;
use crate::util::text::hash_trimmed_text;

/// An entry with text, a tool call or a result. Its digest excludes links and ordinals, which recovery
/// changes.
#[derive(Clone, Copy)]
pub struct Message {
    pub digest: i64,
    timestamp: Option<f64>,
    is_prompt: bool,
}

pub fn read_messages(agent: Agent, transcript: impl Read) -> io::Result<Vec<Message>> {
    let mut messages = Vec::new();
    for entry in iter_records_with(agent.create_line_parser::<Entry>(), transcript) {
        let entry = entry?;
        if entry.has_message() {
            messages.push(Message {
                digest: hash_trimmed_text(&to_compact_json(&(&entry.uuid, entry.ts, &entry.parts))),
                timestamp: entry.ts,
                is_prompt: entry.parts.iter().any(|part| matches!(part, Part::Prompt(_))),
            });
        }
    }
    Ok(messages)
}

/// The messages of one host's versions of a transcript, oldest version first.
#[derive(Default)]
pub struct MessageHistory {
    pub versions: Vec<Vec<Message>>,
    /// The index of the first version that has each digest.
    first_version: HashMap<i64, usize>,
}

/// The point at which a file was replaced by a history that had diverged from it.
#[derive(Clone, Copy, Default)]
pub struct BranchPoint {
    /// The first version of the current history.
    pub first_index: usize,
    /// The last version that has the end of the replaced history, if one was replaced.
    pub replaced_index: Option<usize>,
}

impl MessageHistory {
    pub fn add_version(&mut self, messages: Vec<Message>) {
        for message in &messages {
            self.first_version.entry(message.digest).or_insert(self.versions.len());
        }
        self.versions.push(messages);
    }

    /// Finds the last version that replaced the end of the history with a different continuation.
    ///
    /// A truncation followed by more turns has the same shape, so there must be evidence: the continuation
    /// comes from one of `other_hosts`, predates what it replaced, or was itself replaced earlier.
    pub fn find_branch_point(&self, other_hosts: &[&Self]) -> BranchPoint {
        let mut branch_point = BranchPoint::default();
        let mut history = Vec::<Message>::new();
        let mut seen = HashSet::new();
        let mut abandoned = HashSet::new();
        let mut last_complete_index = 0;
        for (index, messages) in self.versions.iter().enumerate() {
            let present: HashSet<i64> = messages.iter().map(|message| message.digest).collect();
            let mut added = messages.clone();
            added.retain(|message| !seen.contains(&message.digest));
            if let (Some(last), Some(first_added)) = (history.last(), added.first())
                && !present.contains(&last.digest)
                && (abandoned.contains(&first_added.digest)
                    || other_hosts.iter().any(|other| other.has_message_before(first_added, last))
                    || present.contains(&history[0].digest) && overlaps_in_time(&history, &added))
            {
                branch_point = BranchPoint { first_index: index, replaced_index: Some(last_complete_index) };
                abandoned.extend(seen.drain());
                abandoned.retain(|digest| !present.contains(digest));
                history.clear();
                added.clone_from(messages);
            }
            seen.extend(added.iter().map(|message| message.digest));
            history.append(&mut added);
            if history.last().is_some_and(|last| present.contains(&last.digest)) {
                last_complete_index = index;
            }
        }
        branch_point
    }

    /// Whether this host had `message` in a version before any that has `other`.
    fn has_message_before(&self, message: &Message, other: &Message) -> bool {
        let Some(index) = self.first_version.get(&message.digest) else { return false };
        self.first_version.get(&other.digest).is_none_or(|other_index| other_index > index)
    }
}

/// Whether a prompt of `added` is older than the last of `history`, and so cannot follow its loss. One with a
/// timestamp that `history` has is an edit or a replay.
fn overlaps_in_time(history: &[Message], added: &[Message]) -> bool {
    let Some(last_prompt) = history.iter().rfind(|message| message.is_prompt) else { return false };
    let timestamps: HashSet<u64> =
        history.iter().filter_map(|message| message.timestamp).map(f64::to_bits).collect();
    added.iter().any(|message| match (message.timestamp, last_prompt.timestamp) {
        (Some(timestamp), Some(last)) => {
            message.is_prompt && timestamp < last && !timestamps.contains(&timestamp.to_bits())
        }
        _ => false,
    })
}

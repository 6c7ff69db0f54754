//! Stateful parsing, for agents whose transcript lines depend on earlier lines.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::registry::Agent;
use crate::model::entry::{Entry, Part};
use crate::model::markers::MarkedEntry;
use crate::model::tool_call::ToolResult;

/// The start of another transcript, which this one continues and does not copy.
#[derive(Clone, Copy, Debug)]
pub struct HistoryBase<'a> {
    /// As [`Storage::get_segment_id`](super::traits::Storage::get_segment_id) returns it.
    pub segment_id: &'a str,
    pub end_offset: Option<i64>,
}

/// The state that an agent's parser carries from one record of a transcript to the next.
pub trait Sequencer: Send {
    /// Completes `entry` from the earlier ones. Returns `false`, and empties it, if it is copied from a
    /// parent or repeats an earlier one.
    fn complete_entry(&mut self, entry: &mut Entry) -> bool;

    /// The earlier history without which this transcript cannot be resumed.
    fn get_history_base(&self) -> Option<HistoryBase<'_>> {
        None
    }

    /// Serializes the state for [`create_sequencer`](super::traits::TranscriptParser::create_sequencer).
    fn save_checkpoint(&self) -> Value;
}

/// A longer turn is sequenced in batches of this many entries, since a call and its result are seldom far
/// apart.
const MAX_BATCH_ENTRIES: usize = 256;
/// A batch is held in memory, so it keeps only this many bytes from each end of a tool's output.
const KEPT_OUTPUT_BYTES: usize = 32 << 10;

/// Completes the `entries` of a transcript of `agent`, which come newest first, from the earlier ones of
/// their turn.
pub fn complete_entries(
    agent: Agent,
    entries: impl Iterator<Item = MarkedEntry>,
) -> impl Iterator<Item = MarkedEntry> {
    // A record that replaces another need not say so.
    let mut seen_ids = agent.profile().replaces_records.then(HashSet::new);
    let mut entries =
        apply_replacements(entries).filter(move |marked| match (&mut seen_ids, &marked.entry.uuid) {
            (Some(seen_ids), Some(id)) => seen_ids.insert(id.clone()),
            _ => true,
        });
    let batches = std::iter::from_fn(move || {
        let Some(mut sequencer) = agent.parser().create_sequencer(&Value::Null) else {
            return entries.next().map(|marked| vec![marked]);
        };
        let mut batch = Vec::new();
        for mut marked in entries.by_ref().take(MAX_BATCH_ENTRIES) {
            let starts_turn = marked.entry.parts == [Part::Request];
            marked.entry.parts.iter_mut().for_each(truncate_tool_output);
            batch.push(marked);
            if starts_turn {
                break;
            }
        }
        for marked in batch.iter_mut().rev() {
            sequencer.complete_entry(&mut marked.entry);
        }
        if batch.is_empty() { None } else { Some(batch) }
    });
    batches.flatten()
}

/// Puts the last replacement of each of `entries`, which come newest first, in the position of its original.
fn apply_replacements(entries: impl Iterator<Item = MarkedEntry>) -> impl Iterator<Item = MarkedEntry> {
    let mut replacement_by_id = HashMap::new();
    entries.filter_map(move |marked| match &marked.entry.uuid {
        Some(id) if marked.entry.is_replacement => {
            replacement_by_id.entry(id.clone()).or_insert(marked);
            None
        }
        Some(id) if let Some(replacement) = replacement_by_id.remove(id) => Some(replacement),
        _ => Some(marked),
    })
}

/// Removes the middle of a long tool result. Cuts at line boundaries, since a partial secret would not be
/// masked.
fn truncate_tool_output(part: &mut Part) {
    let Part::ToolResult(ToolResult { text, .. }) = part else { return };
    if text.len() > 2 * KEPT_OUTPUT_BYTES {
        let bytes = text.as_bytes();
        let min_tail_start = text.len() - KEPT_OUTPUT_BYTES;
        let head_end = memchr::memrchr(b'\n', &bytes[..KEPT_OUTPUT_BYTES]).unwrap_or(0);
        let tail_start = memchr::memchr(b'\n', &bytes[min_tail_start..])
            .map_or(text.len(), |offset| min_tail_start + offset);
        *text = format!("{}\n[…]{}", &text[..head_end], &text[tail_start..]);
    }
}

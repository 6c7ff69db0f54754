//! Corrects a last turn for which the end of the transcript is misleading.

use std::collections::HashSet;

use super::last_turn::LastTurn;
use super::transcript_tail::TranscriptFile;
use crate::error::Result;
use crate::index::Index;
use crate::index::conversations::{ConversationRow, PLAN_HANDOVER_SECONDS};
use crate::model::markers::MarkedEntry;
use crate::model::tool_call::Action;
use crate::model::verdict::LastState;
use crate::model::window::RunWindow;

/// How many bytes from the end are searched for an entry's first occurrence.
const MAX_SCAN_BYTES: u64 = 32 << 20;

/// Corrects `turn` for entries that a compaction duplicated, and for a plan that was accepted in a new
/// conversation.
pub fn correct_last_turn(
    turn: &mut LastTurn,
    index: &Index,
    file: &TranscriptFile,
    conversation: &ConversationRow,
    window: RunWindow,
) -> Result<()> {
    if conversation.has_rewritten_entries && window.overlap.is_none() && turn.boundary.is_none() {
        *turn = LastTurn::from_entries(
            file.agent,
            iter_deduplicated_entries(file),
            window,
            false,
            turn.is_truncated,
        );
    }
    // Accepting a plan with a clear context is recorded as a refusal and an interrupt.
    let is_at_plan = turn.call.as_ref().is_some_and(|call| matches!(call.action, Action::Plan(_)));
    if turn.state == Some(LastState::Interrupted) && is_at_plan {
        let is_successor = |next: &ConversationRow| {
            next.cleared_at
                .zip(turn.last_ts)
                .is_some_and(|(started, ended)| (started - ended).abs() <= PLAN_HANDOVER_SECONDS)
        };
        if index.list_plan_successors(conversation)?.iter().any(is_successor) {
            turn.state = Some(LastState::Idle);
            turn.result = None;
        }
    }
    Ok(())
}

/// Iterates over the entries of `file`, newest first, without the duplicates that a compaction wrote.
fn iter_deduplicated_entries(file: &TranscriptFile) -> impl Iterator<Item = MarkedEntry> {
    let mut entries: Vec<MarkedEntry> = file.iter_newest_first(MAX_SCAN_BYTES).collect();
    entries.reverse();
    let mut seen = HashSet::new();
    entries.retain(|marked| {
        marked.entry.uuid.clone().is_none_or(|uuid| seen.insert((uuid, marked.entry.ts.map(f64::to_bits))))
    });
    entries.into_iter().rev()
}

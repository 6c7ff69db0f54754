//! Separates one run's entries from another's, if both wrote to a transcript concurrently.

use std::collections::HashSet;

use crate::model::entry::Part;
use crate::model::markers::{MarkedEntry, Marker};
use crate::model::window::{LastPromptHint, RunOverlap};

/// The maximum seconds between the typing of a prompt and the timestamp of its entry.
const PROMPT_LAG_SECONDS: f64 = 2.0;

/// Returns the uuids of a run's last prompt, of its ancestors and of the turn that it started. `entries` are
/// newest first. Returns `None` if nothing shows which prompt was this run's.
pub fn find_run_entry_ids(
    entries: &[MarkedEntry],
    shared: RunOverlap,
    until: f64,
) -> Option<HashSet<String>> {
    let is_prompt =
        |marked: &&MarkedEntry| marked.entry.parts.iter().any(|part| matches!(part, Part::Prompt(_)));
    let mut prompts = entries
        .iter()
        .filter(is_prompt)
        .filter_map(|marked| Some((marked.entry.ts.filter(|ts| *ts < until)?, marked)));
    let prompt = match shared.last_prompt {
        LastPromptHint::TypedAt(typed_at) => {
            let distances = prompts.map(|(ts, marked)| ((ts - typed_at).abs(), marked));
            distances
                .filter(|(distance, _)| *distance < PROMPT_LAG_SECONDS)
                .min_by(|a, b| a.0.total_cmp(&b.0))?
                .1
        }
        LastPromptHint::HeadlessAfter(start) => {
            prompts.rfind(|(ts, marked)| marked.entry.headless && *ts >= start)?.1
        }
        LastPromptHint::NamedAtShutdown { ended, other_ended }
            if let Some(leaf) = find_shutdown_leaf(entries, ended, other_ended) =>
        {
            return Some(collect_ancestor_ids(leaf, entries));
        }
        LastPromptHint::NeverTyped => return Some(HashSet::new()),
        LastPromptHint::NamedAtShutdown { .. } | LastPromptHint::Unknown => {
            prompts.next().filter(|(ts, _)| !(shared.from..shared.until).contains(ts))?.1
        }
    };
    let mut entry_ids: HashSet<String> = prompt.entry.uuid.iter().cloned().collect();
    for later in entries.iter().rev().filter(|marked| !is_prompt(marked)) {
        if later.entry.parent.as_ref().is_some_and(|parent| entry_ids.contains(parent)) {
            entry_ids.extend(later.entry.uuid.clone());
        }
    }
    entry_ids.extend(prompt.entry.parent.iter().flat_map(|parent| collect_ancestor_ids(parent, entries)));
    Some(entry_ids)
}

/// Returns the uuids of the entry `leaf` and of its ancestors.
fn collect_ancestor_ids(leaf: &str, entries: &[MarkedEntry]) -> HashSet<String> {
    let mut ancestor_ids = HashSet::new();
    let mut expected_id = Some(leaf);
    for marked in entries {
        if let Some(uuid) = marked.entry.uuid.as_deref().filter(|uuid| Some(*uuid) == expected_id) {
            ancestor_ids.insert(uuid.into());
            expected_id = marked.entry.parent.as_deref();
        }
    }
    ancestor_ids
}

/// Returns the uuid that the run which shut down at `ended` recorded as its last entry. Shutdown records have no
/// timestamp, so they are found by their position after the last entry that has one.
fn find_shutdown_leaf(entries: &[MarkedEntry], ended: f64, other_ended: Option<f64>) -> Option<&str> {
    let last_timestamped_index =
        entries.iter().position(|marked| marked.entry.ts.is_some_and(|ts| ts <= ended))?;
    let is_shutdown_record =
        |marked: &MarkedEntry| marked.entry.parts.iter().any(|part| matches!(part, Part::Closed { .. }));
    let mut leaves =
        entries[..last_timestamped_index].windows(2).rev().filter_map(|pair| match &pair[0].marker {
            Some(Marker::Leaf(leaf)) if is_shutdown_record(&pair[1]) => Some(leaf.as_str()),
            _ => None,
        });
    // If the other run shut down after that entry too, the first shutdown record belongs to that run.
    let skip_count = usize::from(other_ended >= entries[last_timestamped_index].entry.ts);
    leaves.nth(skip_count)
}

//! Properties that need a whole transcript: which turns were rewound, and which queued prompts were
//! withdrawn.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::agents::conventions::find_accepted_plan;
use crate::model::entry::{Entry, Part};
use crate::model::progress::Rewind;
use crate::util::text::hash_trimmed_text;

/// Each index is an entry's position in the transcript.
#[derive(Debug, Default)]
pub struct Outline {
    pub rewound_indexes: HashSet<usize>,
    pub withdrawn_indexes: HashSet<usize>,
    /// Prompts that were queued with no turn running, and so started one.
    pub queued_while_idle_indexes: HashSet<usize>,
    /// When each compaction was written.
    pub compaction_times: Vec<f64>,
    /// When each plan was accepted with a cleared context.
    pub plan_acceptance_times: Vec<f64>,
}

/// An entry in the transcript's tree. `parent`, `last_message` and `branch_end` are node indexes.
struct Node {
    entry_index: usize,
    parent: Option<usize>,
    /// The last message on the path from the root to this node, inclusive.
    last_message: Option<usize>,
    /// The last message in this node's subtree.
    branch_end: Option<usize>,
}

/// Groups the node indexes of prompts by the node that they follow.
type PromptsByPredecessor = HashMap<Option<usize>, Vec<usize>>;

impl Outline {
    /// `entries` are a whole transcript, oldest first.
    pub fn from_entries(entries: impl Iterator<Item = impl Borrow<Entry>>) -> Self {
        let mut outline = Self::default();
        let mut nodes = Vec::<Node>::new();
        let mut node_by_uuid_hash = HashMap::<i64, usize>::new();
        let mut queued_by_text_hash = HashMap::new();
        let mut prompts = PromptsByPredecessor::new();
        let mut is_working = false;
        let mut history = LinearHistory::default();
        for (entry_index, entry) in entries.enumerate() {
            let entry: &Entry = entry.borrow();
            history.add_entry(entry_index, entry);
            let (mut is_message, mut is_prompt) = (false, false);
            for part in entry.parts.iter().filter(|_| !entry.sidechain) {
                is_working = match part {
                    Part::Prompt(_) | Part::ToolCall(_) | Part::Thinking(_) => true,
                    Part::Reply { continues, .. } => *continues,
                    Part::Interrupt | Part::TurnEnd { .. } => false,
                    _ => is_working,
                };
                match part {
                    Part::Prompt(text) => {
                        is_prompt |= !is_message;
                        is_message = true;
                        if find_accepted_plan(text).is_some() {
                            outline.plan_acceptance_times.extend(entry.ts);
                        }
                    }
                    Part::Reply { .. } | Part::ToolCall(_) | Part::ToolResult(_) => is_message = true,
                    Part::Queued(text) => {
                        queued_by_text_hash.insert(hash_trimmed_text(text), entry_index);
                        if !is_working {
                            outline.queued_while_idle_indexes.insert(entry_index);
                        }
                    }
                    Part::TakenBack(text) => {
                        if let Some(queued_index) = queued_by_text_hash.remove(&hash_trimmed_text(text)) {
                            outline.withdrawn_indexes.insert(queued_index);
                        }
                    }
                    Part::Compaction(_) => outline.compaction_times.extend(entry.ts),
                    _ => {}
                }
            }
            let parent = entry
                .parent
                .as_deref()
                .and_then(|uuid| node_by_uuid_hash.get(&hash_trimmed_text(uuid)).copied());
            // A transcript with no links, of any length, needs nodes only for its prompts.
            if entry.uuid.is_none() && parent.is_none() && !is_prompt {
                continue;
            }
            let node_index = nodes.len();
            let previous_message = parent.and_then(|parent| nodes[parent].last_message);
            // A prompt whose parent is missing has no known position in the tree.
            if is_prompt && (parent.is_some() || entry.parent.is_none()) {
                prompts.entry(previous_message.or(parent)).or_default().push(node_index);
            }
            let message = is_message.then_some(node_index);
            nodes.push(Node {
                entry_index,
                parent,
                last_message: message.or(previous_message),
                branch_end: message,
            });
            if let Some(uuid) = &entry.uuid {
                node_by_uuid_hash.insert(hash_trimmed_text(uuid), node_index);
            }
        }
        outline.rewound_indexes = find_rewound_entries(nodes, &prompts);
        outline.rewound_indexes.extend(history.rewound_ranges.into_iter().flatten());
        outline
    }
}

/// Follows the rewinds of a transcript that records them explicitly.
#[derive(Default)]
struct LinearHistory {
    /// The entry index and the ordinal of each prompt that has not been rewound.
    prompts: Vec<(usize, Option<i64>)>,
    /// Disjoint ranges of entry indexes, in order.
    rewound_ranges: Vec<Range<usize>>,
}

impl LinearHistory {
    fn add_entry(&mut self, entry_index: usize, entry: &Entry) {
        if entry.is_deleted {
            return self.rewound_ranges.push(entry_index..entry_index + 1);
        }
        let kept_count = match entry.rewind {
            Some(Rewind::Prompts(count)) => self.prompts.len().saturating_sub(count),
            Some(Rewind::ToOrdinal(end)) => self.prompts.partition_point(|(_, ordinal)| *ordinal < Some(end)),
            None => self.prompts.len(),
        };
        if let Some(&(start, _)) = self.prompts.get(kept_count) {
            self.prompts.truncate(kept_count);
            self.rewound_ranges.truncate(self.rewound_ranges.partition_point(|range| range.start < start));
            self.rewound_ranges.push(start..entry_index);
        }
        if entry.parts.iter().any(|part| matches!(part, Part::Prompt(_))) {
            self.prompts.push((entry_index, entry.ordinal));
        }
    }
}

/// Returns the entry indexes of each branch that ended before a later sibling prompt replaced it.
fn find_rewound_entries(mut nodes: Vec<Node>, prompts: &PromptsByPredecessor) -> HashSet<usize> {
    for index in (0..nodes.len()).rev() {
        if let Some(parent) = nodes[index].parent {
            nodes[parent].branch_end = nodes[parent].branch_end.max(nodes[index].branch_end);
        }
    }
    let mut rewound_nodes = HashSet::new();
    // Two processes on one conversation also create branches, but then the earlier branch continues.
    for (predecessor, siblings) in prompts {
        for &index in siblings {
            let branch_end = nodes[index].branch_end;
            let is_linked = predecessor.is_some() || branch_end > Some(index);
            if is_linked && branch_end.as_ref() < siblings.last() {
                rewound_nodes.insert(index);
            }
        }
    }
    for (index, node) in nodes.iter().enumerate() {
        if node.parent.is_some_and(|parent| rewound_nodes.contains(&parent)) {
            rewound_nodes.insert(index);
        }
    }
    rewound_nodes.into_iter().map(|index| nodes[index].entry_index).collect()
}

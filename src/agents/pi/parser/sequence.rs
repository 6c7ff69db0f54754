//! Completes pi's entries from the earlier ones of their transcript.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::sequence::Sequencer;
use crate::model::entry::Entry;
use crate::util::time::max_time;

const MAX_SKIPPED_PARENTS: usize = 32;
/// The entries before the first prompt are never evicted, since any later branch can start from them.
const LEADING_ENTRY_COUNT: usize = 8;

/// What a line says that matters to later ones.
pub enum Hint {
    Header {
        format: i64,
        is_fork: bool,
        model: Option<String>,
    },
    Model(String),
    /// A compaction, or with `is_branch` the summary of a branch that the user left.
    Summary {
        uses_current_model: bool,
        is_branch: bool,
    },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionSequencer {
    format: i64,
    model: Option<String>,
    /// When the conversation was forked. Older entries are copies of its parent's.
    forked_at: Option<f64>,
    latest_ts: Option<f64>,
    /// The time of the last entry that was read before pi rewrote the file from format 1, with new ids.
    migrated_until: Option<f64>,
    /// The header's id, which stands for the parent of an entry that has none.
    root_id: Option<String>,
    /// The id and the parent of entries that are not messages, such as settings and branch summaries.
    skipped_parents: Vec<(String, Option<String>)>,
}

impl Sequencer for SessionSequencer {
    fn complete_entry(&mut self, entry: &mut Entry) -> bool {
        self.link_to_previous_message(entry);
        match entry.parser_hint.downcast_ref() {
            Some(Hint::Header { format, is_fork, model }) => {
                if self.format == 1 && *format > 1 {
                    self.migrated_until = self.latest_ts;
                }
                self.format = *format;
                self.root_id.clone_from(&entry.uuid);
                self.forked_at = entry.ts.filter(|_| *is_fork);
                self.model = model.clone().or(self.model.take());
            }
            Some(Hint::Model(model)) => self.model = Some(model.clone()),
            Some(Hint::Summary { uses_current_model, .. }) => {
                if let Some(usage) = entry.usage.as_mut().filter(|_| *uses_current_model) {
                    usage.model.clone_from(&self.model);
                }
            }
            None if entry.parts.is_empty() => {}
            None => {
                if let Some(model) =
                    entry.usage.as_ref().map(|usage| &usage.model).filter(|model| model.is_some())
                {
                    self.model.clone_from(model);
                }
            }
        }
        self.latest_ts = max_time(self.latest_ts, entry.ts);
        entry.forked = entry.ts.is_some() && entry.ts < self.forked_at;
        let is_repeated = entry.ts.is_some() && entry.ts <= self.migrated_until;
        if is_repeated {
            entry.parts.clear();
            entry.usage = None;
        }
        !is_repeated
    }

    fn save_checkpoint(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl SessionSequencer {
    /// Sets the parent of `entry` to the nearest message above it, or else to the root, so that a prompt and the one
    /// that replaces it are siblings.
    fn link_to_previous_message(&mut self, entry: &mut Entry) {
        let hint = entry.parser_hint.downcast_ref();
        let Some(id) = entry.uuid.as_ref().filter(|_| !matches!(hint, Some(Hint::Header { .. }))) else {
            return;
        };
        let skipped = self.skipped_parents.iter().find(|(id, _)| entry.parent.as_ref() == Some(id));
        entry.parent = match skipped {
            Some((_, parent)) => parent.clone(),
            None => entry.parent.take().or_else(|| self.root_id.clone()),
        };
        if entry.parts.is_empty() || matches!(hint, Some(Hint::Summary { is_branch: true, .. })) {
            if self.skipped_parents.len() == MAX_SKIPPED_PARENTS {
                self.skipped_parents.remove(LEADING_ENTRY_COUNT);
            }
            self.skipped_parents.push((id.clone(), entry.parent.clone()));
        }
    }
}

//! Completes OpenCode's entries from the earlier ones of their journal.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::sequence::Sequencer;
use crate::model::entry::{Entry, Part};
use crate::model::usage::Usage;

pub enum Hint {
    Header,
    /// The tokens of all of the session's requests.
    Totals([i64; 4]),
    RunningCompaction,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JournalSequencer {
    /// When the session was created. Older messages are copies that a fork made, under new ids.
    started: Option<f64>,
    /// The sum over the messages, and the time of the last one in it. An updated message is not added again.
    message_tokens: [i64; 4],
    counted_until: Option<f64>,
    /// Whether the last message ended in an interrupt or an error, which an `idle` record then repeats.
    has_failed: bool,
    /// Whether the last message is a running compaction. The totals include its tokens before it has them.
    is_compacting: bool,
}

impl Sequencer for JournalSequencer {
    fn complete_entry(&mut self, entry: &mut Entry) -> bool {
        match entry.parser_hint.downcast_ref() {
            Some(Hint::Header) => self.started = entry.ts,
            // The request for the title has no message, and its model is not recorded.
            Some(Hint::Totals(totals)) if self.started.is_some() && !self.is_compacting => {
                let tokens = std::array::from_fn(|index| (totals[index] - self.message_tokens[index]).max(0));
                if let Some(message_id) = entry.uuid.clone().filter(|_| tokens != [0; 4]) {
                    entry.ts = self.started;
                    entry.usage = Some(Usage { message_id, tokens, has_unique_id: true, ..Usage::default() });
                }
            }
            Some(Hint::Totals(_)) => {}
            Some(Hint::RunningCompaction) => self.is_compacting = true,
            None => self.complete_message(entry),
        }
        true
    }

    fn save_checkpoint(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

impl JournalSequencer {
    fn complete_message(&mut self, entry: &mut Entry) {
        self.is_compacting &= entry.ts.is_none();
        entry.forked = entry.ts.is_some() && entry.ts < self.started;
        entry.usage.take_if(|_| entry.forked);
        if let Some(usage) = entry.usage.as_ref().filter(|_| entry.ts > self.counted_until) {
            self.message_tokens =
                std::array::from_fn(|index| self.message_tokens[index] + usage.tokens[index]);
            self.counted_until = entry.ts;
        }
        let Some(last_part) = entry.parts.last() else { return };
        let has_failed = matches!(last_part, Part::Interrupt | Part::ApiFailure { .. });
        if has_failed && self.has_failed && entry.parts.len() == 1 && !entry.is_replacement {
            entry.parts[0] = Part::Repeat;
        }
        self.has_failed = has_failed;
    }
}

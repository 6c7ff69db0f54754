//! Interprets a rollout's lines in order: which thread each belongs to, which duplicate an earlier line, and
//! what a running token total adds.
//!
//! Search parses a line again on its own, and takes a part by its index. So nothing here moves a part, or
//! changes a tool's text.

use serde::{Deserialize, Serialize};

use super::call_tracker::CallTracker;
use super::results::OutputDetails;
use super::usage::{Tokens, UsageTracker, build_billing, build_usage};
use crate::agents::sequence::{HistoryBase, Sequencer};
use crate::model::entry::{Entry, ParserHint, Part};
use crate::model::tool_call::Outcome;
use crate::util::time::to_millisecond_key;

/// A fork copies its parent's history within this many seconds.
const COPY_SECONDS: f64 = 1.0;

/// The data of a line that the sequencer needs to interpret later lines.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SequenceHint {
    #[default]
    None,
    Header(Box<ThreadHeader>),
    TurnStarted {
        id: String,
    },
    Settings {
        model: Option<String>,
    },
    /// The service tier of the following requests, by Codex's name for it.
    ServiceTier(String),
    ModelOutput,
    /// The model wrote a script. If that only wraps a call, the entry has the call.
    Script,
    /// The entry has the output that the model received from a call.
    ToolOutput(OutputDetails),
    /// A call has ended. The entry has the call and its result.
    CallEnded,
    /// Like `CallEnded`, but only a script's patch has parts.
    PatchApplied,
    /// The entry has the user's answers to a question, as a result.
    Answer,
    TurnEnded {
        is_aborted: bool,
    },
    ReviewStarted,
    ReviewEnded,
    /// `key` is a hash of the goal's objective and status.
    GoalUpdated {
        key: i64,
    },
    SubagentSpawned {
        call_id: String,
        subagent_id: String,
    },
    UsageTotal {
        total: Tokens,
        last: Option<Tokens>,
    },
}

impl SequenceHint {
    pub fn from_entry(entry: &Entry) -> &Self {
        entry.parser_hint.downcast_ref().unwrap_or(&Self::None)
    }

    pub fn into_hint(self) -> ParserHint {
        if self == Self::None { ParserHint::default() } else { ParserHint::new(self) }
    }
}

/// The metadata in a rollout's first line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadHeader {
    pub id: String,
    /// The parent conversation, if this thread is a subagent.
    pub subagent_of: Option<String>,
    pub forked_from: Option<String>,
    /// The id of the rollout that holds this one's earlier history. Codex cannot resume it without that.
    #[serde(rename = "history_in")]
    pub history_rollout_id: Option<String>,
    /// The byte offset in that rollout at which the earlier history ends.
    pub history_end_offset: Option<i64>,
    /// The lines before the one with this ordinal are copied from its parent.
    #[serde(rename = "own_from")]
    pub first_own_ordinal: Option<i64>,
}

/// The state after reading a rollout from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RolloutSequencer {
    thread: Option<ThreadHeader>,
    headless: bool,
    model: Option<String>,
    service_tier: String,
    /// `Some` while the lines are copied from a parent.
    #[serde(rename = "copying")]
    copy_end: Option<CopyEnd>,
    #[serde(rename = "meter")]
    usage_tracker: UsageTracker,
    calls: CallTracker,
    /// The id of the last call that started a subagent, and that subagent's id.
    spawned: Option<(String, String)>,
    is_interrupted: bool,
    is_reviewing: bool,
    goal_key: Option<i64>,
    /// The time of the header, which is the only time in the first format.
    start_time: Option<f64>,
}

/// Where the copied history ends. A legacy fork starts with a copy of its parent, whose end is not marked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum CopyEnd {
    /// At the first turn that was created after the thread.
    #[serde(rename = "ByTurns")]
    FirstOwnTurn,
    /// At this time, for turns whose ids have no timestamp.
    Until(f64),
}

impl Sequencer for RolloutSequencer {
    fn save_checkpoint(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("the state has only JSON types")
    }

    fn get_history_base(&self) -> Option<HistoryBase<'_>> {
        let thread = self.thread.as_ref()?;
        Some(HistoryBase {
            segment_id: thread.history_rollout_id.as_deref()?,
            end_offset: thread.history_end_offset,
        })
    }

    fn complete_entry(&mut self, entry: &mut Entry) -> bool {
        let hint = SequenceHint::from_entry(entry).clone();
        entry.parser_hint = ParserHint::default();
        let is_own = !self.is_copied(&hint, entry);
        if is_own {
            self.apply_hint(hint, entry);
            entry.ts = entry.ts.or(self.start_time);
            if let Some(usage) = &mut entry.usage {
                usage.billing = build_billing(&self.service_tier);
            }
        } else {
            self.skip_copied_line(hint);
            *entry = Entry { speaker: entry.speaker, forked: true, ..Entry::default() };
        }
        entry.headless = self.headless;
        entry.sidechain = self.thread.as_ref().is_some_and(|thread| thread.subagent_of.is_some());
        if entry.sidechain {
            for part in &mut entry.parts {
                if let Part::Prompt(text) = part {
                    *part = Part::Note(std::mem::take(text));
                }
            }
        }
        is_own
    }
}

impl RolloutSequencer {
    /// Whether `entry` is copied from a parent thread. Updates `copy_end`.
    fn is_copied(&mut self, hint: &SequenceHint, entry: &Entry) -> bool {
        let Some(thread) = &self.thread else { return false };
        match (hint, thread.first_own_ordinal.zip(entry.ordinal)) {
            (SequenceHint::Header(header), _) => return header.id != thread.id,
            (_, Some((first_own_ordinal, ordinal))) => return ordinal < first_own_ordinal,
            (SequenceHint::TurnStarted { id }, _) if self.copy_end.is_some() => {
                if let Some((turn_time, thread_time)) =
                    get_uuid_timestamp(id).zip(get_uuid_timestamp(&thread.id))
                {
                    self.copy_end = if turn_time < thread_time { Some(CopyEnd::FirstOwnTurn) } else { None };
                }
            }
            _ => {}
        }
        if let Some(CopyEnd::Until(end)) = self.copy_end
            && entry.ts > Some(end)
        {
            self.copy_end = None;
        }
        self.copy_end.is_some()
    }

    /// Processes the `hint` of a copied line. A fork inherits its parent's model and token total.
    fn skip_copied_line(&mut self, hint: SequenceHint) {
        match hint {
            SequenceHint::Settings { model } => self.model = model,
            SequenceHint::UsageTotal { total, last } => {
                self.usage_tracker.update_total(total, last);
            }
            _ => {}
        }
    }

    /// Updates the state from `hint`, and completes `entry`, which is the thread's own.
    fn apply_hint(&mut self, hint: SequenceHint, entry: &mut Entry) {
        if let Some(usage) = &mut entry.usage {
            self.usage_tracker.mark_usage_record();
            usage.model = usage.model.take().or_else(|| self.model.clone());
        }
        match hint {
            SequenceHint::Header(header) => self.start_thread(*header, entry),
            SequenceHint::TurnStarted { .. } => {
                self.is_interrupted = false;
                self.usage_tracker.begin_turn();
            }
            SequenceHint::Settings { model } => self.model = model.or(self.model.take()),
            SequenceHint::ServiceTier(tier) => self.service_tier = tier,
            SequenceHint::ModelOutput | SequenceHint::Script => {
                self.usage_tracker.mark_model_output();
                self.calls.add_call(&mut entry.parts);
            }
            SequenceHint::ToolOutput(details) => self.complete_output(&mut entry.parts, details),
            // The reviewer's own rollout has its calls. In the legacy format, both have the same call ids.
            SequenceHint::CallEnded if self.is_reviewing && entry.ordinal.is_some() => entry.parts.clear(),
            SequenceHint::CallEnded | SequenceHint::PatchApplied => self.complete_call_end(&mut entry.parts),
            SequenceHint::Answer => self.calls.add_answer(&mut entry.parts),
            SequenceHint::TurnEnded { is_aborted } => {
                self.is_interrupted |= is_aborted;
                self.is_reviewing = false;
            }
            SequenceHint::ReviewStarted => self.is_reviewing = true,
            SequenceHint::ReviewEnded => self.is_reviewing = false,
            SequenceHint::GoalUpdated { key } => {
                // Most updates change only the goal's usage.
                if self.goal_key.replace(key) == Some(key) {
                    entry.parts.clear();
                }
            }
            SequenceHint::SubagentSpawned { call_id, subagent_id } => {
                self.spawned = Some((call_id, subagent_id))
            }
            SequenceHint::UsageTotal { total, last } => {
                entry.usage = self.usage_tracker.update_total(total, last).map(|tokens| {
                    // Such a response has no id. This one is the same after a migration.
                    let thread = self.thread.as_ref().map_or("", |thread| &thread.id);
                    let id =
                        format!("{thread}/{}/{}", to_millisecond_key(entry.ts), total.iter().sum::<i64>());
                    build_usage(id, self.model.clone(), tokens)
                });
            }
            SequenceHint::None => {}
        }
    }

    /// Resets the state for the thread in `header`. A rewritten rollout is read again from its first line.
    fn start_thread(&mut self, header: ThreadHeader, entry: &Entry) {
        let has_copy = header.forked_from.is_some() && header.history_rollout_id.is_none();
        let copy_end = match entry.ts {
            Some(ts) if has_copy => Some(CopyEnd::Until(ts + COPY_SECONDS)),
            _ => None,
        };
        *self = Self {
            thread: Some(header),
            headless: entry.headless,
            copy_end,
            start_time: entry.ts,
            ..Self::default()
        };
    }

    /// Joins the end event in `parts` to its call.
    fn complete_call_end(&mut self, parts: &mut Vec<Part>) {
        if let [_, Part::ToolResult(result)] = &mut parts[..]
            && self.is_interrupted
            && result.is_error
        {
            // Codex killed it, so the status is not the tool's.
            result.outcome = Outcome::Interrupted;
            result.exit_code = None;
        }
        self.calls.add_end(parts);
    }

    /// Joins the output in `parts` to its call, and sets its subagent id.
    fn complete_output(&mut self, parts: &mut Vec<Part>, details: OutputDetails) {
        let [Part::ToolResult(result)] = &mut parts[..] else { return };
        if let Some((_, subagent_id)) = self.spawned.take_if(|(call_id, _)| *call_id == result.call_id) {
            result.agent_id = Some(subagent_id);
        }
        if !self.calls.add_output(result, details) {
            parts.clear();
        }
    }
}

/// Returns the timestamp prefix of `id` if it is a version 7 UUID. Prefixes sort by time.
fn get_uuid_timestamp(id: &str) -> Option<&str> {
    if id.len() == 36 && id.as_bytes()[14] == b'7' { id.get(..13) } else { None }
}

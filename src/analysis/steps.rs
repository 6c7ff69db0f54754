//! Converts a conversation's entries to the numbered steps that every view and the index share.

use std::collections::{HashMap, HashSet};

use super::outline::Outline;
use crate::model::entry::{Entry, Part};
use crate::model::tool_call::{Action, Outcome};
use crate::util::text::hash_trimmed_text;
use crate::util::vocabulary;

/// A tool result shorter than this many bytes cannot contain a plan.
const MIN_PLAN_RESULT_BYTES: usize = 400;

vocabulary! {
    /// The kind of a step. `Plan`, `Question` and `Todos` are tool calls; `Answer` is the user's response to
    /// a plan or a question.
    #[derive(Default)]
    StepKind {
        Prompt, Reply, Thinking, #[default] Note, ToolCall, ToolResult, Plan, Question, Answer, Todos, Compaction,
        Interrupt, ApiError,
    }
}

impl StepKind {
    /// Parses `name`, and also accepts the equivalent names of `search --kind`.
    pub fn parse(name: &str) -> Result<Self, String> {
        let kinds = <Self as strum::VariantNames>::VARIANTS;
        match name {
            "command" => Ok(Self::Prompt),
            "tool_input" => Ok(Self::ToolCall),
            "tool_output" => Ok(Self::ToolResult),
            _ => name.parse().map_err(|_| format!("unknown kind `{name}`; use {}", kinds.join(", "))),
        }
    }
}

/// One message or action. A tool call and its result are two steps with the same call id.
#[derive(Clone, Debug)]
pub struct Step {
    /// The step's index in the conversation, from 0.
    pub number: usize,
    pub kind: StepKind,
    pub ts: Option<f64>,
    /// The agent's name.
    pub speaker: &'static str,
    pub by_subagent: bool,
    /// Whether the user rewound to an earlier step, so that the conversation continued without this one.
    pub rewound: bool,
    /// The subagent that a call started, on the call or on its result.
    pub subagent: Option<String>,
    pub part: Part,
}

impl Step {
    /// Creates a step that does not come from a transcript entry.
    pub(crate) fn new_synthetic(ts: Option<f64>, part: Part) -> Self {
        let kind = part.kind().unwrap_or_default();
        Self { number: 0, kind, ts, speaker: "", by_subagent: false, rewound: false, subagent: None, part }
    }
}

/// Turns entries into steps, given the outline of the same entries. The caller numbers them.
pub(crate) struct StepBuilder {
    outline: Outline,
    /// The names of the sidecar files that exist, such as subagents' transcripts.
    sidecar_files: HashSet<String>,
    entry_index: usize,
    /// The plan, question and to-do calls that have no result yet, by call id.
    pending_calls: HashMap<String, Action>,
}

impl StepBuilder {
    pub fn new(outline: Outline, sidecar_files: HashSet<String>) -> Self {
        Self { outline, sidecar_files, entry_index: 0, pending_calls: HashMap::new() }
    }

    /// Converts the next `entry` to steps. Call it for every entry, in transcript order.
    pub fn build_steps(&mut self, entry: Entry) -> Vec<Step> {
        let Entry { ts, speaker, sidechain, parts, .. } = entry;
        let entry_index = self.entry_index;
        self.entry_index += 1;
        if self.outline.withdrawn_indexes.contains(&entry_index) {
            return Vec::new();
        }
        let rewound = self.outline.rewound_indexes.contains(&entry_index);
        let mut steps = Vec::<Step>::new();
        for part in parts {
            let (mut part, by_subagent) = match part {
                Part::CopyOf { file, .. } if self.sidecar_files.contains(&file) => continue,
                Part::CopyOf { part, .. } if attach_to_preview(&part, &mut steps) => continue,
                Part::CopyOf { part, .. } => (*part, true),
                Part::TakenBack(text) => (Part::Note(format!("Typed and taken back: {text}")), sidechain),
                Part::Queued(text) if self.outline.queued_while_idle_indexes.contains(&entry_index) => {
                    (Part::Prompt(text), sidechain)
                }
                part => (part, sidechain),
            };
            let Some(kind) = self.classify_part(&mut part) else { continue };
            let subagent = if let Part::ToolResult(result) = &part { result.agent_id.clone() } else { None };
            steps.push(Step { number: 0, kind, ts, speaker, by_subagent, rewound, subagent, part });
        }
        steps
    }

    /// Returns the step kind of `part`, given the earlier calls, or `None` if it is not a step. Shortens a
    /// result that reports the user's decision to that decision.
    fn classify_part(&mut self, part: &mut Part) -> Option<StepKind> {
        let kind = part.kind()?;
        let result = match part {
            Part::ToolResult(result) => result,
            Part::ToolCall(call) if kind != StepKind::ToolCall => {
                self.pending_calls.insert(call.id.clone(), call.action.clone());
                return Some(kind);
            }
            _ => return Some(kind),
        };
        let action = self.pending_calls.remove(&result.call_id);
        match (&action, result.outcome) {
            (Some(Action::Todos(_)), Outcome::Done) => return None,
            // The result repeats the plan, and is its only copy if the user edited it.
            (Some(Action::Plan(plan)), Outcome::Done)
                if !plan.is_empty()
                    && (result.text.contains(plan.trim()) || result.text.len() < MIN_PLAN_RESULT_BYTES) =>
            {
                result.text = "Approved.".into();
            }
            (_, Outcome::Refused) => result.text = "Refused by the user.".into(),
            // Not every agent puts the status in the text.
            (_, Outcome::Failed)
                if let Some(code) = result.exit_code
                    && !result.text.starts_with("Exit code ") =>
            {
                result.text.insert_str(0, &format!("Exit code {code}\n"));
            }
            _ => {}
        }
        let is_decision = matches!(result.outcome, Outcome::Done | Outcome::Refused);
        let is_answer = is_decision && matches!(action, Some(Action::Plan(_) | Action::Question(_)));
        Some(if is_answer { StepKind::Answer } else { kind })
    }
}

/// If `steps` has the preview of the tool result `copy`, stores the full output in it and returns true.
fn attach_to_preview(copy: &Part, steps: &mut [Step]) -> bool {
    let Part::ToolResult(full_result) = copy else { return false };
    for step in steps {
        if let Part::ToolResult(preview) = &mut step.part
            && preview.call_id == full_result.call_id
        {
            preview.full_output = Some(full_result.text.clone());
            return true;
        }
    }
    false
}

impl Part {
    /// The kind of step that this part becomes, or `None` for metadata.
    pub fn kind(&self) -> Option<StepKind> {
        Some(match self {
            Self::Prompt(_) | Self::Queued(_) | Self::Command(_) => StepKind::Prompt,
            Self::Reply { .. } => StepKind::Reply,
            Self::Thinking(text) if !text.trim().is_empty() => StepKind::Thinking,
            Self::Compaction(_) => StepKind::Compaction,
            Self::Note(_) | Self::TakenBack(_) | Self::Image | Self::TurnLimit => StepKind::Note,
            Self::ToolCall(call) => match call.action {
                Action::Plan(_) => StepKind::Plan,
                Action::Question(_) => StepKind::Question,
                Action::Todos(_) => StepKind::Todos,
                _ => StepKind::ToolCall,
            },
            Self::ToolResult(_) => StepKind::ToolResult,
            Self::Interrupt => StepKind::Interrupt,
            Self::ApiFailure { .. } => StepKind::ApiError,
            _ => return None,
        })
    }

    /// Returns the text of a message, a tool result, a plan, a question or a to-do list.
    pub fn get_text(&self) -> Option<&str> {
        match self {
            Self::Prompt(text) | Self::Queued(text) | Self::Command(text) => Some(text),
            Self::Reply { text, .. } | Self::Thinking(text) => Some(text),
            Self::Note(text) | Self::ApiFailure { text, .. } => Some(text),
            Self::TakenBack(text) | Self::Compaction(text) => Some(text),
            Self::ToolResult(result) => Some(&result.text),
            Self::ToolCall(call) => match &call.action {
                Action::Plan(text) | Action::Question(text) | Action::Todos(text) => Some(text),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Hashes of the prompts typed during a turn, newest first. Each is kept until the transcript repeats it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct QueuedPrompts(Vec<i64>);

impl QueuedPrompts {
    const MAX_LEN: usize = 64;

    /// Tracks `part`, and returns whether it is a prompt that duplicates a queued one.
    pub fn check_duplicate(&mut self, part: &Part) -> bool {
        match part {
            Part::Queued(text) => {
                self.0.truncate(Self::MAX_LEN);
                self.0.insert(0, hash_trimmed_text(text));
                false
            }
            Part::Prompt(text) | Part::TakenBack(text) => {
                let hash = hash_trimmed_text(text);
                let Some(index) = self.0.iter().position(|queued| *queued == hash) else { return false };
                self.0.remove(index);
                matches!(part, Part::Prompt(_))
            }
            _ => false,
        }
    }
}

//! Converts a conversation's steps to text for export: secrets masked, and escape sequences removed.

use serde::Serialize;

use super::terminal::sanitize_block;
use crate::analysis::steps::{Step, StepKind};
use crate::model::entry::Part;
use crate::model::tool_call::{Action, InputForm};
use crate::redaction::Redaction;
use crate::redaction::diff::format_masked_diff;
use crate::util::text::take_chars;

const MAX_SUBJECT_CHARS: usize = 200;

/// A step as masked text.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MaskedStep {
    pub number: usize,
    pub kind: StepKind,
    pub ts: Option<f64>,
    /// For a tool call, its input, with one field per line.
    pub text: String,
    /// Joins a call to its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The subject of a tool call, on one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    /// The text is a unified diff.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_diff: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rewound: bool,
    /// The subagent that a call started, on the call or on its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
}

impl Step {
    /// Converts this step to text, masked according to `redaction` and without escape sequences.
    pub fn to_masked(&self, redaction: Redaction) -> MaskedStep {
        let sanitize =
            |text: &str| sanitize_block(redaction.mask_text(text).trim_end().trim_start_matches('\n'));
        let subagent = self.subagent.as_deref().map(sanitize);
        let with_text = |text: &str| MaskedStep {
            number: self.number,
            rewound: self.rewound,
            kind: self.kind,
            ts: self.ts,
            text: sanitize(text),
            subagent,
            ..MaskedStep::default()
        };
        match &self.part {
            Part::Image => with_text("[image]"),
            Part::TurnLimit => with_text("Stopped at its limit of turns."),
            Part::Interrupt => with_text("Interrupted"),
            Part::ToolResult(result) => MaskedStep {
                call_id: Some(sanitize(&result.call_id)),
                is_error: result.is_error,
                ..with_text(&result.text)
            },
            Part::ToolCall(call) => {
                let text = match &call.action {
                    Action::Edit(edits) => format_masked_diff(edits, redaction),
                    _ if let Some(text) = self.part.get_text() => text.into(),
                    _ => call
                        .input_text(InputForm::Fields(&|name, text| redaction.mask_field(name, text).into())),
                };
                MaskedStep {
                    call_id: Some(sanitize(&call.id)),
                    tool: Some(sanitize(&call.name)),
                    about: call
                        .get_command_or_file()
                        .or(call.topic.as_deref())
                        .map(|subject| get_first_line(&sanitize(subject))),
                    is_diff: matches!(call.action, Action::Edit(_)),
                    ..with_text(&text)
                }
            }
            part => with_text(part.get_text().unwrap_or("")),
        }
    }
}

/// Returns the start of the first line of `text`, with an ellipsis if anything was omitted.
fn get_first_line(text: &str) -> String {
    let head = take_chars(text.lines().next().unwrap_or(""), MAX_SUBJECT_CHARS);
    format!("{head}{}", if head.len() < text.len() { "…" } else { "" })
}

//! The searchable text of an entry.

use std::borrow::Cow;

use crate::analysis::steps::StepKind;
use crate::model::entry::Part;
use crate::model::tool_call::{Action, InputForm};
use crate::util::text::{split_lines, strip_escapes};
use crate::util::vocabulary;

vocabulary! {
    /// The kind of text that a search hit is in.
    #[derive(strum::VariantArray)]
    TextKind { Prompt, Command, Reply, Thinking, Note, ToolInput, ToolOutput }
}

impl TextKind {
    /// Whether the index stores a copy of this kind of text. Other kinds are read from the mirror.
    pub(crate) fn is_stored(self) -> bool {
        self <= Self::Thinking
    }

    /// Whether this is message text, as opposed to tool input or output.
    pub(crate) fn is_message(self) -> bool {
        self < Self::ToolInput
    }
}

impl Part {
    /// Returns the kind and text that search indexes for this part, or `None` if it has no text.
    pub fn get_searchable_text(&self) -> Option<(TextKind, Cow<'_, str>)> {
        let (kind, text): (_, Cow<str>) = match self {
            Self::CopyOf { part, .. } => return part.get_searchable_text(),
            Self::Command(text) => (TextKind::Command, strip_escapes(text)),
            Self::Title { text, .. } => (TextKind::Note, strip_escapes(text)),
            Self::ToolCall(call) => {
                let input = call.input_text(InputForm::Values);
                let text =
                    if call.action == Action::Unknown { format!("{}\n{input}", call.name) } else { input };
                (TextKind::ToolInput, text.into())
            }
            Self::ToolResult(result) if result.numbered => {
                (TextKind::ToolOutput, strip_line_numbers(&result.text).into())
            }
            _ => {
                let kind = match self.kind()? {
                    StepKind::Prompt => TextKind::Prompt,
                    StepKind::Reply => TextKind::Reply,
                    StepKind::Thinking => TextKind::Thinking,
                    StepKind::ToolResult => TextKind::ToolOutput,
                    _ => TextKind::Note,
                };
                (kind, strip_escapes(self.get_text()?))
            }
        };
        if text.trim().is_empty() { None } else { Some((kind, text)) }
    }
}

/// Removes the line number at the start of each line of `text`. The numbers are not part of the file, and
/// would break a phrase that spans two lines.
fn strip_line_numbers(text: &str) -> String {
    let mut stripped = String::with_capacity(text.len() + 1);
    for line in split_lines(text) {
        let gutter_len = line.bytes().take_while(|byte| *byte == b' ' || byte.is_ascii_digit()).count();
        stripped.push_str(
            line[gutter_len..].strip_prefix(['\t', '→']).filter(|_| gutter_len > 0).unwrap_or(line),
        );
        stripped.push('\n');
    }
    stripped.pop();
    stripped
}

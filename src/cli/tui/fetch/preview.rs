//! Loads the preview of a row: its messages, and its postmortem if it ended badly.

use super::capture_output;
use crate::analysis::steps::StepKind;
use crate::archive::Archive;
use crate::cli::tui::markdown::{is_markdown, render_markdown};
use crate::cli::tui::styled::{DIM, ERROR, PLAIN, StyledText, fit_to_width};
use crate::error::{ArchiveError, Result};
use crate::index::query::SessionRow;
use crate::index::selector::Target;
use crate::output::postmortem::write_postmortem_with_width;
use crate::output::terminal::{Tone, sanitize_block};
use crate::output::totals::format_cost;
use crate::util::text::truncate_text;

const MAX_MESSAGE_CHARS: usize = 3000;

#[derive(Default)]
pub struct Preview {
    pub target: Target,
    /// One line with the ending, branch, model and cost. It is empty if there is a postmortem.
    pub summary: StyledText,
    /// The postmortem as `info` prints it, followed by shorter variants for smaller areas.
    pub postmortem_variants: Vec<StyledText>,
    pub messages: Vec<PreviewMessage>,
}

pub struct PreviewMessage {
    pub is_prompt: bool,
    pub text: StyledText,
    /// Whether turns are left out before this message.
    pub follows_gap: bool,
}

impl Preview {
    pub fn from_error(target: Target, message: &str) -> Self {
        Self { target, summary: StyledText::new(message, ERROR), ..Self::default() }
    }
}

/// Loads the preview of `target`, with any postmortem wrapped to `width`.
pub fn load_preview(archive: &Archive, target: &Target, width: usize) -> Result<Preview> {
    let row = archive.session(target)?;
    let outline = match archive.list_outline_messages(target) {
        Err(ArchiveError::ConversationNotArchived(_) | ArchiveError::SessionWithoutConversation(_)) => {
            Vec::new()
        }
        outline => outline?,
    };
    let messages = outline.into_iter().map(|message| {
        let text = truncate_text(message.text.trim(), MAX_MESSAGE_CHARS);
        let kind = if message.is_prompt { StepKind::Prompt } else { StepKind::Reply };
        PreviewMessage {
            is_prompt: message.is_prompt,
            text: if is_markdown(kind, &text) {
                render_markdown(&text)
            } else {
                StyledText::new(&sanitize_block(&text), PLAIN)
            },
            follows_gap: message.follows_gap,
        }
    });
    let mut preview = Preview { target: target.clone(), messages: messages.collect(), ..Preview::default() };
    if Tone::from_session(&row) == Tone::Bad || row.unfinished || preview.messages.is_empty() {
        preview.postmortem_variants = render_postmortem_variants(archive, &row, width)?;
    } else {
        preview.summary = StyledText::new(fit_to_width(&format_summary(&row), width).trim_end(), DIM);
    }
    Ok(preview)
}

fn format_summary(row: &SessionRow) -> String {
    let cost = format_cost(row.cost, row.unpriced_tokens.unwrap_or(0), row.recorded_cost);
    let parts = [Some(row.ending()), row.branch.clone(), Some(cost), row.model.clone()];
    Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty())).join(" · ")
}

/// Renders the postmortem of `row` at `width`: in full, then with successively fewer sections.
fn render_postmortem_variants(archive: &Archive, row: &SessionRow, width: usize) -> Result<Vec<StyledText>> {
    let mut report = archive.postmortem(row)?;
    let render = |report: &_| {
        StyledText::from_ansi(&capture_output(|out| write_postmortem_with_width(out, report, width)))
    };
    let mut variants = vec![render(&report)];
    // The browser has a key for resuming, so the command is dropped first.
    report.resume_command = None;
    report.resume_note = None;
    report.evidence.clear();
    report.cost_breakdown = None;
    variants.push(render(&report));
    report.timeline.clear();
    variants.push(render(&report));
    report.last_command = None;
    report.session.record.forensics = None;
    variants.push(render(&report));
    Ok(variants)
}

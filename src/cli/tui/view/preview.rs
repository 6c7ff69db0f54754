//! Draws the preview of the selected row: its matching passages, any postmortem, and its messages.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};

use super::{Areas, draw_rule};
use crate::cli::tui::fetch::PreviewMessage;
use crate::cli::tui::picker::Picker;
use crate::cli::tui::styled::{ACCENT, BOLD, DIM, MATCH, StyledText, fit_to_width};
use crate::views::search::Hit;

/// The same as in a postmortem, so that snippets and messages align with it.
const LABEL_WIDTH: usize = 10;
/// The fewest rows to which a message is shortened.
const MIN_MESSAGE_ROWS: usize = 2;

/// Draws the divider and the preview of the selected row.
pub fn draw_preview(frame: &mut Frame, picker: &Picker, areas: &Areas) {
    let snippets = build_snippets(picker);
    let lines = build_preview_lines(picker, &snippets, areas.preview);
    let has_more = lines.len() > picker.preview_top + usize::from(areas.preview.height);
    if areas.divider.width == 1 {
        frame.render_widget(Block::new().borders(Borders::LEFT).border_style(DIM), areas.divider);
    } else {
        draw_rule(frame, areas.divider, if has_more && picker.is_zoomed { "PgDn for more" } else { "" });
    }
    frame.render_widget(Paragraph::new(lines).scroll((picker.preview_top as u16, 0)), areas.preview);
}

/// Returns how many rows of the selected row's preview do not fit in `area`.
pub fn compute_max_preview_scroll(picker: &Picker, area: Rect) -> usize {
    build_preview_lines(picker, &build_snippets(picker), area).len().saturating_sub(area.height.into())
}

/// Returns the label and highlighted snippet of each hit of the selected row.
fn build_snippets(picker: &Picker) -> Vec<(String, StyledText)> {
    let to_snippet = |hit: &Hit| {
        let mut text = StyledText::default();
        text.push_highlighted(&hit.snippet.replace('\n', " "), &hit.matches, MATCH);
        let label = if hit.agent_id.is_some() { "subagent".into() } else { hit.kind.to_string() };
        (label.replace("tool_", ""), text)
    };
    picker.selected_item().iter().flat_map(|item| &item.hits).map(to_snippet).collect()
}

/// Builds the preview: `snippets`, the summary or the longest variant of the postmortem that fits in `area`, and
/// the messages.
fn build_preview_lines<'a>(
    picker: &'a Picker,
    snippets: &'a [(String, StyledText)],
    area: Rect,
) -> Vec<Line<'a>> {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let text_width = width.saturating_sub(LABEL_WIDTH);
    let mut lines = Vec::new();
    for (label, text) in snippets {
        lines.extend(add_label(text.wrap_all(text_width, 0), label, DIM));
    }
    if !lines.is_empty() {
        lines.push(Line::default());
    }
    let (Some(item), Some(preview)) = (picker.selected_item(), &picker.preview) else { return lines };
    if preview.target != item.target {
        return lines;
    }
    let mut header = preview.summary.wrap_all(width, 0);
    for variant in &preview.postmortem_variants {
        header = variant.wrap_all(width, LABEL_WIDTH);
        header.push(Line::default());
        if picker.is_zoomed || lines.len() + header.len() <= height {
            break;
        }
    }
    lines.extend(header);
    let render = |message: &'a PreviewMessage, max_row_count: usize| {
        let mut rows = message.text.wrap_all(text_width.saturating_sub(2), 0);
        if rows.len() > max_row_count {
            rows.retain(|row| row.spans.iter().any(|span| !span.content.trim().is_empty()));
        }
        if rows.len() > max_row_count {
            rows.truncate(max_row_count);
            rows[max_row_count - 1].push_span(Span::styled(" …", DIM));
        }
        if message.is_prompt {
            add_label(rows, "you", BOLD.green())
        } else {
            add_label(rows, item.agent.as_str(), ACCENT.bold())
        }
    };
    let spare_row_count = height.saturating_sub(lines.len());
    lines.extend(if picker.is_zoomed {
        lay_out_all_messages(&preview.messages, render)
    } else {
        fit_messages(&preview.messages, spare_row_count, render)
    });
    lines
}

fn build_gap_line() -> Line<'static> {
    Line::styled("⋮", DIM)
}

/// Lays out every one of `messages` whole, with a blank line before each.
fn lay_out_all_messages<'a>(
    messages: &'a [PreviewMessage],
    render: impl Fn(&'a PreviewMessage, usize) -> Vec<Line<'a>>,
) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    for message in messages {
        lines.push(if message.follows_gap { build_gap_line() } else { Line::default() });
        lines.extend(render(message, usize::MAX));
    }
    lines
}

/// Lays out the first of `messages`, and as many of the last as fit in `height` rows, shortened unless all fit. The last
/// two are always included, and the last one is whole, so that scrolling reaches its end.
fn fit_messages<'a>(
    messages: &'a [PreviewMessage],
    height: usize,
    render: impl Fn(&'a PreviewMessage, usize) -> Vec<Line<'a>>,
) -> Vec<Line<'a>> {
    let count_rows = |message| render(message, usize::MAX).len();
    let is_short = messages.len() <= height && messages.iter().map(count_rows).sum::<usize>() < height;
    let max_row_count = if is_short { usize::MAX } else { (height / 5).max(MIN_MESSAGE_ROWS) };
    let [first, middle @ .., last] = messages else {
        return messages.iter().flat_map(|message| render(message, usize::MAX)).collect();
    };
    let (mut lines, last_rows) = (render(first, max_row_count), render(last, usize::MAX));
    // One row is kept for the gap.
    let mut used_row_count = lines.len() + 1 + last_rows.len().min(height / 2);
    let mut recent = Vec::new();
    for message in middle.iter().rev() {
        let rows = render(message, max_row_count);
        used_row_count += rows.len();
        if used_row_count > height && !recent.is_empty() {
            break;
        }
        recent.push(rows);
    }
    if recent.len() < middle.len() || messages[1].follows_gap {
        lines.push(build_gap_line());
    }
    lines.extend(recent.into_iter().rev().flatten().chain(last_rows));
    lines
}

/// Indents `rows`, with `label` in `style` before the first.
fn add_label<'a>(mut rows: Vec<Line<'a>>, label: &str, style: Style) -> Vec<Line<'a>> {
    for (index, row) in rows.iter_mut().enumerate() {
        row.spans
            .insert(0, Span::styled(fit_to_width(if index == 0 { label } else { "" }, LABEL_WIDTH), style));
    }
    rows
}

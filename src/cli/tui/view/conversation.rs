//! Draws the conversation view.

use ratatui::Frame;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::{Areas, draw_hints, draw_input_box, draw_rule};
use crate::cli::tui::styled::{ACCENT, BOLD, DIM, PLAIN, Row, StyledText, fit_to_width};
use crate::cli::tui::viewer::Viewer;

/// Draws the heading, rows and footer of `viewer` in `areas`.
pub fn draw(frame: &mut Frame, viewer: &Viewer, areas: &Areas, is_focused: bool) {
    frame.render_widget(build_heading(viewer, areas.header.width.into()), areas.header);
    draw_rule(frame, areas.rule, &format_status(viewer));

    let (rows, cursor_row) = viewer.page.layout_screen(areas.page.height.into());
    let lines = rows
        .iter()
        .enumerate()
        .map(|(index, (block, row))| build_line(viewer, *block, row, index == cursor_row));
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)), areas.page);

    if let Some(find_input) = &viewer.find_input {
        return draw_input_box(
            frame,
            areas.footer,
            "/",
            find_input,
            &StyledText::new(find_input.value(), PLAIN),
            is_focused,
        );
    }
    let block = viewer.page.current_block();
    let hints = [
        block.filter(|block| block.subagent.is_some()).map(|_| ("s", "subagent")),
        block
            .filter(|block| block.folded_text.is_some())
            .map(|block| ("Enter", if block.is_open { "fold" } else { "unfold" })),
        viewer.is_diff.then_some(("[ ]", "files")),
        Some(("/", "find")),
        viewer.pattern.as_ref().map(|_| ("n", "next")),
        Some(("r", "resume")),
        (!viewer.is_diff).then_some(("d", "diff")),
        (!viewer.is_diff)
            .then_some(("t", if viewer.page.is_messages_only { "everything" } else { "messages only" })),
        Some(("y", "copy id")),
        Some(("Esc", "back")),
        Some(("?", "keys")),
    ];
    draw_hints(frame, areas.footer, &Vec::from_iter(hints.into_iter().flatten()));
}

/// Builds the line with the conversation's title, and its project or subagent, to fit `width`.
fn build_heading(viewer: &Viewer, width: usize) -> Line<'static> {
    let item = &viewer.item;
    let label = viewer.subagent.as_ref().map_or_else(|| item.project.clone(), |id| format!("subagent {id}"));
    let label = Span::styled(fit_to_width(&label, width / 3).trim_end().to_owned(), ACCENT);
    let title = fit_to_width(&item.title, width.saturating_sub(label.width() + 4));
    Line::from(vec![Span::styled(format!(" {title}  "), BOLD), label])
}

/// Formats the cursor's step number, and the state of any find.
fn format_status(viewer: &Viewer) -> String {
    let page = &viewer.page;
    let more = if viewer.is_loading { "+" } else { "" };
    let position = match page.blocks.len() {
        0 if viewer.is_loading => "reading".into(),
        0 => "no messages".into(),
        count if viewer.is_diff => format!("diff {} of {count}", page.cursor.block + 1),
        count => format!("step {} of {count}{more}", page.cursor.block + 1),
    };
    if viewer.is_finding() {
        format!("finding, {position}")
    } else if viewer.is_not_found {
        format!("not found, {position}")
    } else {
        position
    }
}

/// Builds the screen line for `row` of the block at index `block`: the gutter, then the text with matches
/// highlighted.
fn build_line<'a>(viewer: &'a Viewer, block: usize, row: &Row, has_cursor: bool) -> Line<'a> {
    let block = &viewer.page.blocks[block];
    let fold_marker = match block.folded_text {
        Some(_) if row.range.start == block.first_line_offset() && block.is_open => "▾",
        Some(_) if row.range.start == block.first_line_offset() => "▸",
        _ => " ",
    };
    // A match may span wrapped rows, so the whole line is searched.
    let line_range = block.visible_text().find_line_range(row.range.start);
    let found = viewer
        .pattern
        .iter()
        .flat_map(|pattern| pattern.find_iter(&block.visible_text().text()[line_range.clone()]));
    let highlights: Vec<_> =
        found.map(|found| line_range.start + found.start()..line_range.start + found.end()).collect();
    let gutter = [Span::styled(if has_cursor { "▌" } else { " " }, ACCENT), Span::styled(fold_marker, DIM)];
    gutter.into_iter().chain(block.visible_text().to_spans(row, &highlights)).collect()
}

//! Draws the list view: the search box, the list and the preview.

use crate::output::terminal::Tone;
use crate::util::time;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use textwrap::core::display_width;

use super::preview::draw_preview;
use super::{Areas, draw_hints, draw_input_box, draw_rule};
use crate::cli::tui::fetch::{Item, RowCount};
use crate::cli::tui::picker::Picker;
use crate::cli::tui::styled::{ACCENT, DIM, ERROR, MATCH, PALETTE, PLAIN, Row, StyledText, fit_to_width};
use crate::cli::tui::typed::find_project_filter;

const PLACEHOLDER: &str = "Type search words, or a filter such as project=shop";
const AGE_WIDTH: usize = 5;
/// The columns that a row's markers and spaces use.
const GAPS_WIDTH: usize = 9;
/// A narrower ending would be unreadable, so only its marker is shown.
const MIN_ENDING_WIDTH: usize = 16;
const MIN_TITLE_WIDTH_BESIDE_ENDING: usize = 70;

/// Draws the search box, list, preview and key hints of `picker` in `areas`. Ages are relative to `now`.
pub fn draw(frame: &mut Frame, picker: &Picker, areas: &Areas, now: f64, is_focused: bool) {
    let mut text = StyledText::default();
    text.push_highlighted(picker.input.value(), &picker.parsed_input.filter_ranges, ACCENT);
    if text.text().is_empty() {
        text.push(PLACEHOLDER, DIM);
    }
    draw_input_box(frame, areas.header, ">", &picker.input, &text, is_focused);
    draw_status(frame, picker, areas.rule);

    let items = picker.listing.items.iter().enumerate().skip(picker.top_index).take(areas.list.height.into());
    let widths = compute_column_widths(&picker.listing.items, areas.list.width.into());
    let rows = items.map(|(index, item)| build_row(item, index == picker.selected_index, widths, now));
    frame.render_widget(Paragraph::new(Vec::from_iter(rows)), areas.list);
    match picker.selected_item() {
        Some(_) => draw_preview(frame, picker, areas),
        None if picker.is_stale() || picker.listing.is_partial => {}
        None => frame.render_widget(Paragraph::new(get_empty_list_message(picker)), areas.page),
    }
    let (zoom, back) = if picker.is_zoomed { ("list", "back") } else { ("preview", "quit") };
    let hints = [
        ("Enter", "read"),
        ("Ctrl-R", "resume"),
        ("Ctrl-T", if find_project_filter(picker.input.value()).is_some() { "all" } else { "project" }),
        ("Ctrl-O", "diff"),
        ("Tab", zoom),
        ("Ctrl-Y", "copy id"),
        ("Esc", back),
        ("?", "keys"),
    ];
    draw_hints(frame, areas.footer, &hints);
}

/// Draws the rule under the search box, with any filter error or note, and the row count.
fn draw_status(frame: &mut Frame, picker: &Picker, area: Rect) {
    let listing = &picker.listing;
    let position = picker.selected_index + 1;
    let count = match picker.get_row_count() {
        _ if picker.is_stale() || listing.is_partial => "searching".into(),
        Some(RowCount::Exact(0)) => String::new(),
        Some(RowCount::Exact(count)) => format!("{position} of {count}"),
        Some(RowCount::AtLeast(count)) => format!("{position} of {count}+"),
        None => format!("{position} of …"),
    };
    draw_rule(frame, area, &count);
    let error = picker.parsed_input.filter_error.as_ref().map(|text| (text, ERROR));
    if let Some((text, style)) = error.or(listing.note.as_ref().map(|text| (text, PLAIN))) {
        let text = fit_to_width(text, usize::from(area.width).saturating_sub(count.len() + 8));
        let spans =
            [Span::styled("── ", DIM), Span::styled(format!("{} ", text.trim_end()), style.not_dim())];
        frame.render_widget(Line::from_iter(spans), area);
    }
}

/// Returns the message that explains why the list has no rows.
fn get_empty_list_message(picker: &Picker) -> &'static str {
    match (picker.parsed_input.has_words(), picker.input.value().trim().is_empty()) {
        (_, true) => "\n   There are no sessions yet. `xa-archive ingest` archives those you have.",
        (true, _) => "\n   Nothing found. Try other words, or fewer quotes and filters.",
        (false, _) => "\n   No session matches this filter.",
    }
}

/// Returns the widths of the title, ending, project and agent columns for `items` in a list of `width`. The
/// ending has a column only if the title can spare it.
fn compute_column_widths(items: &[Item], width: usize) -> [usize; 4] {
    let widest =
        |text: fn(&Item) -> &str| items.iter().map(|item| display_width(text(item))).max().unwrap_or(0);
    let agent = widest(|item| item.agent.as_str());
    let available = width.saturating_sub(AGE_WIDTH + GAPS_WIDTH + agent);
    let project = widest(|item| &item.project).min(available / 5);
    let spare =
        (available - project).saturating_sub(widest(|item| &item.title).min(MIN_TITLE_WIDTH_BESIDE_ENDING));
    let ending = widest(get_notable_ending);
    let ending = if ending > 0 && spare >= MIN_ENDING_WIDTH { spare.min(ending + 2) } else { 0 };
    [available - project - ending, ending, project, agent]
}

/// Returns the ending of `item`, or an empty string if it is a routine one.
fn get_notable_ending(item: &Item) -> &str {
    if matches!(item.tone, Tone::Good | Tone::Unknown) { "" } else { &item.ending }
}

/// Builds the list's line for `item`, given the column widths.
fn build_row(
    item: &Item,
    is_selected: bool,
    [title, ending, project, agent]: [usize; 4],
    now: f64,
) -> Line<'static> {
    let age = item.last_active.map(|ts| time::format_duration(now - ts)).unwrap_or_default();
    let tone =
        item.tone.color().map_or(DIM, |color| Style::new().fg(PALETTE[color as usize % PALETTE.len()]));
    let marker = match item.tone {
        Tone::Bad => "✗",
        Tone::Doubtful => "!",
        Tone::Running => "●",
        Tone::Good | Tone::Unknown => " ",
    };
    let mut text = StyledText::new(if is_selected { " › " } else { "   " }, PLAIN);
    let fitted_title = fit_to_width(&item.title, title);
    // Truncation or a replaced character ends the part of the title in which the offsets are valid.
    let is_visible = |end: usize| fitted_title.get(..end) == item.title.get(..end);
    let matches = Vec::from_iter(item.title_matches.iter().filter(|range| is_visible(range.end)).cloned());
    text.push_highlighted(&fitted_title, &matches, MATCH);
    text.push(&format!(" {marker} "), tone);
    if ending > 0 {
        text.push(&(fit_to_width(get_notable_ending(item), ending - 2) + "  "), DIM);
    }
    text.push(&format!("{}  ", fit_to_width(&item.project, project)), ACCENT);
    text.push(&format!("{:agent$}{age:>AGE_WIDTH$} ", item.agent.as_str()), DIM);
    let spans = text.to_spans(&Row::unwrapped(0..text.text().len()), &[]).into_iter().map(|span| {
        let selected_style = if span.style == MATCH { PLAIN.bold().underlined() } else { PLAIN };
        Span::styled(
            span.content.into_owned(),
            if is_selected { selected_style.reversed() } else { span.style },
        )
    });
    spans.collect()
}

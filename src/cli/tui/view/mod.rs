//! Draws the browser. It sets no background and uses the terminal's own palette, so it suits light and dark
//! themes. No information is conveyed by colour alone.

mod conversation;
mod list;
mod preview;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::Color;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Paragraph};
use tui_input::Input;

pub use self::preview::compute_max_preview_scroll;
use super::browser::{Browser, DirectoryPrompt};
use super::keys::{self, Legend};
use super::styled::{ACCENT, BOLD, DIM, PLAIN, Row, StyledText};

/// From this width on, the preview is beside the list instead of below it.
const SIDE_BY_SIDE_WIDTH: u16 = 140;
/// The columns for the cursor and the fold marker.
const GUTTER_WIDTH: u16 = 2;

/// The layout of the screen.
pub struct Areas {
    pub header: Rect,
    pub rule: Rect,
    pub list: Rect,
    pub divider: Rect,
    pub preview: Rect,
    /// The conversation view, which covers `list`, `divider` and `preview`.
    pub page: Rect,
    pub page_width: usize,
    pub footer: Rect,
}

impl Areas {
    /// Lays out `screen`. If `is_zoomed` is set, the list shrinks to one row and the preview gets the rest.
    pub fn new(screen: Rect, is_zoomed: bool) -> Self {
        let [header, rule, page, footer] =
            screen.layout(&Layout::vertical([Length(1), Length(1), Fill(1), Length(1)]));
        let [list, divider, preview] = page.layout(&match screen.width {
            _ if is_zoomed => Layout::vertical([Length(1), Length(1), Fill(1)]),
            SIDE_BY_SIDE_WIDTH.. => Layout::horizontal([Fill(11), Length(1), Fill(9)]),
            _ => Layout::vertical([Fill(9), Length(1), Fill(11)]),
        });
        let preview = preview.inner(Margin::new(1, 0));
        let page_width = page.width.saturating_sub(GUTTER_WIDTH + 1).into();
        Self { header, rule, list, divider, preview, page, page_width, footer }
    }
}

/// Draws the current view of `browser`, with any notice or help on top.
pub fn draw(frame: &mut Frame, browser: &Browser) {
    let areas = Areas::new(frame.area(), browser.picker.is_zoomed);
    let is_focused = !browser.shows_help && browser.directory_prompt.is_none();
    let legend = match browser.viewers.last() {
        Some(viewer) => {
            conversation::draw(frame, viewer, &areas, is_focused);
            keys::CONVERSATION_LEGEND
        }
        None => {
            list::draw(frame, &browser.picker, &areas, browser.environment.now, is_focused);
            keys::LIST_LEGEND
        }
    };
    if let Some(prompt) = &browser.directory_prompt {
        draw_directory_prompt(frame, prompt);
    } else if let Some(notice) = &browser.notice {
        draw_notice(frame, notice, frame.area());
    }
    if browser.shows_help {
        draw_help(frame, legend);
    }
    if !browser.environment.has_color {
        for cell in &mut frame.buffer_mut().content {
            cell.fg = Color::Reset;
        }
    }
}

/// Draws the reason of `prompt` and its input box above the footer, and its keys in the footer.
fn draw_directory_prompt(frame: &mut Frame, prompt: &DirectoryPrompt) {
    let [above, input_area, footer] = frame.area().layout(&Layout::vertical([Fill(1), Length(1), Length(1)]));
    let reason_top = draw_notice(frame, &prompt.reason, above).y;
    let rule = Rect { y: reason_top.saturating_sub(1), height: reason_top.min(1), ..above };
    frame.render_widget(Clear, rule);
    draw_rule(frame, rule, "");
    frame.render_widget(Clear, input_area.union(footer));
    draw_input_box(
        frame,
        input_area,
        "Resume in:",
        &prompt.input,
        &StyledText::new(prompt.input.value(), PLAIN),
        true,
    );
    draw_hints(frame, footer, &[("Ctrl-U", "clear"), ("Enter", "resume"), ("Esc", "cancel")]);
}

/// Draws `notice` over as many rows at the bottom of `bounds` as the text needs, and returns their area.
fn draw_notice(frame: &mut Frame, notice: &StyledText, bounds: Rect) -> Rect {
    let lines = notice.wrap_all(bounds.width.saturating_sub(2).into(), 0);
    let [_, area] = bounds.layout(&Layout::vertical([Fill(1), Length(lines.len() as u16)]));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines), area.inner(Margin::new(1, 0)));
    area
}

/// Draws `legend` in a centred popup.
fn draw_help(frame: &mut Frame, legend: &Legend) {
    let line = |(keys, description): &(&str, &'static str)| {
        Line::from(vec![Span::styled(format!("{keys:12}"), BOLD), (*description).into()])
    };
    let lines: Vec<_> = legend.iter().map(line).collect();
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16;
    let area = frame.area().centered(Length(width + 6), Length(lines.len() as u16 + 4));
    let border = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(ACCENT)
        .title(Span::styled(" Keys ", BOLD))
        .title_bottom(Line::from(" Any key closes this ").right_aligned())
        .padding(Padding::symmetric(2, 1));
    frame.render_widget(Clear, area);
    frame.render_widget(Paragraph::new(lines).block(border), area);
}

/// Draws key `hints` in a rule. Drops hints that do not fit in `area`, but always keeps the last two.
fn draw_hints(frame: &mut Frame, area: Rect, hints: &Legend) {
    let mut hints = hints.to_vec();
    let line = |hints: &Legend| -> Line {
        let spans = |(key, description): &(&str, &str)| {
            [Span::styled(format!(" {key}"), BOLD.not_dim()), format!(" {description} ─").into()]
        };
        hints.iter().flat_map(spans).collect()
    };
    while hints.len() > 2 && line(&hints).width() > area.width.into() {
        hints.remove(hints.len() - 3);
    }
    draw_rule(frame, area, "");
    frame.render_widget(line(&hints), area);
}

/// Draws a horizontal line across `area`, with `label` at its right end.
fn draw_rule(frame: &mut Frame, area: Rect, label: &str) {
    let label = if label.is_empty() { String::new() } else { format!(" {label} ─") };
    frame.render_widget(Span::styled(format!("{label:─>0$}", area.width.into()), DIM), area);
}

/// Draws an input box after `prompt`. `text` is the styled value of `input`.
fn draw_input_box(
    frame: &mut Frame,
    area: Rect,
    prompt: &str,
    input: &Input,
    text: &StyledText,
    is_focused: bool,
) {
    let [prompt_area, field_area] =
        area.layout(&Layout::horizontal([Length(prompt.len() as u16 + 2), Fill(1)]));
    let scroll = input.visual_scroll(field_area.width.saturating_sub(1).into());
    let line = Line::from(text.to_spans(&Row::unwrapped(0..text.text().len()), &[]));
    frame.render_widget(Span::styled(format!(" {prompt}"), ACCENT.bold()), prompt_area);
    frame.render_widget(Paragraph::new(line).scroll((0, scroll as u16)), field_area);
    if is_focused {
        frame.set_cursor_position((
            field_area.x + input.visual_cursor().saturating_sub(scroll) as u16,
            field_area.y,
        ));
    }
}

//! Renders a message's Markdown as styled text.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use textwrap::core::display_width;

use super::styled::{ACCENT, BOLD, DIM, PLAIN, StyledText};
use crate::agents::conventions::find_accepted_plan;
use crate::analysis::steps::StepKind;
use crate::output::terminal::sanitize_block;

/// A longer cell does not widen its column.
const MAX_COLUMN_WIDTH: usize = 32;

/// Whether an agent wrote the `text` of a step of `kind`. What a user types is shown as it is.
pub fn is_markdown(kind: StepKind, text: &str) -> bool {
    matches!(kind, StepKind::Reply | StepKind::Plan)
        || kind == StepKind::Prompt && find_accepted_plan(text).is_some()
}

/// Renders `markdown`. Line breaks are kept, HTML is text, and a link is followed by its URL.
pub fn render_markdown(markdown: &str) -> StyledText {
    let markdown = sanitize_block(markdown);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut renderer = Renderer::default();
    Parser::new_ext(&markdown, options).for_each(|event| renderer.handle_event(event));
    renderer.output
}

#[derive(Default)]
struct Renderer {
    output: StyledText,
    /// The style of each open element, combined with those of its parents.
    styles: Vec<Style>,
    /// What each open list item, quote or code block puts at the start of a line.
    prefixes: Vec<String>,
    /// The next number of each open list. `None` for bullets.
    list_numbers: Vec<Option<u64>>,
    /// The URL of each open link, and the offset of its text.
    links: Vec<(String, usize)>,
    /// The line breaks to write before the next text.
    pending_break_count: usize,
    /// Whether the last text was a list marker, whose line the item's first block continues.
    follows_marker: bool,
    /// The rows of the open table.
    table: Option<Vec<Vec<StyledText>>>,
}

impl Renderer {
    fn handle_event(&mut self, event: Event) {
        let style = self.styles.last().copied().unwrap_or(PLAIN);
        match event {
            Event::Start(tag) => {
                let added_style = self.start_element(tag);
                self.styles.push(style.patch(added_style));
            }
            Event::End(tag) => {
                self.styles.pop();
                self.end_element(tag);
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for line in text.split_inclusive('\n') {
                    self.write_text(line.trim_end_matches('\n'), style);
                    self.request_breaks(line.ends_with('\n').into());
                }
            }
            Event::Code(text) => self.write_text(&text, style.patch(ACCENT)),
            Event::SoftBreak | Event::HardBreak => self.request_breaks(1),
            Event::Rule => {
                self.start_block();
                self.write_text("────────", DIM);
            }
            Event::TaskListMarker(is_done) => self.write_text(if is_done { "[x] " } else { "[ ] " }, DIM),
            _ => {}
        }
    }

    /// Opens `tag`, and returns the style that it adds.
    fn start_element(&mut self, tag: Tag) -> Style {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.start_block(),
            Tag::Heading { .. } => {
                self.start_block();
                return BOLD;
            }
            Tag::CodeBlock(_) => {
                self.start_block();
                self.prefixes.push("  ".into());
                return ACCENT;
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                self.prefixes.push("│ ".into());
            }
            Tag::List(first_number) => {
                self.start_block();
                self.list_numbers.push(first_number);
            }
            Tag::Item => self.start_item(),
            Tag::Table(_) => {
                self.start_block();
                self.table = Some(Vec::new());
            }
            Tag::TableHead | Tag::TableRow => {
                self.table.get_or_insert_default().push(Vec::new());
                return if tag == Tag::TableHead { BOLD } else { PLAIN };
            }
            Tag::TableCell if let Some(row) = self.table.as_mut().and_then(|rows| rows.last_mut()) => {
                row.push(StyledText::default());
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let offset = self.get_destination().text().len();
                self.links.push((dest_url.into_string(), offset));
            }
            Tag::Strong => return BOLD,
            Tag::Emphasis => return PLAIN.italic(),
            Tag::Strikethrough => return PLAIN.crossed_out(),
            _ => {}
        }
        PLAIN
    }

    fn end_element(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.prefixes.pop();
                self.follows_marker = false;
                self.request_breaks(1);
            }
            TagEnd::List(_) => {
                self.list_numbers.pop();
            }
            TagEnd::Table => self.write_table(),
            TagEnd::Link | TagEnd::Image => {
                if let Some((url, offset)) = self.links.pop()
                    && !self.get_destination().text()[offset..].ends_with(&url)
                {
                    self.write_text(&format!(" ({url})"), DIM);
                }
            }
            _ => {}
        }
    }

    /// Separates a block from the one before: by a blank line, or in a list by a line break.
    fn start_block(&mut self) {
        self.request_breaks(if self.list_numbers.is_empty() { 2 } else { 1 });
    }

    fn request_breaks(&mut self, count: usize) {
        if !self.follows_marker {
            self.pending_break_count = self.pending_break_count.max(count);
        }
    }

    fn start_item(&mut self) {
        let marker = match self.list_numbers.last_mut() {
            Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
            _ => "• ".into(),
        };
        self.request_breaks(1);
        self.write_text(&marker, PLAIN);
        self.prefixes.push(" ".repeat(display_width(&marker)));
        self.follows_marker = true;
    }

    /// Returns the open table cell, or else the output.
    fn get_destination(&mut self) -> &mut StyledText {
        self.table.as_mut().and_then(|rows| rows.last_mut()?.last_mut()).unwrap_or(&mut self.output)
    }

    /// Writes any pending line breaks and the line's prefixes, then `text`.
    fn write_text(&mut self, text: &str, style: Style) {
        if self.table.is_none() && self.pending_break_count > 0 {
            let break_count = if self.output.text().is_empty() { 0 } else { self.pending_break_count };
            self.output.push(&("\n".repeat(break_count) + &self.prefixes.concat()), DIM);
            self.pending_break_count = 0;
        }
        self.follows_marker = false;
        self.get_destination().push(text, style);
    }

    /// Writes the open table with aligned columns, and closes it.
    fn write_table(&mut self) {
        let rows = self.table.take().unwrap_or_default();
        let get_width = |cell: &StyledText| display_width(cell.text());
        let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(|column| {
            let cell_widths = rows.iter().filter_map(|row| row.get(column)).map(get_width);
            cell_widths.max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
        }));
        for row in &rows {
            let mut separator = String::new();
            for (cell, width) in row.iter().zip(&widths) {
                self.write_text(&separator, DIM);
                self.output.append(cell);
                separator = " ".repeat(width.saturating_sub(get_width(cell))) + " │ ";
            }
            self.request_breaks(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::tui::styled::Row;

    #[test]
    fn blocks_are_laid_out_without_their_marks() {
        let markdown = "## Plan\nUse **two** `maps`,\nsee [docs](http://a) <http://b> <i>.\n\n1. One\n   - Inner\n\n2. Two\n\n\
            ```rust\nlet a;\n\n\tb\n```\n> Quoted\n\n| Key | Value |\n|-|-|\n| longer | `x` |\n\nEnd\x1b[2J";
        let expected = "Plan\n\nUse two maps,\nsee docs (http://a) http://b <i>.\n\n1. One\n   • Inner\n2. Two\n\n  \
            let a;\n  \n      b\n\n│ Quoted\n\nKey    │ Value\nlonger │ x\n\nEnd";
        assert_eq!(render_markdown(markdown).text(), expected);
    }

    #[test]
    fn inline_styles_nest() {
        let text = render_markdown("a **b `c`**");
        let spans = text.to_spans(&Row::unwrapped(0..text.text().len()), &[]);
        let styles = Vec::from_iter(spans[1..].iter().map(|span| (&*span.content, span.style)));
        assert_eq!(styles, [("a ", PLAIN), ("b ", BOLD), ("c", ACCENT.bold())]);
    }
}

//! Styled text that is wrapped into rows only where it is on screen.

use std::ops::Range;

use crate::output::terminal::sanitize_line;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use textwrap::WordSeparator;
use textwrap::core::{break_words, display_width};
use textwrap::wrap_algorithms::wrap_first_fit;

/// Longer lines are split, so that moving by one row never has to wrap megabytes.
const MAX_LINE_BYTES: usize = 8 << 10;
/// The terminal's own palette, which suits its background, in the order of the escape codes.
pub const PALETTE: [Color; 8] = [
    Color::Black,
    Color::Red,
    Color::Green,
    Color::Yellow,
    Color::Blue,
    Color::Magenta,
    Color::Cyan,
    Color::Gray,
];
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().cyan();
pub const ERROR: Style = Style::new().red();
pub const MATCH: Style = Style::new().magenta().bold().underlined().not_dim();

/// Lines of styled text. Control characters are replaced as text is appended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StyledText {
    text: String,
    /// The byte offset at which each style starts.
    runs: Vec<(usize, Style)>,
}

/// The part of a line that fills one row of the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub range: Range<usize>,
    indent: usize,
}

impl Row {
    /// Creates a row for all of `range`, with no indent.
    pub fn unwrapped(range: Range<usize>) -> Self {
        Self { range, indent: 0 }
    }
}

impl StyledText {
    pub fn new(text: &str, style: Style) -> Self {
        let mut styled = Self::default();
        styled.push(text, style);
        styled
    }

    /// Parses `ansi_text`, as `output` renders it for a terminal, so that the browser shows what the
    /// subcommands print.
    pub fn from_ansi(ansi_text: &str) -> Self {
        let mut pieces = ansi_text.trim_end_matches('\n').split("\x1b[");
        let mut styled = Self::new(pieces.next().unwrap_or(""), PLAIN);
        let mut style = PLAIN;
        for (codes, text) in pieces.map(|piece| piece.split_once('m').unwrap_or(("", piece))) {
            style = match codes.parse() {
                Ok(0_usize) => PLAIN,
                Ok(1) => style.add_modifier(Modifier::BOLD),
                Ok(2) => style.add_modifier(Modifier::DIM),
                Ok(code @ 30..=37) => style.fg(PALETTE[code - 30]),
                _ => style,
            };
            styled.push(text, style);
        }
        styled
    }

    /// Appends `text` in `style`, replacing control characters and splitting very long lines.
    pub fn push(&mut self, text: &str, style: Style) {
        if text.is_empty() {
            return;
        }
        self.runs.push((self.text.len(), style));
        self.text.reserve(text.len());
        for (index, mut line) in text.split('\n').enumerate() {
            if index > 0 {
                self.text.push('\n');
            }
            while line.len() > MAX_LINE_BYTES {
                let head = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
                let end = head.rfind(' ').map_or(head.len(), |space| space + 1);
                self.text.extend([&sanitize_line(&line[..end]), "\n"]);
                line = &line[end..];
            }
            self.text.push_str(&sanitize_line(line));
        }
    }

    /// Appends `text`, with the ranges in `highlights` in `style` and the rest plain.
    pub fn push_highlighted(&mut self, text: &str, highlights: &[Range<usize>], style: Style) {
        let mut offset = 0;
        for highlight in highlights {
            self.push(&text[offset..highlight.start], PLAIN);
            self.push(&text[highlight.clone()], style);
            offset = highlight.end;
        }
        self.push(&text[offset..], PLAIN);
    }

    pub fn append(&mut self, other: &Self) {
        self.runs.extend(other.runs.iter().map(|(start, style)| (self.text.len() + start, *style)));
        self.text.push_str(&other.text);
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the byte range of the line that contains `offset`.
    pub fn find_line_range(&self, offset: usize) -> Range<usize> {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(offset));
        before.rfind('\n').map_or(0, |end| end + 1)..before.len() + after.find('\n').unwrap_or(after.len())
    }

    /// Wraps the byte range `line` into rows of `width`. Continuation rows keep the line's indent, with any
    /// list marker, or use
    /// `hanging_indent` if that is larger.
    pub fn wrap_line(&self, line: Range<usize>, width: usize, hanging_indent: usize) -> Vec<Row> {
        let text = &self.text[line.clone()];
        let width = width.max(2);
        let indent = measure_indent(text).max(hanging_indent).min(width / 2);
        let words = break_words(WordSeparator::AsciiSpace.find_words(text), width - indent);
        let mut end = line.start;
        let row = |words: &[textwrap::core::Word]| {
            let start = end;
            end += words.iter().map(|word| word.len() + word.whitespace.len()).sum::<usize>();
            Row { range: start..end, indent: if start == line.start { 0 } else { indent } }
        };
        wrap_first_fit(&words, &[width as f64, (width - indent) as f64]).into_iter().map(row).collect()
    }

    /// Converts `row` to ratatui spans, with the ranges in `highlights` styled as matches.
    pub fn to_spans(&self, row: &Row, highlights: &[Range<usize>]) -> Vec<Span<'_>> {
        let mut spans = vec![Span::raw(" ".repeat(row.indent))];
        let mut offset = row.range.start;
        while offset < row.range.end {
            let next_run = self.runs.partition_point(|(start, _)| *start <= offset);
            let mut end =
                self.runs.get(next_run).map_or(row.range.end, |(start, _)| row.range.end.min(*start));
            let mut style = self.runs[next_run - 1].1;
            match highlights.iter().find(|highlight| highlight.end > offset) {
                Some(highlight) if highlight.start <= offset => {
                    end = end.min(highlight.end);
                    style = MATCH;
                }
                Some(highlight) => end = end.min(highlight.start),
                None => {}
            }
            spans.push(Span::styled(&self.text[offset..end], style));
            offset = end;
        }
        spans
    }

    /// Wraps the whole text to `width`. Use it only for short text.
    pub fn wrap_all(&self, width: usize, hanging_indent: usize) -> Vec<Line<'_>> {
        let mut start = 0;
        let rows = self.text.split('\n').flat_map(|line| {
            start += line.len() + 1;
            self.wrap_line(start - line.len() - 1..start - 1, width, hanging_indent)
        });
        rows.map(|row| self.to_spans(&row, &[]).into()).collect()
    }
}

/// Returns the width of the leading spaces of `line`, and of a list marker that follows them.
fn measure_indent(line: &str) -> usize {
    let content = line.trim_start_matches(' ');
    let after_number = content.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = content.strip_prefix("• ").or(after_number.strip_prefix(". ")).unwrap_or(content);
    display_width(&line[..line.len() - after_marker.len()])
}

/// Sanitizes `text` as one line, and pads or truncates it to exactly `width` columns.
pub fn fit_to_width(text: &str, width: usize) -> String {
    let mut text = sanitize_line(crate::util::text::take_chars(text, 4 * width + 1)).into_owned();
    if display_width(&text) > width {
        while !text.is_empty() && display_width(&text) >= width {
            text.pop();
        }
        if width > 0 {
            text.push('…');
        }
    }
    let padding = " ".repeat(width.saturating_sub(display_width(&text)));
    text + &padding
}

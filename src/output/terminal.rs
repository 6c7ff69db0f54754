//! Terminal colours, and sanitizing of text for a terminal.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use anstyle::{Ansi256Color, AnsiColor, Effects, RgbColor, Style};
use serde::Serialize;

use crate::index::query::SessionRow;
use crate::model::verdict::{EndedBy, LastState, State};
use crate::platform::screen::{CellStyle, Color, Screen};
use crate::util::json::to_compact_json;
use crate::util::text::strip_escapes;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Whether to colour stdout, based on `NO_COLOR`, `CLICOLOR_FORCE` and the terminal.
pub static HAS_COLOR: LazyLock<bool> =
    LazyLock::new(|| anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never);

/// Returns the width of stdout if it is a terminal, or else the value of `COLUMNS`.
pub fn get_terminal_width() -> Option<u16> {
    let from_env = || std::env::var("COLUMNS").ok()?.parse().ok();
    terminal_size::terminal_size_of(std::io::stdout()).map(|(columns, _)| columns.0).or_else(from_env)
}

/// Wraps `text`, which must already be sanitized, in the escape codes of `style` if colour is enabled.
pub fn apply_style(style: Style, text: &str) -> String {
    if *HAS_COLOR { format!("{style}{text}{style:#}") } else { text.into() }
}

/// Whether `c` is a control character, a line or paragraph separator, or a bidirectional override.
fn is_unsafe_char(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns `text` on one line, with each control character replaced by a space or U+FFFD.
pub fn sanitize_line(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unsafe_char) {
        return text.into();
    }
    let replacement = |c: char| if c.is_whitespace() { ' ' } else { '\u{fffd}' };
    text.chars().map(|c| if is_unsafe_char(c) { replacement(c) } else { c }).collect()
}

/// Returns `text` with its line breaks kept, tabs expanded, escape sequences removed and other control
/// characters replaced.
pub fn sanitize_block(text: &str) -> String {
    // Most text needs only its tabs expanded. Every unsafe character beyond ASCII starts with one of two bytes.
    let is_other_control = |byte: u8| byte.is_ascii_control() & (byte != b'\n') & (byte != b'\t');
    if !text.bytes().fold(false, |has_control, byte| has_control | is_other_control(byte))
        && !memchr::memchr2_iter(0xc2, 0xe2, text.as_bytes())
            .any(|start| text[start..].starts_with(is_unsafe_char))
    {
        return text.replace('\t', "    ");
    }
    let lines = text.split('\n').map(|line| {
        let line = line.trim_end_matches('\r').replace('\t', "    ");
        sanitize_line(&strip_escapes(&line)).into_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Serializes `value` as one line of JSON, also escaping the control characters that JSON allows unescaped.
pub fn to_json_line(value: &impl Serialize) -> String {
    let json = to_compact_json(value);
    if !json.chars().any(is_unsafe_char) {
        return json;
    }
    let mut line = String::new();
    for c in json.chars() {
        if is_unsafe_char(c) {
            let _ = write!(line, "\\u{:04x}", c as u32);
        } else {
            line.push(c);
        }
    }
    line
}

/// The severity of a session's state or ending, which selects its colour.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    Running,
    Good,
    Doubtful,
    Bad,
    #[default]
    Unknown,
}

impl Tone {
    pub fn from_session(row: &SessionRow) -> Self {
        let had_problem =
            row.unfinished || matches!(row.last_state, Some(LastState::ToolFailed | LastState::Interrupted));
        match row.reason.as_deref() {
            _ if row.state == State::Live => Self::Running,
            _ if row.ended_badly() => Self::Bad,
            _ if had_problem => Self::Doubtful,
            Some("tool_crash" | "interrupted") => Self::Doubtful,
            Some("clean_exit") => Self::Good,
            _ if row.ended_by.is_some_and(|by| by != EndedBy::Unknown) => Self::Good,
            _ => Self::Unknown,
        }
    }

    /// Returns a style with the tone's colour as its foreground.
    pub fn style(self) -> Style {
        Style::new().fg_color(self.color().map(Into::into))
    }

    /// Returns the tone's colour, or `None` for the terminal's default.
    pub fn color(self) -> Option<AnsiColor> {
        match self {
            Self::Running => Some(AnsiColor::Cyan),
            Self::Good => Some(AnsiColor::Green),
            Self::Doubtful => Some(AnsiColor::Yellow),
            Self::Bad => Some(AnsiColor::Red),
            Self::Unknown => None,
        }
    }
}

/// Renders `screen` as text with its recorded colours.
pub fn render_screen(screen: &Screen) -> String {
    let render_row = |row: &Vec<crate::platform::screen::Run>| {
        row.iter()
            .map(|run| apply_style(to_ansi_style(run.style), &sanitize_line(&run.text)))
            .collect::<String>()
            + "\n"
    };
    screen.rows.iter().map(render_row).collect()
}

fn to_ansi_style(cell: CellStyle) -> Style {
    let convert_color = |convert_color| match convert_color {
        Color::Indexed(index) => Ansi256Color(index).into(),
        Color::Rgb(red, green, blue) => RgbColor(red, green, blue).into(),
    };
    let effects = Effects::new()
        .set(Effects::BOLD, cell.bold)
        .set(Effects::DIMMED, cell.dim)
        .set(Effects::ITALIC, cell.italic)
        .set(Effects::UNDERLINE, cell.underline)
        .set(Effects::INVERT, cell.inverse);
    Style::new()
        .fg_color(cell.foreground.map(convert_color))
        .bg_color(cell.background.map(convert_color))
        .effects(effects)
}

/// Abbreviates `number` with a suffix, as in `1.2k` or `34.0M`.
pub fn format_short_number(number: i64) -> String {
    let units = [(1e9, "B"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|(size, _)| number as f64 >= *size) {
        Some((size, unit)) => format!("{:.1}{unit}", number as f64 / size),
        None => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_keeps_no_unsafe_character_but_line_breaks() {
        assert_eq!(sanitize_block("a\t→\n\u{a0}b"), "a    →\n\u{a0}b");
        for c in ('\0'..'\u{3000}').filter(|c| is_unsafe_char(*c) && *c != '\n') {
            assert!(!sanitize_block(&format!("a{c}b")).contains(c), "{c:?}");
        }
    }
}

//! Reconstructs a terminal's last screen by replaying the end of a pane log through an emulator.

use std::num::NonZeroU16;

use memchr::memmem::{find, rfind};
use serde::Serialize;

use super::process_types::Size;

const ENTER_ALTERNATE: &[u8] = b"\x1b[?1049h";
const LEAVE_ALTERNATE: &[u8] = b"\x1b[?1049l";
const MAX_SIZE: Size = Size { columns: 1000, rows: 300 };

/// The first and last bytes of a pane log, with its length and modification time.
#[derive(Clone, Debug, Default)]
pub struct PaneLog {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    pub len: u64,
    pub mtime: f64,
}

/// Rows of styled text.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Screen {
    pub rows: Vec<Vec<Run>>,
}

/// Adjacent cells that have the same style.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Run {
    pub text: String,
    pub style: CellStyle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct CellStyle {
    pub foreground: Option<Color>,
    pub background: Option<Color>,
    pub bold: bool,
    pub dim: bool,
    pub italic: bool,
    pub underline: bool,
    pub inverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Color {
    /// An index into xterm's 256-colour palette.
    Indexed(u8),
    Rgb(u8, u8, u8),
}

impl Screen {
    /// Replays `pane` on a terminal of `size`. The result is the last frame of the alternate screen, if one
    /// was used, followed by the output after it.
    pub(crate) fn from_pane_log(pane: &PaneLog, size: Size) -> Self {
        // A tail cut from a longer log may start inside an escape sequence.
        let is_truncated = (pane.tail.len() as u64) < pane.len;
        let start = if is_truncated { memchr::memchr2(0x1b, b'\n', &pane.tail).unwrap_or(0) } else { 0 };
        let bytes = &pane.tail[start..];
        let enter_offset = rfind(bytes, ENTER_ALTERNATE).unwrap_or(0);
        let leave_offset =
            find(&bytes[enter_offset..], LEAVE_ALTERNATE).map_or(bytes.len(), |offset| enter_offset + offset);
        let mut rows = replay_output(&bytes[..leave_offset], size);
        rows.extend(replay_output(&bytes[leave_offset..], size));
        Self { rows }
    }

    /// Returns the screen's text without styles, one line per row.
    pub fn to_plain_text(&self) -> String {
        self.rows.iter().flat_map(|row| row.iter().map(|run| run.text.as_str()).chain(["\n"])).collect()
    }
}

/// Feeds `bytes` to a terminal emulator of `size`, and returns its rows without the trailing blank ones.
fn replay_output(bytes: &[u8], size: Size) -> Vec<Vec<Run>> {
    let (height, width) = (size.rows.min(MAX_SIZE.rows), size.columns.min(MAX_SIZE.columns));
    let to_non_zero = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
    let mut terminal = vt100::Parser::new(to_non_zero(height), to_non_zero(width), 0);
    terminal.process(bytes);
    let screen = terminal.screen();
    let mut rows: Vec<_> = (0..height)
        .map(|row| group_cells_by_style((0..width).filter_map(|column| screen.cell(row, column))))
        .collect();
    while rows.last().is_some_and(Vec::is_empty) {
        rows.pop();
    }
    rows
}

/// Merges one row's `cells` into runs of equal style, dropping trailing blanks.
fn group_cells_by_style<'a>(cells: impl Iterator<Item = &'a vt100::Cell>) -> Vec<Run> {
    let convert_color = |convert_color| match convert_color {
        vt100::Color::Default => None,
        vt100::Color::Idx(index) => Some(Color::Indexed(index)),
        vt100::Color::Rgb(red, green, blue) => Some(Color::Rgb(red, green, blue)),
    };
    let cells: Vec<_> = cells.filter(|cell| !cell.is_wide_continuation()).collect();
    let used_len =
        cells.iter().rposition(|cell| !cell.contents().trim().is_empty()).map_or(0, |last| last + 1);
    let mut runs: Vec<Run> = Vec::new();
    for cell in &cells[..used_len] {
        let text = if cell.has_contents() { cell.contents() } else { " " };
        let style = CellStyle {
            foreground: convert_color(cell.fgcolor()),
            background: convert_color(cell.bgcolor()),
            bold: cell.bold(),
            dim: cell.dim(),
            italic: cell.italic(),
            underline: cell.underline(),
            inverse: cell.inverse(),
        };
        match runs.last_mut() {
            Some(run) if run.style == style => run.text.push_str(text),
            _ => runs.push(Run { text: text.into(), style }),
        }
    }
    runs
}

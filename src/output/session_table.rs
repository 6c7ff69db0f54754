//! Renders the session list for a terminal. Users recognize a session by its title, so that gets the most
//! space.

use std::io::{self, Write};

use anstyle::Style;
use serde_json::Value;
use textwrap::core::display_width;

use super::table::format_short_id;
use super::terminal::{BOLD, Tone, apply_style, format_short_number, get_terminal_width, sanitize_line};
use super::totals;
use crate::index::filter::Field;
use crate::index::query::SessionRow;
use crate::model::verdict::{EndedBy, LastState, State};
use crate::util::text::truncate_to_line;
use crate::util::time;

/// Column widths are computed for this many rows at a time, so that memory does not grow with the result.
const PAGE_ROWS: usize = 2000;
pub(super) const COLUMN_GAP: usize = 2;
/// Below this terminal width, endings are abbreviated.
pub(super) const WIDE_LAYOUT_COLUMNS: usize = 120;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Id,
    Started,
    Ending,
    Project,
    Agent,
    Sorted(Field),
    Title,
}

/// Streams sessions as a table. Call [`finish`](Self::finish) after the last one.
pub struct SessionTable<W: Write> {
    out: W,
    now: f64,
    width: Option<usize>,
    columns: Vec<Column>,
    /// Each row's cells, and the style of its ending.
    page: Vec<(Vec<String>, Style)>,
    has_header: bool,
}

impl<W: Write> SessionTable<W> {
    /// Creates a table whose columns suit the terminal's width, and include the field `sorted_by`. Ages are
    /// relative to `now`.
    pub fn new(out: W, sorted_by: Option<Field>, now: f64) -> Self {
        let width = get_terminal_width().map(usize::from);
        let has_width = |min_width| width.is_none_or(|width| width >= min_width);
        let extra_field = sorted_by
            .filter(|field| !matches!(field, Field::Id | Field::Title | Field::Created | Field::Project));
        let mut columns = vec![Column::Id];
        if has_width(80) || sorted_by == Some(Field::Created) {
            columns.push(Column::Started);
        }
        columns.push(Column::Ending);
        if has_width(if extra_field.is_some() { 100 } else { 80 }) || sorted_by == Some(Field::Project) {
            columns.push(Column::Project);
        }
        if has_width(80) && extra_field != Some(Field::Agent) {
            columns.push(Column::Agent);
        }
        if let Some(field) = extra_field {
            columns.push(Column::Sorted(field));
        }
        columns.push(Column::Title);
        Self { out, now, width, columns, page: Vec::new(), has_header: false }
    }

    /// Adds `row` to the table, and writes the buffered rows once they fill a page.
    pub fn session(&mut self, row: &SessionRow) -> io::Result<()> {
        let cells = self
            .columns
            .iter()
            .map(|column| sanitize_line(&truncate_to_line(&self.format_cell(*column, row), 200)).into());
        self.page.push((cells.collect(), Tone::from_session(row).style()));
        if self.page.len() < PAGE_ROWS { Ok(()) } else { self.write_page() }
    }

    /// Writes the remaining rows.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_page()
    }

    /// Whether the terminal is wide enough for unabbreviated endings.
    fn is_wide(&self) -> bool {
        self.width.is_none_or(|width| width >= WIDE_LAYOUT_COLUMNS)
    }

    fn format_cell(&self, column: Column, row: &SessionRow) -> String {
        match column {
            Column::Id => format_short_id(&row.host, &row.record.id),
            Column::Started => {
                let ago = if self.is_wide() { " ago" } else { "" };
                row.record.created.map_or("?".into(), |ts| time::format_duration(self.now - ts) + ago)
            }
            Column::Ending if self.is_wide() => format_ending(row),
            Column::Ending => format_short_ending(row),
            Column::Project => row.project.clone().unwrap_or_default(),
            Column::Agent => row.agent.to_string(),
            Column::Sorted(field) => format_sorted_value(field, row),
            Column::Title => row.full_heading(),
        }
    }

    /// Writes the buffered rows, preceded by the header on the first page.
    fn write_page(&mut self) -> io::Result<()> {
        if self.page.is_empty() {
            return Ok(());
        }
        if !self.has_header {
            self.remove_uniform_agent_column();
        }
        let header = Vec::from_iter(self.columns.iter().map(|column| match column {
            Column::Id => "ID".into(),
            Column::Started => if self.is_wide() { "STARTED" } else { "AGE" }.into(),
            Column::Ending => "ENDING".into(),
            Column::Project => "PROJECT".into(),
            Column::Agent => "AGENT".into(),
            Column::Sorted(field) => field.as_str().to_uppercase(),
            Column::Title => "TITLE".into(),
        }));
        let widths = self.compute_column_widths(&header);
        let format_line = |cells: &[String], style: &dyn Fn(Column) -> Style| {
            format_row(
                (0..cells.len()).map(|index| (&*cells[index], widths[index], style(self.columns[index]))),
            )
        };
        if !std::mem::replace(&mut self.has_header, true) {
            writeln!(self.out, "{}", format_line(&header, &|_| BOLD))?;
        }
        for (cells, tone) in self.page.drain(..) {
            let style = |column| if column == Column::Ending { tone } else { Style::new() };
            writeln!(self.out, "{}", format_line(&cells, &style))?;
        }
        Ok(())
    }

    /// Removes the agent column if every buffered row has the same agent.
    fn remove_uniform_agent_column(&mut self) {
        let Some(index) = self.columns.iter().position(|column| *column == Column::Agent) else { return };
        if self.page.iter().all(|(cells, _)| cells[index] == self.page[0].0[index]) {
            self.columns.remove(index);
            for (cells, _) in &mut self.page {
                cells.remove(index);
            }
        }
    }

    /// Returns the width of each column for `header` and the buffered rows. Other columns shrink, widest
    /// first, until the title has half of the line or all that it needs.
    fn compute_column_widths(&self, header: &[String]) -> Vec<usize> {
        const MIN_WIDTH: usize = 9;
        let rows = || self.page.iter().map(|(cells, _)| &cells[..]).chain([header]);
        let mut widths = Vec::from_iter(
            (0..header.len()).map(|index| rows().map(|row| display_width(&row[index])).max().unwrap_or(0)),
        );
        let Some(line_width) = self.width else { return widths };
        let title_width = widths.pop().unwrap_or(0).min(line_width / 2);
        let remaining_width =
            |widths: &[usize]| line_width.saturating_sub(widths.iter().map(|width| width + COLUMN_GAP).sum());
        while remaining_width(&widths) < title_width {
            let can_shrink = |index: &usize| match self.columns[*index] {
                Column::Ending => widths[*index] > if self.is_wide() { 30 } else { MIN_WIDTH },
                Column::Project => widths[*index] > if self.is_wide() { 16 } else { MIN_WIDTH - 2 },
                Column::Sorted(_) => widths[*index] > 2 * MIN_WIDTH,
                _ => false,
            };
            let Some(widest) = (0..widths.len()).filter(can_shrink).max_by_key(|index| widths[*index]) else {
                break;
            };
            widths[widest] -= 1;
        }
        widths.push(remaining_width(&widths).max(header[header.len() - 1].len()));
        widths
    }
}

/// Formats one line of a table from `cells`, each a text, a width and a style.
pub(super) fn format_row<'a>(cells: impl Iterator<Item = (&'a str, usize, Style)>) -> String {
    let padded = cells.map(|(text, width, style)| {
        let text = truncate_to_width(text, width);
        apply_style(style, &text) + &" ".repeat((width + COLUMN_GAP).saturating_sub(display_width(&text)))
    });
    padded.collect::<String>().trim_end().into()
}

/// Truncates `text` with an ellipsis to at most `width` terminal columns.
pub(super) fn truncate_to_width(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.into();
    }
    let mut used_width = 1;
    let fitting = text.chars().take_while(|c| {
        used_width += display_width(c.encode_utf8(&mut [0; 4]));
        used_width <= width
    });
    fitting.chain(['…']).collect()
}

/// Formats the ending of session `row` for a table.
pub(super) fn format_ending(row: &SessionRow) -> String {
    match (row.ended_by, row.last_state) {
        (Some(EndedBy::Unknown), Some(LastState::Idle)) => format_short_ending(row),
        _ => row.ending(),
    }
}

/// Abbreviates the ending of session `row` to nine characters. Unfinished work takes precedence over a clean
/// exit.
pub(super) fn format_short_ending(row: &SessionRow) -> String {
    match (row.ended_by, row.reason.as_deref()) {
        _ if row.state == State::Live => {
            row.activity.as_ref().map_or("running", |activity| activity.get_short_label(row.stalled))
        }
        _ if row.state == State::Unknown => "unknown",
        (Some(EndedBy::Oom), _) | (None | Some(EndedBy::Unknown), Some("oom_killed")) => "no memory",
        (Some(by), _) if row.unfinished && !by.is_bad() => "cut short",
        (Some(EndedBy::Unknown), _) if row.last_state == Some(LastState::Idle) => "answered",
        (Some(EndedBy::Signal), _) => "signalled",
        (Some(EndedBy::TerminalLost), _) => "hung up",
        (Some(EndedBy::StartupFailure), _) => "no start",
        (Some(EndedBy::Reboot), _) => "rebooted",
        (None, Some("clean_exit")) => "quit",
        (None, Some("tool_crash")) => "tool died",
        (None, Some("interrupted")) => "stopped",
        (None, Some(reason)) => reason,
        (None, None) => "unknown",
        (Some(by), _) => by.describe(),
    }
    .into()
}

/// Formats the value of the sort key `field` for session `row`.
fn format_sorted_value(field: Field, row: &SessionRow) -> String {
    match (field, &row.sorted_by) {
        (Field::Cost, _) => {
            totals::format_cost(row.cost, row.unpriced_tokens.unwrap_or(0), row.recorded_cost)
        }
        (_, Value::Null) => String::new(),
        (_, Value::String(text)) => text.clone(),
        (_, value) => match (field, value.as_f64().unwrap_or(0.0)) {
            (Field::Tokens, tokens) => format_short_number(tokens as i64),
            (Field::Duration, seconds) => time::format_duration(seconds),
            (Field::RecordedCost, dollars) => format!("${dollars:.2}"),
            (_, ts) if field.is_time() => {
                time::format_local_time(ts).rsplit_once(':').map_or("", |(minute, _)| minute).into()
            }
            _ => value.to_string(),
        },
    }
}

//! Renders `status`: the sessions that need the user's attention, on one screen.

pub mod limits;

use std::io::{self, Write};

use anstyle::Style;
use serde_json::{Value, json};
use textwrap::core::display_width;

use super::session_table::{COLUMN_GAP, format_row, truncate_to_width};
use super::table::format_short_id;
use super::terminal::{BOLD, DIM, RED, Tone, apply_style, get_terminal_width, sanitize_line};
use crate::index::query::SessionRow;
use crate::model::activity::Urgency;
use crate::util::text::{format_count, truncate_to_line};
use crate::util::time;
use crate::views::status::Status;

/// The screen height to assume if stdout is not a terminal.
const DEFAULT_SCREEN_ROWS: usize = 24;
/// This many failed sessions are shown even if the screen is full.
const MIN_ENDING_COUNT: usize = 5;
const MAX_TARGET_CHARS: usize = 24;

/// Returns session `row` as `status --json` prints it: its fields, plus a description of its state in
/// `ending`.
pub fn to_status_json(row: &SessionRow) -> Value {
    let mut fields = json!(row);
    fields["ending"] = row.ending().into();
    fields
}

/// Writes `status` to `out`, fitted to the terminal's size. Ages are relative to `now`.
pub fn write_status(out: &mut impl Write, status: &Status, now: f64) -> io::Result<()> {
    let screen = terminal_size::terminal_size_of(io::stdout());
    // The shell's prompt takes a row.
    let rows = screen.map_or(DEFAULT_SCREEN_ROWS, |(_, rows)| rows.0.into()).saturating_sub(1);
    let columns = get_terminal_width().map_or(usize::MAX, usize::from);
    let min_footer_len = format_footer(status, MIN_ENDING_COUNT, now, columns).len();
    let live = format_live_sessions(&status.live, now, columns, rows.saturating_sub(min_footer_len));
    let spare_row_count = rows.saturating_sub(min_footer_len + live.len());
    // A log has no screen to fit, and must show every failure.
    let max_ending_count = if screen.is_some() { MIN_ENDING_COUNT + spare_row_count } else { usize::MAX };
    let footer = format_footer(status, max_ending_count, now, columns);
    for line in live.iter().chain(&footer) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}

/// Formats the `live` sessions as a table. A session that needs the user is always shown in full. The others
/// lose their detail lines, and are then omitted, until the table fits in `max_rows`.
fn format_live_sessions(live: &[SessionRow], now: f64, columns: usize, max_rows: usize) -> Vec<String> {
    if live.is_empty() {
        return vec!["No session is live.".into()];
    }
    let get_subject =
        |row: &SessionRow| row.last_reply.clone().or(row.activity.as_ref()?.describe_operation());
    let (urgent, others) = live.split_at(live.partition_point(|row| row.urgency().needs_user()));
    let count_lines = |rows: &[SessionRow]| rows.len() + rows.iter().filter_map(get_subject).count();
    let max_rows = max_rows.saturating_sub(1 + count_lines(urgent));
    let shown_count = if others.len() <= max_rows { others.len() } else { max_rows.saturating_sub(1) };
    let lines = live[..urgent.len() + shown_count].iter().map(|row| {
        let activity = row.activity.as_ref();
        let began = activity.and_then(|activity| activity.get_state_start(row.stalled));
        let target = activity.and_then(|activity| activity.tmux.clone()).unwrap_or_default();
        let style = match row.urgency() {
            Urgency::ApiError => RED.bold(),
            Urgency::Waiting | Urgency::Stalled => Tone::Doubtful.style().bold(),
            Urgency::Working => Tone::Running.style(),
            Urgency::Idle => Tone::Good.style(),
        };
        let shows_detail = row.urgency().needs_user() || count_lines(others) <= max_rows;
        StatusRow {
            detail: get_subject(row).filter(|_| shows_detail),
            ..StatusRow::new(row, style, began, target, now)
        }
    });
    let mut lines = format_table(["ID", "STATE", "FOR", "TMUX", "SESSION"], lines.collect(), columns);
    if others.len() > shown_count {
        lines.push(format_omitted_hint(others.len() - shown_count, "state=live"));
    }
    lines
}

/// Formats what follows the live sessions: the count of unobservable ones, up to
/// `max_ending_count` failed ones, the usage limits, and warnings.
fn format_footer(status: &Status, max_ending_count: usize, now: f64, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if !status.unknown_liveness.is_empty() {
        let unseen = format_count(status.unknown_liveness.len(), "more session");
        lines.push(apply_style(
            DIM,
            &format!("{unseen} with unknown liveness: xa-archive query state=unknown"),
        ));
    }
    if !status.unfinished.is_empty() {
        let shown = &status.unfinished[..status.unfinished.len().min(max_ending_count)];
        let to_row =
            |row| StatusRow::new(row, Tone::from_session(row).style(), row.record.gone, String::new(), now);
        lines.push(String::new());
        let header = ["ID", "LEFT UNFINISHED", "AGO", "", "SESSION"];
        lines.extend(format_table(header, shown.iter().map(to_row).collect(), columns));
        if status.unfinished.len() > shown.len() {
            lines.push(format_omitted_hint(status.unfinished.len() - shown.len(), "\"failed gone>1d\""));
        }
    }
    if !status.limits.is_empty() {
        lines.push(String::new());
        lines.extend(limits::format_windows(&status.limits, now, columns));
    }
    if !status.warnings.is_empty() {
        lines.push(String::new());
        lines.extend(status.warnings.iter().map(|warning| apply_style(RED, &sanitize_line(warning))));
    }
    lines
}

/// Formats the line that reports `omitted_count` more sessions, with the query `filter` that lists them.
fn format_omitted_hint(omitted_count: usize, filter: &str) -> String {
    apply_style(DIM, &format!("and {omitted_count} more: xa-archive query {filter}"))
}

struct StatusRow {
    /// The id, the state, its age, the tmux target and the heading.
    cells: [String; 5],
    style: Style,
    /// A second line, with what the session is doing or waiting for.
    detail: Option<String>,
}

impl StatusRow {
    /// Builds the cells for session `row`, which has been in its state `since` then and has the tmux
    /// `target`.
    fn new(row: &SessionRow, style: Style, since: Option<f64>, target: String, now: f64) -> Self {
        let age = since.map_or("?".into(), |since| time::format_duration(now - since));
        // The tmux target already starts with the session's name.
        let has_name = row.record.label.is_none()
            && row.record.name.as_ref().is_some_and(|name| target.starts_with(name));
        let heading = if has_name { row.title.clone().unwrap_or_default() } else { row.full_heading() };
        let parts = row.project.iter().chain([&heading]).filter(|part| !part.is_empty());
        let heading = parts.map(String::as_str).collect::<Vec<_>>().join(": ");
        // tmux also accepts a pane ID alone as a target.
        let pane = target.rsplit_once(".%").filter(|_| display_width(&target) > MAX_TARGET_CHARS);
        let target = pane.map_or(target.clone(), |(_, id)| format!("%{id}"));
        let cells = [format_short_id(&row.host, &row.record.id), row.ending(), age, target, heading];
        Self {
            cells: cells.map(|cell| sanitize_line(&truncate_to_line(&cell, 200)).into()),
            style,
            detail: None,
        }
    }
}

/// Formats `header` and `lines` as a table no wider than `columns`, omitting empty columns.
fn format_table(header: [&str; 5], lines: Vec<StatusRow>, columns: usize) -> Vec<String> {
    let widths =
        [0, 1, 2, 3].map(|index| match lines.iter().map(|line| display_width(&line.cells[index])).max() {
            None | Some(0) => 0,
            Some(widest) => widest.max(header[index].len()) + COLUMN_GAP,
        });
    let format_cells = |cells: [&str; 5], style: &dyn Fn(usize) -> Style| {
        let last_width = columns.saturating_sub(widths.iter().sum()).max(8).min(display_width(cells[4]));
        let shown = (0..4)
            .filter(|index| widths[*index] > 0)
            .map(|index| (index, widths[index] - COLUMN_GAP))
            .chain([(4, last_width)]);
        format_row(shown.map(|(index, width)| (cells[index], width, style(index))))
    };
    let mut text = vec![format_cells(header, &|_| BOLD)];
    for line in &lines {
        let style = |index| if index == 1 { line.style } else { Style::new() };
        text.push(format_cells(line.cells.each_ref().map(String::as_str), &style));
        text.extend(line.detail.iter().map(|detail| {
            let indent = widths[0] + COLUMN_GAP;
            " ".repeat(indent)
                + &truncate_to_width(
                    &sanitize_line(&truncate_to_line(detail, 200)),
                    columns.saturating_sub(indent).max(8),
                )
        }));
    }
    text
}

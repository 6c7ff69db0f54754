//! Renders usage limits, for `status` and for `status --line`.

use crate::index::stats::rate_limits::LimitReading;
use crate::output::session_table::truncate_to_width;
use crate::output::table::format_short_id;
use crate::output::terminal::{BOLD, DIM, RED, apply_style, format_short_number, sanitize_line};
use crate::output::totals::format_cost;
use crate::storage::host_dir::format_qualified_id;
use crate::util::text::truncate_to_line;
use crate::util::time;
use crate::views::status::limits::{LimitWindow, Spender};
use crate::views::status::summary::StatusSummary;

/// From this percentage, a window is highlighted, and the status line gives its reset time.
const NEARLY_FULL_PERCENT: f64 = 80.0;

/// Formats the status line, such as `claude 5h 85% until 15:45, 7d 12% | 2 need you`.
pub fn format_summary(summary: &StatusSummary, now: f64) -> String {
    let format_window = |reading: &LimitReading| {
        let reset = reading.limit.resets_at.filter(|_| reading.limit.used_percent >= NEARLY_FULL_PERCENT);
        let until = reset.map(|ts| format!(" until {}", format_reset_time(ts, now))).unwrap_or_default();
        format!("{} {}{until}", format_window_name(reading), format_percent(reading))
    };
    let mut parts = Vec::new();
    for readings in summary.limits.chunk_by(|a, b| (&a.host, a.agent) == (&b.host, b.agent)) {
        let windows = Vec::from_iter(readings.iter().map(format_window));
        parts.push(format!("{} {}", format_account(&readings[0]), windows.join(", ")));
    }
    let count = summary.needs_user_count;
    parts.push(format!("{count} {} you", if count == 1 { "needs" } else { "need" }));
    sanitize_line(&parts.join(" | ")).into()
}

/// Formats `windows` as a table, with a line of spenders under each that is no wider than `columns`.
pub(super) fn format_windows(windows: &[LimitWindow], now: f64, columns: usize) -> Vec<String> {
    let format_name = |reading| {
        sanitize_line(&format!("{} {}", format_account(reading), format_window_name(reading))).into_owned()
    };
    let name_width =
        windows.iter().map(|window| format_name(&window.reading).chars().count()).max().unwrap_or(0);
    let format_row =
        |[name, used, resets, age]: [&str; 4]| format!("{name:name_width$}  {used:>4}  {resets:20}  {age}");
    let mut lines = vec![apply_style(BOLD, &format_row(["LIMIT", "USED", "RESETS", "READ"]))];
    for LimitWindow { reading, spenders } in windows {
        let resets = reading.limit.resets_at.map_or("?".into(), |ts| {
            format!("{} (in {})", format_reset_time(ts, now), time::format_duration(ts - now))
        });
        let age = time::format_duration(now - reading.ts) + " ago";
        let row = format_row([&format_name(reading), &format_percent(reading), &resets, &age]);
        lines.push(if reading.limit.used_percent >= NEARLY_FULL_PERCENT {
            apply_style(RED, &row)
        } else {
            row
        });
        if !spenders.is_empty() {
            let line = format!("  {}", Vec::from_iter(spenders.iter().map(format_spender)).join("; "));
            lines.push(apply_style(DIM, &truncate_to_width(&sanitize_line(&line), columns.max(8))));
        }
    }
    lines
}

fn format_spender(Spender { session, tokens, cost }: &Spender) -> String {
    let amount =
        if cost.is_some() { format_cost(*cost, 0, None) } else { format_short_number(*tokens) + " tokens" };
    let heading = truncate_to_line(session.heading().unwrap_or(""), 30);
    format!("{amount} {} {heading}", format_short_id(&session.host, &session.record.id))
}

fn format_account(reading: &LimitReading) -> String {
    format_qualified_id(&reading.host, &reading.agent.to_string())
}

/// Formats the limit's name, if it has one, and the length of its window.
fn format_window_name(reading: &LimitReading) -> String {
    // A window may be reported as a minute short of a whole number of hours.
    let length = reading
        .limit
        .window_minutes
        .map(|minutes| time::format_duration((minutes + i64::from(minutes % 60 == 59)) as f64 * 60.0));
    let name = reading.limit.name.as_deref().map(|name| truncate_to_line(name, 30));
    Vec::from_iter(name.into_iter().chain(length)).join(" ")
}

/// Rounds to a whole percentage, which is 100 only once the limit has been reached.
fn format_percent(reading: &LimitReading) -> String {
    let percent = reading.limit.used_percent;
    format!("{:.0}%", if percent < 100.0 { percent.round().min(99.0) } else { percent })
}

/// Formats `ts` in local time, with its date unless that is within a day of `now`.
fn format_reset_time(ts: f64, now: f64) -> String {
    let format = if ts - now < 86_400.0 { "%H:%M" } else { "%b %-d %H:%M" };
    time::to_local_time(ts).map_or("?".into(), |time| time.format(format).to_string())
}

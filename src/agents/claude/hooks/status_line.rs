//! Claude Code's status line, which is the only command that it tells about usage limits.

use serde_json::Value;

use crate::agents::hook_file::StatusLineSpec;
use crate::model::rate_limit::RateLimit;

pub const SPEC: StatusLineSpec = StatusLineSpec { key: "statusLine", parse_rate_limits };

/// The key of each window in `rate_limits`, with its length in minutes and its name.
const WINDOWS: [(&str, Option<i64>, Option<&str>); 3] =
    [("five_hour", Some(300), None), ("seven_day", Some(10_080), None), ("spend_limit", None, Some("spend"))];

fn parse_rate_limits(input: &Value) -> Vec<RateLimit> {
    let parse_window = |(key, window_minutes, name): (&str, _, Option<&str>)| {
        let window = &input["rate_limits"][key];
        Some(RateLimit {
            name: name.map(Into::into),
            window_minutes,
            used_percent: window["used_percentage"].as_f64()?,
            resets_at: window["resets_at"].as_f64(),
        })
    };
    WINDOWS.into_iter().filter_map(parse_window).collect()
}

//! The usage limits in Codex's `token_count` events.

use serde::Deserialize;

use crate::model::rate_limit::RateLimit;
use crate::util::json::{Lenient, Object};

/// The id of the plan's general limit.
const GENERAL_LIMIT_ID: &str = "codex";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    limit_id: Lenient<String>,
    limit_name: Lenient<String>,
    primary: Lenient<Object<Window>>,
    secondary: Lenient<Object<Window>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Window {
    used_percent: Lenient<f64>,
    window_minutes: Lenient<i64>,
    resets_at: Lenient<f64>,
    /// Versions of 2025 wrote this instead of `resets_at`.
    resets_in_seconds: Lenient<f64>,
}

impl Snapshot {
    /// Converts the snapshot, which was written at `ts`, to a reading for each window that it has.
    pub fn into_readings(self, ts: Option<f64>) -> Vec<RateLimit> {
        let id = self.limit_id.into_option().filter(|id| id != GENERAL_LIMIT_ID);
        let name = id.map(|id| self.limit_name.into_option().unwrap_or(id));
        let to_reading = |window: Lenient<Object<Window>>| {
            let window = window.into_option()?.0;
            let from_duration = || Some(ts? + window.resets_in_seconds.into_option()?);
            Some(RateLimit {
                name: name.clone(),
                window_minutes: window.window_minutes.into_option(),
                used_percent: window.used_percent.into_option()?,
                resets_at: window.resets_at.into_option().or_else(from_duration),
            })
        };
        [self.primary, self.secondary].into_iter().filter_map(to_reading).collect()
    }
}

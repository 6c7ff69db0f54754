//! Usage limits, as the vendors report them.

use serde::{Deserialize, Serialize};

/// One reading of a usage limit's window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateLimit {
    /// `None` for the plan's general limit. Another may cover one model, or spending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub window_minutes: Option<i64>,
    pub used_percent: f64,
    pub resets_at: Option<f64>,
}

impl RateLimit {
    /// Returns when a reading taken at `ts` stops describing the current window.
    pub fn get_expiry_time(&self, ts: f64) -> f64 {
        self.resets_at.unwrap_or(ts + self.window_minutes.unwrap_or(0) as f64 * 60.0)
    }

    /// Returns when the window began, if its length and its end are known.
    pub fn get_start_time(&self) -> Option<f64> {
        Some(self.resets_at? - self.window_minutes? as f64 * 60.0)
    }
}

/// A turn that a rate limit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitStop {
    pub ts: f64,
    /// The reset time that the error itself gave.
    pub resets_at: Option<f64>,
}

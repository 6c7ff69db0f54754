//! The current usage limits, and when the limit that stopped a session resets.

use crate::error::Result;
use crate::index::query::SessionRow;
use crate::index::stats::rate_limits::LimitReading;
use crate::model::api_error::ApiError;
use crate::views::Reader;

const MAX_SPENDER_COUNT: usize = 3;
/// A rate limit error is attributed to a window only if its last reading was at least this full. The request
/// that fills a window may get no reading.
const MIN_BLOCKING_PERCENT: f64 = 90.0;

/// The current window of a usage limit.
#[derive(Clone, Debug)]
pub struct LimitWindow {
    pub reading: LimitReading,
    /// The sessions that spent most in the window, most first.
    pub spenders: Vec<Spender>,
}

/// What a session's conversation used in a window.
#[derive(Clone, Debug)]
pub struct Spender {
    pub session: SessionRow,
    pub tokens: i64,
    /// An estimate in US dollars.
    pub cost: Option<f64>,
}

impl Reader {
    /// Lists the window of each limit that contains the time `now`.
    pub(super) fn list_limit_windows(&self, now: f64) -> Result<Vec<LimitWindow>> {
        let build_window = |reading| Ok(LimitWindow { spenders: self.list_spenders(&reading)?, reading });
        self.index.list_limit_readings(now)?.into_iter().map(build_window).collect()
    }

    fn list_spenders(&self, reading: &LimitReading) -> Result<Vec<Spender>> {
        let mut spenders = Vec::new();
        // A named limit covers only some of the replies.
        let start = reading.limit.get_start_time().filter(|_| reading.limit.name.is_none());
        let Some(start) = start else { return Ok(spenders) };
        for usage in self.index.list_usage_since(&reading.host, reading.agent, start)? {
            let mut sessions =
                self.index.list_session_rows_for_conversation(&reading.host, &usage.conversation_id)?;
            if let Some(session) = sessions.pop().filter(|session| !session.record.hidden) {
                spenders.push(Spender { session, tokens: usage.tokens, cost: usage.cost });
            }
            if spenders.len() == MAX_SPENDER_COUNT {
                break;
            }
        }
        Ok(spenders)
    }

    /// Returns when the usage limit that stopped session `row` resets, if the vendor reported that.
    pub(crate) fn find_limit_reset_time(&self, row: &SessionRow) -> Result<Option<f64>> {
        let stop = match &row.activity {
            Some(activity) => activity.limit_stop,
            None if row.api_error != Some(ApiError::RateLimit) => None,
            None => self.load_session(row)?.verdict().and_then(|verdict| verdict.limit_stop),
        };
        let Some(stop) = stop else { return Ok(None) };
        if stop.resets_at.is_some() {
            return Ok(stop.resets_at);
        }
        let mut readings = self.index.list_limit_readings(stop.ts)?;
        readings.retain(|reading| {
            reading.host == row.host
                && reading.agent == row.agent
                && reading.limit.used_percent >= MIN_BLOCKING_PERCENT
        });
        // The fullest window blocks it, and among several full ones, the last to reset.
        let ranks = readings
            .iter()
            .filter_map(|reading| Some((reading.limit.used_percent.min(100.0), reading.limit.resets_at?)));
        Ok(ranks.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(_, resets_at)| resets_at))
    }
}

//! Logs the usage limits that an agent passes to its status line.

use serde_json::Value;

use super::routing::Route;
use crate::agents::registry::Agent;
use crate::error::Result;
use crate::event_log::event::{LogLine, OwnEvent};
use crate::event_log::writer::EventLog;
use crate::model::rate_limit::RateLimit;
use crate::platform::jsonl::iter_records_reversed;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::state_dir::StateDir;

/// A status line runs after every reply, so it reads only this much of the log.
const MAX_SCAN_BYTES: u64 = 128 << 10;

/// The content of a `rate_limits` event.
pub struct LimitReport {
    pub ts: f64,
    pub agent: Agent,
    reporter: String,
    pub limits: Vec<RateLimit>,
}

/// Logs the limits in `input`, the JSON that a status line gets, if they differ from the last ones of the same
/// conversation. An idle conversation repeats its last readings, which are out of date by then.
pub fn record_rate_limits(state: &StateDir, input: &Value) -> Result<()> {
    for agent in Agent::ALL {
        let Some(spec) = agent.hooks().and_then(|hooks| hooks.spec().status_line.as_ref()) else { continue };
        let limits = (spec.parse_rate_limits)(input);
        let Some(route) = Route::for_agent(state, agent) else { continue };
        let log = route.host_dir.get_event_log();
        let conversation_id = input["session_id"].as_str().unwrap_or_default();
        let reporter = blake3::hash(conversation_id.as_bytes()).to_hex()[..8].to_owned();
        let last_report = read_recent_reports(&log).into_iter().find(|report| report.reporter == reporter);
        let last_limits = last_report.map(|report| report.limits).unwrap_or_default();
        if !limits.iter().all(|limit| last_limits.contains(limit)) {
            log.append(OwnEvent::RateLimits { agent: Some(agent), reporter, limits })?;
        }
    }
    Ok(())
}

/// Reads the `rate_limits` events near the end of `log`, newest first.
pub fn read_recent_reports(log: &EventLog) -> Vec<LimitReport> {
    let Ok(file) = RandomAccessReader::open(&log.path) else { return Vec::new() };
    let to_report = |line: LogLine| {
        let event = line.event?;
        let OwnEvent::RateLimits { agent, reporter, limits } = event.as_own_event()? else { return None };
        Some(LimitReport {
            ts: event.ts?,
            agent: (*agent)?,
            reporter: reporter.clone(),
            limits: limits.clone(),
        })
    };
    iter_records_reversed(&file, MAX_SCAN_BYTES).filter_map(to_report).collect()
}

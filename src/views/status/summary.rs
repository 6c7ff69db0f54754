//! The figures of `status --line`. They are computed without an ingest, which would be too slow for a status bar.

use std::collections::BTreeMap;

use crate::error::{ArchiveError, Result};
use crate::index::stats::rate_limits::LimitReading;
use crate::lifecycle::evidence::{EvidenceCollector, Scope, TmuxSessionCache};
use crate::lifecycle::live::collect::collect_statuses_with_panes;
use crate::lifecycle::live::panes::PaneFinder;
use crate::model::activity::{DEFAULT_STALL_SECONDS, is_stalled};
use crate::model::reported_status::ReportedState::{AskingPermission, AskingQuestion, Dialog};
use crate::platform::process_types::Liveness;
use crate::recording::rate_limits::read_recent_reports;
use crate::storage::host_dir::HostDir;
use crate::views::Reader;

/// The limits and the sessions of this machine.
#[derive(Debug, Default, serde::Serialize)]
pub struct StatusSummary {
    pub limits: Vec<LimitReading>,
    /// How many live sessions are waiting, stalled, or stopped by an API error.
    pub needs_user_count: usize,
}

impl Reader {
    /// Summarizes the status as of `now`. Runs no other program.
    pub(crate) fn summarize_status(&self, now: f64) -> Result<StatusSummary> {
        let mut summary = StatusSummary::default();
        let indexed = self.index.list_limit_readings(now)?;
        for host_dir in &self.state.list_hosts_on_this_machine() {
            let mut readings = read_logged_readings(host_dir, now);
            readings.extend(indexed.iter().filter(|reading| reading.host == host_dir.host).cloned());
            readings.sort_by(|a, b| a.ts.total_cmp(&b.ts));
            let get_key = |reading: &LimitReading| {
                (reading.agent, reading.limit.name.clone(), reading.limit.window_minutes)
            };
            let mut latest_by_key = BTreeMap::new();
            latest_by_key.extend(readings.into_iter().map(|reading| (get_key(&reading), reading)));
            summary.limits.extend(latest_by_key.into_values());
            summary.needs_user_count += self.count_sessions_needing_user(host_dir, now)?;
        }
        Ok(summary)
    }

    fn count_sessions_needing_user(&self, host_dir: &HostDir, now: f64) -> Result<usize> {
        let skip_tmux = || Err(ArchiveError::Tmux("was not queried".into()));
        let findings = EvidenceCollector::new(&self.index, host_dir)
            .check_sessions(&TmuxSessionCache::new(&skip_tmux), Scope::LivenessOnly)?;
        let threshold = self.stalled_after.unwrap_or(DEFAULT_STALL_SECONDS);
        let (mut count, mut indexed_pids) = (0, Vec::new());
        for status in collect_statuses_with_panes(&self.index, host_dir, findings, &PaneFinder::disabled())? {
            let Some(activity) = status.activity else { continue };
            indexed_pids.extend(activity.pid);
            if activity.get_urgency(is_stalled(activity.quiet_since, now, threshold)).needs_user() {
                let row = self.index.find_session_row(&host_dir.host, &status.id)?;
                count += usize::from(!row.is_some_and(|row| row.record.hidden));
            }
        }
        // A session that started after the last ingest is known only by its process file.
        for (agent, directory) in host_dir.iter_agent_directories() {
            for (process, status) in agent.process().read_process_files(directory) {
                let is_waiting = matches!(status.state, Some(AskingPermission | AskingQuestion | Dialog));
                count += usize::from(
                    is_waiting && process.liveness == Liveness::Alive && !indexed_pids.contains(&process.pid),
                );
            }
        }
        Ok(count)
    }
}

/// Reads the unexpired readings at the end of the log of `host_dir`, which may not be indexed yet.
fn read_logged_readings(host_dir: &HostDir, now: f64) -> Vec<LimitReading> {
    let mut readings = Vec::new();
    for report in read_recent_reports(&host_dir.get_event_log()) {
        let (agent, ts) = (report.agent, report.ts);
        let current_limits = report.limits.into_iter().filter(|limit| limit.get_expiry_time(ts) > now);
        readings.extend(current_limits.map(|limit| LimitReading {
            host: host_dir.host.clone(),
            agent,
            ts,
            limit,
        }));
    }
    readings
}

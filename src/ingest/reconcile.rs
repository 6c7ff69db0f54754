//! Checks the liveness of sessions, and logs those that have ended, have a revised verdict, or are reopened.

use std::collections::HashSet;

use super::ArchiveWriter;
use super::pipeline::IngestScope;
use super::report::IngestReport;
use crate::error::Result;
use crate::event_log::event::{Event, OwnEvent};
use crate::lifecycle::evidence::{EvidenceCollector, Findings, Scope, TmuxSessionCache};
use crate::lifecycle::live::collect::collect_session_statuses;
use crate::storage::host_dir::{HostDir, LOG_FILE};
use crate::views::Reader;

/// A session whose events keep arriving is left for the next reconcile after this many passes.
const MAX_PASSES: usize = 3;

/// Returns the events that a reconcile would append, without appending them.
pub fn preview_reconcile_events(
    reader: &Reader,
    tmux: &TmuxSessionCache,
    scope: Scope,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for host_dir in reader.state.list_hosts_on_this_machine() {
        events.extend(EvidenceCollector::new(&reader.index, &host_dir).check_sessions(tmux, scope)?.events);
    }
    Ok(events)
}

impl ArchiveWriter<'_> {
    /// Records which sessions have ended, without mirroring, and returns the events. `dry_run` appends none.
    pub fn reconcile(&mut self, tmux: &mut TmuxSessionCache, dry_run: bool) -> Result<Vec<Event>> {
        let mut report = self.ingest(IngestScope::Index)?;
        let events = if dry_run {
            preview_reconcile_events(self, tmux, Scope::Full)?
        } else {
            self.run_reconcile_passes(tmux, Scope::Full, &mut report)?
        };
        self.index.publish()?;
        Ok(events)
    }

    /// Records which sessions have ended, as a step of an ingest, and counts the verdicts in `report`.
    pub fn reconcile_hosts(&mut self, scope: IngestScope, report: &mut IngestReport) -> Result<()> {
        let mut tmux = TmuxSessionCache::from_server();
        let scope = if scope == IngestScope::Full { Scope::Full } else { Scope::Verdicts };
        let events = self.run_reconcile_passes(&mut tmux, scope, report)?;
        report.verdicts += events
            .iter()
            .filter(|event| matches!(event.as_own_event(), Some(OwnEvent::Verdict { .. })))
            .count();
        if let Some(error) = tmux.into_error() {
            report.notes.push(format!("{error}, so no tmux session was marked as ended"));
        }
        Ok(())
    }

    /// Checks the sessions of each host on this machine, up to `MAX_PASSES` times. Returns the appended
    /// events.
    fn run_reconcile_passes(
        &mut self,
        tmux: &mut TmuxSessionCache,
        scope: Scope,
        report: &mut IngestReport,
    ) -> Result<Vec<Event>> {
        let mut appended = Vec::new();
        for _ in 0..MAX_PASSES {
            let previous_len = appended.len();
            let mut needs_another_pass = false;
            let mut findings_by_host = Vec::new();
            for host_dir in &self.state.list_hosts_on_this_machine() {
                let mut findings =
                    EvidenceCollector::new(&self.index, host_dir).check_sessions(tmux, scope)?;
                needs_another_pass |=
                    findings.has_merged | self.remove_outdated_findings(host_dir, &mut findings)?;
                host_dir.get_event_log().append_durably(&findings.events)?;
                self.get_index_writer().mark_classified(&findings.classified_keys)?;
                appended.append(&mut findings.events);
                findings_by_host.push((host_dir.clone(), findings));
            }
            if needs_another_pass || appended.len() > previous_len {
                let event_count = report.events;
                self.replay_logs_and_manifests(report)?;
                self.update_conversations()?;
                report.events = event_count;
            }
            for (host_dir, findings) in findings_by_host {
                self.get_index_writer().save_liveness(
                    &host_dir.host,
                    &collect_session_statuses(&self.index, &host_dir, findings)?,
                )?;
            }
            if !needs_another_pass {
                break;
            }
            tmux.invalidate();
        }
        Ok(appended)
    }

    /// Removes from `findings` the events of sessions that have logged something since the log was read. A
    /// session that exits during the check would otherwise appear killed. Returns whether any was removed.
    fn remove_outdated_findings(&self, host_dir: &HostDir, findings: &mut Findings) -> Result<bool> {
        let event_count = findings.events.len();
        if event_count > 0 {
            let new_events = host_dir
                .get_event_log()
                .read_events_from(self.index.load_cursor(&host_dir.host, LOG_FILE)?.position)?;
            let changed_ids: HashSet<&str> =
                new_events.iter().filter_map(Event::get_affected_session).map(|(id, _)| id).collect();
            findings
                .events
                .retain(|event| event.get_affected_session().is_none_or(|(id, _)| !changed_ids.contains(id)));
        }
        Ok(findings.events.len() < event_count)
    }
}

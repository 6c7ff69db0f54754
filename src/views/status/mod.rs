//! Lists the sessions and warnings that need the user's attention.

mod last_reply;
pub mod limits;
pub mod summary;
mod unrecorded;

use std::collections::HashSet;

use self::limits::LimitWindow;
use super::Reader;
use crate::error::Result;
use crate::index::query::SessionRow;
use crate::model::verdict::State;
use crate::platform::process_types::Liveness;
use crate::recording::health::Recording;
use crate::storage::disk_budget::Disk;
use crate::storage::host_dir::HostDir;
use crate::storage::sync_directory::SyncDirectory;

/// How long after its end an unfinished session is still listed.
const RECENT_SECONDS: f64 = 86_400.0;

/// What `status` prints. Hidden sessions are left out.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Most urgent first. Of those that need the user, the longest wait comes first.
    pub live: Vec<SessionRow>,
    /// Sessions that were active in the last day and whose liveness cannot be determined.
    pub unknown_liveness: Vec<SessionRow>,
    /// The sessions that [failed](crate::Field::Failed) in the last day and have not been resumed, newest first.
    pub unfinished: Vec<SessionRow>,
    /// The current windows of the usage limits.
    pub limits: Vec<LimitWindow>,
    /// Why sessions are not being recorded, archived or pushed.
    pub warnings: Vec<String>,
}

impl Reader {
    /// Collects the live and recently unfinished sessions as of `now`, in Unix seconds.
    pub fn status(&self, now: f64) -> Result<Status> {
        let config = self.config();
        let since = now - RECENT_SECONDS;
        let (mut live, mut unknown_liveness): (Vec<_>, Vec<_>) =
            self.list_open_sessions()?.into_iter().partition(|row| row.state == State::Live);
        unknown_liveness.retain(|row| row.last_activity.or(row.record.created) >= Some(since));
        if self.state.get_default_host_dir().is_on_this_machine() {
            live.extend(unrecorded::list_sessions_at_trust_dialog(&live));
        }
        for row in &mut live {
            row.last_reply = self.read_reply_excerpt(row)?;
        }
        live.sort_by_key(|row| {
            let state_start = row
                .activity
                .as_ref()
                .and_then(|activity| activity.get_state_start(row.stalled))
                .unwrap_or(0.0) as i64;
            (row.urgency(), if row.urgency().needs_user() { state_start } else { -state_start })
        });
        let mut unfinished = Vec::new();
        for row in self.index.list_failed_since(since)? {
            if !self.was_resumed(&row)? {
                unfinished.push(self.with_pane_size(row));
            }
        }
        let stopped =
            Recording::find_stop_reason(config).map(|reason| format!("recording has stopped: {reason}"));
        let sync_failure = SyncDirectory::new(&config.state_dir).describe_failure();
        let warnings =
            [stopped, Disk::from_config(config).warning(), sync_failure].into_iter().flatten().collect();
        Ok(Status { live, unknown_liveness, unfinished, limits: self.list_limit_windows(now)?, warnings })
    }

    /// Lists the visible sessions that have not ended. The index may lag, as during a long ingest, so this
    /// checks again that their processes are alive.
    pub(crate) fn list_open_sessions(&self) -> Result<Vec<SessionRow>> {
        let mut rows = self.index.list_sessions_not_ended()?;
        let hosts = self.state.list_hosts_on_this_machine();
        let files = hosts.iter().flat_map(HostDir::observe_process_files);
        let (alive, not_alive): (Vec<_>, Vec<_>) = files.partition(|file| file.liveness == Liveness::Alive);
        let mut dead_pids: HashSet<i32> = not_alive.iter().map(|file| file.pid).collect();
        dead_pids.retain(|pid| !alive.iter().any(|file| file.pid == *pid));
        for row in &mut rows {
            if row
                .activity
                .as_ref()
                .and_then(|activity| activity.pid)
                .is_some_and(|pid| dead_pids.contains(&pid))
            {
                row.state = State::Unknown;
                row.activity = None;
                row.stalled = false;
                row.last_state = None;
                row.api_error = None;
            }
        }
        Ok(rows.into_iter().map(|row| self.with_pane_size(row)).collect())
    }
}

//! Finds the CLIs that wait at their trust dialog in tmux. They run no hook and write no file until it is
//! answered.

use crate::event_log::session::{ArchiveRecord, Source};
use crate::index::query::SessionRow;
use crate::lifecycle::last_screen::shows_trust_dialog;
use crate::lifecycle::live::panes::{AgentPane, PaneFinder};
use crate::model::activity::Activity;
use crate::model::verdict::State;
use crate::platform::process;
use crate::recording::caller::derive_session_id;
use crate::storage::host_dir::LOCAL_HOST;
use crate::util::project;

/// Builds a row for each such CLI that is not one of the `live` sessions.
pub(super) fn list_sessions_at_trust_dialog(live: &[SessionRow]) -> Vec<SessionRow> {
    let is_listed = |found: &AgentPane| {
        let session_name = found.pane.target.rsplit_once(':').map_or("", |(name, _)| name);
        live.iter().filter_map(|row| row.activity.as_ref()).any(|activity| {
            activity.pid == Some(found.pid)
                || activity
                    .tmux
                    .as_deref()
                    .is_some_and(|target| target == found.pane.target || target == session_name)
        })
    };
    let is_at_dialog =
        |found: &AgentPane| found.pane.capture_text(0).is_some_and(|screen| shows_trust_dialog(&screen));
    let panes = PaneFinder::default();
    panes.iter_agent_panes().filter(|found| !is_listed(found) && is_at_dialog(found)).map(build_row).collect()
}

fn build_row(AgentPane { pane, agent, pid, process }: AgentPane) -> SessionRow {
    let activity = Activity::at_trust_dialog(Some(process.started), Some(pane.target.clone()));
    let record = ArchiveRecord {
        id: derive_session_id(process::identify_process(pid).as_ref(), &pane.target),
        cwd: Some(pane.cwd.clone()),
        created: Some(process.started),
        ..ArchiveRecord::default()
    };
    SessionRow {
        record,
        host: LOCAL_HOST.into(),
        source: Source::Tmux,
        state: State::Live,
        agent,
        pid: Some(pid.into()),
        project: Some(project::get_base_name(&pane.cwd).into()),
        last_state: Some(activity.state),
        activity: Some(activity),
        ..SessionRow::default()
    }
}

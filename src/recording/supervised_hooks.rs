//! Handles hooks of a CLI that `run` started, directly or through a script that starts several.

use std::env;
use std::time::Duration;

use super::RUN_VARIABLE;
use super::caller::{CliProcess, derive_session_id, is_main_cli};
use crate::agents::registry::Agent;
use crate::error::Result;
use crate::event_log::event::{Event, EventKind, OwnEvent, Started};
use crate::event_log::session::LAUNCH_SECONDS;
use crate::event_log::writer::EventLog;
use crate::platform::lock::Lock;
use crate::platform::process;
use crate::storage::host_dir::HostDir;

/// The `run` that a CLI belongs to.
pub struct SupervisedRun {
    pub session: String,
    started: f64,
    pub is_wrapped: bool,
}

/// Returns the session id and the supervisor's pid from `RUN_VARIABLE`. `None` if the run is logged in another
/// host than `host_dir`. A supervisor of an earlier release sets no host.
fn parse_run_variable(host_dir: &HostDir) -> Option<(String, i32)> {
    let variable = env::var(RUN_VARIABLE).ok()?;
    let mut fields = variable.split(':');
    let (session, supervisor) = (fields.next()?, fields.next()?);
    if fields.next().is_some_and(|host| host != host_dir.host) {
        return None;
    }
    Some((session.into(), supervisor.parse().ok()?))
}

/// Locks the enclosing run's pane log, to serialize the CLIs of one script, which each read the log and then
/// append to it.
pub fn lock_supervised_run(host_dir: &HostDir) -> Option<Lock> {
    let pane = host_dir.get_pane_path(&parse_run_variable(host_dir)?.0).filter(|pane| pane.exists())?;
    Lock::acquire_with_timeout(&pane, Duration::from_secs(1)).ok()?
}

/// Returns the enclosing `run`, if `cli` is its main CLI.
pub fn find_supervised_run(cli: &CliProcess, host_dir: &HostDir) -> Option<SupervisedRun> {
    let (session, supervisor) =
        parse_run_variable(host_dir).filter(|(_, supervisor)| is_main_cli(cli, *supervisor))?;
    let mut intermediate_processes =
        process::iter_ancestors(cli.info.parent).take_while(|(pid, _)| *pid != supervisor);
    Some(SupervisedRun {
        session,
        is_wrapped: intermediate_processes.any(|(_, ancestor)| Agent::from_process(&ancestor).is_none()),
        started: process::iter_ancestors(supervisor).next()?.1.started,
    })
}

/// Logs the events of a script's previous CLI again, under an id of its own. The run's id stays with
/// the latest CLI, since the pane's end and the exit status belong to that CLI.
pub fn split_off_previous_cli(log: &EventLog, run: &SupervisedRun) -> Result<()> {
    let mut previous_events = Vec::new();
    let mut previous_start = None;
    log.find_map_since(run.started - LAUNCH_SECONDS, |event| {
        match event
            .as_own_event()
            .filter(|_| event.get_affected_session().is_some_and(|(id, _)| id == run.session))?
        {
            OwnEvent::Started(start)
                if previous_start.get_or_insert(start.clone()).process != start.process =>
            {
                return Some(());
            }
            OwnEvent::Supervised { .. } => return Some(()),
            _ => previous_events.push(event),
        }
        None
    });
    let Some(previous_start) = previous_start.filter(|start| start.wrapped) else { return Ok(()) };
    let id = derive_session_id(previous_start.process.as_ref(), &previous_start.conversation);
    let reassigned = previous_events.into_iter().rev().filter_map(|Event { ts, kind }| {
        let EventKind::Own(own) = kind else { return None };
        let session = id.clone();
        let own = match *own {
            OwnEvent::Started(start) => {
                let split_from = Some(run.session.clone());
                OwnEvent::Started(Started { session, wrapped: false, split_from, ..start })
            }
            OwnEvent::Ended { conversation, reason, terminal_lost, .. } => {
                OwnEvent::Ended { session, conversation, reason, terminal_lost }
            }
            OwnEvent::Answered { .. } => OwnEvent::Answered { session },
            _ => return None,
        };
        Some(Event { ts, kind: own.into() })
    });
    let events: Vec<Event> =
        reassigned.skip_while(|event| !matches!(event.as_own_event(), Some(OwnEvent::Started(_)))).collect();
    log.append_durably(&events)
}

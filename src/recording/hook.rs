//! Converts a hook call to events in the log.

use std::env;
use std::io::Read;
use std::time::Duration;

use super::background::request_ingest;
use super::caller::{CliProcess, derive_session_id, find_calling_cli, is_main_cli};
use super::final_copy;
use super::routing::Route;
use super::snapshots::take_hook_snapshot;
use super::supervised_hooks::{find_supervised_run, lock_supervised_run, split_off_previous_cli};
use crate::agents::conventions::classify_end_reason;
use crate::agents::hook_call::{HookCall, HookEvent, Payload, TurnEdge, UNSTATED_END_REASON};
use crate::agents::registry::Agent;
use crate::agents::traits::EndReason;
use crate::config::ArchiveConfig;
use crate::error::Result;
use crate::event_log::event::{Created, Event, EventKind, OwnEvent, Started, UrlAcquired};
use crate::event_log::session::LAUNCH_SECONDS;
use crate::event_log::writer::EventLog;
use crate::lifecycle::liveness::is_tmux_session;
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::platform::{fs, tmux};
use crate::storage::heartbeat::HookHeartbeat;
use crate::storage::host_dir::HostDir;

/// Logs the event in the hook's JSON payload `input`, and requests an ingest. A payload whose transcript is
/// outside every archived directory is ignored. `agent` applies to a payload that has no `transcript_path`.
pub fn handle_hook(config: &ArchiveConfig, agent: Option<Agent>, input: impl Read) -> Result<()> {
    let payload = Payload::read(input)?;
    let Some(route) = Route::for_hook(config, &payload, agent) else { return Ok(()) };
    let call = HookCall::from_payload(&payload, route.agent, &route.directory)?;
    let heartbeat_result = HookHeartbeat { ts: fs::now(), hook_ran: true }.save(&route.host_dir, call.agent);
    let log_result = log_event(&route.host_dir, &call);
    let snapshot_result = take_hook_snapshot(&route, &call);
    // A prompt has added nothing yet that is worth an ingest.
    if call.turn_edge == Some(TurnEdge::Start) && call.event.is_none() {
        return snapshot_result.and(heartbeat_result);
    }
    // The transcript is copied even if the event could not be logged.
    let copy_result = match call.event {
        Some(HookEvent::Ended { .. }) => final_copy::save_transcript(&route, &call),
        _ => Ok(()),
    };
    let request_result = request_ingest(&route.config, &call, log_result.as_ref().ok().copied().flatten());
    log_result.and(copy_result).and(snapshot_result).and(request_result).and(heartbeat_result)
}

/// Appends the events for `call`. Returns the CLI's pid if it is about to exit.
fn log_event(host_dir: &HostDir, call: &HookCall) -> Result<Option<i32>> {
    let Some(hook_event) = &call.event else { return Ok(None) };
    let log = &host_dir.get_event_log();
    let cli = find_calling_cli(call.agent);
    if let Some(lock) = &call.lock {
        log.append(OwnEvent::ProcessObserved(lock.clone()))?;
    }
    if !call.agent.process().is_single_session(cli.as_ref().map(|cli| &cli.info)) {
        return Ok(None);
    }
    let _run_lock = lock_supervised_run(host_dir);
    let earlier_start = cli.as_ref().and_then(|cli| find_earlier_start(log, cli));
    let conversation = call.conversation.clone();
    let started = Started {
        conversation: conversation.clone(),
        agent: Some(call.agent),
        cwd: call.cwd.clone(),
        url: call.url.clone(),
        entrypoint: call.entrypoint.clone(),
        ..Started::default()
    };
    let has_switched_conversation =
        earlier_start.as_ref().is_some_and(|start| start.conversation != conversation);
    let resolve_session = || match &earlier_start {
        Some(start) => Ok(start.session.clone()),
        // The CLI started before `setup`, or is failing to start.
        None if cli.is_some() => log_start(host_dir, cli.as_ref(), None, started.clone()),
        None => Ok(derive_session_id(None, &call.conversation)),
    };
    match hook_event {
        HookEvent::Started { source } => {
            let is_concurrent = |file: &ProcessObservation| {
                let is_own = cli.as_ref().is_some_and(|cli| cli.id.pid == file.pid);
                file.liveness == Liveness::Alive && file.conversation == conversation && !is_own
            };
            let files = call.agent.observe_process_files(&call.directory);
            let concurrent_pids = files.into_iter().filter(is_concurrent).map(|file| file.pid).collect();
            let started = Started { source: Some(source.clone()), concurrent_pids, ..started };
            log_start(host_dir, cli.as_ref(), earlier_start, started)?;
            Ok(None)
        }
        HookEvent::TurnEndedWithoutTranscript => {
            log.append(OwnEvent::Answered { session: resolve_session()? })?;
            Ok(None)
        }
        HookEvent::Continued if has_switched_conversation => {
            log_start(
                host_dir,
                cli.as_ref(),
                earlier_start,
                Started { source: Some("resume".into()), ..started },
            )?;
            Ok(None)
        }
        HookEvent::Continued | HookEvent::PermissionRequested => Ok(None),
        HookEvent::Ended { reason }
            if reason == UNSTATED_END_REASON && has_switched_conversation && !call.ends_process =>
        {
            Ok(None)
        }
        HookEvent::Ended { reason } => {
            let had_terminal = earlier_start.as_ref().is_some_and(|start| start.has_terminal);
            let terminal_lost = had_terminal && cli.as_ref().is_some_and(|cli| !cli.info.has_terminal);
            let session = resolve_session()?;
            log.append(OwnEvent::Ended { session, conversation, reason: reason.clone(), terminal_lost })?;
            if classify_end_reason(reason) == Some(EndReason::ConversationSwitch) {
                return Ok(None);
            }
            Ok(cli.map(|cli| cli.id.pid))
        }
    }
}

/// Finds the latest `started` event of the process `cli`.
fn find_earlier_start(log: &EventLog, cli: &CliProcess) -> Option<Started> {
    log.find_map_since(cli.info.started - LAUNCH_SECONDS, |event| match event.as_own_event()? {
        OwnEvent::Started(started) if started.process.as_ref() == Some(&cli.id) => Some(started.clone()),
        _ => None,
    })
}

/// Logs that a conversation has started in the process `cli`, and returns the session id.
fn log_start(
    host_dir: &HostDir,
    cli: Option<&CliProcess>,
    earlier_start: Option<Started>,
    started: Started,
) -> Result<String> {
    let log = &host_dir.get_event_log();
    let url = started.url.clone();
    let derived_id = derive_session_id(cli.map(|cli| &cli.id), &started.conversation);
    let mut wrapped = earlier_start.as_ref().is_some_and(|start| start.wrapped);
    let (known_session, tmux_session) = match earlier_start {
        // Compaction starts nothing new, and the same handler can be installed twice.
        Some(start) if start.conversation == started.conversation && start.url == url => {
            return Ok(start.session);
        }
        Some(start) => (Some(start.session), start.tmux_session),
        None if let Some(run) = cli.and_then(|cli| find_supervised_run(cli, host_dir)) => {
            wrapped = run.is_wrapped;
            split_off_previous_cli(log, &run)?;
            (Some(run.session), None)
        }
        None => (None, cli.and_then(find_tmux_session)),
    };
    let since = cli.map_or(0.0, |cli| cli.info.started - LAUNCH_SECONDS);
    let created = match &known_session {
        Some(session) if *session == derived_id => None,
        Some(session) => {
            log.find_map_since(since, |event| into_created(event).filter(|created| created.id == *session))
        }
        None => tmux_session.as_ref().and_then(|pane| find_unclaimed_created_event(log, since, pane)),
    };
    let session = known_session.or(created.as_ref().map(|created| created.id.clone())).unwrap_or(derived_id);
    // xa reads `url_acquired`, and expects a `created` event before it.
    if let Some(Created { id, name, .. }) = created {
        let claude_session_id = Some(started.conversation.clone());
        let claude_pid = cli.map(|cli| cli.id.pid.into());
        log.append_url_acquired(UrlAcquired { id, name, url: url.clone(), claude_session_id, claude_pid })?;
    }
    let event = Started {
        session: session.clone(),
        hostname: rustix::system::uname().nodename().to_str().ok().map(Into::into),
        process: cli.map(|cli| cli.id.clone()),
        process_started: cli.map(|cli| cli.info.started),
        has_terminal: cli.is_some_and(|cli| cli.info.has_terminal),
        root: started.cwd.as_deref().and_then(crate::platform::repository::find_repository_root),
        tmux_pane: env::var("TMUX_PANE").ok(),
        wrapped,
        tmux_session,
        ..started
    };
    log.append(OwnEvent::Started(event))?;
    Ok(session)
}

/// Returns the creation time and name of the tmux session, if `cli` is the main CLI of its pane.
fn find_tmux_session(cli: &CliProcess) -> Option<(i64, String)> {
    let pane = env::var("TMUX_PANE").ok()?;
    let format = "#{session_created}|#{pane_pid}|#{session_name}";
    let output =
        tmux::run_command(["display-message", "-p", "-t", &pane, format], Duration::from_millis(500)).ok()?;
    let [created, pane_pid, name] = output.trim_end_matches('\n').splitn(3, '|').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    is_main_cli(cli, pane_pid.parse().ok()?).then_some((created.parse().ok()?, name.into()))
}

/// Finds xa's `created` event for a tmux session, unless a CLI in another of its panes has already claimed it.
fn find_unclaimed_created_event(
    log: &EventLog,
    since: f64,
    (created, name): &(i64, String),
) -> Option<Created> {
    let mut claimed_sessions = Vec::new();
    let record = log.find_map_since(since, |event| {
        if let Some(OwnEvent::Started(other)) = event.as_own_event() {
            claimed_sessions.push(other.session.clone());
        }
        into_created(event)
            .filter(|record| is_tmux_session(record.name.as_deref(), record.tmux_created_ts, name, *created))
    })?;
    if claimed_sessions.contains(&record.id) { None } else { Some(record) }
}

fn into_created(event: Event) -> Option<Created> {
    if let EventKind::Created(created) = event.kind { Some(created) } else { None }
}

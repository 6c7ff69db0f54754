//! Collects the activity signals of each live session. It reads only the ends of files, and writes nothing.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use super::approval::has_started_command;
use super::classify::{ActivitySignals, classify_activity};
use super::panes::PaneFinder;
use crate::agents::registry::Agent;
use crate::error::Result;
use crate::event_log::session::{Session, Source};
use crate::index::Index;
use crate::index::liveness::SessionLiveness;
use crate::lifecycle::evidence::{EvidenceCollector, Findings};
use crate::lifecycle::last_screen::{replay_last_screen, shows_permission_dialog, shows_trust_dialog};
use crate::lifecycle::last_turn::LastTurn;
use crate::lifecycle::liveness::{get_conversation_liveness, is_observation_of, normalize_tmux_name};
use crate::lifecycle::transcript_tail::iter_marked_entries;
use crate::model::activity::Activity;
use crate::model::entry::Part;
use crate::model::file_kind::FileKind;
use crate::model::markers::MarkedEntry;
use crate::model::reported_status::{ReportedState, ReportedStatus};
use crate::model::verdict::LastState;
use crate::model::window::RunWindow;
use crate::platform::fs;
use crate::platform::process_types::{Holder, Liveness, ProcessObservation};
use crate::platform::random_access::RandomAccessReader;
use crate::search::passage::TextKind;
use crate::storage::host_dir::HostDir;

/// A turn is read back at most this many steps, so that a long one costs no more than a short one.
const MAX_STEP_COUNT: usize = 48;
const MAX_SCAN_BYTES: u64 = 32 << 20;
/// How many of a conversation's most recently written subagents are read.
const MAX_SUBAGENT_COUNT: usize = 8;

/// Returns the status to display for each session in `findings`, with the activity of those that are running.
pub fn collect_session_statuses(
    index: &Index,
    host_dir: &HostDir,
    findings: Findings,
) -> Result<Vec<SessionLiveness>> {
    collect_statuses_with_panes(index, host_dir, findings, &PaneFinder::default())
}

/// Like [`collect_session_statuses`], but looks for missing tmux targets with `panes`.
pub fn collect_statuses_with_panes(
    index: &Index,
    host_dir: &HostDir,
    findings: Findings,
    panes: &PaneFinder,
) -> Result<Vec<SessionLiveness>> {
    let Findings { session_liveness: mut sessions, observations, .. } = findings;
    // A process file that is new in `findings` has since added its session to the index.
    if !observations.is_empty() {
        for (_, session) in index.list_observed_transcript_sessions(&host_dir.host)? {
            if !sessions.iter().any(|(listed, _)| listed.id == session.id) {
                let liveness = get_conversation_liveness(&session.id, &observations);
                sessions.push((session, liveness));
            }
        }
    }
    let collector = EvidenceCollector::new(index, host_dir);
    let processes = LazyCell::new(|| {
        Vec::from_iter(
            host_dir
                .iter_agent_directories()
                .flat_map(|(agent, directory)| agent.process().read_process_files(directory)),
        )
    });
    let mut statuses = Vec::with_capacity(sessions.len());
    for (session, liveness) in sessions {
        let mut activity = None;
        if liveness == Liveness::Alive {
            let own_observations = observations
                .iter()
                .filter(|observation| session.conversation.as_ref() == Some(&observation.conversation));
            let lock = ProcessObservation::find_latest_lock(own_observations)
                .filter(|lock| lock.liveness == Liveness::Alive);
            activity = Some(read_activity(index, &collector, host_dir, &session, &processes, lock)?);
            if let Some((activity, lock)) = activity.as_mut().zip(lock)
                && activity.tmux.is_none()
            {
                activity.tmux = find_tmux_target(index, host_dir, &session, lock, panes)?;
            }
        }
        statuses.push(SessionLiveness { activity, id: session.id });
    }
    Ok(statuses)
}

/// Determines what the running `session` is doing, from its process file, transcript and pane.
fn read_activity(
    index: &Index,
    collector: &EvidenceCollector,
    host_dir: &HostDir,
    session: &Session,
    processes: &[(ProcessObservation, ReportedStatus)],
    lock: Option<&ProcessObservation>,
) -> Result<Activity> {
    let is_own_process = |observation: &ProcessObservation| match session.source {
        Source::Transcript => observation.conversation == session.id,
        _ => is_observation_of(session, observation),
    };
    let iter_own_processes = || processes.iter().filter(|(observation, _)| is_own_process(observation));
    // A later process in the pane is one that this one ran.
    let running = iter_own_processes()
        .filter(|(observation, _)| observation.liveness == Liveness::Alive)
        .min_by(|(a, _), (b, _)| a.started.total_cmp(&b.started));
    let facts = session.facts();
    let own_name = session.name.as_deref().filter(|_| !facts.no_tmux);
    let tmux = own_name.map(normalize_tmux_name).or(facts.tmux_session.clone().map(|(_, name)| name));
    // A pane can outlive its CLI, whose last status is then out of date.
    if running.is_none()
        && facts.process.is_none()
        && iter_own_processes().any(|(observation, _)| observation.left_behind)
    {
        return Ok(Activity { tmux, ..Activity::default() });
    }
    let mut signals = ActivitySignals {
        reported_status: running.map(|(_, status)| status.clone()).unwrap_or_default(),
        ..ActivitySignals::default()
    };
    signals.reported_status.tmux = signals.reported_status.tmux.or(tmux);
    if running.is_none() && !facts.has_hook_events && lock.is_none() && is_at_trust_dialog(host_dir, session)
    {
        return Ok(Activity::at_trust_dialog(session.created, signals.reported_status.tmux));
    }
    if let Some(file) = collector.open_transcript(session)? {
        let window = collector.get_time_window(session)?;
        let window = if lock.is_some() { window.extend_until(f64::MAX) } else { window };
        let (mut turn, last_step_time) =
            read_turn_tail(file.agent, &file.path, window, false).unwrap_or_default();
        if window.overlap.is_some() {
            turn = file.read_last_turn(window, false);
        }
        let is_idle = matches!(
            signals.reported_status.state,
            None | Some(ReportedState::Idle | ReportedState::BackgroundCommand)
        );
        if lock.is_some() {
            let files = list_locked_subagents(index, host_dir, session)?;
            signals.subagents = read_working_subagents(file.agent, files, window);
        } else if !is_idle || turn.has_background_agents || turn.state == Some(LastState::SubagentRunning) {
            // Subagents do not outlive the process that started them.
            let from = running.map_or(window.from, |(observation, _)| observation.started.max(window.from));
            let files = file.agent.storage().list_subagent_files(&file.path);
            signals.subagents = read_working_subagents(file.agent, files, RunWindow { from, ..window });
        }
        if signals.reported_status.state.is_none() && turn.state == Some(LastState::ToolRunning) {
            let pane = host_dir.read_pane(&session.id).ok().flatten();
            // The screen shows when a wait ends, which no hook does.
            let is_waiting = match pane {
                Some(pane) => shows_permission_dialog(&pane, facts.size),
                None => lock.is_some_and(|lock| {
                    lock.is_waiting_after(last_step_time) && !has_started_command(lock, turn.call.as_ref())
                }),
            };
            if is_waiting {
                signals.reported_status.state = Some(ReportedState::AskingPermission);
            }
        }
        signals.turn = Some(turn);
        signals.last_step_time = last_step_time;
    }
    Ok(Activity {
        pid: running.map(|(observation, _)| observation).or(lock).map(|observation| observation.pid),
        ..classify_activity(&signals)
    })
}

/// Whether the pane log of `session` ends at the dialog about trusting a directory.
fn is_at_trust_dialog(host_dir: &HostDir, session: &Session) -> bool {
    // The dialog is the first thing that a CLI draws.
    const MAX_PANE_BYTES: u64 = 64 << 10;
    let is_short = host_dir.get_pane_len(&session.id).is_some_and(|len| len <= MAX_PANE_BYTES);
    is_short
        && host_dir.read_pane(&session.id).ok().flatten().is_some_and(|pane| {
            shows_trust_dialog(&replay_last_screen(&pane, session.facts().size).to_plain_text())
        })
}

/// Finds the tmux target of `session`, whose conversation has the held `lock`.
fn find_tmux_target(
    index: &Index,
    host_dir: &HostDir,
    session: &Session,
    lock: &ProcessObservation,
    panes: &PaneFinder,
) -> Result<Option<String>> {
    if lock.lock != Some(Holder::Daemon) {
        return Ok(panes.find_by_process(lock.pid).map(|pane| pane.target.clone()));
    }
    let Some(row) = index.find_latest_conversation(&host_dir.host, session)? else { return Ok(None) };
    let kinds = [TextKind::Prompt, TextKind::Reply];
    let messages = index.list_last_messages(row.conversation_key, &kinds, RunWindow::ALL, 2)?;
    let texts = Vec::from_iter(messages.into_iter().map(|(_, text)| text));
    let pane = row.cwd.and_then(|cwd| panes.find_by_text(row.agent, &cwd, &texts));
    Ok(pane.map(|pane| pane.target.clone()))
}

/// Reads the last turn of the transcript at `path`, and the time of its last step.
fn read_turn_tail(
    agent: Agent,
    path: &Path,
    window: RunWindow,
    is_subagent: bool,
) -> Option<(LastTurn, Option<f64>)> {
    let file = RandomAccessReader::open(path).ok()?;
    let mut step_count = 0;
    let mut last_step_time = None;
    let entries =
        iter_marked_entries(agent, &file, MAX_SCAN_BYTES).take_while(|MarkedEntry { entry, .. }| {
            if entry.parts.iter().any(is_step) && (is_subagent || !entry.sidechain) {
                step_count += 1;
                last_step_time = last_step_time.or(entry.ts.filter(|ts| *ts >= window.from));
            }
            step_count <= MAX_STEP_COUNT
        });
    let turn = LastTurn::from_entries(agent, entries, window, is_subagent, false);
    Some((turn.apply_last_boundary(&file, window, MAX_SCAN_BYTES), last_step_time))
}

/// Whether `part` is progress in a turn, as opposed to metadata.
fn is_step(part: &Part) -> bool {
    use Part::*;
    matches!(
        part,
        Prompt(_) | Reply { .. } | Thinking(_) | ToolCall(_) | ToolResult(_) | Interrupt | ApiFailure { .. }
    )
}

/// Lists the id and the transcript of each subagent of `session` whose lock is held.
fn list_locked_subagents(
    index: &Index,
    host_dir: &HostDir,
    session: &Session,
) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    let Some(conversation) = index.find_latest_conversation(&host_dir.host, session)? else {
        return Ok(files);
    };
    let Some(directory) = host_dir.get_agent_directory(conversation.agent) else { return Ok(files) };
    let locks = LazyCell::new(|| conversation.agent.process().observe_locks(directory).unwrap_or_default());
    for archived in index.list_conversation_files(conversation.conversation_key)? {
        if let FileKind::Subagent { agent: id, .. } =
            archived.path.classify_for_conversation(&conversation.id)
            && locks.iter().any(|lock| lock.conversation == id && lock.liveness == Liveness::Alive)
        {
            files.push((id.into(), archived.path.resolve_in_agent_dir(directory)));
        }
    }
    Ok(files)
}

/// Reads the last turn of each subagent in `files` that is still working, most recently written first.
fn read_working_subagents(agent: Agent, files: Vec<(String, PathBuf)>, window: RunWindow) -> Vec<LastTurn> {
    let with_mtime = |(_, path): (String, PathBuf)| Some((fs::get_mtime(&path.metadata().ok()?), path));
    let mut files: Vec<_> = files.into_iter().filter_map(with_mtime).collect();
    files.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let is_working = |turn: &LastTurn| match turn.state {
        Some(LastState::ToolFailed) => !turn.replied,
        None | Some(LastState::Idle | LastState::Interrupted | LastState::ApiError) => false,
        Some(_) => true,
    };
    let latest = files.iter().take(MAX_SUBAGENT_COUNT).map(|(_, path)| path);
    let unfinished = latest.filter(|path| !agent.storage().read_subagent_metadata(path).is_finished);
    unfinished
        .filter_map(|path| Some(read_turn_tail(agent, path, window, true)?.0))
        .filter(is_working)
        .collect()
}

//! Opens and closes the snapshots of a turn, for hooks and for `run`.

use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

use super::background::{build_detached_command, spawn_command};
use super::caller::find_calling_cli;
use super::routing::Route;
use super::supervised_hooks::find_supervised_run;
use crate::agents::hook_call::{HookCall, TurnEdge};
use crate::config::ArchiveConfig;
use crate::error::{IoResultExt, Result};
use crate::platform::process_types::Liveness;
use crate::platform::{fs, process};
use crate::storage::state_dir::StateDir;
use crate::util::json::to_compact_json;
use crate::util::relative_path::is_safe_file_name;
use crate::workspace::pending::{PendingTurn, PendingTurns, TurnEnd, TurnHeader, are_snapshots_enabled};

/// How long a hook waits for a snapshot, which then continues in the background.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(1);
/// The hook of a session's end must also copy the transcript.
const ABANDONED_TURN_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a snapshot waits for the previous one, and how long it may take itself.
const WORKER_TIMEOUT: Duration = Duration::from_secs(300);

/// What a hook passes to the process that takes the snapshot.
#[derive(Serialize, Deserialize)]
struct SnapshotRequest {
    edge: TurnEdge,
    /// `started` is the time of the hook.
    header: TurnHeader,
    deadline: f64,
}

impl SnapshotRequest {
    /// Whether `turn` is an earlier, open turn of the same conversation, and no other running process has it.
    fn should_close(&self, turn: &PendingTurn) -> bool {
        let (own, other) = (&self.header, &turn.header);
        (&other.host, &other.conversation) == (&own.host, &own.conversation)
            && other.started <= own.started
            && !turn.is_closed()
            && (other.process == own.process
                || own.process.is_none()
                || turn.get_liveness() != Liveness::Alive)
    }
}

/// Takes the snapshot that `call` asks for, if any. A detached process does that, so the agent's timeout for the
/// hook cannot interrupt it.
pub(super) fn take_hook_snapshot(route: &Route, call: &HookCall) -> Result<()> {
    let Some(edge) = call.turn_edge.filter(|_| is_safe_file_name(&call.conversation)) else { return Ok(()) };
    let (state_dir, now) = (&route.config.state_dir, fs::now());
    let turns = PendingTurns::list_turns(state_dir);
    let opens_turn = edge == TurnEdge::Start && call.cwd.is_some() && are_snapshots_enabled(state_dir);
    if !opens_turn && turns.is_empty() {
        return Ok(());
    }
    let cli = find_calling_cli(call.agent);
    let timeout = if edge == TurnEdge::Abandoned { ABANDONED_TURN_TIMEOUT } else { SNAPSHOT_TIMEOUT };
    let header = TurnHeader {
        host: route.host_dir.host.clone(),
        conversation: Some(call.conversation.clone()),
        run: cli.as_ref().and_then(|cli| find_supervised_run(cli, &route.host_dir)).map(|run| run.session),
        process: cli.map(|cli| cli.id),
        cwd: call.cwd.clone().unwrap_or_default(),
        started: now,
    };
    let edge = if edge == TurnEdge::Start && !opens_turn { TurnEdge::Abandoned } else { edge };
    let request = SnapshotRequest { edge, header, deadline: now + timeout.as_secs_f64() };
    if opens_turn || turns.iter().any(|turn| request.should_close(turn)) {
        let mut command = build_detached_command(&route.config, "take-snapshot")?;
        let mut worker = spawn_command(command.arg(to_compact_json(&request)).stdin(Stdio::null()))?;
        worker.wait_timeout(timeout).with_path(state_dir)?;
    }
    Ok(())
}

/// Takes the snapshot that the JSON `request` of a hook describes.
pub fn run_snapshot_worker(config: &ArchiveConfig, request: &str) -> Result<()> {
    // Git blocks forever on a FIFO that is named like one of its files.
    nix::unistd::alarm::set(2 * WORKER_TIMEOUT.as_secs() as u32);
    let request: SnapshotRequest =
        serde_json::from_str(request).map_err(std::io::Error::from).with_path("take-snapshot".as_ref())?;
    let pending = PendingTurns::new(&StateDir::open_or_unbound(config));
    let end = match request.edge {
        TurnEdge::End => TurnEnd::Reported { ts: request.header.started, deadline: request.deadline },
        TurnEdge::Start | TurnEdge::Abandoned => TurnEnd::Noticed { ts: None },
    };
    for turn in PendingTurns::list_turns(&config.state_dir) {
        if request.should_close(&turn) {
            pending.close_turn(&turn, end, WORKER_TIMEOUT)?;
        } else if request.edge == TurnEdge::Start
            && turn.header.conversation.is_none()
            && turn.header.run == request.header.run
        {
            // The hooks record each turn of this run, which is more exact.
            turn.blobs.remove_directory()?;
        }
    }
    if request.edge == TurnEdge::Start { pending.open_turn(request.header, request.deadline) } else { Ok(()) }
}

/// Opens one turn for the whole of the run `session`, in case its agent has no hooks.
pub(super) fn open_run_turn(config: &ArchiveConfig, host: &str, session: &str, cwd: &str) -> Result<()> {
    if !are_snapshots_enabled(&config.state_dir) || config.is_read_only() {
        return Ok(());
    }
    let header = TurnHeader {
        host: host.into(),
        conversation: None,
        run: Some(session.into()),
        process: process::identify_process(std::process::id() as i32),
        cwd: cwd.into(),
        started: fs::now(),
    };
    PendingTurns::new(&StateDir::open_or_unbound(config)).open_turn(header, f64::MAX)
}

/// Closes the turns that the run `session` has left open. `is_killed` is whether a signal ended its command.
pub(super) fn close_run_turns(config: &ArchiveConfig, session: &str, is_killed: bool) -> Result<()> {
    let (pending, ts) = (PendingTurns::new(&StateDir::open_or_unbound(config)), fs::now());
    for turn in PendingTurns::list_turns(&config.state_dir) {
        let is_whole_run = turn.header.conversation.is_none();
        if turn.header.run.as_deref() != Some(session)
            || !is_whole_run && turn.get_liveness() == Liveness::Alive
        {
            continue;
        }
        // After an orderly exit, an open turn is one that the user interrupted at an unknown time.
        let end = if is_whole_run && !is_killed {
            TurnEnd::Reported { ts, deadline: f64::MAX }
        } else {
            TurnEnd::Noticed { ts: is_killed.then_some(ts) }
        };
        pending.close_turn(&turn, end, WORKER_TIMEOUT)?;
    }
    Ok(())
}

//! Our hooks in Codex's `hooks.json`. Codex runs them only once the user has trusted them, and we
//! leave that to the user.

mod missed_hooks;

use std::path::Path;

use super::Codex;
use super::process::lock::observe_locks;
use super::process::{EXEC_ENTRYPOINT, is_ephemeral_run};
use super::storage::layout::parse_thread_id;
use crate::agents::hook_call::{HookCall, HookEvent, Payload, TURN_START_EVENT, UNSTATED_END_REASON};
use crate::agents::hook_file::{HookFormat, HookSpec};
use crate::agents::traits::{HookIntegration, ProcessProbe};
use crate::platform::process_types::{Liveness, ProcessObservation};

const TRUST_INSTRUCTIONS: &str = "trust them with /hooks in `codex`";
const SPEC: HookSpec = HookSpec {
    file: "hooks.json",
    find_directory: || None,
    format: HookFormat::Settings,
    // `PermissionRequest` is the only record of a wait for approval.
    events: &[
        "SessionStart",
        "PermissionRequest",
        "Stop",
        "Interrupt",
        "SubagentStop",
        "PreCompact",
        "SessionEnd",
        TURN_START_EVENT,
    ],
    turn_start_event: TURN_START_EVENT,
    optional_events: &[],
    retired_events: &[],
    missed_hook_threshold: 1,
    first_hook_delay: Some(10.0),
    // Codex warns at every start if a hook for an end event has a longer timeout.
    timeout: 3,
    trust_instructions: Some(TRUST_INSTRUCTIONS),
    trusts_by_index: true,
    status_line: None,
};

impl HookIntegration for Codex {
    fn spec(&self) -> &'static HookSpec {
        &SPEC
    }

    fn parse_payload(&self, payload: &Payload, call: &mut HookCall) {
        let Some(rollout) = &call.transcript else {
            // Any other thread with no rollout is a side thread of an interactive session.
            if self.find_hook_caller().is_some_and(|(_, caller)| is_ephemeral_run(&caller)) {
                parse_ephemeral_payload(payload, call);
            } else {
                call.turn_edge = None;
            }
            return;
        };
        if rollout.file_name().and_then(|name| parse_thread_id(name.to_str()?)).is_none() {
            return;
        }
        call.event = match payload.hook_event_name.as_str() {
            "SessionStart" => Some(payload.to_start_event()),
            "PermissionRequest" => Some(HookEvent::PermissionRequested),
            // Codex gives the same reason for a quit and for a signal.
            "SessionEnd" if rollout.exists() => Some(HookEvent::Ended { reason: UNSTATED_END_REASON.into() }),
            _ => None,
        };
        call.lock = call
            .event
            .as_ref()
            .and_then(|event| observe_thread_lock(&call.directory, &call.conversation, event));
    }

    fn list_new_conversations(&self, root: &Path, since: f64, _min_count: usize) -> Vec<(String, f64)> {
        Vec::from_iter(missed_hooks::find_newest_thread(root, since))
    }

    fn describe_missed_hooks(&self, since: &str) -> String {
        format!("Codex has skipped the hooks since {since}; {TRUST_INSTRUCTIONS}")
    }
}

/// Adds to `call` what the `payload` of a run with no rollout reports.
fn parse_ephemeral_payload(payload: &Payload, call: &mut HookCall) {
    call.entrypoint = Some(EXEC_ENTRYPOINT.into());
    call.event = match payload.hook_event_name.as_str() {
        "SessionStart" => Some(payload.to_start_event()),
        "Stop" => Some(HookEvent::TurnEndedWithoutTranscript),
        "SessionEnd" => Some(HookEvent::Ended { reason: UNSTATED_END_REASON.into() }),
        _ => None,
    };
}

/// Observes the lock on `thread_id`, and adds the state that `event` reports. Returns `None` if the lock is
/// free.
fn observe_thread_lock(codex_dir: &Path, thread_id: &str, event: &HookEvent) -> Option<ProcessObservation> {
    let mut locks = observe_locks(codex_dir)?.into_iter();
    let lock = locks.find(|lock| lock.conversation == thread_id && lock.liveness != Liveness::Dead)?;
    Some(ProcessObservation {
        status: matches!(event, HookEvent::Ended { .. }).then(|| ProcessObservation::CLOSED.into()),
        waiting_for: matches!(event, HookEvent::PermissionRequested).then(|| "approval".into()),
        updated: Some(lock.observed_at),
        ..lock
    })
}

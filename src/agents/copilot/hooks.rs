//! Our file in Copilot's `hooks/`. With Claude Code's event names, Copilot sends payloads in that shape too.

use std::path::Path;

use super::Copilot;
use super::process::get_entrypoint;
use super::storage::get_transcript_path;
use crate::agents::hook_call::{HookCall, HookEvent, Payload, TURN_START_EVENT, UNSTATED_END_REASON};
use crate::agents::hook_file::{HookFormat, HookSpec};
use crate::agents::registry::Agent;
use crate::agents::traits::{HookIntegration, ProcessProbe};
use crate::agents::transcript_scan;
use crate::platform::fs;

const SPEC: HookSpec = HookSpec {
    file: "hooks/xa-archive.json",
    format: HookFormat::Dedicated,
    events: &["SessionStart", TURN_START_EVENT, "Stop", "SessionEnd"],
    // A fork has a transcript before its first hook.
    missed_hook_threshold: 2,
    first_hook_delay: Some(10.0),
    ..HookSpec::MINIMAL
};

impl HookIntegration for Copilot {
    fn spec(&self) -> &'static HookSpec {
        &SPEC
    }

    fn parse_payload(&self, payload: &Payload, call: &mut HookCall) {
        // A subagent has an id but no directory, and so has a VS Code chat, which runs the same hooks.
        let transcript = get_transcript_path(&call.directory, &call.conversation);
        call.transcript = transcript.filter(|path| fs::get_parent_dir(path).is_dir());
        if call.transcript.is_none() {
            call.turn_edge = None;
            return;
        }
        call.entrypoint = self.find_hook_caller().map(|(_, cli)| get_entrypoint(&cli).into());
        call.ends_process = true;
        call.event = match payload.hook_event_name.as_str() {
            "SessionStart" => Some(payload.to_start_event()),
            TURN_START_EVENT => Some(HookEvent::Continued),
            // The reason is `complete` also after a signal, and `user_exit` also for a lost terminal.
            "SessionEnd" => Some(HookEvent::Ended { reason: UNSTATED_END_REASON.into() }),
            _ => None,
        };
    }

    fn list_new_conversations(&self, root: &Path, since: f64, min_count: usize) -> Vec<(String, f64)> {
        transcript_scan::list_new_conversations(Agent::Copilot, root, since, min_count)
    }

    fn describe_missed_hooks(&self, since: &str) -> String {
        format!("Copilot CLI has not run the hooks since {since}; check its `disableAllHooks` setting")
    }
}

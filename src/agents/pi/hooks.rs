//! Our extension for pi, which has no shell hooks. It converts pi's events to hook calls.

use std::path::Path;

use super::Pi;
use crate::agents::hook_call::{HookCall, HookEvent, Payload, TURN_START_EVENT, UNSTATED_END_REASON};
use crate::agents::hook_file::{HookFormat, HookSpec};
use crate::agents::registry::Agent;
use crate::agents::traits::{EndReason, HookIntegration};
use crate::agents::transcript_scan;

const SWITCH_REASON: &str = "switch";
const SPEC: HookSpec = HookSpec {
    file: "extensions/xa-archive.js",
    format: HookFormat::Script(include_str!("extension.js")),
    events: &["SessionStart", TURN_START_EVENT, "Stop", "SessionEnd"],
    // One conversation may have been started with `--no-extensions`.
    missed_hook_threshold: 2,
    first_hook_delay: Some(10.0),
    ..HookSpec::MINIMAL
};

impl HookIntegration for Pi {
    fn spec(&self) -> &'static HookSpec {
        &SPEC
    }

    fn parse_payload(&self, payload: &Payload, call: &mut HookCall) {
        call.entrypoint = payload.entrypoint.get_str().map(Into::into);
        call.event = match (payload.hook_event_name.as_str(), payload.reason.as_str()) {
            ("SessionStart", _) => Some(payload.to_start_event()),
            // pi gives the same reason for a quit and for a signal.
            ("SessionEnd", "quit") => Some(HookEvent::Ended { reason: UNSTATED_END_REASON.into() }),
            ("SessionEnd", "new" | "resume" | "fork") => {
                Some(HookEvent::Ended { reason: SWITCH_REASON.into() })
            }
            _ => None,
        };
    }

    fn classify_end_reason(&self, reason: &str) -> Option<EndReason> {
        (reason == SWITCH_REASON).then_some(EndReason::ConversationSwitch)
    }

    fn list_new_conversations(&self, root: &Path, since: f64, min_count: usize) -> Vec<(String, f64)> {
        transcript_scan::list_new_conversations(Agent::Pi, root, since, min_count)
    }

    fn describe_missed_hooks(&self, since: &str) -> String {
        format!(
            "pi has not run the extension since {since}; check for `--no-extensions`, and see `pi config`"
        )
    }
}

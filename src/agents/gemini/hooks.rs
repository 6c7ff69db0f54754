//! Our hooks in Gemini's `settings.json`. They have Claude Code's shape, with other names for a turn's events.

use std::path::Path;

use super::Gemini;
use super::process::get_entrypoint;
use super::storage::{iter_chat_directories, read_session_id};
use crate::agents::hook_call::{HookCall, HookEvent, Payload, TurnEdge, UNSTATED_END_REASON};
use crate::agents::hook_file::{HookFile, HookFormat, HookSpec};
use crate::agents::registry::Agent;
use crate::agents::traits::{EndReason, HookIntegration, ProcessProbe};
use crate::agents::transcript_scan;

const TURN_START: &str = "BeforeAgent";
const TURN_END: &str = "AfterAgent";
const CLEAR_REASON: &str = "clear";
const SPEC: HookSpec = HookSpec {
    file: "settings.json",
    format: HookFormat::SettingsWithComments,
    events: &["SessionStart", TURN_START, TURN_END, "SessionEnd"],
    turn_start_event: TURN_START,
    // One conversation may have been in a directory that is not trusted.
    missed_hook_threshold: 2,
    first_hook_delay: Some(10.0),
    // In milliseconds.
    timeout: 2000,
    ..HookSpec::MINIMAL
};

impl HookIntegration for Gemini {
    fn spec(&self) -> &'static HookSpec {
        &SPEC
    }

    fn parse_payload(&self, payload: &Payload, call: &mut HookCall) {
        call.entrypoint = self.find_hook_caller().map(|(_, cli)| get_entrypoint(&cli).into());
        match payload.hook_event_name.as_str() {
            "SessionStart" => call.event = Some(payload.to_start_event()),
            // `/resume` changes the conversation with no other event.
            TURN_START => (call.event, call.turn_edge) = (Some(HookEvent::Continued), Some(TurnEdge::Start)),
            TURN_END => call.turn_edge = Some(TurnEdge::End),
            "SessionEnd" => {
                // The reason is `exit` for a quit, a signal and an API error alike.
                call.ends_process = payload.reason.as_str() != CLEAR_REASON;
                let reason = if call.ends_process { UNSTATED_END_REASON } else { CLEAR_REASON };
                call.event = Some(HookEvent::Ended { reason: reason.into() });
            }
            _ => {}
        }
    }

    fn classify_end_reason(&self, reason: &str) -> Option<EndReason> {
        (reason == CLEAR_REASON).then_some(EndReason::ConversationSwitch)
    }

    fn find_blocking_setting(&self, file: &HookFile, _project: Option<&Path>) -> Option<String> {
        let is_disabled = file.json.get("hooksConfig").is_some_and(|config| config["enabled"] == false);
        is_disabled.then(|| format!("`hooksConfig.enabled` is false in {}", file.path.display()))
    }

    fn list_new_conversations(&self, root: &Path, since: f64, min_count: usize) -> Vec<(String, f64)> {
        let directories = iter_chat_directories(root);
        let transcripts =
            transcript_scan::list_new_transcripts(Agent::Gemini, root, directories, since, min_count);
        transcripts.filter_map(|(_, path, started)| Some((read_session_id(&path)?, started))).collect()
    }

    fn describe_missed_hooks(&self, since: &str) -> String {
        format!(
            "Gemini CLI has not run the hooks since {since}; see its `/hooks`, and check that it trusts the project"
        )
    }
}

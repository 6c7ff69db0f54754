//! Claude Code's hooks: parses their JSON payload and environment, and diagnoses their installation.

pub mod installs;
pub mod policy;
pub mod settings;
mod status_line;

use std::env;
use std::path::Path;

use self::policy::Policy;
use self::settings::{HOOKS, MIN_CLI_VERSION, RETIRED_EVENT, RETIRED_EVENT_SINCE};
use super::Claude;
use crate::agents::hook_call::{HookCall, HookEvent, Payload};
use crate::agents::hook_file::{HookFile, HookSpec, RUN_SETUP};
use crate::agents::registry::Agent;
use crate::agents::traits::{EndReason, HookIntegration};
use crate::agents::transcript_scan;

impl HookIntegration for Claude {
    fn spec(&self) -> &'static HookSpec {
        &HOOKS
    }

    fn parse_payload(&self, payload: &Payload, call: &mut HookCall) {
        call.event = match payload.hook_event_name.as_str() {
            "SessionStart" => Some(payload.to_start_event()),
            "SessionEnd" => {
                Some(HookEvent::Ended { reason: payload.reason.get_str().unwrap_or("other").into() })
            }
            "Stop" if call.transcript.as_ref().is_some_and(|path| !path.exists()) => {
                Some(HookEvent::TurnEndedWithoutTranscript)
            }
            _ => None,
        };
        let get_variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        call.url =
            get_variable("CLAUDE_CODE_BRIDGE_SESSION_ID").map(|id| format!("https://claude.ai/code/{id}"));
        call.entrypoint = get_variable("CLAUDE_CODE_ENTRYPOINT");
    }

    fn classify_end_reason(&self, reason: &str) -> Option<EndReason> {
        match reason {
            "prompt_input_exit" | "logout" => Some(EndReason::UserQuit),
            "clear" | "resume" => Some(EndReason::ConversationSwitch),
            _ => None,
        }
    }

    fn find_install_obstacle(&self, file: &HookFile, root: &Path) -> Option<String> {
        if let Some(cli) = installs::find_oldest(root).filter(|cli| cli.version < MIN_CLI_VERSION) {
            return Some(format!(
                "{cli} would ignore its settings, deny rules included, if they held our hooks; update it, or use `ingest --watch`"
            ));
        }
        let policy = Policy::from_file(file, None);
        // Server-managed settings are only a cache, which the next session may replace.
        if policy.is_blocked_by_server() { None } else { policy.describe_hook_blocker() }
    }

    fn find_blocking_setting(&self, file: &HookFile, project: Option<&Path>) -> Option<String> {
        Policy::from_file(file, project).describe_hook_blocker()
    }

    /// A CLI that does not know one of our events ignores the whole file.
    fn find_incompatible_install(&self, file: &HookFile, root: &Path) -> Option<String> {
        let cli = installs::find_oldest(root)?;
        let (event, remedy) = if cli.version < MIN_CLI_VERSION {
            ("SessionEnd", "update it, or run `xa-archive setup --remove`")
        } else if cli.version < RETIRED_EVENT_SINCE && file.find_hook(RETIRED_EVENT).is_some() {
            (RETIRED_EVENT, RUN_SETUP)
        } else {
            return None;
        };
        let path = file.path.display();
        Some(format!("the `{event}` hook makes {cli} ignore {path}, deny rules included; {remedy}"))
    }

    fn describe_hazard(&self, file: &HookFile) -> Option<String> {
        file.find_hook(RETIRED_EVENT)?;
        let path = file.path.display();
        Some(format!(
            "the `{RETIRED_EVENT}` hook makes Claude Code before 2.1.78 ignore {path}, deny rules included; {RUN_SETUP}"
        ))
    }

    fn list_new_conversations(&self, root: &Path, since: f64, min_count: usize) -> Vec<(String, f64)> {
        transcript_scan::list_new_conversations(Agent::Claude, root, since, min_count)
    }

    fn describe_missed_hooks(&self, since: &str) -> String {
        format!(
            "conversations have begun since {since} and no hook has run; look for a settings error in Claude Code's `/doctor`"
        )
    }
}

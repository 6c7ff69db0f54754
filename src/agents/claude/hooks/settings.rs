//! Our hooks in Claude Code's `settings.json`.

use super::installs::Version;
use crate::agents::hook_call::TURN_START_EVENT;
use crate::agents::hook_file::{HookFormat, HookSpec};

pub const HOOKS: HookSpec = HookSpec {
    file: "settings.json",
    find_directory: || None,
    format: HookFormat::Settings,
    // Before 2.1.101, Claude Code ignores a whole settings file that names an event it does not know,
    // deny rules included. So no event may be added here that `MIN_CLI_VERSION` lacks.
    events: &[
        "SessionStart",
        "SessionEnd",
        "Stop",
        "SubagentStop",
        "PreCompact",
        FALLBACK_EVENT,
        TURN_START_EVENT,
    ],
    turn_start_event: TURN_START_EVENT,
    optional_events: &[FALLBACK_EVENT],
    retired_events: &[RETIRED_EVENT],
    // One conversation with no hook may be a `--bare` run.
    missed_hook_threshold: 2,
    first_hook_delay: None,
    timeout: 5,
    trust_instructions: None,
    trusts_by_index: false,
    status_line: Some(super::status_line::SPEC),
};
/// The first version that knows `SessionEnd`, the newest of our events.
pub const MIN_CLI_VERSION: Version = [1, 0, 85];
/// Triggers mirroring for a turn that ends with no `Stop`, as on an API error. Recording works without it.
const FALLBACK_EVENT: &str = "Notification";
/// Release 0.1.0 wrote a hook for this event, which older CLIs do not know.
pub const RETIRED_EVENT: &str = "StopFailure";
pub const RETIRED_EVENT_SINCE: Version = [2, 1, 78];

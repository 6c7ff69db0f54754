//! Detects that a command has been approved, which no hook reports.

use crate::lifecycle::pane_signals::keep_alphanumerics;
use crate::model::tool_call::ToolCall;
use crate::platform::process;
use crate::platform::process_types::ProcessObservation;

/// A process's start time is computed from the boot time, which is in whole seconds.
const CLOCK_TOLERANCE_SECONDS: f64 = 1.5;

/// Whether the holder of `lock` has started the command of `call` since it asked for approval.
pub fn has_started_command(lock: &ProcessObservation, call: Option<&ToolCall>) -> bool {
    let command = call.and_then(|call| call.command.as_deref()).map(keep_alphanumerics);
    let Some(command) = command.filter(|command| !command.is_empty()) else { return false };
    process::iter_process_tree(lock.pid).skip(1).any(|(_, descendant)| {
        // A shell has the command as an argument, unless it has replaced itself with a part of the command.
        let arguments = keep_alphanumerics(&descendant.argv.concat());
        Some(descendant.started + CLOCK_TOLERANCE_SECONDS) >= lock.updated
            && !arguments.is_empty()
            && (arguments.ends_with(&command) || command.contains(&arguments))
    })
}

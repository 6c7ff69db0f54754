//! Identifies the CLI process that called a hook.

use crate::agents::registry::Agent;
use crate::platform::process::{self, ProcessInfo};
use crate::platform::process_types::ProcessId;
use crate::util::json::to_compact_json;

/// The CLI process that called the hook.
pub struct CliProcess {
    pub id: ProcessId,
    pub info: ProcessInfo,
}

pub fn find_calling_cli(agent: Agent) -> Option<CliProcess> {
    let (pid, info) = agent.process().find_hook_caller()?;
    Some(CliProcess { id: process::identify_process(pid)?, info })
}

/// Hashes `process`, or else `conversation`, to a session id, so that all hooks of a process agree without a
/// lookup.
pub fn derive_session_id(process: Option<&ProcessId>, conversation: &str) -> String {
    let identity = process.map_or_else(|| conversation.to_owned(), to_compact_json);
    blake3::hash(identity.as_bytes()).to_hex()[..12].into()
}

/// Whether `cli` is the outermost CLI under process `ancestor_pid`, and not one that another CLI ran as a tool.
pub fn is_main_cli(cli: &CliProcess, ancestor_pid: i32) -> bool {
    for (pid, ancestor) in process::iter_ancestors(cli.id.pid) {
        if is_outer_cli(&ancestor, &cli.info) {
            return false;
        }
        if pid == ancestor_pid {
            return true;
        }
    }
    false
}

/// Whether `ancestor` is another CLI that ran `cli`. A wrapper script may be named `claude` too, but it starts
/// the CLI immediately.
fn is_outer_cli(ancestor: &ProcessInfo, cli: &ProcessInfo) -> bool {
    Agent::from_process(ancestor).is_some_and(|agent| !agent.process().is_launcher(ancestor))
        && cli.started - ancestor.started > 0.25
}

#[cfg(test)]
mod tests {
    use super::{ProcessInfo, is_outer_cli};

    fn make_process(argv: &[&str], started: f64) -> ProcessInfo {
        let argv = argv.iter().map(|word| word.to_string()).collect();
        ProcessInfo { start: String::new(), started, parent: 1, has_terminal: false, argv }
    }

    #[test]
    fn wrapper_is_not_outer_cli_when_start_times_cross_second_boundary() {
        // Linux counts hundredths of a second, and macOS millionths.
        for (wrapper, inner) in [(100.99, 101.01), (100.998_731, 101.002_114)] {
            let cli = make_process(&["claude"], inner);
            assert!(!is_outer_cli(&make_process(&["sh", "/usr/local/bin/claude"], wrapper), &cli));
            assert!(is_outer_cli(&make_process(&["claude"], wrapper - 0.5), &cli));
        }
    }
}

//! Recognizes Codex's processes.

pub mod lock;

use std::path::Path;

use super::Codex;
use crate::agents::traits::{HeadlessMode, ProcessProbe};
use crate::platform::process::ProcessInfo;
use crate::platform::process_types::ProcessObservation;

/// The `originator` that `codex exec` writes to its rollout.
pub const EXEC_ENTRYPOINT: &str = "codex_exec";

impl ProcessProbe for Codex {
    fn is_agent_process(&self, process: &ProcessInfo) -> bool {
        is_codex(process)
    }

    /// The launcher is npm's script, which runs under Node or Bun.
    fn is_launcher(&self, process: &ProcessInfo) -> bool {
        process.is_javascript_runtime()
    }

    /// A daemon is not one session: it has the environment of whichever terminal started it.
    fn is_single_session(&self, caller: Option<&ProcessInfo>) -> bool {
        caller.is_some_and(|process| !is_daemon(process))
    }

    fn observe_locks(&self, root: &Path) -> Option<Vec<ProcessObservation>> {
        lock::observe_locks(root)
    }

    fn classify_entrypoint(&self, entrypoint: &str) -> Option<HeadlessMode> {
        (entrypoint == EXEC_ENTRYPOINT).then_some(HeadlessMode::SinglePrompt)
    }

    fn shows_permission_dialog(&self, screen: &str) -> bool {
        let last_line = screen.trim_end().lines().last().unwrap_or_default();
        screen.contains("1. Yes, ") && last_line.contains("to confirm or")
    }
}

/// Whether `process` is the Codex binary, or npm's wrapper script.
pub fn is_codex(process: &ProcessInfo) -> bool {
    let mut names = process.argv.iter().take(2).filter_map(|argument| argument.rsplit('/').next());
    names.any(|name| {
        matches!(name, "codex" | "codex.js") || name.starts_with("codex-") && name.contains("64-")
    })
}

/// Whether `process` is a Codex server, which hosts many threads and outlives its terminal and editor
/// clients.
pub fn is_daemon(process: &ProcessInfo) -> bool {
    let is_server_subcommand = |argument: &String| matches!(argument.as_str(), "app-server" | "mcp-server");
    is_codex(process) && process.argv.iter().any(is_server_subcommand)
}

/// Whether `process` is `codex exec --ephemeral`, which writes no rollout.
pub fn is_ephemeral_run(process: &ProcessInfo) -> bool {
    let has_argument =
        |names: &[&str]| process.argv.iter().any(|argument| names.contains(&argument.as_str()));
    has_argument(&["exec", "e"]) && has_argument(&["--ephemeral"])
}

//! Recognizes Claude Code's processes by their command line and environment.

mod process_files;
pub mod screen;

use std::path::Path;

use super::Claude;
use crate::agents::traits::{HeadlessMode, ProcessProbe};
use crate::model::api_error::ApiError;
use crate::model::reported_status::ReportedStatus;
use crate::platform::process::{self, ProcessInfo};
use crate::platform::process_types::ProcessObservation;

/// The variables that Claude Code sets for the commands that it runs. A CLI that inherits them acts as part
/// of that session, and writes no prompt history.
pub const SESSION_VARIABLES: [&str; 9] = [
    "CLAUDECODE",
    "CLAUDE_CODE_BRIDGE_SESSION_ID",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
];

impl ProcessProbe for Claude {
    fn is_agent_process(&self, process: &ProcessInfo) -> bool {
        is_claude(process)
    }

    /// Older versions do not set `CLAUDE_PID`, and put a shell in between.
    fn find_hook_caller(&self) -> Option<(i32, ProcessInfo)> {
        match std::env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok()) {
            Some(pid) => process::iter_ancestors(pid).next(),
            None => {
                let ancestors = process::iter_ancestors(std::os::unix::process::parent_id() as i32);
                ancestors.take(3).find(|(_, ancestor)| is_claude(ancestor))
            }
        }
    }

    fn read_process_files(&self, root: &Path) -> Vec<(ProcessObservation, ReportedStatus)> {
        process_files::read_process_files(root)
    }

    fn classify_entrypoint(&self, entrypoint: &str) -> Option<HeadlessMode> {
        match entrypoint {
            "sdk-cli" => Some(HeadlessMode::SinglePrompt),
            _ if is_headless(entrypoint) => Some(HeadlessMode::Programmatic),
            _ => None,
        }
    }

    fn shows_permission_dialog(&self, screen: &str) -> bool {
        screen::shows_permission_dialog(screen)
    }

    fn find_retried_error(&self, screen: &str) -> Option<ApiError> {
        screen::find_retried_error(screen)
    }
}

/// Whether `entrypoint` means that a program drives the CLI, by `-p` or an SDK, with no terminal interface.
pub fn is_headless(entrypoint: &str) -> bool {
    entrypoint.starts_with("sdk-") || entrypoint == "claude-code-github-action"
}

/// Whether `process` is the native binary, the script under Node, or has a title such as `claude bg-spare`.
pub fn is_claude(process: &ProcessInfo) -> bool {
    let has_title = process.argv.first().is_some_and(|first| first.starts_with("claude "));
    has_title
        || process.argv.iter().take(2).any(|argument| {
            argument.rsplit('/').next().is_some_and(|name| matches!(name, "claude" | "claude.exe"))
                || argument.contains("/claude/versions/")
                || argument.contains("/claude-code/")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn background_worker_is_recognized_by_process_title() {
        let is_cli = |argv: &[&str]| {
            is_claude(&ProcessInfo {
                argv: argv.iter().map(|argument| argument.to_string()).collect(),
                ..ProcessInfo::default()
            })
        };
        assert!(is_cli(&["claude bg-spare", "--bg-spare"]));
        assert!(!is_cli(&["echo", "claude bg-spare"]));
        assert!(!is_cli(&["/Users/a/claude notes/serve"]));
    }
}

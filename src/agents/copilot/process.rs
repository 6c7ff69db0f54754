//! Recognizes Copilot's processes, and observes the lock that each holds on its open conversations.

use std::path::Path;

use super::Copilot;
use super::storage::SESSIONS;
use crate::agents::lock_files::observe_lock_files;
use crate::agents::traits::{HeadlessMode, ProcessProbe};
use crate::platform::fs;
use crate::platform::process::ProcessInfo;
use crate::platform::process_types::{Liveness, ProcessObservation};

const PROMPT_ENTRYPOINT: &str = "copilot-prompt";

impl ProcessProbe for Copilot {
    fn is_agent_process(&self, process: &ProcessInfo) -> bool {
        process.get_program_name() == Some("copilot")
    }

    fn is_launcher(&self, process: &ProcessInfo) -> bool {
        process.is_javascript_runtime()
    }

    fn is_single_session(&self, caller: Option<&ProcessInfo>) -> bool {
        caller.is_some_and(|process| !is_server(process))
    }

    /// A lock file also stays after an orderly exit, if its conversation was not the one on screen. So one that
    /// is not held is no evidence of a kill, and is left out.
    fn observe_locks(&self, root: &Path) -> Option<Vec<ProcessObservation>> {
        let mut files = Vec::new();
        for directory in std::fs::read_dir(root.join(SESSIONS)).ok()?.flatten() {
            for entry in fs::iter_dir_entries(&directory.path()) {
                if entry
                    .file_name()
                    .to_str()
                    .is_some_and(|name| name.strip_circumfix("inuse.", ".hold").is_some())
                {
                    files.push((directory.file_name().to_string_lossy().into(), entry.path()));
                }
            }
        }
        let mut locks = observe_lock_files(&files, root, is_server);
        locks.retain(|lock| lock.liveness != Liveness::Dead);
        // Each process has a lock file of its own, and only one for each conversation can be reported.
        locks.sort_by_key(|lock| {
            (lock.conversation.clone(), lock.liveness != Liveness::Alive, lock.started.to_bits())
        });
        locks.dedup_by(|later, first| later.conversation == first.conversation);
        Some(locks)
    }

    fn classify_entrypoint(&self, entrypoint: &str) -> Option<HeadlessMode> {
        (entrypoint == PROMPT_ENTRYPOINT).then_some(HeadlessMode::SinglePrompt)
    }
}

/// Names how `cli` was launched. No transcript records that.
pub fn get_entrypoint(cli: &ProcessInfo) -> &'static str {
    if cli.has_option(&["-p", "--prompt"]) { PROMPT_ENTRYPOINT } else { "copilot-tui" }
}

/// Whether `process` hosts conversations for an editor or an SDK.
fn is_server(process: &ProcessInfo) -> bool {
    process.has_option(&["--server", "--headless", "--acp"])
}

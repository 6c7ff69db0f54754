//! Recognizes Gemini's processes. It keeps no lock or process file, so only hooks show that it is running.

use super::Gemini;
use crate::agents::traits::{HeadlessMode, ProcessProbe};
use crate::platform::process::ProcessInfo;

const PROMPT_ENTRYPOINT: &str = "gemini-prompt";

impl ProcessProbe for Gemini {
    fn is_agent_process(&self, process: &ProcessInfo) -> bool {
        matches!(process.get_program_name(), Some("gemini" | "gemini.js"))
    }

    /// The command starts itself again with a larger heap, and waits for that child.
    fn is_launcher(&self, process: &ProcessInfo) -> bool {
        !process.has_option(&["--max-old-space-size"])
    }

    fn is_single_session(&self, caller: Option<&ProcessInfo>) -> bool {
        caller.is_some_and(|process| !process.has_option(&["--acp", "--experimental-acp"]))
    }

    fn classify_entrypoint(&self, entrypoint: &str) -> Option<HeadlessMode> {
        (entrypoint == PROMPT_ENTRYPOINT).then_some(HeadlessMode::SinglePrompt)
    }
}

/// Names how `cli` was launched. No transcript records that.
pub fn get_entrypoint(cli: &ProcessInfo) -> &'static str {
    if cli.has_option(&["-p", "--prompt"]) { PROMPT_ENTRYPOINT } else { "gemini-tui" }
}

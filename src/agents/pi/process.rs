//! Recognizes pi's processes. It keeps no lock or process file, so only our extension shows that it is running.

use super::Pi;
use crate::agents::traits::{HeadlessMode, ProcessProbe};
use crate::platform::process::ProcessInfo;

impl ProcessProbe for Pi {
    /// Once started, pi replaces its command line with its name.
    fn is_agent_process(&self, process: &ProcessInfo) -> bool {
        matches!(process.get_program_name(), Some("pi" | "pi-rpc"))
    }

    fn classify_entrypoint(&self, entrypoint: &str) -> Option<HeadlessMode> {
        match entrypoint {
            "pi-print" | "pi-json" => Some(HeadlessMode::SinglePrompt),
            "pi-rpc" => Some(HeadlessMode::Programmatic),
            _ => None,
        }
    }
}

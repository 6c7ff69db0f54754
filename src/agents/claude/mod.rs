//! Claude Code.

#[cfg(test)]
mod fixture;
mod hooks;
mod parser;
mod process;
mod restore;
pub mod storage;

pub use self::parser::user_text::parse_parts as parse_user_text;
use self::storage::layout::{ALLOWLIST, HISTORY, PROJECTS};
use super::profile::Profile;
use super::traits::AgentDefinition;

const SPEAKER: &str = "Claude";

struct Claude;

pub static DEFINITION: AgentDefinition = AgentDefinition {
    profile: Profile {
        name: "Claude Code",
        default_directory: ".claude",
        directory_variable: "CLAUDE_CONFIG_DIR",
        directory_option: Some("--claude-dir"),
        mirror_prefix: "",
        allowlist: &ALLOWLIST,
        transcript_directories: &[PROJECTS],
        projects_directory: Some(PROJECTS),
        history_files: &[HISTORY],
        watched_directories: &[("", false), ("sessions", false), (PROJECTS, true)],
        shell_tools: &[parser::tools::SHELL],
        question_tools: &["AskUserQuestion"],
        session_variables: &process::SESSION_VARIABLES,
        pane_markers: process::screen::PANE_MARKERS,
        resume_command: ["claude", "--resume"],
        // Claude Code attaches a file that is mentioned with `@`, and stores its text in the transcript.
        file_mention: "@",
        ..Profile::MINIMAL
    },
    storage: &Claude,
    parser: &Claude,
    restorer: &Claude,
    hooks: Some(&Claude),
    process: &Claude,
    #[cfg(test)]
    fixture: &Claude,
};

//! The pi coding agent. It keeps one append-only JSONL file for each conversation, whose entries form a tree.

#[cfg(test)]
mod fixture;
mod hooks;
mod parser;
mod process;
mod restore;
mod storage;

use self::storage::SESSIONS;
use super::profile::{PaneMarkers, Profile};
use super::traits::AgentDefinition;

struct Pi;

pub static DEFINITION: AgentDefinition = AgentDefinition {
    profile: Profile {
        name: "pi",
        default_directory: ".pi/agent",
        directory_variable: "PI_CODING_AGENT_DIR",
        mirror_prefix: "pi/",
        allowlist: &[SESSIONS],
        copies_only_known_files: true,
        transcript_directories: &[SESSIONS],
        projects_directory: Some(SESSIONS),
        watched_directories: &[(SESSIONS, true)],
        shell_tools: &parser::SHELL_TOOLS,
        session_variables: &["PI_CODING_AGENT", "PI_SESSION_ID", "PI_SESSION_FILE"],
        pane_markers: PaneMarkers {
            exit_banner: Some(("To resume this session: pi ", "--session ")),
            ..PaneMarkers::NONE
        },
        resume_command: ["pi", "--session"],
        // Given the id of another project's conversation, pi offers only to fork it.
        resumes_by_path: true,
        resumes_in_recorded_directory: true,
        ..Profile::MINIMAL
    },
    storage: &Pi,
    parser: &Pi,
    restorer: &Pi,
    hooks: Some(&Pi),
    process: &Pi,
    #[cfg(test)]
    fixture: &Pi,
};

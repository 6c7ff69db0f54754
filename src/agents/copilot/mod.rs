//! GitHub Copilot CLI. It keeps a directory for each conversation, with a JSONL file of events.

#[cfg(test)]
mod fixture;
mod hooks;
mod parser;
mod process;
mod restore;
mod storage;

use self::storage::SESSIONS;
use super::profile::Profile;
use super::traits::AgentDefinition;

struct Copilot;

pub static DEFINITION: AgentDefinition = AgentDefinition {
    profile: Profile {
        name: "Copilot CLI",
        default_directory: ".copilot",
        directory_variable: "COPILOT_HOME",
        mirror_prefix: "copilot/",
        allowlist: &[SESSIONS],
        copies_only_known_files: true,
        transcript_directories: &[SESSIONS],
        watched_directories: &[(SESSIONS, true)],
        shell_tools: &parser::SHELL_TOOLS,
        question_tools: &[parser::QUESTION_TOOL],
        session_variables: &["COPILOT_AGENT_SESSION_ID"],
        resume_command: ["copilot", "--resume"],
        resumes_in_recorded_directory: true,
        prompt_option: Some("--interactive"),
        ..Profile::MINIMAL
    },
    storage: &Copilot,
    parser: &Copilot,
    restorer: &Copilot,
    hooks: Some(&Copilot),
    process: &Copilot,
    #[cfg(test)]
    fixture: &Copilot,
};

//! Gemini CLI. It keeps a JSONL file for each conversation, in which a later record can replace an earlier one.
//! Older versions kept one indented JSON document instead, and rewrote it after each message.

#[cfg(test)]
mod fixture;
mod hooks;
mod parser;
mod process;
mod projects;
mod restore;
mod storage;

use self::storage::PROJECTS;
use super::profile::{PaneMarkers, Profile};
use super::traits::AgentDefinition;

struct Gemini;

pub static DEFINITION: AgentDefinition = AgentDefinition {
    profile: Profile {
        name: "Gemini CLI",
        default_directory: ".gemini",
        directory_variable: "GEMINI_CLI_HOME",
        name_below_variable: Some(".gemini"),
        mirror_prefix: "gemini/",
        allowlist: &[PROJECTS],
        copies_only_known_files: true,
        transcript_directories: &[PROJECTS],
        projects_directory: Some(PROJECTS),
        project_marker: Some(projects::MARKER),
        abbreviated_id_len: Some(storage::SHORT_ID_LEN),
        watched_directories: &[(PROJECTS, true)],
        replaces_records: true,
        omits_headless_errors: true,
        shell_tools: &[parser::SHELL_TOOL],
        question_tools: &[parser::QUESTION_TOOL],
        session_variables: &["GEMINI_CLI", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_SESSION_ID"],
        pane_markers: PaneMarkers {
            exit_banner: Some(("To resume this session: gemini ", "--resume ")),
            ..PaneMarkers::NONE
        },
        resume_command: ["gemini", "--resume"],
        prompt_option: Some("--prompt-interactive"),
        // Neither its tool for files nor a mention in the first prompt reads outside the project.
        file_mention: "the output of the shell command cat ",
        ..Profile::MINIMAL
    },
    storage: &Gemini,
    parser: &Gemini,
    restorer: &Gemini,
    hooks: Some(&Gemini),
    process: &Gemini,
    #[cfg(test)]
    fixture: &Gemini,
};

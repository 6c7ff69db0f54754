//! Codex CLI. It calls a conversation a thread, and a transcript a rollout.

#[cfg(test)]
mod fixture;
mod hooks;
mod parser;
mod process;
mod restore;
mod storage;

use self::storage::layout::{ARCHIVED, HISTORY, SESSIONS, THREAD_NAMES};
use super::profile::{PaneMarkers, Profile};
use super::traits::AgentDefinition;

struct Codex;

pub static DEFINITION: AgentDefinition = AgentDefinition {
    profile: Profile {
        name: "Codex",
        default_directory: ".codex",
        directory_variable: "CODEX_HOME",
        directory_option: Some("--codex-dir"),
        mirror_prefix: "codex/",
        allowlist: &[SESSIONS, ARCHIVED, HISTORY, THREAD_NAMES],
        transcript_directories: &[SESSIONS, ARCHIVED],
        history_files: &[HISTORY, THREAD_NAMES],
        watched_directories: &[(SESSIONS, true)],
        compresses_transcripts: true,
        uses_byte_offsets: true,
        shell_tools: &parser::tools::SHELL_TOOLS,
        question_tools: &["request_user_input"],
        session_variables: &["CODEX_THREAD_ID"],
        pane_markers: PaneMarkers {
            trust_questions: &["Trust this folder? Codex", "Do you trust the contents of this directory?"],
            ..PaneMarkers::NONE
        },
        resume_command: ["codex", "resume"],
        ..Profile::MINIMAL
    },
    storage: &Codex,
    parser: &Codex,
    restorer: &Codex,
    hooks: Some(&Codex),
    process: &Codex,
    #[cfg(test)]
    fixture: &Codex,
};

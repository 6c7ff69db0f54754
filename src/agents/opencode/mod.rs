//! OpenCode 1.x and 2.x. It keeps its conversations, and its API keys, in one SQLite database.

mod database;
#[cfg(test)]
mod fixture;
mod hooks;
mod import;
mod parser;
mod process;

use std::path::Path;

use super::profile::Profile;
use super::traits::{AgentDefinition, Database, Restorer, Storage};

struct OpenCode;

pub static DEFINITION: AgentDefinition = AgentDefinition {
    profile: Profile {
        name: "OpenCode",
        default_directory: ".local/share/opencode",
        directory_variable: "XDG_DATA_HOME",
        name_below_variable: Some("opencode"),
        mirror_prefix: "opencode/",
        watched_directories: &[("", false)],
        replaces_records: true,
        runs_turns_in_server: true,
        shell_tools: &parser::SHELL_TOOLS,
        question_tools: &["question"],
        session_variables: &["OPENCODE_SESSION_ID"],
        resume_command: ["opencode", "--session"],
        resumes_in_recorded_directory: true,
        prompt_option: Some("--prompt"),
        ..Profile::MINIMAL
    },
    storage: &OpenCode,
    parser: &OpenCode,
    restorer: &OpenCode,
    hooks: Some(&OpenCode),
    process: &OpenCode,
    #[cfg(test)]
    fixture: &OpenCode,
};

impl Storage for OpenCode {
    fn is_agent_directory(&self, directory: &Path) -> bool {
        self.get_path(directory).is_file()
    }

    fn database(&self) -> Option<&dyn Database> {
        Some(self)
    }
}

impl Restorer for OpenCode {}

//! The list of supported agents.

use std::ffi::OsString;
use std::path::Path;

use super::profile::Profile;
use super::traits::{AgentDefinition, HookIntegration, ProcessProbe, Restorer, Storage, TranscriptParser};
use crate::platform::process::ProcessInfo;
use crate::util::command::Argument::{Literal, Operand};
use crate::util::command::{format_command, is_option_like};
use crate::util::vocabulary;

macro_rules! register_agents {
    ($($variant:ident => $module:ident,)*) => {
        vocabulary! {
            /// The coding agent that held a conversation.
            Agent { $($variant,)* }
        }

        impl Agent {
            pub const ALL: [Self; <Self as strum::VariantNames>::VARIANTS.len()] =
                [$(Self::$variant,)*];

            pub(crate) fn definition(self) -> &'static AgentDefinition {
                match self {
                    $(Self::$variant => &super::$module::DEFINITION,)*
                }
            }
        }
    };
}

register_agents! {
    Claude => claude,
    Codex => codex,
    Pi => pi,
    Copilot => copilot,
    Opencode => opencode,
    Gemini => gemini,
}

/// The default agent's files are at the top of a mirror, and it owns the events that name no agent.
impl Default for Agent {
    fn default() -> Self {
        Self::ALL[0]
    }
}

impl Agent {
    pub(crate) fn profile(self) -> &'static Profile {
        &self.definition().profile
    }

    pub(crate) fn storage(self) -> &'static dyn Storage {
        self.definition().storage
    }

    pub(crate) fn parser(self) -> &'static dyn TranscriptParser {
        self.definition().parser
    }

    pub(crate) fn restorer(self) -> &'static dyn Restorer {
        self.definition().restorer
    }

    pub(crate) fn hooks(self) -> Option<&'static dyn HookIntegration> {
        self.definition().hooks
    }

    pub(crate) fn process(self) -> &'static dyn ProcessProbe {
        self.definition().process
    }

    /// Every agent but the default one.
    pub(crate) fn iter_non_default() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|agent| *agent != Self::default())
    }

    /// The agent's display name, such as "Claude Code".
    pub fn name(self) -> &'static str {
        self.profile().name
    }

    /// Returns the instructions for trusting new hooks, if the agent requires that before it runs them.
    pub fn get_trust_instructions(self) -> Option<&'static str> {
        self.hooks()?.spec().trust_instructions
    }

    /// The option and its value that give this program `directory` as the agent's directory.
    pub(crate) fn build_directory_arguments(self, directory: &Path) -> [OsString; 2] {
        match self.profile().directory_option {
            Some(option) => [option.into(), directory.into()],
            None => [
                "--source".into(),
                [self.as_str().as_ref(), directory.as_os_str()].join("=".as_ref() as &std::ffi::OsStr),
            ],
        }
    }

    /// The agent whose CLI `process` is.
    pub(crate) fn from_process(process: &ProcessInfo) -> Option<Self> {
        Self::ALL.into_iter().find(|agent| agent.process().is_agent_process(process))
    }

    /// The arguments of the command that resumes `conversation_id`, whose file is `transcript`.
    pub(crate) fn build_resume_arguments(
        self,
        conversation_id: &str,
        transcript: Option<&Path>,
    ) -> [OsString; 3] {
        let [program, subcommand] = self.profile().resume_command;
        match transcript {
            Some(path) if self.profile().resumes_by_path => [program.into(), subcommand.into(), path.into()],
            _ => [program, subcommand, conversation_id].map(Into::into),
        }
    }

    /// Formats the shell command that resumes `conversation_id` in its working directory. Returns `None` if the
    /// agent would parse `conversation_id` as an option.
    pub(crate) fn format_resume_command(self, conversation_id: &str) -> Option<String> {
        if is_option_like(conversation_id) {
            return None;
        }
        let [program, subcommand] = self.profile().resume_command;
        Some(format_command(&[Literal(program), Literal(subcommand), Operand(conversation_id)]))
    }
}

//! The prompt that starts a new conversation from a brief. Other users can read a command line, so the prompt
//! has only the brief's path and none of its text.

use std::path::Path;

use super::registry::Agent;

const PROMPT_PREFIX: &str = "Take over the work of conversation ";

/// Builds the command line that starts `agent` on the `brief` of `conversation`.
pub fn build_command(agent: Agent, conversation: &str, brief: &Path) -> Vec<String> {
    let [program, _] = agent.profile().resume_command;
    let mention = agent.profile().file_mention;
    let brief = brief.display();
    let prompt = format!(
        "{PROMPT_PREFIX}{conversation} from its brief, {mention}\"{brief}\" . Read it, check the state of the files, and go on."
    );
    [program].into_iter().chain(agent.profile().prompt_option).map(String::from).chain([prompt]).collect()
}

/// Returns the id of the conversation that `prompt` continues, if it is a handoff prompt.
pub fn parse_source_conversation(prompt: &str) -> Option<&str> {
    Some(prompt.strip_prefix(PROMPT_PREFIX)?.split_once(" from its brief, ")?.0)
}

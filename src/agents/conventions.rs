//! Interprets text whose agent is not recorded, such as a pane log or an old event, by trying each agent.

use std::path::Path;
use std::process::Command;

use super::profile::PaneMarkers;
use super::registry::Agent;
use super::traits::{EndReason, HeadlessMode};
use crate::model::api_error::ApiError;
use crate::model::entry::Part;
use crate::model::progress::TaskChange;
use crate::platform::os;
use crate::platform::process_types::ProcessObservation;

/// Set by several agents for their child processes.
const SHARED_SESSION_VARIABLE: &str = "AI_AGENT";

/// Whether the tool called `name` runs a shell command.
pub fn is_shell_tool(name: &str) -> bool {
    Agent::ALL.iter().any(|agent| agent.profile().shell_tools.contains(&name))
}

/// Returns the plan, if `prompt` is one that an agent writes when a plan is accepted in a new context.
pub fn find_accepted_plan(prompt: &str) -> Option<&str> {
    Agent::ALL.iter().find_map(|agent| agent.parser().find_accepted_plan(prompt))
}

/// Returns the change to a task list that `part` records.
pub fn parse_task_change(part: &Part) -> Option<TaskChange<'_>> {
    Agent::ALL.iter().find_map(|agent| agent.parser().parse_task_change(part))
}

/// Whether `subagent_id` names a subagent that answers a side question.
pub fn is_side_question(subagent_id: &str) -> bool {
    Agent::ALL.iter().any(|agent| agent.parser().is_side_question(subagent_id))
}

/// Classifies the `reason` of an `ended` event.
pub fn classify_end_reason(reason: &str) -> Option<EndReason> {
    Agent::ALL.iter().find_map(|agent| agent.hooks()?.classify_end_reason(reason))
}

/// Classifies the `entrypoint` of a `started` event. Returns `None` for an interactive one.
pub fn classify_entrypoint(entrypoint: &str) -> Option<HeadlessMode> {
    Agent::ALL.iter().find_map(|agent| agent.process().classify_entrypoint(entrypoint))
}

/// Whether the text of a `screen` ends in a permission dialog.
pub fn shows_permission_dialog(screen: &str) -> bool {
    Agent::ALL.iter().any(|agent| agent.process().shows_permission_dialog(screen))
}

/// The API error that the text of a `screen` shows an agent to be retrying.
pub fn find_retried_error(screen: &str) -> Option<ApiError> {
    Agent::ALL.iter().find_map(|agent| agent.process().find_retried_error(screen))
}

pub fn iter_pane_markers() -> impl Iterator<Item = &'static PaneMarkers> {
    Agent::ALL.into_iter().map(|agent| &agent.profile().pane_markers)
}

/// Whether `pid`, which was recorded with no start time, is an agent's CLI that had started by `timestamp`.
pub fn is_agent_running_since(pid: i32, timestamp: f64) -> bool {
    os::read_process_info(pid)
        .is_some_and(|process| process.started <= timestamp && Agent::from_process(&process).is_some())
}

/// Lists the environment variables that make a child process part of an agent's session.
pub fn list_session_variables() -> Vec<&'static str> {
    let agent_variables = Agent::ALL.iter().flat_map(|agent| agent.profile().session_variables);
    agent_variables.copied().chain([SHARED_SESSION_VARIABLE]).collect()
}

/// Removes those variables from `command`, so that it and its children do not join the agent session that
/// this process may be running in.
pub fn remove_session_variables(command: &mut Command) -> &mut Command {
    list_session_variables().into_iter().fold(command, Command::env_remove)
}

impl Agent {
    /// Observes the process file of each CLI that has one under `root`.
    pub(crate) fn observe_process_files(self, root: &Path) -> Vec<ProcessObservation> {
        self.process().read_process_files(root).into_iter().map(|(observation, _)| observation).collect()
    }
}

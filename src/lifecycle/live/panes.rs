//! Finds the tmux panes of agents that do not report their own.

use std::cell::OnceCell;

use crate::agents::registry::Agent;
use crate::lifecycle::pane_signals::keep_alphanumerics;
use crate::platform::process::{self, ProcessInfo};
use crate::platform::tmux::{self, TmuxPane};
use crate::util::text::take_chars;

/// A pane's CLI is among its first few processes, after a shell, a supervisor or a launcher.
const MAX_SEARCHED_PROCESS_COUNT: usize = 8;
const HISTORY_LINE_COUNT: usize = 200;
const MATCHED_CHAR_COUNT: usize = 40;
/// A shorter text could be on any screen.
const MIN_MATCHED_BYTES: usize = 8;

/// Queries tmux at most once, when a pane is first needed.
#[derive(Default)]
pub struct PaneFinder(OnceCell<Vec<TmuxPane>>);

/// An agent's CLI, and the pane that it runs in.
pub struct AgentPane<'a> {
    pub pane: &'a TmuxPane,
    pub agent: Agent,
    pub pid: i32,
    pub process: ProcessInfo,
}

impl PaneFinder {
    /// Creates a finder that never runs tmux, and finds nothing.
    pub fn disabled() -> Self {
        Self(Vec::new().into())
    }

    fn get_panes(&self) -> &[TmuxPane] {
        self.0.get_or_init(tmux::list_panes)
    }

    /// Finds the pane whose terminal process `pid` uses.
    pub fn find_by_process(&self, pid: i32) -> Option<&TmuxPane> {
        let mut ancestors = process::iter_ancestors(pid).take_while(|(_, ancestor)| ancestor.has_terminal);
        ancestors.find_map(|(pid, _)| self.get_panes().iter().find(|pane| pane.pid == pid))
    }

    /// Finds the only pane in which `agent` runs in `cwd` and displays the start of one of `texts`. Nothing else
    /// tells a daemon's clients apart.
    pub fn find_by_text(&self, agent: Agent, cwd: &str, texts: &[String]) -> Option<&TmuxPane> {
        let mut prefixes =
            Vec::from_iter(texts.iter().map(|text| keep_alphanumerics(take_chars(text, MATCHED_CHAR_COUNT))));
        prefixes.retain(|prefix| prefix.len() >= MIN_MATCHED_BYTES);
        let shows_text = |pane: &&TmuxPane| {
            let screen = keep_alphanumerics(&pane.capture_text(HISTORY_LINE_COUNT).unwrap_or_default());
            prefixes.iter().any(|prefix| screen.contains(prefix))
        };
        let candidates =
            self.iter_agent_panes().filter(|found| found.agent == agent && found.pane.cwd == cwd);
        let mut panes = candidates.map(|found| found.pane).filter(shows_text);
        panes.next().filter(|_| panes.next().is_none())
    }

    /// Iterates over the panes in which an agent's CLI runs.
    pub fn iter_agent_panes(&self) -> impl Iterator<Item = AgentPane<'_>> {
        self.get_panes().iter().filter_map(|pane| {
            process::iter_process_tree(pane.pid).take(MAX_SEARCHED_PROCESS_COUNT).find_map(
                |(pid, process)| {
                    Some(AgentPane { pane, agent: Agent::from_process(&process)?, pid, process })
                },
            )
        })
    }
}

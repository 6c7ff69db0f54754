//! The status that a running agent reports, in agent-independent form.

/// The status that a running agent process reports about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReportedStatus {
    /// `None` if the status is missing or unrecognized.
    pub state: Option<ReportedState>,
    /// When the process entered that state.
    pub since: Option<f64>,
    /// The process's pane, as a `tmux -t` target.
    pub tmux: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReportedState {
    Working,
    Idle,
    /// The turn has ended, and a command that it started is still running.
    BackgroundCommand,
    AskingPermission,
    AskingQuestion,
    /// Any other dialog is open.
    Dialog,
}

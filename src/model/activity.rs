//! The state of a live session. It is computed on each request, and never logged.

use serde::{Deserialize, Serialize};

use super::api_error::ApiError;
use super::rate_limit::LimitStop;
use super::verdict::{Cause, LastState};
use crate::util::vocabulary;

/// The default number of seconds without activity after which a working session is `stalled`.
pub const DEFAULT_STALL_SECONDS: f64 = 600.0;

vocabulary! {
    /// The kind of user input that a session is waiting for.
    Wait { Permission, Question, Plan, Dialog }
}

/// What a live session is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub state: LastState,
    pub api_error: Option<ApiError>,
    /// Why its turn stopped, where `state` is not specific enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Whether an API error of kind `other` is known to be transient.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_stop: Option<LimitStop>,
    pub waiting_for: Option<Wait>,
    /// The tool that it runs, or asks to run.
    pub tool: Option<String>,
    /// The start of the command, the question, the plan or the error.
    pub detail: Option<String>,
    /// When this state began.
    pub since: Option<f64>,
    /// The time of the last activity. Set only for a working session.
    pub quiet_since: Option<f64>,
    /// The session's pane, as a `tmux -t` target.
    pub tmux: Option<String>,
    /// The process whose reported status was read.
    pub pid: Option<i32>,
}

/// How urgently a live session needs user attention, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Waiting,
    ApiError,
    Stalled,
    Working,
    Idle,
}

impl Urgency {
    pub fn needs_user(self) -> bool {
        self < Self::Working
    }
}

/// Whether at least `threshold_seconds` have passed between `quiet_since` and `now`.
pub fn is_stalled(quiet_since: Option<f64>, now: f64, threshold_seconds: f64) -> bool {
    quiet_since.is_some_and(|since| now - since >= threshold_seconds)
}

impl Activity {
    /// Creates the activity of a CLI that has been asking `since` then whether to trust its directory.
    pub(crate) fn at_trust_dialog(since: Option<f64>, tmux: Option<String>) -> Self {
        Self {
            state: LastState::AwaitingPermission,
            waiting_for: Some(Wait::Dialog),
            detail: Some("Trust this directory?".into()),
            since,
            tmux,
            ..Self::default()
        }
    }

    pub fn get_urgency(&self, stalled: bool) -> Urgency {
        match self.state {
            LastState::AwaitingPermission => Urgency::Waiting,
            LastState::ApiError => Urgency::ApiError,
            _ if stalled => Urgency::Stalled,
            _ if self.state.is_working() => Urgency::Working,
            _ => Urgency::Idle,
        }
    }

    /// Returns when the current state began, or if `stalled`, the time of the last activity.
    pub fn get_state_start(&self, stalled: bool) -> Option<f64> {
        if stalled { self.quiet_since } else { self.since }
    }

    /// Returns a phrase for the state, such as "waiting for permission".
    pub fn describe(&self, stalled: bool) -> &'static str {
        match self.state {
            LastState::AwaitingPermission => match self.waiting_for {
                Some(Wait::Question) => "waiting for an answer",
                Some(Wait::Plan) => "waiting on a plan",
                Some(Wait::Dialog) => "waiting at a dialog",
                Some(Wait::Permission) | None => "waiting for permission",
            },
            LastState::ApiError => match self.api_error {
                Some(ApiError::RateLimit) => "stopped by a rate limit",
                Some(ApiError::Auth) => "stopped by a login error",
                Some(ApiError::Overloaded) => "stopped by an API overload",
                Some(ApiError::Billing) => "stopped by a billing error",
                Some(ApiError::ContextOverflow) => "stopped by a full context",
                Some(ApiError::Other) | None => "stopped by an API error",
            },
            LastState::Replying if stalled => "quiet, awaiting a reply",
            LastState::ToolRunning if stalled => "quiet in a tool",
            LastState::SubagentRunning if stalled => "quiet in a subagent",
            LastState::Replying => "working",
            LastState::ToolRunning => "working in a tool",
            LastState::SubagentRunning => "working in a subagent",
            LastState::Idle | LastState::ToolFailed => "done",
            LastState::Interrupted if self.cause == Some(Cause::Hook) => "stopped by a hook",
            LastState::Interrupted => "interrupted",
            LastState::Starting => "no prompt yet",
            LastState::Unknown => "running",
        }
    }

    /// Returns a label of at most nine characters for the state.
    pub fn get_short_label(&self, stalled: bool) -> &'static str {
        match (self.get_urgency(stalled), self.state) {
            (Urgency::Waiting, _) => "waiting",
            (Urgency::ApiError, _) => "API error",
            (Urgency::Stalled, _) => "quiet",
            (Urgency::Working, _) => "working",
            (Urgency::Idle, LastState::Interrupted) => "stopped",
            (Urgency::Idle, LastState::Starting) => "no prompt",
            (Urgency::Idle, _) => self.describe(false),
        }
    }

    /// Formats the tool and detail that the session is running or waiting on, such as "Bash: cargo test".
    pub fn describe_operation(&self) -> Option<String> {
        let parts = [&self.tool, &self.detail].into_iter().flatten().map(String::as_str);
        let text = parts.collect::<Vec<_>>().join(": ");
        if text.is_empty() { None } else { Some(text) }
    }
}

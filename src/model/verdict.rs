//! The classification of how a session ended.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::api_error::ApiError;
use super::forensics::Forensics;
use super::rate_limit::LimitStop;
use crate::util::vocabulary;

vocabulary! {
    /// Whether a session is running, and where its record comes from. `Unknown` means that its liveness
    /// cannot be checked.
    #[derive(Default)]
    State { Live, #[default] Archived, TranscriptOnly, Unknown }
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Archived | Self::TranscriptOnly)
    }
}

vocabulary! {
    /// Python xa's seven end reasons.
    Reason { CleanExit, Abrupt, Interrupted, ToolCrash, OomKilled, Replaced, Missing }
}

impl Reason {
    /// The reasons for an abnormal end, as [`EndedBy::is_bad`] selects for a [`Verdict`].
    pub const BAD: [Self; 2] = [Self::Abrupt, Self::OomKilled];
}

vocabulary! {
    /// What ended the process.
    EndedBy { User, Completed, Error, Signal, TerminalLost, Orderly, StartupFailure, Killed, Oom, Crash, Reboot, Unknown }
}

vocabulary! {
    /// What the session was doing at the end.
    #[derive(Default)]
    LastState {
        Starting, Idle, Replying, ToolRunning, SubagentRunning, AwaitingPermission, Interrupted, ToolFailed, ApiError,
        #[default]
        Unknown,
    }
}

vocabulary! {
    /// Why the work stopped, where `last_state` is not specific enough.
    Cause { TurnLimit, Budget, Denied, Question, Plan, NoAnswer, Refusal, OutputLimit, Rejected, Backgrounded, Hook }
}

vocabulary! {
    /// How far a verdict can be trusted.
    Confidence { Guess, Likely, Certain }
}

vocabulary! {
    /// A source of evidence.
    EvidenceSource { Pane, Transcript, ProcessFile, Hook, Exit }
}

/// How a session ended, with the supporting evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub reason: Option<Reason>,
    pub ended_by: EndedBy,
    pub last_state: LastState,
    pub api_error: Option<ApiError>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Whether an API error of kind `other` is known to be transient. `None` for any other ending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_transient: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_stop: Option<LimitStop>,
    /// Whether an `interrupted` run had no terminal interface. `None` for any other ending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headless: Option<bool>,
    pub confidence: Confidence,
    pub death_ts: Option<f64>,
    pub exit_status: Option<i32>,
    pub evidence: Vec<String>,
    #[serde(rename = "witnesses")]
    pub evidence_sources: BTreeSet<EvidenceSource>,
    pub forensics: Forensics,
}

impl Verdict {
    /// Whether `death_ts` is only the time of the last activity, because the exit itself was not recorded.
    pub fn is_death_time_estimated(&self) -> bool {
        !self.evidence_sources.contains(&EvidenceSource::Exit) && self.ended_by.is_sudden()
    }

    /// Whether this should replace `old`: its outcome differs, and it has every evidence source of `old`.
    pub fn supersedes(&self, old: &Self) -> bool {
        let get_outcome = |verdict: &Self| {
            (verdict.reason, verdict.ended_by, verdict.last_state, verdict.api_error, verdict.confidence)
        };
        get_outcome(self) != get_outcome(old) && self.evidence_sources.is_superset(&old.evidence_sources)
    }
}

impl EndedBy {
    /// Returns a phrase for display, such as "ran out of memory".
    pub fn describe(self) -> &'static str {
        match self {
            Self::User => "quit",
            Self::Completed => "completed",
            Self::Error => "gave up",
            Self::Signal => "stopped by a signal",
            Self::TerminalLost => "lost its terminal",
            Self::Orderly => "shut down",
            Self::StartupFailure => "failed to start",
            Self::Killed => "killed",
            Self::Oom => "ran out of memory",
            Self::Crash => "crashed",
            Self::Reboot => "lost in a reboot",
            Self::Unknown => "ended",
        }
    }

    /// Whether the process had no chance to shut down.
    pub fn is_sudden(self) -> bool {
        matches!(self, Self::Killed | Self::Oom | Self::Crash | Self::Reboot)
    }

    /// Whether the end was abnormal: the user did not quit, and the work did not finish.
    pub fn is_bad(self) -> bool {
        !matches!(self, Self::User | Self::Completed | Self::Orderly | Self::Unknown)
    }
}

impl LastState {
    pub fn is_working(self) -> bool {
        matches!(self, Self::Replying | Self::ToolRunning | Self::SubagentRunning)
    }

    /// Returns the phrase that follows [`EndedBy::describe`], such as "during a tool call".
    pub fn describe(self, error: Option<ApiError>) -> &'static str {
        match (self, error) {
            (Self::Starting, _) => "before any prompt",
            (Self::Idle, _) => "while idle",
            (Self::Replying, _) => "awaiting a reply",
            (Self::ToolRunning, _) => "during a tool call",
            (Self::SubagentRunning, _) => "while a subagent ran",
            (Self::AwaitingPermission, _) => "at a permission prompt",
            (Self::Interrupted, _) => "after an interrupt",
            (Self::ToolFailed, _) => "after a tool failed",
            (Self::ApiError, Some(ApiError::RateLimit)) => "after a rate limit",
            (Self::ApiError, Some(ApiError::Auth)) => "after a login error",
            (Self::ApiError, Some(ApiError::Overloaded)) => "after an API overload",
            (Self::ApiError, Some(ApiError::Billing)) => "after a billing error",
            (Self::ApiError, Some(ApiError::ContextOverflow)) => "with a full context",
            (Self::ApiError, _) => "after an API error",
            (Self::Unknown, _) => "",
        }
    }
}

impl Cause {
    /// Returns a phrase for the whole ending, such as "quit at a question".
    pub fn describe(self, ended_by: EndedBy) -> String {
        let circumstance = match self {
            Self::TurnLimit => return "stopped at its limit of turns".into(),
            Self::Budget => return "stopped at its budget".into(),
            Self::Hook => return "stopped by a hook".into(),
            Self::Backgrounded => return "continued in the background".into(),
            Self::Denied => "after a call was denied",
            Self::Question => "at a question",
            Self::Plan => "at a plan's approval",
            Self::NoAnswer => "after a turn with no answer",
            Self::Refusal => "after a refusal",
            Self::OutputLimit => "at the output limit",
            Self::Rejected => "after a rejected request",
        };
        format!("{} {circumstance}", ended_by.describe())
    }
}

//! Decides whether resuming a session is likely to help.

use super::activity::Activity;
use super::api_error::ApiError;
use super::verdict::{Cause, EndedBy, LastState, Reason, Verdict};
use crate::util::vocabulary;

vocabulary! {
    /// Whether resuming, with nothing else changed, is likely to help.
    #[derive(Default)]
    Retry { Yes, Later, No, NotNeeded, #[default] Unknown }
}

impl Retry {
    pub(crate) fn from_verdict(verdict: &Verdict) -> Self {
        if matches!(verdict.ended_by, EndedBy::Oom | EndedBy::StartupFailure)
            || verdict.reason == Some(Reason::OomKilled)
        {
            return Self::No;
        }
        match verdict.last_state {
            _ if let Some(cause) = verdict.cause => Self::from_cause(cause),
            LastState::ApiError => {
                Self::from_api_error(verdict.api_error, verdict.is_transient == Some(true))
            }
            LastState::ToolRunning | LastState::SubagentRunning | LastState::Replying => Self::Yes,
            LastState::ToolFailed if verdict.ended_by.is_bad() => Self::Yes,
            LastState::Interrupted if verdict.headless == Some(true) => Self::Unknown,
            LastState::AwaitingPermission | LastState::ToolFailed | LastState::Interrupted => Self::No,
            LastState::Idle | LastState::Starting => Self::NotNeeded,
            LastState::Unknown => Self::Unknown,
        }
    }

    /// For a live session, whether prompting again is likely to help.
    pub(crate) fn from_activity(activity: &Activity, stalled: bool) -> Self {
        match activity.state {
            LastState::AwaitingPermission => Self::No,
            _ if let Some(cause) = activity.cause => Self::from_cause(cause),
            LastState::ApiError => Self::from_api_error(activity.api_error, activity.is_transient),
            LastState::Unknown => Self::Unknown,
            _ if stalled => Self::Unknown,
            _ => Self::NotNeeded,
        }
    }

    /// For an ended session that has no verdict.
    pub(crate) fn from_reason(reason: Option<Reason>) -> Self {
        match reason {
            Some(Reason::CleanExit) => Self::NotNeeded,
            Some(Reason::OomKilled) => Self::No,
            _ => Self::Unknown,
        }
    }

    fn from_cause(cause: Cause) -> Self {
        match cause {
            Cause::TurnLimit => Self::Yes,
            Cause::NoAnswer => Self::Unknown,
            Cause::Backgrounded => Self::NotNeeded,
            _ => Self::No,
        }
    }

    fn from_api_error(error: Option<ApiError>, is_transient: bool) -> Self {
        match error.unwrap_or(ApiError::Other) {
            ApiError::RateLimit | ApiError::Overloaded => Self::Later,
            ApiError::Auth | ApiError::Billing | ApiError::ContextOverflow => Self::No,
            ApiError::Other if is_transient => Self::Yes,
            ApiError::Other => Self::Unknown,
        }
    }
}

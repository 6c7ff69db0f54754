//! Classifies what a live session is doing, from signals that apply to any agent.

use crate::lifecycle::last_turn::LastTurn;
use crate::model::activity::{Activity, Wait};
use crate::model::reported_status::{ReportedState, ReportedStatus};
use crate::model::tool_call::{Action, ToolCall};
use crate::model::verdict::Cause;
use crate::model::verdict::LastState::{self, *};
use crate::util::text::truncate_text;
use crate::util::time::max_time;

const MAX_DETAIL_CHARS: usize = 300;

/// All that is known of a live session.
#[derive(Debug, Default)]
pub struct ActivitySignals {
    /// `None` when there is no transcript.
    pub turn: Option<LastTurn>,
    /// When the turn last had a prompt, a reply, a call, a result or an error.
    pub last_step_time: Option<f64>,
    pub reported_status: ReportedStatus,
    /// The last turns of the working subagents, most recently written first.
    pub subagents: Vec<LastTurn>,
}

/// Determines the activity. The process's reported status says whether it is working, waiting or idle, and the
/// transcript says on what. Without a reported status, the transcript determines both.
pub fn classify_activity(signals: &ActivitySignals) -> Activity {
    let state = signals.classify_state();
    let reported = &signals.reported_status;
    let mut activity = Activity { state, tmux: reported.tmux.clone(), ..Activity::default() };
    let turn = signals.turn.as_ref();
    let mut detail = None;
    match state {
        AwaitingPermission => {
            let wait = signals.classify_wait();
            let call = signals.find_call_awaiting_user().filter(|_| wait != Wait::Dialog);
            activity.waiting_for = Some(wait);
            activity.tool = call.filter(|_| wait == Wait::Permission).map(|call| call.name.clone());
            // A dialog may offer a way to resolve the error that stopped the turn, such as a usage limit.
            let error = turn.and_then(|turn| turn.api_error.as_ref()).filter(|_| wait == Wait::Dialog);
            activity.limit_stop = turn.and_then(|turn| turn.limit_stop).filter(|_| wait == Wait::Dialog);
            detail = call.and_then(describe_call_subject).or(error.map(|(_, message)| message.clone()));
        }
        ToolRunning | SubagentRunning => {
            let call = turn.and_then(get_open_call).or(signals.subagents.iter().find_map(get_open_call));
            activity.tool = call.map(|call| call.name.clone());
            detail = call.and_then(describe_call_subject);
        }
        ApiError => {
            if let Some(turn) = turn
                && let Some((error, message)) = turn.api_error.clone()
            {
                activity.api_error = Some(error);
                activity.cause = turn.cause;
                activity.is_transient = turn.is_error_transient;
                activity.limit_stop = turn.limit_stop;
                detail = Some(message);
            }
        }
        Interrupted if turn.is_some_and(|turn| turn.cause == Some(Cause::Hook)) => {
            activity.cause = Some(Cause::Hook)
        }
        Replying => {
            let request_count = turn.map_or(0, |turn| turn.unanswered_request_count);
            if request_count > 2 {
                detail = Some(format!("{request_count} requests to the API have had no reply"));
            }
        }
        _ if reported.state == Some(ReportedState::BackgroundCommand) => {
            detail = Some("a command still runs in the background".into());
        }
        _ => {}
    }
    activity.detail = detail.map(|text| truncate_text(text.trim(), MAX_DETAIL_CHARS).into());
    activity.since = match state {
        // A call that needed permission started when it was allowed.
        ToolRunning | SubagentRunning => max_time(reported.since, signals.last_step_time),
        // A dialog that is opened and closed afterwards does not make it a new error.
        ApiError => signals.last_step_time.or(reported.since),
        _ => reported.since.or(signals.last_step_time),
    };
    if activity.state.is_working() {
        let write_times = turn.into_iter().chain(&signals.subagents).map(|turn| turn.last_ts);
        activity.quiet_since = write_times.fold(reported.since, max_time);
    }
    activity
}

impl ActivitySignals {
    fn classify_state(&self) -> LastState {
        let is_busy = self.reported_status.state == Some(ReportedState::Working);
        let has_stopped = matches!(
            self.reported_status.state,
            Some(ReportedState::Idle | ReportedState::BackgroundCommand)
        );
        let turn = self.turn.as_ref().filter(|turn| !turn.unattributed);
        let transcript_state = match turn.and_then(|turn| turn.state) {
            // A tool that fails does not stop a live turn.
            Some(ToolFailed) if turn.is_some_and(|turn| turn.replied) || has_stopped => Some(Idle),
            Some(ToolFailed) => Some(Replying),
            None if turn.is_some_and(|turn| turn.cleared) => Some(Idle),
            state => state,
        };
        match transcript_state {
            _ if self.reported_status.state.is_some() && !is_busy && !has_stopped => AwaitingPermission,
            // It is shutting down, and has already removed its status.
            _ if self.reported_status.state.is_none()
                && turn.is_some_and(|turn| turn.has_shutdown_record) =>
            {
                Unknown
            }
            Some(Idle) if !self.subagents.is_empty() => SubagentRunning,
            Some(state @ (ToolRunning | SubagentRunning)) if is_busy => state,
            _ if is_busy => Replying,
            Some(Replying) if has_stopped && turn.is_some_and(|turn| turn.replied) => Idle,
            // An interrupt before the first token is not written to the transcript.
            Some(Replying | ToolRunning | SubagentRunning | AwaitingPermission) if has_stopped => Interrupted,
            Some(state) => state,
            None if self.turn.as_ref().is_some_and(|turn| turn.unattributed) && has_stopped => Idle,
            None if has_stopped || turn.is_some() => Starting,
            None => Unknown,
        }
    }

    /// Determines what kind of input the session is waiting for.
    fn classify_wait(&self) -> Wait {
        match (self.reported_status.state, self.find_call_awaiting_user().map(|call| &call.action)) {
            (Some(ReportedState::Dialog), _) => Wait::Dialog,
            (Some(ReportedState::AskingQuestion), _) | (_, Some(Action::Question(_))) => Wait::Question,
            (_, Some(Action::Plan(_))) => Wait::Plan,
            _ => Wait::Permission,
        }
    }

    /// Returns the open call that the user is being asked about, which may be a subagent's.
    fn find_call_awaiting_user(&self) -> Option<&ToolCall> {
        let own_call = self.turn.as_ref().and_then(get_open_call);
        own_call
            .filter(|call| !call.starts_subagent())
            .or(self.subagents.iter().find_map(get_open_call))
            .or(own_call)
    }
}

/// Returns the call that `turn` is running or waiting on.
fn get_open_call(turn: &LastTurn) -> Option<&ToolCall> {
    let is_open = matches!(turn.state, Some(ToolRunning | SubagentRunning | AwaitingPermission));
    turn.call.as_ref().filter(|_| is_open)
}

/// Returns the first line of a question or plan, or else the subject or topic of `call`.
fn describe_call_subject(call: &ToolCall) -> Option<String> {
    match &call.action {
        Action::Question(text) | Action::Plan(text) => {
            text.lines().map(|line| line.trim_start_matches('#').trim()).find(|line| !line.is_empty())
        }
        _ => call.get_command_or_file().or(call.topic.as_deref()),
    }
    .map(Into::into)
}

//! Parses the last turn of one run, backwards from the end of its transcript.

use crate::agents::registry::Agent;
use crate::model::api_error::{ApiError, Persistence};
use crate::model::entry::{Part, ToolCall, ToolResult};
use crate::model::markers::{MarkedEntry, Marker, TurnBoundary};
use crate::model::rate_limit::LimitStop;
use crate::model::tool_call::Action;
use crate::model::typed_input::{SessionCommand, parse_session_command, parse_shell_command};
use crate::model::verdict::{Cause, LastState};
use crate::model::window::RunWindow;
use crate::util::time::max_time;

/// How many entries before the last turn are searched for a budget.
const BUDGET_SCAN_ENTRY_COUNT: usize = 24;

/// How a run's part of a transcript ends.
#[derive(Clone, Debug, Default)]
pub struct LastTurn {
    /// `None` when the run wrote no turn.
    pub state: Option<LastState>,
    pub api_error: Option<(ApiError, String)>,
    pub is_error_transient: bool,
    pub limit_stop: Option<LimitStop>,
    /// The last call of the turn; of calls made together, one that is unanswered.
    pub call: Option<ToolCall>,
    pub result: Option<ToolResult>,
    /// The model replied after that result.
    pub replied: bool,
    pub has_shutdown_record: bool,
    pub shutdown_time: Option<f64>,
    pub typed_exit: bool,
    /// What the transcript shows of why the work stopped.
    pub cause: Option<Cause>,
    /// The number of API requests that no reply followed.
    pub unanswered_request_count: usize,
    /// The conversation was started by `/clear`, and has had no prompt since.
    pub cleared: bool,
    pub has_background_agents: bool,
    pub headless: bool,
    pub in_background: bool,
    /// The run's last line is truncated, so later ones may be missing.
    pub is_truncated: bool,
    /// The parser does not know a record after the turn's last step, which may have changed its state.
    pub ends_in_unrecognized_record: bool,
    /// Another run wrote at the same time, and nothing shows which turn was whose.
    pub unattributed: bool,
    pub version: Option<String>,
    pub last_ts: Option<f64>,
    /// The shutdown aborted a running tool.
    pub has_aborted_tool: bool,
    /// The command typed after `!` that the shutdown aborted.
    pub aborted_shell_command: Option<String>,
    /// The transcript has a message from this run or another.
    pub has_messages: bool,
    pub boundary: Option<TurnBoundary>,
    pub agent: Agent,
}

impl LastTurn {
    /// Parses the last turn in `window` from `entries`, which are newest first. It consumes only as many as it
    /// needs.
    pub fn from_entries(
        agent: Agent,
        entries: impl IntoIterator<Item = MarkedEntry>,
        window: RunWindow,
        is_subagent: bool,
        is_truncated: bool,
    ) -> Self {
        let mut reader = TurnReader::default();
        reader.turn.agent = agent;
        reader.turn.is_truncated = is_truncated;
        let mut entries = entries.into_iter().filter(|marked| is_subagent || !marked.entry.sidechain);
        for MarkedEntry { entry, marker: mark, in_background, .. } in entries.by_ref() {
            reader.turn.has_messages |= entry.has_message();
            let until = if entry.headless { window.until } else { window.get_interactive_end() };
            match entry.ts {
                Some(ts) if ts >= until => {
                    // A shutdown record that follows a later run's turn belongs to that run.
                    if entry.parts.iter().any(|part| matches!(part, Part::Prompt(_) | Part::Reply { .. })) {
                        reader.turn.has_shutdown_record = false;
                        reader.turn.shutdown_time = None;
                        reader.turn.is_truncated = false;
                    }
                    continue;
                }
                Some(ts) if ts < window.from && !entry.parts.is_empty() => break,
                Some(ts) if ts < window.from => continue,
                _ => {}
            }
            if entry.version.is_some() && reader.turn.version.is_none() {
                reader.turn.version = entry.version;
                reader.turn.headless = entry.headless;
                reader.turn.in_background = in_background;
            }
            // The last record of an output log has no version.
            reader.turn.headless |= reader.turn.version.is_none()
                && entry.headless
                && matches!(entry.parts.last(), Some(Part::Closed { .. }));
            reader.turn.last_ts = max_time(reader.turn.last_ts, entry.ts);
            reader.turn.ends_in_unrecognized_record |=
                reader.turn.state.is_none() && !entry.unrecognized.is_empty();
            if let Some(mark) = mark {
                reader.apply_mark(mark);
            }
            if !entry.parts.into_iter().rev().all(|part| reader.apply_part(part, entry.ts, window)) {
                break;
            }
        }
        // The budget is stated before each request, so it is earlier than the call that it stopped.
        if reader.turn.headless && reader.turn.has_shutdown_record && reader.budget.is_none() {
            let run_entries = entries
                .take(BUDGET_SCAN_ENTRY_COUNT)
                .take_while(|marked| marked.entry.ts.is_none_or(|ts| ts >= window.from));
            reader.budget = run_entries.filter_map(|marked| marked.marker).find_map(|mark| match mark {
                Marker::Budget(total) => Some(total),
                _ => None,
            });
        }
        reader.finish(window)
    }
}

/// The state of a backward scan that builds a [`LastTurn`].
#[derive(Default)]
struct TurnReader {
    turn: LastTurn,
    results: Vec<ToolResult>,
    turn_ended: bool,
    /// The model was called again after its last reply.
    was_reopened: bool,
    reply_was_empty: bool,
    denied: bool,
    answered_permission_ids: Vec<String>,
    has_open_permission_request: bool,
    /// The time and text of a command typed after `!` that no shutdown record follows.
    last_shell_command: Option<(Option<f64>, String)>,
    budget: Option<f64>,
    spent: Option<f64>,
    limit_resets_at: Option<f64>,
}

impl TurnReader {
    fn apply_mark(&mut self, mark: Marker) {
        let is_undecided = self.turn.state.is_none();
        match mark {
            Marker::Budget(total) => self.budget = self.budget.or(Some(total)),
            Marker::Denied if self.turn.call.is_none() => self.denied = true,
            Marker::PermissionAnswered(id) => self.answered_permission_ids.push(id),
            Marker::PermissionRequested(id) => {
                self.has_open_permission_request |= !self.answered_permission_ids.contains(&id)
            }
            Marker::StopBlocked if is_undecided && !self.turn_ended => self.was_reopened = true,
            Marker::StoppedByHook if is_undecided && !self.was_reopened => {
                self.turn.state = Some(LastState::Interrupted);
                self.turn.cause = Some(Cause::Hook);
            }
            Marker::LimitResetsAt(ts) if is_undecided => self.limit_resets_at = Some(ts),
            Marker::EmptyReply if is_undecided => self.reply_was_empty = true,
            Marker::StopAllowed if is_undecided && !self.was_reopened => self.turn_ended = true,
            _ => {}
        }
    }

    /// Updates the turn with `part`. Returns whether earlier parts still need to be read.
    fn apply_part(&mut self, part: Part, entry_ts: Option<f64>, window: RunWindow) -> bool {
        let turn = &mut self.turn;
        let is_undecided = turn.state.is_none();
        let has_call = turn.call.is_some();
        let at_end = !has_call && !turn.replied && turn.api_error.is_none();
        match part {
            // The result of a tool that the shutdown aborted is written after this record.
            Part::Closed { ts, cost } if at_end && ts.is_none_or(|ts| ts < window.until) => {
                turn.has_shutdown_record = true;
                turn.shutdown_time = max_time(turn.shutdown_time, ts);
                self.spent = self.spent.or(cost);
                if let Some((_, command)) =
                    self.last_shell_command.take().filter(|(typed_at, _)| *typed_at < ts)
                {
                    turn.aborted_shell_command = Some(command);
                }
            }
            Part::Command(text) if is_undecided => {
                self.last_shell_command = parse_shell_command(&text)
                    .filter(|_| !turn.has_shutdown_record)
                    .map(|command| (entry_ts, command.into()));
                turn.typed_exit |= parse_session_command(&text) == Some(SessionCommand::Exit);
                turn.cleared |= parse_session_command(&text) == Some(SessionCommand::Clear);
            }
            Part::TurnEnd { background_agents } if is_undecided && !self.turn_ended => {
                self.turn_ended = !self.was_reopened;
                turn.has_background_agents |= background_agents > 0;
            }
            Part::Prompt(_) => {
                self.reply_was_empty |= is_undecided;
                turn.state.get_or_insert(LastState::Replying);
                return false;
            }
            Part::ToolCall(call) => return self.apply_tool_call(call),
            Part::ToolResult(result) => {
                turn.has_background_agents |= result.launched;
                turn.has_aborted_tool |= result.is_killed_at_shutdown();
                if is_undecided {
                    turn.state = Some(if result.is_killed_at_shutdown() {
                        LastState::ToolRunning
                    } else if result.is_interrupt() || result.is_refusal() {
                        LastState::Interrupted
                    } else if self.turn_ended && !self.reply_was_empty {
                        LastState::Idle
                    } else {
                        LastState::Replying
                    });
                }
                self.results.push(result);
            }
            Part::Reply { .. } | Part::Thinking(_) if has_call => return false,
            Part::Reply { continues, .. } if is_undecided => {
                turn.replied = !self.was_reopened;
                let is_continuing = continues && !self.turn_ended || self.was_reopened;
                turn.state = Some(if is_continuing { LastState::Replying } else { LastState::Idle });
            }
            Part::Thinking(_) if is_undecided => {
                turn.state = Some(LastState::Replying);
                self.reply_was_empty = true;
            }
            Part::Request if is_undecided => {
                turn.unanswered_request_count += 1;
                self.was_reopened |= !self.turn_ended && !turn.typed_exit;
            }
            Part::TurnLimit if is_undecided => {
                turn.state = Some(LastState::Interrupted);
                turn.cause = Some(Cause::TurnLimit);
            }
            Part::Interrupt if is_undecided => turn.state = Some(LastState::Interrupted),
            Part::ApiFailure { error, text, persistence, .. } if is_undecided => {
                turn.cause = persistence.get_cause();
                turn.is_error_transient = persistence == Persistence::Transient;
                if error == ApiError::RateLimit {
                    turn.limit_stop = entry_ts.map(|ts| LimitStop { ts, resets_at: self.limit_resets_at });
                }
                turn.state = Some(LastState::ApiError);
                turn.api_error = Some((error, text));
            }
            _ => {}
        }
        true
    }

    /// Updates the turn with `call` and its result. Returns whether earlier parts still need to be read.
    fn apply_tool_call(&mut self, call: ToolCall) -> bool {
        let turn = &mut self.turn;
        let result = self.results.extract_if(.., |result| result.call_id == call.id).next();
        let is_running = result.as_ref().is_none_or(ToolResult::is_killed_at_shutdown);
        let is_waiting =
            matches!(turn.state, None | Some(LastState::Replying | LastState::ToolRunning)) && !turn.replied;
        if is_running && is_waiting {
            turn.cause = match call.action {
                _ if turn.agent.profile().question_tools.contains(&call.name.as_str()) => {
                    Some(Cause::Question)
                }
                Action::Plan(_) => Some(Cause::Plan),
                _ => None,
            };
            turn.state = Some(if turn.cause.is_some() || self.has_open_permission_request {
                LastState::AwaitingPermission
            } else if call.starts_subagent() {
                LastState::SubagentRunning
            } else {
                LastState::ToolRunning
            });
            turn.call = Some(call);
            turn.result = None;
            return false;
        }
        if turn.call.is_none() {
            turn.call = Some(call);
            turn.result = result.filter(|result| !result.is_killed_at_shutdown());
        }
        // A call made in the same reply may still be unanswered.
        is_waiting
    }

    /// Returns the turn, with its state adjusted for a spent budget, a failed tool or an empty reply.
    fn finish(mut self, window: RunWindow) -> LastTurn {
        let turn = &mut self.turn;
        let has_tool_failed =
            turn.result.as_ref().is_some_and(|result| result.is_error && !result.is_refusal());
        let is_over_budget = self.spent.zip(self.budget).is_some_and(|(spent, budget)| spent >= budget);
        match turn.state {
            Some(state) if state.is_working() && is_over_budget => {
                turn.state = Some(LastState::Interrupted);
                turn.cause = Some(Cause::Budget);
            }
            Some(LastState::Idle | LastState::Replying) if has_tool_failed => {
                turn.state = Some(LastState::ToolFailed);
                turn.cause = self.denied.then_some(Cause::Denied);
            }
            Some(LastState::Replying) if self.turn_ended && self.reply_was_empty => {
                turn.cause = Some(Cause::NoAnswer);
                turn.cleared = false;
            }
            None => {
                turn.has_shutdown_record &=
                    turn.last_ts.is_some() || turn.shutdown_time.is_none_or(|ts| ts >= window.from)
            }
            Some(_) => turn.cleared = false,
        }
        self.turn
    }
}

//! The state of one session, built by applying its events. They apply in line order, never in `ts` order.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::event::{Created, Event, EventKind, Gone, OwnEvent, Started};
use crate::agents::conventions::classify_end_reason;
use crate::agents::registry::Agent;
use crate::agents::traits::EndReason;
use crate::model::api_error::ApiError;
use crate::model::forensics::Forensics;
use crate::model::verdict::{State, Verdict};
use crate::platform::process_types::{Exit, ProcessId, Size};
use crate::util::json::is_default;
use crate::util::vocabulary;

/// The maximum seconds between the creation of a pane and the start of its CLI.
pub const LAUNCH_SECONDS: f64 = 60.0;

/// The maximum seconds between a CLI's failure and the exit of a wrapper script that propagates it.
pub const WRAPPER_EXIT_SECONDS: f64 = 5.0;

/// A session as Python xa reports it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ArchiveRecord {
    pub id: String,
    pub name: Option<String>,
    pub cwd: Option<String>,
    pub created: Option<f64>,
    pub url: Option<String>,
    pub gone: Option<f64>,
    pub gone_detected: Option<f64>,
    pub gone_reason: Option<String>,
    pub pane_log_bytes: u64,
    pub claude_session_id: Option<String>,
    pub forensics: Option<serde_json::Value>,
    pub label: Option<String>,
    pub hidden: bool,
}

/// The label and hidden flag that a user set. The outer `None` is "never set"; `Some(None)` is a cleared label.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Overlay {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<bool>,
}

vocabulary! {
    /// The origin of the first record of a session.
    #[derive(Default)]
    Source { #[default] Tmux, Hook, Transcript }
}

/// One run of the CLI.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub id: String,
    pub source: Source,
    pub name: Option<String>,
    pub cwd: Option<String>,
    pub created: Option<f64>,
    pub tmux_created: Option<i64>,
    pub url: Option<String>,
    /// The latest conversation.
    pub conversation: Option<String>,
    pub pid: Option<i64>,
    /// Started and not marked as ended, so reconcile checks its liveness.
    pub is_open: bool,
    /// When it ended.
    pub gone: Option<f64>,
    /// When it was marked as ended.
    pub gone_detected: Option<f64>,
    pub gone_reason: Option<String>,
    pub gone_forensics: Option<Box<str>>,
    /// The byte offset in the log of its first event.
    pub log_offset: i64,
    /// The byte offset in the log of the event that set `name`, or -1.
    pub name_log_offset: i64,
    pub facts: Option<Box<SessionFacts>>,
}

/// The fields that only some sessions have. The index stores them as JSON in the `facts` column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionFacts {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_conversations: Vec<String>,
    /// The id of the session that this one resumed.
    #[serde(rename = "continues", skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<String>,
    /// A hook logged a `started` event for it.
    #[serde(rename = "hooked", skip_serializing_if = "is_default")]
    pub has_hook_events: bool,
    /// The agent that a hook reported, which is known before there is a transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// The first hook to run was not `SessionStart`.
    #[serde(rename = "start_unseen", skip_serializing_if = "is_default")]
    pub missed_start_hook: bool,
    /// The creation time and name of the tmux session whose CLI this is.
    #[serde(rename = "pane_of", skip_serializing_if = "Option::is_none")]
    pub tmux_session: Option<(i64, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<ProcessId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supervisor: Option<ProcessId>,
    /// `run` supervised it in place, so its name is not that of a tmux session.
    #[serde(skip_serializing_if = "is_default")]
    pub no_tmux: bool,
    /// The pane and the exit status are those of a script or a shell around the CLI.
    #[serde(skip_serializing_if = "is_default")]
    pub wrapped: bool,
    /// The session whose pane log also has this one's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_from: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_terminal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<String>,
    /// The pids of other processes that had its conversation open when it started.
    #[serde(rename = "beside", skip_serializing_if = "Vec::is_empty")]
    pub concurrent_pids: Vec<i32>,
    /// When a hook last reported a finished turn that is in no transcript.
    #[serde(rename = "answered", skip_serializing_if = "Option::is_none")]
    pub answered_at: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_failure: Option<(f64, ApiError)>,
    #[serde(rename = "ended", skip_serializing_if = "Option::is_none")]
    pub session_end: Option<SessionEndHook>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<(f64, Exit)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// How many times it was marked as ended and then found running.
    #[serde(rename = "revivals", skip_serializing_if = "is_default")]
    pub reopen_count: u32,
}

impl SessionFacts {
    /// Returns the end time that the supervisor recorded, or else the one that a hook recorded.
    pub fn get_recorded_end_time(&self) -> Option<f64> {
        self.exit.as_ref().map(|(ts, _)| *ts).or(self.session_end.as_ref().map(|end| end.ts))
    }
}

/// The last `SessionEnd` hook call of a process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionEndHook {
    pub ts: f64,
    pub reason: String,
    pub terminal_lost: bool,
}

/// Returns `death_ts` unless it is later than `detected_at`, which results from a wrong clock or a copied file.
pub fn validate_death_time(detected_at: Option<f64>, death_ts: Option<f64>) -> Option<f64> {
    death_ts.filter(|death_ts| detected_at.is_none_or(|detected_at| *death_ts <= detected_at))
}

impl Event {
    /// Returns the id of the session that this event changes, and whether the event can create that session.
    pub(crate) fn get_affected_session(&self) -> Option<(&str, bool)> {
        match &self.kind {
            EventKind::Created(Created { id, .. }) | EventKind::Gone(Gone { id, .. }) => Some((id, true)),
            EventKind::UrlAcquired(acquired) => Some((&acquired.id, true)),
            EventKind::Labeled { .. } | EventKind::Hidden { .. } => None,
            EventKind::Own(own) => match &**own {
                OwnEvent::Started(started) => Some((&started.session, true)),
                OwnEvent::Ended { session, .. }
                | OwnEvent::Answered { session }
                | OwnEvent::ApiFailed { session, .. }
                | OwnEvent::Supervised { session, .. }
                | OwnEvent::Exited { session, .. }
                | OwnEvent::Linked { session, .. }
                | OwnEvent::Verdict { session, .. }
                | OwnEvent::Merged { session }
                | OwnEvent::Reopened { session } => Some((session, false)),
                _ => None,
            },
        }
    }
}

impl Session {
    pub fn new(id: String, log_offset: i64) -> Self {
        Self { id, log_offset, name_log_offset: -1, ..Self::default() }
    }

    /// Returns `facts`, or default values if it has none.
    pub fn facts(&self) -> &SessionFacts {
        static DEFAULT_FACTS: LazyLock<SessionFacts> = LazyLock::new(SessionFacts::default);
        self.facts.as_deref().unwrap_or(&DEFAULT_FACTS)
    }

    /// Whether it was started in a tmux session of its own.
    pub fn has_tmux_session(&self) -> bool {
        self.source == Source::Tmux && !self.facts().no_tmux
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        self.facts().verdict.as_ref()
    }

    /// Returns the state according to the log. A liveness check can still turn `Live` into `Unknown`.
    pub fn get_state(&self) -> State {
        if self.is_open {
            return State::Live;
        }
        let has_ended = self.gone.is_some() || self.gone_reason.is_some() || self.verdict().is_some();
        match self.source {
            Source::Transcript if has_ended => State::TranscriptOnly,
            Source::Transcript if self.pid.is_some() => State::Live,
            _ if has_ended => State::Archived,
            _ => State::Unknown,
        }
    }

    /// Whether its recorded end is well after it was marked as ended, as when xa queried the wrong tmux server.
    pub fn exited_after_marked_ended(&self) -> bool {
        const SHUTDOWN_SECONDS: f64 = 5.0;
        let ended_later =
            |detected_at| self.facts().get_recorded_end_time() > Some(detected_at + SHUTDOWN_SECONDS);
        !self.is_open && self.verdict().is_none() && self.gone_detected.is_some_and(ended_later)
    }

    /// Returns the verdict's reason, or without a verdict that of the `gone` event. `None` while it is open.
    pub fn get_reason(&self) -> Option<&str> {
        if self.is_open {
            return None;
        }
        match self.verdict() {
            Some(verdict) => verdict.reason.map(|reason| reason.as_str()),
            None => self.gone_reason.as_deref(),
        }
    }

    /// Returns the verdict's forensics, or those of the `gone` event if the verdict has no tool call or interrupt.
    pub fn get_forensics(&self) -> Option<Forensics> {
        let parse_gone_forensics = || serde_json::from_str(self.gone_forensics.as_deref()?).ok();
        let Some(verdict) = self.verdict() else { return parse_gone_forensics() };
        let forensics = verdict.forensics.clone();
        if forensics.last_tool_name.is_none() && !forensics.user_interrupted {
            parse_gone_forensics().or(Some(forensics))
        } else {
            Some(forensics)
        }
    }

    /// Lists the id of every conversation that it ran, oldest first.
    pub fn list_conversations(&self) -> Vec<String> {
        self.facts().earlier_conversations.iter().chain(&self.conversation).cloned().collect()
    }

    pub fn facts_mut(&mut self) -> &mut SessionFacts {
        self.facts.get_or_insert_default()
    }

    /// Applies `event`, which is at `log_offset` in the log.
    pub fn apply(&mut self, event: Event, log_offset: i64) {
        match event.kind {
            EventKind::Created(created) => self.apply_created(created, event.ts, log_offset),
            EventKind::UrlAcquired(acquired) => {
                self.url = acquired.url.or(self.url.take());
                self.pid = acquired.claude_pid.or(self.pid);
                self.switch_conversation(acquired.claude_session_id);
            }
            EventKind::Gone(gone) => self.apply_gone(gone, event.ts),
            EventKind::Own(own) => self.apply_own_event(*own, event.ts.unwrap_or(0.0)),
            EventKind::Labeled { .. } | EventKind::Hidden { .. } => {}
        }
    }

    /// Makes `conversation` the latest one, and moves the previous one to `earlier_conversations`.
    pub fn switch_conversation(&mut self, conversation: Option<String>) {
        let Some(conversation) = conversation else { return };
        if let Some(previous) = self.conversation.take().filter(|previous| *previous != conversation) {
            let earlier = &mut self.facts_mut().earlier_conversations;
            earlier.retain(|id| *id != conversation);
            earlier.push(previous);
        }
        self.conversation = Some(conversation);
    }

    fn apply_created(&mut self, created: Created, ts: Option<f64>, log_offset: i64) {
        // With two writers, a `gone` event can precede its own `created` event.
        if !self.gone_detected.zip(ts).is_some_and(|(detected_at, created_at)| created_at < detected_at) {
            self.reopen();
        }
        self.source = Source::Tmux;
        self.name = created.name;
        self.cwd = created.cwd;
        self.created = ts;
        self.tmux_created = created.tmux_created_ts;
        self.name_log_offset = log_offset;
        if created.resumed_from.is_some() {
            self.facts_mut().resumed_from = created.resumed_from;
        }
        if self.conversation.is_none() {
            self.conversation = created.resumed_claude_session_id;
        }
    }

    /// Whether an exit at `ts` is a wrapper script's, long after the CLI was marked as ended, and so is not
    /// evidence.
    fn is_late_wrapper_exit(&self, ts: f64) -> bool {
        let is_long_after = |detected_at| ts > detected_at + WRAPPER_EXIT_SECONDS;
        self.facts().wrapped && self.verdict().is_some() && self.gone_detected.is_some_and(is_long_after)
    }

    /// Marks the session as open and discards its verdict.
    fn reopen(&mut self) {
        self.is_open = true;
        if let Some(facts) = &mut self.facts {
            facts.verdict = None;
        }
    }

    fn apply_gone(&mut self, gone: Gone, ts: Option<f64>) {
        if self.verdict().is_none() {
            self.gone = validate_death_time(ts, gone.death_ts).or(ts);
        }
        self.is_open = false;
        self.gone_detected = ts;
        self.gone_reason = gone.reason;
        self.gone_forensics = gone.forensics.map(Into::into).or(self.gone_forensics.take());
    }

    fn apply_own_event(&mut self, event: OwnEvent, ts: f64) {
        match event {
            OwnEvent::Started(started) => self.apply_started(started, ts),
            OwnEvent::Ended { reason, terminal_lost, .. }
                if classify_end_reason(&reason) != Some(EndReason::ConversationSwitch) =>
            {
                self.facts_mut().session_end = Some(SessionEndHook { ts, reason, terminal_lost });
            }
            OwnEvent::ApiFailed { error, .. } => self.facts_mut().api_failure = Some((ts, error)),
            OwnEvent::Supervised { process, size, no_tmux, .. } => {
                let facts = self.facts_mut();
                facts.supervisor = process;
                facts.size = size;
                facts.no_tmux = no_tmux;
            }
            OwnEvent::Answered { .. } => self.facts_mut().answered_at = Some(ts),
            OwnEvent::Exited { .. } if self.is_late_wrapper_exit(ts) => {}
            OwnEvent::Exited { exit, .. } => {
                let facts = self.facts_mut();
                facts.size = exit.size.or(facts.size);
                facts.exit = Some((ts, exit));
            }
            OwnEvent::Linked { mut conversations, .. } => {
                self.conversation = conversations.pop();
                self.facts_mut().earlier_conversations = conversations;
            }
            OwnEvent::Verdict { verdict, .. } => {
                self.is_open = false;
                self.gone_detected = self.gone_detected.or(Some(ts));
                self.gone =
                    validate_death_time(self.gone_detected, verdict.death_ts).or(self.gone).or(Some(ts));
                self.facts_mut().verdict = Some(verdict);
            }
            OwnEvent::Reopened { .. } => {
                self.facts_mut().reopen_count += 1;
                self.reopen();
                self.gone = None;
                self.gone_detected = None;
            }
            _ => {}
        }
    }

    fn apply_started(&mut self, started: Started, ts: f64) {
        let missed_start_hook = started.source.is_none();
        let start_time = if missed_start_hook { started.process_started.unwrap_or(ts) } else { ts };
        if self.created.is_none() && self.name.is_none() {
            self.source = Source::Hook;
            self.created = Some(start_time);
            self.cwd = started.cwd;
        }
        if self.source == Source::Hook {
            self.reopen();
            self.gone = None;
            self.gone_detected = None;
        }
        // A wrapper script has started its next CLI, and the previous one has moved to a session of its own.
        if let Some(facts) = &mut self.facts
            && facts.wrapped
            && facts.process != started.process
        {
            facts.earlier_conversations = Vec::new();
            facts.api_failure = None;
            facts.verdict = None;
            self.is_open = true;
            self.gone = None;
            self.gone_detected = None;
            self.gone_reason = None;
            self.created = Some(start_time);
            self.conversation = None;
            self.url = None;
        }
        self.switch_conversation(Some(started.conversation));
        self.url = started.url.or(self.url.take());
        self.pid = started.process.as_ref().map(|process| process.pid.into()).or(self.pid);
        let facts = self.facts_mut();
        facts.has_hook_events = true;
        facts.missed_start_hook = missed_start_hook;
        facts.session_end = None;
        facts.answered_at = None;
        facts.has_terminal = started.has_terminal;
        facts.wrapped = started.wrapped;
        facts.entrypoint = started.entrypoint;
        facts.concurrent_pids = started.concurrent_pids;
        facts.agent = started.agent;
        facts.split_from = started.split_from.or(facts.split_from.take());
        facts.process = started.process;
        facts.tmux_session = started.tmux_session;
    }
}

//! Parses the input of a hook. The payload has the same shape for every agent.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::registry::Agent;
use crate::config::expand_path;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::platform::jsonl::MAX_LINE_BYTES;
use crate::platform::process_types::ProcessObservation;
use crate::util::json::Lenient;
use crate::util::jsonl_recovery::{Record, TypeParser, parse_records};

/// The end reason for an agent that does not distinguish a quit from a signal.
pub const UNSTATED_END_REASON: &str = "unstated";

/// The usual name of the event that opens a turn's snapshot.
pub const TURN_START_EVENT: &str = "UserPromptSubmit";

/// What a hook call shows about the conversation's turn.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, Deserialize)]
pub enum TurnEdge {
    Start,
    End,
    /// No turn is running, so one that is open has ended without a hook.
    Abandoned,
}

/// One invocation of a hook, in agent-independent form.
#[derive(Default)]
pub struct HookCall {
    pub agent: Agent,
    /// The agent's directory that the call came from.
    pub directory: PathBuf,
    pub conversation: String,
    pub cwd: Option<String>,
    pub transcript: Option<PathBuf>,
    /// `None` for an event that only indicates that the transcript has grown.
    pub event: Option<HookEvent>,
    pub turn_edge: Option<TurnEdge>,
    /// The agent's lock on the conversation.
    pub lock: Option<ProcessObservation>,
    /// Whether an `Ended` event is that of the process, whichever of its conversations it names.
    pub ends_process: bool,
    /// The URL of a session that is under remote control.
    pub url: Option<String>,
    /// How the CLI was launched, as the agent names it, such as `sdk-cli`.
    pub entrypoint: Option<String>,
}

pub enum HookEvent {
    Started {
        source: String,
    },
    Ended {
        reason: String,
    },
    /// A turn starts, in a process that can return to an earlier conversation without any other event.
    Continued,
    /// A tool call is waiting for the user's permission.
    PermissionRequested,
    /// A turn finished, and the transcript file does not exist.
    TurnEndedWithoutTranscript,
}

/// The JSON object that an agent writes to a hook's standard input.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub hook_event_name: Lenient<String>,
    session_id: Lenient<String>,
    transcript_path: Lenient<String>,
    cwd: Lenient<String>,
    source: Lenient<String>,
    notification_type: Lenient<String>,
    /// Set for a subagent's event.
    agent_id: Lenient<String>,
    /// What is still running at a `Stop`.
    background_tasks: serde_json::Value,
    pub reason: Lenient<String>,
    /// Only our own scripts send this.
    pub entrypoint: Lenient<String>,
    /// Only Cursor sends these two.
    cursor_version: Option<IgnoredAny>,
    conversation_id: Option<IgnoredAny>,
    /// Only Grok Build sends these two.
    #[serde(rename = "hookEventName")]
    camel_case_event_name: Option<IgnoredAny>,
    #[serde(rename = "sessionId")]
    camel_case_session_id: Option<IgnoredAny>,
}

impl Payload {
    pub fn read(input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(MAX_LINE_BYTES as u64).read_to_end(&mut bytes).with_path("stdin".as_ref())?;
        let Some(payload) = parse_records(&TypeParser::<Self>::NEW, &bytes).pop() else {
            return Err(ArchiveError::InvalidHookInput("is not a JSON object"));
        };
        Ok(payload)
    }

    /// `transcript_path`, with a leading `~` expanded.
    pub fn get_transcript_path(&self) -> Option<PathBuf> {
        let path = PathBuf::from(self.transcript_path.get_str().filter(|text| !text.is_empty())?);
        if path.starts_with("~") { expand_path(path).ok() } else { Some(path) }
    }

    /// Whether it has the shape of a tool that runs Claude Code's hooks, but is not a supported agent.
    pub fn is_from_unsupported_agent(&self) -> bool {
        // Such tools name events `sessionStart` or `session_start`.
        self.hook_event_name.as_str().starts_with(char::is_lowercase)
            || self.cursor_version.is_some()
            || self.conversation_id.is_some()
            || self.camel_case_event_name.is_some()
            || self.camel_case_session_id.is_some()
    }

    fn get_turn_edge(&self) -> Option<TurnEdge> {
        // A background subagent continues the turn. A background command may be a server that never exits.
        let mut tasks = self.background_tasks.as_array().into_iter().flatten();
        let has_working_subagent = tasks.any(|task| task["type"] == "subagent" || task["type"] == "workflow");
        match self.hook_event_name.as_str() {
            _ if self.agent_id.get_str().is_some() => None,
            "Stop" if has_working_subagent => None,
            TURN_START_EVENT => Some(TurnEdge::Start),
            "Stop" | "Interrupt" => Some(TurnEdge::End),
            "SessionEnd" => Some(TurnEdge::Abandoned),
            "Notification" if self.notification_type.as_str() == "idle_prompt" => Some(TurnEdge::Abandoned),
            _ => None,
        }
    }

    /// Converts a `SessionStart` payload to its event.
    pub fn to_start_event(&self) -> HookEvent {
        HookEvent::Started { source: self.source.get_str().unwrap_or("startup").into() }
    }
}

impl Record for Payload {
    fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    fn is_top_level_record(_: &serde_json::Value) -> bool {
        false
    }
}

impl HookCall {
    /// Interprets a `payload` that `agent` sent from `directory`.
    pub fn from_payload(payload: &Payload, agent: Agent, directory: &Path) -> Result<Self> {
        let (Some(_), Some(conversation)) = (payload.hook_event_name.get_str(), payload.session_id.get_str())
        else {
            return Err(ArchiveError::InvalidHookInput("lacks hook_event_name or session_id"));
        };
        let mut call = Self {
            agent,
            directory: directory.into(),
            conversation: conversation.into(),
            cwd: payload.cwd.get_str().map(Into::into),
            transcript: payload.get_transcript_path(),
            turn_edge: payload.get_turn_edge(),
            ..Self::default()
        };
        if let Some(hooks) = agent.hooks() {
            hooks.parse_payload(payload, &mut call);
        }
        Ok(call)
    }
}

//! The parsed form of a transcript line.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::api_error::{ApiError, ErrorCode, Persistence};
use super::progress::{DirectoryChange, Rewind};
use super::rate_limit::RateLimit;
pub use super::tool_call::{ToolCall, ToolResult};
use super::usage::Usage;
use crate::util::json::estimate_json_memory;
use crate::util::relative_path::RelPath;

/// One transcript line: its metadata and its content.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Entry {
    pub uuid: Option<String>,
    /// The `uuid` of the previous entry. A transcript is a tree, since a turn can be rewound.
    #[serde(skip)]
    pub parent: Option<String>,
    pub ts: Option<f64>,
    pub session_id: Option<String>,
    pub cwd: Option<String>,
    /// The change of working directory that this line records.
    #[serde(skip)]
    pub directory_change: Option<Box<DirectoryChange>>,
    pub git_branch: Option<String>,
    /// A hash of the URL of the repository's remote.
    #[doc(hidden)]
    #[serde(skip)]
    pub remote_key: Option<i64>,
    pub version: Option<String>,
    /// The name of the conversation's plan file.
    pub plan: Option<String>,
    /// Written by a run with no terminal interface.
    pub headless: bool,
    /// How the run was launched, as the agent names it, such as `sdk-cli`.
    #[serde(skip)]
    pub entrypoint: Option<String>,
    /// Written by a subagent.
    pub sidechain: bool,
    /// Replaces the earlier entry with the same `uuid`. With no parts, deletes it.
    #[serde(skip)]
    pub is_replacement: bool,
    /// A later record deleted it from the model's history.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_deleted: bool,
    /// Copied from another conversation.
    pub forked: bool,
    /// The display name for the agent's messages, such as "Claude".
    #[serde(skip)]
    pub speaker: &'static str,
    /// Empty for metadata lines and for unknown record types.
    pub parts: Vec<Part>,
    pub usage: Option<Usage>,
    /// The state of the account's usage limits when the line was written.
    #[serde(skip)]
    pub rate_limits: Vec<RateLimit>,
    /// The line's sequence number, if the agent numbers its lines.
    #[serde(skip)]
    pub ordinal: Option<i64>,
    /// The rewind that this line records, for an agent whose entries have no `parent`.
    #[doc(hidden)]
    #[serde(skip)]
    pub rewind: Option<Rewind>,
    /// The types in this line that the parser does not know, such as `event_msg/NAME` or `block/NAME`.
    #[serde(skip)]
    pub unrecognized: Vec<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub parser_hint: ParserHint,
}

/// Data that an agent's parser attaches to an entry for its own sequencer. Opaque to everything else.
#[derive(Clone, Debug, Default)]
pub struct ParserHint(Option<Arc<dyn Any + Send + Sync>>);

impl ParserHint {
    pub(crate) fn new(value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(value)))
    }

    pub(crate) fn downcast_ref<T: Any>(&self) -> Option<&T> {
        self.0.as_deref()?.downcast_ref()
    }
}

/// A hint is not part of an entry's value.
impl PartialEq for ParserHint {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// One item of an entry's content.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
pub enum Part {
    /// Text that the user sent to the model.
    Prompt(String),
    /// Text that the user typed during a turn. It may be repeated later as a prompt.
    Queued(String),
    /// A queued prompt that the user withdrew before it reached the model.
    TakenBack(String),
    /// A command that runs locally, or a shell command typed after `!`.
    Command(String),
    Reply {
        text: String,
        /// Whether the turn continues after this reply.
        continues: bool,
    },
    Thinking(String),
    ToolCall(ToolCall),
    ToolResult(ToolResult),
    /// Text from the harness: a notification, a command's output, another agent's message.
    Note(String),
    /// The summary that replaced all earlier context.
    Compaction(String),
    /// A copy of a `part` that the sidecar `file` also has. It is used only if that file is missing.
    CopyOf {
        file: String,
        part: Box<Part>,
    },
    /// Replaces a part that an earlier entry already has, so that the later parts keep their indexes.
    Repeat,
    Image,
    Interrupt,
    /// The run reached its limit of turns.
    TurnLimit,
    /// The main thread called the API.
    Request,
    /// The API failed the turn, or is being retried.
    ApiFailure {
        error: ApiError,
        status: Option<i64>,
        text: String,
        #[serde(skip)]
        persistence: Persistence,
    },
    TurnEnd {
        background_agents: i64,
    },
    Title {
        text: String,
        by_user: bool,
    },
    /// A title for whichever conversation holds the entry `leaf`.
    Summary {
        text: String,
        leaf: String,
    },
    /// Written on an orderly shutdown and when the conversation is cleared. After a resume, `ts` is too
    /// early.
    Closed {
        cost: Option<f64>,
        ts: Option<f64>,
    },
}

/// A line of the prompt history, converted to the equivalent transcript entry.
pub struct HistoryEntry {
    pub entry: Entry,
    /// The files that hold its long pastes.
    pub pastes: Vec<RelPath>,
}

impl HistoryEntry {
    /// Returns the entry with the content of each paste appended to its text. Skips a paste for which
    /// `read_paste` returns `None`.
    pub fn with_pastes(mut self, read_paste: impl Fn(&RelPath) -> Option<String>) -> Entry {
        if let Some(Part::Prompt(text) | Part::Command(text)) = self.entry.parts.first_mut() {
            for paste in self.pastes.iter().filter_map(read_paste) {
                text.extend(["\n", &paste]);
            }
        }
        self.entry
    }
}

/// The original text of a transcript line, including unknown types and fields.
#[derive(Clone, Debug, PartialEq)]
pub struct RawLogEntry(pub String);

impl RawLogEntry {
    /// Parses the line. Returns null if it exceeds the parser's nesting limit.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// A parsed entry with its original text.
#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    pub entry: Entry,
    pub raw: RawLogEntry,
}

impl Entry {
    /// Estimates the entry's memory use in bytes.
    pub(crate) fn estimate_memory(&self) -> usize {
        2 * size_of::<Self>() + self.parts.iter().map(Part::estimate_memory).sum::<usize>()
    }

    /// Whether any part is message content.
    pub(crate) fn has_message(&self) -> bool {
        self.parts.iter().any(Part::is_message)
    }
}

impl Part {
    fn estimate_memory(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::CopyOf { part, .. } => part.estimate_memory(),
                // A call's other fields repeat parts of its input.
                Self::ToolCall(call) => 2 * estimate_json_memory(&call.input),
                Self::ToolResult(result) => {
                    result.text.len() + result.full_output.as_ref().map_or(0, String::len)
                }
                _ => self.get_text().map_or(0, str::len),
            }
    }

    /// Creates the `ApiFailure` for the agent's error `code`, the HTTP `status` and the message `text`.
    pub(crate) fn from_api_error(code: ErrorCode, status: Option<i64>, text: String) -> Self {
        let (error, persistence) = code.classify(status, &text);
        Self::ApiFailure { error, status, text, persistence }
    }

    /// Whether this is message content and not metadata. A transcript with no such part is a stub.
    pub(crate) fn is_message(&self) -> bool {
        !matches!(
            self,
            Self::Title { .. }
                | Self::Summary { .. }
                | Self::Closed { .. }
                | Self::TurnEnd { .. }
                | Self::Request
                | Self::Repeat
                | Self::CopyOf { .. }
        )
    }
}

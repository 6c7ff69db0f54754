//! The records of `events.jsonl`: the five event kinds of Python xa, and those that xa-archive adds.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::registry::Agent;
use crate::model::api_error::ApiError;
use crate::model::rate_limit::RateLimit;
use crate::model::verdict::Verdict;
use crate::platform::process_types::{Exit, ProcessId, ProcessObservation, Size};
use crate::util::json::{Lenient, LenientStr};
use crate::util::jsonl_recovery::Record;

/// One line of the log.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub ts: Option<f64>,
    #[serde(flatten)]
    pub kind: EventKind,
}

impl Event {
    /// Creates an event of this `kind` with the current time.
    pub(crate) fn now(kind: impl Into<EventKind>) -> Self {
        Self { ts: Some(crate::now()), kind: kind.into() }
    }

    /// Returns the payload if the event is of a kind that only xa-archive writes.
    pub fn as_own_event(&self) -> Option<&OwnEvent> {
        if let EventKind::Own(own) = &self.kind { Some(own) } else { None }
    }
}

/// An event's kind and payload. The first five are Python xa's, with fields in xa's order.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    Created(Created),
    UrlAcquired(UrlAcquired),
    Gone(Gone),
    Labeled {
        id: String,
        label: String,
    },
    Hidden {
        id: String,
        hidden: bool,
    },
    #[serde(untagged)]
    Own(Box<OwnEvent>),
}

/// A tmux session was started.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Created {
    pub id: String,
    pub name: Option<String>,
    pub cwd: Option<String>,
    pub claude_bin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tmux_created_ts: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pane_log: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_claude_session_id: Option<String>,
}

/// A tmux session's Remote Control URL or conversation became known.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UrlAcquired {
    pub id: String,
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claude_session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claude_pid: Option<i64>,
}

/// A tmux session was found to have ended.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Gone {
    pub id: String,
    pub name: Option<String>,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub death_ts: Option<f64>,
    /// Any JSON object. It is kept verbatim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forensics: Option<Box<RawValue>>,
}

/// The event kinds that only xa-archive writes. None has an `id` field, since xa would list that as a session.
#[derive(Clone, Debug, Serialize, Deserialize, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OwnEvent {
    /// A hook reported that a conversation started in this process.
    Started(Started),
    /// A hook reported that a conversation ended. With reason `clear` or `resume` the process keeps running.
    Ended {
        session: String,
        conversation: String,
        reason: String,
        #[serde(default)]
        terminal_lost: bool,
    },
    /// A turn finished in a process that keeps no transcript.
    Answered {
        session: String,
    },
    ApiFailed {
        session: String,
        error: ApiError,
    },
    /// `run` started a supervisor in the pane.
    Supervised {
        session: String,
        process: Option<ProcessId>,
        size: Option<Size>,
        /// The supervisor is the `run` process itself, and the session has no tmux session.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        no_tmux: bool,
    },
    Exited {
        session: String,
        exit: Exit,
    },
    /// A process file was created, became stale or was deleted.
    #[strum(serialize = "sighted")]
    #[serde(rename = "sighted")]
    ProcessObserved(ProcessObservation),
    /// The conversations that a session ran, oldest first.
    Linked {
        session: String,
        conversations: Vec<String>,
    },
    Verdict {
        session: String,
        verdict: Verdict,
    },
    /// A session that was marked as ended was found running.
    #[strum(serialize = "revived")]
    #[serde(rename = "revived")]
    Reopened {
        session: String,
    },
    /// A session that a hook logged is a duplicate of one that xa logged. Its events have been copied to that
    /// one.
    Merged {
        session: String,
    },
    /// A label or hidden flag for a session that xa has not logged.
    Annotated {
        session: String,
        host: Option<String>,
        label: Option<String>,
        hidden: Option<bool>,
    },
    /// `cwd` is in the repository at `root`. Forgetting `session`, which ran there, removes this event too.
    #[strum(serialize = "rooted")]
    #[serde(rename = "rooted")]
    RepositoryFound {
        session: String,
        cwd: String,
        root: String,
    },
    /// An agent passed new readings of its usage limits to its status line.
    RateLimits {
        #[serde(deserialize_with = "deserialize_known_agent")]
        agent: Option<Agent>,
        /// A hash that tells the reporting conversations apart.
        reporter: String,
        limits: Vec<RateLimit>,
    },
    Forgotten(Forgotten),
    /// Every earlier `forgotten` event has been applied.
    Purged {},
}

/// The payload of a `started` event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Started {
    pub session: String,
    pub conversation: String,
    /// `None` in the events of earlier releases, and for an agent that this release does not know.
    #[serde(default, deserialize_with = "deserialize_known_agent", skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// The `source` of the `SessionStart` hook. `None` if another hook was the first to run.
    pub source: Option<String>,
    pub cwd: Option<String>,
    /// The repository that `cwd` is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    pub hostname: Option<String>,
    pub process: Option<ProcessId>,
    pub process_started: Option<f64>,
    #[serde(default)]
    pub has_terminal: bool,
    /// A script or a shell is between the supervisor and this CLI in the process tree.
    #[serde(default)]
    pub wrapped: bool,
    /// The session id that this CLI had until its script started the next CLI. That session's pane log has its
    /// output.
    pub split_from: Option<String>,
    pub tmux_pane: Option<String>,
    /// The creation time and name of the tmux session, if this is the CLI that its pane runs.
    #[serde(rename = "pane_of")]
    pub tmux_session: Option<(i64, String)>,
    pub url: Option<String>,
    pub entrypoint: Option<String>,
    /// The pids of other processes that had the conversation open.
    #[serde(rename = "beside", default, skip_serializing_if = "Vec::is_empty")]
    pub concurrent_pids: Vec<i32>,
}

fn deserialize_known_agent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Agent>, D::Error> {
    Ok(Lenient::<String>::deserialize(deserializer)?.as_str().parse().ok())
}

/// What `forget` removes, and what must never be archived again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forgotten {
    /// `None` is the archive that holds the log.
    pub host: Option<String>,
    pub sessions: Vec<String>,
    pub conversations: Vec<String>,
    /// Files whose paths do not name their conversation, and whole attachments.
    pub files: Vec<String>,
    /// The timestamps, in milliseconds, of prompt history lines that have no conversation id.
    #[serde(default)]
    pub prompts: Vec<i64>,
    /// The hashes of truncated prompt history lines, which have lost their conversation id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub torn_lines: Vec<String>,
}

impl From<OwnEvent> for EventKind {
    fn from(event: OwnEvent) -> Self {
        Self::Own(Box::new(event))
    }
}

/// A parsed line of the log: its event if it has a usable one, and any parse error.
#[derive(Debug)]
pub struct LogLine {
    pub event: Option<Event>,
    pub error: Option<String>,
}

/// The fields of xa's event kinds, each parsed so that a wrong type does not fail the line.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct LenientFields<'a> {
    ts: Lenient<f64>,
    event: LenientStr<'a>,
    id: LenientStr<'a>,
    name: LenientStr<'a>,
    cwd: LenientStr<'a>,
    tmux_created_ts: Lenient<i64>,
    resumed_from: LenientStr<'a>,
    resumed_claude_session_id: LenientStr<'a>,
    url: LenientStr<'a>,
    claude_session_id: LenientStr<'a>,
    claude_pid: Lenient<i64>,
    reason: LenientStr<'a>,
    death_ts: Lenient<f64>,
    forensics: Option<&'a RawValue>,
    label: LenientStr<'a>,
    hidden: Lenient<bool>,
}

impl LenientFields<'_> {
    /// Returns the name of the first field whose JSON value has the wrong type.
    fn find_mistyped_field(&self) -> Option<&'static str> {
        let fields = [
            ("id", self.id.is_wrong_type()),
            ("ts", self.ts.is_wrong_type()),
            ("event", self.event.is_wrong_type()),
            ("name", self.name.is_wrong_type()),
            ("cwd", self.cwd.is_wrong_type()),
            ("tmux_created_ts", self.tmux_created_ts.is_wrong_type()),
            ("url", self.url.is_wrong_type()),
            ("claude_session_id", self.claude_session_id.is_wrong_type()),
            ("reason", self.reason.is_wrong_type()),
            ("death_ts", self.death_ts.is_wrong_type()),
            ("label", self.label.is_wrong_type()),
            ("hidden", self.hidden.is_wrong_type()),
        ];
        fields.into_iter().find(|(_, is_wrong_type)| *is_wrong_type).map(|(name, _)| name)
    }

    /// Converts to one of xa's event kinds. Returns `None` if `id` is missing or `event` is not such a kind.
    fn into_xa_kind(self) -> Option<EventKind> {
        let id = self.id.into_non_empty_string()?;
        Some(match self.event.as_str() {
            "created" => EventKind::Created(Created {
                id,
                name: self.name.into_string(),
                cwd: self.cwd.into_string(),
                tmux_created_ts: self.tmux_created_ts.into_option(),
                resumed_from: self.resumed_from.into_non_empty_string(),
                resumed_claude_session_id: self.resumed_claude_session_id.into_non_empty_string(),
                ..Created::default()
            }),
            "url_acquired" => EventKind::UrlAcquired(UrlAcquired {
                id,
                name: None,
                url: self.url.into_non_empty_string(),
                claude_session_id: self.claude_session_id.into_non_empty_string(),
                claude_pid: self.claude_pid.into_option(),
            }),
            "gone" => EventKind::Gone(Gone {
                id,
                name: None,
                reason: self.reason.into_string(),
                death_ts: self.death_ts.into_option().filter(|ts| *ts != 0.0),
                forensics: self
                    .forensics
                    .filter(|raw| is_non_empty_object(raw.get()))
                    .map(RawValue::to_owned),
            }),
            "labeled" if !self.label.is_wrong_type() => {
                EventKind::Labeled { id, label: self.label.into_string().unwrap_or_default() }
            }
            "hidden" if !self.hidden.is_wrong_type() => {
                EventKind::Hidden { id, hidden: self.hidden.is_true() }
            }
            _ => return None,
        })
    }
}

fn is_non_empty_object(json: &str) -> bool {
    json.strip_prefix('{').is_some_and(|rest| !rest.trim_start().starts_with('}'))
}

impl Record for LogLine {
    fn parse(json: &str) -> serde_json::Result<Self> {
        let mut fields: LenientFields = serde_json::from_str(json)?;
        let mut flaw =
            fields.find_mistyped_field().map(|name| format!("`{name}` has the wrong type and was ignored"));
        let ts = std::mem::take(&mut fields.ts).into_option();
        let is_own = <OwnEvent as strum::VariantNames>::VARIANTS.contains(&fields.event.as_str());
        let kind = if is_own && matches!(fields.id, Lenient::Absent) {
            match serde_json::from_str::<OwnEvent>(json) {
                Ok(event) => Some(event.into()),
                Err(error) => {
                    flaw = Some(format!("unreadable event: {error}"));
                    None
                }
            }
        } else {
            fields.into_xa_kind()
        };
        Ok(Self { event: kind.map(|kind| Event { ts, kind }), error: flaw })
    }

    fn is_top_level_record(object: &Value) -> bool {
        object.get("event").is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_event_kinds_keep_their_released_names() {
        let expected = "started ended answered api_failed supervised exited sighted linked verdict revived merged \
                        annotated rooted rate_limits forgotten purged";
        assert_eq!(<OwnEvent as strum::VariantNames>::VARIANTS.join(" "), expected);
    }
}

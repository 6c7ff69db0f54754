//! Notifies a watcher once of each session that ends, and once each time a live session enters a state that
//! needs the user. Restarts and index rebuilds cause no duplicates.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::error::{ArchiveError, IoResultExt, Result};
use crate::event_log::session::Source;
use crate::event_log::writer::append_durably;
use crate::index::query::SessionRow;
use crate::model::activity::Urgency;
use crate::model::verdict::EndedBy;
use crate::platform::fs;
use crate::platform::jsonl::read_records;
use crate::platform::lock::Lock;
use crate::util::json::to_compact_json;
use crate::util::time::to_millisecond_key;
use crate::util::vocabulary;
use crate::views::Reader;

/// A process reports that it is waiting shortly before its transcript records what for.
const MIN_STATE_AGE_SECONDS: f64 = 1.0;
/// A limit that reset longer than this before watching first began is not announced.
const MAX_RESET_AGE_SECONDS: f64 = 86_400.0;
/// A session that a limit ended longer ago than this is not announced. The longest window is a week.
const MAX_LIMIT_STOP_AGE_SECONDS: f64 = 14.0 * 86_400.0;

vocabulary! {
    /// The events that a watcher can subscribe to.
    NotificationKind { Ended, Waiting, Stalled, ApiError, LimitReset }
}

/// The content of `announced.jsonl`: when watching first began, and the notifications handled since.
pub struct Announcements {
    path: PathBuf,
    since: f64,
    handled_keys: HashSet<String>,
    _lock: Lock,
}

/// A pending notification of an ending or a state change.
pub struct Announcement {
    pub kind: NotificationKind,
    pub session: SessionRow,
    key: String,
    path: PathBuf,
}

impl Announcements {
    pub(crate) fn open(state_dir: &Path) -> Result<Self> {
        let Some(_lock) =
            Lock::acquire_with_timeout(&state_dir.join("announced.lock"), Duration::from_secs(1))?
        else {
            return Err(ArchiveError::WatcherAlreadyRunning);
        };
        let path = state_dir.join("announced.jsonl");
        let lines = read_records::<Value>(&path).with_path(&path)?;
        let keys = lines.iter().filter_map(|line| line["ending"].as_str().or(line["spell"].as_str()));
        let handled_keys = keys.map(Into::into).collect();
        let since = lines.iter().find_map(|line| line["since"].as_f64());
        let announcements = Announcements { since: since.unwrap_or_else(fs::now), path, handled_keys, _lock };
        if since.is_none() {
            append_durably(&announcements.path, &[json!({"since": announcements.since})])?;
        }
        Ok(announcements)
    }

    /// Lists the pending notifications of ended sessions, oldest first.
    pub fn endings(&self, reader: &Reader) -> Result<Vec<Announcement>> {
        let mut pending = Vec::new();
        for row in reader.index.list_sessions_ended_since(self.since)? {
            let facts = reader.load_session(&row)?.facts.unwrap_or_default();
            // A session can end more than once: its transcript is resumed, or it was wrongly marked as ended.
            let occurrence = match row.source {
                // An inactive transcript does not prove that its session has ended.
                Source::Transcript if row.ended_by == Some(EndedBy::Unknown) => continue,
                Source::Transcript => row.last_activity.unwrap_or(0.0),
                _ => facts.reopen_count.into(),
            };
            let id_key = format!("{}:{}@{occurrence}", row.host, row.record.id);
            // The CLIs that a script starts share the run's id in turn, so each is keyed by its process.
            let key = match facts.process {
                Some(process) if facts.wrapped || facts.split_from.is_some() => {
                    format!("{}:{}", row.host, to_compact_json(&process))
                }
                _ => id_key.clone(),
            };
            if !self.handled_keys.contains(&key) && !self.handled_keys.contains(&id_key) {
                pending.push(self.create_announcement(
                    NotificationKind::Ended,
                    reader.with_pane_size(row),
                    key,
                ));
            }
        }
        Ok(pending)
    }

    /// Lists the pending notifications of live sessions that are waiting, stalled or in an API error, however
    /// long ago that state began, and of sessions whose limit has reset.
    pub fn state_changes(&self, reader: &Reader, now: f64) -> Result<Vec<Announcement>> {
        let open_sessions = reader.list_open_sessions()?;
        let mut pending = self.list_limit_resets(reader, &open_sessions, now)?;
        for row in open_sessions {
            let kind = match row.urgency() {
                Urgency::Waiting => NotificationKind::Waiting,
                Urgency::ApiError => NotificationKind::ApiError,
                Urgency::Stalled => NotificationKind::Stalled,
                Urgency::Working | Urgency::Idle => continue,
            };
            let Some(activity) = &row.activity else { continue };
            let state_start = activity.get_state_start(row.stalled);
            let is_too_recent = state_start
                .is_some_and(|state_start| (0.0..MIN_STATE_AGE_SECONDS).contains(&(now - state_start)));
            // A session's id changes when a hook first claims its conversation, so key by the conversation
            // id.
            let id = row.record.claude_session_id.as_ref().unwrap_or(&row.record.id);
            let key = format!("{}:{id}:{kind}@{}", row.host, to_millisecond_key(state_start));
            if !is_too_recent && !self.handled_keys.contains(&key) {
                pending.push(self.create_announcement(kind, row, key));
            }
        }
        Ok(pending)
    }

    /// Lists the pending notifications of sessions that a usage limit stopped, that have not continued, and whose
    /// limit has reset by `now`.
    fn list_limit_resets(
        &self,
        reader: &Reader,
        open_sessions: &[SessionRow],
        now: f64,
    ) -> Result<Vec<Announcement>> {
        let due_times = self.since - MAX_RESET_AGE_SECONDS..=now;
        let ended_sessions = reader.index.list_rate_limited_since(now - MAX_LIMIT_STOP_AGE_SECONDS)?;
        let mut pending: Vec<Announcement> = Vec::new();
        for row in open_sessions.iter().chain(&ended_sessions) {
            let Some(resets_at) = reader.find_limit_reset_time(row)?.filter(|ts| due_times.contains(ts))
            else {
                continue;
            };
            // The key stays the same if the session ends after its notification.
            let id = row.record.claude_session_id.as_ref().unwrap_or(&row.record.id);
            let key = format!("{}:{id}:{}@{resets_at:.0}", row.host, NotificationKind::LimitReset);
            let is_handled = self.handled_keys.contains(&key) || pending.iter().any(|other| other.key == key);
            if !is_handled && (row.activity.is_some() || !reader.was_resumed(row)?) {
                pending.push(self.create_announcement(NotificationKind::LimitReset, row.clone(), key));
            }
        }
        Ok(pending)
    }

    /// Stops listing `announcement` as pending while this watcher runs.
    pub fn mark_started(&mut self, announcement: &Announcement) {
        self.handled_keys.insert(announcement.key.clone());
    }

    fn create_announcement(&self, kind: NotificationKind, session: SessionRow, key: String) -> Announcement {
        Announcement { kind, session, key, path: self.path.clone() }
    }
}

impl Announcement {
    /// Records this notification as handled, so that no later watcher receives it.
    pub fn mark_done(self) -> Result<()> {
        let field = if self.kind == NotificationKind::Ended { "ending" } else { "spell" };
        append_durably(&self.path, &[json!({field: self.key})])
    }
}

//! Appends to `events.jsonl`, which Python xa may be writing at the same time.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::event::{Created, Event, EventKind, Gone, LogLine, UrlAcquired};
use crate::error::{IoResultExt, Result};
use crate::platform::jsonl::{self, Position};
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{fs, lock};
use crate::util::json::to_ascii_json_line;
use crate::util::text::truncate_to_line;
use crate::util::time;

/// The event log. Any number of processes may append at once.
///
/// ```
/// use xa_archive::{Created, EventLog};
///
/// let state = tempfile::tempdir()?;
/// let log = EventLog::new(state.path().join("events.jsonl"));
/// log.append_created(Created { id: "0a1b2c3d4e5f".into(), name: Some("pear".into()), ..Created::default() })?;
/// log.append_label("0a1b2c3d4e5f", Some("keeper"))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct EventLog {
    pub(crate) path: PathBuf,
}

impl EventLog {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn append_created(&self, created: Created) -> Result<Event> {
        self.append(EventKind::Created(created))
    }

    pub fn append_url_acquired(&self, event: UrlAcquired) -> Result<Event> {
        self.append(EventKind::UrlAcquired(event))
    }

    pub fn append_gone(&self, gone: Gone) -> Result<Event> {
        self.append(EventKind::Gone(gone))
    }

    /// A `label` of `None` clears the label. xa lists a nonexistent session for an `id` that has no `created`
    /// event; [`Archive::label`](crate::Archive::label) is safe for any session.
    pub fn append_label(&self, id: &str, label: Option<&str>) -> Result<Event> {
        self.append(EventKind::Labeled { id: id.into(), label: label.unwrap_or("").into() })
    }

    pub fn append_hidden(&self, id: &str, hidden: bool) -> Result<Event> {
        self.append(EventKind::Hidden { id: id.into(), hidden })
    }

    pub(crate) fn append(&self, kind: impl Into<EventKind>) -> Result<Event> {
        let event = Event::now(kind);
        append_lines(&self.path, [&event])?;
        Ok(event)
    }

    /// Appends `events` in one write and syncs the file, so that the index never gets ahead of the log.
    pub(crate) fn append_durably(&self, events: &[Event]) -> Result<()> {
        append_durably(&self.path, events)
    }

    /// Reads the events from `position` to the end of the log.
    pub(crate) fn read_events_from(&self, position: Position) -> Result<Vec<Event>> {
        let Some(mut file) = fs::ignore_not_found(fs::open(&self.path)).with_path(&self.path)? else {
            return Ok(Vec::new());
        };
        file.seek(SeekFrom::Start(position.offset)).with_path(&self.path)?;
        let events =
            jsonl::iter_records::<LogLine>(file).filter_map(|line| line.map(|line| line.event).transpose());
        events.collect::<io::Result<_>>().with_path(&self.path)
    }

    /// Calls `select` on the events logged since `since`, newest first, and returns its first `Some`.
    pub(crate) fn find_map_since<T>(&self, since: f64, select: impl FnMut(Event) -> Option<T>) -> Option<T> {
        const MAX_SCAN_BYTES: u64 = 8 << 20;
        let file = RandomAccessReader::open(&self.path).ok()?;
        let events =
            jsonl::iter_records_reversed::<LogLine>(&file, MAX_SCAN_BYTES).filter_map(|line| line.event);
        // The clock can step, and some events are backdated, so one old event does not end the scan.
        let mut consecutive_old_count = 0;
        let is_recent = |event: &Event| {
            if event.ts.is_some_and(|ts| ts < since) {
                consecutive_old_count += 1;
            } else {
                consecutive_old_count = 0;
            }
            consecutive_old_count < 32
        };
        events.take_while(is_recent).find_map(select)
    }
}

/// Appends `values` to `path` as JSON lines and syncs the file. Does nothing if `values` is empty.
pub fn append_durably(path: &Path, values: &[impl Serialize]) -> Result<()> {
    if values.is_empty() { Ok(()) } else { fs::sync_file_data(&append_lines(path, values)?).with_path(path) }
}

/// Appends `values` as JSON lines in one write, first terminating any partial line that a crashed writer left.
fn append_lines<T: Serialize>(path: &Path, values: impl IntoIterator<Item = T>) -> Result<File> {
    let text: String = values.into_iter().map(|value| to_ascii_json_line(&value)).collect();
    if text.lines().any(|line| line.len() > jsonl::MAX_LINE_BYTES) {
        return Err(io::Error::other("the event is over the limit on a line's length")).with_path(path);
    }
    let append = || {
        let mut file = fs::open_to_append(path)?;
        // Without the lock, a write in progress looks like a partial line, which costs only a blank line.
        let _ = lock::try_lock_with_timeout(&file, Duration::from_millis(250));
        let len = file.metadata()?.len();
        let lacks_final_newline = len > 0 && fs::read_range(&file, len - 1..len)? != b"\n";
        file.write_all(if lacks_final_newline { format!("\n{text}") } else { text }.as_bytes())?;
        let _ = file.unlock();
        Ok(file)
    };
    append().with_path(path)
}

pub const FAILURE_LOG: &str = "hook-errors.log";

/// Appends `cause` to the failure log, for errors that have no terminal. The file is emptied above 64 KiB.
pub fn log_failure(state_dir: &Path, cause: &str) {
    let Ok(mut file) = fs::open_to_append(&state_dir.join(FAILURE_LOG)) else { return };
    if file.metadata().is_ok_and(|metadata| metadata.len() > 64 << 10) {
        let _ = file.set_len(0);
    }
    let _ = file.write_all(format!("{:.6} {}\n", fs::now(), truncate_to_line(cause, 400)).as_bytes());
}

/// Formats the last five failures of the past week, each with its time.
pub fn format_recent_failures(state_dir: &Path) -> Vec<String> {
    let failures = read_failures_since(state_dir, fs::now() - 7.0 * 86_400.0);
    failures.iter().take(5).map(|(ts, cause)| format!("{} {cause}", time::format_local_time(*ts))).collect()
}

/// Reads the time and cause of each failure after `since`, newest first.
pub fn read_failures_since(state_dir: &Path, since: f64) -> Vec<(f64, String)> {
    let text = fs::read_to_string(&state_dir.join(FAILURE_LOG)).unwrap_or_default();
    let parse_failure = |line: &str| {
        let (ts, cause) = line.split_once(' ')?;
        Some((ts.parse().ok().filter(|ts| *ts > since)?, cause.into()))
    };
    text.lines().rev().filter_map(parse_failure).collect()
}

//! Determines whether a pane log's mtime is the time of the session's last output. `cp -r` and most sync tools
//! reset it.

use crate::event_log::session::{LAUNCH_SECONDS, Session};

/// A copy is written within this many seconds of being created.
const COPY_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PaneTimestamp {
    /// The mtime is that of the session's last output.
    Original,
    /// The mtime is later than the session was marked as ended, so this logged end time replaces it.
    Logged(f64),
    /// The file was copied before the session was marked as ended.
    Lost,
}

impl PaneTimestamp {
    /// Classifies a pane log by its `mtime` and `birth_time`. An original log is created as `session` starts.
    pub fn classify(session: &Session, mtime: f64, birth_time: Option<f64>) -> Self {
        let is_copy = birth_time.zip(session.created).is_some_and(|(birth_time, started)| {
            birth_time > started + LAUNCH_SECONDS && (0.0..COPY_SECONDS).contains(&(mtime - birth_time))
        });
        match session.gone_detected.filter(|_| !session.is_open) {
            Some(detected_at) if mtime > detected_at => Self::Logged(session.gone.unwrap_or(detected_at)),
            None if is_copy => Self::Lost,
            _ => Self::Original,
        }
    }
}

//! Python xa's classification of an ended session into one of its seven reasons.

use crate::model::forensics::{Forensics, find_oom_markers};
use crate::model::verdict::Reason;
use crate::util::vocabulary;

/// The text by which xa recognizes a clean exit.
const EXIT_BANNER: &str = "Resume this session with:";
const TAIL_BYTES: usize = 4096;

vocabulary! {
    /// What the end of a pane log shows.
    PaneKind { CleanExit, Abrupt, Missing, Unknown }
}

/// The signals that xa takes from the last 4096 bytes of a pane log.
#[derive(Clone, Debug, PartialEq)]
pub struct PaneInspection {
    pub death_ts: Option<f64>,
    pub kind: PaneKind,
    pub oom_markers: Vec<String>,
    pub tail: String,
}

impl PaneInspection {
    /// Inspects the last `bytes` of a pane log that was last written at `mtime`.
    pub fn from_tail(bytes: &[u8], mtime: f64) -> Self {
        let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(TAIL_BYTES)..]).into_owned();
        let kind = if tail.contains(EXIT_BANNER) { PaneKind::CleanExit } else { PaneKind::Abrupt };
        Self {
            death_ts: Some(mtime),
            kind,
            oom_markers: find_oom_markers(|marker| tail.contains(marker)),
            tail,
        }
    }

    /// The result for a log that is [`PaneKind::Missing`], or unreadable and so [`PaneKind::Unknown`].
    pub fn without_log(kind: PaneKind) -> Self {
        Self { death_ts: None, kind, oom_markers: Vec::new(), tail: String::new() }
    }
}

/// Returns the reason why a session ended. The first matching rule wins.
///
/// ```
/// use xa_archive::{Forensics, PaneKind, Reason, classify_death};
///
/// let tool = Forensics { last_tool_exit_code: Some(137), ..Forensics::default() };
/// let reason = classify_death(PaneKind::Abrupt, false, Some(&tool), &["Killed".into()]);
/// assert_eq!(reason, Reason::OomKilled);
/// ```
pub fn classify_death(
    pane: PaneKind,
    was_replaced: bool,
    forensics: Option<&Forensics>,
    oom_markers: &[String],
) -> Reason {
    let exit_code = forensics.and_then(|forensics| forensics.last_tool_exit_code);
    match pane {
        _ if was_replaced => Reason::Replaced,
        PaneKind::Missing => Reason::Missing,
        _ if exit_code == Some(137) && !oom_markers.is_empty() => Reason::OomKilled,
        PaneKind::Abrupt | PaneKind::Unknown => Reason::Abrupt,
        _ if forensics.is_some_and(|forensics| forensics.user_interrupted) => Reason::Interrupted,
        _ if exit_code.is_some_and(|code| code != 0) => Reason::ToolCrash,
        PaneKind::CleanExit => Reason::CleanExit,
    }
}

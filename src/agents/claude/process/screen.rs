//! Recognizes text on Claude Code's terminal screen.

use crate::agents::profile::PaneMarkers;
use crate::model::api_error::ApiError;

pub const PANE_MARKERS: PaneMarkers = PaneMarkers {
    exit_banner: Some(("Resume this session with:", "--resume")),
    backgrounded: Some("backgrounded · "),
    api_error: Some("API Error"),
    write_failure: Some("Transcriptwritesarefailing"),
    working_letters: Some("tointerrupt"),
    working_symbols: &['⏺', '⎿'],
    trust_questions: &["Yes, I trust this folder", "Do you trust the files in this folder?"],
};

/// Whether `screen` ends in a permission dialog. A real dialog replaces the input box, so one with a box
/// below it is only quoted text.
pub fn shows_permission_dialog(screen: &str) -> bool {
    screen
        .rsplit_once("Do you want")
        .is_some_and(|(_, dialog)| dialog.contains("1. Yes") && !dialog.contains("❯\u{a0}"))
}

/// Returns the API error that `screen` shows being retried. Retries appear only in the pane, as `… Retrying
/// in 5s · attempt 4/10` on the status line.
pub fn find_retried_error(screen: &str) -> Option<ApiError> {
    let status = screen.rsplit_once('❯').map_or(screen, |(above_input, _)| above_input);
    let status = status.rsplit(['❯', '●']).next()?;
    let (before, after) = status.rsplit_once("attempt")?;
    let has_attempt_count =
        after.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('/');
    has_attempt_count.then(|| ApiError::from_message(before))
}

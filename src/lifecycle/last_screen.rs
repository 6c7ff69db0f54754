//! Replays a pane log to its last screen, and reads what that shows.

use memchr::memmem::{find, find_iter};

use super::pane_signals::keep_alphanumerics;
use crate::agents::conventions;
use crate::model::api_error::ApiError;
use crate::platform::process_types::Size;
use crate::platform::screen::{PaneLog, Screen};

const DEFAULT_SIZE: Size = Size { columns: 80, rows: 24 };

/// Replays `pane` to its last screen, at `size` if that is usable and otherwise at an inferred size.
pub fn replay_last_screen(pane: &PaneLog, size: Option<Size>) -> Screen {
    let size = size.filter(|size| size.columns > 1 && size.rows > 1);
    Screen::from_pane_log(pane, size.unwrap_or_else(|| infer_size(&pane.tail)))
}

/// Returns the text of the last screen, or `None` if `word` was never drawn. Replaying a pane is slow.
fn render_if_contains(word: &str, pane: &PaneLog, size: Option<Size>) -> Option<String> {
    find(&pane.tail, word.as_bytes()).map(|_| replay_last_screen(pane, size).to_plain_text())
}

/// Infers the terminal size from the output `bytes`. The interface draws horizontal rules across the whole width.
/// In full screen it moves the cursor to the last row, and otherwise it clears the screen one row at a time.
fn infer_size(bytes: &[u8]) -> Size {
    let count_longest_repeat = |unit: &str| {
        let (mut longest, mut count, mut next_offset) = (0u16, 0u16, 0);
        for offset in find_iter(bytes, unit) {
            count = if offset == next_offset { count.saturating_add(1) } else { 1 };
            longest = longest.max(count);
            next_offset = offset + unit.len();
        }
        longest
    };
    let rule_width = count_longest_repeat("─");
    let cleared_rows = count_longest_repeat("\x1b[2K\x1b[1B");
    let parse_cursor_row = |end: usize| {
        let digit_count = bytes[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        str::from_utf8(&bytes[end - digit_count..end]).ok()?.parse::<u16>().ok()
    };
    let row_count = find_iter(bytes, b";1H").filter_map(parse_cursor_row).chain([cleared_rows]).max();
    Size {
        columns: if rule_width >= 20 { rule_width } else { DEFAULT_SIZE.columns },
        rows: row_count.filter(|rows| *rows >= 10).unwrap_or(2 * DEFAULT_SIZE.rows),
    }
}

/// Whether the last screen of `pane` ends in a permission dialog.
pub fn shows_permission_dialog(pane: &PaneLog, size: Option<Size>) -> bool {
    render_if_contains("Yes", pane, size).is_some_and(|screen| conventions::shows_permission_dialog(&screen))
}

/// Returns the API error that the last screen of `pane` shows an agent to be retrying.
pub fn find_retried_error(pane: &PaneLog, size: Option<Size>) -> Option<ApiError> {
    conventions::find_retried_error(&render_if_contains("tempt", pane, size)?)
}

/// Whether the text of a `screen` has a dialog about trusting a directory.
pub fn shows_trust_dialog(screen: &str) -> bool {
    let screen = keep_alphanumerics(screen);
    let mut questions = conventions::iter_pane_markers().flat_map(|markers| markers.trust_questions);
    questions.any(|question| screen.contains(&keep_alphanumerics(question)))
}

//! Extracts signals from the end of a pane log.
//!
//! Text alone proves nothing, since a reply can quote any of it. Output counts as the CLI's own only if the
//! interface drew nothing after it.

use memchr::memmem::{find, find_iter};

use crate::agents::conventions::iter_pane_markers;
use crate::model::api_error::ApiError;
use crate::platform::screen::PaneLog;
use crate::util::text::truncate_to_line;

/// The CLI turns bracketed paste on while it owns the terminal, and off when it exits.
const BRACKETED_PASTE_ON: &[u8] = b"\x1b[?2004h";
const BRACKETED_PASTE_OFF: &[u8] = b"\x1b[?2004l";
const HIDE_CURSOR: &[u8] = b"\x1b[?25l";
const SHOW_CURSOR: &[u8] = b"\x1b[?25h";
const HEAP_MARKERS: [&str; 2] = ["JavaScript heap out of memory", "Bun has run out of memory"];
const CRASH_MARKERS: [&str; 5] = [
    "panic(main thread)",
    "panic(thread ",
    "panic: Segmentation fault",
    "Bun has crashed",
    "Segmentation fault",
];

/// What a pane log shows about how its CLI ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PaneSignals {
    /// The interactive interface was drawn.
    pub interactive: bool,
    /// Terminal modes were reset at the end.
    pub reset: bool,
    /// The exit banner was printed.
    pub banner: bool,
    /// The conversation that the banner names.
    pub conversation: Option<String>,
    /// The line of the last output that has one of `HEAP_MARKERS`.
    pub out_of_heap: Option<String>,
    /// The line of the last output that has one of `CRASH_MARKERS`.
    pub crash: Option<String>,
    /// The last lines of plain text, printed while no interface was displayed.
    pub last_output_lines: Option<String>,
    /// `claude --bg` handed its prompt to a process in the background.
    pub backgrounded: bool,
}

impl PaneSignals {
    pub fn from_log(pane: &PaneLog) -> Self {
        let tail = &pane.tail[..];
        // Searching forwards is vectorised, and so faster even for the last match.
        let paste_on_offset = find_iter(tail, BRACKETED_PASTE_ON).last();
        let contains_sequence =
            |sequence| [&pane.head[..], tail].iter().any(|end| find(end, sequence).is_some());
        let enabled_paste = paste_on_offset.is_some() || find(&pane.head, BRACKETED_PASTE_ON).is_some();
        // A CLI that fails before drawing anything still resets the terminal.
        let has_drawn = || enabled_paste || find_last_sequence_end(tail, b"AH").is_some();
        let reset = find_iter(tail, BRACKETED_PASTE_OFF).last().filter(|paste_off_offset| {
            paste_on_offset.is_none_or(|paste_on_offset| paste_on_offset < *paste_off_offset) && has_drawn()
        });
        let uses_paste_mode = enabled_paste || reset.is_some();
        let interactive = uses_paste_mode || contains_sequence(HIDE_CURSOR);
        // Only a redraw moves the cursor up, forward or home, or erases.
        let redraw_end = find_last_sequence_end(tail, b"ACGHJK").filter(|_| interactive).unwrap_or(0);
        let exit_output = match reset {
            Some(offset) => Some(to_plain_text(&tail[offset..])),
            None if !uses_paste_mode => {
                Some(to_plain_text(&tail[find_cursor_release(tail).unwrap_or(redraw_end).min(redraw_end)..]))
            }
            None => None,
        };
        // Cursor moves may stand for any of the spaces and line breaks in the banner.
        let normalized_output =
            exit_output.as_ref().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
        let banner = iter_pane_markers().find_map(|markers| {
            let (start, id_argument) = markers.exit_banner?;
            Some((normalized_output.as_deref()?.rsplit_once(start)?.1, id_argument))
        });
        let is_backgrounded = |line: &str| {
            iter_pane_markers()
                .filter_map(|markers| markers.backgrounded)
                .any(|start| line.starts_with(start))
        };
        let last_output = to_plain_text(&tail[reset.map_or(redraw_end, |reset| reset.min(redraw_end))..]);
        let find_line_with = |markers: &[&str]| {
            let line = last_output.lines().find(|line| markers.iter().any(|marker| line.contains(marker)));
            line.map(|line| truncate_to_line(line, 200))
        };
        let last_output_lines = match &exit_output {
            Some(text) if reset.is_some() || !interactive => join_last_lines(text),
            _ => None,
        };
        Self {
            interactive,
            reset: reset.is_some(),
            banner: banner.is_some(),
            conversation: banner.and_then(|(text, id_argument)| parse_resume_id(text, id_argument)),
            out_of_heap: find_line_with(&HEAP_MARKERS),
            crash: find_line_with(&CRASH_MARKERS),
            backgrounded: !interactive && last_output.lines().any(is_backgrounded),
            last_output_lines,
        }
    }
}

/// Returns the offset at which the interface showed the cursor for the last time, if `tail` has no redraw
/// after it. Moves within a line are no redraw there, since they may stand for spaces.
fn find_cursor_release(tail: &[u8]) -> Option<usize> {
    let offset = find_iter(tail, SHOW_CURSOR).last()?;
    let rest = &tail[offset..];
    (find(rest, HIDE_CURSOR).is_none() && find_last_sequence_end(rest, b"AHJK").is_none()).then_some(offset)
}

/// Joins the last three lines of `text` that contain a letter. Returns `None` if none does.
fn join_last_lines(text: &str) -> Option<String> {
    let lines: Vec<&str> = text.lines().filter(|line| line.chars().any(char::is_alphabetic)).collect();
    if lines.is_empty() {
        return None;
    }
    Some(truncate_to_line(&lines[lines.len().saturating_sub(3)..].join(" "), 300))
}

/// Returns the letters and digits that `pane` drew, for checking whether some text was ever on screen.
pub fn extract_drawn_alphanumerics(pane: &PaneLog) -> String {
    keep_alphanumerics(&(to_plain_text(&pane.head) + &to_plain_text(&pane.tail)))
}

pub fn keep_alphanumerics(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Returns the length of the control sequence that `bytes` starts with, if it ends in one of `final_bytes`.
fn get_sequence_length(bytes: &[u8], final_bytes: &[u8]) -> Option<usize> {
    let body = bytes.strip_prefix(b"\x1b[")?;
    let parameter_length = body.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b';').count();
    final_bytes.contains(body.get(parameter_length)?).then_some(parameter_length + 3)
}

/// Returns the offset after the last control sequence in `bytes` that ends in one of `final_bytes`.
fn find_last_sequence_end(bytes: &[u8], final_bytes: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(0x1b, bytes)
        .find_map(|offset| Some(offset + get_sequence_length(&bytes[offset..], final_bytes)?))
}

/// Strips control sequences from `bytes`. Cursor moves become spaces, since the CLI separates words with them.
fn to_plain_text(bytes: &[u8]) -> String {
    let mut spaced = bytes.to_vec();
    for offset in memchr::memchr_iter(0x1b, bytes) {
        if let Some(length) = get_sequence_length(&bytes[offset..], b"BCEGHdf") {
            spaced[offset..offset + length].fill(0);
            spaced[offset] = b' ';
        }
    }
    let mut plain = anstream::adapter::strip_bytes(&spaced).into_vec();
    plain.retain(|byte| *byte == b'\n' || !byte.is_ascii_control());
    String::from_utf8_lossy(&plain).into_owned()
}

/// Returns the UUID that follows `id_argument` in the exit `banner`.
fn parse_resume_id(banner: &str, id_argument: &str) -> Option<String> {
    let id = banner.split_once(id_argument)?.1.split_whitespace().next()?;
    uuid::Uuid::try_parse(id).is_ok().then(|| id.into())
}

/// Whether the log was read completely, and shows an interface that never worked on a prompt.
pub fn shows_no_prompt(pane: &PaneLog) -> bool {
    let drawn = to_plain_text(&pane.tail);
    let alphanumerics = keep_alphanumerics(&drawn);
    let has_worked = iter_pane_markers().any(|markers| {
        markers.working_letters.is_some_and(|text| alphanumerics.contains(text))
            || drawn.contains(markers.working_symbols)
    });
    pane.len == pane.tail.len() as u64 && !has_worked
}

/// Whether the CLI reported that it could not write its transcript.
pub fn shows_write_failure(pane: &PaneLog) -> bool {
    let drawn = extract_drawn_alphanumerics(pane);
    iter_pane_markers().filter_map(|markers| markers.write_failure).any(|text| drawn.contains(text))
}

/// Returns the API error that a headless run printed in `last_output_lines`.
pub fn parse_printed_api_error(last_output_lines: &str) -> Option<ApiError> {
    let (_, message) =
        iter_pane_markers().find_map(|markers| last_output_lines.split_once(markers.api_error?))?;
    Some(ApiError::from_message(message))
}

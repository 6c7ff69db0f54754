//! Finds tokens that a terminal or a formatter wrapped across lines.

use std::ops::Range;

use super::shape::is_random_run;
use super::words::{split_identifier, split_runs};
use super::{Confidence, Finding, find_unwrapped_secrets};

/// The text before a token's first line break that is scanned with it.
const CONTEXT_BYTES: usize = 160;
/// More lines than this are encoded data or a list, and not one token.
const MAX_BREAKS: usize = 16;
const MIN_TOKEN_BYTES: usize = 20;
const MIN_TAIL_BYTES: usize = 6;

fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+/".contains(byte)
}

/// Whether `c` may separate the parts of a wrapped token.
pub fn is_line_padding(c: char) -> bool {
    c.is_whitespace() || c == '│'
}

/// Adds to `findings` the generated secrets that cross a line break of `text`.
pub fn find_secrets(text: &str, findings: &mut Vec<Finding>) {
    let mut breaks: Vec<Range<usize>> = Vec::new();
    let mut scanned_until = 0;
    for offset in memchr::memchr_iter(b'\n', text.as_bytes()) {
        if offset < scanned_until {
            continue;
        }
        let Some(gap) = find_break_in_token(text, offset) else { continue };
        scanned_until = gap.end;
        let is_same_token =
            breaks.last().is_none_or(|last| text.as_bytes()[last.end..gap.start].iter().all(is_token_byte));
        if !is_same_token {
            scan_joined_lines(text, &std::mem::take(&mut breaks), findings);
        }
        breaks.push(gap);
    }
    scan_joined_lines(text, &breaks, findings);
}

/// Returns the span of the line break at `offset` and its padding, if a random-looking token seems to continue
/// after it.
fn find_break_in_token(text: &str, offset: usize) -> Option<Range<usize>> {
    let is_blank = |c: char| c != '\n' && is_line_padding(c);
    let before = text[..offset].trim_end_matches(is_blank);
    let head_length = before.bytes().rev().take(CONTEXT_BYTES).take_while(is_token_byte).count();
    if head_length == 0 {
        return None;
    }
    let after = text[offset + 1..].trim_start_matches(is_blank);
    let tail = &after[..after.bytes().take(CONTEXT_BYTES).take_while(is_token_byte).count()];
    let is_name = after[tail.len()..]
        .trim_start_matches('=')
        .starts_with(|c: char| c.is_alphanumeric() || ":/(".contains(c));
    if head_length + tail.len() < MIN_TOKEN_BYTES || tail.is_empty() || is_name {
        return None;
    }
    let is_hex = |part: &str| part.len() >= 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let head = &before[before.len() - head_length..];
    // A shorter tail could be any word, and reveals little.
    let is_fragmented = tail.len() >= MIN_TAIL_BYTES
        && split_identifier(tail).count() * 4 > tail.len()
        && !tail.contains(['_', '/', '-']);
    let continues = if is_hex(tail) {
        split_runs(head).next_back().is_some_and(is_hex)
    } else {
        split_runs(tail).any(is_random_run) || is_fragmented && split_runs(head).any(is_random_run)
    };
    continues.then(|| before.len()..text.len() - after.len())
}

/// Scans the lines around `breaks` without those breaks, and adds the confident findings that cross one.
fn scan_joined_lines(text: &str, breaks: &[Range<usize>], findings: &mut Vec<Finding>) {
    let (Some(first), Some(last)) = (breaks.first(), breaks.last()) else { return };
    if breaks.len() > MAX_BREAKS {
        return;
    }
    let window = text.floor_char_boundary(first.start.saturating_sub(CONTEXT_BYTES))
        ..text.floor_char_boundary(last.end + CONTEXT_BYTES);
    let is_kept = |offset: &usize| !breaks.iter().any(|gap| gap.contains(offset));
    let offsets = Vec::from_iter(window.filter(is_kept));
    let joined = Vec::from_iter(offsets.iter().map(|offset| text.as_bytes()[*offset]));
    for finding in find_unwrapped_secrets(&String::from_utf8_lossy(&joined)) {
        let span = offsets[finding.span.start]..offsets[finding.span.end - 1] + 1;
        let crosses_break = span.len() > finding.span.len();
        // A line that starts with a secret of its own is the next item of a list.
        let is_list = findings.iter().any(|found| {
            breaks.iter().any(|gap| gap.end == found.span.start) && span.contains(&found.span.start)
        });
        if crosses_break && !is_list && finding.confidence > Confidence::Low {
            findings.push(Finding { span, ..finding });
        }
    }
}

//! Finds the line around a range of a file.

use std::io;
use std::ops::Range;

use memchr::{memchr, memrchr};

use crate::platform::jsonl::MAX_LINE_BYTES;
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;

/// A pane log can have no newline for megabytes.
const MAX_TEXT_LINE_BYTES: u64 = 4 << 10;

/// Whether the file at `path` is JSON or JSONL, or a copy of such a file.
pub fn is_json(path: &RelPath) -> bool {
    path.as_str().rsplit('/').next().is_some_and(|name| name.contains(".json"))
}

/// Returns the line of `content`, the content of `path`, that contains `range`, without its newline. Returns
/// `None` if `range` has a newline, or the line is too long to read.
pub fn find_line(
    path: &RelPath,
    content: &RandomAccessReader,
    range: Range<u64>,
) -> io::Result<Option<Range<u64>>> {
    let max_margin = if is_json(path) { MAX_LINE_BYTES as u64 } else { MAX_TEXT_LINE_BYTES };
    let mut margin = MAX_TEXT_LINE_BYTES;
    while margin <= max_margin {
        let window = range.start.saturating_sub(margin)..content.len.min(range.end + margin);
        let bytes = content.read_range(window.clone())?;
        let (before, after) = bytes.split_at((range.start - window.start) as usize);
        let start = memrchr(b'\n', before).map(|index| window.start + index as u64 + 1);
        let end = memchr(b'\n', after).map(|index| range.start + index as u64);
        if let Some(start) = start.or((window.start == 0).then_some(0))
            && let Some(end) = end.or((window.end == content.len).then_some(content.len))
        {
            return Ok(if end >= range.end { Some(start..end) } else { None });
        }
        margin *= 4;
    }
    Ok(None)
}

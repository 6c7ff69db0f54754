//! Finds the new lines of a generation, so that the lines of a repeatedly trimmed file are read only once.

use std::io;
use std::ops::Range;

use super::{Generations, VersionHeader, find_line_start};

impl Generations {
    /// Finds the longest range of whole lines that `generation` shares with the previous one, after their
    /// common prefix.
    fn find_longest_shared_range(&self, generation: usize) -> io::Result<Option<Range<u64>>> {
        let previous = self.get_previous_version(generation);
        let parts = previous.into_iter().flat_map(VersionHeader::list_parts).filter(|part| !part.is_own);
        let shared_ranges =
            parts.map(|part| part.source_offset..part.source_offset + (part.range.end - part.range.start));
        let longest = shared_ranges
            .filter(|range| range.start >= self.get_first_changed_offset(generation))
            .max_by_key(|range| range.end - range.start);
        let Some(Range { start, end }) = longest else { return Ok(None) };
        let bytes = self.open(generation)?;
        let end = if bytes.read_range(end - 1..end)? == b"\n" { end } else { find_line_start(&bytes, end)? };
        Ok((start < end).then_some(start..end))
    }

    /// Lists the ranges of whole lines that `generation` may have added to the previous one.
    pub fn list_new_line_ranges(&self, generation: usize) -> Vec<Range<u64>> {
        let shared = self.find_longest_shared_range(generation).ok().flatten().unwrap_or(u64::MAX..u64::MAX);
        [self.get_first_changed_offset(generation)..shared.start, shared.end..u64::MAX]
            .into_iter()
            .filter(|range| !range.is_empty())
            .collect()
    }
}

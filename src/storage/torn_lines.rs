//! Torn lines of prompt history: the parts of a line that are not a whole record.
//!
//! Claude Code writes the conversation's id last, so a torn line has usually lost it. `forget` attributes
//! one by its text or its time, and stores its hash so that later ingests exclude it.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem;

use super::host_dir::HostDir;
use super::scrub::list_history_paths;
use super::versions::Generations;
use crate::agents::registry::Agent;
use crate::error::{IoResultExt, Result};
use crate::model::entry::HistoryEntry;
use crate::platform::jsonl::LineReader;
use crate::util::json::to_compact_json;
use crate::util::jsonl_recovery::{LineItem, parse_line_with};

/// A torn line that shares this many bytes with the start of a prompt is attributed to that prompt.
const DISTINCTIVE_PREFIX_LEN: usize = 64;
/// The largest difference between a history line's timestamp and that of its transcript entry.
const MAX_CLOCK_DIFFERENCE_SECONDS: f64 = 2.0;

/// The ranges of `line` that are neither a whole record nor whitespace.
pub fn find_fragments(agent: Agent, line: &[u8]) -> Vec<Range<usize>> {
    let mut gaps = Vec::new();
    let mut gap_start = 0;
    parse_line_with(&agent.create_line_parser::<HistoryEntry>(), line, 0, &mut |piece| {
        if let LineItem::Record { offset, bytes, .. } = piece {
            gaps.push(&line[gap_start..offset as usize]);
            gap_start = offset as usize + bytes.len();
        }
    });
    gaps.push(&line[gap_start..]);
    let fragments = gaps.into_iter().map(<[u8]>::trim_ascii).filter(|fragment| !fragment.is_empty());
    fragments.filter_map(|fragment| line.subslice_range(fragment)).map(Into::into).collect()
}

pub fn hash_fragment(fragment: &[u8]) -> String {
    blake3::hash(fragment).to_hex()[..32].into()
}

/// The distinct fragments in every readable generation of the prompt histories of `host_dir`.
pub fn list_fragments(host_dir: &HostDir) -> Result<BTreeSet<Vec<u8>>> {
    let mut fragments = BTreeSet::new();
    for path in list_history_paths() {
        let mut add_fragments = |line: &[u8]| {
            fragments
                .extend(find_fragments(path.agent(), line).into_iter().map(|range| line[range].to_vec()));
        };
        let generations = Generations::load(host_dir, &path).with_path(&host_dir.get_versions_dir(&path))?;
        for generation in 0..=generations.get_current_generation() {
            let Ok(content) = generations.open(generation) else { continue };
            for range in generations.list_new_line_ranges(generation) {
                let mut lines = LineReader::new(content.take(range.end).read_from(range.start), 0.into());
                while let Ok(Some(_)) = lines.read_next_line(|line| line.bytes.map(&mut add_fragments)) {}
            }
        }
    }
    Ok(fragments)
}

/// Whether `fragment` is what remains of the history line for `prompt`, which was sent at `ts`.
pub fn is_fragment_of(fragment: &[u8], prompt: &str, ts: Option<f64>) -> bool {
    let quoted_prompt = to_compact_json(&prompt);
    let starts_with_prompt = |value: &[u8]| {
        let shared_len = value.iter().zip(quoted_prompt.as_bytes()).take_while(|(a, b)| a == b).count();
        let is_truncated = value.get(shared_len).is_none_or(|byte| *byte == 0);
        shared_len >= quoted_prompt.len().min(DISTINCTIVE_PREFIX_LEN) || shared_len > 1 && is_truncated
    };
    let has_same_time =
        |(prompt_ts, line_ts): (f64, f64)| (prompt_ts - line_ts).abs() <= MAX_CLOCK_DIFFERENCE_SECONDS;
    memmem::find_iter(fragment, b":\"").any(|index| starts_with_prompt(&fragment[index + 1..]))
        || memmem::find(fragment, b"[Pasted text").is_some()
            && ts.zip(parse_timestamp(fragment)).is_some_and(has_same_time)
}

/// The `timestamp` field of a fragment, in seconds.
fn parse_timestamp(fragment: &[u8]) -> Option<f64> {
    let text = String::from_utf8_lossy(fragment);
    let (_, value) = text.rsplit_once("\"timestamp\":")?;
    let milliseconds: f64 = value.split(',').next()?.parse().ok()?;
    Some(milliseconds / 1000.0)
}

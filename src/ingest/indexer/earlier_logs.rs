//! The event logs that another host has replaced. Their sessions stay listed, so they are folded before its
//! current log, and a line that two logs share counts once.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::event_log::event::LogLine;
use crate::index::fold::EventProjector;
use crate::platform::jsonl::iter_records;
use crate::storage::host_dir::{HostDir, LOCAL_HOST, LOG_FILE};
use crate::storage::versions::Generations;
use crate::util::jsonl_recovery::Record;

/// Events are ordered by their offset in the current log. Those of earlier logs count up from this offset.
const FIRST_VIRTUAL_OFFSET: i64 = -(1 << 48);

/// A line of a log, with the hash that identifies it in other logs.
pub struct HashedLogLine {
    pub hash: u64,
    pub line: LogLine,
}

impl Record for HashedLogLine {
    fn parse(json: &str) -> serde_json::Result<Self> {
        Ok(Self { hash: xxh3_64(json.trim().as_bytes()), line: LogLine::parse(json)? })
    }

    fn is_top_level_record(object: &serde_json::Value) -> bool {
        LogLine::is_top_level_record(object)
    }
}

/// Returns the hashes of the earlier logs' lines, and applies their events to `fold` if there is one. A log
/// that cannot be read is reported in `notes`, and does not affect the others.
pub fn fold_earlier_logs(
    host_dir: &HostDir,
    mut fold: Option<&mut EventProjector>,
    notes: &mut Vec<String>,
) -> Result<HashSet<u64>> {
    let mut seen_hashes = HashSet::new();
    if host_dir.host == LOCAL_HOST {
        return Ok(seen_hashes);
    }
    let mut add_note = |error: std::io::Error| {
        notes.push(format!("an earlier log of host `{}` cannot be read: {error}", host_dir.host));
    };
    let Ok(logs) = Generations::load(host_dir, &LOG_FILE.into()).map_err(&mut add_note) else {
        return Ok(seen_hashes);
    };
    let mut offset = FIRST_VIRTUAL_OFFSET;
    for generation in 0..logs.get_current_generation() {
        let Ok(bytes) = logs.read_from(generation, 0).map_err(&mut add_note) else { continue };
        let mut new_hashes = Vec::new();
        for record in iter_records(bytes) {
            let Ok(HashedLogLine { hash, line }) = record.map_err(&mut add_note) else { break };
            if seen_hashes.contains(&hash) {
                continue;
            }
            new_hashes.push(hash);
            if let Some((fold, event)) = fold.as_mut().zip(line.event) {
                offset += 1;
                fold.apply(event, offset)?;
            }
        }
        seen_hashes.extend(new_hashes);
    }
    Ok(seen_hashes)
}

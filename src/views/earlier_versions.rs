//! Reads a transcript or a subagent through all of its versions.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::iter::once;
use std::path::{Path, PathBuf};

use super::conversation::Entries;
use super::unreadable::{UnreadableFiles, get_error_key};
use crate::agents::registry::Agent;
use crate::error::{IoResultExt, Result};
use crate::model::entry::{Entry, LogEntry, Part, RawLogEntry};
use crate::platform::jsonl::iter_records_with;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::states::FileState;
use crate::util::json::to_compact_json;
use crate::util::text::hash_trimmed_text;

/// Parses `bytes` as a transcript of `agent`. Errors name `path`.
pub(super) fn parse_entries(agent: Agent, bytes: Box<dyn Read + Send>, path: &Path) -> Entries {
    apply_sequencing(agent, stream_records(agent, Ok(bytes), path.into()))
}

/// Opens the file at `path`. If it is the last of `versions`, its hash is verified while it is read.
pub(super) fn open_current_version(path: &Path, versions: &[FileState]) -> io::Result<Box<dyn Read + Send>> {
    match versions.last() {
        Some(copy) if copy.path == path => copy.read_verified(),
        _ => Ok(Box::new(RandomAccessReader::open(path)?.read_from(0))),
    }
}

/// Streams the deduplicated entries of the archived `versions`, then those of the file at `path`. It yields
/// no errors: a note entry replaces each file that cannot be read.
pub(super) fn read_entries_of_all_versions(
    agent: Agent,
    path: &Path,
    versions: Result<Vec<FileState>>,
    unreadable: UnreadableFiles,
) -> Entries {
    let (versions, failure) = match versions {
        Ok(versions) => (versions, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let current: Entries = Box::new(
        stream_records(agent, open_current_version(path, &versions), path.into()).chain(failure.map(Err)),
    );
    // Deduplication costs memory for each entry, and a file that was only moved has no duplicates.
    let is_only_moved =
        |last: &FileState| versions.iter().all(|version| version.hash == last.hash) && last.is_intact();
    let entries: Entries = if versions.len() > 1 && !versions.last().is_some_and(is_only_moved) {
        let earlier = versions
            .into_iter()
            .flat_map(move |version| stream_records(agent, version.read_from_first_change(), version.path));
        Box::new(deduplicate_entries(apply_sequencing(agent, Box::new(earlier.chain(current))), true))
    } else {
        apply_sequencing(agent, current)
    };
    let mut reported_paths = HashSet::new();
    Box::new(entries.filter_map(move |item| match item {
        Ok(logged) => Some(Ok(logged)),
        Err(error) if !reported_paths.insert(get_error_key(&error)) => None,
        Err(error) => Some(Ok(create_synthetic_entry(None, Part::Note(unreadable.record_error(error))))),
    }))
}

/// Creates an entry for `part` that corresponds to no transcript line.
pub(super) fn create_synthetic_entry(ts: Option<f64>, part: Part) -> LogEntry {
    LogEntry { entry: Entry { ts, parts: vec![part], ..Entry::default() }, raw: RawLogEntry("null".into()) }
}

/// Removes the entries that a compaction wrote again. With `has_copies`, `entries` come from several copies
/// of a file, so those with no uuid are deduplicated too.
pub(super) fn deduplicate_entries(
    entries: impl Iterator<Item = Result<LogEntry>>,
    has_copies: bool,
) -> impl Iterator<Item = Result<LogEntry>> {
    let mut seen = HashSet::new();
    entries.filter(move |item| match item {
        Ok(LogEntry { entry, .. }) if has_copies => {
            seen.insert(hash_trimmed_text(&to_compact_json(&(&entry.uuid, entry.ts, &entry.parts))))
        }
        Ok(LogEntry { entry, .. }) if entry.uuid.is_some() => {
            let part_hashes: Vec<_> = entry
                .parts
                .iter()
                .map(|part| (part.kind(), part.get_text().map(hash_trimmed_text)))
                .collect();
            seen.insert(hash_trimmed_text(&to_compact_json(&(&entry.uuid, entry.ts, part_hashes))))
        }
        _ => true,
    })
}

/// Detects replayed entries. On resume, some agent versions write earlier entries again with new uuids, the
/// same text and the same timestamp to the millisecond.
#[derive(Default)]
pub(super) struct ReplayFilter {
    /// The uuid of the first entry that had each part, by the part's hash.
    first_uuid_by_hash: HashMap<i64, String>,
}

impl ReplayFilter {
    /// Removes the parts that `entry` replays. Sets its parent to the original entry, so that later entries
    /// are not mistaken for a rewind.
    pub fn remove_replayed_parts(&mut self, entry: &mut Entry) {
        let (Some(uuid), Some(ts)) = (&entry.uuid, entry.ts) else { return };
        if entry.sidechain {
            return;
        }
        entry.parts.retain(|part| {
            let call_id = match part {
                Part::ToolCall(call) => Some(&call.id),
                Part::ToolResult(result) => Some(&result.call_id),
                _ if part.get_text().is_none() => return true,
                _ => None,
            };
            let hash = hash_trimmed_text(&to_compact_json(&(
                ts,
                part.kind(),
                call_id,
                part.get_text().map(hash_trimmed_text),
            )));
            let first_uuid = self.first_uuid_by_hash.entry(hash).or_insert_with(|| uuid.clone());
            if first_uuid != uuid {
                entry.parent = Some(first_uuid.clone());
            }
            first_uuid == uuid
        });
    }
}

/// Applies the order-dependent rules of `agent`: record replacements, and completing entries from earlier
/// ones.
fn apply_sequencing(agent: Agent, mut entries: Entries) -> Entries {
    if agent.profile().replaces_records {
        entries = Box::new(apply_replacements(entries).into_iter());
    }
    let Some(mut sequencer) = agent.parser().create_sequencer(&serde_json::Value::Null) else {
        return entries;
    };
    Box::new(entries.map(move |mut item| {
        if let Ok(logged) = &mut item {
            sequencer.complete_entry(&mut logged.entry);
        }
        item
    }))
}

/// Puts each replacement in the position of the record that it replaces. A deleted record is kept, and marked.
fn apply_replacements(entries: Entries) -> Vec<Result<LogEntry>> {
    let mut current: Vec<Result<LogEntry>> = Vec::new();
    let mut index_by_id: HashMap<String, usize> = HashMap::new();
    for item in entries {
        let entry = item.as_ref().ok().map(|logged| &logged.entry);
        let id = entry.and_then(|entry| entry.uuid.clone());
        if entry.is_some_and(|entry| entry.is_replacement && entry.parts.is_empty()) {
            // A record that has only lost its content has a time.
            if entry.is_some_and(|entry| entry.ts.is_none())
                && let Some(&index) = id.and_then(|id| index_by_id.get(&id))
                && let Ok(deleted) = &mut current[index]
            {
                deleted.entry.is_deleted = true;
            }
            continue;
        }
        match id.map(|id| *index_by_id.entry(id).or_insert(current.len())) {
            Some(index) if index < current.len() => current[index] = item,
            _ => current.push(item),
        }
    }
    current
}

/// Parses each line of `bytes` on its own. Errors name `path`.
fn stream_records(agent: Agent, bytes: io::Result<impl Read + Send + 'static>, path: PathBuf) -> Entries {
    match bytes.with_path(&path) {
        Ok(bytes) => Box::new(
            iter_records_with(agent.create_line_parser(), bytes).map(move |item| item.with_path(&path)),
        ),
        Err(error) => Box::new(once(Err(error))),
    }
}

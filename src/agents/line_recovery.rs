//! Assembles a line-based transcript's full history from its versions.
//!
//! Each rewrite is either an intentional edit, which is kept, or accidental loss, whose dropped lines are
//! restored. An agent that links its records sends the model only those on the parent chain, so the records
//! written after a loss are linked to the restored ones.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::line_parser::FromLine;
use super::recovery::{Chunk, Layout, MAX_EDIT_ENTRIES, Omission, Recovery, RecoveryPlan, VersionInput};
use super::registry::Agent;
use crate::model::entry::{Entry, HistoryEntry};
use crate::model::file_kind::FileKind;
use crate::platform::jsonl::LineReader;
use crate::util::jsonl_recovery::{LineItem, RecordParser, parse_line_with};

/// Identifies a record across versions: a hash of its uuid or else its bytes, and the number of earlier
/// records with the same hash.
type RecordKey = (u64, usize);

/// One record of one version.
#[derive(Clone, Debug, Default)]
struct LineRecord {
    version_index: usize,
    range: Range<u64>,
    /// The parent uuid that replaces the record's own.
    new_parent: Option<String>,
    key: RecordKey,
    /// A hash of the version's records up to and including this one.
    prefix_hash: u64,
    links: Links,
    is_message: bool,
}

/// How a record is linked to the one before it.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub uuid: Option<String>,
    pub parent_uuid: Option<String>,
    /// Marks a compaction, which intentionally starts a new chain.
    pub logical_parent_uuid: Option<String>,
    pub is_sidechain: bool,
    /// Identifies the record in place of `uuid`, if a format migration can assign a new `uuid`.
    pub stable_id: Option<String>,
    /// The agent writes this record when it removes others from the file on purpose.
    pub marks_removal: bool,
}

/// How an agent writes [`Links`] in its records.
#[derive(Clone, Copy, Debug)]
pub struct LinkFormat {
    pub parse_links: fn(json: &str) -> Links,
    /// Returns `record` with `parent` as its parent, and its other bytes unchanged.
    pub set_parent: fn(record: &[u8], parent: &str) -> Vec<u8>,
}

/// Parses the lines of one file for recovery.
#[derive(Clone, Copy, Debug, Default)]
struct LineFormat {
    agent: Agent,
    /// Every line of a prompt history is a message.
    is_history: bool,
    links: Option<LinkFormat>,
}

/// The records of one version of a file.
#[derive(Debug, Default)]
struct ParsedVersion {
    index: usize,
    format: LineFormat,
    lines: Vec<LineRecord>,
    /// The position of each run of damaged bytes, as the number of records before it.
    damage_positions: HashSet<usize>,
    count_by_identity: HashMap<u64, usize>,
}

struct ParsedRecord {
    links: Links,
    is_message: bool,
}

impl RecordParser for LineFormat {
    type Record = ParsedRecord;

    fn parse(&self, json: &str) -> serde_json::Result<ParsedRecord> {
        let is_message = Entry::from_line(self.agent, json)?.has_message();
        Ok(ParsedRecord {
            links: self.links.map(|format| (format.parse_links)(json)).unwrap_or_default(),
            is_message,
        })
    }

    fn is_top_level_record(&self, object: &Value) -> bool {
        Entry::is_whole_record(self.agent, object) || HistoryEntry::is_whole_record(self.agent, object)
    }
}

impl ParsedVersion {
    fn parse(input: VersionInput, format: LineFormat) -> io::Result<Self> {
        let mut version = Self { index: input.index, format, ..Self::default() };
        let mut lines = LineReader::new(input.content, 0.into());
        let mut oversized_start = None;
        while let Some(()) = lines.read_next_line(|line| {
            if let Some(start) = oversized_start.take() {
                version.add_oversized(start..line.offset - 1);
            }
            match line.bytes {
                Some(bytes) => version.add_line(bytes, line.offset),
                None if line.is_terminated => oversized_start = Some(line.offset),
                None => version.mark_damage(),
            }
        })? {}
        if let Some(start) = oversized_start {
            version.add_oversized(start..input.len.saturating_sub(1));
        }
        if input.is_truncated {
            version.mark_damage();
        }
        Ok(version)
    }

    /// Adds the records on `line`, which starts at `offset`, and marks any damage between them.
    fn add_line(&mut self, line: &[u8], offset: u64) {
        let mut has_problem = false;
        let mut end = offset;
        parse_line_with(&self.format.clone(), line, offset, &mut |piece| match piece {
            LineItem::Record { offset, bytes, record } => {
                if has_problem && offset > end {
                    self.mark_damage();
                }
                has_problem = false;
                end = offset + bytes.len() as u64;
                self.add_record(offset..end, xxh3_64(bytes), record);
            }
            LineItem::Problem { .. } => has_problem = true,
        });
        if has_problem {
            self.mark_damage();
        }
    }

    /// Adds a line that is over the size limit. Its length serves as its hash.
    fn add_oversized(&mut self, range: Range<u64>) {
        self.mark_damage();
        self.add_record(
            range.clone(),
            range.end - range.start,
            ParsedRecord { links: Links::default(), is_message: false },
        );
    }

    /// Records that damaged bytes follow the last record.
    fn mark_damage(&mut self) {
        self.damage_positions.insert(self.lines.len());
    }

    /// Whether the version has a message. If not, it is a stub.
    fn contains_message(&self) -> bool {
        self.lines.iter().any(|line| line.is_message)
    }

    fn add_record(&mut self, range: Range<u64>, hash: u64, ParsedRecord { links, is_message }: ParsedRecord) {
        let id = links.stable_id.as_ref().or(links.uuid.as_ref());
        let identity = id.map_or(hash, |id| xxh3_64(id.as_bytes()));
        let occurrence = *self.count_by_identity.entry(identity).and_modify(|count| *count += 1).or_default();
        let prefix_hash = xxh3_64_with_seed(&hash.to_le_bytes(), hash_records(&self.lines));
        let is_message = is_message || self.format.is_history;
        let key = (identity, occurrence);
        self.lines.push(LineRecord {
            version_index: self.index,
            range,
            new_parent: None,
            key,
            prefix_hash,
            links,
            is_message,
        });
    }
}

/// The [`Recovery`] for a JSONL file whose records need not keep their byte offsets.
#[derive(Default)]
pub struct LineRecovery {
    /// The records of the last version that has a message, merged with those lost by accident, in order.
    records: Vec<LineRecord>,
    previous: ParsedVersion,
    /// The hash of each earlier version that lacked no record.
    complete_versions: HashSet<u64>,
    format: LineFormat,
    /// For each edit at the start or end of the file, the index of the version before it and the keys of the
    /// records that it removed.
    end_edits: Vec<(usize, Vec<RecordKey>)>,
}

impl Recovery for LineRecovery {
    fn add_version(&mut self, input: VersionInput) -> io::Result<bool> {
        let version = ParsedVersion::parse(input, self.format)?;
        let has_message = version.contains_message();
        if has_message {
            self.merge_version(version);
        }
        Ok(has_message)
    }

    fn build_plan(self: Box<Self>) -> Option<RecoveryPlan> {
        if !self.previous.contains_message() {
            return None;
        }
        let restored: HashSet<_> = self.records.iter().map(|line| line.key).collect();
        let mut omissions = Vec::new();
        for (version_index, keys) in &self.end_edits {
            let entry_count = keys.iter().filter(|key| !restored.contains(key)).count();
            if entry_count > 0 {
                omissions.push(Omission { version_index: *version_index, entry_count });
            }
        }
        if self.records.len() == self.previous.lines.len() {
            return Some(RecoveryPlan { layout: Layout::Version(self.previous.index), omissions });
        }
        let mut chunks = Vec::new();
        for LineRecord { version_index, range, new_parent, .. } in self.records {
            chunks.push(match new_parent.zip(self.format.links) {
                Some((value, links)) => {
                    Chunk::Modified { version_index, range, value, set_field: links.set_parent }
                }
                None => Chunk::Copy { version_index, range },
            });
            chunks.push(Chunk::Newline);
        }
        Some(RecoveryPlan { layout: Layout::Chunks(chunks), omissions })
    }
}

impl LineRecovery {
    pub fn new(agent: Agent, kind: FileKind, links: Option<LinkFormat>) -> Self {
        Self { format: LineFormat { agent, is_history: kind == FileKind::History, links }, ..Self::default() }
    }

    /// Merges `next` into `records`, without the records that an edit or a rollback removed.
    fn merge_version(&mut self, next: ParsedVersion) {
        let is_rollback = self.is_rollback(&next);
        if is_rollback {
            self.records.clear();
            self.end_edits.clear();
        }
        let positions: PositionByKey =
            next.lines.iter().enumerate().map(|(position, line)| (line.key, position)).collect();
        let known_keys: HashSet<_> =
            self.records.iter().filter(|line| line.links.marks_removal).map(|line| line.key).collect();
        let is_intentional =
            next.lines.iter().any(|line| line.links.marks_removal && !known_keys.contains(&line.key));
        let removed = if is_intentional {
            self.previous
                .lines
                .iter()
                .map(|line| line.key)
                .filter(|key| !positions.contains_key(key))
                .collect()
        } else {
            find_edited_out(&self.previous.lines, &next, &positions)
        };
        if !is_rollback && !is_intentional {
            let mut keys = find_dropped_at_ends(&self.previous.lines, &positions);
            keys.retain(|key| removed.contains(key));
            self.end_edits.push((self.previous.index, keys));
        }
        self.records.retain(|line| !removed.contains(&line.key));
        self.records = merge_records(std::mem::take(&mut self.records), &next.lines, &positions);
        if self.records.len() == next.lines.len() {
            self.complete_versions.insert(hash_records(&next.lines));
        }
        self.previous = next;
    }

    /// Whether `next` returns to an earlier version, as after `restore --version`, and is not a truncation of
    /// the previous one.
    fn is_rollback(&self, next: &ParsedVersion) -> bool {
        let is_prefix_of_previous = |position: usize| {
            self.previous
                .lines
                .get(position)
                .is_some_and(|line| line.prefix_hash == next.lines[position].prefix_hash)
        };
        let is_earlier_version = |position: &usize| {
            self.complete_versions.contains(&next.lines[*position].prefix_hash)
                && !is_prefix_of_previous(*position)
        };
        let Some(end) = (0..next.lines.len()).rfind(is_earlier_version) else { return false };
        let known_keys: HashSet<_> =
            self.records.iter().filter(|line| line.is_message).map(|line| line.key).collect();
        next.damage_positions.iter().all(|position| *position <= end)
            && !next.lines[end + 1..].iter().any(|line| known_keys.contains(&line.key))
    }
}

/// The position of each record in the next version.
type PositionByKey = HashMap<RecordKey, usize>;

fn hash_records(lines: &[LineRecord]) -> u64 {
    lines.last().map_or(0, |line| line.prefix_hash)
}

/// Returns the runs of `lines` that the next version lacks, keyed by how many of that version's records
/// precede each.
fn find_gaps<'a>(lines: &'a [LineRecord], positions: &PositionByKey) -> HashMap<usize, Vec<&'a LineRecord>> {
    let mut gaps = HashMap::<usize, Vec<&LineRecord>>::new();
    let mut next_position = 0;
    for line in lines {
        match positions.get(&line.key) {
            None => gaps.entry(next_position).or_default().push(line),
            // Identical metadata lines recur, so one does not establish a position by itself.
            Some(position)
                if line.is_significant()
                    || *position == next_position && !gaps.contains_key(&next_position) =>
            {
                next_position = position + 1
            }
            Some(_) => {}
        }
    }
    gaps
}

/// Returns the keys of the `previous` records that `next` lacks because of an edit. An edit leaves no damaged
/// bytes, and keeps at least half of the messages. Accidents remove the start or end of a file, so an edit
/// there must also be small.
fn find_edited_out(
    previous: &[LineRecord],
    next: &ParsedVersion,
    positions: &PositionByKey,
) -> HashSet<RecordKey> {
    let mut undamaged_gaps = find_gaps(previous, positions);
    undamaged_gaps.retain(|position, _| !next.damage_positions.contains(position));
    let dropped_count = undamaged_gaps.values().flatten().filter(|line| line.is_message).count();
    let kept_count =
        previous.iter().filter(|line| line.is_message && positions.contains_key(&line.key)).count();
    let removed: HashSet<_> = undamaged_gaps
        .into_values()
        .flatten()
        .filter(|line| line.is_significant())
        .map(|line| line.key)
        .collect();
    let count_at_ends =
        find_dropped_at_ends(previous, positions).iter().filter(|key| removed.contains(key)).count();
    if dropped_count <= kept_count && count_at_ends <= MAX_EDIT_ENTRIES { removed } else { HashSet::new() }
}

/// Returns the keys of the `previous` messages before the first, and after the last, that the next version
/// keeps.
fn find_dropped_at_ends(previous: &[LineRecord], positions: &PositionByKey) -> Vec<RecordKey> {
    let keys: Vec<_> = previous.iter().filter(|line| line.is_message).map(|line| line.key).collect();
    let is_kept = |key| positions.contains_key(key);
    match (keys.iter().position(is_kept), keys.iter().rposition(is_kept)) {
        (Some(first_kept), Some(last_kept)) => [&keys[..first_kept], &keys[last_kept + 1..]].concat(),
        _ => keys,
    }
}

/// Returns `next` with the `earlier` records that it lacks inserted at their original positions.
fn merge_records(
    earlier: Vec<LineRecord>,
    next: &[LineRecord],
    positions: &PositionByKey,
) -> Vec<LineRecord> {
    let mut gaps = find_gaps(&earlier, positions);
    gaps.retain(|_, gap| gap.iter().any(|line| line.is_significant()));
    let earlier_by_key: HashMap<_, _> = earlier.iter().map(|line| (line.key, line)).collect();
    let mut merged = Vec::new();
    let mut relinker = Relinker::default();
    for position in 0..=next.len() {
        if let Some(gap) = gaps.get(&position) {
            relinker = Relinker::from_gap(gap);
            merged.extend(gap.iter().copied().cloned());
        }
        let Some(line) = next.get(position) else { break };
        let new_parent = match earlier_by_key.get(&line.key) {
            Some(old) => {
                if line.links.uuid.is_some() {
                    relinker.leaf = None;
                }
                if old.links.parent_uuid == line.links.parent_uuid { old.new_parent.clone() } else { None }
            }
            None => relinker.find_new_parent(line),
        };
        merged.push(LineRecord { new_parent, ..line.clone() });
    }
    merged
}

/// Links the records written after a loss to the last of the restored records.
#[derive(Default)]
struct Relinker<'a> {
    dropped_uuids: HashSet<&'a String>,
    /// The last restored record.
    leaf: Option<&'a Links>,
    /// The parent that the first new record names. A rewind can give it more children.
    stale_parent: Option<&'a Option<String>>,
}

impl<'a> Relinker<'a> {
    fn from_gap(gap: &[&'a LineRecord]) -> Self {
        let iter_links = || gap.iter().map(|line| &line.links).filter(|links| links.uuid.is_some());
        // Old versions wrote their subagents' entries among the conversation's own.
        let leaf = iter_links().rfind(|links| !links.is_sidechain).or(iter_links().next_back());
        Self { dropped_uuids: iter_links().flat_map(|links| &links.uuid).collect(), leaf, stale_parent: None }
    }

    /// Returns the uuid that must replace the parent of `line`, or `None` if its own parent is correct.
    fn find_new_parent(&mut self, line: &'a LineRecord) -> Option<String> {
        let links = &line.links;
        let leaf = self.leaf?;
        if links.uuid.is_none() || links.is_sidechain != leaf.is_sidechain {
            return None;
        }
        let is_stale = *self.stale_parent.get_or_insert(&links.parent_uuid) == &links.parent_uuid;
        let is_linked = links.parent_uuid.as_ref().is_some_and(|parent| self.dropped_uuids.contains(parent));
        if is_stale && !is_linked && links.logical_parent_uuid.is_none() { leaf.uuid.clone() } else { None }
    }
}

impl LineRecord {
    /// Whether the record is a message or a link in the parent chain.
    fn is_significant(&self) -> bool {
        self.is_message || self.links.uuid.is_some()
    }
}

//! Assembles a rollout's full history from its versions.
//!
//! Forks, reverts and Codex's history database refer to a rollout by byte offset, so older records keep their
//! offsets, and records written after an accident are appended. Codex skips a record whose ordinal is not
//! above the previous one, so appended records are renumbered.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::agents::codex::Codex;
use crate::agents::codex::parser::sequence::SequenceHint;
use crate::agents::recovery::{
    Chunk, Layout, MAX_EDIT_ENTRIES, NulToNewline, Omission, Recovery, RecoveryPlan, VersionInput,
    replace_field,
};
use crate::agents::traits::TranscriptParser;
use crate::model::entry::Part;
use crate::platform::jsonl::LineReader;
use crate::util::jsonl_recovery::{LineItem, Record, parse_line};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Envelope<'a> {
    timestamp: Option<&'a RawValue>,
    ordinal: Option<&'a RawValue>,
    r#type: Option<&'a RawValue>,
    payload: Option<&'a RawValue>,
}

#[derive(Clone, Default)]
struct RolloutRecord {
    version_index: usize,
    /// The end of the previous record. From there to `range` are a newline and any damaged bytes.
    separator_start: u64,
    range: Range<u64>,
    /// Hash of the timestamp and the type, which an edit of the text leaves unchanged.
    identity: Option<u64>,
    /// Hash of everything but the ordinal.
    content_hash: u64,
    ordinal: Option<i64>,
    is_header: bool,
    is_message: bool,
    is_prompt: bool,
    /// Whether it was inserted among another version's records.
    is_relocated: bool,
    /// Whether the latest version lacks it because of an accident.
    is_recovered: bool,
}

impl Record for RolloutRecord {
    fn parse(json: &str) -> serde_json::Result<Self> {
        let entry = Codex.parse_entry(json)?;
        let envelope: Envelope = serde_json::from_str(json).unwrap_or_default();
        let hash_field = |field: Option<&RawValue>, seed| {
            xxh3_64_with_seed(field.map_or(json, RawValue::get).as_bytes(), seed)
        };
        let identity = hash_field(envelope.r#type, hash_field(envelope.timestamp, 0));
        Ok(Self {
            identity: Some(identity),
            content_hash: hash_field(envelope.payload, identity),
            ordinal: entry.ordinal,
            is_header: matches!(SequenceHint::from_entry(&entry), SequenceHint::Header(_)),
            is_message: entry.has_message(),
            is_prompt: entry.parts.iter().any(|part| matches!(part, Part::Prompt(_))),
            ..Self::default()
        })
    }

    fn is_top_level_record(object: &Value) -> bool {
        Codex.is_transcript_record(object)
    }
}

/// The intact records of one version.
struct ParsedVersion {
    index: usize,
    records: Vec<RolloutRecord>,
    /// For each record, a hash of the records up to and including it.
    prefix_hashes: Vec<u64>,
    has_nul: bool,
    /// Whether the last record is followed by anything but one newline.
    has_damaged_end: bool,
}

impl ParsedVersion {
    fn parse(input: VersionInput) -> io::Result<Self> {
        let mut content = NulToNewline::new(input.content);
        let mut lines = LineReader::new(&mut content, 0.into());
        let mut records = Vec::<RolloutRecord>::new();
        let mut add_record = |record: RolloutRecord, range: Range<u64>| {
            let separator_start = records.last().map_or(0, |previous| previous.range.end);
            records.push(RolloutRecord { version_index: input.index, separator_start, range, ..record });
        };
        // A line over the size limit is identified by its length, which the next offset gives.
        let mut oversized_start = None;
        let add_oversized = |start: u64, end: u64, add_record: &mut dyn FnMut(RolloutRecord, Range<u64>)| {
            add_record(RolloutRecord { content_hash: end - start, ..RolloutRecord::default() }, start..end);
        };
        while let Some(()) = lines.read_next_line(|line| {
            if let Some(start) = oversized_start.take() {
                add_oversized(start, line.offset - 1, &mut add_record);
            }
            match line.bytes {
                Some(bytes) => parse_line(bytes, line.offset, &mut |piece| {
                    if let LineItem::Record { offset, bytes, record } = piece {
                        add_record(record, offset..offset + bytes.len() as u64);
                    }
                }),
                None if line.is_terminated => oversized_start = Some(line.offset),
                None => {}
            }
        })? {}
        if let Some(start) = oversized_start {
            add_oversized(start, input.len - 1, &mut add_record);
        }
        let mut prefix_hashes = Vec::with_capacity(records.len());
        for record in &records {
            let seed = prefix_hashes.last().copied().unwrap_or(0);
            prefix_hashes.push(xxh3_64_with_seed(&record.content_hash.to_le_bytes(), seed));
        }
        let has_damaged_end =
            input.is_truncated || records.last().is_some_and(|last| last.range.end + 1 != input.len);
        Ok(Self {
            index: input.index,
            records,
            prefix_hashes,
            has_nul: content.has_replaced,
            has_damaged_end,
        })
    }

    /// Whether damaged bytes precede the record at `position`, or for one past the last, end the version.
    fn is_damaged_before(&self, position: usize) -> bool {
        match self.records.get(position) {
            Some(record) => record.range.start > record.separator_start + 1,
            None => self.has_damaged_end,
        }
    }
}

#[derive(Default)]
pub struct RolloutRecovery {
    /// The offsets at which other rollouts continue this one.
    referenced_offsets: HashSet<u64>,
    /// The full history so far.
    records: Vec<RolloutRecord>,
    /// The version that equals `records` and can be restored byte for byte, if any.
    exact_version: Option<usize>,
    previous_index: usize,
    previous_prefix_hashes: Vec<u64>,
    /// The last prefix hash of each version that lacked nothing.
    complete_versions: HashSet<u64>,
    /// Each with the content hash of one omitted record.
    omissions: Vec<(Omission, u64)>,
}

impl Recovery for RolloutRecovery {
    fn add_version(&mut self, input: VersionInput) -> io::Result<bool> {
        let version = ParsedVersion::parse(input)?;
        if version.records.is_empty() {
            return Ok(false);
        }
        if self.is_rollback(&version) {
            self.omissions.clear();
            self.replace_with(&version);
        } else if self.is_migration(&version) {
            self.record_migration_omissions(&version);
            self.replace_with(&version);
        } else {
            self.merge_version(&version);
        }
        let has_message = version.records.iter().any(|record| record.is_message);
        self.previous_index = version.index;
        self.previous_prefix_hashes = version.prefix_hashes;
        Ok(has_message)
    }

    fn build_plan(self: Box<Self>) -> Option<RecoveryPlan> {
        if self.records.is_empty() {
            return None;
        }
        let layout = match self.exact_version {
            Some(index) => Layout::Version(index),
            None => Layout::Chunks(build_chunks(&self.records)),
        };
        let mut omissions = Vec::new();
        for (omission, content_hash) in &self.omissions {
            if self.records.iter().all(|record| record.content_hash != *content_hash) {
                omissions.push(*omission);
            }
        }
        Some(RecoveryPlan { layout, omissions })
    }
}

impl RolloutRecovery {
    pub fn new(referenced_offsets: &[u64]) -> Self {
        Self { referenced_offsets: referenced_offsets.iter().copied().collect(), ..Self::default() }
    }

    /// Makes `version` the whole history.
    fn replace_with(&mut self, version: &ParsedVersion) {
        self.records.clone_from(&version.records);
        self.exact_version = if version.has_nul { None } else { Some(version.index) };
        self.complete_versions.extend(version.prefix_hashes.last());
    }

    /// Whether `version` returns to an earlier version, as after `restore --version`, and is not a
    /// truncation of the previous one.
    fn is_rollback(&self, version: &ParsedVersion) -> bool {
        let ends_earlier_version = |position: &usize| {
            let hash = &version.prefix_hashes[*position];
            self.complete_versions.contains(hash) && self.previous_prefix_hashes.get(*position) != Some(hash)
        };
        let Some(end) = (0..version.records.len()).rfind(ends_earlier_version) else { return false };
        let known_hashes: HashSet<u64> = self.records.iter().map(|record| record.content_hash).collect();
        !version.is_damaged_before(end + 1)
            && version.records[end + 1..].iter().all(|record| !known_hashes.contains(&record.content_hash))
    }

    /// Whether `version` is in the other format. Only the paginated one has ordinals.
    fn is_migration(&self, version: &ParsedVersion) -> bool {
        let (Some(old), Some(new)) = (self.records.first(), version.records.first()) else { return false };
        new.is_header && old.ordinal.is_some() != new.ordinal.is_some()
    }

    /// Records the prompts that the migrated `version` lacks. The formats cannot be mixed, so those cannot be
    /// restored.
    fn record_migration_omissions(&mut self, version: &ParsedVersion) {
        let count_prompts =
            |records: &[RolloutRecord]| records.iter().filter(|record| record.is_prompt).count();
        let entry_count = count_prompts(&self.records).saturating_sub(count_prompts(&version.records));
        if entry_count > 0
            && let Some(last_prompt) = self.records.iter().rfind(|record| record.is_prompt)
        {
            let omission = Omission { version_index: last_prompt.version_index, entry_count };
            self.omissions.push((omission, last_prompt.content_hash));
        }
    }

    /// Merges `version` into `records`, without the records that an edit removed.
    fn merge_version(&mut self, version: &ParsedVersion) {
        let positions = match_records(&self.records, &version.records);
        let removed = self.find_edited_out(&positions, version);
        let mut is_new = vec![true; version.records.len()];
        for position in positions.iter().flatten() {
            is_new[*position] = false;
        }
        let relocate =
            |position: usize| RolloutRecord { is_relocated: true, ..version.records[position].clone() };

        let (mut merged, mut next_position) = (Vec::new(), 0);
        let mut is_changed = !removed.is_empty() || is_new.contains(&true);
        for (index, record) in std::mem::take(&mut self.records).into_iter().enumerate() {
            let Some(position) = positions[index] else {
                if !removed.contains(&index) {
                    merged.push(RolloutRecord { is_recovered: true, ..record });
                }
                continue;
            };
            merged.extend((next_position..position).filter(|earlier| is_new[*earlier]).map(relocate));
            next_position = next_position.max(position + 1);
            if version.records[position].content_hash == record.content_hash {
                merged.push(RolloutRecord { is_recovered: false, ..record });
            } else {
                merged.push(relocate(position));
                is_changed = true;
            }
        }
        merged.extend((next_position..is_new.len()).filter(|later| is_new[*later]).map(relocate));

        let lacks_records = merged.len() > version.records.len();
        let only_adds_damage = !is_changed && version.has_damaged_end;
        if lacks_records || only_adds_damage {
            self.records = merged;
            if is_changed {
                self.exact_version = None;
            }
        } else {
            self.replace_with(version);
        }
    }

    /// Returns the indexes of the records that `version` lacks because of an edit. An edit leaves no damaged
    /// bytes, and keeps the header, most records, and every record that another rollout continues from.
    fn find_edited_out(&mut self, positions: &[Option<usize>], version: &ParsedVersion) -> HashSet<usize> {
        let is_kept_message = |index: &usize| self.records[*index].is_message && positions[*index].is_some();
        let first_kept = (0..positions.len()).find(is_kept_message).unwrap_or(usize::MAX);
        let last_kept = (0..positions.len()).rfind(is_kept_message).unwrap_or(0);
        let (mut removed, mut at_ends, mut next_position) = (HashSet::new(), Vec::new(), 0);
        for (index, record) in self.records.iter().enumerate() {
            if let Some(position) = positions[index] {
                next_position = position + 1;
            } else if !record.is_recovered && !version.is_damaged_before(next_position) {
                if record.is_header || self.referenced_offsets.contains(&(record.range.end + 1)) {
                    return HashSet::new();
                }
                removed.insert(index);
                if index < first_kept || index > last_kept {
                    at_ends.push(record.content_hash);
                }
            }
        }
        if at_ends.len() > MAX_EDIT_ENTRIES || removed.len() > positions.iter().flatten().count() {
            return HashSet::new();
        }
        if let Some(content_hash) = at_ends.last() {
            let omission = Omission { version_index: self.previous_index, entry_count: at_ends.len() };
            self.omissions.push((omission, *content_hash));
        }
        removed
    }
}

/// For each of `old`, returns the position in `new` of the same record, or else of its edited form.
fn match_records(old: &[RolloutRecord], new: &[RolloutRecord]) -> Vec<Option<usize>> {
    let (mut positions, mut is_matched) = (vec![None; old.len()], vec![false; new.len()]);
    let keys: [fn(&RolloutRecord) -> Option<u64>; 2] =
        [|record| Some(record.content_hash), |record| record.identity];
    for get_key in keys {
        let mut unmatched = HashMap::<u64, VecDeque<usize>>::new();
        for (position, record) in new.iter().enumerate() {
            if !is_matched[position]
                && let Some(key) = get_key(record)
            {
                unmatched.entry(key).or_default().push_back(position);
            }
        }
        for (record, matched_position) in old.iter().zip(&mut positions) {
            if matched_position.is_none()
                && let Some(key) = get_key(record)
                && let Some(position) = unmatched.get_mut(&key).and_then(VecDeque::pop_front)
            {
                *matched_position = Some(position);
                is_matched[position] = true;
            }
        }
    }
    positions
}

/// Builds the output for `records`. Joins adjacent byte ranges, and renumbers relocated records to keep
/// ordinals increasing.
fn build_chunks(records: &[RolloutRecord]) -> Vec<Chunk> {
    let (mut chunks, mut previous_ordinal) = (Vec::new(), None::<i64>);
    for record in records {
        let (version_index, mut range) = (record.version_index, record.range.clone());
        if let Some(Chunk::CopyWithoutNul { version_index: last_index, range: last_range }) =
            chunks.last_mut()
            && (*last_index, last_range.end) == (version_index, record.separator_start)
            && !record.is_relocated
        {
            last_range.end = range.end;
            previous_ordinal = previous_ordinal.max(record.ordinal);
            continue;
        }
        if !chunks.is_empty() {
            chunks.push(Chunk::Newline);
        } else if !record.is_relocated {
            range.start = record.separator_start;
        }
        match previous_ordinal {
            Some(previous)
                if record.is_relocated && record.identity.is_some() && record.ordinal <= Some(previous) =>
            {
                let ordinal = previous.saturating_add(1);
                chunks.push(Chunk::Modified {
                    version_index,
                    range,
                    value: ordinal.to_string(),
                    set_field: set_ordinal,
                });
                previous_ordinal = Some(ordinal);
            }
            _ => {
                chunks.push(Chunk::CopyWithoutNul { version_index, range });
                previous_ordinal = previous_ordinal.max(record.ordinal);
            }
        }
    }
    chunks.push(Chunk::Newline);
    chunks
}

fn set_ordinal(record: &[u8], ordinal: &str) -> Vec<u8> {
    let envelope: Envelope = serde_json::from_slice(record).unwrap_or_default();
    replace_field(record, "ordinal", envelope.ordinal.map(RawValue::get), ordinal)
}

//! Where a value was removed. A position describes only bytes that are still in the archive, so it cannot be
//! used to test a guess. It recognizes the same text in a file that still has the value.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::edit::{Edit, Patches};
use super::lines::{find_line, is_json};
use crate::model::file_kind::FileKind;
use crate::platform::jsonl::LineReader;
use crate::platform::random_access::RandomAccessReader;
use crate::util::jsonl_recovery::SimpleRecord;
use crate::util::relative_path::RelPath;

/// A line with fewer letters and digits beside its edits could be any line of its length.
const MIN_CONTEXT_CHARS: usize = 12;
/// How many bytes on each side identify such a line instead.
const NEIGHBOR_BYTES: u64 = 64;

/// Where text with the hash of a [`Position`] is taken to be the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Any line of any file: it is a record with a timestamp.
    AnyFile,
    /// Any line of the same file.
    AnyLine,
    /// The same offset in the same file.
    Offset,
    /// The same file, if it has nothing else.
    WholeFile,
}

/// A line of a file in `removals/`: a range of a file, and the edits in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    pub host: String,
    pub path: RelPath,
    pub offset: u64,
    pub len: u64,
    /// BLAKE3 of the range, with `edits` applied.
    pub hash: String,
    pub scope: Scope,
    /// Their offsets count from `offset`.
    pub edits: Vec<Edit>,
}

impl SimpleRecord for Position {
    const KEY: &str = "scope";
}

impl Position {
    /// Whether every edit lies within the range, as it may not in a damaged line.
    pub fn is_well_formed(&self) -> bool {
        let is_inside = |edit: &Edit| {
            !edit.spans.is_empty()
                && edit.spans.is_sorted()
                && edit.spans.iter().all(|(start, end)| start < end && *end <= self.len)
        };
        self.offset.checked_add(self.len).is_some() && self.edits.iter().all(is_inside)
    }

    /// Whether `content` has this position's text at `offset`, whatever is in place of its edits.
    pub fn matches(&self, content: &RandomAccessReader, offset: u64) -> io::Result<bool> {
        let text = content.take(offset + self.len).skip(offset);
        Ok(text.len == self.len
            && (self.scope != Scope::WholeFile || content.len == self.len)
            && Patches::from_edits(&self.edits).apply(&text).compute_hash()? == self.hash)
    }

    /// Whether a match at `offset` can only have the removed value. In a file that is edited, it may have
    /// another of the same length.
    pub fn identifies_value(&self, offset: u64) -> bool {
        self.scope == Scope::AnyFile || offset == self.offset && !is_editable(&self.path)
    }

    /// Lists the edits of a match at `offset`, with offsets in its file.
    pub fn list_edits_at(&self, offset: u64) -> Vec<Edit> {
        self.edits.iter().map(|edit| edit.move_origin(0, offset)).collect()
    }
}

/// Whether the file at `path` is a note, a plan or a list, whose text can change in place.
fn is_editable(path: &RelPath) -> bool {
    path.classify() == FileKind::Other && !path.is_paste()
}

/// Returns `path` without its project directory, which changes when a project is moved.
fn get_file_key(path: &RelPath) -> RelPath {
    path.with_project("-").unwrap_or_else(|| path.clone())
}

/// Positions, indexed for matching.
#[derive(Default)]
pub struct PositionSet {
    pub all: HashSet<Position>,
    /// The positions that can match on another line, by the length of their line.
    by_line_len: HashMap<u64, Vec<Position>>,
    by_file: HashMap<RelPath, Vec<Position>>,
}

impl PositionSet {
    pub fn insert(&mut self, position: Position) {
        if !self.all.insert(position.clone()) {
            return;
        }
        if matches!(position.scope, Scope::AnyFile | Scope::AnyLine) {
            self.by_line_len.entry(position.len).or_default().push(position.clone());
        }
        self.by_file.entry(get_file_key(&position.path)).or_default().push(position);
    }

    /// Finds the positions that match in `content`, the content of `path`, each with the offset of its match.
    pub fn find_matches(
        &self,
        path: &RelPath,
        content: &RandomAccessReader,
    ) -> io::Result<Vec<(Position, u64)>> {
        let file_key = get_file_key(path);
        let mut matches = Vec::new();
        for position in self.by_file.get(&file_key).into_iter().flatten() {
            if position.matches(content, position.offset)? {
                matches.push((position.clone(), position.offset));
            }
        }
        if self.by_line_len.is_empty() {
            return Ok(matches);
        }
        let mut lines = LineReader::new(content.read_from(0), 0.into());
        while let Some((offset, len)) =
            lines.read_next_line(|line| (line.offset, line.bytes.map(<[u8]>::len)))?
        {
            for position in len.and_then(|len| self.by_line_len.get(&(len as u64))).into_iter().flatten() {
                let is_same_file = get_file_key(&position.path) == file_key;
                let is_untried =
                    if is_same_file { offset != position.offset } else { position.scope == Scope::AnyFile };
                if is_untried && position.matches(content, offset)? {
                    matches.push((position.clone(), offset));
                }
            }
        }
        Ok(matches)
    }
}

/// The edits that one position will hold.
struct Group<'a> {
    range: Range<u64>,
    scope: Scope,
    edits: Vec<&'a Edit>,
}

/// Builds the positions of `edits` in the file `path` of `host`. `patched` is its content with all applied.
pub fn build_positions(
    host: &str,
    path: &RelPath,
    patched: &RandomAccessReader,
    edits: &[Edit],
) -> io::Result<Vec<Position>> {
    let mut groups: Vec<Group> = Vec::new();
    for edit in edits {
        let edit_range = edit.get_range();
        if let Some(group) = groups.last_mut()
            && group.scope != Scope::Offset
            && edit_range.end <= group.range.end
        {
            group.edits.push(edit);
            continue;
        }
        let (range, scope) = select_context(path, patched, edit_range)?;
        let mut group = Group { range, scope, edits: vec![edit] };
        // A hash must cover no bytes that another position replaces.
        while let Some(mut previous) = groups.pop_if(|previous| group.range.start < previous.range.end) {
            previous.edits.append(&mut group.edits);
            let range = previous.range.start.min(group.range.start)..previous.range.end.max(group.range.end);
            group = Group { range, scope: Scope::Offset, edits: previous.edits };
        }
        groups.push(group);
    }
    let mut positions = Vec::new();
    for Group { range, mut scope, edits } in groups {
        if scope == Scope::Offset && range == (0..patched.len) && is_editable(path) {
            scope = Scope::WholeFile;
        }
        positions.push(Position {
            host: host.into(),
            path: path.clone(),
            offset: range.start,
            len: range.end - range.start,
            hash: patched.take(range.end).skip(range.start).compute_hash()?,
            scope,
            edits: edits.iter().map(|edit| edit.move_origin(range.start, 0)).collect(),
        });
    }
    pin_ambiguous_lines(path, patched, &mut positions)?;
    Ok(positions)
}

/// Selects the range of `patched` that identifies an edit at `range`, and where it may be recognized.
fn select_context(
    path: &RelPath,
    patched: &RandomAccessReader,
    range: Range<u64>,
) -> io::Result<(Range<u64>, Scope)> {
    if let Some(line_range) = find_line(path, patched, range.clone())? {
        let line = patched.read_range(line_range.clone())?;
        let has_key = |key: &&str| memchr::memmem::find(&line, key.as_bytes()).is_some();
        if is_json(path) && line.starts_with(b"{") && ["\"timestamp\":", "\"ts\":"].iter().any(has_key) {
            return Ok((line_range, Scope::AnyFile));
        }
        if line.iter().filter(|byte| byte.is_ascii_alphanumeric()).count() >= MIN_CONTEXT_CHARS {
            return Ok((line_range, Scope::AnyLine));
        }
    }
    Ok((
        range.start.saturating_sub(NEIGHBOR_BYTES)..patched.len.min(range.end + NEIGHBOR_BYTES),
        Scope::Offset,
    ))
}

/// Limits to its offset each of `positions` that also matches a line of `patched` that has another value.
fn pin_ambiguous_lines(
    path: &RelPath,
    patched: &RandomAccessReader,
    positions: &mut [Position],
) -> io::Result<()> {
    let mut movable = PositionSet::default();
    for position in positions.iter().filter(|position| position.scope == Scope::AnyLine) {
        movable.insert(position.clone());
    }
    for (matched, offset) in movable.find_matches(path, patched)? {
        if positions.binary_search_by_key(&offset, |position| position.offset).is_err()
            && let Ok(index) = positions.binary_search_by_key(&matched.offset, |position| position.offset)
        {
            positions[index].scope = Scope::Offset;
        }
    }
    Ok(())
}

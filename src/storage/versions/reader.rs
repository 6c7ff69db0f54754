//! Reads a version, which consists of extents of the copy and of later versions' own bytes.

use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::header::VersionPart;
use super::{Generations, VersionHeader};
use crate::platform::compression;
use crate::platform::random_access::{RandomAccessReader, ReadAt, SPOOL_BYTES};

/// A range of the own bytes of `version`, or if that is `None`, of the next generation.
struct Extent {
    version: Option<usize>,
    range: Range<u64>,
}

pub struct VersionReader {
    generations: Generations,
    /// Each extent, with the offset in the version at which it ends.
    extents: Vec<(u64, Extent)>,
    opened: Mutex<HashMap<Option<usize>, RandomAccessReader>>,
}

impl VersionReader {
    pub fn new(generations: &Generations, generation: usize) -> io::Result<Self> {
        let mut extents = vec![Extent { version: None, range: 0..generations.versions[generation].len }];
        for (index, version) in generations.versions.iter().enumerate().skip(generation) {
            if !extents.iter().any(|extent| extent.version.is_none()) {
                break;
            }
            if version.hash.is_empty() {
                return Err(io::Error::other(format!("version {} is damaged or missing", index + 1)));
            }
            let parts = version.list_parts();
            extents = extents.into_iter().flat_map(|extent| resolve_extent(&parts, index, extent)).collect();
        }
        let with_end_offset = |end: &mut u64, extent: Extent| {
            *end += extent.range.end - extent.range.start;
            Some((*end, extent))
        };
        let extents = extents.into_iter().scan(0, with_end_offset).collect();
        Ok(Self { generations: generations.with_first_versions(0), extents, opened: Mutex::default() })
    }

    /// Opens the own bytes of `version`, or the copy if that is `None`.
    fn open_extent_source(&self, version: Option<usize>) -> io::Result<RandomAccessReader> {
        let Some(index) = version else { return self.generations.open_copy() };
        let (_, own_bytes) = VersionHeader::open(&self.generations.get_version_path(index))?;
        // A version may refer to thousands of small ones, which must not each keep a file open.
        compression::decompress(if own_bytes.len <= SPOOL_BYTES as u64 {
            RandomAccessReader::from_stream(own_bytes.read_from(0))?
        } else {
            own_bytes
        })
    }
}

impl ReadAt for VersionReader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let extent_index = self.extents.partition_point(|(end, _)| *end <= offset);
        let Some((end, Extent { version, range })) = self.extents.get(extent_index) else { return Ok(0) };
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = match opened.entry(*version) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.open_extent_source(*version)?),
        };
        match bytes.take(range.end).read_at(buffer, range.end - (end - offset))? {
            0 if version.is_some() => Err(io::Error::other("a version is damaged or truncated")),
            count => Ok(count),
        }
    }
}

/// Splits an unresolved `extent` of version `index`, which has `parts`, into extents of its own bytes and of
/// its successor.
fn resolve_extent(parts: &[VersionPart], index: usize, extent: Extent) -> Vec<Extent> {
    let Extent { version: None, range } = extent else { return vec![extent] };
    let remaining_parts = &parts[parts.partition_point(|part| part.range.end <= range.start)..];
    let to_extent = |part: &VersionPart| {
        let map_offset = |offset: u64| {
            part.source_offset + (offset.clamp(part.range.start, part.range.end) - part.range.start)
        };
        Extent {
            version: part.is_own.then_some(index),
            range: map_offset(range.start)..map_offset(range.end),
        }
    };
    remaining_parts.iter().take_while(|part| part.range.start < range.end).map(to_extent).collect()
}

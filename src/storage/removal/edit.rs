//! Replacements that keep their length, and a reader that applies them.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::platform::random_access::{RandomAccessReader, ReadAt};

/// The byte that replaces each byte of a value. It needs no escaping in JSON.
pub const FILLER: u8 = b'*';

/// The replacement of one occurrence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Edit {
    /// The start and end offset of each part, in order. Never empty.
    pub spans: Vec<(u64, u64)>,
    /// The random id of the removal.
    pub removal: String,
    /// JSON to write, padded with spaces, where [`FILLER`] would be invalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub literal: Option<String>,
}

impl Edit {
    pub fn get_range(&self) -> Range<u64> {
        self.spans[0].0..self.spans[self.spans.len() - 1].1
    }

    /// Returns this edit with its offsets counted from `new_origin` instead of `old_origin`.
    pub fn move_origin(&self, old_origin: u64, new_origin: u64) -> Self {
        let move_offset = |offset: u64| offset - old_origin + new_origin;
        let spans = self.spans.iter().map(|(start, end)| (move_offset(*start), move_offset(*end))).collect();
        Self { spans, ..self.clone() }
    }

    /// Reads the text that this edit replaces in `content`. Returns `None` if it is already replaced, or is
    /// not text of the value.
    pub fn read_text(&self, content: &RandomAccessReader) -> io::Result<Option<String>> {
        let mut text = Vec::new();
        for (start, end) in &self.spans {
            let bytes = content.read_range(*start..*end)?;
            if bytes.iter().all(|byte| *byte == FILLER) {
                return Ok(None);
            }
            text.extend(bytes);
        }
        Ok(String::from_utf8(text).ok().filter(|_| self.literal.is_none()))
    }
}

/// New bytes, by offset. They are sorted, and do not overlap.
#[derive(Clone, Default)]
pub struct Patches(pub Vec<(u64, Vec<u8>)>);

impl Patches {
    pub fn from_edits<'a>(edits: impl IntoIterator<Item = &'a Edit> + Clone) -> Self {
        let mut spans: Vec<_> = edits.clone().into_iter().flat_map(|edit| &edit.spans).collect();
        spans.sort();
        let mut patches: Vec<(u64, Vec<u8>)> = Vec::new();
        for &(start, end) in spans {
            match patches.last_mut() {
                Some((offset, bytes)) if start <= *offset + bytes.len() as u64 => {
                    bytes.resize(bytes.len().max((end - *offset) as usize), FILLER);
                }
                _ => patches.push((start, vec![FILLER; (end - start) as usize])),
            }
        }
        for edit in edits {
            let (Some(literal), (start, end)) = (&edit.literal, edit.spans[0]) else { continue };
            let index = patches.partition_point(|(offset, _)| *offset <= start) - 1;
            let (offset, bytes) = &mut patches[index];
            let padded = literal.bytes().chain(std::iter::repeat(b' '));
            for (byte, new) in
                bytes[(start - *offset) as usize..(end - *offset) as usize].iter_mut().zip(padded)
            {
                *byte = new;
            }
        }
        Self(patches)
    }

    /// Returns a reader of `content` with these patches applied.
    pub fn apply(&self, content: &RandomAccessReader) -> RandomAccessReader {
        if self.0.is_empty() {
            return content.clone();
        }
        RandomAccessReader::new(
            content.len,
            PatchedReader { content: content.clone(), patches: self.clone() },
        )
    }

    /// Returns the patches whose bytes `content` does not have yet.
    pub fn select_unapplied(&self, content: &RandomAccessReader) -> io::Result<Self> {
        let mut unapplied = Vec::new();
        for (offset, bytes) in &self.0 {
            if content.read_range(*offset..offset + bytes.len() as u64)? != *bytes {
                unapplied.push((*offset, bytes.clone()));
            }
        }
        Ok(Self(unapplied))
    }
}

struct PatchedReader {
    content: RandomAccessReader,
    patches: Patches,
}

impl ReadAt for PatchedReader {
    fn read_at(&self, buffer: &mut [u8], start: u64) -> io::Result<usize> {
        let count = self.content.read_at(buffer, start)?;
        let end = start + count as u64;
        let first = self.patches.0.partition_point(|(offset, bytes)| offset + bytes.len() as u64 <= start);
        for (offset, bytes) in self.patches.0[first..].iter().take_while(|(offset, _)| *offset < end) {
            let overlap = start.max(*offset)..end.min(offset + bytes.len() as u64);
            buffer[(overlap.start - start) as usize..(overlap.end - start) as usize]
                .copy_from_slice(&bytes[(overlap.start - offset) as usize..(overlap.end - offset) as usize]);
        }
        Ok(count)
    }
}

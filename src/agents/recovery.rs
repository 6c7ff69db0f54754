//! The interface for assembling a transcript's full history from its versions.

use std::io::{self, Read};
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The most entries that an edit may remove from the start and the end of a file: one turn with a tool call.
pub const MAX_EDIT_ENTRIES: usize = 4;

/// One version of a file.
pub struct VersionInput<'a> {
    /// Its position among the file's versions, from 0.
    pub index: usize,
    pub content: &'a mut dyn Read,
    pub len: u64,
    /// Whether `content` ends early because the rest cannot be decoded.
    pub is_truncated: bool,
}

/// Classifies each rewrite of a file as an intentional edit, which is kept, or as accidental loss, which is
/// undone.
pub trait Recovery {
    /// Adds the next version, oldest first. Returns whether it contains a message.
    fn add_version(&mut self, version: VersionInput) -> io::Result<bool>;

    /// Returns `None` if no version has anything to recover.
    fn build_plan(self: Box<Self>) -> Option<RecoveryPlan>;
}

pub struct RecoveryPlan {
    pub layout: Layout,
    pub omissions: Vec<Omission>,
}

/// The bytes to restore.
#[derive(Debug)]
pub enum Layout {
    /// The version with this index, byte for byte.
    Version(usize),
    Chunks(Vec<Chunk>),
}

#[derive(Debug)]
pub enum Chunk {
    Newline,
    Copy {
        version_index: usize,
        range: Range<u64>,
    },
    /// A copy that is read through [`NulToNewline`].
    CopyWithoutNul {
        version_index: usize,
        range: Range<u64>,
    },
    /// One record, written as `set_field(record, value)`.
    Modified {
        version_index: usize,
        range: Range<u64>,
        value: String,
        set_field: fn(&[u8], &str) -> Vec<u8>,
    },
}

/// Entries that are not restored because their removal counts as an edit, though an accident looks the same.
#[derive(Clone, Copy, Debug)]
pub struct Omission {
    /// The last version that has them.
    pub version_index: usize,
    pub entry_count: usize,
}

/// Replaces each NUL byte by a newline, which preserves offsets and puts the next record on its own line.
pub struct NulToNewline<R> {
    source: R,
    pub has_replaced: bool,
}

impl<R> NulToNewline<R> {
    pub fn new(source: R) -> Self {
        Self { source, has_replaced: false }
    }
}

impl<R: Read> Read for NulToNewline<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        if let Some(start) = memchr::memchr(0, &buffer[..count]) {
            self.has_replaced = true;
            for byte in &mut buffer[start..count] {
                if *byte == 0 {
                    *byte = b'\n';
                }
            }
        }
        Ok(count)
    }
}

/// Returns `record` with the JSON text `value` in place of `old_value`, which is a slice of `record`. Without
/// an `old_value`, appends field `name`; of a repeated key, the last applies.
pub fn replace_field(record: &[u8], name: &str, old_value: Option<&str>, value: &str) -> Vec<u8> {
    if let Some(range) = old_value.and_then(|old_value| record.subslice_range(old_value.as_bytes())) {
        return [&record[..range.start], value.as_bytes(), &record[range.end..]].concat();
    }
    let open_object = record.trim_ascii_end().trim_suffix(b"}");
    [open_object, format!(",\"{name}\":{value}}}").as_bytes()].concat()
}

/// Returns `record` with `parent` as its `parentId`, and its other bytes unchanged.
pub fn set_parent_id(record: &[u8], parent: &str) -> Vec<u8> {
    #[derive(Deserialize)]
    struct Parent<'a> {
        #[serde(borrow, rename = "parentId")]
        raw: &'a RawValue,
    }
    let old_value = serde_json::from_slice(record).ok().map(|Parent { raw }| raw.get());
    replace_field(record, "parentId", old_value, &Value::from(parent).to_string())
}

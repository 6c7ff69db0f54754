//! The format of a version file: one line of JSON, then the version's own bytes, compressed. Own bytes are
//! those that its successor lacks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::platform::compression;
use crate::platform::jsonl::MAX_LINE_BYTES;
use crate::platform::random_access::{RandomAccessReader, SPOOL_BYTES};
use crate::storage::old_formats::SharedSuffix;
use crate::util::json::to_ascii_json_line;

/// The header line of a version file. The default value represents a missing version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VersionHeader {
    pub len: u64,
    /// BLAKE3 of the whole version, in hex.
    pub hash: String,
    pub replaced_at: f64,
    /// The length of the prefix that it shares with its successor. The prefix consists of whole lines.
    #[serde(rename = "prefix")]
    pub prefix_len: u64,
    #[serde(default, skip_serializing_if = "SharedSuffix::is_empty")]
    pub suffix: SharedSuffix,
    #[serde(default)]
    pub shared: Vec<SharedRange>,
}

/// A range of whole lines that a version shares with its successor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedRange {
    /// The offset in the version.
    #[serde(rename = "at")]
    pub version_offset: u64,
    /// The offset in the successor.
    #[serde(rename = "from")]
    pub successor_offset: u64,
    pub len: u64,
}

/// A range of a version, and where its bytes are stored.
pub struct VersionPart {
    pub range: Range<u64>,
    pub is_own: bool,
    /// The offset in the version's own bytes if `is_own`, and otherwise in its successor.
    pub source_offset: u64,
}

impl VersionHeader {
    /// Opens the version file at `path`. Returns the header, and the compressed bytes after it.
    pub fn open(path: &Path) -> io::Result<(Self, RandomAccessReader)> {
        let file = RandomAccessReader::open(path)?;
        let mut header = String::new();
        BufReader::new(file.read_from(0).take(MAX_LINE_BYTES as u64)).read_line(&mut header)?;
        let to_damaged_error = |_| io::Error::other(format!("{} is damaged", path.display()));
        Ok((serde_json::from_str(&header).map_err(to_damaged_error)?, file.skip(header.len() as u64)))
    }

    /// Writes this header and the own bytes of `content`, the whole version, to `output`. Own bytes that are
    /// too large to decode at once are written in the seekable format.
    pub fn write_with_content(&self, content: &RandomAccessReader, mut output: &File) -> io::Result<()> {
        output.write_all(to_ascii_json_line(self).as_bytes())?;
        let own_ranges: Vec<_> =
            self.list_parts().into_iter().filter(|part| part.is_own).map(|part| part.range).collect();
        let bytes = ConcatenatedReader(
            own_ranges.iter().rev().map(|range| content.take(range.end).read_from(range.start)).collect(),
        );
        if own_ranges.iter().map(|range| range.end - range.start).sum::<u64>() > SPOOL_BYTES as u64 {
            return compression::write_compressed(bytes, output).map(drop);
        }
        zstd::stream::copy_encode(bytes, output, compression::COMPRESSION_LEVEL)
    }

    /// Writes this header, then `own_bytes` compressed.
    pub fn write_with_own_bytes(&self, own_bytes: impl Read, mut output: &File) -> io::Result<()> {
        output.write_all(to_ascii_json_line(self).as_bytes())?;
        zstd::stream::copy_encode(own_bytes, output, compression::COMPRESSION_LEVEL)
    }

    /// Decodes as much as possible of the compressed bytes in the version file at `path`, without
    /// relying on its header.
    pub fn salvage_own_bytes(path: &Path) -> io::Result<RandomAccessReader> {
        const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
        let file = RandomAccessReader::open(path)?;
        let head = file.read_range(0..file.len.min(MAX_LINE_BYTES as u64))?;
        let frame_offset = memchr::memmem::find(&head, ZSTD_MAGIC).map_or(file.len, |offset| offset as u64);
        RandomAccessReader::from_stream(zstd::Decoder::new(file.read_from(frame_offset))?)
    }

    /// Builds the whole version from `own_bytes` and the content of its `successor`.
    pub fn assemble(
        &self,
        own_bytes: &RandomAccessReader,
        successor: &RandomAccessReader,
    ) -> io::Result<RandomAccessReader> {
        let read_part = |part: VersionPart| {
            let origin = if part.is_own { own_bytes } else { successor };
            origin.read_from(part.source_offset).take(part.range.end - part.range.start)
        };
        RandomAccessReader::from_stream(ConcatenatedReader(
            self.list_parts().into_iter().rev().map(read_part).collect(),
        ))
    }

    /// Splits the version into own and shared ranges, in order. They never overlap, even if the header is
    /// damaged.
    pub fn list_parts(&self) -> Vec<VersionPart> {
        let prefix = SharedRange { version_offset: 0, successor_offset: 0, len: self.prefix_len };
        let suffix = self.suffix.to_shared_range(self.len);
        let mut parts = Vec::new();
        let mut end = 0;
        let mut own_offset = 0;
        for shared in [&prefix].into_iter().chain(&self.shared).chain([&suffix]) {
            let start = shared.version_offset.clamp(end, self.len);
            parts.push(VersionPart { range: end..start, is_own: true, source_offset: own_offset });
            own_offset += start - end;
            end = start.saturating_add(shared.len).min(self.len);
            parts.push(VersionPart {
                range: start..end,
                is_own: false,
                source_offset: shared.successor_offset.min(u64::MAX - self.len),
            });
        }
        parts.retain(|part| !part.range.is_empty());
        parts
    }
}

/// Readers that are read one after another, from the last to the first.
struct ConcatenatedReader<R>(Vec<R>);

impl<R: Read> Read for ConcatenatedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(next) = self.0.last_mut() {
            match next.read(buffer)? {
                0 if !buffer.is_empty() => self.0.pop(),
                count => return Ok(count),
            };
        }
        Ok(0)
    }
}

//! The compressed form of a file: `NAME.zst`, in the standard seekable zstd format.
//!
//! It starts with a skippable frame, the [`Header`], which distinguishes it from a source file that was
//! already named `NAME.zst`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_128_with_seed};
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, ResetDirective, Strategy};

use super::fs;
use super::random_access::{RandomAccessReader, ReadAt};

pub const COMPRESSED_SUFFIX: &str = ".zst";
/// Each frame is decompressed whole. Smaller frames would speed up random reads, but compress worse.
const FRAME_BYTES: u64 = 512 << 10;
const MAX_CACHED_FRAMES: usize = 16;
pub const COMPRESSION_LEVEL: i32 = 3;
/// For each frame of a file but its first. On transcripts, they take 40% less time than `COMPRESSION_LEVEL`
/// alone and 4% more space. Most files have one frame, and most of the time goes to those that have many.
const FAST_PARAMETERS: [CParameter; 3] =
    [CParameter::Strategy(Strategy::ZSTD_fast), CParameter::MinMatch(6), CParameter::HashLog(16)];

/// The skippable frame's magic number and size, followed by this program's name.
const HEADER_MAGIC: &[u8] = b"\x50\x2a\x4d\x18\x42\0\0\0xa-archive";
const HEADER_BYTES: usize = HEADER_MAGIC.len() + 8 + 8 + blake3::OUT_LEN + 8;
/// The header ends with a checksum of all other bytes of the compressed file.
const CHECKSUM_OFFSET: u64 = HEADER_BYTES as u64 - 8;
const SEEK_TABLE_MAGIC: u32 = 0x184d_2a5e;
/// The seek table's flags, none of them set, and the format's magic number.
const SEEK_TABLE_FOOTER: &[u8] = b"\0\xb1\xea\x92\x8f";

const VERIFICATION_MESSAGE: &str = "its compressed copy does not read back";

thread_local! {
    // Creating a zstd context costs more than using it on a small file.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The first frame of a compressed file, which has the length and hash of the content.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub len: u64,
    /// The size of the compressed file, for detecting truncation.
    pub compressed_len: u64,
    pub hash: blake3::Hash,
}

impl Header {
    /// Reads the header of `file`, or returns `None` if this program did not compress it. A damaged header is
    /// recomputed if the seek table or the rest of the header identifies the file.
    fn read(file: &File) -> io::Result<Option<Self>> {
        let mut bytes = [0; HEADER_BYTES];
        let byte_count = FileExt::read_at(file, &mut bytes, 0)?;
        if let Some(header) = Self::parse(&bytes[..byte_count]) {
            return Ok(Some(header));
        }
        let compressed = RandomAccessReader::from_file(file.try_clone()?)?;
        if !resembles_header(&bytes[..byte_count]) && read_frame_ends(&compressed)?.is_none() {
            return Ok(None);
        }
        let content = decompress(compressed)?;
        let hash = blake3::Hasher::new().update_reader(content.read_from(0))?.finalize();
        Ok(Some(Self { len: content.len, compressed_len: file.metadata()?.len(), hash }))
    }

    /// Parses the header at the start of `bytes`. Returns `None` if it is truncated or its magic bytes
    /// differ.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (len, rest) = bytes.strip_prefix(HEADER_MAGIC)?.split_first_chunk()?;
        let (compressed_len, hash) = rest.split_first_chunk()?;
        let hash = blake3::Hash::from_bytes(*hash.first_chunk()?);
        Some(Self {
            len: u64::from_le_bytes(*len),
            compressed_len: u64::from_le_bytes(*compressed_len),
            hash,
        })
    }
}

/// Whether more than half of the header's magic bytes are present at the start of `bytes`.
fn resembles_header(bytes: &[u8]) -> bool {
    let match_count = bytes.iter().zip(HEADER_MAGIC).filter(|(found, expected)| found == expected).count();
    match_count > HEADER_MAGIC.len() / 2
}

/// Whether this program compressed `file`.
pub fn is_compressed(file: &File) -> io::Result<bool> {
    Ok(Header::read(file)?.is_some())
}

/// Returns `path` with `.zst` appended.
pub fn get_compressed_path(path: &Path) -> PathBuf {
    path.with_added_extension(&COMPRESSED_SUFFIX[1..])
}

/// Opens `path.zst` and reads its header. Returns `None` if it is missing or this program did not write it.
pub fn open_compressed(path: &Path) -> io::Result<Option<(File, Header)>> {
    let compressed_path = get_compressed_path(path);
    match fs::ignore_not_found(fs::open(&compressed_path)) {
        Ok(Some(file)) => Ok(Header::read(&file)?.map(|header| (file, header))),
        Err(error) if compressed_path.is_file() => Err(error),
        _ => Ok(None),
    }
}

/// Strips `.zst` from `path` if this program compressed that file. Otherwise returns `path` unchanged.
pub fn get_original_path(path: PathBuf) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == &COMPRESSED_SUFFIX[1..]) {
        let original_path = path.with_extension("");
        if matches!(open_compressed(&original_path), Ok(Some(_))) {
            return original_path;
        }
    }
    path
}

/// Whether `path.zst` may be written: no unrelated file has that name, and the name is not too long.
pub fn is_compressed_path_available(path: &Path) -> bool {
    match get_compressed_path(path).symlink_metadata() {
        Ok(_) => open_compressed(path).is_ok_and(|found| found.is_some()),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

/// Compresses `content` into `out` at its current position. Verifies that each frame decompresses to its
/// content, and that the file reads back as it was written.
pub fn write_compressed(content: impl Read, mut out: &File) -> io::Result<Header> {
    let start = out.stream_position()?;
    let (header, body_digest) = write_frames(content, out, start)?;
    let written = RandomAccessReader::from_file(out.try_clone()?)?.skip(start);
    out.write_all_at(&compute_checksum(&written)?, start + CHECKSUM_OFFSET)?;
    let mut read_digest = Xxh3Default::new();
    let mut buffer = vec![0; written.len.min(FRAME_BYTES) as usize];
    let mut body = written.read_from(HEADER_BYTES as u64);
    while let len @ 1.. = body.read(&mut buffer)? {
        read_digest.update(&buffer[..len]);
    }
    let read_header = Header::parse(&written.read_range(0..HEADER_BYTES as u64)?);
    if read_digest.digest128() != body_digest || read_header.as_ref() != Some(&header) {
        return Err(io::Error::other(VERIFICATION_MESSAGE));
    }
    Ok(header)
}

/// Whether the compressed `file` matches the checksum in its header. Other programs may reject a file that
/// does not, even if this one can still read its content.
pub fn has_valid_checksum(file: File) -> io::Result<bool> {
    let file = RandomAccessReader::from_file(file)?;
    Ok(file.len >= HEADER_BYTES as u64
        && file.read_range(CHECKSUM_OFFSET..HEADER_BYTES as u64)? == compute_checksum(&file)?)
}

/// Hashes every byte of the compressed `file` except the header's checksum field.
fn compute_checksum(file: &RandomAccessReader) -> io::Result<[u8; 8]> {
    let covered_bytes = file.take(CHECKSUM_OFFSET).read_from(0).chain(file.read_from(HEADER_BYTES as u64));
    let mut checksum = [0; 8];
    blake3::Hasher::new().update_reader(covered_bytes)?.finalize_xof().fill(&mut checksum);
    Ok(checksum)
}

/// Writes the header, the compressed frames of `content` and the seek table to `file`, which is positioned at
/// `start`. Leaves the header's checksum zero. Returns the header, and a digest of all bytes after it.
fn write_frames(mut content: impl Read, file: &File, start: u64) -> io::Result<(Header, u128)> {
    let mut out = BufWriter::new(file);
    out.write_all(&[0; HEADER_BYTES])?;
    let mut seek_table = vec![[HEADER_BYTES as u32, 0]];
    let (mut hasher, mut body_digest) = (blake3::Hasher::new(), Xxh3Default::new());
    let mut frame = Vec::with_capacity(FRAME_BYTES as usize);
    let mut decompressed = Vec::new();
    // Even an empty file gets a frame, since some readers refuse a stream with none.
    while content.by_ref().take(FRAME_BYTES).read_to_end(&mut frame)? > 0 || seek_table.len() == 1 {
        hasher.update(&frame);
        let compressed = compress_frame(&frame, if seek_table.len() == 1 { &[] } else { &FAST_PARAMETERS })?;
        decompress_frame(&compressed, frame.len(), &mut decompressed);
        if decompressed != frame {
            return Err(io::Error::other(VERIFICATION_MESSAGE));
        }
        out.write_all(&compressed)?;
        body_digest.update(&compressed);
        seek_table.push([compressed.len() as u32, frame.len() as u32]);
        frame.clear();
    }
    let frame_count = seek_table.len() as u32;
    let numbers =
        [&[SEEK_TABLE_MAGIC, frame_count * 8 + 9], seek_table.as_flattened(), &[frame_count]].concat();
    let mut trailer: Vec<u8> = numbers.into_iter().flat_map(u32::to_le_bytes).collect();
    trailer.extend(SEEK_TABLE_FOOTER);
    out.write_all(&trailer)?;
    body_digest.update(&trailer);
    let header = Header {
        len: hasher.count(),
        compressed_len: out.stream_position()? - start,
        hash: hasher.finalize(),
    };
    let lengths = [header.len, header.compressed_len].map(u64::to_le_bytes);
    file.write_all_at(&[HEADER_MAGIC, lengths.as_flattened(), header.hash.as_bytes()].concat(), start)?;
    Ok((header, body_digest.digest128()))
}

/// Compresses `content` as one frame, with `parameters` in place of those of `COMPRESSION_LEVEL`.
fn compress_frame(content: &[u8], parameters: &[CParameter]) -> io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|zstd| {
        let _ = zstd.context_mut().reset(ResetDirective::SessionAndParameters);
        zstd.set_compression_level(COMPRESSION_LEVEL)?;
        zstd.include_checksum(true)?;
        for parameter in parameters {
            zstd.set_parameter(*parameter)?;
        }
        zstd.compress(content)
    })
}

/// Returns a reader of the decompressed content of `file`.
pub fn decompress_file(file: File) -> io::Result<RandomAccessReader> {
    decompress(RandomAccessReader::from_file(file)?)
}

/// Returns a reader of the decompressed content of `file`. As with an uncompressed file, damage is not an
/// error and shows up as a hash mismatch: a corrupt frame reads as zeros from the point of damage, and a
/// stream without a valid seek table is decoded as far as possible.
pub fn decompress(file: RandomAccessReader) -> io::Result<RandomAccessReader> {
    let head = file.read_range(0..file.len.min(HEADER_BYTES as u64))?;
    if let Some(ends) = read_frame_ends(&file)? {
        let content_len = ends[ends.len() - 1].1;
        if Header::parse(&head).is_none_or(|header| header.len == content_len) {
            return Ok(RandomAccessReader::new(
                content_len,
                FrameReader { file, frame_ends: ends, cached_frame: Mutex::default() },
            ));
        }
    }
    let first_frame_offset = if resembles_header(&head) { HEADER_BYTES as u64 } else { 0 };
    RandomAccessReader::from_stream(zstd::Decoder::new(file.read_from(first_frame_offset))?)
}

/// Reads the seek table of `file`, and returns each frame's end as offsets in the file and in the content.
/// Returns `None` if the table is missing or inconsistent.
fn read_frame_ends(file: &RandomAccessReader) -> io::Result<Option<Vec<(u64, u64)>>> {
    let footer = file.read_range(file.len.saturating_sub(9)..file.len)?;
    let frame_count = footer
        .strip_suffix(SEEK_TABLE_FOOTER)
        .and_then(|count| count.try_into().ok())
        .map(u32::from_le_bytes);
    let Some(table_offset) =
        frame_count.and_then(|frame_count| file.len.checked_sub(u64::from(frame_count) * 8 + 17))
    else {
        return Ok(None);
    };
    let table = file.read_range(table_offset + 8..file.len - 9)?;
    let mut ends = Vec::new();
    let mut end = (0, 0);
    for entry in table.as_chunks::<8>().0.iter().map(|entry| u64::from_le_bytes(*entry)) {
        let (compressed_len, content_len) = (entry & u64::from(u32::MAX), entry >> 32);
        if compressed_len.max(content_len) > 2 * FRAME_BYTES {
            return Ok(None);
        }
        end = (end.0 + compressed_len, end.1 + content_len);
        ends.push(end);
    }
    let is_consistent = end.0 == table_offset && ends.first() == Some(&(HEADER_BYTES as u64, 0));
    Ok(is_consistent.then_some(ends))
}

/// Reads a compressed file at any offset by decompressing one frame at a time.
struct FrameReader {
    file: RandomAccessReader,
    frame_ends: Vec<(u64, u64)>,
    /// The index and content of the frame decompressed last. Frame 0 is the header, which has no content.
    cached_frame: Mutex<(usize, Arc<Vec<u8>>)>,
}

impl ReadAt for FrameReader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let index = self.frame_ends.partition_point(|end| end.1 <= offset);
        let (start, end) = (self.frame_ends[index - 1], self.frame_ends[index]);
        let (cached_index, content) = &mut *self.cached_frame.lock().unwrap_or_else(PoisonError::into_inner);
        if *cached_index != index {
            *content = load_frame(&self.file.read_range(start.0..end.0)?, (end.1 - start.1) as usize);
            *cached_index = index;
        }
        (&content[(offset - start.1) as usize..]).read(buffer)
    }
}

/// Like [`decompress_frame`], through a cache that all readers share. A command verifies a file and then reads it,
/// often through several readers. The key is a hash of `frame`, so a changed or damaged file never gets a stale entry.
fn load_frame(frame: &[u8], len: usize) -> Arc<Vec<u8>> {
    static RECENT_FRAMES: Mutex<VecDeque<(u128, Arc<Vec<u8>>)>> = Mutex::new(VecDeque::new());
    let lock_frames = || RECENT_FRAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let key = xxh3_128_with_seed(frame, len as u64);
    let mut frames = lock_frames();
    if let Some((_, content)) = frames.iter().find(|(cached_key, _)| *cached_key == key) {
        return content.clone();
    }
    let evicted = if frames.len() >= MAX_CACHED_FRAMES { frames.pop_front() } else { None };
    drop(frames);
    let mut content = evicted.and_then(|(_, content)| Arc::into_inner(content)).unwrap_or_default();
    decompress_frame(frame, len, &mut content);
    let content = Arc::new(content);
    lock_frames().push_back((key, content.clone()));
    content
}

/// Decompresses `frame` into `content` as exactly `len` bytes. Bytes that cannot be decoded become zeros.
fn decompress_frame(frame: &[u8], len: usize, content: &mut Vec<u8>) {
    content.clear();
    content.reserve(len);
    if DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(frame, content)).is_err() {
        content.clear();
        let _ = zstd::Decoder::with_buffer(frame)
            .and_then(|decoder| decoder.take(len as u64).read_to_end(content));
    }
    content.resize(len, 0);
}

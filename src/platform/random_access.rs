//! Reads an archived copy or version at any offset, whether or not it is compressed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledTempFile;

use super::{compression, fs};

/// A stream of up to this size is spooled in memory.
pub const SPOOL_BYTES: usize = 256 << 10;

/// A source of bytes that can be read at any offset. Like `pread`, a read may return fewer bytes than
/// requested.
pub trait ReadAt: Send + Sync {
    /// Reads into `buffer` from `offset`, and returns the number of bytes read.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }
}

impl ReadAt for Mutex<SpooledTempFile> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut spool = self.lock().unwrap_or_else(PoisonError::into_inner);
        spool.seek(SeekFrom::Start(offset))?;
        spool.read(buffer)
    }
}

/// A fixed-length view of a byte source. It excludes bytes appended after it was opened.
#[derive(Clone)]
pub struct RandomAccessReader {
    pub len: u64,
    source: Arc<dyn ReadAt>,
}

impl RandomAccessReader {
    pub fn new(len: u64, source: impl ReadAt + 'static) -> Self {
        Self { len, source: Arc::new(source) }
    }

    /// Opens the file at `path`, or its compressed form if the file is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_with_metadata(path).map(|(reader, _)| reader)
    }

    /// Like [`Self::open`], but also returns metadata with the content's length and the on-disk file's
    /// timestamps.
    pub fn open_with_metadata(path: &Path) -> io::Result<(Self, fs::FileMetadata)> {
        match fs::open_with_metadata(File::options().read(true), path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::from_compressed_file(compression::open_compressed(path)?.ok_or(error)?.0)
            }
            // A file that a directory has replaced, or the reverse, exists only in its compressed form.
            Err(_) if path.is_dir() => Self::from_compressed_file(
                compression::open_compressed(path)?.ok_or(io::ErrorKind::NotFound)?.0,
            ),
            opened => opened.map(|(file, metadata)| (Self::new(metadata.len, file), metadata)),
        }
    }

    /// Returns a reader of the decompressed content of `file`, and metadata with that content's length.
    pub fn from_compressed_file(file: File) -> io::Result<(Self, fs::FileMetadata)> {
        let metadata = fs::to_file_metadata(&file.metadata()?);
        let reader = compression::decompress_file(file)?;
        let len = reader.len;
        Ok((reader, fs::FileMetadata { len, ..metadata }))
    }

    /// Returns whichever of `path` and its compressed form exists, for passing to another program.
    pub fn find_on_disk(path: &Path) -> Option<PathBuf> {
        if path.exists() && !path.is_dir() {
            Some(path.into())
        } else {
            compression::open_compressed(path).ok()?.map(|_| compression::get_compressed_path(path))
        }
    }

    /// Returns a reader of the bytes of `file`, without decompressing them.
    pub fn from_file(file: File) -> io::Result<Self> {
        Ok(Self::new(file.metadata()?.len(), file))
    }

    /// Buffers `stream` in memory or in a temporary file. A decoding error ends the content early; an OS
    /// error is returned.
    pub fn from_stream(mut stream: impl Read) -> io::Result<Self> {
        let mut spool = tempfile::spooled_tempfile(SPOOL_BYTES);
        let copy_error = io::copy(&mut stream, &mut spool).err();
        let len = spool.stream_position()?;
        match copy_error {
            Some(error) if error.raw_os_error().is_some() => Err(error),
            _ => Ok(Self::new(len, Mutex::new(spool))),
        }
    }

    /// Reads into `buffer` from `offset`. Returns the number of bytes read, which is 0 at or past the end.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self.len.saturating_sub(offset).min(buffer.len() as u64) as usize {
            0 => Ok(0),
            count => self.source.read_at(&mut buffer[..count], offset),
        }
    }

    pub fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.read_from(range.start).read_exact(&mut bytes).map(|()| bytes)
    }

    /// Returns a sequential reader that starts at `offset`.
    pub fn read_from(&self, offset: u64) -> SequentialReader {
        SequentialReader { reader: self.clone(), offset }
    }

    /// Returns a view of at most the first `len` bytes.
    pub fn take(&self, len: u64) -> Self {
        Self { len: self.len.min(len), source: self.source.clone() }
    }

    /// Returns a view of everything after the first `len` bytes.
    pub fn skip(&self, len: u64) -> Self {
        Self::new(self.len.saturating_sub(len), self.read_from(len))
    }

    /// Whether the first `len` bytes have the BLAKE3 hash `hash`.
    pub fn has_prefix_hash(&self, len: u64, hash: &str) -> bool {
        self.take(len).compute_hash().is_ok_and(|actual| actual == hash)
    }

    /// Returns the BLAKE3 hash of the content, in hex.
    pub fn compute_hash(&self) -> io::Result<String> {
        hash_stream(self.read_from(0))
    }
}

/// Reads `source` to its end and returns its BLAKE3 hash, in hex.
pub fn hash_stream(source: impl Read) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(source)?.finalize().to_string())
}

impl std::fmt::Debug for RandomAccessReader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("RandomAccessReader").field("len", &self.len).finish_non_exhaustive()
    }
}

pub struct SequentialReader {
    reader: RandomAccessReader,
    offset: u64,
}

impl ReadAt for SequentialReader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.reader.read_at(buffer, self.offset + offset)
    }
}

impl Read for SequentialReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read_at(buffer, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

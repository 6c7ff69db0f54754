//! Reads the files of a worktree without following a symlink in any component of their paths.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::MAX_FILE_BYTES;
use crate::platform::fs::{self, FileMetadata};
use crate::util::relative_path::RelPath;

/// The mode of every symlink. Its permission bits vary between systems, and have no effect.
const SYMLINK_MODE: u32 = 0o120_777;

/// What `lstat` reports of a regular file or a symlink.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileStatus {
    pub mode: u32,
    pub inode: u64,
    pub metadata: FileMetadata,
}

impl FileStatus {
    /// Returns `None` for a directory or a special file.
    pub fn from_metadata(metadata: &Metadata) -> Option<Self> {
        let mode = if metadata.is_symlink() { SYMLINK_MODE } else { metadata.mode() };
        let status = Self { mode, inode: metadata.ino(), metadata: fs::to_file_metadata(metadata) };
        if metadata.is_file() || metadata.is_symlink() { Some(status) } else { None }
    }

    pub fn get_change_time(&self) -> f64 {
        self.metadata.ctime_ns as f64 * 1e-9
    }
}

/// A regular file and its bytes, or a symlink and its target.
#[derive(Clone, Debug, PartialEq)]
pub struct FileContent {
    /// `st_mode`.
    pub mode: u32,
    pub bytes: Vec<u8>,
}

/// A name in an open directory of a worktree.
pub(super) struct DirectoryEntry {
    pub directory: OwnedFd,
    pub name: OsString,
}

impl DirectoryEntry {
    /// Opens the directory of `path` below `root`. With `creates_parents`, creates those that are missing.
    pub fn open(root: &Path, path: &RelPath, creates_parents: bool) -> io::Result<Self> {
        let relative_path = path.resolve_under("".as_ref());
        // A record can come from another archive, and a file system can ignore case.
        if relative_path.iter().any(|name| name.eq_ignore_ascii_case(".git")) {
            return Err(io::Error::other("it is in a `.git` directory"));
        }
        let mut names = relative_path.iter();
        let name = names.next_back().ok_or(io::ErrorKind::InvalidFilename)?.into();
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut directory = rustix::fs::open(root, flags, Mode::empty())?;
        for parent_name in names {
            if creates_parents {
                match rustix::fs::mkdirat(&directory, parent_name, Mode::RWXU | Mode::RWXG | Mode::RWXO) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            directory = match rustix::fs::openat(&directory, parent_name, flags, Mode::empty()) {
                Err(Errno::LOOP) => Err(Errno::NOTDIR),
                result => result,
            }?;
        }
        Ok(Self { directory, name })
    }

    /// Reads the file `name` in the same directory. Returns `None` if it is missing or is a directory.
    pub fn read_sibling(&self, name: &OsStr) -> io::Result<Option<FileContent>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match rustix::fs::openat(&self.directory, name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            Err(Errno::LOOP) => {
                let target = rustix::fs::readlinkat(&self.directory, name, Vec::new())?;
                return Ok(Some(FileContent { mode: SYMLINK_MODE, bytes: target.into_bytes() }));
            }
            result => File::from(result?),
        };
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Ok(None);
        }
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut bytes = Vec::with_capacity(metadata.len().min(MAX_FILE_BYTES) as usize + 1);
        if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("it is over 10 MB"));
        }
        Ok(Some(FileContent { mode: metadata.mode(), bytes }))
    }
}

/// Reads `path` below `root`. Returns `None` if it is missing, is a directory, or is below a symlink.
pub fn read_file(root: &Path, path: &RelPath) -> io::Result<Option<FileContent>> {
    match fs::ignore_not_found(DirectoryEntry::open(root, path, false))? {
        Some(entry) => entry.read_sibling(&entry.name),
        None => Ok(None),
    }
}

/// Iterates over the directories that contain `path`, innermost first, without the root.
pub fn iter_parents(path: &RelPath) -> impl Iterator<Item = &str> {
    crate::util::project::iter_ancestors(path.as_str())
        .skip(1)
        .filter(|parent| path.as_str()[parent.len()..].starts_with('/'))
}

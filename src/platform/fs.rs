//! File operations that create private files, write durably, and never block on a FIFO.

use std::collections::HashMap;
use std::fs::{DirBuilder, DirEntry, File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::io::{Errno, retry_on_intr};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// Returns the current time in Unix seconds.
pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64())
}

/// Extracts the length, modification time and change time from `metadata`.
pub fn to_file_metadata(metadata: &Metadata) -> FileMetadata {
    let to_nanos = |seconds: i64, subsecond_nanos: i64| {
        seconds.saturating_mul(1_000_000_000).saturating_add(subsecond_nanos)
    };
    FileMetadata {
        len: metadata.len(),
        mtime_ns: to_nanos(metadata.mtime(), metadata.mtime_nsec()),
        ctime_ns: to_nanos(metadata.ctime(), metadata.ctime_nsec()),
    }
}

/// Returns the modification time in `metadata` as Unix seconds.
pub fn get_mtime(metadata: &Metadata) -> f64 {
    metadata.mtime() as f64 + metadata.mtime_nsec() as f64 * 1e-9
}

pub fn set_mtime(file: &File, mtime_ns: i64) -> io::Result<()> {
    file.set_modified(UNIX_EPOCH + std::time::Duration::from_nanos(mtime_ns.max(0) as u64))
}

/// Returns the interval, in seconds, within which two writes can get the same file timestamp.
pub fn get_timestamp_resolution() -> f64 {
    #[cfg(target_os = "linux")]
    return rustix::time::clock_getres(rustix::time::ClockId::RealtimeCoarse).tv_nsec as f64 * 1e-9 + 0.001;
    #[cfg(not(target_os = "linux"))]
    0.001
}

/// Creates the directory `path` and its missing parents, with mode 0700.
pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Returns the parent directory of `path`, or `.` if it has none.
pub fn get_parent_dir(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Opens `path` with `options`, following symlinks. Fails unless it is a regular file. A new file gets mode
/// 0600.
pub fn open_with(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    open_with_metadata(options, path).map(|(file, _)| file)
}

/// Like [`open_with`], and also returns the file's metadata.
pub fn open_with_metadata(options: &mut OpenOptions, path: &Path) -> io::Result<(File, FileMetadata)> {
    let file = options.mode(0o600).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((file, to_file_metadata(&metadata)))
}

/// Opens `path` for reading. Fails unless it is a regular file.
pub fn open(path: &Path) -> io::Result<File> {
    open_with(File::options().read(true), path)
}

/// Opens `path` for reading and appending, creating the file and its directory if they are missing.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    create_dir(get_parent_dir(path))?;
    open_with(File::options().read(true).append(true).create(true), path)
}

/// Converts a "not found" or "not a directory" error in `result` to `Ok(None)`.
pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Iterates over the entries of `directory`, skipping any that cannot be read.
pub fn iter_dir_entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten()
}

/// Returns the sorted entries of `home` and `home/.config` whose lowercased name contains `keyword`.
pub fn find_named_in_home(home: &Path, keyword: &str) -> Vec<std::path::PathBuf> {
    let mut paths = Vec::new();
    for entry in iter_dir_entries(home).chain(iter_dir_entries(&home.join(".config"))) {
        if entry.file_name().to_string_lossy().to_lowercase().contains(keyword) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    paths
}

pub fn read_to_string(path: &Path) -> io::Result<String> {
    io::read_to_string(open(path)?)
}

/// Parses the JSON file at `path`, ignoring a byte order mark that an editor may have added.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_str(crate::util::file_text::strip_bom(&read_to_string(path)?))?)
}

pub fn read_range(file: &File, range: std::ops::Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes)
}

/// Creates a private temporary file in the directory of `path`, so that it can be renamed to `path`.
pub fn create_staged_file(path: &Path) -> io::Result<NamedTempFile> {
    create_dir(get_parent_dir(path))?;
    tempfile::Builder::new().prefix(STAGED_PREFIX).tempfile_in(get_parent_dir(path))
}

/// The name prefix of temporary files, so that one left by a killed process is never treated as content.
pub const STAGED_PREFIX: &str = ".xa-archive-";

/// Flushes `staged`, renames it to `path`, and flushes the directory.
pub fn commit_staged_file(staged: NamedTempFile, path: &Path) -> io::Result<()> {
    sync_file(staged.as_file())?;
    staged.persist(path)?;
    sync_file(&File::open(get_parent_dir(path))?)
}

/// Atomically and durably replaces the file at `path` with `content`.
pub fn write_atomically(path: &Path, mut content: impl Read) -> io::Result<()> {
    let mut staged = create_staged_file(path)?;
    io::copy(&mut content, &mut staged)?;
    commit_staged_file(staged, path)
}

/// How much of a file one flush writes out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FlushMode {
    /// `fsync`. On macOS the bytes reach the drive's cache, and stay there until a later full flush.
    ToDrive,
    /// The content and length, to permanent storage.
    Data,
    /// The content and all metadata, to permanent storage.
    Full,
}

/// Flushes `file`, which may be a directory, to permanent storage.
pub fn sync_file(file: &File) -> io::Result<()> {
    flush_file(file, FlushMode::Full)
}

/// Like [`sync_file`], but may skip the file's timestamps.
pub fn sync_file_data(file: &File) -> io::Result<()> {
    flush_file(file, FlushMode::Data)
}

/// Flushes the files and directories in `paths`, which are on one file system, to permanent storage.
pub fn sync_all(paths: &[&Path]) -> io::Result<()> {
    // One flush of the file system costs less than a journal commit for each of many files.
    #[cfg(target_os = "linux")]
    if paths.len() > 32 {
        match rustix::fs::syncfs(File::open(paths[0])?).map_err(io::Error::from) {
            Err(error) if is_unsupported(&error) => {}
            result => return result,
        }
    }
    flush_batch(paths, flush_file)
}

/// Calls `flush` once for each of `paths`. Only the last file on each device gets a full flush, which also
/// covers the files sent to that drive before it.
fn flush_batch(paths: &[&Path], mut flush: impl FnMut(&File, FlushMode) -> io::Result<()>) -> io::Result<()> {
    let mut last_file_by_device = HashMap::new();
    for path in paths {
        let file = File::open(path)?;
        if let Some(previous) = last_file_by_device.insert(file.metadata()?.dev(), file) {
            flush(&previous, FlushMode::ToDrive)?;
        }
    }
    for file in last_file_by_device.values() {
        flush(file, FlushMode::Full)?;
    }
    Ok(())
}

/// Flushes `file`, and falls back to `fsync` where `mode` is unsupported, as `F_FULLFSYNC` is on SMB.
/// Succeeds without flushing on a file system that supports neither.
#[expect(clippy::disallowed_methods, reason = "every flush goes through this function")]
fn flush_file(file: &File, mode: FlushMode) -> io::Result<()> {
    let fsync = || retry_on_intr(|| rustix::fs::fsync(file)).map_err(io::Error::from);
    // On macOS, both methods of `File` are `F_FULLFSYNC`.
    let mut result = match mode {
        FlushMode::ToDrive => fsync(),
        FlushMode::Data => file.sync_data(),
        FlushMode::Full => file.sync_all(),
    };
    if mode != FlushMode::ToDrive && result.as_ref().is_err_and(is_unsupported) {
        result = fsync();
    }
    match result {
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

/// Whether a flush failed because the file system does not implement it.
fn is_unsupported(error: &io::Error) -> bool {
    const CODES: [Errno; 5] = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOSYS, Errno::INVAL, Errno::NOTTY];
    Errno::from_io_error(error).is_some_and(|code| CODES.contains(&code))
}

/// Starts writing the file's dirty pages in the background, to shorten a later sync. Does nothing on macOS.
pub fn start_writeback(_file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call accesses no process memory.
    unsafe {
        libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(_file), 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
}

pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Makes `path` absolute and resolves its symlinks, even if its last components do not exist yet.
pub fn resolve_path(path: &Path) -> std::path::PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for ancestor in path.ancestors() {
        if let Ok(base) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return base.components().chain(rest.components()).collect();
        }
    }
    path
}

/// The metadata used to detect that a file changed. `ctime_ns` catches edits that preserve the size and
/// mtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileMetadata {
    pub len: u64,
    pub mtime_ns: i64,
    pub ctime_ns: i64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batch_flushes_every_file_and_ends_with_one_full_flush() {
        let directory = tempfile::tempdir().unwrap();
        let paths = ["a", "b", "c"].map(|name| directory.path().join(name));
        for path in &paths {
            std::fs::write(path, "content").unwrap();
        }
        let mut flushes = Vec::new();
        flush_batch(&paths.each_ref().map(|path| path.as_path()), |file, mode| {
            flushes.push((file.metadata()?.ino(), mode));
            Ok(())
        })
        .unwrap();
        let [a, b, c] = paths.map(|path| path.metadata().unwrap().ino());
        assert_eq!(flushes, [(a, FlushMode::ToDrive), (b, FlushMode::ToDrive), (c, FlushMode::Full)]);
    }
}

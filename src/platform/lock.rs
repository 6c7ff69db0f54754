//! Advisory locks, which the kernel releases when their holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::fs::{ignore_not_found, open_to_append, open_with};
use crate::error::{IoResultExt, Result};

/// An exclusive lock on a file, held until dropped.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Blocks until it has locked `path`. Creates the file if it is missing.
    pub fn acquire(path: &Path) -> Result<Self> {
        let file = open_to_append(path).with_path(path)?;
        file.lock().with_path(path)?;
        Ok(Self(file))
    }

    /// Locks `path`, creating the file if it is missing. Returns `None` if it is still locked after
    /// `timeout`.
    pub fn acquire_with_timeout(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        let file = open_to_append(path).with_path(path)?;
        Ok(try_lock_with_timeout(&file, timeout).with_path(path)?.then_some(Self(file)))
    }

    /// Like [`Self::acquire_with_timeout`], but returns `None` if `path` is missing.
    pub fn acquire_existing(path: &Path, timeout: Duration) -> Result<Option<Self>> {
        let file = ignore_not_found(open_with(File::options().append(true), path)).with_path(path)?;
        let Some(file) = file else { return Ok(None) };
        Ok(try_lock_with_timeout(&file, timeout).with_path(path)?.then_some(Self(file)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A child process that is being spawned briefly shares the descriptor, so closing it may not unlock.
        let _ = self.0.unlock();
    }
}

/// Polls for an exclusive lock on `file`. Returns `false` if it is still locked after `timeout`.
pub fn try_lock_with_timeout(file: &File, timeout: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + timeout;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

/// Returns the PID that holds a lock on `path`, using `F_GETLK`, which takes no lock. The PID is 0 if the
/// kernel reports no owner. Linux does not report `flock` locks this way.
#[cfg(any(target_os = "macos", test))]
pub fn query_lock_holder(path: &Path) -> io::Result<Option<i32>> {
    let mut request = describe_whole_file_lock();
    nix::fcntl::fcntl(super::fs::open(path)?, nix::fcntl::FcntlArg::F_GETLK(&mut request))?;
    if request.l_type == libc::F_UNLCK as libc::c_short { Ok(None) } else { Ok(Some(request.l_pid.max(0))) }
}

/// Builds a request for an exclusive lock on every byte, which conflicts with any other lock.
#[cfg(any(target_os = "macos", test))]
fn describe_whole_file_lock() -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes a lock that `F_GETLK` reports with pid -1: `flock` on macOS, an OFD lock on Linux.
    fn take_ownerless_lock(file: &File) {
        #[cfg(target_os = "macos")]
        file.try_lock().unwrap();
        #[cfg(target_os = "linux")]
        nix::fcntl::fcntl(file, nix::fcntl::FcntlArg::F_OFD_SETLK(&describe_whole_file_lock())).unwrap();
    }

    #[test]
    fn query_reports_a_lock_without_taking_or_releasing_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(query_lock_holder(file.path()).unwrap(), None);
        take_ownerless_lock(file.as_file());
        for _ in 0..2 {
            assert_eq!(query_lock_holder(file.path()).unwrap(), Some(0));
        }
        assert!(query_lock_holder(&file.path().with_extension("missing")).is_err());
    }
}

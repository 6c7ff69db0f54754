//! Detects whether a state directory is a copy. Its lock file records its own inode and creation time,
//! which copying does not preserve.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::platform::fs;

/// Whether a state directory was copied, and how far its recovery has progressed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum CopyStatus {
    /// The lock file has no marker, as in format 1.
    Unmarked,
    /// A copy whose index was copied with it, and may be inconsistent.
    CopiedWithIndex,
    /// A copy whose index has been discarded, but whose other files may still be inconsistent.
    #[strum(serialize = "copied")]
    RecoveryPending,
    /// The original directory, or a copy whose recovery is complete.
    #[strum(serialize = "settled")]
    Consistent,
}

impl CopyStatus {
    /// Reads the status from the marker in the file at `lock_path`.
    pub fn read(lock_path: &Path) -> Self {
        let read = || {
            let file = fs::open(lock_path)?;
            let text = io::read_to_string(&file)?;
            let identity = read_file_identity(&file)?;
            for status in [Self::Consistent, Self::RecoveryPending] {
                if text == status.format_marker(&identity) {
                    return Ok(status);
                }
            }
            io::Result::Ok(if text.is_empty() { Self::Unmarked } else { Self::CopiedWithIndex })
        };
        read().unwrap_or(Self::Unmarked)
    }

    pub fn needs_recovery(self) -> bool {
        matches!(self, Self::CopiedWithIndex | Self::RecoveryPending)
    }

    /// Writes this status as the marker in the file at `lock_path`.
    pub fn write(self, lock_path: &Path) -> io::Result<()> {
        let file = fs::open_with(File::options().write(true), lock_path)?;
        let line = self.format_marker(&read_file_identity(&file)?);
        file.write_all_at(line.as_bytes(), 0)?;
        file.set_len(line.len() as u64)
    }

    fn format_marker(self, identity: &str) -> String {
        format!("{identity} {self}\n")
    }
}

/// Returns the inode number and creation time of `file` as a string.
fn read_file_identity(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    let creation_time = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(format!("{} {}", metadata.ino(), creation_time.unwrap_or_default().as_nanos()))
}

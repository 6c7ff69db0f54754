//! Writes an export to its destination atomically, with private permissions.

use std::fs::{File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::OutputError;
use crate::config::ArchiveConfig;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::platform::fs;

/// Atomically replaces the file at `path` with what `write` produces. A pipe or a device is written to
/// directly. Refuses a file inside the state directory or an agent's directory.
pub fn write_file<T>(
    config: &ArchiveConfig,
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T, OutputError>,
) -> Result<T> {
    let write_buffered = |file: &File| {
        let mut out = BufWriter::with_capacity(256 << 10, file);
        let result = write(&mut out).map_err(|error| error.with_path(path))?;
        out.flush().with_path(path)?;
        Ok::<_, ArchiveError>(result)
    };
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return write_buffered(&File::options().write(true).open(path).with_path(path)?);
    }
    let target = resolve_output_path(config, path)?;
    let staged = fs::create_staged_file(&target).with_path(path)?;
    let result = write_buffered(staged.as_file())?;
    fs::commit_staged_file(staged, &target).with_path(path)?;
    Ok(result)
}

/// Builds a directory with `populate`, then swaps it in at `path`. The caller must check that any existing
/// directory there may be deleted.
pub(super) fn write_directory(
    config: &ArchiveConfig,
    path: &Path,
    populate: impl FnOnce(&Path) -> Result<(), OutputError>,
) -> Result<()> {
    let target = resolve_output_path(config, path)?;
    let parent = fs::get_parent_dir(&target);
    fs::create_dir(parent).with_path(path)?;
    let mut staging = tempfile::Builder::new();
    let staging = staging.prefix(fs::STAGED_PREFIX).permissions(Permissions::from_mode(0o700));
    let staging = staging.tempdir_in(parent).with_path(path)?;
    let new_path = staging.path().join("new");
    let backup_path = staging.path().join("old");
    populate(&new_path).map_err(|error| error.with_path(path))?;
    fs::ignore_not_found(std::fs::rename(&target, &backup_path)).with_path(path)?;
    std::fs::rename(&new_path, &target)
        .inspect_err(|_| drop(std::fs::rename(&backup_path, &target)))
        .with_path(path)
}

/// Resolves `path`, and fails if it is inside the state directory or an agent's directory, so that a mistyped
/// `-o` cannot overwrite the log or a transcript.
fn resolve_output_path(config: &ArchiveConfig, path: &Path) -> Result<PathBuf> {
    let target = fs::resolve_path(path);
    let mut directories =
        config.agent_directories().map(|(_, directory)| directory).chain([config.state_dir.as_path()]);
    if let Some(directory) = directories.find(|directory| target.starts_with(fs::resolve_path(directory))) {
        return Err(ArchiveError::ProtectedDestination { path: path.into(), directory: directory.into() });
    }
    Ok(target)
}

impl OutputError {
    /// Converts to an [`ArchiveError`], attributing a write error to `path`.
    fn with_path(self, path: &Path) -> ArchiveError {
        match self {
            Self::Archive(error) => error,
            Self::Write(cause) => ArchiveError::Io { path: path.into(), cause },
        }
    }
}

//! Replaces one file of a worktree atomically, and only if it still has the expected content.
//!
//! The old file is renamed, not overwritten, and is compared once it has its temporary name. So a write by another
//! process is either detected or made to the new file.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::file::{DirectoryEntry, FileContent};
use crate::model::snapshot::is_symlink_mode;
use crate::platform::fs;
use crate::util::relative_path::RelPath;

/// The permissions that are restored. A set-user-ID bit would apply to whoever runs `undo`.
const PERMISSION_BITS: u32 = 0o777;

/// The change of one path. `None` is no file.
pub struct Replacement<'a> {
    pub path: &'a RelPath,
    pub expected: Option<&'a FileContent>,
    pub new: Option<&'a FileContent>,
    /// The name of the temporary file, in the directory of `path`.
    pub temporary_name: String,
}

impl Replacement<'_> {
    /// Applies it below `root`. On failure, the path has the content that it had.
    pub fn apply(&self, root: &Path) -> io::Result<()> {
        let entry = DirectoryEntry::open(root, self.path, self.new.is_some())?;
        let temporary_name = OsStr::new(&self.temporary_name);
        if let Some(new) = self.new {
            create_file(&entry, temporary_name, new)?;
        }
        let result = self.move_into_place(&entry, temporary_name);
        self.remove_temporary_file_in(&entry)?;
        result
    }

    /// Removes the temporary file that a killed `apply` left, unless it has content that exists nowhere else.
    pub fn remove_temporary_file(&self, root: &Path) -> io::Result<()> {
        self.remove_temporary_file_in(&DirectoryEntry::open(root, self.path, false)?)
    }

    fn remove_temporary_file_in(&self, entry: &DirectoryEntry) -> io::Result<()> {
        let Some(content) = entry.read_sibling(self.temporary_name.as_ref())? else { return Ok(()) };
        let is_partly_written = self.new.is_some_and(|new| new.bytes.starts_with(&content.bytes));
        if !is_partly_written && self.expected.is_none_or(|expected| expected.bytes != content.bytes) {
            let message =
                format!("another process wrote to it, and that content is in {}", self.temporary_name);
            return Err(io::Error::other(message));
        }
        Ok(rustix::fs::unlinkat(&entry.directory, &self.temporary_name, AtFlags::empty())?)
    }

    fn move_into_place(&self, entry: &DirectoryEntry, temporary_name: &OsStr) -> io::Result<()> {
        let rename = |from: &OsStr, to: &OsStr, flags| {
            match rustix::fs::renameat_with(&entry.directory, from, &entry.directory, to, flags) {
                // Network file systems lack these flags. There, only the comparison before the rename applies.
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                    rustix::fs::renameat(&entry.directory, from, &entry.directory, to).map(|()| false)
                }
                result => result.map(|()| true),
            }
        };
        let require_expected = |name: &OsStr| {
            if entry.read_sibling(name)?.as_ref() == self.expected {
                Ok(())
            } else {
                Err(io::Error::other("it has changed since the plan was made"))
            }
        };
        require_expected(&entry.name)?;
        let (from, to, flags) = match (self.expected, self.new) {
            (None, _) => return Ok(rename(temporary_name, &entry.name, RenameFlags::NOREPLACE).map(drop)?),
            (Some(_), Some(_)) => (temporary_name, &*entry.name, RenameFlags::EXCHANGE),
            (Some(_), None) => (&*entry.name, temporary_name, RenameFlags::NOREPLACE),
        };
        if !rename(from, to, flags)? {
            return Ok(());
        }
        let result = require_expected(temporary_name);
        if result.is_err() {
            rename(temporary_name, &entry.name, flags)?;
        }
        result
    }
}

/// Creates the file or symlink `name` beside `entry`, and flushes it. Removes it again if that fails.
fn create_file(entry: &DirectoryEntry, name: &OsStr, content: &FileContent) -> io::Result<()> {
    if is_symlink_mode(content.mode) {
        return Ok(rustix::fs::symlinkat(OsStr::from_bytes(&content.bytes), &entry.directory, name)?);
    }
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(&entry.directory, name, flags, Mode::RUSR | Mode::WUSR)?);
    let result = file
        .write_all(&content.bytes)
        .and_then(|()| file.set_permissions(Permissions::from_mode(content.mode & PERMISSION_BITS)))
        .and_then(|()| fs::sync_file(&file));
    if result.is_err() {
        let _ = rustix::fs::unlinkat(&entry.directory, name, AtFlags::empty());
    }
    result
}

/// Creates the directory `path` below `root` with `permissions`, unless something has that name. Its owner can
/// always add files to it.
pub fn create_directory(root: &Path, path: &RelPath, permissions: u32) -> io::Result<()> {
    let entry = DirectoryEntry::open(root, path, true)?;
    let mode = Mode::from_raw_mode((permissions & PERMISSION_BITS) as _) | Mode::RWXU;
    match rustix::fs::mkdirat(&entry.directory, &entry.name, mode) {
        Err(Errno::EXIST) => Ok(()),
        result => Ok(result?),
    }
}

/// Removes the directory `path` below `root`, if it is empty.
pub fn remove_empty_directory(root: &Path, path: &RelPath) {
    if let Ok(entry) = DirectoryEntry::open(root, path, false) {
        let _ = rustix::fs::unlinkat(&entry.directory, &entry.name, AtFlags::REMOVEDIR);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_that_changed_after_the_plan_is_kept() {
        let root = tempfile::tempdir().unwrap();
        let build_content = |text: &str| FileContent { mode: 0o100_644, bytes: text.into() };
        let (planned, restored) = (build_content("planned"), build_content("restored"));
        std::fs::write(root.path().join("a"), "typed meanwhile").unwrap();
        for (expected, new) in
            [(Some(&planned), Some(&restored)), (Some(&planned), None), (None, Some(&restored))]
        {
            let replacement =
                Replacement { path: &"a".into(), expected, new, temporary_name: "temporary".into() };
            assert!(replacement.apply(root.path()).is_err());
            assert_eq!(std::fs::read_to_string(root.path().join("a")).unwrap(), "typed meanwhile");
            assert_eq!(fs::iter_dir_entries(root.path()).count(), 1);
        }
    }
}

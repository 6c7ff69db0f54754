//! Finds the conflict copies that a sync tool makes when two machines write to one state directory.
//!
//! A conflict copy of a transcript is an ordinary file of the mirror. This module covers the files that
//! have fixed names, whose conflict copies nothing else would read.

use std::path::{Path, PathBuf};

use super::host_dir::{FORGOTTEN_FILE, HostDir, LOG_FILE, MANIFEST_FILE};
use super::scrub::list_history_paths;
use super::versions::RECENT_VERSIONS_FILE;
use crate::platform::fs;
use crate::util::relative_path::RelPath;

/// A file that a sync tool has renamed because another machine changed it too.
#[derive(Clone, Debug)]
pub struct ConflictCopy {
    pub file: PathBuf,
    pub original: OriginalFile,
}

impl ConflictCopy {
    /// The path of the file relative to `state_dir`.
    pub fn get_path(&self, state_dir: &Path) -> RelPath {
        RelPath(self.file.strip_prefix(state_dir).unwrap_or(&self.file).to_string_lossy().into())
    }
}

/// The file that a [`ConflictCopy`] is a copy of.
#[derive(Clone, Debug, PartialEq)]
pub enum OriginalFile {
    /// The append-only file with this name in the host's directory.
    AppendOnly(&'static str),
    Manifest,
    /// The copy of this path.
    Mirrored(RelPath),
    /// A version of this path.
    Version(RelPath),
    /// The index or a working file, which holds no data of its own.
    Derived,
}

/// Lists the conflict copies of the fixed-name files of `host_dir`, sorted by path.
pub fn list_conflict_copies(host_dir: &HostDir) -> Vec<ConflictCopy> {
    let mut copies = Vec::new();
    for (file, name) in list_files(&host_dir.root) {
        let original = if let Some(log) =
            [LOG_FILE, FORGOTTEN_FILE].into_iter().find(|log| is_conflict_name(&name, log))
        {
            OriginalFile::AppendOnly(log)
        } else if is_conflict_name(&name, MANIFEST_FILE) {
            OriginalFile::Manifest
        } else if has_conflict_marker(&name) && DERIVED_STEMS.iter().any(|stem| name.starts_with(stem)) {
            OriginalFile::Derived
        } else {
            continue;
        };
        copies.push(ConflictCopy { file, original });
    }
    for (file, name) in list_files(fs::get_parent_dir(&host_dir.root.join(RECENT_VERSIONS_FILE))) {
        if has_conflict_marker(&name) {
            copies.push(ConflictCopy { file, original: OriginalFile::Derived });
        }
    }
    for path in list_history_paths() {
        let copy = host_dir.get_copy_path(&path);
        let original_name = copy.file_name().unwrap_or_default().to_string_lossy();
        for (file, name) in list_files(fs::get_parent_dir(&copy)) {
            if is_conflict_name(&name, &original_name) {
                copies.push(ConflictCopy { file, original: OriginalFile::Mirrored(path.clone()) });
            }
        }
    }
    for (listed, _) in host_dir.list_version_files().files {
        let Some((path, name)) = listed.as_str().rsplit_once('/') else { continue };
        let number = name.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
        if is_conflict_name(name, &format!("{number}.version")) {
            let file = listed.resolve_under(&host_dir.get_versions_root());
            copies.push(ConflictCopy { file, original: OriginalFile::Version(path.into()) });
        }
    }
    copies.sort_by(|a, b| a.file.cmp(&b.file));
    copies
}

/// The name prefixes of the index and the working files.
const DERIVED_STEMS: [&str; 7] = ["index", "ingest", "queue", "origin", "hook", "codex-hooks", "announced"];

/// Iterates over the path and name of each regular file in `directory`.
fn list_files(directory: &Path) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    let files =
        fs::iter_dir_entries(directory).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))
}

fn has_conflict_marker(name: &str) -> bool {
    name.to_ascii_lowercase().contains("conflict")
}

/// Whether `name` is what a sync tool calls a second copy of `original`, plain or compressed.
fn is_conflict_name(name: &str, original: &str) -> bool {
    let Some((stem, extension)) = original.rsplit_once('.') else { return false };
    let Some((infix, _)) = name.strip_prefix(stem).and_then(|rest| rest.split_once(&format!(".{extension}")))
    else {
        return false;
    };
    // iCloud and Google Drive insert a space and a number; OneDrive inserts a hyphen and the machine's name.
    has_conflict_marker(name) || infix.starts_with([' ', '-'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recognizes_conflict_names_of_common_sync_tools() {
        for name in [
            "history.sync-conflict-20270101-120000-ABCDEFG.jsonl",
            "history.jsonl.sync-conflict-20270101-120000-ABCDEFG.zst",
            "history (laptop's conflicted copy 2027-01-01).jsonl",
            "history 2.jsonl",
            "history (1).jsonl",
            "history-LAPTOP.jsonl",
            "history.jsonl.conflict1",
        ] {
            assert!(is_conflict_name(name, "history.jsonl"), "{name}");
        }
        for name in ["history.jsonl", "history.jsonl.zst", "history.jsonl.bak", "conflict.jsonl"] {
            assert!(!is_conflict_name(name, "history.jsonl"), "{name}");
        }
    }
}

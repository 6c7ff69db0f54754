//! Searches the archive's files for removed values. Changes nothing.

use std::path::Path;

use rayon::prelude::*;
use walkdir::WalkDir;

use super::stored_file::{Form, StoredFile};
use crate::error::{IoResultExt, Result};
use crate::event_log::writer::FAILURE_LOG;
use crate::ingest::forgetting::purge::StoredPathSet;
use crate::platform::fs;
use crate::storage::conflicts::{OriginalFile, list_conflict_copies};
use crate::storage::host_dir::{BRIEFS_DIR, HOSTS_DIR, HostDir, LOG_FILE, get_relative_pane_path};
use crate::storage::removal::{Removals, Scan};
use crate::storage::state_dir::StateDir;
use crate::util::relative_path::RelPath;
use crate::workspace::pending::PENDING_DIRECTORY;

/// A file that has or had a removed value, with the scan of each of its states.
pub struct Finding {
    pub file: StoredFile,
    pub scans: Vec<Scan>,
}

impl Finding {
    pub fn has_values(&self) -> bool {
        self.scans.iter().any(Scan::has_values)
    }
}

/// Scans the files that have changed since `since_ns`, or all files if one of them reveals a value. Fails on a
/// file that cannot be read, since it may have a value.
pub fn search_archive(state: &StateDir, removals: &Removals, mut since_ns: i64) -> Result<Vec<Finding>> {
    let mut files = Vec::new();
    for host_dir in state.list_host_dirs().iter().filter(|host_dir| host_dir.root.is_dir()) {
        files.extend(list_stored_files(host_dir)?);
    }
    let scan_file = |file: &StoredFile| {
        let scans = file.scan(removals).with_path(&file.get_location())?;
        let has_positions = scans.iter().any(|scan| !scan.positions.is_empty());
        Ok(has_positions.then(|| Finding { file: file.clone(), scans }))
    };
    loop {
        let changed_files = files.par_iter().filter(|file| file.get_change_time() >= since_ns);
        let findings = changed_files.map(scan_file).filter_map(Result::transpose).collect::<Result<_>>()?;
        if !removals.take_late_value() {
            return Ok(findings);
        }
        since_ns = 0;
    }
}

/// Lists every file of `host_dir` that can have text of a session, other than the index and `recent/versions`.
/// A file's copy is listed after its conflict copies.
fn list_stored_files(host_dir: &HostDir) -> Result<Vec<StoredFile>> {
    let mut files = Vec::new();
    let mut add_file = |path: RelPath, other_location| {
        files.push(StoredFile { host_dir: host_dir.clone(), path, other_location });
    };
    for copy in list_conflict_copies(host_dir) {
        match copy.original {
            OriginalFile::AppendOnly(name) => add_file(name.into(), Some((copy.file, Form::Copy))),
            OriginalFile::Mirrored(path) => add_file(path, Some((copy.file, Form::Copy))),
            OriginalFile::Version(path) => add_file(path, Some((copy.file, Form::DetachedVersion))),
            OriginalFile::Manifest | OriginalFile::Derived => {}
        }
    }
    let entries = WalkDir::new(&host_dir.root).into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() != 1 || entry.file_name() != HOSTS_DIR);
    for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
        let location = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(fs::STAGED_PREFIX.as_bytes())
            || location.starts_with(host_dir.root.join(BRIEFS_DIR))
        {
            add_file(to_relative_path(location, &host_dir.root), Some((location.into(), Form::Disposable)));
        } else if location.starts_with(host_dir.get_inbox_dir()) {
            add_file(
                to_relative_path(location, &host_dir.get_inbox_dir()),
                Some((location.into(), Form::Copy)),
            );
        } else if location.starts_with(host_dir.root.join(PENDING_DIRECTORY)) {
            let path = RelPath::for_snapshot_file(PENDING_DIRECTORY, &entry.file_name().to_string_lossy());
            add_file(path, Some((location.into(), Form::Copy)));
        } else if location == host_dir.root.join(FAILURE_LOG) {
            add_file(FAILURE_LOG.into(), Some((location.into(), Form::Copy)));
        }
    }
    let StoredPathSet(mut paths) = StoredPathSet::from_host_dir(host_dir)?;
    paths.insert(LOG_FILE.into());
    paths.extend(host_dir.iter_pane_session_ids().map(|id| get_relative_pane_path(&id)));
    for path in paths {
        add_file(path, None);
    }
    Ok(files)
}

fn to_relative_path(location: &Path, root: &Path) -> RelPath {
    let names = location.strip_prefix(root).unwrap_or(location).iter();
    names.fold(RelPath::from(""), |path, name| path.join_name(name))
}

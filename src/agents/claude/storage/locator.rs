//! Finds Claude Code's transcripts by conversation id.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::layout::ArchivePaths;
use crate::agents::traits::TranscriptLocator;
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::util::relative_path::is_safe_file_name;

/// A locator probes each project directory for this many ids, and then lists every transcript once.
const MAX_PROBED_IDS: usize = 4;

/// Finds transcripts by id under a Claude Code directory or a mirror.
pub struct ProjectLocator {
    paths: ArchivePaths,
    /// Whether a compressed copy counts as its transcript. Claude Code cannot read one.
    is_mirror: bool,
    path_by_id: OnceLock<HashMap<String, PathBuf>>,
    search_count: AtomicUsize,
}

impl ProjectLocator {
    pub fn new(root: &Path, is_mirror: bool) -> Self {
        Self {
            paths: ArchivePaths::new(root),
            is_mirror,
            path_by_id: OnceLock::new(),
            search_count: AtomicUsize::new(0),
        }
    }

    /// Finds the most recently modified transcript of `id` in any project, without listing the projects' files.
    fn probe_projects(&self, id: &str) -> Option<PathBuf> {
        let paths = fs::iter_dir_entries(&self.paths.projects())
            .map(|project| project.path().join(format!("{id}.jsonl")));
        let exists = |path: &PathBuf| {
            path.symlink_metadata().is_ok()
                || self.is_mirror && RandomAccessReader::find_on_disk(path).is_some()
        };
        paths.filter(exists).min_by_key(|path| std::cmp::Reverse(get_mtime(path)))
    }

    /// Maps each conversation id to its most recently modified transcript in any project.
    fn scan_projects(&self) -> HashMap<String, PathBuf> {
        let iter_children = |directory: PathBuf| fs::iter_dir_entries(&directory).map(|entry| entry.path());
        let mut path_by_id: HashMap<String, PathBuf> = HashMap::new();
        for path in iter_children(self.paths.projects()).flat_map(iter_children) {
            let path = if self.is_mirror { compression::get_original_path(path) } else { path };
            let Some(id) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl")) else {
                continue;
            };
            if path_by_id.get(id).is_none_or(|other| get_mtime(other) < get_mtime(&path)) {
                path_by_id.insert(id.into(), path);
            }
        }
        path_by_id
    }
}

impl TranscriptLocator for ProjectLocator {
    /// Checks the project directory of `cwd` first, then all projects, since transcripts can be moved.
    fn find_transcript(&self, id: &str, cwd: Option<&str>) -> Option<PathBuf> {
        if let Some(expected) = cwd.and_then(|cwd| self.paths.transcript(cwd, id))
            && expected.is_file()
        {
            return Some(expected);
        }
        if !is_safe_file_name(id) {
            return None;
        }
        if self.search_count.fetch_add(1, Ordering::Relaxed) < MAX_PROBED_IDS {
            return self.probe_projects(id);
        }
        self.path_by_id.get_or_init(|| self.scan_projects()).get(id).cloned()
    }
}

fn get_mtime(path: &Path) -> Option<std::time::SystemTime> {
    RandomAccessReader::find_on_disk(path)?.metadata().ok()?.modified().ok()
}

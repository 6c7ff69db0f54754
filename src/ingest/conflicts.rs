//! Merges the content of sync conflict copies into the archive. Only `check --repair` removes one.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use super::ArchiveWriter;
use crate::error::{IoResultExt, Result};
use crate::platform::jsonl::{LineReader, read_records};
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::storage::conflicts::{ConflictCopy, OriginalFile, list_conflict_copies};
use crate::storage::host_dir::HostDir;
use crate::storage::listing::Failure;
use crate::storage::mirror::Mirror;
use crate::storage::plan::ArchivedFile;
use crate::storage::scrub::open_scrubbed;
use crate::storage::versions::Generations;
use crate::util::relative_path::RelPath;

/// What to do about conflict copies, for messages.
pub const CONFLICT_ADVICE: &str = "two machines write to this state directory through a sync tool; give each \
    its own, and combine them with `ingest --from`";

#[derive(Default)]
pub struct MergeResult {
    /// The conflict copies whose content is now in the archive.
    pub merged: Vec<ConflictCopy>,
    pub failures: Vec<Failure>,
}

impl ArchiveWriter<'_> {
    /// Merges every conflict copy of `host_dir`. Adds a note if there is any.
    pub(crate) fn merge_conflict_copies(&self, host_dir: &HostDir, notes: &mut Vec<String>) -> MergeResult {
        let mut result = MergeResult::default();
        for copy in list_conflict_copies(host_dir) {
            match self.merge_conflict_copy(host_dir, &copy) {
                Ok(true) => result.merged.push(copy),
                Ok(false) => {}
                Err(error) => result.failures.push(Failure::new(&copy.get_path(self.state.path()), error)),
            }
        }
        if let Some(first) = result.merged.first() {
            let note = format!("merged the conflict copy {}: {CONFLICT_ADVICE}", first.file.display());
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        result
    }

    /// Removes the conflict copies of `host_dir` whose content is in the archive.
    pub(crate) fn remove_conflict_copies(&self, host_dir: &HostDir) -> Result<()> {
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        for ConflictCopy { file, original } in self.merge_conflict_copies(host_dir, &mut Vec::new()).merged {
            if original == OriginalFile::Manifest {
                let mut lines: Vec<ArchivedFile> = read_records(&file).with_path(&file)?;
                let mut seen_paths = HashSet::new();
                lines.reverse();
                lines.retain(|line| seen_paths.insert(line.path.clone()));
                Mirror::new(host_dir, &forgotten).record_lost_states(lines)?;
            }
            std::fs::remove_file(&file).with_path(&file)?;
        }
        Ok(())
    }

    /// Merges the content of one conflict copy into the archive. Returns `false` for a version whose
    /// successor has not been synced yet, and for a damaged compressed file.
    fn merge_conflict_copy(
        &self,
        host_dir: &HostDir,
        ConflictCopy { file, original }: &ConflictCopy,
    ) -> Result<bool> {
        let (path, content) = match original {
            OriginalFile::Manifest | OriginalFile::Derived => return Ok(true),
            OriginalFile::AppendOnly(name) => {
                append_missing_lines(file, &host_dir.root.join(name)).with_path(file)?;
                return Ok(true);
            }
            OriginalFile::Mirrored(path) => (path, open_conflict_copy(file).with_path(file)?),
            OriginalFile::Version(path) => {
                (path, Generations::load(host_dir, path).with_path(file)?.read_detached_version(file))
            }
        };
        match content {
            Some(content) => self.add_missing_state(host_dir, path, content).map(|()| true),
            None => Ok(false),
        }
    }

    /// Archives `content` as a version of `path`, or as its copy if there is none, unless it is already
    /// archived.
    fn add_missing_state(
        &self,
        host_dir: &HostDir,
        path: &RelPath,
        content: RandomAccessReader,
    ) -> Result<()> {
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let copy = host_dir.get_copy_path(path);
        let recorded = self.index.find_archived_file(&host_dir.host, path)?;
        let add = || {
            let content = open_scrubbed(path, content, &forgotten, &host_dir.root)?;
            let content = host_dir.exclude_removed_values(path, content)?;
            if Generations::load(host_dir, path)?.contains(&content)? {
                return Ok(());
            }
            if RandomAccessReader::find_on_disk(&copy).is_none() {
                return fs::write_atomically(&copy, content.read_from(0));
            }
            Mirror::new(host_dir, &forgotten).insert_version(path, recorded.as_ref(), &content)
        };
        add().with_path(&copy)
    }
}

/// Opens the conflict copy of a mirrored file in either form. `None` if it is compressed and damaged.
fn open_conflict_copy(file: &Path) -> io::Result<Option<RandomAccessReader>> {
    if !compression::is_compressed(&fs::open(file)?)? {
        return RandomAccessReader::from_file(fs::open(file)?).map(Some);
    }
    if compression::has_valid_checksum(fs::open(file)?)? {
        compression::decompress_file(fs::open(file)?).map(Some)
    } else {
        Ok(None)
    }
}

/// Appends to `target` each line of `source` that it lacks.
fn append_missing_lines(source: &Path, target: &Path) -> io::Result<()> {
    let mut target_file = fs::open_to_append(target)?;
    let mut line_hashes = HashSet::new();
    let mut lines = LineReader::new(&target_file, 0.into());
    while lines.read_next_line(|line| line_hashes.extend(line.bytes.map(blake3::hash)))?.is_some() {}

    // The first newline closes a last line that a killed writer left unterminated.
    let mut missing_lines = b"\n".to_vec();
    let mut keep_if_missing = |line: &[u8]| {
        if !line.trim_ascii().is_empty() && line_hashes.insert(blake3::hash(line)) {
            missing_lines.extend([line, b"\n"].concat());
        }
    };
    let mut lines = LineReader::new(fs::open(source)?, 0.into());
    while lines.read_next_line(|line| line.bytes.map(&mut keep_if_missing))?.is_some() {}
    if missing_lines.len() > 1 {
        target_file.write_all(&missing_lines)?;
        fs::sync_all(&[target])?;
    }
    Ok(())
}

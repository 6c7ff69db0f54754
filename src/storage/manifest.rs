//! Reading `manifest.jsonl` without the index.

use std::collections::HashMap;
use std::io;

use super::host_dir::HostDir;
use super::plan::ArchivedFile;
use crate::platform::fs;
use crate::platform::jsonl::iter_records;
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;

/// Reads every parseable line of the manifest of `host_dir`, oldest first.
pub fn read_lines(host_dir: &HostDir) -> impl Iterator<Item = ArchivedFile> + use<> {
    fs::open(&host_dir.get_manifest_path()).into_iter().flat_map(iter_records::<ArchivedFile>).flatten()
}

/// Reads the last manifest line for each path of `host_dir`.
pub fn read_last_lines(host_dir: &HostDir) -> HashMap<RelPath, ArchivedFile> {
    read_lines(host_dir).map(|line| (line.path.clone(), line)).collect()
}

/// The longest recorded state of `path` that `content` starts with. A backup of a running archive can pair
/// a copy with a later manifest, and an earlier line then verifies the copy.
pub fn find_recorded_prefix(
    host_dir: &HostDir,
    path: &RelPath,
    content: &RandomAccessReader,
) -> io::Result<Option<ArchivedFile>> {
    let mut lines: Vec<ArchivedFile> =
        read_lines(host_dir).filter(|line| line.path == *path && line.source.len <= content.len).collect();
    lines.sort_by_key(|line| line.source.len);
    let mut hasher = blake3::Hasher::new();
    let mut longest = None;
    for line in lines {
        let hashed_len = hasher.count();
        hasher.update_reader(content.take(line.source.len).read_from(hashed_len))?;
        if hasher.finalize().to_hex()[..] == line.hash {
            longest = Some(line);
        }
    }
    Ok(longest)
}

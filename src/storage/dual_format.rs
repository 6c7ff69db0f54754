//! Decides which form is authoritative when a file exists both plain and compressed.
//!
//! The plain form normally is. But a backup that is restored over the archive, or a sync that deletes
//! nothing, can leave an old plain file beside a later compressed one.

use std::collections::HashMap;
use std::io;

use super::host_dir::HostDir;
use super::plan::ArchivedFile;
use super::versions::Generations;
use crate::platform::compression;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;

/// Lists the paths that exist both plain and compressed in `files`, which has on-disk names. Sorted.
pub fn list_dual_format_paths(
    files: &HashMap<RelPath, FileMetadata, impl std::hash::BuildHasher>,
) -> Vec<RelPath> {
    let plain_paths =
        files.keys().filter_map(|path| path.as_str().strip_suffix(compression::COMPRESSED_SUFFIX));
    let mut paths: Vec<RelPath> =
        plain_paths.map(RelPath::from).filter(|path| files.contains_key(path)).collect();
    paths.sort();
    paths
}

/// Whether the compressed form of `path` may be later than the plain one. Reads no content.
pub fn may_supersede_plain(
    host_dir: &HostDir,
    path: &RelPath,
    recorded: Option<&ArchivedFile>,
) -> io::Result<bool> {
    let copy = host_dir.get_copy_path(path);
    let Some((_, header)) = compression::open_compressed(&copy)? else { return Ok(false) };
    let plain_len = copy.metadata()?.len();
    let Some(recorded) = recorded else { return Ok(true) };
    Ok(header.len > plain_len
        || plain_len != recorded.source.len
        || host_dir.count_versions(path)? != recorded.versions as usize)
}

/// Returns the content of the compressed form of `path` if it supersedes the plain form.
pub fn find_superseding_compressed(
    host_dir: &HostDir,
    path: &RelPath,
    recorded: Option<&ArchivedFile>,
) -> io::Result<Option<RandomAccessReader>> {
    let copy = host_dir.get_copy_path(path);
    let Some((file, header)) = compression::open_compressed(&copy)?.filter(|_| copy.is_file()) else {
        return Ok(None);
    };
    let plain = RandomAccessReader::from_file(fs::open(&copy)?)?;
    let compressed = compression::decompress_file(file)?;
    let compressed_hash = compressed.compute_hash()?;
    let is_recorded_state = recorded.is_some_and(|recorded| recorded.hash == compressed_hash);
    let is_compressed_intact = is_recorded_state || header.hash.to_hex()[..] == compressed_hash;
    if !is_compressed_intact || plain.has_prefix_hash(compressed.len, &compressed_hash) {
        return Ok(None);
    }
    let generations = Generations::load(host_dir, path)?;
    if is_recorded_state
        && recorded.is_some_and(|recorded| generations.get_current_generation() <= recorded.versions as usize)
    {
        return Ok(Some(compressed));
    }
    let last_version = generations.get_current_generation().checked_sub(1);
    let versions_match_plain = last_version.is_none_or(|last| generations.is_version_intact(last));
    let compressed_chain = generations.clone().with_copy(compressed.clone());
    let versions_match_compressed = last_version.is_none_or(|last| compressed_chain.is_version_intact(last));
    let is_later = match (versions_match_plain, versions_match_compressed) {
        (true, false) => false,
        (false, true) => true,
        // A rewrite keeps the old content as a version, so content that no version has is the later state.
        _ => {
            generations.find_state(compressed.len, &compressed_hash).is_none()
                && compressed_chain.contains(&plain)?
        }
    };
    Ok(is_later.then_some(compressed))
}

/// Returns the content of the compressed form if that has the bytes of `recorded` and the plain form lacks
/// them.
pub fn find_intact_compressed(
    host_dir: &HostDir,
    recorded: &ArchivedFile,
) -> io::Result<Option<RandomAccessReader>> {
    match compression::open_compressed(&host_dir.get_copy_path(&recorded.path))? {
        Some((_, header)) if header.hash.to_hex()[..] == recorded.hash => {
            find_superseding_compressed(host_dir, &recorded.path, Some(recorded))
        }
        _ => Ok(None),
    }
}

//! Decides which states of one host's files the archive lacks, and stages them.

use std::collections::HashSet;

use super::catalog::Catalog;
use super::error::Result;
use super::history::{FileHistory, Node, build_histories};
use super::host::StoreHost;
use super::import::{HostImport, StagingDirectory};
use super::object::is_known_path;
use super::spool::Spool;
use crate::error::IoResultExt;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::mirror::ManifestLines;
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;

/// Each state is staged whole, however little it changes. Past this total, a file's further states are deferred.
const MAX_STAGED_BYTES: u64 = 32 << 20;

pub struct StateStager<'a> {
    host: &'a StoreHost,
    spool: &'a Spool<'a>,
    staging: &'a StagingDirectory,
    pub import: HostImport,
    /// The files whose new chunks may have data that was removed here.
    pub unchecked_paths: HashSet<RelPath>,
    /// How many states can be staged only after `import` has been imported.
    pub deferred_count: usize,
}

impl<'a> StateStager<'a> {
    pub fn new(host: &'a StoreHost, spool: &'a Spool<'a>, staging: &'a StagingDirectory) -> Self {
        let import = HostImport::new(host);
        Self { host, spool, staging, import, unchecked_paths: HashSet::new(), deferred_count: 0 }
    }

    /// Stages what `archived_files` lack, and records in `catalog` the hash of each state that it reassembles.
    pub fn stage_files(&mut self, catalog: &mut Catalog, archived_files: &ManifestLines) -> Result<()> {
        for (path, history) in build_histories(catalog.iter_host(&self.host.name)) {
            for (node, hash) in self.stage_states(&path, &history, archived_files.get(&path))? {
                catalog.set_file_hash(&node.locations, hash);
            }
        }
        Ok(())
    }

    /// Stages the states of `path` that the archive lacks. Returns each node whose hash is now known, and with
    /// `None` each that is deferred.
    fn stage_states<'h>(
        &mut self,
        path: &RelPath,
        history: &'h FileHistory,
        archived: Option<&ArchivedFile>,
    ) -> Result<Vec<(&'h Node, Option<String>)>> {
        let host = self.host;
        let mut hashes = Vec::new();
        let is_forgotten = host.has_forgotten_path(path);
        let has_gap = history.nodes.iter().any(|node| !node.is_connected);
        if is_forgotten || has_gap && host.may_have_removed_data(path) {
            self.unchecked_paths.insert(path.clone());
        }
        let mut states = history.list_states();
        states.retain(|node| !node.is_own);
        let Some(&last) = states.last().filter(|_| !is_forgotten && is_known_path(path)) else {
            return Ok(hashes);
        };
        let has_new_state = states.iter().any(|node| node.file_hash.is_none());
        if !has_new_state
            && let Some(hash) = &last.file_hash
            && (archived.is_some_and(|archived| archived.hash == *hash)
                || host.find_state(path, last.chunk.end(), hash).is_some())
        {
            return Ok(hashes);
        }

        // If the archive has lost the last state, it may have lost any.
        let checks_all_states = !has_new_state || archived.is_none();
        let mut has_staged = false;
        for node in states {
            let is_last = std::ptr::eq(node, last);
            if !(checks_all_states || node.file_hash.is_none() || is_last && has_staged) {
                continue;
            }
            if has_staged && self.staging.get_staged_len() > MAX_STAGED_BYTES {
                self.deferred_count += 1;
                self.unchecked_paths.insert(path.clone());
                hashes.push((node, None));
                continue;
            }
            let Some((content, hash)) = self.reassemble_state(path, history, node)? else { continue };
            // A file can return to an earlier state, but another store can also be behind this archive.
            let is_reverted = archived.is_some_and(|archived| {
                archived.hash != hash && archived.source.mtime_ns <= node.chunk.mtime_ns
            });
            if is_last && (has_staged || is_reverted) || host.find_state(path, content.len, &hash).is_none() {
                self.import.add_state(path, self.staging.stage_file(path, &content, node.chunk.mtime_ns)?);
                has_staged = true;
            }
            hashes.push((node, Some(hash)));
        }
        Ok(hashes)
    }

    /// Returns the result of `node` without what was removed here, and its hash. Returns `None` if it is
    /// unavailable or forgotten.
    fn reassemble_state(
        &mut self,
        path: &RelPath,
        history: &FileHistory,
        node: &Node,
    ) -> Result<Option<(RandomAccessReader, String)>> {
        let host = self.host;
        let mut ancestors = history.iter_ancestors(node);
        let base = ancestors.find_map(|(ancestor, _)| Some((ancestor, ancestor.file_hash.as_ref()?)));
        let base = base.and_then(|(ancestor, hash)| {
            Some((ancestor, host.find_state(path, ancestor.chunk.end(), hash)?))
        });
        let stored = self.spool.assemble(history, node, base, 0)?;
        let Some(stored) = stored.filter(|stored| !host.has_forgotten_owner(path, stored)) else {
            self.unchecked_paths.insert(path.clone());
            return Ok(None);
        };
        let directory = &self.staging.state_dir;
        let content = host.scrub(path, stored.clone(), directory).with_path(directory)?;
        let hash = content.compute_hash().with_path(directory)?;
        let may_differ = !host.removal_fingerprint.is_empty() || host.get_target().0.removals.is_some();
        if may_differ && stored.compute_hash().with_path(directory)? != hash {
            self.unchecked_paths.insert(path.clone());
        }
        Ok(Some((content, hash)))
    }
}

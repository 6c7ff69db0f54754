//! Makes versions readable again, and adds recovered states, without discarding any byte.
//!
//! A version refers to bytes of its successor. A backup, a restored backup or a sync tool can pair it with
//! another successor. A version whose content is found elsewhere is rewritten to be self-contained.

use std::io;

use super::{Generations, VersionHeader};
use crate::platform::fs;
use crate::platform::random_access::RandomAccessReader;

/// How many later generations are tried as the successor of a version, in addition to the copy.
const MAX_SUCCESSOR_CANDIDATES: usize = 8;

impl Generations {
    /// Rewrites each damaged version whose content can be found. Returns whether any was rewritten.
    pub fn repair_versions(&mut self) -> io::Result<bool> {
        let mut has_repaired = false;
        for generation in (0..self.get_current_generation()).rev() {
            let VersionHeader { len, hash, .. } = self.versions[generation].clone();
            if hash.is_empty() || self.has_hash(generation, &hash) {
                continue;
            }
            if let Some(content) = self.read_with_other_successor(generation) {
                self.make_self_contained(generation, &content)?;
                has_repaired = true;
            } else if let Some(content) = self.find_state(len, &hash) {
                self.quarantine_own_bytes(generation)?;
                self.make_self_contained(generation, &content)?;
                has_repaired = true;
            }
        }
        Ok(has_repaired)
    }

    /// Adds `content` as the last version, and leaves the copy as it is.
    pub fn insert_version(&mut self, content: &RandomAccessReader) -> io::Result<()> {
        // The present last version is about to get `content` as its successor.
        if let Some(last) = self.get_current_generation().checked_sub(1)
            && self.is_version_intact(last)
        {
            self.make_self_contained(last, &self.open(last)?)?;
        }
        self.append_version(content, content.compute_hash()?, &self.open_copy()?, 0)
    }

    /// Rewrites each intact version so that it does not refer to its successor.
    pub fn detach_versions(&mut self) -> io::Result<()> {
        for generation in 0..self.get_current_generation() {
            if self.is_version_intact(generation) {
                self.make_self_contained(generation, &self.open(generation)?)?;
            }
        }
        Ok(())
    }

    /// Writes `version_file` as the version at `generation`, if that one is missing or its header is damaged.
    pub fn restore_version_file(
        &self,
        generation: usize,
        version_file: &RandomAccessReader,
    ) -> io::Result<()> {
        if self.versions.get(generation).is_some_and(|version| !version.hash.is_empty()) {
            return Ok(());
        }
        self.quarantine_own_bytes(generation)?;
        self.write_bytes_atomically(&self.get_version_path(generation), version_file.read_from(0))
    }

    /// The lines that only the version at `generation` stores, as far as they can be decoded.
    pub fn read_own_bytes(&self, generation: usize) -> io::Result<RandomAccessReader> {
        match fs::ignore_not_found(VersionHeader::salvage_own_bytes(&self.get_version_path(generation)))? {
            Some(own_bytes) => Ok(own_bytes),
            None => RandomAccessReader::from_stream(io::empty()),
        }
    }

    /// Quarantines the own bytes of the version at `generation`, unless some generation starts with them.
    fn quarantine_own_bytes(&self, generation: usize) -> io::Result<()> {
        let own_bytes = self.read_own_bytes(generation)?;
        if own_bytes.len == 0 || self.contains(&own_bytes)? {
            Ok(())
        } else {
            self.quarantine_content(&own_bytes)
        }
    }

    /// Returns the content of the version at `generation`, if it matches its hash with a later generation as
    /// its successor.
    fn read_with_other_successor(&self, generation: usize) -> Option<RandomAccessReader> {
        let later_versions = (generation + 2..self.get_current_generation()).take(MAX_SUCCESSOR_CANDIDATES);
        later_versions.chain([self.get_current_generation()]).find_map(|candidate| {
            let chain = self.with_first_versions(generation + 1).with_copy(self.open(candidate).ok()?);
            if chain.is_version_intact(generation) { chain.open(generation).ok() } else { None }
        })
    }

    /// Rewrites the version at `generation` to store all of `content`, with no reference to its successor.
    fn make_self_contained(&mut self, generation: usize, content: &RandomAccessReader) -> io::Result<()> {
        let version = VersionHeader {
            prefix_len: 0,
            suffix: Default::default(),
            shared: Vec::new(),
            ..self.versions[generation].clone()
        };
        self.write_version(generation, &version, content)?;
        self.versions[generation] = version;
        Ok(())
    }

    /// Reads a version file that is outside the chain, trying each generation as its successor.
    pub fn read_detached_version(&self, file: &std::path::Path) -> Option<RandomAccessReader> {
        let (version, _) = VersionHeader::open(file).ok()?;
        let own_bytes = VersionHeader::salvage_own_bytes(file).ok()?;
        (0..=self.get_current_generation()).rev().find_map(|candidate| {
            let successor = self.open(candidate).ok()?;
            let content = version.assemble(&own_bytes, &successor).ok()?;
            (content.compute_hash().ok()? == version.hash).then_some(content)
        })
    }
}

//! `recent/versions`: a second copy of each version's file, for a day.
//!
//! A backup that listed `versions/` before a rewrite, and reads the copy after it, misses the new version.
//! This file always exists, and its name sorts after `mirror/`, so a backup reads it after the copy.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::platform::fs;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::MAX_BACKUP_SECONDS;
use crate::storage::host_dir::HostDir;
use crate::util::json::to_ascii_json_line;
use crate::util::relative_path::RelPath;

pub const RECENT_VERSIONS_FILE: &str = "recent/versions";

/// The line of JSON that precedes each version file.
#[derive(Serialize, Deserialize)]
pub struct RecentVersionHeader {
    ts: f64,
    pub path: RelPath,
    pub generation: usize,
    len: u64,
}

/// The `recent/versions` file of one host.
pub struct RecentVersions(PathBuf);

impl RecentVersions {
    pub fn new(host_dir: &HostDir) -> Self {
        Self(host_dir.root.join(RECENT_VERSIONS_FILE))
    }

    /// Appends a copy of `version_file`, which is `generation` of `path`. `verified_len` caches the file's
    /// length when it last ended in a complete record, so that a series of calls reads it only once.
    pub fn append_version(
        &self,
        path: &RelPath,
        generation: usize,
        version_file: &Path,
        verified_len: &AtomicU64,
    ) -> io::Result<()> {
        let mut output = fs::open_to_append(&self.0)?;
        let bytes = RandomAccessReader::open(version_file)?;
        // Several files may be rewritten at once.
        output.lock()?;
        // A crash may have left an incomplete record.
        if output.metadata()?.len() != verified_len.load(Ordering::SeqCst) {
            output.set_len(self.read_records()?.1)?;
        }
        let header = RecentVersionHeader { ts: fs::now(), path: path.clone(), generation, len: bytes.len };
        write_record(&header, &bytes, &mut output)?;
        verified_len.store(output.metadata()?.len(), Ordering::SeqCst);
        Ok(())
    }

    /// Reads each header with the content of its version file, oldest first.
    pub fn read_versions(&self) -> io::Result<Vec<(RecentVersionHeader, RandomAccessReader)>> {
        Ok(self.read_records()?.0)
    }

    /// Removes the records older than `MAX_BACKUP_SECONDS`. Creates the file if it is missing.
    pub fn remove_expired(&self, host_dir: &HostDir) -> io::Result<()> {
        fs::open_to_append(&self.0)?;
        let (expired, kept): (Vec<_>, Vec<_>) = self
            .read_versions()?
            .into_iter()
            .partition(|(header, _)| fs::now() - header.ts > MAX_BACKUP_SECONDS);
        if expired.is_empty() {
            return Ok(());
        }
        let mut staged = fs::create_staged_file(&host_dir.get_staging_dir().join("recent"))?;
        for (header, bytes) in &kept {
            write_record(header, bytes, staged.as_file_mut())?;
        }
        fs::commit_staged_file(staged, &self.0)
    }

    pub fn clear(&self) -> io::Result<()> {
        let Some(file) = fs::ignore_not_found(fs::open_with(File::options().write(true), &self.0))? else {
            return Ok(());
        };
        file.set_len(0)?;
        fs::sync_file(&file)
    }

    /// Returns the complete records, and the offset at which the last of them ends.
    fn read_records(&self) -> io::Result<(Vec<(RecentVersionHeader, RandomAccessReader)>, u64)> {
        let mut records = Vec::new();
        let mut end = 0;
        let Some(file) = fs::ignore_not_found(RandomAccessReader::open(&self.0))? else {
            return Ok((records, end));
        };
        loop {
            let mut line = Vec::new();
            let mut reader = BufReader::with_capacity(256, file.read_from(end).take(64 << 10));
            let start = end + reader.read_until(b'\n', &mut line)? as u64;
            match serde_json::from_slice::<RecentVersionHeader>(&line) {
                Ok(header) if header.len <= file.len - start => {
                    end = start + header.len;
                    records.push((header, file.take(end).skip(start)));
                }
                _ => return Ok((records, end)),
            }
        }
    }
}

fn write_record(
    header: &RecentVersionHeader,
    bytes: &RandomAccessReader,
    output: &mut File,
) -> io::Result<()> {
    output.write_all(to_ascii_json_line(header).as_bytes())?;
    io::copy(&mut bytes.read_from(0), output).map(drop)
}

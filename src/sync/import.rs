//! Passes reassembled files to the mirror, which copies them like those of any other source.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;

use indicatif::ProgressBar;
use tempfile::TempPath;

use super::SyncReport;
use super::error::Result;
use super::host::StoreHost;
use super::spool::require_disk_space;
use super::store::Store;
use crate::error::IoResultExt;
use crate::event_log::event::Forgotten;
use crate::ingest::ArchiveWriter;
use crate::platform::compression::COMPRESSED_SUFFIX;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::disk_budget;
use crate::storage::host_dir::{HostDir, LOCAL_HOST};
use crate::storage::mirror::{CopyJob, Mirror, MirrorReport};
use crate::util::relative_path::RelPath;

/// The local host's staging directory, so that after a kill any ingest deletes the files in it.
pub struct StagingDirectory {
    pub state_dir: PathBuf,
    path: PathBuf,
    /// An existing directory tells the next ingest to recover the manifest, and so must stay.
    did_exist: bool,
    staged_len: Cell<u64>,
}

pub struct StagedFile {
    location: TempPath,
    metadata: FileMetadata,
}

impl StagingDirectory {
    pub fn new(writer: &ArchiveWriter) -> Self {
        let path = HostDir::new(writer.state.path(), LOCAL_HOST).get_staging_dir();
        Self {
            state_dir: writer.state.path().into(),
            did_exist: path.exists(),
            path,
            staged_len: Cell::new(0),
        }
    }

    /// Returns the total size of the files that have been staged.
    pub fn get_staged_len(&self) -> u64 {
        self.staged_len.get()
    }

    pub fn stage_file(
        &self,
        path: &RelPath,
        content: &RandomAccessReader,
        mtime_ns: i64,
    ) -> Result<StagedFile> {
        require_disk_space(&self.state_dir, content.len)?;
        self.staged_len.update(|len| len + content.len);
        // With the suffix, the mirror refuses a file that poses as the compressed form of another.
        let suffix = if path.as_str().ends_with(COMPRESSED_SUFFIX) { COMPRESSED_SUFFIX } else { "" };
        let stage = || {
            fs::create_dir(&self.path)?;
            let mut file =
                tempfile::Builder::new().prefix(fs::STAGED_PREFIX).suffix(suffix).tempfile_in(&self.path)?;
            io::copy(&mut io::BufReader::with_capacity(256 << 10, content.read_from(0)), &mut file)?;
            fs::set_mtime(file.as_file(), mtime_ns)?;
            let metadata = fs::to_file_metadata(&file.as_file().metadata()?);
            Ok(StagedFile { location: file.into_temp_path(), metadata })
        };
        Ok(stage().with_path(&self.path)?)
    }
}

impl Drop for StagingDirectory {
    fn drop(&mut self) {
        if !self.did_exist {
            let _ = std::fs::remove_dir(&self.path);
        }
    }
}

/// The states to import into one host. Those of each file are oldest first.
pub struct HostImport {
    pub host_dir: HostDir,
    forgotten: Forgotten,
    states: BTreeMap<RelPath, Vec<StagedFile>>,
}

impl HostImport {
    pub fn new(host: &StoreHost) -> Self {
        let (host_dir, forgotten) = host.get_target().clone();
        Self { host_dir, forgotten, states: BTreeMap::new() }
    }

    pub fn add_state(&mut self, path: &RelPath, file: StagedFile) {
        self.states.entry(path.clone()).or_default().push(file);
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }
}

/// Makes each state the copy of its file in turn, so that the earlier ones become versions. Returns the hosts
/// of which a file failed.
pub fn import_hosts(
    writer: &mut ArchiveWriter,
    store: &Store,
    mut imports: Vec<HostImport>,
    report: &mut SyncReport,
) -> Result<HashSet<String>> {
    let mut failed_hosts = HashSet::new();
    let mut state_index = 0;
    while !imports.is_empty() {
        writer.upgrade_format()?;
        let mut jobs_by_host = Vec::new();
        for import in &imports {
            let mut jobs = Vec::new();
            for (path, states) in &import.states {
                jobs.push(CopyJob {
                    path: path.clone(),
                    source: states[state_index].location.to_path_buf(),
                    listed_metadata: states[state_index].metadata,
                    archived: writer.index.find_archived_file(&import.host_dir.host, path)?,
                    may_shrink: true,
                });
            }
            jobs_by_host.push((import, jobs));
        }
        // Each host waits for the disk several times, so they are written concurrently.
        let results = store.map_concurrently(&jobs_by_host, |(import, jobs)| {
            let mut mirror_report = MirrorReport::default();
            let mirror = Mirror::new(&import.host_dir, &import.forgotten);
            mirror.run_jobs(jobs, &ProgressBar::hidden(), &mut mirror_report).map(|()| mirror_report.failed)
        });
        for (HostImport { host_dir, .. }, failures) in imports.iter().zip(results) {
            let failures = failures?;
            if failures.is_empty() {
                disk_budget::remove_low_space_marker(host_dir);
            } else {
                failed_hosts.insert(host_dir.host.clone());
            }
            for failure in failures {
                let (path, host) = (failure.path, &host_dir.host);
                report.failures.push(format!("could not pull {path} of host `{host}`: {}", failure.cause));
            }
            writer.replay_host(host_dir, &mut report.ingest)?;
        }
        state_index += 1;
        imports.retain_mut(|import| {
            import.states.retain(|_, states| states.len() > state_index);
            !import.is_empty()
        });
    }
    Ok(failed_hosts)
}

//! Indexes the first of many new files while the rest are being copied, so that the CPU does not wait for the disk.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc;

use foldhash::HashMap;
use indicatif::ProgressBar;

use super::IndexUpdater;
use crate::error::Result;
use crate::ingest::report::IngestReport;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::{RandomAccessReader, ReadAt};
use crate::storage::host_dir::{HostDir, MANIFEST_FILE};
use crate::storage::mirror::{CopyJob, Mirror};
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;

/// An error of indexing does not stop the copying, so each has its own result.
pub struct ConcurrentResults {
    pub copying: Result<()>,
    pub indexing: Result<()>,
}

impl IndexUpdater<'_> {
    /// Runs `jobs`, which only add files to `host_dir`, on another thread. Meanwhile indexes each file once it is in
    /// the manifest.
    pub fn index_while_copying(
        &self,
        host_dir: &HostDir,
        mirror: &Mirror,
        jobs: &[CopyJob],
        report: &mut IngestReport,
    ) -> ConcurrentResults {
        let progress =
            self.create_progress_bar("archiving", jobs.iter().map(|job| job.listed_metadata.len).sum());
        let jobs_to_compress = jobs.iter().filter(|job| mirror.will_compress_verbatim(job));
        let fresh_copies = FreshCopies {
            host: &host_dir.host,
            sources: jobs_to_compress.map(|job| (&job.path, job.source.as_path())).collect(),
        };
        // The later step that indexes the rest reports any copy that cannot be read.
        let mut mirror_report = std::mem::take(&mut report.mirror);
        let (sender, commits) = mpsc::channel();
        let result = std::thread::scope(|scope| {
            let mirror_report = &mut mirror_report;
            let copier = scope.spawn(move || {
                let on_commit = || _ = sender.send(());
                mirror.run_jobs_with_callback(jobs, &ProgressBar::hidden(), mirror_report, &on_commit)
            });
            let indexing = self.index_pending_files(&fresh_copies, &progress, report, |report| {
                self.update_totals(true, &mut Vec::new())?;
                self.update_stale_conversations()?;
                Ok(commits.recv().is_ok() && self.replay_file(host_dir, MANIFEST_FILE, report)?.is_none())
            });
            let copying = copier.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            ConcurrentResults { copying, indexing }
        });
        report.mirror = mirror_report;
        result
    }
}

/// The files of one host that this run has compressed and verified. Their sources are cheaper to read.
#[derive(Default)]
pub(super) struct FreshCopies<'a> {
    host: &'a str,
    sources: HashMap<&'a RelPath, &'a Path>,
}

impl FreshCopies<'_> {
    /// Opens the content of `archived`, if it is one of these files and its source is still there.
    pub fn open_source(&self, host_dir: &HostDir, archived: &ArchivedFile) -> Option<RandomAccessReader> {
        let source =
            fs::open(self.sources.get(&archived.path).filter(|_| host_dir.host == self.host)?).ok()?;
        let copy = RandomAccessReader::open(&host_dir.get_copy_path(&archived.path)).ok()?;
        Some(RandomAccessReader::new(copy.len, UnchangedSource { source, metadata: archived.source, copy }))
    }
}

/// Reads `source` while it has the `metadata` that it was archived with, and otherwise its `copy`.
struct UnchangedSource {
    source: File,
    metadata: FileMetadata,
    copy: RandomAccessReader,
}

impl ReadAt for UnchangedSource {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let is_unchanged =
            || self.source.metadata().is_ok_and(|found| fs::to_file_metadata(&found) == self.metadata);
        match self.source.read_at(buffer, offset) {
            Ok(byte_count) if is_unchanged() => Ok(byte_count),
            _ => self.copy.read_at(buffer, offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn copy_is_read_once_the_source_has_changed() {
        let mut source = tempfile::tempfile().unwrap();
        source.write_all(b"source").unwrap();
        let reader = RandomAccessReader::new(
            6,
            UnchangedSource {
                source: source.try_clone().unwrap(),
                metadata: fs::to_file_metadata(&source.metadata().unwrap()),
                copy: RandomAccessReader::from_stream(&b"a copy"[..]).unwrap(),
            },
        );
        assert_eq!(reader.read_range(0..6).unwrap(), b"source");
        source.write_all(b" and more").unwrap();
        assert_eq!(reader.read_range(0..6).unwrap(), b"a copy");
    }
}

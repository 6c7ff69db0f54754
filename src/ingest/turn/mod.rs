//! The mirroring that follows a turn. It reads what the turn added, however large the archive is.

mod changes;

use std::collections::BTreeSet;

use super::ArchiveWriter;
use super::mirror::Indexing;
use super::pipeline::IngestScope;
use super::report::IngestReport;
use crate::error::Result;
use crate::index::files::ScanState;
use crate::model::file_kind::FileKind;
use crate::platform::fs::{self, FileMetadata};
use crate::storage::host_dir::HostDir;
use crate::storage::listing::Listing;
use crate::storage::mirror::{CopyJob, Mirror};
use crate::storage::plan::is_source_unchanged;
use crate::storage::queue::IngestQueue;
use crate::storage::source::MirrorSource;
use crate::util::relative_path::RelPath;

/// A directory of up to this many files is walked after every turn, since that takes a millisecond or two.
const MAX_ALWAYS_WALKED_FILES: usize = 1000;
const WALK_INTERVAL_SECONDS: f64 = 15.0 * 60.0;
const COMPARE_INTERVAL_SECONDS: f64 = 86_400.0;

/// How much of an agent's directory the ingest after a turn scans.
#[derive(Debug, PartialEq)]
enum ScanDepth {
    /// Only the paths that the turn can have written.
    TurnFiles,
    /// Every file's change time, for sessions that no hook reports.
    DirectoryWalk,
    /// Every file against its manifest line, which also finds moved and deleted files.
    FullComparison,
}

impl ScanDepth {
    /// Selects the scan that is due at `now`, after the `last` one. A clock that was set back forces a full
    /// one.
    fn select_due_scan(last: &ScanState, now: f64) -> Self {
        if now < last.listed_at || now - last.compared_at >= COMPARE_INTERVAL_SECONDS {
            Self::FullComparison
        } else if last.file_count <= MAX_ALWAYS_WALKED_FILES || now - last.listed_at >= WALK_INTERVAL_SECONDS
        {
            Self::DirectoryWalk
        } else {
            Self::TurnFiles
        }
    }
}

impl ArchiveWriter<'_> {
    /// Mirrors every host, and records the time, so that later turns can skip files that have not changed
    /// since.
    pub(super) fn mirror_all_sources(&mut self, scope: IngestScope, report: &mut IngestReport) -> Result<()> {
        let started_at = fs::now();
        let last_scan = self.index.load_scan_state()?;
        self.mirror_hosts(None, scope, Indexing::Concurrent, report)?;
        // A subcommand that finds nothing new should seldom have to write.
        if report.mirror.changed.is_empty()
            && (0.0..WALK_INTERVAL_SECONDS).contains(&(started_at - last_scan.compared_at))
        {
            return Ok(());
        }
        self.save_scan_checkpoint(ScanState { compared_at: started_at, ..last_scan }, started_at, report)
    }

    /// Mirrors the files that the queued turns have written, or more if a wider scan is due.
    pub(super) fn mirror_queued_turns(&mut self, report: &mut IngestReport) -> Result<()> {
        let conversations = IngestQueue::new(self.state.path()).take_turn_requests();
        let started_at = fs::now();
        let last_scan = self.index.load_scan_state()?;
        let depth = ScanDepth::select_due_scan(&last_scan, started_at);
        if depth == ScanDepth::FullComparison {
            return self.mirror_all_sources(IngestScope::Turn, report);
        }
        let hosts = self.state.list_hosts_on_this_machine();
        let sources = list_sources(&hosts);
        let mut turn_listings = None;
        if depth == ScanDepth::TurnFiles {
            turn_listings = self.list_turn_files(&sources, &conversations)?.map(Vec::into_iter);
        }
        let should_walk = turn_listings.is_none();
        for (host_dir, source) in &sources {
            let mut listing = match turn_listings.as_mut().and_then(Iterator::next) {
                Some(listing) => listing,
                None => source.list_files(&self.index.load_forgotten(&host_dir.host)?),
            };
            // A transcript whose directory was moved keeps its change time.
            let is_queued_transcript =
                |path: &RelPath| conversations.iter().any(|id| path.is_transcript_of(id));
            let listed_count = listing.files.len();
            listing.files.retain(|(path, metadata)| {
                metadata.ctime_ns.max(metadata.mtime_ns) >= last_scan.mirrored_until_ns
                    || is_queued_transcript(path)
            });
            report.mirror.unchanged += listed_count - listing.files.len();
            report.mirror.failed.append(&mut listing.failed);
            self.mirror_files(host_dir, source, listing.files, true, report)?;
        }
        if should_walk { self.save_scan_checkpoint(last_scan, started_at, report) } else { Ok(()) }
    }

    /// Mirrors the files of the conversation `id`, which has just ended, and compares them in full.
    pub(super) fn mirror_ended_conversation(&mut self, id: &str, report: &mut IngestReport) -> Result<()> {
        self.upgrade_format()?;
        self.bind_new_agent_directories()?;
        let hosts = self.state.list_hosts_on_this_machine();
        let sources = list_sources(&hosts);
        let Some(listings) = self.list_turn_files(&sources, &[id.into()])? else {
            return self.mirror_hosts(Some(id), IngestScope::Refresh, Indexing::Later, report);
        };
        for ((host_dir, source), mut listing) in sources.iter().zip(listings) {
            listing.files.retain(|(path, _)| source.find_owner(path).as_deref() == Some(id));
            report.mirror.failed.append(&mut listing.failed);
            self.mirror_files(host_dir, source, listing.files, false, report)?;
        }
        Ok(())
    }

    /// Lists, for each of `sources`, the files that turns of `conversations` can have written. Returns `None`
    /// if that misses the transcript of any of them.
    fn list_turn_files(
        &self,
        sources: &[(&HostDir, MirrorSource)],
        conversations: &[String],
    ) -> Result<Option<Vec<Listing>>> {
        let _transaction = self.index.begin_read_transaction()?;
        let mut listings = Vec::new();
        for (host_dir, source) in sources {
            let mut paths = BTreeSet::new();
            for path in source.list_turn_paths(conversations) {
                let is_other =
                    is_transcript(&path) && !conversations.iter().any(|id| path.is_transcript_of(id));
                if !is_other || self.index.find_archived_file(&host_dir.host, &path)?.is_none() {
                    paths.insert(path);
                }
            }
            // Only the index knows the owner of a subagent's transcript, and the directory of an old one.
            for id in conversations {
                let Some(row) = self.index.find_conversation(&host_dir.host, id)? else { continue };
                let files = self.index.list_conversation_files(row.conversation_key)?.into_iter();
                let present_paths = files.filter(|file| file.exists_at_source).map(|file| file.path);
                paths.extend(present_paths.filter(is_transcript));
            }
            listings.push(source.list_files_at(&paths));
        }
        let files = || listings.iter().flat_map(|listing| &listing.files);
        let has_transcript = |id: &String| files().any(|(path, _)| path.is_transcript_of(id));
        Ok(conversations.iter().all(has_transcript).then_some(listings))
    }

    /// Mirrors those of `files` that differ from their manifest lines, which are looked up one by one.
    fn mirror_files(
        &mut self,
        host_dir: &HostDir,
        source: &MirrorSource,
        files: Vec<(RelPath, FileMetadata)>,
        uses_fast_append: bool,
        report: &mut IngestReport,
    ) -> Result<()> {
        if host_dir.has_interrupted_run() {
            self.recover_host(host_dir, report)?;
        }
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let mut jobs = Vec::new();
        self.index.enlarge_cache()?;
        let transaction = self.index.begin_read_transaction()?;
        for (path, metadata) in files.into_iter().filter(|(path, _)| !forgotten.covers_file(path)) {
            let archived = self.index.find_archived_file(&host_dir.host, &path)?;
            match &archived {
                Some(recorded)
                    if recorded.exists_at_source
                        && is_source_unchanged(&path, &recorded.source, &metadata) =>
                {
                    report.mirror.unchanged += 1
                }
                None if source.is_forgotten(&path, &forgotten) => {}
                _ => jobs.push(CopyJob {
                    source: source.get_source_path(&path),
                    listed_metadata: metadata,
                    archived,
                    may_shrink: true,
                    path,
                }),
            }
        }
        drop(transaction);
        let mirror = Mirror::new(host_dir, &forgotten).with_fast_append(uses_fast_append);
        mirror.run_jobs(&jobs, &self.create_progress_bar("", 0), &mut report.mirror)?;
        self.replay_host(host_dir, report)
    }

    /// Records a directory walk that began at `started_at`. If any file failed, the next walk retries it.
    fn save_scan_checkpoint(
        &self,
        mut scan: ScanState,
        started_at: f64,
        report: &IngestReport,
    ) -> Result<()> {
        if report.mirror.failed.is_empty() {
            // Some file systems count in whole seconds.
            scan.mirrored_until_ns =
                (started_at - fs::get_timestamp_resolution()).floor() as i64 * 1_000_000_000;
        }
        let files = report.mirror.unchanged + report.mirror.changed.len();
        self.get_index_writer().save_scan_state(&ScanState {
            listed_at: started_at,
            file_count: files,
            ..scan
        })
    }
}

fn list_sources(hosts: &[HostDir]) -> Vec<(&HostDir, MirrorSource<'_>)> {
    hosts.iter().filter_map(|host| Some((host, MirrorSource::from_host_dir(host)?))).collect()
}

fn is_transcript(path: &RelPath) -> bool {
    matches!(path.classify(), FileKind::Transcript { .. })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_directory_is_walked_periodically_and_compared_daily() {
        let large = ScanState {
            compared_at: 1e9,
            listed_at: 1e9,
            file_count: MAX_ALWAYS_WALKED_FILES + 1,
            mirrored_until_ns: 0,
        };
        assert_eq!(ScanDepth::select_due_scan(&large, 1e9 + 60.0), ScanDepth::TurnFiles);
        assert_eq!(
            ScanDepth::select_due_scan(
                &ScanState { file_count: MAX_ALWAYS_WALKED_FILES, ..large },
                1e9 + 60.0
            ),
            ScanDepth::DirectoryWalk
        );
        assert_eq!(ScanDepth::select_due_scan(&large, 1e9 + WALK_INTERVAL_SECONDS), ScanDepth::DirectoryWalk);
        assert_eq!(
            ScanDepth::select_due_scan(&large, 1e9 + COMPARE_INTERVAL_SECONDS),
            ScanDepth::FullComparison
        );
        assert_eq!(ScanDepth::select_due_scan(&large, 1e9 - 60.0), ScanDepth::FullComparison);
        assert_eq!(ScanDepth::select_due_scan(&ScanState::default(), 1e9), ScanDepth::FullComparison);
    }
}

//! Mirrors each host's source.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use super::ArchiveWriter;
use super::indexer::IndexUpdater;
use super::pipeline::IngestScope;
use super::report::IngestReport;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::event_log::event::Forgotten;
use crate::platform::fs::{self, FileMetadata};
use crate::storage::disk_budget;
use crate::storage::host_dir::{HostDir, MANIFEST_FILE};
use crate::storage::listing::{Failure, Listing};
use crate::storage::mirror::{CopyJob, ManifestLines, Mirror, MirrorListing};
use crate::storage::plan::{Action, ArchivedFile, CopyIntegrity, Step, plan_mirror};
use crate::storage::scrub::is_shared_file;
use crate::storage::source::{MirrorSource, describe_missing_sources};
use crate::storage::versions::Generations;
use crate::util::relative_path::RelPath;

/// When the files that are mirrored get indexed.
#[derive(Clone, Copy, PartialEq)]
pub enum Indexing {
    Later,
    /// While later files are still being copied, if there are many new ones.
    Concurrent,
}

/// A host's mirror and manifest, as a full ingest found them.
struct MirrorSnapshot {
    copies: MirrorListing,
    recorded: ManifestLines,
    /// The length of the manifest that `recorded` covers.
    manifest_len: u64,
}

impl IndexUpdater<'_> {
    /// What [`ArchiveWriter::run_mirror`] would do with each source file.
    pub fn plan_mirror(&mut self, conversation: Option<&str>) -> Result<Vec<Step>> {
        self.replay_logs_and_manifests(&mut IngestReport::default())?;
        let mut plan = Vec::new();
        for host_dir in self.state.list_host_dirs() {
            let Some(source) = MirrorSource::from_host_dir(&host_dir) else { continue };
            let forgotten = self.index.load_forgotten(&host_dir.host)?;
            let mut files = source.list_files(&forgotten).files;
            files.retain(|(path, _)| !source.is_forgotten(path, &forgotten));
            files.retain(|(path, _)| {
                conversation.is_none_or(|id| source.find_owner(path).as_deref() == Some(id))
            });
            files.sort_by(|a, b| a.0.cmp(&b.0));
            let to_entry = |archived: ArchivedFile| (archived.path, archived.source);
            let mut archived: HashMap<RelPath, FileMetadata> =
                self.index.list_archived_files(&host_dir.host)?.into_iter().map(to_entry).collect();
            invalidate_cached_metadata(
                &mut archived,
                &MirrorListing::from_host_dir(&host_dir).find_incomplete_copies(&files),
            );
            invalidate_cached_metadata(
                &mut archived,
                &self.list_files_due_for_comparison(&host_dir, &files, true)?,
            );
            let mirror = Mirror::new(&host_dir, &forgotten);
            plan.extend(plan_mirror(&files, &archived, |path| {
                mirror.compare_with_source(path, &source.get_source_path(path))
            }));
        }
        Ok(plan)
    }

    /// Adds to the index every copy in the mirror of `host_dir` that its manifest lacks. Also updates the
    /// manifest if the archive is writable.
    pub fn recover_or_index_unrecorded(
        &mut self,
        host_dir: &HostDir,
        report: &mut IngestReport,
    ) -> Result<()> {
        match self.require_write_access() {
            Ok(mut writer) => writer.recover_host(host_dir, report),
            Err(_) => self.index_unrecorded_files(host_dir, report),
        }
    }

    /// Lists those of `files` that were extended by a fast append and need a full comparison. Unless
    /// `includes_recent`, lists only those unchanged for a day, as when a session ends without a hook.
    fn list_files_due_for_comparison<'a>(
        &self,
        host_dir: &HostDir,
        files: &'a [(RelPath, FileMetadata)],
        includes_recent: bool,
    ) -> Result<Vec<&'a RelPath>> {
        let is_due = |file: &ArchivedFile| {
            includes_recent || fs::now() - file.source.ctime_ns as f64 * 1e-9 > 86_400.0
        };
        let uncompared = self.index.list_files_needing_comparison(&host_dir.host)?;
        let due: HashSet<RelPath> = uncompared.into_iter().filter(is_due).map(|file| file.path).collect();
        Ok(files.iter().map(|(path, _)| path).filter(|path| due.contains(*path)).collect())
    }
}

impl ArchiveWriter<'_> {
    /// Mirrors the source of each host, or only the files of `conversation`. With [`IngestScope::Full`],
    /// compares every changed file in full, and also looks for copies that are deleted, truncated or not in
    /// the manifest.
    pub fn mirror_hosts(
        &mut self,
        conversation: Option<&str>,
        scope: IngestScope,
        indexing: Indexing,
        report: &mut IngestReport,
    ) -> Result<()> {
        self.upgrade_format()?;
        self.bind_new_agent_directories()?;
        let mut missing_sources = Vec::new();
        for host_dir in self.list_hosts_to_scan()? {
            let mut snapshot = None;
            if scope == IngestScope::Full {
                snapshot = Some(self.recover_and_list_copies(&host_dir, report)?);
            } else if host_dir.has_interrupted_run() {
                self.recover_host(&host_dir, report)?;
            }
            let earlier_step_count = report.mirror.changed.len();
            match MirrorSource::from_host_dir(&host_dir) {
                Some(source) if source.is_copy && source.is_missing_or_empty() => {
                    missing_sources.push((host_dir.host.clone(), source.dir.to_owned()));
                }
                Some(source) => {
                    if scope == IngestScope::Full && conversation.is_none() {
                        report.notes.extend(
                            source.require_content(&host_dir.host).err().map(|error| error.to_string()),
                        );
                    }
                    let copies = snapshot.as_ref().map(|snapshot| &snapshot.copies);
                    self.mirror_host(&host_dir, &source, conversation, copies, indexing, report)?
                }
                None => {}
            }
            if let Some(MirrorSnapshot { mut copies, mut recorded, manifest_len }) = snapshot
                && conversation.is_none()
            {
                // A new copy was written in the right form, so only the replaced ones matter.
                let steps = report.mirror.changed[earlier_step_count..].iter();
                let replaced = steps.filter(|step| step.action != Action::Extend).map(|step| &step.path);
                copies.refresh_replaced_copies(&host_dir, replaced);
                if self.get_manifest_len(&host_dir)? != manifest_len {
                    recorded = self.load_manifest_lines(&host_dir)?;
                }
                let forgotten = Forgotten::default();
                report.add_failures(Mirror::new(&host_dir, &forgotten).compress_cold_copies(
                    &recorded,
                    &copies,
                    |bytes| self.create_progress_bar("compressing", bytes),
                )?);
            }
        }
        report.notes.extend(describe_missing_sources(&missing_sources));
        Ok(())
    }

    /// Mirrors `source` into `host_dir`. A full ingest passes `copies`, its listing of the mirror.
    fn mirror_host(
        &mut self,
        host_dir: &HostDir,
        source: &MirrorSource,
        conversation: Option<&str>,
        copies: Option<&MirrorListing>,
        indexing: Indexing,
        report: &mut IngestReport,
    ) -> Result<()> {
        let is_full = copies.is_some();
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        if let Some(source_archive) = &source.archive {
            let should_import = |path: &RelPath| {
                !forgotten.covers_file(path)
                    && source.contains(&source_archive.get_versions_dir(path))
                    && source.contains(&source_archive.get_copy_path(path))
            };
            for path in source_archive.list_versioned_paths().into_iter().filter(should_import) {
                if let Err(error) = self.import_versions(host_dir, source_archive, &path) {
                    report.mirror.failed.push(Failure::new(&path, error));
                }
            }
        }
        let mut listing = source.list_files(&forgotten);
        if conversation.is_some() {
            listing.files.retain(|(path, _)| source.find_owner(path).as_deref() == conversation);
        }
        report.mirror.skipped.append(&mut listing.skipped);
        report.mirror.failed.extend(listing.failed.iter().cloned());
        let mut paths_to_compare =
            copies.map(|copies| copies.find_incomplete_copies(&listing.files)).unwrap_or_default();
        if is_full && !forgotten.list_ids().is_empty() {
            // `forget` changes these in place, so a backup can bring back a copy of the right length
            // and the wrong hash.
            for path in listing.files.iter().map(|(path, _)| path).filter(|path| is_shared_file(path)) {
                if let Some(archived) = self.index.find_archived_file(&host_dir.host, path)?
                    && Mirror::new(host_dir, &forgotten)
                        .check_integrity(&archived)
                        .is_ok_and(CopyIntegrity::needs_repair)
                {
                    paths_to_compare.push(path);
                }
            }
        }
        paths_to_compare.extend(self.list_files_due_for_comparison(host_dir, &listing.files, is_full)?);
        paths_to_compare.retain(|path| !source.is_forgotten(path, &forgotten));
        // In most runs the listing and the manifest are unchanged, so nothing needs to be compared.
        let fingerprint = listing.compute_fingerprint();
        let get_listing_key =
            |writer: &Self| Ok::<_, ArchiveError>((fingerprint, writer.get_manifest_len(host_dir)?));
        if paths_to_compare.is_empty()
            && self.index.load_mirrored_listing(&host_dir.host)? == Some(get_listing_key(self)?)
        {
            report.mirror.unchanged += listing.files.len();
            disk_budget::remove_low_space_marker(host_dir);
            return Ok(());
        }
        let (mut jobs, bytes, mut vanished) =
            self.plan_copy_jobs(host_dir, source, &listing, &paths_to_compare, &forgotten)?;
        if conversation.is_some() {
            vanished.clear();
        }
        report.mirror.unchanged += listing.files.len() - jobs.len();
        report.mirror.vanished += vanished.len();
        report.mirror.failed.extend(source.remove_damaged_jobs(&mut jobs, &mut report.notes));
        let mirror = Mirror::new(host_dir, &forgotten).with_fast_append(!is_full && !source.is_copy);
        mirror.append_to_manifest(&vanished)?;
        let mut index_result = Ok(());
        if indexing == Indexing::Concurrent && mirror.is_large_addition(&jobs) {
            let results = self.index_while_copying(host_dir, &mirror, &jobs, report);
            results.copying?;
            index_result = results.indexing;
        } else {
            mirror.run_jobs(&jobs, &self.create_progress_bar("mirroring", bytes), &mut report.mirror)?;
        }
        index_result = index_result.and_then(|()| self.replay_host(host_dir, report));
        if index_result.is_ok() && host_dir.has_interrupted_run() {
            index_result = self.recover_host(host_dir, report);
        }
        if !report.mirror.failed.is_empty() {
            return Ok(());
        }
        if conversation.is_some() {
            return index_result;
        }
        disk_budget::remove_low_space_marker(host_dir);
        index_result?;
        self.get_index_writer().save_mirrored_listing(&host_dir.host, get_listing_key(self)?)
    }

    /// Returns how much of the manifest of `host_dir` the index has read.
    fn get_manifest_len(&self, host_dir: &HostDir) -> Result<u64> {
        Ok(self.index.load_cursor(&host_dir.host, MANIFEST_FILE)?.position.offset)
    }

    /// Returns the copy jobs for `listing`, their total size, and the archived files that the source no
    /// longer has.
    fn plan_copy_jobs(
        &self,
        host_dir: &HostDir,
        source: &MirrorSource,
        listing: &Listing,
        paths_to_compare: &[&RelPath],
        forgotten: &Forgotten,
    ) -> Result<(Vec<CopyJob>, u64, Vec<ArchivedFile>)> {
        let _transaction = self.index.begin_read_transaction()?;
        let mut metadata_by_path = self.index.load_source_metadata(&host_dir.host)?;
        invalidate_cached_metadata(&mut metadata_by_path, paths_to_compare);
        // Each changed file is compared as it is copied, through the same descriptor.
        let plan = plan_mirror(&listing.files, &metadata_by_path, |_| None);
        let mut jobs = Vec::new();
        let mut bytes = 0;
        for (Step { path, action }, (_, metadata)) in plan.into_iter().zip(&listing.files) {
            let is_recorded = metadata_by_path.remove(&path).is_some();
            if action != Action::Skip && (is_recorded || !source.is_forgotten(&path, forgotten)) {
                bytes += metadata.len;
                let archived = self.index.find_archived_file(&host_dir.host, &path)?;
                let may_shrink = !source.is_copy
                    || archived.as_ref().is_some_and(|archived| source.has_superseded_version(archived));
                jobs.push(CopyJob {
                    source: source.get_source_path(&path),
                    listed_metadata: *metadata,
                    archived,
                    may_shrink,
                    path,
                });
            }
        }
        let is_unlisted = |path: &RelPath| {
            listing.failed.iter().any(|directory| path.as_str().starts_with(directory.path.as_str()))
        };
        let mut vanished = Vec::new();
        for path in metadata_by_path.keys().filter(|path| !is_unlisted(path)) {
            if let Some(archived) = self.index.find_archived_file(&host_dir.host, path)? {
                vanished.push(ArchivedFile { exists_at_source: false, ..archived });
            }
        }
        Ok((jobs, bytes, vanished))
    }

    /// Merges conflict copies, repairs the mirror of `host_dir`, and appends to its manifest the copies it
    /// lacks.
    pub fn recover_host(&mut self, host_dir: &HostDir, report: &mut IngestReport) -> Result<()> {
        self.recover_and_list_copies(host_dir, report).map(drop)
    }

    /// Like [`Self::recover_host`], and returns what it has listed.
    fn recover_and_list_copies(
        &mut self,
        host_dir: &HostDir,
        report: &mut IngestReport,
    ) -> Result<MirrorSnapshot> {
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let mirror = Mirror::new(host_dir, &forgotten);
        let (recorded, manifest_len) =
            (self.load_manifest_lines(host_dir)?, self.get_manifest_len(host_dir)?);
        let find_recorded = |path: &RelPath| Ok(recorded.get(path).cloned());
        let mut failures = self.merge_conflict_copies(host_dir, &mut report.notes).failures;
        let verified_fingerprint = Some(self.index.load_verified_fingerprint(&host_dir.host)?);
        let mut copies = MirrorListing::with_manifest(host_dir, &recorded, verified_fingerprint);
        failures.extend(mirror.repair_mismatched_files(&copies, &find_recorded)?);
        if host_dir.get_stale_index_marker().exists() {
            copies = MirrorListing::from_host_dir(host_dir);
        } else if let Some(fingerprint) = copies.verified_fingerprint
            && verified_fingerprint != Some(fingerprint)
        {
            // This is only a cache, so a full disk must not stop the run here.
            let _ = self.get_index_writer().save_verified_fingerprint(&host_dir.host, fingerprint);
        }
        report.add_failures(mirror.recover_manifest(&copies, find_recorded)?);
        self.replay_host(host_dir, report)?;
        report.add_failures(failures);
        Ok(MirrorSnapshot { copies, recorded, manifest_len })
    }

    /// Imports the versions of `path` in `source_archive` that `host_dir` lacks, by making each the copy in
    /// turn.
    fn import_versions(
        &mut self,
        host_dir: &HostDir,
        source_archive: &HostDir,
        path: &RelPath,
    ) -> Result<()> {
        // A shared file that has been scrubbed here would never match the source archive's hashes.
        let is_scrubbed =
            is_shared_file(path) && !self.index.load_forgotten(&host_dir.host)?.list_ids().is_empty();
        let Some(generations) = Generations::load(source_archive, path).ok().filter(|_| !is_scrubbed) else {
            return Ok(());
        };
        let local_generations =
            Generations::load(host_dir, path).with_path(&host_dir.get_versions_dir(path))?;
        let mut archived_hashes: HashSet<String> =
            local_generations.versions.into_iter().map(|version| version.hash).collect();
        archived_hashes
            .extend(self.index.find_archived_file(&host_dir.host, path)?.map(|archived| archived.hash));
        let mut missing_generations = Vec::new();
        let mut successor = generations.get_current_generation();
        for (generation, version) in generations.versions.iter().enumerate().rev() {
            let is_archived_without_secrets = || -> io::Result<bool> {
                let content = generations.open(generation)?;
                Ok(archived_hashes.contains(&host_dir.exclude_removed_values(path, content)?.compute_hash()?))
            };
            let is_archived = archived_hashes.contains(&version.hash)
                || host_dir.removals.is_some() && is_archived_without_secrets().unwrap_or(false);
            if !is_archived {
                // A version that a later state starts with would be extended here instead of being kept, and
                // so imported again by every run.
                let is_prefix_of_later = [successor, generations.get_current_generation()]
                    .iter()
                    .any(|later| generations.starts_with(*later, version));
                // A version that does not match its hash has not been transferred completely.
                if is_prefix_of_later || !generations.has_hash(generation, &version.hash) {
                    continue;
                }
                missing_generations.push(generation);
            }
            successor = generation;
        }
        for generation in missing_generations.into_iter().rev() {
            let content =
                generations.read_from(generation, 0).with_path(&source_archive.get_versions_dir(path))?;
            self.import_content(host_dir, path, content)?;
        }
        Ok(())
    }

    /// Makes `content` the copy of `path`, and keeps the replaced content as a version.
    pub fn import_content(
        &mut self,
        host_dir: &HostDir,
        path: &RelPath,
        mut content: impl Read,
    ) -> Result<()> {
        self.upgrade_format()?;
        let mut staged = fs::create_staged_file(&host_dir.get_staging_dir().join("taken"))
            .with_path(&host_dir.get_staging_dir())?;
        io::copy(&mut content, &mut staged).with_path(staged.path())?;
        let job = CopyJob {
            path: path.clone(),
            source: staged.path().into(),
            listed_metadata: fs::to_file_metadata(&staged.as_file().metadata().with_path(staged.path())?),
            archived: self.index.find_archived_file(&host_dir.host, path)?,
            may_shrink: true,
        };
        let mut report = IngestReport::default();
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        Mirror::new(host_dir, &forgotten).run_jobs(
            &[job],
            &self.create_progress_bar("", 0),
            &mut report.mirror,
        )?;
        match report.mirror.failed.pop() {
            Some(failure) => Err(io::Error::other(failure.cause)).with_path(&host_dir.get_copy_path(path)),
            None => self.replay_host(host_dir, &mut report),
        }
    }
}

/// Sets `ctime_ns` to 0 for `paths`, which forces a content comparison.
fn invalidate_cached_metadata(metadata_by_path: &mut HashMap<RelPath, FileMetadata>, paths: &[&RelPath]) {
    for path in paths {
        metadata_by_path.entry((*path).clone()).and_modify(|metadata| metadata.ctime_ns = 0);
    }
}

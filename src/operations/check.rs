//! Verifies the log, the mirror and the index, and repairs what it can.

use std::collections::{BTreeMap, HashSet};
use std::io;

use rayon::prelude::*;
use serde::Serialize;

use crate::agents::registry::Agent;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::event_log::event::Forgotten;
use crate::index::coverage::UnrecognizedRecords;
use crate::ingest::ArchiveWriter;
use crate::ingest::conflicts::CONFLICT_ADVICE;
use crate::ingest::indexer::IndexUpdater;
use crate::ingest::pipeline::IngestScope;
use crate::ingest::report::IngestReport;
use crate::model::file_kind::FileKind;
use crate::platform::fs;
use crate::platform::random_access::RandomAccessReader;
use crate::recording::health::Recording;
use crate::storage::conflicts::list_conflict_copies;
use crate::storage::cursor::Change;
use crate::storage::disk_budget::Disk;
use crate::storage::host_dir::{HostDir, LOCAL_HOST, LOG_FILE, MANIFEST_FILE};
use crate::storage::listing::Failure;
use crate::storage::losses::{AcceptedLosses, Loss};
use crate::storage::mirror::{CopyJob, Mirror, can_repair_from_source, has_checksum_mismatch};
use crate::storage::old_formats::is_archived_file_manager_metadata;
use crate::storage::plan::{ArchivedFile, is_source_unchanged};
use crate::storage::running_hash::RunningHash;
use crate::storage::source::MirrorSource;
use crate::storage::versions::{Generations, MAX_VERSIONS};
use crate::util::relative_path::RelPath;

#[derive(Clone, Debug, Default, Serialize)]
pub struct CheckReport {
    /// The faults that exist now.
    pub faults: Vec<Failure>,
    /// The faults that the repair fixed.
    pub repaired: Vec<Failure>,
    /// Damage that the user has accepted, which is no longer a fault.
    pub accepted: Vec<Failure>,
    /// Copies that a sync tool made because two machines changed one file. Each is also a fault.
    pub conflict_count: usize,
    pub files: usize,
    pub bytes: u64,
    pub versions: u64,
    pub conversations: usize,
    /// Conversations that the agent has deleted, and that exist only in the archive.
    pub deleted_at_vendor: usize,
    /// Source files that are new or have changed since the last mirror.
    pub not_yet_archived: usize,
    /// The earliest time at which an agent's cleanup may delete a transcript.
    pub next_sweep: Option<f64>,
    /// Rows in `problems`.
    pub damaged_lines: i64,
    /// The rows of `unrecognized_records`, most frequent first.
    pub unrecognized_records: Vec<UnrecognizedRecords>,
    /// The archived transcripts in which no message was found. Another host's start with `HOST:`.
    pub empty_transcripts: Vec<String>,
    pub recording: Recording,
    /// The recording state of each other agent on this machine.
    pub other_recording: BTreeMap<Agent, Recording>,
    pub disk: Disk,
    pub notes: Vec<String>,
}

impl IndexUpdater<'_> {
    /// Verifies the archive. With `repair`, fixes what it can and verifies it again.
    pub fn check(&mut self, repair: bool) -> Result<CheckReport> {
        let mut report = self.build_check_report()?;
        if repair && self.is_locked() && !report.faults.is_empty() {
            self.reset_index()?;
            if let Ok(mut writer) = self.require_write_access() {
                let mut ingest_report = IngestReport::default();
                writer.finish_pending_work(IngestScope::Index, &mut ingest_report)?;
                for host_dir in writer.state.list_host_dirs() {
                    writer.remove_conflict_copies(&host_dir)?;
                    Mirror::new(&host_dir, &Forgotten::default()).restore_recent_versions()?;
                    writer.repair_files(
                        &host_dir,
                        report.faults.iter().map(|fault| &fault.path),
                        &mut ingest_report,
                    )?;
                }
                writer.reset_index()?;
            }
            let initial_faults = report.faults;
            report = self.build_check_report()?;
            report.repaired =
                initial_faults.into_iter().filter(|fault| !report.faults.contains(fault)).collect();
        }
        Ok(report)
    }

    /// Verifies the index, the logs and every host's files, without repairing them.
    fn build_check_report(&mut self) -> Result<CheckReport> {
        let mut report =
            CheckReport { disk: Disk::from_config(&self.state.config), ..CheckReport::default() };
        if Recording::is_expected_for(&self.state) {
            report.recording = Recording::check(&self.state.config);
            report.other_recording = Recording::check_other_agents(&self.state);
        }
        let index_faults = match self.index.check_integrity() {
            Err(ArchiveError::Index(cause)) => vec![cause.to_string()],
            result => result?,
        };
        if let Some(cause) = index_faults.first() {
            report.faults.push(Failure::new(&"index.db".into(), cause));
            return Ok(report);
        }
        for host_dir in self.state.list_host_dirs() {
            for name in [LOG_FILE, MANIFEST_FILE] {
                let path = host_dir.root.join(name);
                let cursor = self.index.load_cursor(&host_dir.host, name)?;
                let Some(file) = fs::ignore_not_found(fs::open(&path)).with_path(&path)? else { continue };
                if cursor.detect_change(Some(&file)).with_path(&path)? != Change::Rewritten
                    && !cursor.is_intact(&file).with_path(&path)?
                {
                    report.faults.push(Failure::new(&name.into(), "was edited after the index read it"));
                }
            }
        }
        let mut indexed = if self.is_locked() { self.update_index()? } else { self.ensure_indexed()? };
        for host_dir in self.state.list_host_dirs() {
            self.recover_or_index_unrecorded(&host_dir, &mut indexed)?;
            self.check_host(&host_dir, &mut report)?;
        }
        let mut read_failures = indexed.mirror.failed;
        read_failures.retain(|failure| report.faults.iter().all(|fault| fault.path != failure.path));
        report.faults.extend(read_failures);
        report.notes.extend(indexed.notes);
        report.damaged_lines = self.index.count_problems()?;
        report.unrecognized_records = self.index.list_unrecognized_records()?;
        for (host, path) in self.index.list_empty_transcripts()? {
            report.empty_transcripts.push(if host == LOCAL_HOST { path.0 } else { format!("{host}:{path}") });
        }
        Ok(report)
    }

    /// Lists the archived files of `host_dir`, except file-manager metadata that old releases archived.
    fn list_checked_files(&self, host_dir: &HostDir) -> Result<Vec<ArchivedFile>> {
        let mut files = self.index.list_archived_files(&host_dir.host)?;
        files.retain(|archived| !is_archived_file_manager_metadata(archived));
        Ok(files)
    }

    /// Hashes the archived files of `host_dir`, and adds their faults and totals to `report`.
    fn check_host(&self, host_dir: &HostDir, report: &mut CheckReport) -> Result<()> {
        let files = self.list_checked_files(host_dir)?;
        let accepted_losses = AcceptedLosses::load(host_dir)?;
        let bar =
            self.create_progress_bar("checking", files.iter().map(|archived| archived.source.len).sum());
        let inspect_file = |archived: &ArchivedFile| {
            bar.inc(archived.source.len);
            find_damage(host_dir, archived)
        };
        for damage in files.par_iter().map(inspect_file).collect::<Vec<_>>() {
            let is_accepted =
                |item: &&Damage| item.loss.as_ref().is_some_and(|loss| accepted_losses.contains(loss));
            if let Some(fault) = damage.iter().find(|item| !is_accepted(item)) {
                report.faults.push(fault.failure.clone());
            }
            if let Some(accepted) = damage.iter().find(is_accepted) {
                report.accepted.push(accepted.failure.clone());
            }
        }
        for path in accepted_losses.iter_missing_files() {
            if files.binary_search_by(|archived| archived.path.cmp(path)).is_err() {
                report.accepted.push(Failure::new(path, MISSING_COPY));
            }
        }
        let is_unadopted_copy = self.state.read_copy_status().needs_recovery();
        if host_dir.get_missing_manifest_marker().exists() || is_unadopted_copy && host_dir.lacks_manifest() {
            let cause = "was missing from this copy of the archive, so other files may be missing too";
            report.faults.push(Failure::new(&MANIFEST_FILE.into(), cause));
        }
        for copy in list_conflict_copies(host_dir) {
            report.faults.push(Failure::new(
                &copy.get_path(self.state.path()),
                format!("is a conflict copy: {CONFLICT_ADVICE}"),
            ));
            report.conflict_count += 1;
        }
        for path in host_dir.list_versioned_paths() {
            let quarantined_paths = Generations::load(host_dir, &path)
                .and_then(|generations| generations.list_quarantine_files())
                .unwrap_or_default();
            for quarantined in quarantined_paths.iter().map(|quarantined| quarantined.display()) {
                let note = format!(
                    "a damaged copy was repaired; its old content is in {quarantined}, which you may delete"
                );
                report.notes.push(note);
            }
        }
        report.files += files.len();
        report.bytes += files.iter().map(|archived| archived.source.len).sum::<u64>();
        report.versions += files.iter().map(|archived| u64::from(archived.versions)).sum::<u64>();

        self.compare_with_source(host_dir, &files, report)
    }

    /// Compares the archived `files` with the agent directories of `host_dir`. Adds to `report` what is deleted
    /// there, what is not yet archived, and the time of the next cleanup.
    fn compare_with_source(
        &self,
        host_dir: &HostDir,
        files: &[ArchivedFile],
        report: &mut CheckReport,
    ) -> Result<()> {
        let transcripts: HashSet<&str> =
            files.iter().filter_map(|archived| get_transcript_id(&archived.path)).collect();
        report.conversations += transcripts.len();
        let Some(source) = MirrorSource::from_host_dir(host_dir) else {
            let source_files = files.iter().filter(|archived| archived.exists_at_source);
            let source_ids: HashSet<&str> =
                source_files.filter_map(|archived| get_transcript_id(&archived.path)).collect();
            report.deleted_at_vendor += transcripts.len() - source_ids.len();
            return Ok(());
        };
        let copied_metadata = self.index.load_source_metadata(&host_dir.host)?;
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        let listing = source.list_files(&forgotten);
        let describe_failure =
            |failure: &Failure| format!("{} is not being archived: {}", failure.path, failure.cause);
        report.notes.extend(listing.failed.iter().map(describe_failure));
        let source_files = listing.files;
        for (path, metadata) in &source_files {
            let is_archived =
                copied_metadata.get(path).is_some_and(|copied| is_source_unchanged(path, copied, metadata));
            report.not_yet_archived += usize::from(!is_archived && !source.is_forgotten(path, &forgotten));
        }
        let source_ids: HashSet<&str> =
            source_files.iter().filter_map(|(path, _)| get_transcript_id(path)).collect();
        report.deleted_at_vendor += transcripts.difference(&source_ids).count();
        for (agent, directory) in host_dir.iter_agent_directories() {
            let Some(retention_days) = agent.storage().get_retention_days(directory) else { continue };
            let is_agent_transcript =
                |path: &RelPath| get_transcript_id(path).is_some() && path.agent() == agent;
            let oldest = source_files
                .iter()
                .filter(|(path, _)| is_agent_transcript(path))
                .map(|(_, metadata)| metadata.mtime_ns)
                .min();
            let due = oldest.map(|mtime| mtime as f64 * 1e-9 + retention_days * 86_400.0);
            report.next_sweep = crate::util::time::min_time(report.next_sweep, due);
        }
        Ok(())
    }
}

impl ArchiveWriter<'_> {
    /// Repairs the archived files at `paths`. Copies each again if its source still has the recorded bytes.
    pub fn repair_files<'a>(
        &mut self,
        host_dir: &HostDir,
        paths: impl IntoIterator<Item = &'a RelPath>,
        report: &mut IngestReport,
    ) -> Result<()> {
        let forgotten = self.index.load_forgotten(&host_dir.host)?;
        self.upgrade_format()?;
        let mirror = Mirror::new(host_dir, &forgotten);
        let mut jobs = Vec::new();
        for path in paths {
            let Some(archived) = self.index.find_archived_file(&host_dir.host, path)? else { continue };
            if let Err(error) = mirror.repair_file(&archived) {
                report.mirror.failed.push(Failure::new(path, error));
            }
            let Some(source) = MirrorSource::from_host_dir(host_dir) else { continue };
            let source = source.get_source_path(&archived.path);
            let opened = mirror.open_source(&archived.path, &source);
            if opened
                .and_then(|(file, metadata)| can_repair_from_source(&source, &file, metadata, &archived))
                .unwrap_or(false)
            {
                jobs.push(CopyJob {
                    path: path.clone(),
                    source,
                    listed_metadata: archived.source,
                    archived: Some(archived),
                    may_shrink: true,
                });
            }
        }
        mirror.run_jobs(&jobs, &self.create_progress_bar("", 0), &mut report.mirror)?;
        self.replay_logs_and_manifests(report).map(drop)
    }

    /// Records all present damage as accepted. No byte is removed.
    pub fn accept_losses(&mut self) -> Result<()> {
        self.ingest(IngestScope::Index)?;
        for host_dir in self.state.list_host_dirs() {
            let accepted_losses = AcceptedLosses::load(&host_dir)?;
            let mut losses = Vec::new();
            for mut archived in self.list_checked_files(&host_dir)? {
                let is_missing =
                    RandomAccessReader::find_on_disk(&host_dir.get_copy_path(&archived.path)).is_none();
                let has_replacement = is_missing && replace_missing_copy(&host_dir, &mut archived)?;
                for mut loss in find_damage(&host_dir, &archived).into_iter().filter_map(|damage| damage.loss)
                {
                    if is_missing && !has_replacement && loss.expected == archived.hash {
                        loss.manifest_len = Some(
                            host_dir
                                .get_manifest_path()
                                .metadata()
                                .with_path(&host_dir.get_manifest_path())?
                                .len(),
                        );
                    }
                    if !accepted_losses.contains(&loss) {
                        losses.push(loss);
                    }
                }
            }
            AcceptedLosses::append(&host_dir, &losses)?;
            let marker = host_dir.get_missing_manifest_marker();
            fs::ignore_not_found(std::fs::remove_file(&marker)).with_path(&marker)?;
            if !losses.is_empty() {
                host_dir.mark_index_stale().with_path(&host_dir.root)?;
            }
        }
        self.ingest(IngestScope::Index).map(drop)
    }
}

/// Writes the latest intact version of `archived` as its current copy, and updates `archived`. Returns
/// `false` if no version is intact.
fn replace_missing_copy(host_dir: &HostDir, archived: &mut ArchivedFile) -> Result<bool> {
    let copy = host_dir.get_copy_path(&archived.path);
    let generations = Generations::load(host_dir, &archived.path).with_path(&copy)?;
    let Some(latest) =
        (0..generations.get_current_generation()).rfind(|version| generations.is_version_intact(*version))
    else {
        return Ok(false);
    };
    let content = generations.open(latest).with_path(&copy)?;
    let hash = RunningHash::from_reader(content.read_from(0)).with_path(&copy)?;
    fs::write_atomically(&copy, content.read_from(0)).with_path(&copy)?;
    let source = fs::FileMetadata { len: content.len, ctime_ns: 0, ..archived.source };
    let replacement = ArchivedFile::new(archived.path.clone(), source, &hash, archived.versions);
    *archived = ArchivedFile { exists_at_source: archived.exists_at_source, ..replacement };
    Mirror::new(host_dir, &Forgotten::default()).append_to_manifest(std::slice::from_ref(archived))?;
    host_dir.mark_index_stale().with_path(&host_dir.root)?;
    Ok(true)
}

/// Returns the id of the conversation if `path` is its transcript.
fn get_transcript_id(path: &RelPath) -> Option<&str> {
    if let FileKind::Transcript { conversation } = path.classify() { Some(conversation) } else { None }
}

const MISSING_COPY: &str = "its archived copy is missing";

/// One defect of an archived file.
struct Damage {
    failure: Failure,
    /// `None` if no byte is known to be lost, so that there is nothing to accept.
    loss: Option<Loss>,
}

/// Hashes every generation of `archived`, and returns all its defects.
fn find_damage(host_dir: &HostDir, archived: &ArchivedFile) -> Vec<Damage> {
    let path = &archived.path;
    let describe_loss = |cause: &str, expected: &str, actual_hash| Damage {
        failure: Failure::new(path, cause),
        loss: Some(Loss {
            path: path.clone(),
            expected: expected.into(),
            found: actual_hash,
            manifest_len: None,
        }),
    };
    let verify_generations = || {
        let generations = Generations::load(host_dir, path)?;
        let mut damage = Vec::new();
        match generations.compute_hash(generations.get_current_generation())? {
            None => damage.push(describe_loss(MISSING_COPY, &archived.hash, None)),
            Some(hash) if hash != archived.hash => {
                damage.push(describe_loss(
                    "its archived copy does not match its hash",
                    &archived.hash,
                    Some(hash),
                ));
            }
            Some(_) if has_checksum_mismatch(host_dir, path)? => {
                let cause = "its compressed file is damaged, but its content is intact";
                damage.push(Damage { failure: Failure::new(path, cause), loss: None });
            }
            Some(_) => {}
        }
        for generation in
            0..generations.get_current_generation().max(MAX_VERSIONS.min(archived.versions as usize))
        {
            let name = format!("version {}", generation + 1);
            match generations.versions.get(generation).filter(|version| !version.hash.is_empty()) {
                None => damage.push(describe_loss(&format!("{name} is missing"), &name, None)),
                Some(version) => {
                    let actual_hash = generations.compute_hash(generation)?;
                    if actual_hash.as_ref() != Some(&version.hash) {
                        damage.push(describe_loss(
                            &format!("{name} does not match its hash"),
                            &version.hash,
                            actual_hash,
                        ));
                    }
                }
            }
        }
        io::Result::Ok(damage)
    };
    verify_generations().unwrap_or_else(|error| {
        vec![Damage { failure: Failure::new(path, format!("cannot be read: {error}")), loss: None }]
    })
}

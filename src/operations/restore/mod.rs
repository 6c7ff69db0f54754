//! Restores archived files to the paths at which their agent reads them.

mod ancestors;
mod attachments;
mod candidates;
mod database;
pub mod fresh;
mod other_hosts;
mod relocation;
pub mod resume;
mod target;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::relocation::TargetMapper;
use self::target::{
    ExistingStatus, SelectedContent, Slot, is_copied_from_archive, is_transcript, stage_verified,
};
use super::in_use::require_not_in_use;
use crate::agents::journal;
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::Index;
use crate::index::conversations::ConversationRow;
use crate::index::selector::Select;
use crate::ingest::indexer::IndexUpdater;
use crate::model::file_kind::FileKind;
use crate::platform::{compression, fs};
use crate::storage::host_dir::{HostDir, MANIFEST_FILE};
use crate::storage::listing::Failure;
use crate::storage::owner::find_archived_owner;
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;
use crate::views::Reader;

#[derive(Clone, Debug, Default)]
pub struct RestoreOptions {
    /// The version of the transcript, counted from 1. The default is the latest, plus any accidentally lost
    /// lines.
    pub version: Option<usize>,
    /// A directory to use instead of the agent's. When restoring all files, Codex's go into its `codex/`.
    pub to: Option<PathBuf>,
    /// Replace files that differ, after archiving them. When restoring all files, only accidentally truncated
    /// ones.
    pub force: bool,
    /// Restore what is left of a file that no longer matches its hash.
    pub damaged: bool,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RestoreReport {
    /// The files that were written, or in a dry run would be.
    pub restored: Vec<PathBuf>,
    /// Files that were already there.
    pub unchanged: usize,
    /// How many versions of the transcript the archive has, when one conversation was restored.
    pub versions: usize,
    pub failed: Vec<Failure>,
    /// The files that, with [`RestoreOptions::damaged`], come from a copy that does not match its hash.
    pub damaged: Vec<RelPath>,
    /// Messages for the user, such as which files were merged from several versions.
    pub notes: Vec<String>,
}

/// The state of a restore into `root`, the directory of one agent.
struct RestoreRun<'a> {
    root: PathBuf,
    /// The directory in which the user resumes the conversation, if they chose one.
    requested_cwd: Option<&'a Path>,
    options: &'a RestoreOptions,
    report: RestoreReport,
}

impl IndexUpdater<'_> {
    /// Restores the files of the conversation that `selector` names, and those of its ancestors.
    pub fn restore(
        &mut self,
        selector: &(impl Select + ?Sized),
        options: &RestoreOptions,
    ) -> Result<RestoreReport> {
        self.update_index_for_restore()?;
        let conversation = self.resolve_conversation(selector)?;
        let host_dir = self.state.get_host_dir(&conversation.host);
        let root = match &options.to {
            Some(directory) => directory.clone(),
            None => self.state.resolve_agent_directory(conversation.agent)?,
        };
        require_not_in_use(self, &conversation, &root)?;
        let slots = list_slots(self, &host_dir, &conversation, &root, None)?;
        if slots.is_empty()
            || options.version.is_some() && !slots.iter().any(|slot| is_transcript(&slot.target))
        {
            return Err(ArchiveError::NoTranscript(conversation.id));
        }
        let mut run = RestoreRun::new(root.clone(), options);
        let mut pending_writes = Vec::new();
        for slot in slots {
            if slot.target.is_compressed_in(&root) && options.version.is_none() && can_skip_slot(&slot, &root)
            {
                run.report.unchanged += 1;
                continue;
            }
            match slot.select_archived(&host_dir, &root, options.version, options.damaged) {
                Ok(SelectedContent {
                    status: ExistingStatus::Truncated | ExistingStatus::Different, ..
                }) if !options.force => {
                    return Err(ArchiveError::WouldReplace(slot.get_path(&root)));
                }
                Ok(SelectedContent { status: ExistingStatus::Diverged, .. }) if !options.force => {
                    return Err(ArchiveError::Diverged {
                        path: slot.get_path(&root),
                        host: conversation.host,
                    });
                }
                Ok(selected) => {
                    run.report.versions =
                        if is_transcript(&slot.target) { selected.version_count } else { 0 };
                    pending_writes.push((slot, selected));
                }
                Err(error @ ArchiveError::VersionOutOfRange { .. }) => return Err(error),
                Err(error) => run.record_failure(&slot, error),
            }
        }
        run.report.notes.extend(other_hosts::describe_revert_conflict(self, &conversation, &root)?);
        self.restore_ancestors(&conversation, &mut run)?;
        for (slot, selected) in pending_writes {
            let target = slot.get_path(&root);
            // The agent's cleanup deletes transcripts by mtime.
            if selected.status == ExistingStatus::Same
                && is_transcript(&slot.target)
                && !options.dry_run
                && target.exists()
            {
                fs::open(&target)
                    .and_then(|file| file.set_modified(std::time::SystemTime::now()))
                    .with_path(&target)?;
            }
            self.restore_slot(&host_dir, &conversation.id, &slot, Ok(selected), &mut run);
        }
        run.finish()
    }

    /// Restores every archived file that is missing or empty in its agent's directory.
    pub fn restore_all(&mut self, options: &RestoreOptions) -> Result<RestoreReport> {
        self.update_index_for_restore()?;
        let mut files = self.list_configured_host_files()?;
        let mut run = RestoreRun::new(PathBuf::new(), options);
        for agent in Agent::ALL {
            let belongs_to_agent = |archived: &mut ArchivedFile| {
                archived.path.agent() == agent && archived.path.is_allowlisted()
            };
            let agent_files: Vec<_> = files.extract_if(.., belongs_to_agent).collect();
            if !agent_files.is_empty() {
                run.root = match &options.to {
                    Some(directory) => directory.join(agent.profile().mirror_prefix).components().collect(),
                    None => self.state.resolve_agent_directory(agent)?,
                };
                self.restore_agent_files(agent, agent_files, &mut run)?;
            }
        }
        run.finish()
    }

    /// Restores those of `files` that are missing or empty in `run.root`, the directory of `agent`.
    fn restore_agent_files(
        &mut self,
        agent: Agent,
        mut files: Vec<ArchivedFile>,
        run: &mut RestoreRun,
    ) -> Result<()> {
        let host_dir = self.state.get_agent_host_dir(agent);
        let root = &run.root.clone();
        let options = run.options;
        // A marker is written with its conversations, since the working directory may be another here.
        files.retain(|archived| options.to.is_some() || archived.path.classify() != FileKind::ProjectMarker);
        for path in remove_replaced_files(&mut files) {
            run.report.notes.push(format!("{path} is not restored: a later file or directory has its name"));
        }
        files.sort_by_key(|archived| {
            (archived.exists_at_source, archived.source.mtime_ns, archived.source.ctime_ns)
        });
        let mut files_by_conversation: BTreeMap<String, Vec<ArchivedFile>> = BTreeMap::new();
        for archived in files {
            files_by_conversation
                .entry(find_archived_owner(&host_dir, &archived).unwrap_or_default())
                .or_default()
                .push(archived);
        }
        let mut mapper = TargetMapper::new(agent, root);
        for id in files_by_conversation.keys() {
            if let Some(conversation) = self.index.find_conversation(&host_dir.host, id)? {
                mapper.add_project(self, &conversation, None)?;
            }
        }
        for (id, files) in files_by_conversation {
            let mut slots = mapper.group_by_target(files, &id);
            other_hosts::add_related_files(self, &host_dir.host, &id, &mut slots)?;
            for slot in slots {
                if can_skip_slot(&slot, root) {
                    run.report.unchanged += 1;
                    continue;
                }
                let selected = slot.select_most_complete(&host_dir, root, options.damaged);
                let selected = match selected.as_ref().map(|selected| selected.status) {
                    Ok(ExistingStatus::Truncated) if !options.force => {
                        let note = format!(
                            "{} has lost lines that the archive has; --force restores them",
                            slot.target
                        );
                        run.report.notes.push(note);
                        run.report.unchanged += 1;
                        continue;
                    }
                    Ok(ExistingStatus::Diverged) => {
                        run.report.notes.push(format!(
                            "{} has diverged from the archived copy, and is left as it is",
                            slot.target
                        ));
                        run.report.unchanged += 1;
                        continue;
                    }
                    Ok(ExistingStatus::Truncated | ExistingStatus::Empty) => {
                        match self.index.find_conversation(&host_dir.host, &id)? {
                            Some(conversation) => require_not_in_use(self, &conversation, root).and(selected),
                            None => selected,
                        }
                    }
                    _ => selected,
                };
                self.restore_slot(&host_dir, &id, &slot, selected, run);
            }
        }
        Ok(())
    }

    /// Restores the files and lines of `conversation` that the agent's directory has lost, and keeps what the
    /// agent has added or edited. A transcript that has diverged is archived and replaced.
    pub fn restore_missing_data(
        &mut self,
        conversation: &ConversationRow,
        requested_cwd: Option<&Path>,
        dry_run: bool,
    ) -> Result<RestoreReport> {
        self.update_index_for_restore()?;
        // The index may just have been rebuilt.
        let current = self.index.find_conversation(&conversation.host, &conversation.id)?;
        let conversation = current.ok_or_else(|| ArchiveError::NotFound(conversation.id.clone()))?;
        let options = RestoreOptions { dry_run, force: true, ..RestoreOptions::default() };
        let mut run = RestoreRun::new(self.state.resolve_agent_directory(conversation.agent)?, &options);
        run.requested_cwd = requested_cwd;
        run.report.notes.extend(other_hosts::describe_revert_conflict(self, &conversation, &run.root)?);
        self.restore_ancestors(&conversation, &mut run)?;
        self.restore_incomplete_files(&conversation, &mut run)?;
        run.finish()
    }

    /// Writes the most complete content of each file of `conversation` that cannot be skipped.
    fn restore_incomplete_files(
        &mut self,
        conversation: &ConversationRow,
        run: &mut RestoreRun,
    ) -> Result<()> {
        let host_dir = self.state.get_host_dir(&conversation.host);
        for slot in list_slots(self, &host_dir, conversation, &run.root, run.requested_cwd)? {
            if !can_skip_slot(&slot, &run.root) {
                let selected = slot.select_most_complete(&host_dir, &run.root, run.options.damaged);
                self.restore_slot(&host_dir, &conversation.id, &slot, selected, run);
            }
        }
        Ok(())
    }

    /// Brings the index up to date without mirroring: the agent's current files may be what the restore is to
    /// undo.
    fn update_index_for_restore(&mut self) -> Result<()> {
        if !self.is_locked() {
            // A read-only index cannot be updated, so one that lags its manifest is rebuilt in memory.
            for host_dir in self.state.list_host_dirs() {
                let manifest_len =
                    host_dir.get_manifest_path().metadata().map_or(0, |metadata| metadata.len());
                if self.index.load_cursor(&host_dir.host, MANIFEST_FILE)?.position.offset != manifest_len {
                    self.index = Index::create_temporary()?;
                    break;
                }
            }
            return self.ensure_indexed().map(drop);
        }
        let mut report = self.update_index()?;
        if self.has_scanned_mirror {
            return Ok(());
        }
        for host_dir in self.state.list_host_dirs() {
            self.recover_or_index_unrecorded(&host_dir, &mut report)?;
        }
        self.update_index().map(drop)
    }

    /// Writes `selected` to `slot`, a file of conversation `id`. Records any error in the report of `run`.
    fn restore_slot(
        &mut self,
        host_dir: &HostDir,
        id: &str,
        slot: &Slot,
        selected: Result<SelectedContent>,
        run: &mut RestoreRun,
    ) {
        if let Err(error) = selected.and_then(|selected| self.write_slot(host_dir, id, slot, &selected, run))
        {
            run.record_failure(slot, error);
        }
    }

    /// Writes `selected` to `slot`, or imports it into the agent's database. Backs up a file that it
    /// replaces.
    fn write_slot(
        &mut self,
        host_dir: &HostDir,
        id: &str,
        slot: &Slot,
        selected: &SelectedContent,
        run: &mut RestoreRun,
    ) -> Result<()> {
        if run.options.to.is_none() && self.is_obsolete_transcript(host_dir, slot, selected)? {
            return Ok(());
        }
        let target = slot.get_path(&run.root);
        run.report.notes.extend_from_slice(&selected.notes);
        if selected.content.uses_damaged_state {
            let warning = "it may be truncated, or have wrong or NUL bytes where the damage is";
            run.report.notes.push(format!("{} comes from a damaged copy: {warning}", slot.target));
            run.report.damaged.push(slot.target.clone());
        }
        if let Some((database, id)) = journal::get_database(&slot.target) {
            let target = database.get_path(&run.root);
            let was_incomplete = database::import_missing_conversation(
                database,
                &run.root,
                id,
                &selected.content,
                run.options.dry_run,
            )
            .with_path(&target)?;
            if was_incomplete {
                run.report.restored.push(target);
            } else {
                run.report.unchanged += 1;
            }
            return Ok(());
        }
        if selected.status != ExistingStatus::Same {
            run.report
                .notes
                .extend(ancestors::describe_broken_references(slot, selected).with_path(&target)?);
        }
        if selected.status != ExistingStatus::Same && !run.options.dry_run {
            let staged = stage_verified(&selected.content, &target).with_path(&target)?;
            let is_edited = is_transcript(&slot.target)
                && run.options.to.is_none()
                && slot.target.agent().restorer().reset_retention(staged.as_file()).with_path(&target)?;
            slot.create_project_marker(&run.root)?;
            if selected.status == ExistingStatus::Missing {
                staged.persist_noclobber(&target).map_err(Into::into).with_path(&target)?;
                // Otherwise the next restore would take the edit for a change by the agent.
                if is_edited
                    && slot.is_mirrored_by(host_dir, &run.root)
                    && let Ok(mut writer) = self.require_write_access()
                {
                    writer.import_content(host_dir, &slot.target, fs::open(&target).with_path(&target)?)?;
                }
            } else {
                let note =
                    self.back_up_existing_file(host_dir, id, slot, selected, &run.root, staged.path())?;
                run.report.notes.extend(note);
                fs::commit_staged_file(staged, &target).with_path(&target)?;
            }
        }
        run.report.record_result(slot, target, selected);
        match &selected.newer_host {
            Some(host) if is_transcript(&slot.target) => {
                self.restore_side_files(host, &host_dir.host, id, slot, run)
            }
            _ => Ok(()),
        }
    }

    /// Whether `slot` is a transcript that would make its agent lose the conversation's current one.
    fn is_obsolete_transcript(
        &self,
        host_dir: &HostDir,
        slot: &Slot,
        selected: &SelectedContent,
    ) -> Result<bool> {
        if !is_transcript(&slot.target) {
            return Ok(false);
        }
        let restorer = slot.target.agent().restorer();
        for converted in slot.copies.iter().filter_map(|copy| restorer.get_converted_path(&copy.path)) {
            if self.index.find_archived_file(&host_dir.host, &converted)?.is_some() {
                return Ok(true);
            }
        }
        Ok(restorer.is_harmful_stub(&mut selected.content.open_stream()))
    }

    /// Archives the existing file of `slot` as a version, under the host that mirrors `root` if there is one.
    /// If the archive cannot store it, copies it next to its `replacement`. Returns a note that says where it
    /// is.
    fn back_up_existing_file(
        &mut self,
        host_dir: &HostDir,
        id: &str,
        slot: &Slot,
        selected: &SelectedContent,
        root: &Path,
        replacement: &Path,
    ) -> Result<Option<String>> {
        let target = slot.get_path(root);
        let Some(old) = slot.read_existing(host_dir, root)?.filter(|old| old.len > 0) else {
            return Ok(None);
        };
        let mirroring_host =
            self.state.list_host_dirs().into_iter().rfind(|other| slot.is_mirrored_by(other, root));
        let owner = mirroring_host.as_ref().unwrap_or(host_dir);
        let copies = match slot.other_hosts.iter().find(|(other, _)| other.host == owner.host) {
            Some((_, copies)) => copies.as_slice(),
            None if owner.host == host_dir.host => &slot.copies,
            None => &[],
        };
        let path = copies.last().map_or(&slot.target, |archived| &archived.path);
        // The next ingest would purge a forgotten conversation's file.
        let is_forgotten =
            self.index.load_forgotten(&owner.host)?.conversations.iter().any(|forgotten| forgotten == id);
        if !is_forgotten && let Ok(mut writer) = self.require_write_access() {
            writer.import_content(owner, path, old.open_stream().with_path(&target)?)?;
            writer.import_content(owner, path, fs::open(replacement).with_path(replacement)?)?;
            if selected.status != ExistingStatus::Diverged {
                return Ok(None);
            }
            let host = &owner.host;
            return Ok(Some(format!(
                "the replaced {path} is archived as an earlier version of host `{host}`"
            )));
        }
        let backup_path = target.with_added_extension(format!("replaced-{}", &old.hash[..8]));
        fs::write_atomically(&backup_path, old.open_stream().with_path(&target)?).with_path(&backup_path)?;
        let reason =
            if is_forgotten { "the conversation was forgotten" } else { "the archive is only being read" };
        Ok(Some(format!("{reason}, so the replaced file is kept as {}", backup_path.display())))
    }
}

/// Lists a slot under `root` for every archived file of `conversation`, including its attachments.
fn list_slots(
    reader: &Reader,
    host_dir: &HostDir,
    conversation: &ConversationRow,
    root: &Path,
    requested_cwd: Option<&Path>,
) -> Result<Vec<Slot>> {
    let mut files = reader.index.list_conversation_files(conversation.conversation_key)?;
    files.extend(attachments::list_archived_files(&reader.index, host_dir, conversation)?);
    remove_replaced_files(&mut files);
    let mut mapper = TargetMapper::new(conversation.agent, root);
    mapper.add_project(reader, conversation, requested_cwd)?;
    let mut slots = mapper.group_by_target(files, &conversation.id);
    other_hosts::add_related_files(reader, &conversation.host, &conversation.id, &mut slots)?;
    Ok(slots)
}

/// Where one name has been both a file and a directory, removes the earlier from `files`. Returns the removed paths.
fn remove_replaced_files(files: &mut Vec<ArchivedFile>) -> BTreeSet<RelPath> {
    let get_recency =
        |file: &ArchivedFile| (file.exists_at_source, file.source.ctime_ns, file.source.mtime_ns);
    let by_path: HashMap<&str, &ArchivedFile> = files.iter().map(|file| (file.path.as_str(), file)).collect();
    let mut replaced = BTreeSet::new();
    for file in files.iter() {
        for (separator_index, _) in file.path.as_str().match_indices('/') {
            if let Some(ancestor) = by_path.get(&file.path.as_str()[..separator_index]) {
                let earlier = if get_recency(ancestor) < get_recency(file) { ancestor } else { file };
                replaced.insert(earlier.path.clone());
            }
        }
    }
    files.retain(|file| !replaced.contains(&file.path));
    replaced
}

/// Whether the existing file of `slot` can be kept without reading it: it is not a regular file, or it is the
/// unmodified file that was archived, was never rewritten, and has the same content on every host.
fn can_skip_slot(slot: &Slot, root: &Path) -> bool {
    let target = slot.get_path(root);
    let is_compressed = slot.target.is_compressed_in(root);
    let file = if is_compressed { compression::get_compressed_path(&target) } else { target.clone() };
    let Ok(metadata) = file.symlink_metadata() else { return false };
    if !metadata.is_file() {
        return !is_compressed;
    }
    let [archived] = &slot.copies[..] else { return false };
    let mut file_metadata = fs::to_file_metadata(&metadata);
    if is_compressed {
        if is_copied_from_archive(&target) {
            return false;
        }
        // The manifest has the length of the content.
        file_metadata.len = archived.source.len;
    }
    let mut other_copies = slot.other_hosts.iter().flat_map(|(_, copies)| copies);
    archived.versions == 0
        && archived.source == file_metadata
        && other_copies.all(|other| other.versions == 0 && other.hash == archived.hash)
}

impl RestoreReport {
    /// Counts `target` as restored or unchanged, and reports the merged and damaged versions of `selected`.
    fn record_result(&mut self, slot: &Slot, target: PathBuf, selected: &SelectedContent) {
        let SelectedContent { content, status, .. } = selected;
        let path = &slot.target;
        if *status == ExistingStatus::Same {
            self.unchanged += 1;
        } else {
            self.restored.push(target);
        }
        if content.is_reassembled() && *status != ExistingStatus::Same {
            self.notes.push(format!(
                "{path} was damaged or had lost lines, and is rebuilt from its archived versions"
            ));
        }
        for (number, version) in &content.damaged {
            let cause = format!(
                "version {number} is damaged, and the lines that only it had are missing; `restore --damaged` restores what is left"
            );
            // A version that is no longer than the result probably has no additional lines.
            if version.len > content.len {
                self.failed.push(Failure::new(path, cause));
            } else {
                self.notes.push(format!("{path}: {cause}"));
            }
        }
    }
}

impl<'a> RestoreRun<'a> {
    fn new(root: PathBuf, options: &'a RestoreOptions) -> Self {
        Self { root, requested_cwd: None, options, report: RestoreReport::default() }
    }

    fn record_failure(&mut self, slot: &Slot, error: ArchiveError) {
        let cause = match error {
            ArchiveError::Io { path, cause } if path == slot.get_path(&self.root) => cause.to_string(),
            error => error.to_string(),
        };
        self.report.failed.push(Failure::new(&slot.target, cause));
    }

    /// Syncs the restored files to disk and returns the report.
    fn finish(self) -> Result<RestoreReport> {
        if !self.options.dry_run {
            fs::sync_all(&Vec::from_iter(self.report.restored.iter().map(PathBuf::as_path)))
                .with_path(&self.root)?;
        }
        Ok(self.report)
    }
}

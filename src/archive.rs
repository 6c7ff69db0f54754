//! The [`Archive`]: the public API, a thin facade over the reader and the writers.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::agents::registry::Agent;
use crate::config::ArchiveConfig;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::event_log::event::Event;
use crate::event_log::writer::EventLog;
use crate::index::Index;
use crate::index::query::SessionRow;
use crate::index::secret_scans::SecretScanRow;
use crate::index::selector::Select;
use crate::ingest::artifacts::Artifacts;
use crate::ingest::indexer::IndexUpdater;
use crate::ingest::indexer::host_scan::HostScope;
use crate::ingest::ownership::{NewHost, has_hooks_in_unserved_directories, has_hooks_on_new_machine};
use crate::ingest::pipeline::IngestScope;
use crate::ingest::reconcile;
use crate::ingest::report::IngestReport;
use crate::lifecycle::evidence::{Scope, TmuxSessionCache};
use crate::operations::check::CheckReport;
use crate::operations::forget::{self, ForgetPlan};
use crate::operations::notifications::Announcements;
use crate::operations::overlay;
use crate::operations::remove_secret::{self, SecretRemovalPlan};
use crate::operations::restore::resume::{ResumeOptions, ResumePlan};
use crate::operations::restore::{RestoreOptions, RestoreReport, fresh};
use crate::operations::setup::{self, SetupReport};
use crate::operations::undo::{UndoOptions, UndoPlan};
use crate::platform::tmux::TmuxSession;
use crate::storage::host_dir::LOCAL_HOST;
use crate::storage::mirror::MirrorReport;
use crate::storage::plan::Step;
use crate::views::search::MaskedWords;
use crate::views::unreadable::UnreadableFiles;
use crate::views::{Mask, Reader};

/// An archive of coding-agent sessions.
///
/// Its read methods are those of [`Reader`]. They do not update the index, so call [`refresh`](Self::refresh)
/// or [`ingest`](Self::ingest) first.
pub struct Archive {
    reader: Reader,
    shows_progress: bool,
}

impl Deref for Archive {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

/// Opening, options and SQL.
impl Archive {
    /// Opens an archive. If `config.state_dir` does not exist, the archive is empty and the first ingest
    /// creates it.
    pub fn open(config: ArchiveConfig) -> Result<Self> {
        Ok(Self { reader: Reader::open(config)?, shows_progress: false })
    }

    /// Enables a progress bar for long operations, if stderr is a terminal.
    pub fn show_progress(&mut self) {
        self.shows_progress = true;
    }

    /// Sets the `mask` that searches and postmortems apply to a whole text before they take an excerpt, so
    /// that it never receives a truncated secret.
    pub fn set_mask(&mut self, mask: Mask) {
        self.reader.mask = mask;
    }

    /// Sets the words whose masked occurrences a search must not find.
    pub(crate) fn set_masked_words(&mut self, masked_words: Option<Arc<MaskedWords>>) {
        self.reader.masked_words = masked_words;
    }

    /// Sets the collector in which searches, postmortems and conversations record the files that they skip.
    pub(crate) fn set_unreadable_files(&mut self, unreadable: UnreadableFiles) {
        self.reader.unreadable = unreadable;
    }

    /// Sets how long a working session must be inactive to count as `stalled`. The default is ten minutes.
    pub fn set_stalled_after(&mut self, threshold: Duration) -> Result<()> {
        self.reader.stalled_after = Some(threshold.as_secs_f64());
        self.index.set_stall_threshold(threshold.as_secs_f64())
    }

    /// Runs one read-only SQL statement and calls `visit` with the column names and each row. Returns the
    /// column names.
    pub fn sql<E: From<ArchiveError>>(
        &mut self,
        sql: &str,
        visit: impl FnMut(&[String], Vec<Value>) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        self.reader.index.run_user_sql(sql, visit)
    }

    /// Creates an [`IndexUpdater`]. Waits for the archive's lock, unless the archive is read-only.
    fn create_updater(&mut self) -> Result<IndexUpdater<'_>> {
        IndexUpdater::acquire_if_writable(&mut self.reader, self.shows_progress)
    }

    /// Blocks until it holds the archive's lock.
    fn acquire_lock(&mut self) -> Result<IndexUpdater<'_>> {
        IndexUpdater::acquire(&mut self.reader, self.shows_progress)
    }

    /// Checks the directories before locking: that creates the state directory, which must not be inside an
    /// agent's directory.
    fn acquire_lock_for_mirroring(&mut self) -> Result<IndexUpdater<'_>> {
        self.state.require_no_nested_directories()?;
        self.acquire_lock()
    }

    /// Like [`Self::acquire_lock_for_mirroring`], for an ingest that changes only hosts with a source directory.
    fn acquire_lock_for_changes(&mut self) -> Result<IndexUpdater<'_>> {
        self.state.require_no_nested_directories()?;
        IndexUpdater::acquire_with_scope(HostScope::Sourced, &mut self.reader, self.shows_progress)
    }
}

/// Ingest and verification.
impl Archive {
    /// Mirrors each agent's directory, indexes the log and the mirror, and records which sessions have ended.
    /// The report lists the files that failed.
    pub fn ingest(&mut self) -> Result<IngestReport> {
        self.acquire_lock_for_mirroring()?.bind_and_get_writer()?.ingest(IngestScope::Full)
    }

    /// Waits for the archive's lock, calls `on_locked`, then runs the ingest that hooks have queued.
    pub(crate) fn run_queued_ingest(&mut self, on_locked: impl FnOnce()) -> Result<IngestReport> {
        let mut updater = self.acquire_lock_for_changes()?;
        on_locked();
        updater.bind_and_get_writer()?.run_queued_ingest()
    }

    /// Like [`ingest`](Self::ingest), for a watcher that was notified of changes at `paths`. `None` means that
    /// any file may have changed.
    pub(crate) fn ingest_changes(&mut self, paths: Option<&BTreeSet<PathBuf>>) -> Result<IngestReport> {
        let mut updater = self.acquire_lock_for_changes()?;
        let mut writer = updater.bind_and_get_writer()?;
        match paths {
            Some(paths) => writer.ingest_changed_paths(paths),
            None => writer.ingest(IngestScope::Refresh),
        }
    }

    /// Discards the index and ingests into a new one, which is built only from the archive's files.
    pub fn rebuild(&mut self) -> Result<IngestReport> {
        let mut updater = self.acquire_lock_for_mirroring()?;
        let mut writer = updater.bind_and_get_writer()?;
        writer.reset_index()?;
        writer.ingest(IngestScope::Full)
    }

    /// Like [`ingest`](Self::ingest), for a caller that only reads: an archive that is bound to another
    /// machine or other directories is only indexed, and a locked or read-only one is not changed.
    pub fn refresh(&mut self) -> Result<IngestReport> {
        const TIMEOUT: Duration = Duration::from_secs(1);
        const NOT_STARTED: &str = "nothing is mirrored or reconciled until the first `xa-archive ingest`";
        if !self.state.is_writable() {
            let report = self.ensure_indexed()?;
            self.create_updater()?.update_liveness(|_| true)?;
            return Ok(if self.state.path().exists() {
                report
            } else {
                report.with_note(format!("{} does not exist; {NOT_STARTED}", self.state.path().display()))
            });
        }
        let Some(mut updater) =
            IndexUpdater::acquire_with_timeout(TIMEOUT, &mut self.reader, self.shows_progress)?
        else {
            return Ok(self
                .ensure_indexed()?
                .with_note("another ingest is running; the results may be out of date".into()));
        };
        if updater.state.origin.is_some() && updater.state.is_owned() {
            return updater.require_write_access()?.ingest(IngestScope::Refresh);
        }
        let note = match updater.state.describe_ownership_mismatch() {
            Some(reason) => format!("{reason}, so it is only read: nothing is mirrored or reconciled"),
            None => NOT_STARTED.into(),
        };
        let report = updater.update_index()?;
        updater.update_liveness(|host_dir| host_dir.is_on_this_machine())?;
        Ok(report.with_note(note))
    }

    /// Brings the index up to date with the archive's own files, without mirroring or reconciling.
    pub fn update_index(&mut self) -> Result<IngestReport> {
        self.create_updater()?.update_index()
    }

    /// Builds the index if there is no usable one. Does not update an existing index.
    pub fn ensure_indexed(&mut self) -> Result<IngestReport> {
        if self.index.is_usable()? { Ok(IngestReport::default()) } else { self.update_index() }
    }

    /// Caches the results of `scans` in the index, so that those files need not be scanned for
    /// secrets again. Does nothing if the archive is locked or read-only.
    pub(crate) fn save_secret_scans(&mut self, scanner_version: &str, scans: &[SecretScanRow]) -> Result<()> {
        if scans.is_empty() || !self.state.is_writable() || !self.index.is_published() {
            return Ok(());
        }
        let Some(mut updater) = IndexUpdater::acquire_with_timeout(Duration::ZERO, &mut self.reader, false)?
        else {
            return Ok(());
        };
        updater.get_index_writer().save_secret_scans(scanner_version, scans)?;
        updater.index.publish()
    }

    /// Deletes the index, which the next refresh builds again.
    pub fn discard_index(&mut self) -> Result<()> {
        let mut updater = self.acquire_lock()?;
        updater.index = Index::create_temporary()?;
        Index::remove(updater.state.path())
    }

    /// Copies the new and changed files of `conversation`, or with `None` of all conversations. A file that
    /// fails is reported and does not stop the others.
    pub fn mirror(&mut self, conversation: Option<&str>) -> Result<MirrorReport> {
        self.acquire_lock_for_mirroring()?.bind_and_get_writer()?.run_mirror(conversation, IngestScope::Full)
    }

    /// Like [`mirror`](Self::mirror) for a `conversation` that has just ended, but lists only its own files.
    pub(crate) fn mirror_ended_conversation(&mut self, conversation: &str) -> Result<MirrorReport> {
        self.acquire_lock_for_changes()?
            .bind_and_get_writer()?
            .run_mirror(Some(conversation), IngestScope::Turn)
    }

    /// Returns the action that [`mirror`](Self::mirror) would take for each source file.
    pub fn plan_mirror(&mut self, conversation: Option<&str>) -> Result<Vec<Step>> {
        self.state.require_ownership()?;
        self.create_updater()?.plan_mirror(conversation)
    }

    /// Verifies the log, every archived file and the index. With `repair`, rebuilds the index and copies
    /// damaged files again from a source that still has them.
    pub fn check(&mut self, repair: bool) -> Result<CheckReport> {
        self.state.path().metadata().with_path(self.state.path())?;
        self.create_updater()?.check(repair)
    }

    /// Accepts the damage that [`check`](Self::check) now finds, so that only further damage is a fault.
    pub fn accept_losses(&mut self) -> Result<()> {
        self.acquire_lock()?.require_write_access()?.accept_losses()
    }
}

/// Detecting that sessions have ended.
impl Archive {
    /// Marks as ended each open session that is not in `live` and has no other evidence of being alive.
    /// Returns the appended events. `None` means that tmux could not be queried.
    ///
    /// A session that starts after `live` was taken would look dead, so use
    /// [`reconcile_with_tmux`](Self::reconcile_with_tmux) unless the list comes from elsewhere.
    pub fn reconcile(&mut self, live: Option<&[TmuxSession]>) -> Result<Vec<Event>> {
        let list_sessions =
            || live.map(<[_]>::to_vec).ok_or_else(|| ArchiveError::Tmux("could not be queried".into()));
        self.acquire_lock()?
            .require_write_access()?
            .reconcile(&mut TmuxSessionCache::new(&list_sessions), false)
    }

    /// Reconciles against the running tmux server. Returns the events, and the error if tmux could not be
    /// queried.
    pub fn reconcile_with_tmux(&mut self, dry_run: bool) -> Result<(Vec<Event>, Option<ArchiveError>)> {
        let mut tmux = TmuxSessionCache::from_server();
        Ok((self.acquire_lock()?.require_write_access()?.reconcile(&mut tmux, dry_run)?, tmux.into_error()))
    }

    /// Whether a reconcile would append any event. It scans no directory, so it is cheap enough to poll.
    pub(crate) fn has_liveness_changes(&self) -> Result<bool> {
        Ok(!reconcile::preview_reconcile_events(self, &TmuxSessionCache::from_server(), Scope::Verdicts)?
            .is_empty())
    }

    /// Opens the record of delivered notifications. Endings that were detected before the first call are
    /// never delivered, so ingest first. Fails if another watcher has it open.
    pub fn announcements(&self) -> Result<Announcements> {
        Announcements::open(self.state.path())
    }
}

/// Restoring, resuming, annotating and forgetting.
impl Archive {
    /// Restores all files of one conversation into one project directory, with the current time as their
    /// mtime.
    pub fn restore(
        &mut self,
        selector: &(impl Select + ?Sized),
        options: &RestoreOptions,
    ) -> Result<RestoreReport> {
        self.create_updater()?.restore(selector, options)
    }

    /// Restores every archived file that is missing or empty in the agent's directory. With `options.force`,
    /// also replaces files that were accidentally truncated.
    pub fn restore_all(&mut self, options: &RestoreOptions) -> Result<RestoreReport> {
        self.create_updater()?.restore_all(options)
    }

    /// Restores the missing data of a conversation, and returns how to resume it. Fails if it is in use.
    pub fn prepare_resume(&mut self, selector: &(impl Select + ?Sized), dry_run: bool) -> Result<ResumePlan> {
        self.prepare_resume_with(selector, &ResumeOptions { dry_run, directory: None })
    }

    /// Like [`prepare_resume`](Self::prepare_resume), but `options` can set the working directory.
    pub fn prepare_resume_with(
        &mut self,
        selector: &(impl Select + ?Sized),
        options: &ResumeOptions,
    ) -> Result<ResumePlan> {
        let target = self.resolve(selector)?;
        self.create_updater()?.prepare_resume(&target, options)
    }

    /// Makes later restores skip their scan of the mirror for unrecorded copies, which an earlier one has done.
    pub(crate) fn skip_mirror_scans(&mut self) {
        self.reader.has_scanned_mirror = true;
    }

    /// Writes the text of a [brief](Reader::brief) to a file, and returns how to start a new conversation of
    /// `agent` from it. Mask `brief` if `agent` is not the conversation's own agent.
    pub fn prepare_fresh(
        &self,
        selector: &(impl Select + ?Sized),
        agent: Agent,
        brief: &str,
        options: &ResumeOptions,
    ) -> Result<ResumePlan> {
        fresh::prepare_fresh_start(self, &self.resolve(selector)?, agent, brief, options)
    }

    /// The log that this archive shares with Python xa.
    pub fn log(&self) -> EventLog {
        self.state.get_host_dir(LOCAL_HOST).get_event_log()
    }

    /// Sets the label of `session`. `None` clears it.
    pub fn label(&self, session: &SessionRow, label: Option<&str>) -> Result<()> {
        overlay::append_annotation(&self.log(), session, Some(label.unwrap_or("")), None)
    }

    /// Sets whether `session` is omitted from listings.
    pub fn hide(&self, session: &SessionRow, hidden: bool) -> Result<()> {
        overlay::append_annotation(&self.log(), session, None, Some(hidden))
    }

    /// Computes what [`forget`](Self::forget) would remove. Fails if the session is live, `selector` is
    /// ambiguous, or the archive is bound to another machine or other directories.
    pub fn plan_forget(&self, selector: &str) -> Result<ForgetPlan> {
        forget::plan_forget(self, selector, false)
    }

    /// Like [`plan_forget`](Self::plan_forget), but includes the forks that depend on the conversation
    /// instead of failing because of them.
    pub fn plan_forget_with_forks(&self, selector: &str) -> Result<ForgetPlan> {
        forget::plan_forget(self, selector, true)
    }

    /// Permanently removes what `plan` lists. Later ingests skip it.
    pub fn forget(&mut self, plan: &ForgetPlan) -> Result<()> {
        self.acquire_lock()?.require_write_access()?.forget(plan)
    }

    /// Brings the archive up to date, and plans how to put back the files that the session `selector` changed.
    pub(crate) fn plan_undo(&mut self, selector: &str, options: &UndoOptions) -> Result<UndoPlan> {
        self.acquire_lock()?.require_write_access()?.plan_undo(selector, options)
    }

    /// Applies `plan`, and returns the files that failed. `on_saved` gets the id that undoes this undo.
    pub(crate) fn undo(
        &mut self,
        plan: &UndoPlan,
        on_saved: impl FnMut(&str),
    ) -> Result<Vec<(PathBuf, std::io::Error)>> {
        self.acquire_lock()?.require_write_access()?.undo(plan, on_saved)
    }

    /// Finds the files in which [`remove_secret`](Self::remove_secret) would replace `value`. Fails if `value`
    /// is too short, or the archive is bound to another machine or other directories.
    pub fn plan_secret_removal(&self, value: &str) -> Result<SecretRemovalPlan> {
        remove_secret::plan_secret_removal(&self.state, value)
    }

    /// Permanently replaces the value of `plan` with asterisks in every file of the archive. Later ingests do
    /// not bring it back.
    pub fn remove_secret(&mut self, plan: &SecretRemovalPlan) -> Result<()> {
        self.acquire_lock()?.require_write_access()?.remove_secret(plan)
    }
}

/// Hooks and hosts.
impl Archive {
    /// Adds hooks that run `binary` to the settings of each installed agent. `None` removes them.
    pub fn setup(&mut self, binary: Option<&Path>, dry_run: bool) -> Result<SetupReport> {
        setup::configure_hooks(&mut self.reader, binary, dry_run)
    }

    /// Binds a moved archive to this machine and the configured agent directories.
    pub fn adopt(&mut self) -> Result<()> {
        self.acquire_lock()?.adopt_archive()
    }

    /// Registers `directory`, another machine's archive or agent directory, as host `name`. Every later
    /// ingest imports from it. Returns the host's previous directory, if it had a different one.
    pub fn add_host(&mut self, name: &str, directory: &Path) -> Result<Option<PathBuf>> {
        let host = NewHost::new(&self.state, name, directory)?;
        self.acquire_lock()?.add_host(host)
    }

    /// Pushes what has been [ingested](Self::ingest) to a directory or bucket, and pulls and indexes every other
    /// host's files. Calls `notify` with each message for the user, such as that a key was created. It blocks, so
    /// it must not be called from an async task.
    #[cfg(feature = "sync")]
    pub fn sync(
        &mut self,
        options: &crate::sync::SyncOptions,
        notify: &dyn Fn(&str),
    ) -> Result<crate::sync::SyncReport, crate::sync::SyncError> {
        crate::sync::sync_archive(&mut self.reader, options, self.shows_progress, notify)
    }

    /// Like [`ingest`](Self::ingest), and also imports each path of `sources` under the host name that it is
    /// paired with, without registering it. A path is an archive, an agent directory, a log of
    /// `claude -p --output-format stream-json`, or a directory of these, whose subdirectories become the hosts
    /// `NAME-SUBDIRECTORY`. Imports nothing if a path has none of them.
    pub fn import_once(&mut self, sources: &[(String, PathBuf)]) -> Result<IngestReport> {
        let artifacts = Artifacts::find(&self.state, sources)?;
        self.reader.state.one_time_sources = artifacts.sources.clone();
        let result = self.ingest();
        self.reader.state.one_time_sources.clear();
        let mut report = result?;
        report.add_failures(artifacts.failed);
        Ok(report)
    }

    /// Stops importing from the registered directories of `hosts`. What was archived from them is kept.
    pub fn remove_sources(&mut self, hosts: &[String]) -> Result<()> {
        self.acquire_lock()?.remove_sources(hosts)
    }

    /// Registers the machine and the agent directory in which a hook has run. Call it before the ingest that
    /// follows a hook.
    ///
    /// A rebuilt container has a new machine id, and that the hooks of `setup` run in it proves that it owns
    /// the archive; reading the archive does not. An unarchived directory that has those hooks becomes a
    /// host.
    pub(crate) fn register_hook_environment(&mut self) -> Result<()> {
        if has_hooks_on_new_machine(&self.state) {
            self.acquire_lock()?.register_machine()?;
        }
        if has_hooks_in_unserved_directories(&self.state) {
            self.acquire_lock_for_mirroring()?.add_hosts_for_configured_directories()?;
        }
        Ok(())
    }
}

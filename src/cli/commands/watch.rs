//! `ingest --watch`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::archive::Archive;
use crate::ingest::report::IngestReport;
use crate::operations::notifications::Announcement;
use crate::operations::notifications::Announcements;
use crate::operations::notifications::NotificationKind;
use anyhow::Result;
use notify::{RecursiveMode, Watcher};

use super::exec::CommandRunner;
use crate::cli::context::{Context, print_ingest_warnings, warn, warn_of_unreadable_files};
use crate::cli::retry::retry_if_index_damaged;

/// How often the index is polled for state changes, since a stall changes no file.
const STATE_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How often tmux and the processes are polled while a session runs, since a process exit changes no file.
const LIVENESS_POLL_INTERVAL: Duration = Duration::from_secs(4);
/// How often every file is listed, for changes that file notifications miss, as on a network mount.
const LISTING_INTERVAL: Duration = Duration::from_secs(60);
/// How often grown files are compared in full, and cold ones are compressed.
const FULL_INGEST_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// With more changed paths than this, listing every file costs less.
const MAX_CHANGED_PATHS: usize = 256;
/// Lets a burst of writes finish.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(200);

/// Ingests whenever something changes, and runs the command `exec` for each notification of one of `kinds`.
/// Returns only on an error.
pub fn run(
    mut archive: Archive,
    context: &mut Context,
    exec: Option<&str>,
    kinds: &[NotificationKind],
) -> Result<()> {
    context.out.flush()?;
    let mut notifier = match exec {
        Some(command) => Some(Notifier {
            announcements: archive.announcements()?,
            kinds,
            runner: CommandRunner::new(command),
        }),
        None => None,
    };
    let (sender, changes) = mpsc::sync_channel(1);
    let changed_paths = Arc::new(ChangedPaths::default());
    let notified_paths = changed_paths.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        if event.is_ok_and(|event| notified_paths.add_event(event)) {
            let _ = sender.try_send(());
        }
    })?;
    let mode =
        |is_recursive| if is_recursive { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
    let mut unwatched: Vec<_> =
        context.config.watched_directories().map(|(path, is_recursive)| (path, mode(is_recursive))).collect();
    let mut last_warning = String::new();
    let mut has_changed = true;
    let (mut last_listing, mut last_full_ingest) = (Instant::now(), Instant::now());
    let mut last_liveness_check = Instant::now();
    loop {
        unwatched.retain(|(path, mode)| watcher.watch(path, *mode).is_err());
        let is_listing_due = last_listing.elapsed() >= LISTING_INTERVAL;
        // Ingest before notifying, since the index may not yet show that the state has ended.
        let has_state_change = || {
            notifier.as_ref().is_some_and(|notifier| {
                notifier.list_state_changes(&archive).is_ok_and(|pending| !pending.is_empty())
            })
        };
        let mut has_liveness_change = || {
            if last_liveness_check.elapsed() < LIVENESS_POLL_INTERVAL {
                return false;
            }
            last_liveness_check = Instant::now();
            archive.has_liveness_changes().unwrap_or(true)
        };
        if has_changed || is_listing_due || has_state_change() || has_liveness_change() {
            let is_full = last_full_ingest.elapsed() >= FULL_INGEST_INTERVAL;
            let paths = changed_paths.take_paths().filter(|_| has_changed && !is_listing_due);
            last_liveness_check = Instant::now();
            if paths.is_none() {
                last_listing = Instant::now();
            }
            if is_full {
                last_full_ingest = Instant::now();
            }
            let ingest_and_notify = |archive: &mut Archive| {
                let report =
                    if is_full { archive.ingest()? } else { archive.ingest_changes(paths.as_ref())? };
                if let Some(notifier) = &mut notifier {
                    notifier.dispatch_pending(archive)?;
                }
                Ok(report)
            };
            let result = retry_if_index_damaged(&mut archive, ingest_and_notify, |archive| {
                Ok(archive.discard_index()?)
            });
            warn_of_unreadable_files(&context.unreadable);
            warn_if_changed(result, &mut last_warning);
        }
        has_changed = changes.recv_timeout(STATE_POLL_INTERVAL).is_ok();
        if has_changed {
            std::thread::sleep(DEBOUNCE_DELAY);
            let _ = changes.try_recv();
        }
    }
}

/// The paths that have changed since the last ingest. `None`, as at the start, means that any may have.
#[derive(Default)]
struct ChangedPaths(Mutex<Option<BTreeSet<PathBuf>>>);

impl ChangedPaths {
    /// Adds the paths of `event`. Returns `false` for a read, and for this process's own writes to the index.
    fn add_event(&self, event: notify::Event) -> bool {
        let is_index_file = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"index.db"))
        };
        let has_lost_events = event.need_rescan();
        if event.kind.is_access() || !has_lost_events && event.paths.iter().all(is_index_file) {
            return false;
        }
        let mut changed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(paths) = &mut *changed {
            paths.extend(event.paths);
        }
        changed.take_if(|paths| has_lost_events || paths.len() > MAX_CHANGED_PATHS);
        true
    }

    fn take_paths(&self) -> Option<BTreeSet<PathBuf>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).replace(BTreeSet::new())
    }
}

/// Prints the warnings or the error of `result` unless they equal `last_warning`, so that a persistent fault
/// does not flood the log.
fn warn_if_changed(result: Result<IngestReport>, last_warning: &mut String) {
    let warning = match &result {
        Ok(report) => format!("{:?}{:?}{}", report.notes, report.mirror.failed, report.problems),
        Err(error) => format!("{error:#}"),
    };
    if warning == *last_warning {
        return;
    }
    match result {
        Ok(report) => print_ingest_warnings(&report),
        Err(_) => warn(&warning),
    }
    *last_warning = warning;
}

/// Passes the notifications that `--on` selects to the `--exec` command.
struct Notifier<'a> {
    announcements: Announcements,
    kinds: &'a [NotificationKind],
    runner: CommandRunner,
}

impl Notifier<'_> {
    fn list_state_changes(&self, archive: &Archive) -> Result<Vec<Announcement>> {
        if self.kinds.iter().all(|kind| *kind == NotificationKind::Ended) {
            return Ok(Vec::new());
        }
        let mut state_changes = self.announcements.state_changes(archive, crate::platform::fs::now())?;
        state_changes.retain(|change| self.kinds.contains(&change.kind));
        Ok(state_changes)
    }

    /// Queues the command for each pending notification of a selected kind.
    fn dispatch_pending(&mut self, archive: &Archive) -> Result<()> {
        let mut pending = self.list_state_changes(archive)?;
        if self.kinds.contains(&NotificationKind::Ended) {
            pending.extend(self.announcements.endings(archive)?);
        }
        let mut result = Ok(());
        for announcement in pending {
            match archive.postmortem(&announcement.session) {
                Ok(postmortem) => {
                    self.announcements.mark_started(&announcement);
                    self.runner.enqueue(announcement, postmortem);
                }
                // This one is retried after the next ingest, and does not block the later ones.
                Err(error) => result = Err(error.into()),
            }
        }
        result
    }
}

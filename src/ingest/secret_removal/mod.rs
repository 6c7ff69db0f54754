//! Replaces removed secrets in the archive's files, and again if they reappear.
//!
//! Their positions are saved first, in a file that `origin.json` names once the work is complete. So the next
//! run finishes a removal that was interrupted, or that a backup has undone. Each step can be repeated.

mod hashes;
pub mod search;
mod stored_file;

use std::collections::HashSet;

use self::search::{Finding, search_archive};
use self::stored_file::remove_file_durably;
use super::ArchiveWriter;
use super::report::IngestReport;
use crate::error::{IoResultExt, Result};
use crate::index::Index;
use crate::platform::fs;
use crate::storage::conflicts::{OriginalFile, list_conflict_copies};
use crate::storage::host_dir::{HostDir, parse_pane_session_id};
use crate::storage::origin::Origin;
use crate::storage::removal::Removals;
use crate::storage::sync_directory::SyncDirectory;
use crate::storage::versions::RecentVersions;

impl ArchiveWriter<'_> {
    /// Whether a removal has been requested that `origin.json` does not record as complete.
    pub(super) fn has_pending_removal(&self) -> Result<bool> {
        let (Some(removals), Some(origin)) = (&self.state.removals, &self.state.origin) else {
            return Ok(false);
        };
        let requests = removals.directory.list_requests().with_path(&removals.directory.0)?;
        Ok(!origin.has_completed_removals(&requests))
    }

    /// Finishes a pending removal. With `checks_changed_files`, also searches the files that have changed since
    /// the last search. Leaves the index empty if it may have had a value.
    pub(super) fn finish_removals(
        &mut self,
        checks_changed_files: bool,
        report: &mut IngestReport,
    ) -> Result<()> {
        let Some(removals) = self.state.removals.clone() else { return Ok(()) };
        if self.has_pending_removal()? {
            return self.replace_removed_values(&removals, true);
        }
        if checks_changed_files && let Err(error) = self.replace_removed_values(&removals, false) {
            // A file that cannot be searched must not stop the archiving, unless files are partly edited.
            if self.has_pending_removal()? {
                return Err(error);
            }
            report.notes.push(format!("the archive could not be searched for removed secrets: {error}"));
        }
        Ok(())
    }

    /// Replaces the values of `removals` in all files if `is_complete`, and otherwise in those that have changed.
    pub fn replace_removed_values(&mut self, removals: &Removals, is_complete: bool) -> Result<()> {
        let directory = &removals.directory;
        // Some file systems count in whole seconds.
        let started_at_ns = (fs::now() - fs::get_timestamp_resolution()).floor() as i64 * 1_000_000_000;
        let verified_at_ns = directory.read_verified_time();
        let since_ns = if is_complete || verified_at_ns > started_at_ns { 0 } else { verified_at_ns };
        let mut findings = search_archive(&self.state, removals, since_ns)?;
        // A backup can bring back the old hashes of a file without the file.
        findings.retain(|finding| is_complete || finding.has_values());
        if is_complete || !findings.is_empty() {
            self.edit_files(removals, &findings, is_complete)?;
        }
        directory.write_verified_time(started_at_ns).with_path(&directory.0)
    }

    fn edit_files(&mut self, removals: &Removals, findings: &[Finding], is_complete: bool) -> Result<()> {
        let directory = &removals.directory;
        // An earlier release would copy the values from their sources again.
        self.edit_origin(Origin::enable_removals)?;
        let scans = || findings.iter().flat_map(|finding| &finding.scans);
        let is_request = !self.has_pending_removal()?;
        removals
            .save_positions(scans().flat_map(|scan| &scan.positions), is_request)
            .with_path(&directory.0)?;
        let outdated_hashes: HashSet<&String> = scans().flat_map(|scan| &scan.outdated_hashes).collect();
        removals
            .retain_positions(|position| !outdated_hashes.contains(&position.hash))
            .with_path(&directory.0)?;

        let is_local_pane_log = |Finding { file, .. }: &Finding| {
            file.host_dir.is_on_this_machine() && parse_pane_session_id(file.path.as_str()).is_some()
        };
        let is_indexed = is_complete || !findings.iter().all(is_local_pane_log);
        if is_indexed {
            // Deleted rows would remain in free pages. An index that outlived an edited manifest would also
            // restore the old hashes to it.
            self.reset_index()?;
            Index::remove(self.state.path())?;
        }
        for host_dir in self.state.list_host_dirs().iter().filter(|host_dir| host_dir.root.is_dir()) {
            let is_on_host = |finding: &&Finding| finding.file.host_dir.host == host_dir.host;
            let host_findings: Vec<&Finding> = findings.iter().filter(is_on_host).collect();
            if is_indexed {
                remove_derived_files(host_dir).with_path(&host_dir.root)?;
                hashes::replace_hashes(host_dir, removals, &host_findings)?;
            }
            let edited = host_findings.iter().filter(|finding| finding.has_values());
            let edited_paths = edited.map(|finding| finding.file.path.as_str()).collect();
            SyncDirectory::new(self.state.path()).erase_file_hashes(&host_dir.host, &edited_paths)?;
            for Finding { file, .. } in host_findings.into_iter().filter(|finding| finding.has_values()) {
                fs::ignore_not_found(file.replace_values(removals)).with_path(&file.get_location())?;
            }
        }
        let requests = directory.list_requests().with_path(&directory.0)?;
        self.edit_origin(|origin| origin.completed_removals = requests)
    }
}

/// Removes the files of `host_dir` that only duplicate others, and cannot be edited.
fn remove_derived_files(host_dir: &HostDir) -> std::io::Result<()> {
    RecentVersions::new(host_dir).clear()?;
    // The directory itself tells the next step that the manifest may be out of date.
    for entry in fs::iter_dir_entries(&host_dir.get_staging_dir()) {
        remove_file_durably(&entry.path())?;
    }
    for copy in list_conflict_copies(host_dir) {
        if copy.original == OriginalFile::Derived {
            remove_file_durably(&copy.file)?;
        }
    }
    Ok(())
}

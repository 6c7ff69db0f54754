//! The invariants that must hold after any history.

use std::fs;

use proptest::prelude::*;

use super::model::{Model, SECRET, is_history_path};
use super::steps::{Change, Component, FollowUp, Step};
use crate::support::*;

impl Model {
    /// Checks the invariants after the last step.
    pub fn verify(mut self) -> Result<(), TestCaseError> {
        self.apply_step(&Step::Change(0, Change::Append));
        self.run_follow_up(&FollowUp::Mirror);
        self.run_follow_up(&FollowUp::Refresh);
        let (home, has_damaged_content) = (&self.home, self.has_damaged_content());
        let latest = &self.sources[0].path;
        prop_assert!(
            fs::read(home.get_mirror_path(latest)).ok() == fs::read(latest).ok(),
            "mirroring has stopped"
        );
        if self.has_forgotten {
            let mut leaking_files = home.list_files_containing(SECRET);
            leaking_files.retain(|path| !(self.has_corrupt_history && is_history_path(path)));
            prop_assert_eq!(leaking_files, EMPTY);
            self.sources[1].archived_states.clear();
        }
        let mut check = home.run(&["check"]);
        if check.stdout.contains("index.db") && self.damaged_components.contains(&Component::Index) {
            check = home.run(&["check", "--repair"]);
        }
        let is_intact = check.status == Some(0);
        prop_assert!(is_intact || has_damaged_content, "{}{}", check.stdout, check.stderr);
        // If both the content and its hashes are damaged, a loss cannot be detected.
        let is_loss_undetectable = has_damaged_content
            && self.damaged_components.contains(&Component::Manifest)
            || self.has_lost_all_records;
        // SQLite's integrity check does not detect NUL bytes inside a row.
        if is_intact && !is_loss_undetectable && !self.has_corrupt_index {
            let before = home.dump_tables();
            home.delete_index();
            home.open_archive().update_index().unwrap();
            prop_assert_eq!(before, home.dump_tables());
        }
        if is_loss_undetectable {
            return Ok(());
        }
        let list_kept_sources =
            || self.sources.iter().enumerate().filter(|(index, _)| !(self.has_forgotten && *index == 1));
        if is_intact {
            let import = self.import();
            prop_assert_eq!(import.status, Some(0), "{}", import.stderr);
            self.importer.run_ok(&["check"]);
            for (_, source) in list_kept_sources() {
                source.assert_no_silent_loss(
                    &self.importer,
                    Some("laptop"),
                    &source.archived_states,
                    true,
                )?;
            }
            self.importer.assert_index_equals_rebuild();
        }
        if let Some(mut backup) = self.backup.take() {
            backup.copy_files(home, usize::MAX);
            backup.target.run(&["ingest", "--adopt"]);
            // A backup of a damaged archive can lack both a state and the manifest line for it.
            let was_damaged = has_damaged_content || self.damaged_components.contains(&Component::Manifest);
            let is_backup_intact = backup.target.run(&["check"]).status == Some(0) && !was_damaged;
            for (index, source) in list_kept_sources() {
                source.assert_no_silent_loss(
                    &backup.target,
                    None,
                    &backup.expected_states[index],
                    is_backup_intact,
                )?;
            }
        }
        home.clear_claude_dir();
        home.delete_index();
        for (_, source) in list_kept_sources() {
            source.assert_no_silent_loss(home, None, &source.archived_states, is_intact)?;
        }
        Ok(())
    }
}

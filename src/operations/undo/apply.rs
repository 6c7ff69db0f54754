//! Carries out an [`UndoPlan`]: archives what it overwrites, verifies those copies, and only then changes files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{UndoPlan, UndoStep};
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::snapshots::{ChangeRow, TurnRow};
use crate::ingest::ArchiveWriter;
use crate::model::snapshot::{PathChange, StoredContent, StoredState, TurnRecord};
use crate::model::window::RunWindow;
use crate::platform::fs;
use crate::util::random_id::create_random_id;
use crate::util::relative_path::RelPath;
use crate::workspace::file::{FileContent, iter_parents};
use crate::workspace::pending::{BlobStore, PendingTurns, mark_open_turns_as_overlapped};
use crate::workspace::replacement::{Replacement, create_directory, remove_empty_directory};

impl ArchiveWriter<'_> {
    /// Applies the steps of `plan`, and returns those that failed. Before it changes a worktree, it calls `on_saved`
    /// with the id that undoes this undo.
    pub fn undo(
        &mut self,
        plan: &UndoPlan,
        mut on_saved: impl FnMut(&str),
    ) -> Result<Vec<(PathBuf, std::io::Error)>> {
        if plan.has_conflict() {
            return Err(ArchiveError::UndoConflict);
        }
        self.remove_temporary_files(plan)?;
        let mut saved_worktrees = Vec::new();
        for root in BTreeSet::from_iter(plan.steps.iter().map(|step| step.root.as_str())) {
            let steps: Vec<&UndoStep> = plan.steps.iter().filter(|step| step.root == root).collect();
            saved_worktrees.push((root, self.save_overwritten_files(plan, root, &steps)?, steps));
        }
        let mut failures = Vec::new();
        let mut apply_step = |id: &str, step: &UndoStep| {
            let replacement = Replacement {
                path: &step.path,
                expected: step.current.as_ref(),
                new: step.restored.as_ref(),
                temporary_name: build_temporary_name(id, &step.path),
            };
            if let Err(error) = replacement.apply(step.root.as_ref()) {
                failures.push((step.get_location(), error));
            }
        };
        // Deletions come first, since a file may be restored where they leave an empty directory.
        for (root, id, steps) in &saved_worktrees {
            on_saved(id);
            mark_open_turns_as_overlapped(self.state.path(), root, None);
            steps.iter().filter(|step| step.restored.is_none()).for_each(|step| apply_step(id, step));
        }
        for (root, directory) in plan.created_directories.iter().rev() {
            remove_empty_directory(root.as_ref(), directory);
        }
        for (root, id, steps) in &saved_worktrees {
            std::fs::create_dir_all(root).with_path(root.as_ref())?;
            let restoring_steps = || steps.iter().filter(|step| step.restored.is_some());
            // Sorted, so that each directory comes before those in it.
            for directory in BTreeSet::from_iter(restoring_steps().flat_map(|step| iter_parents(&step.path)))
            {
                let key = (root.to_string(), RelPath::from(directory));
                if let Some(permissions) = plan.private_directories.get(&key) {
                    // The steps in that directory then fail for the same reason, and report it.
                    let _ = create_directory(root.as_ref(), &key.1, *permissions);
                }
            }
            for step in restoring_steps() {
                remove_directories_in_place_of(step);
                apply_step(id, step);
            }
        }
        Ok(failures)
    }

    /// Archives `steps` as an undo of the worktree at `root`, and returns its id. Fails unless every file that they
    /// replace can be read back exactly.
    fn save_overwritten_files(&mut self, plan: &UndoPlan, root: &str, steps: &[&UndoStep]) -> Result<String> {
        let id = format!("undo-{}", create_random_id());
        let (blobs, _lock) = PendingTurns::new(&self.state).create_turn_directory(&id)?;
        let host_dir = self.state.get_host_dir(&plan.host);
        let result = build_record(&id, root, steps, &blobs)
            .and_then(|record| self.archive_record(&host_dir, &plan.owner, record, &blobs));
        blobs.remove_directory()?;
        let record = result?;
        self.index_snapshots(&mut Default::default())?;
        let turn = self.index.find_undo_record(&id)?.ok_or_else(|| ArchiveError::NotFound(id.clone()))?;
        for (step, change) in steps.iter().zip(&record.changes) {
            if !self.load_content(&turn, &change.before).is_ok_and(|saved| saved == step.current) {
                return Err(ArchiveError::UndoNotSaved(step.get_location()));
            }
        }
        Ok(id)
    }

    /// Removes the temporary files that killed undos of the same conversation have left.
    fn remove_temporary_files(&self, plan: &UndoPlan) -> Result<()> {
        let Some(conversation) = self.index.find_conversation(&plan.host, &plan.owner)? else {
            return Ok(());
        };
        let turns = self.index.list_snapshot_turns(conversation.conversation_key, RunWindow::ALL)?;
        for turn in turns.iter().filter(|turn| turn.is_undo) {
            for ChangeRow { change, .. } in self.index.list_turn_changes(turn)? {
                self.remove_temporary_file(turn, &change);
            }
        }
        Ok(())
    }

    /// Removes the temporary file for `change` of the undo `turn`. One that cannot be verified or removed stays.
    fn remove_temporary_file(&self, turn: &TurnRow, change: &PathChange) {
        let root = Path::new(turn.root.as_deref().unwrap_or_default());
        let temporary_name = build_temporary_name(&turn.id, &change.path);
        if change.path.resolve_under(root).with_file_name(&temporary_name).symlink_metadata().is_ok()
            && let Ok(expected) = self.load_content(turn, &change.before)
            && let Ok(new) = self.load_content(turn, &change.after)
        {
            let replacement = Replacement {
                path: &change.path,
                expected: expected.as_ref(),
                new: new.as_ref(),
                temporary_name,
            };
            let _ = replacement.remove_temporary_file(root);
        }
    }
}

fn build_temporary_name(undo_id: &str, path: &RelPath) -> String {
    format!("{}{undo_id}-{:016x}", fs::STAGED_PREFIX, xxhash_rust::xxh3::xxh3_64(path.as_str().as_bytes()))
}

/// Builds the record of the undo `id`, and saves the content of `steps` in `blobs`.
fn build_record(id: &str, root: &str, steps: &[&UndoStep], blobs: &BlobStore) -> Result<TurnRecord> {
    let save_content = |content: &FileContent| -> Result<StoredState> {
        let name = blobs.save_blob(&content.bytes).with_path(blobs.directory())?;
        Ok(StoredState {
            mode: content.mode,
            len: content.bytes.len() as u64,
            content: StoredContent::Blob(name),
        })
    };
    let started = fs::now();
    let mut changes = Vec::new();
    for step in steps {
        changes.push(PathChange {
            path: step.path.clone(),
            before: step.current.as_ref().map(save_content).transpose()?,
            after: step.restored.as_ref().map(save_content).transpose()?,
            changed_at: started,
            uncertainty: None,
        });
    }
    let parents =
        BTreeSet::from_iter(steps.iter().flat_map(|step| iter_parents(&step.path)).map(RelPath::from));
    Ok(TurnRecord {
        id: id.into(),
        root: Some(root.into()),
        is_undo: true,
        started,
        closed: fs::now(),
        changes,
        created_directories: parents
            .into_iter()
            .filter(|path| !path.resolve_under(root.as_ref()).is_dir())
            .collect(),
        ..TurnRecord::default()
    })
}

/// Removes the empty directories at and below the path of `step`, where it is to create a file.
fn remove_directories_in_place_of(step: &UndoStep) {
    let entries = WalkDir::new(step.get_location()).follow_root_links(false).contents_first(true);
    for entry in entries.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        if let Ok(path) = entry.path().strip_prefix(&step.root) {
            remove_empty_directory(step.root.as_ref(), &RelPath::from("").join_name(path.as_os_str()));
        }
    }
}

//! Restores the ancestors of a fork whose transcript refers to byte offsets in theirs.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};

use super::target::{ExistingStatus, SelectedContent, Slot};
use super::{RestoreRun, can_skip_slot, list_slots};
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::conversations::ConversationRow;
use crate::ingest::indexer::IndexUpdater;
use crate::operations::in_use::require_not_in_use;
use crate::platform::random_access::hash_stream;
use crate::storage::host_dir::HostDir;

impl IndexUpdater<'_> {
    /// Restores the missing data of the conversations that hold the earlier history of `fork`.
    pub(super) fn restore_ancestors(&mut self, fork: &ConversationRow, run: &mut RestoreRun) -> Result<()> {
        let ancestors = self.list_ancestors(fork, &mut run.report.notes)?;
        let lineage: HashSet<&str> =
            ancestors.iter().chain([fork]).map(|member| member.id.as_str()).collect();
        for ancestor in &ancestors {
            match require_not_in_use(self, ancestor, &run.root) {
                Err(error) if error.is_in_use() => continue,
                result => result?,
            }
            let host_dir = self.state.get_host_dir(&ancestor.host);
            let initial_count = run.report.restored.len();
            for mut slot in list_slots(self, &host_dir, ancestor, &run.root, run.requested_cwd)? {
                slot.require_references(|conversation_id| lineage.contains(conversation_id));
                if !can_skip_slot(&slot, &run.root)
                    && let Some(selected) = select_ancestor_content(&slot, &host_dir, run).transpose()
                {
                    self.restore_slot(&host_dir, &ancestor.id, &slot, selected, run);
                }
            }
            if run.report.restored.len() > initial_count {
                let id = &ancestor.id;
                let note = format!("conversation {id} is restored too, since it holds the earlier history");
                run.report.notes.push(note);
            }
        }
        Ok(())
    }

    /// The other conversations whose files `fork` needs, directly or not. Adds a note for each missing file.
    fn list_ancestors(
        &self,
        fork: &ConversationRow,
        notes: &mut Vec<String>,
    ) -> Result<Vec<ConversationRow>> {
        let mut ancestors = Vec::new();
        let mut pending = vec![fork.clone()];
        let mut visited = HashSet::from([fork.conversation_key]);
        while let Some(conversation) = pending.pop() {
            for segment_id in self.index.list_base_segments(&conversation)? {
                let Some(owner) = self.index.find_segment_owner(&segment_id, &conversation.host)? else {
                    notes.push(format!(
                        "its earlier history is in transcript {segment_id}, which the archive lacks"
                    ));
                    continue;
                };
                if visited.insert(owner.conversation_key) {
                    pending.push(owner.clone());
                    ancestors.push(owner);
                }
            }
        }
        Ok(ancestors)
    }
}

/// Selects the content to restore to an ancestor's `slot`. Returns `None` if the existing file has diverged
/// only after the bytes that the fork needs, and so is kept.
fn select_ancestor_content(
    slot: &Slot,
    host_dir: &HostDir,
    run: &RestoreRun,
) -> Result<Option<SelectedContent>> {
    let root = &run.root;
    let target = slot.get_path(root);
    let selected = slot.select_most_complete(host_dir, root, run.options.damaged)?;
    if selected.status == ExistingStatus::Diverged {
        let required_len = slot.required_offsets.iter().copied().max().unwrap_or(0);
        let expected_hash =
            hash_stream(selected.content.open_stream().take(required_len)).with_path(&target)?;
        if let Some(existing) = slot.read_existing(host_dir, root)?
            && existing.hash_prefix(required_len).with_path(&target)? == expected_hash
        {
            return Ok(None);
        }
        if !run.options.force {
            return Err(ArchiveError::ForkHistoryDiverged);
        }
    }
    Ok(Some(selected))
}

/// Returns a note for each conversation whose offset into the slot's transcript is invalid in the new content.
pub(super) fn describe_broken_references(
    slot: &Slot,
    selected: &SelectedContent,
) -> io::Result<BTreeSet<String>> {
    let offsets: Vec<u64> = slot.references.iter().map(|reference| reference.end_offset).collect();
    let unaligned = selected.content.find_unaligned_offsets(&offsets)?;
    let mut notes = BTreeSet::new();
    for reference in &slot.references {
        if unaligned.contains(&reference.end_offset) {
            notes.insert(format!(
                "conversation {} continues another version of {}, so its earlier history does not match this one",
                reference.conversation_id, slot.target
            ));
        }
    }
    Ok(notes)
}

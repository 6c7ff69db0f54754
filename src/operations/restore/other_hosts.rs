//! The files that other hosts have of a conversation that is being restored.

use std::collections::HashSet;
use std::path::Path;

use super::target::{SelectedContent, Slot, is_mirrored_from, is_transcript};
use super::{RestoreRun, list_slots};
use crate::error::Result;
use crate::index::conversations::ConversationRow;
use crate::ingest::indexer::IndexUpdater;
use crate::model::file_kind::FileKind;
use crate::util::relative_path::RelPath;
use crate::views::Reader;

/// Sets `other_hosts` and `references` in the slots of conversation `id` on `host`.
pub fn add_related_files(reader: &Reader, host: &str, id: &str, slots: &mut [Slot]) -> Result<()> {
    for slot in slots.iter_mut() {
        slot.references = reader.index.list_segment_references(&slot.target)?;
        slot.require_references(|conversation_id| conversation_id == id);
    }
    for other in reader.index.list_on_other_hosts(host, id)? {
        let host_dir = reader.state.get_host_dir(&other.host);
        let files = reader.index.list_conversation_files(other.conversation_key)?;
        for slot in slots.iter_mut().filter(|slot| slot.target.classify().has_messages()) {
            let name = get_relative_name(&slot.target);
            let copies: Vec<_> =
                files.iter().filter(|file| get_relative_name(&file.path) == name).cloned().collect();
            if !copies.is_empty() {
                slot.other_hosts.push((host_dir.clone(), copies));
            }
        }
    }
    Ok(())
}

/// Returns a warning if the conversation in `root` and `requested` do not have the same transcripts, as after
/// a revert on one host. The agent's database selects the current one, and is never written to.
pub fn describe_revert_conflict(
    reader: &Reader,
    requested: &ConversationRow,
    root: &Path,
) -> Result<Option<String>> {
    let list_segments = |conversation: &ConversationRow| -> Result<HashSet<String>> {
        let mut ids = HashSet::new();
        for file in reader.index.list_conversation_files(conversation.conversation_key)? {
            let is_own =
                matches!(file.path.classify_for_conversation(&requested.id), FileKind::Transcript { .. });
            if is_own
                && (file.exists_at_source || conversation.conversation_key == requested.conversation_key)
            {
                ids.extend(file.path.get_segment_id().map(String::from));
            }
        }
        Ok(ids)
    };
    for other in reader.index.list_on_other_hosts(&requested.host, &requested.id)? {
        let Some(path) = &other.path else { continue };
        if !is_mirrored_from(&reader.state.get_host_dir(&other.host), requested.agent, root)
            || !path.resolve_in_agent_dir(root).exists() && !path.is_compressed_in(root)
        {
            continue;
        }
        if list_segments(&other)? != list_segments(requested)? {
            let (agent, host) = (requested.agent.name(), &requested.host);
            return Ok(Some(format!(
                "the conversation has diverged: it was reverted here or on host `{host}`, and {agent} keeps resuming \
                 the history that it has here; to switch, run `ingest`, delete the conversation in {agent}, and run \
                 this command again"
            )));
        }
    }
    Ok(None)
}

/// The part of `path` that is the same on every host, whichever directory the agent has moved it to.
fn get_relative_name(path: &RelPath) -> &str {
    if let Some((_, rest)) = path.split_project() {
        return rest;
    }
    match path.as_str().rsplit_once('/') {
        Some((_, name)) if is_transcript(path) => name,
        _ => path.as_str(),
    }
}

impl IndexUpdater<'_> {
    /// Restores the missing files of conversation `id` that `newer_host` has and `requested_host` lacks,
    /// since the newer turns of `transcript` refer to them.
    pub(super) fn restore_side_files(
        &mut self,
        newer_host: &str,
        requested_host: &str,
        id: &str,
        transcript: &Slot,
        run: &mut RestoreRun,
    ) -> Result<()> {
        let (Some(newer), Some(requested)) = (
            self.index.find_conversation(newer_host, id)?,
            self.index.find_conversation(requested_host, id)?,
        ) else {
            return Ok(());
        };
        let requested_slots = list_slots(
            self,
            &self.state.get_host_dir(requested_host),
            &requested,
            &run.root,
            run.requested_cwd,
        )?;
        let requested_files: HashSet<&str> =
            requested_slots.iter().map(|slot| get_relative_name(&slot.target)).collect();
        let host_dir = self.state.get_host_dir(newer_host);
        for mut slot in list_slots(self, &host_dir, &newer, &run.root, run.requested_cwd)? {
            if let Some((project, _)) = transcript.target.split_project()
                && let Some(moved) = slot.target.with_project(project)
            {
                slot.target = moved;
            }
            let target = slot.get_path(&run.root);
            let is_present = target.symlink_metadata().is_ok() || run.report.restored.contains(&target);
            if !is_present && !requested_files.contains(get_relative_name(&slot.target)) {
                let selected = slot.select_most_complete(&host_dir, &run.root, run.options.damaged);
                // A third host's files are not followed.
                let selected = selected.map(|selected| SelectedContent { newer_host: None, ..selected });
                self.restore_slot(&host_dir, id, &slot, selected, run);
            }
        }
        Ok(())
    }
}

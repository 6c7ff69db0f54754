//! Finds the subagents of a session that failed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::PostmortemInput;
use crate::error::Result;
use crate::index::conversations::ConversationRow;
use crate::lifecycle::transcript_tail::TranscriptFile;
use crate::lifecycle::unfinished_work::FailedSubagent;
use crate::model::file_kind::FileKind;
use crate::model::window::RunWindow;
use crate::views::Reader;

impl Reader {
    /// Returns the archived transcript of each subagent of `conversation`, by the subagent's id.
    pub(super) fn list_subagent_copies(
        &self,
        conversation: &ConversationRow,
    ) -> Result<BTreeMap<String, PathBuf>> {
        let host_dir = self.state.get_host_dir(&conversation.host);
        let mut files = BTreeMap::new();
        for archived in self.index.list_conversation_files(conversation.conversation_key)? {
            if let FileKind::Subagent { agent, .. } =
                archived.path.classify_for_conversation(&conversation.id)
            {
                files.insert(agent.to_owned(), host_dir.get_copy_path(&archived.path));
            }
        }
        Ok(files)
    }

    /// Adds to `failed` each subagent whose own transcript ends on an API error, of which its parent may have no
    /// record.
    pub(super) fn add_failed_subagents(
        &self,
        input: &PostmortemInput,
        failed: &mut Vec<FailedSubagent>,
    ) -> Result<()> {
        let Some(conversation) = input.conversation.as_ref().filter(|_| input.row.state.has_ended()) else {
            return Ok(());
        };
        let window = RunWindow { interactive_until: f64::MAX, ..input.window };
        for (id, path) in self.list_subagent_copies(conversation)? {
            let Some(file) = TranscriptFile::open(conversation.agent, path) else { continue };
            let Some((_, error)) = file.read_last_turn(window, true).api_error else { continue };
            let description = conversation.agent.storage().read_subagent_metadata(&file.path).description;
            let is_listed = |other: &FailedSubagent| match &other.id {
                Some(other_id) => *other_id == id,
                None => other.description == description,
            };
            if !failed.iter().any(is_listed) {
                failed.push(FailedSubagent { id: Some(id), description, error });
            }
        }
        Ok(())
    }
}

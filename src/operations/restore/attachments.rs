//! Finds a conversation's plans, team tasks and pastes, whose paths do not name it.

use crate::error::Result;
use crate::index::Index;
use crate::index::conversations::ConversationRow;
use crate::storage::host_dir::HostDir;
use crate::storage::owner::read_archived_pastes;
use crate::storage::pastes::PasteReference;
use crate::storage::plan::ArchivedFile;

/// Lists the archived files of the attachments of `conversation`.
pub fn list_archived_files(
    index: &Index,
    host_dir: &HostDir,
    conversation: &ConversationRow,
) -> Result<Vec<ArchivedFile>> {
    let Some(attachments) = conversation.agent.storage().attachments() else { return Ok(Vec::new()) };
    let plan = conversation.plan.as_deref().map(|slug| attachments.get_plan_path(slug, None));
    let (task_list, _) = attachments.get_task_list(&conversation.id);
    let owner = PasteReference::Conversation(conversation.id.clone());
    let pastes = read_archived_pastes(host_dir)?.find_referenced(|paste_owner| *paste_owner == owner);
    let pastes = pastes.into_iter().map(|(paste, _)| paste);
    let mut files = Vec::new();
    for attachment in pastes.chain(plan).chain([task_list]) {
        files.extend(index.list_attachment_files(&host_dir.host, &attachment)?);
    }
    Ok(files)
}

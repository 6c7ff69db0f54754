//! Restores a conversation that its agent keeps in a database.

use std::io::{self, Seek};
use std::path::Path;

use crate::agents::journal;
use crate::agents::traits::Database;
use crate::storage::states::RestoreContent;

/// Imports `journal_content` unless the database in `root` has the conversation. Returns whether it lacked it.
pub fn import_missing_conversation(
    database: &dyn Database,
    root: &Path,
    conversation_id: &str,
    journal_content: &RestoreContent,
    dry_run: bool,
) -> io::Result<bool> {
    if database.find_conversation(root, conversation_id)?.is_some() {
        return Ok(false);
    }
    if !dry_run {
        let mut file = tempfile::tempfile()?;
        journal_content.write_to(&mut file)?;
        file.rewind()?;
        database.import_records(root, conversation_id, &journal::read_last_records(file)?)?;
    }
    Ok(true)
}

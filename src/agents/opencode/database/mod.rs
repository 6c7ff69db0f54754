//! Reads OpenCode's database directly. Its CLI would start its service, which resumes killed turns.

mod connection;
mod records;
mod sessions;

use std::io;
use std::path::{Path, PathBuf};

use self::connection::read_snapshot;
pub use self::sessions::SessionRow;
use super::{OpenCode, import};
use crate::agents::journal::{DatabaseConversation, DatabaseRecord, SUBAGENT_SEPARATOR};
use crate::agents::registry::Agent;
use crate::agents::traits::Database;
use crate::config::ArchiveConfig;
use crate::platform::fs;

pub const PATH_VARIABLE: &str = "OPENCODE_DB";

impl Database for OpenCode {
    /// `OPENCODE_DB` applies only to the directory that OpenCode uses in this environment.
    fn get_path(&self, root: &Path) -> PathBuf {
        let is_in_use = || {
            let config = ArchiveConfig::from_env(None, None).ok();
            let directory = config.as_ref().and_then(|config| config.get_directory(Agent::Opencode));
            directory.is_some_and(|directory| fs::resolve_path(directory) == fs::resolve_path(root))
        };
        let name = std::env::var_os(PATH_VARIABLE).filter(|name| !name.is_empty() && is_in_use());
        root.join(name.unwrap_or("opencode.db".into()))
    }

    fn list_conversations(&self, root: &Path) -> io::Result<Vec<DatabaseConversation>> {
        Ok(sessions::list_conversations(&list_sessions(root, None)?))
    }

    fn find_conversation(
        &self,
        root: &Path,
        conversation_id: &str,
    ) -> io::Result<Option<DatabaseConversation>> {
        let session = list_sessions(root, Some(get_session_id(conversation_id)))?.pop();
        Ok(session.map(|session| session.to_conversation(conversation_id.into())))
    }

    fn read_records(&self, root: &Path, conversation_id: &str) -> io::Result<Vec<DatabaseRecord>> {
        let records = read_snapshot(&self.get_path(root), |snapshot| {
            let session = snapshot.find_session(get_session_id(conversation_id))?;
            session.map(|session| snapshot.read_records(&session)).transpose()
        })?;
        // An empty list would record the deletion of every message, and leave nothing to restore.
        records.ok_or(io::ErrorKind::NotFound.into())
    }

    fn import_records(
        &self,
        root: &Path,
        conversation_id: &str,
        records: &[DatabaseRecord],
    ) -> io::Result<()> {
        import::import_session(&self.get_path(root), records)?;
        match self.find_conversation(root, conversation_id)? {
            Some(_) => Ok(()),
            None => Err(io::Error::other("OpenCode reported no error, but did not import the session")),
        }
    }
}

/// Lists every session in `root`, or only the one with `id`.
pub fn list_sessions(root: &Path, id: Option<&str>) -> io::Result<Vec<SessionRow>> {
    read_snapshot(&OpenCode.get_path(root), |snapshot| snapshot.list_sessions(id))
}

/// OpenCode's id of the conversation or the subagent whose journal has `journal_id`.
fn get_session_id(journal_id: &str) -> &str {
    journal_id.split_once(SUBAGENT_SEPARATOR).map_or(journal_id, |(_, subagent_id)| subagent_id)
}

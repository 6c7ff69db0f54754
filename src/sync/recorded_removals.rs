//! The removals that the objects pulled from one store have announced. They delete nothing in the archive, and only
//! keep it from writing the removed data to that store again. They outlive the objects, which can be lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::object::RemovalNotice;
use crate::error::{IoResultExt, Result};
use crate::platform::fs;
use crate::storage::host_dir::parse_pane_session_id;
use crate::util::relative_path::{RelPath, is_safe_file_name};
use crate::views::Reader;

/// The removals, by the host whose objects were replaced.
#[derive(Default, Serialize, Deserialize)]
pub struct RecordedRemovals(pub BTreeMap<String, HostRemovals>);

/// The union of several [`RemovalNotice`]s.
#[derive(Default, Serialize, Deserialize)]
pub struct HostRemovals {
    /// The ids of the forgotten conversations.
    pub conversations: BTreeSet<String>,
    /// The ids of the forgotten sessions.
    pub sessions: BTreeSet<String>,
    pub has_secret: bool,
    /// The files from which a secret was removed.
    pub secret_paths: BTreeSet<RelPath>,
}

impl RecordedRemovals {
    pub fn load(path: &Path) -> Result<Self> {
        Ok(fs::ignore_not_found(fs::read_json(path)).with_path(path)?.unwrap_or_default())
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(std::io::Error::from).with_path(path)?;
        fs::write_atomically(path, json.as_slice()).with_path(path)
    }
}

impl HostRemovals {
    pub fn add_notice(&mut self, notice: &RemovalNotice) {
        self.conversations.extend(notice.conversations.iter().filter(|id| is_safe_file_name(id)).cloned());
        self.sessions.extend(notice.sessions.iter().filter(|id| is_safe_file_name(id)).cloned());
        self.has_secret |= notice.has_secret;
        self.secret_paths.extend(notice.secret_paths.iter().cloned());
    }

    /// Whether `path` names a forgotten conversation or session.
    pub fn has_forgotten_path(&self, path: &RelPath) -> bool {
        let session = parse_pane_session_id(path.as_str()).or(path.get_snapshot_owner());
        path.classify().conversation().is_some_and(|id| self.conversations.contains(id))
            || session.is_some_and(|id| self.sessions.contains(id))
    }

    /// Lists the conversations of the archive's host `host` that own one of `secret_paths`.
    pub fn list_secret_conversations(&self, reader: &Reader, host: &str) -> Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for path in &self.secret_paths {
            let id = reader.index.find_conversation_id_of_file(host, path.as_str())?;
            ids.extend(id.or(path.classify().conversation().map(String::from)));
        }
        ids.retain(|id| is_safe_file_name(id));
        Ok(ids)
    }
}

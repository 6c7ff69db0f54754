//! Which files and events a `forgotten` event covers.

use super::host_dir::parse_pane_session_id;
use crate::event_log::event::{Event, EventKind, Forgotten, OwnEvent};
use crate::platform::compression;
use crate::util::relative_path::RelPath;

impl Forgotten {
    /// Lists the forgotten session ids and conversation ids.
    pub(crate) fn list_ids(&self) -> Vec<String> {
        [&self.sessions[..], &self.conversations].concat()
    }

    /// Lists strings to search for. Any line that names something forgotten contains one of them.
    pub(crate) fn list_search_terms(&self) -> Vec<String> {
        let path_prefixes =
            self.files.iter().map(|path| RelPath::from(path.as_str()).get_attachment_prefix().to_owned());
        path_prefixes.chain(self.list_ids()).collect()
    }

    /// Iterates over the sessions whose pane logs are to be deleted.
    pub(crate) fn iter_pane_session_ids(&self) -> impl Iterator<Item = &str> {
        let shared = self.files.iter().filter_map(|path| parse_pane_session_id(path));
        self.sessions.iter().map(String::as_str).chain(shared)
    }

    /// Whether the file at `path` belongs to something forgotten.
    pub(crate) fn covers_file(&self, path: &RelPath) -> bool {
        // A compressed copy that is damaged beyond recognition is listed with its suffix.
        if let Some(plain_path) = path.as_str().strip_suffix(compression::COMPRESSED_SUFFIX)
            && self.covers_file(&plain_path.into())
        {
            return true;
        }
        let is_listed = |list: &[String], name: Option<&str>| {
            name.is_some_and(|name| list.iter().any(|item| item == name))
        };
        is_listed(&self.conversations, path.classify().conversation())
            || is_listed(&self.sessions, parse_pane_session_id(path.as_str()))
            || is_listed(&self.sessions, path.get_snapshot_owner())
            || is_listed(&self.files, Some(path.as_str()))
            || is_listed(&self.files, path.get_attachment().as_ref().map(RelPath::as_str))
    }

    /// Whether `event` refers to a forgotten session or conversation.
    pub(crate) fn covers_event(&self, event: &Event) -> bool {
        let key = match &event.kind {
            EventKind::Labeled { id, .. } | EventKind::Hidden { id, .. } => Some(id.as_str()),
            EventKind::Own(own)
                if let OwnEvent::Annotated { session, .. } | OwnEvent::RepositoryFound { session, .. } =
                    &**own =>
            {
                Some(session.as_str())
            }
            EventKind::Own(own) if let OwnEvent::ProcessObserved(observation) = &**own => {
                Some(observation.conversation.as_str())
            }
            _ => event.get_affected_session().map(|(id, _)| id),
        };
        self.sessions.iter().chain(&self.conversations).any(|id| Some(id.as_str()) == key)
    }
}

//! Selectors of sessions and conversations, and the choice among their matches.

use crate::storage::host_dir::format_qualified_id;

/// One session, or one conversation, of one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub host: String,
    /// For a conversation, the last session that ran it, if that is known.
    pub session: Option<String>,
    /// `None` selects the whole session.
    pub conversation: Option<String>,
}

impl Target {
    pub fn session(host: &str, id: &str) -> Self {
        Self { host: host.into(), session: Some(id.into()), conversation: None }
    }

    pub fn conversation(host: &str, id: &str) -> Self {
        Self { host: host.into(), session: None, conversation: Some(id.into()) }
    }

    /// The conversation id if it is set, else the session id.
    pub fn id(&self) -> &str {
        self.conversation.as_deref().or(self.session.as_deref()).unwrap_or_default()
    }

    /// The id as commands accept it: prefixed with its host, unless that is the local host.
    pub fn full_id(&self) -> String {
        format_qualified_id(&self.host, self.id())
    }
}

/// Selects a session or a conversation: a selector string, or a [`Target`].
pub trait Select {
    /// Returns the resolved target, or else the selector string to resolve.
    fn target(&self) -> Result<&Target, &str>;
}

impl<T: AsRef<str> + ?Sized> Select for T {
    fn target(&self) -> Result<&Target, &str> {
        Err(self.as_ref())
    }
}

impl Select for Target {
    fn target(&self) -> Result<&Target, &str> {
        Ok(self)
    }
}

/// What a selector can match, in the order in which the kinds are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchKind {
    SessionId,
    Name,
    ConversationId,
    Label,
    Prefix,
}

impl MatchKind {
    pub const ALL: [Self; 5] = [Self::SessionId, Self::Name, Self::ConversationId, Self::Label, Self::Prefix];

    /// Narrows `matches`, newest first, for a subcommand that deletes nothing. More than one result is an
    /// ambiguity.
    pub fn select_best_matches(self, mut matches: Vec<Target>) -> Vec<Target> {
        // A conversation without a session does not make a session's name ambiguous.
        if matches.iter().any(|target| target.session.is_some()) {
            matches.retain(|target| target.session.is_some());
        }
        let candidates = matches.clone();
        matches.retain(|target| match self {
            // If a session and one of its conversations both match, only the session is kept.
            Self::Prefix => {
                let is_its_session = |other: &Target| {
                    other.conversation.is_none()
                        && other.host == target.host
                        && (other.session == target.session || other.id() == target.id())
                };
                target.conversation.is_none() || !candidates.iter().any(is_its_session)
            }
            _ => target.session == candidates[0].session,
        });
        matches
    }
}

/// Sorts `matches` and keeps one for each host and id. Of a session and a conversation with the same id, it
/// keeps the conversation, since forgetting that deletes less.
pub fn deduplicate_targets(mut matches: Vec<Target>) -> Vec<Target> {
    fn get_sort_key(target: &Target) -> (&str, &str) {
        (&target.host, target.id())
    }
    matches.sort_by(|a, b| get_sort_key(a).cmp(&get_sort_key(b)).then(b.conversation.cmp(&a.conversation)));
    matches.dedup_by(|a, b| get_sort_key(a) == get_sort_key(b));
    matches
}

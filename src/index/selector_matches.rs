//! Finds the sessions and conversations that match a selector string.

use super::Index;
use super::selector::{MatchKind, Target};
use crate::error::Result;
use crate::storage::host_dir::LOCAL_HOST;

const ON_HOST: &str = "host = coalesce(?2, host)";
/// Twelve matches are enough to report an ambiguity.
const BY_PREFIX: &str = "id >= ?1 AND id < ?1 || char(1114111) AND ?1 <> '' ORDER BY id, host LIMIT 12";
/// tmux writes `_` for `.` and `:` in a name.
const NAME_VARIANTS: &str = "(?1, replace(replace(?1, '.', '_'), ':', '_'))";
const NEWEST_FIRST: &str = "ORDER BY +created DESC, log_offset, id, host LIMIT 50";

impl Index {
    /// Finds what `selector`, which is `NAME` or `HOST:NAME`, matches by `kind`. Exact matches are ordered
    /// newest first.
    pub fn find_matches(&self, selector: &str, kind: MatchKind) -> Result<Vec<Target>> {
        // Labels can contain colons too, so the prefix counts as a host only if that host exists.
        let (host, name) = match selector.trim().split_once(':') {
            Some((host, name))
                if host == LOCAL_HOST || self.list_hosts()?.iter().any(|known_host| known_host == host) =>
            {
                (Some(host), name)
            }
            _ => (None, selector.trim()),
        };
        let select_ids = |table: &str, condition: &str| -> Result<Vec<(String, String)>> {
            let select = format!("SELECT host, id FROM {table} WHERE {ON_HOST} AND {condition}");
            self.query_rows(&select, (name, host), |row| row.try_into())
        };
        let select_sessions = |table: &str, condition: &str| -> Result<Vec<Target>> {
            Ok(select_ids(table, condition)?.iter().map(|(host, id)| Target::session(host, id)).collect())
        };
        match kind {
            MatchKind::SessionId => select_sessions("sessions", "id = ?1 ORDER BY host"),
            MatchKind::Name => select_sessions(
                "sessions",
                &format!(
                    "session_key IN (SELECT session_key FROM sessions WHERE name IN {NAME_VARIANTS}
                       UNION ALL SELECT session_key FROM sessions
                         WHERE tmux_name IN {NAME_VARIANTS}) {NEWEST_FIRST}"
                ),
            ),
            MatchKind::Label => select_sessions(
                "session_list",
                &format!("EXISTS (SELECT 1 FROM overlays WHERE label = ?1) AND label = ?1 {NEWEST_FIRST}"),
            ),
            MatchKind::ConversationId => {
                let mut targets = select_sessions(
                    "session_conversations JOIN sessions USING (session_key, host)",
                    &format!("conversation_id = ?1 {NEWEST_FIRST}"),
                )?;
                for target in &mut targets {
                    target.conversation = Some(name.into());
                }
                let archived = select_ids("all_conversations", "id = ?1 ORDER BY host")?;
                targets.extend(archived.iter().map(|(host, id)| Target::conversation(host, id)));
                Ok(targets)
            }
            MatchKind::Prefix => {
                let mut targets = select_sessions("sessions", BY_PREFIX)?;
                for (host, id) in select_ids("all_conversations", BY_PREFIX)? {
                    let session = self.list_session_starts(&host, &id)?.pop().map(|(session, _)| session);
                    targets.push(Target { host, session, conversation: Some(id) });
                }
                Ok(targets)
            }
        }
    }
}

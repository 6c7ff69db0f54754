//! Lists sessions, and resolves selectors to them.

use std::collections::BTreeMap;
use std::fs::File;

use serde_json::Value;

use super::Reader;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::event_log::session::{ArchiveRecord, Overlay, Session, Source};
use crate::index::Index;
use crate::index::conversations::ConversationRow;
use crate::index::filter::{Field, Filter};
use crate::index::query::{Query, SessionRow, Sort};
use crate::index::selector::{MatchKind, Select, Target};
use crate::index::stats::{GroupBy, Stats, StatsQuery};
use crate::lifecycle::last_screen::replay_last_screen;
use crate::model::verdict::{LastState, Verdict};
use crate::platform::fs;
use crate::platform::screen::Screen;
use crate::storage::host_dir::{HostDir, LOCAL_HOST};
use crate::util::text::truncate_to_line;

impl Reader {
    /// Whether a later session continued the conversation of `row`. One that failed before its first prompt
    /// does not count.
    pub(crate) fn was_resumed(&self, row: &SessionRow) -> Result<bool> {
        let Some(conversation) = &row.record.claude_session_id else { return Ok(false) };
        let failed_at_startup =
            |verdict: &Verdict| verdict.last_state == LastState::Starting && verdict.ended_by.is_bad();
        let mut runs = self.index.list_sessions_for_conversation(&row.host, conversation)?;
        runs.extend(self.index.list_continuing_sessions(&row.record.id)?);
        Ok(runs.iter().any(|(_, run)| {
            run.created > row.record.created && !run.verdict().is_some_and(failed_at_startup)
        }))
    }

    /// The sessions that a query matches.
    pub fn query(&self, query: &Query) -> Result<Vec<SessionRow>> {
        let mut rows = Vec::new();
        self.each_session(query, |row| {
            rows.push(row);
            Ok::<_, ArchiveError>(())
        })?;
        Ok(rows)
    }

    /// Visits the sessions that a query matches, in constant memory.
    pub fn each_session<E: From<ArchiveError>>(
        &self,
        query: &Query,
        mut visit: impl FnMut(SessionRow) -> Result<(), E>,
    ) -> Result<(), E> {
        self.index.for_each_session(query, |row| visit(self.with_pane_size(row)))
    }

    /// Counts the sessions matching `query` for each value of `field`, in descending order of count.
    pub fn count_by(&self, query: &Query, field: Field) -> Result<Vec<(Value, i64)>> {
        self.index.count_sessions_by(query, field)
    }

    /// Totals over the visible sessions that match, and their conversations.
    pub fn stats(&self, by: GroupBy, filter: &Filter) -> Result<Vec<Stats>> {
        self.totals(&StatsQuery { by, filter: filter.clone(), ..StatsQuery::default() })
    }

    /// Like [`stats`](Self::stats), but `query` can add a second key, a time window or hidden sessions.
    pub fn totals(&self, query: &StatsQuery) -> Result<Vec<Stats>> {
        self.index.compute_stats(query)
    }

    /// Counts the sessions with no messages, which the default listing omits.
    pub(crate) fn count_empty_sessions(&self) -> Result<i64> {
        self.index.count_empty_sessions()
    }

    /// The log's sessions as xa's `records()` gives them, newest first.
    pub fn records(&self) -> Result<Vec<ArchiveRecord>> {
        let mut records = Vec::new();
        self.index.for_each_tmux_session(LOCAL_HOST, |row| {
            records.push(self.with_pane_size(row).record);
            Ok(())
        })?;
        Ok(records)
    }

    /// The label and hidden flag of each key, as xa's `overlays()` gives them.
    pub fn overlays(&self) -> Result<BTreeMap<String, Overlay>> {
        self.index.load_overlays(LOCAL_HOST)
    }

    /// Resolves `selector`, which is an id, a name, a label, an id prefix or a commit hash, to a session or conversation. A
    /// `HOST:` prefix selects the host. A name that was reused resolves to the newest session.
    pub fn resolve(&self, selector: &(impl Select + ?Sized)) -> Result<Target> {
        let text = match selector.target() {
            Ok(target) => return Ok(target.clone()),
            Err(text) => text,
        };
        for match_kind in MatchKind::ALL {
            match &match_kind.select_best_matches(self.index.find_matches(text, match_kind)?)[..] {
                [] => {}
                [only] => return Ok(only.clone()),
                several => return Err(create_ambiguity_error(&self.index, text, several)?),
            }
        }
        let mut commits = self.find_commits(text.trim(), ".".as_ref())?;
        // A fork repeats the commits of its parent, which comes first.
        commits.dedup_by(|later, earlier| {
            later.commit.ts == earlier.commit.ts && later.commit.sha == earlier.commit.sha
        });
        let makers =
            commits.iter().map(|commit| self.find_commit_maker(commit)).collect::<Result<Vec<_>>>()?;
        match &crate::index::selector::deduplicate_targets(makers)[..] {
            [] => Err(ArchiveError::NotFound(text.into())),
            [only] => Ok(only.clone()),
            several => Err(create_ambiguity_error(&self.index, text, several)?),
        }
    }

    /// The session that `selector` [resolves](Self::resolve) to.
    pub fn session(&self, selector: &(impl Select + ?Sized)) -> Result<SessionRow> {
        let target = self.resolve(selector)?;
        let row = find_session_row(&self.index, &target)?
            .ok_or_else(|| ArchiveError::NotFound(target.id().into()))?;
        Ok(self.with_pane_size(row))
    }

    /// The session that ended last.
    pub fn latest_ending(&self) -> Result<Option<SessionRow>> {
        let open_states = ["live", "unknown"].map(|state| Filter::is(Field::State, state));
        let filter = Filter::Not(Box::new(Filter::Any(open_states.into())));
        let sort = Some(Sort { field: Field::Gone, descending: true });
        Ok(self.query(&Query { filter, sort, limit: 1, ..Query::default() })?.pop())
    }

    /// Opens the raw pane log of `session`.
    pub fn pane(&self, session: &SessionRow) -> Result<File> {
        let path = self
            .state
            .get_host_dir(&session.host)
            .get_pane_path(&session.record.id)
            .filter(|path| path.is_file());
        let path = path.ok_or_else(|| create_no_pane_error(session))?;
        fs::open(&path).with_path(&path)
    }

    /// Replays the pane log of `session` and returns the final screen.
    pub(crate) fn render_last_screen(&self, session: &SessionRow) -> Result<Screen> {
        let host_dir = self.state.get_host_dir(&session.host);
        let pane = host_dir
            .read_pane(&session.record.id)
            .with_path(&host_dir.root)?
            .ok_or_else(|| create_no_pane_error(session))?;
        Ok(replay_last_screen(&pane, self.load_session(session)?.facts().size))
    }

    /// Loads the event-log state of session `row` from the index.
    pub(crate) fn load_session(&self, row: &SessionRow) -> Result<Session> {
        let stored = self.index.find_session(&row.host, &row.record.id)?;
        match stored {
            Some((_, session)) => Ok(session),
            // `status` lists a CLI at its trust dialog before anything has recorded it.
            None if row.activity.is_some() && row.record.claude_session_id.is_none() => {
                Ok(Session::new(row.record.id.clone(), 0))
            }
            None => Err(ArchiveError::NotFound(row.record.id.clone())),
        }
    }

    /// Returns the conversation that `selector` names, or the latest archived one of the session that it
    /// names.
    pub(crate) fn resolve_conversation(&self, selector: &(impl Select + ?Sized)) -> Result<ConversationRow> {
        let target = self.resolve(selector)?;
        let conversations = list_conversation_ids(&self.index, &target)?;
        for id in conversations.iter().rev() {
            if let Some(conversation) = self.index.find_conversation(&target.host, id)? {
                return Ok(conversation);
            }
        }
        Err(match &target.conversation {
            Some(id) => ArchiveError::ConversationNotArchived(id.clone()),
            None => ArchiveError::SessionWithoutConversation(target.id().into()),
        })
    }

    /// Sets `pane_log_bytes` in `row` to the current size of its pane log.
    pub(crate) fn with_pane_size(&self, mut row: SessionRow) -> SessionRow {
        if row.source == Source::Tmux {
            row.record.pane_log_bytes =
                HostDir::new(self.state.path(), &row.host).get_pane_len(&row.record.id).unwrap_or(0);
        }
        row
    }
}

fn create_no_pane_error(session: &SessionRow) -> ArchiveError {
    ArchiveError::NoPaneLog {
        session_id: session.record.id.clone(),
        is_deleted: session.source == Source::Tmux,
    }
}

/// Returns the conversation that `target` names, or else all those of its session, oldest first.
pub(crate) fn list_conversation_ids(index: &Index, target: &Target) -> Result<Vec<String>> {
    if let Some(id) = &target.conversation {
        return Ok(vec![id.clone()]);
    }
    let session = index.find_session(&target.host, target.id())?;
    Ok(session.map(|(_, session)| session.list_conversations()).unwrap_or_default())
}

/// Creates the error that lists the `matches` of `selector`, each by an unambiguous id.
pub(crate) fn create_ambiguity_error(
    index: &Index,
    selector: &str,
    matches: &[Target],
) -> Result<ArchiveError> {
    let has_other_hosts = index.list_hosts()?.len() > 1;
    let describe = |target: &Target| {
        let host = if has_other_hosts { format!("{}:", target.host) } else { String::new() };
        let row = find_session_row(index, target)?;
        let heading = row.as_ref().and_then(SessionRow::heading).unwrap_or("");
        Ok(format!("{host}{}  {}", target.id(), truncate_to_line(heading, 60)))
    };
    Ok(ArchiveError::Ambiguous {
        selector: selector.into(),
        candidates: matches.iter().map(describe).collect::<Result<_>>()?,
    })
}

/// Returns the session of `target`. For a conversation, that is its latest run.
fn find_session_row(index: &Index, target: &Target) -> Result<Option<SessionRow>> {
    let id = match &target.session {
        Some(id) => Some(id.clone()),
        None => index.list_session_starts(&target.host, target.id())?.pop().map(|(id, _)| id),
    };
    let Some(id) = id else { return Ok(None) };
    index.find_session_row(&target.host, &id)
}

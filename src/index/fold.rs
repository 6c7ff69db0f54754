//! Applies the events of a log to the index, with a bounded cache of sessions.

use foldhash::HashMap;

use rusqlite::params;

use super::IndexWriter;
use crate::error::Result;
use crate::event_log::event::{Event, EventKind, OwnEvent, Started};
use crate::event_log::session::{Session, Source};
use crate::storage::host_dir::LOCAL_HOST;
use crate::util::json::to_compact_json;

/// Small enough for the sessions to fit in the CPU cache.
const MAX_CACHED_SESSIONS: usize = 1024;

/// Applies new events to the index in one pass, inside the caller's transaction.
pub struct EventProjector<'a> {
    index: IndexWriter<'a>,
    host: &'a str,
    /// Whether a session has a pane log, which is evidence for the classifier.
    has_pane_log: &'a dyn Fn(&str) -> bool,
    has_conversations: bool,
    /// Oldest first.
    cached: Vec<CachedSession>,
    /// Positions count from the first session ever cached, including the evicted ones.
    position_by_id: HashMap<String, usize>,
    evicted_count: usize,
    next_session_key: i64,
    bulk_load: Option<BulkLoad>,
    /// Overlays whose key may be a name. [`Self::flush`] resolves them, because that needs a SQL index.
    unresolved_overlays: Vec<OverlayEvent>,
}

struct CachedSession {
    session_key: i64,
    session: Session,
    /// The conversation ids in its stored rows; `None` if it has no rows yet.
    stored_conversations: Option<Vec<String>>,
    /// Whether the session's latest event is a verdict.
    is_classified: bool,
}

/// The state of a load into an empty table, whose indexes are faster to build at the end.
#[derive(Default)]
struct BulkLoad {
    index_statements: Vec<String>,
    /// Replaces the dropped index of session ids.
    key_by_id: HashMap<Box<str>, i64>,
}

/// A `labeled` or `hidden` event. Its key is an id or a name, and an empty label clears the label.
struct OverlayEvent {
    key: String,
    label: Option<String>,
    hidden: Option<bool>,
    log_offset: i64,
}

impl<'a> EventProjector<'a> {
    /// With `is_large_log` and no stored session, drops the indexes of `sessions` until [`Self::flush`].
    pub fn new(
        index: IndexWriter<'a>,
        host: &'a str,
        is_large_log: bool,
        has_pane_log: &'a dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        let next_session_key = index.get_next_session_key()?;
        let mut bulk = (is_large_log && next_session_key == 1).then(BulkLoad::default);
        if let Some(bulk) = &mut bulk {
            let select_indexes =
                "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'sessions'";
            for (name, sql) in
                index.query_rows(select_indexes, [], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?
            {
                index.db.execute_batch(&format!("DROP INDEX {name}"))?;
                bulk.index_statements.push(sql);
            }
        }
        let has_conversations = index.query_exists("SELECT 1 FROM all_conversations", [])?;
        Ok(Self {
            index,
            host,
            has_pane_log,
            has_conversations,
            cached: Vec::new(),
            position_by_id: HashMap::default(),
            evicted_count: 0,
            next_session_key,
            bulk_load: bulk,
            unresolved_overlays: Vec::new(),
        })
    }

    /// Applies `event`, which is at `log_offset`.
    pub fn apply(&mut self, event: Event, log_offset: i64) -> Result<()> {
        let Some((id, creates_session)) = event.get_affected_session() else {
            return self.apply_non_session_event(event, log_offset);
        };
        let cache_index = match self.load_session(id)? {
            Some(cache_index) => cache_index,
            None if creates_session => self.create_session(id, log_offset)?,
            None => return Ok(()),
        };
        let is_merged = matches!(event.as_own_event(), Some(OwnEvent::Merged { .. }));
        let is_renamed =
            matches!(event.kind, EventKind::Created(_)) && self.cached[cache_index].session.name.is_some();
        // Unresolved overlays refer to the session that has the name before this event.
        if (is_merged || is_renamed) && !self.unresolved_overlays.is_empty() {
            self.flush()?;
            return self.apply(event, log_offset);
        }
        if is_merged {
            let session_key = self.cached[cache_index].session_key;
            self.mark_conversations_stale(&self.cached[cache_index].session.list_conversations())?;
            self.evict_all()?;
            return self.index.delete_session(session_key);
        }
        if let Some(OwnEvent::Started(Started { session, cwd: Some(cwd), root: Some(root), .. })) =
            event.as_own_event()
        {
            self.index.save_observed_root(self.host, cwd, root, session)?;
        }
        let cached = &mut self.cached[cache_index];
        cached.is_classified = matches!(event.as_own_event(), Some(OwnEvent::Verdict { .. }));
        cached.session.apply(event, log_offset);
        // The newer half of the cache is likely to get more events.
        if self.cached.len() >= MAX_CACHED_SESSIONS {
            self.evict_oldest(MAX_CACHED_SESSIONS / 2)
        } else {
            Ok(())
        }
    }

    /// Writes the cached sessions, builds the deferred indexes, and resolves the overlays that are keyed by
    /// name.
    pub fn flush(&mut self) -> Result<()> {
        self.evict_all()?;
        let statements = self.bulk_load.take().map(|bulk| bulk.index_statements).unwrap_or_default();
        if !statements.is_empty() {
            self.index.start_writeback();
        }
        for statement in &statements {
            self.index.db.execute_batch(statement)?;
        }
        for overlay in self.unresolved_overlays.drain(..) {
            self.index.save_name_overlay(self.host, &overlay)?;
        }
        Ok(())
    }

    /// Returns the cache index of session `id`, which is loaded from its row if necessary.
    fn load_session(&mut self, id: &str) -> Result<Option<usize>> {
        if let Some(position) = self.position_by_id.get(id) {
            return Ok(Some(position - self.evicted_count));
        }
        let stored = match self.bulk_load.as_ref().map(|bulk| bulk.key_by_id.get(id)) {
            Some(None) => None,
            Some(Some(session_key)) => self.index.select_sessions("session_key = ?", [session_key])?.pop(),
            None => self
                .index
                .find_session(self.host, id)?
                .filter(|(_, session)| session.source != Source::Transcript),
        };
        let Some((session_key, session)) = stored else { return Ok(None) };
        Ok(Some(self.add_to_cache(CachedSession {
            session_key,
            stored_conversations: Some(session.list_conversations()),
            session,
            is_classified: false,
        })))
    }

    /// Adds a new session to the cache and returns its cache index. It replaces one that was derived from a
    /// transcript.
    fn create_session(&mut self, id: &str, log_offset: i64) -> Result<usize> {
        let session_key = self.next_session_key;
        self.next_session_key += 1;
        if let Some(bulk) = &mut self.bulk_load {
            bulk.key_by_id.insert(id.into(), session_key);
        } else if let Some((derived_key, _)) = self.index.find_session(self.host, id)? {
            self.index.delete_session(derived_key)?;
        }
        Ok(self.add_to_cache(CachedSession {
            session_key,
            session: Session::new(id.into(), log_offset),
            stored_conversations: None,
            is_classified: false,
        }))
    }

    /// Appends `cached` to the cache and returns its index.
    fn add_to_cache(&mut self, cached: CachedSession) -> usize {
        self.position_by_id.insert(cached.session.id.clone(), self.evicted_count + self.cached.len());
        self.cached.push(cached);
        self.cached.len() - 1
    }

    /// Writes all cached sessions and removes them from the cache.
    fn evict_all(&mut self) -> Result<()> {
        self.evict_oldest(self.cached.len())
    }

    /// Writes the `count` oldest cached sessions and removes them from the cache.
    fn evict_oldest(&mut self, count: usize) -> Result<()> {
        self.index.save_sessions(
            self.host,
            self.cached[..count]
                .iter()
                .map(|cached| (cached.session_key, &cached.session, cached.stored_conversations.is_none())),
        )?;
        for CachedSession { session_key, session, stored_conversations, is_classified } in
            &self.cached[..count]
        {
            self.position_by_id.remove(&session.id);
            // A conversation is listed as a session of its own exactly when no session ran it.
            if self.has_conversations && *stored_conversations != Some(session.list_conversations()) {
                self.mark_conversations_stale(
                    stored_conversations.iter().flatten().chain(&session.list_conversations()),
                )?;
            }
            if !session.is_open
                && !is_classified
                && (session.facts.is_some() || (self.has_pane_log)(&session.id))
            {
                self.index.queue_for_classification(*session_key)?;
            }
        }
        self.cached.drain(..count);
        self.evicted_count += count;
        Ok(())
    }

    fn mark_conversations_stale<'c>(
        &self,
        conversations: impl IntoIterator<Item = &'c String>,
    ) -> Result<()> {
        conversations
            .into_iter()
            .try_for_each(|conversation| self.index.mark_conversation_stale(self.host, conversation))
    }

    /// Applies an event that changes no row of `sessions`.
    fn apply_non_session_event(&mut self, event: Event, log_offset: i64) -> Result<()> {
        match event.kind {
            EventKind::Labeled { id, label } => {
                self.apply_overlay(OverlayEvent { key: id, label: Some(label), hidden: None, log_offset })
            }
            EventKind::Hidden { id, hidden } => {
                self.apply_overlay(OverlayEvent { key: id, label: None, hidden: Some(hidden), log_offset })
            }
            EventKind::Own(own) => match *own {
                OwnEvent::RepositoryFound { session, cwd, root } => {
                    self.index.save_observed_root(self.host, &cwd, &root, &session)
                }
                OwnEvent::ProcessObserved(observation) => {
                    self.index.save_observation(self.host, &observation)
                }
                OwnEvent::RateLimits { agent: Some(agent), limits, .. } if let Some(ts) = event.ts => limits
                    .iter()
                    .try_for_each(|limit| self.index.save_rate_limit(self.host, agent, ts, limit)),
                OwnEvent::Annotated { session, host, label, hidden } => {
                    let host = host.as_deref().filter(|_| self.host == LOCAL_HOST).unwrap_or(self.host);
                    self.index.save_overlay(host, &OverlayEvent { key: session, label, hidden, log_offset })
                }
                // Only the local log can cause a deletion.
                OwnEvent::Forgotten(forgotten) => {
                    let is_local = self.host == LOCAL_HOST;
                    let host = forgotten.host.as_deref().filter(|_| is_local).unwrap_or(self.host);
                    self.index.execute(
                        "INSERT INTO forgotten VALUES (?1, ?2, ?3, NOT ?3)",
                        params![host, to_compact_json(&forgotten), is_local],
                    )
                }
                OwnEvent::Purged {} if self.host == LOCAL_HOST => {
                    self.index.execute("UPDATE forgotten SET is_purged = 1", [])
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Saves `overlay`, and queues it for name resolution unless its key is the id of a cached session.
    fn apply_overlay(&mut self, overlay: OverlayEvent) -> Result<()> {
        self.index.save_overlay(self.host, &overlay)?;
        if !self.position_by_id.contains_key(&overlay.key) {
            self.unresolved_overlays.push(overlay);
        }
        Ok(())
    }
}

const ON_OVERLAY_CONFLICT: &str =
    "ON CONFLICT DO UPDATE SET label = iif(excluded.has_label, excluded.label, label),
    has_label = has_label OR excluded.has_label, hidden = coalesce(excluded.hidden, hidden)";

impl IndexWriter<'_> {
    fn save_overlay(
        &self,
        host: &str,
        OverlayEvent { key, label, hidden, log_offset }: &OverlayEvent,
    ) -> Result<()> {
        let upsert = format!(
            "INSERT INTO overlays VALUES (?1, ?2, nullif(?3, ''), ?4, ?3 IS NOT NULL, ?5)
             {ON_OVERLAY_CONFLICT}"
        );
        self.execute(&upsert, params![host, key, label, hidden, log_offset])
    }

    /// Attaches an overlay to the last session that had its key as a name, unless the key was a session id by
    /// then.
    fn save_name_overlay(
        &self,
        host: &str,
        OverlayEvent { key, label, hidden, log_offset }: &OverlayEvent,
    ) -> Result<()> {
        let upsert = format!(
            "INSERT INTO name_overlays SELECT session_key, nullif(?3, ''), ?4, ?3 IS NOT NULL FROM sessions
             WHERE name = ?2 AND name_log_offset < ?5 AND +host = ?1 AND NOT EXISTS (
               SELECT 1 FROM sessions WHERE id = ?2 AND host = ?1 AND log_offset < ?5
                 AND source <> 'transcript')
             ORDER BY name_log_offset DESC LIMIT 1 {ON_OVERLAY_CONFLICT}"
        );
        self.execute(&upsert, params![host, key, label, hidden, log_offset])
    }
}

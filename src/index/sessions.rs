//! Loads and saves sessions, with their verdicts, process observations and forgotten items.

use foldhash::HashMap;
use rusqlite::{Params, Row, params};

use super::conversations::ConversationRow;
use super::{Index, IndexWriter, parse_enum_column, parse_json_column};
use crate::error::Result;
use crate::event_log::event::Forgotten;
use crate::event_log::session::{LAUNCH_SECONDS, Session};
use crate::platform::process_types::{Liveness, ProcessObservation};
use crate::util::json::to_compact_json;

/// A session with its key.
pub type KeyedSession = (i64, Session);

/// The SQL condition and order for the sessions that ran conversation `?1` on host `?2`.
pub(super) const RAN_CONVERSATION: &str = "session_key IN (SELECT session_key FROM sessions
    WHERE claude_session_id = ?1
    UNION ALL SELECT session_key FROM earlier_conversations WHERE conversation_id = ?1) AND +host = ?2
      ORDER BY +created, log_offset, id";

fn read_session(row: &Row) -> rusqlite::Result<KeyedSession> {
    let session = Session {
        id: row.get(1)?,
        source: parse_enum_column(row, 2)?.unwrap_or_default(),
        name: row.get(3)?,
        cwd: row.get(4)?,
        created: row.get(5)?,
        tmux_created: row.get(6)?,
        url: row.get(7)?,
        conversation: row.get(8)?,
        pid: row.get(9)?,
        is_open: row.get(10)?,
        gone: row.get(11)?,
        gone_detected: row.get(12)?,
        gone_reason: row.get(13)?,
        gone_forensics: row.get(14)?,
        log_offset: row.get(15)?,
        name_log_offset: row.get(16)?,
        facts: parse_json_column(row, 17)?,
    };
    Ok((row.get(0)?, session))
}

impl Index {
    /// Selects the sessions that satisfy the SQL `condition`.
    pub(super) fn select_sessions(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<KeyedSession>> {
        const SELECT: &str =
            "SELECT session_key, id, source, name, cwd, created, tmux_created, url, claude_session_id, pid,
                is_open,
            gone, gone_detected, gone_reason, gone_forensics, log_offset, name_log_offset, facts
              FROM sessions WHERE ";
        self.query_rows(&[SELECT, condition].concat(), parameters, read_session)
    }

    pub fn find_session(&self, host: &str, id: &str) -> Result<Option<KeyedSession>> {
        Ok(self.select_sessions("id = ? AND host = ?", [id, host])?.pop())
    }

    /// Lists up to `limit` ended sessions with new evidence whose keys are above `after_key`.
    pub fn list_sessions_to_classify(
        &self,
        host: &str,
        after_key: i64,
        limit: i64,
    ) -> Result<Vec<KeyedSession>> {
        let condition = "session_key IN (SELECT session_key FROM pending_classifications
            WHERE session_key > ?2) AND NOT is_open AND +host = ?1 ORDER BY session_key LIMIT ?3";
        self.select_sessions(condition, params![host, after_key, limit])
    }

    /// Lists the sessions of `host` whose end the log does not record.
    pub fn list_open_sessions(&self, host: &str) -> Result<Vec<KeyedSession>> {
        self.select_sessions("is_open AND host = ? ORDER BY session_key", [host])
    }

    /// Lists the transcript-only sessions that count as not ended only because a process file was observed.
    pub fn list_observed_transcript_sessions(&self, host: &str) -> Result<Vec<KeyedSession>> {
        let condition = "id IN (SELECT conversation_id FROM observations WHERE running AND host = ?1)
            AND host = ?1 AND source = 'transcript' AND state IN ('live', 'unknown')";
        self.select_sessions(condition, [host])
    }

    /// Lists the ids of the transcript-only sessions that have neither ended nor been observed alive.
    pub fn list_transcripts_with_unknown_state(&self, host: &str) -> Result<Vec<String>> {
        let select = "SELECT id FROM sessions WHERE host = ? AND state IN ('live', 'unknown')
            AND +source = 'transcript' AND +state = 'unknown'";
        self.query_column(select, [host])
    }

    /// Lists the ended sessions whose tmux session started in the second `created`.
    pub fn list_ended_by_tmux_start(&self, host: &str, created: i64) -> Result<Vec<KeyedSession>> {
        let condition =
            "created BETWEEN ?2 - 2 AND ?2 + ?3 AND tmux_created = ?2 AND NOT is_open AND +host = ?1";
        self.select_sessions(condition, params![host, created, LAUNCH_SECONDS])
    }

    /// Lists the sessions that ran `conversation`, oldest first.
    pub fn list_sessions_for_conversation(
        &self,
        host: &str,
        conversation: &str,
    ) -> Result<Vec<KeyedSession>> {
        // A first ingest finds none, and this check needs no temporary table.
        let select_any = "SELECT 1 FROM sessions WHERE claude_session_id = ?1
            UNION ALL SELECT 1 FROM earlier_conversations WHERE conversation_id = ?1";
        if !self.query_exists(select_any, [conversation])? {
            return Ok(Vec::new());
        }
        self.select_sessions(RAN_CONVERSATION, [conversation, host])
    }

    /// Lists the sessions that `resume` started from session `id`, oldest first.
    pub fn list_continuing_sessions(&self, id: &str) -> Result<Vec<KeyedSession>> {
        let condition =
            r#"instr(facts, '"continues":"') AND json_extract(facts, '$.continues') = ? ORDER BY +created"#;
        self.select_sessions(condition, [id])
    }

    /// Lists the id and start time of each session that ran `conversation`, oldest first.
    pub fn list_session_starts(&self, host: &str, conversation: &str) -> Result<Vec<(String, Option<f64>)>> {
        let select = ["SELECT id, created FROM sessions WHERE ", RAN_CONVERSATION].concat();
        self.query_rows(&select, [conversation, host], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn get_next_session_key(&self) -> Result<i64> {
        Ok(self.query_value::<i64>("SELECT max(session_key) FROM sessions", [])?.unwrap_or(0) + 1)
    }

    /// Lists the observed processes of `conversation`, oldest first.
    pub fn list_observations(&self, host: &str, conversation: &str) -> Result<Vec<ProcessObservation>> {
        self.query_json(
            "SELECT observation FROM observations WHERE conversation_id = ? AND host = ?
                ORDER BY started, pid",
            [conversation, host],
        )
    }

    /// Lists, oldest first, the observed processes that started within [`LAUNCH_SECONDS`] of `session`, and have
    /// its pid, one of its conversations or one of `tmux_names`.
    pub fn list_observations_near(
        &self,
        host: &str,
        session: &Session,
        tmux_names: &[String],
    ) -> Result<Vec<ProcessObservation>> {
        const IS_NEAR: &str = "started BETWEEN ?2 - ?3 AND ?2 + ?3 AND +host = ?1";
        let select = format!(
            "SELECT observation, started, conversation_id, pid FROM observations WHERE pid = ?4 AND {IS_NEAR}
             UNION SELECT observation, started, conversation_id, pid FROM observations
               WHERE conversation_id IN (SELECT value FROM json_each(?5)) AND {IS_NEAR}
             UNION SELECT observation, started, conversation_id, pid FROM observations
               WHERE tmux_name IN (SELECT value FROM json_each(?6)) AND {IS_NEAR}
             ORDER BY 2, 3, 4"
        );
        let (conversations, names) =
            (to_compact_json(&session.list_conversations()), to_compact_json(&tmux_names));
        self.query_json(
            &select,
            params![host, session.created, LAUNCH_SECONDS, session.pid, conversations, names],
        )
    }

    /// Lists the processes that were not dead when they were last observed.
    pub fn list_running_observations(&self, host: &str) -> Result<Vec<ProcessObservation>> {
        self.query_json("SELECT observation FROM observations WHERE running AND host = ?", [host])
    }

    /// Loads everything of `host` that the local log records as forgotten, merged into one record.
    pub fn load_forgotten(&self, host: &str) -> Result<Forgotten> {
        let mut merged = Forgotten::default();
        for record in self.query_json::<Forgotten>(
            "SELECT record_json FROM forgotten WHERE host = ? AND is_local",
            [host],
        )? {
            merged.sessions.extend(record.sessions);
            merged.conversations.extend(record.conversations);
            merged.files.extend(record.files);
            merged.prompts.extend(record.prompts);
            merged.torn_lines.extend(record.torn_lines);
        }
        Ok(merged)
    }

    /// Lists the hosts of which this archive has forgotten anything.
    pub fn list_hosts_with_forgotten(&self) -> Result<Vec<String>> {
        self.query_json("SELECT DISTINCT json_quote(host) FROM forgotten WHERE is_local ORDER BY 1", [])
    }

    /// Lists what the log of another `host` records as forgotten. Local copies remain until they are
    /// forgotten locally too.
    pub fn list_forgotten_remotely(&self, host: &str) -> Result<Vec<Forgotten>> {
        self.query_json("SELECT record_json FROM forgotten WHERE host = ? AND NOT is_local", [host])
    }

    /// Whether anything is recorded as forgotten but not yet deleted.
    pub fn has_pending_purge(&self) -> Result<bool> {
        self.query_exists("SELECT 1 FROM forgotten WHERE NOT is_purged", [])
    }
}

impl IndexWriter<'_> {
    /// Queues for classification the ended sessions with no conversation that could have started one in `cwd`
    /// at `started`.
    pub fn queue_unlinked_for_classification(
        &self,
        host: &str,
        cwd: Option<&str>,
        started: Option<f64>,
    ) -> Result<()> {
        self.execute(
            "INSERT OR IGNORE INTO pending_classifications SELECT session_key FROM sessions
                WHERE created BETWEEN ?1 - ?2 AND ?1
               AND host = ?3 AND cwd = ?4 AND claude_session_id IS NULL AND ended_by IS NOT NULL",
            params![started, LAUNCH_SECONDS, host, cwd],
        )
    }

    pub fn queue_for_classification(&self, session_key: i64) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO pending_classifications VALUES (?)", [session_key])
    }

    /// Removes `session_keys` from the classification queue.
    pub fn mark_classified(&self, session_keys: &[i64]) -> Result<()> {
        if session_keys.is_empty() {
            return Ok(());
        }
        self.execute(
            "DELETE FROM pending_classifications WHERE session_key IN (SELECT value FROM json_each(?))",
            [to_compact_json(&session_keys)],
        )
    }

    pub fn delete_session(&self, session_key: i64) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE session_key = ?", [session_key])?;
        self.execute("DELETE FROM earlier_conversations WHERE session_key = ?", [session_key])?;
        self.execute("DELETE FROM forensics WHERE session_key = ?", [session_key])
    }

    /// Writes the rows of `sessions`, each given with its key and whether it has no rows yet.
    pub fn save_sessions<'a>(
        &self,
        host: &str,
        sessions: impl IntoIterator<Item = (i64, &'a Session, bool)>,
    ) -> Result<()> {
        let mut directories = HashMap::default();
        let rows = sessions.into_iter().map(|(session_key, session, is_new)| {
            directories.extend(session.cwd.as_deref().map(|cwd| (cwd, &session.id)));
            let select_title = "SELECT title FROM sessions WHERE session_key = ? AND claude_session_id = ?";
            let mut title = None;
            if !is_new {
                title = self.query_value(select_title, params![session_key, session.conversation])?;
                // A REPLACE would need a statement journal, which costs more than a DELETE and an INSERT.
                self.delete_session(session_key)?;
            }
            Ok((session_key, session, title))
        });
        self.insert_sessions(host, rows)?;
        for (cwd, id) in directories {
            self.save_directory(host, cwd, id)?;
        }
        Ok(())
    }

    /// Writes the rows of the `session` that was derived from `conversation`, in place of any under `session_key`.
    pub fn save_derived_session(
        &self,
        conversation: &ConversationRow,
        session_key: Option<i64>,
        session: &Session,
    ) -> Result<()> {
        let session_key = match session_key {
            Some(session_key) => self.delete_session(session_key).map(|()| session_key)?,
            None => self.get_next_session_key()?,
        };
        self.insert_sessions(&conversation.host, [Ok((session_key, session, conversation.title.clone()))])
    }

    /// Inserts the rows of `sessions`, each given with its key and its title.
    fn insert_sessions<'a>(
        &self,
        host: &str,
        sessions: impl IntoIterator<Item = Result<(i64, &'a Session, Option<String>)>>,
    ) -> Result<()> {
        let mut save_session = self.db.prepare_cached(
            "INSERT OR FAIL INTO sessions (session_key, id, host, source, state, name, cwd, created, gone,
                gone_detected,
               gone_reason, reason, url, claude_session_id, pid, tmux_created, is_open, log_offset,
                 name_log_offset, gone_forensics, facts, title, tmux_name,
               ended_by, last_state, api_error, confidence, exit_status)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let mut save_forensics =
            self.db.prepare_cached("INSERT OR FAIL INTO forensics VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for row in sessions {
            let (session_key, session, title) = row?;
            let verdict = session.verdict();
            save_session.execute(params![
                session_key,
                session.id,
                host,
                session.source.as_str(),
                session.get_state().as_str(),
                session.name,
                session.cwd,
                session.created,
                session.gone,
                session.gone_detected,
                session.gone_reason,
                session.get_reason(),
                session.url,
                session.conversation,
                session.pid,
                session.tmux_created,
                session.is_open,
                session.log_offset,
                session.name_log_offset,
                session.gone_forensics,
                session.facts.as_ref().map(to_compact_json),
                title,
                session.facts().tmux_session.as_ref().map(|(_, name)| name),
                verdict.map(|verdict| verdict.ended_by.as_str()),
                verdict.map(|verdict| verdict.last_state.as_str()),
                verdict.and_then(|verdict| Some(verdict.api_error?.as_str())),
                verdict.map(|verdict| verdict.confidence.as_str()),
                verdict.and_then(|verdict| verdict.exit_status),
            ])?;
            for conversation in &session.facts().earlier_conversations {
                self.execute(
                    "INSERT OR IGNORE INTO earlier_conversations VALUES (?, ?)",
                    params![session_key, conversation],
                )?;
            }
            if let Some(forensics) = session.get_forensics() {
                let signals =
                    (!forensics.oom_signals.is_empty()).then(|| to_compact_json(&forensics.oom_signals));
                save_forensics.execute((
                    session_key,
                    host,
                    &session.id,
                    forensics.last_tool_name,
                    forensics.last_tool_command,
                    forensics.last_tool_exit_code,
                    forensics.user_interrupted,
                    signals,
                    verdict.map(|verdict| to_compact_json(&verdict.evidence)),
                ))?;
            }
        }
        Ok(())
    }

    /// Sets the `title` of each session whose latest conversation is `conversation`.
    pub fn set_session_titles(&self, host: &str, conversation: &str, title: Option<&str>) -> Result<()> {
        let update = "UPDATE OR IGNORE sessions SET title = ?3 WHERE claude_session_id = ?1 AND +host = ?2
            AND title IS NOT ?3";
        self.execute(update, params![conversation, host, title])
    }

    pub(super) fn save_observation(&self, host: &str, observation: &ProcessObservation) -> Result<()> {
        let ProcessObservation { conversation, started, pid, liveness, tmux_name, .. } = observation;
        let parameters = (
            host,
            conversation,
            started,
            pid,
            *liveness != Liveness::Dead,
            tmux_name,
            to_compact_json(observation),
        );
        self.execute("INSERT OR REPLACE INTO observations VALUES (?, ?, ?, ?, ?, ?, ?)", parameters)?;
        self.mark_conversation_stale(host, &observation.conversation)
    }
}

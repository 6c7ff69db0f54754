//! Queries conversations, and recomputes their metadata when their files change.

use rusqlite::{Params, Row, params};

use super::file_summary::FileSummary;
use super::rows::UNATTRIBUTED_HISTORY_ID;
use super::{Index, IndexWriter};
use crate::agents::registry::Agent;
use crate::error::Result;
use crate::event_log::session::Session;
use crate::model::file_kind::FileKind;
use crate::model::typed_input::PLACEHOLDERS;
use crate::util::json::to_compact_json;
use crate::util::relative_path::RelPath;
use crate::util::time::max_time;

/// The maximum delay between accepting a plan with a cleared context and the start of the new conversation.
pub const PLAN_HANDOVER_SECONDS: f64 = 10.0;

/// A row of `all_conversations`: a conversation that has any file or history line in the mirror.
#[derive(Clone, Debug)]
pub struct ConversationRow {
    pub conversation_key: i64,
    pub id: String,
    pub host: String,
    /// Whether it has any message text.
    pub is_listed: bool,
    pub cwd: Option<String>,
    pub title: Option<String>,
    pub started: Option<f64>,
    pub last_activity: Option<f64>,
    /// The path of its transcript; `None` if only side files or prompt history remain.
    pub path: Option<RelPath>,
    pub cleared_at: Option<f64>,
    pub headless: bool,
    pub plan: Option<String>,
    /// Whether its transcript may end with entries that were written a second time.
    pub has_rewritten_entries: bool,
    pub agent: Agent,
    /// The title that its first prompt gives, whether or not it is used.
    pub prompt_title: Option<String>,
}

fn read_conversation_row(row: &Row) -> rusqlite::Result<ConversationRow> {
    Ok(ConversationRow {
        conversation_key: row.get(0)?,
        id: row.get(1)?,
        host: row.get(2)?,
        is_listed: row.get(3)?,
        cwd: row.get(4)?,
        title: row.get(5)?,
        started: row.get(6)?,
        last_activity: row.get(7)?,
        path: row.get::<_, Option<String>>(8)?.map(RelPath),
        cleared_at: row.get(9)?,
        headless: row.get::<_, Option<bool>>(10)?.unwrap_or(false),
        plan: row.get(11)?,
        has_rewritten_entries: row.get("has_rewritten_entries")?,
        agent: row.get_ref("agent")?.as_str()?.parse().unwrap_or_default(),
        prompt_title: row.get(14)?,
    })
}

impl Index {
    /// Selects the conversations that satisfy the SQL `condition`.
    pub(super) fn select_conversations(
        &self,
        condition: &str,
        parameters: impl Params,
    ) -> Result<Vec<ConversationRow>> {
        const SELECT: &str =
            "SELECT conversation_key, id, host, is_listed, cwd, title, started, last_activity, path,
                cleared_at, headless, plan, has_rewritten_entries, agent, prompt_title
            FROM all_conversations WHERE ";
        self.query_rows(&[SELECT, condition].concat(), parameters, read_conversation_row)
    }

    pub fn find_conversation(&self, host: &str, id: &str) -> Result<Option<ConversationRow>> {
        Ok(self.select_conversations("id = ? AND host = ?", [id, host])?.pop())
    }

    /// Finds the id of the conversation that owns the file at `path` on `host`.
    #[cfg(feature = "sync")]
    pub fn find_conversation_id_of_file(&self, host: &str, path: &str) -> Result<Option<String>> {
        let sql = "SELECT c.id FROM files JOIN all_conversations c USING (conversation_key)
            WHERE files.host = ? AND files.path = ?";
        self.query_value(sql, [host, path])
    }

    /// Lists conversation `id` on every host except `host`.
    pub fn list_on_other_hosts(&self, host: &str, id: &str) -> Result<Vec<ConversationRow>> {
        self.select_conversations("id = ? AND host <> ? ORDER BY host", [id, host])
    }

    /// Finds the conversation that `session` ran last, if any of it is archived.
    pub fn find_latest_conversation(&self, host: &str, session: &Session) -> Result<Option<ConversationRow>> {
        let Some(id) = &session.conversation else { return Ok(None) };
        self.find_conversation(host, id)
    }

    /// Lists the conversations in `cwd` that were active between `from` and `until`.
    pub fn list_active_conversations(
        &self,
        host: &str,
        cwd: &str,
        from: f64,
        until: f64,
    ) -> Result<Vec<ConversationRow>> {
        let condition = "cwd = ? AND last_activity >= ? AND started < ? AND +host = ? AND path IS NOT NULL
            ORDER BY started, id";
        self.select_conversations(condition, params![cwd, from, until, host])
    }

    /// Finds the conversation that `/clear` started closest to `ts`, from 1 second before to 2 seconds after.
    pub fn find_conversation_cleared_at(&self, host: &str, ts: f64) -> Result<Option<ConversationRow>> {
        let condition =
            "cleared_at BETWEEN ?1 - 1 AND ?1 + 2 AND +host = ?2 ORDER BY abs(cleared_at - ?1), id LIMIT 1";
        Ok(self.select_conversations(condition, params![ts, host])?.pop())
    }

    /// Lists the conversations that started with a cleared context and the plan of `conversation` while it
    /// was active.
    pub fn list_plan_successors(&self, conversation: &ConversationRow) -> Result<Vec<ConversationRow>> {
        let condition = "cleared_at BETWEEN ?1 AND ?2 + ?3 AND +plan = ?4 AND +host = ?5
            AND conversation_key <> ?6 ORDER BY cleared_at, id";
        let ConversationRow { started, last_activity, plan, host, conversation_key, .. } = conversation;
        self.select_conversations(
            condition,
            params![started, last_activity, PLAN_HANDOVER_SECONDS, plan, host, conversation_key],
        )
    }

    /// Finds the conversation that was cleared to start `conversation`, if they share a plan.
    pub fn find_plan_predecessor(&self, conversation: &ConversationRow) -> Result<Option<ConversationRow>> {
        let condition = "plan = ?1 AND last_activity >= ?2 - ?3 AND started < ?2 AND +host = ?4
            AND conversation_key <> ?5
            ORDER BY started DESC, id LIMIT 1";
        let ConversationRow { cleared_at, plan, host, conversation_key, .. } = conversation;
        Ok(self
            .select_conversations(
                condition,
                params![plan, cleared_at, PLAN_HANDOVER_SECONDS, host, conversation_key],
            )?
            .pop())
    }

    /// Lists the other conversations that contain entries of any of `conversation_keys`, or their summaries. It
    /// scans every passage.
    pub fn list_forks(&self, conversation_keys: &[i64]) -> Result<Vec<ConversationRow>> {
        const KEYS: &str = "(SELECT value FROM json_each(?1))";
        let condition = format!(
            "conversation_key NOT IN {KEYS} AND conversation_key IN
            (SELECT conversation_key FROM passages WHERE (entry_key, text_key) IN
                (SELECT entry_key, text_key FROM passages WHERE conversation_key IN {KEYS} AND entry_key <> 0)
              UNION SELECT source_conversation_key FROM summaries WHERE leaf_key IN
                (SELECT entry_key FROM passages WHERE conversation_key IN {KEYS}
                 UNION SELECT last_entry_key FROM all_conversations WHERE conversation_key IN {KEYS}))
            ORDER BY host, id"
        );
        self.select_conversations(&condition, [to_compact_json(&conversation_keys)])
    }

    /// Lists the times, in milliseconds, of the history lines that have no conversation id and match a prompt
    /// of `conversation`.
    pub fn list_unattributed_prompt_times(&self, conversation: &ConversationRow) -> Result<Vec<i64>> {
        self.query_column(
            "SELECT h.entry_key FROM passages h JOIN passages p ON p.conversation_key = ?1
                AND p.from_history = 0 AND p.kind = h.kind
               AND (p.text_key = h.text_key AND abs(p.ts - h.ts) < 3600 OR abs(p.ts - h.ts) < 2
                 AND instr(h.text, ?4))
             WHERE h.conversation_key = (SELECT conversation_key FROM all_conversations
               WHERE id = ?2 AND host = ?3)",
            params![
                conversation.conversation_key,
                UNATTRIBUTED_HISTORY_ID,
                conversation.host,
                PLACEHOLDERS[0]
            ],
        )
    }

    /// Lists the conversations of `host` whose plan is named `slug`.
    pub fn list_conversations_with_plan(&self, host: &str, slug: &str) -> Result<Vec<ConversationRow>> {
        self.select_conversations("plan = ? AND host = ?", [slug, host])
    }

    pub fn list_conversations_with_id_prefix(
        &self,
        host: &str,
        id_prefix: &str,
    ) -> Result<Vec<ConversationRow>> {
        let condition = "id >= ?1 AND id < ?1 || char(1114111) AND host = ?2";
        self.select_conversations(condition, [id_prefix, host])
    }

    pub fn has_stale_conversations(&self) -> Result<bool> {
        self.query_exists("SELECT 1 FROM all_conversations WHERE is_stale", [])
    }

    /// Lists up to 1,024 stale conversations, with the metadata that was last computed for them.
    pub fn list_stale_conversations(&self) -> Result<Vec<ConversationRow>> {
        self.select_conversations("is_stale LIMIT 1024", [])
    }

    /// Finds the summary whose leaf is `last_entry_key`, or else the latest summarized entry of the
    /// conversation.
    fn find_summary(&self, conversation_key: i64, last_entry_key: Option<i64>) -> Result<Option<String>> {
        self.query_value(
            "SELECT coalesce((SELECT max(text) FROM summaries WHERE leaf_key = ?2), (
               SELECT s.text FROM passages p CROSS JOIN summaries s ON s.leaf_key = p.entry_key
                 WHERE conversation_key = ?1 ORDER BY ts DESC, s.text DESC LIMIT 1
             )) WHERE EXISTS (SELECT 1 FROM summaries)",
            params![conversation_key, last_entry_key],
        )
    }
}

impl IndexWriter<'_> {
    /// Marks as stale the conversations that contain the leaf entry of a new summary, which becomes their
    /// title.
    pub fn apply_new_summaries(&self) -> Result<()> {
        if self.query_exists("SELECT 1 FROM summaries WHERE NOT is_applied", [])? {
            self.db.execute_batch(
                "WITH new AS (SELECT leaf_key FROM summaries WHERE NOT is_applied)
                 UPDATE all_conversations SET is_stale = 1 WHERE last_entry_key IN new
                   OR conversation_key IN (SELECT conversation_key FROM passages WHERE entry_key IN new);
                 UPDATE summaries SET is_applied = 1 WHERE NOT is_applied",
            )?;
        }
        Ok(())
    }

    /// Inserts conversation `id` if it is missing, marks it as stale, and returns its key.
    pub(super) fn upsert_stale_conversation(&self, host: &str, id: &str) -> Result<i64> {
        let select = "SELECT conversation_key, is_stale FROM all_conversations WHERE id = ? AND host = ?";
        match self.query_rows(select, [id, host], |row| row.try_into())?.pop() {
            Some((conversation_key, true)) => Ok(conversation_key),
            Some((conversation_key, false)) => {
                self.mark_conversation_stale(host, id)?;
                Ok(conversation_key)
            }
            None => {
                self.execute(
                    "INSERT OR FAIL INTO all_conversations (id, host, is_stale) VALUES (?, ?, 1)",
                    [id, host],
                )?;
                Ok(self.db.last_insert_rowid())
            }
        }
    }

    /// Sets the conversation's agent to the one whose directory contains `path`.
    pub(super) fn set_agent_from_path(&self, conversation_key: i64, path: &RelPath) -> Result<()> {
        let agent = path.agent();
        if agent != Agent::default() {
            let update = "UPDATE OR IGNORE all_conversations SET agent = ?2 WHERE conversation_key = ?1
                AND agent <> ?2";
            self.execute(update, params![conversation_key, agent.as_str()])?;
        }
        Ok(())
    }

    /// Like [`Self::upsert_stale_conversation`], and saves `cwd` as `history_cwd` unless that is set.
    pub fn upsert_conversation_from_history(&self, host: &str, id: &str, cwd: Option<&str>) -> Result<i64> {
        let conversation_key = self.upsert_stale_conversation(host, id)?;
        self.execute(
            "UPDATE OR IGNORE all_conversations SET history_cwd = ? WHERE conversation_key = ?
                AND history_cwd IS NULL",
            params![cwd, conversation_key],
        )?;
        Ok(conversation_key)
    }

    /// Marks conversation `id` as needing [`Self::refresh_conversation`].
    pub fn mark_conversation_stale(&self, host: &str, id: &str) -> Result<()> {
        self.execute(
            "UPDATE OR IGNORE all_conversations SET is_stale = 1 WHERE id = ? AND host = ?",
            [id, host],
        )
    }

    /// Recomputes and saves the metadata of `conversation` from its files and its prompt history.
    pub fn refresh_conversation(&self, conversation: &ConversationRow) -> Result<ConversationRow> {
        let files = self.load_file_summaries(conversation.conversation_key)?;
        let paths = Vec::from_iter(files.iter().map(|(archived, _)| &archived.path));
        self.hide_redundant_passages(conversation.conversation_key, &paths)?;
        let files =
            Vec::from_iter(files.into_iter().filter_map(|(archived, summary)| Some((archived, summary?))));
        self.save_unrecognized_counts(conversation.conversation_key, &files)?;
        let (mut main, mut side) = (FileSummary::default(), FileSummary::default());
        let mut transcript = None;
        let mut is_at_source = false;
        for (archived, summary) in files {
            match archived.path.classify_for_conversation(&conversation.id) {
                FileKind::Transcript { .. } => {
                    is_at_source |= archived.exists_at_source;
                    if summary.has_message_text {
                        transcript = Some(archived.path);
                    }
                    main = main.merge(summary);
                }
                _ => side = side.merge(summary),
            }
        }
        let history = self.deduplicate_history(conversation.conversation_key)?;
        let mut fallback_title = main.fallback_title.merge(side.fallback_title);
        for (_, text) in &history {
            fallback_title.add_prompt(text);
        }
        let own_title = match main.custom_title.or(main.ai_title) {
            None => self.find_summary(conversation.conversation_key, main.last_entry_key)?,
            title => title,
        };
        let git_branch = main.git_branch.or(side.git_branch);
        let get_prompt_ts = |prompt: Option<&(Option<f64>, String)>| prompt.and_then(|(ts, _)| *ts);
        self.execute(
            "UPDATE OR FAIL all_conversations SET is_stale = 0, is_listed = ?2,
                cwd = coalesce(?3, history_cwd), title = coalesce(external_name, ?4), git_branch = ?5,
               version = ?6, model = ?7, started = ?8, last_activity = ?9, at_vendor = ?10, path = ?11,
               cost = ?12, cleared_at = ?13, headless = ?14, plan = ?15, last_entry_key = ?16,
               has_rewritten_entries = ?17, entrypoint = ?18, prompt_title = ?19, title_prompt_key = ?20,
               follow_up_title = ?21, has_own_title = ?22, title_comparison_key = 0
             WHERE conversation_key = ?1",
            params![
                conversation.conversation_key,
                main.has_message_text || side.has_message_text || !history.is_empty(),
                main.cwd.or(side.cwd),
                own_title.as_deref().or(fallback_title.get_title()),
                git_branch,
                main.version.or(side.version),
                main.model.or(side.model),
                main.started.or(side.started).or(get_prompt_ts(history.first())),
                max_time(main.last_activity, side.last_activity).or(get_prompt_ts(history.last())),
                is_at_source,
                transcript.as_ref().map(RelPath::as_str),
                main.cost,
                main.cleared_at,
                main.headless,
                main.plan,
                main.last_entry_key,
                main.has_rewritten_entries,
                main.entrypoint.or(side.entrypoint),
                fallback_title.get_prompt_title(),
                fallback_title.prompt_key,
                fallback_title.follow_up,
                own_title.is_some(),
            ],
        )?;
        let updated =
            self.select_conversations("conversation_key = ?", [conversation.conversation_key])?.remove(0);
        self.save_conversation_directory(
            &updated,
            git_branch.as_deref(),
            main.remote_key.or(side.remote_key),
        )?;
        Ok(updated)
    }
}

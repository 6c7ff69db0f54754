//! Computes the totals. Summing in Rust is several times faster than SQL's sort-and-group with local dates.

use foldhash::{HashMap, HashSet, HashSetExt};
use rusqlite::Row;
use rusqlite::types::Value;

use super::groups::{Dimensions, Groups, NameId};
use super::{GroupBy, Stats, StatsQuery};
use crate::error::Result;
use crate::index::filter::Filter;
use crate::index::filter::sql::SESSION_CONVERSATION_IDS;
use crate::index::{Index, get_text_column};
use crate::storage::host_dir::format_qualified_id;
use crate::util::text::hash_trimmed_text;

impl Index {
    /// Computes the totals of each group of `query`.
    pub fn compute_stats(&self, query: &StatsQuery) -> Result<Vec<Stats>> {
        let _transaction = self.begin_read_transaction()?;
        let mut parameters = Vec::new();
        let condition = self.build_scan_condition(&query.filter, query.all, &mut parameters)?;
        let mut scan = StatsScan {
            index: self,
            query,
            includes_all_sessions: query.filter == Filter::default()
                && !self.may_exclude_hidden(&query.filter, query.all)?,
            condition,
            parameters,
            groups: Groups::new(query.by, query.then_by),
            conversations: HashMap::default(),
        };
        scan.load_conversations()?;
        scan.add_sessions()?;
        scan.add_rollups()?;
        scan.add_recorded_costs()?;
        Ok(scan.groups.into_rows())
    }
}

struct StatsScan<'a> {
    index: &'a Index,
    query: &'a StatsQuery,
    /// The SQL condition on `session_list s`.
    condition: String,
    parameters: Vec<Value>,
    includes_all_sessions: bool,
    groups: Groups,
    /// The conversations of the matching sessions, on any host. With `includes_all_sessions`, they are loaded
    /// only if the grouping needs them.
    conversations: HashMap<i64, ConversationGroups>,
}

#[derive(Default)]
struct ConversationGroups {
    project: NameId,
    agent: NameId,
    model: NameId,
    /// The start time and id of each session that ran it, oldest first.
    sessions: Vec<(Option<f64>, NameId)>,
}

impl StatsScan<'_> {
    /// Fills `conversations`.
    fn load_conversations(&mut self) -> Result<()> {
        let is_needed = [GroupBy::Project, GroupBy::Session, GroupBy::Agent, GroupBy::Model]
            .map(|by| self.groups.is_grouped_by(by));
        if self.includes_all_sessions && !is_needed.contains(&true) {
            return Ok(());
        }
        let select = format!(
            "SELECT c.conversation_key, (SELECT project FROM directories
                WHERE cwd = c.cwd AND host = c.host), c.model, s.created, s.host, s.id, c.agent
             FROM session_list s JOIN all_conversations c ON c.id IN {SESSION_CONVERSATION_IDS} WHERE {}
               ORDER BY +s.created, {}",
            self.condition, PREFERRED_COPY_FIRST
        );
        let mut seen_sessions = HashSet::default();
        self.index.for_each_row(&select, &self.parameters, |row| {
            let conversation = self.conversations.entry(row.get(0)?).or_default();
            conversation.project = self.groups.intern_if_grouped(GroupBy::Project, get_text_column(row, 1)?);
            conversation.agent = self.groups.intern_if_grouped(GroupBy::Agent, get_text_column(row, 6)?);
            conversation.model = self.groups.intern_if_grouped(GroupBy::Model, get_text_column(row, 2)?);
            if self.groups.is_grouped_by(GroupBy::Session)
                && seen_sessions.insert((row.get::<_, i64>(0)?, row.get::<_, String>(5)?))
            {
                conversation.sessions.push((row.get(3)?, intern_session_id(&mut self.groups, row, 4)?));
            }
            Ok(())
        })
    }

    /// Counts each session that was active in the query's time range, in the period in which that activity
    /// began.
    fn add_sessions(&mut self) -> Result<()> {
        let has_remote_hosts =
            self.index.query_exists("SELECT 1 FROM cursors WHERE host NOT IN ('', 'local')", [])?;
        let column_if_grouped = |by, column| if self.groups.is_grouped_by(by) { column } else { "NULL" };
        let select = format!(
            "SELECT s.created, iif(state = 'live', state, coalesce(reason, 'unknown')), {}, {}, {}, {},
                s.host, s.id, s.claude_session_id, {} FROM session_list s WHERE {} {}",
            if self.query.since.is_some() { "coalesce(s.gone, s.last_activity, s.created)" } else { "NULL" },
            column_if_grouped(GroupBy::Project, "s.project"),
            column_if_grouped(GroupBy::Model, "s.model"),
            column_if_grouped(
                GroupBy::Tool,
                "(SELECT last_tool_name FROM forensics
                WHERE session_key = s.session_key)"
            ),
            column_if_grouped(GroupBy::Agent, "s.agent"),
            self.condition,
            if has_remote_hosts { format!("ORDER BY {PREFERRED_COPY_FIRST}") } else { String::new() },
        );
        let StatsQuery { since, until, .. } = self.query;
        let groups = &mut self.groups;
        let mut seen = HashSet::default();
        self.index.for_each_row(&select, &self.parameters, |row| {
            let (created, last_active): (Option<f64>, Option<f64>) = (row.get(0)?, row.get(2)?);
            // A session that is on several hosts counts once.
            if has_remote_hosts {
                let is_new = seen.insert(hash_trimmed_text(get_text_column(row, 7)?.unwrap_or("")));
                seen.extend(get_text_column(row, 8)?.map(hash_trimmed_text));
                if !is_new {
                    return Ok(());
                }
            }
            if last_active < *since
                || until.is_some_and(|until| created.is_none_or(|created| created >= until))
            {
                return Ok(());
            }
            let dimensions = Dimensions {
                ts: if created < *since { *since } else { created },
                project: groups.names.intern(get_text_column(row, 3)?),
                agent: groups.names.intern(get_text_column(row, 9)?),
                model: groups.names.intern(get_text_column(row, 4)?),
                tool: groups.names.intern(get_text_column(row, 5)?),
                session: intern_session_id(groups, row, 6)?,
            };
            let group = groups.get_row_mut(dimensions);
            group.sessions += 1;
            *group.endings.entry(row.get(1)?).or_default() += 1;
            Ok(())
        })
    }

    /// Adds the tokens, costs and tool calls of the matching conversations to their groups.
    fn add_rollups(&mut self) -> Result<()> {
        // A stored rollup is unusable if it is stale, or if the time range or the start of a session splits
        // it.
        let mut keys_to_recompute = self.index.list_stale_rollups()?;
        for bound in [self.query.since, self.query.until].into_iter().flatten() {
            keys_to_recompute.extend(self.index.list_rollups_spanning(bound)?);
        }
        keys_to_recompute.extend(
            self.conversations
                .iter()
                .filter(|(_, conversation)| conversation.sessions.len() > 1)
                .map(|(conversation_key, _)| *conversation_key),
        );
        let mut rollups = self.index.load_rollups(&mut self.groups.names)?;
        rollups.retain(|(conversation_key, _)| !keys_to_recompute.contains(conversation_key));
        for conversation_key in keys_to_recompute.into_iter().filter(|conversation_key| {
            self.includes_all_sessions || self.conversations.contains_key(conversation_key)
        }) {
            let per_timestamp = self.index.compute_rollups(
                conversation_key,
                |ts| ts.to_bits() as i64,
                &mut self.groups.names,
            )?;
            rollups.extend(per_timestamp.into_iter().map(|rollup| (conversation_key, rollup)));
        }
        rollups.sort_by_key(|(conversation_key, _)| *conversation_key);
        let mut seen = HashSet::with_capacity(rollups.iter().map(|(_, rollup)| rollup.call_keys.len()).sum());
        for (conversation_key, rollup) in rollups {
            let Some(dimensions) = self.get_dimensions(conversation_key, rollup.first_ts, rollup.model)
            else {
                continue;
            };
            let calls = rollup.call_keys.iter().map(|call| i64::from_le_bytes(*call));
            let (call_count, failure_count) = calls
                .filter(|call| seen.insert(call >> 1))
                .fold((0, 0), |(call_count, failure_count), call| {
                    (call_count + 1, failure_count + (call & 1))
                });
            if call_count == 0 && !rollup.call_keys.is_empty() {
                continue;
            }
            let group = self.groups.get_row_mut(Dimensions { tool: rollup.tool, ..dimensions });
            let [input, output, cache_creation, cache_read] = rollup.tokens;
            group.tool_calls += call_count;
            group.tool_failures += failure_count;
            group.input_tokens += input;
            group.output_tokens += output;
            group.cache_creation_input_tokens += cache_creation;
            group.cache_read_input_tokens += cache_read;
            group.unpriced_tokens += rollup.unpriced_tokens;
            if let Some(units) = rollup.cost {
                *group.cost.get_or_insert(0.0) += units;
            }
        }
        Ok(())
    }

    /// Adds the costs that the agent recorded. A conversation that is on two hosts counts once.
    fn add_recorded_costs(&mut self) -> Result<()> {
        let select = "SELECT conversation_key, started, model, max(cost) FROM all_conversations
            WHERE cost IS NOT NULL GROUP BY +id, started";
        self.index.for_each_row(select, &[], |row| {
            let model = self.groups.intern_if_grouped(GroupBy::Model, get_text_column(row, 2)?);
            if let Some(dimensions) = self.get_dimensions(row.get(0)?, row.get(1)?, model) {
                *self.groups.get_row_mut(dimensions).recorded_cost.get_or_insert(0.0) +=
                    row.get::<_, f64>(3)?;
            }
            Ok(())
        })
    }

    /// Returns the dimensions of a conversation's activity at `ts`; `None` if the query excludes it.
    fn get_dimensions(&self, conversation_key: i64, ts: Option<f64>, model: NameId) -> Option<Dimensions> {
        if ts < self.query.since || self.query.until.is_some_and(|until| ts.is_none_or(|ts| ts >= until)) {
            return None;
        }
        let Some(conversation) = self.conversations.get(&conversation_key) else {
            return self.includes_all_sessions.then_some(Dimensions { ts, model, ..Dimensions::default() });
        };
        let started_count = conversation.sessions.partition_point(|(start, _)| *start <= ts);
        Some(Dimensions {
            ts,
            project: conversation.project,
            agent: conversation.agent,
            session: conversation.sessions.get(started_count.saturating_sub(1)).map_or(0, |(_, name)| *name),
            model: if model == 0 { conversation.model } else { model },
            tool: 0,
        })
    }
}

/// Orders the copies of a session so that the one to count is first: recorded before transcript-only, then
/// local before remote.
const PREFERRED_COPY_FIRST: &str = "s.source = 'transcript', s.host <> 'local', s.host";

/// Interns the full session id from the host in `host_column` and the id in the next column. Returns 0 unless
/// rows are grouped by session.
fn intern_session_id(groups: &mut Groups, row: &Row, host_column: usize) -> rusqlite::Result<NameId> {
    if !groups.is_grouped_by(GroupBy::Session) {
        return Ok(0);
    }
    let name = format_qualified_id(
        get_text_column(row, host_column)?.unwrap_or(""),
        get_text_column(row, host_column + 1)?.unwrap_or(""),
    );
    Ok(groups.names.intern(Some(&name)))
}

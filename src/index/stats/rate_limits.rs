//! Stores and reads the vendors' readings of their usage limits.

use rusqlite::params;

use crate::agents::registry::Agent;
use crate::error::Result;
use crate::index::{Index, IndexWriter, parse_enum_column};
use crate::model::rate_limit::RateLimit;
use crate::pricing::UNITS_PER_DOLLAR;

/// A reading of one limit of one host's agent.
#[derive(Clone, Debug, serde::Serialize)]
pub struct LimitReading {
    pub host: String,
    pub agent: Agent,
    /// When the agent reported it.
    pub ts: f64,
    #[serde(flatten)]
    pub limit: RateLimit,
}

/// What one conversation used in a period.
pub struct ConversationUsage {
    pub conversation_id: String,
    pub tokens: i64,
    /// In US dollars.
    pub cost: Option<f64>,
}

impl Index {
    /// Lists the latest reading of each limit, among those whose window contains the time `ts`.
    pub fn list_limit_readings(&self, ts: f64) -> Result<Vec<LimitReading>> {
        let select = "SELECT host, agent, max(ts), nullif(name, ''), nullif(window_minutes, 0), used_percent,
              resets_at FROM rate_limit_readings
            WHERE expires_at > ?1 AND (ts <= ?1 OR expires_at - window_minutes * 60 <= ?1)
            GROUP BY host, agent, name, window_minutes";
        self.query_rows(select, [ts], |row| {
            let limit = RateLimit {
                name: row.get(3)?,
                window_minutes: row.get(4)?,
                used_percent: row.get(5)?,
                resets_at: row.get(6)?,
            };
            let agent = parse_enum_column(row, 1)?.unwrap_or_default();
            Ok(LimitReading { host: row.get(0)?, agent, ts: row.get(2)?, limit })
        })
    }

    /// Lists what each conversation of `agent` on `host` has used from the time `since`, most costly first.
    pub fn list_usage_since(&self, host: &str, agent: Agent, since: f64) -> Result<Vec<ConversationUsage>> {
        let select = "SELECT c.id, sum(input_tokens + output_tokens + cache_creation_input_tokens
              + cache_read_input_tokens), sum(r.cost) / ?4
            FROM all_conversations c CROSS JOIN replies r USING (conversation_key)
            WHERE c.last_activity >= ?3 AND +c.host = ?1 AND c.agent = ?2 AND r.ts >= ?3
            GROUP BY c.conversation_key ORDER BY 3 DESC, 2 DESC, 1";
        self.query_rows(select, params![host, agent.to_string(), since, UNITS_PER_DOLLAR], |row| {
            Ok(ConversationUsage { conversation_id: row.get(0)?, tokens: row.get(1)?, cost: row.get(2)? })
        })
    }
}

impl IndexWriter<'_> {
    /// Inserts the reading `limit`, which `agent` reported at `ts`.
    pub(in crate::index) fn save_rate_limit(
        &self,
        host: &str,
        agent: Agent,
        ts: f64,
        limit: &RateLimit,
    ) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO rate_limit_readings VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                limit.get_expiry_time(ts),
                ts,
                host,
                agent.to_string(),
                limit.name.as_deref().unwrap_or(""),
                limit.window_minutes.unwrap_or(0),
                limit.used_percent,
                limit.resets_at
            ],
        )
    }
}

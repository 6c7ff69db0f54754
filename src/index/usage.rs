//! Stores each API reply once, attributes it to the conversation that made it, and computes its cost.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry as Slot;

use foldhash::HashMap;
use rusqlite::params;

use super::{Index, IndexWriter, get_text_column};
use crate::error::Result;
use crate::model::entry::Entry;
use crate::model::usage::{Billing, ServiceTier, Usage};
use crate::pricing::{PriceFile, Prices};
use crate::storage::host_dir::LOCAL_HOST;
use crate::util::time::min_time;

/// How a reply got into a file, ordered by priority for owning the reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyOrigin {
    Original,
    Copied,
    Relayed,
}

impl ReplyOrigin {
    /// Classifies the reply in `entry`. `latest_ts` is the latest time in the file so far; it detects the
    /// copied entries of a fork that begins with a line of its own.
    pub fn from_entry(entry: &Entry, conversation_id: &str, latest_ts: Option<f64>) -> Self {
        const CLOCK_TOLERANCE_SECONDS: f64 = 60.0;
        let is_older =
            entry.ts.zip(latest_ts).is_some_and(|(ts, latest_ts)| ts + CLOCK_TOLERANCE_SECONDS < latest_ts);
        match &entry.usage {
            Some(usage) if usage.relayed => Self::Relayed,
            _ if entry.forked || is_older => Self::Copied,
            _ if entry.session_id.as_ref().is_some_and(|id| id != conversation_id) => Self::Copied,
            _ => Self::Original,
        }
    }
}

#[derive(Debug)]
pub struct ReplyRow {
    pub key: i64,
    pub usage: Usage,
    pub ts: Option<f64>,
    pub origin: ReplyOrigin,
}

impl ReplyRow {
    /// Appends this reply to `rows`, with a row for each item of `usage.extra`. The lines of one reply are
    /// consecutive, so most duplicates are merged here.
    pub fn append_to(mut self, rows: &mut Vec<Self>) {
        for (number, usage) in (1..).zip(std::mem::take(&mut self.usage.extra)) {
            rows.push(Self { key: self.key.wrapping_add(number), usage, ..self });
        }
        let is_duplicate = |last: &&mut Self| {
            (last.key, last.origin, last.usage.billing) == (self.key, self.origin, self.usage.billing)
        };
        match rows.last_mut().filter(is_duplicate) {
            Some(last) => {
                last.ts = min_time(last.ts, self.ts);
                last.usage.tokens =
                    std::array::from_fn(|index| last.usage.tokens[index].max(self.usage.tokens[index]));
            }
            None => rows.push(self),
        }
    }
}

/// Reads the four token counts of a reply and its three billing columns, which start at `first_column`.
pub(super) fn read_tokens_and_billing(
    row: &rusqlite::Row,
    first_column: usize,
) -> rusqlite::Result<([i64; 4], Billing)> {
    let get_count = |offset: usize| row.get::<_, i64>(first_column + offset);
    let billing = Billing {
        one_hour_cache_tokens: get_count(4)?,
        tier: ServiceTier::from_repr(row.get(first_column + 5)?).unwrap_or_default(),
        is_us_only: row.get(first_column + 6)?,
    };
    Ok(([get_count(0)?, get_count(1)?, get_count(2)?, get_count(3)?], billing))
}

/// Orders the conversations that contain a reply; the lowest owns it. A fork shares its history with its
/// parent, and is assumed to be the one that continued later. Among the hosts of one conversation, the local
/// host comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OwnerRank {
    passage_times_ms: Vec<i64>,
    is_remote: bool,
    host_and_id: (String, String),
}

impl Index {
    fn compute_owner_rank(&self, conversation_key: i64) -> Result<OwnerRank> {
        let select_times = "SELECT DISTINCT CAST(ts * 1000 AS INTEGER) FROM passages
            WHERE conversation_key = ? AND from_history = 0 AND ts IS NOT NULL AND NOT is_duplicate
              ORDER BY 1";
        let select_id = "SELECT host, id FROM all_conversations WHERE conversation_key = ?";
        let host_and_id: (String, _) =
            self.query_rows(select_id, [conversation_key], |row| Ok((row.get(0)?, row.get(1)?)))?.remove(0);
        Ok(OwnerRank {
            passage_times_ms: self.query_column(select_times, [conversation_key])?,
            is_remote: host_and_id.0 != LOCAL_HOST,
            host_and_id,
        })
    }
}

impl IndexWriter<'_> {
    /// Inserts a reply, or merges it into its existing row. Token counts only grow while a reply streams, so
    /// the largest is the final one.
    pub(super) fn save_reply(
        &self,
        conversation_key: i64,
        file_key: i64,
        ReplyRow { key, usage, ts, origin }: &ReplyRow,
    ) -> Result<()> {
        let [input, output, cache_creation, cache_read] = usage.tokens;
        let origin = *origin as i64;
        let Billing { one_hour_cache_tokens: cached_for_an_hour, tier, is_us_only } = usage.billing;
        let parameters = params![
            key,
            usage.message_id,
            conversation_key,
            origin,
            ts,
            usage.model,
            input,
            output,
            cache_creation,
            cache_read,
            cached_for_an_hour,
            tier as u8,
            is_us_only,
            file_key
        ];
        if self.execute_and_count(
            "INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
            parameters,
        )? > 0
        {
            return Ok(());
        }
        self.execute(
            "UPDATE OR FAIL replies SET origin = iif(conversation_key = ?3, min(origin, ?4), origin),
                ts = coalesce(min(ts, ?5), ts, ?5),
               model = coalesce(model, ?6), input_tokens = max(input_tokens, ?7),
                 output_tokens = max(output_tokens, ?8),
               cache_creation_input_tokens = max(cache_creation_input_tokens, ?9),
               cache_read_input_tokens = max(cache_read_input_tokens, ?10),
                 cached_for_an_hour = max(cached_for_an_hour, ?11),
               service_tier = max(service_tier, ?12), is_us_only = is_us_only OR ?13,
               file_key = iif(conversation_key = ?3 AND ?4 < origin, ?14, file_key) WHERE reply_key = ?1",
            parameters,
        )?;
        let select_owner = "SELECT conversation_key, origin FROM replies
            WHERE reply_key = ?1 AND (conversation_key <> ?2 OR EXISTS
            (SELECT 1 FROM reply_owner_candidates WHERE reply_key = ?1))";
        for owner in
            self.query_rows(select_owner, [*key, conversation_key], |row| Ok((row.get(0)?, row.get(1)?)))?
        {
            for (conversation_key, origin) in [owner, (conversation_key, origin)] {
                let upsert = "INSERT OR FAIL INTO reply_owner_candidates VALUES (?1, ?2, ?3)
                    ON CONFLICT DO UPDATE SET origin = min(origin, ?3)";
                self.execute(upsert, [conversation_key, *key, origin])?;
            }
        }
        Ok(())
    }

    /// Updates the reply owners, costs and totals of stale conversations, or of all conversations if
    /// `price_file` changed.
    pub fn refresh_usage_totals(&self, price_file: PriceFile) -> Result<()> {
        let fingerprint = price_file.compute_fingerprint();
        let have_prices_changed =
            !self.query_exists("SELECT 1 FROM pricing_state WHERE fingerprint = ?", [fingerprint])?;
        if !have_prices_changed && !self.has_stale_conversations()? {
            return Ok(());
        }
        let transaction = self.begin_transaction_unless_open()?;
        let condition = if have_prices_changed { "1" } else { "is_stale" };
        let mut changed = BTreeSet::from_iter(self.query_column(
            &format!("SELECT conversation_key FROM all_conversations WHERE {condition}"),
            [],
        )?);
        self.assign_reply_owners(&mut changed)?;
        self.remove_replayed_replies()?;
        let prices = Prices::with_overrides(price_file);
        for conversation_key in &changed {
            self.update_reply_costs(*conversation_key, &prices)?;
        }
        for conversation_key in &changed {
            self.save_totals(*conversation_key)?;
        }
        if have_prices_changed {
            self.execute("REPLACE INTO pricing_state (rowid, fingerprint) VALUES (1, ?)", [fingerprint])?;
        }
        transaction.commit()
    }

    /// Chooses the owner of each reply that a stale conversation shares, and adds every conversation that
    /// contains such a reply to `changed`.
    fn assign_reply_owners(&self, changed: &mut BTreeSet<i64>) -> Result<()> {
        let select_shared = "SELECT DISTINCT reply_key FROM reply_owner_candidates
            WHERE conversation_key IN (SELECT conversation_key FROM all_conversations WHERE is_stale)";
        let mut ranks = HashMap::default();
        for key in self.query_column::<i64>(select_shared, [])? {
            let candidates: Vec<(i64, i64)> = self.query_rows(
                "SELECT origin, conversation_key FROM reply_owner_candidates WHERE reply_key = ?",
                [key],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )?;
            for (_, conversation_key) in &candidates {
                if let Slot::Vacant(slot) = ranks.entry(*conversation_key) {
                    slot.insert(self.compute_owner_rank(*conversation_key)?);
                }
            }
            if let Some((origin, conversation_key)) =
                candidates.iter().min_by_key(|(origin, conversation_key)| (origin, &ranks[conversation_key]))
            {
                self.execute(
                    "UPDATE OR FAIL replies SET conversation_key = ?2, origin = ?3
                        WHERE reply_key = ?1 AND conversation_key <> ?2",
                    [key, *conversation_key, *origin],
                )?;
            }
        }
        changed.extend(ranks.into_keys());
        Ok(())
    }

    /// Recomputes the cost of each reply of a conversation with `prices`.
    fn update_reply_costs(&self, conversation_key: i64, prices: &Prices) -> Result<()> {
        let select = "SELECT rowid, cost, model, input_tokens, output_tokens, cache_creation_input_tokens,
            cache_read_input_tokens, cached_for_an_hour, service_tier, is_us_only FROM replies
              WHERE conversation_key = ?";
        let mut update = self.db.prepare_cached("UPDATE OR FAIL replies SET cost = ? WHERE rowid = ?")?;
        self.query_rows(select, [conversation_key], |row| {
            let (tokens, billing) = read_tokens_and_billing(row, 3)?;
            let cost = get_text_column(row, 2)?.and_then(|model| prices.compute_cost(model, tokens, billing));
            if cost != row.get(1)? {
                update.execute((cost, row.get::<_, i64>(0)?))?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Recomputes the token and cost totals of a conversation, and marks its rollups as stale.
    fn save_totals(&self, conversation_key: i64) -> Result<()> {
        self.execute(
            "INSERT OR FAIL INTO usage_totals SELECT id, sum(tokens), sum(cost), sum(iif(cost IS NULL, tokens, 0))
             FROM (SELECT c.id, r.cost,
                 input_tokens + output_tokens + cache_creation_input_tokens + cache_read_input_tokens AS tokens
               FROM all_conversations c JOIN all_conversations host_copy USING (id) LEFT JOIN replies r
                 ON r.conversation_key = host_copy.conversation_key WHERE c.conversation_key = ?) WHERE 1
             ON CONFLICT DO UPDATE SET tokens = excluded.tokens, cost = excluded.cost,
               unpriced_tokens = excluded.unpriced_tokens",
            [conversation_key],
        )?;
        self.execute("INSERT OR IGNORE INTO stale_rollups VALUES (?)", [conversation_key])
    }
}

//! Precomputed sums of each conversation's replies and calls, so that totals need not read every row.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rusqlite::params;

use super::groups::{NameId, NameInterner, to_quarter_hour};
use crate::error::Result;
use crate::index::{Index, IndexWriter, get_text_column};
use crate::util::text::hash_trimmed_text;

/// The sum of one model's replies, or of its calls of one tool, within one quarter hour.
#[derive(Default)]
pub struct Rollup {
    pub first_ts: Option<f64>,
    last_ts: Option<f64>,
    pub model: NameId,
    pub tool: NameId,
    /// Input, output, cache creation and cache read.
    pub tokens: [i64; 4],
    pub cost: Option<f64>,
    pub unpriced_tokens: i64,
    /// The key of each call, by which it counts once even if several conversations contain it. The lowest bit
    /// is set if the call failed.
    pub call_keys: Vec<[u8; 8]>,
}

impl Index {
    /// Lists the keys of the conversations whose rollups are out of date.
    pub(super) fn list_stale_rollups(&self) -> Result<BTreeSet<i64>> {
        Ok(self.query_column("SELECT conversation_key FROM stale_rollups", [])?.into_iter().collect())
    }

    /// Lists the keys of the conversations with a rollup that has rows on both sides of `ts`.
    pub(super) fn list_rollups_spanning(&self, ts: f64) -> Result<Vec<i64>> {
        self.query_column(
            "SELECT conversation_key FROM usage_rollups WHERE first_ts < ?1 AND last_ts >= ?1",
            [ts],
        )
    }

    /// Loads every stored rollup with its conversation key, ordered by that key.
    pub(super) fn load_rollups(&self, names: &mut NameInterner) -> Result<Vec<(i64, Rollup)>> {
        self.query_rows("SELECT * FROM usage_rollups ORDER BY conversation_key", [], |row| {
            let rollup = Rollup {
                first_ts: row.get(2)?,
                last_ts: row.get(3)?,
                model: names.intern(get_text_column(row, 4)?),
                tool: names.intern(get_text_column(row, 5)?),
                tokens: [row.get(6)?, row.get(7)?, row.get(8)?, row.get(9)?],
                cost: row.get(10)?,
                unpriced_tokens: row.get(11)?,
                call_keys: row.get_ref(12)?.as_blob()?.as_chunks().0.into(),
            };
            Ok((row.get(0)?, rollup))
        })
    }

    /// Sums the replies and calls of a conversation by model, tool and the result of `to_period` for their
    /// time.
    pub(super) fn compute_rollups(
        &self,
        conversation_key: i64,
        to_period: fn(f64) -> i64,
        names: &mut NameInterner,
    ) -> Result<Vec<Rollup>> {
        let mut builder = RollupBuilder { to_period, by_key: HashMap::default() };
        let select_replies = "SELECT ts, model, input_tokens, output_tokens, cache_creation_input_tokens,
            cache_read_input_tokens, cost FROM replies WHERE conversation_key = ?";
        self.query_rows(select_replies, [conversation_key], |row| {
            let model = names.intern(get_text_column(row, 1)?);
            let tokens: [i64; 4] = [row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?];
            let rollup = builder.get_rollup_mut(row.get(0)?, model, 0);
            rollup.tokens.iter_mut().zip(tokens).for_each(|(sum, count)| *sum += count);
            match row.get::<_, Option<f64>>(6)? {
                Some(units) => *rollup.cost.get_or_insert(0.0) += units,
                None => rollup.unpriced_tokens += tokens.iter().sum::<i64>(),
            }
            Ok(())
        })?;
        // A call is attributed to the model of its reply, and to the conversation that owns that reply.
        let select_calls = "SELECT t.ts, r.model, name, tool_use_id, occurrence_key, is_error IS 1
            FROM calls t LEFT JOIN replies r ON r.reply_key = t.reply_key
            WHERE t.conversation_key = ?1 AND name IS NOT NULL AND (coalesce(r.conversation_key, ?1) = ?1
              OR (SELECT id FROM all_conversations WHERE conversation_key = r.conversation_key)
                = (SELECT id FROM all_conversations WHERE conversation_key = ?1))";
        self.query_rows(select_calls, [conversation_key], |row| {
            let call_key =
                (hash_trimmed_text(get_text_column(row, 3)?.unwrap_or("")) ^ row.get::<_, i64>(4)?) << 1
                    | row.get::<_, i64>(5)?;
            let (model, tool) =
                (names.intern(get_text_column(row, 1)?), names.intern(get_text_column(row, 2)?));
            builder.get_rollup_mut(row.get(0)?, model, tool).call_keys.push(call_key.to_le_bytes());
            Ok(())
        })?;
        Ok(builder.by_key.into_values().collect())
    }
}

impl IndexWriter<'_> {
    /// Recomputes the stale rollups. Until then, totals read those conversations row by row.
    pub fn refresh_rollups(&self) -> Result<()> {
        let stale_keys = self.list_stale_rollups()?;
        if stale_keys.is_empty() {
            return Ok(());
        }
        let transaction = self.begin_transaction_unless_open()?;
        let mut names = NameInterner::default();
        for conversation_key in stale_keys {
            self.execute("DELETE FROM usage_rollups WHERE conversation_key = ?", [conversation_key])?;
            for (rollup_index, rollup) in
                (0..).zip(self.compute_rollups(conversation_key, to_quarter_hour, &mut names)?)
            {
                let Rollup {
                    first_ts,
                    last_ts,
                    tokens: [input, output, cache_creation, cache_read],
                    cost,
                    unpriced_tokens,
                    ..
                } = rollup;
                let [model, tool] = [rollup.model, rollup.tool].map(|name| names.get_text(name));
                self.execute(
                    "INSERT OR FAIL INTO usage_rollups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        conversation_key,
                        rollup_index,
                        first_ts,
                        last_ts,
                        model,
                        tool,
                        input,
                        output,
                        cache_creation,
                        cache_read,
                        cost,
                        unpriced_tokens,
                        rollup.call_keys.as_flattened()
                    ],
                )?;
            }
        }
        self.execute("DELETE FROM stale_rollups", [])?;
        transaction.commit()
    }
}

struct RollupBuilder {
    to_period: fn(f64) -> i64,
    by_key: HashMap<(Option<i64>, NameId, NameId), Rollup>,
}

impl RollupBuilder {
    /// Returns the rollup for `model`, `tool` and the period of `ts`, and extends its time range to `ts`.
    fn get_rollup_mut(&mut self, ts: Option<f64>, model: NameId, tool: NameId) -> &mut Rollup {
        let empty = Rollup { first_ts: ts, model, tool, ..Rollup::default() };
        let rollup = self.by_key.entry((ts.map(self.to_period), model, tool)).or_insert(empty);
        rollup.first_ts = if ts < rollup.first_ts { ts } else { rollup.first_ts };
        rollup.last_ts = if ts > rollup.last_ts { ts } else { rollup.last_ts };
        rollup
    }
}

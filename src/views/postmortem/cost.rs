//! Breaks down what a session cost.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::PostmortemInput;
use crate::error::Result;
use crate::index::stats::replies::BilledReply;
use crate::model::usage::count_prompt_tokens;
use crate::pricing::{PriceFile, Prices, UNITS_PER_DOLLAR};
use crate::views::Reader;

/// A smaller loss of cached context costs too little to report.
const MIN_REWRITE_TOKENS: i64 = 20_000;

/// Where the tokens and the cost of a session's conversations went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CostBreakdown {
    pub input: Spending,
    pub output: Spending,
    pub cache_write: Spending,
    pub cache_read: Spending,
    /// Most costly first.
    pub subagents: Vec<SubagentSpending>,
    /// The size of the main thread's largest request; 0 if the agent recorded only totals.
    pub peak_context_tokens: i64,
    /// The number of replies with no recorded input tokens and no later total.
    pub unrecorded_input_count: usize,
    /// Oldest first.
    pub cache_rewrites: Vec<CacheRewrite>,
}

/// A number of tokens, and their estimated cost.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spending {
    pub tokens: i64,
    /// In US dollars. `None` if none of the tokens has a price.
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SubagentSpending {
    /// Empty for the subagents whose own transcripts are missing.
    pub id: String,
    pub description: Option<String>,
    #[serde(flatten)]
    pub spending: Spending,
}

/// A request that paid in full for most of a context that an earlier request had cached.
#[derive(Clone, Debug, Serialize)]
pub struct CacheRewrite {
    pub ts: Option<f64>,
    /// The time since the previous request. A cache expires after a pause.
    pub pause_seconds: Option<f64>,
    /// The request's tokens that were not read from the cache.
    #[serde(flatten)]
    pub spending: Spending,
}

impl std::ops::Add for Spending {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            cost: self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b),
        }
    }
}

impl CostBreakdown {
    /// Adds the `replies` of one conversation, which are oldest first.
    fn add_replies(&mut self, replies: &[BilledReply], prices: &Prices) {
        let mut spending_by_subagent = BTreeMap::<&str, Spending>::new();
        // Each thread has its own cache for each model.
        let mut previous_by_thread = HashMap::new();
        let after_last_total = replies.iter().rev().take_while(|reply| !reply.is_total);
        self.unrecorded_input_count += after_last_total
            .filter(|reply| count_prompt_tokens(reply.tokens) == 0 && reply.tokens != [0; 4])
            .count();
        for reply in replies {
            let costs = reply
                .model
                .as_ref()
                .and_then(|model| prices.compute_cost_by_kind(model, reply.tokens, reply.billing));
            let [input, output, cache_write, cache_read] = std::array::from_fn(|index| Spending {
                tokens: reply.tokens[index],
                cost: costs.map(|costs| costs[index] / UNITS_PER_DOLLAR),
            });
            self.input = self.input + input;
            self.output = self.output + output;
            self.cache_write = self.cache_write + cache_write;
            self.cache_read = self.cache_read + cache_read;
            match &reply.subagent_id {
                Some(id) => {
                    let total = spending_by_subagent.entry(id).or_default();
                    *total = *total + input + output + cache_write + cache_read;
                }
                None if reply.is_total => {}
                None => {
                    self.peak_context_tokens = self.peak_context_tokens.max(count_prompt_tokens(reply.tokens))
                }
            }
            if reply.subagent_id.as_deref() != Some("")
                && !reply.is_total
                && let Some(previous) = previous_by_thread.insert((&reply.subagent_id, &reply.model), reply)
                && is_cache_rewrite(previous.tokens, reply.tokens)
            {
                let pause_seconds = reply.ts.zip(previous.ts).map(|(ts, previous_ts)| ts - previous_ts);
                self.cache_rewrites.push(CacheRewrite {
                    ts: reply.ts,
                    pause_seconds,
                    spending: input + cache_write,
                });
            }
        }
        let subagents = spending_by_subagent.into_iter();
        self.subagents.extend(subagents.map(|(id, spending)| SubagentSpending {
            id: id.into(),
            description: None,
            spending,
        }));
    }
}

/// Whether a request with the token counts `current` missed most of the cache that the `previous` one had used.
fn is_cache_rewrite(previous: [i64; 4], current: [i64; 4]) -> bool {
    let [_, _, previous_write, previous_read] = previous;
    let [.., current_read] = current;
    let reusable_count = (previous_write + previous_read).min(count_prompt_tokens(current));
    reusable_count - current_read >= MIN_REWRITE_TOKENS.max(current_read)
}

impl Reader {
    /// Breaks down the cost of the conversations of a session. Returns `None` if it used no tokens.
    pub(super) fn break_down_cost(&self, input: &PostmortemInput) -> Result<Option<CostBreakdown>> {
        if input.row.tokens.unwrap_or(0) == 0 {
            return Ok(None);
        }
        // An ingest has already reported an invalid price file, and ignored it too.
        let prices = Prices::with_overrides(PriceFile::load(self.state.path()).unwrap_or_default());
        let mut breakdown = CostBreakdown::default();
        for id in input.session.list_conversations() {
            let first_subagent_index = breakdown.subagents.len();
            breakdown.add_replies(&self.index.list_billed_replies(&id)?, &prices);
            let Some(conversation) = self.index.find_conversation(&input.row.host, &id)? else { continue };
            let path_by_id = self.list_subagent_copies(&conversation)?;
            for subagent in &mut breakdown.subagents[first_subagent_index..] {
                let read_description = |path: &std::path::PathBuf| {
                    conversation.agent.storage().read_subagent_metadata(path).description
                };
                subagent.description = path_by_id.get(&subagent.id).and_then(read_description);
            }
        }
        breakdown.subagents.sort_by(|a, b| a.spending.compare(&b.spending).reverse());
        Ok(Some(breakdown))
    }
}

impl Spending {
    /// Compares by cost, then by tokens.
    pub(crate) fn compare(&self, other: &Self) -> std::cmp::Ordering {
        self.cost.unwrap_or(0.0).total_cmp(&other.cost.unwrap_or(0.0)).then(self.tokens.cmp(&other.tokens))
    }
}

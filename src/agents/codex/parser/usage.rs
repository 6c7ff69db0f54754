//! Codex's token counts: a record for each response, or in the legacy format, a running total.

use serde::{Deserialize, Serialize};

use crate::model::usage::{Billing, ServiceTier, Usage, clamp_token_count};
use crate::util::json::Lenient;

/// Input, output, cache creation and cache read, none of which includes another.
pub type Tokens = [i64; 4];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCounts {
    input_tokens: Lenient<i64>,
    output_tokens: Lenient<i64>,
    cache_write_input_tokens: Lenient<i64>,
    cached_input_tokens: Lenient<i64>,
}

impl TokenCounts {
    /// Converts to [`Tokens`]. Codex's input count includes the cached tokens, so those are subtracted.
    pub fn into_tokens(self) -> Tokens {
        let counts =
            [self.input_tokens, self.output_tokens, self.cache_write_input_tokens, self.cached_input_tokens];
        let [input, output, cache_write, cache_read] =
            counts.map(|count| count.into_option().unwrap_or(0).clamp(0, 1 << 50));
        [(input - cache_write - cache_read).max(0), output, cache_write, cache_read]
    }
}

/// Builds the usage of a response whose `message_id` is unique.
pub fn build_usage(message_id: String, model: Option<String>, tokens: Tokens) -> Usage {
    let tokens = tokens.map(clamp_token_count);
    Usage { message_id, model, tokens, has_unique_id: true, ..Usage::default() }
}

/// Builds the billing of a request in the `service_tier` that a thread's settings name.
pub fn build_billing(service_tier: &str) -> Billing {
    let tier = match service_tier {
        "priority" | "fast" => ServiceTier::Fast,
        "ultrafast" => ServiceTier::Ultrafast,
        "flex" => ServiceTier::Flex,
        _ => ServiceTier::Standard,
    };
    Billing { tier, ..Billing::default() }
}

/// Derives the usage of each response from a thread's running total, which may repeat or start from a
/// parent's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageTracker {
    total: Option<Tokens>,
    /// Whether the turn has a usage record for each response, which the total only repeats.
    is_recorded: bool,
    /// Whether the model has produced output in this rollout since the last usage record.
    has_output: bool,
}

impl UsageTracker {
    pub fn begin_turn(&mut self) {
        self.is_recorded = false;
    }

    pub fn mark_model_output(&mut self) {
        self.has_output = true;
    }

    /// Notes a usage record. The total is then ignored until the next model output, since a kill leaves it
    /// stale.
    pub fn mark_usage_record(&mut self) {
        *self = Self { total: None, is_recorded: true, has_output: false };
    }

    /// Stores the new running `total`, and returns the tokens that it adds. `last` is the count that Codex
    /// gives for the last response.
    pub fn update_total(&mut self, total: Tokens, last: Option<Tokens>) -> Option<Tokens> {
        let added = match self.total.replace(total) {
            _ if self.is_recorded => return None,
            Some(previous) if (0..4).all(|index| previous[index] <= total[index]) => {
                std::array::from_fn(|index| total[index] - previous[index])
            }
            None if !self.has_output => return None,
            // The total started from a parent's, or was reset.
            _ => last.unwrap_or(total),
        };
        (added != [0; 4]).then_some(added)
    }
}

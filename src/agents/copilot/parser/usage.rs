//! Copilot's token counts: a record for each request, or in older versions, a run's totals when it shuts down.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::entry::Entry;
use crate::model::usage::{TOTALS_SUFFIX, Usage, clamp_token_count, count_prompt_tokens};

/// A run's total is split into parts of about this many prompt tokens, so that it is not priced as one request
/// with a long context.
const MAX_PART_TOKENS: i64 = 190_000;

/// A model, and its input, output, cache creation and cache read tokens.
pub type ModelTotal = (String, [i64; 4]);

/// Converts `counts`, whose input includes the cached tokens.
fn parse_tokens(counts: &Value) -> [i64; 4] {
    let [input, output, cache_write, cache_read] =
        ["inputTokens", "outputTokens", "cacheWriteTokens", "cacheReadTokens"]
            .map(|name| clamp_token_count(counts[name].as_f64().unwrap_or(0.0) as i64));
    [(input - cache_write - cache_read).max(0), output, cache_write, cache_read]
}

/// Creates a usage that is identified by the id of the event `entry`, which a fork copies.
fn create_usage(entry: &Entry, model: Option<String>, tokens: [i64; 4]) -> Option<Usage> {
    let message_id = entry.uuid.clone().filter(|_| tokens != [0; 4])?;
    Some(Usage { message_id, model, tokens, has_unique_id: true, ..Usage::default() })
}

/// Builds the usage of one request from its `counts`. `model` applies if they name none.
pub fn build_usage(entry: &Entry, counts: &Value, model: Option<&str>) -> Option<Usage> {
    create_usage(entry, counts["model"].as_str().or(model).map(Into::into), parse_tokens(counts))
}

/// Parses the `modelMetrics` of a shutdown.
pub fn parse_model_totals(metrics: &Value) -> Vec<ModelTotal> {
    let models = metrics.as_object().into_iter().flatten();
    models.map(|(model, metrics)| (model.clone(), parse_tokens(&metrics["usage"]))).collect()
}

/// Counts the tokens of a version that writes no usage records. Each reply has its output tokens, and a shutdown
/// has all tokens of its run.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LegacyUsageTracker {
    /// Once there is a record, totals repeat the records, and accumulate over resumes.
    has_records: bool,
    /// The output tokens of each model that have been counted since the last shutdown.
    counted_output: Vec<(String, i64)>,
}

impl LegacyUsageTracker {
    pub fn mark_usage_record(&mut self) {
        self.has_records = true;
    }

    /// Returns the usage of the reply `entry`. With no `model`, its tokens are left to the shutdown.
    pub fn count_reply(
        &mut self,
        entry: &Entry,
        model: Option<&String>,
        output_tokens: i64,
    ) -> Option<Usage> {
        let (model, output_tokens) = (model.filter(|_| !self.has_records)?, clamp_token_count(output_tokens));
        match self.counted_output.iter_mut().find(|(counted_model, _)| counted_model == model) {
            Some((_, count)) => *count += output_tokens,
            None => self.counted_output.push((model.clone(), output_tokens)),
        }
        create_usage(entry, Some(model.clone()), [0, output_tokens, 0, 0])
    }

    /// Returns what the `totals` of the shutdown `entry` add to the replies.
    pub fn count_shutdown(&mut self, entry: &Entry, totals: &[ModelTotal]) -> Option<Usage> {
        let counted_output = std::mem::take(&mut self.counted_output);
        let mut parts = Vec::new();
        for (model, tokens) in totals.iter().filter(|_| !self.has_records) {
            let mut tokens = *tokens;
            let counted = counted_output.iter().find(|(counted_model, _)| counted_model == model);
            tokens[1] = (tokens[1] - counted.map_or(0, |(_, count)| *count)).max(0);
            let part_count = count_prompt_tokens(tokens) / MAX_PART_TOKENS + 1;
            for index in 0..part_count {
                let part = tokens.map(|count| count / part_count + i64::from(index < count % part_count));
                let usage = create_usage(entry, Some(model.clone()), part);
                parts.extend(
                    usage.map(|usage| Usage { message_id: usage.message_id + TOTALS_SUFFIX, ..usage }),
                );
            }
        }
        let first = parts.pop()?;
        Some(Usage { extra: parts, ..first })
    }
}

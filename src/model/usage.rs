//! Token usage of API replies, and the keys that deduplicate it.

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Part};
use crate::util::text::hash_trimmed_text;

/// Ends the `message_id` of a usage that is a sum over requests, and so says nothing about the size of one.
pub const TOTALS_SUFFIX: &str = "/totals";

/// The token usage of one API reply. Several lines and files may repeat it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Usage {
    pub message_id: String,
    pub model: Option<String>,
    /// Input, output, cache creation, cache read.
    pub tokens: [i64; 4],
    /// Taken from a progress report, not from the reply itself.
    pub relayed: bool,
    /// Whether the model provider generated `message_id`, which makes it unique. A gateway's ids may repeat.
    #[serde(skip)]
    pub has_unique_id: bool,
    #[serde(skip)]
    pub request_id: Option<String>,
    #[serde(skip)]
    pub billing: Billing,
    /// Usage for this reply that `tokens` excludes, such as an advisor model's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extra: Vec<Usage>,
}

/// The request options that affect the price of a reply's tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Billing {
    /// How many of the cache creation tokens have a one-hour lifetime.
    pub one_hour_cache_tokens: i64,
    pub tier: ServiceTier,
    pub is_us_only: bool,
}

/// The speed at which a request was served, which has its own price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::FromRepr)]
#[repr(u8)]
pub enum ServiceTier {
    #[default]
    Standard,
    Flex,
    /// Anthropic's fast mode, or OpenAI's priority tier.
    Fast,
    Ultrafast,
}

/// Limits a recorded token `count`, so that sums over any archive fit in 64 bits.
pub fn clamp_token_count(count: i64) -> i64 {
    count.clamp(0, u32::MAX.into())
}

/// Sums the input, cache creation and cache read counts of [`Usage::tokens`].
pub fn count_prompt_tokens([input, _, cache_creation, cache_read]: [i64; 4]) -> i64 {
    input + cache_creation + cache_read
}

/// Assigns each reply in a file a key that all its lines and copies share.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReplyKeyGenerator {
    open: Option<OpenReply>,
}

/// The last reply with a non-unique id, while more of its lines can follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct OpenReply {
    key: i64,
    /// Hash of the message id and the request id.
    #[serde(rename = "ids")]
    id_hash: i64,
    prompt_size: i64,
    /// Whether a tool result has followed its last line.
    #[serde(rename = "is_answered")]
    has_tool_result: bool,
}

/// An id of at least this length is assumed to be random.
const MIN_RANDOM_ID_LEN: usize = 20;

impl ReplyKeyGenerator {
    /// Returns the key of the reply in `entry`, or `None` if it has no countable usage. Call it for every
    /// entry, in file order.
    pub fn assign_key(&mut self, entry: &Entry) -> Option<i64> {
        let Some(usage) = &entry.usage else {
            for part in &entry.parts {
                self.track_part(part);
            }
            return None;
        };
        if usage.has_unique_id {
            return Some(hash_trimmed_text(&usage.message_id));
        }
        let id_hash = hash_trimmed_text(&format!("{} {:?}", usage.message_id, usage.request_id));
        let prompt_tokens = count_prompt_tokens(usage.tokens);
        let request_key = hash_trimmed_text(&format!("{id_hash} {prompt_tokens}"));
        if usage.relayed {
            // Without `request_id`, a progress report cannot be matched to the reply that it repeats.
            return usage.request_id.is_some().then_some(request_key);
        }
        let key = match (&self.open, &entry.uuid) {
            (Some(open), _) if open.id_hash == id_hash && open.is_continued_by(entry, usage) => open.key,
            (_, Some(uuid)) if usage.request_id.is_none() && usage.message_id.len() < MIN_RANDOM_ID_LEN => {
                hash_trimmed_text(&format!("{id_hash} {uuid}"))
            }
            _ => request_key,
        };
        self.open = Some(OpenReply { key, id_hash, prompt_size: prompt_tokens, has_tool_result: false });
        Some(key)
    }

    /// Updates the open reply for a `part` of an entry that has no usage.
    fn track_part(&mut self, part: &Part) {
        match (part, &mut self.open) {
            (Part::ToolResult(_), Some(open)) => open.has_tool_result = true,
            (Part::Prompt(_) | Part::Command(_) | Part::TurnEnd { .. }, _) => self.open = None,
            _ => {}
        }
    }
}

impl OpenReply {
    /// Whether `entry`, which has the same ids, is another line of this reply and not a new reply.
    fn is_continued_by(&self, entry: &Entry, usage: &Usage) -> bool {
        let size = count_prompt_tokens(usage.tokens);
        if self.has_tool_result {
            // The calls of one reply are written between their results. A next request would be larger.
            size > 0 && size == self.prompt_size && matches!(entry.parts[..], [Part::ToolCall(_), ..])
        } else {
            // Some gateways give the counts only on the last line.
            usage.request_id.is_some() || size == self.prompt_size || size.min(self.prompt_size) == 0
        }
    }
}

//! The `usage` of Claude Code's replies, and which of the API's ids are unique.

use serde::Deserialize;
use serde::de::SeqAccess;

use super::wire::Message;
use crate::model::usage::{Billing, ServiceTier, Usage};
use crate::util::json::{FromJson, Lenient, Object};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCounts {
    input_tokens: Lenient<i64>,
    output_tokens: Lenient<i64>,
    cache_creation_input_tokens: Lenient<i64>,
    cache_read_input_tokens: Lenient<i64>,
    cache_creation: Lenient<Object<CacheCreation>>,
    speed: Lenient<String>,
    inference_geo: Lenient<String>,
    iterations: Lenient<Iterations>,
    /// Only an iteration has `type` and `model`.
    r#type: Lenient<String>,
    model: Lenient<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheCreation {
    ephemeral_1h_input_tokens: Lenient<i64>,
}

/// The iterations that a reply's own counts exclude: advisors, compactions, and attempts before a fallback.
#[derive(Default)]
struct Iterations(Vec<TokenCounts>);

impl<'de> FromJson<'de> for Iterations {
    fn from_list<A: SeqAccess<'de>>(mut items: A) -> Result<Option<Self>, A::Error> {
        let mut iterations = Vec::new();
        while let Some(item) = items.next_element::<Lenient<Object<TokenCounts>>>()? {
            iterations.push(item.unwrap_or_default());
        }
        let fallback_index =
            iterations.iter().rposition(|counts| counts.r#type.as_str() == "fallback_message");
        let fallback_model = fallback_index.map(|index| iterations[index].model.as_str().to_owned());
        let is_extra = |(index, counts): &(usize, TokenCounts)| {
            // An attempt that was declined before any output is free in most categories.
            let is_billed_attempt = Some(*index) < fallback_index
                && Some(counts.model.as_str()) != fallback_model.as_deref()
                && matches!(counts.output_tokens, Lenient::Valid(1..));
            is_billed_attempt || matches!(counts.r#type.as_str(), "advisor_message" | "compaction")
        };
        Ok(Some(Self(
            iterations.into_iter().enumerate().filter(is_extra).map(|(_, counts)| counts).collect(),
        )))
    }
}

/// Moves the usage out of `message`. `defaults` has the fields that come from the enclosing line.
pub fn take_usage(message: &mut Message, defaults: Usage) -> Option<Usage> {
    let counts = std::mem::take(&mut message.usage).into_option()?.0;
    let message_id = std::mem::take(&mut message.id).into_non_empty_string().unwrap_or(defaults.message_id);
    let model = std::mem::take(&mut message.model).into_non_empty_string();
    if message_id.is_empty() || model.as_deref() == Some("<synthetic>") {
        return None;
    }
    Some(build_usage(
        counts,
        Usage { has_unique_id: is_unique_id(&message_id), message_id, model, ..defaults },
    ))
}

/// Returns `reply` with its tokens, billing and extra iterations set from `counts`.
fn build_usage(counts: TokenCounts, reply: Usage) -> Usage {
    // The cap keeps sums over any archive inside 64 bits.
    let clamp_count = |count: Lenient<i64>| count.into_option().unwrap_or(0).clamp(0, u32::MAX.into());
    let extra = counts.iterations.into_option().unwrap_or_default().0.into_iter().map(|mut iteration| {
        let model = std::mem::take(&mut iteration.model).into_option().or(reply.model.clone());
        build_usage(iteration, Usage { model, ..reply.clone() })
    });
    Usage {
        extra: extra.collect(),
        tokens: [
            counts.input_tokens,
            counts.output_tokens,
            counts.cache_creation_input_tokens,
            counts.cache_read_input_tokens,
        ]
        .map(clamp_count),
        billing: Billing {
            one_hour_cache_tokens: clamp_count(
                counts.cache_creation.unwrap_or_default().ephemeral_1h_input_tokens,
            ),
            tier: if counts.speed.as_str() == "fast" { ServiceTier::Fast } else { ServiceTier::Standard },
            is_us_only: counts.inference_geo.into_option().is_some_and(|region| region == "us"),
        },
        ..reply
    }
}

/// Whether a message's or a call's id is one of Anthropic's, which end in `01` and 22 random characters.
pub fn is_unique_id(id: &str) -> bool {
    id.rsplit_once('_').is_some_and(|(_, suffix)| suffix.len() == 24 && suffix.starts_with("01"))
}

//! Computes the cost of a response from the built-in price table and the user's price file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{ArchiveError, IoResultExt, Result};
use crate::model::usage::{Billing, ServiceTier, count_prompt_tokens};
use crate::platform::fs;

mod table;

use self::table::Tier;

const BUILT_IN_PRICES: &str = include_str!("prices.csv");
/// Costs are kept as whole billionths of a dollar, so that a sum does not depend on its order.
pub(crate) const UNITS_PER_DOLLAR: f64 = 1e9;

/// The user's validated price file. The default is empty.
#[derive(Debug, Default)]
pub struct PriceFile(BTreeMap<String, Vec<Tier>>);

impl PriceFile {
    /// Returns the path of the price file in `state_dir`.
    pub fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("prices.csv")
    }

    /// Reads the price file in `state_dir`, if there is one. The error for an invalid file names the line.
    pub fn load(state_dir: &Path) -> Result<Self> {
        let path = Self::path(state_dir);
        let Some(file) = fs::ignore_not_found(fs::open(&path)).with_path(&path)? else {
            return Ok(Self::default());
        };
        let parsed = std::io::read_to_string(file).map_err(|error| error.to_string());
        let tiers = parsed.and_then(|text| table::parse_price_table(&text));
        tiers.map(Self).map_err(|cause| ArchiveError::InvalidPriceFile { path, cause })
    }

    /// Hashes the built-in prices and the user's, so that a change in either can be detected.
    pub(crate) fn compute_fingerprint(&self) -> i64 {
        crate::util::text::hash_trimmed_text(&format!("{BUILT_IN_PRICES}{:?}", self.0))
    }
}

/// Every model's prices.
pub(crate) struct Prices(BTreeMap<String, Vec<Tier>>);

impl Prices {
    /// Loads the built-in table, and replaces all rows of each model that `file` lists.
    pub fn with_overrides(file: PriceFile) -> Self {
        let mut tiers = table::parse_price_table(BUILT_IN_PRICES).expect("the built-in prices are tested");
        tiers.extend(file.0);
        Self(tiers)
    }

    /// Returns the cost of one response in [billionths of a dollar](UNITS_PER_DOLLAR), or `None` if `model`
    /// has no price. `tokens` counts input, output, cache writes and cache reads.
    pub fn compute_cost(&self, model: &str, tokens: [i64; 4], billing: Billing) -> Option<f64> {
        Some(self.compute_cost_by_kind(model, tokens, billing)?.iter().sum::<f64>().round())
    }

    /// Like [`Self::compute_cost`], but returns the unrounded cost of each count in `tokens`.
    pub fn compute_cost_by_kind(&self, model: &str, tokens: [i64; 4], billing: Billing) -> Option<[f64; 4]> {
        let model = table::normalize_model_name(model);
        let base_name = get_base_model_name(&model);
        let tiers = self.0.get(&model).or_else(|| self.0.get(base_name));
        let tiers = tiers.or_else(|| self.0.get(base_name.strip_suffix("-latest")?))?;
        let tier = tiers
            .iter()
            .rfind(|tier| tier.above == 0.0 || count_prompt_tokens(tokens) as f64 > tier.above)?;
        let [input, output, cache_write, cache_read] = tokens.map(|count| count as f64);
        let cache_write_1h = cache_write.min(billing.one_hour_cache_tokens as f64);
        let per_million = [
            input * tier.input,
            output * tier.output,
            (cache_write - cache_write_1h) * tier.cache_write + cache_write_1h * tier.cache_write_1h,
            cache_read * tier.cache_read,
        ];
        let speed_factor = match billing.tier {
            ServiceTier::Standard => 1.0,
            ServiceTier::Flex => tier.flex,
            ServiceTier::Fast => tier.fast,
            ServiceTier::Ultrafast => tier.ultrafast,
        };
        let region_factor = match get_bedrock_region(&model) {
            Some("us-gov") => tier.gov,
            Some(_) => tier.regional,
            None if billing.is_us_only => tier.us,
            None => 1.0,
        };
        Some(per_million.map(|cost| cost * speed_factor * region_factor * (UNITS_PER_DOLLAR / 1e6)))
    }
}

/// Returns the region in the normalized Bedrock id `model`, such as `us` in `us-anthropic-claude-opus-5`.
fn get_bedrock_region(model: &str) -> Option<&str> {
    let id = model.rsplit('/').next()?;
    let (region, _) = id.split_once("-anthropic-").or_else(|| id.split_once("-openai-"))?;
    ["us", "us-gov", "eu", "apac", "au", "ca", "in", "jp"].contains(&region).then_some(region)
}

/// Strips the provider, date and variant from `model`. Keeps the version, so that a newer model never gets an
/// older one's price.
fn get_base_model_name(model: &str) -> &str {
    let model = model.rsplit('/').next().unwrap_or(model);
    let model = model.rsplit("anthropic-").next().unwrap_or(model);
    let model = model.rsplit("openai-").next().unwrap_or(model);
    let model = model.split(['@', '[', ':']).next().unwrap_or(model);
    let model = ["-v1", "-v2"].iter().find_map(|suffix| model.strip_suffix(suffix)).unwrap_or(model);
    let is_date = |suffix: &str| suffix.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
    model
        .rsplit_once("-202")
        .filter(|(_, suffix)| suffix.len() >= 5 && is_date(suffix))
        .map_or(model, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the cost of `tokens` in dollars, at the built-in prices.
    fn compute_dollars(model: &str, tokens: [i64; 4], billing: Billing) -> Option<f64> {
        Prices::with_overrides(PriceFile::default())
            .compute_cost(model, tokens, billing)
            .map(|units| units / UNITS_PER_DOLLAR)
    }

    #[test]
    fn model_is_priced_under_every_provider_alias_only() {
        let output = |model| compute_dollars(model, [0, 1_000_000, 0, 0], Billing::default());
        for model in [
            "claude-sonnet-4-5-20250929",
            "global.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "claude-sonnet-4-5@20250929",
            "anthropic/claude-sonnet-4.5",
            "Claude-Sonnet-4-5[1m]",
        ] {
            assert_eq!(output(model), Some(15.0), "{model}");
        }
        assert_eq!(output("gpt-5.1-codex-2025-11-13"), Some(10.0));
        assert_eq!(["claude-opus-4-9", "gpt-5-max", "local-coder", ""].map(output), [None; 4]);
    }

    #[test]
    fn bedrock_id_is_priced_by_its_region() {
        for (model, expected) in [
            ("openai.gpt-6.3-astra", 40.0),
            ("global.openai.gpt-5.6-terra", 12.0),
            ("us.openai.gpt-5.6-terra", 13.2),
            ("eu.anthropic.claude-sonnet-4-5-20250929-v1:0", 16.5),
            ("us-gov.anthropic.claude-opus-5-6", 24.0),
            ("us.anthropic.claude-sonnet-4-20250514-v1:0", 15.0),
            ("claude-3-5-haiku-latest", 4.0),
        ] {
            assert_eq!(
                compute_dollars(model, [0, 1_000_000, 0, 0], Billing::default()),
                Some(expected),
                "{model}"
            );
        }
    }

    /// The lab checks this list against the CLIs themselves.
    #[test]
    fn default_models_of_tested_clis_are_priced() {
        for model in ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "gpt-6.3-astra"] {
            assert!(compute_dollars(model, [1; 4], Billing::default()).is_some(), "{model}");
        }
    }

    #[test]
    fn long_requests_long_caches_and_fast_replies_cost_more() {
        let standard = Billing::default();
        assert_eq!(compute_dollars("claude-sonnet-4-5", [0, 1000, 0, 200_000], standard), Some(0.075));
        assert_eq!(compute_dollars("claude-sonnet-4-5", [1000, 1000, 0, 200_000], standard), Some(0.1485));
        let cached = Billing { one_hour_cache_tokens: 1000, ..standard };
        assert_eq!(compute_dollars("claude-opus-5", [0, 0, 3000, 0], cached), Some(0.0225));
        let fast_us_only = Billing { tier: ServiceTier::Fast, is_us_only: true, ..standard };
        assert_eq!(compute_dollars("claude-opus-5", [0, 1000, 0, 0], fast_us_only), Some(0.055));
    }
}

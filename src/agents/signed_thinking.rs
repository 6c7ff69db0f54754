//! Locates the thinking blocks that Anthropic's API signs, in records that keep its message format.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::traits::SignedText;

/// Implements [`Restorer::list_signed_texts`](super::traits::Restorer::list_signed_texts).
pub fn list_signed_texts(record: &[u8]) -> Vec<SignedText> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow)]
        message: Message<'a>,
    }
    #[derive(Deserialize)]
    struct Message<'a> {
        #[serde(borrow)]
        content: Vec<Block<'a>>,
    }
    #[derive(Deserialize)]
    struct Block<'a> {
        #[serde(borrow)]
        thinking: Option<&'a RawValue>,
        #[serde(borrow, alias = "thinkingSignature")]
        signature: Option<&'a RawValue>,
    }
    let Ok(Line { message }) = serde_json::from_slice(record) else { return Vec::new() };
    let find_range = |value: Option<&RawValue>| Some(record.subslice_range(value?.get().as_bytes())?.into());
    let to_signed_text = |block: &Block| {
        Some(SignedText { text: find_range(block.thinking)?, signature: find_range(block.signature)? })
    };
    message.content.iter().filter_map(to_signed_text).collect()
}

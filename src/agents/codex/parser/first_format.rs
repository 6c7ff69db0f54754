//! Parses the rollouts from before September 2025. They have a header and then bare model items, with no
//! envelope, no events and no timestamps.

use super::events::{add_prompt, add_reply, skip_variant};
use super::model_items::read_model_item;
use super::sequence::{SequenceHint, ThreadHeader};
use super::wire::{self, Payload};
use super::{ignored, rollout, user_text};
use crate::model::entry::Entry;
use crate::util::json::parse_valid_json;

/// Adds the content of `json`, a line with no `payload` object, to `entry`.
pub fn read_bare_line(entry: &mut Entry, json: &str) -> serde_json::Result<SequenceHint> {
    let mut line: Payload = parse_valid_json(json)?;
    Ok(match (line.r#type.as_str(), line.role.as_str()) {
        ("", _) if !line.id.as_str().is_empty() && entry.ts.is_some() => {
            rollout::read_git_info(entry, &line.git);
            SequenceHint::Header(Box::new(ThreadHeader {
                id: line.id.as_str().into(),
                ..ThreadHeader::default()
            }))
        }
        ("", _) => skip_variant(
            entry,
            &ignored::RECORDS,
            wire::get_text(&wire::parse_payload_fields(json)["record_type"]),
        ),
        ("message", "user") => {
            let blocks = wire::parse_blocks(line.content);
            let image_count = blocks.iter().filter(|block| block.r#type.as_str() == "input_image").count();
            let text = wire::join_text(blocks, "\n", &mut entry.unrecognized);
            entry.cwd = user_text::find_working_directory(&text).map(String::from);
            add_prompt(entry, text, image_count)
        }
        ("message", "assistant") => {
            let text = wire::read_text(line.content, "", &mut entry.unrecognized);
            add_reply(entry, text, &line)
        }
        (kind, _)
            if kind.ends_with("_call")
                || kind.ends_with("_output")
                || matches!(kind, "message" | "reasoning") =>
        {
            read_model_item(entry, &mut line, json)
        }
        (other, _) => skip_variant(entry, &ignored::RECORDS, other),
    })
}

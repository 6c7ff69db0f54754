//! Parses the `message` of an entry, by its role.

use super::tools;
use super::wire::{Block, Content, Message, TokenCounts};
use crate::agents::coverage::TypeFamily;
use crate::model::api_error::ErrorCode;
use crate::model::entry::{Entry, Part};
use crate::model::usage::{Billing, Usage, clamp_token_count};
use crate::model::verdict::Cause;
use crate::util::json::Lenient;

const ROLES: TypeFamily = TypeFamily { prefix: "message/", ignored: &[("The system prompt", &["system"])] };
const BLOCKS: TypeFamily = TypeFamily { prefix: "block/", ignored: &[] };
const STOP_REASONS: TypeFamily =
    TypeFamily { prefix: "stop/", ignored: &[("The turn continues", &["toolUse", "deferred"])] };

/// Adds the parts and the usage of `message`, which was written at `timestamp`, to `entry`.
pub fn read_message(entry: &mut Entry, mut message: Message, timestamp: &str) {
    if let Some(counts) = std::mem::take(&mut message.usage).into_option() {
        let model = message.response_model.get_str().or(message.model.get_str()).map(Into::into);
        let requested_at = std::mem::take(&mut message.timestamp).into_option().unwrap_or(0);
        let id = message.response_id.get_str().unwrap_or(message.tool_call_id.as_str());
        entry.usage = build_usage(counts.0, model, id, &format!("{timestamp}/{requested_at}"));
    }
    match message.role.as_str() {
        "user" => read_prompt(entry, message.content),
        "assistant" => read_reply(entry, message),
        "toolResult" => {
            entry.parts.extend(tools::parse_nested_calls(&mut message.nested_calls));
            let (text, _) = join_text(message.content, entry);
            let call_id = message.tool_call_id.as_str().into();
            let result =
                tools::parse_result(call_id, message.tool_name.as_str(), text, message.is_error.is_true());
            entry.parts.push(Part::ToolResult(result));
        }
        "bashExecution" => {
            entry.parts.push(Part::Command(format!("!{}", message.command.as_str())));
            let output = match message.exit_code.into_option() {
                Some(code) if code != 0 => format!("Exit code {code}\n{}", message.output.as_str()),
                _ => message.output.as_str().into(),
            };
            if !output.is_empty() {
                entry.parts.push(Part::Note(output));
            }
        }
        "custom" | "hookMessage" => add_note(entry, message.content),
        other => ROLES.skip(other, &mut entry.unrecognized),
    }
}

/// Builds the usage of one request, unless it has no tokens. Entry ids collide between conversations and change
/// in a migration, so the response's `id` and the `request_time` identify it.
pub fn build_usage(
    counts: TokenCounts,
    model: Option<String>,
    id: &str,
    request_time: &str,
) -> Option<Usage> {
    let get_count = |count: Lenient<i64>| clamp_token_count(count.into_option().unwrap_or(0));
    let tokens = [counts.input, counts.output, counts.cache_write, counts.cache_read].map(get_count);
    (tokens != [0; 4]).then(|| Usage {
        message_id: id.into(),
        request_id: Some(request_time.into()),
        model,
        tokens,
        billing: Billing { one_hour_cache_tokens: get_count(counts.cache_write_1h), ..Billing::default() },
        ..Usage::default()
    })
}

/// Adds `content`, which an extension sent to the model, as a note.
pub fn add_note(entry: &mut Entry, content: Lenient<Content>) {
    let (text, _) = join_text(content, entry);
    if !text.is_empty() {
        entry.parts.push(Part::Note(text));
    }
}

/// Returns the text of `content` and its number of images. Reports other blocks in `entry`.
fn join_text(content: Lenient<Content>, entry: &mut Entry) -> (String, usize) {
    let (mut texts, mut image_count) = (Vec::new(), 0);
    for block in content.into_items() {
        match block.r#type.as_str() {
            "text" => texts.extend(block.text.into_non_empty_string()),
            "image" => image_count += 1,
            other => BLOCKS.skip(other, &mut entry.unrecognized),
        }
    }
    (texts.into_iter().reduce(|joined, next| joined + "\n" + &next).unwrap_or_default(), image_count)
}

fn read_prompt(entry: &mut Entry, content: Lenient<Content>) {
    let (text, image_count) = join_text(content, entry);
    match split_skill(&text) {
        Some((typed, skill)) => entry.parts.extend([Part::Prompt(typed), Part::Note(skill.into())]),
        None => entry.parts.push(Part::Prompt(text)),
    }
    entry.parts.extend(std::iter::repeat_n(Part::Image, image_count));
}

/// If `prompt` is the expansion of `/skill:NAME ARGUMENTS`, returns that command and the skill's text.
fn split_skill(prompt: &str) -> Option<(String, &str)> {
    let (name, rest) = prompt.strip_prefix("<skill name=\"")?.split_once('"')?;
    let (skill, arguments) = rest.split_once(">\n")?.1.split_once("\n</skill>")?;
    Some((format!("/skill:{name} {}", arguments.trim()).trim_end().into(), skill))
}

fn read_reply(entry: &mut Entry, message: Message) {
    let stop_reason = message.stop_reason.as_str();
    let mut has_call = false;
    for Block { r#type: kind, text, thinking, id, name, arguments } in message.content.into_items() {
        match kind.as_str() {
            "text" => {
                let to_reply = |text| Part::Reply { text, continues: stop_reason != "stop" };
                entry.parts.extend(text.into_non_empty_string().map(to_reply));
            }
            "thinking" => entry.parts.extend(thinking.into_non_empty_string().map(Part::Thinking)),
            "toolCall" => {
                has_call = true;
                entry.parts.push(Part::ToolCall(tools::build_call(id.as_str(), name.as_str(), arguments)));
            }
            other => BLOCKS.skip(other, &mut entry.unrecognized),
        }
    }
    match stop_reason {
        "stop" | "length" if has_call => {}
        "stop" => entry.parts.push(Part::TurnEnd { background_agents: 0 }),
        "length" => {
            let text = "The reply was truncated at the model's maximum output length.".into();
            entry.parts.push(Part::from_api_error(ErrorCode::Permanent(Cause::OutputLimit), None, text));
        }
        "aborted" => entry.parts.push(Part::Interrupt),
        "error" => {
            let text = message.error_message.as_str();
            let status = text.split([' ', ':']).next().and_then(|word| word.parse().ok());
            entry.parts.push(Part::from_api_error(ErrorCode::Unspecific, status, text.into()));
        }
        other => STOP_REASONS.skip(other, &mut entry.unrecognized),
    }
}

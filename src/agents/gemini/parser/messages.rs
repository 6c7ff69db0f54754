//! Parses a message, by its type.

use super::sequence::Hint;
use super::tools;
use super::wire::{Block, Record, Thought, TokenCounts};
use crate::agents::coverage::TypeFamily;
use crate::model::api_error::{ApiError, ErrorCode, Persistence};
use crate::model::entry::{Entry, Part};
use crate::model::usage::{Usage, clamp_token_count};
use crate::util::json::Lenient;
use crate::util::time::parse_rfc3339;

const MESSAGES: TypeFamily = TypeFamily { prefix: "message/", ignored: &[] };
/// The starts of the text that Gemini sends to the model as the user's.
const INJECTED_PREFIXES: [&str; 2] = ["<hook_context>", "System: "];
/// These decide before the rest of an error's text, which mentions billing also for a limit per minute.
const RATE_LIMIT_TERMS: [&str; 3] = ["RESOURCE_EXHAUSTED", "your current quota", "\"code\":429"];
const CONTEXT_PREFIX: &str = "<session_context>";
const SHELL_COMMAND_PREFIX: &str = "I ran the following shell command:\n```sh\n";
/// The replies that Gemini writes itself, so that the roles in the model's history alternate.
const PLACEHOLDER_REPLIES: [&str; 2] = [
    "[The previous response was interrupted before it completed.]",
    "Got it. Thanks for the additional context!",
];

/// Adds the parts and the usage of `message` to `entry`.
pub fn read_message(entry: &mut Entry, mut message: Record) -> Hint {
    entry.uuid = message.id.get_str().map(Into::into);
    entry.ts = parse_rfc3339(message.timestamp.as_str());
    let blocks = std::mem::take(&mut message.content).into_items();
    match message.r#type.as_str() {
        "gemini" => return read_reply(entry, blocks, message),
        "user" => read_user_blocks(entry, blocks, message.display_content.into_items()),
        "info" | "warning" | "error" => {
            let text = join_text(blocks);
            entry.parts.extend(parse_notice(text.trim(), message.r#type.as_str() == "error"));
        }
        other => MESSAGES.skip(other, &mut entry.unrecognized),
    }
    Hint::Message
}

fn join_text(blocks: Vec<Block>) -> String {
    let texts = blocks.into_iter().filter(|block| !block.thought.is_true());
    let texts = texts.filter_map(|block| block.text.into_non_empty_string());
    texts.reduce(|joined, next| joined + "\n" + &next).unwrap_or_default()
}

/// Parses the `text` that the terminal UI displayed.
fn parse_notice(text: &str, is_error: bool) -> Option<Part> {
    let is_api_error = is_error && text.starts_with("[API Error");
    match text {
        "" => None,
        "Request cancelled." => Some(Part::Interrupt),
        _ if is_api_error && RATE_LIMIT_TERMS.iter().any(|term| text.contains(term)) => {
            let (error, persistence) = (ApiError::RateLimit, Persistence::Unknown);
            Some(Part::ApiFailure { error, status: None, text: text.into(), persistence })
        }
        _ if is_api_error => Some(Part::from_api_error(ErrorCode::Unspecific, None, text.into())),
        _ => Some(Part::Note(text.into())),
    }
}

/// Reads the `blocks` that the model got as the user's. `typed_blocks` is empty if the user typed just those.
fn read_user_blocks(entry: &mut Entry, mut blocks: Vec<Block>, typed_blocks: Vec<Block>) {
    // The reply that made a call also has its result.
    if blocks.iter().any(|block| block.function_response.is_some()) {
        return;
    }
    let image_count = blocks.iter().filter(|block| block.inline_data.is_some()).count();
    let is_injected =
        |block: &mut Block| INJECTED_PREFIXES.iter().any(|prefix| block.text.as_str().starts_with(prefix));
    let injected_text = join_text(blocks.extract_if(.., is_injected).collect());
    let (text, typed_text) = (join_text(blocks), join_text(typed_blocks));
    if text.starts_with(CONTEXT_PREFIX) {
        entry.cwd = find_working_directory(&text).map(Into::into);
    } else if let Some((command, output)) = parse_shell_command(&text) {
        entry.parts.extend([Part::Command(format!("!{command}")), Part::Note(output.into())]);
    } else if !typed_text.is_empty() {
        entry.parts.push(Part::Prompt(typed_text));
    } else if text.contains("<state_snapshot>") && text.contains("</state_snapshot>") {
        entry.parts.push(Part::Compaction(text));
    } else if !text.is_empty() {
        entry.parts.push(Part::Prompt(text));
    }
    entry.parts.extend(std::iter::repeat_n(Part::Image, image_count));
    if !injected_text.is_empty() {
        entry.parts.push(Part::Note(injected_text));
    }
}

/// Returns the first of the workspace directories that `context` lists.
fn find_working_directory(context: &str) -> Option<&str> {
    context.split_once("**Workspace Directories:**\n  - ")?.1.lines().next()
}

/// Returns the command and its output, if `text` reports one that the user typed after `!`.
fn parse_shell_command(text: &str) -> Option<(&str, &str)> {
    let (command, rest) = text.strip_prefix(SHELL_COMMAND_PREFIX)?.split_once("\n```\n")?;
    Some((command, rest.split_once("```\n")?.1.trim_end().trim_suffix("```").trim_end()))
}

/// The calls precede all results, so that a part keeps its index when the message is written again.
fn read_reply(entry: &mut Entry, blocks: Vec<Block>, message: Record) -> Hint {
    entry.parts.extend(message.thoughts.into_items().into_iter().filter_map(parse_thought));
    let (text, calls) = (join_text(blocks), message.tool_calls.into_items());
    if !text.trim().is_empty() && !PLACEHOLDER_REPLIES.contains(&text.as_str()) {
        entry.parts.push(Part::Reply { text, continues: !calls.is_empty() });
    }
    let events = tools::read_calls(entry, calls);
    let model = message.model.into_non_empty_string();
    entry.usage = message.tokens.into_option().and_then(|counts| {
        let tokens = convert_token_counts(counts.0);
        let message_id = entry.uuid.clone().filter(|_| tokens != [0; 4])?;
        Some(Usage { message_id, model, tokens, has_unique_id: true, ..Usage::default() })
    });
    Hint::Reply(events)
}

fn parse_thought(Thought { subject, description }: Thought) -> Option<Part> {
    let text = format!("{}\n{}", subject.as_str(), description.as_str());
    Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Part::Thinking(text.into()))
}

fn convert_token_counts(TokenCounts { input, cached, tool, output, thoughts }: TokenCounts) -> [i64; 4] {
    let get_count = |count: Lenient<i64>| clamp_token_count(count.into_option().unwrap_or(0));
    let [input, cached, tool, output, thoughts] = [input, cached, tool, output, thoughts].map(get_count);
    [(input - cached).max(0) + tool, output + thoughts, 0, cached].map(clamp_token_count)
}

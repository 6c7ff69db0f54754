//! Parses prompts and replies. A reply is one request, with the results of its calls.

use serde_json::Value;

use super::{take_field, take_text, tools};
use crate::agents::coverage::TypeFamily;
use crate::agents::tools::find_text_field;
use crate::model::api_error::{ApiError, ErrorCode};
use crate::model::entry::{Entry, Part};
use crate::model::usage::{Usage, clamp_token_count};
use crate::model::verdict::Cause;

const ITEMS: TypeFamily = TypeFamily {
    prefix: "item/",
    ignored: &[
        (
            "Repeats the tokens or the changes of its message",
            &["step-start", "step-finish", "patch", "snapshot"],
        ),
        ("Requests what a later message records", &["compaction", "subtask", "agent", "retry"]),
    ],
};

pub fn read_prompt(entry: &mut Entry, data: &mut Value) {
    entry.parts.push(Part::Prompt(unquote_prompt(take_text(data, "text"))));
    let images = data["files"].as_array().into_iter().flatten().filter(|file| is_image(file));
    entry.parts.extend(images.map(|_| Part::Image));
}

/// Adds a 1.x prompt. OpenCode marks the text that it added itself as synthetic.
pub fn read_v1_prompt(entry: &mut Entry, items: impl Iterator<Item = Value>) {
    for mut item in items {
        match take_text(&mut item, "type").as_str() {
            "text" if item["synthetic"] == true => entry.parts.push(Part::Note(take_text(&mut item, "text"))),
            "text" => entry.parts.push(Part::Prompt(unquote_prompt(take_text(&mut item, "text")))),
            "file" if is_image(&item) => entry.parts.push(Part::Image),
            "file" => {}
            other => ITEMS.skip(other, &mut entry.unrecognized),
        }
    }
}

fn is_image(file: &Value) -> bool {
    file["mime"].as_str().is_some_and(|mime| mime.starts_with("image/"))
}

/// Removes the quotes that `opencode run` puts around an argument with spaces.
fn unquote_prompt(text: String) -> String {
    match text.strip_circumfix('"', '"') {
        Some(inner) if inner.contains(' ') && !inner.replace("\\\"", "").contains('"') => {
            inner.replace("\\\"", "\"")
        }
        _ => text,
    }
}

/// Adds the reply `id`. Its `items` are rows of their own in 1.x and from 2.4, and otherwise part of `data`.
pub fn read_reply(entry: &mut Entry, id: String, mut data: Value, items: impl Iterator<Item = Value>) {
    entry.usage = build_usage(id, &data);
    let inline_items =
        if let Value::Array(items) = take_field(&mut data, "content") { items } else { Vec::new() };
    // The results come last, so that a call keeps its index while its reply is updated.
    let mut results = Vec::new();
    for mut item in items.chain(inline_items) {
        let text = take_text(&mut item, "text");
        match take_text(&mut item, "type").as_str() {
            "text" | "reasoning" if text.is_empty() => {}
            "text" if data["summary"] == true => entry.parts.push(Part::Compaction(text)),
            "text" => entry.parts.push(Part::Reply { text, continues: data["finish"] != "stop" }),
            "reasoning" => entry.parts.push(Part::Thinking(text)),
            "tool" if matches!(item["state"]["status"].as_str(), Some("streaming" | "pending")) => {}
            "tool" => {
                let (call, result) = tools::parse_call(item);
                entry.parts.push(Part::ToolCall(call));
                results.extend(result);
            }
            other => ITEMS.skip(other, &mut entry.unrecognized),
        }
    }
    // 2.x records a shutdown like an interrupt, but only an interrupt is followed by an `idle` record.
    let was_stopped = data["error"]["message"] == "Step interrupted"
        || results.iter().any(|result| result.is_killed_at_shutdown());
    let has_answer_after_calls =
        !results.is_empty() && matches!(entry.parts.last(), Some(Part::Reply { continues: false, .. }));
    entry.parts.extend(results.into_iter().map(Part::ToolResult));
    if has_answer_after_calls {
        entry.parts.push(Part::TurnEnd { background_agents: 0 });
    }
    if data["error"].is_object() && !was_stopped {
        entry.parts.push(parse_error(&data["error"]));
    }
}

/// Converts an `error` of 2.x, which has a `type`, or of 1.x, which has a `name` and `data`.
pub fn parse_error(error: &Value) -> Part {
    let details = error.get("data").unwrap_or(error);
    let name = find_text_field(error, &["type", "name"]).unwrap_or_default();
    let code = match name.as_str() {
        "aborted" | "MessageAbortedError" => return Part::Interrupt,
        "provider.rate-limit" => ErrorCode::Kind(ApiError::RateLimit),
        "provider.quota" => ErrorCode::Kind(ApiError::Billing),
        "provider.auth" | "ProviderAuthError" => ErrorCode::Kind(ApiError::Auth),
        "ContextOverflowError" => ErrorCode::Kind(ApiError::ContextOverflow),
        "MessageOutputLengthError" => ErrorCode::Permanent(Cause::OutputLimit),
        _ => ErrorCode::Unspecific,
    };
    let status = details["status"].as_i64().or(details["statusCode"].as_i64());
    Part::from_api_error(code, status, find_text_field(details, &["message"]).unwrap_or(name))
}

/// Converts `tokens`, whose output excludes reasoning, to input, output, cache creation and cache read.
pub fn parse_tokens(tokens: &Value) -> [i64; 4] {
    let get_count = |count: &Value| clamp_token_count(count.as_f64().unwrap_or(0.0) as i64);
    let output = get_count(&tokens["output"]) + get_count(&tokens["reasoning"]);
    [
        get_count(&tokens["input"]),
        output,
        get_count(&tokens["cache"]["write"]),
        get_count(&tokens["cache"]["read"]),
    ]
}

/// Builds the usage of the message `message_id`, once its `data` has tokens.
pub fn build_usage(message_id: String, data: &Value) -> Option<Usage> {
    let tokens = parse_tokens(&data["tokens"]);
    let model = data["model"]["id"].as_str().or(data["modelID"].as_str()).map(Into::into);
    (tokens != [0; 4]).then(|| Usage { message_id, model, tokens, has_unique_id: true, ..Usage::default() })
}

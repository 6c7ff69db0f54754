//! Tool output that a few lines store outside the usual fields. Those lines are parsed a second time, so that
//! all other lines avoid the cost.

use serde_json::Value;

use crate::agents::claude::storage::spilled_output;
use crate::model::entry::Part;
use crate::model::tool_call::ToolResult;

const ANSWER_PREFIXES: [&str; 2] = ["User has answered your questions", "Your questions have been answered"];

/// Completes the tool results in `parts` from their line `json`: a server tool's output, the user's answers
/// to questions, and a copy of spilled output.
pub fn complete_tool_results(parts: &mut Vec<Part>, json: &str) {
    let line = std::cell::LazyCell::new(|| serde_json::from_str::<Value>(json).unwrap_or_default());
    let mut copies = Vec::new();
    for part in parts.iter_mut() {
        let Part::ToolResult(result) = part else { continue };
        if result.by_server {
            let blocks = line["message"]["content"].as_array().into_iter().flatten();
            for block in blocks.filter(|block| block["tool_use_id"] == *result.call_id) {
                result.is_error |=
                    block["content"]["type"].as_str().is_some_and(|kind| kind.ends_with("_error"));
                append_strings(&block["content"], &mut result.text);
            }
        } else if ANSWER_PREFIXES.iter().any(|prefix| result.text.starts_with(prefix)) {
            if let Some(answers) = format_answers(&line["toolUseResult"]) {
                result.text = answers;
            }
        } else if let Some(file) = spilled_output::parse_file_name(&result.text)
            && let Some(text) = extract_full_output(&line["toolUseResult"])
        {
            let full_result = ToolResult { call_id: result.call_id.clone(), text, ..ToolResult::default() };
            copies.push(Part::CopyOf { file: file.into(), part: Box::new(Part::ToolResult(full_result)) });
        }
    }
    parts.append(&mut copies);
}

/// Returns the output in `tool_use_result`, unless it is blank or only another preview.
fn extract_full_output(tool_use_result: &Value) -> Option<String> {
    let mut text = String::new();
    if tool_use_result.is_object() {
        let pointers = ["/stdout", "/stderr", "/content", "/file/content", "/result"];
        for field in pointers.iter().filter_map(|pointer| tool_use_result.pointer(pointer)) {
            append_strings(field, &mut text);
        }
    } else {
        append_strings(tool_use_result, &mut text);
    }
    if text.trim().is_empty() || spilled_output::parse_file_name(&text).is_some() { None } else { Some(text) }
}

/// Formats each question in `tool_use_result`, followed by the user's answer and notes.
fn format_answers(tool_use_result: &Value) -> Option<String> {
    let answers = tool_use_result["answers"].as_object().filter(|answers| !answers.is_empty())?;
    let mut text = String::new();
    for (question, answer) in answers {
        text.extend([question, "\n→ "]);
        append_strings(answer, &mut text);
        append_strings(&tool_use_result["annotations"][question]["notes"], &mut text);
    }
    Some(text)
}

/// Appends each string in `value` to `output` as a line, except type names and encoded data.
fn append_strings(value: &Value, output: &mut String) {
    match value {
        Value::String(text) if !text.is_empty() => output.extend([text.trim_end(), "\n"]),
        Value::Array(items) => items.iter().for_each(|item| append_strings(item, output)),
        Value::Object(fields) if value["type"] != "base64" => {
            for (name, field) in fields {
                if name != "type" && !name.starts_with("encrypted") {
                    append_strings(field, output);
                }
            }
        }
        _ => {}
    }
}

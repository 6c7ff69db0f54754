//! Parses the tool output that the model received, in each format that Codex has had.

use serde::Deserialize;

pub use crate::agents::tools::build_result;
use crate::model::tool_call::{Outcome, ToolResult};
use crate::util::json::{Lenient, Object};

/// The prefixes of the output of a call that Codex could not execute.
#[rustfmt::skip]
const FAILURE_PREFIXES: [&str; 17] = [
    "Script failed", "apply_patch verification failed", "patch rejected", "exec_command failed", "exec error",
    "execution error", "failed in sandbox", "write_stdin failed", "unified exec failed",
    "collab spawn failed", "Full-history forked agents", "resources/list failed", "resources/read failed",
    "tool call error", "failed to parse function arguments", "unsupported call",
    "unsupported custom tool call",
];
const HEADER_PREFIXES: [&str; 4] = ["Chunk ID: ", "Exit code: ", "Wall time", "Script "];

/// What an output says about a command, besides its result.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OutputDetails {
    /// The id under which the command is still running. Codex calls it a session id.
    pub process_id: Option<i64>,
    /// Whether a script printed the output, so that an exit code may be that of any of its calls.
    pub is_printed_by_script: bool,
}

/// An output that is a JSON object.
#[derive(Default, Deserialize)]
#[serde(default)]
struct OutputObject {
    output: Lenient<String>,
    exit_code: Lenient<i64>,
    session_id: Lenient<i64>,
    metadata: Lenient<Object<Box<OutputObject>>>,
    agent_id: Lenient<String>,
    /// Early versions wrap a failed call's output in `content` and `success`.
    content: Lenient<String>,
    success: Lenient<bool>,
}

/// Parses `raw_output`, and removes the header or the JSON object that Codex puts around it.
pub fn parse_result(call_id: String, raw_output: String) -> (ToolResult, OutputDetails) {
    let (header, body) = split_header(&raw_output);
    let find_number = |prefixes: &[&str]| {
        header
            .lines()
            .find_map(|line| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix)?.parse().ok()))
    };
    let mut exit_code = find_number(&["Process exited with code ", "Exit code: "]);
    let mut details = OutputDetails {
        process_id: find_number(&["Process running with session ID "]),
        is_printed_by_script: header.starts_with("Script "),
    };
    let mut outcome = classify_output(&raw_output);
    // After any other header, JSON is the tool's own output.
    let is_object = body.starts_with('{') && (header.is_empty() || details.is_printed_by_script);
    let object: OutputObject =
        if is_object { serde_json::from_str(body).unwrap_or_default() } else { Default::default() };
    let object_exit_code =
        object.exit_code.into_option().or(object.metadata.unwrap_or_default().exit_code.into_option());
    let process_id = object.session_id.into_option();
    let text = match (object.output.into_option(), object.content.into_option()) {
        (Some(output), _) if object_exit_code.or(process_id).is_some() => {
            (exit_code, details.process_id) = (object_exit_code, process_id);
            output
        }
        (_, Some(content)) if header.is_empty() && matches!(object.success, Lenient::Valid(false)) => {
            outcome = Outcome::Failed;
            content
        }
        // A script prints a patch's result as `{}`.
        _ if body == "{}" && details.is_printed_by_script => String::new(),
        _ => body.into(),
    };
    (
        ToolResult {
            agent_id: object.agent_id.into_option(),
            job_id: details.process_id.map(|id| id.to_string()),
            ..build_result(call_id, text, exit_code, outcome)
        },
        details,
    )
}

/// Splits `raw_output` into its header, which may be empty, and its body.
fn split_header(raw_output: &str) -> (&str, &str) {
    // Some versions start with the command line, which can have any text.
    let after_command = raw_output.strip_prefix("Command: ").and_then(|rest| {
        Some(&rest[rest.find("\nChunk ID: ").or_else(|| rest.find("\nWall time: "))? + 1..])
    });
    let text = after_command.unwrap_or(raw_output);
    if HEADER_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
        && let Some((header, body)) = text.split_once("\nOutput:")
    {
        return (header, body.trim_prefix('\n'));
    }
    ("", raw_output)
}

/// Detects an interrupt, a refusal or a failure from the wording of `raw_output`.
fn classify_output(raw_output: &str) -> Outcome {
    let first_line = raw_output.lines().next().unwrap_or("");
    if first_line == "aborted"
        || first_line.starts_with("aborted by user")
        || first_line.starts_with("Wall time") && raw_output.ends_with("\naborted by user")
    {
        Outcome::Interrupted
    } else if first_line.contains("rejected by user") && !raw_output.contains("\nOutput:\n") {
        Outcome::Refused
    } else if FAILURE_PREFIXES.iter().any(|prefix| first_line.starts_with(prefix)) {
        Outcome::Failed
    } else {
        Outcome::Done
    }
}

//! Separates what the user typed from the context that Codex and its clients add to a message.

use crate::agents::claude;
use crate::model::entry::Part;
use crate::util::text::extract_tag_content;

/// An editor or the desktop app writes its context before this heading.
const REQUEST_HEADING: &str = "## My request for Codex:";
/// The starts of the messages that early versions wrote in the user's name.
const BOILERPLATE_PREFIXES: [&str; 3] =
    ["<environment_context>", "<user_instructions>", "# AGENTS.md instructions for "];
/// The starts of Claude Code's markup, which an imported session keeps.
const IMPORTED_PREFIXES: [&str; 3] = ["<", "[Request interrupted", "This session is being continued"];

/// Splits the `text` of a user message into a prompt, and a note for any context.
pub fn parse_parts(text: String) -> Vec<Part> {
    let trimmed = text.trim();
    let starts_with_any = |prefixes: [&str; 3]| prefixes.iter().any(|prefix| trimmed.starts_with(prefix));
    match trimmed.split_once(REQUEST_HEADING) {
        _ if trimmed.is_empty() || starts_with_any(BOILERPLATE_PREFIXES) => Vec::new(),
        Some(("", request)) if !request.is_empty() => vec![Part::Prompt(request.trim_start().into())],
        Some((context, request)) if context.ends_with('\n') && !request.is_empty() => {
            vec![Part::Note(context.trim_end().into()), Part::Prompt(request.trim_start().into())]
        }
        _ if starts_with_any(IMPORTED_PREFIXES) => claude::parse_user_text(&text),
        _ => vec![Part::Prompt(text)],
    }
}

/// Returns the working directory, if `text` is the message that describes the environment.
pub fn find_working_directory(text: &str) -> Option<&str> {
    let environment = extract_tag_content(text, "environment_context")?;
    extract_tag_content(environment, "cwd").or_else(|| {
        environment.lines().find_map(|line| line.trim().strip_prefix("Current working directory: "))
    })
}

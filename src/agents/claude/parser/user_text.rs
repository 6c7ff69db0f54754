//! Who spoke. Claude Code files much under the user's name that no person typed: an editor's notes,
//! hooks' messages, notifications and other agents' messages. Those become notes in plain words.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::tools::INTERRUPT;
use crate::model::entry::Part;
use crate::util::text::extract_tag_content;

/// How the names of the tags start that stand beside what a person typed.
const ASIDES: [&str; 5] =
    ["ide_", "system-reminder", "system_instruction", "system-instruction", "environment_details"];
/// How the names of the tags start that make a whole message the harness's.
#[rustfmt::skip]
const NOTICES: [&str; 14] = [
    "local-command-", "bash-std", "bash-notification", "task-notification", "agent-notification", "teammate-message",
    "cross-session-message", "agent-message", "user-prompt-submit-hook", "session-start-hook", "post-tool-use-hook",
    "background-task-", "scheduled-task", "fork-boilerplate",
];
const FROM_A_PEER: &str = "Another Claude session sent a message";
const COMPACTED: &str = "This session is being continued from a previous conversation";
const PLAN_ACCEPTED: &str = "Implement the following plan:";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static OPENING_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"^<([a-z][a-z_-]*)(\s[^<>]*)?>"));
static SENDER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b(?:teammate_id|from)="([^"]+)""#));
static UNTAGGED_NOTICE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:[A-Z][A-Za-z]+(?::\S+)? (?:hook|operation) (?:feedback|blocking error|additional context|success|blocked by hook)[: ]",
        r"|Operation stopped by hook|Unknown (?:slash command|skill): |The coordinator sent a message",
        r#"|Background agent ".*" was stopped by the user)"#
    ))
});
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:Tool loaded\.$|Caveat: The messages below were generated|<local-command-caveat>|\{"task_id":)"#,
    )
});

/// Sorts one text that is filed under the user's name.
pub fn parts_of(text: &str) -> Vec<Part> {
    let start = text.trim();
    let typed = |tag, sign| {
        Vec::from_iter(extract_tag_content(start, tag).map(|text| Part::Command(format!("{sign}{text}"))))
    };
    match () {
        _ if BOILERPLATE.is_match(start) => Vec::new(),
        _ if start.starts_with(INTERRUPT) && start.ends_with(']') => vec![Part::Interrupt],
        _ if start.starts_with("<command-") => command(start).into_iter().collect(),
        _ if start.starts_with("<bash-input>") => typed("bash-input", "!"),
        _ if start.starts_with("<user-memory-input>") => typed("user-memory-input", "# "),
        _ if start.starts_with(COMPACTED) => vec![compaction(start)],
        _ if UNTAGGED_NOTICE.is_match(start) => vec![Part::Note(start.into())],
        _ if let Some((_, message)) =
            start.strip_prefix(FROM_A_PEER).and_then(|rest| rest.split_once(':')) =>
        {
            not_typed(parts_of(message.trim_start()))
        }
        _ => split_at_tags(text),
    }
}

/// The same parts, where something else shows that no person sent them.
pub fn not_typed(parts: Vec<Part>) -> Vec<Part> {
    parts
        .into_iter()
        .map(|part| if let Part::Prompt(text) = part { Part::Note(text) } else { part })
        .collect()
}

/// Whether text that is hidden from the user is news to the conversation, and not a command's expansion.
pub fn is_message(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with(FROM_A_PEER) || UNTAGGED_NOTICE.is_match(text) || element(text, &NOTICES).is_some()
}

/// A compaction, without the words that introduce its summary.
pub fn compaction(text: &str) -> Part {
    let summary = text.strip_prefix(COMPACTED).and_then(|rest| rest.split_once('\n')).map(|(_, rest)| rest);
    Part::Compaction(summary.or_else(|| extract_tag_content(text, "summary")).unwrap_or(text).trim().into())
}

/// The plan, if this is the prompt that starts a conversation when a plan is accepted with a clear context.
pub fn accepted_plan(prompt: &str) -> Option<&str> {
    prompt.strip_prefix(PLAN_ACCEPTED)
}

/// A command that goes to the model starts with its message, and one that runs locally with its name.
fn command(text: &str) -> Option<Part> {
    let name = extract_tag_content(text, "command-name")?.trim_start_matches('/');
    let typed =
        format!("/{name} {}", extract_tag_content(text, "command-args").unwrap_or("")).trim_end().into();
    Some(if text.starts_with("<command-message>") { Part::Prompt(typed) } else { Part::Command(typed) })
}

struct Element<'a> {
    tag: &'a str,
    attributes: &'a str,
    body: &'a str,
    rest: &'a str,
}

/// The element that `text` starts with, if it is one of `tags`. One that is never closed is a person's words.
fn element<'a>(text: &'a str, tags: &[&str]) -> Option<Element<'a>> {
    let opening = text.starts_with('<').then(|| OPENING_TAG.captures(text))??;
    let tag = opening
        .get(1)
        .map(|tag| tag.as_str())
        .filter(|tag| tags.iter().any(|known| tag.starts_with(known)))?;
    let (body, rest) = text[opening[0].len()..].split_once(&format!("</{tag}>"))?;
    let attributes = opening.get(2).map_or("", |all| all.as_str());
    Some(Element { tag, attributes, body: body.trim(), rest: rest.trim_start() })
}

fn split_at_tags(text: &str) -> Vec<Part> {
    let (mut parts, mut rest, mut is_notice) = (Vec::new(), text.trim_start(), false);
    while let Some(found) =
        element(rest, &ASIDES).or_else(|| element(rest, &NOTICES).inspect(|_| is_notice = true))
    {
        parts.extend(Some(found.in_plain_words()).filter(|note| !note.is_empty()).map(Part::Note));
        rest = found.rest;
    }
    if rest.len() < text.trim_start().len() {
        let said =
            if rest.starts_with("Full transcript available at:") { Vec::new() } else { parts_of(rest) };
        parts.extend(if is_notice { not_typed(said) } else { said });
        return parts;
    }
    // An aside can also follow the prompt, on a line of its own.
    let aside = text.match_indices("\n<").take(8).map(|(at, _)| (at, element(&text[at + 1..], &ASIDES)));
    let last = aside.filter_map(|(at, found)| Some((at, found?))).find(|(_, found)| found.rest.is_empty());
    match last {
        Some((at, found)) => {
            vec![Part::Prompt(text[..at].trim_end().into()), Part::Note(found.in_plain_words())]
        }
        None => Vec::from_iter((!rest.is_empty()).then(|| Part::Prompt(text.into()))),
    }
}

impl Element<'_> {
    fn in_plain_words(&self) -> String {
        let body = self.body;
        match self.tag {
            _ if body.is_empty() || body == "(no content)" || self.tag == "local-command-caveat" => {
                String::new()
            }
            tag if tag.ends_with("-notification") => {
                let said: Vec<_> = ["summary", "result", "event"]
                    .iter()
                    .filter_map(|tag| extract_tag_content(body, tag))
                    .collect();
                if said.is_empty() { body.into() } else { said.join("\n") }
            }
            tag if tag.ends_with("-message") => {
                let sender = SENDER.captures(self.attributes);
                let sender = sender.as_ref().map_or("another agent", |found| &found[1]);
                let status: Value = serde_json::from_str(body).unwrap_or_default();
                match (status["type"].as_str(), status["summary"].as_str()) {
                    (Some("idle_notification"), None) => format!("{sender} is idle"),
                    (Some("idle_notification"), Some(summary)) => format!("{sender} is idle: {summary}"),
                    _ => format!("Message from {sender}: {body}"),
                }
            }
            _ => body.replace("This may or may not be related to the current task.", "").trim_end().into(),
        }
    }
}

//! Renders a conversation's brief as Markdown of bounded length. Space that one section does not use goes to
//! the others.

use std::path::Path;

use super::terminal::sanitize_block;
use crate::analysis::steps::{Step, StepKind};
use crate::model::entry::Part;
use crate::redaction::Redaction;
use crate::util::command::Argument::{Literal, Selector};
use crate::util::command::format_command;
use crate::util::text::{strip_escapes, take_chars};
use crate::views::brief::Brief;

/// No brief has more characters.
pub const MAX_BRIEF_CHARS: usize = 12_000;
const MAX_FIELD_CHARS: usize = 200;
const MAX_COMMITS: usize = 10;
const MAX_STEPS: usize = 16;
const OMISSION_MARKER: &str = " […] ";

struct Section {
    heading: String,
    /// The section's relative share of the space, when not everything fits.
    weight: usize,
    items: Vec<String>,
}

/// Makes recorded text safe to display. Secrets are masked before any truncation.
#[derive(Clone, Copy)]
struct Sanitizer<'a>(Redaction<'a>);

impl Sanitizer<'_> {
    /// Masks secrets in `text` and removes control characters, keeping its line breaks.
    fn sanitize_block(self, text: &str) -> String {
        // Truncate early: no more can be shown, and a pasted text may be megabytes long.
        sanitize_block(&truncate_middle(strip_escapes(&self.0.mask_text(text)).trim(), MAX_BRIEF_CHARS))
    }

    /// Sanitizes `text` and collapses it to one line.
    fn sanitize_line(self, text: &str) -> String {
        self.sanitize_block(text).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Sanitizes `text` as one line of at most [`MAX_FIELD_CHARS`] characters.
    fn sanitize_field(self, text: &str) -> String {
        truncate_middle(&self.sanitize_line(text), MAX_FIELD_CHARS)
    }

    /// Sanitizes `text` as a Markdown blockquote, so that its headings are not read as the brief's.
    fn to_blockquote(self, text: &str) -> String {
        let lines = self.sanitize_block(text);
        let non_blank_lines = lines.lines().filter(|line| !line.trim().is_empty());
        non_blank_lines.map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
    }
}

/// Masks and truncates a prompt that is far longer than any brief, as [`render_brief`] would.
pub fn shorten_prompt(text: String, redaction: Redaction) -> String {
    if text.len() <= 16 * MAX_BRIEF_CHARS {
        return text;
    }
    truncate_middle(strip_escapes(&redaction.mask_text(&text)).trim(), MAX_BRIEF_CHARS)
}

/// Renders `brief` as Markdown of at most [`MAX_BRIEF_CHARS`] characters, masked according to `redaction`.
pub fn render_brief(brief: &Brief, redaction: Redaction) -> String {
    let sanitizer = Sanitizer(redaction);
    let id = sanitizer.sanitize_field(&brief.target.full_id());
    // A masked brief omits the command that shows the unmasked record.
    let command = format_command(&[Literal("xa-archive show"), Selector(&id)]);
    let show_hint = if redaction.is_on() { String::new() } else { format!(" `{command}` has the rest.") };
    let mut text = format!(
        "# Brief of conversation {id}\n\nThis is an excerpt of the transcript, and […] marks a gap. Only the task and the \
         instructions are the user's words.{show_hint}\n\n"
    );
    for (label, field) in
        [("Title", &brief.title), ("Directory", &brief.directory), ("Branch", &brief.branch)]
    {
        if let Some(value) = field {
            text += &format!("- {label}: {}\n", sanitizer.sanitize_field(value));
        }
    }
    let mut sections = build_sections(brief, sanitizer);
    sections.retain(|section| !section.items.is_empty());
    let overhead: usize =
        sections.iter().map(|section| count_chars(&section.heading) + section.items.len()).sum();
    let requests = sections
        .iter()
        .map(|section| (section.items.iter().map(|item| count_chars(item)).sum(), section.weight));
    let limits = allocate_space(
        &requests.collect::<Vec<_>>(),
        MAX_BRIEF_CHARS.saturating_sub(count_chars(&text) + overhead),
    );
    for (Section { heading, items, .. }, limit) in sections.iter().zip(limits) {
        let limits =
            allocate_space(&items.iter().map(|item| (count_chars(item), 1)).collect::<Vec<_>>(), limit);
        text += heading;
        for (item, limit) in items.iter().zip(limits) {
            text += &truncate_middle(item, limit);
            text.push('\n');
        }
    }
    text
}

/// Builds the sections of `brief` in display order, with their items at full length.
fn build_sections(brief: &Brief, sanitizer: Sanitizer) -> Vec<Section> {
    let section =
        |heading: &str, weight, items| Section { heading: format!("\n## {heading}\n\n"), weight, items };
    let to_list_item = |text: &String| format!("- {}", sanitizer.sanitize_line(text));
    let to_quote = |text: Option<&String>| Vec::from_iter(text.map(|text| sanitizer.to_blockquote(text)));
    let later_heading = match brief.prompts_dropped {
        0 => "Later instructions".into(),
        dropped => format!("Later instructions (without {dropped} from the middle)"),
    };
    let files = brief.files_changed.iter().map(|path| {
        let relative_path =
            brief.directory.as_ref().and_then(|directory| Path::new(path).strip_prefix(directory).ok());
        format!("- {}", sanitizer.sanitize_field(relative_path.and_then(Path::to_str).unwrap_or(path)))
    });
    let files_suffix = if brief.has_more_files {
        " (not all)"
    } else if brief.has_shell_calls {
        " (shell commands may have changed more)"
    } else {
        ""
    };
    let commits = brief.commits.iter().skip(brief.commits.len().saturating_sub(MAX_COMMITS));
    let commits = commits.map(|commit| {
        format!("- {}", format!("{} {}", commit.sha, sanitizer.sanitize_field(&commit.subject)).trim_start())
    });
    let mut turns: Vec<_> =
        brief.last_steps.iter().filter_map(|step| format_step(step, brief, sanitizer)).collect();
    turns.drain(..turns.len().saturating_sub(MAX_STEPS));
    let ending_heading = if brief.is_live { "Current state" } else { "How it ended" };
    vec![
        section("Task", 3, to_quote(brief.prompts.first())),
        section(&later_heading, 4, brief.prompts.iter().skip(1).map(to_list_item).collect()),
        section("Last compaction summary", 5, to_quote(brief.summary.as_ref())),
        section("Open todos", 2, brief.todos.iter().map(to_list_item).collect()),
        section(&format!("Files changed{files_suffix}"), 3, files.collect()),
        section("Last commits", 1, commits.collect()),
        section("Last turns", 4, turns),
        section(ending_heading, 1, vec![sanitizer.sanitize_field(&brief.ending)]),
    ]
}

/// Formats `step` as a one-line list item, or returns `None` if the brief omits its kind. Includes a tool's
/// output only if the call failed.
fn format_step(step: &Step, brief: &Brief, sanitizer: Sanitizer) -> Option<String> {
    let speaker = match (step.kind, &step.part) {
        // The task and instructions sections already have the full prompt.
        (StepKind::Prompt, part) => {
            return Some(format!("- User: {}", sanitizer.sanitize_field(part.get_text()?)));
        }
        (StepKind::Answer, _) => "User",
        (StepKind::Reply, _) => "Agent",
        (StepKind::Plan, _) => "Agent's plan",
        (StepKind::Question, _) => "Agent's question",
        (StepKind::ApiError, _) => "API error",
        (StepKind::Interrupt, _) => return Some("- Interrupted".into()),
        (StepKind::ToolCall, Part::ToolCall(call)) => {
            let result = brief.last_steps.iter().find_map(|later| match &later.part {
                Part::ToolResult(result) if result.call_id == call.id && later.ts >= step.ts => Some(result),
                _ => None,
            });
            let outcome = match result.filter(|result| !result.is_killed_at_shutdown()) {
                Some(result) if result.is_error => {
                    format!(" (failed: {})", sanitizer.sanitize_field(&result.text))
                }
                Some(_) => String::new(),
                None => " (no answer)".into(),
            };
            let subject = call.get_command_or_file().map_or_else(|| call.format_summary(), Into::into);
            return Some(format!(
                "- {}: {}{outcome}",
                sanitizer.sanitize_field(&call.name),
                sanitizer.sanitize_field(&subject)
            ));
        }
        _ => return None,
    };
    Some(format!("- {speaker}: {}", sanitizer.sanitize_line(step.part.get_text()?)))
}

fn count_chars(text: &str) -> usize {
    text.chars().count()
}

/// Divides `available` characters among `requests`, each a length and a weight, in proportion to weight. No
/// request gets more than its length.
fn allocate_space(requests: &[(usize, usize)], mut available: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..requests.len()).collect();
    order.sort_by_key(|index| requests[*index].0 / requests[*index].1);
    let mut shares = vec![0; requests.len()];
    let mut remaining_weight: usize = requests.iter().map(|(_, weight)| weight).sum();
    for index in order {
        let (length, weight) = requests[index];
        shares[index] = length.min(available * weight / remaining_weight);
        available -= shares[index];
        remaining_weight -= weight;
    }
    shares
}

/// Shortens `text` to at most `limit` characters by removing its middle, since a long text often ends with
/// its conclusion.
fn truncate_middle(text: &str, limit: usize) -> String {
    let char_count = count_chars(text);
    if char_count <= limit {
        return text.into();
    }
    let kept_count = limit.saturating_sub(count_chars(OMISSION_MARKER));
    if kept_count == 0 {
        return take_chars(text, limit).into();
    }
    let tail_count = kept_count * 2 / 5;
    let head = take_chars(text, kept_count - tail_count);
    let tail = &text[take_chars(text, char_count - tail_count).len()..];
    [head, OMISSION_MARKER, tail].concat()
}

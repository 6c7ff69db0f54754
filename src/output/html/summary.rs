//! Splits a masked postmortem into the fields for the overview and those for the session's own view.

use serde::Serialize;
use serde_json::Value;

use crate::agents::conventions::is_shell_tool;
use crate::index::query::SessionRow;
use crate::output::terminal::Tone;
use crate::util::text::{take_chars, truncate_to_line};

const MAX_ACTIVITY_CHARS: usize = 120;
const SUMMARY_FIELDS: &[&str] = &[
    "id",
    "host",
    "agent",
    "name",
    "label",
    "title",
    "project",
    "branch",
    "created",
    "ending",
    "reason",
    "tokens",
    "cost",
    "unpriced_tokens",
    "conversations",
    "missing_transcripts",
];
const DETAIL_FIELDS: &[&str] = &[
    "cwd",
    "model",
    "url",
    "confidence",
    "exit_status",
    "forensics",
    "evidence",
    "diagnosis",
    "retry",
    "timeline",
    "last_prompt",
    "last_command",
    "files_changed",
    "files_may_be_incomplete",
    "snapshot_caveats",
    "not_recorded",
    "commits",
    "unfinished_subagents",
    "died_together",
    "resume_command",
];

/// A row of the page's table.
#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(flatten)]
    fields: std::collections::BTreeMap<&'static str, &'a Value>,
    tone: &'static str,
    until: Option<f64>,
    /// When a live session entered its current state.
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<f64>,
    /// What a live session is running or waiting for.
    #[serde(skip_serializing_if = "Option::is_none")]
    doing: Option<String>,
    /// The last tool call, reduced to its program or tool name so that similar calls group together.
    command: Option<String>,
}

impl<'a> Summary<'a> {
    /// Builds the summary of session `row` from its masked `postmortem`.
    pub fn new(row: &SessionRow, postmortem: &'a Value) -> Self {
        let last_command = &postmortem["last_command"];
        let forensics = &postmortem["forensics"];
        let tool = last_command["tool"].as_str().or(forensics["last_tool_name"].as_str());
        let command = last_command["command"].as_str().or(forensics["last_tool_command"].as_str());
        let fields = SUMMARY_FIELDS.iter().map(|&name| (name, &postmortem[name]));
        let activity_text = ["tool", "detail"].map(|name| postmortem["activity"][name].as_str());
        let activity_text = activity_text.into_iter().flatten().collect::<Vec<_>>().join(": ");
        Self {
            fields: fields.filter(|(_, value)| !value.is_null()).collect(),
            tone: match Tone::from_session(row) {
                Tone::Running if row.urgency().needs_user() => "waiting",
                Tone::Running => "running",
                Tone::Good => "good",
                Tone::Doubtful => "doubtful",
                Tone::Bad => "bad",
                Tone::Unknown => "unknown",
            },
            until: row.record.gone.or(row.last_activity),
            since: row.activity.as_ref().and_then(|activity| activity.get_state_start(row.stalled)),
            doing: (!activity_text.is_empty()).then(|| truncate_to_line(&activity_text, MAX_ACTIVITY_CHARS)),
            command: command
                .filter(|_| tool.is_some_and(is_shell_tool))
                .and_then(summarize_command)
                .or(tool.map(Into::into)),
        }
    }
}

/// Reduces `postmortem` to the non-null fields that the session's own view shows.
pub fn extract_details(mut postmortem: Value) -> Value {
    if let Some(fields) = postmortem.as_object_mut() {
        fields.retain(|name, value| DETAIL_FIELDS.contains(&name.as_str()) && !value.is_null());
    }
    postmortem
}

/// Returns the program and subcommand of the shell `command`: `cd api && CI=1 cargo test -p auth` gives
/// `cargo test`.
fn summarize_command(command: &str) -> Option<String> {
    let is_setup = |step: &&str| ["cd ", "export ", "source ", "#"].iter().any(|word| step.starts_with(word));
    let mut steps = command.split(['&', ';', '|', '\n']).map(str::trim);
    let step = steps.find(|step| !step.is_empty() && !is_setup(step))?;
    let mut words = step.split_whitespace().skip_while(|word| word.contains('=') || *word == "sudo");
    let mut summary = take_chars(words.next()?, 40).to_owned();
    let is_name = |word: &&str| {
        word.len() <= 24 && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte))
    };
    for word in words.take_while(is_name).take_while(|word| *word == "-m" || !word.starts_with('-')) {
        summary.extend([" ", word]);
        if !["-m", "run", "compose"].contains(&word) {
            break;
        }
    }
    Some(summary.trim_suffix(" -m").into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn command_summary_keeps_program_and_subcommand() {
        for (command, expected) in [
            ("cd api && CI=1 cargo test -p auth | tail", "cargo test"),
            ("python -m pytest tests/a.py", "python -m pytest"),
            ("npm run build --watch", "npm run build"),
            ("sed -n '1,5p' a", "sed"),
        ] {
            assert_eq!(super::summarize_command(command).as_deref(), Some(expected));
        }
    }
}

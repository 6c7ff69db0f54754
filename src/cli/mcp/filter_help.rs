//! Describes the filter language to an agent, which cannot read the manual.

use strum::VariantNames;

use crate::index::filter::Field;

const SYNTAX: &str = "A filter such as `failed project=billing created>7d`. Operators: = != < <= > >= ~ (contains) \
    and !~, with and, or, not and parentheses. `a=x,y` matches either value, and a flag alone means =true. A \
    time is 7d, 2h, today, yesterday, 2026-06-01 or RFC 3339. A number may end in k, m or b. Fields:";

/// Formats the syntax of a filter, then each field with its meaning and any fixed values.
pub fn format_filter_help() -> String {
    let fields = Field::VARIANTS.iter().filter_map(|name| name.parse::<Field>().ok());
    let lines = fields.map(|field| match field.list_keywords() {
        // It has the values of `reason`.
        keywords if keywords.is_empty() || field == Field::GoneReason => {
            format!("\n{field}: {}", describe_field(field))
        }
        keywords => format!("\n{field}: {} ({})", describe_field(field), keywords.join(" ")),
    });
    SYNTAX.to_owned() + &String::from_iter(lines)
}

fn describe_field(field: Field) -> &'static str {
    match field {
        Field::Id => "session id",
        Field::Host => "machine; this one is local",
        Field::Source => "what recorded it",
        Field::State => "whether it is running",
        Field::Name => "tmux session name",
        Field::Title => "conversation title",
        Field::Label => "the user's label",
        Field::Hidden => "flag, hidden from lists",
        Field::Cwd => "working directory",
        Field::Project => "repository name or path",
        Field::Branch => "git branch",
        Field::Model => "model id",
        Field::Version => "the agent's version",
        Field::Url => "remote control URL",
        Field::ClaudeSessionId => "id of its latest conversation",
        Field::Conversation => "id of any of its conversations",
        Field::Created => "start time",
        Field::Gone => "end time",
        Field::GoneDetected => "when its end was noticed",
        Field::LastActivity => "time of its last record",
        Field::Duration => "length, such as 5m or 2h",
        Field::GoneReason => "`reason` as first logged",
        Field::Reason => "class of ending",
        Field::EndedBy => "what ended it",
        Field::LastState => "what it was doing last, or is doing now",
        Field::ApiError => "the API error that stopped it",
        Field::Confidence => "certainty of the verdict",
        Field::ExitStatus => "exit status",
        Field::Unfinished => "flag, ended before answering its last request",
        Field::Stalled => "flag, working but silent for too long",
        Field::AtVendor => "flag, the agent's directory still has the transcript",
        Field::LastToolName => "name of its last tool",
        Field::LastToolCommand => "its last command",
        Field::LastToolExitCode => "that command's exit code",
        Field::UserInterrupted => "flag, the user interrupted it",
        Field::Agent => "the coding agent",
        Field::Entrypoint => "how it was started, such as cli or sdk-cli",
        Field::Resumable => "flag, a transcript exists",
        Field::Tool => "any tool that it called",
        Field::Command => "any shell command that it ran",
        Field::File => "any file that it read or wrote, by path suffix",
        Field::Tokens => "token count",
        Field::Cost => "estimated US dollars",
        Field::RecordedCost => "US dollars as the agent recorded them",
        Field::Failed => "flag, unfinished or ended by an error, crash or kill",
        Field::Cause => "specific cause of the ending",
        Field::Retry => "whether a retry helps",
        Field::Active => "any time at which it did something",
        Field::Commit => "hash of a commit that it made",
    }
}

//! Agent-independent tool calls and results. Each agent's parser fills them in.

use serde::Serialize;
use serde_json::Value;

use crate::util::text::truncate_to_line;

const MAX_SUMMARY_CHARS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
    /// Whether the model provider generated `id`, which makes it unique. Other models restart their call
    /// numbers from 0.
    #[serde(skip)]
    pub has_unique_id: bool,
    #[serde(skip)]
    pub action: Action,
    #[serde(skip)]
    pub command: Option<String>,
    #[serde(skip)]
    pub file: Option<String>,
    /// When it started, if its entry has an earlier time.
    #[serde(skip)]
    pub(crate) ts: Option<f64>,
    /// The working directory of `command`, if the call sets it.
    #[serde(skip)]
    pub(crate) directory: Option<String>,
    /// The [job](ToolResult::job_id) whose further output the call reads.
    #[serde(skip)]
    pub(crate) polled_job_id: Option<String>,
    /// The model's description of the call.
    #[serde(skip)]
    pub description: Option<String>,
    /// The main argument of a call with no command or file: a pattern, a URL or a query.
    #[serde(skip)]
    pub topic: Option<String>,
}

/// What a call does.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Action {
    Shell,
    /// Applies these `(old_text, new_text)` replacements to a file.
    Edit(Vec<(String, String)>),
    Subagent,
    /// Proposes this plan, in Markdown.
    Plan(String),
    /// Asks the user these questions, with their choices.
    Question(String),
    /// Sets the to-do list to this checklist.
    Todos(String),
    /// Any other built-in tool. Its field names carry no information.
    BuiltIn,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ToolResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
    /// The subagent that this call started.
    pub agent_id: Option<String>,
    /// The subagent was left running in the background.
    pub launched: bool,
    /// When the call ended, if its entry has an earlier time.
    #[serde(skip)]
    pub(crate) ts: Option<f64>,
    /// The id under which the command is still running.
    #[serde(skip)]
    pub(crate) job_id: Option<String>,
    /// Whether `text` is file content with line numbers.
    pub numbered: bool,
    /// The tool ran at the API, so its result is part of the reply.
    #[serde(skip)]
    pub by_server: bool,
    /// The full output, if `text` is a preview and the transcript also has the rest.
    #[serde(skip)]
    pub full_output: Option<String>,
    #[serde(skip)]
    pub outcome: Outcome,
    #[serde(skip)]
    pub(crate) exit_code: Option<i64>,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    #[default]
    Done,
    Failed,
    Refused,
    Interrupted,
    /// The agent killed the tool while shutting down, so the exit status is not the tool's.
    KilledAtShutdown,
}

/// The text format for a call's input.
#[derive(Clone, Copy)]
pub enum InputForm<'a> {
    /// A known tool's values without their names, one per line.
    Values,
    /// A shell command verbatim, and any other known tool's input as `name: value` lines. The function maps
    /// each field's name and string value to the text to show.
    Fields(&'a dyn Fn(&str, &str) -> String),
}

impl ToolCall {
    /// Returns `command`, or else `file`.
    pub fn get_command_or_file(&self) -> Option<&str> {
        self.command.as_deref().or(self.file.as_deref())
    }

    /// Formats the call's command, file, description or input as one truncated line.
    pub fn format_summary(&self) -> String {
        match self.get_command_or_file().or(self.description.as_deref()) {
            Some(text) => truncate_to_line(text, MAX_SUMMARY_CHARS),
            None => truncate_to_line(&self.input_text(InputForm::Values), MAX_SUMMARY_CHARS),
        }
    }

    pub fn starts_subagent(&self) -> bool {
        self.action == Action::Subagent
    }

    /// Formats the input as text. In either `form`, an unknown tool's values keep their field names, since
    /// the name may be the only sign that a value is a secret.
    pub fn input_text(&self, form: InputForm) -> String {
        let mut text = String::new();
        match (&self.action, form, &self.command) {
            (Action::Unknown, ..) => write_values(&self.input, true, &mut text),
            (_, InputForm::Values, _) => write_values(&self.input, false, &mut text),
            (Action::Shell, _, Some(command)) => text.push_str(command),
            (_, InputForm::Fields(format_value), _) => write_fields("", &self.input, format_value, &mut text),
        }
        text
    }
}

/// Appends the scalars in `value` to `output`: one per line, or `with_names` as `name: value` lines.
fn write_values(value: &Value, with_names: bool, output: &mut String) {
    let separator = if with_names { " " } else { "\n" };
    match value {
        Value::String(text) if with_names && !text.contains(['"', '\n']) => {
            output.extend(["\"", text, "\" "])
        }
        Value::String(text) => output.extend([text, separator]),
        Value::Number(number) => output.extend([&number.to_string(), separator]),
        Value::Bool(flag) if with_names => output.extend([&flag.to_string(), separator]),
        Value::Array(items) => items.iter().for_each(|item| write_values(item, with_names, output)),
        Value::Object(fields) if with_names => {
            for (name, item) in fields {
                output.extend([name, ": "]);
                write_values(item, true, output);
                output.truncate(output.trim_end().len());
                output.push('\n');
            }
        }
        Value::Object(fields) => fields.values().for_each(|item| write_values(item, false, output)),
        Value::Null | Value::Bool(_) => {}
    }
}

/// Appends a `name: value` line to `output` for each scalar in `value`. Nested names are joined with dots.
fn write_fields(name: &str, value: &Value, format_value: &dyn Fn(&str, &str) -> String, output: &mut String) {
    match value {
        Value::Object(fields) => {
            for (key, item) in fields {
                write_fields(format!("{name}.{key}").trim_start_matches('.'), item, format_value, output);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| write_fields(name, item, format_value, output)),
        Value::String(text) => output.extend([name, ": ", &format_value(name, text), "\n"]),
        other => output.extend([name, ": ", &other.to_string(), "\n"]),
    }
}

/// Formats each of `items` as a line. Returns `None` unless `items` is a non-empty array and `format_item`
/// accepts every element.
pub(crate) fn format_list(items: &Value, format_item: fn(&Value) -> Option<String>) -> Option<String> {
    let items = items.as_array().filter(|items| !items.is_empty())?;
    items.iter().map(|item| Some(format_item(item)? + "\n")).collect()
}

/// Formats a `question` for the user, followed by a list of its options.
pub(crate) fn format_question(question: &Value) -> Option<String> {
    let options = format_list(&question["options"], format_option).unwrap_or_default();
    Some(format!("{}\n{options}", question["question"].as_str()?))
}

fn format_option(option: &Value) -> Option<String> {
    let label = option["label"].as_str().or(option.as_str())?;
    Some(match option["description"].as_str() {
        Some(description) => format!("- {label}: {description}"),
        None => format!("- {label}"),
    })
}

/// Formats a to-do item as a Markdown checkbox line.
pub(crate) fn format_checklist_item(text: &str, status: Option<&str>) -> String {
    match status {
        Some("completed") => format!("- [x] {text}"),
        Some("in_progress") => format!("- [ ] {text} (in progress)"),
        _ => format!("- [ ] {text}"),
    }
}

impl ToolResult {
    pub fn exit_code(&self) -> Option<i64> {
        self.exit_code
    }

    pub fn is_interrupt(&self) -> bool {
        self.outcome == Outcome::Interrupted
    }

    pub fn is_refusal(&self) -> bool {
        self.outcome == Outcome::Refused
    }

    pub fn is_killed_at_shutdown(&self) -> bool {
        self.outcome == Outcome::KilledAtShutdown
    }
}

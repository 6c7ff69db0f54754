//! The filter language: `reason=oom_killed,abrupt cwd~billing created>7d`.

mod parse;
pub(super) mod sql;

use std::sync::LazyLock;

use std::fmt;
use std::ops::Range;

use strum::VariantNames;

use crate::agents::registry::Agent;
use crate::event_log::session::Source;
use crate::model::api_error::ApiError;
use crate::model::retry::Retry;
use crate::model::verdict::{Cause, Confidence, EndedBy, LastState, Reason, State};
use crate::util::vocabulary;

/// A parsed filter. The default matches every session.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    /// True if the comparison holds for any of the values.
    Test(Field, Op, Vec<Literal>),
    /// Tests text with its secrets masked. Only a reader that masks can evaluate it.
    #[doc(hidden)]
    Masked(Box<Filter>),
}

vocabulary! {
    /// A property of a session that a filter can test.
    Field {
        Id, Host, Source, State, Name, Title, Label, Hidden, Cwd, Project, Branch, Model, Version, Url,
        ClaudeSessionId, Conversation, Created, Gone, GoneDetected, LastActivity, Duration, GoneReason, Reason, EndedBy,
        LastState, ApiError, Confidence, ExitStatus, Unfinished, Stalled, AtVendor, LastToolName, LastToolCommand,
        LastToolExitCode, UserInterrupted, Agent, Entrypoint, Resumable, Tool, Command, File, Tokens, Cost, RecordedCost,
        Failed, Cause, Retry, Active, Commit,
    }
}

/// `!=` is parsed as `not … =`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Equal,
    Contains,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Text(String),
    Number(f64),
    /// A half-open time range. Equal bounds are an instant.
    Time(f64, f64),
    /// The root of a repository on this machine, as `.` names it.
    Repository(String),
}

#[derive(Clone, Copy, PartialEq)]
enum ValueType {
    Text,
    Keyword(&'static [&'static str]),
    Number,
    Seconds,
    Time,
    Boolean,
}

/// The values of [`Field::Cause`], which falls back to other fields.
static CAUSE_VALUES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let mut values = [Cause::VARIANTS, ApiError::VARIANTS, EndedBy::VARIANTS, LastState::VARIANTS].concat();
    values.retain(|value| !["other", "user", "completed", "orderly", "starting", "idle"].contains(value));
    values.sort_unstable();
    values.dedup();
    values
});

impl Field {
    fn value_type(self) -> ValueType {
        match self {
            Self::Agent => ValueType::Keyword(Agent::VARIANTS),
            Self::Source => ValueType::Keyword(Source::VARIANTS),
            Self::State => ValueType::Keyword(State::VARIANTS),
            Self::Reason | Self::GoneReason => ValueType::Keyword(Reason::VARIANTS),
            Self::EndedBy => ValueType::Keyword(EndedBy::VARIANTS),
            Self::LastState => ValueType::Keyword(LastState::VARIANTS),
            Self::ApiError => ValueType::Keyword(ApiError::VARIANTS),
            Self::Confidence => ValueType::Keyword(Confidence::VARIANTS),
            Self::Cause => ValueType::Keyword(&CAUSE_VALUES),
            Self::Retry => ValueType::Keyword(Retry::VARIANTS),
            Self::Created | Self::Gone | Self::GoneDetected | Self::LastActivity | Self::Active => {
                ValueType::Time
            }
            Self::Duration => ValueType::Seconds,
            Self::ExitStatus | Self::LastToolExitCode | Self::Tokens | Self::Cost | Self::RecordedCost => {
                ValueType::Number
            }
            Self::Hidden
            | Self::Unfinished
            | Self::Failed
            | Self::Stalled
            | Self::AtVendor
            | Self::Resumable
            | Self::UserInterrupted => ValueType::Boolean,
            _ => ValueType::Text,
        }
    }

    /// Lists the values of an enumerated field. It is empty for any other.
    pub(crate) fn list_keywords(self) -> &'static [&'static str] {
        if let ValueType::Keyword(keywords) = self.value_type() { keywords } else { &[] }
    }

    pub(crate) fn is_time(self) -> bool {
        self.value_type() == ValueType::Time
    }

    /// Parses the field `name`. The error message suggests the most similar field.
    pub fn named(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().replace('-', "_").as_str() {
            "git_branch" => Ok(Self::Branch),
            "ending" => Ok(Self::EndedBy),
            "conversation_id" => Ok(Self::Conversation),
            name => name.parse().map_err(|_| format_unknown_word("field", name, Self::VARIANTS)),
        }
    }
}

/// Formats the error for an `input` that is not among `candidates`, and suggests the most similar one.
fn format_unknown_word(category: &str, input: &str, candidates: &[&str]) -> String {
    let input = crate::util::text::take_chars(input, 60);
    let similarity = |word: &str| strsim::jaro_winkler(input, word);
    match candidates.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) > 0.75 => {
            format!("unknown {category} `{input}`; did you mean `{nearest}`?")
        }
        _ => format!("unknown {category} `{input}`; use one of {}", candidates.join(", ")),
    }
}

/// An error in the text of a filter. It is displayed with carets under `span`.
#[derive(Clone, Debug, PartialEq)]
pub struct FilterError {
    pub text: String,
    /// The byte range of the error in `text`.
    pub span: Range<usize>,
    pub message: String,
}

impl fmt::Display for FilterError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let start = self.text.floor_char_boundary(self.span.start.saturating_sub(50));
        let excerpt = crate::util::text::take_chars(&self.text[start..], 100).replace(char::is_control, " ");
        let indent = " ".repeat(self.text[start..self.span.start].chars().count());
        let carets = "^".repeat(self.text[self.span.clone()].chars().count().clamp(1, 50));
        write!(formatter, "{}\n  {excerpt}\n  {indent}{carets}", self.message)
    }
}

impl std::error::Error for FilterError {}

impl Default for Filter {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Filter {
    /// Creates the filter `field=text`.
    pub fn is(field: Field, text: &str) -> Self {
        Self::Test(field, Op::Equal, vec![Literal::Text(text.into())])
    }

    /// Whether any part of the filter tests the field `expected`.
    pub(crate) fn tests_field(&self, expected: Field) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.tests_field(expected)),
            Self::Not(inner) | Self::Masked(inner) => inner.tests_field(expected),
            Self::Test(field, ..) => *field == expected,
        }
    }
}

//! Classifies the errors of a model's API.

use super::verdict::Cause;
use crate::util::vocabulary;

vocabulary! {
    /// Why the API failed the last turn.
    ApiError { RateLimit, Auth, Overloaded, Billing, ContextOverflow, Other }
}

/// Whether a failure of kind [`ApiError::Other`] would recur if the same request were sent again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Persistence {
    Transient,
    Permanent(Cause),
    #[default]
    Unknown,
}

/// What an agent's own error code says about a failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorCode {
    Kind(ApiError),
    Permanent(Cause),
    Transient,
    /// There is no code, or it is the agent's catch-all, so the status and the message decide.
    Unspecific,
    /// A code that this release does not know. Only an HTTP status can classify it.
    Unrecognized,
}

const REFUSAL_PHRASES: &[&str] =
    &["usage policy", "/legal/aup", "safeguards flagged", "content filtering", "content_filter"];
const OUTPUT_LIMIT_PHRASES: &[&str] = &["output token maximum", "max_output_tokens"];
const REJECTION_PHRASES: &[&str] = &["invalid_request", "/rewind", "too large", "selected model"];
const RATE_LIMIT_PHRASES: &[&str] =
    &["rate limit", "rate_limit", "usage limit", "limit reached", "your limit"];
/// Both vendors report some of these with the code and the status of a rate limit.
const SPENDING_PHRASES: &[&str] = &[
    "spend limit",
    "spend cap",
    "shared budget",
    "group's budget",
    "individual usage limit",
    "out of credits",
    "usage credits",
    "usage is paused",
    "insufficient_quota",
    "plan and billing",
    "with your chatgpt plan",
];
const TRANSIENT_PHRASES: &[&str] = &[
    "timed out",
    "timeout",
    "connection",
    "disconnected",
    "unable to connect",
    "error sending request",
    "server error",
    "high demand",
    "high load",
    "no response from",
    "stopped arriving",
    "stalled",
    "went to sleep",
    "being retried",
];

/// The HTTP status and the lowercased message of a failure.
struct FailureText {
    status: Option<i64>,
    message: String,
}

impl FailureText {
    fn new(status: Option<i64>, message: &str) -> Self {
        Self { status: status.or_else(|| find_http_status(message)), message: message.to_lowercase() }
    }

    fn contains_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.message.contains(phrase))
    }

    /// Whether only more money lifts the limit. A message that names a reset is about a usage limit.
    fn is_about_spending(&self) -> bool {
        self.contains_any(SPENDING_PHRASES) && !self.contains_any(&["limit resets", "limit · resets"])
    }

    fn classify_kind(&self) -> ApiError {
        match self.status {
            _ if self.is_about_spending() => ApiError::Billing,
            Some(402) => ApiError::Billing,
            Some(429) => ApiError::RateLimit,
            Some(401 | 403) => ApiError::Auth,
            Some(529) => ApiError::Overloaded,
            _ if self.contains_any(REFUSAL_PHRASES) || self.contains_any(OUTPUT_LIMIT_PHRASES) => {
                ApiError::Other
            }
            _ if self.contains_any(&["too long", "context window", "context limit"]) => {
                ApiError::ContextOverflow
            }
            _ if self.contains_any(&["credit balance", "billing"]) => ApiError::Billing,
            _ if self.contains_any(&["overloaded"]) => ApiError::Overloaded,
            _ if self.contains_any(RATE_LIMIT_PHRASES) => ApiError::RateLimit,
            _ if self.contains_any(&["api key", "/login", "oauth", "authentication", "credentials"]) => {
                ApiError::Auth
            }
            _ => ApiError::Other,
        }
    }

    fn classify_persistence(&self) -> Persistence {
        match self.status {
            _ if self.contains_any(REFUSAL_PHRASES) => Persistence::Permanent(Cause::Refusal),
            _ if self.contains_any(OUTPUT_LIMIT_PHRASES) => Persistence::Permanent(Cause::OutputLimit),
            Some(408 | 409 | 499) => Persistence::Transient,
            Some(400..500) => Persistence::Permanent(Cause::Rejected),
            _ if self.contains_any(REJECTION_PHRASES) => Persistence::Permanent(Cause::Rejected),
            Some(500..600) => Persistence::Transient,
            _ if self.contains_any(TRANSIENT_PHRASES) && !self.contains_any(&["certificate"]) => {
                Persistence::Transient
            }
            _ => Persistence::Unknown,
        }
    }
}

/// Returns the first number in `message` if it is an HTTP error status. It must be a separate word, since ids
/// and counts can contain the same digits.
fn find_http_status(message: &str) -> Option<i64> {
    let mut numbers = message.split([' ', '\n', '(', ')', ':']).filter_map(|word| word.parse().ok());
    numbers.next().filter(|number| (400..600).contains(number))
}

impl ErrorCode {
    /// Classifies a failure by this code, then by its HTTP `status`, then by its `message`.
    pub fn classify(self, status: Option<i64>, message: &str) -> (ApiError, Persistence) {
        let mut text = FailureText::new(status, message);
        if self == Self::Unrecognized {
            text.message.clear();
        }
        let kind = match (self, text.classify_kind()) {
            (Self::Kind(ApiError::RateLimit), ApiError::Billing) if text.is_about_spending() => {
                ApiError::Billing
            }
            (Self::Kind(kind), _) => kind,
            (Self::Permanent(Cause::Rejected), ApiError::RateLimit | ApiError::Overloaded) => ApiError::Other,
            (Self::Permanent(cause), _) if cause != Cause::Rejected => ApiError::Other,
            (_, kind) => kind,
        };
        let persistence = match (self, text.classify_persistence()) {
            _ if kind != ApiError::Other => Persistence::Unknown,
            (Self::Permanent(cause), _) if cause != Cause::Rejected => Persistence::Permanent(cause),
            (_, permanent @ Persistence::Permanent(_)) => permanent,
            (Self::Permanent(cause), _) => Persistence::Permanent(cause),
            (Self::Transient, _) => Persistence::Transient,
            (_, persistence) => persistence,
        };
        (kind, persistence)
    }
}

impl ApiError {
    /// Classifies a failure of which only the `message` is known.
    pub fn from_message(message: &str) -> Self {
        ErrorCode::Unspecific.classify(None, message).0
    }
}

impl Persistence {
    /// Classifies a failure of which only the `message` is known.
    pub fn from_message(message: &str) -> Self {
        FailureText::new(None, message).classify_persistence()
    }

    pub fn get_cause(self) -> Option<Cause> {
        if let Self::Permanent(cause) = self { Some(cause) } else { None }
    }
}

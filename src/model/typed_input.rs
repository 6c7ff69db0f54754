//! Conventions for what a user types, which the supported agents share.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The tool name under which a shell command that the user typed is reported.
pub const TYPED_SHELL_TOOL: &str = "Bash";

/// A slash command that ends the current conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SessionCommand {
    /// The process ends.
    Exit,
    /// The process continues in a new conversation.
    Clear,
    /// The process continues in an earlier conversation.
    Switch,
}

/// Parses `input` as a slash command that ends the current conversation.
pub fn parse_session_command(input: &str) -> Option<SessionCommand> {
    if matches!(input.trim(), "/exit" | "/quit" | "/logout") {
        Some(SessionCommand::Exit)
    } else if input == "/clear" {
        Some(SessionCommand::Clear)
    } else if input.starts_with("/resume") {
        Some(SessionCommand::Switch)
    } else {
        None
    }
}

/// Returns the shell command if `input` has the form `!COMMAND`.
pub fn parse_shell_command(input: &str) -> Option<&str> {
    input.strip_prefix('!').map(str::trim)
}

/// The prefixes of the prompt history's placeholders for a paste and an image. The transcript has the content
/// instead.
pub const PLACEHOLDERS: [&str; 2] = ["[Pasted text", "[Image #"];

/// Removes paste and image placeholders, such as `[Image #1]`, from `text`.
pub fn strip_placeholders(text: &str) -> Cow<'_, str> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[(?:Pasted text|Image) #[^\]]*\]").expect("a valid pattern"));
    if text.contains('[') { PLACEHOLDER.replace_all(text, "") } else { text.into() }
}

//! Formats the shell commands that are printed for a user or an agent to run.

use super::text::{quote_shell_path, quote_shell_word};

/// One element of a printed command. Only `Literal` may hold text that is meant as an option.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// Fixed text, which is not quoted.
    Literal(&'a str),
    /// A session or conversation ID in the `[HOST:]ID` form that xa-archive's subcommands accept.
    Selector(&'a str),
    Path(&'a str),
    /// An option and its mandatory value.
    OptionValue(&'a str, &'a str),
    /// The last positional argument.
    Operand(&'a str),
}

/// Joins `arguments` for a POSIX shell, so that no value is parsed as an option or as shell syntax.
pub fn format_command(arguments: &[Argument]) -> String {
    let words: Vec<String> = arguments.iter().map(|argument| format_argument(*argument)).collect();
    words.join(" ")
}

/// Whether a program would parse `value` as an option. NUL bytes are ignored, since quoting removes them.
pub fn is_option_like(value: &str) -> bool {
    value.trim_start_matches('\0').starts_with('-')
}

/// Quotes `argument` for a POSIX shell, and escapes a leading `-` in the way that its variant allows.
fn format_argument(argument: Argument) -> String {
    match argument {
        Argument::Literal(text) => text.into(),
        // `resume` passes what follows `--` to the agent. Selectors are trimmed, so a space is safe.
        Argument::Selector(id) if is_option_like(id) => quote_shell_word(&format!(" {id}")),
        Argument::Selector(id) => quote_shell_word(id),
        Argument::Path(path) => quote_shell_path(path),
        Argument::OptionValue(option, value) if is_option_like(value) => {
            let separator = if option.starts_with("--") { "=" } else { "" };
            format!("{option}{separator}{}", quote_shell_word(value))
        }
        Argument::OptionValue(option, value) => format!("{option} {}", quote_shell_word(value)),
        Argument::Operand(value) if is_option_like(value) => format!("-- {}", quote_shell_word(value)),
        Argument::Operand(value) => quote_shell_word(value),
    }
}

#[cfg(test)]
mod tests {
    use super::Argument::{Literal, Operand, OptionValue, Path, Selector};
    use super::format_command;

    #[test]
    fn values_are_never_parsed_as_options() {
        let cases: [(_, &[&str]); 10] = [
            (Selector("a b; c"), &["a b; c"]),
            (Selector("-host:id"), &[" -host:id"]),
            (Path("-"), &["./-"]),
            (Path("\0-x"), &["./-x"]),
            (Path("+!date"), &["./+!date"]),
            (OptionValue("--subagent", "a $b"), &["--subagent", "a $b"]),
            (OptionValue("--subagent", "--raw"), &["--subagent=--raw"]),
            (OptionValue("-t", "-d x"), &["-t-d x"]),
            (Operand("id"), &["id"]),
            (Operand("--all"), &["--", "--all"]),
        ];
        for (argument, expected) in cases {
            let words = shlex::split(&format_command(&[Literal("program"), argument])).unwrap();
            assert_eq!(words[1..], *expected, "{argument:?}");
        }
    }
}

//! Finds passwords that are passed to commands and function calls without a secret name.

use std::ops::Range;

use foldhash::HashMap;

use super::Findings;
use super::literal::{QUOTES, find_line_span, iter_words, parse_literal};
use super::shape::{Shape, classify_value, is_address, is_reference};
use super::triggers::{Trigger, Triggers};
use super::words::{WordList, iter_data_lines};

const MAX_CONTINUATION_LINES: usize = 12;

pub fn list_triggers() -> Vec<(String, Trigger)> {
    let mut triggers = Vec::from_iter(WordList::Consumer.iter().map(|literal| (literal, Trigger::Consumer)));
    for line in iter_data_lines(include_str!("password_flags.tsv")) {
        let (flag, commands) = line.split_once('\t').expect("two columns");
        triggers.extend(commands.split(' ').map(|name| (format!("{name} "), Trigger::PasswordFlag(flag))));
    }
    triggers.push((" -u".into(), Trigger::UserFlag));
    triggers
}

/// Adds the passwords that are passed to the commands and calls among `triggers`.
pub fn find_secrets(triggers: &Triggers, findings: &mut Findings) {
    let text = findings.text;
    let mut scanned_until = HashMap::default();
    for (trigger, command) in triggers {
        let flag = match *trigger {
            Trigger::Consumer => "",
            Trigger::UserFlag => "-u",
            Trigger::PasswordFlag(flag) if !text[..command.start].ends_with(char::is_alphanumeric) => flag,
            _ => continue,
        };
        if scanned_until.get(flag).is_some_and(|end| command.start < *end) {
            continue;
        }
        let line = find_continued_line(text, command.start);
        if flag.is_empty() {
            let is_piped = text[line.start..command.start].contains("| ");
            let is_call = text[command.clone()].ends_with('(');
            find_password_arguments(
                if is_piped && !is_call { line.start } else { command.end }..line.end,
                is_call,
                findings,
            );
        } else if flag == "-u" {
            // Any program that takes a user may take a password. MySQL's separate word is the database.
            let is_mysql =
                ["mysql", "mariadb"].iter().any(|name| text[line.start..command.start].contains(name));
            for flag in ["-p ", "-P ", "-w ", "-p="].into_iter().filter(|_| !is_mysql) {
                find_flag_passwords(command.end..line.end, flag, Shape::Password, findings);
            }
        } else {
            find_flag_passwords(
                command.end - 1..line.end,
                &flag.replace('␣', " "),
                Shape::Ordinary,
                findings,
            );
        }
        let last_value_end = findings.items.last().map_or(0, |finding| finding.span.end);
        scanned_until.insert(
            flag,
            if last_value_end > line.end
                && findings.items.last().is_some_and(|finding| line.contains(&finding.span.start))
            {
                last_value_end
            } else {
                line.end
            },
        );
    }
}

/// Returns the span of the line at `offset`, with its continuation lines.
fn find_continued_line(text: &str, offset: usize) -> Range<usize> {
    let mut line = find_line_span(text, offset);
    for _ in 0..MAX_CONTINUATION_LINES {
        if text[line.clone()].trim_end().ends_with(['\\', '(', ',']) && text[line.end..].starts_with('\n') {
            line.end = find_line_span(text, line.end + 1).end;
        }
    }
    line
}

/// Adds the values of `flag` among `arguments`, up to the end of the command.
fn find_flag_passwords(arguments: Range<usize>, flag: &str, min_shape: Shape, findings: &mut Findings) {
    let text = findings.text;
    let command = text[arguments.clone()].split(" && ").next().unwrap_or("").split('`').next().unwrap_or("");
    for (offset, _) in command.match_indices(&format!(" {flag}")) {
        let Some(value) = parse_literal(text, arguments.start + offset + 1 + flag.len()) else { continue };
        let value_text = &text[value.span.clone()];
        let is_port =
            value_text.len() < 12 && value_text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
        // These are `find`'s flags `-print` and `-prune`.
        if !is_port && !["rint", "rune"].contains(&value_text) {
            findings.add_if(value.span, "password", min_shape);
        }
    }
}

/// Adds the `arguments` that look like passwords, and what `echo` or a similar command prints. In a call, only
/// strings count.
fn find_password_arguments(arguments: Range<usize>, is_call: bool, findings: &mut Findings) {
    let text = findings.text;
    for word in iter_words(text, arguments).filter(|word| word.is_quoted || !is_call) {
        let before = text[..word.span.start].trim_end_matches(QUOTES).trim_end();
        let is_printed =
            ["echo", "echo -n", "printf", "SecureString"].iter().any(|command| before.ends_with(command));
        // A user name may come first, as in `bob:PASSWORD`.
        let argument = &text[word.span.clone()];
        let user_name_end = argument
            .find([':', '%'])
            .filter(|end| argument[..*end].chars().all(|c| c.is_ascii_lowercase() || "_-.".contains(c)));
        let span = word.span.start + user_name_end.map_or(0, |end| end + 1)..word.span.end;
        let value = &text[span.clone()];
        let shape = classify_value(value);
        let is_secret = match shape {
            Shape::Placeholder | Shape::Ordinary => false,
            Shape::Word => is_printed,
            Shape::Phrase => !text[..span.start].ends_with('`'),
            Shape::Hash => is_printed || matches!(value.len(), 32 | 64),
            Shape::Password => word.is_quoted || !is_reference(value),
            Shape::Random => !is_address(value),
        };
        if is_secret {
            findings.add(span, "password", shape);
        }
    }
}

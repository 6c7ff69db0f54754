//! Code mode, in which the model calls its tools from JavaScript. Most scripts only wrap one call.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

/// A script with more bytes than this around its one call is not just a wrapper.
const MAX_WRAPPER_BYTES: usize = 400;
const MAX_LITERAL_DEPTH: usize = 16;

/// The start of a call to a tool that has no end event, so that only the script records its input.
static UNRECORDED_CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"tools\.(?:message_user__)?(request_user_input|update_plan|write_stdin)\(")
        .expect("a valid pattern")
});

#[derive(Debug, PartialEq)]
pub enum WrappedCall<'a> {
    Command(String),
    Patch(String),
    Other { name: &'a str, input: Value },
}

/// Returns the only tool call in `script`, if its argument is a literal.
pub fn parse_wrapped_call(script: &str) -> Option<WrappedCall<'_>> {
    parse_command_or_patch(script).or_else(|| parse_unrecorded_call(script))
}

/// Whether `script` calls the tool that waits for the user's answer.
pub fn asks_question(script: &str) -> bool {
    UNRECORDED_CALL.captures_iter(script).any(|call| &call[1] == "request_user_input")
}

fn parse_unrecorded_call(script: &str) -> Option<WrappedCall<'_>> {
    let captures = UNRECORDED_CALL.captures(script)?;
    let call = captures.get(0)?;
    let (input, after) = parse_literal(&script[call.end()..], MAX_LITERAL_DEPTH)?;
    let wrapper = [&script[..call.start()], after].concat();
    let name = captures.get(1)?.as_str();
    (wrapper.len() <= MAX_WRAPPER_BYTES && !wrapper.contains("tools."))
        .then_some(WrappedCall::Other { name, input })
}

fn parse_command_or_patch(script: &str) -> Option<WrappedCall<'_>> {
    static ARGUMENT_START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\bcmd["']?\s*:\s*(["'`])|(["'`])\*\*\* Begin Patch"#).expect("a valid pattern")
    });
    let captures = ARGUMENT_START.captures(script)?;
    let (before, from_quote) = script.split_at(captures.get(1).or(captures.get(2))?.start());
    let (text, after) = parse_string_literal(from_quote, before.ends_with("String.raw"))?;
    if before.len() + after.len() > MAX_WRAPPER_BYTES || after.trim_start().starts_with(['+', '.']) {
        return None;
    }
    let wrapper = [before, after].concat();
    let is_only_call = |call| wrapper.matches("tools.").count() == 1 && wrapper.contains(call);
    match captures.get(1) {
        Some(_) => is_only_call("tools.exec_command(").then_some(WrappedCall::Command(text)),
        None => is_only_call("tools.apply_patch(").then_some(WrappedCall::Patch(text)),
    }
}

/// Parses the JavaScript literal at the start of `source`, and returns it with the remaining text. Returns
/// `None` if its value must be computed, or is nested deeper than `max_depth`.
fn parse_literal(source: &str, max_depth: usize) -> Option<(Value, &str)> {
    let source = source.trim_start();
    let closer = match source.chars().next()? {
        '"' | '\'' | '`' => {
            return parse_string_literal(source, false).map(|(text, rest)| (text.into(), rest));
        }
        '[' => ']',
        '{' => '}',
        _ => {
            let (word, rest) = source.split_at(source.find([',', ']', '}', ')'])?);
            return Some((serde_json::from_str(word).ok()?, rest));
        }
    };
    let (mut items, mut fields) = (Vec::new(), Map::new());
    let mut rest = source[1..].trim_start();
    while !rest.starts_with(closer) {
        let mut key = None;
        if closer == '}' {
            let (name, after) = rest.split_once(':')?;
            key = Some(name.trim().trim_matches(['"', '\'']));
            rest = after;
        }
        let (value, after) = parse_literal(rest, max_depth.checked_sub(1)?)?;
        match key {
            Some(key) if key.contains([',', '.', '[', '}']) => return None,
            Some(key) => drop(fields.insert(key.into(), value)),
            None => items.push(value),
        }
        rest = after.trim_start();
        if !rest.starts_with(closer) {
            rest = rest.strip_prefix(',')?.trim_start();
        }
    }
    Some((if closer == '}' { fields.into() } else { items.into() }, &rest[1..]))
}

/// Parses the JavaScript string literal at the start of `source`, and returns it with the remaining text.
/// Returns `None` if its value must be computed.
fn parse_string_literal(source: &str, is_raw: bool) -> Option<(String, &str)> {
    let mut chars = source.chars();
    let quote = chars.next()?;
    let mut text = String::new();
    loop {
        match chars.next()? {
            end if end == quote => return Some((text, chars.as_str())),
            '$' if quote == '`' && chars.as_str().starts_with('{') => return None,
            '\\' if is_raw => text.extend(['\\', chars.next()?]),
            '\\' => text.push(match chars.next()? {
                'n' => '\n',
                't' => '\t',
                'r' => '\r',
                'u' => {
                    let (digits, rest) = chars.as_str().split_at_checked(4)?;
                    chars = rest.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                escaped if escaped.is_ascii_punctuation() => escaped,
                _ => return None,
            }),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_script_with_one_literal_call_is_unwrapped() {
        let command = |text: &str| Some(WrappedCall::Command(text.into()));
        let patch = Some(WrappedCall::Patch("*** Begin Patch\n*** End Patch".into()));
        for (script, expected) in [
            (
                r#"text((await tools.exec_command({"cmd": "echo \"a\u00e9\""})).output)"#,
                command("echo \"aé\""),
            ),
            ("const r = await tools.exec_command({workdir:'/', cmd:`ls tools.x`});", command("ls tools.x")),
            (r#"const p = "*** Begin Patch\n*** End Patch"; await tools.apply_patch(p)"#, patch),
            ("await tools.exec_command({cmd:`ls ${dir}`})", None),
            ("await tools.exec_command({cmd:'ls ' + dir})", None),
            ("await tools.exec_command({cmd:'a'}); await tools.exec_command({cmd:'b'})", None),
            ("await tools.exec_command({cmd:'never closed", None),
            (
                "text(await tools.update_plan({ plan: [{step: 'a: b', \"n\": -1.5, ok: true},], }))",
                Some(WrappedCall::Other {
                    name: "update_plan",
                    input: serde_json::json!({"plan": [{"step": "a: b", "n": -1.5, "ok": true}]}),
                }),
            ),
            ("await tools.update_plan({plan, explanation: 'a'})", None),
            ("await tools.write_stdin({session_id: id})", None),
            ("await tools.write_stdin({session_id: 1}); await tools.view_image({path: 'a'})", None),
        ] {
            assert_eq!(parse_wrapped_call(script), expected, "{script}");
        }
    }
}

//! Edits the command of an agent's status line. An earlier command is kept inside ours, so that it still runs
//! and can be restored.

use serde_json::{Value, json};

use crate::agents::hook_file::HookFile;
use crate::error::{ArchiveError, Result};
use crate::util::text::quote_shell_word;

/// The parts of our command, in order. The earlier command, quoted, goes between the two optional ones.
const READ_INPUT: &str = "xa_input=$(cat); ";
const BEFORE_EARLIER: &str = r#"xa_output=$(printf '%s\n' "$xa_input" | eval "#;
const AFTER_EARLIER: &str = r#"); [ -z "$xa_output" ] || printf '%s\n' "$xa_output"; "#;
const PASS_INPUT: &str = r#"printf %s "$xa_input" | "#;
/// Marks the command as ours, and keeps the earlier output visible if the binary is removed.
const SUFFIX: &str = " 2>/dev/null || true # xa-archive";

/// Whether the status line under `key` in `file` is ours, as `setup` wrote it.
pub fn is_installed(file: &HookFile, key: &str) -> bool {
    get_command(file, key).and_then(parse_earlier_command).is_some()
}

fn get_command<'a>(file: &'a HookFile, key: &str) -> Option<&'a str> {
    file.json.get(key)?["command"].as_str()
}

/// Makes the status line under `key` also run `command`, or with `None` restores the earlier one. Returns whether
/// anything changed.
pub fn set_status_line(file: &mut HookFile, key: &str, command: Option<&str>) -> Result<bool> {
    let current = get_command(file, key);
    let earlier = match current.and_then(parse_earlier_command) {
        Some(earlier) => earlier,
        None if command.is_none() => return Ok(false),
        None if current.is_none() && file.json.get(key).is_some_and(|value| !value.is_null()) => {
            return Err(ArchiveError::Malformed {
                path: file.path.clone(),
                cause: format!("`{key}` has no `command`"),
            });
        }
        None => current.map(Into::into),
    };
    let new_command = match command {
        Some(command) => Some(build_command(earlier.as_deref(), command)),
        None => earlier,
    };
    if new_command.as_deref() == current {
        return Ok(false);
    }
    match (new_command, file.json.get_mut(key)) {
        (None, _) => drop(file.json.shift_remove(key)),
        (Some(command), Some(status_line @ Value::Object(_))) => status_line["command"] = command.into(),
        (Some(command), _) => {
            drop(file.json.insert(key.into(), json!({"type": "command", "command": command})))
        }
    }
    Ok(true)
}

fn build_command(earlier: Option<&str>, command: &str) -> String {
    let run_earlier =
        earlier.map(|earlier| [BEFORE_EARLIER, &quote_shell_word(earlier), AFTER_EARLIER].concat());
    [READ_INPUT, &run_earlier.unwrap_or_default(), PASS_INPUT, command, SUFFIX].concat()
}

/// Returns the earlier command in our `command`, if it has one. Returns `None` if `command` is not ours.
fn parse_earlier_command(command: &str) -> Option<Option<String>> {
    let rest = command.strip_circumfix(READ_INPUT, SUFFIX)?;
    if rest.starts_with(PASS_INPUT) {
        return Some(None);
    }
    let (quoted, _) = rest.strip_prefix(BEFORE_EARLIER)?.rsplit_once(AFTER_EARLIER)?;
    let [earlier] = shlex::split(quoted)?.try_into().ok()?;
    Some(Some(earlier))
}

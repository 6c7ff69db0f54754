//! Reads and edits our hooks in an agent's hook file. Their JSON has the same shape for every agent.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::hook_call::TURN_START_EVENT;
use super::json_comments;
use super::json_style::JsonStyle;
use super::registry::Agent;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::model::rate_limit::RateLimit;
use crate::platform::fs;
use crate::util::file_text::strip_bom;

/// The suffix of our command. It marks the hook as ours, and suppresses errors if the binary is removed.
const COMMAND_SUFFIX: &str = " >/dev/null 2>&1 || true # xa-archive";
pub const RUN_SETUP: &str = "run `xa-archive setup`";
/// Replaces a hook of ours that is removed from the middle of a group, so that later hooks keep their
/// indexes.
const PLACEHOLDER_COMMAND: &str = "true";
/// What precedes the JSON in a [`HookFormat::Script`].
const SCRIPT_HEADER: &str =
    "// Written by `xa-archive setup`. `xa-archive setup --remove` deletes this file.\n";
const RUN_HOOK_SCRIPT: &str = include_str!("run_hook.js");
const SCRIPT_ASSIGNMENT: &str = "const settings = ";

/// An agent's hook file, and the hooks that we install in it.
pub struct HookSpec {
    pub file: &'static str,
    /// Returns the directory that `file` is relative to, if that is not the agent's directory.
    pub find_directory: fn() -> Option<PathBuf>,
    pub format: HookFormat,
    pub events: &'static [&'static str],
    /// The event that opens a turn's snapshot.
    pub turn_start_event: &'static str,
    /// Those of `events` without which recording still works, other than `turn_start_event`.
    pub optional_events: &'static [&'static str],
    /// Events for which an earlier release installed a harmful hook. `setup` removes those.
    pub retired_events: &'static [&'static str],
    /// How many conversations must start with no hook for the hooks to count as broken.
    pub missed_hook_threshold: usize,
    /// How many seconds a conversation's first hook may follow its transcript.
    pub first_hook_delay: Option<f64>,
    /// In the agent's unit, which for most is seconds.
    pub timeout: u32,
    /// What the user must do before the agent runs the hooks. We never do it for them.
    pub trust_instructions: Option<&'static str>,
    /// The agent keys trust by a hook's group index and its index in the group, so no hook may move.
    pub trusts_by_index: bool,
    pub status_line: Option<StatusLineSpec>,
}

/// How a hook file holds the JSON that lists the hooks.
#[derive(Clone, Copy, PartialEq)]
pub enum HookFormat {
    /// The file is that JSON, and is the user's.
    Settings,
    /// Like `Settings`, and the JSON may have comments.
    SettingsWithComments,
    /// The file is that JSON, and is ours.
    Dedicated,
    /// The file is ours, for an agent that loads JavaScript. It defines `settings` and `runHook`, and continues
    /// with this code.
    Script(&'static str),
}

/// A command in the hook file whose output the agent displays.
pub struct StatusLineSpec {
    /// The key of the object that has the command.
    pub key: &'static str,
    /// Parses the usage limits in the JSON that the command gets on stdin.
    pub parse_rate_limits: fn(&Value) -> Vec<RateLimit>,
}

impl HookSpec {
    /// The values for an agent with no optional feature. `file` and `events` must be overridden.
    pub const MINIMAL: Self = Self {
        file: "",
        find_directory: || None,
        format: HookFormat::Settings,
        events: &[],
        turn_start_event: TURN_START_EVENT,
        optional_events: &[],
        retired_events: &[],
        missed_hook_threshold: 1,
        first_hook_delay: None,
        timeout: 2,
        trust_instructions: None,
        trusts_by_index: false,
        status_line: None,
    };

    /// Reads the hook file in the agent's `directory`. A missing or empty file is an empty object.
    pub fn load(&self, directory: &Path) -> Result<HookFile> {
        let path = (self.find_directory)().as_deref().unwrap_or(directory).join(self.file);
        let text = fs::ignore_not_found(fs::read_to_string(&path)).with_path(&path)?.unwrap_or_default();
        let malformed = |cause: String| ArchiveError::Malformed { path: path.clone(), cause };
        let mut body = strip_bom(&text).trim();
        if let HookFormat::Script(_) = self.format
            && !body.is_empty()
        {
            // A JSON string has no line break, so this delimiter cannot occur inside the value.
            let definition = body.split_once(SCRIPT_ASSIGNMENT).and_then(|(_, rest)| rest.split_once("\n;"));
            body = definition
                .ok_or_else(|| malformed("`setup` did not write this file; move it away".into()))?
                .0;
        }
        let (json, commented_text) = match serde_json::from_str(if body.is_empty() { "{}" } else { body }) {
            Ok(json) => (json, None),
            Err(_)
                if self.format == HookFormat::SettingsWithComments
                    && let Some(json) = json_comments::parse_object(&text) =>
            {
                (json, Some(text.clone()))
            }
            Err(error) => return Err(malformed(error.to_string())),
        };
        let is_script = matches!(self.format, HookFormat::Script(_));
        let mut file = HookFile {
            path,
            json,
            format: self.format,
            style: JsonStyle::detect(if is_script { "" } else { &text }),
            commented_text,
            is_outdated: false,
            preserves_indexes: self.trusts_by_index,
            placeholder_count: 0,
        };
        file.is_outdated = is_script && file.to_text() != text;
        Ok(file)
    }

    /// Our hook for each event that has one in `file`.
    pub fn list_hooks(&self, file: &HookFile) -> Vec<Hook> {
        self.events.iter().chain(self.retired_events).filter_map(|event| file.find_hook(event)).collect()
    }

    pub fn lacks_required_hook(&self, file: &HookFile) -> bool {
        self.events.iter().any(|event| {
            *event != self.turn_start_event
                && !self.optional_events.contains(event)
                && file.find_hook(event).is_none()
        })
    }

    /// Removes our hooks for the retired events from `file`. Returns whether there was any.
    pub fn remove_retired_hooks(&self, file: &mut HookFile) -> Result<bool> {
        let has_retired_hook = self.retired_events.iter().any(|event| file.find_hook(event).is_some());
        Ok(has_retired_hook && file.set_hook(self.retired_events, None, self.timeout)?)
    }
}

impl Agent {
    /// Our hooks in the agent's `directory`. Empty if its hook file cannot be read.
    pub(crate) fn list_installed_hooks(self, directory: &Path) -> Vec<Hook> {
        let Some(spec) = self.hooks().map(|hooks| hooks.spec()) else { return Vec::new() };
        spec.load(directory).map(|file| spec.list_hooks(&file)).unwrap_or_default()
    }
}

/// A parsed hook file, with its key order and formatting preserved.
pub struct HookFile {
    pub path: PathBuf,
    pub json: Map<String, Value>,
    format: HookFormat,
    style: JsonStyle,
    /// The original text, if it has comments.
    commented_text: Option<String>,
    /// Whether its script is not this release's.
    is_outdated: bool,
    preserves_indexes: bool,
    /// How many removed hooks have left a placeholder, so that later hooks keep their indexes.
    pub placeholder_count: usize,
}

/// The binary and the directories in the command of one of our hooks.
pub struct Hook {
    pub binary: PathBuf,
    pub state_dir: PathBuf,
    /// The agent directories that the command names. Earlier releases named only the default agent's.
    pub directories: BTreeMap<Agent, PathBuf>,
}

impl Hook {
    /// Whether the hook's `--state-dir` resolves to `state_dir`.
    pub fn uses_state_dir(&self, state_dir: &Path) -> bool {
        fs::resolve_path(&self.state_dir) == fs::resolve_path(state_dir)
    }

    /// The directory that the command names for `agent`, if that is not `directory`.
    pub fn find_mismatched_directory(&self, agent: Agent, directory: &Path) -> Option<&Path> {
        let configured = self.directories.get(&agent)?;
        if fs::resolve_path(configured) == fs::resolve_path(directory) { None } else { Some(configured) }
    }
}

impl HookFile {
    /// Finds our hook for `event`, and parses its command.
    pub fn find_hook(&self, event: &str) -> Option<Hook> {
        let groups = self.json.get("hooks")?.get(event)?.as_array()?;
        let mut hooks = groups.iter().filter_map(|group| group["hooks"].as_array()).flatten();
        let words = shlex::split(hooks.find_map(get_own_command)?)?;
        let get_path =
            |option: &str| words.iter().skip_while(|word| *word != option).nth(1).map(PathBuf::from);
        let mut directories = BTreeMap::new();
        for agent in Agent::ALL {
            let [option, value_prefix] = agent.build_directory_arguments("".as_ref());
            let mut values = words.array_windows().filter(|[word, _]| option == word.as_str());
            if let Some(directory) = values.find_map(|[_, value]| value.strip_prefix(value_prefix.to_str()?))
            {
                directories.insert(agent, directory.into());
            }
        }
        Some(Hook { binary: words.first()?.into(), state_dir: get_path("--state-dir")?, directories })
    }

    /// Makes `command` our hook for `event_names`, or with `None` removes ours. Returns whether anything
    /// changed.
    pub fn set_hook(&mut self, event_names: &[&str], command: Option<&str>, timeout: u32) -> Result<bool> {
        let original_json = self.json.clone();
        let malformed =
            |cause: &str| ArchiveError::Malformed { path: self.path.clone(), cause: cause.into() };
        let events = self.json.entry("hooks").or_insert(json!({}));
        let events = events.as_object_mut().ok_or_else(|| malformed("`hooks` is not an object"))?;
        let mut can_remove_hooks_key = !original_json.contains_key("hooks");
        for &event in event_names {
            let was_absent = !events.contains_key(event);
            let groups = events.entry(event).or_insert(json!([]));
            let groups =
                groups.as_array_mut().ok_or_else(|| malformed(&format!("`hooks.{event}` is not a list")))?;
            let (removed, placeholder_count) =
                set_hook_in_groups(groups, command, timeout, self.preserves_indexes);
            self.placeholder_count += placeholder_count;
            if groups.is_empty() && (removed || was_absent) {
                events.shift_remove(event);
                can_remove_hooks_key |= removed;
            }
        }
        if can_remove_hooks_key && events.is_empty() {
            self.json.shift_remove("hooks");
        }
        Ok(self.json != original_json || self.is_outdated)
    }

    /// Serializes the file with its original formatting. The text is empty for a file that is to be deleted.
    pub fn to_text(&self) -> String {
        match self.format {
            _ if self.is_unused() => String::new(),
            HookFormat::Script(code) => {
                format!(
                    "{SCRIPT_HEADER}{SCRIPT_ASSIGNMENT}{};\n\n{RUN_HOOK_SCRIPT}\n{code}",
                    self.style.format(&self.json)
                )
            }
            _ => {
                let edited = self
                    .commented_text
                    .as_ref()
                    .and_then(|text| json_comments::edit_object(text, &self.json));
                edited.unwrap_or_else(|| self.style.format(&self.json))
            }
        }
    }

    /// Whether the file is ours, and has no hook left.
    fn is_unused(&self) -> bool {
        matches!(self.format, HookFormat::Dedicated | HookFormat::Script(_))
            && !self.json.contains_key("hooks")
    }

    /// Replaces the file that a symlink points to, not the symlink, and keeps its mode.
    pub fn save(&self) -> Result<()> {
        if self.is_unused() {
            return fs::ignore_not_found(std::fs::remove_file(&self.path)).map(drop).with_path(&self.path);
        }
        let link = std::fs::read_link(&self.path).map(|target| fs::get_parent_dir(&self.path).join(target));
        let target = fs::resolve_path(link.as_ref().unwrap_or(&self.path));
        let write = || {
            let mut staged = fs::create_staged_file(&target)?;
            staged.write_all(self.to_text().as_bytes())?;
            if let Some(old) = fs::ignore_not_found(target.metadata())? {
                staged.as_file().set_permissions(old.permissions())?;
            }
            fs::commit_staged_file(staged, &target)
        };
        write().with_path(&target)
    }
}

/// Returns the command of `hook` without [`COMMAND_SUFFIX`], or `None` if the hook is not ours.
fn get_own_command(hook: &Value) -> Option<&str> {
    hook["command"].as_str()?.strip_suffix(COMMAND_SUFFIX)
}

/// Leaves exactly one hook of ours in `groups`, at its existing index, or none if `command` is `None`.
/// Returns whether any was removed, and how many placeholders `preserves_indexes` required.
fn set_hook_in_groups(
    groups: &mut Vec<Value>,
    command: Option<&str>,
    timeout: u32,
    preserves_indexes: bool,
) -> (bool, usize) {
    let mut own_hooks = find_own_hooks(groups);
    if let Some(command) = command {
        let command = command.to_owned() + COMMAND_SUFFIX;
        if own_hooks.is_empty() {
            let group = json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
            match groups.iter_mut().find(|group| preserves_indexes && **group == json!({"hooks": []})) {
                Some(placeholder) => *placeholder = group,
                None => groups.push(group),
            }
        } else {
            let (group_index, hook_index) = own_hooks.remove(0);
            groups[group_index]["hooks"][hook_index]["command"] = command.into();
        }
    }
    let mut placeholder_count = 0;
    // Removing from the end keeps the remaining indexes valid.
    for &(group_index, hook_index) in own_hooks.iter().rev() {
        let is_last_group = group_index + 1 == groups.len();
        let Some(hooks) = groups[group_index]["hooks"].as_array_mut() else { continue };
        if preserves_indexes && hook_index + 1 < hooks.len() {
            hooks[hook_index] =
                json!({"type": "command", "command": PLACEHOLDER_COMMAND, "timeout": timeout});
            placeholder_count += 1;
            continue;
        }
        hooks.remove(hook_index);
        if hooks.is_empty() && preserves_indexes && !is_last_group {
            placeholder_count += 1;
        } else if hooks.is_empty() {
            groups.remove(group_index);
        }
    }
    (!own_hooks.is_empty(), placeholder_count)
}

/// The group index, and the index in that group, of each hook of ours.
fn find_own_hooks(groups: &[Value]) -> Vec<(usize, usize)> {
    let mut indexes = Vec::new();
    for (group_index, group) in groups.iter().enumerate() {
        for (hook_index, hook) in group["hooks"].as_array().into_iter().flatten().enumerate() {
            if get_own_command(hook).is_some() {
                indexes.push((group_index, hook_index));
            }
        }
    }
    indexes
}

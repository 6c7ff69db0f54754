//! Resolves Claude Code's layered settings for hooks and transcript retention.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::agents::hook_file::HookFile;
use crate::platform::fs;

const MANAGED_DIR: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
const DEFAULT_RETENTION_DAYS: f64 = 30.0;
/// Claude Code's cache of server-managed settings, beside the user's settings.
const SERVER_SETTINGS: &str = "remote-settings.json";
const SOURCES_BEHAVIOR: &str = "managedSourcesBehavior";
/// A managed source that has only these keys sets no policy.
const CONTROL_KEYS: [&str; 2] = [SOURCES_BEHAVIOR, "wslInheritsWindowsSettings"];
/// Keys that count only in a managed source. When sources are merged, the strictest value wins.
const LOCK_KEYS: [&str; 2] = ["allowManagedHooksOnly", "strictPluginOnlyCustomization"];
const RETENTION_KEY: &str = "cleanupPeriodDays";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Scope {
    User,
    Project,
    Managed,
    Server,
}

struct Layer {
    scope: Scope,
    path: PathBuf,
    json: Map<String, Value>,
}

/// The settings files that apply, lowest precedence first.
pub struct Policy(Vec<Layer>);

impl Policy {
    /// The settings in the user's `file` with those that override them, for sessions in `project` or
    /// anywhere.
    pub fn from_file(file: &HookFile, project: Option<&Path>) -> Self {
        Self::new(&file.path, &file.json, project)
    }

    /// Layers the settings of `project`, and those that an administrator manages, over the `user` settings.
    pub fn new(user_path: &Path, user: &Map<String, Value>, project: Option<&Path>) -> Self {
        let project_files = project.into_iter().flat_map(|directory| {
            ["settings.json", "settings.local.json"].map(|name| directory.join(".claude").join(name))
        });
        let overrides = project_files
            .map(|path| (Scope::Project, path))
            .chain(list_managed_files().into_iter().map(|path| (Scope::Managed, path)))
            .filter_map(|(scope, path)| Some(Layer { scope, json: fs::read_json(&path).ok()?, path }));
        let user = Layer { scope: Scope::User, path: user_path.into(), json: user.clone() };
        let mut layers: Vec<Layer> = [user].into_iter().chain(overrides).collect();
        if let Some(mut server) = load_server_layer(&user_path.with_file_name(SERVER_SETTINGS)) {
            if server.json.get(SOURCES_BEHAVIOR).is_some_and(|behavior| behavior == "merge") {
                server
                    .json
                    .retain(|key, value| !LOCK_KEYS.contains(&key.as_str()) || applies_to_hooks(value));
            } else {
                // By default Claude Code uses only the highest-ranked managed source.
                layers.retain(|layer| layer.scope != Scope::Managed);
            }
            layers.push(server);
        }
        Self(layers)
    }

    /// Returns how many days Claude Code keeps an unmodified transcript.
    pub fn get_retention_days(&self) -> f64 {
        let days = self.resolve_key(RETENTION_KEY, Scope::User).and_then(|(value, _)| value.as_f64());
        days.unwrap_or(DEFAULT_RETENTION_DAYS)
    }

    /// Describes the setting that disables the user's hooks, and how to fix it.
    pub fn describe_hook_blocker(&self) -> Option<String> {
        let Some((key, layer)) = self.find_blocking_key() else { return self.describe_invalid_retention() };
        let remedy = if layer.scope >= Scope::Managed { "ask to have it removed" } else { "remove it" };
        let path = layer.path.display();
        Some(format!("`{key}` is set in {path}, so no hook runs; {remedy}, or use `ingest --watch`"))
    }

    /// Whether the [blocker](Self::describe_hook_blocker) comes from the cache of server-managed settings.
    pub fn is_blocked_by_server(&self) -> bool {
        self.find_blocking_key().is_some_and(|(_, layer)| layer.scope == Scope::Server)
    }

    /// The first key that turns the user's hooks off, and the layer that sets it.
    fn find_blocking_key(&self) -> Option<(&'static str, &Layer)> {
        let locks = LOCK_KEYS.map(|key| (key, Scope::Managed));
        for (key, min_scope) in [("disableAllHooks", Scope::User)].into_iter().chain(locks) {
            if let Some((value, layer)) = self.resolve_key(key, min_scope)
                && applies_to_hooks(value)
            {
                return Some((key, layer));
            }
        }
        None
    }

    /// Describes an invalid `cleanupPeriodDays` in the user's settings, which makes Claude Code ignore the
    /// whole file.
    fn describe_invalid_retention(&self) -> Option<String> {
        let user = self.0.first()?;
        let days = user.json.get(RETENTION_KEY)?;
        if is_valid_retention(days) {
            return None;
        }
        let path = user.path.display();
        Some(format!(
            "`cleanupPeriodDays` is {days}, so Claude Code ignores {path}; make it a whole number above 0"
        ))
    }

    /// Returns the effective value of `key` and its layer, ignoring the layers below `min_scope`.
    fn resolve_key(&self, key: &str, min_scope: Scope) -> Option<(&Value, &Layer)> {
        let mut layers = self.0.iter().rev().filter(|layer| layer.scope >= min_scope);
        layers.find_map(|layer| Some((layer.json.get(key)?, layer)))
    }
}

/// Whether the `value` of a restricting setting is `true` or a list that contains `"hooks"`.
fn applies_to_hooks(value: &Value) -> bool {
    value == true || value.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "hooks"))
}

fn is_valid_retention(days: &Value) -> bool {
    days.as_f64().is_some_and(|days| days >= 1.0 && days.fract() == 0.0)
}

/// Returns `None` if `path` is missing, is malformed or sets no policy.
fn load_server_layer(path: &Path) -> Option<Layer> {
    let mut json: Map<String, Value> = fs::read_json(path).ok()?;
    json.retain(|_, value| !value.is_null());
    if json.keys().all(|key| CONTROL_KEYS.contains(&key.as_str())) {
        return None;
    }
    // An invalid retention stays in the cache, and is never applied.
    json.retain(|key, value| key != RETENTION_KEY || is_valid_retention(value));
    Some(Layer { scope: Scope::Server, path: path.into(), json })
}

/// Lists the main managed settings file, then the drop-in files that override it, sorted by name.
fn list_managed_files() -> Vec<PathBuf> {
    let directory = Path::new(MANAGED_DIR);
    let entries = fs::iter_dir_entries(&directory.join("managed-settings.d"));
    let is_drop_in = |name: &str| name.ends_with(".json") && !name.starts_with('.');
    let drop_ins = entries.filter(|entry| is_drop_in(&entry.file_name().to_string_lossy()));
    let mut files: Vec<PathBuf> = drop_ins.map(|entry| entry.path()).collect();
    files.sort();
    files.insert(0, directory.join("managed-settings.json"));
    files
}

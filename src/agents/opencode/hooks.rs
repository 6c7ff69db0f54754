//! Our plugin for OpenCode, which has no shell hooks. It runs in the server, so it reports turns and no process.

use std::env;
use std::path::{Path, PathBuf};

use super::OpenCode;
use super::database::list_sessions;
use crate::agents::hook_call::{HookCall, Payload, TURN_START_EVENT};
use crate::agents::hook_file::{HookFormat, HookSpec};
use crate::agents::traits::HookIntegration;

const SPEC: HookSpec = HookSpec {
    file: "plugins/xa-archive.js",
    find_directory: find_config_directory,
    format: HookFormat::Script(include_str!("plugin.js")),
    events: &[TURN_START_EVENT, "Stop"],
    // A fork exists before its first turn.
    missed_hook_threshold: 2,
    first_hook_delay: Some(10.0),
    ..HookSpec::MINIMAL
};

fn find_config_directory() -> Option<PathBuf> {
    let get_variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let parent = get_variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
    get_variable("OPENCODE_CONFIG_DIR").or(parent.map(|parent| parent.join("opencode")))
}

impl HookIntegration for OpenCode {
    fn spec(&self) -> &'static HookSpec {
        &SPEC
    }

    /// A plugin's events have only the session's id. A subagent gets no `cwd`, and so no snapshot of its own.
    fn parse_payload(&self, _payload: &Payload, call: &mut HookCall) {
        let session = list_sessions(&call.directory, Some(&call.conversation)).unwrap_or_default().pop();
        call.cwd = session.filter(|session| session.parent_id.is_none()).map(|session| session.directory);
    }

    fn list_new_conversations(&self, root: &Path, since: f64, _min_count: usize) -> Vec<(String, f64)> {
        let sessions = list_sessions(root, None).unwrap_or_default().into_iter();
        let conversations = sessions.filter(|session| session.parent_id.is_none());
        let starts = conversations.map(|session| (session.id, session.created_ms as f64 / 1000.0));
        starts.filter(|(_, started)| *started > since).collect()
    }

    fn describe_missed_hooks(&self, since: &str) -> String {
        format!("OpenCode has not run the plugin since {since}; restart it, and in 2.x its service")
    }
}

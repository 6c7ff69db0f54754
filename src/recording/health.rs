//! Checks whether new sessions are being recorded. It reads only a few small files, so every subcommand can call
//! it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::missed_hooks::has_missed_hooks;
use crate::agents::hook_file::{Hook, HookFile, RUN_SETUP};
use crate::agents::registry::Agent;
use crate::agents::traits::HookIntegration;
use crate::config::ArchiveConfig;
use crate::error::Result;
use crate::event_log::writer::{format_recent_failures, read_failures_since};
use crate::platform::fs;
use crate::storage::heartbeat::{self, HookHeartbeat};
use crate::storage::host_dir::{HostDir, INGEST_LOCK, QUEUE_LOCK};
use crate::storage::state_dir::StateDir;
use crate::util::time;
use crate::workspace::pending::are_snapshots_enabled;

/// Whether new sessions are being recorded.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Recording {
    pub installed: bool,
    /// The user has only other agents, so no hooks are expected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent_absent: bool,
    /// Why the hooks do not work, and what to do about it.
    pub broken: Option<String>,
    /// When a hook last ran. Until one has, nothing shows that recording works.
    pub last_hook: Option<f64>,
    /// How the hooks would harm a version of Claude Code that was not found here.
    pub hazard: Option<String>,
    /// Whether the hooks are an earlier release's, which take no snapshots.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_snapshot_hook: bool,
    /// What went wrong in hooks and background ingests in the last week.
    pub failures: Vec<String>,
}

impl Recording {
    /// Checks the state of recording for Claude Code.
    pub fn check(config: &ArchiveConfig) -> Self {
        let state = StateDir::open_or_unbound(config);
        let failures = format_recent_failures(&config.state_dir);
        if state.is_default_agent_absent() {
            return Self { is_agent_absent: true, failures, ..Self::default() };
        }
        Self { failures, ..Self::for_agent(&state, Agent::default(), &config.claude_dir) }
    }

    /// Whether this machine should record into `state`. False for someone else's archive that no local hook
    /// writes to.
    pub(crate) fn is_expected_for(state: &StateDir) -> bool {
        // Someone who has another directory of just one agent still uses this archive.
        if state.describe_ownership_mismatch().is_none() || state.serves_this_user() {
            return true;
        }
        state.list_present_directories().into_iter().any(|(agent, directory)| {
            agent.list_installed_hooks(&directory).iter().any(|hook| hook.uses_state_dir(state.path()))
        })
    }

    /// Checks the state of recording for each other agent that is on this machine and has hooks.
    pub(crate) fn check_other_agents(state: &StateDir) -> BTreeMap<Agent, Self> {
        let mut directories = state.list_other_agent_directories();
        directories.retain(|agent, directory| agent.hooks().is_some() && directory.is_dir());
        directories
            .into_iter()
            .map(|(agent, directory)| (agent, Self::for_agent(state, agent, &directory)))
            .collect()
    }

    /// Checks the state of the hooks in one `directory` of `agent`.
    fn for_agent(state: &StateDir, agent: Agent, directory: &Path) -> Self {
        let installation = match Installation::load(state, agent, directory) {
            Ok(Some(installation)) => installation,
            Ok(None) => return Self::default(),
            Err(error) => return Self { broken: Some(error.to_string()), ..Self::default() },
        };
        if installation.hooks.is_empty() {
            return Self { broken: installation.describe_removed_hooks(), ..Self::default() };
        }
        let Installation { integration, file, heartbeat, .. } = &installation;
        Self {
            installed: true,
            broken: integration
                .find_incompatible_install(file, directory)
                .or_else(|| installation.find_fault()),
            last_hook: heartbeat.filter(|heartbeat| heartbeat.hook_ran).map(|heartbeat| heartbeat.ts),
            hazard: integration.describe_hazard(file),
            lacks_snapshot_hook: integration.spec().events.contains(&integration.spec().turn_start_event)
                && file.find_hook(integration.spec().turn_start_event).is_none()
                && are_snapshots_enabled(state.path()),
            ..Self::default()
        }
    }

    /// Returns why recording of Claude Code has stopped, if `setup` had enabled it for this archive.
    pub fn find_stop_reason(config: &ArchiveConfig) -> Option<String> {
        let state = StateDir::open_or_unbound(config);
        let agent = Agent::default();
        let installation = match Installation::load(&state, agent, &config.claude_dir) {
            Ok(installation) => installation?,
            Err(error) => {
                return HookHeartbeat::load(&state.find_recording_host(agent)?, agent)
                    .map(|_| error.to_string());
            }
        };
        if !installation.hooks.iter().any(|hook| hook.uses_state_dir(state.path())) {
            return installation.describe_removed_hooks();
        }
        // Searching for installed versions is too slow for every subcommand, so it is done only if there is a
        // hazard.
        let Installation { integration, file, directory, .. } = &installation;
        let incompatibility = integration
            .describe_hazard(file)
            .and_then(|_| integration.find_incompatible_install(file, directory));
        incompatibility.or_else(|| installation.find_fault())
    }
}

/// xa-archive's hooks in one directory of an agent.
struct Installation<'a> {
    state: &'a StateDir,
    agent: Agent,
    integration: &'static dyn HookIntegration,
    directory: &'a Path,
    file: HookFile,
    hooks: Vec<Hook>,
    /// `None` if the archive does not serve `directory` on this machine.
    host_dir: Option<HostDir>,
    heartbeat: Option<HookHeartbeat>,
}

impl<'a> Installation<'a> {
    /// Returns `None` for an agent that has no hooks.
    fn load(state: &'a StateDir, agent: Agent, directory: &'a Path) -> Result<Option<Self>> {
        let Some(integration) = agent.hooks() else { return Ok(None) };
        let file = integration.spec().load(directory)?;
        let hooks = integration.spec().list_hooks(&file);
        let host_dir = state.find_recording_host(agent);
        let heartbeat = host_dir.as_ref().and_then(|host_dir| HookHeartbeat::load(host_dir, agent));
        Ok(Some(Self { state, agent, integration, directory, file, hooks, host_dir, heartbeat }))
    }

    /// Returns the first reason why the hooks do not work. Causes are checked before their symptoms.
    fn find_fault(&self) -> Option<String> {
        let project = std::env::current_dir().ok();
        self.find_installation_fault()
            .or_else(|| self.integration.find_blocking_setting(&self.file, project.as_deref()))
            .or_else(|| describe_unwritable_path(self.state.path(), self.host_dir.as_ref()?, self.agent))
            .or_else(|| describe_last_failure(self.state, self.heartbeat?))
            .or_else(|| {
                let since = time::format_local_time(self.find_start_of_missed_hooks()?);
                Some(self.integration.describe_missed_hooks(&since))
            })
    }

    /// Describes a hook that is misconfigured or missing.
    fn find_installation_fault(&self) -> Option<String> {
        let config = &self.state.config;
        if let Some(fault) = self
            .hooks
            .iter()
            .find_map(|hook| describe_misconfigured_hook(hook, config, self.agent, self.directory))
        {
            Some(format!("{fault}; {RUN_SETUP}"))
        } else if self.integration.spec().lacks_required_hook(&self.file) {
            Some(format!("some of the hooks are missing; {RUN_SETUP}"))
        } else {
            None
        }
    }

    /// Returns the time since which conversations have started with no hook call.
    fn find_start_of_missed_hooks(&self) -> Option<f64> {
        // Hooks that `setup` did not write, as in a synced settings file, have no heartbeat.
        let from_file_mtime =
            || Some(HookHeartbeat { ts: fs::get_mtime(&self.file.path.metadata().ok()?), hook_ran: false });
        let heartbeat = self.heartbeat.or_else(from_file_mtime)?;
        let host_dir = self.host_dir.as_ref()?;
        has_missed_hooks(self.integration, self.directory, self.state.path(), host_dir, heartbeat)
            .then_some(heartbeat.ts)
    }

    /// Describes hooks that something other than `setup --remove` removed, such as a dotfiles manager.
    fn describe_removed_hooks(&self) -> Option<String> {
        self.heartbeat.and_then(|_| self.find_start_of_missed_hooks())?;
        let path = self.file.path.display();
        Some(format!(
            "this archive's hooks are gone from {path}; {RUN_SETUP}, or `setup --remove` if that was meant"
        ))
    }
}

/// Describes the failure logged after `heartbeat`. A failure is ignored once any agent's hook has run after it.
fn describe_last_failure(state: &StateDir, heartbeat: HookHeartbeat) -> Option<String> {
    if !heartbeat.hook_ran {
        return None;
    }
    let mut since = heartbeat.ts;
    for agent in Agent::ALL {
        if let Some(other) = HookHeartbeat::load(&state.get_agent_host_dir(agent), agent) {
            since = since.max(other.ts);
        }
    }
    let (_, cause) = read_failures_since(state.path(), since).pop()?;
    Some(format!("the last hook failed: {cause}"))
}

/// Describes how the executable, state directory or agent directory of `hook` is wrong, if one is.
fn describe_misconfigured_hook(
    hook: &Hook,
    config: &ArchiveConfig,
    agent: Agent,
    directory: &Path,
) -> Option<String> {
    if rustix::fs::access(&hook.binary, rustix::fs::Access::EXEC_OK).is_err() {
        Some(format!("the hooks run {}, which is not there", hook.binary.display()))
    } else if !hook.uses_state_dir(&config.state_dir) {
        Some(format!("the hooks record into {}", hook.state_dir.display()))
    } else {
        Some(format!("the hooks mirror {}", hook.find_mismatched_directory(agent, directory)?.display()))
    }
}

/// Describes a path that hooks cannot write to, or a full disk. A hook has no way to report either.
fn describe_unwritable_path(state_dir: &Path, host_dir: &HostDir, agent: Agent) -> Option<String> {
    let locks = [QUEUE_LOCK, INGEST_LOCK].map(|name| state_dir.join(name));
    let files = [
        host_dir.get_event_log().path,
        host_dir.get_manifest_path(),
        host_dir.get_mirror_dir(),
        heartbeat::get_heartbeat_path(host_dir, agent),
    ];
    let mut required_paths = [state_dir.into()].into_iter().chain(locks).chain(files);
    if let Some(path) = required_paths.find(|path| path.exists() && !fs::is_writable(path)) {
        return Some(format!("{} cannot be written", path.display()));
    }
    let disk = rustix::fs::statvfs(state_dir).ok().filter(|disk| disk.f_blocks > 0)?;
    let free_blocks = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    (free_blocks == 0).then(|| format!("{} cannot be written: its disk is full", state_dir.display()))
}

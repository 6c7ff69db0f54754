//! Which host, if any, an agent's directory belongs to.
//!
//! The rule is the same for every agent. An archive binds one primary directory, which only `ingest --adopt`
//! changes. Any other directory is ignored until it is added as a separate host.

use std::path::{Path, PathBuf};

use super::host_dir::{HOSTS_DIR, HostDir, LOCAL_HOST, MIRROR_DIR};
use super::state_dir::StateDir;
use crate::agents::hook_file::Hook;
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, Result};
use crate::platform::{fs, process};
use crate::util::relative_path::RelPath;
use crate::util::text::quote_shell_word;

/// How an archive relates to one directory of an agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    /// It is mirrored as the host of this name.
    Served(String),
    /// The next `ingest` makes it the agent's primary directory.
    Unbound,
    /// The archive is bound to another directory.
    Conflicting,
}

impl StateDir {
    pub fn get_binding(&self, agent: Agent, directory: &Path) -> Binding {
        let Some(origin) = &self.origin else { return Binding::Unbound };
        if let Some(host) = origin.find_host(agent, directory) {
            return Binding::Served(host.into());
        }
        // A path that does not exist, and from which nothing was archived, was mistyped or never used.
        let is_bound = origin.get_primary_directory(agent).is_some_and(|primary| {
            !origin.serves_machine(&process::MACHINE_ID) || primary.exists() || self.has_local_copies(agent)
        });
        // An archive that holds only another user's files must not bind this user's directories.
        let may_bind = !self.path().join(MIRROR_DIR).exists() || self.serves_a_configured_directory();
        if !is_bound && may_bind { Binding::Unbound } else { Binding::Conflicting }
    }

    /// Whether the archive is this machine's, and serves at least one of the configured directories.
    pub fn serves_this_user(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.serves_machine(&process::MACHINE_ID))
            && self.serves_a_configured_directory()
    }

    fn serves_a_configured_directory(&self) -> bool {
        let Some(origin) = &self.origin else { return false };
        let configured = self.list_configured_directories();
        configured.into_iter().any(|(agent, directory)| origin.find_host(agent, directory).is_some())
    }

    /// Whether the local host's mirror has any file of `agent`.
    fn has_local_copies(&self, agent: Agent) -> bool {
        let mut entries = fs::iter_dir_entries(&self.path().join(MIRROR_DIR));
        entries.any(|entry| RelPath(format!("{}/", entry.file_name().display())).agent() == agent)
    }

    /// The configured directories that the archive must serve: the default agent's, and the others that
    /// exist.
    pub fn list_configured_directories(&self) -> Vec<(Agent, &Path)> {
        let configured = self.config.agent_directories();
        configured
            .filter(|(agent, _)| *agent == Agent::default() || self.has_agent_directory(*agent))
            .collect()
    }

    /// The directory of each agent that is in use on this machine, the default agent's first.
    pub fn list_present_directories(&self) -> Vec<(Agent, PathBuf)> {
        let mut directories = Vec::new();
        if !self.is_default_agent_absent() {
            directories.push((Agent::default(), self.config.claude_dir.clone()));
        }
        directories.extend(
            self.list_other_agent_directories().into_iter().filter(|(_, directory)| directory.is_dir()),
        );
        directories
    }

    /// Whether the user has only other agents: one of those has a directory, and the default agent has none.
    pub fn is_default_agent_absent(&self) -> bool {
        !self.config.claude_dir.is_dir()
            && !self.origin.as_ref().is_some_and(|origin| origin.claude_dir.is_dir())
            && self.config.agent_directories().any(|(_, directory)| directory.is_dir())
    }

    /// The directory of `agent` that the local host mirrors: the primary one, or the one that is about to be.
    pub fn get_local_directory(&self, agent: Agent) -> Option<&Path> {
        if let Some(configured) = self.config.get_directory(agent)
            && (agent == Agent::default() || self.has_agent_directory(agent) || self.origin.is_none())
            && self.get_binding(agent, configured) == Binding::Unbound
        {
            return Some(configured);
        }
        self.origin.as_ref()?.get_primary_directory(agent)
    }

    /// Returns the host that holds the hook heartbeat for the directory of `agent`, or `None` if the archive
    /// does not serve that directory on this machine.
    pub fn find_recording_host(&self, agent: Agent) -> Option<HostDir> {
        let Some(origin) = &self.origin else { return Some(self.get_host_dir(LOCAL_HOST)) };
        let host = origin.find_host(agent, &self.resolve_agent_directory(agent).ok()?)?;
        if origin.serves_machine(&process::MACHINE_ID) { Some(self.get_host_dir(host)) } else { None }
    }

    /// Whether `setup` has installed hooks in `directory` that record it into this archive.
    pub fn has_hooks_in(&self, agent: Agent, directory: &Path) -> bool {
        let records_directory = |hook: &Hook| {
            hook.uses_state_dir(self.path()) && hook.find_mismatched_directory(agent, directory).is_none()
        };
        agent.list_installed_hooks(directory).iter().any(records_directory)
    }

    /// Returns the existing host name of `directory`, or else an unused name derived from its file name.
    pub fn choose_host_name(&self, agent: Agent, directory: &Path) -> String {
        let directory = fs::resolve_path(directory);
        let mut hosts = self.origin.iter().flat_map(|origin| &origin.hosts);
        if let Some((name, _)) = hosts.find(|(_, host)| host.dir == directory) {
            return name.clone();
        }
        let file_name = directory.file_name().unwrap_or_default().to_string_lossy();
        let sanitized = file_name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let stem = match sanitized.trim_matches('-') {
            "" => agent.as_str(),
            stem => stem,
        };
        let is_taken = |name: &str| {
            name == LOCAL_HOST
                || self.origin.as_ref().is_some_and(|origin| origin.hosts.contains_key(name))
                || self.find_case_conflict(name).is_some()
        };
        let (mut name, mut number) = (stem.to_owned(), 1);
        while is_taken(&name) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }

    /// The host whose name differs from a new `name` only in case. On APFS the two would share a directory.
    pub fn find_case_conflict(&self, name: &str) -> Option<String> {
        let mut names = vec![LOCAL_HOST.to_owned()];
        names.extend(self.origin.iter().flat_map(|origin| origin.hosts.keys().cloned()));
        for entry in fs::iter_dir_entries(&self.path().join(HOSTS_DIR)) {
            names.push(entry.file_name().to_string_lossy().into());
        }
        if names.iter().any(|existing| existing == name) {
            return None;
        }
        names.into_iter().find(|existing| existing.eq_ignore_ascii_case(name))
    }

    /// Fails if `host_dir` mirrors a directory of `agent` on this machine, and another one is configured.
    pub fn require_configured_directory(&self, host_dir: &HostDir, agent: Agent) -> Result<()> {
        if let Some(directory) = host_dir.get_agent_directory(agent)
            && host_dir.host != self.get_agent_host_dir(agent).host
        {
            let (name, variable) = (agent.name(), agent.profile().directory_variable);
            let directory = if agent.profile().name_below_variable.is_some() {
                fs::get_parent_dir(directory)
            } else {
                directory
            };
            let directory = quote_shell_word(&directory.to_string_lossy());
            return Err(ArchiveError::OtherAgentDirectory {
                agent: name,
                assignment: format!("{variable}={directory}"),
            });
        }
        Ok(())
    }
}

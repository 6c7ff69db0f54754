//! `origin.json`: which machine and which directories an archive serves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::host_dir::{HostDir, LOCAL_HOST, ORIGIN_FILE};
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::platform::fs;
use crate::util::file_text::strip_bom;

/// The format version of the files in the state directory, other than `index.db`, until a secret is removed.
pub(super) const FORMAT_VERSION: u32 = 2;
/// The format version of an archive that has `removals/`.
const REMOVALS_FORMAT_VERSION: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub(super) format: u32,
    machine: String,
    /// The ids that the machine has had since, as when a container is rebuilt. Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    later_machines: Vec<String>,
    pub claude_dir: PathBuf,
    /// The primary directory of each other agent. Like `claude_dir`, it is mirrored as the local host.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_dirs: BTreeMap<Agent, PathBuf>,
    #[serde(default)]
    pub hosts: BTreeMap<String, Host>,
    /// The files in `removals/` whose values have been replaced everywhere. A backup from before one of them
    /// lacks its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub completed_removals: Vec<String>,
}

/// A directory whose content is kept under `hosts/`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub dir: PathBuf,
    /// Whether it is an agent's second directory on this machine, whose sessions are recorded and classified.
    pub this_machine: bool,
    /// Whose directory it is, if `this_machine`. Another machine's is identified by its content.
    #[serde(default, skip_serializing_if = "is_default_agent")]
    pub agent: Agent,
}

fn is_default_agent(agent: &Agent) -> bool {
    *agent == Agent::default()
}

impl Origin {
    pub fn new(machine: String, claude_dir: &Path) -> Self {
        Self { format: FORMAT_VERSION, machine, claude_dir: fs::resolve_path(claude_dir), ..Self::default() }
    }

    pub fn serves_machine(&self, machine: &str) -> bool {
        self.machine == machine || self.later_machines.iter().any(|later| later == machine)
    }

    /// Adds the id `machine` to those that the archive serves. Only the latest ids are kept, since each
    /// container may have a new one.
    pub fn with_machine(mut self, machine: &str) -> Self {
        const MAX_MACHINE_IDS: usize = 64;
        self.later_machines.push(machine.into());
        self.later_machines.drain(..self.later_machines.len().saturating_sub(MAX_MACHINE_IDS));
        self
    }

    /// Raises the format to the one that has removals.
    pub fn enable_removals(&mut self) {
        self.format = REMOVALS_FORMAT_VERSION;
    }

    pub fn has_removals(&self) -> bool {
        self.format == REMOVALS_FORMAT_VERSION
    }

    pub fn has_completed_removals(&self, requests: &[String]) -> bool {
        self.has_removals() && requests.iter().all(|name| self.completed_removals.contains(name))
    }

    pub fn load(state_dir: &Path) -> Result<Option<Self>> {
        let path = state_dir.join(ORIGIN_FILE);
        let to_malformed_error = |error: serde_json::Error| ArchiveError::Malformed {
            path: path.clone(),
            cause: format!(
                "{error}; if it is deleted, `ingest` writes it again, and each host needs its `--from`"
            ),
        };
        let Some(text) = fs::ignore_not_found(fs::read_to_string(&path)).with_path(&path)? else {
            return Ok(None);
        };
        let json: serde_json::Value = serde_json::from_str(strip_bom(&text)).map_err(to_malformed_error)?;
        if json["format"].as_u64() > Some(REMOVALS_FORMAT_VERSION.into()) {
            return Err(ArchiveError::NewerRelease(state_dir.into()));
        }
        serde_json::from_value(json).map_err(to_malformed_error)
    }

    pub fn save(&self, state_dir: &Path) -> Result<()> {
        let path = state_dir.join(ORIGIN_FILE);
        let json = serde_json::to_string_pretty(self).map_err(std::io::Error::from).with_path(&path)?;
        fs::write_atomically(&path, (json + "\n").as_bytes()).with_path(&path)
    }

    /// The directory of `agent` that is mirrored as the local host.
    pub fn get_primary_directory(&self, agent: Agent) -> Option<&Path> {
        if is_default_agent(&agent) {
            Some(&self.claude_dir)
        } else {
            self.other_dirs.get(&agent).map(AsRef::as_ref)
        }
    }

    /// Makes `directory` the primary one of `agent`. No other host reads it from then on.
    pub fn set_primary_directory(&mut self, agent: Agent, directory: &Path) {
        let directory = fs::resolve_path(directory);
        self.hosts.retain(|_, host| host.dir != directory);
        if is_default_agent(&agent) {
            self.claude_dir = directory;
        } else {
            self.other_dirs.insert(agent, directory);
        }
    }

    /// The host name and path of each directory of `agent` on this machine, the primary one first.
    pub fn list_directories(&self, agent: Agent) -> Vec<(&str, &Path)> {
        let mut directories =
            Vec::from_iter(self.get_primary_directory(agent).map(|path| (LOCAL_HOST, path)));
        for (name, host) in &self.hosts {
            if host.this_machine && host.agent == agent {
                directories.push((name, &host.dir));
            }
        }
        directories
    }

    /// Returns the name of the host that mirrors `directory` of `agent`.
    pub fn find_host(&self, agent: Agent, directory: &Path) -> Option<&str> {
        let is_same_directory = |candidate: &Path| {
            candidate == directory || fs::resolve_path(candidate) == fs::resolve_path(directory)
        };
        self.list_directories(agent)
            .into_iter()
            .find(|(_, candidate)| is_same_directory(candidate))
            .map(|(name, _)| name)
    }

    /// Sets the source directory of `host_dir`, which is a host other than the local one.
    pub fn set_host_source(&self, host_dir: &mut HostDir) {
        match self.hosts.get(&host_dir.host) {
            Some(host) if host.this_machine => {
                host_dir.agent_directories = [(host.agent, host.dir.clone())].into()
            }
            Some(host) => host_dir.import_directory = Some(host.dir.clone()),
            None => {}
        }
    }
}

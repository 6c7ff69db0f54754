//! The state directory as a whole: which hosts it holds, and whose it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::binding::Binding;
use super::copy_status::CopyStatus;
use super::host_dir::{HOSTS_DIR, HostDir, INGEST_LOCK, LOCAL_HOST, MIRROR_DIR};
use super::origin::Origin;
use super::removal::{RemovalDirectory, Removals};
use crate::agents::registry::Agent;
use crate::config::ArchiveConfig;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::platform::{fs, process};

pub struct StateDir {
    pub config: ArchiveConfig,
    /// `None` until the first ingest. Change it only with [`Self::set_origin`].
    pub origin: Option<Origin>,
    /// `None` if no secret was removed, and until [`Self::load_removals`] is called.
    pub removals: Option<Arc<Removals>>,
    /// The source directory of each host that is being imported without being saved in `origin`.
    pub one_time_sources: BTreeMap<String, PathBuf>,
    /// Caches [`Self::get_local_directories`], which resolves many paths.
    local_directories: OnceLock<Option<BTreeMap<Agent, PathBuf>>>,
    /// Caches [`Self::has_agent_directory`]. Most users lack most agents, and a command asks often.
    directory_presence: [OnceLock<bool>; Agent::ALL.len()],
}

impl StateDir {
    fn new(config: ArchiveConfig, origin: Option<Origin>) -> Self {
        let (one_time_sources, local_directories, directory_presence) = Default::default();
        Self { config, origin, removals: None, one_time_sources, local_directories, directory_presence }
    }

    pub fn open(config: ArchiveConfig) -> Result<Self> {
        let origin = Origin::load(&config.state_dir)?;
        Ok(Self::new(config, origin))
    }

    /// Like [`open`](Self::open), but treats an unreadable `origin.json` as missing.
    pub fn open_or_unbound(config: &ArchiveConfig) -> Self {
        Self::new(config.clone(), Origin::load(&config.state_dir).ok().flatten())
    }

    /// Replaces `origin`, and discards the cached result of the ownership check.
    pub fn set_origin(&mut self, origin: Option<Origin>) {
        self.origin = origin;
        self.local_directories.take();
        self.directory_presence = Default::default();
    }

    /// Whether the configured directory of `agent` existed when it was first checked since [`Self::set_origin`].
    pub fn has_agent_directory(&self, agent: Agent) -> bool {
        let check_directory = || self.config.get_directory(agent).is_some_and(Path::is_dir);
        *self.directory_presence[agent as usize].get_or_init(check_directory)
    }

    /// Loads the removed secrets, which is needed before a source is read. `is_locked` is whether this process
    /// holds the archive's lock.
    pub fn load_removals(&mut self, is_locked: bool) -> Result<()> {
        self.removals = None;
        let directory = RemovalDirectory::new(self.path());
        if let Some(positions) = directory.read_positions().with_path(&directory.0)? {
            let is_writable = is_locked && self.is_owned();
            self.removals =
                Some(Arc::new(Removals::new(self.path(), self.list_host_dirs(), is_writable, positions)));
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.config.state_dir
    }

    pub fn get_lock_path(&self) -> PathBuf {
        self.path().join(INGEST_LOCK)
    }

    /// Reads from the lock file whether the state directory is a copy.
    pub fn read_copy_status(&self) -> CopyStatus {
        match (CopyStatus::read(&self.get_lock_path()), &self.origin) {
            (CopyStatus::Unmarked, Some(origin)) => origin.interpret_unmarked_lock(),
            (status, _) => status,
        }
    }

    pub fn is_writable(&self) -> bool {
        fs::is_writable(self.path())
    }

    /// Returns the directory of `host`. Its source directories are set only if the archive serves this
    /// machine.
    pub fn get_host_dir(&self, host: &str) -> HostDir {
        let mut host_dir = HostDir::new(&self.config.state_dir, host);
        host_dir.removals = self.removals.clone();
        let Some(local_directories) = self.get_local_directories() else { return host_dir };
        if host == LOCAL_HOST {
            host_dir.agent_directories = local_directories.clone();
        } else if let Some(directory) = self.one_time_sources.get(host) {
            host_dir.import_directory = Some(directory.clone());
        } else if let Some(origin) = &self.origin {
            origin.set_host_source(&mut host_dir);
        }
        host_dir
    }

    /// Returns the agent directories that the local host mirrors, or `None` if the archive does not serve this
    /// machine. Ownership is checked once for each [`Self::set_origin`], which taking the archive's lock calls.
    fn get_local_directories(&self) -> Option<&BTreeMap<Agent, PathBuf>> {
        let find_directories = || {
            if self.describe_ownership_mismatch().is_some() {
                return None;
            }
            let get_entry = |agent| Some((agent, self.get_local_directory(agent)?.into()));
            Some(Agent::ALL.into_iter().filter_map(get_entry).collect())
        };
        self.local_directories.get_or_init(find_directories).as_ref()
    }

    /// Whether the archive serves this machine and the configured directories.
    pub fn is_owned(&self) -> bool {
        self.get_local_directories().is_some()
    }

    /// Returns the directory in which `agent` stores its conversations: the configured one, or if that does
    /// not exist, the primary one.
    pub fn resolve_agent_directory(&self, agent: Agent) -> Result<PathBuf> {
        let primary = self.origin.as_ref().and_then(|origin| origin.other_dirs.get(&agent));
        let has_fallback = primary.is_some_and(|dir| dir.is_dir());
        let configured = self.config.get_directory(agent).filter(|dir| !has_fallback || dir.is_dir());
        let to_unknown_error = || {
            let [option, value] = agent.build_directory_arguments("DIR".as_ref());
            ArchiveError::UnknownAgentDirectory {
                agent: agent.name(),
                option: format!("{} {}", option.display(), value.display()),
            }
        };
        configured.map(Into::into).or(primary.cloned()).ok_or_else(to_unknown_error)
    }

    /// The directories of all agents but the default one, whether or not they exist.
    pub fn list_other_agent_directories(&self) -> BTreeMap<Agent, PathBuf> {
        Agent::iter_non_default()
            .filter_map(|agent| Some((agent, self.resolve_agent_directory(agent).ok()?)))
            .collect()
    }

    /// Lists every host with files here. The local one is last, so that its labels take precedence.
    pub fn list_host_dirs(&self) -> Vec<HostDir> {
        let directories = fs::iter_dir_entries(&self.path().join(HOSTS_DIR));
        self.list_sourced_host_dirs_and(
            directories.filter_map(|directory| directory.file_name().into_string().ok()).collect(),
        )
    }

    /// Like [`Self::list_host_dirs`], without the hosts that have no source directory. There may be thousands of
    /// those.
    pub fn list_sourced_host_dirs(&self) -> Vec<HostDir> {
        self.list_sourced_host_dirs_and(BTreeSet::new())
    }

    fn list_sourced_host_dirs_and(&self, mut hosts: BTreeSet<String>) -> Vec<HostDir> {
        hosts.extend(self.origin.iter().flat_map(|origin| origin.hosts.keys().cloned()));
        hosts.extend(self.one_time_sources.keys().cloned());
        hosts.remove(LOCAL_HOST);
        hosts.iter().map(String::as_str).chain([LOCAL_HOST]).map(|host| self.get_host_dir(host)).collect()
    }

    /// Lists the hosts whose sessions run on this machine, the local one last.
    pub fn list_hosts_on_this_machine(&self) -> Vec<HostDir> {
        self.list_sourced_host_dirs().into_iter().filter(HostDir::is_on_this_machine).collect()
    }

    /// The host that serves the configured Claude Code directory.
    pub fn get_default_host_dir(&self) -> HostDir {
        self.get_agent_host_dir(Agent::default())
    }

    /// Returns the host that serves the directory of `agent`, or else the local host.
    pub fn get_agent_host_dir(&self, agent: Agent) -> HostDir {
        match self.resolve_agent_directory(agent).map(|directory| self.get_binding(agent, &directory)) {
            Ok(Binding::Served(host)) => self.get_host_dir(&host),
            _ => self.get_host_dir(LOCAL_HOST),
        }
    }

    /// Describes why this archive does not serve this machine and the configured directories. `None` if it
    /// does.
    pub fn describe_ownership_mismatch(&self) -> Option<String> {
        let origin = self.origin.as_ref()?;
        if !origin.serves_machine(&process::MACHINE_ID) {
            return Some("this archive was made on another machine".into());
        }
        for (agent, directory) in self.list_configured_directories() {
            let configured = directory.display();
            match (self.get_binding(agent, directory), origin.get_primary_directory(agent)) {
                (Binding::Served(_), _) => {}
                // An agent that is installed later needs no step, if it uses its default directory.
                (Binding::Unbound, None) if is_default_directory(agent, directory) => {}
                (Binding::Conflicting, Some(primary)) => {
                    return Some(format!("this archive serves {}, not {configured}", primary.display()));
                }
                _ => {
                    return Some(format!(
                        "this archive does not serve {configured} until `xa-archive ingest` runs"
                    ));
                }
            }
        }
        None
    }

    /// Fails unless this archive serves this machine and the configured directories.
    pub fn require_ownership(&self) -> Result<()> {
        if self.is_owned() {
            return Ok(());
        }
        match self.describe_ownership_mismatch() {
            Some(reason) => Err(ArchiveError::ForeignArchive(reason)),
            None => Ok(()),
        }
    }

    /// Builds the origin for this machine and the configured directories.
    pub fn build_origin(&self) -> Origin {
        let mut origin = Origin::new(process::MACHINE_ID.clone(), &self.config.claude_dir);
        for (agent, directory) in self.config.agent_directories() {
            origin.set_primary_directory(agent, directory);
        }
        origin
    }

    /// Applies [`Self::require_not_nested`] to every configured directory.
    pub fn require_no_nested_directories(&self) -> Result<()> {
        self.config.agent_directories().try_for_each(|(_, directory)| self.require_not_nested(directory))
    }

    /// Fails if the state directory is inside `source`, or `source` is inside the archive's mirror or hosts.
    pub fn require_not_nested(&self, source: &Path) -> Result<()> {
        let (state, source) = (fs::resolve_path(&self.config.state_dir), fs::resolve_path(source));
        // A listing follows these symlinks.
        let mut followed = Vec::new();
        for entry in fs::iter_dir_entries(&source) {
            for profile in Agent::ALL.map(Agent::profile) {
                let names =
                    profile.allowlist.iter().filter(|name| Path::new(name).starts_with(entry.file_name()));
                followed.extend(names.map(|name| source.join(name)));
                if profile.projects_directory.is_some_and(|name| entry.file_name() == name) {
                    let is_symlink =
                        |project: &DirEntry| project.file_type().is_ok_and(|kind| kind.is_symlink());
                    followed.extend(
                        fs::iter_dir_entries(&entry.path()).filter(is_symlink).map(|project| project.path()),
                    );
                }
            }
        }
        if state.starts_with(&source)
            || followed.iter().any(|directory| state.starts_with(fs::resolve_path(directory)))
            || [MIRROR_DIR, HOSTS_DIR].iter().any(|name| source.starts_with(state.join(name)))
        {
            return Err(ArchiveError::NestedDirectories { archive: state, source_directory: source });
        }
        Ok(())
    }
}

fn is_default_directory(agent: Agent, directory: &Path) -> bool {
    let Some(home) = std::env::home_dir() else { return false };
    fs::resolve_path(&home.join(agent.profile().default_directory)) == fs::resolve_path(directory)
}

//! Changes which machine and directories an archive serves, as recorded in `origin.json`.

use std::path::{Path, PathBuf};

use super::ArchiveWriter;
use super::indexer::IndexUpdater;
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, Result};
use crate::platform::{fs, process};
use crate::storage::binding::Binding;
use crate::storage::host_dir::{HostDir, LOCAL_HOST, is_archive};
use crate::storage::origin::{Host, Origin};
use crate::storage::plan::ArchivedFile;
use crate::storage::source::{MirrorSource, is_source_directory};
use crate::storage::state_dir::StateDir;
use crate::util::relative_path::is_safe_file_name;

impl IndexUpdater<'_> {
    /// Writes `origin.json` on first use, and returns a writer. Fails if the archive serves other
    /// directories.
    pub fn bind_and_get_writer(&mut self) -> Result<ArchiveWriter<'_>> {
        if self.state.origin.is_none() {
            validate_directory_level(&self.state.config.claude_dir)?;
            self.adopt_archive()?;
        }
        self.bind_unbound_directories()?;
        self.require_write_access()
    }

    /// Makes each unbound directory its agent's primary one. Does nothing if the archive serves another
    /// machine or has a conflicting directory.
    fn bind_unbound_directories(&mut self) -> Result<()> {
        let Some(mut origin) = self.state.origin.clone() else { return Ok(()) };
        let has_conflict = !list_conflicting_directories(&self.state).is_empty();
        if has_conflict || !origin.serves_machine(&process::MACHINE_ID) {
            return Ok(());
        }
        for (agent, directory) in self.state.list_configured_directories() {
            if self.state.get_binding(agent, directory) == Binding::Unbound {
                if agent == Agent::default() {
                    validate_directory_level(directory)?;
                }
                self.state.require_not_nested(directory)?;
                origin.set_primary_directory(agent, directory);
            }
        }
        self.save_origin(origin)
    }

    /// Binds the archive to this machine and the configured directories.
    pub fn adopt_archive(&mut self) -> Result<()> {
        let mut origin = self.state.build_origin();
        if let Some(previous) = self.state.origin.clone() {
            // On the same machine, an agent for which no directory is configured keeps its own.
            if previous.serves_machine(&process::MACHINE_ID) {
                origin.other_dirs = previous.other_dirs;
            }
            origin.hosts = previous.hosts;
            for (agent, directory) in self.state.config.agent_directories() {
                origin.set_primary_directory(agent, directory);
            }
        }
        self.save_origin(origin)
    }

    /// Adds or updates a host in `origin.json`. Returns its previous source directory, if that was different.
    pub fn add_host(&mut self, NewHost { name, dir }: NewHost) -> Result<Option<PathBuf>> {
        let mut origin = self.state.origin.clone().unwrap_or_else(|| self.state.build_origin());
        if !origin.serves_machine(&process::MACHINE_ID) {
            self.state.require_ownership()?;
        }
        if let Some(existing) = self.state.find_case_conflict(name) {
            return Err(ArchiveError::HostNameConflict { name: name.into(), existing });
        }
        let mut host = Host { dir: fs::resolve_path(dir), this_machine: false, agent: Agent::default() };
        for agent in Agent::ALL {
            let served_as = origin.find_host(agent, &host.dir);
            if served_as == Some(LOCAL_HOST) {
                return Err(ArchiveError::AlreadyArchived { directory: host.dir, host: LOCAL_HOST.into() });
            }
            // The directory that an agent is using here is this machine's, whatever it is called.
            let is_configured =
                self.state.config.get_directory(agent).is_some_and(|path| fs::resolve_path(path) == host.dir);
            if is_configured || served_as == Some(name) {
                host.this_machine = true;
                host.agent = agent;
            }
        }
        let previous = origin.hosts.insert(name.into(), host.clone());
        self.save_origin(origin)?;
        Ok(previous.map(|previous| previous.dir).filter(|previous| *previous != host.dir))
    }

    /// Removes the source directories of `hosts` from `origin.json`, and keeps their archived files.
    pub fn remove_sources(&mut self, hosts: &[String]) -> Result<()> {
        self.state.require_ownership()?;
        let mut origin = self.state.origin.clone().unwrap_or_default();
        if let Some(host) = hosts.iter().find(|host| !origin.hosts.contains_key(*host)) {
            return Err(ArchiveError::NoSavedSource(host.clone()));
        }
        origin.hosts.retain(|host, _| !hosts.contains(host));
        self.save_origin(origin)
    }

    /// Adds a host for each configured directory that conflicts with the archive's primary one. It needs its
    /// own host, since file names repeat between directories.
    pub fn add_hosts_for_configured_directories(&mut self) -> Result<()> {
        // Adding one host can resolve the next conflict, so the list is made again each time.
        while let Some(mut origin) =
            self.state.origin.clone().filter(|origin| origin.serves_machine(&process::MACHINE_ID))
            && let Some(&(agent, directory)) = list_conflicting_directories(&self.state).first()
        {
            let name = self.state.choose_host_name(agent, directory);
            if origin.hosts.get(&name).is_some_and(|host| host.this_machine) {
                return Err(ArchiveError::AlreadyArchived { directory: directory.into(), host: name });
            }
            origin.hosts.insert(name, Host { dir: fs::resolve_path(directory), this_machine: true, agent });
            self.save_origin(origin)?;
        }
        self.bind_and_get_writer().map(drop)
    }

    /// The archived files of each agent, from the host that serves the agent's configured directory.
    pub fn list_configured_host_files(&self) -> Result<Vec<ArchivedFile>> {
        let mut files = Vec::new();
        for agent in Agent::ALL {
            let host_files = self.index.list_archived_files(&self.state.get_agent_host_dir(agent).host)?;
            files.extend(host_files.into_iter().filter(|archived| archived.path.agent() == agent));
        }
        Ok(files)
    }

    /// Adds this machine's id to those that the archive serves.
    pub fn register_machine(&mut self) -> Result<()> {
        match self.state.origin.clone() {
            Some(origin) if !origin.serves_machine(&process::MACHINE_ID) => {
                self.save_origin(origin.with_machine(&process::MACHINE_ID))
            }
            _ => Ok(()),
        }
    }

    fn save_origin(&mut self, mut origin: Origin) -> Result<()> {
        if self.state.removals.is_some() {
            origin.enable_removals();
        }
        if self.state.origin.as_ref() != Some(&origin) {
            origin.save(self.state.path())?;
        }
        self.state.set_origin(Some(origin));
        Ok(())
    }
}

impl ArchiveWriter<'_> {
    /// Binds the directory of an agent that has none yet, before it is first mirrored.
    pub(crate) fn bind_new_agent_directories(&mut self) -> Result<()> {
        self.bind_unbound_directories()
    }

    /// Applies `edit` to `origin.json`.
    pub(super) fn edit_origin(&mut self, edit: impl FnOnce(&mut Origin)) -> Result<()> {
        let mut origin = self.state.origin.clone().unwrap_or_else(|| self.state.build_origin());
        edit(&mut origin);
        self.save_origin(origin)
    }

    /// Saves `origin.json` in the current format. Must precede writing a copy or a version, which an earlier
    /// release would misread.
    pub(crate) fn upgrade_format(&mut self) -> Result<()> {
        match self.state.origin.as_ref().and_then(Origin::to_current_format) {
            Some(origin) => self.save_origin(origin),
            None => Ok(()),
        }
    }
}

/// A validated name and source directory for a new host.
pub struct NewHost<'a> {
    name: &'a str,
    dir: &'a Path,
}

impl<'a> NewHost<'a> {
    pub fn new(state: &StateDir, name: &'a str, dir: &'a Path) -> Result<Self> {
        validate_host_name(name)?;
        if !dir.is_dir() {
            return Err(ArchiveError::NotADirectory { path: dir.into(), suggestions: Vec::new() });
        }
        state.require_not_nested(dir)?;
        validate_directory_level(dir)?;
        // A directory of this machine's may not have been used yet.
        let is_configured =
            state.config.agent_directories().any(|(_, path)| fs::resolve_path(path) == fs::resolve_path(dir));
        let saved = state.origin.as_ref().and_then(|origin| origin.hosts.get(name));
        if !is_configured
            && saved.is_none_or(|host| host.dir != fs::resolve_path(dir))
            && !is_source_directory(dir)
        {
            let host_dir = HostDir { import_directory: Some(dir.into()), ..HostDir::default() };
            MirrorSource::from_host_dir(&host_dir).map_or(Ok(()), |source| source.require_content(name))?;
        }
        Ok(Self { name, dir })
    }
}

pub fn validate_host_name(name: &str) -> Result<()> {
    if !is_safe_file_name(name) || name == LOCAL_HOST || name.starts_with('.') {
        return Err(ArchiveError::InvalidHostName(name.into()));
    }
    Ok(())
}

/// Whether this is a new machine on which the archive's own hooks run, as in a rebuilt container.
pub fn has_hooks_on_new_machine(state: &StateDir) -> bool {
    let Some(origin) = state.origin.as_ref().filter(|origin| !origin.serves_machine(&process::MACHINE_ID))
    else {
        return false;
    };
    let mut configured = state.list_configured_directories().into_iter();
    configured.any(|(agent, directory)| {
        origin.find_host(agent, directory).is_some() && state.has_hooks_in(agent, directory)
    })
}

/// Whether the directories that the archive does not serve have its hooks. Earlier releases installed hooks
/// in a second directory without adding a host for it.
pub fn has_hooks_in_unserved_directories(state: &StateDir) -> bool {
    let conflicting = list_conflicting_directories(state);
    !conflicting.is_empty()
        && conflicting.into_iter().all(|(agent, directory)| state.has_hooks_in(agent, directory))
}

fn list_conflicting_directories(state: &StateDir) -> Vec<(Agent, &Path)> {
    let mut directories = state.list_configured_directories();
    directories.retain(|(agent, directory)| state.get_binding(*agent, directory) == Binding::Conflicting);
    directories
}

/// Fails if `dir` is one level below or above an agent directory or archive. Users often pass `projects/` or
/// a home directory, in which nothing would be found.
pub(super) fn validate_directory_level(dir: &Path) -> Result<()> {
    let has_entry = |name: &str| dir.join(name).exists();
    let mut projects_directories =
        Agent::ALL.into_iter().filter_map(|agent| agent.profile().projects_directory);
    if projects_directories.clone().any(has_entry) || is_archive(dir) {
        return Ok(());
    }
    if projects_directories.any(|name| dir.ends_with(name)) {
        return Err(ArchiveError::WrongDirectoryLevel {
            given: dir.into(),
            expected: fs::get_parent_dir(dir).into(),
        });
    }
    let mut directory_names =
        [".xa"].into_iter().chain(Agent::ALL.map(|agent| agent.profile().default_directory));
    let Some(child_name) = directory_names.find(|name| has_entry(name)) else { return Ok(()) };
    Err(ArchiveError::WrongDirectoryLevel { given: dir.into(), expected: dir.join(child_name) })
}

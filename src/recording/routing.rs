//! Determines the agent, directory and host of a hook call or a `run`.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::agents::hook_call::Payload;
use crate::agents::registry::Agent;
use crate::config::ArchiveConfig;
use crate::platform::process::ProcessInfo;
use crate::platform::{fs, process};
use crate::storage::binding::Binding;
use crate::storage::host_dir::{HostDir, LOCAL_HOST};
use crate::storage::state_dir::StateDir;
use crate::util::relative_path::RelPath;

/// Where a session is recorded.
pub struct Route {
    pub agent: Agent,
    pub directory: PathBuf,
    pub host_dir: HostDir,
    /// For the ingest that follows. It names `directory`, and nothing else from the session's environment.
    pub config: ArchiveConfig,
}

impl Route {
    /// Routes a hook call by its transcript's path, or if it has none to `fallback_agent`. Returns `None` for a
    /// call that is to be ignored.
    pub fn for_hook(
        config: &ArchiveConfig,
        payload: &Payload,
        fallback_agent: Option<Agent>,
    ) -> Option<Self> {
        let state = StateDir::open_or_unbound(config);
        // A relative path does not identify a directory.
        if let Some(transcript) = payload.get_transcript_path().filter(|path| path.is_absolute()) {
            return Self::for_transcript(&state, &resolve_parent_components(&transcript));
        }
        if payload.is_from_unsupported_agent() {
            return None;
        }
        let find_caller =
            || Agent::iter_non_default().find(|agent| agent.process().find_hook_caller().is_some());
        Self::for_agent(&state, fallback_agent.or_else(find_caller).unwrap_or_default())
    }

    /// Routes a `run` of `command`. A script goes to a second directory if one is configured.
    pub fn for_command(config: &ArchiveConfig, command: &[OsString]) -> Self {
        let state = StateDir::open_or_unbound(config);
        let argv = command.iter().map(|word| word.to_string_lossy().into()).collect();
        let route = match Agent::from_process(&ProcessInfo { argv, ..ProcessInfo::default() }) {
            Some(agent) => Self::for_agent(&state, agent),
            None => {
                let mut routes = Agent::ALL.into_iter().filter_map(|agent| Self::for_agent(&state, agent));
                routes.find(|route| route.host_dir.host != LOCAL_HOST)
            }
        };
        route.unwrap_or_else(|| {
            let directory = state.get_local_directory(Agent::default()).unwrap_or(&config.claude_dir);
            Self::new(&state, Agent::default(), directory, LOCAL_HOST)
        })
    }

    /// Returns the mirror path of a `transcript` in this route's directory.
    pub fn get_mirror_path(&self, transcript: &Path) -> Option<RelPath> {
        let relative =
            find_relative_path(self.agent, &self.directory, &resolve_parent_components(transcript))?;
        let path = relative.iter().fold(RelPath::from(""), |path, name| path.join_name(name));
        Some(self.agent.to_mirror_path(path.as_str()))
    }

    /// Routes to the configured directory of `agent`.
    pub fn for_agent(state: &StateDir, agent: Agent) -> Option<Self> {
        Self::for_directory(state, agent, &state.resolve_agent_directory(agent).ok()?)
    }

    /// Routes to the agent directory that contains `transcript`.
    fn for_transcript(state: &StateDir, transcript: &Path) -> Option<Self> {
        // The configured directories come first, since two may share their transcripts through a symlink.
        let mut candidates: Vec<(Agent, &Path)> = state.config.agent_directories().collect();
        if let Some(origin) = &state.origin {
            for agent in Agent::ALL {
                candidates.extend(origin.list_directories(agent).into_iter().map(|(_, path)| (agent, path)));
            }
        }
        for (agent, directory) in candidates {
            if find_relative_path(agent, directory, transcript).is_some()
                && let Some(route) = Self::for_directory(state, agent, directory)
            {
                return Some(route);
            }
        }
        // A hook of an earlier release may not name the directory that it is installed in.
        for directory in transcript.ancestors().skip(1) {
            for agent in Agent::ALL {
                let mut names = agent.profile().transcript_directories.iter();
                if names.any(|name| transcript.starts_with(directory.join(name)))
                    && state.has_hooks_in(agent, directory)
                {
                    return Self::for_directory(state, agent, directory);
                }
            }
        }
        None
    }

    /// Routes to `directory`. Returns `None` unless it is archived, or will be once the next hook's ingest has
    /// run.
    fn for_directory(state: &StateDir, agent: Agent, directory: &Path) -> Option<Self> {
        let is_our_machine =
            state.origin.as_ref().is_some_and(|origin| origin.serves_machine(&process::MACHINE_ID));
        let host = match state.get_binding(agent, directory) {
            Binding::Served(host) => host,
            Binding::Unbound => LOCAL_HOST.into(),
            Binding::Conflicting if !state.has_hooks_in(agent, directory) => return None,
            Binding::Conflicting if is_our_machine => state.choose_host_name(agent, directory),
            // The ingest fails, and reports that the archive has to be adopted.
            Binding::Conflicting => LOCAL_HOST.into(),
        };
        Some(Self::new(state, agent, directory, &host))
    }

    fn new(state: &StateDir, agent: Agent, directory: &Path, host: &str) -> Self {
        let claude_dir = state.origin.as_ref().map_or(&state.config.claude_dir, |origin| &origin.claude_dir);
        let mut config = ArchiveConfig::new(claude_dir, state.path());
        config.set_directory(agent, directory.into());
        Self { agent, directory: directory.into(), host_dir: HostDir::new(state.path(), host), config }
    }
}

/// Returns `transcript` relative to `directory`, if it is in one of the transcript directories of `agent`. Either
/// path may lead through symlinks, and `transcript` need not exist.
fn find_relative_path(agent: Agent, directory: &Path, transcript: &Path) -> Option<PathBuf> {
    // The file itself may be a symlink, and still belongs where it is named.
    let resolved_transcript = fs::resolve_path(transcript.parent()?).join(transcript.file_name()?);
    for name in agent.profile().transcript_directories {
        let root = fs::resolve_path(&directory.join(name));
        if let Ok(rest) = resolved_transcript.strip_prefix(&root) {
            return Some(Path::new(name).join(rest));
        }
        // A project directory may be a symlink that leads out of `root`.
        for entry in fs::iter_dir_entries(&root) {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && let Ok(rest) = resolved_transcript.strip_prefix(fs::resolve_path(&entry.path()))
            {
                return Some(Path::new(name).join(entry.file_name()).join(rest));
            }
        }
    }
    None
}

/// Applies each `..` in `path`, also after a name that does not exist.
fn resolve_parent_components(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            result = fs::resolve_path(&result);
            result.pop();
        } else {
            result.push(component);
        }
    }
    result
}

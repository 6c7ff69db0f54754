//! The directories of the archive and of each agent.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use crate::agents::registry::Agent;
use crate::error::{ArchiveError, Result};
use crate::platform::fs;

/// The directories that an [`Archive`](crate::Archive) works with.
#[derive(Clone, Debug)]
pub struct ArchiveConfig {
    /// Claude Code's directory, usually `~/.claude`.
    pub claude_dir: PathBuf,
    /// Codex's directory, usually `~/.codex`. With `None`, it is the one that the archive is bound to, if any.
    pub codex_dir: Option<PathBuf>,
    /// The directory of each further agent.
    pub other_directories: BTreeMap<Agent, PathBuf>,
    /// The archive, usually `~/.xa`.
    pub state_dir: PathBuf,
    /// The expected working directory of conversations. It is only a hint that speeds up finding a
    /// transcript.
    pub cwd: Option<PathBuf>,
}

impl ArchiveConfig {
    pub fn new(claude_dir: impl Into<PathBuf>, state_dir: impl Into<PathBuf>) -> Self {
        Self {
            claude_dir: claude_dir.into(),
            codex_dir: None,
            other_directories: BTreeMap::new(),
            state_dir: state_dir.into(),
            cwd: None,
        }
    }

    /// Returns the configured directory of `agent`.
    pub fn get_directory(&self, agent: Agent) -> Option<&Path> {
        if agent == Agent::Claude {
            Some(&self.claude_dir)
        } else if agent == Agent::Codex {
            self.codex_dir.as_deref()
        } else {
            self.other_directories.get(&agent).map(AsRef::as_ref)
        }
    }

    /// Sets the directory of `agent`.
    pub fn set_directory(&mut self, agent: Agent, directory: PathBuf) {
        if agent == Agent::Claude {
            self.claude_dir = directory;
        } else if agent == Agent::Codex {
            self.codex_dir = Some(directory);
        } else {
            self.other_directories.insert(agent, directory);
        }
    }

    /// Every agent's configured directory.
    pub fn agent_directories(&self) -> impl Iterator<Item = (Agent, &Path)> {
        Agent::ALL.into_iter().filter_map(|agent| Some((agent, self.get_directory(agent)?)))
    }

    /// The directories in which a change should trigger an ingest, each with whether to watch it recursively.
    pub fn watched_directories(&self) -> impl Iterator<Item = (PathBuf, bool)> {
        let agent_paths = self.agent_directories().flat_map(|(agent, directory)| {
            agent
                .profile()
                .watched_directories
                .iter()
                .map(|(name, is_recursive)| (directory.join(name), *is_recursive))
        });
        agent_paths.chain([(self.state_dir.clone(), false)])
    }

    /// Whether the archive exists and cannot be written to, as on a backup disk.
    pub fn is_read_only(&self) -> bool {
        self.state_dir.exists() && !fs::is_writable(&self.state_dir)
    }

    /// Defaults each `None` argument from `XA_CLAUDE_HOME`, `XA_STATE_DIR` and each agent's own variable, or
    /// else from the home directory. With `claude_dir` or `XA_CLAUDE_HOME`, no other agent gets its default
    /// directory, so a script that names one directory archives only that.
    pub fn from_env(claude_dir: Option<PathBuf>, state_dir: Option<PathBuf>) -> Result<Self> {
        let get_variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let get_default = |agent: Agent| Path::new("~").join(agent.profile().default_directory);
        let claude_dir = claude_dir.or(get_variable("XA_CLAUDE_HOME"));
        let uses_defaults = claude_dir.is_none();
        let claude_dir = claude_dir.or(get_variable(Agent::Claude.profile().directory_variable));
        let state_dir = state_dir.or(get_variable("XA_STATE_DIR")).unwrap_or("~/.xa".into());
        let mut config = Self::new(
            expand_path(claude_dir.unwrap_or(get_default(Agent::Claude)))?,
            expand_path(state_dir)?,
        );
        for agent in Agent::iter_non_default() {
            let name = agent.profile().name_below_variable;
            match get_variable(agent.profile().directory_variable) {
                Some(directory) if name.is_none() => config.set_directory(agent, expand_path(directory)?),
                parent if uses_defaults => {
                    let directory =
                        parent.zip(name).map_or(get_default(agent), |(parent, name)| parent.join(name));
                    if let Ok(directory) = expand_path(directory) {
                        config.set_directory(agent, directory);
                    }
                }
                _ => {}
            }
        }
        Ok(config)
    }

    /// Sets Codex's directory, unless `codex_dir` is `None`.
    pub fn with_codex_dir(self, codex_dir: Option<PathBuf>) -> Result<Self> {
        Ok(Self { codex_dir: codex_dir.map(expand_path).transpose()?.or(self.codex_dir), ..self })
    }
}

/// Makes `path` absolute and expands a leading `~`, which a service file or a quoted argument leaves
/// unexpanded.
pub(crate) fn expand_path(path: PathBuf) -> Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(std::path::absolute(&path).unwrap_or(path)) };
    Ok(env::home_dir().ok_or(ArchiveError::NoHomeDirectory)?.join(rest))
}

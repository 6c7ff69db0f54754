//! Finds transcripts in the directories of several agents.

use std::path::{Path, PathBuf};

use super::registry::Agent;
use super::traits::TranscriptLocator;

/// Lists each directory at most once, so it does not see a transcript that is created later.
#[derive(Default)]
pub struct Locator(Vec<(Agent, Box<dyn TranscriptLocator>)>);

impl Locator {
    /// Searches each agent's own directory.
    pub fn new<'a>(directories: impl IntoIterator<Item = (Agent, &'a Path)>) -> Self {
        let create =
            |(agent, root): (Agent, &Path)| Some((agent, agent.storage().create_locator(root, false)?));
        Self(directories.into_iter().filter_map(create).collect())
    }

    /// Searches the copies in `mirror`.
    pub fn for_mirror(mirror: &Path) -> Self {
        let create = |agent: Agent| {
            Some((agent, agent.storage().create_locator(&mirror.join(agent.profile().mirror_prefix), true)?))
        };
        Self(Agent::ALL.into_iter().filter_map(create).collect())
    }

    /// `cwd` is the conversation's working directory, if known. It only avoids a directory scan.
    pub fn find_transcript(&self, conversation_id: &str, cwd: Option<&str>) -> Option<(Agent, PathBuf)> {
        self.0
            .iter()
            .find_map(|(agent, locator)| Some((*agent, locator.find_transcript(conversation_id, cwd)?)))
    }
}

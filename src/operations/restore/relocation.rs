//! Decides which path in an agent's directory each archived file is restored to.
//!
//! An agent's picker lists one project directory, which is named after the cwd. So a conversation from under
//! another home is restored to the project directory of the same path under this one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::target::{Slot, is_transcript};
use crate::agents::journal;
use crate::agents::locator::Locator;
use crate::agents::registry::Agent;
use crate::agents::traits::{ProjectDirectory, ProjectRegistry};
use crate::error::Result;
use crate::index::conversations::ConversationRow;
use crate::platform::fs;
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;
use crate::views::Reader;

/// Maps the archived files of one agent to paths in its directory.
pub struct TargetMapper<'a> {
    root: &'a Path,
    locator: Locator,
    examined_projects: HashSet<String>,
    /// The name on this machine of each project directory that was named under another home.
    renamed_projects: HashMap<String, String>,
    registry: Option<Box<dyn ProjectRegistry>>,
    /// The directory that `registry` has reserved for each conversation.
    project_by_conversation: HashMap<String, ProjectDirectory>,
}

impl<'a> TargetMapper<'a> {
    pub fn new(agent: Agent, root: &'a Path) -> Self {
        let locator = Locator::new([(agent, root)]);
        Self {
            root,
            locator,
            examined_projects: HashSet::new(),
            renamed_projects: HashMap::new(),
            registry: agent.restorer().load_project_registry(root),
            project_by_conversation: HashMap::new(),
        }
    }

    /// Finds the name on this machine of the project directory of `conversation`. A `root` that is not the
    /// agent's configured directory gets the files under their original names. `requested_cwd` is where the user
    /// resumes it.
    pub fn add_project(
        &mut self,
        reader: &Reader,
        conversation: &ConversationRow,
        requested_cwd: Option<&Path>,
    ) -> Result<()> {
        let Some((project, _)) = conversation.path.as_ref().and_then(|path| path.split_project()) else {
            return Ok(());
        };
        if reader.config().get_directory(conversation.agent) != Some(self.root) {
            return Ok(());
        }
        if let Some(registry) = &mut self.registry {
            let found_cwd = reader.find_working_directory(conversation)?.map(|found| found.directory);
            if let Some(cwd) = requested_cwd.or(found_cwd.as_deref()) {
                let reserved = registry.reserve_project(&fs::resolve_path(cwd).to_string_lossy(), project);
                self.project_by_conversation.insert(conversation.id.clone(), reserved);
            }
        } else if self.examined_projects.insert(project.into())
            && let Some([old_name, new_name]) = reader.map_project_to_local_home(conversation)?
        {
            self.renamed_projects.insert(old_name, new_name);
        }
        Ok(())
    }

    /// Groups `files`, which come oldest first, by their target. An agent cannot resume a conversation that is
    /// in two project directories, so all go to one. The transcript is last, so that an interrupted restore
    /// leaves no resumable conversation that lacks files.
    pub fn group_by_target(&self, files: Vec<ArchivedFile>, conversation_id: &str) -> Vec<Slot> {
        let reserved_project = self.project_by_conversation.get(conversation_id);
        let existing_project = match self.registry {
            Some(_) => reserved_project.map(|project| project.name.clone()),
            None => self.find_existing_project(conversation_id),
        };
        let in_projects = files.iter().filter(|archived| archived.path.split_project().is_some());
        let latest_path = in_projects
            .max_by_key(|archived| is_transcript(&archived.path))
            .map(|archived| archived.path.clone());
        let latest_project =
            latest_path.as_ref().and_then(RelPath::split_project).filter(|_| !conversation_id.is_empty());
        let move_to_project = |path: &RelPath| {
            let (project, _) = latest_project.or(path.split_project())?;
            let chosen = existing_project.as_ref().or(self.renamed_projects.get(project));
            path.with_project(chosen.map_or(project, String::as_str))
        };
        let mut groups: BTreeMap<_, Vec<ArchivedFile>> = BTreeMap::new();
        for archived in files {
            let path = &archived.path;
            let target =
                path.get_target_path(self.root).or_else(|| move_to_project(path)).unwrap_or(path.clone());
            groups.entry((is_transcript(path), target)).or_default().push(archived);
        }
        let mut slots: Vec<_> =
            groups.into_iter().map(|((_, target), copies)| Slot::new(target, copies)).collect();
        for slot in &mut slots {
            slot.marker_content = reserved_project.and_then(|project| project.marker_content.clone());
        }
        // A database needs a conversation before its subagents.
        if slots.iter().any(|slot| journal::get_database(&slot.target).is_some()) {
            slots.reverse();
        }
        slots
    }

    /// The name of the project directory in which the agent already has the conversation.
    fn find_existing_project(&self, conversation_id: &str) -> Option<String> {
        let (_, transcript) = self.locator.find_transcript(conversation_id, None)?;
        Some(RelPath::from("").join_name(transcript.parent()?.file_name()?).0)
    }
}

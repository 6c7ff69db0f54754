//! Which conversations use each long paste. Only prompt history records this.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use crate::agents::registry::Agent;
use crate::model::entry::HistoryEntry;
use crate::platform::jsonl::iter_records_with;
use crate::util::relative_path::RelPath;
use crate::util::time::to_millisecond_key;

/// The conversation or prompt that refers to a paste.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PasteReference {
    Conversation(String),
    /// The time, in milliseconds, of a line that names no conversation.
    Prompt(i64),
}

/// The references to each paste file.
#[derive(Debug, Default)]
pub struct Pastes(BTreeMap<RelPath, BTreeSet<PasteReference>>);

impl Pastes {
    /// The mirror's paths for the prompt histories that can refer to pastes.
    pub fn list_histories() -> Vec<RelPath> {
        let agents = Agent::ALL.into_iter().filter(|agent| agent.storage().attachments().is_some());
        agents.flat_map(Agent::iter_history_paths).collect()
    }

    /// Adds the paste references in `history`, a prompt history of `agent`.
    pub fn add_history(&mut self, agent: Agent, history: impl Read) -> io::Result<()> {
        for line in iter_records_with(agent.create_line_parser(), history) {
            let HistoryEntry { entry, pastes } = line?;
            let reference = match entry.session_id {
                Some(id) => PasteReference::Conversation(id),
                None => PasteReference::Prompt(to_millisecond_key(entry.ts)),
            };
            for paste in pastes {
                self.0.entry(paste).or_default().insert(reference.clone());
            }
        }
        Ok(())
    }

    pub fn iter_references(&self, paste: &RelPath) -> impl Iterator<Item = &PasteReference> {
        self.0.get(paste).into_iter().flatten()
    }

    /// Lists the pastes with a reference that matches `is_selected`, each with whether it has other
    /// references.
    pub fn find_referenced(&self, is_selected: impl Fn(&PasteReference) -> bool) -> Vec<(RelPath, bool)> {
        let selected = self.0.iter().filter(|(_, references)| references.iter().any(&is_selected));
        selected.map(|(paste, references)| (paste.clone(), !references.iter().all(&is_selected))).collect()
    }
}

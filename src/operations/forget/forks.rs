//! Finds the forks whose earlier history is stored only in their parent's transcript.

use std::collections::HashSet;

use crate::error::{ArchiveError, Result};
use crate::index::Index;

/// Lists the forks that depend on any of `conversations`, directly or transitively.
pub fn list_dependent_forks(index: &Index, host: &str, conversations: &[String]) -> Result<Vec<String>> {
    let mut queue = conversations.to_vec();
    let mut next_index = 0;
    let mut visited: HashSet<String> = queue.iter().cloned().collect();
    while let Some(parent) = queue.get(next_index) {
        for fork in index.list_dependent_forks(host, parent)? {
            if visited.insert(fork.clone()) {
                queue.push(fork);
            }
        }
        next_index += 1;
    }
    Ok(queue.split_off(conversations.len()))
}

pub fn require_no_dependent_forks(index: &Index, host: &str, conversations: &[String]) -> Result<()> {
    let forks = list_dependent_forks(index, host, conversations)?;
    if forks.is_empty() {
        return Ok(());
    }
    Err(ArchiveError::HasDependentForks(forks))
}

//! Changes to a conversation's working directory, task list and history.

/// A change of the agent's working directory. A `cd` in a shell tool does not count.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct DirectoryChange {
    pub to: String,
    /// The previous working directory, if the new one is a Git worktree of it.
    pub worktree_of: Option<String>,
}

/// A change to one item of a task list that the agent updates incrementally.
pub enum TaskChange<'a> {
    Added { id: &'a str, text: &'a str },
    TextChanged { id: &'a str, text: &'a str },
    Closed { id: &'a str },
}

/// The removal of a conversation's latest turns from the model's history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rewind {
    /// Removes this many prompts, and everything after them.
    Prompts(usize),
    /// Removes the entry with this ordinal, and all later ones.
    ToOrdinal(i64),
}

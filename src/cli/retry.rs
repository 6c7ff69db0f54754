//! Recovers a subcommand, an MCP call or a watcher from a damaged index. The index is only a cache, so it is
//! discarded and the operation is retried.

use std::io::{self, Write};

use crate::error::ArchiveError;
use crate::output::export::OutputError;
use anyhow::Result;

/// Runs `attempt`. If it fails because the index is damaged, runs `discard` and then `attempt` once more.
pub fn retry_if_index_damaged<S, T>(
    state: &mut S,
    mut attempt: impl FnMut(&mut S) -> Result<T>,
    discard: impl FnOnce(&mut S) -> Result<()>,
) -> Result<T> {
    match attempt(state) {
        Err(error) if is_damaged_index(&error) => {
            super::context::warn("index.db was damaged, and is being rebuilt");
            discard(state)?;
            attempt(state)
        }
        result => result,
    }
}

fn is_damaged_index(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(OutputError::Archive(error)) => error.is_corrupt_index(),
        _ => error.downcast_ref().is_some_and(ArchiveError::is_corrupt_index),
    }
}

/// Standard output that tracks whether it has been written to, after which a subcommand cannot be retried.
#[derive(Default)]
pub struct TrackedStdout {
    pub has_written: bool,
}

impl Write for TrackedStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_written = true;
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

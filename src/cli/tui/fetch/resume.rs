//! Checks that a conversation can be resumed, before the browser closes.

use std::path::PathBuf;

use crate::archive::Archive;
use crate::error::{ArchiveError, Result};
use crate::index::selector::Target;
use crate::operations::restore::resume::ResumeOptions;

/// The conversation to resume, and the directory to start in if it is not the conversation's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub target: Target,
    pub directory: Option<PathBuf>,
}

/// Why a conversation cannot be resumed.
pub struct Refusal {
    pub reason: String,
    /// Whether another directory would help.
    pub needs_directory: bool,
}

/// Returns why `selection` cannot be resumed, if it cannot. A fresh start needs only a directory.
pub fn check_resume(archive: &mut Archive, selection: &Selection, is_fresh: bool) -> Result<Option<Refusal>> {
    let Selection { target, directory } = selection;
    let result = if is_fresh {
        let conversation = archive.resolve_conversation(target);
        conversation.and_then(|row| archive.choose_resume_directory(&row, directory.as_deref())).map(drop)
    } else {
        archive
            .prepare_resume_with(target, &ResumeOptions { directory: directory.clone(), dry_run: true })
            .map(drop)
    };
    let (reason, needs_directory) = match result {
        Ok(()) => return Ok(None),
        Err(error) if error.is_corrupt_index() => return Err(error),
        Err(ArchiveError::MissingWorkingDirectory { path, suggestions }) => {
            let hint = if suggestions.is_empty() {
                String::new()
            } else {
                format!("; similar: {}", suggestions.join(", "))
            };
            (format!("its directory {} is missing{hint}", path.display()), true)
        }
        Err(ArchiveError::UnknownWorkingDirectory) => ("its directory is not recorded".into(), true),
        Err(error) => (error.to_string(), matches!(error, ArchiveError::NotADirectory { .. })),
    };
    Ok(Some(Refusal { reason, needs_directory }))
}

//! Collects read errors, so that one damaged file is reported and does not fail the whole operation.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::ArchiveError;

/// Collects the archived files that could not be read, or that do not match their hashes. Clones share one collection.
#[derive(Clone, Debug, Default)]
pub struct UnreadableFiles(Arc<Mutex<BTreeMap<String, ArchiveError>>>);

impl UnreadableFiles {
    /// Removes and returns the recorded errors, one for each file.
    pub fn take_errors(&self) -> Vec<ArchiveError> {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner)).into_values().collect()
    }

    /// Records `error`, and returns the placeholder to show instead of the file's text.
    pub(super) fn record_error(&self, error: ArchiveError) -> String {
        let placeholder = format!("[unreadable; run `xa-archive check`: {error}]");
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(get_error_key(&error)).or_insert(error);
        placeholder
    }
}

/// The key by which errors are deduplicated: the path of an I/O error, or else the message.
pub(super) fn get_error_key(error: &ArchiveError) -> String {
    match error {
        ArchiveError::Io { path, .. } => path.display().to_string(),
        other => other.to_string(),
    }
}

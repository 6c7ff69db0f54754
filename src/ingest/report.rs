//! What an ingest did.

use serde::Serialize;

use crate::storage::listing::Failure;
use crate::storage::mirror::MirrorReport;

/// What an ingest did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct IngestReport {
    /// Lines of the log that were read.
    pub events: u64,
    pub mirror: MirrorReport,
    /// Files whose new bytes were indexed.
    pub indexed: usize,
    /// Sessions that were found to have ended, or were classified again.
    pub verdicts: usize,
    /// New rows in `problems`.
    pub problems: usize,
    /// Messages for the user, such as why no session was marked as ended.
    pub notes: Vec<String>,
}

impl IngestReport {
    /// Adds those of `failed` that the report does not have yet.
    pub(crate) fn add_failures(&mut self, mut failed: Vec<Failure>) {
        failed.retain(|failure| !self.mirror.failed.contains(failure));
        self.mirror.failed.extend(failed);
    }

    pub(crate) fn with_note(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }
}

//! `queue/`: the requests that hooks have made for the next ingest, as empty files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{IoResultExt, Result};
use crate::platform::fs;
use crate::util::relative_path::is_safe_file_name;

/// The longest delay between a hook call and the agent's write to the transcript.
pub const TRANSCRIPT_WRITE_DELAY: Duration = Duration::from_millis(300);
/// No conversation has this name.
const FULL_INGEST_FILE: &str = "@all";

#[derive(Clone, Copy)]
pub enum IngestRequest<'a> {
    /// Mirror what a turn has added to the conversation with this id.
    Turn(&'a str),
    /// Run a full ingest.
    FullIngest,
}

pub struct IngestQueue(PathBuf);

impl IngestQueue {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("queue"))
    }

    pub fn add_request(&self, request: IngestRequest) -> Result<()> {
        let path = self.0.join(match request {
            IngestRequest::Turn(conversation) if is_safe_file_name(conversation) => conversation,
            _ => FULL_INGEST_FILE,
        });
        fs::open_to_append(&path)
            .and_then(|file| file.set_modified(std::time::SystemTime::now()))
            .with_path(&path)
    }

    pub fn has_full_ingest_request(&self) -> bool {
        self.0.join(FULL_INGEST_FILE).exists()
    }

    /// Removes the request for a full ingest, and returns whether there was one. The caller must then run it.
    pub fn take_full_ingest_request(&self) -> bool {
        std::fs::remove_file(self.0.join(FULL_INGEST_FILE)).is_ok()
    }

    /// Dequeues the ids of the conversations that have had a turn. A request newer than
    /// `TRANSCRIPT_WRITE_DELAY` is returned, but also stays queued for the next ingest.
    pub fn take_turn_requests(&self) -> Vec<String> {
        let dequeue = |entry: std::fs::DirEntry| {
            let conversation = entry.file_name().into_string().ok().filter(|name| is_safe_file_name(name))?;
            let age = entry.metadata().and_then(|metadata| metadata.modified()).ok()?.elapsed();
            if !age.is_ok_and(|age| age < TRANSCRIPT_WRITE_DELAY) {
                let _ = std::fs::remove_file(entry.path());
            }
            Some(conversation)
        };
        fs::iter_dir_entries(&self.0).filter_map(dequeue).collect()
    }
}

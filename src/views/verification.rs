//! Checks archived files against their hashes, for output that does not come from reading them whole.
//!
//! The index may have been built from a damaged file, so its text is only as reliable as that file.

use std::io::{self, Read};
use std::path::PathBuf;

use rayon::prelude::*;

use super::Reader;
use super::unreadable::UnreadableFiles;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::query::{Query, SessionRow};
use crate::storage::host_dir::{HostDir, get_relative_pane_path};
use crate::storage::mirror::is_intact_compressed_copy;
use crate::storage::plan::ArchivedFile;
use crate::storage::states::load_states;
use crate::util::relative_path::RelPath;

impl Reader {
    /// Hashes the source files of the sessions matching `query`. Records damage in [`UnreadableFiles`].
    pub(crate) fn verify_sessions(&self, query: &Query) -> Result<()> {
        self.verify_files(&self.index.list_source_files(query)?);
        Ok(())
    }

    /// Hashes the source files of the conversations of session `row`. Records damage in [`UnreadableFiles`].
    pub(crate) fn verify_session(&self, row: &SessionRow) -> Result<()> {
        for id in self.load_session(row)?.list_conversations() {
            if let Some(conversation) = self.index.find_conversation(&row.host, &id)? {
                self.verify_conversation(conversation.conversation_key)?;
            }
        }
        Ok(())
    }

    pub(super) fn verify_conversation(&self, conversation_key: i64) -> Result<()> {
        self.verify_files(&self.index.list_conversation_source_files(conversation_key)?);
        Ok(())
    }

    /// Hashes the pane log of session `row` if the manifest has it, as for another host. Records damage in
    /// [`UnreadableFiles`].
    pub(crate) fn verify_pane(&self, row: &SessionRow) -> Result<()> {
        self.verify_path(&row.host, &get_relative_pane_path(&row.record.id))
    }

    pub(super) fn verify_path(&self, host: &str, path: &RelPath) -> Result<()> {
        if let Some(archived) = self.index.find_archived_file(host, path)? {
            self.unreadable.verify_file(&HostDir::new(self.state.path(), host), &archived);
        }
        Ok(())
    }

    fn verify_files(&self, files: &[(String, ArchivedFile)]) {
        let (state_dir, unreadable) = (self.state.path(), &self.unreadable);
        files.par_iter().for_each(|(host, archived)| {
            unreadable.verify_file(&HostDir::new(state_dir, host), archived);
        });
    }
}

impl UnreadableFiles {
    /// Hashes every version of `archived`. On a mismatch, records the error and returns the placeholder text.
    pub(super) fn verify_file(&self, host_dir: &HostDir, archived: &ArchivedFile) -> Option<String> {
        let verify_versions = || {
            if is_intact_compressed_copy(host_dir, archived).unwrap_or(false) {
                return Ok(());
            }
            for version in load_states(host_dir, std::slice::from_ref(archived))? {
                io::copy(&mut version.read_verified().with_path(&version.path)?, &mut io::sink())
                    .with_path(&version.path)?;
            }
            Ok(())
        };
        verify_versions().err().map(|error| self.record_error(error))
    }
}

/// Reads `source`, and records its error instead of returning it. If it is dropped early, it reads the rest,
/// since a hash mismatch is detected only at the end.
pub(super) struct ErrorRecordingReader {
    source: Option<Box<dyn Read + Send>>,
    path: PathBuf,
    unreadable: UnreadableFiles,
}

impl ErrorRecordingReader {
    pub fn new(source: Box<dyn Read + Send>, path: PathBuf, unreadable: UnreadableFiles) -> Self {
        Self { source: Some(source), path, unreadable }
    }
}

impl Read for ErrorRecordingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(source) = &mut self.source else { return Ok(0) };
        match source.read(buffer) {
            Err(cause) if cause.kind() != io::ErrorKind::Interrupted => {
                self.unreadable.record_error(ArchiveError::Io { path: self.path.clone(), cause });
                self.source = None;
                Ok(0)
            }
            result => result,
        }
    }
}

impl Drop for ErrorRecordingReader {
    fn drop(&mut self) {
        let _ = io::copy(self, &mut io::sink());
    }
}

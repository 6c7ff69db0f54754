//! Reads the content of a file's versions back from archived transcripts, backups and snapshots.

use super::timeline::{ContentProvider, ContentSource, Version};
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::index::file_changes::FileOperationRow;
use crate::model::file_event::{EntryWithFiles, FileAction, FileEvent, PreviousContent};
use crate::platform::random_access::RandomAccessReader;
use crate::storage::plan::ArchivedFile;
use crate::util::file_text::{FileEncoding, Fingerprint, decode_text, normalize_text};
use crate::util::jsonl_recovery::parse_records;
use crate::util::relative_path::RelPath;
use crate::views::Reader;
use crate::views::passage_reader::PassageReader;

/// Reconstructs the versions of one file from its recorded accesses.
pub struct ContentReader<'a> {
    reader: &'a Reader,
    accesses: &'a [FileOperationRow],
    passage_reader: PassageReader<'a>,
    /// Caches the last replayed text, which is usually the base of the next edit.
    last_replayed: Option<(Fingerprint, String)>,
}

impl Reader {
    /// Reads the whole copy of `archived`, and verifies it against its hash.
    pub(super) fn read_verified_copy(&self, host: &str, archived: &ArchivedFile) -> Result<Vec<u8>> {
        let copy = self.state.get_host_dir(host).get_copy_path(&archived.path);
        let bytes =
            RandomAccessReader::open(&copy).and_then(|file| file.read_range(0..file.len)).with_path(&copy)?;
        if blake3::hash(&bytes).to_hex().as_str() != archived.hash {
            return Err(ArchiveError::Malformed {
                path: copy,
                cause: "its content does not match its hash".into(),
            });
        }
        Ok(bytes)
    }
}

impl<'a> ContentReader<'a> {
    pub fn new(reader: &'a Reader, accesses: &'a [FileOperationRow]) -> Self {
        Self {
            reader,
            accesses,
            passage_reader: PassageReader::new(reader.state.path()),
            last_replayed: None,
        }
    }

    /// Reconstructs the normalized text of `versions[version_index]`, and verifies it against its
    /// fingerprint.
    pub fn read_text(&mut self, versions: &[Version], version_index: usize) -> Result<String> {
        let mut index = version_index;
        let mut edits = Vec::new();
        let mut text = loop {
            if let Some((_, text)) =
                self.last_replayed.take_if(|(fingerprint, _)| *fingerprint == versions[index].fingerprint)
            {
                break Some(text);
            }
            match &versions[index].source {
                ContentSource::Replay { cached_text: Some(text), .. } => break Some(text.clone()),
                ContentSource::Replay { access_index, base, .. } => {
                    edits.push(*access_index);
                    index = *base;
                }
                ContentSource::Backup(access_index) => {
                    break self.read_backup_bytes(*access_index)?.map(|bytes| decode_text(&bytes));
                }
                ContentSource::Before(access_index) => {
                    break self.read_action(*access_index)?.and_then(into_text_before);
                }
                ContentSource::After(access_index) => {
                    break self.read_action(*access_index)?.and_then(into_text_after);
                }
            }
        };
        for access_index in edits.into_iter().rev() {
            text =
                self.read_action(access_index)?.zip(text).and_then(|(edit, text)| apply_edit(&edit, &text));
        }
        text.filter(|text| Fingerprint::from_text(text) == versions[version_index].fingerprint)
            .ok_or_else(|| self.create_mismatch_error(&versions[version_index]))
    }

    /// Reconstructs the bytes of `versions[version_index]`. Uses UTF-8 with LF if its encoding is unknown.
    pub fn read_bytes(&mut self, versions: &[Version], version_index: usize) -> Result<Vec<u8>> {
        let version = &versions[version_index];
        let text = self.read_text(versions, version_index)?;
        let encoding = version.encoding.unwrap_or(FileEncoding::UTF8_LF);
        let bytes = match (encoding.encode(&text), &version.source) {
            (Some(bytes), _) => return Ok(bytes),
            (None, ContentSource::Backup(access_index)) => self.read_backup_bytes(*access_index)?,
            (None, ContentSource::After(access_index)) => match self.read_action(*access_index)? {
                Some(FileAction::Write { text, .. }) => Some(text.into_bytes()),
                _ => None,
            },
            (None, _) => None,
        };
        bytes
            .filter(|bytes| FileEncoding::detect(bytes, &text) == encoding)
            .ok_or_else(|| self.create_mismatch_error(version))
    }

    /// Parses the action of the access at `access_index` from its transcript line.
    pub fn read_action(&mut self, access_index: usize) -> Result<Option<FileAction>> {
        let FileOperationRow { operation: touch, id, host, transcript, path, .. } =
            &self.accesses[access_index];
        let line = self.passage_reader.read_bytes_at(host, transcript, touch.location)?;
        // One patch may change several files, so choose the event whose path has the longest common suffix.
        let rank_by_suffix = |event: &FileEvent| {
            let common_suffix = path.bytes().rev().zip(event.path.bytes().rev()).take_while(|(a, b)| a == b);
            (common_suffix.count(), std::cmp::Reverse(event.path.len()))
        };
        let events = parse_records(&transcript.agent().create_line_parser::<EntryWithFiles>(), &line)
            .pop()
            .into_iter()
            .flat_map(|line| line.events);
        Ok(events.filter(|event| event.id == *id).max_by_key(rank_by_suffix).map(|event| event.action))
    }

    /// Reads and verifies the agent's backup for the access at `access_index`. Returns `None` if it was never
    /// archived, or was written twice under one name.
    fn read_backup_bytes(&self, access_index: usize) -> Result<Option<Vec<u8>>> {
        let FileOperationRow { operation: touch, host, conversation, transcript, .. } =
            &self.accesses[access_index];
        let name = touch.backup.as_deref().unwrap_or("");
        let path = if transcript.is_snapshot_file() {
            Some(RelPath::for_snapshot_file(conversation, name))
        } else {
            transcript.agent().storage().get_backup_path(conversation, name)
        };
        let Some(path) = path else { return Ok(None) };
        let archived = self.reader.index.find_archived_file(host, &path)?;
        let archived = archived.filter(|archived| archived.versions == 0 || path.is_snapshot_file());
        archived.map(|archived| self.reader.read_verified_copy(host, &archived)).transpose()
    }

    /// The error for a transcript that no longer yields the indexed content of `version`.
    fn create_mismatch_error(&self, version: &Version) -> ArchiveError {
        let FileOperationRow { host, transcript, .. } = &self.accesses[version.access_index];
        let path = self.reader.state.get_host_dir(host).get_copy_path(transcript);
        ArchiveError::Malformed { path, cause: "it no longer holds the text that was indexed".into() }
    }

    /// Records the error of `result` and returns `None`, so that one damaged file does not hide the other
    /// versions.
    fn record_error<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.reader.unreadable.record_error(error)).ok()
    }
}

impl ContentProvider for ContentReader<'_> {
    fn inspect_backup(&mut self, access_index: usize) -> Option<(Fingerprint, FileEncoding)> {
        let bytes = self.record_error(self.read_backup_bytes(access_index)).flatten()?;
        let text = decode_text(&bytes);
        Some((Fingerprint::from_text(&text), FileEncoding::detect(&bytes, &text)))
    }

    fn replay_edit(
        &mut self,
        versions: &[Version],
        base: usize,
        access_index: usize,
    ) -> Option<(String, bool)> {
        let inputs =
            self.read_text(versions, base).and_then(|text| Ok((text, self.read_action(access_index)?)));
        let (text, edit) = self.record_error(inputs)?;
        let FileAction::Edit { patch, .. } = edit? else { return None };
        let verified = patch.apply(&text);
        let matches_hunks = verified.is_some();
        let new = verified.or_else(|| patch.apply_replacements(&text))?;
        self.last_replayed = Some((Fingerprint::from_text(&new), new.clone()));
        Some((new, matches_hunks))
    }
}

/// Applies `action` to `text`. Returns `None` if it is not an edit or does not apply.
fn apply_edit(action: &FileAction, text: &str) -> Option<String> {
    if let FileAction::Edit { patch, .. } = action { patch.apply_replacements(text) } else { None }
}

fn into_text_before(action: FileAction) -> Option<String> {
    match action {
        FileAction::Delete(PreviousContent::Text(text))
        | FileAction::Write { before: PreviousContent::Text(text), .. }
        | FileAction::Edit { before: PreviousContent::Text(text), .. } => Some(text),
        _ => None,
    }
}

fn into_text_after(action: FileAction) -> Option<String> {
    match action {
        FileAction::Read(text) => Some(text),
        FileAction::Write { text, .. } => Some(normalize_text(&text).into()),
        FileAction::Edit { before: PreviousContent::Text(text), patch } => patch.apply(&text),
        _ => None,
    }
}

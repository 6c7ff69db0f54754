//! Reads the text of a passage: the index's copy, or else the mirror's.

use std::io;
use std::path::{Path, PathBuf};

use super::Reader;
use crate::error::{IoResultExt, Result};
use crate::index::passages::Passage;
use crate::index::rows::RecordLocation;
use crate::model::entry::Entry;
use crate::model::file_kind::FileKind;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::HostDir;
use crate::storage::states::HASH_MISMATCH_MESSAGE;
use crate::storage::versions::Generations;
use crate::util::jsonl_recovery::parse_records;
use crate::util::relative_path::RelPath;
use crate::util::text::hash_trimmed_text;

/// Reads passages from the mirror. Keeps the last file open, since consecutive passages usually share one.
pub(super) struct PassageReader<'a> {
    state_dir: &'a Path,
    open_file: Option<OpenFile>,
}

struct OpenFile {
    host: String,
    path: RelPath,
    generation: usize,
    /// The path that errors name: the copy, or the directory of its versions.
    error_path: PathBuf,
    reader: RandomAccessReader,
}

impl Reader {
    /// Returns the text of `passage`, or a placeholder if it cannot be read.
    pub(super) fn read_passage_text(&self, mut passage: Passage) -> String {
        PassageReader::new(self.state.path())
            .read_text(&mut passage)
            .unwrap_or_else(|error| self.unreadable.record_error(error))
    }
}

impl<'a> PassageReader<'a> {
    pub fn new(state_dir: &'a Path) -> Self {
        Self { state_dir, open_file: None }
    }

    /// Takes the text that the index stored in `passage`, or else reads it from the mirror and verifies its
    /// hash.
    pub fn read_text(&mut self, passage: &mut Passage) -> Result<String> {
        if let Some(text) = passage.text.take() {
            return Ok(text);
        }
        let bytes = self.read_bytes_at(&passage.host, &passage.path, passage.location)?;
        let text: String = if let FileKind::SpilledOutput { .. } = passage.path.classify() {
            passage.path.decode_spilled_output(&String::from_utf8_lossy(&bytes)).into()
        } else {
            let entries = parse_records(&passage.path.agent().create_line_parser::<Entry>(), &bytes);
            entries
                .iter()
                .filter_map(|entry| Some(entry.parts.get(passage.part_index)?.get_searchable_text()?.1))
                .collect()
        };
        // This detects damage without hashing the whole file.
        match &self.open_file {
            Some(opened) if hash_trimmed_text(&text) != passage.text_key => {
                Err(io::Error::other(HASH_MISMATCH_MESSAGE)).with_path(&opened.error_path)
            }
            _ => Ok(text),
        }
    }

    /// Returns the archived file of `passage`, if it is output that was too large for its transcript.
    pub fn find_spilled_file(&self, passage: &Passage) -> Option<PathBuf> {
        let FileKind::SpilledOutput { .. } = passage.path.classify() else { return None };
        let file = HostDir::new(self.state_dir, &passage.host).get_copy_path(&passage.path);
        RandomAccessReader::find_on_disk(&file).or(Some(file))
    }

    /// Reads the bytes at `location` in the archived file `path` of `host`.
    pub fn read_bytes_at(
        &mut self,
        host: &String,
        path: &RelPath,
        location: RecordLocation,
    ) -> Result<Vec<u8>> {
        let opened = match self.open_file.take() {
            Some(last) if (&last.host, &last.path, last.generation) == (host, path, location.generation) => {
                last
            }
            _ => {
                let host_dir = HostDir::new(self.state_dir, host);
                let versions_directory = host_dir.get_versions_dir(path);
                let generations = Generations::load(&host_dir, path).with_path(&versions_directory)?;
                let error_path = if location.generation < generations.get_current_generation() {
                    versions_directory
                } else {
                    host_dir.get_copy_path(path)
                };
                let reader = generations.open(location.generation).with_path(&error_path)?;
                OpenFile {
                    host: host.clone(),
                    path: path.clone(),
                    generation: location.generation,
                    error_path,
                    reader,
                }
            }
        };
        let OpenFile { reader, error_path, .. } = self.open_file.insert(opened);
        reader.read_range(location.offset..location.offset + location.length as u64).with_path(error_path)
    }
}

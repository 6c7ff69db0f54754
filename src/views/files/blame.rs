//! Follows one line back through a file's versions.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::timeline::PathState;
use super::{FileHistory, FileVersion, LookupCache};
use crate::error::{ArchiveError, Result};
use crate::platform::fs;
use crate::util::file_text::decode_text;

const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
/// No agent reads or writes a larger file whole.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The version in which a line first appeared.
#[derive(Clone, Debug, Serialize)]
pub struct LineOrigin {
    pub line: usize,
    pub text: String,
    /// The version that `line` refers to; `None` for the file on disk.
    pub counted_in: Option<usize>,
    /// Whether the session of `first` wrote the line. Otherwise the line existed before that session.
    pub written: bool,
    /// The first version that has the line; `None` if no version has it.
    #[serde(flatten)]
    pub first: Option<FileVersion>,
}

impl FileHistory<'_> {
    /// Reads the current text of the file on disk.
    pub fn text_on_disk(&self) -> Option<String> {
        self.read_bytes_on_disk().map(|bytes| decode_text(&bytes))
    }

    pub(super) fn read_bytes_on_disk(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::open(Path::new(&self.path)).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Finds the version that introduced the one-based `line`. It is counted in `version` if that is given,
    /// else in the text `current`, else in the last version.
    pub fn line_origin(
        &self,
        line: usize,
        version: Option<usize>,
        current: Option<String>,
    ) -> Result<LineOrigin> {
        let versions = &self.timeline.versions;
        let mut contents = self.create_content_reader();
        let (counted_in, mut text) = match (version, current) {
            (None, Some(text)) => (None, text),
            _ => {
                let number = version.unwrap_or(versions.len().max(1));
                (Some(number), self.text(number)?)
            }
        };
        let Some(line_text) = line.checked_sub(1).and_then(|index| text.lines().nth(index)).map(String::from)
        else {
            return Err(ArchiveError::LineOutOfRange {
                path: self.path.clone(),
                number: line,
                count: text.lines().count(),
            });
        };
        let mut line_index = line - 1;
        let mut first = None;
        let mut written = false;
        let mut next = counted_in.unwrap_or(versions.len()).checked_sub(1);
        while let Some(index) = next {
            let older = contents.read_text(versions, index)?;
            next = index.checked_sub(1);
            if let Some(older_index) = find_line_in_older(&older, &text, line_index, &line_text) {
                line_index = older_index;
                text = older;
                first = Some(index);
                written = versions[index].replaced.is_some();
                match versions[index].replaced {
                    Some(PathState::Version(base)) if base < index => next = Some(base),
                    Some(_) => break,
                    None => {}
                }
            } else if written {
                break;
            }
        }
        let first =
            first.map(|index| self.describe_version(index, &mut LookupCache::default())).transpose()?;
        Ok(LineOrigin { line, text: (self.reader.mask)(&line_text).into(), counted_in, written, first })
    }
}

/// Maps the line at `line_index` in `newer`, whose text is `line_text`, to its index in `older`. Returns
/// `None` if it was added or changed.
pub(super) fn find_line_in_older(
    older: &str,
    newer: &str,
    line_index: usize,
    line_text: &str,
) -> Option<usize> {
    memchr::memmem::find(older.as_bytes(), line_text.as_bytes())?;
    let (older, newer): (Vec<&str>, Vec<&str>) = (older.lines().collect(), newer.lines().collect());
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, &older, &newer, Some(Instant::now() + DIFF_TIMEOUT));
    operations.into_iter().find_map(|operation| match operation {
        DiffOp::Equal { old_index, new_index, len } if (new_index..new_index + len).contains(&line_index) => {
            Some(old_index + line_index - new_index)
        }
        _ => None,
    })
}

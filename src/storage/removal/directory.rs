//! `removals/`: the positions of removed values.
//!
//! Positions are added in new files, so that an older backup that is laid over the archive cannot undo them.

use std::io;
use std::path::{Path, PathBuf};

use super::position::Position;
use crate::platform::fs;
use crate::platform::jsonl::read_records;
use crate::storage::scrub;
use crate::util::json::to_ascii_json_line;
use crate::util::random_id::create_random_id;

const DIRECTORY_NAME: &str = "removals";
/// Starts the name of a file whose values are to be removed from every file of the archive.
const REQUEST_PREFIX: &str = "removal-";
/// Starts the name of a file whose values never reached the archive.
const EXCLUSION_PREFIX: &str = "excluded-";
const VERIFIED_FILE: &str = "verified";

pub struct RemovalDirectory(pub PathBuf);

impl RemovalDirectory {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join(DIRECTORY_NAME))
    }

    /// Lists the names of the files of positions, sorted.
    fn list_file_names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::ignore_not_found(std::fs::read_dir(&self.0))?.into_iter().flatten() {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name.starts_with(REQUEST_PREFIX) || name.starts_with(EXCLUSION_PREFIX));
        names.sort();
        Ok(names)
    }

    /// Lists the names of the files that request a removal from the whole archive, sorted.
    pub fn list_requests(&self) -> io::Result<Vec<String>> {
        let mut names = self.list_file_names()?;
        names.retain(|name| name.starts_with(REQUEST_PREFIX));
        Ok(names)
    }

    /// Reads every position. Returns `None` if no value was ever removed.
    pub fn read_positions(&self) -> io::Result<Option<Vec<Position>>> {
        let names = self.list_file_names()?;
        let mut positions = Vec::new();
        for name in &names {
            positions.extend(read_records(&self.0.join(name))?.into_iter().filter(Position::is_well_formed));
        }
        Ok(if names.is_empty() { None } else { Some(positions) })
    }

    /// Writes and syncs a new file of `positions`.
    pub fn add_file(&self, positions: &[&Position], is_request: bool) -> io::Result<()> {
        let prefix = if is_request { REQUEST_PREFIX } else { EXCLUSION_PREFIX };
        let lines: String = positions.iter().map(to_ascii_json_line).collect();
        fs::write_atomically(
            &self.0.join(format!("{prefix}{}.jsonl", create_random_id())),
            lines.as_bytes(),
        )?;
        fs::sync_all(&[fs::get_parent_dir(&self.0)])
    }

    /// Blanks the positions that `keep` rejects.
    pub fn retain_positions(&self, keep: impl Fn(&Position) -> bool + Send + Sync) -> io::Result<()> {
        for name in self.list_file_names()? {
            scrub::edit_in_place(&self.0.join(name), |file| {
                scrub::blank_records(file, &["scope".into()], &keep)
            })?;
        }
        Ok(())
    }

    /// Reads the time, in Unix nanoseconds, before which every changed file is known to have no value.
    pub fn read_verified_time(&self) -> i64 {
        fs::read_json(&self.0.join(VERIFIED_FILE)).unwrap_or(0)
    }

    pub fn write_verified_time(&self, time_ns: i64) -> io::Result<()> {
        fs::write_atomically(&self.0.join(VERIFIED_FILE), format!("{time_ns}\n").as_bytes())
    }
}

//! `accepted-losses.jsonl`: the damage that the user has accepted with `check --accept-loss`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::host_dir::HostDir;
use crate::error::{IoResultExt, Result};
use crate::event_log::writer::append_durably;
use crate::platform::jsonl::read_records;
use crate::util::jsonl_recovery::SimpleRecord;
use crate::util::relative_path::RelPath;

/// One state of a file that can no longer be read intact. Further damage to the file is a different loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub path: RelPath,
    /// The recorded hash, or `version N` where the hash is lost too.
    pub expected: String,
    /// The hash of the remaining content. `None` if nothing can be read.
    pub found: Option<String>,
    /// For a missing file, the length of the manifest at that time. Its earlier lines are not indexed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest_len: Option<u64>,
}

impl SimpleRecord for Loss {
    const KEY: &str = "expected";
}

/// The accepted losses of one host, sorted by path.
#[derive(Default)]
pub struct AcceptedLosses(Vec<Loss>);

impl AcceptedLosses {
    pub fn get_path(host_dir: &HostDir) -> PathBuf {
        host_dir.root.join("accepted-losses.jsonl")
    }

    pub fn load(host_dir: &HostDir) -> Result<Self> {
        let path = Self::get_path(host_dir);
        let mut losses: Vec<Loss> = read_records(&path).with_path(&path)?;
        losses.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self(losses))
    }

    pub fn append(host_dir: &HostDir, losses: &[Loss]) -> Result<()> {
        append_durably(&Self::get_path(host_dir), losses)
    }

    pub fn contains(&self, loss: &Loss) -> bool {
        self.find_by_path(&loss.path).contains(loss)
    }

    /// Whether the manifest line for `path` at `line_offset` describes a file that was accepted as missing.
    pub fn covers_manifest_line(&self, path: &RelPath, line_offset: u64) -> bool {
        self.find_by_path(path).iter().any(|loss| loss.manifest_len.is_some_and(|len| line_offset < len))
    }

    /// The paths of the files that were accepted as missing.
    pub fn iter_missing_files(&self) -> impl Iterator<Item = &RelPath> {
        self.0.iter().filter(|loss| loss.manifest_len.is_some()).map(|loss| &loss.path)
    }

    fn find_by_path(&self, path: &RelPath) -> &[Loss] {
        let start = self.0.partition_point(|loss| loss.path < *path);
        let end = self.0.partition_point(|loss| loss.path <= *path);
        &self.0[start..end]
    }
}

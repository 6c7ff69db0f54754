//! Replaces one value in every file of the archive. This is the only change that is made to archived bytes,
//! other than by `forget`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{ArchiveError, Result};
use crate::event_log::event::Forgotten;
use crate::ingest::ArchiveWriter;
use crate::ingest::pipeline::IngestScope;
use crate::ingest::report::IngestReport;
use crate::ingest::secret_removal::search::{Finding, search_archive};
use crate::platform::compression;
use crate::storage::host_dir::HostDir;
use crate::storage::mirror::Mirror;
use crate::storage::removal::{FILLER, Removals, Scan};
use crate::storage::source::MirrorSource;
use crate::storage::state_dir::StateDir;
use crate::util::relative_path::RelPath;

/// A shorter value also occurs by coincidence, in ids and in ordinary text.
const MIN_VALUE_CHARS: usize = 6;

/// What [`Archive::remove_secret`](crate::Archive::remove_secret) will change.
pub struct SecretRemovalPlan {
    value: String,
    /// The archive's files that have the value.
    pub files: Vec<AffectedFile>,
    /// The agents' own files, and those of other hosts, that have the value. They are never edited.
    pub source_files: Vec<PathBuf>,
}

/// A file of the archive that has the value, in its copy or in a version.
#[derive(Clone, Debug)]
pub struct AffectedFile {
    /// Its path in the state directory, without any `.zst` suffix.
    pub location: PathBuf,
    /// The largest number of occurrences in any of its versions.
    pub occurrence_count: usize,
    /// The number of thinking blocks that lose their signature.
    pub signature_count: usize,
    /// Whether the agent has named it after a hash of its content, with which a guess could be tested.
    pub has_hash_as_name: bool,
    host: String,
    path: RelPath,
}

/// Finds the files that have `value`. Fails if the archive serves another machine, or a file cannot be read.
pub fn plan_secret_removal(state: &StateDir, value: &str) -> Result<SecretRemovalPlan> {
    state.require_ownership()?;
    let value = value.trim();
    if value.chars().filter(|character| *character != char::from(FILLER)).count() < MIN_VALUE_CHARS {
        return Err(ArchiveError::SecretTooShort { min_len: MIN_VALUE_CHARS });
    }
    let removals = Removals::new(state.path(), Vec::new(), false, Vec::new());
    removals.add_value(value);
    let mut files = Vec::new();
    let mut source_files = BTreeSet::new();
    for Finding { file, scans } in search_archive(state, &removals, 0)? {
        source_files.extend(find_source_with_value(&file.host_dir, &file.path, &removals));
        let location = file.get_location();
        files.push(AffectedFile {
            location: location.strip_prefix(state.path()).unwrap_or(&location).into(),
            occurrence_count: scans.iter().map(Scan::count_occurrences).max().unwrap_or(0),
            signature_count: scans.iter().map(Scan::count_signatures).max().unwrap_or(0),
            has_hash_as_name: file.path.is_paste(),
            host: file.host_dir.host,
            path: file.path,
        });
    }
    Ok(SecretRemovalPlan { value: value.into(), files, source_files: Vec::from_iter(source_files) })
}

/// Returns the location of the source of `path`, if it has a value of `removals`.
fn find_source_with_value(host_dir: &HostDir, path: &RelPath, removals: &Removals) -> Option<PathBuf> {
    let source = MirrorSource::from_host_dir(host_dir)?.get_source_path(path);
    let host_dir = HostDir { removals: None, ..host_dir.clone() };
    let (content, _) = Mirror::new(&host_dir, &Forgotten::default()).open_source(path, &source).ok()?;
    if !removals.scan(&host_dir.host, path, &content).ok()?.has_values() {
        return None;
    }
    let compressed = compression::get_compressed_path(&source);
    Some(if !source.exists() && compressed.exists() { compressed } else { source })
}

impl ArchiveWriter<'_> {
    /// Permanently replaces the value of `plan` in every file, including any that has changed since the plan.
    pub fn remove_secret(&mut self, plan: &SecretRemovalPlan) -> Result<()> {
        self.finish_pending_work(IngestScope::Index, &mut IngestReport::default())?;
        // A damaged copy is repaired first: once it is edited, its source no longer has the recorded bytes.
        for host_dir in self.state.list_host_dirs() {
            let files = plan.files.iter().filter(|file| file.host == host_dir.host);
            self.repair_files(&host_dir, files.map(|file| &file.path), &mut IngestReport::default())?;
        }
        let removals = match &self.state.removals {
            Some(removals) => removals.clone(),
            None => Arc::new(Removals::new(self.state.path(), Vec::new(), true, Vec::new())),
        };
        removals.add_value(&plan.value);
        self.state.removals = Some(removals.clone());
        self.replace_removed_values(&removals, true)?;
        self.ingest(IngestScope::Index).map(drop)
    }
}

//! Deletes the data that `forgotten` events cover. Each step can be repeated after a crash.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{IoResultExt, Result};
use crate::event_log::event::{Event, Forgotten, OwnEvent};
use crate::index::Index;
use crate::ingest::ArchiveWriter;
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::storage::conflicts::{ConflictCopy, OriginalFile, list_conflict_copies};
use crate::storage::host_dir::{HostDir, LOCAL_HOST, LOG_FILE};
use crate::storage::listing::Listing;
use crate::storage::losses::{AcceptedLosses, Loss};
use crate::storage::mirror::{Mirror, MirrorListing};
use crate::storage::owner::find_owner;
use crate::storage::plan::ArchivedFile;
use crate::storage::running_hash::RunningHash;
use crate::storage::scrub;
use crate::storage::versions::{Generations, RecentVersions};
use crate::util::relative_path::RelPath;

/// Every file of which a host has a copy or versions.
pub struct StoredPathSet(pub BTreeSet<RelPath>);

impl StoredPathSet {
    /// Lists the paths of `host_dir`. Fails on a directory that cannot be listed, since it may hold forgotten
    /// data.
    pub fn from_host_dir(host_dir: &HostDir) -> Result<Self> {
        let copies = require_complete_listing(host_dir.list_copies(), &host_dir.get_mirror_dir())?;
        let versions =
            require_complete_listing(host_dir.list_version_files(), &host_dir.get_versions_root())?;
        let versioned = versions.iter().filter_map(|path| Some(path.as_str().rsplit_once('/')?.0.into()));
        Ok(Self(versioned.chain(copies).collect()))
    }
}

/// Returns the paths in `listing`, or an error if part of `root` could not be listed.
fn require_complete_listing(listing: Listing, root: &Path) -> Result<Vec<RelPath>> {
    match listing.failed.first() {
        Some(failure) => {
            let cause =
                format!("it cannot be listed, and may hold what is to be forgotten: {}", failure.cause);
            Err(io::Error::other(cause)).with_path(&failure.path.resolve_under(root))
        }
        None => Ok(listing.files.into_iter().map(|(path, _)| path).collect()),
    }
}

impl ArchiveWriter<'_> {
    /// Appends `event` to the local host's event log, and syncs it.
    pub fn append_own_event(&self, event: OwnEvent) -> Result<()> {
        self.state.get_host_dir(LOCAL_HOST).get_event_log().append_durably(&[Event::now(event)])
    }

    /// Deletes the data that every `forgotten` event covers, and leaves the index empty.
    pub(in crate::ingest) fn purge_forgotten(&mut self) -> Result<()> {
        self.upgrade_format()?;
        self.remove_forgotten_turns()?;
        for host_dir in self.state.list_host_dirs() {
            let forgotten = self.index.load_forgotten(&host_dir.host)?;
            if !forgotten.list_ids().is_empty() {
                self.merge_conflict_copies(&host_dir, &mut Vec::new());
                purge_host(&self.index, &host_dir, forgotten, &self.state.config.state_dir.join(LOG_FILE))?;
            }
        }
        // Deleted rows would remain in free pages and in the full-text index, so the whole file is deleted.
        self.reset_index()?;
        Index::remove(self.state.path())?;
        self.append_own_event(OwnEvent::Purged {})
    }
}

/// Deletes or blanks everything in `host_dir` that `forgotten` covers, and its labels in `local_log`.
fn purge_host(index: &Index, host_dir: &HostDir, mut forgotten: Forgotten, local_log: &Path) -> Result<()> {
    let StoredPathSet(archived_paths) = StoredPathSet::from_host_dir(host_dir)?;
    // Subagent files that do not name their conversation may have been mirrored since the plan was made.
    let has_forgotten_owner = |path: &&RelPath| {
        path.agent().storage().is_owner_in_content(path.classify())
            && find_owner(path, || host_dir.get_copy_path(path))
                .is_some_and(|id| forgotten.conversations.contains(&id))
    };
    let late_files: Vec<String> =
        archived_paths.iter().filter(has_forgotten_owner).map(RelPath::to_string).collect();
    forgotten.files.extend(late_files);
    let forgotten = &forgotten;

    let mirror = Mirror::new(host_dir, forgotten);
    if host_dir.has_interrupted_run() {
        mirror.recover_manifest(&MirrorListing::from_host_dir(host_dir), |path| {
            index.find_archived_file(&host_dir.host, path)
        })?;
    }
    RecentVersions::new(host_dir).clear().with_path(&host_dir.root)?;
    let (mut shared, unshared): (BTreeSet<_>, BTreeSet<_>) =
        archived_paths.into_iter().partition(scrub::is_shared_file);
    shared.extend(scrub::list_history_paths().into_iter().chain([LOG_FILE.into()]));
    // A shared file whose compressed form is damaged beyond recognition can be neither read nor edited.
    let is_unreadable_shared_file = |path: &RelPath| {
        path.as_str()
            .strip_suffix(compression::COMPRESSED_SUFFIX)
            .is_some_and(|plain| scrub::is_shared_file(&plain.into()))
    };
    for path in unshared.iter().filter(|path| forgotten.covers_file(path) || is_unreadable_shared_file(path))
    {
        let copy = host_dir.get_copy_path(path);
        let has_compressed_form = !matches!(compression::open_compressed(&copy), Ok(None));
        // Versions are removed first, because only a flat subagent's copy identifies their conversation.
        remove_durably(&host_dir.get_versions_dir(path), &host_dir.root)?;
        if has_compressed_form {
            remove_durably(&compression::get_compressed_path(&copy), &host_dir.root)?;
        }
        remove_durably(&copy, &host_dir.root)?;
    }
    for pane_path in forgotten.iter_pane_session_ids().filter_map(|id| host_dir.get_pane_path(id)) {
        remove_durably(&pane_path, &host_dir.root)?;
    }
    for path in shared {
        scrub_shared_file(host_dir, &path, index.find_archived_file(&host_dir.host, &path)?, forgotten)?;
    }
    fs::ignore_not_found(std::fs::remove_dir_all(host_dir.get_staging_dir()))
        .with_path(&host_dir.get_staging_dir())?;

    if let Some(removals) = &host_dir.removals {
        removals
            .retain_positions(|position| {
                position.host != host_dir.host || !forgotten.covers_file(&position.path)
            })
            .with_path(&removals.directory.0)?;
    }

    let search_terms = forgotten.list_search_terms();
    scrub_manifest(&host_dir.get_manifest_path(), forgotten)?;
    let losses = AcceptedLosses::get_path(host_dir);
    scrub::edit_in_place(&losses, |file| {
        scrub::blank_records(file, &search_terms, |loss: &Loss| !forgotten.covers_file(&loss.path))
    })
    .with_path(&losses)?;
    for conflict_copy in list_conflict_copies(host_dir) {
        scrub_conflict_copy(&conflict_copy, forgotten)?;
    }
    scrub::edit_in_place(local_log, |file| scrub::blank_labels(file, &host_dir.host, forgotten))
        .with_path(local_log)
}

/// Blanks the lines of `manifest` for the files that `forgotten` covers.
fn scrub_manifest(manifest: &Path, forgotten: &Forgotten) -> Result<()> {
    let is_kept = |line: &ArchivedFile| !forgotten.covers_file(&line.path);
    scrub::edit_in_place(manifest, |file| scrub::blank_records(file, &forgotten.list_search_terms(), is_kept))
        .with_path(manifest)
}

/// Blanks forgotten lines in a conflict copy that has been merged, or removes it if it cannot be edited.
fn scrub_conflict_copy(ConflictCopy { file, original }: &ConflictCopy, forgotten: &Forgotten) -> Result<()> {
    let blank_lines = |path: &RelPath| {
        scrub::edit_in_place(file, |opened| scrub::scrub_file(path, opened, forgotten)).with_path(file)
    };
    match original {
        OriginalFile::Manifest => scrub_manifest(file, forgotten),
        OriginalFile::AppendOnly(LOG_FILE) => blank_lines(&LOG_FILE.into()),
        OriginalFile::AppendOnly(_) => Ok(()),
        OriginalFile::Version(path) if !scrub::is_shared_file(path) => Ok(()),
        OriginalFile::Mirrored(path)
            if !compression::is_compressed(&fs::open(file).with_path(file)?).with_path(file)? =>
        {
            blank_lines(path)
        }
        OriginalFile::Mirrored(_) | OriginalFile::Version(_) | OriginalFile::Derived => {
            std::fs::remove_file(file).with_path(file)
        }
    }
}

/// Removes the file or directory `path` and the parents that this leaves empty, then syncs the nearest
/// remaining parent. Keeps `root` and its direct subdirectories.
fn remove_durably(path: &Path, root: &Path) -> Result<()> {
    let removal = if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
    if fs::ignore_not_found(removal).with_path(path)?.is_none() {
        return Ok(());
    }
    let mut parents = path
        .ancestors()
        .skip(1)
        .take_while(|directory| fs::get_parent_dir(directory) != root && *directory != root);
    let remaining_parent = parents.find(|directory| std::fs::remove_dir(directory).is_err());
    let top_level_path = path.ancestors().find(|directory| fs::get_parent_dir(directory) == root);
    let remaining_parent = remaining_parent.or(top_level_path).unwrap_or(root);
    fs::ignore_not_found(fs::sync_all(&[remaining_parent])).map(drop).with_path(remaining_parent)
}

/// Blanks the `forgotten` lines in the shared file `path` and in its versions, and updates their hashes.
fn scrub_shared_file(
    host_dir: &HostDir,
    path: &RelPath,
    manifest_line: Option<ArchivedFile>,
    forgotten: &Forgotten,
) -> Result<()> {
    let copy = host_dir.get_copy_path(path);
    let create_scrubbed =
        |content: &mut dyn Read| scrub::create_scrubbed_copy(path, content, forgotten, &host_dir.root);
    Generations::load(host_dir, path)
        .with_path(&copy)?
        .edit_versions(!path.is_conversation_list(), create_scrubbed)
        .with_path(&copy)?;
    // Only an intact copy gets a new hash, so that a damaged one is still reported. The hash is recorded
    // before the copy changes: after a crash in between, blanking it again makes the two agree.
    if let Some(manifest_line) = manifest_line
        && RandomAccessReader::find_on_disk(&copy).is_some()
    {
        let recorded = RandomAccessReader::open(&copy).with_path(&copy)?.take(manifest_line.source.len);
        if recorded.compute_hash().with_path(&copy)? == manifest_line.hash {
            let hash = create_scrubbed(&mut recorded.read_from(0))
                .and_then(RunningHash::from_reader)
                .with_path(&copy)?;
            let (hash, subtrees) = (hash.finalize().to_string(), hash.format_subtrees());
            Mirror::new(host_dir, forgotten).append_to_manifest(&[ArchivedFile {
                hash,
                subtrees,
                ..manifest_line
            }])?;
        }
    }
    let scrub_compressed_form = || {
        let Some((file, _)) = compression::open_compressed(&copy)? else { return Ok(()) };
        let old = compression::decompress_file(file)?;
        let new = RandomAccessReader::from_file(create_scrubbed(&mut old.read_from(0))?)?;
        if new.compute_hash()? == old.compute_hash()? {
            return Ok(());
        }
        let staged = fs::create_staged_file(&host_dir.get_staging_dir().join("packed"))?;
        compression::write_compressed(new.read_from(0), staged.as_file())?;
        fs::commit_staged_file(staged, &compression::get_compressed_path(&copy))
    };
    scrub_compressed_form().with_path(&copy)?;
    scrub::edit_in_place(&copy, |file| scrub::scrub_file(path, file, forgotten)).with_path(&copy)
}

//! The source directories that a host mirrors.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::agent_directory;
use super::dual_format::{find_superseding_compressed, list_dual_format_paths, may_supersede_plain};
use super::host_dir::{HostDir, LOG_FILE, MIRROR_DIR, PANES_DIR, is_archive};
use super::listing::{Failure, Listing, is_file_manager_metadata, is_sync_temporary_file};
use super::manifest::read_last_lines;
use super::mirror::CopyJob;
use super::owner::find_owner;
use super::pastes::{PasteReference, Pastes};
use super::plan::ArchivedFile;
use super::versions::Generations;
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, Result};
use crate::event_log::event::Forgotten;
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::util::relative_path::RelPath;
use crate::util::text::format_count;

/// A directory that is mirrored: an agent's own, or another machine's archive.
pub struct MirrorSource<'a> {
    pub dir: &'a Path,
    /// The agents' directories, `dir` among them unless it is an archive.
    directories: BTreeMap<Agent, &'a Path>,
    pub archive: Option<HostDir>,
    /// Whether it is a copy of another machine's directory, whose transfer may be incomplete.
    pub is_copy: bool,
    /// The paste references in its prompt history, which is read on first use.
    pastes: OnceCell<Pastes>,
    /// The paths whose compressed form supersedes their plain form. Found when it is listed.
    superseded: OnceCell<HashSet<RelPath>>,
}

impl<'a> MirrorSource<'a> {
    /// Returns the source that `host_dir` mirrors, or `None` if it has none.
    pub fn from_host_dir(host_dir: &'a HostDir) -> Option<Self> {
        let mut directories: BTreeMap<_, _> = host_dir.iter_agent_directories().collect();
        let mut archive = None;
        let dir = match host_dir.import_directory.as_deref() {
            None => *directories.values().next()?,
            Some(dir) if is_archive(dir) => {
                archive = Some(HostDir { root: dir.into(), ..host_dir.clone() });
                dir
            }
            Some(dir) => {
                let agent = Agent::ALL.into_iter().find(|agent| agent.storage().is_agent_directory(dir));
                directories.insert(agent.unwrap_or_default(), dir);
                dir
            }
        };
        let is_copy = !host_dir.is_on_this_machine();
        Some(Self {
            dir,
            directories,
            archive,
            is_copy,
            pastes: OnceCell::new(),
            superseded: OnceCell::new(),
        })
    }

    /// Each agent's directory. Empty if the source is an archive.
    pub fn iter_agent_directories(&self) -> impl Iterator<Item = (Agent, &'a Path)> {
        self.directories.iter().map(|(agent, directory)| (*agent, *directory))
    }

    /// Whether the directory is missing or empty. A mount point is empty when nothing is mounted on it.
    pub fn is_missing_or_empty(&self) -> bool {
        let Ok(mut entries) = std::fs::read_dir(self.dir) else { return !self.dir.is_dir() };
        entries.all(|entry| {
            entry.is_ok_and(|entry| is_file_manager_metadata(entry.file_name().as_encoded_bytes()))
        })
    }

    /// Fails if this is another machine's directory, given for `host`, and has no file that is archived.
    pub fn require_content(&self, host: &str) -> Result<()> {
        let has_file = |path| WalkDir::new(path).into_iter().flatten().any(|entry| !entry.path().is_dir());
        let mut names =
            Agent::ALL.iter().flat_map(|agent| agent.profile().allowlist).chain(&[MIRROR_DIR, LOG_FILE]);
        let has_database =
            self.iter_agent_directories().any(|(agent, _)| agent.storage().database().is_some());
        if !self.is_copy || has_database || names.any(|name| has_file(self.dir.join(name))) {
            return Ok(());
        }
        Err(ArchiveError::NothingToImport { directory: self.dir.into(), host: host.into() })
    }

    /// Returns the location of the source file for the mirror path `path`.
    pub fn get_source_path(&self, path: &RelPath) -> PathBuf {
        if let Some(archive) = &self.archive {
            return archive.get_copy_path(path);
        }
        match self.directories.get(&path.agent()) {
            Some(directory) => path.resolve_in_agent_dir(directory),
            None => path.resolve_under(self.dir),
        }
    }

    /// Lists the files to archive, without those whose path `forgotten` covers.
    pub fn list_files(&self, forgotten: &Forgotten) -> Listing {
        let mut listing = match &self.archive {
            None => {
                let mut listing = Listing::default();
                for (agent, directory) in &self.directories {
                    listing.extend(agent_directory::list_source_files(*agent, directory, self.is_copy));
                }
                listing
            }
            Some(archive) => {
                let mut on_disk = archive.list_mirror_files();
                let superseded = self.superseded.get_or_init(|| list_superseded_files(archive, &on_disk));
                on_disk.files.retain(|(path, _)| !superseded.contains(path));
                on_disk.extend(Listing::from_names(self.dir, &[LOG_FILE, PANES_DIR]));
                on_disk.resolve_compressed(&archive.get_mirror_dir())
            }
        };
        if self.is_copy {
            listing.files.retain(|(path, _)| !is_sync_temporary_file(path));
            self.skip_external_files(&mut listing);
        }
        if !forgotten.list_ids().is_empty() {
            listing.files.retain(|(path, _)| !forgotten.covers_file(path));
        }
        listing
    }

    /// Lists the mirror paths that turns of `conversation_ids` can have written. Some may not exist, and some
    /// may be other conversations' transcripts.
    pub fn list_turn_paths(&self, conversation_ids: &[String]) -> BTreeSet<RelPath> {
        let mut paths = BTreeSet::new();
        for (agent, dir) in self.iter_agent_directories() {
            paths.extend(agent.iter_history_paths());
            for id in conversation_ids {
                let own_paths = agent.storage().list_turn_paths(dir, id).into_iter().flatten();
                paths.extend(own_paths.map(|path| agent.to_mirror_path(path.as_str())));
            }
        }
        paths
    }

    /// Lists the files at and under `paths`, which are mirror paths.
    pub fn list_files_at(&self, paths: &BTreeSet<RelPath>) -> Listing {
        let mut listing = Listing::default();
        for (agent, dir) in self.iter_agent_directories() {
            let own_paths = paths.iter().filter(|path| path.agent() == agent);
            let names = own_paths.map(|path| RelPath::from(path.strip_agent_prefix()));
            listing.extend(
                Listing::from_agent_paths(agent, dir, names).with_prefix(agent.profile().mirror_prefix),
            );
        }
        listing
    }

    /// Whether `location` stays inside this source once symlinks are resolved. A copy of another machine's
    /// directory keeps that machine's symlinks, which would lead to unrelated files here.
    pub fn contains(&self, location: &Path) -> bool {
        !self.is_copy || fs::resolve_path(location).starts_with(fs::resolve_path(self.dir))
    }

    /// Moves the files that a symlink leads out of the source from `listing.files` to `listing.skipped`.
    fn skip_external_files(&self, listing: &mut Listing) {
        let symlinks: HashSet<RelPath> = listing.skipped.iter().map(|skipped| skipped.path.clone()).collect();
        let mut is_inside_by_path: BTreeMap<RelPath, bool> = BTreeMap::new();
        listing.files.retain(|(path, _)| {
            // A listing follows a symlink only at the top of an agent's directory, and at a project
            // directory.
            let rest = path
                .split_project()
                .or(path.strip_agent_prefix().split_once('/'))
                .map_or("", |(_, rest)| rest);
            let followed_path = RelPath::from(path.as_str().trim_suffix(rest).trim_suffix('/'));
            let is_inside = |followed_path: &RelPath| {
                let location = self.get_source_path(followed_path);
                self.contains(&location) && self.contains(&compression::get_compressed_path(&location))
            };
            // A compressed file is listed under its plain name, which a skipped symlink may have.
            *is_inside_by_path.entry(followed_path).or_insert_with_key(is_inside) && !symlinks.contains(path)
        });
        for (path, _) in is_inside_by_path.iter().filter(|(_, is_inside)| !**is_inside) {
            let cause = format!("a symlink leads outside {}", self.dir.display());
            listing.skipped.push(Failure::new(path, cause));
        }
    }

    /// Whether the source is an archive that has the content of `archived` as a superseded version.
    pub fn has_superseded_version(&self, archived: &ArchivedFile) -> bool {
        let Some(archive) = &self.archive else { return false };
        let Ok(generations) = Generations::load(archive, &archived.path) else { return false };
        generations.versions.iter().any(|version| version.hash == archived.hash)
    }

    /// Removes from `jobs` the files that do not match the source archive's manifest, and returns them as
    /// failures. A file that is longer than recorded is newer than that manifest. A shorter one may be an
    /// incomplete transfer, and is reported in `notes`.
    pub fn remove_damaged_jobs(&self, jobs: &mut Vec<CopyJob>, notes: &mut Vec<String>) -> Vec<Failure> {
        let Some(archive) = self.archive.as_ref().filter(|_| !jobs.is_empty()) else { return Vec::new() };
        let mut recorded = read_last_lines(archive);
        for job in jobs.iter_mut() {
            if self.superseded.get().is_some_and(|superseded| superseded.contains(&job.path)) {
                recorded.remove(&job.path);
                job.source = compression::get_compressed_path(&job.source);
            }
        }
        let open_recorded =
            |job: &CopyJob| Some((recorded.get(&job.path)?, RandomAccessReader::open(&job.source).ok()?));
        for job in jobs.iter() {
            if let Some((line, copy)) = open_recorded(job)
                && copy.len < line.source.len
            {
                let file = job.source.display();
                notes.push(format!(
                    "{file} is shorter than its own archive recorded: it is still being copied, or was truncated"
                ));
            }
        }
        let is_damaged = |job: &mut CopyJob| {
            let Some((line, copy)) = open_recorded(job) else { return false };
            copy.len == line.source.len && copy.compute_hash().is_ok_and(|hash| hash != line.hash)
        };
        let cause = "it does not match its own archive's hash; copy that again, or run `check` there";
        jobs.extract_if(.., is_damaged).map(|job| Failure::new(&job.path, cause)).collect()
    }

    /// Whether the source file at `path` belongs to a `forgotten` conversation. May read the file.
    pub fn is_forgotten(&self, path: &RelPath, forgotten: &Forgotten) -> bool {
        let is_forgotten_id = |id: &String| forgotten.conversations.contains(id);
        if forgotten.conversations.is_empty() {
            return false;
        }
        if path.is_paste() {
            let mut references = self.load_pastes().iter_references(path).peekable();
            return references.peek().is_some()
                && references.all(
                    |reference| matches!(reference, PasteReference::Conversation(id) if is_forgotten_id(id)),
                );
        }
        self.find_owner(path).as_ref().is_some_and(is_forgotten_id)
    }

    /// Returns the paste references in the source's prompt history. A history that cannot be read is reported
    /// when it is copied.
    fn load_pastes(&self) -> &Pastes {
        self.pastes.get_or_init(|| {
            let mut pastes = Pastes::default();
            for path in Pastes::list_histories() {
                let _ = RandomAccessReader::open(&self.get_source_path(&path))
                    .and_then(|history| pastes.add_history(path.agent(), history.read_from(0)));
            }
            pastes
        })
    }

    /// Returns the id of the conversation that the source file at `path` belongs to.
    pub fn find_owner(&self, path: &RelPath) -> Option<String> {
        find_owner(path, || self.get_source_path(path))
    }
}

/// Whether `directory` has the layout of an archive or of an agent's directory.
pub fn is_source_directory(directory: &Path) -> bool {
    is_archive(directory) || Agent::ALL.into_iter().any(|agent| agent.storage().is_agent_directory(directory))
}

/// Describes in one line the hosts whose source directories are `missing` or empty.
pub fn describe_missing_sources(missing: &[(String, PathBuf)]) -> Option<String> {
    let (host, directory) = missing.first()?;
    let note = format!("{} is empty or not there, so host `{host}` was not updated", directory.display());
    Some(match missing.len() - 1 {
        0 => format!("{note}; `xa-archive ingest --remove-source {host}` stops reading it"),
        other_count => format!(
            "{note}, like {}; `xa-archive ingest --remove-source NAME...` stops reading them, and origin.json \
             lists them",
            format_count(other_count, "other host")
        ),
    })
}

/// The paths in `on_disk`, a listing of the mirror of `archive`, whose compressed form supersedes the plain
/// one.
fn list_superseded_files(archive: &HostDir, on_disk: &Listing) -> HashSet<RelPath> {
    let mut paths = list_dual_format_paths(&on_disk.files.iter().cloned().collect::<HashMap<_, _>>());
    let recorded = if paths.is_empty() { HashMap::new() } else { read_last_lines(archive) };
    paths.retain(|path| {
        may_supersede_plain(archive, path, recorded.get(path)).unwrap_or(false)
            && find_superseding_compressed(archive, path, recorded.get(path))
                .is_ok_and(|content| content.is_some())
    });
    paths.into_iter().collect()
}

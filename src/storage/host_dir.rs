//! The files of one host: the state directory itself, or a directory under `hosts/`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::listing::Listing;
use super::removal::Removals;
use super::versions::MAX_VERSIONS;
use crate::agents::registry::Agent;
use crate::event_log::writer::EventLog;
use crate::model::snapshot::SNAPSHOTS_DIRECTORY;
use crate::platform::process_types::ProcessObservation;
use crate::platform::screen::PaneLog;
use crate::platform::{compression, fs};
use crate::util::relative_path::{RelPath, is_safe_file_name};

/// The `host` of the machine that the archive serves.
pub const LOCAL_HOST: &str = "local";
pub const LOG_FILE: &str = "events.jsonl";
pub const MANIFEST_FILE: &str = "manifest.jsonl";
pub const FORGOTTEN_FILE: &str = "forgotten.jsonl";
pub const MIRROR_DIR: &str = "mirror";
pub const ORIGIN_FILE: &str = "origin.json";
pub const PANES_DIR: &str = "panes";
/// Holds the briefs that were passed to agents. They are never read back.
pub const BRIEFS_DIR: &str = "briefs";
pub const HOSTS_DIR: &str = "hosts";
pub const INGEST_LOCK: &str = "ingest.lock";
pub const QUEUE_LOCK: &str = "queue.lock";
const PANE_HEAD_BYTES: u64 = 4 << 10;
const PANE_TAIL_BYTES: u64 = 256 << 10;

/// Formats `id` as subcommands accept it: `HOST:ID`, or only `ID` for the local host. An id that starts
/// with `-` keeps its host, so that it is not parsed as an option.
pub fn format_qualified_id(host: &str, id: &str) -> String {
    if host == LOCAL_HOST && !id.starts_with('-') { id.into() } else { format!("{host}:{id}") }
}

/// Whether `directory` holds an archive of this program or of Python xa.
pub fn is_archive(directory: &Path) -> bool {
    [LOG_FILE, MIRROR_DIR, ORIGIN_FILE].iter().any(|name| directory.join(name).exists())
}

/// Returns the path of the pane log of `session`, relative to a host's directory.
pub fn get_relative_pane_path(session: &str) -> RelPath {
    RelPath(format!("{PANES_DIR}/{session}.log"))
}

/// Returns the session id in a pane log's `path`. The inverse of [`get_relative_pane_path`].
pub fn parse_pane_session_id(path: &str) -> Option<&str> {
    path.strip_prefix(PANES_DIR)?.strip_prefix('/')?.strip_suffix(".log")
}

/// Lists the file and directory names that can exist at the top level of a mirror.
fn list_mirrored_names() -> Vec<&'static str> {
    let mut names = Agent::default().profile().allowlist.to_vec();
    names.extend(Agent::iter_non_default().map(|agent| agent.profile().mirror_prefix.trim_end_matches('/')));
    names.push(SNAPSHOTS_DIRECTORY);
    names
}

/// The directory in which the archive stores one host's files.
#[derive(Clone, Debug, Default)]
pub struct HostDir {
    pub host: String,
    pub root: PathBuf,
    /// The directories on this machine that are mirrored here. Empty in an archive that is only being read.
    pub agent_directories: BTreeMap<Agent, PathBuf>,
    /// The archive or agent directory of another machine that is mirrored here.
    pub import_directory: Option<PathBuf>,
    /// The secrets that were removed from the archive, if there are any.
    pub removals: Option<Arc<Removals>>,
}

impl HostDir {
    pub fn new(state_dir: &Path, host: &str) -> Self {
        let root = if host == LOCAL_HOST { state_dir.into() } else { state_dir.join(HOSTS_DIR).join(host) };
        Self { host: host.into(), root, ..Self::default() }
    }

    /// Whether the host's sessions run here, so that this machine's tmux and pids apply to them.
    pub fn is_on_this_machine(&self) -> bool {
        !self.agent_directories.is_empty()
    }

    /// The host's directory of `agent`, if its sessions run on this machine.
    pub fn get_agent_directory(&self, agent: Agent) -> Option<&Path> {
        self.agent_directories.get(&agent).map(AsRef::as_ref)
    }

    pub fn iter_agent_directories(&self) -> impl Iterator<Item = (Agent, &Path)> {
        self.agent_directories.iter().map(|(agent, directory)| (*agent, directory.as_path()))
    }

    /// Observes the process file of each CLI that has one in the host's directories on this machine.
    pub fn observe_process_files(&self) -> Vec<ProcessObservation> {
        self.iter_agent_directories()
            .flat_map(|(agent, directory)| agent.observe_process_files(directory))
            .collect()
    }

    pub fn get_event_log(&self) -> EventLog {
        EventLog::new(self.root.join(LOG_FILE))
    }

    pub fn get_manifest_path(&self) -> PathBuf {
        self.root.join(MANIFEST_FILE)
    }

    pub fn get_mirror_dir(&self) -> PathBuf {
        self.root.join(MIRROR_DIR)
    }

    /// Lists the files in the mirror with their on-disk names and sizes, including any `.zst` suffix.
    pub fn list_mirror_files(&self) -> Listing {
        let with_compressed =
            |name| [RelPath(format!("{name}{}", compression::COMPRESSED_SUFFIX)), RelPath::from(name)];
        let mut listing = Listing::from_paths(
            &self.get_mirror_dir(),
            list_mirrored_names().into_iter().flat_map(with_compressed),
        );
        // Below an agent's prefix, a name outside its allowlist can only be a conflict copy.
        listing.files.retain(|(path, _)| path.is_allowlisted() || path.is_snapshot_file());
        listing
    }

    /// Lists the files in the mirror with their source names and uncompressed sizes.
    pub fn list_copies(&self) -> Listing {
        self.list_mirror_files().resolve_compressed(&self.get_mirror_dir())
    }

    /// Returns the location of the archived copy of `path`, without any `.zst` suffix. `RandomAccessReader`
    /// opens either form from it. Another host's log and pane logs are outside the mirror, like the local
    /// ones.
    pub fn get_copy_path(&self, path: &RelPath) -> PathBuf {
        let first_component = path.as_str().split('/').next();
        path.resolve_under(&if matches!(first_component, Some(LOG_FILE | PANES_DIR)) {
            self.root.clone()
        } else {
            self.get_mirror_dir()
        })
    }

    /// The directory in which a session's last hook leaves a transcript while the archive is locked.
    pub fn get_inbox_dir(&self) -> PathBuf {
        self.root.join("inbox")
    }

    /// The directory in which files are written before being renamed. It exists only during a run.
    pub fn get_staging_dir(&self) -> PathBuf {
        self.root.join("staging")
    }

    /// Whether an earlier run left its staging directory, so that the manifest may be out of date.
    pub fn has_interrupted_run(&self) -> bool {
        self.get_staging_dir().exists()
    }

    /// A file that exists while the index may hold rows that were read from a damaged copy.
    pub fn get_stale_index_marker(&self) -> PathBuf {
        self.root.join("index.stale")
    }

    pub fn mark_index_stale(&self) -> io::Result<()> {
        fs::open_to_append(&self.get_stale_index_marker())?;
        fs::sync_all(&[&self.root])
    }

    /// A file that exists if this directory was copied without its manifest, until the user accepts that.
    pub fn get_missing_manifest_marker(&self) -> PathBuf {
        self.root.join("manifest.missing")
    }

    pub fn lacks_manifest(&self) -> bool {
        self.get_mirror_dir().exists() && !self.get_manifest_path().exists()
    }

    /// The directory that holds the superseded versions of all files.
    pub fn get_versions_root(&self) -> PathBuf {
        self.root.join("versions")
    }

    pub fn list_version_files(&self) -> Listing {
        Listing::from_names(
            &self.get_versions_root(),
            &[list_mirrored_names(), vec![LOG_FILE, PANES_DIR]].concat(),
        )
    }

    /// Lists the paths that have superseded versions.
    pub fn list_versioned_paths(&self) -> BTreeSet<RelPath> {
        let versions = self.list_version_files().files;
        versions.iter().filter_map(|(path, _)| Some(path.as_str().rsplit_once('/')?.0.into())).collect()
    }

    /// The directory that holds the superseded versions of `path`.
    pub fn get_versions_dir(&self, path: &RelPath) -> PathBuf {
        path.resolve_under(&self.get_versions_root())
    }

    /// Returns the highest version number of `path` on disk. Earlier versions may be missing.
    pub fn count_versions(&self, path: &RelPath) -> io::Result<usize> {
        let mut last = 0;
        for entry in
            fs::ignore_not_found(std::fs::read_dir(self.get_versions_dir(path)))?.into_iter().flatten()
        {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|name| name.strip_suffix(".version")?.parse().ok());
            last = last.max(number.unwrap_or(0));
        }
        Ok(last.min(MAX_VERSIONS))
    }

    /// Returns the location of the pane log of session `id`, or `None` if `id` is not a safe file name.
    pub fn get_pane_path(&self, id: &str) -> Option<PathBuf> {
        is_safe_file_name(id).then(|| self.get_copy_path(&get_relative_pane_path(id)))
    }

    /// Returns the size of the pane log of session `id`, or `None` if there is none.
    pub fn get_pane_len(&self, id: &str) -> Option<u64> {
        self.get_pane_path(id)?
            .metadata()
            .ok()
            .filter(|metadata| metadata.is_file())
            .map(|metadata| metadata.len())
    }

    /// Iterates over the ids of the sessions that have a pane log.
    pub fn iter_pane_session_ids(&self) -> impl Iterator<Item = String> + use<> {
        let paths = fs::iter_dir_entries(&self.root.join(PANES_DIR))
            .map(|pane| RelPath::from(PANES_DIR).join_name(&pane.file_name()));
        paths.filter_map(|path| parse_pane_session_id(path.as_str()).map(Into::into))
    }

    /// Reads the head and tail of the pane log of session `id`, so that the cost is independent of its size.
    pub fn read_pane(&self, id: &str) -> io::Result<Option<PaneLog>> {
        let Some(path) = self.get_pane_path(id).filter(|path| path.is_file()) else { return Ok(None) };
        let file = fs::open(&path)?;
        let metadata = file.metadata()?;
        let len = metadata.len();
        Ok(Some(PaneLog {
            head: fs::read_range(&file, 0..len.min(PANE_HEAD_BYTES))?,
            tail: fs::read_range(&file, len.saturating_sub(PANE_TAIL_BYTES)..len)?,
            len,
            mtime: fs::get_mtime(&metadata),
        }))
    }
}

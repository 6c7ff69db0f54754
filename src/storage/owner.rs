//! Which conversation a file belongs to.

use std::path::PathBuf;

use super::agent_directory;
use super::host_dir::HostDir;
use super::pastes::Pastes;
use super::plan::ArchivedFile;
use super::states::load_states;
use super::versions::Generations;
use crate::error::{IoResultExt, Result};
use crate::util::relative_path::RelPath;

/// Returns the id of the conversation that `path` belongs to. Reads the file at `get_location()` only if
/// the path does not contain the id.
pub fn find_owner(path: &RelPath, get_location: impl FnOnce() -> PathBuf) -> Option<String> {
    let (storage, role) = (path.agent().storage(), path.classify());
    if storage.is_owner_in_content(role) {
        storage.read_owner(&mut agent_directory::open_source_stream(path, &get_location()).ok()?, path)
    } else {
        role.conversation().map(Into::into)
    }
}

/// Returns the id of the conversation that `archived` belongs to, even if the file has since been emptied.
pub fn find_archived_owner(host_dir: &HostDir, archived: &ArchivedFile) -> Option<String> {
    let (path, storage) = (&archived.path, archived.path.agent().storage());
    let owner = find_owner(path, || host_dir.get_copy_path(path));
    if owner.is_some() || !storage.is_owner_in_content(path.classify()) {
        return owner;
    }
    let states = load_states(host_dir, std::slice::from_ref(archived)).ok()?;
    states.iter().rev().find_map(|state| storage.read_owner(&mut state.open_stream().ok()?, path))
}

/// Collects the paste references in every readable generation of the prompt histories of `host_dir`.
/// `check` reports the unreadable ones.
pub fn read_archived_pastes(host_dir: &HostDir) -> Result<Pastes> {
    let mut pastes = Pastes::default();
    for path in Pastes::list_histories() {
        let history = Generations::load(host_dir, &path).with_path(&host_dir.get_versions_dir(&path))?;
        for generation in 0..=history.get_current_generation() {
            for range in history.list_new_line_ranges(generation) {
                let Ok(content) = history.open(generation) else { continue };
                let _ = pastes.add_history(path.agent(), content.take(range.end).read_from(range.start));
            }
        }
    }
    Ok(pastes)
}

//! Replaces the stored hashes of content that had a removed value, with which a guess could be tested.

use std::collections::{HashMap, HashSet};

use super::search::Finding;
use crate::error::{IoResultExt, Result};
use crate::event_log::event::Forgotten;
use crate::platform::fs;
use crate::storage::conflicts::{OriginalFile, list_conflict_copies};
use crate::storage::host_dir::HostDir;
use crate::storage::losses::AcceptedLosses;
use crate::storage::mirror::Mirror;
use crate::storage::plan::ArchivedFile;
use crate::storage::removal::Removals;
use crate::storage::{manifest, scrub};
use crate::util::relative_path::RelPath;

/// Records the hashes that the files of `findings` in `host_dir` are about to have, and blanks their earlier
/// manifest lines. After a crash, editing the files makes them agree.
pub fn replace_hashes(host_dir: &HostDir, removals: &Removals, findings: &[&Finding]) -> Result<()> {
    let mut last_lines = manifest::read_last_lines(host_dir);
    let mut new_lines = Vec::new();
    let mut new_hashes = HashMap::new();
    let mut paths: HashSet<&RelPath> = HashSet::new();
    for Finding { file, .. } in findings.iter().filter(|finding| finding.file.other_location.is_none()) {
        let hashes =
            file.compute_new_hashes(removals, last_lines.get(&file.path)).with_path(&file.get_location())?;
        new_lines.extend(hashes.manifest_line);
        new_hashes.extend(hashes.by_old_hash);
        paths.insert(&file.path);
    }
    Mirror::new(host_dir, &Forgotten::default()).append_to_manifest(&new_lines)?;
    last_lines.extend(new_lines.into_iter().map(|line| (line.path.clone(), line)));

    let mut manifests = vec![host_dir.get_manifest_path()];
    for copy in list_conflict_copies(host_dir) {
        if copy.original == OriginalFile::Manifest {
            manifests.push(copy.file);
        }
    }
    let is_kept =
        |line: &ArchivedFile| !paths.contains(&line.path) || last_lines.get(&line.path) == Some(line);
    for manifest in manifests {
        scrub::edit_in_place(&manifest, |file| scrub::blank_records(file, &["hash".into()], is_kept))
            .with_path(&manifest)?;
    }

    let losses_path = AcceptedLosses::get_path(host_dir);
    if let Some(losses) = fs::ignore_not_found(fs::read_to_string(&losses_path)).with_path(&losses_path)? {
        let losses = new_hashes.iter().fold(losses, |text, (old, new)| text.replace(old, new));
        fs::write_atomically(&losses_path, losses.as_bytes()).with_path(&losses_path)?;
    }
    Ok(())
}

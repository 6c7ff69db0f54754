//! The files in a mirror, listed once for all the steps of a run.

use foldhash::HashMap;

use crate::platform::compression::COMPRESSED_SUFFIX;
use crate::platform::fs::FileMetadata;
use crate::storage::host_dir::{HostDir, LOCAL_HOST, LOG_FILE, PANES_DIR};
use crate::storage::listing::{Failure, Listing};
use crate::storage::plan::ArchivedFile;
use crate::util::relative_path::RelPath;

/// The last manifest line of each file of a host.
pub type ManifestLines = HashMap<RelPath, ArchivedFile>;

pub struct MirrorListing {
    /// The files by their on-disk names, in one form or both.
    pub(super) on_disk: HashMap<RelPath, FileMetadata>,
    /// The copies by their source names, each with its uncompressed length.
    pub(super) contents: HashMap<RelPath, FileMetadata>,
    /// The compressed copies whose size differs from their header's. Sorted.
    size_mismatches: Vec<RelPath>,
    pub(super) failed: Vec<Failure>,
    /// A hash of the compressed copies' metadata and recorded lengths, if every header agrees with those.
    pub verified_fingerprint: Option<u64>,
}

impl MirrorListing {
    pub fn from_host_dir(host_dir: &HostDir) -> Self {
        Self::with_manifest(host_dir, &ManifestLines::default(), None)
    }

    /// Like [`Self::from_host_dir`], but does not open the compressed copies in `recorded` if none has
    /// changed since an earlier listing had `verified_fingerprint`.
    pub fn with_manifest(
        host_dir: &HostDir,
        recorded: &ManifestLines,
        verified_fingerprint: Option<u64>,
    ) -> Self {
        let mut files = host_dir.list_mirror_files();
        let on_disk: HashMap<_, _> = files.files.iter().cloned().collect();
        // The copies that exist only in compressed form, as they are on disk and as the manifest has them.
        let (mut compressed, mut expected) = (Listing::default(), Listing::default());
        for (name, metadata) in std::mem::take(&mut files.files) {
            let plain_path = name.as_str().strip_suffix(COMPRESSED_SUFFIX).map(RelPath::from);
            if let Some(path) = plain_path.filter(|path| !on_disk.contains_key(path))
                && let Some(line) = recorded.get(&path)
            {
                expected.files.push((path, FileMetadata { len: line.source.len, ..metadata }));
                compressed.files.push((name, metadata));
            } else {
                files.files.push((name, metadata));
            }
        }
        let expected_fingerprint = expected.compute_fingerprint();
        let fingerprint = compressed.compute_fingerprint().wrapping_add(expected_fingerprint);
        let mirror_dir = host_dir.get_mirror_dir();
        let resolved = if verified_fingerprint == Some(fingerprint) {
            expected
        } else {
            compressed.resolve_compressed(&mirror_dir)
        };
        let is_verified =
            resolved.size_mismatches.is_empty() && resolved.compute_fingerprint() == expected_fingerprint;
        let mut listing = files.resolve_compressed(&mirror_dir);
        listing.extend(resolved);
        if !host_dir.is_on_this_machine() && host_dir.host != LOCAL_HOST {
            listing.extend(Listing::from_names(&host_dir.root, &[LOG_FILE, PANES_DIR]));
        }
        let Listing { files, mut size_mismatches, failed, .. } = listing;
        size_mismatches.sort();
        let verified_fingerprint = is_verified.then_some(fingerprint);
        Self { on_disk, contents: files.into_iter().collect(), size_mismatches, failed, verified_fingerprint }
    }

    /// Reads again the on-disk metadata of those of `paths` that had a copy, after they have been replaced.
    pub fn refresh_replaced_copies<'a>(
        &mut self,
        host_dir: &HostDir,
        paths: impl Iterator<Item = &'a RelPath>,
    ) {
        let mut names = Vec::new();
        for path in paths {
            let forms = [path.clone(), RelPath(format!("{path}{COMPRESSED_SUFFIX}"))];
            if forms.iter().filter_map(|name| self.on_disk.remove(name)).count() > 0 {
                names.extend(forms);
            }
        }
        self.on_disk.extend(Listing::from_paths(&host_dir.get_mirror_dir(), names).files);
    }

    /// Returns the paths in `sources` whose copy is missing or too short, regardless of the manifest.
    pub fn find_incomplete_copies<'a>(&self, sources: &'a [(RelPath, FileMetadata)]) -> Vec<&'a RelPath> {
        let has_complete_copy = |(path, source): &(RelPath, FileMetadata)| {
            self.contents.get(path).is_some_and(|copy| copy.len >= source.len)
                && self.size_mismatches.binary_search(path).is_err()
        };
        sources.iter().filter(|file| !has_complete_copy(file)).map(|(path, _)| path).collect()
    }
}
